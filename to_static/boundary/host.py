"""Calls that the compiled program makes back into Python."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from to_static.boundary.call_code import CallCode
from to_static.boundary.results import OPAQUE, new_object, stand_in, types_for
from to_static.boundary.running import HostFunction
from to_static.boundary.trace import current_trace
from to_static.ir import ArrayType, Block, ConversionError, Location, Value, bind, ops, place_name
from to_static.ir.errors import IS_PLACED
from to_static.ir.primitives import effects
from to_static.ir.types import FLOAT64
from to_static.tracing import HAS_ACTED, HAS_RAISED, Exporter, Objects, trace_path
from to_static.tracing.markers import Arguments, Function, HostObject, Keywords
from to_static.tracing.ownership import is_our_file, is_users_module
from to_static.tracing.runs import hold

_REASONS = {
    **dict.fromkeys(("print", "warn"), "it writes to the outside"),
    "text": "it formats an object that only Python has",
}


class UnforeseenResult(ConversionError):
    """If the run has changed nothing yet, it can start again with a program that takes any result from `site`."""

    site: object = None


def described(name: str, run: Callable[..., Sequence[object]], why: str = "") -> HostFunction:
    """With the user's line, and the reason that it is left to Python."""
    function, trace = HostFunction(name, run), current_trace()
    chain = [(location, is_users_module(str(space.get("__name__")))) for location, space in trace.call_chain()]
    line = next((location for location, is_users in chain[::-1] if is_users), trace.location)
    why = why or trace.policy.reasons.get(source_site(name)) or _REASONS.get(name, "only Python can run it")
    function.description = f"{name} at {place_name(*line[:2])}: {why}" if line else f"{name}: {why}"
    function.is_rare = name in ("interrupt", "except", "warn") or bool(trace.failures.active)
    return function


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
    watcher: tuple[Function, Sequence[object]] | None = None,
    why: str = "",
) -> Any:
    """Stage a call. `sample` is a result like the real ones: a number, an array, OPAQUE, or a tuple of those.

    With a sample of None, the result is dropped. A `pure` call writes nothing, and reads only its arguments.
    A `watcher` is a function that makes the call and gives the result, with some items. It is given the run's objects,
    a function, the tuple to call that with, and then those items.
    """
    trace, exporter = current_trace(), Exporter(copies=not keeps_arguments)
    types = types_for(sample, static_shapes)
    if not pure:
        trace.failures.write_back()
    # Any other call comes after the write-backs, so its exception can simply end the program.
    is_caught = may_raise and (trace.failures.needs_care() if pure else trace.failures.is_watched())
    watch, watched = watcher or (None, ())
    code = CallCode(exporter, [function, *arguments, *keywords.values(), *watched])
    callee, given = code.call(function, arguments, keywords)
    others = "".join(f", {code.name_for(item)}" for item in watched)
    call = f"{callee}(*{given})" if watch is None else f"{code.constant(watch)}(objects, {callee}, {given}{others})"
    exporter.finish()
    trace.host_sources |= exporter.sources
    trace.host_calls += not pure
    trace.python_calls += 1
    trace.needs_objects = True
    site = call_site(name)
    is_opaque = sample is OPAQUE or any(isinstance(item, HostObject) for item in (function, *arguments))
    if trace.visit is not None and is_opaque and may_raise and trace.policy.gives_up and not trace.failures.active:
        trace.visit.note_opaque_call(site, len(trace.open_loops))

    def failed(error: BaseException, objects: Objects) -> list[object] | None:
        if not is_caught or isinstance(error, ConversionError):
            vars(error)[IS_PLACED] = objects[HAS_RAISED] = True
            return None
        placeholders = [np.zeros([size or 0 for size in type.shape], type.dtype) for type in types]
        return [*placeholders, hold(objects, _from_first_users_frame(error))]

    def unforeseen(objects: Objects) -> UnforeseenResult:
        refusal = UnforeseenResult(
            f"`{name}` gave a result of another type or shape than when the function was compiled",
            "Call it outside the static function, or through `ts.callback` with a `result_like` that matches.",
        )
        refusal.site = None if HAS_ACTED in objects else site
        return refusal

    result = code.reading(sample, "result", static_shapes)
    run = code.compile(call, result, not pure, may_raise, is_caught, failed=failed, unforeseen=unforeseen)
    primitive, all_types = effects.pure_host if pure else effects.host, types + (ArrayType(FLOAT64),) * is_caught
    results: list[Value] = bind(primitive, *exporter.values, function=described(name, run, why), types=all_types)
    if is_caught:
        failing = trace_path(lambda: trace.failures.raise_at_run_time(new_object(results[-1])))
        ops.add_if(ops.ne(results[-1], 0), failing.block, Block())
    return stand_in(sample, iter(results))


def call_site(name: str) -> tuple[Location | None, str]:
    return current_trace().locate(), name


def source_site(name: str) -> Hashable:
    """Among what is left to the host, says that the source of this call is not traced."""
    return "source", *call_site(name)
