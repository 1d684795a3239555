"""Traces the Python source of NumPy and SciPy, from the user's installation, where we have nothing of our own."""

import functools
import traceback
import types
from collections.abc import Hashable
from typing import Any

from to_static.autograd import tape
from to_static.boundary import classes, current_trace, foreign, traced
from to_static.boundary.declarations import is_public
from to_static.boundary.host import source_site
from to_static.boundary.trials import Trial
from to_static.ir import ConversionError, place_name
from to_static.numpy_api.dispatch import accepts
from to_static.python_api.language import exceptions
from to_static.python_api.library import cores, trajectories
from to_static.tracing import Arguments, Keywords, Thunk, ends_trace
from to_static.tracing.markers import TooLarge, Unreachable
from to_static.tracing.ownership import is_followed_class, is_numerical_source, is_users_class, module_of
from to_static.tracing.tracebacks import user_locations
from to_static.values import WrappedArray
from to_static.values.arrays.encoded import Encoded


def source_of(function: object) -> types.FunctionType | None:
    """The function itself, or what NumPy's dispatcher stands before, if that is NumPy's or SciPy's Python."""
    inner = getattr(function, "_implementation", None) if type(function).__module__ == "numpy" else function
    return inner if is_numerical_source(inner) else None


def _has_rules_of_its_own(item: object) -> bool:
    return isinstance(item, WrappedArray | Encoded) or classes.special_method(item, "__array_function__") is not None


def _class_of(owner: object) -> type:
    return owner if isinstance(owner, type) else type(owner)


def is_followed(owner: object) -> bool:
    """Whether the methods that this instance or class has from NumPy or SciPy are traced."""
    return is_users_class(cls := _class_of(owner)) and any(map(is_followed_class, cls.__mro__))


def _by_twin(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    name = getattr(function, "__name__", "")
    name = name if type(function).__name__ == "fortran" else f"{getattr(function, '__module__', '')}.{name}"
    if (twin := cores.TWINS.get(name)) is None or not accepts(twin, len(arguments), *keywords):
        return NotImplemented
    return traced(twin, *arguments, **keywords)


def call_inner(function: object, arguments: Arguments, keywords: Keywords) -> object:
    """For a method of a class that is followed, or a private helper of what is on trial. Otherwise NotImplemented."""
    trace = current_trace()
    if trace.trials and trace.trials[-1].is_numerical:
        if (result := _by_twin(function, arguments, keywords)) is not NotImplemented:
            return result
    if (source := source_of(function)) is None:
        return NotImplemented

    def trace_it() -> object:
        run = functools.partial(trace.operators.trace_into, source, *arguments, **keywords)
        return trajectories.call(source.__qualname__, arguments, run)

    if arguments and is_followed(arguments[0]) and (not is_public(function) or "." in source.__qualname__):
        return with_class(_class_of(arguments[0]), trace_it, (arguments, keywords))
    if source.__name__ == "aslinearoperator" and not foreign.holds_foreign(arguments):
        return call_public(function, arguments, keywords)  # Made of constants, its result would be opaque.
    is_helper = trace.trials and trace.trials[-1].is_numerical and not is_public(function)
    return trace_it() if is_helper else NotImplemented


def call_public(function: object, arguments: Arguments, keywords: Keywords) -> object:
    """NotImplemented if it has no source, or has failed at this place."""
    trace, everything = current_trace(), (arguments, keywords)
    if (source := source_of(function)) is None or not trace.policy.enters_libraries:
        return NotImplemented
    key = source_site(foreign.name_of(function))
    if key in trace.policy.on_host or foreign.holds_foreign(everything):
        return NotImplemented
    if any(map(_has_rules_of_its_own, foreign.nested(everything))) or _is_being_traced(source, key):
        return NotImplemented

    def trace_it() -> object:
        result = _by_twin(function, arguments, keywords)
        return trace.operators.trace_into(source, *arguments, **keywords) if result is NotImplemented else result

    return _on_trial({key}, trace_it, everything)


def _is_being_traced(source: types.FunctionType, key: Hashable) -> bool:
    """NumPy's functions call the methods of arrays, which we turn back into those functions."""
    is_numpys = module_of(source).startswith("numpy.")
    return is_numpys and sum(key in trial.keys for trial in current_trace().trials) > 1


def with_class(cls: type, trace_it: Thunk, given: object) -> object:
    """For the constructor or a method. An instance that a trace has made cannot be handed to Python."""
    if (trials := current_trace().trials) and trials[-1].is_numerical and not is_public(cls):
        return trace_it()
    return _on_trial({next(filter(is_followed_class, cls.__mro__))}, trace_it, given, is_object=True)


def _on_trial(keys: set[Hashable], trace_it: Thunk, given: object, is_object: bool = False) -> Any:
    trace = current_trace()
    trials, is_needed = trace.trials, foreign.holds_users_code(given) or tape.mode.follows_arrays
    is_needed |= bool(trials) and trials[-1].allows_calls
    trials.append(Trial(frozenset(keys), True, is_needed or is_object))
    trace.has_entered_library = True
    try:
        return trace_it()
    except TooLarge:
        raise trials.failure(trace.policy, "its source comes to too many operations") from None
    except ConversionError as error:
        if not is_needed:
            raise trials.failure(trace.policy, _reason(error)) from None
        # First, the trace may yet do with less left to run time.
        trace.policy.reasons.update(dict.fromkeys(keys, _reason(error)))
        if not (inner := vars(error).get("in_package")) or inner <= trace.policy.on_host:
            vars(error)["in_package"] = keys
        raise
    except (Exception, Unreachable) as error:
        # Only the library can say for sure that it always raises.
        is_meant = isinstance(error, Unreachable) or _is_by_statement(error)
        is_believed = is_object or (is_meant and (is_needed or len(trials) > 1))
        if not is_believed or (isinstance(error, Exception) and ends_trace(error)):
            raise trials.failure(trace.policy, _reason(error)) from None
        raise
    finally:
        trials.pop()


def _is_by_statement(error: BaseException) -> bool:
    """Whether traced code said `raise`, as against tripping over a stand-in."""
    return any(frame.f_code is exceptions.raise_.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def _reason(error: BaseException) -> str:
    where = next((f" at {place_name(*at[:2], is_short=True)}" for at in user_locations(error.__traceback__)[::-1]), "")
    cause = error.cause if isinstance(error, ConversionError) else f"tracing raised {type(error).__name__}"
    return f"its source does not compile{where}: {cause}"
