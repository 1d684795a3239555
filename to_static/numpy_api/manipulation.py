"""Changing shapes, and joining, splitting and rearranging arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Value, ops
from to_static.ir.types import INT64
from to_static.numpy_api.conversion import (
    as_array,
    axes_of,
    axis_of,
    common,
    concrete,
    element_dtype,
    index_of,
    is_ordered,
    new_shape,
    shape_of,
    static,
    value_of,
)
from to_static.numpy_api.creation import is_contiguous
from to_static.numpy_api.indexing import get_item, set_item, stored_value
from to_static.numpy_api.registry import implements, require
from to_static.tracing import iteration, lists, views
from to_static.tracing.forms import items_of
from to_static.tracing.standins import StagedArray, array_or_scalar, new_array, scalar


def _reshape_copies(a: StagedArray, sizes: list[ops.Index]) -> bool | None:
    """Whether NumPy copies; None where that depends on what only the run knows."""
    if is_contiguous(a) or [n for n in a.sizes if n != 1] == [n for n in sizes if n != 1] or len(a.sizes) < 2:
        return False
    numbers = [*a.buffer.shape, *sizes, *(n for step in a.steps for n in step.shape)]
    if not a.buffer.ordered or len(a.buffer.shape) < 2 or any(isinstance(n, Value) for n in numbers):
        return None
    probe = np.empty(a.buffer.shape, bool)  # Never touched, so it takes no memory.
    for step in a.steps:
        if step.kind == "fixed" or any(isinstance(e, tuple) and isinstance(e[2], Value) for e in step.detail or ()):
            return None
        detail = step.shape if step.kind == "reshape" else [_at_start(entry) for entry in step.detail]
        probe = views.apply_to_array(probe, step.kind, detail)
    return bool(probe.size) and not np.may_share_memory(probe, probe.reshape(sizes))


def _at_start(entry: Any) -> Any:
    """Where a view starts makes no difference to its strides."""
    if isinstance(entry, tuple):
        return 0 if entry[2] > 0 else (1 - entry[1]) * entry[2], entry[1], entry[2]
    return 0 if isinstance(entry, Value) else entry


@implements("reshape")
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return transpose(reshape(transpose(a), [scalar(n, True) for n in shape_of(shape)[::-1]]))
    require(order == "C")
    a = as_array(a)
    sizes = ops.resolve_shape(a.sizes, shape_of(shape))
    copies = _reshape_copies(a, sizes)
    if copies is False:
        return a.with_step(views.reshape(sizes))
    value = ops.reshape(a.value, sizes)
    return new_array(value) if copies else a.maybe_view(value)


@implements("ravel")
def ravel(a: Any, order: str = "C") -> Any:
    a = as_array(a)
    if order == "F":
        return ravel(transpose(a))
    require(order == "C" or a.is_ordered)
    if is_contiguous(a):
        return a.with_step(views.reshape([ops.product(a.sizes)]))
    value = ops.flatten(a.value)
    return new_array(value) if _reshape_copies(a, list(ops.shape(value))) else a.maybe_view(value)


@implements("transpose", "permute_dims")
def transpose(a: Any, axes: Any = None) -> Any:
    a = as_array(a)
    order = axes_of(None, len(a.sizes))[::-1] if axes is None else axes_of(axes, len(a.sizes))
    if len(order) != len(a.sizes):
        raise ValueError("axes don't match array")
    return a.with_step(views.index(a.sizes, []) if list(order) == sorted(order) else views.transpose(a.sizes, order))


@implements("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    axes = list(range(np.ndim(a)))
    first, second = axis_of(axis1, len(axes)), axis_of(axis2, len(axes))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    rank = np.ndim(a)
    moved = dict(zip(axes_of(destination, rank), axes_of(source, rank), strict=True))
    rest = iter(axis for axis in range(rank) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(rest) for axis in range(rank)])


implements("matrix_transpose", "linalg.matrix_transpose")(lambda x: swapaxes(x, -1, -2))


@implements("expand_dims")
def expand_dims(a: Any, axis: Any) -> Any:
    a = as_array(a)
    rank, rest = len(a.sizes) + np.size(concrete(axis)), iter(a.sizes)
    return a.with_step(views.reshape([1 if k in axes_of(axis, rank) else next(rest) for k in range(rank)]))


@implements("squeeze")
def squeeze(a: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        axis = tuple(k for k, size in enumerate(a.sizes) if static(size, "which dimensions are 1") == 1)
    axes = axes_of(axis, len(a.sizes))
    for k in axes:
        ops.check(
            ops.same(a.sizes[k], 1),
            ValueError,
            "cannot select an axis to squeeze out which has size not equal to one",
        )
    return a.with_step(views.index(a.sizes, [0 if k in axes else None for k in range(len(a.sizes))]))


def _define_at_least(rank: int, new_axes: list[tuple[int, ...]]) -> None:
    def one(a: Any) -> StagedArray:
        a = as_array(a)
        return a if len(a.sizes) >= rank else expand_dims(a, new_axes[len(a.sizes)])

    implements(f"atleast_{rank}d")(lambda *arrays: one(arrays[0]) if len(arrays) == 1 else tuple(map(one, arrays)))


_define_at_least(1, [(0,)])
_define_at_least(2, [(0, 1), (0,)])
_define_at_least(3, [(0, 1, 2), (0, 2), (2,)])


@implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Any:
    a, sizes = as_array(array), new_shape(shape)
    if len(sizes) < len(a.sizes):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    ops.broadcast_to(a.value, sizes)
    return a.with_step(views.fixed(sizes, lambda x: ops.broadcast(x, sizes)))


@implements("broadcast_arrays")
def broadcast_arrays(*arrays: Any) -> Any:
    sizes = ops.broadcast_shapes(*(as_array(a).sizes for a in arrays))
    return tuple(as_array(a).maybe_view(ops.broadcast(value_of(a), sizes)) for a in arrays)


@implements("flip")
def flip(m: Any, axis: Any = None) -> Any:
    axes = axes_of(axis, np.ndim(m))
    return get_item(m, tuple(slice(None, None, -1 if k in axes else None) for k in range(np.ndim(m))))


implements("flipud")(lambda m: flip(m, 0))
implements("fliplr")(lambda m: flip(m, 1))


@implements("rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)[...]
    for _ in range(concrete(k) % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@implements("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = value_of(a)
    if axis is None:
        return new_array(ops.reshape(ops.roll(ops.flatten(x), sum(shape_of(shift)), 0), ops.shape(x)))
    shifts, axes = shape_of(shift), np.atleast_1d(concrete(axis)).tolist()
    count = max(len(shifts), len(axes))
    for by, along in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        x = ops.roll(x, by, axis_of(along, x.ndim))
    return new_array(x, is_ordered(a))


def _join(arrays: Any, prepare: Callable[[Any], Any], axis_for: Callable[[int], Any], dtype: Any, verb: str) -> Any:
    """Concatenate `prepare(array)` for each array, along the axis chosen for their rank."""
    empty = f"need at least one array to {verb}"
    if isinstance(arrays, StagedArray) and isinstance(arrays.sizes[0], Value):
        require(False)
    if items_of(arrays) is not None:
        ops.check(lists.length(arrays) > 0, ValueError, empty)
        chosen = dtype or element_dtype(arrays)
        column = lists.column_of(arrays, lambda item: value_of(prepare(item), chosen))
        axis = axis_of(axis_for(column.ndim), column.ndim)
        return new_array(ops.list_concat(column, lists.length(arrays), axis))
    if not isinstance(arrays, list | tuple | StagedArray):
        raise TypeError('arrays to stack must be passed as a "sequence" type such as list or tuple.')
    parts = [prepare(item) for item in iteration.iterate(arrays)]
    if not parts:
        raise ValueError(empty)
    values = common(*map(value_of, parts)) if dtype is None else [value_of(part, dtype) for part in parts]
    if not all(value.ndim for value in values):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return new_array(ops.concat(values, axis_of(axis_for(values[0].ndim), values[0].ndim)), is_ordered(*parts))


@implements("concatenate", "concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return _join(arrays, ravel if axis is None else as_array, lambda rank: axis or 0, dtype, "concatenate")


@implements("stack")
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if items_of(arrays) is None and not isinstance(arrays, StagedArray):
        return _join(arrays, lambda item: expand_dims(item, axis), lambda rank: axis, dtype, "stack")
    count = arrays.sizes[0] if isinstance(arrays, StagedArray) else lists.length(arrays)
    ops.check(count > 0, ValueError, "need at least one array to stack")
    x = value_of(arrays, dtype)
    return new_array(ops.move_axis(x, 0, axis_of(axis, x.ndim)))


def _define_stack(name: str, prepare: Callable[[StagedArray], Any], axis_for: Callable[[int], int]) -> None:
    implements(name)(
        lambda tup, *, dtype=None: _join(tup, lambda a: prepare(as_array(a)), axis_for, dtype, "concatenate")
    )


_define_stack("vstack", np.atleast_2d, lambda rank: 0)
_define_stack("hstack", np.atleast_1d, lambda rank: min(rank - 1, 1))
_define_stack("dstack", np.atleast_3d, lambda rank: 2)
_define_stack("column_stack", lambda a: a if len(a.sizes) > 1 else reshape(a, (-1, 1)), lambda rank: 1)
implements("append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements("block")
def block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) and item else 0

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else np.ndim(item)

    def build(item: Any) -> Any:
        if not isinstance(item, list):
            return expand_dims(item, tuple(range(total - np.ndim(item))))
        return concatenate([build(part) for part in item], -depth(item))

    require(depth(arrays))
    total = max(depth(arrays), rank(arrays))
    return build(arrays)


@implements("array_split")
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    a = as_array(ary)
    axis = axis_of(axis, len(a.sizes))
    if np.ndim(indices_or_sections):
        cuts = [None, *iteration.iterate(indices_or_sections), None]
    else:
        count = concrete(indices_or_sections, "the number of sections")
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = a.sizes[axis] // count, a.sizes[axis] % count
        cuts = [scalar(each * k + ops.smaller(extra, k), True) for k in range(count + 1)]
    return lists.new_list([get_item(a, (*[slice(None)] * axis, slice(*pair))) for pair in zip(cuts, cuts[1:])])


@implements("split")
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not np.ndim(indices_or_sections):
        left_over = as_array(ary).sizes[axis] % concrete(indices_or_sections, "the number of sections")
        ops.check(ops.same(left_over, 0), ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


implements("vsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements("hsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1)))
implements("dsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
implements("unstack")(lambda x, *, axis=0: tuple(iteration.iterate(moveaxis(x, axis, 0))))


@implements("tile")
def tile(A: Any, reps: Any) -> Any:
    return new_array(ops.tile(value_of(A), new_shape(reps)))


def _along(a: Any, axis: Any) -> tuple[Value, int]:
    x = value_of(a)
    return (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))


@implements("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x, axis = _along(a, axis)
    if not np.ndim(repeats):
        return new_array(ops.repeat_each(x, new_shape(repeats)[0], axis))
    counts = ops.broadcast_to(value_of(repeats, INT64), [ops.dim(x, axis)])
    ops.check(ops.reduce("minimum", counts) >= 0, ValueError, "repeats may not contain negative values.")
    sources = ops.searchsorted(ops.scan("add", counts, 0), ops.iota(ops.settled(ops.reduce_sum(counts))), "right")
    return new_array(ops.take(x, sources, axis))


@implements("take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    x, axis = _along(a, axis)
    index, size = value_of(indices), ops.dim(x, axis)
    require(index.dtype.kind in "iu")
    index = ops.cast(index, INT64)
    if mode != "raise":
        index = index % size if mode == "wrap" else ops.minimum(ops.maximum(index, 0), size - 1)
    return array_or_scalar(ops.take(x, ops.checked_indices(index, size, axis), axis))


def _key_along(x: Value, indices: Any, axis: int) -> tuple[Any, ...]:
    if np.ndim(indices) != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(map(new_array, ops.indices_along(x, value_of(indices), axis)))


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x, axis = _along(arr, axis)
    return get_item(new_array(x), _key_along(x, indices, axis))


@implements("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    set_item(arr, _key_along(arr.value, indices, axis_of(axis, len(arr.sizes))), values)


@implements("put")
def put(a: Any, ind: Any, v: Any) -> None:
    flat, index, values = new_array(ops.flatten(a.value)), ravel(ind), ravel(v)
    set_item(flat, index, take(values, ops.iota(index.sizes[0]), mode="wrap"))
    a.assign(ops.reshape(flat.value, a.sizes))


@implements("putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    require(not np.ndim(values))
    a.assign(
        ops.where(
            ops.reshape(value_of(mask, bool), ops.resolve_shape(as_array(mask).sizes, a.sizes)),
            stored_value(values, a.dtype),
            a.value,
        )
    )


implements("compress")(lambda condition, a, axis=None: take(a, np.flatnonzero(as_array(condition)), axis))
implements("extract")(lambda condition, arr: take(arr, np.flatnonzero(as_array(condition))))


@implements("delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, axis = _along(arr, axis)
    size, kept = ops.dim(x, axis), new_array(ops.full([ops.dim(x, axis)], True, bool))
    set_item(kept, obj, False)
    positions = ops.nonzero(kept.value)[0]
    if not isinstance(obj, slice) and not np.ndim(obj):
        positions = ops.reshape(positions, [size - 1])
    return new_array(ops.take(x, positions, axis))


@implements("insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, axis = _along(arr, axis)
    require(not isinstance(obj, slice) and not np.ndim(obj) and np.ndim(values) <= 1)
    x, index, new = ops.move_axis(x, axis, 0), index_of(obj), value_of(values, x.dtype)
    size = ops.dim(x, 0)
    ops.check(
        (index >= -size) & (index <= size),
        IndexError,
        f"index {{}} is out of bounds for axis {axis} with size {{}}",
        index,
        size,
    )
    require(x.ndim <= 2)
    at = ops.choose(index < 0, index + size, index)
    new = ops.flatten(new) if x.ndim == 1 else ops.broadcast_to(new, [1, ops.dim(x, 1)])
    joined = ops.concat([ops.narrow(x, 0, 0, at), new, ops.narrow(x, 0, at, size - at)], 0)
    return new_array(ops.move_axis(ops.reshape(joined, [size + ops.dim(new, 0), *ops.shape(x)[1:]]), 0, axis))


@implements("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    x = value_of(array)
    require(mode in ("constant", "edge", "wrap", "reflect", "symmetric"))
    widths = broadcast_to(as_array(pad_width), (x.ndim, 2))
    fills = broadcast_to(new_array(value_of(constant_values, x.dtype)), (x.ndim, 2)).value
    for axis in range(x.ndim):
        before, after = [index_of(widths[axis, side]) for side in (0, 1)]
        ops.check((before >= 0) & (after >= 0), ValueError, "index can't contain negative values")
        x = ops.pad(x, axis, before, after, mode, [ops.read(fills, [axis, side]) for side in (0, 1)])
    return new_array(x)
