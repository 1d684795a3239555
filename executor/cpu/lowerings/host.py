"""Calls from native code back into Python: failed checks, host calls, and operations with no lowering.

Arrays cross in a row of 8-byte slots, each as its pointer followed by its shape.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from to_static.executor.cpu.llvm.arrays import Buffer, Strided, dense
from to_static.executor.cpu.llvm.code import CONTEXT, Code, Int
from to_static.executor.cpu.llvm.memory import Memory
from to_static.ir import ArrayType, Location, Operation, Value, at_location
from to_static.ir.primitives import effects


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
        return self.code.call("i1", "ts_host", CONTEXT, ("i64", self.first_in(op)), ("ptr", slots))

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


class HostCalls:
    """What the run calls, with the position of one of these operations."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.calls: list[
            tuple[Callable[..., Sequence[ArrayLike]], list[ArrayType], list[ArrayType], Location | None]
        ] = []
        self.names: list[str] = []
        self.allocate: Callable[[int, int], int | None] = lambda context, size: None
        for op in operations:
            if op.primitive is effects.check:
                self._register(op, op.operands[1:], False)
            else:
                self._register(op, op.operands)
                self.names.append(op.label() + (f" at {op.location.file}:{op.location.line}" if op.location else ""))

    def _register(self, op: Operation, operands: Sequence[Value], *leading: bool) -> None:
        kernel = functools.partial(op.primitive.kernel, *leading, **op.attributes)
        function = kernel if op.primitive.multiple else lambda *arrays: [kernel(*arrays)]
        self.calls.append((function, [x.type for x in operands], [x.type for x in op.results], op.location))

    def __call__(self, context: int, number: int, address: int) -> None:
        function, operands, results, location = self.calls[number]
        slots, position, arrays = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64)), 0, []
        for type in operands:
            shape = slots[position + 1 : position + 1 + len(type.shape)]
            arrays.append(_copied_from(slots[position], shape, type.dtype))
            position += 1 + len(shape)
        try:
            with np.errstate(all="ignore"):
                outputs = function(*arrays)
        except BaseException as error:
            at_location(error, location)
            raise
        for output, type in zip(outputs, results, strict=True):
            array = np.asarray(output, type.dtype, order="C")
            if array.ndim != len(type.shape) or any(n not in (None, m) for n, m in zip(type.shape, array.shape)):
                raise RuntimeError(f"a kernel gave shape {array.shape} where {type} was expected")
            if (pointer := self.allocate(context, array.nbytes)) is None:
                raise MemoryError
            ctypes.memmove(pointer, array.ctypes.data, array.nbytes)
            for part in (pointer, *array.shape):
                slots[position] = part
                position += 1


def _copied_from(address: int, shape: list[int], dtype: np.dtype) -> np.ndarray:
    """A copy, because a traceback can keep it alive after the native memory is gone."""
    size = math.prod(shape) * dtype.itemsize
    return np.frombuffer(bytearray(_bytes_at(address, size, 0x100)) if size else b"", dtype).reshape(shape)


_View = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)
_bytes_at = _View(("PyMemoryView_FromMemory", ctypes.pythonapi))
