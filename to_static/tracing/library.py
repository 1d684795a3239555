"""Calls into code that is not traced. Pure ones may run while tracing; the rest run on every call, or are refused."""

from __future__ import annotations

import collections.abc
import copy
import functools
import logging
import math
import random
import time
import types
import warnings
from typing import Any

import numpy as np

from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api import python_math
from to_static.numpy_api.conversion import concrete, holds_staged
from to_static.numpy_api.dispatch import call_numpy, call_pure, sample_of
from to_static.tracing import attributes, containers, iteration, protocols, text
from to_static.tracing.branches import settle
from to_static.tracing.host import call_on_host, calls
from to_static.tracing.standins import StagedArray, is_number
from to_static.tracing.trace import current_trace

_PURE_MODULES = frozenset(
    "builtins math cmath statistics _statistics fractions decimal bisect _bisect re string typing enum numbers".split()
)
# These pass stand-ins through untouched.
_STRUCTURAL = {
    logging.getLogger,
    types.SimpleNamespace,
    functools.wraps,
    functools.update_wrapper,
    object,
    object.__new__,
}
_IMPURE_NUMPY = (
    "save",
    "load",
    "from",
    "genfrom",
    "set",
    "get",
    "memmap",
    "printoptions",
    "test",
    "nditer",
    "may_share",
    "shares",
)
_CLOCKS = {
    getattr(time, name + suffix)
    for name in ("time", "perf_counter", "monotonic", "process_time")
    for suffix in ("", "_ns")
}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NEW_GENERATORS = {np.random.default_rng, np.random.RandomState, random.Random}
_LOG_LEVELS = frozenset("debug info warning error critical log".split())
_TEXT_TO_TEXT = frozenset("format join strip lstrip rstrip upper lower title ljust rjust center zfill replace".split())


def refuse(function: Any) -> ConversionError:
    name = getattr(function, "__qualname__", None) or type(function).__name__
    if protocols.package_of(function) in ("collections", "heapq", "_heapq", "queue"):
        return ConversionError(f"`{name}` cannot be compiled", "Use a list, with `append`, `insert`, `pop` and `min`.")
    return ConversionError(
        f"`{name}` may have effects or give a different result each time, so it cannot be compiled",
        "Call it outside the static function, and pass the result in.",
    )


