"""Chooses the way for a call of code that is not the user's: native, declared, traced on trial, or on the host."""

import collections.abc
import contextlib
import functools
import inspect
import itertools
import logging
import math
import sys
import time
import types
import warnings
from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, current_trace, foreign, traced
from to_static.boundary.declarations import Effects, effects_of, is_log, qualified_name
from to_static.boundary.trials import Trial
from to_static.ir import ConversionError
from to_static.numpy_api import python_math
from to_static.numpy_api.arguments.conversion import concrete, holds_staged
from to_static.numpy_api.declared import call_pure
from to_static.numpy_api.dispatch import call_numpy
from to_static.numpy_api.encoded.operands import names_the_present
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS
from to_static.python_api.language import attributes, containers, jitted, keyed, prelude, text, warning_filters
from to_static.python_api.library import (
    definitions,
    draws,
    iterators,
    reflection,
    scipy_objects,
    solvers,
    sources,
    wrappers,
)
from to_static.tensor.functions.operators import as_operator
from to_static.tracing import ends_trace, is_number, package_of, settle
from to_static.tracing.markers import Deferred, Function, Keywords, Thunk, type_of
from to_static.tracing.ownership import LIBRARIES, is_our_file
from to_static.tracing.signatures import signature_of
from to_static.values import iteration
from to_static.values.arrays.encoded import is_enabled
from to_static.values.containers.contents import backing_of
from to_static.values.containers.dict_views import View

# These pass stand-ins through untouched.
_DECORATORS = functools.wraps, functools.update_wrapper, contextlib.contextmanager
_STRUCTURAL = types.SimpleNamespace, object, object.__new__, *_DECORATORS
_CLOCK_NAMES = "time", "perf_counter", "monotonic", "process_time"
_CLOCKS = [getattr(time, name + suffix) for name in _CLOCK_NAMES for suffix in ("", "_ns")]
_TEXT_TO_TEXT = frozenset("format join strip lstrip rstrip upper lower title ljust rjust center zfill replace".split())
# These use up an iterator at once.
_CONSUMERS = "collections.", "statistics."
_READ_DEQUES_AS_LISTS = "numpy", "scipy", "math", "statistics"
_MAPPINGS = dict, collections.OrderedDict, collections.defaultdict
_ASK_FOR_THE_EXCEPTION = "logging.", "traceback.", "sys.exc"


def _is_among(function: object, functions: Iterable[object]) -> bool:
    """Not by `in`, which would run a callable object's own `==`."""
    return any(function is other for other in functions)


def _is_method_of_container(function: object) -> bool:
    is_counters = getattr(function, "__qualname__", "").startswith("Counter.") and package_of(function) == "collections"
    return is_counters or getattr(function, "__objclass__", None) in (list, set, *_MAPPINGS)


def _is_own_deque(item: object) -> bool:
    return isinstance(item, collections.deque) and backing_of(item) is not None


