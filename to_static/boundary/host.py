"""Calls that the compiled program makes back into Python."""

import functools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from to_static.boundary.running import HostFunction, calls
from to_static.boundary.trace import current_trace
from to_static.ir import ArrayType, Block, ConversionError, Location, Value, bind, ops
from to_static.ir.errors import IS_PLACED, relay_at
from to_static.ir.primitives import effects
from to_static.ir.types import DTYPE_NAMES, FLOAT64
from to_static.tracing import HAS_ACTED, HAS_RAISED, Exporter, Run, Slot, family_of, trace_path
from to_static.tracing.markers import Arguments, Function, HostObject, Keywords, Marker
from to_static.tracing.ownership import is_our_file
from to_static.tracing.scalars import PYTHON_DTYPES, number_value, scalar

# In a sample, stands for any object.
OPAQUE = Marker("opaque")


class UnforeseenResult(ConversionError):
    """If the run has changed nothing yet, it can start again with a program that takes any result from `site`."""

    site: object = None


def _leaves(result: object) -> list[object]:
    return [leaf for part in result for leaf in _leaves(part)] if isinstance(result, tuple) else [result]


def has_form(sample: object) -> bool:
    """Whether a result like this one can be held as numbers and arrays."""
    if isinstance(sample, tuple):
        return not getattr(sample, "__dict__", None) and not hasattr(sample, "n_fields") and all(map(has_form, sample))
    if type(sample) is np.ndarray or isinstance(sample, np.generic):
        return sample.dtype in DTYPE_NAMES
    return sample is None or type(sample) in PYTHON_DTYPES


def _type_for(sample: object, static_shapes: bool) -> ArrayType:
    if sample is OPAQUE:
        return ArrayType(FLOAT64)
    array = np.asarray(sample)
    return ArrayType(array.dtype, array.shape if static_shapes else (None,) * array.ndim)


def _new_object(handle: Value) -> HostObject:
    trace = current_trace()
    trace.journal.write(Slot(trace, "objects_made"), 0, scalar(number_value(trace.objects_made) + 1, True))
    return HostObject(handle)


def _stand_in(sample: object, values: Iterator[Value]) -> object:
    if isinstance(sample, tuple):
        return tuple.__new__(type(sample), [_stand_in(part, values) for part in sample])
    if sample is None:
        return None
    value = next(values)
    if sample is OPAQUE:
        return _new_object(value)
    return family_of(sample).like(sample, value)


def _flatten(result: Any, sample: object, static_shapes: bool, run: Run, into: list[object]) -> bool:
    """Add the result's leaves, and say whether it has the sample's form."""
    if sample is OPAQUE:
        into.append(np.float64(run.hold(result)))
        return True
    if isinstance(sample, tuple):
        fits = isinstance(result, tuple | list) and len(result) == len(sample)
        return fits and all(_flatten(*pair, static_shapes, run, into) for pair in zip(result, sample))
    if type(result) is not type(sample) or sample is None:
        return result is sample
    into.append(array := np.array(result))
    like = np.asarray(sample)
    return array.dtype == like.dtype and (array.shape == like.shape if static_shapes else array.ndim == like.ndim)


def _from_users_frames() -> Function:
    """Makes a call from frames that look like the user's, for tracebacks, warnings and log records."""
    relays = [relay_at(*link) for link in current_trace().call_chain()[::-1]]

    def call(*what: Any) -> object:
        for relay in relays:
            what = relay, what, {}
        return what[0](*what[1], **what[2])

    return call


def _from_first_users_frame(error: BaseException) -> BaseException:
    entry = error.__traceback__
    while entry is not None and is_our_file(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    return error.with_traceback(entry)


def call_on_host(
    function: object,
    arguments: Arguments,
    keywords: Keywords,
    sample: object = None,
    *,
    name: str,
    pure: bool = False,
    static_shapes: bool = False,
    keeps_arguments: bool = False,
    may_raise: bool = True,
    watcher: tuple[Function, object] | None = None,
) -> Any:
    """Stage a call. `sample` is a result like the real ones: a number, an array, OPAQUE, or a tuple of those.

    With a sample of None, the result is dropped. A `pure` call writes nothing, and reads only its arguments.
    A `watcher` is a function, which is given the call to make and then the item beside it, and gives the result.
    """
    trace, exporter = current_trace(), Exporter(copies=not keeps_arguments)
    types = tuple(_type_for(leaf, static_shapes) for leaf in _leaves(sample) if leaf is not None)
    if not pure:
        trace.failures.write_back()
    # Any other call comes after the write-backs, so its exception can simply end the program.
    is_caught = may_raise and (trace.failures.needs_care() if pure else trace.failures.is_watched())
    makers = [exporter.export(part) for part in (function, tuple(arguments), keywords)]
    watched = exporter.export(watcher and watcher[1])
    exporter.finish()
    trace.host_sources |= exporter.sources
    trace.host_calls += not pure
    trace.needs_objects = True
    relay, site = _from_users_frames(), call_site(name)

    def run(run: Run) -> list[object]:
        if not pure:
            run.objects[HAS_ACTED] = True
        try:
            try:
                calls.is_inside = may_raise
                if may_raise and calls.interruption is not None and (error := calls.interruption()) is not None:
                    relay(_raise, (error,), {})
                call = functools.partial(relay, *(make(run) for make in makers))
                result = call() if watcher is None else watcher[0](call, watched(run))
            finally:
                calls.is_inside = False
        except BaseException as error:
            if not is_caught or isinstance(error, ConversionError):
                vars(error)[IS_PLACED] = run.objects[HAS_RAISED] = True
                raise
            placeholders = [np.zeros([size or 0 for size in type.shape], type.dtype) for type in types]
            return [*placeholders, np.float64(run.hold(_from_first_users_frame(error)))]
        leaves: list[object] = []
        if sample is not None and not _flatten(result, sample, static_shapes, run, leaves):
            refusal = UnforeseenResult(
                f"`{name}` gave a result of another type or shape than when the function was compiled",
                "Call it outside the static function, or through `ts.callback` with a `result_like` that matches.",
            )
            refusal.site = None if HAS_ACTED in run.objects else site
            raise refusal
        return [*leaves, np.float64(0)] if is_caught else leaves

    primitive, all_types = effects.pure_host if pure else effects.host, types + (ArrayType(FLOAT64),) * is_caught
    results: list[Value] = bind(primitive, *exporter.values, function=HostFunction(name, run), types=all_types)
    if is_caught:
        failing = trace_path(lambda: trace.failures.raise_at_run_time(_new_object(results[-1])))
        ops.add_if(ops.ne(results[-1], 0), failing.block, Block())
    return _stand_in(sample, iter(results))


def call_site(name: str) -> tuple[Location | None, str]:
    return current_trace().locate(), name


def source_site(name: str) -> Hashable:
    """Among what is left to the host, says that the source of this call is not traced."""
    return "source", *call_site(name)


def _raise(error: BaseException) -> None:
    raise error
