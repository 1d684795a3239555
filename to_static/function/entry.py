"""Traces one call from start to end, trying again with less left to run time where that helps."""

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from to_static.autograd import tape
from to_static.autograd.reverse.reach import reach_flags
from to_static.boundary import CallTrace, Outside
from to_static.boundary.failures import Failures
from to_static.boundary.guards import Guards
from to_static.boundary.interrupts import Interrupts
from to_static.boundary.write_backs import write_backs
from to_static.executor.cpu.runtime import jit
from to_static.function import progress, stack
from to_static.function.input_spec import leaves_of
from to_static.ir import ArrayType, ConversionError, Device, Location, Program, building, place_name
from to_static.ir.analysis.dataflow import data_sources, reachable, upstream
from to_static.ir.primitives import draws
from to_static.ir.text import dump
from to_static.python_api import operators
from to_static.python_api.library import caches
from to_static.tensor import Parameter, Tensor, default_dtype, ir_value, precision, traced_tensors
from to_static.tensor.given import GivenTensors
from to_static.tensor.hooks import put_hooks_in_place
from to_static.tensor.renewed import keep_inner_gradients_off, source_on_the_tape
from to_static.tracing import Exporter, Maker, Policy, StagedScalar, package_of
from to_static.tracing.control.branches import run_guarded
from to_static.tracing.faults import reported
from to_static.tracing.markers import Function, Keywords, LeftToHost, NeedsConcrete, TooLarge, TraceAgain
from to_static.tracing.ownership import is_numerical_file
from to_static.tracing.protocol import T
from to_static.tracing.tracebacks import user_locations
from to_static.values import StagedArray
from to_static.values.arrays.given import GivenArrays
from to_static.values.containers.given_nests import GivenNests

# One level of the user's nesting takes about ten frames of ours.
RECURSION_LIMIT = 6000


@dataclass
class Traced:
    """What a finished trace leaves. Unless it `returns`, every run of it raises."""

    location: Location
    program: Program
    guards: Guards
    feeds: list[str]
    device: Device = None
    returns: bool = False
    result: Maker = lambda run: None
    write_backs: Sequence[Maker] = ()
    # The guard variables that the result, the write-backs and host calls need.
    sources: set[str] = field(default_factory=set)
    differentiable_inputs: Sequence[tuple[int, str]] = ()
    differentiable_outputs: Sequence[int] = ()
    # For a Parameter that only some paths use, by its position among those inputs: the output that says if one did.
    use_flags: dict[int, int] = field(default_factory=dict)
    is_single_value: bool = False
    defers_interrupts: bool = False
    watches_memory: bool = False
    writes_arrays: bool = False
    calls_python: bool = False
    # Of the Tensors in the result, if that is made of lists, tuples and dicts.
    tensor_types: Sequence[ArrayType] = ()


