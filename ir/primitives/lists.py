"""Lists of arrays, for users' lists and for loop residuals.

Every position holds something: one that was never set reads as zeros, with unknown dimensions
of size 0. So the empty list is also the zero cotangent of any list.
"""

import functools

import numpy as np

from to_static.ir.core import Kind, Primitive, Value
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.primitives.signatures import are_indices
from to_static.ir.types import INT64, ArrayType, ListType, is_subtype

Items = list[np.ndarray | None]


def _get(items: Items, position: int, type: ArrayType) -> np.ndarray:
    item = items[position] if position < len(items) else None
    return np.zeros(type.least_shape, type.dtype) if item is None else item


def _set(items: Items, position: int, item: np.ndarray, is_within: bool = False) -> Items:
    if not is_within:
        items.extend([None] * (int(position) + 1 - len(items)))
    items[position] = item
    return items


def _truncate(items: Items, length: int) -> Items:
    del items[length:]
    return items


def _is_list(items: Value, *positions: Value) -> bool:
    return isinstance(items.type, ListType) and are_indices(*positions)


def _element(items: Value) -> ArrayType:
    return ArrayType(items.dtype, items.type.shape)


_on_list = functools.partial(Primitive, kind=Kind.LIST)
_at_position = functools.partial(_on_list, requires=lambda items, at, *_, **__: [(at >= 0) & (at < 2**32)])
list_new = _on_list(
    "list_new", lambda type: type, lambda type: [], lambda type: isinstance(type, ListType), has_gradient=False
)
list_length = _on_list(
    "list_length",
    lambda items: (INT64, ()),
    lambda items: np.int64(len(items)),
    lambda items: _is_list(items),
    bounds=lambda _: (0, LARGEST_SIZE),
    has_gradient=False,
)
list_get = _at_position(
    "list_get", lambda *_, type: type, _get, lambda items, at, type: _is_list(items, at) and type == _element(items)
)
# Setting a position past the end lengthens the list. With `is_within`, which any pass may drop, it is not past the end.
list_set = _at_position(
    "list_set",
    lambda items, *_, **__: items.type,
    lambda items, *rest, **options: _set(list(items), *rest, **options),
    lambda items, at, item, is_within=False: _is_list(items, at) and is_subtype(item.type, _element(items)),
    in_place=_set,
)
list_truncate = _at_position(
    "list_truncate",
    lambda items, length: items.type,
    lambda items, length: items[:length],
    lambda items, length: _is_list(items, length),
    in_place=_truncate,
)
