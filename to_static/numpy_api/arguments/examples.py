"""Real arguments like a call's stand-ins, so that NumPy itself can say what it accepts and how it lays out results."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Constant, Value
from to_static.tracing import Arguments, Function, Keywords, StagedScalar
from to_static.values import StagedArray

_PLAIN = (type(None), type(...), str, bytes, type, np.dtype, np._CopyMode, range, bool, np.bool_)
_NUMBERS = (int, float, complex, np.number)


class NoExample(Exception):
    """An argument has no harmless twin."""


def replaced(item: object, for_array: Callable[[Any], Any], for_number: Callable[[Any], Any] = lambda x: x) -> Any:
    def each(item: Any) -> Any:
        if isinstance(item, StagedArray):
            return for_array(item)
        if isinstance(item, StagedScalar) and not isinstance(item.weak, Value):
            return item.dtype.type(1).item() if item.weak else item.dtype.type(1)
        if type(item) in (list, tuple):
            return type(item)(map(each, item))
        if type(item) is dict:
            return {name: each(part) for name, part in item.items()}
        if type(item) is slice:
            return slice(*each((item.start, item.stop, item.step)))
        if isinstance(item, _PLAIN):
            return item
        if type(item) in _NUMBERS or isinstance(item, np.number):
            return for_number(item)
        raise NoExample

    return each(item)


def same_size(array: StagedArray) -> np.ndarray:
    if isinstance(contents := array.buffer.contents, Constant) and not array.steps:
        return np.array(contents.data)
    return np.zeros([size if isinstance(size, int) else 2 for size in array.sizes], array.dtype)


def _tiny(array: StagedArray) -> np.ndarray:
    return np.zeros([1] * len(array.sizes), array.dtype)


def _small(number: Any) -> complex | np.number:
    is_whole = isinstance(number, int | np.integer)
    return type(number)(max(min(int(number), 3), -3) if is_whole else 1)


def quietly(function: Function, arguments: Arguments, keywords: Keywords) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **keywords)


def _error_of(function: Function, arguments: Arguments, keywords: Keywords) -> Exception | None:
    try:
        quietly(function, arguments, keywords)
    except Exception as error:
        return error.with_traceback(None)
    return None


def check_types(function: Function, arguments: Arguments, keywords: Keywords) -> None:
    """Raise the TypeError that NumPy has for arguments of these kinds and dtypes, whatever their sizes."""
    try:
        tiny = replaced((arguments, keywords), _tiny, _small)
    except NoExample:
        return
    if isinstance(error := _error_of(function, *tiny), TypeError):
        raise error


def rejects_too(function: Function, arguments: Arguments, keywords: Keywords, ours: Exception) -> bool:
    """Whether NumPy has the same error as our implementation for this call, as far as examples can tell."""
    try:
        error = _error_of(function, *replaced((arguments, keywords), same_size))
    except NoExample:
        return True
    # An AxisError is both an IndexError and a ValueError, so more handlers would catch it.
    if isinstance(ours, np.exceptions.AxisError):
        return isinstance(error, np.exceptions.AxisError)
    # Unlike the real arguments, examples can always be written.
    return isinstance(ours, type(error)) or "read-only" in str(ours)
