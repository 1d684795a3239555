"""Special methods of users' classes, which must be rewritten like any other callee."""

import datetime
import enum
import fractions
import functools
import pathlib
import re
import types
import typing
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from to_static.boundary.trace import active_trace, current_trace, traced
from to_static.ir import ConversionError
from to_static.tracing import NeedsConcrete, family_of
from to_static.tracing.ownership import (
    is_followed_class,
    is_heap_type,
    is_numerical_source,
    is_users_class,
    is_users_function,
    package_of,
)
from to_static.tracing.protocol import T

# Their instances never change, so knowing which one it is says all.
UNCHANGING = (
    *(type(None), type(...), type(NotImplemented), type, ModuleType, FunctionType, enum.Enum),
    *(re.Pattern, fractions.Fraction, pathlib.PurePath, datetime.date, datetime.timedelta),
    *(type(typing.Literal[0]), types.UnionType),
    *(np.ufunc, np.finfo, np.iinfo, type(np.s_), type(np.r_), type(np.c_), type(np.mgrid), type(np.ogrid)),
)


def class_attribute(cls: type, name: str, after: type | None = None) -> tuple[type | None, Any]:
    """Where along the MRO a name is defined, and as what."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        if name in (members := vars(base)):
            return base, members[name]
        if package_of(base) != "to_static" and is_users_class(base) and (trace := active_trace()):
            trace.outside.absent.setdefault(base, set()).add(name)
    return None, None


def special_method(instance: object, name: str) -> Callable[..., Any] | None:
    """The bound method, if the user wrote it, or if the built-in one could not run on this value as it is."""
    base, function = class_attribute(type(instance), name) if is_heap_type(type(instance)) else (None, None)
    if base is not None and is_users_class(base) and getattr(function, "__objclass__", None) in (dict, list):
        return functools.partial(traced, function, instance)  # As after `__setattr__ = dict.__setitem__`.
    is_followed = is_numerical_source(function) and is_users_class(type(instance)) and is_followed_class(base or object)
    if not (is_followed or is_users_function(function) or hasattr(type(function), "dygraph_function")):
        ours = family_of(instance).method(instance, name)
        return ours and functools.partial(traced, ours, instance)
    return functools.partial(traced, current_trace().outside.member(base, name).read(), instance)


def pinned(item: T) -> T:
    """For an object that library code is about to look into, where no guard can follow."""
    record = trace.heap.find(item) if (trace := active_trace()) else None
    if record is not None and record.row is not None:
        raise NeedsConcrete(f"this `{type(item).__name__}`")
    source = record and record.source
    if source is None or isinstance(item, list | dict | set | int | float | str | enum.Enum):
        return item
    if is_users_class(type(item)) and type(item).__eq__ is not object.__eq__:
        current_trace().outside.guard_fields(item)
    protocols = "__len__", "__iter__", "__array__", "__float__", "__getitem__"
    if isinstance(item, FunctionType | type) or not any(hasattr(type(item), name) for name in protocols):
        current_trace().outside.guard_identity(item)
        return item
    cause = f"an object of type `{type(item).__name__}` from outside the function cannot be followed from call to call"
    raise ConversionError(cause, "Convert it to an ndarray, a list, a tuple or a dict before the call.")
