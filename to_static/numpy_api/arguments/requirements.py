"""For implementations that take only some arguments, and leave the others, with their errors, to the library."""

from typing import Any

import numpy as np

from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import Unsupported, concrete, value_of


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def known(item: object) -> Any:
    try:
        return concrete(item)
    except ConversionError:
        raise Unsupported from None


def numbers(item: object, dtype: np.dtype | None = None) -> Value:
    """An argument as an array, in a dtype that holds all of its own."""
    try:
        value = value_of(item)
    except (ConversionError, TypeError, ValueError):
        raise Unsupported from None
    require(dtype is None or np.can_cast(value.dtype, dtype))
    return value if dtype is None else ops.cast(value, dtype)
