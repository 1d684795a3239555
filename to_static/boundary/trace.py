"""The state of the trace of one call from outside."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from to_static.boundary.running import on_run
from to_static.boundary.trials import Trials, Visit
from to_static.ir import Block, ConversionError, Primitive, Value, bind, ops
from to_static.ir.analysis.dataflow import data_sources, reachable
from to_static.ir.primitives import control, effects
from to_static.tracing import Keywords
from to_static.tracing.runs import HELD, Run
from to_static.tracing.trace import Policy, Trace

if TYPE_CHECKING:
    from to_static.boundary.failures import Failures
    from to_static.boundary.interrupts import Interrupts
    from to_static.boundary.outside import Outside
    from to_static.boundary.variables import Variable


class CallTrace(Trace):
    outside: Outside
    failures: Failures
    interrupts: Interrupts

    def __init__(self, name: str, policy: Policy, operators: ModuleType, package: str) -> None:
        super().__init__(name, policy)
        # What rewritten code calls, and the top-level package of the static function.
        self.operators, self.package = operators, package
        self.trials = Trials()
        # Whether `policy.enters_libraries` has made a difference.
        self.has_entered_library = False
        self.visit: Visit | None = None
        # How many solvers are open that are themselves part of a gradient.
        self.solvers_begun = 0
        # The guard variables that host calls need, and how many such calls with effects have been staged.
        self.host_sources: set[str] = set()
        self.host_calls = 0
        # Likewise, of all that run a library's or the user's code.
        self.python_calls = 0
        # Whether a host call has kept an array that it was given.
        self.has_lent: object = False
        # When a generator expression was last given a name, through which it could be used again.
        self.last_named = 0
        # How many generator expressions are handing their items to a loop.
        self.pushes = 0
        # Whether one of ours has stood for a library's iterator.
        self.staged_iterator = False
        # What custom backward passes, which are traced with their forward ones, have read, and when.
        self.read_early: list[tuple[Variable, object, int]] = []

    def effects(self) -> tuple[int, ...]:
        """Changes with each host call that acts, and each write to something of the caller's."""
        return self.host_calls, *self.outside.writes_so_far()

    def depends_on_sizes(self, value: Value) -> bool:
        """Whether it is computed from a size or a number of the caller's that another trace could take as known."""
        paths = (path for source in reachable([value], data_sources) for path in self.outside.paths.get(source, ()))
        return not set(paths) <= self.policy.fixed | self.policy.declared

    def raise_at_run_time(self, error: object) -> NoReturn:
        self.failures.raise_at_run_time(error)

    def end_trip(self, body: Block, count: ops.Index | None) -> None:
        self.interrupts.end_trip(body, count)

    def forget_objects(self, made_after: Value, kept: Sequence[Value]) -> None:
        bind(effects.pure_host, made_after, *kept, function=on_run("forget", _forget), types=())

    def add(self, primitive: Primitive, operands: Sequence[Value], attributes: Keywords) -> list[Value]:
        if self.visit is not None:
            self.visit.note_time(self.journal.clock)
        if primitive in (control.grad, control.tangent):
            self._require_early_reads_to_hold()
        if primitive.may_raise and (results := self.failures.intercept(primitive, operands, attributes)) is not None:
            return results
        return super().add(primitive, operands, attributes)

    def _require_early_reads_to_hold(self) -> None:
        for variable, value, time in self.read_early:
            record = self.heap.find_memory(value)
            if variable.value is not value or (record is not None and record.written > time):
                cause = (
                    f"`{variable.path}` is read by the `backward` of a custom rule, and has changed since its `apply`"
                )
                raise ConversionError(cause, "Change it before `apply`, or after the gradient is taken.")
        self.read_early.clear()


def _forget(run: Run) -> list[object]:
    floor, *rest = run.values
    live = {int(handle) for item in rest for handle in np.ravel([x for x in np.atleast_1d(item) if x is not None])}
    held, last_kept = run.objects.get(HELD, {}), int(floor)
    for handle in [handle for handle in held if handle > last_kept and handle not in live]:
        del held[handle]
    return []


active_trace, current_trace = CallTrace.active, CallTrace.current


def traced(function: object, /, *arguments: object, **keywords: object) -> Any:
    """Call as traced code does."""
    return current_trace().operators.call(function, *arguments, **keywords)


def require_eager(what: str, advice: str = "Do it outside the static function.") -> None:
    if active_trace() is not None:
        raise ConversionError(f"{what} cannot be compiled", advice)