def call_library(function: Function, arguments: tuple[object, ...], keywords: Keywords, trace_into: Function) -> object:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) and (result := as_operator(function, arguments, keywords)) is not NotImplemented:
        return result
    if owner is None and arguments and _is_method_of_container(function):
        owner, arguments = arguments[0], arguments[1:]
    if isinstance(owner, list | tuple):
        return containers.call_method(owner, name, arguments, keywords)
    if isinstance(owner, dict | set | frozenset):
        return keyed.call_method(owner, name, arguments, keywords)
    if name == "fromkeys" and _is_among(owner, _MAPPINGS):
        return traced(prelude.from_keys, traced(owner), *arguments, **keywords)
    if qualified_name(function).partition(".")[0] in _READ_DEQUES_AS_LISTS:
        arguments = tuple(containers.to_list(x) if _is_own_deque(x) else x for x in arguments)
    if isinstance(owner, str) or getattr(function, "__objclass__", None) is str:
        return _string_method(name, *([] if owner is None else [owner]), *arguments, **keywords)
    if isinstance(owner, BaseException) and name in ("add_note", "with_traceback"):
        if name == "add_note":
            _add_note(owner, *arguments)
        return None if name == "add_note" else owner
    if draws.is_draw(function):
        if not issubclass(type_of(owner), np.random.Generator):
            wrappers.before_global_draw()
        return draws.call(function, arguments, keywords)
    if _is_among(function, _CLOCKS):
        return call_on_host(function, arguments, keywords, function(), name=name)
    if _is_among(function, [logging.getLogger]) and not holds_staged(arguments):
        outside, logger = current_trace().outside, function(*arguments, **keywords)
        return outside.bring(logger, outside.guards.constant(logger), "the logger")
    if (iterator := iterators.staged(function, arguments, keywords)) is not None:
        return iterator
    for module in (definitions, reflection, scipy_objects, warning_filters):
        if (result := module.call(function, arguments, keywords)) is not NotImplemented:
            return result
    is_opaque = foreign.holds_foreign((arguments, keywords))
    if inspect.isbuiltin(function) and function in python_math.FUNCTIONS and not is_opaque:
        if (result := jitted.of_math(function, arguments)) is not NotImplemented:
            return result
        if holds_staged(arguments):
            return settle(functools.partial(python_math.FUNCTIONS[function], **keywords), *arguments)
    if _is_among(function, _STRUCTURAL) or (qualified_name(function).startswith("itertools.") and not is_opaque):
        return _structural(function, arguments, keywords)
    if holds_staged(arguments) and isinstance(function, collections.abc.Hashable) and function in IMPLEMENTATIONS:
        return _result(call_numpy(function, *arguments, **keywords))
    if function is np.datetime64 and _is_fixed_date(arguments):
        return call_numpy(function, *arguments, **keywords)
    if (result := sources.call_inner(function, arguments, keywords)) is not NotImplemented:
        return result
    usual = functools.partial(_by_declaration, function, arguments, keywords, trace_into)
    result = solvers.call(function, arguments, keywords, usual)
    return usual() if result is NotImplemented else result


def _is_fixed_date(arguments: tuple[object, ...]) -> bool:
    is_opaque = any(isinstance(item, Deferred) for item in arguments) or foreign.holds_foreign(arguments)
    current_trace().has_encoded = True
    return is_enabled() and not is_opaque and not names_the_present(arguments)


def _by_declaration(
    function: Function, arguments: tuple[object, ...], keywords: Keywords, trace_into: Function
) -> object:
    trace, owner, name = current_trace(), getattr(function, "__self__", None), foreign.name_of(function)
    effects = Effects.OBSERVES if function is warnings.warn else effects_of(function, arguments, keywords)
    if isinstance(owner, collections.abc.Iterator | collections.abc.MutableSequence) and effects is Effects.PURE:
        effects = Effects.UNKNOWN if trace.heap.record(owner).birth == 0 else Effects.REFUSED
    if _raises_floating_point_warnings(function, arguments, keywords):
        raise ConversionError("compiled code reports no floating-point errors", "Test with `np.isfinite` instead.")
    if qualified_name(function).startswith(_CONSUMERS):
        lazy = iteration.Generator | iteration.Cursor | types.GeneratorType | View
        arguments = tuple(containers.to_list(x) if isinstance(x, lazy) else x for x in arguments)
    if effects is Effects.REFUSED:
        cause = f"`{name}` cannot be compiled"
        raise ConversionError(cause, "Call it outside the static function, and pass the result in.")
    if trace.failures.active and qualified_name(function).startswith(_ASK_FOR_THE_EXCEPTION):
        given = trace.failures.active[-1], *_from_users_line(function, arguments, keywords)
        return call_on_host(foreign.while_handling, given, keywords, OPAQUE, name=name)
    if effects is Effects.OBSERVES:
        gives_none = is_log(function) or function in (warnings.warn, time.sleep)
        callee = _warn if function is warnings.warn else function
        return call_on_host(callee, arguments, keywords, None if gives_none else OPAQUE, name=name)
    if effects is Effects.UNKNOWN:
        if _may_be_traced(function, (arguments, keywords)):
            return _on_trial(function, lambda: trace_into(function, *arguments, **keywords))
        return foreign.call_each(function, arguments, keywords)
    if function is math.fsum and arguments:
        arguments = (containers.to_list(arguments[0]),)
    if effects is Effects.PURE and qualified_name(function).partition(".")[0] in LIBRARIES:
        return _result(call_numpy(function, *arguments, **keywords))
    return _result(settle(lambda *items: call_pure(function, items, keywords, effects is Effects.DRAWS), *arguments))


