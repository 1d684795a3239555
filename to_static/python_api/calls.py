"""Every call in traced code. Users' functions are rewritten on demand, and run as part of the same trace."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import sys
import traceback
import types
from typing import Any

import numpy as np

from to_static import rewrite
from to_static.autograd import tape
from to_static.boundary import OPAQUE, call_on_host, classes, current_trace, foreign
from to_static.ir import ConversionError, Location
from to_static.numpy_api.arguments.conversion import holds_staged
from to_static.python_api import packages, unrewritten
from to_static.python_api.language import attributes, generators, machines, prelude, recursion
from to_static.python_api.language.managers import GeneratorManager
from to_static.python_api.library import builtin_functions, caches, cupy_calls, sources, ways, wrappers
from to_static.tracing import ownership, settle
from to_static.tracing.markers import Choice, Function, HostObject, Keywords, Staged, type_of
from to_static.tracing.ownership import Inlined, is_our_file, is_users_class, is_users_function
from to_static.tracing.signatures import signature_of
from to_static.values.containers.families import require_followed
from to_static.values.objects_in_pools import instance_row

_CONTEXT_HELPER = contextlib.contextmanager(lambda: None).__code__  # type: ignore[arg-type,misc,return-value]
_IN_MANAGER = contextlib.ContextDecorator()(abs).__code__  # type: ignore[attr-defined]
_CACHED = functools._lru_cache_wrapper
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def call(function: object, /, *arguments: object, **keywords: object) -> Any:
    if type(function) is cupy_calls.Examined:
        function = function.function
    elif "cupy" in sys.modules and (result := cupy_calls.call(function, arguments, keywords)) is not NotImplemented:
        return result
    if isinstance(function, types.FunctionType):
        if rewrite.is_rewritten(function.__code__) or is_users_function(function):
            if foreign.is_left_to_host(function):
                return foreign.call_each(function, arguments, keywords)
            return trace_into(function, *arguments, **keywords)
        if is_our_file(function.__code__.co_filename):
            return _call_ours(function, arguments, keywords)
        if function.__code__ is _CONTEXT_HELPER:
            if is_users_function(function.__wrapped__):  # type: ignore[attr-defined]
                return _generator_manager(_wrapped_by(function), arguments, keywords)
        if function.__code__ is _IN_MANAGER and (manager := _decorating_manager(function)) is not None:
            inner = current_trace().outside.attribute(function, "__wrapped__").read()
            return call(prelude.call_within, manager, inner, arguments, keywords)
    elif isinstance(function, types.MethodType):
        inner = function.__func__
        is_traced = isinstance(inner, Inlined) or is_users_function(inner)
        is_traced |= getattr(inner, "__code__", None) in (_CONTEXT_HELPER, _IN_MANAGER) or isinstance(inner, _CACHED)
        owner = function.__self__
        is_traced |= ownership.is_numerical_source(inner) and sources.is_followed(owner)
        if is_traced or (isinstance(inner, types.FunctionType) and is_our_file(inner.__code__.co_filename)):
            return call(inner, function.__self__, *arguments, **keywords)
        if isinstance(function.__self__, tuple) or function.__name__ == "_make":
            return function(*arguments, **keywords)
    elif isinstance(function, functools.partial):
        return call(function.func, *_filled(function.args, arguments), **{**function.keywords, **keywords})
    elif isinstance(function, tape.GradMode) or function is sys.modules["to_static.tensor"]:
        return function(*arguments, **keywords)  # type: ignore[operator]
    elif isinstance(function, Inlined):
        return function.inline(*arguments, **keywords)
    elif isinstance(function, GeneratorManager) or _is_users_decorator(function):
        return call(prelude.decorated_by, function, *arguments, **keywords)
    elif isinstance(function, HostObject):
        return foreign.call_each(function, arguments, keywords)
    elif isinstance(function, Choice):
        return settle(lambda option: call(option, *arguments, **keywords), function)
    elif isinstance(function, Staged) or not callable(function):
        raise TypeError(f"'{type_of(function).__name__}' object is not callable")
    elif (result := wrappers.call(function, arguments, keywords)) is not NotImplemented:
        return result
    elif (method := classes.special_method(function, "__call__")) is not None:
        return method(*arguments, **keywords)
    elif isinstance(function, _CACHED):
        if ownership.is_numerical_source(function.__wrapped__) and not holds_staged((arguments, keywords)):
            return caches.remembered(function, arguments, keywords)
        return settle(lambda *items: caches.call_cached(function, items, keywords, call), *arguments)
    elif isinstance(function, types.MethodWrapperType):
        unbound = getattr(function.__objclass__, function.__name__)
        if unbound in builtin_functions.REPLACEMENTS:
            return call(unbound, function.__self__, *arguments)
        is_container = isinstance(function.__self__, list | dict | set)
        if function.__name__ == "__init__" and not is_container and not attributes.is_outside(function.__self__):
            return function(*arguments, **keywords)
    if (replacement := builtin_functions.replacement_for(function, arguments, keywords)) is not None:
        return replacement(*arguments, **keywords)
    if isinstance(function, type):
        if issubclass(function, BaseException) and not is_users_function(function.__init__):
            return _library_exception(function, arguments, keywords)
        managers = contextlib.nullcontext, contextlib.suppress, np.errstate
        if ownership.is_untraced_class(function) or function in managers:
            return function(*arguments, **keywords)
        if _is_plain_named_tuple(function) or (not keywords and _looks_up_a_member(function, *arguments)):
            return function(*arguments, **keywords)
        if is_users_class(function) and not issubclass(function, enum.Enum):
            make = functools.partial(_instantiate, function, arguments, keywords)
            is_librarys = ownership.is_followed_class(function)
            return sources.with_class(function, make, (arguments, keywords)) if is_librarys else make()
    return ways.call_library(function, arguments, keywords, trace_into)


def _is_plain_named_tuple(cls: Any) -> bool:
    is_generated = inspect.isfunction(cls.__new__) and ownership.module_of(cls.__new__).startswith("namedtuple_")
    return is_generated and cls.__init__ is tuple.__init__ and not is_users_class(cls)


def _looks_up_a_member(cls: Any, *given: object) -> bool:
    is_known = issubclass(cls, enum.Enum) and len(given) == 1 and isinstance(given[0], str | int | enum.Enum)
    return is_known and not is_users_function(cls._missing_.__func__)


def _wrapped_by(function: Any) -> types.FunctionType:
    if rewrite.is_rewritten(function.__wrapped__.__code__):
        return function.__wrapped__
    return current_trace().outside.attribute(function, "__wrapped__").read()


def _generator_manager(
    generator: types.FunctionType, arguments: tuple[object, ...], keywords: Keywords
) -> GeneratorManager:
    def suspended() -> object:
        return contextlib._GeneratorContextManager(functools.partial(call, generator), arguments, keywords)

    def push(body: Function) -> object:
        return trace_into(generator, *arguments, **keywords, **{rewrite.RECEIVER: body})

    return GeneratorManager(suspended, push if rewrite.can_be_pushed(generator) else None)


def _is_users_decorator(item: object) -> bool:
    """Whether this is a context manager of the user's that decorates in `contextlib`'s own way."""
    base: Any = contextlib.ContextDecorator
    if not isinstance(item, base) or not is_users_class(type(item)):
        return False
    return all(getattr(type(item), name) is getattr(base, name) for name in ("__call__", "_recreate_cm"))


def _decorating_manager(function: Any) -> object:
    """The manager that `contextlib`'s wrapper enters around each call, if it is the user's. Otherwise None."""
    outside, cell = current_trace().outside, function.__closure__[_IN_MANAGER.co_freevars.index("self")]
    manager = cell.cell_contents
    if isinstance(manager, contextlib._GeneratorContextManager) and is_users_function(getattr(manager, "func", None)):
        return _generator_manager(*(outside.attribute(manager, name).read() for name in ("func", "args", "kwds")))
    return outside.attribute(cell, "cell_contents").read() if _is_users_decorator(manager) else None


def _library_exception(cls: type[BaseException], arguments: tuple[object, ...], keywords: Keywords) -> object:
    """A constructor written in C only stores what it is given, except for those that pick or check by value."""
    is_choosy = inspect.isfunction(cls.__init__) or issubclass(cls, UnicodeError)
    is_choosy |= cls is OSError and len(arguments) > 1
    if issubclass(cls, BaseExceptionGroup) or (is_choosy and holds_staged((arguments, keywords))):
        return call_on_host(cls, arguments, keywords, OPAQUE, name=cls.__name__, pure=True)
    return current_trace().heap.new(cls(*arguments, **keywords))


def _call_ours(function: types.FunctionType, arguments: tuple[object, ...], keywords: Keywords) -> object:
    if ownership.role_of(ownership.module_of(function)) is ownership.Role.TRACER:
        return function(*arguments, **keywords)
    return settle(functools.partial(function, **keywords), *arguments, depth=1)


def trace_into(function: types.FunctionType, /, *arguments: object, **keywords: object) -> object:
    trace, code = current_trace(), function.__code__
    if code.co_flags & _ASYNC:
        raise ConversionError("`async` functions cannot be compiled", "Compile the synchronous part on its own.")
    if not (rewrite.is_rewritten(code) or is_our_file(code.co_filename) or ownership.is_numerical_source(function)):
        trace.outside.guard_code(function)
    trace.outside.may_defer_list = False
    with packages.entering(function, arguments, keywords):
        prepared = _prepared(
            function, next((name for name in (rewrite.RECEIVER, rewrite.CONSUMER) if name in keywords), "")
        )
        if inspect.isgeneratorfunction(prepared) and machines.is_wanted(function):
            return machines.machine_of(function, prepared, arguments, keywords)
        result = trace.part(recursion.Calls).make(function, prepared, arguments, keywords)
    if isinstance(result, types.GeneratorType):
        trace.heap.born(result)
        if code.co_flags & inspect.CO_GENERATOR:
            generators.note_generator(function, result, arguments, keywords)
    return result


def _prepared(function: types.FunctionType, pushed_to: str) -> Function:
    if rewrite.is_rewritten(function.__code__):
        return function
    trace = current_trace()
    try:
        converted = rewrite.convert(function, trace.operators, pushed_to)
    except rewrite.SourceUnavailable as reason:
        converted = unrewritten.prepare(function, str(reason))
    except RecursionError as error:
        if 2 * len(list(traceback.walk_tb(error.__traceback__))) < sys.getrecursionlimit():
            raise  # Its callers took most of the stack.
        code = function.__code__
        raise ConversionError(
            f"the statements or expressions of `{code.co_name}` nest too deeply to be compiled",
            "Replace a long `elif` chain with a table, and split a long expression.",
            Location(code.co_filename, code.co_firstlineno, code.co_name),
        ) from None
    if not is_our_file(function.__code__.co_filename):
        for name in ("__defaults__", "__kwdefaults__"):
            defaults = getattr(function, name)
            if defaults and not (ownership.is_numerical_source(function) and _are_constant(defaults)):
                setattr(converted, name, trace.outside.attribute(function, name).read())
    return unrewritten.guarded(converted) if converted.__code__ is function.__code__ else converted


def _are_constant(defaults: object) -> bool:
    return not any(isinstance(item, list | dict | set | np.ndarray) for item in list(foreign.nested(defaults))[1:])


def _instantiate(cls: Any, arguments: tuple[object, ...], keywords: Keywords) -> object:
    if cls in current_trace().policy.on_host:
        return foreign.call_each(cls, arguments, keywords)
    if (hook := classes.special_method(cls, "__call__")) is not None:
        return hook(*arguments, **keywords)
    if is_users_function(cls.__new__) or ownership.is_numerical_source(cls.__new__):
        instance = call(attributes.get(cls, "__new__"), cls, *arguments, **keywords)
        if isinstance(instance, Choice) or not isinstance(instance, cls) or cls.__init__ is object.__init__:
            return settle(functools.partial(_initialized, cls, arguments, keywords), instance)
    elif issubclass(cls, tuple):
        return cls(*arguments, **keywords)
    elif issubclass(cls, BaseException):
        instance = cls.__new__(cls, *arguments, **keywords)
    elif cls.__new__ is object.__new__:
        instance = object.__new__(cls)
    elif issubclass(cls, list | dict | set):
        require_followed(cls)
        instance = cls.__new__(cls)
    else:
        cause = f"`{cls.__name__}` extends a built-in type, which cannot be compiled"
        raise ConversionError(cause, "Hold one as a field instead.")
    row, is_whole = instance_row(current_trace().heap.new(instance)), False
    try:
        _initialize(cls, instance, arguments, keywords)
        is_whole = True
    finally:
        if row is not None:
            row.finish(is_whole)
    return instance


def _initialize(cls: Any, instance: object, arguments: tuple[object, ...], keywords: Keywords) -> None:
    if dataclasses.is_dataclass(cls) and cls.__init__.__code__.co_filename == "<string>":  # type: ignore[misc]
        _initialize_dataclass(instance, arguments, keywords)
    elif cls.__init__ is object.__init__:
        if arguments or keywords:
            raise TypeError(f"{cls.__name__}() takes no arguments")
    elif isinstance(instance, cls):
        call(attributes.get(instance, "__init__"), *arguments, **keywords)


def _initialized(cls: type, arguments: tuple[object, ...], keywords: Keywords, made: object) -> object:
    """`__new__` may give any object, and has taken the arguments that `object.__init__` would refuse."""
    if cls in type(made).__mro__ and type(made).__init__ is not object.__init__:
        call(attributes.get(made, "__init__"), *arguments, **keywords)
    return made


def _filled(fixed: tuple[object, ...], given: tuple[object, ...]) -> list[object]:
    """A partial's arguments. Since Python 3.14 it may leave gaps, which the first of those given fill."""
    gap, rest = getattr(functools, "Placeholder", _filled), iter(given)
    if (gaps := sum(item is gap for item in fixed)) > len(given):
        raise TypeError(f"missing positional arguments in 'partial' call; expected at least {gaps}, got {len(given)}")
    return [*(next(rest) if item is gap else item for item in fixed), *rest]


def _initialize_dataclass(instance: Any, arguments: tuple[object, ...], keywords: Keywords) -> None:
    """What the generated `__init__` does, which has no source to rewrite."""
    cls, outside = type(instance), current_trace().outside
    signature = signature_of(cls.__init__)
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
