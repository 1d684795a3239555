"""Means, variances, medians and quantiles."""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir.core import Value
from to_static.ir.ops.arrangements import diagonal
from to_static.ir.ops.elementwise import cast, clip, conj, isnan, maximum, minimum, mul, sqrt, squared_magnitude, where
from to_static.ir.ops.indexing import gather, positions, read, take
from to_static.ir.ops.products import matmul, swap_last
from to_static.ir.ops.reductions import Axes, count_along, reduce_sum
from to_static.ir.ops.shapes import concat, expand_dims, full, move_axis, reshape, transpose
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


def merged_first(x: Value, axes: Sequence[int]) -> Value:
    """These axes as one, before the others."""
    rest = [k for k in range(x.ndim) if k not in axes]
    return reshape(transpose(x, [*axes, *rest]), [product([dim(x, k) for k in axes]), *(dim(x, k) for k in rest)])


def _numbers_in(x: Value) -> Value:
    return reduce_sum(cast(~isnan(x), INT64), [0])


def _at(ordered: Value, places: Value) -> Value:
    """For each slice along the first axis, its own place. Further axes of `places` come first."""
    rest = shape(ordered)[1:]
    return gather(ordered, [places, *(positions(rest, k) for k in range(len(rest)))])


def _after_a_nan(ordered: Value) -> Value:
    """It is what an empty slice gives."""
    return concat([full([1, *shape(ordered)[1:]], np.nan, ordered.dtype), ordered], 0)


def median(x: Value, axis: int, skips_nan: bool = False) -> Value:
    count, padded = dim(x, axis), _after_a_nan(move_axis(sort(x, axis), axis, 0))
    if skips_nan:
        counts = _numbers_in(padded)
        return (_at(padded, (counts + 1) // 2) + _at(padded, minimum(counts // 2 + 1, counts))) / 2
    middle = (read(padded, [(count + 1) // 2]) + read(padded, [smaller(count // 2 + 1, count)])) / 2
    return where(isnan(read(padded, [count])), np.nan, middle)


def quantile(
    x: Value,
    fraction: Value,
    axes: Sequence[int],
    dtype: np.dtype,
    interpolates: bool = True,
    place: Callable[[Value, Value], Value] = mul,
    skips_nan: bool = False,
) -> Value:
    """The axes of `fraction`, which is from 0 to 1, come first. Unless NaN is skipped, there must be elements.

    `place` gives the position in the sorted elements, from the fraction and the last index.
    """
    ordered = sort(merged_first(x, axes), 0)
    count = _numbers_in(ordered) if skips_nan else as_value(dim(ordered, 0))
    spread = reshape(fraction, [*shape(fraction), *[1] * (ordered.ndim - 1)])
    position = place(spread, cast(maximum(count - 1, 0), fraction.dtype))
    below = cast(position, INT64)

    def element(index: Value) -> Value:
        if skips_nan:
            return _at(_after_a_nan(ordered), minimum(index + 1, count))
        return cast(take(ordered, reshape(minimum(index, count - 1), shape(fraction)), 0), dtype)

    result = low = element(below)
    if interpolates:
        high, weight = element(below + 1), cast(position - cast(below, fraction.dtype), dtype)
        # From the nearer end, as NumPy does, which shows next to an infinity.
        result = where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return where(isnan(read(ordered, [count - 1])), np.nan, result) if x.dtype.kind == "f" and not skips_nan else result


def covariance(rows: Value, freedom: Value, weights: Value | None = None) -> Value:
    """Of the variables in the rows. `weights` has one number for each column."""
    if weights is None:
        centred = weighted = rows - mean(rows, [1], True)
    else:
        centred = rows - reduce_sum(rows * weights, [1], True) / reduce_sum(weights)
        weighted = centred * weights
    return matmul(weighted, conj(swap_last(centred))) / freedom


def correlation_coefficients(covariances: Value) -> Value:
    deviations = sqrt(diagonal(covariances, 0))
    return clip(covariances / expand_dims(deviations, [1]) / deviations, -1, 1, "half")
