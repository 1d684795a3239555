"""Counts of elements in bins."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, INT64, Constant, Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, index_of, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Integer, Number, Operand
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.functions.registry import implements, require, unless_known
from to_static.numpy_api.functions.sorting import where
from to_static.tracing import is_number
from to_static.values import StagedArray, array_or_scalar, iteration, new_array
from to_static.values.containers import lists


@implements("bincount")
def bincount(x: Operand, weights: Operand | None = None, minlength: Integer = 0) -> Array:
    index = value_of(x)
    require(index.ndim == 1 and index.dtype.kind in "biu")
    index = ops.cast(index, INT64)
    ops.check(ops.reduce("minimum", index) >= 0, ValueError, "'list' argument must have no negative elements")
    ops.check(index_of(minlength) >= 0, ValueError, "'minlength' must not be negative")
    require(ops.dim(index, 0) != 0)
    if weights is not None and rank_of(weights) != 1:
        raise ValueError("the weights must have one dimension")
    amounts = Constant(1) if weights is None else value_of(weights, FLOAT64)
    if amounts.ndim:
        message = "The weights and list don't have the same length."
        ops.check(ops.same(ops.size(amounts), ops.size(index)), ValueError, message)
    return new_array(ops.bincount(index, amounts, index_of(minlength)))


@implements("histogram")
def histogram(
    a: Operand,
    bins: Any = 10,
    range: Sequence[Number] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array]:
    require(not isinstance(bins, str))
    x = as_array(a).ravel()
    require(all(value_of(item).dtype.kind in "iuf" for item in (x, bins, 0 if range is None else range)))
    if weights is not None:
        ops.require_shape(value_of(weights), as_array(a).sizes, "weights should have the same shape as a.")
    if rank_of(bins):
        edges = as_array(bins)
        require(len(edges.sizes) == 1 and edges.sizes[0] not in (0, 1))
        increases = value_of(~np.any(edges[:-1] > edges[1:]))
        ops.check(increases, ValueError, "`bins` must increase monotonically, when an array")
    else:
        ops.check(index_of(bins) > 0, ValueError, "`bins` must be positive, when an integer")
        edges = _even_edges(x, bins, range, takes_datas_dtype=True)
        ops.check(value_of(np.all(edges[:-1] < edges[1:])), ValueError, "Too many bins for data range.")
    amounts = Constant(1) if weights is None else ops.flatten(value_of(weights))
    counts = _counted([x], [edges], amounts, not rank_of(bins))
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


def _counted(
    columns: Sequence[StagedArray], edges: Sequence[StagedArray], amounts: Value, are_even: bool = False
) -> StagedArray:
    axes = [(x, bounds) for x, bounds in map(common, columns, edges)]
    return new_array(ops.histogram(axes, amounts, ops.even_bins if are_even else ops.bins_by_search))


def _even_edges(
    x: StagedArray, bins: Any, ends: Sequence[Number] | None, takes_datas_dtype: bool = False
) -> StagedArray:
    low, high = _data_range(x) if ends is None else iteration.iterate(ends)
    is_proper = value_of(np.isfinite(low) & np.isfinite(high) & (low <= high))
    ops.check(is_proper, ValueError, "the range is not finite and increasing")
    widen = where(low == high, 0.5, 0.0)[()].astype(inexact(value_of(low)).dtype)
    edges = as_array(np.linspace(as_array(low - widen), high + widen, bins + 1))
    return edges.astype(inexact(common(low, high, x, wraps=True)[0]).dtype) if takes_datas_dtype else edges


def _data_range(x: StagedArray) -> list[Any]:
    value, is_empty = inexact(x.value), ops.same(x.sizes[0], 0)
    low, high = ops.reduce("minimum", value), ops.reduce("maximum", value)
    return [array_or_scalar(ops.where(is_empty, 0, low)), array_or_scalar(ops.where(is_empty, 1, high))]


def _edges(x: StagedArray, bins: Any, ends: Sequence[Number] | None) -> StagedArray:
    """Along one axis of a histogram of several."""
    if rank_of(bins):
        require(len((edges := as_array(bins)).sizes) == 1 and edges.sizes[0] not in (0, 1))
        ops.check(value_of(~np.any(edges[:-1] > edges[1:])), ValueError, "`bins` must be monotonically increasing")
        return edges
    ops.check(index_of(bins) > 0, ValueError, "`bins` must be positive, when an integer")
    return _even_edges(x, bins, ends)


@implements("histogramdd")
@unless_known
def histogramdd(
    sample: Operand,
    bins: Any = 10,
    range: Sequence[Sequence[Number] | None] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, list[StagedArray]]:
    # The rows of an array are points, but the items of a list are coordinates.
    is_table = isinstance(sample, StagedArray | np.ndarray) and rank_of(sample) == 2
    table: StagedArray = as_array(sample).T if is_table else as_array(np.atleast_2d(as_array(sample)))
    require(len(table.sizes) == 2 and table.dtype.kind in "iuf" and table.value.type.shape[0])
    columns = list(iteration.iterate(table))
    all_bins = [bins] * len(columns) if is_number(bins) else list(iteration.iterate(bins))
    all_ends = [None] * len(columns) if range is None else list(iteration.iterate(range))
    edges = [_edges(*each) for each in zip(columns, all_bins, all_ends, strict=True)]
    amounts = Constant(1.0) if weights is None else value_of(weights, FLOAT64)
    if weights is not None:
        amounts = ops.require_shape(amounts, table.sizes[1:], "The weights and list don't have the same length.")
    counts = _counted(columns, edges, amounts)
    if concrete(density):
        volumes = functools.reduce(np.multiply.outer, [np.diff(each).astype(float) for each in edges])
        counts = counts / volumes / counts.sum()
    return counts, lists.new_list(edges)


@implements("histogram2d")
@unless_known
def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Sequence[Sequence[Number] | None] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, ...]:
    require(rank_of(x) == rank_of(y) == 1)
    count = 2 if is_number(bins) else len(bins) if type(bins) in (list, tuple) else as_array(bins).sizes[0]
    require(isinstance(count, int) and count > 1)
    table = np.stack([as_array(x), as_array(y)], 1)
    counts, edges = histogramdd(table, bins if count == 2 else [as_array(bins)] * 2, range, density, weights)
    return counts, *edges
