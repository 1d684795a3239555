"""Listing and restoring the Tensors that layers and optimizers hold."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from to_static.boundary import active_trace, require_eager
from to_static.ir import moved
from to_static.ir.types import is_float
from to_static.tensor import Tensor
from to_static.values.containers import lists


def distinct(named: list[tuple[str, Any]], remove_duplicate: bool) -> list[tuple[str, Any]]:
    first = {id(item): name for name, item in reversed(named)}
    kept = [(name, item) for name, item in named if not remove_duplicate or first[id(item)] == name]
    if (trace := active_trace()) is None:
        return kept
    trace.outside.guard_distinct([item for _, item in kept])
    return lists.new_list(kept)


def checked_array(key: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(moved(given, None))
    except ValueError as error:
        raise ValueError(f"the value for {key!r} is not an array: {error}") from None
    if array.dtype.kind not in "biufc" and not is_float(array.dtype):
        raise TypeError(f"the value for {key!r} must be a Tensor or an array of numbers, not {type(given).__name__}")
    if array.shape != shape:
        raise ValueError(f"{key!r} has shape {list(array.shape)}, but {list(shape)} is needed. Nothing was loaded.")
    return array


def restore(own: Mapping[str, Tensor], given: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Check every value, and only then assign them. Gives the missing keys and the unexpected ones."""
    require_eager("`set_state_dict`")
    if not isinstance(given, Mapping):
        raise TypeError(f"a state dict is needed, not {type(given).__name__}")
    arrays = {key: checked_array(key, given[key], tuple(own[key].shape)) for key in own if key in given}
    # A shared Tensor needs only one of its names.
    loaded = {id(own[key]) for key in arrays}
    missing = [key for key in own if id(own[key]) not in loaded]
    if missing:
        keys = ", ".join(missing)
        warnings.warn(f"these keys are not in the state dict, and keep their values: {keys}", stacklevel=3)
    for key, array in arrays.items():
        own[key].set_value(array)
    return missing, [key for key in given if key not in own]