@dataclass
class Call:
    function: Function
    arguments: tuple[object, ...]
    keywords: Keywords
    # What to call each positional argument, and where to blame errors that have no better line.
    names: Sequence[str]
    location: Location


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """One thread at a time, since this raises the recursion limit and pauses the cycle collector."""
    # The backend's own lock, which it also holds across a fork.
    with jit.lock, progress.shown():
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(stack.safe_limit(max(limit, RECURSION_LIMIT)))
        # Compiling makes many objects and frees few, so collecting would only scan them again and again.
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def trace_call(call: Call, policy: Policy, finish: Callable[[Traced], T]) -> T:
    """Gives what `finish` makes of the trace. What the trace learns about the function is left in `policy`."""
    dump.is_wanted("ir")  # A wrong setting is the user's to hear of.
    base = _copy_of(policy)
    attempt = _first_attempt(base)
    first_error: Exception | None = None
    is_ambitious = has_encoded = has_entered_library = False
    while True:
        trace = _new_trace(call, attempt)
        traced = None
        try:
            with building(trace), np.errstate(all="ignore"), tape.GradMode(tape.mode.enabled):
                traced = _run(trace, call)
            if base.uncatchable and not traced.returns and isinstance(first_error, ConversionError):
                raise first_error
            result = finish(traced)
        except TraceAgain:
            continue
        except Exception as error:
            located, is_ambitious = _located(error, call), is_ambitious or trace.is_ambitious
            has_encoded |= trace.has_encoded
            has_entered_library |= trace.has_entered_library
            if not isinstance(located, ConversionError):
                raise
            # The function is tried again without a library's source, and what stops that is the user's to hear of.
            is_final = traced is not None or not vars(located).pop("in_library", False)
            is_too_large = isinstance(error, TooLarge)
            if traced is None and not is_too_large and _retreat(trace, error):
                first_error = first_error or (located if is_final and not isinstance(error, LeftToHost) else None)
                continue
            first_error = first_error or (located if is_final else None)
            if (package := vars(error).get("in_package")) and not package <= base.on_host:
                base.on_host |= package
                reason = f"its source does not compile{_place_of(error)}: {located.cause}"
                base.reasons.update({key: reason for key in package if key not in base.reasons})
            elif base.given_up and base.gives_up:
                base.on_host, base.gives_up, first_error = base.on_host - base.given_up, False, None
            elif is_ambitious and not base.is_plain and not is_too_large:
                base.is_plain, base.recursive, base.shared = True, set(), set()
            elif trace.catches_at_run_time and not base.uncatchable:
                base.uncatchable = located.cause
            elif has_encoded and base.encodes:
                base = dataclasses.replace(_copy_of(policy), encodes=False)
            elif has_entered_library and base.enters_libraries:
                base = dataclasses.replace(_copy_of(policy), enters_libraries=False)
            else:
                raise (first_error := first_error or located) from first_error.__cause__
            attempt = _first_attempt(base)
        else:
            policy.history.update(trace.outside.seen)
            policy.fixed, policy.reads_appended_lists = attempt.fixed, attempt.reads_appended_lists
            policy.moving_attributes = attempt.moving_attributes
            return result


def _copy_of(policy: Policy) -> Policy:
    own = {name: set(getattr(policy, name)) for name in ("on_host", "given_up", "moving_attributes")}
    return dataclasses.replace(policy, **own)  # type: ignore[arg-type]


def _first_attempt(base: Policy) -> Policy:
    return dataclasses.replace(base, fixed=set(base.fixed), recursive=set(base.recursive), shared=set(base.shared))


def _new_trace(call: Call, policy: Policy) -> CallTrace:
    trace = CallTrace(call.location.function, policy, operators, package_of(call.function))
    trace.outside, trace.failures, trace.interrupts = Outside(trace), Failures(trace), Interrupts(trace)
    trace.location = call.location
    progress.note_trace(call.location, trace)
    return trace


def _place_of(error: Exception) -> str:
    return "".join(f" at {place_name(*at[:2], is_short=True)}" for at in user_locations(error.__traceback__)[-1:])


def _located(error: Exception, call: Call) -> Exception:
    locations = user_locations(error.__traceback__)
    if isinstance(error, RecursionError):
        advice = "Write the recursion as a loop."
        error = ConversionError("calls or control flow nest too deeply to be compiled", advice)
        locations = locations[-1:]
    location = getattr(error, "location", None) or (locations[-1] if locations else call.location)
    if isinstance(error, ConversionError):
        cause, error = error.__cause__, ConversionError(error.cause, error.advice, location)
        error.__cause__ = cause
        if is_numerical_file(location.file):
            outer = [*locations, *location.callers][::-1]
            error.location = next((x for x in outer if not is_numerical_file(x.file)), call.location)
            vars(error)["in_library"] = True
    elif (error := reported(error, location)).__class__ is not ConversionError:
        return error
    error._user_locations = locations or [location]  # type: ignore[attr-defined]
    return error


def _retreat(trace: CallTrace, error: Exception) -> bool:
    """Leave less to run time. Returns False once there is nothing more to give up."""
    policy, paths = trace.policy, trace.outside.paths
    open_paths = {path for group in paths.values() for path in group} - policy.fixed - policy.declared
    if isinstance(error, NeedsConcrete) and error.value is not None:
        sources = reachable([error.value], data_sources)
        blamed = {path for value in sources for path in paths.get(value, ())}
        # A call that reads an array's contents is never folded, whatever its sizes.
        is_hopeless = isinstance(error, LeftToHost) and any(value.ndim and value in paths for value in sources)
        if blamed & open_paths and not is_hopeless:
            policy.fixed |= blamed & open_paths
            return True
    if isinstance(error, LeftToHost) and error.key not in policy.on_host:
        policy.on_host.add(error.key)
        return True
    if trace.staged_iterator and not policy.steps_iterators:
        policy.steps_iterators = True
        return True
    if GivenNests in trace.parts and trace.parts[GivenNests].has_small_nest and not policy.unroll:
        policy.feeds_small_nests = True
        return True
    if trace.staged_optional_loop and not policy.unroll:
        policy.unroll, policy.recursive, policy.shared = True, set(), set()
        return True
    policy.fixed |= open_paths & policy.changing
    return bool(open_paths & policy.changing)


