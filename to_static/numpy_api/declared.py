"""Calls a declared library function that we do not implement: while tracing, or from the compiled program."""

import contextlib
import copy
import inspect
import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from to_static.boundary import call_lending, current_trace, foreign
from to_static.boundary.classes import UNCHANGING
from to_static.boundary.declarations import is_public, qualified_name, written_arguments
from to_static.boundary.host import call_on_host, call_site
from to_static.boundary.results import OPAQUE, has_form, is_report
from to_static.ir import Constant, ConversionError
from to_static.numpy_api import encoded_results
from to_static.numpy_api.arguments import examples
from to_static.numpy_api.arguments.conversion import concrete, holds_staged, lifted
from to_static.numpy_api.arguments.layout import laid_out
from to_static.tracing import StagedScalar, family_of, ir_value_of, markers, parts_of
from to_static.tracing.markers import Arguments, Deferred, Function, HostObject, Keywords, NeedsConcrete, type_of
from to_static.tracing.ownership import is_followed_class
from to_static.values import StagedArray, WrappedArray, read_only
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers import lists
from to_static.values.containers.items import element_at, items_of

Call = tuple[Arguments, Keywords]


def mapped(function: Callable[[Any], Any], item: object) -> Any:
    if isinstance(item, list | tuple | dict | slice) and items_of(item) is None and (parts := parts_of(item)):
        return parts[0].build([mapped(function, child) for child in parts[1]])
    return function(item)


def _leaves(item: object) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, item)
    return found


def call_pure(function: Function, arguments: Arguments, keywords: Keywords, draws: bool = False) -> Any:
    """Call a declared function: now if all is known and nothing is written, and from the compiled program if not."""
    name, trace = foreign.name_of(function), current_trace()
    everything, owner = (arguments, keywords), getattr(function, "__self__", None)
    is_known = not holds_staged(everything) or _is_concrete(everything)
    if not draws and (not is_known or foreign.holds_users_code(everything) or _holds_followed(everything)):
        if (result := trace.operators.call_source(function, arguments, keywords)) is not NotImplemented:
            return result
    _require_declared(function)
    if foreign.holds_users_code(everything) and qualified_name(function).startswith(("scipy.", "numpy.")):
        if trace.trials and not trace.trials[-1].allows_calls:
            raise trace.trials.failure(trace.policy, f"it calls `{name}`, which only Python can run")
        return trace.operators.call_routine(function, arguments, keywords, draws)
    foreign.require_not_followed(everything)
    foreign.require_no_users_code(name, everything)
    targets = list(foreign.nested(written_arguments(function, arguments, keywords)))
    written = [x for x in targets if isinstance(x, StagedArray)]
    if any(isinstance(x, Encoded) and x.is_mutable for x in targets):
        raise ConversionError(f"`{name}` cannot write to records or times", "Assign to the array by index instead.")
    is_foreign = foreign.holds_foreign((everything, owner, function))
    failure = None
    if not (draws or written or is_foreign or call_site(name) in trace.policy.on_host):
        try:
            known = concrete(everything)
        except NeedsConcrete as error:
            failure = error
        else:
            with contextlib.suppress(_MustRunLater), streams_kept(function):
                return _folded(function, known, _leaves(everything))
            draws = True
    is_pure = not (draws or is_foreign)
    found = None if call_site(name) in trace.policy.on_host else _sampled(function, everything, written)
    is_text = found is not None and isinstance(found[1], str)
    if trace.trials and trace.trials[-1].is_numerical and not (is_text or (found and trace.trials[-1].allows_calls)):
        raise trace.trials.failure(trace.policy, f"it calls `{name}`, which only Python can run")
    if found is None:
        if failure is not None:
            # With less left to run time, the call may yet be folded.
            raise markers.LeftToHost(f"each argument of `{name}`", failure.value, call_site(name))
        arrays = written or [leaf for leaf in _leaves(everything) if isinstance(leaf, StagedArray)]
        takes_encoded = any(isinstance(leaf, Encoded) and leaf.is_mutable for leaf in _leaves(everything))
        has_state = hasattr(owner, "__dict__") and not (takes_encoded and inspect.ismodule(owner))
        if foreign.holds_foreign((owner, function)) or has_state:
            return foreign.call(function, arguments, keywords)
        writes = bool(written)
        if takes_encoded:
            function = encoded_results.without_views(function, name)
        return call_lending(function, *everything, OPAQUE, arrays, name=name, may_keep=not writes, writes=writes)
    samples, sample = found
    encoded_results.require_no_view(name, sample, _leaves(samples))
    if encoded_results.are_encoded(sample) and not written:
        return encoded_results.call(function, arguments, keywords, sample, name=name, pure=is_pure)
    if isinstance(sample, str) and is_pure:
        if not trace.policy.stands_alone:
            call_on_host(function, arguments, keywords, name=name, pure=True)  # For its exception, if it has one.
        return Deferred(str, lambda *a: function(*a[0], **a[1]), frozen(everything))
    form = OPAQUE if isinstance(sample, str) else tuple(sample) if type(sample) is list else sample
    since = trace.journal.now()
    if written:
        result = call_lending(function, arguments, keywords, form, written, name=name, pure=is_pure)
    else:
        result = call_on_host(function, arguments, keywords, form, name=name, pure=is_pure)
    result = lists.new_list(list(result)) if type(sample) is list else result
    result = _aliasing(result, sample, _leaves(everything), _leaves(samples), _remaker(function, everything))
    is_c_order = all(part.flags.c_contiguous for part in _leaves(sample) if isinstance(part, np.ndarray))
    for part in () if is_c_order else _leaves(result):
        if isinstance(part, StagedArray) and len(part.sizes) > 1 and part.buffer.record.birth > since:
            part.buffer.ordered = False
    return laid_out(result, since, function, arguments, keywords, is_sure=False) if is_pure else result


