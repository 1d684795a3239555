"""Strings made from staged values, which are formatted when the run needs them."""

import contextlib
import dataclasses
import enum
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, current_trace, foreign
from to_static.boundary.classes import special_method
from to_static.ir import ops
from to_static.numpy_api.arguments import examples
from to_static.numpy_api.arguments.conversion import concrete
from to_static.numpy_api.declared import frozen
from to_static.tracing import StagedScalar, is_users_class, parts_of
from to_static.tracing.control.branches import find_choice, settle
from to_static.tracing.markers import Choice, Deferred, Function, Keywords, NeedsConcrete
from to_static.values import StagedArray
from to_static.values.containers.pools import holds_rows

_CONVERSIONS: dict[int, Callable[[object], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _is_known(item: object) -> bool:
    if (parts := parts_of(item)) is not None and not isinstance(item, Deferred):
        return all(map(_is_known, parts[1]))
    # How an array prints depends on NumPy's settings.
    if isinstance(item, StagedArray) or current_trace().heap.source_of(item):
        return False
    try:
        concrete(item)
    except NeedsConcrete:
        return False
    return True


def _may_change(item: object) -> bool:
    """Whether this could read differently by the time that deferred text is made."""
    trace = current_trace()
    is_instance = is_users_class(type(item)) and not isinstance(item, enum.Enum)
    is_callers = is_instance and trace.heap.source_of(item)
    return foreign.holds_foreign(item) or holds_rows(item) or bool(is_callers and not trace.policy.stands_alone)


def _is_empty(spec: object) -> bool:
    return isinstance(spec, str) and not spec


def _raise_now_if_it_would(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> None:
    """Formatting fails for a wrong type, and `%d` for a float that is not finite."""
    with contextlib.suppress(examples.NoExample, LookupError, AttributeError):
        examples.quietly(function, *examples.replaced((arguments, keywords), lambda a: np.zeros([1] * a.ndim, a.dtype)))
    if function is operator.mod and isinstance(arguments[0], str):
        codes = re.findall(r"%[^a-zA-Z%]*([a-zA-Z])|%%", arguments[0])
        for code, item in zip(filter(None, codes), arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]):
            if code in "diu" and isinstance(item, StagedScalar) and item.dtype.kind == "f":
                ops.check(ops.eq(item.value, item.value), ValueError, "cannot convert float NaN to integer")
                ops.check(ops.abs(item.value) < np.inf, OverflowError, "cannot convert float infinity to integer")


def now_or_later(kind: type, function: Function, *arguments: object, **keywords: object) -> object:
    if any(map(_may_change, foreign.nested((arguments, keywords)))):
        return call_on_host(function, arguments, keywords, OPAQUE, name="text")
    choices = [item for item in arguments if isinstance(item, Choice)]
    if len(choices) == 1 and _is_known(
        (list(choices[0].options.values()), [x for x in arguments if x is not choices[0]])
    ):
        return settle(functools.partial(now_or_later, kind, function, **keywords), *arguments)
    if function in (str, repr) and len(arguments) == 1 and _is_known(arguments) and not keywords:
        cls = type(arguments[0])
        name = "__str__" if function is str and cls.__str__ is not object.__str__ else "__repr__"
        if (method := special_method(arguments[0], name)) is not None and not dataclasses.is_dataclass(cls):
            return method()
    if _is_known((arguments, keywords)):
        return function(*concrete(arguments), **concrete(keywords))
    if function in (operator.mod, format, str.format) or (function is _format and not _is_empty(arguments[2])):
        if find_choice(arguments) is not None:
            return settle(functools.partial(now_or_later, kind, function, **keywords), *arguments, depth=1)
        _raise_now_if_it_would(function, arguments, keywords)
    if keywords:
        return Deferred(kind, _with_keywords(function), frozen((arguments, keywords)))
    return Deferred(kind, function, frozen(arguments))


@functools.lru_cache(maxsize=256)
def _with_keywords(function: Function) -> Function:
    return lambda arguments, keywords: function(*arguments, **keywords)


def _format(value: object, conversion: int, spec: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value, spec)


def _join(*parts: str) -> str:
    return "".join(parts)


def format_value(value: object, conversion: int, spec: object) -> object:
    is_plain = is_users_class(type(value)) and type(value).__format__ is object.__format__
    if is_plain and conversion != ord("a") and _is_empty(spec):
        return now_or_later(str, _CONVERSIONS.get(conversion, str), value)
    return now_or_later(str, _format, value, conversion, spec)


def join_text(*parts: object) -> object:
    return now_or_later(str, _join, *parts)
