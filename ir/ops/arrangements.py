"""Ranges, repeats, diagonals, triangles and grids."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, elementwise, eq, where
from to_static.ir.ops.indexing import gather, positions, scatter, take
from to_static.ir.ops.reductions import reduce, reduce_sum, scan
from to_static.ir.ops.shapes import broadcast, broadcast_to, expand_dims, iota, move_axis, reshape
from to_static.ir.ops.sizes import Index, as_value, check, dim, larger, settled, shape, size, smaller
from to_static.ir.ops.sorting import searchsorted
from to_static.ir.types import is_inexact


def steps_between(first: Value, last: Value, step: Value) -> Value:
    """How many it takes to reach `last`, in the operands' dtype. It is negative if they lead away."""
    if is_inexact(step.dtype):
        return elementwise("ceil", (last - first) / step)
    return last - first if settled(step) == 1 else -((first - last) // step)


def progression(first: Value, step: Value, count: Index) -> Value:
    """Along a new first axis."""
    return cast(positions([count, *[1] * step.ndim], 0), step.dtype) * step + first


def linspace(first: Value, last: Value, count: Index, endpoint: bool = True) -> tuple[Value, Value]:
    """The points, and the step between them. An endpoint is exact."""
    intervals = larger(count - 1 if endpoint else count, 1)
    step = (last - first) / cast(as_value(intervals), first.dtype)
    points = progression(first, step, count)
    return where(eq(positions(shape(points), 0), intervals), last, points) if endpoint else points, step


def one_hot(classes: Value, count: Index) -> Value:
    """Booleans, along a new last axis."""
    return eq(expand_dims(classes, [-1]), iota(count))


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


def eye(rows: Index, columns: Index, dtype: np.dtype, offset: Index = 0) -> Value:
    return cast(eq(positions((rows, columns), 0) + offset, positions((rows, columns), 1)), dtype)


def lower_triangle(sizes: Sequence[Index], offset: Index = 0) -> Value:
    """Which elements of the last two axes are on or below that diagonal."""
    rows, columns = positions(sizes[-2:], 0), positions(sizes[-2:], 1)
    return columns <= rows if offset == 0 else columns - rows <= offset


def tril(x: Value, offset: Index) -> Value:
    return where(lower_triangle(shape(x), offset), x, 0)


def triu(x: Value, offset: Index) -> Value:
    return where(lower_triangle(shape(x), offset - 1), 0, x)


def grids(vectors: Sequence[Value], axes: Sequence[int], is_sparse: bool = False) -> list[Value]:
    """Each vector along its axis of one common shape."""
    sizes = [size(vectors[axes.index(axis)]) for axis in range(len(axes))]
    found = [reshape(x, [n if k == axis else 1 for k, n in enumerate(sizes)]) for x, axis in zip(vectors, axes)]
    return found if is_sparse else [broadcast(grid, sizes) for grid in found]
