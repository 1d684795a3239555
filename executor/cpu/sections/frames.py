"""The memory through which values pass from one section to another."""

from collections.abc import Iterator
from typing import NamedTuple

from to_static.executor.cpu.llvm.arrays import Array, Buffer, Splat, Strided
from to_static.executor.cpu.llvm.code import Code, Int, scalar_type
from to_static.executor.cpu.llvm.memory import Memory
from to_static.executor.cpu.lowerings.compiler import Channel
from to_static.ir import ArrayType


class Layout(NamedTuple):
    """What is known now of an array that the sections only borrow. One with no strides is a scalar at every index."""

    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    is_dense: bool


def _words(code: Code, place: str) -> Iterator[str]:
    """Where the sizes and strides go, after the pointer or the scalar."""
    position = 2
    while True:
        yield code.offset(place, "i64", position)
        position += 1


def lend(code: Code, array: Strided | Splat, place: str) -> Layout:
    if isinstance(array, Strided):
        code.store("ptr", array.pointer, place)
    else:
        code.store(scalar_type(array.dtype), array.text, place)
    strides, is_dense = (array.strides, array.is_dense) if isinstance(array, Strided) else ([], False)
    for number, word in zip([n for n in array.shape + strides if not isinstance(n, int)], _words(code, place)):
        code.store("i64", number, word)
    known = (tuple(n if isinstance(n, int) else None for n in numbers) for numbers in (array.shape, strides))
    return Layout(next(known), next(known), is_dense)


def borrowed(code: Code, type: ArrayType, layout: Layout, place: str) -> Array:
    words = _words(code, place)

    def filled(numbers: tuple[int | None, ...]) -> list[Int]:
        return [code.load("i64", next(words)) if n is None else n for n in numbers]

    shape, strides = filled(layout.shape), filled(layout.strides)
    if layout.shape and not layout.strides:
        return Splat(code.load(scalar_type(type.dtype), place), type.dtype, shape)
    pointer = code.load("ptr", place)
    return Strided(type.dtype, shape, [Buffer(pointer)], pointer, strides, layout.is_dense)


def received(memory: Memory, type: ArrayType, place: str, is_given: bool) -> Array:
    """What a channel at this place was sent. A small array is copied, so that it can live in registers."""
    array = (channel := Channel(memory, type, place)).receive()
    if channel.in_place:
        return memory.copy_of(array)
    for buffer in () if is_given else array.buffers:
        buffer.owner = None
    return array


class Frame:
    """Hands out offsets. One is used again once its value is dead, so that the frame stays in cache."""

    def __init__(self) -> None:
        self.size = 0
        self._sizes: dict[int, int] = {}
        self._vacant: dict[int, list[int]] = {}

    def reserve(self, type: ArrayType) -> int:
        size = -(-max(Channel.size(type), 16 + 16 * len(type.shape)) // 32) * 32
        if self._vacant.get(size):
            return self._vacant[size].pop()
        offset, self.size = self.size, self.size + size
        self._sizes[offset] = size
        return offset

    def vacate(self, offset: int) -> None:
        self._vacant.setdefault(self._sizes[offset], []).append(offset)
