"""Single elements, for lowerings whose loops cannot be vectors."""

from to_static.executor.cpu.llvm.arrays import Array, Lanes, Position, Strided
from to_static.executor.cpu.llvm.code import Int
from to_static.executor.cpu.llvm.memory import Memory
from to_static.executor.cpu.llvm.numbers import Number
from to_static.ir import INT64


def element(memory: Memory, array: Array, *index: Int) -> Number:
    """A scalar is the same at any index."""
    return array.at(Lanes(memory.code), tuple(map(Position, index[: len(array.shape)])))


def put(memory: Memory, array: Strided, value: Number, *index: Int) -> None:
    array.put(Lanes(memory.code), tuple(map(Position, index)), value)


def whole(memory: Memory, number: Int) -> Number:
    return Number(memory.code, str(number), INT64)