def _use_flags(given: GivenTensors, exporter: Exporter) -> dict[int, int]:
    outputs, flags = [exporter.values[position] for position in exporter.differentiable], {}
    used = upstream(outputs)
    parameters = {source for source, (_, real, *_) in given.shadows.items() if isinstance(real, Parameter)}
    inputs = {k: x for k, (x, source) in enumerate(given.differentiable) if x in used and source in parameters}
    for k, flag in zip(inputs, reach_flags(outputs, list(inputs.values())) if inputs else ()):
        if flag is not True:
            flags[k] = len(exporter.values)
            exporter.value(flag)
    return flags


def _run(trace: CallTrace, call: Call) -> Traced:
    outside, guards, tensors = trace.outside, trace.outside.guards, trace.part(GivenTensors)
    exporter, traced = Exporter(), Traced(call.location, trace.program, guards, outside.feeds)
    named = f"tuple(kwargs) == {tuple(call.keywords)!r}" if call.keywords else "not kwargs"
    guards.require(f"len(args) == {len(call.arguments)} and {named}", "the arguments are passed in the same way")

    def body() -> None:
        arguments = [outside.bring(item, f"args[{k}]", call.names[k]) for k, item in enumerate(call.arguments)]
        keywords = {name: outside.bring(item, f"kwargs[{name!r}]", name) for name, item in call.keywords.items()}
        function = call.function
        if not hasattr(function, "__closure__") or hasattr(function, "__self__"):
            function = outside.bring(function, guards.constant(function), call.location.function)
        value = operators.call(function, *arguments, **keywords)
        trace.failures.close_generators()
        default_dtype.leave_as_traced()
        traced.result, traced.write_backs = exporter.export(value), write_backs(exporter)
        exporter.finish()
        traced.tensor_types = [ir_value(x).type for _, x in leaves_of(value) if isinstance(x, Tensor)]
        traced.use_flags = _use_flags(tensors, exporter)
        trace.require_in_scope(exporter.values)
        trace.program.block.yields, traced.differentiable_outputs = exporter.values, exporter.differentiable
        # One in Fortran order leaves as its transpose.
        is_array = isinstance(value, StagedArray) and bool(value.sizes) and not value.buffer.is_fortran
        traced.is_single_value = is_array or (isinstance(value, StagedScalar) and value.weak is False)

    traced.returns = run_guarded(body)
    put_hooks_in_place(trace.program)
    keep_inner_gradients_off(tensors, trace.program.block)
    caches.require_results_unchanged()
    trace.interrupts.finish()
    outside.finish()
    if traced_tensors().are_used or default_dtype.is_set_in(trace):
        defaults = default_dtype.Defaults
        guards.require_same(f"{guards.constant(defaults)}.dtype", defaults.dtype, "the default dtype is the same")
        guards.require(f"{guards.constant(tape.mode)}.enabled is {tape.mode.enabled}", "the gradient mode is the same")
        guards.require_same(
            f"{guards.constant(precision.state)}.policy", precision.state.policy, "`auto_cast` is the same"
        )
    program, traced.device = trace.finish(), trace.placement.device
    dump.show("ir", f"{program.name} as traced", program)
    traced.sources = exporter.sources | trace.host_sources
    positions = {value: position for position, value in enumerate(program.inputs)}
    traced.differentiable_inputs = [
        (positions[x], source_on_the_tape(tensors, own)) for x, own in tensors.differentiable
    ]
    traced.is_single_value &= len(program.outputs) == 1 and traced.device is None and not trace.needs_objects
    traced.defers_interrupts, traced.watches_memory = trace.interrupts.are_deferred, trace.failures.watches_memory
    traced.writes_arrays, traced.calls_python = bool(trace.part(GivenArrays).stored), trace.needs_objects
    # A run that has drawn cannot start over either.
    traced.writes_arrays |= any(op.primitive is draws.draw for op in program.block.walk())
    return traced
