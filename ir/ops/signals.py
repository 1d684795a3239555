"""Differences and interpolation."""

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import (
    eq,
    isnan,
    maximum,
    minimum,
    ne,
    stop_gradient,
    where,
)
from to_static.ir.ops.indexing import narrow, positions, read, scatter, take
from to_static.ir.ops.shapes import full, move_axis, transpose
from to_static.ir.ops.sizes import Index, dim, larger, settled, shape
from to_static.ir.ops.sorting import searchsorted
from to_static.ir.types import BOOL


def diff(x: Value, order: int, axis: int) -> Value:
    for _ in range(order):
        shorter = larger(dim(x, axis) - 1, 0)
        later, earlier = narrow(x, axis, 1, shorter), narrow(x, axis, 0, shorter)
        x = ne(later, earlier) if x.dtype == BOOL else later - earlier
    return x


def interpolate(at: Value, knots: Value, heights: Value, left: Value | None, right: Value | None) -> Value:
    """Linearly, between rising knots of which there is at least one. Beyond them, `left`, `right` or the end's own."""
    count = dim(knots, 0)
    below = maximum(searchsorted(knots, at, "right") - 1, 0)
    above = minimum(below + 1, count - 1)
    x0, x1, y0, y1 = [take(table, index, 0) for table in (knots, heights) for index in (below, above)]
    slope = (y1 - y0) / where(x1 > x0, x1 - x0, 1)
    result = slope * (at - x0) + y0
    # Next to an infinity NumPy tries from the other knot, and then for a level stretch.
    other = where(eq(at, x0) | eq(y0, y1), y0, slope * (at - x1) + y1)
    result = where(x1 > x0, where(isnan(result), stop_gradient(other), result), y0)
    for end, fill, outside in ((0, left, lambda a, b: a < b), (count - 1, right, lambda a, b: b < a)):
        height = read(heights, [end]) if fill is None else fill
        result = where(outside(at, read(knots, [end])), height, result)
    return where(isnan(at) & (count > 1), at, result)


def trapezoids(y: Value, widths: Value) -> Value:
    """The area between each two neighbours along the last axis."""
    count = larger(dim(y, -1) - 1, 0)
    return widths * (narrow(y, -1, 1, count) + narrow(y, -1, 0, count)) / 2


def _window_positions(count: Index, size: Index, step: Index) -> Value:
    return positions([count, size], 0) * step + positions([count, size], 1)


def frames(x: Value, size: Index, step: Index) -> Value:
    """The last axis as `[windows, size]`. One window must be known to fit."""
    return take(x, _window_positions(settled((dim(x, -1) - size) // step + 1), size, step), -1)


def overlap_add(x: Value, step: Index) -> Value:
    """The adjoint of `frames`."""
    *batch, count, size = shape(x)
    first = transpose(x, [x.ndim - 2, x.ndim - 1, *range(x.ndim - 2)])
    zeros = full([settled((count - 1) * step + size), *batch], 0, x.dtype)
    return move_axis(scatter(zeros, [_window_positions(count, size, step)], first, "add"), 0, -1)
