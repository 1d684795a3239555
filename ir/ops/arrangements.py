"""Repeats, diagonals and grids, which NumPy and Paddle both offer."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.ir.core import Value
from to_static.ir.ops.indexing import gather, scatter, take
from to_static.ir.ops.reductions import reduce, reduce_sum, scan, searchsorted
from to_static.ir.ops.shapes import broadcast, broadcast_to, iota, move_axis, reshape
from to_static.ir.ops.sizes import Index, check, dim, larger, settled, shape, size, smaller


def repeat_each(x: Value, count: Index, axis: int) -> Value:
    before, size, after = shape(x)[:axis], dim(x, axis), shape(x)[axis + 1 :]
    spread = broadcast(reshape(x, [*before, size, 1, *after]), [*before, size, count, *after])
    return reshape(spread, [*before, size * count, *after])


def repeat_by(x: Value, counts: Value, axis: int, message: str) -> Value:
    """Each slice as often as its count says. `message` is the error for a negative one."""
    counts = broadcast_to(counts, [dim(x, axis)])
    check(reduce("minimum", counts) >= 0, ValueError, message)
    return take(x, searchsorted(scan("add", counts, 0), iota(settled(reduce_sum(counts))), "right"), axis)


def diagonal_indices(count: Index, offset: Index) -> list[Value]:
    return [iota(count) + larger(-offset, 0), iota(count) + larger(offset, 0)]


def diagonal_length(rows: Index, columns: Index, offset: Index) -> Index:
    return larger(smaller(rows - larger(-offset, 0), columns - larger(offset, 0)), 0)


def diagonal(x: Value, offset: Index) -> Value:
    """Of the first two axes. It becomes the last one."""
    return move_axis(gather(x, diagonal_indices(diagonal_length(dim(x, 0), dim(x, 1), offset), offset)), 0, -1)


def diagonal_matrix(x: Value, offset: Index, fill: Value) -> Value:
    side = dim(x, 0) + larger(-offset, 0) + larger(offset, 0)
    return scatter(broadcast(fill, [side, side]), diagonal_indices(dim(x, 0), offset), x)


def grids(vectors: Sequence[Value], axes: Sequence[int], is_sparse: bool = False) -> list[Value]:
    """Each vector along its axis of one common shape."""
    sizes = [size(vectors[axes.index(axis)]) for axis in range(len(axes))]
    found = [reshape(x, [n if k == axis else 1 for k, n in enumerate(sizes)]) for x, axis in zip(vectors, axes)]
    return found if is_sparse else [broadcast(grid, sizes) for grid in found]
