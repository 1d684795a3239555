"""`array[key]`, read and written. Basic keys give views; arrays and masks in a key give copies."""

import functools
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from to_static.boundary import classes, current_trace
from to_static.ir import BOOL, INT64, Constant, Value, ops
from to_static.numpy_api.arguments.conversion import cast_number, index_of, unwrapped, value_of
from to_static.numpy_api.arguments.kinds import Operand
from to_static.numpy_api.arguments.layout import all_ordered, laid_out
from to_static.tracing import is_number, scalar
from to_static.values import StagedArray, array_or_scalar, new_array
from to_static.values.arrays import views
from to_static.values.arrays.copy_order import as_copied

_INVALID = "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"


@dataclass
class Selection:
    """A parsed key: view steps first, then index arrays for some axes of that view."""

    steps: list[views.Step] = field(default_factory=list)
    arrays: dict[int, Value] = field(default_factory=dict)
    # Where the dimensions of the index arrays go in the result.
    position: int = 0
    # Whether a result of rank 0 is a scalar.
    is_element: bool = True
    mask: Value | None = None

    def fronted(self, x: Value) -> tuple[Value, list[int]]:
        axes = [*self.arrays, *(axis for axis in range(x.ndim) if axis not in self.arrays)]
        return ops.transpose(x, axes), axes

    def result_axes(self, rank: int) -> list[int]:
        """From the order that `gather` gives to NumPy's."""
        width = max(index.ndim for index in self.arrays.values())
        rest = list(range(width, rank))
        return [*rest[: self.position], *range(width), *rest[self.position :]]

    def gather(self, x: Value) -> Value:
        result = ops.gather(self.fronted(x)[0], list(self.arrays.values()))
        return ops.transpose(result, self.result_axes(result.ndim))

    def scatter(self, x: Value, value: Value, mode: str = "set") -> Value:
        if self.mask is not None and mode == "set" and not value.ndim:
            # A mask with no elements fits any axis, and selects nothing.
            mask, leading = self.mask, ops.shape(x)[: self.mask.ndim]

            def select() -> list[Value]:
                return [ops.where(ops.reshape(mask, [*leading, *[1] * (x.ndim - mask.ndim)]), value, x)]

            fits = functools.reduce(operator.and_, map(ops.same, ops.shape(mask), leading))
            return ops.reshape(ops.cond(fits, select, lambda: [x])[0], ops.shape(x))
        front, axes = self.fronted(x)
        indices = list(self.arrays.values())
        sizes = ops.gather_shape(front, indices)
        order = self.result_axes(len(sizes))
        value = ops.transpose(ops.broadcast_to(value, [sizes[axis] for axis in order]), _inverse(order))
        return ops.transpose(ops.scatter(front, indices, value, mode), _inverse(axes))


