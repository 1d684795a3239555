"""The `with` statement."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import SimpleNamespace, TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import Handler, classes, current_trace, foreign, traced
from to_static.ir import ConversionError, ops
from to_static.python_api.language.exceptions import NO_EXCEPTION, attempt, handling, protected
from to_static.python_api.language.warning_filters import Silence
from to_static.tracing import RUNNING, Slot, Variables, branch, ends_trace, settle
from to_static.tracing.control.landings import Landing
from to_static.tracing.markers import Choice, Deferred, Function, Thunk
from to_static.values import condition_of

if TYPE_CHECKING:
    from to_static.python_api.language.frames import Frame


class GeneratorManager:
    """What a `@contextmanager` function gives. `push(body)` runs it with the body in place of its `yield`."""

    def __init__(self, suspended: Thunk, push: Callable[[Function], Any] | None) -> None:
        self.suspended, self.push = suspended, push


class Manager:
    """A context manager's two methods, as a trace calls them."""

    def __init__(self, manager: Any) -> None:
        self.is_inert = isinstance(manager, np.errstate | contextlib.nullcontext | tape.GradMode | Silence)
        self.is_generator = isinstance(manager, GeneratorManager)
        enter, exit = (classes.special_method(manager, name) for name in ("__enter__", "__exit__"))
        modes = (getattr(manager, f"_{name}", None) for name in ("all", "divide", "over", "under", "invalid"))
        if isinstance(manager, np.errstate) and {"raise", "call", "print", "log"}.intersection(modes):
            raise ConversionError("compiled code reports no floating-point errors", "Test with `np.isfinite` instead.")
        manager = manager.suspended() if self.is_generator else manager
        if enter is not None and exit is not None:
            self.enter, self.exit = enter, exit
        elif self.is_inert or self.is_generator or isinstance(manager, contextlib.suppress):
            self.enter, self.exit = manager.__enter__, manager.__exit__
        elif foreign.is_foreign(manager):
            self.enter, self.exit = lambda: foreign.enter(manager), lambda _, error, __: foreign.exit(manager, error)
        elif not hasattr(type(manager), "__enter__"):
            raise TypeError("this object does not support the context manager protocol")
        else:
            cause = f"`with` on a `{type(manager).__name__}` cannot be compiled"
            raise ConversionError(cause, "Put the `with` around the call instead.")

    def __enter__(self) -> object:
        return self.enter()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if error is not None and ends_trace(error):
            if self.is_inert:
                self.exit(None, None, None)
            return False
        outcome = self.exit(kind, error, traceback)
        return error is not None and bool(outcome)


def run_with(frame: Frame, variables: Variables, value: object, body: Function) -> None:
    def guarded(entered: object = None) -> None:
        variables.run_keeping(body, entered)

    if isinstance(value, Choice):
        return settle(lambda option: variables.run(run_with, frame, variables, option, body), value)
    if isinstance(value, contextlib.suppress):
        kinds = value._exceptions  # type: ignore[attr-defined]
        return attempt(guarded, [kinds], lambda *_: variables.run(None), frame)
    if isinstance(value, GeneratorManager) and value.push is not None:
        return variables.run_keeping(_run_pushed, frame, value.push, guarded)
    methods = Manager(value)
    if methods.is_inert or methods.is_generator:
        with methods as entered, _unseen_by_generator() if methods.is_generator else contextlib.nullcontext():
            guarded(entered)
        return

    def intercept(landing: Landing, error: object) -> None:
        frame.set_jump(RUNNING)
        traceback = Deferred(TracebackType, getattr, (error, "__traceback__"))
        swallows = handling(error, lambda: methods.exit(traced(type, error), error, traceback))
        branch(condition_of(swallows), lambda: landing.leave(0), lambda: None)

    def finish(destination: int, _: object) -> None:
        variables.run(lambda: methods.exit(None, None, None) if destination == NO_EXCEPTION else None)

    entered = methods.enter()
    protected(lambda: guarded(entered), intercept, finish)


def _unseen_by_generator() -> contextlib.AbstractContextManager[None]:
    """A suspended generator can be resumed only once, so not on each path on which the run may raise."""
    failures = current_trace().failures

    def refuse(_: object) -> None:
        advice = "Define the `@contextmanager` function outside the static function, with a plain `yield`."
        failures.raise_at_run_time(ConversionError("an exception arose at run time inside this `with`", advice))

    return failures.within([*failures.handlers, Handler(refuse, cleans_up=lambda: True)], failures.active)


def _run_pushed(frame: Frame, push: Callable[[Function], Any], body: Function) -> None:
    journal = frame.trace.journal
    has_yielded, birth = Slot(SimpleNamespace(_has_yielded=False), "_has_yielded"), journal.now()

    def receive(entered: object = None) -> None:
        ops.check(~ops.as_value(condition_of(has_yielded.get())), RuntimeError, "generator didn't stop")
        journal.write(has_yielded, birth, True)
        body(entered)

    push(receive)
    ops.check(condition_of(has_yielded.get()), RuntimeError, "generator didn't yield")
