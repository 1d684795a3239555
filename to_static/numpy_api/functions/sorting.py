"""Sorting, searching, selecting and comparing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import BOOL, INT64, is_half, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import UNSET, Array, Axis, Number, Operand, Order, Shape
from to_static.numpy_api.arguments.layout import is_ordered
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.arguments.shapes import shape_of, with_axis
from to_static.numpy_api.functions.joining import by_mode
from to_static.numpy_api.functions.registry import implements, require, unless_known
from to_static.numpy_api.functions.ufuncs import compute
from to_static.tracing import StagedScalar, StandIn, is_number, scalar, weakness
from to_static.values import StagedArray, array_or_scalar, iteration, new_array


@implements("sort")
def sort(
    a: Operand, axis: Axis = -1, kind: str | None = None, order: Order = None, *, stable: bool | None = None
) -> StagedArray:
    is_stable = _is_stable(kind, order, stable)
    return new_array(ops.sort(*with_axis(a, axis), stable=is_stable), is_ordered(a))


def _is_stable(kind: str | None, order: Order, stable: bool | None) -> bool:
    np.sort([0], kind=concrete(kind), order=concrete(order), stable=concrete(stable))  # NumPy checks them.
    return bool(stable) or (kind is not None and kind[0] in "smSM")


@implements("argsort")
def argsort(
    a: Operand, axis: Axis = -1, kind: str | None = None, order: Order = None, *, stable: bool | None = None
) -> StagedArray:
    require(kind is None or (isinstance(kind, str) and kind[:1] not in "hH"))
    return new_array(ops.argsort(*with_axis(np.atleast_1d(as_array(a)), axis), stable=_is_stable(kind, order, stable)))


def _partitioned(a: Operand, kth: Operand, axis: Axis, gives_order: bool) -> StagedArray:
    (x, along), pivots = with_axis(a, axis), value_of(kth)
    require(pivots.ndim < 2 and pivots.dtype.kind == "i" and not is_half(x.dtype))
    pivots, size = ops.flatten(ops.cast(pivots, INT64)), ops.dim(x, along)
    low, high = ops.reduce("minimum", pivots), ops.reduce("maximum", pivots)
    fits = ((low >= -size) & (high < size)) | ops.same(ops.size(x), 0)
    ops.check(fits, ValueError, "kth(={}) out of bounds ({})", ops.where(high < size, low + size, high), size)
    return new_array(ops.partition(x, pivots, along, gives_order), gives_order or is_ordered(a))


implements("partition")(unless_known(lambda a, kth, axis=-1: _partitioned(a, kth, axis, gives_order=False)))
implements("argpartition")(unless_known(lambda a, kth, axis=-1: _partitioned(a, kth, axis, gives_order=True)))


@implements("lexsort")
def lexsort(keys: Operand) -> StagedArray:
    columns = [value_of(key) for key in iteration.iterate(keys)]
    require(columns and all(column.ndim == 1 for column in columns))
    order = ops.iota(ops.dim(columns[0], 0))
    for column in columns:
        ops.check(ops.same(ops.dim(column, 0), ops.dim(order, 0)), ValueError, "all keys need to be the same shape")
        order = ops.take(order, ops.argsort(ops.take(column, order, 0), 0), 0)
    return new_array(order)


@implements("searchsorted")
def searchsorted(a: Operand, v: Operand, side: str = "left", sorter: Operand | None = None) -> Array:
    table, x = common(value_of(a), value_of(v))
    require(table.ndim == 1 and side in ("left", "right"))
    if sorter is not None:
        require(rank_of(sorter) == 1 and value_of(sorter).dtype.kind == "i")
        order = ops.require_shape(value_of(sorter, INT64), ops.shape(table), "sorter.size must equal a.size")
        is_inside = ops.reduce("minimum", (order >= 0) & (order < ops.dim(table, 0)))
        ops.check(is_inside, ValueError, "Sorter index out of range.")
        table = ops.take(table, order, 0)
    return array_or_scalar(ops.searchsorted(table, x, side))


@implements("digitize")
def digitize(x: Operand, bins: Operand, right: bool = False) -> Array:
    bins, side = as_array(bins), "left" if right else "right"
    require(len(bins.sizes) == 1 and "c" not in (bins.dtype.kind, value_of(x).dtype.kind))
    if versions.BINS_MAY_BE_NAN:
        # The direction is that of the first edge that differs from the first, and a NaN breaks no order.
        edges = bins.astype(float)
        differs = edges[1:] != edges[:-1]
        first = differs & (np.cumsum(differs) == 1)
        rises = ~np.any(first & ~(edges[:-1] < edges[1:]))
        is_broken = where(rises, np.any(edges[:-1] > edges[1:]), np.any(edges[:-1] < edges[1:]))
    else:
        rises = np.all(bins[1:] >= bins[:-1])
        is_broken = ~rises & ~np.all(bins[1:] <= bins[:-1])
    ops.check(~value_of(is_broken), ValueError, "bins must be monotonically increasing or decreasing")
    return where(rises, searchsorted(bins, x, side), bins.shape[0] - searchsorted(bins[::-1], x, side))[()]


@implements("nonzero")
def nonzero(a: Operand) -> tuple[StagedArray, ...]:
    require(rank_of(a))
    return tuple(map(new_array, ops.nonzero(value_of(a, BOOL))))


implements("flatnonzero")(lambda a: nonzero(np.ravel(as_array(a)))[0])
implements("argwhere")(lambda a: np.stack(nonzero(a)).T)


@implements("where")
def where(condition: Operand, *choices: Operand) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = ops.where(value_of(condition, BOOL), *common(*choices, wraps=versions.WHERE_WRAPS_PYTHON_INTS))
    return new_array(chosen, is_ordered(condition, *choices))


@implements("select")
def select(condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Any = 0) -> StagedArray:
    condlist, choicelist = list(iteration.iterate(condlist)), list(iteration.iterate(choicelist))
    require(condlist and all(value_of(condition).dtype == BOOL for condition in condlist))
    *choices, result = common(*choicelist, default, wraps=True)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = ops.where(value_of(condition, BOOL), choice, result)
    return new_array(result)


@implements("choose")
def choose(a: Operand, choices: Operand, *, mode: str | int | None = "raise") -> Array:
    require(np.can_cast(value_of(a).dtype, INT64))
    index, options = value_of(a, INT64), common(*iteration.iterate(choices), wraps=True)
    index = ops.broadcast(by_mode(index, len(options), mode), ops.broadcast_shapes(*map(ops.shape, (index, *options))))
    valid = ops.reduce("minimum", (index >= 0) & (index < len(options)))
    ops.check(valid, ValueError, "invalid entry in choice array")
    return select([ops.eq(index, k) for k in range(len(options))], options, options[0])[()]


@implements("clip")
def clip(
    a: Operand, a_min: Operand = UNSET, a_max: Operand = UNSET, *, min: Operand = UNSET, max: Operand = UNSET
) -> Array:
    is_positional = a_min is not UNSET or a_max is not UNSET
    given, other = ((a_min, a_max), (min, max)) if is_positional else ((min, max), ())
    if any(x is not UNSET for x in other):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    a = as_array(a)
    low, high = (None if x is UNSET else _within(x, a.dtype, pick) for x, pick in zip(given, ("maximum", "minimum")))
    if low is None and high is None:
        return np.positive(a)
    x, *limits = common(a, *(bound for bound in (low, high) if bound is not None))
    require(x.dtype.kind != "c")
    clipped = ops.clip(x, None if low is None else limits[0], None if high is None else limits[-1], "half")
    return array_or_scalar(clipped, is_ordered(a, low, high))


def _within(bound: Operand | None, dtype: np.dtype, pick: str) -> Operand | None:
    """A Python int beyond what the dtype holds clips nothing."""
    if dtype.kind not in "iu" or not is_number(bound) or weakness(bound) is False or not versions.CLIP_TAKES_ANY_INT:
        return bound
    limit = int(np.iinfo(dtype).min if pick == "maximum" else np.iinfo(dtype).max)
    if type(bound) is int:
        return bound if (bound > limit) == (pick == "maximum") else limit
    if not isinstance(bound, StagedScalar) or bound.dtype != INT64 or limit >= 2**63:
        return bound
    return scalar(ops.where(bound.weak, ops.elementwise(pick, bound.value, limit), bound.value), bound.weak)


@implements("unravel_index")
def unravel_index(indices: Operand, shape: Shape) -> tuple[Array, ...]:
    flat, sizes, result = value_of(indices, INT64), shape_of(shape), []
    valid = ops.reduce("minimum", (flat >= 0) & (flat < ops.product(sizes)))
    ops.check(valid, ValueError, "index is out of bounds for array with size {}", ops.product(sizes))
    for size in reversed(sizes):
        result.append(array_or_scalar(flat % size))
        flat = flat // size
    return tuple(result[::-1])


@implements("isclose")
def isclose(
    a: Operand, b: Any, rtol: float | StandIn = 1e-5, atol: float | StandIn = 1e-8, equal_nan: bool = False
) -> Array:
    b = b * 1.0 if is_number(b) and weakness(b) is True else inexact(value_of(b))
    x, y = common(a, b)
    return array_or_scalar(ops.is_within(x, y, value_of(atol + rtol * np.abs(new_array(y))), equal_nan))


@implements("allclose")
def allclose(
    a: Operand, b: Operand, rtol: float | StandIn = 1e-5, atol: float | StandIn = 1e-8, equal_nan: bool = False
) -> Number:
    return as_array(np.all(isclose(a, b, rtol, atol, equal_nan))).item()


@implements("array_equal")
def array_equal(a1: Operand, a2: Operand) -> Number:
    return new_array(ops.array_equal(value_of(a1), value_of(a2), lambda *pair: compute(np.equal, pair))).item()