def _inverse(axes: list[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _classified(entry: object) -> Any:
    """An entry as None, `...`, a slice, a Python int, or an IR value."""
    if entry is None or entry is Ellipsis or isinstance(entry, slice) or type(entry) is int:
        return entry
    if (method := classes.special_method(entry, "__index__")) is not None:
        entry = method()
    if isinstance(entry, str | dict | set):
        raise IndexError(_INVALID)
    is_empty = isinstance(entry, list | tuple) and not entry
    value = Constant(np.zeros(0, INT64)) if is_empty else value_of(unwrapped(entry))
    if value.dtype.kind not in "biu":
        raise IndexError(_INVALID if not value.ndim else "arrays used as indices must be of integer (or boolean) type")
    return value


def parse(shape: views.Shape, key: object) -> Selection:
    given = key if isinstance(key, tuple) else (key,)
    entries = [_classified(entry) for entry in given]
    masks = [isinstance(e, Value) and e.dtype == BOOL for e in entries]
    used = sum(e.ndim if is_mask else e is not None and e is not Ellipsis for e, is_mask in zip(entries, masks))
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(f"too many indices for array: array is {len(shape)}-dimensional, but {used} were indexed")
    is_advanced = any(is_mask or (isinstance(e, Value) and e.ndim) for e, is_mask in zip(entries, masks))
    selection, basic, sizes, spots = Selection(), list[Any](), list[Any](), list[int]()
    for number, (entry, is_mask) in enumerate(zip(entries, masks)):
        axis = len(basic)
        if entry is None:
            sizes.append(1)
        elif entry is Ellipsis:
            selection.is_element = False
            basic += [None] * (len(shape) - used)
            sizes += shape[axis : len(basic)]
        elif isinstance(entry, slice):
            start, stop, step = parts = [_slice_bound(part) for part in (entry.start, entry.stop, entry.step)]
            basic.append(None if parts == [None] * 3 else ops.checked_slice(start, stop, step, shape[axis]))
            sizes.append(shape[axis] if basic[-1] is None else basic[-1][1])
        else:
            selection.position = selection.position if spots else len(sizes)
            spots.append(number)
            if is_mask:
                _add_mask(selection, entry, shape, basic, sizes)
            elif isinstance(entry, Value) and entry.ndim:
                selection.arrays[len(sizes)] = ops.checked_indices(entry, shape[axis], axis)
                basic.append(None)
                sizes.append(shape[axis])
            else:
                message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
                basic.append(ops.checked_index(index_of(entry), shape[axis], message))
    sizes += shape[len(basic) :]
    if is_advanced and spots != list(range(spots[0], spots[-1] + 1)):
        selection.position = 0
    if masks == [True] and entries[0].ndim:
        selection.mask = entries[0]
    selection.steps.append(views.index(shape, basic))
    if len(sizes) != len(selection.steps[0].shape):
        selection.steps.append(views.reshape(sizes))
    return selection


def _slice_bound(part: object) -> ops.Index | None:
    try:
        return None if part is None else index_of(part)
    except TypeError:
        raise TypeError("slice indices must be integers or None or have an __index__ method") from None


def _add_mask(selection: Selection, mask: Value, shape: views.Shape, basic: list[Any], sizes: list[Any]) -> None:
    if not mask.ndim:
        selection.arrays[len(sizes)] = ops.nonzero(ops.reshape(mask, [1]))[0]
        sizes.append(1)
        return
    for axis, size in enumerate(ops.shape(mask), len(basic)):
        message = f"boolean index did not match indexed array along axis {axis}; the sizes are {{}} and {{}}"
        ops.check(ops.same(size, shape[axis]) | ops.same(size, 0), IndexError, message, shape[axis], size)
    for index in ops.nonzero(mask):
        selection.arrays[len(sizes)] = index
        sizes.append(shape[len(basic)])
        basic.append(None)


def selected(array: StagedArray, key: object) -> tuple[StagedArray, Selection]:
    selection = parse(array.sizes, key)
    for step in selection.steps:
        array = array.with_step(step)
    return array, selection


def get_item(array: Operand, key: object) -> Any:
    view, selection = selected(array if isinstance(array, StagedArray) else new_array(value_of(array)), key)
    if selection.arrays:
        since, leading = current_trace().journal.now(), list(selection.arrays)[:1] == [0] and not selection.position
        result = array_or_scalar(selection.gather(view.value), view.is_ordered and leading and all_ordered(key))
        return laid_out(result, since, operator.getitem, (array, key), {})
    if not view.sizes and selection.is_element:
        return scalar(view.value)
    # NumPy takes a 0-d index array for an advanced index, and copies.
    copies = any(isinstance(entry, StagedArray) for entry in (key if isinstance(key, tuple) else (key,)))
    return new_array(view.value, view.is_ordered) if copies else view


def stored_value(item: object, dtype: np.dtype, as_python: bool = False) -> Value:
    if is_number(item) and not (isinstance(item, np.generic) and item.dtype.kind == "c"):
        return cast_number(item, dtype, as_python)
    return value_of(unwrapped(item), dtype)


def set_repeating(array: StagedArray, indices: list[Value], item: object) -> None:
    """Write at vectors of indices that are in range, going round the values as often as needed. No values, no write."""
    values = stored_value(item, array.dtype)
    if values.ndim:
        values = ops.flatten(values)
        count = ops.choose(ops.dim(values, 0) > 0, ops.dim(indices[0], 0), 0)
        indices = [ops.narrow(index, 0, 0, count) for index in indices]
        values = ops.take(values, ops.iota(count) % ops.larger(ops.dim(values, 0), 1), 0)
    array.assign(ops.scatter(array.value, indices, values))


def set_item(array: StagedArray, key: object, item: object) -> None:
    view, selection = selected(array, key)
    is_itself = isinstance(item, StagedArray) and item.buffer is view.buffer and item.steps == view.steps
    if is_itself and not selection.arrays and not any(step.is_read_only for step in view.steps):
        return  # The second half of `a[i] += b`.
    # With a basic index, NumPy puts any scalar into a signed array by way of a Python int.
    value = stored_value(item, array.dtype, as_python=array.dtype.kind == "i" and not selection.arrays)
    if isinstance(item, StagedArray) and item.dtype == array.dtype and not selection.arrays:
        value = as_copied(view, item)
    if selection.arrays:
        view.assign(selection.scatter(view.value, value))
    elif value.ndim and not view.sizes and selection.is_element:
        raise ValueError("setting an array element with a sequence.")
    else:
        view.assign(ops.broadcast_to(value, view.sizes))
