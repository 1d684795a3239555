"""`array[key]` for records, dates and durations, read and written: the same key on each leaf, or a choice of leaves."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import call_on_host, foreign
from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import Unsupported, concrete, holds_staged, value_of
from to_static.numpy_api.encoded.operands import converted, example, names_the_present, rank_in
from to_static.numpy_api.functions import indexing
from to_static.tracing import is_number, scalar
from to_static.tracing.markers import Deferred, type_of
from to_static.values import StagedArray, items_of, new_array
from to_static.values.arrays import encodings, views
from to_static.values.arrays.encoded import Encoded, element, encoded, field, from_values
from to_static.values.arrays.encodings import is_time


def _looked_up(item: Encoded, key: object) -> Any:
    """In an example. By a call, since an error of a subscript of ours would count as our own slip."""
    return operator.getitem(example(item), key)


def _field_names(records: Encoded, key: Any) -> str | list[str] | None:
    """If the key is one for fields. NumPy raises the error for a wrong one."""
    if not records.dtype.names:
        return None
    key = concrete(key, "the name of a field") if isinstance(key, Deferred) else key
    if not records.is_array and is_number(key) and type_of(key) not in (bool, np.bool_):
        _looked_up(records, position := concrete(key, "the position of a field"))
        return records.dtype.names[position]
    is_list = type(key) is list and items_of(key) is None and bool(key) and all(isinstance(x, str) for x in key)
    if not (isinstance(key, str) or is_list):
        return None
    _looked_up(records, key)
    return key


def _fields(records: Encoded, names: list[str]) -> Encoded:
    about = encodings.leaves_of(records.dtype)
    leaves = [leaf for name in names for leaf, each in zip(records.leaves, about) if each.path[0] == name]
    model = _looked_up(records, names)
    return Encoded(type(model), model.dtype, leaves)


def _odd_key() -> NoReturn:
    raise ConversionError("a single record is indexed as an array", "Index it by the name of a field.")


def _entries(array: Encoded, key: object) -> tuple[tuple[object, ...], bool]:
    """The key's entries, and whether it has an ellipsis."""
    if any(leaf.shape for leaf in encodings.leaves_of(array.dtype)):
        indexing.parse(array.sizes, key)  # A leaf would take more indices than the array does.
    entries = key if isinstance(key, tuple) else (key,)
    return entries, any(entry is Ellipsis for entry in entries)


def get_item(array: Encoded, key: object) -> Any:
    if (names := _field_names(array, key)) is not None:
        return field(array, names) if isinstance(names, str) else _fields(array, names)
    if not array.is_array:
        _looked_up(array, concrete(key, "this index"))
        return get_item(from_values(np.ndarray, array.dtype, array.values), key) if is_time(array.dtype) else _odd_key()
    (entries, has_ellipsis), about = _entries(array, key), encodings.leaves_of(array.dtype)
    keys = [(*entries, *([slice(None)] * len(each.shape) if has_ellipsis else [...])) for each in about]
    leaves = list(map(indexing.get_item, array.leaves, keys))
    if has_ellipsis or len(leaves[0].sizes) > len(about[0].shape):
        result = encoded(array.cls, array.dtype, leaves)
        result.is_packed |= array.is_packed and bool(leaves[0].steps) and views.is_contiguous(leaves[0].steps)
        return result
    if any(isinstance(entry, StagedArray) for entry in entries):
        # Integer arrays of rank 0 count as integers here, so the record is a view after all.
        return get_item(array, tuple(scalar(x.value) if isinstance(x, StagedArray) else x for x in entries))
    return element(array.dtype, leaves)


def _assigned(shape: tuple[int, ...], dtype: np.dtype, item: object) -> tuple[np.ndarray, ...]:
    operator.setitem(array := np.zeros(shape, dtype), ... if shape else (), item)  # type: ignore[call-overload]
    return tuple(encodings.split(array))


def _assigned_on_host(sizes: Sequence[ops.Index], dtype: np.dtype, item: object) -> list[Value]:
    """The leaves of an array of these sizes that NumPy has filled with the item."""
    sample = tuple(encodings.split(np.zeros([1] * len(sizes), dtype)))
    given = tuple(scalar(size, True) for size in sizes), dtype, item
    is_pure = not names_the_present(item) and not foreign.holds_foreign(item)
    made = call_on_host(_assigned, given, {}, sample, name="setitem", pure=is_pure)
    return [ops.reshape(leaf.value, [*sizes, *each.shape]) for leaf, each in zip(made, encodings.leaves_of(dtype))]


def _stored(array: Encoded, key: object, item: object, is_element: bool) -> Sequence[Value]:
    with contextlib.suppress(Unsupported):
        if not rank_in(values := converted(item, array.dtype), array.dtype) or not is_element:
            return values
    return _assigned_on_host(() if is_element else get_item(array, key).sizes, array.dtype, item)


def _set_field(records: Encoded, name: str, item: object) -> None:
    target = field(records, name, as_view=True)
    key = ... if records.is_array or records.dtype[name].shape else ()
    if isinstance(target, Encoded):
        set_item(target, key, item)
    elif isinstance(item, Encoded | Deferred) or foreign.holds_foreign(item):
        target.assign(_assigned_on_host(target.sizes, target.dtype, item)[0])
    elif not _is_same_view(target, item):
        indexing.set_item(target, key, item)


def _is_same_view(target: StagedArray, item: object) -> bool:
    """As in the second half of `a["x"] += b`."""
    return isinstance(item, StagedArray) and item.buffer is target.buffer and item.steps == target.steps


def _as_now(key: Any) -> Any:
    """A key may hold a view of one of the fields that are about to be written."""
    if isinstance(key, slice):
        return slice(*_as_now((key.start, key.stop, key.step)))
    if isinstance(key, tuple):
        return tuple(map(_as_now, key))
    return new_array(value_of(key)) if isinstance(key, StagedArray | list) and holds_staged(key) else key


def set_item(array: Encoded, key: object, item: object) -> None:
    if (names := _field_names(array, key)) is not None:
        if isinstance(names, str):
            return _set_field(array, names, item)
        operator.setitem(example(array), names, _looked_up(array, names))
        return set_item(_fields(array, names), ..., item)
    if not array.is_array:
        operator.setitem(example(array), concrete(key, "this index"), example(array))
        _odd_key()
    (entries, has_ellipsis), about = _entries(array, key), encodings.leaves_of(array.dtype)
    selection = indexing.parse(array.sizes, key)
    is_element = not (has_ellipsis or selection.arrays or selection.steps[-1].shape)
    if is_element and type(item) is tuple and len(item) == len(array.dtype.names or ()) > 0:
        # One by one, since a part may be a view of an earlier field.
        record = get_item(array, key)
        for name, part in zip(array.dtype.names or (), item):
            _set_field(record, name, part)
        return None
    if is_time(array.dtype) and isinstance(item, Encoded) and item.sizes and item.dtype == array.dtype:
        return indexing.set_item(array.leaves[0], key, item.leaves[0])  # It may overlap.
    entries = _as_now(entries)
    for leaf, each, value in zip(array.leaves, about, _stored(array, key, item, is_element)):
        own = (*entries, *[slice(None)] * len(each.shape)) if has_ellipsis else entries
        indexing.set_item(leaf, own, new_array(value))
    return None
