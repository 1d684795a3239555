"""Calls and objects of which nothing is known. Each use is an ordered host call, and its result is opaque."""

import argparse
import contextlib
import enum
import functools
import operator
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from to_static import rewrite
from to_static.boundary import lending
from to_static.boundary.class_variables import is_made_here
from to_static.boundary.host import call_on_host
from to_static.boundary.lending import Lendable
from to_static.boundary.results import OPAQUE
from to_static.boundary.trace import active_trace, current_trace
from to_static.ir import ConversionError, ops
from to_static.tracing import family_of, markers, settle
from to_static.tracing.markers import Arguments, Choice, Dead, Deferred, Function, HostObject, Keywords, Staged
from to_static.tracing.ownership import (
    Inlined,
    is_followed_class,
    is_untraced_class,
    is_users_class,
    is_users_function,
    package_of,
)

# Library classes whose instances are only their attributes.
NAMESPACES = types.SimpleNamespace | argparse.Namespace
_WRITABLE = np.ndarray | np.void
_OF_TEXT = "__len__", "__iter__"
_FOLLOWED = type | types.ModuleType | types.FunctionType | list | dict | set | np.ndarray | BaseException | NAMESPACES


def is_foreign(item: object) -> bool:
    """Whether this is an opaque object, or a library's object of the caller's, whose state no guard covers."""
    if isinstance(item, Staged):
        return isinstance(item, HostObject)
    if not (trace := active_trace()) or not trace.heap.source_of(item) or isinstance(item, _FOLLOWED):
        return False
    return not is_users_class(type(item)) and not is_untraced_class(type(item))


def answers(item: object, *methods: str) -> bool:
    """Whether only the host can apply one of these special methods to `item`."""
    if not is_foreign(item):
        return isinstance(item, Deferred) and any(hasattr(item.kind, m) for m in methods if m in _OF_TEXT)
    cls = type(item)
    return issubclass(cls, HostObject) or any(getattr(cls, m, None) is not getattr(object, m, None) for m in methods)


def leave_to_host(key: object) -> markers.TraceAgain:
    current_trace().policy.on_host.add(key)
    return markers.TraceAgain()


def before_change(item: object) -> None:
    """An object that library code made while tracing is shared by all runs, so each must make one that it changes."""
    if site := getattr(current_trace().heap.find(item), "library_site", None):
        raise leave_to_host(site)


def nested(item: object) -> Iterator[object]:
    """`item`, and all that it holds."""
    yield item
    if isinstance(item, Choice):
        parts = list(item.options.values())
    elif isinstance(item, dict | functools.partial | types.MethodType | types.BuiltinMethodType):
        parts = [*item.values()] if isinstance(item, dict) else [getattr(item, n, None) for n in _PARTS_OF_CALLABLES]
    else:
        parts = list(item) if isinstance(item, list | tuple) else []
    for part in parts:
        yield from nested(part)


_PARTS_OF_CALLABLES = "func", "args", "__func__", "__self__"


def holds_foreign(item: object) -> bool:
    return any(part.holds_opaque() if isinstance(part, Staged) else is_foreign(part) for part in nested(item))


def _is_users_code(item: object) -> bool:
    fields = {} if isinstance(item, Staged) else getattr(item, "__dict__", {})
    wrapped = item, fields.get("__wrapped__"), fields.get("pyfunc")
    is_local = rewrite.is_local_function(item)
    if isinstance(item, Inlined) and _is_users_code(fields.get("__wrapped__")):
        return True
    return is_local or any(is_users_function(each) or hasattr(type(each), "dygraph_function") for each in wrapped)


def holds_users_code(items: object) -> bool:
    """Also an object of a library that may hold some, as a LinearOperator does."""
    owners = (item.__self__ if isinstance(item, types.MethodType) else item for item in nested(items) if callable(item))
    return any(map(_is_users_code, nested(items))) or any(
        is_users_class(type(owner)) and not isinstance(owner, type) for owner in owners
    )


def require_not_followed(items: object) -> None:
    """Python must make the objects of a library that a host call is given."""
    for item in nested(items):
        if is_followed_class(type(item)) and not isinstance(item, dict):
            raise leave_to_host(type(item))


def require_no_users_code(name: str, items: object) -> None:
    if any(map(_is_users_code, nested(items))):
        cause = f"`{name}` is given a function, which it would call outside the trace"
        raise ConversionError(cause, "Write the loop out, or put the whole call in a function that `ts.callback` runs.")


