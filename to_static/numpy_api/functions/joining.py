"""Joining, splitting, repeating, picking and padding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import INT64, Value, ops
from to_static.numpy_api.arguments import conversion
from to_static.numpy_api.arguments.conversion import as_array, concrete, index_of, rank_of, unwrapped, value_of
from to_static.numpy_api.arguments.kinds import UNSET, Array, Axes, Axis, DType, Operand, Shape
from to_static.numpy_api.arguments.layout import is_ordered
from to_static.numpy_api.arguments.promotion import common, require_cast
from to_static.numpy_api.arguments.shapes import axis_of, new_shape, shape_of, with_axis
from to_static.numpy_api.functions.indexing import get_item, set_item, set_repeating, stored_value
from to_static.numpy_api.functions.manipulation import broadcast_to, expand_dims, moveaxis, ravel, reshape
from to_static.numpy_api.functions.registry import implements, require
from to_static.tracing import scalar, settle
from to_static.values import Flat, Items, StagedArray, array_or_scalar, items_of, iteration, new_array
from to_static.values.arrays import layouts
from to_static.values.containers import lists


@implements("roll")
def roll(a: Operand, shift: Shape, axis: Axes = None) -> StagedArray:
    x = value_of(a)
    if axis is None:
        return new_array(ops.roll(x, sum(shape_of(shift)), None))
    shifts, axes = shape_of(shift), np.atleast_1d(concrete(axis)).tolist()
    count = max(len(shifts), len(axes))
    for by, along in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        x = ops.roll(x, by, axis_of(along, x.ndim))
    return new_array(x, is_ordered(a))


def _checked_dtype(items: Items, dtype: DType) -> DType:
    """The dtype in which a list of run-time length is joined."""
    if dtype is None:
        return conversion.element_dtype(items)
    for own in conversion.dtypes_in(items.element):
        require_cast(own, np.dtype(dtype), "same_kind")
    return dtype


def _join(
    arrays: Any, prepare: Callable[[Any], Any], axis_for: Callable[[int], Any], dtype: DType, verb: str
) -> StagedArray:
    """Concatenate `prepare(array)` for each array, along the axis chosen for their rank."""
    empty = f"need at least one array to {verb}"
    require(not (isinstance(arrays, StagedArray) and isinstance(arrays.sizes[0], Value)))
    if (items := items_of(arrays)) is not None:
        ops.check(lists.length(arrays) > 0, ValueError, empty)
        chosen = _checked_dtype(items, dtype)

        def converted(item: object) -> object:
            return new_array(value_of(prepare(item), chosen))

        column = lists.column_of(arrays, lambda item: value_of(settle(converted, item)))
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
def concatenate(arrays: Any, axis: Axis = 0, *, dtype: DType = None) -> StagedArray:
    if axis is None and type(arrays) in (list, tuple) and items_of(arrays) is None and dtype is None:
        arrays = common(*arrays, wraps=True) if arrays else arrays
    return _join(arrays, ravel if axis is None else as_array, lambda rank: axis or 0, dtype, "concatenate")


@implements("stack")
def stack(arrays: Any, axis: int = 0, *, dtype: DType = None) -> StagedArray:
    if (items := items_of(arrays)) is None and not isinstance(arrays, StagedArray):
        return _join(arrays, lambda item: expand_dims(item, axis), lambda rank: axis, dtype, "stack")
    count = arrays.sizes[0] if isinstance(arrays, StagedArray) else lists.length(arrays)
    ops.check(count > 0, ValueError, "need at least one array to stack")
    x = value_of(arrays, dtype if dtype is None or items is None else _checked_dtype(items, dtype))
    return new_array(ops.move_axis(x, 0, axis_of(axis, x.ndim)))


def _define_stack(name: str, prepare: Callable[[StagedArray], Any], axis_for: Callable[[int], int]) -> None:
    implements(name)(
        lambda tup, *, dtype=None: _join(tup, lambda a: prepare(as_array(a)), axis_for, dtype, "concatenate")
    )


_define_stack("vstack", np.atleast_2d, lambda rank: 0)
_define_stack("hstack", np.atleast_1d, lambda rank: min(rank - 1, 1))
_define_stack("dstack", np.atleast_3d, lambda rank: 2)
_define_stack("column_stack", lambda a: a if len(a.sizes) > 1 else reshape(a, (-1, 1)), lambda rank: 1)
implements("append")(lambda arr, values, axis=None: concatenate([as_array(arr), as_array(values)], axis))


@implements("block")
def block(arrays: Operand) -> Array:
    def depth(item: object) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) and item else 0

    def rank(item: object) -> int:
        return max(map(rank, item)) if isinstance(item, list) else rank_of(item)

    def build(item: Any) -> Array:
        if not isinstance(item, list):
            return expand_dims(item, tuple(range(total - rank_of(item))))
        if len({depth(part) for part in item}) != 1:
            raise ValueError("List depths are mismatched.")
        return concatenate([build(part) for part in item], -depth(item))

    require(depth(arrays))
    total = max(depth(arrays), rank(arrays))
    return build(arrays)


@implements("array_split")
def array_split(ary: Operand, indices_or_sections: Operand, axis: int = 0) -> list[StagedArray]:
    a = as_array(ary)
    axis = axis_of(axis, len(a.sizes))
    if rank_of(indices_or_sections):
        cuts = [None, *iteration.iterate(indices_or_sections), None]
    else:
        count = concrete(indices_or_sections, "the number of sections")
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = a.sizes[axis] // count, a.sizes[axis] % count
        cuts = [scalar(each * k + ops.smaller(extra, k), True) for k in range(count + 1)]
    return lists.new_list([get_item(a, (*[slice(None)] * axis, slice(*pair))) for pair in zip(cuts, cuts[1:])])


@implements("split")
def split(ary: Operand, indices_or_sections: Operand, axis: int = 0) -> list[StagedArray]:
    if not rank_of(indices_or_sections):
        left_over = as_array(ary).sizes[axis] % concrete(indices_or_sections, "the number of sections")
        ops.check(ops.same(left_over, 0), ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _define_split(name: str, least_rank: int, axis_for: Callable[[int], int]) -> None:
    @implements(name)
    def split_along(ary: Operand, indices_or_sections: Operand) -> list[StagedArray]:
        if rank_of(ary) < least_rank:
            raise ValueError(f"{name} only works on arrays of {least_rank} or more dimensions")
        return split(ary, indices_or_sections, axis_for(rank_of(ary)))


_define_split("vsplit", 2, lambda rank: 0)
_define_split("hsplit", 1, lambda rank: min(rank - 1, 1))
_define_split("dsplit", 3, lambda rank: 2)
implements("unstack")(lambda x, *, axis=0: tuple(iteration.iterate(moveaxis(x, axis, 0))))


@implements("tile")
def tile(A: Operand, reps: Shape) -> StagedArray:
    return new_array(ops.tile(value_of(A), new_shape(reps)))


@implements("repeat")
def repeat(a: Operand, repeats: Operand, axis: Axis = None) -> StagedArray:
    x, axis = with_axis(a, axis)
    if not rank_of(repeats):
        return new_array(ops.repeat_each(x, new_shape(repeats)[0], axis))
    if rank_of(repeats) > 1:
        raise ValueError("object too deep for desired array")
    return new_array(ops.repeat_by(x, value_of(repeats, INT64), axis, "repeats may not contain negative values."))


def by_mode(index: Value, size: ops.Index, mode: str | int | None) -> Value:
    np.take([0], 0, mode=concrete(mode))  # NumPy checks it.
    if mode in (None, 2, "raise"):
        return index
    return index % ops.larger(size, 1) if mode in (1, "wrap") else ops.maximum(ops.minimum(index, size - 1), 0)


@implements("take")
def take(a: Operand, indices: Operand, axis: Axis = None, *, mode: str = "raise") -> Array:
    x, axis = with_axis(a, axis)
    index, size = value_of(indices), ops.dim(x, axis)
    require(index.dtype.kind in "iu")
    index = by_mode(ops.cast(index, INT64), size, mode)
    # NumPy checks the indices as it goes through the axes before `axis`, so never if one of those is empty.
    if not all(isinstance(count, int) and count for count in x.type.shape[:axis]):
        is_visited = ops.as_value(ops.product(ops.shape(x)[:axis]) > 0)
        index, size = ops.where(is_visited, index, 0), ops.where(is_visited, size, 1)
        x = ops.reshape(x, [*ops.shape(x)[:axis], size, *ops.shape(x)[axis + 1 :]])
    return array_or_scalar(ops.take(x, ops.checked_indices(index, size, axis), axis))


def _key_along(x: Value, indices: Operand, axis: int) -> tuple[Any, ...]:
    if value_of(indices).dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if rank_of(indices) != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(map(new_array, ops.indices_along(x, value_of(indices), axis)))


@implements("take_along_axis")
def take_along_axis(arr: Operand, indices: Operand, axis: Axis = -1) -> Array:
    x, axis = with_axis(arr, axis)
    return get_item(new_array(x), _key_along(x, indices, axis))


@implements("put_along_axis")
def put_along_axis(arr: StagedArray, indices: Operand, values: Operand, axis: Axis) -> None:
    if axis is None:
        arr, axis = Flat(arr).elements(), 0
        require(arr.is_ordered and layouts.is_contiguous(arr))
    set_item(arr, _key_along(arr.value, indices, axis_of(axis, len(arr.sizes))), values)


@implements("put")
def put(a: StagedArray, ind: Operand, v: Operand, mode: str | int | None = "raise") -> None:
    flat, index = Flat(a).elements(), ops.flatten(value_of(unwrapped(ind), INT64))
    index = ops.checked_indices(by_mode(index, flat.sizes[0], mode), flat.sizes[0], 0)
    set_repeating(flat, [index], v)


@implements("putmask")
def putmask(a: StagedArray, /, mask: Operand, values: Operand) -> None:
    chosen, new = value_of(mask, bool), stored_value(values, a.dtype)
    message = "putmask: mask and data must be the same size"
    ops.check(ops.same(ops.size(chosen), ops.product(a.sizes)), ValueError, message)
    chosen = ops.reshape(chosen, a.sizes)
    if new.ndim:
        count = ops.size(new)
        padded = ops.concat([ops.flatten(new), ops.full([1], 0, a.dtype)], 0)
        new = ops.take(padded, ops.reshape(ops.iota(ops.product(a.sizes)), a.sizes) % ops.larger(count, 1), 0)
        chosen = chosen & (count > 0)
    a.assign(ops.where(chosen, new, a.value))


@implements("compress")
def compress(condition: Operand, a: Operand, axis: Axis = None) -> Array:
    if rank_of(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.flatnonzero(as_array(condition)), axis)


implements("extract")(lambda condition, arr: take(arr, np.flatnonzero(as_array(condition))))


@implements("delete")
def delete(arr: Operand, obj: Operand | slice, axis: Axis = None) -> StagedArray:
    x, axis = with_axis(arr, axis)
    size, kept = ops.dim(x, axis), new_array(ops.full([ops.dim(x, axis)], True, bool))
    if not isinstance(obj, slice) and (mask := value_of(obj)).dtype == bool:
        message = "boolean array argument obj to delete must be one dimensional and match the axis length of {}"
        ops.check(mask.ndim == 1 and ops.same(ops.dim(mask, 0), size), ValueError, message, size)
    set_item(kept, obj, False)
    positions = ops.nonzero(kept.value)[0]
    if not isinstance(obj, slice) and not rank_of(obj):
        positions = ops.reshape(positions, [ops.larger(size - 1, 0)])
    return new_array(ops.take(x, positions, axis), ordered=not axis)


@implements("insert")
def insert(arr: Operand, obj: Operand | slice, values: Operand, axis: Axis = None) -> StagedArray:
    x, axis = with_axis(arr, axis)
    require(not isinstance(obj, slice) and not rank_of(obj) and rank_of(values) <= 1)
    x, index, new = ops.move_axis(x, axis, 0), index_of(obj), value_of(values, x.dtype)
    size = ops.dim(x, 0)
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    ops.check((index >= -size) & (index <= size), IndexError, message, index, size)
    require(x.ndim <= 2)
    at = ops.choose(index < 0, index + size, index)
    new = ops.flatten(new) if x.ndim == 1 else ops.broadcast_to(new, [1, ops.dim(x, 1)])
    joined = ops.concat([ops.narrow(x, 0, 0, at), new, ops.narrow(x, 0, at, size - at)], 0)
    return new_array(ops.move_axis(ops.reshape(joined, [size + ops.dim(new, 0), *ops.shape(x)[1:]]), 0, axis))


@implements("pad")
def pad(array: Operand, pad_width: Operand, mode: str = "constant", *, constant_values: Operand = UNSET) -> StagedArray:
    x = value_of(array)
    require(x.ndim and not isinstance(pad_width, dict))
    if constant_values is not UNSET and isinstance(mode, str) and mode != "constant":
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {{'constant_values'}}")
    constant_values = 0 if constant_values is UNSET else constant_values
    if isinstance(mode, str):
        np.pad([0.0], 0, mode)  # type: ignore[call-overload]  # NumPy checks it.
    require(mode in ("constant", "edge", "wrap", "reflect", "symmetric"))
    widths = broadcast_to(as_array(pad_width), (x.ndim, 2))
    fills = broadcast_to(new_array(value_of(constant_values, x.dtype)), (x.ndim, 2)).value
    for axis in range(x.ndim):
        before, after = [index_of(widths[axis, side]) for side in (0, 1)]
        ops.check((before >= 0) & (after >= 0), ValueError, "index can't contain negative values")
        x = ops.pad(x, axis, before, after, mode, [ops.read(fills, [axis, side]) for side in (0, 1)])
    return new_array(x)
