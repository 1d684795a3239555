"""Views of arrays. They move no data: a view of memory has other strides, and any other view maps its indices."""

from collections.abc import Sequence
from typing import TypeVar

from to_static.executor.cpu.llvm.arrays import Array, Computed, Index, Lanes, Position, Splat, Strided, dense_strides
from to_static.executor.cpu.llvm.code import Code, Int, memory_type
from to_static.executor.cpu.llvm.numbers import Number
from to_static.ir.primitives.indexing import Entry

# For each axis of the source: where it starts, which axis of the view moves along it (or None), and how fast.
AxisMap = list[tuple[Int, int | None, Int]]
Source = TypeVar("Source", Strided, Array)


def _remapped(code: Code, source: Source, shape: Sequence[Int], axes: AxisMap, is_dense: bool = False) -> Source:
    if isinstance(source, Strided):
        offset: Int = 0
        strides: list[Int] = [0] * len(shape)
        for (start, axis, step), stride in zip(axes, source.strides):
            offset = code.add(offset, code.mul(start, stride))
            if axis is not None:
                strides[axis] = code.mul(step, stride)
        pointer = code.offset(source.pointer, memory_type(source.dtype), offset)
        view = Strided(source.dtype, shape, source.buffers, pointer, strides, is_dense and source.is_dense)
        is_same = (offset, view.shape, strides) == (0, source.shape, source.strides)
        view.part = source.part and source.part._replace(exact=source.part.exact and is_same)
        return view
    if isinstance(source, Splat):
        return Splat(source.text, source.dtype, shape)

    def recipe(lanes: Lanes, index: Index) -> Number:
        moved = (
            Position(start) if axis is None else lanes.combined([index[axis]], [step], start)
            for start, axis, step in axes
        )
        return source.at(lanes, tuple(moved))

    return Computed(source.dtype, shape, [source], recipe)


def sliced(code: Code, source: Source, key: Sequence[Entry[Int]]) -> Source:
    """`key` is as `ops.read` takes it, with an entry for every axis."""
    shape, axes, is_dense = list[Int](), AxisMap(), True
    for entry, size in zip(key, source.shape, strict=True):
        is_first_range = all(n == 1 for n in shape)
        if entry is None or isinstance(entry, tuple):
            start, length, step = entry or (0, size, 1)
            is_dense &= entry is None or (is_first_range and step == 1)
            axes.append((start, len(shape), step))
            shape.append(length)
        else:
            is_dense &= is_first_range
            axes.append((entry, None, 0))
    return _remapped(code, source, shape, axes, is_dense)


def transposed(code: Code, source: Source, order: Sequence[int]) -> Source:
    moved = [axis for axis in order if source.shape[axis] != 1]
    axes: AxisMap = [(0, list(order).index(axis), 1) for axis in range(len(order))]
    return _remapped(code, source, [source.shape[axis] for axis in order], axes, moved == sorted(moved))


def broadcast(code: Code, source: Array, shape: Sequence[Int]) -> Array:
    axes: AxisMap = []
    for axis, size in enumerate(source.shape, len(shape) - len(source.shape)):
        is_sure = isinstance(size, int) or size == shape[axis]
        step = int(size != 1) if is_sure else code.let(f"zext i1 {code.compare('ne', size, 1)} to i64")
        axes.append((0, axis, step))
    return _remapped(code, source, shape, axes)


def reshaped(code: Code, source: Array, shape: Sequence[Int]) -> Array | None:
    """None if the source must be written out first."""
    if isinstance(source, Strided) and source.is_dense:
        result = Strided(source.dtype, shape, source.buffers, source.pointer, dense_strides(code, shape), True)
        result.is_whole, result.part = source.is_whole, source.part and source.part._replace(exact=False)
        return result
    if (flat := source.flattened(code.mul(*shape), {})) is not None and not isinstance(flat, Splat):
        return _Unflattened(flat, shape, dense_strides(code, shape))
    old, new = ([axis for axis, size in enumerate(sizes) if size != 1] for sizes in (source.shape, shape))
    pairs = [(source.shape[a], shape[b]) for a, b in zip(old, new)]
    # With one size in doubt, the equal totals settle it.
    if isinstance(source, Splat) or (len(old) == len(new) and sum(a != b for a, b in pairs) <= 1):
        partner = dict(zip(old, new))
        return _remapped(code, source, shape, [(0, partner.get(axis), 1) for axis in range(len(source.shape))])
    return None


class _Unflattened(Computed):
    def __init__(self, flat: Array, shape: Sequence[Int], strides: Sequence[Int]) -> None:
        super().__init__(
            flat.dtype, shape, [flat], lambda lanes, index: flat.at(lanes, (lanes.combined(index, strides),))
        )
        self.flat = flat

    def flattened(self, size: Int, memo: dict[Array, Array | None]) -> Array:
        return self.flat
