"""Lists of arrays, for users' lists and for loop residuals.

Every position holds something: one that was never set reads as zeros, with unknown dimensions
of size 0. So the empty list is also the zero cotangent of any list.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir.core import Primitive, Value
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.types import INT64, ArrayType


def _get(items: list[Any], position: Any, type: ArrayType) -> Any:
    item = items[position] if position < len(items) else None
    return np.zeros([size or 0 for size in type.shape], type.dtype) if item is None else item


def set_in_place(items: list[Any], position: Any, item: Any) -> list[Any]:
    items.extend([None] * (int(position) + 1 - len(items)))
    items[position] = item
    return items


def truncate_in_place(items: list[Any], length: Any) -> list[Any]:
    del items[length:]
    return items


def _same_type(items: Value, *_: Value) -> Any:
    return items.type


list_new = Primitive("list_new", lambda type: type, lambda type: [])
list_length = Primitive(
    "list_length",
    lambda items: (INT64, ()),
    lambda items: np.int64(len(items)),
    bounds=lambda _: (0, LARGEST_SIZE),
)
list_get = Primitive("list_get", lambda items, position, type: type, _get)
# Setting a position past the end lengthens the list.
list_set = Primitive("list_set", _same_type, lambda items, *rest: set_in_place(list(items), *rest))
list_truncate = Primitive("list_truncate", _same_type, lambda items, length: items[:length])
