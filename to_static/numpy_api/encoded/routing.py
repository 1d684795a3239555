"""Tells which calls are about records, dates or durations, and finds the implementation for one."""

import functools
from collections.abc import Hashable

import numpy as np

from to_static.numpy_api.arguments.conversion import concrete, holds_staged
from to_static.numpy_api.encoded import arranging, creation, ordering, time_ufuncs
from to_static.numpy_api.encoded.operands import IMPLEMENTATIONS, holds_encoded
from to_static.tracing import Arguments, Function, Keywords
from to_static.values.arrays.encoded import is_enabled
from to_static.values.arrays.encodings import is_encodable

__all__ = ["arranging", "implementation_of", "is_about_encoded", "ordering"]


def names_encoded_dtype(dtype: object) -> bool:
    if dtype is None or holds_staged(dtype):
        return False
    try:
        return is_encodable(np.dtype(concrete(dtype)))
    except (TypeError, ValueError):
        return False


def is_about_encoded(function: Function, arguments: Arguments, keywords: Keywords) -> bool:
    if not is_enabled():
        return False
    if holds_encoded(arguments) or holds_encoded(tuple(keywords.values())):
        return True
    if not isinstance(function, Hashable):
        return False
    if (position := creation.DTYPE_POSITIONS.get(function)) is not None:
        return names_encoded_dtype(arguments[position] if position < len(arguments) else keywords.get("dtype"))
    return function in (np.datetime64, np.timedelta64, np.rec.fromarrays)


def implementation_of(function: Function) -> functools.partial[object] | None:
    if isinstance(function, np.ufunc):
        return functools.partial(time_ufuncs.apply, function)
    found = IMPLEMENTATIONS.get(function) if isinstance(function, Hashable) else None
    return None if found is None else functools.partial(found, function)
