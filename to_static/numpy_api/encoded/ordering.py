"""Sorting, searching and reducing dates and durations, and sorting records."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.boundary import call_on_host
from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, value_of
from to_static.numpy_api.arguments.kinds import Axes, Axis
from to_static.numpy_api.arguments.shapes import axes_of, axis_of
from to_static.numpy_api.encoded import access, time_ufuncs
from to_static.numpy_api.encoded.operands import as_encoded, as_times, converted, implements, is_ordered, outcome
from to_static.numpy_api.encoded.units import NAT, checked, is_nat
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Function, Keywords, scalar
from to_static.values import StagedArray, array_or_scalar, new_array
from to_static.values.arrays.encoded import Encoded, from_values
from to_static.values.arrays.encodings import is_text, is_time, leaves_of

Fields = str | Sequence[str] | None


def _nat_last(ticks: Value) -> Value:
    """NaT is the least int64, so this wraps it round to the greatest, and keeps the order of the rest."""
    return ticks - 1


def _times(dtype: np.dtype, ticks: Value, ordered: bool = True) -> Any:
    return from_values(np.ndarray if ticks.ndim else dtype.type, dtype, [ticks], ordered)


def _unstable_order(keys: Value, axis: int) -> Value:
    """The order that NumPy's default sort gives ties depends on its algorithm. Complex numbers share that of times
    and records, where integers have one of their own."""
    halves = (ops.cast(half, FLOAT64) for half in (keys // 2**32, keys % 2**32))
    return ops.argsort(ops.elementwise("complex", *halves), axis, stable=False)


def _is_stable(kind: str | None, stable: bool | None) -> bool:
    require(kind in (None, "quicksort", "stable", "mergesort"))
    return bool(stable) or kind in ("stable", "mergesort")


def _columns(records: Encoded, order: Fields) -> list[Value] | None:
    """What records are compared by, the first first. None where NumPy compares bytes, or complex numbers."""
    first = [order] if isinstance(order, str) else list(order or ())
    names = [*first, *(name for name in records.dtype.names or () if name not in first)]
    pairs = sorted(zip(leaves_of(records.dtype), records.values), key=lambda pair: names.index(pair[0].path[0]))
    columns = []
    for leaf, value in pairs:
        if len(leaf.shape) > is_text(leaf.dtype) or leaf.dtype.kind == "c":
            return None
        if is_text(leaf.dtype):
            columns += [ops.read(value, [None, position]) for position in range(leaf.shape[0])]
        else:
            columns.append(_nat_last(value) if is_time(leaf.dtype) else value)
    return columns


def _differs_from_previous(column: Value) -> Value:
    previous = ops.roll(column, 1, 0)
    return ops.ne(column, previous) & ~(ops.isnan(column) & ops.isnan(previous))


def _order_of_records(records: Encoded, order: Fields, is_stable: bool) -> Value:
    if (columns := _columns(records, order)) is None:
        keywords: Keywords = {"order": order, "stable": is_stable}
        found = call_on_host(np.argsort, (records,), keywords, np.zeros(1, INT64), name="argsort", pure=True)
        return ops.reshape(found.value, records.sizes)
    positions = ops.iota(records.sizes[0])
    for column in columns[::-1]:
        positions = ops.take(positions, ops.argsort(ops.take(column, positions, 0), 0), 0)
    if is_stable:
        return positions
    steps = functools.reduce(operator.or_, (_differs_from_previous(ops.take(x, positions, 0)) for x in columns))
    ranks = ops.scan("add", ops.cast(steps, INT64), 0)
    return _unstable_order(ops.scatter(ranks, [positions], ranks), 0)


@implements(np.sort, np.argsort)
def sort(
    function: Function,
    a: object,
    axis: Axis = -1,
    kind: str | None = None,
    order: Fields = None,
    *,
    stable: bool | None = None,
) -> Any:
    array, (axis, kind, order, stable) = as_encoded(a), concrete((axis, kind, order, stable))
    outcome(function, array, axis, kind, order, stable=stable)
    require(axis is not None and array.sizes)
    if is_time(array.dtype):
        keys, along = _nat_last(array.values[0]), axis_of(axis, len(array.sizes))
        if function is np.sort:
            return _times(array.dtype, ops.sort(keys, along) + 1, is_ordered(array))
        return new_array(ops.argsort(keys, along) if _is_stable(kind, stable) else _unstable_order(keys, along))
    # NumPy gives the positions of a `recarray` that class too.
    require(array.dtype.names and len(array.sizes) == 1 and (function is np.sort or array.cls is np.ndarray))
    plain = Encoded(np.ndarray, array.dtype, array.leaves)
    positions = _order_of_records(plain, order, _is_stable(kind, stable))
    if function is np.argsort:
        return new_array(positions)
    return from_values(array.cls, array.dtype, [ops.take(value, positions, 0) for value in array.values])


@implements(np.searchsorted)
def searchsorted(_: Function, a: object, v: object, side: str = "left") -> Any:
    table, wanted = as_times(a), as_times(v)
    require(len(table.sizes) == 1 and side in ("left", "right") and table.dtype.kind == wanted.dtype.kind)
    dtype = outcome(np.promote_types, table.dtype, wanted.dtype)
    keys = [_nat_last(converted(each, dtype)[0]) for each in (table, wanted)]
    return array_or_scalar(ops.searchsorted(keys[0], keys[1], side))


@implements(np.unique)
def unique(
    _: Function, ar: object, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    array = as_times(ar)
    keys, *rest = ops.unique(_nat_last(array.values[0]), return_index, return_inverse, return_counts)
    found = _times(array.dtype, keys + 1)
    return (found, *map(new_array, rest)) if rest else found


@implements(np.min, np.amin, np.max, np.amax, np.argmin, np.argmax)
def extreme(function: Function, a: object, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """NaT wins either way."""
    array, shift = as_times(a), int(function in (np.max, np.amax, np.argmax))
    found = function(new_array(array.values[0] - shift), axis, keepdims=keepdims)
    return found if function in (np.argmin, np.argmax) else _times(array.dtype, value_of(found) + shift)


@implements(np.ptp)
def ptp(_: Function, a: object, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return time_ufuncs.apply(np.subtract, *(extreme(end, a, axis, keepdims=keepdims) for end in (np.max, np.min)))


@implements(np.sum, np.mean)
def total(function: Function, a: object, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False) -> Any:
    array = as_times(a, "m")
    ticks = new_array(array.values[0])
    if versions.TIME_ARITHMETIC_IS_CHECKED and array.sizes:
        # Only the running sums show an overflow.
        require(not isinstance(axis, tuple))
        cumsum(np.cumsum, array, axis)
    has_nat = value_of(np.any(new_array(is_nat(ticks.value)), axis, keepdims=keepdims))  # type: ignore[call-overload]
    result = _times(array.dtype, ops.where(has_nat, NAT, value_of(np.sum(ticks, axis, keepdims=keepdims))))  # type: ignore[call-overload]
    if function is np.sum:
        return result
    count = ops.product([array.sizes[k] for k in axes_of(axis, len(array.sizes))])
    return time_ufuncs.apply(np.divide, result, scalar(count))


@implements(np.cumsum)
def cumsum(function: Function, a: object, axis: Axis = None) -> Any:
    array = as_times(a, "m")
    sums, nats = (value_of(function(new_array(x), axis)) for x in (array.values[0], is_nat(array.values[0])))
    terms = ops.reshape(array.values[0], ops.shape(sums))
    return _times(array.dtype, checked("add", sums - terms, terms, nats > 0), is_ordered(array))


@implements(np.diff)
def diff(_: Function, a: object, n: int = 1, axis: int = -1) -> Any:
    array, n = as_times(a), concrete(n)
    require(array.sizes and type(n) is int and n > 0)
    before = (slice(None),) * axis_of(axis, len(array.sizes))
    for _step in range(n):
        later, earlier = (access.get_item(array, (*before, part)) for part in (slice(1, None), slice(-1)))
        array = time_ufuncs.apply(np.subtract, later, earlier)
    return array


@implements(np.clip)
def clip(_: Function, a: object, a_min: object, a_max: object) -> Any:
    require(a_min is not None and a_max is not None)
    dtype = outcome(np.clip, array := as_times(a), a_min, a_max).dtype
    require(is_time(dtype))
    result = time_ufuncs.apply(np.minimum, time_ufuncs.apply(np.maximum, array, a_min), a_max)
    require(result.dtype == dtype)
    return result


def texts_equal(texts: Encoded, other: object) -> StagedArray:
    """Against a known text, which is padded to the same width."""
    require(is_text(texts.dtype) and texts.sizes and type(other) is type(texts.dtype.type().item()))
    is_short = np.array(other).itemsize <= texts.dtype.itemsize
    require(is_short)
    matches = ops.eq(texts.values[0], converted([other], texts.dtype)[0])
    return as_array(np.all(new_array(matches), axis=-1))  # type: ignore[call-overload]
