"""Who owns each allocation, decided at compile time. A buffer is freed, or reused in place, at its last use."""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

import numpy as np

from to_static.executor.cpu.llvm import pieces
from to_static.executor.cpu.llvm.arrays import Array, Buffer, Lanes, Splat, Strided, dense
from to_static.executor.cpu.llvm.code import CONTEXT, Argument, Code, Int, literal
from to_static.ir import INT64, ArrayType, Block, Constant, RefType, Value

# Arrays up to this size live on the stack, and mostly in registers.
LARGEST_STACK_ARRAY = 256
LIST = "{ptr, i64, i64}"
# Larger list elements, and those of unknown size, are allocations of their own.
LARGEST_INLINE_ELEMENT = 4096
Held = TypeVar("Held", bound=Array)


def is_small(type: ArrayType) -> bool:
    return type.size is not None and type.size * type.dtype.itemsize <= LARGEST_STACK_ARRAY


def is_boxed(type: ArrayType) -> bool:
    return type.size is None or type.size * type.dtype.itemsize > LARGEST_INLINE_ELEMENT


def element_bytes(type: ArrayType) -> int:
    """A boxed element is its pointer and its shape."""
    return 8 * (1 + len(type.shape)) if is_boxed(type) else (type.size or 0) * type.dtype.itemsize


class List(Array):
    """`text` is the data pointer, the length and the capacity."""

    def __init__(self, type: ArrayType, text: str, owner: Block) -> None:
        super().__init__(type.dtype, [], [buffer := ListBuffer(text, owner, on_heap=True)])
        self.type, self.text, buffer.type = type, text, type


class ListBuffer(Buffer):
    type: ArrayType


