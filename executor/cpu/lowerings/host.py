"""Calls from native code back into Python: failed checks, host calls, and operations with no lowering.

Arrays cross in a row of 8-byte slots, each as its pointer followed by its shape.
"""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from to_static.executor.cpu.llvm.arrays import Buffer, Strided, dense
from to_static.executor.cpu.llvm.code import CONTEXT, Code, Int
from to_static.executor.cpu.llvm.memory import Memory
from to_static.executor.cpu.runtime import crossing
from to_static.ir import Location, Operation, Value, at_location, place_name
from to_static.ir.primitives import effects

# Taken from the number of a call in a tile, which then gives up as if memory had run out, and never calls Python.
HELD_BACK = 1 << 40


def slot_count(values: Sequence[Value]) -> int:
    return sum(1 + value.ndim for value in values)


def write_slots(code: Code, slots: str, arrays: Sequence[Strided]) -> None:
    parts = [part for array in arrays for part in [("ptr", array.pointer), *(("i64", size) for size in array.shape)]]
    for position, (type, part) in enumerate(parts):
        code.store(type, part, code.offset(slots, "i64", position))


class HostSites:
    """The operations of one function that call the host. Their numbers count on from `first`."""

    def __init__(self, code: Code, operations: Iterable[Operation], first: Int) -> None:
        self.code, self.first = code, first
        self.numbers = {op: number for number, op in enumerate(operations)}

    def first_among(self, operations: Iterable[Operation]) -> int:
        """How many of this function's come before the first in these operations, if they have one."""
        for op in operations:
            for inner in (op, *(each for region in op.regions for each in region.walk())):
                if inner in self.numbers:
                    return self.numbers[inner]
        return 0

    def first_in(self, op: Operation) -> Int:
        """The number of this operation's call, or of the first in its regions."""
        return self.code.add(self.first, self.first_among([op]))

    def _invoke(self, op: Operation, slots: str) -> str:
        if isinstance(number := self.first_in(op), str):
            self.code.leave_if(self.code.compare("slt", number, 0), "out_of_memory")
        return self.code.call("i1", "ts_host", CONTEXT, ("i64", number), ("ptr", slots))

    def fail(self, memory: Memory, op: Operation) -> None:
        """Raise a check's error."""
        code, arguments = memory.code, op.operands[1:]
        slots = code.slot(f"[{len(arguments)} x i64]")
        write_slots(code, slots, [memory.copy_of(memory[value]) for value in arguments])
        self._invoke(op, slots)

    def call(self, memory: Memory, op: Operation) -> None:
        code = memory.code
        slots = code.slot(f"[{slot_count(op.operands) + slot_count(op.results)} x i64]")
        write_slots(code, slots, [memory.written_out(value) for value in op.operands])
        code.leave_if(self._invoke(op, slots), "failed")
        # This counts in every trip of a loop, whether or not the call is made.
        code.spend(0 if effects.only_raises(op) else 1 << 16)
        position = slot_count(op.operands)
        for result in op.results:
            pointer = code.load("ptr", code.offset(slots, "i64", position))
            sizes = enumerate(result.type.shape, position + 1)
            shape = [code.load("i64", code.offset(slots, "i64", k)) if size is None else size for k, size in sizes]
            memory.bind(result, dense(code, result.dtype, shape, buffer := Buffer(pointer, memory.scope, on_heap=True)))
            if not shape:
                memory.free(buffer)
            position += 1 + result.ndim


def _placed(function: Callable[..., Sequence[object]], location: Location | None) -> Callable[..., Sequence[object]]:
    def call(*values: object) -> Sequence[object]:
        try:
            return function(*values)
        except BaseException as error:
            at_location(error, location)
            raise

    return call


def _by_kernel(op: Operation, *leading: bool) -> Callable[..., Sequence[object]]:
    kernel = np.errstate(all="ignore")(functools.partial(op.primitive.kernel, *leading, **op.attributes))
    is_multiple, types = op.primitive.multiple, [result.type for result in op.results]

    def call(*values: object) -> Sequence[object]:
        outputs = kernel(*map(np.asarray, values))
        outputs = outputs if is_multiple else [outputs]
        for shape, type in zip(map(np.shape, outputs), types, strict=True):
            if len(shape) != len(type.shape) or any(n not in (None, m) for n, m in zip(type.shape, shape)):
                raise RuntimeError(f"a kernel gave shape {shape} where {type} was expected")
        return outputs

    return call


def _site(op: Operation) -> crossing.Site:
    if op.primitive is effects.check:
        function, operands = _by_kernel(op, False), op.operands[1:]
    else:
        # A function that has this way in checks its own results, and needs no second copy of anything.
        function, operands = getattr(op.attributes.get("function"), "on_copies", None) or _by_kernel(op), op.operands
    return crossing.Site(_placed(function, op.location), [x.type for x in operands], [x.type for x in op.results])


def host_callable(operations: Iterable[Operation]) -> Callable[[int, int, int], object]:
    """What the run calls, with the position of one of these operations."""
    return crossing.host_callable(list(map(_site, operations)))


def report(operations: Iterable[Operation]) -> list[str]:
    usual, rare = dict[str, None](), dict[str, None]()
    for op in operations:
        if op.primitive is not effects.check:
            where = f" at {place_name(*op.location[:2])}" if op.location else ""
            line = getattr(op.attributes.get("function"), "description", f"{op.label()}{where}: it has no native code")
            (rare if effects.is_rare(op) else usual)[line] = None
    groups = {"Host calls": usual, "Calls made only to warn or to handle an exception": list(filter(None, rare))}
    return [line for title, calls in groups.items() for line in (f"{title}: {len(calls)}", *(f"  {x}" for x in calls))]
