"""Polynomials with the highest power first. NumPy's own source serves for the rest of their functions."""

import numpy as np

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Number, Operand
from to_static.numpy_api.functions.factorizations import lstsq
from to_static.numpy_api.functions.registry import implements, require, unless_known, warn_if
from to_static.values import array_or_scalar

_LONGEST_UNROLLED = 32


@implements("polyval")
def polyval(p: Operand, x: Operand) -> Array:
    coefficients, points = value_of(p), value_of(x)
    require(coefficients.ndim)
    if (count := coefficients.type.shape[0]) is not None and count <= _LONGEST_UNROLLED:
        result = np.zeros_like(as_array(x))
        for k in range(count):
            result = result * as_array(x) + as_array(p)[k]
        return result
    dtype = np.result_type(coefficients.dtype, points.dtype)
    require(dtype.kind != "b")
    sizes = ops.broadcast_shapes(ops.shape(coefficients)[1:], ops.shape(points))

    def horner(k: Value, total: Value) -> list[Value]:
        return [ops.reshape(total, sizes) * ops.cast(points, dtype) + ops.cast(ops.read(coefficients, [k]), dtype)]

    return array_or_scalar(
        ops.reshape(ops.repeat(ops.dim(coefficients, 0), [ops.full(sizes, 0, dtype)], horner)[0], sizes)
    )


@implements("polyfit")
@unless_known
def polyfit(x: Operand, y: Operand, deg: int, rcond: Number | None = None, *, w: Operand | None = None) -> Array:
    points, heights, order = as_array(x) + 0.0, as_array(y) + 0.0, int(concrete(deg, "the degree")) + 1
    require(order > 0 and rank_of(points) == 1 and rank_of(heights) in (1, 2) and (w is None or rank_of(w) == 1))
    ops.check((count := points.sizes[0]) > 0, TypeError, "expected non-empty vector for x")
    ops.check(ops.same(count, heights.sizes[0]), TypeError, "expected x and y to have same length")
    powers = np.vander(points, order)
    if w is not None:
        ops.check(ops.same(count, ops.dim(value_of(w), 0)), TypeError, "expected w and y to have the same length")
        powers *= as_array(w)[:, None]
        heights *= as_array(w)[:, None] if rank_of(heights) == 2 else as_array(w)
    # Columns of one length make the problem better conditioned.
    lengths = np.sqrt((powers * powers).sum(0))
    if rcond is None:
        rcond = array_or_scalar(ops.cast(ops.as_value(count), FLOAT64) * float(np.finfo(points.dtype).eps))
    scaled, _, rank, _ = lstsq(powers / lengths, heights, rcond)
    warn_if(value_of(rank) < order, "Polyfit may be poorly conditioned", np.exceptions.RankWarning)
    return (as_array(scaled).T / lengths).T
