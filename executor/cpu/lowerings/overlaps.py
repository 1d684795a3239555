"""Lets a write compute its value straight into the memory that the value reads, where no element is read too late."""

from collections.abc import Iterator

from to_static.executor.cpu.llvm.arrays import Array, Mapped, Strided
from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.lowerings.compiler import Compiler
from to_static.ir import Operation, Value
from to_static.ir.analysis.facts import are_apart, are_same
from to_static.ir.primitives.indexing import key_of


def _is_alike(a: Strided, b: Strided) -> bool:
    return (a.pointer, a.shape, a.strides) == (b.pointer, b.shape, b.strides)


def _is_safe(leaf: Array, write: Operation, whole: Strided) -> bool:
    """Whether it reads only the element that is being written, or none that is written at all."""
    if not isinstance(leaf, Strided):
        return False
    key = key_of(write)
    if leaf.part is None:
        return _is_alike(leaf, whole) and all(entry is None for entry in key)
    if not _is_alike(leaf.part.whole, whole):
        return False
    read = key_of(leaf.part.read)
    return (leaf.part.exact and are_same(read, key)) or are_apart(read, key, write.block)


def readers_elsewhere(compiler: Compiler, write: Operation) -> Iterator[Value]:
    """The large views of what an update overwrites that lie beside what it writes. They need no copy."""
    whole = compiler[write.operands[0]]
    for value in list(whole.buffers[0].holders) if isinstance(whole, Strided) and whole.is_whole else ():
        part = view.part if isinstance(view := compiler[value], Strided) and not is_small(value.type) else None
        if part is not None and part.whole is whole and are_apart(key_of(part.read), key_of(write), write.block):
            yield value


def _rank(array: Array) -> int:
    return sum(size != 1 for size in array.shape)


def unaffected(compiler: Compiler, write: Operation, whole: Strided) -> Array:
    """The value of a write into `whole`. A row that it repeats is copied first; anything larger, the value itself."""
    value, buffer, rebuilt = compiler[write.operands[1]], whole.buffers[0], dict[Array, Array]()
    pending, seen, exposed = [value], {value}, list[Array]()
    for array in pending:
        if buffer in array.buffers and isinstance(array, Mapped):
            pending += [x for x in dict.fromkeys(array.operands) if x not in seen]
            seen.update(array.operands)
        elif buffer in array.buffers and not _is_safe(array, write, whole):
            exposed.append(array)
    if any(_rank(array) >= _rank(value) for array in exposed):
        exposed = [value]
    rebuilt.update({array: compiler.for_now(compiler.copy_of(array)) for array in exposed})

    def with_copies(array: Array) -> Array:
        if array not in rebuilt and buffer in array.buffers and isinstance(array, Mapped):
            rebuilt[array] = array.of(list(map(with_copies, array.operands)), array.shape)
        return rebuilt.get(array, array)

    return with_copies(value) if exposed else value
