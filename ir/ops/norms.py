"""Norms of vectors and of matrices."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Value
from to_static.ir.ops.control import cond
from to_static.ir.ops.elementwise import abs, cast, clip, eq, sqrt, squared_magnitude, stop_gradient, where
from to_static.ir.ops.linalg import svd
from to_static.ir.ops.reductions import extreme, reduce, reduce_sum
from to_static.ir.ops.shapes import expand_dims, moved_order, transpose


def length_from(squares: Value) -> Value:
    """The square root. At zero a length has no slope; 0 is the usual choice, and keeps NaN out of a converged loop."""
    return where(eq(squares, 0), 0, sqrt(squares))


def safe_length(x: Value) -> Value:
    """The 2-norm, even where the squares overflow or underflow."""
    squares, limits = reduce_sum(squared_magnitude(x)), np.finfo(x.dtype)

    def rescaled() -> list[Value]:
        largest = stop_gradient(reduce("maximum", abs(x)))
        unit = where((largest > 0) & (largest < np.inf), largest, 1)
        return [length_from(reduce_sum(squared_magnitude(x / cast(unit, x.dtype)))) * unit]

    return cond((squares > limits.tiny / limits.eps) & (squares < np.inf), lambda: [length_from(squares)], rescaled)[0]


def _extreme(order: float, magnitudes: Value, axes: Sequence[int], allows_empty: bool = True) -> Value:
    """The largest of no magnitudes may count as 0. The smallest is always an error."""
    if order > 0 and allows_empty:
        return clip(reduce("maximum", magnitudes, axes), 0, None)
    return extreme("maximum" if order > 0 else "minimum", magnitudes, axes)


def vector_norm(x: Value, order: float, axes: Sequence[int]) -> Value:
    if order == 2:
        return length_from(reduce_sum(squared_magnitude(x), axes))
    magnitude = abs(x)
    if order in (np.inf, -np.inf):
        return _extreme(order, magnitude, axes)
    if order in (0, 1):
        return reduce_sum(magnitude if order else cast(~eq(magnitude, 0), magnitude.dtype), axes)
    return reduce_sum(magnitude**order, axes) ** (1 / order)


def matrix_norm(x: Value, order: float | str, axes: Sequence[int], allows_empty: bool = True) -> Value:
    """`axes` are the rows' and the columns'. The Frobenius norm is `vector_norm`."""
    if not isinstance(order, str) and order in (1, -1, np.inf, -np.inf):
        sums = reduce_sum(abs(x), axes[:1] if order in (1, -1) else axes[1:], keepdims=True)
        return _extreme(order, sums, axes, allows_empty)
    if order not in (2, -2, "nuc"):
        raise ValueError(f"{order!r} is not the order of a matrix norm")
    singular = svd(transpose(x, moved_order(x.ndim, axes, range(-len(axes), 0))))[1]
    return reduce_sum(singular, [-1]) if isinstance(order, str) else _extreme(order, singular, [-1], allows_empty)


def pairwise_distances(a: Value, b: Value, order: float) -> Value:
    """Between the rows of two batches of matrices."""
    return vector_norm(expand_dims(a, [-2]) - expand_dims(b, [-3]), order, [-1])
