"""Gathering, scattering, sorting and searching."""

from collections.abc import Sequence

import numpy as np

from to_static.ir import BOOL, INT64, Constant, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integer, Operand
from to_static.tensor.views import with_item
from to_static.tensor.wrapping import axis_of, constant, dtype_of, index, operand, promoted, public


def _positions(given: Operand, x: Value, axis: int) -> Value:
    positions = operand(given)
    if positions.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer Tensor, not {positions.dtype}")
    return ops.checked_indices(positions, ops.dim(x, axis), axis)


@public("gather", "index_select")
def gather(x: Value, index: Operand, axis: Integer | None = None) -> Value:
    positions = _positions(index, x, along := axis_of(0 if axis is None else axis, x.ndim))
    if positions.ndim == 2:
        positions = ops.reshape(positions, ops.resolve_shape(ops.shape(positions), ops.shape(positions)[:1]))
    return ops.take(x, positions, along)


def _coordinates(x: Value, index: Value) -> list[Value]:
    count = static(ops.dim(index, -1), "how many axes an index addresses")
    if count > x.ndim:
        raise IndexError(f"the index addresses {count} axes, but the Tensor has {x.ndim}")
    return [_positions(ops.read(ops.move_axis(index, -1, 0), [axis]), x, axis) for axis in range(count)]


def _fitted(updates: Operand, x: Value, indices: list[Value]) -> Value:
    return ops.broadcast_to(operand(updates, x.dtype), ops.gather_shape(x, indices))


public("gather_nd")(lambda x, index: ops.gather(x, _coordinates(x, index)))


@public()
def scatter_nd_add(x: Value, index: Value, updates: Value) -> Value:
    return ops.scatter(x, indices := _coordinates(x, index), _fitted(updates, x, indices), "add")


@public()
def scatter(x: Value, index: Value, updates: Value, overwrite: bool = True) -> Value:
    """Without `overwrite`, the rows are first zeroed and duplicates add up."""
    rows = [_positions(ops.flatten(index) if index.ndim else index, x, 0)]
    if overwrite:
        return ops.scatter(x, rows, _fitted(updates, x, rows))
    return ops.scatter(ops.scatter(x, rows, Constant(0, x.dtype)), rows, _fitted(updates, x, rows), "add")


@public()
def index_add(x: Value, index: Value, axis: Integer, value: Value) -> Value:
    return with_item(x, (*[slice(None)] * axis_of(axis, x.ndim), index), value, "add")


@public()
def index_put(x: Value, indices: Sequence[Value], value: Operand, accumulate: bool = False) -> Value:
    return with_item(x, tuple(indices), value, "add" if accumulate else "set")


def _along(arr: Value, indices: Value, axis: Integer, broadcast: bool) -> list[Value]:
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    along = axis_of(axis, arr.ndim)
    for other in range(arr.ndim) if not broadcast else ():
        if other != along:
            ops.check(ops.dim(indices, other) <= ops.dim(arr, other), ValueError, "`indices` is larger than `arr`")
    return ops.indices_along(arr if broadcast else indices, _positions(indices, arr, along), along)


public("take_along_axis")(
    lambda arr, indices, axis, broadcast=True: ops.gather(arr, _along(arr, indices, axis, broadcast))
)


@public()
def put_along_axis(arr: Value, indices: Value, values: Operand, axis: Integer, reduce: str = "assign") -> Value:
    modes = {"assign": "set", "add": "add", "mul": "mul", "multiply": "mul", "amax": "maximum", "amin": "minimum"}
    if reduce not in modes:
        raise ValueError(f"reduce must be one of {sorted(modes)}, not {reduce!r}")
    positions = _along(arr, indices, axis, True)
    return ops.scatter(arr, positions, _fitted(values, arr, positions), modes[reduce])


@public()
def masked_select(x: Value, mask: Value) -> Value:
    sizes = ops.broadcast_shapes(ops.shape(x), ops.shape(mask))
    return ops.gather(ops.flatten(ops.broadcast(x, sizes)), ops.nonzero(ops.flatten(ops.broadcast(mask, sizes))))


public("masked_fill")(lambda x, mask, value: ops.where(ops.cast(mask, BOOL), operand(value, x.dtype), x))


@public()
def nonzero(x: Value, as_tuple: bool = False) -> Value | tuple[Value, ...]:
    positions = ops.nonzero(ops.cast(x, BOOL))
    return tuple(positions) if as_tuple else ops.stack(positions, 1)


@public()
def where(condition: Value, x: Operand | None = None, y: Operand | None = None) -> Value | tuple[Value, ...]:
    if (x is None) != (y is None):
        raise ValueError("either both or neither of x and y should be given")
    return nonzero(condition, True) if x is None or y is None else ops.where(operand(condition, BOOL), *promoted(x, y))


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


public("topk")(lambda x, k, axis=None, largest=True, sorted=True: _ranked(x, k, axis, largest, False))


@public()
def kthvalue(x: Value, k: Integer, axis: int | None = None, keepdim: bool = False) -> tuple[Value, ...]:
    found = _ranked(x, k, axis, False, True)
    return found if keepdim else tuple(ops.squeeze(part, [-1 if axis is None else axis]) for part in found)


@public()
def searchsorted(sorted_sequence: Value, values: Value, out_int32: bool = False, right: bool = False) -> Value:
    table, x = promoted(sorted_sequence, values)
    if table.ndim != 1:
        raise ValueError("the sorted sequence must have one dimension")
    return ops.cast(ops.searchsorted(table, x, "right" if right else "left"), np.int32 if out_int32 else INT64)


@constant()
def sequence_mask(x: Value, maxlen: Integer | None = None, dtype: DType = "int64") -> Value:
    count = ops.settled(ops.reduce("maximum", ops.cast(x, INT64))) if maxlen is None else index(maxlen)
    return ops.cast(ops.iota(ops.larger(count, 0)) < ops.expand_dims(ops.cast(x, INT64), [-1]), dtype_of(dtype))


@constant()
def one_hot(x: Value, num_classes: Integer) -> Value:
    count = index(num_classes)
    in_range = ops.reduce("minimum", (x >= 0) & (ops.cast(x, INT64) < count))
    ops.check(in_range, ValueError, "a class is not in [0, {})", count)
    return ops.cast(ops.one_hot(ops.cast(x, INT64), count), dtype_of("float32"))
