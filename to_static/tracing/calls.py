"""Every call in traced code. Users' functions are rewritten on demand, and run as part of the same trace."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import inspect
import types
from typing import Any

from to_static import rewrite
from to_static.autograd import tape
from to_static.ir import ConversionError
from to_static.tracing import attributes, builtin_functions, library, protocols, text, unrewritten
from to_static.tracing.branches import settle
from to_static.tracing.markers import Choice, NeedsConcrete, Staged
from to_static.tracing.standins import type_of
from to_static.tracing.trace import current_trace, is_our_file

# How deep one function may call itself under run-time conditions.
MAX_STAGED_RECURSION = 12
_CONTEXT_HELPER = contextlib.contextmanager(lambda: None).__code__  # type: ignore[arg-type,misc,return-value]
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Inlined:
    """A callable of ours that takes part in the trace around it."""

    def inline(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError


def call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(function, types.FunctionType):
        if rewrite.is_rewritten(function.__code__) or protocols.is_users_function(function):
            return call_rewritten(function, *arguments, **keywords)
        if is_our_file(function.__code__.co_filename):
            return _call_ours(function, arguments, keywords)
        if function.__code__ is _CONTEXT_HELPER:
            generator = functools.partial(call, function.__wrapped__)  # type: ignore[attr-defined]
            return contextlib._GeneratorContextManager(generator, arguments, keywords)
    elif isinstance(function, types.MethodType):
        inner = function.__func__
        is_traced = isinstance(inner, Inlined) or protocols.is_users_function(inner)
        is_traced |= getattr(inner, "__code__", None) is _CONTEXT_HELPER
        if is_traced or (isinstance(inner, types.FunctionType) and is_our_file(inner.__code__.co_filename)):
            return call(inner, function.__self__, *arguments, **keywords)
        if isinstance(function.__self__, tuple) or function.__name__ == "_make":
            return function(*arguments, **keywords)
    elif isinstance(function, functools.partial):
        return call(function.func, *function.args, *arguments, **{**function.keywords, **keywords})
    elif isinstance(function, tape.GradMode):
        return function(*arguments, **keywords)  # type: ignore[operator]
    elif isinstance(function, Inlined):
        return function.inline(*arguments, **keywords)
    elif isinstance(function, Choice):
        return settle(lambda option: call(option, *arguments, **keywords), function)
    elif isinstance(function, Staged) or not callable(function):
        raise TypeError(f"'{type_of(function).__name__}' object is not callable")
    elif (method := protocols.special_method(function, "__call__")) is not None:
        return method(*arguments, **keywords)
    elif isinstance(function, functools._lru_cache_wrapper):
        return call(function.__wrapped__, *arguments, **keywords)
    elif isinstance(function, types.MethodWrapperType):
        unbound = getattr(function.__objclass__, function.__name__)
        if unbound in builtin_functions.REPLACEMENTS:
            return call(unbound, function.__self__, *arguments)
        if function.__name__ == "__init__" and not attributes.is_outside(function.__self__):
            return function(*arguments, **keywords)
    if function in builtin_functions.REPLACEMENTS:
        return builtin_functions.REPLACEMENTS[function](*arguments, **keywords)
    if isinstance(function, type):
        if issubclass(function, BaseException):
            return text.now_or_later(function, function, *arguments, **keywords)
        if protocols.is_untraced_class(function) or function in (
            contextlib.nullcontext,
            contextlib.suppress,
        ):
            return function(*arguments, **keywords)
        if protocols.is_users_class(function) and not issubclass(function, enum.Enum):
            return _instantiate(function, arguments, keywords)
    return library.call_library(function, arguments, keywords)


def _call_ours(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if function.__globals__["__name__"].startswith("to_static.tracing"):
        return function(*arguments, **keywords)
    return settle(functools.partial(function, **keywords), *arguments, depth=1)


def call_rewritten(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Trace into a function even if it is one of ours, as the prelude is."""
    if not isinstance(function, types.FunctionType) or not (
        protocols.is_users_function(function) or function.__module__ == "to_static.tracing.prelude"
    ):
        return call(function, *arguments, **keywords)
    trace, code = current_trace(), function.__code__
    if code.co_flags & _ASYNC:
        raise ConversionError("`async` functions cannot be compiled", "Compile the synchronous part on its own.")
    depth = sum(region.staged for region in trace.journal.regions)
    if len({level for caller, level in trace.calls if caller is code}) > MAX_STAGED_RECURSION:
        raise NeedsConcrete("the depth of this recursion", None, "Write it as a `while` loop, with a list for a stack.")
    trace.calls.append((code, depth))
    trace.outside.may_defer_list = False
    try:
        result = _prepared(function)(*arguments, **keywords)
    finally:
        trace.calls.pop()
    if isinstance(result, types.GeneratorType):
        trace.heap.born(result)
    return result


def _prepared(function: types.FunctionType) -> Any:
    from to_static.tracing import operators  # The operators are built on `call`.

    if rewrite.is_rewritten(function.__code__):
        return function
    trace = current_trace()
    try:
        converted = rewrite.convert(function, operators)
    except rewrite.SourceUnavailable as reason:
        converted = unrewritten.prepare(function, str(reason))
    if not is_our_file(function.__code__.co_filename):
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                setattr(converted, name, trace.outside.attribute(function, name).read())
    return unrewritten.guarded(converted) if converted.__code__ is function.__code__ else converted


def _instantiate(cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if (hook := protocols.special_method(cls, "__call__")) is not None:
        return hook(*arguments, **keywords)
    if protocols.is_users_function(cls.__new__):
        instance = call(cls.__new__, cls, *arguments, **keywords)
    elif issubclass(cls, tuple):
        return cls(*arguments, **keywords)
    elif cls.__new__ is object.__new__:
        instance = object.__new__(cls)
    else:
        raise ConversionError(
            f"`{cls.__name__}` extends a built-in type, which cannot be compiled",
            "Hold one as a field instead.",
        )
    current_trace().heap.born(instance)
    if dataclasses.is_dataclass(cls) and cls.__init__.__code__.co_filename == "<string>":  # type: ignore[misc]
        _initialize_dataclass(instance, arguments, keywords)
    elif cls.__init__ is object.__init__:
        if arguments or keywords:
            raise TypeError(f"{cls.__name__}() takes no arguments")
    elif isinstance(instance, cls):
        call(attributes.get(instance, "__init__"), *arguments, **keywords)
    return instance


def _initialize_dataclass(instance: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """What the generated `__init__` does, which has no source to rewrite."""
    cls, outside = type(instance), current_trace().outside
    signature = inspect.signature(cls.__init__)
    given = dict(signature.bind(instance, *arguments, **keywords).arguments)
    for field in dataclasses.fields(cls):
        if field.name in given:
            attributes.set_plain(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            attributes.set_plain(instance, field.name, call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            attributes.set_plain(instance, field.name, outside.attribute(field, "default").read())
    if hasattr(cls, "__post_init__"):
        stored = {field.name for field in dataclasses.fields(cls)}
        extra = [p for p in list(signature.parameters.values())[1:] if p.name not in stored]
        call(attributes.get(instance, "__post_init__"), *(given.get(p.name, p.default) for p in extra))
