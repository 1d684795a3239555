"""One traced signature: its guards, its programs, and how a call's results are rebuilt."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static import executor
from to_static.autograd import tape
from to_static.autograd.reverse.checkpoints import in_chunks
from to_static.autograd.reverse.expand import expand_gradients
from to_static.autograd.reverse.residuals import OverBudget
from to_static.autograd.static_call import DifferentiableProgram
from to_static.boundary import lending, running, signals
from to_static.executor.cpu.runtime import thread_count
from to_static.function import progress
from to_static.function.entry import Traced, compiling
from to_static.function.input_spec import InputSpec, OutputSpec, leaves_of
from to_static.ir import ConversionError, ListType, Program
from to_static.ir.passes import simplify
from to_static.tensor.tensor import VALUE_SOURCE, Tensor, wrap
from to_static.tracing import HAS_RAISED, Arguments, Function, Keywords, Objects, Run
from to_static.tracing.faults import reporting


class ConcreteProgram:
    """`enter(args, kwargs)` runs it, or returns MISS if a guard fails."""

    def __init__(self, traced: Traced, backend: str, compile: Callable[[Program], Any] | None = None) -> None:
        self._own_compile = compile
        # A program that always raises is not worth compiling.
        self.backend = backend if traced.returns else "interpreter"
        self._traced = traced
        self.inputs: list[InputSpec] = []
        # The Tensors that the latest call gave, if there were several, so that `output_spec` can name them.
        self._latest: list[weakref.ref[Tensor]] = []
        self._build(traced.program)

    @property
    def outputs(self) -> list[InputSpec]:
        found = [OutputSpec(type.shape, type.dtype, f"output_{k}") for k, type in enumerate(self._traced.tensor_types)]
        for position, spec in enumerate(found):
            spec.position = position
        return list(found)

    def _build(self, program: Program) -> None:
        traced, self._marked = self._traced, program
        progress.note_program(traced.location, "rewriting", program)
        with reporting(traced.location):
            self.main_program: Program = expand_gradients(program, watches_budget=True)
        self._differentiable = None
        if traced.differentiable_inputs and traced.differentiable_outputs:
            positions = [position for position, _ in traced.differentiable_inputs]
            outputs, flags = traced.differentiable_outputs, traced.use_flags
            self._differentiable = DifferentiableProgram(
                self.main_program, positions, outputs, self._compile, compiling, True, flags
            )
        self._is_single_value = traced.is_single_value and not traced.sources and self._differentiable is None
        self._is_single_value &= not (traced.defers_interrupts or traced.watches_memory)
        vars(self).pop("forward_program", None)
        self.enter: Function = self._first_entry

    def _checkpoint(self, overflow: OverBudget) -> None:
        self._build(in_chunks(self._marked, overflow))

    @functools.cached_property
    def forward_program(self) -> Program:
        with reporting(self._traced.location):
            if self._differentiable is None:
                return simplify(self.main_program)
            return self._differentiable.split.forward_program

    @property
    def backward_program(self) -> Program | None:
        """None unless gradients flow from a returned Tensor to one that was passed in or captured."""
        return None if self._differentiable is None else self._differentiable.backward_program()

    @property
    def saved_bytes(self) -> int:
        """What the forward program keeps for the backward one, counting values of static size."""
        saved = [] if self._differentiable is None else self._differentiable.split.saved
        return sum((x.type.size or 0) * x.dtype.itemsize for x in saved if not isinstance(x.type, ListType))

    def _compile(self, program: Program) -> Callable[..., Sequence[object]]:
        progress.note_program(self._traced.location, "compiling", program)
        if self._own_compile is not None:
            return self._own_compile(program)
        if self._traced.device is not None:
            return executor.compile_program(program, self.backend, self._traced.device)
        thread_count()  # A wrong setting is the user's to hear of.
        with reporting(self._traced.location):
            return executor.compile_program(program, self.backend)

    @functools.cached_property
    def _failed_guard(self) -> Callable[[Arguments, Keywords], str | None]:
        return self._traced.guards.compile(["return None"], explain=True)

    def _first_entry(self, arguments: tuple[object, ...], keywords: Keywords) -> object:
        with compiling():
            self._prepare()
        return self.enter(arguments, keywords)

    def _prepare(self) -> None:
        if self.enter != self._first_entry:
            return
        traced = self._traced
        guards, feeds = traced.guards, "".join(f"{feed}, " for feed in traced.feeds)
        if self._differentiable is None:
            self._executable = self._compile(self.forward_program)
        if self._is_single_value:
            tail = f"return {guards.constant(self._executable)}({feeds})[0]"
        else:
            objects = ", ".join(f"{source!r}: {source}" for source in sorted(traced.sources))
            variables = "".join(f"{VALUE_SOURCE.format(source)}, " for _, source in traced.differentiable_inputs)
            deferring = functools.partial(signals.deferring, self._run, not traced.writes_arrays)
            run = deferring if traced.defers_interrupts else self._run
            run = functools.partial(_quietly, run) if traced.calls_python else run
            tail = f"return {guards.constant(run)}(({feeds}), {{{objects}}}, ({variables}))"
        self.enter = guards.compile([tail])

    def _run(self, feeds: tuple[object, ...], objects: Objects, variables: tuple[tape.Variable, ...]) -> object:
        outer, running.calls.objects = running.calls.objects, objects
        try:
            if self._differentiable is None:
                run = Run(self._executable(*feeds), objects)
            else:
                values, recorded = self._differentiable(feeds, variables, functools.partial(running.among, objects))
                run = Run(values, objects, lambda position: wrap(recorded[position], False))
        except MemoryError as error:
            if self._traced.watches_memory and HAS_RAISED not in objects:
                cause = "memory ran out for an intermediate result, where no `except` or `finally` could run"
                raise ConversionError(cause, "Put the `try` around the call.", self._traced.location) from error
            raise
        finally:
            running.calls.objects = outer
        if lending.KEPT in objects:
            lending.verify_kept(objects, self._traced.location)
        for write_back in self._traced.write_backs:
            write_back(run)
        result = self._traced.result(run)
        if len(self._traced.tensor_types) > 1:
            self._latest = [weakref.ref(x) for _, x in leaves_of(result) if isinstance(x, Tensor)]
        return result

    def _report(self) -> list[str]:
        program = self.forward_program
        lines = ["Guards:", *(f"  {meaning}" for meaning in self._traced.guards.meanings())]
        lines += executor.describe(program, self.backend, self._traced.device)
        if self._differentiable is not None:
            saved = self._differentiable.split.saved
            amount = f"{len(saved)} values, {self.saved_bytes:,} bytes where sizes are static"
            lines.append(f"Saved for the backward pass: {amount}")
            lines += [f"  {value.name or 'a value'}: {value.type}" for value in saved]
        return lines


def _quietly(run: Function, feeds: object, objects: Objects, variables: object) -> object:
    with np.errstate(all="ignore"):
        return run(feeds, objects, variables)


def compile_apart(program: Program, backend: str) -> Callable[..., Sequence[object]]:
    """For a function that a library calls."""
    with compiling():
        return executor.compile_program(simplify(expand_gradients(program)), backend)