def call_library(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    module = str(getattr(function, "__module__", None) or type(owner if owner is not None else function).__module__)
    package = module.partition(".")[0]
    if owner is None and arguments and getattr(function, "__objclass__", None) in (list, dict, set):
        owner, arguments = arguments[0], arguments[1:]
    if isinstance(owner, list | tuple | dict | set | frozenset):
        return containers.call_method(owner, name, arguments, keywords)
    if isinstance(owner, str) or getattr(function, "__objclass__", None) is str:
        return _string_method(name, *([] if owner is None else [owner]), *arguments, **keywords)
    if isinstance(owner, _GENERATORS) or function is np.random.seed:
        return _draw(function, name, arguments, keywords)
    if function in _NEW_GENERATORS:
        return _new_generator(function, arguments, keywords)
    if function in _CLOCKS:
        return call_on_host(function, (), {}, function(), name=name)
    is_log = name in _LOG_LEVELS and (package == "logging" or isinstance(owner, logging.Logger))
    if is_log or function in (time.sleep, warnings.warn) or (name in ("write", "flush") and hasattr(owner, "writable")):
        return call_on_host(function, arguments, keywords, name=name)
    if function in python_math.FUNCTIONS and holds_staged(arguments):
        return settle(functools.partial(python_math.FUNCTIONS[function], **keywords), *arguments)
    if function in _STRUCTURAL or package == "itertools":
        return _structural(function, arguments, keywords)
    if isinstance(function, np.ufunc) or isinstance(owner, np.ufunc) or package in protocols.LIBRARIES:
        is_impure = "random" in module or module.startswith(("scipy.io", "cupy")) or name == "rvs"
        if is_impure or (package == "numpy" and name.startswith(_IMPURE_NUMPY) and name != "setdiff1d"):
            raise refuse(function)
        _pin(function, owner)
        return _result(call_numpy(function, *arguments, **keywords))
    is_mutable = isinstance(owner, collections.abc.MutableSequence | collections.abc.Iterator)
    if package in _PURE_MODULES and not is_mutable and not name.startswith("insort"):
        _pin(function, owner)
        if function is math.fsum and arguments:
            arguments = (containers.to_list(arguments[0]),)
        return _result(settle(lambda *items: call_pure(function, items, keywords), *arguments))
    raise refuse(function)


def _pin(function: Any, owner: Any) -> None:
    """A library object from outside may have been changed by the next call, and no guard would see it."""
    for item in (function, owner):
        if attributes.is_outside(item) and not isinstance(item, type | types.ModuleType | types.FunctionType):
            raise ConversionError(
                f"a `{type(item).__name__}` from outside the function cannot be followed from call to call",
                "Pass its arrays in, and compute with those.",
            )


def _result(item: Any) -> Any:
    if isinstance(item, list | dict | set | collections.abc.Iterator):
        current_trace().heap.born(item)
    return item


def _string_method(name: str, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if name == "join":
        arguments = (containers.to_list(*arguments),)
    if name in _TEXT_TO_TEXT:
        return text.now_or_later(str, getattr(str, name), owner, *arguments, **keywords)
    return _result(getattr(concrete(owner, "this text"), name)(*concrete(arguments), **concrete(keywords)))


def _structural(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    def passed(item: Any) -> Any:
        if callable(item):
            return functools.partial(containers.traced, item)
        is_iterable = isinstance(item, collections.abc.Iterable | iteration.StagedRange) and not is_number(item)
        return iteration.iterate(item) if is_iterable and function.__name__ != "repeat" else item

    if function not in _STRUCTURAL:
        arguments, keywords = (
            tuple(map(passed, arguments)),
            {name: passed(item) for name, item in keywords.items()},
        )
    return current_trace().heap.born(function(*arguments, **keywords)).object


class LocalGenerator:
    """A random generator that each run makes for itself, and keeps among its outside objects."""

    def __init__(self, sample: Any, key: str) -> None:
        self.sample = sample
        self.key = key

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.sample, name)
        return lambda *arguments, **keywords: _draw(method, name, arguments, keywords, self.key)


def _new_generator(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> LocalGenerator:
    key = f"generator{current_trace().journal.now()}"

    def create(*arguments: Any, **keywords: Any) -> None:
        calls.objects[key] = function(*arguments, **keywords)

    call_on_host(create, arguments, keywords, name=function.__name__)
    return LocalGenerator(function(0), key)


def _draw(method: Any, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any], key: str | None = None) -> Any:
    """The draw itself is NumPy's or Python's own, so the stream is theirs."""
    function = method if key is None else lambda *a, **k: getattr(calls.objects[key], name)(*a, **k)
    if name == "seed":
        return call_on_host(function, arguments, keywords, name=name)
    if "out" in keywords or (name == "shuffle" and not isinstance(arguments[0], StagedArray)):
        raise refuse(method)
    if name == "shuffle":
        order = call_on_host(_shuffled_positions, (function, arguments[0].shape[0]), {}, np.zeros(1, int), name=name)
        arguments[0].assign(ops.reshape(arguments[0][order].value, arguments[0].sizes))
        return None
    twin = getattr(copy.deepcopy(method.__self__), name)
    failure: Exception | None = None
    for fill in range(3):
        try:
            sampled = [sample_of(item, fill + position) for position, item in enumerate(arguments)]
            named = {label: sample_of(item, fill + len(arguments)) for label, item in keywords.items() if label != "p"}
            if name == "choice" and len(sampled) > 3:
                del sampled[3]
            sample = twin(*sampled, **named)
        except ConversionError:
            raise
        except Exception as error:
            failure = error
            continue
        sizes = [x for x in _flat((arguments, keywords)) if holds_staged(x) and _may_set_a_size(x)]
        return call_on_host(function, arguments, keywords, sample, name=name, static_shapes=not sizes)
    raise failure if failure is not None and not holds_staged((arguments, keywords)) else refuse(method)


def _shuffled_positions(shuffle: Any, count: int) -> np.ndarray:
    shuffle(positions := np.arange(count))
    return positions


def _flat(item: Any) -> list[Any]:
    parts = list(item.values()) if isinstance(item, dict) else item
    return [leaf for part in parts for leaf in _flat(part)] if isinstance(item, list | tuple | dict) else [item]


def _may_set_a_size(item: Any) -> bool:
    if isinstance(item, StagedArray) and item.sizes:
        return any(isinstance(size, Value) for size in item.sizes)
    return getattr(item, "dtype", np.dtype(int)).kind in "iu"