def call(
    function: object,
    arguments: Arguments,
    keywords: Keywords,
    sample: object = OPAQUE,
    is_meant: bool = False,
    why: str = "",
) -> Any:
    """A call that may change, or keep, whatever it is given. With `is_meant`, it may run the user's own code."""
    trace, name = current_trace(), name_of(function)
    if trace.trials:
        raise trace.trials.failure(trace.policy, f"it calls `{name}`, which only Python can run")
    given = list(nested((*arguments, *keywords.values())))
    is_cached = isinstance(getattr(function, "__self__", function), functools._lru_cache_wrapper)
    is_meant = is_meant or is_cached or is_left_to_host(function)
    require_no_users_code(name, given if is_meant else (function, given))
    for item in [*nested(function), *given]:
        _expose(item, name)
    arrays = [item for item in given if isinstance(item, Lendable)]
    trace.outside.exposure.is_verified = True
    why = why or trace.policy.reasons.get(getattr(function, "__code__", None), "")
    result = lending.call_lending(function, arguments, keywords, sample, arrays, name=name, may_keep=True, why=why)
    changed = Dead(
        f"this value was given to `{name}`, which may have changed it or kept it",
        "Give that call a copy if it only reads. If it makes a change, write that change out in Python.",
    )
    for container in given:
        if isinstance(container, list | dict | set):
            trace.heap.before_write(record := trace.heap.record(container))
            trace.heap.invalidate(record, changed)
    return result


def is_left_to_host(function: object) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__ in current_trace().policy.on_host


def _expose(item: object, name: str) -> None:
    trace = current_trace()
    before_change(item)
    require_not_followed(item)
    if isinstance(item, functools._lru_cache_wrapper) and item not in trace.policy.on_host:
        raise leave_to_host(item)
    if isinstance(item, list | dict | set | NAMESPACES) and (source := trace.heap.source_of(item)):
        raise leave_to_host(next(key for key, entry in trace.outside.brought.items() if entry[0] == source))
    if isinstance(item, Staged) and not isinstance(item, Lendable) and issubclass(item.real_type(), _WRITABLE):
        cause = f"`{name}` runs in Python, and what it does to records or times could not be followed"
        raise ConversionError(cause, "Give it single fields, the `.view('int64')` of times, or a `.tolist()`.")
    is_instance = is_users_class(type(item)) and not isinstance(item, tuple | enum.Enum | BaseException | type)
    # What a class that was made here closes over would be a copy.
    is_instance |= is_made_here(item) and not issubclass(item, tuple | enum.Enum | BaseException)  # type: ignore[arg-type]
    is_held_by_run = family_of(item).method(item, "__len__") is not None
    if is_instance or is_held_by_run or isinstance(item, NAMESPACES) or not family_of(item).may_reach_host:
        cause = f"`{name}` runs in Python, and what it does to a `{type(item).__name__}` could not be followed"
        raise ConversionError(cause, "Give it numbers, arrays and text, or call it outside the static function.")
    if is_foreign(item) and not isinstance(item, HostObject):
        trace.outside.exposure.changed_packages.add(package_of(type(item)))


def call_each(function: object, arguments: Arguments, keywords: Keywords) -> object:
    """As `call`, once for each option of the arguments."""
    return settle(lambda *items: call(function, items, keywords), *arguments)


def name_of(function: object) -> str:
    if isinstance(function, Staged):
        return "__call__"
    return getattr(function, "__name__", None) or type(function).__name__


def look(function: object, *arguments: object, like: object = OPAQUE) -> Any:
    """A call that changes none of its arguments, though its result may refer to them."""
    arrays = [item for item in nested(arguments) if isinstance(item, Lendable)] if like is OPAQUE else []
    name = name_of(function)
    return lending.call_lending(function, arguments, {}, like, arrays, name=name, may_keep=True, writes=False)


def ask(function: object, *arguments: object) -> Any:
    """A question about an object's type or identity, whose answer is a bool."""
    return call_on_host(function, arguments, {}, False, name=name_of(function), pure=True)


def index(item: object) -> ops.Index:
    return look(operator.index, item, like=0).value


def _filled(shape: tuple[int, ...], dtype: np.dtype, value: object) -> np.ndarray:
    (array := np.empty(shape, dtype))[...] = value
    return array


def as_array_like(value: object, part: np.ndarray) -> object:
    """What assigning an opaque object to `part` of an array puts there."""
    return look(_filled, part.shape, part.dtype, value, like=np.zeros((1,) * part.ndim, part.dtype))


def _unpacked(iterable: Iterable[object], count: int) -> tuple[object, ...]:
    items = tuple(item for _, item in zip(range(count + 1), iterable))
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def unpack(iterable: object, count: int) -> tuple[object, ...]:
    return call(_unpacked, (iterable, count), {}, (OPAQUE,) * count)


def _enter(manager: contextlib.AbstractContextManager[object]) -> object:
    if not hasattr(type(manager), "__enter__") or not hasattr(type(manager), "__exit__"):
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    return type(manager).__enter__(manager)


def _exit(manager: contextlib.AbstractContextManager[object], error: BaseException | None) -> bool:
    if error is None:
        type(manager).__exit__(manager, None, None, None)
        return False
    return bool(type(manager).__exit__(manager, type(error), error, error.__traceback__))


def enter(manager: object) -> object:
    return call(_enter, (manager,), {})


def exit(manager: object, error: object) -> object:
    """Whether the manager swallows the exception."""
    return call_on_host(_exit, (manager, error), {}, False, name="__exit__")


def while_handling(error: BaseException, function: Function, /, *arguments: object, **keywords: object) -> object:
    """For a function that asks Python for the exception that is being handled."""
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        return function(*arguments, **keywords)