def _is_concrete(item: object) -> bool:
    try:
        concrete(item)
    except ConversionError:
        return False
    return True


def _holds_followed(item: object) -> bool:
    return any(is_followed_class(type(part)) for part in foreign.nested(item))


def _require_declared(function: object) -> None:
    """Nothing is known of the compiled helpers that a library keeps to itself."""
    trace, name = current_trace(), qualified_name(function)
    owner = getattr(function, "__self__", None)
    is_helper = name.startswith(("scipy.", "numpy.", "builtins.fortran")) and not is_public(function)
    is_helper &= not isinstance(function, np.ufunc | type) and (owner is None or inspect.ismodule(owner))
    if is_helper and trace.trials and trace.trials[-1].is_numerical and not hasattr(function, "__objclass__"):
        raise trace.trials.failure(trace.policy, f"it calls `{foreign.name_of(function)}`, which is compiled code")


def _remaker(function: Callable[..., Any], everything: Call) -> Callable[..., np.ndarray] | None:
    """For a call whose only stand-in is its first argument, the same call of a real array."""
    staged = [leaf for leaf in _leaves(everything) if holds_staged(leaf)]
    arguments, keywords = everything
    if len(staged) != 1 or not arguments or arguments[0] is not staged[0]:
        return None
    rest, named = mapped(lambda leaf: leaf, (arguments[1:], keywords))
    return lambda real: function(real, *rest, **named)


class _MustRunLater(Exception):
    """A call turned out to draw random numbers."""


@contextlib.contextmanager
def streams_kept(function: Function, must_not_draw: bool = True) -> Iterator[None]:
    """Leave the global random streams as they were. Raises _MustRunLater if the function moved them."""
    if not qualified_name(function).startswith(("scipy.", "statistics.")):
        yield
        return
    before = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        has_drawn = pickle.dumps(before) != pickle.dumps((np.random.get_state(legacy=False), random.getstate()))
        if has_drawn:
            np.random.set_state(before[0])
            random.setstate(before[1])
    if has_drawn and must_not_draw:
        raise _MustRunLater


def _folded(function: Function, known: Call, leaves: list[Any]) -> object:
    name, trace = foreign.name_of(function), current_trace()
    try:
        result = _quietly(function, *known)
    except ValueError as error:
        if "read-only" in str(error):
            advice = "Use a function that the docs list, or call it outside the static function."
            raise ConversionError(f"`{name}` cannot be compiled", advice) from None
        raise
    encoded_results.require_no_view(name, result, _leaves(known))
    foreign.require_not_followed(result)
    if is_report(result):
        return _lifted_report(result)
    if result is None:
        foreign.before_change(getattr(function, "__self__", None))
    if type(result) is dict and any(isinstance(part, np.ndarray) for part in result.values()):
        raise foreign.leave_to_host(call_site(name))
    for part in foreign.nested(result):
        is_mutable = hasattr(part, "__dict__") or isinstance(part, np.ndarray) and not has_form(part)
        if is_mutable and not isinstance(part, UNCHANGING) and trace.heap.find(part) is None:
            trace.heap.born(part).library_site = call_site(name)
    return _aliasing(lifted(result), result, leaves, _leaves(known))


