"""Medians, quantiles and percentiles."""

import functools
from collections.abc import Callable
from typing import Any

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Operand
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.arguments.shapes import axes_of
from to_static.numpy_api.functions.registry import implements, require, unless_known
from to_static.tracing import is_number
from to_static.values import array_or_scalar

# From the fraction and the last index, the place in the sorted data.
_PLACES: dict[str, Callable[[Value, Value], Value]] = {
    "linear": ops.mul,
    "lower": lambda q, last: ops.floor(q * last),
    "higher": lambda q, last: ops.elementwise("ceil", q * last),
    "nearest": lambda q, last: ops.elementwise("rint", q * last),
    "midpoint": lambda q, last: (ops.floor(q * last) + ops.elementwise("ceil", q * last)) / 2,
}
_PICKING = "lower", "higher", "nearest"


def _by_plotting_positions(alpha: float, beta: float, q: Value, last: Value) -> Value:
    """Hyndman and Fan's family."""
    return ops.clip(q * (last + 1) + (alpha + q * (1 - alpha - beta)) - 1, 0, last)


for _method, _parameters in {
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "interpolated_inverted_cdf": (0, 1),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}.items():
    _PLACES[_method] = functools.partial(_by_plotting_positions, *_parameters)


def _quantile(a: Operand, q: Operand, axis: Axes, method: str, keepdims: bool, skips_nan: bool) -> Array:
    x, is_whole = value_of(a), value_of(q).dtype.kind in "biu" and concrete(method) == "linear"
    picks = is_whole or method in _PICKING
    require(x.dtype.kind != "c" and value_of(q).dtype.kind != "c" and rank_of(q) <= 2)
    require(concrete(method) in _PLACES and (not skips_nan or x.dtype == FLOAT64))
    require(method == "linear" or (value_of(q).dtype == FLOAT64 and (picks or x.dtype == FLOAT64)))
    axes, fraction = axes_of(axis, x.ndim), value_of(q, FLOAT64)
    in_range = ops.reduce("minimum", (fraction >= 0) & (fraction <= 1))
    ops.check(in_range, ValueError, "Quantiles must be in the range [0, 1]")
    if skips_nan:
        require(x.type.size != 0)
    else:
        count = ops.product([ops.dim(x, k) for k in axes])
        ops.check(count > 0, IndexError, "index -1 is out of bounds for axis 0 with size 0")
    require(x.dtype.kind != "b")
    dtype = x.dtype if picks else common(x, q)[0].dtype
    result = ops.quantile(x, fraction, axes, dtype, not picks, _PLACES[method], skips_nan)
    return array_or_scalar(ops.expand_dims(result, [k + fraction.ndim for k in axes]) if keepdims else result)


def _define(prefix: str) -> None:
    skips_nan, wrap = bool(prefix), unless_known if prefix else lambda function: function

    def quantile(a: Operand, q: Operand, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
        return _quantile(a, q, axis, method, keepdims, skips_nan)

    def percentile(a: Operand, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
        return _quantile(a, (q if is_number(q) else as_array(q)) / 100, axis, method, keepdims, skips_nan)

    def median(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
        axes = axes_of(axis, (x := inexact(value_of(a))).ndim)
        require(not skips_nan or x.dtype.kind == "f")
        result = ops.median(ops.merged_first(x, axes), 0, skips_nan)
        return array_or_scalar(ops.expand_dims(result, axes) if keepdims else result)

    for function in (quantile, percentile, median):
        implements(prefix + function.__name__)(wrap(function))


_define("")
_define("nan")