def _raises_floating_point_warnings(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> bool:
    if not _is_among(function, (warnings.simplefilter, warnings.filterwarnings, warnings.catch_warnings)):
        return False
    given = signature_of(function).bind(*arguments, **keywords).arguments
    return concrete(given.get("action")) == "error" and issubclass(RuntimeWarning, given.get("category", Warning))


def _from_users_line(function: object, arguments: tuple[object, ...], keywords: dict[str, Any]) -> tuple[object, ...]:
    """A log record must not name the frame that sets the exception up."""
    if is_log(function):
        keywords["stacklevel"] = keywords.get("stacklevel", 1) + 1
    return function, *arguments


def _warn(
    message: str | Warning, category: type[Warning] | None = None, stacklevel: int = 1, *rest: Any, **keywords: Any
) -> None:
    """Frames of ours do not count towards `stacklevel`."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and stacklevel > 0:
        frame, level = frame.f_back, level + 1
        stacklevel -= not is_our_file(frame.f_code.co_filename)
    warnings.warn(message, category, max(level, 2), *rest, **keywords)


def _may_be_traced(function: object, given: object) -> TypeGuard[types.FunctionType]:
    if not isinstance(function, types.FunctionType) or function.__closure__ or foreign.holds_foreign(given):
        return False
    code = function.__code__
    is_plain = not code.co_flags & inspect.CO_GENERATOR and not code.co_filename.startswith("<")
    return is_plain and code not in current_trace().policy.on_host


def _on_trial(function: types.FunctionType, trace_it: Thunk) -> object:
    """The trial fails if the function needs the host or its module's state. It is then called on the host whole."""
    trials = (trace := current_trace()).trials
    trials.append(Trial(frozenset([function.__code__])))
    try:
        return trace_it()
    except Exception as error:
        if ends_trace(error):
            raise trials.failure(trace.policy, "its source does not compile") from None
        raise
    finally:
        trials.pop()


def _add_note(error: BaseException, note: object) -> None:
    notes = containers.to_list(vars(error).get("__notes__", ()))
    containers.extend(notes, [note])
    attributes.set_plain(error, "__notes__", notes)


def _result(item: object) -> object:
    if isinstance(item, list | dict | set | collections.abc.Iterator):
        current_trace().heap.born(item)
    return item


def _string_method(name: str, owner: object, /, *arguments: object, **keywords: object) -> object:
    is_late = name not in _TEXT_TO_TEXT and any(isinstance(item, Deferred) for item in (owner, *arguments))
    if is_late or foreign.holds_foreign((owner, arguments, keywords)):
        return call_on_host(getattr(str, name), (owner, *arguments), keywords, OPAQUE, name=name)
    if name == "join":
        arguments = (containers.to_list(*arguments),)
    if name in _TEXT_TO_TEXT:
        return text.now_or_later(str, getattr(str, name), owner, *arguments, **keywords)
    return _result(getattr(concrete(owner, "this text"), name)(*concrete(arguments), **concrete(keywords)))


def _structural(function: Function, arguments: tuple[object, ...], keywords: Keywords) -> object:
    def passed(item: object) -> object:
        if callable(item):
            return functools.partial(traced, item)
        is_iterable = isinstance(item, collections.abc.Iterable | iteration.StagedRange) and not is_number(item)
        return iteration.iterate(item) if is_iterable and function.__name__ != "repeat" else item

    if function is itertools.islice:
        arguments = (*arguments[:1], *concrete(arguments[1:], "this bound"))
    if not _is_among(function, _STRUCTURAL):
        arguments, keywords = tuple(map(passed, arguments)), {name: passed(item) for name, item in keywords.items()}
    return current_trace().heap.new(function(*arguments, **keywords))