def _lifted_report(item: Any) -> object:
    if not is_report(item):
        return lifted(item)
    (report := dict.__new__(type(item))).update({key: _lifted_report(part) for key, part in item.items()})
    return current_trace().heap.born(report).item


def _sampled(function: Function, everything: Call, written: list[StagedArray]) -> tuple[Any, Any] | None:
    """Arguments like the run's and the result for them, if that can be had without any effect, and has a form."""
    owner = getattr(function, "__self__", function)
    if any(isinstance(item, Deferred) or type_of(item) is object for item in foreign.nested((everything, function))):
        return None
    # What a library's container holds now says nothing of the run.
    if any(foreign.answers(x, "__len__") and not isinstance(x, HostObject) for x in foreign.nested(everything)):
        return None
    for fill in (1, 0, 2):
        try:
            samples = sample_of(everything, fill, written)
            twin = copy.deepcopy(function) if foreign.is_foreign(owner) or hasattr(owner, "__dict__") else function
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(_MustRunLater), streams_kept(function):
                sample = _quietly(twin, *samples)
        except ConversionError:
            raise
        except Exception:
            continue
        is_held = isinstance(sample, str) or has_form(tuple(sample) if type(sample) is list else sample)
        is_held = is_held or (encoded_results.are_encoded(sample) and not written)
        return (samples, sample) if is_held and (sample is not None or written) else None
    return None


def frozen(item: object) -> Any:
    """A copy that later writes do not reach."""

    def freeze(leaf: object) -> object:
        if isinstance(leaf, StagedArray):
            return np.copy(leaf)
        if isinstance(leaf, WrappedArray):
            return family_of(leaf).like(leaf, ir_value_of(leaf))
        if items_of(leaf) is None and (parts := parts_of(leaf)) is not None and not isinstance(leaf, Deferred):
            return current_trace().heap.new(parts[0].build([frozen(child) for child in parts[1]]))
        return list(leaf) if type(leaf) is list else leaf

    return mapped(freeze, item)


def _quietly(function: Function, arguments: Arguments, keywords: Keywords) -> Any:
    with np.errstate(all="ignore"):
        try:
            return function(*arguments, **keywords)
        except Warning:
            return examples.quietly(function, arguments, keywords)


def sample_of(item: object, fill: int, written: Sequence[StagedArray] = ()) -> Any:
    """A harmless value like the one that the run will have."""
    return mapped(lambda x: np.array(_sample(x, fill)) if any(x is w for w in written) else _sample(x, fill), item)


def _sample(item: object, fill: int) -> object:
    if foreign.is_foreign(item):
        return twin_of(item)
    if isinstance(item, StagedScalar):
        number = item.dtype.type(fill if item.dtype.kind != "f" else 0.5 + fill / 8)
        return number if item.weak is False else number.item()
    if isinstance(item, Encoded) and item.known() is None:
        return encoded_results.sample_like(item, fill)
    if (items := items_of(item)) is not None:
        return [sample_of(element_at(items, 0)[0], fill)] * 3
    if not isinstance(item, StagedArray) or isinstance(item.value, Constant):
        return concrete(item)
    shape = [size if isinstance(size, int) else 4 for size in item.sizes]
    if item.dtype.kind in "biu":
        return read_only(np.full(shape, fill).astype(item.dtype))
    array = np.linspace(0.1, 0.9, np.prod(shape, dtype=int)).reshape(shape)
    if len(shape) > 1 and shape[-1] == shape[-2]:
        array = array + array.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])
    return read_only(array.astype(item.dtype))


def twin_of(item: object) -> Any:
    """An object like a foreign one, which can be used up."""
    if not isinstance(item, HostObject):
        return copy.deepcopy(item)
    return np.random.default_rng(0) if item.kind is np.random.Generator else item.kind(0)


def _aliasing(
    result: Any,
    real: Any,
    arguments: list[Any],
    real_arguments: list[Any],
    remake: Callable[..., np.ndarray] | None = None,
) -> object:
    """Mark each result that NumPy made as a view of an argument."""
    if isinstance(real, tuple | list) and len(real) == len(result):
        parts = [_aliasing(*pair, arguments, real_arguments) for pair in zip(result, real)]
        return tuple.__new__(type(real), parts) if isinstance(real, tuple) else lists.new_list(parts)
    for argument, array in zip(arguments, real_arguments) if isinstance(result, StagedArray) else ():
        if isinstance(argument, StagedArray) and np.may_share_memory(real, array):
            return argument if real is array and array.flags.writeable else argument.maybe_view(result.value, remake)
    return result
