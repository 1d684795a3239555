"""Traces one call from start to end, trying again with less left to run time where that helps."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.autograd.activity import upstream
from to_static.autograd.reach import reach_flags
from to_static.executor.cpu import jit
from to_static.ir import ConversionError, Location, Program, building
from to_static.ir.devices import Device
from to_static.ir.passes.dataflow import data_sources, reachable
from to_static.tensor.parameter import Parameter
from to_static.tensor.wrapping import Defaults
from to_static.tracing import operators
from to_static.tracing.branches import run_guarded
from to_static.tracing.exports import Exporter
from to_static.tracing.failures import Failures, user_locations
from to_static.tracing.guards import Guards
from to_static.tracing.markers import NeedsConcrete
from to_static.tracing.outside import Outside
from to_static.tracing.runs import Maker
from to_static.tracing.standins import StagedArray, StagedScalar
from to_static.tracing.trace import Policy, Trace
from to_static.tracing.variables import ReadsAppendedList

# One level of the user's nesting takes about ten frames of ours.
RECURSION_LIMIT = 6000
# The backend's own lock, which it also holds across a fork.
_lock = jit.lock


@dataclass
class Traced:
    program: Program
    device: Device
    guards: Guards
    feeds: list[str]
    returns: bool
    result: Maker
    write_backs: list[Maker]
    # The guard variables that the result, the write-backs and host calls need.
    sources: set[str]
    differentiable_inputs: list[tuple[int, str]]
    differentiable_outputs: list[int]
    # For a Parameter that only some paths use, by its position among those inputs: the output that says if one did.
    use_flags: dict[int, int]
    is_single_value: bool


@dataclass
class Call:
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    # What to call each positional argument, and where to blame errors that have no better line.
    names: Sequence[str]
    location: Location


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """One thread at a time, since this raises the recursion limit and pauses the cycle collector."""
    with _lock:
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
        # Compiling makes many objects and frees few, so collecting would only scan them again and again.
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def trace_call(call: Call, policy: Policy) -> Traced:
    """What the trace learns about the function is left in `policy`."""
    attempt = dataclasses.replace(policy, fixed=set(policy.fixed))
    first_error: ConversionError | None = None
    while True:
        trace = Trace(call.location.function, attempt)
        trace.location, trace.outside, trace.failures = call.location, Outside(trace), Failures(trace)
        try:
            with building(trace), np.errstate(all="ignore"), tape.GradMode(tape.mode.enabled):
                traced = _run(trace, call)
        except ReadsAppendedList:
            attempt.reads_appended_lists = True
        except (ConversionError, RecursionError) as error:
            first_error = first_error or _located(error, call)
            if not _retreat(trace, error):
                raise first_error from None
        else:
            policy.history.update(trace.outside.seen)
            policy.fixed, policy.reads_appended_lists = attempt.fixed, attempt.reads_appended_lists
            return traced


def _located(error: Exception, call: Call) -> ConversionError:
    locations = user_locations(error.__traceback__)
    if not isinstance(error, ConversionError):
        error = ConversionError(
            "calls or control flow nest too deeply to be compiled", "Write the recursion as a loop."
        )
        locations = locations[-1:]
    error = ConversionError(
        error.cause, error.advice, error.location or (locations[-1] if locations else call.location)
    )
    error._user_locations = locations or [error.location]  # type: ignore[attr-defined]
    return error


def _retreat(trace: Trace, error: Exception) -> bool:
    """Leave less to run time. Returns False once there is nothing more to give up."""
    policy, paths = trace.policy, trace.outside.paths
    open_paths = {path for group in paths.values() for path in group} - policy.fixed - policy.declared
    if isinstance(error, NeedsConcrete) and error.value is not None:
        blamed = {path for value in reachable([error.value], data_sources) for path in paths.get(value, ())}
        if blamed & open_paths:
            policy.fixed |= blamed & open_paths
            return True
    if trace.staged_optional_loop and not policy.unroll:
        policy.unroll = True
        return True
    policy.fixed |= open_paths & policy.changing
    return bool(open_paths & policy.changing)


def _use_flags(outside: Outside, exporter: Exporter) -> dict[int, int]:
    outputs, flags = [exporter.values[position] for position in exporter.differentiable], {}
    used = upstream(outputs)
    parameters = {source for source, _, real in outside.brought.values() if isinstance(real, Parameter)}
    inputs = {k: x for k, (x, source) in enumerate(outside.differentiable) if x in used and source in parameters}
    for k, flag in zip(inputs, reach_flags(outputs, list(inputs.values())) if inputs else ()):
        if flag is not True:
            flags[k] = len(exporter.values)
            exporter.value(flag)
    return flags


def _run(trace: Trace, call: Call) -> Traced:
    outside, guards = trace.outside, trace.outside.guards
    exporter, made = Exporter(), dict[str, Any]()
    named = f"tuple(kwargs) == {tuple(call.keywords)!r}" if call.keywords else "not kwargs"
    guards.require(f"len(args) == {len(call.arguments)} and {named}", "the arguments are passed in the same way")

    def body() -> None:
        arguments = [outside.bring(item, f"args[{k}]", call.names[k]) for k, item in enumerate(call.arguments)]
        keywords = {name: outside.bring(item, f"kwargs[{name!r}]", name) for name, item in call.keywords.items()}
        function: Callable[..., Any] = call.function
        if not hasattr(function, "__closure__") or hasattr(function, "__self__"):
            function = outside.bring(function, guards.constant(function), call.location.function)
        made["value"] = operators.call(function, *arguments, **keywords)
        made["result"], made["write_backs"] = exporter.export(made["value"]), exporter.write_backs()
        exporter.finish()
        made["use_flags"] = _use_flags(outside, exporter)
        trace.require_in_scope(exporter.values)

    returns = run_guarded(body)
    outside.guard_disjoint_writes()
    if trace.uses_tensors:
        guards.require(
            f"{guards.constant(Defaults)}.dtype is {guards.constant(Defaults.dtype)}",
            "the default dtype is the same",
        )
        guards.require(f"{guards.constant(tape.mode)}.enabled is {tape.mode.enabled}", "the gradient mode is the same")
    program = trace.finish()
    program.block.yields = exporter.values if returns else []
    value = made.get("value")
    is_plain = (isinstance(value, StagedScalar) and value.weak is False) or (
        isinstance(value, StagedArray) and bool(value.sizes)
    )
    return Traced(
        program,
        trace.placement.device,
        guards,
        outside.feeds,
        returns,
        made.get("result", lambda run: None),
        made.get("write_backs", []),
        exporter.sources | trace.failures.objects,
        [(program.inputs.index(value), source) for value, source in outside.differentiable],
        exporter.differentiable if returns else [],
        made.get("use_flags", {}),
        is_plain and len(program.outputs) == 1 and trace.placement.device is None and not trace.failures.calls_host,
    )
