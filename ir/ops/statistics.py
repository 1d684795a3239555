"""Means, variances, medians and quantiles."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, isnan, maximum, minimum, squared_magnitude, where
from to_static.ir.ops.indexing import read, take
from to_static.ir.ops.reductions import Axes, count_along, reduce_sum
from to_static.ir.ops.shapes import concat, full, move_axis, reshape, transpose
from to_static.ir.ops.sizes import as_value, dim, product, shape, smaller
from to_static.ir.ops.sorting import sort
from to_static.ir.types import FLOAT32, INT64, is_half


def mean(
    x: Value, axes: Axes = None, keepdims: bool = False, mask: Value | None = None, ddof: Value | bool = False
) -> Value:
    """Of the elements that `mask` keeps. The sum is divided by `ddof` fewer: by one if True, and else by any number."""
    wide = cast(x, FLOAT32) if is_half(x.dtype) else x
    total = reduce_sum(wide if mask is None else where(mask, wide, 0), axes, keepdims)
    count = count_along(wide, axes) if mask is None else reduce_sum(cast(mask, wide.dtype), axes, keepdims)
    if ddof is not False:
        count = count - 1 if ddof is True else maximum(count - cast(ddof, wide.dtype), 0)
    return cast(total / count, x.dtype)


def moments(
    x: Value, axes: Axes, keepdims: bool = True, mask: Value | None = None, ddof: Value | bool = False
) -> tuple[Value, Value]:
    """The mean, which always keeps its axes, and the variance."""
    centre = mean(x, axes, True, mask)
    return centre, mean(squared_magnitude(x - centre), axes, keepdims, mask, ddof)


def median(x: Value, axis: int) -> Value:
    count, ordered = dim(x, axis), move_axis(sort(x, axis), axis, 0)
    # A NaN at the end serves both an empty array and one that holds NaN.
    padded = concat([full([1, *shape(ordered)[1:]], np.nan, x.dtype), ordered], 0)
    middle = (read(padded, [(count + 1) // 2]) + read(padded, [smaller(count // 2 + 1, count)])) / 2
    return where(isnan(read(padded, [count])), np.nan, middle)


def quantile(x: Value, fraction: Value, axes: Sequence[int], dtype: np.dtype, interpolates: bool = True) -> Value:
    """The axes of `fraction`, which is from 0 to 1, come first. Those that are reduced must not be empty."""
    count, rest = product([dim(x, k) for k in axes]), [k for k in range(x.ndim) if k not in axes]
    ordered = sort(reshape(transpose(x, [*axes, *rest]), [count, *(dim(x, k) for k in rest)]), 0)
    position = fraction * cast(as_value(count - 1), fraction.dtype)
    below = cast(position, INT64)
    result = low = cast(take(ordered, below, 0), dtype)
    if interpolates:
        high = cast(take(ordered, minimum(below + 1, count - 1), 0), dtype)
        weight = reshape(cast(position - cast(below, fraction.dtype), dtype), [*shape(fraction), *[1] * len(rest)])
        # From the nearer end, as NumPy does, which shows next to an infinity.
        result = where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return where(isnan(read(ordered, [count - 1])), np.nan, result) if x.dtype.kind == "f" else result
