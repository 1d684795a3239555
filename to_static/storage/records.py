"""Records, dates and durations in a saved structure: a class, a dtype, and the structures of their leaves."""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.ir import ArrayType
from to_static.numpy_api.arguments.conversion import value_of
from to_static.storage.state import Json
from to_static.tracing import scalar
from to_static.values.arrays.encoded import encoded
from to_static.values.arrays.encodings import TIMES, is_encodable, is_time, leaves_of

KIND = "encoded"
_CLASSES: dict[str, type] = {cls.__name__: cls for cls in (np.ndarray, np.recarray, np.datetime64, np.timedelta64)}


def can_be_saved(cls: type) -> bool:
    return cls in _CLASSES.values()


def written(cls: type, dtype: np.dtype, leaves: Sequence[Json]) -> Json:
    description = str(np.dtype((np.void, dtype))) if dtype.names else repr(dtype.str)
    return {KIND: [cls.__name__, description, list(leaves)]}


def read(content: Any) -> tuple[type, np.dtype, list[Json]]:
    name, description, leaves = content
    cls, dtype = _CLASSES[name], np.dtype(ast.literal_eval(description))
    fits = dtype.names if cls is np.recarray else cls is np.ndarray or (is_time(dtype) and dtype.type is cls)
    if not (is_encodable(dtype) and fits and len(leaves) == len(leaves_of(dtype))):
        raise ValueError("records or times do not fit their dtype")
    return cls, np.dtype((np.record, dtype)) if cls is np.recarray else dtype, leaves


def are_leaves(types: Sequence[ArrayType], dtype: np.dtype) -> bool:
    leaves = leaves_of(dtype)
    ranks = {len(type.shape) - len(leaf.shape) for type, leaf in zip(types, leaves)}
    return len(ranks) == 1 and min(ranks) >= 0 and [type.dtype for type in types] == [leaf.stored for leaf in leaves]


def stand_in(cls: type, dtype: np.dtype, leaves: Sequence[object]) -> object:
    return encoded(cls, dtype, [scalar(value_of(leaves[0]))] if issubclass(cls, TIMES) else leaves)
