"""Medians, quantiles, covariances and histograms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from to_static.ir import FLOAT32, FLOAT64, INT64, Constant, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import spellings
from to_static.tensor.kinds import Integer, Integers, Number, Operand
from to_static.tensor.wrapping import axes_of, constant, floating, in_float32, index, operand, public


def _lower_by_default(arguments: spellings.Arguments, keywords: spellings.Keywords) -> spellings.Arguments:
    """Called with PyTorch's names, a median is PyTorch's."""
    if len(arguments) < 4 and ("dim" in keywords or "input" in keywords):
        keywords.setdefault("mode", "min")
    return arguments


def _define_median(name: str, skips_nan: bool) -> None:
    @public(name, respell=_lower_by_default)
    def median(x: Value, axis: Integers | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
        """With mode "min" it is the lower of two, and for one axis comes with its position."""
        if mode not in ("avg", "min"):
            raise ValueError(f"mode must be 'avg' or 'min', not {mode!r}")
        rows = ops.merged_first(x, axes := axes_of(axis, x))
        ops.check(ops.dim(rows, 0) > 0, ValueError, "there is no median of no elements")
        if mode == "avg":
            found = [ops.median(floating(rows), 0, skips_nan)]
        else:
            order, last = ops.argsort(rows, 0), ops.dim(rows, 0) - 1
            numbers = ops.reduce_sum(ops.cast(~ops.isnan(rows), INT64), [0], True)
            middle = ops.maximum(numbers - 1, 0) // 2
            places = ops.take_along(order, middle if skips_nan else ops.where(numbers <= last, numbers, middle), 0)
            found = [ops.squeeze(part, [0]) for part in (ops.take_along(rows, places, 0), places)]
        found = [ops.expand_dims(part, axes) if keepdim else part for part in found]
        return tuple(found) if mode == "min" and axis is not None and not isinstance(axis, list) else found[0]


_PLACES: dict[str, Callable[[Value], Value]] = {
    "linear": lambda at: at,
    "lower": ops.floor,
    "higher": lambda at: ops.elementwise("ceil", at),
    "nearest": lambda at: ops.elementwise("rint", at),
    "midpoint": lambda at: (ops.floor(at) + ops.elementwise("ceil", at)) / 2,
}


def _define_quantile(name: str, skips_nan: bool) -> None:
    @public(name)
    def quantile(
        x: Value, q: Operand, axis: Integers | None = None, keepdim: bool = False, interpolation: str = "linear"
    ) -> Value:
        if interpolation not in _PLACES:
            raise ValueError(f"interpolation must be one of {list(_PLACES)}, not {interpolation!r}")
        fractions, axes, place = operand(q, FLOAT64), axes_of(axis, x), _PLACES[interpolation]
        ops.check(ops.reduce("minimum", (fractions >= 0) & (fractions <= 1)), ValueError, "q must be from 0 to 1")
        ops.require_elements("quantile", x, axes)
        fractions = ops.reshape(fractions, ()) if fractions.type.size == 1 else fractions
        how = interpolation in ("linear", "midpoint"), lambda q, last: place(q * last), skips_nan
        found = in_float32(lambda x: ops.quantile(x, fractions, axes, x.dtype, *how), x)
        return ops.expand_dims(found, [fractions.ndim + k for k in axes]) if keepdim else found


for _prefix in ("", "nan"):
    _define_median(f"{_prefix}median", bool(_prefix))
    _define_quantile(f"{_prefix}quantile", bool(_prefix))


@public()
def cov(
    x: Value, rowvar: bool = True, ddof: bool = True, fweights: Value | None = None, aweights: Value | None = None
) -> Value:
    if x.ndim not in (1, 2):
        raise ValueError(f"the observations must be a vector or a matrix, but have {x.ndim} dimensions")
    rows = floating(ops.expand_dims(x, [0]) if x.ndim == 1 else x if rowvar else ops.swap_last(x))
    given = [operand(each, rows.dtype) for each in (fweights, aweights) if each is not None]
    for each in given:
        ops.require_shape(each, [ops.dim(rows, 1)], "there must be one weight for each observation")
        ops.check(ops.reduce("minimum", each >= 0), ValueError, "a weight must not be negative")
    weights = functools.reduce(ops.mul, given) if given else None
    total = ops.count_along(rows, [1]) if weights is None else ops.reduce_sum(weights)
    lost = 1 if weights is None or aweights is None else ops.reduce_sum(weights * given[-1]) / total
    found = ops.covariance(rows, ops.maximum(total - lost, 0) if ddof else total, weights)
    return ops.reshape(found, ()) if found.type.size == 1 else found


@public()
def corrcoef(x: Value, rowvar: bool = True) -> Value:
    found = cov(x, rowvar)
    return ops.correlation_coefficients(found) if found.ndim else found / found


@constant()
def bincount(x: Value, weights: Value | None = None, minlength: Integer = 0) -> Value:
    if x.dtype.kind not in "iu" or x.ndim != 1:
        raise TypeError(f"bincount takes a vector of integers, not {x.type}")
    ops.check(ops.reduce("minimum", x >= 0), ValueError, "bincount takes no negative numbers")
    amounts = Constant(1) if weights is None else ops.require_shape(weights, ops.shape(x), "each needs one weight")
    amounts = amounts if weights is None or amounts.dtype == FLOAT32 else ops.cast(amounts, FLOAT64)
    return ops.bincount(ops.cast(x, INT64), amounts, index(minlength))


def _edges(x: Value, bins: Integer, low: Number, high: Number) -> Value:
    """In float64. Two zeros stand for the range of the data."""
    first, last, data = (operand(item, FLOAT64) for item in (low, high, x))
    is_own = ops.eq(first, 0) & ops.eq(last, 0) & ops.as_value(ops.size(x) > 0)
    first, last = (
        ops.where(is_own, ops.reduce(mode, data), end) for mode, end in (("minimum", first), ("maximum", last))
    )
    ops.check(ops.is_finite(last - first) & (first <= last), ValueError, "the range must be finite and increasing")
    ops.check(index(bins) > 0, ValueError, "the number of bins must be positive")
    return ops.linspace(first, last, index(bins) + 1)[0]


def _widened(edges: Value, by: float) -> Value:
    """If they are all the same."""
    first, count = ops.read(edges, [0]), ops.dim(edges, 0)
    return ops.where(ops.eq(first, ops.read(edges, [count - 1])), ops.linspace(first - by, first + by, count)[0], edges)


@constant()
def histogram_bin_edges(input: Value, bins: Integer = 100, min: Number = 0.0, max: Number = 0.0) -> Value:
    return ops.cast(_widened(_edges(input, bins, min, max), 0.5), FLOAT32)


@constant()
def histogram(
    input: Value,
    bins: Integer = 100,
    min: Number = 0.0,
    max: Number = 0.0,
    weight: Value | None = None,
    density: bool = False,
) -> Value:
    edges = _widened(_edges(input, bins, min, max), 1)
    edges = ops.cast(edges, input.dtype) if input.dtype == FLOAT32 else edges
    amounts = Constant(1) if weight is None else ops.flatten(ops.broadcast_to(weight, ops.shape(input)))
    counts = ops.histogram([(ops.cast(ops.flatten(input), edges.dtype), edges)], amounts, ops.even_bins)
    counts = ops.cast(counts, FLOAT32) if density or weight is not None else counts
    return counts / ops.reduce_sum(counts) / ops.cast(ops.diff(edges, 1, 0), FLOAT32) if density else counts


@constant()
def histogramdd(
    x: Value,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Value | None = None,
) -> tuple[Value, list[Value]]:
    count = static(ops.dim(x, -1), "the number of coordinates")
    points = ops.reshape(floating(x), [ops.product(ops.shape(x)[:-1]), count])
    each = bins if isinstance(bins, list) else [bins] * count
    if len(each) != count or (ranges is not None and len(ranges) != 2 * count):
        raise ValueError(f"bins and ranges must be for {count} coordinates")
    axes = []
    for k, given in enumerate(each):
        column, ends = ops.read(points, [None, k]), (0, 0) if ranges is None else ranges[2 * k : 2 * k + 2]
        edges = given if isinstance(given, Value) and given.ndim else _widened(_edges(column, given, *ends), 0.5)
        axes.append((column, ops.cast(edges, points.dtype)))
    amounts = operand(1.0 if weights is None else weights, points.dtype)
    counts = ops.histogram(axes, ops.flatten(amounts) if amounts.ndim else amounts)
    if density:
        widths = ops.grids([ops.diff(edges, 1, 0) for _, edges in axes], range(count), is_sparse=True)
        counts = counts / ops.reduce_sum(counts) / functools.reduce(ops.mul, widths)
    return counts, [edges for _, edges in axes]