class Memory:
    def __init__(self, code: Code, scope: Block) -> None:
        self.code = code
        self.arrays: dict[Value, Array] = {}
        self.scope = scope
        # The values whose last use is the operation being compiled.
        self.dying: set[Value] = set()
        self.temporaries: list[Value] = []
        # Memory that someone else provides for a result.
        self.destinations: dict[Value, Callable[[Sequence[Int]], Strided | None]] = {}
        self.placed: dict[Value, Strided] = {}
        self.kernel_count = 0

    def __getitem__(self, value: Value) -> Array:
        if not isinstance(value, Constant):
            return self.arrays[value]
        data = value.data
        if value.is_uniform():
            first = data.flat[0] if data.size else 0
            return Splat(int(first) if data.dtype == INT64 else literal(first, data.dtype), data.dtype, data.shape)
        return dense(self.code, data.dtype, data.shape, Buffer(self.code.module.constant(data.tobytes())))

    def held_as(self, kind: type[Held], value: Value) -> Held:
        array = self[value]
        assert isinstance(array, kind)
        return array

    def scalar(self, value: Value) -> str:
        return str(self.held_as(Splat, value).text)

    def integer(self, value: Value) -> Int:
        return text if (text := self.scalar(value)).startswith("%") else int(text)

    def integers(self, values: Sequence[Value]) -> list[Int]:
        return [self.integer(value) for value in values]

    def bind(self, value: Value, array: Array) -> None:
        if not array.shape and not isinstance(array, Splat | List) and type(value.type) is ArrayType:
            array = Splat(array.at(Lanes(self.code), ()).text, array.dtype)
        old = self.arrays.get(value)
        self.arrays[value] = array
        for buffer in array.buffers:
            buffer.holders[value] = None
        if old is not None:
            self._let_go(value, [buffer for buffer in old.buffers if buffer not in array.buffers])

    def release(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.arrays:
                self._let_go(value, self.arrays.pop(value).buffers)

    def _let_go(self, value: Value, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            buffer.holders.pop(value, None)
            if not buffer.holders and buffer.owner is self.scope:
                self.free(buffer)

    def free(self, buffer: Buffer) -> None:
        buffer.owner = None
        if isinstance(buffer, ListBuffer):
            self.list_call("void", "ts_list_free", buffer.pointer, buffer.type)
        elif buffer.on_heap:
            self.code.call("void", "ts_free", CONTEXT, ("ptr", buffer.pointer))

    def list_call(self, result: str, function: str, text: str, type: ArrayType, *more: Argument) -> str:
        data, length = (self.code.let(f"extractvalue {LIST} {text}, {k}") for k in range(2))
        layout = ("i64", element_bytes(type)), ("i64", int(is_boxed(type)))
        return self.code.call(result, function, CONTEXT, ("ptr", data), ("i64", length), *layout, *more)

    def require(self, pointer: str) -> str:
        self.code.leave_if(self.code.let(f"icmp eq ptr {pointer}, null"), "out_of_memory")
        return pointer

    def _bytes(self, dtype: np.dtype, shape: Sequence[Int]) -> Int:
        """Saturates, so that an impossible size cannot wrap around to a small one."""
        code, unknown = self.code, [size for size in shape if not isinstance(size, int)]
        total: Int = min(math.prod(size for size in shape if isinstance(size, int)) * dtype.itemsize, 2**62)
        for size in unknown:
            total = code.call("i64", "llvm.umul.fix.sat.i64", ("i64", total), ("i64", size), ("i32", 0))
        return total

    def allocate(self, dtype: np.dtype, shape: Sequence[Int], on_heap: bool = False) -> Strided:
        code, size = self.code, self._bytes(dtype, shape)
        if isinstance(size, int) and size <= LARGEST_STACK_ARRAY and not on_heap:
            return dense(code, dtype, shape, Buffer(code.stack_array(size, 64 if size > 32 else 16), self.scope))
        pointer = code.call("noalias ptr", "ts_allocate", CONTEXT, ("i64", size))
        return dense(code, dtype, shape, Buffer(self.require(pointer), self.scope, on_heap=True))

    def result(self, value: Value, shape: Sequence[Int]) -> Strided:
        """Memory for a value, bound to it."""
        if value in self.destinations and (given := self.destinations[value](shape)) is not None:
            self.placed[value] = given
        array = self.placed.get(value) or self.allocate(value.dtype, shape)
        if shape:
            self.bind(value, array)
        return array

    def fill(self, target: Strided, source: Array, mode: str = "set") -> None:
        self.kernel_count += bool(target.shape)
        pieces.fill(self.code, target, source, mode)

    def copy_of(self, array: Array, on_heap: bool = False) -> Strided:
        self.fill(target := self.allocate(array.dtype, array.shape, on_heap), array)
        return target

    def written_out(self, value: Value, needs_dense: bool = True) -> Strided:
        """The value in memory. It stays there until the value dies."""
        array = self[value]
        if isinstance(array, Strided) and (array.is_dense or not needs_dense):
            return array
        copy = self.copy_of(array)
        if value.ndim and (value in self.dying or value.block is self.scope):
            self.bind(value, copy)
            return copy
        return self.for_now(copy)

    def for_now(self, array: Strided) -> Strided:
        """New memory, which is freed once the operation being compiled is done."""
        if array.buffers[0].on_heap:
            self.bind(temporary := Value(ArrayType(array.dtype, (None,) * len(array.shape))), array)
            self.temporaries.append(temporary)
        return array

    def detach_readers(self, buffer: Buffer, spared: Container[Value] = ()) -> None:
        """Before memory is written through a reference, each value that reads it gets a copy of its own."""
        for other in [x for x in buffer.holders if not isinstance(x.type, RefType) and x not in spared]:
            self.bind(other, self.copy_of(self[other]))

    def evict_readers(self, value: Value, spared: Iterable[Value] = ()) -> bool:
        """Give every other reader of a dying value's buffer its own copy. Returns whether the buffer is then ours."""
        array = self[value]
        is_whole = isinstance(array, List) or (isinstance(array, Strided) and array.is_whole)
        if value not in self.dying or not is_whole or array.buffers[0].owner is not self.scope:
            return False
        readers = [other for other in array.buffers[0].holders if other is not value and other not in spared]
        if any(getattr(self[other], "is_whole", isinstance(self[other], List)) for other in readers):
            return False
        for other in readers:
            self.bind(other, self.copy_of(self[other]))
        return True

    def _give_up(self, value: Value, on_heap: bool, spared: Iterable[Value] = ()) -> bool:
        """Let go of a dying value's own memory without freeing it, if nothing else reads it."""
        if is_ours := self.evict_readers(value, spared) and (self[value].buffers[0].on_heap or not on_heap):
            del self.arrays.pop(value).buffers[0].holders[value]
        return is_ours

    def take(
        self, value: Value, on_heap: bool = False, is_last_use: bool = True, spared: Iterable[Value] = ()
    ) -> Strided:
        """The value in memory that only the `spared` read: its own if it is dying, or else a copy."""
        if isinstance(array := self[value], Strided) and is_last_use and self._give_up(value, on_heap, spared):
            return array
        return self.copy_of(array, on_heap)

    def take_list(self, value: Value, is_last_use: bool = True) -> List:
        items = self.held_as(List, value)
        if is_last_use and self._give_up(value, on_heap=True):
            return items
        data = self.require(self.list_call("ptr", "ts_list_copy", items.text, items.type))
        length = self.code.let(f"extractvalue {LIST} {items.text}, 1")
        self.code.spend(self.code.mul(length, 1 << 14 if is_boxed(items.type) else element_bytes(items.type)))
        return self.new_list(items.type, data, length, length)

    def new_list(self, type: ArrayType, data: str, length: Int, capacity: Int) -> List:
        text = "poison"
        for position, part in enumerate([f"ptr {data}", f"i64 {length}", f"i64 {capacity}"]):
            text = self.code.let(f"insertvalue {LIST} {text}, {part}, {position}")
        return List(type, text, self.scope)
