"""Sorting, searching, and finding distinct elements."""

from typing import Any, NamedTuple

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.kinds import Integer
from to_static.tensor.wrapping import axis_of, constant, dtype_of, index, promoted, public


class Ranked(NamedTuple):
    values: Any
    indices: Any


@public()
def argsort(x: Value, axis: Integer = -1, descending: bool = False, stable: bool = False) -> Value:
    return ops.argsort(x, axis_of(axis, x.ndim), descending=descending)


@public()
def sort(x: Value, axis: Integer = -1, descending: bool = False, stable: bool = False) -> Value:
    return ops.sort(x, axis_of(axis, x.ndim), descending)


def _ranked(x: Value, k: Integer, axis: Integer | None, descending: bool, only_last: bool) -> tuple[Value, Value]:
    count, along = index(k), axis_of(-1 if axis is None else axis, x.ndim)
    size = ops.dim(x, along)
    ops.check((count > 0) & (count <= size), ValueError, "k is {}, but the axis has size {}", count, size)
    positions = ops.narrow(argsort(x, along, descending), along, *((count - 1, 1) if only_last else (0, count)))
    return ops.take_along(x, positions, along), positions


public("topk")(lambda x, k, axis=None, largest=True, sorted=True: Ranked(*_ranked(x, k, axis, largest, False)))
public("msort")(lambda input: sort(input, 0))


@public()
def kthvalue(x: Value, k: Integer, axis: int | None = None, keepdim: bool = False) -> tuple[Value, ...]:
    found = _ranked(x, k, axis, False, True)
    return found if keepdim else tuple(ops.squeeze(part, [-1 if axis is None else axis]) for part in found)


@public()
def mode(x: Value, axis: Integer = -1, keepdim: bool = False) -> tuple[Value, ...]:
    along = axis_of(axis, x.ndim)
    found = [ops.move_axis(part, -1, along) for part in ops.most_frequent(ops.move_axis(x, along, -1))]
    return tuple(part if keepdim else ops.squeeze(part, [along]) for part in found)


@public()
def searchsorted(
    sorted_sequence: Value,
    values: Value,
    out_int32: bool = False,
    right: bool = False,
    *,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    """A sequence of several dimensions has a row for each row of `values`."""
    if side not in (None, "left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    (table, x), side = promoted(sorted_sequence, values), side or ("right" if right else "left")
    if sorter is not None:
        table = ops.take_along(table, ops.checked_indices(sorter, ops.dim(table, -1), table.ndim - 1), -1)
    if batch := ops.shape(table)[:-1]:
        x = ops.require_shape(x, [*batch, ops.dim(x, -1)], "the values need one row for each sorted row")
    (found,) = ops.for_each_matrix(lambda row, x: [ops.searchsorted(row, x, side)], batch, table, x)
    return ops.cast(found, np.int32 if out_int32 else INT64)


public("bucketize")(
    lambda x, sorted_sequence, out_int32=False, right=False: searchsorted(sorted_sequence, x, out_int32, right)
)


@public()
def isin(x: Value, test_x: Value, assume_unique: bool = False, invert: bool = False) -> Value:
    x, known = promoted(x, test_x)
    found = ops.is_among(x, ops.flatten(known))
    if assume_unique:
        # From this many on, Paddle sorts them together, and then takes a repeat in `x` for a match.
        least = ops.cast(ops.cast(ops.as_value(ops.size(x)), FLOAT64) ** 0.145 * 10, INT64)
        others = ops.sort(ops.take(ops.flatten(x), ops.nonzero(~ops.flatten(found))[0], 0), 0)
        repeats = ops.reduce("maximum", ops.eq(ops.diff(others, 1, 0), 0)) & (ops.size(known) >= least)
        ops.check(~repeats, ValueError, "assume_unique is set, but the elements of x repeat")
    return ~found if invert else found


def _distinct(found: list[Value], axis: int, dtype: DType) -> Value | tuple[Value, ...]:
    elements = ops.move_axis(found[0], 0, axis)
    return (elements, *(ops.cast(ops.flatten(x), dtype_of(dtype)) for x in found[1:])) if found[1:] else elements


@constant()
def unique(
    x: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Integer | None = None,
    dtype: DType = "int64",
    sorted: bool = True,
) -> Value | tuple[Value, ...]:
    wanted = return_index, return_inverse, return_counts
    if axis is None:
        return _distinct(ops.unique(x, *wanted, equal_nan=False), 0, dtype)
    return _distinct(ops.unique_slices(ops.move_axis(x, along := axis_of(axis, x.ndim), 0), *wanted), along, dtype)


@constant()
def unique_consecutive(
    x: Value,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Integer | None = None,
    dtype: DType = "int64",
) -> Value | tuple[Value, ...]:
    x, along = (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    return _distinct(ops.runs(ops.move_axis(x, along, 0), False, return_inverse, return_counts), along, dtype)
