"""`raise` and `try`. One piece of code handles an exception, whether tracing or the run raises it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from to_static.autograd import tape
from to_static.boundary import OPAQUE, call_on_host, current_trace, traced
from to_static.boundary.failures import Handler, matches
from to_static.python_api.language import prelude
from to_static.tensor import precision
from to_static.tensor.gradients import Casting
from to_static.tracing import RUNNING, Variables, branch, ends_trace, settle
from to_static.tracing.control.landings import Arrive, Landing
from to_static.tracing.journal import CellSlot
from to_static.tracing.markers import UNBOUND, Choice, Function, HostObject, Thunk
from to_static.tracing.tracebacks import Origin, Route, with_origin

if TYPE_CHECKING:
    from to_static.python_api.language.frames import Frame

# The destination of a body that ends without an exception. Handlers are numbered from 0.
NO_EXCEPTION = -1


def _instance(error: object, role: str = "exceptions") -> Any:
    error = traced(error) if isinstance(error, type) and issubclass(error, BaseException) else error
    if not isinstance(error, BaseException | HostObject):
        raise TypeError(f"{role} must derive from BaseException")
    return error


def _as_raised(error: object, origin: Origin) -> BaseException:
    error = error() if isinstance(error, type) else error
    if not isinstance(error, BaseException):
        error = TypeError("exceptions must derive from BaseException")
    return with_origin(error, origin)


def raise_(error: object = UNBOUND, cause: object = UNBOUND) -> None:
    trace = current_trace()
    failures = trace.failures
    if error is UNBOUND:
        current = failures.active[-1] if failures.active else sys.exception()
        _throw(RuntimeError("No active exception to reraise") if current is None else current)
    if isinstance(error, Choice) or isinstance(cause, Choice):
        settle(raise_, error, cause)
    error = _instance(error)
    causes = () if cause is UNBOUND else (None if cause is None else _instance(cause, "exception causes"),)
    if isinstance(error, HostObject) or trace.heap.source_of(error):
        origin = (Route(trace.route()), causes, next(iter(failures.active[::-1]), None))
        error = call_on_host(_as_raised, (error, origin), {}, OPAQUE, name="exception", pure=True, may_raise=False)
    else:
        failures.note_origin(error, causes)
    _throw(error)


def _throw(error: object) -> None:
    """Raise in Python what tracing can unwind for, so that generators see it too."""
    if isinstance(error, Exception) and not isinstance(error, RecursionError):
        raise error
    current_trace().failures.raise_at_run_time(error)


def caught() -> None:
    """Begins each `except` that stays Python's own, around a `yield`."""
    if (error := sys.exception()) is not None and ends_trace(error):
        raise


def handling(error: object, action: Thunk) -> object:
    failures = current_trace().failures
    with failures.within(failures.handlers, [*failures.active, error]):
        return action()


def protected(
    body: Function,
    intercept: Callable[[Landing, object], Any],
    arrive: Arrive,
    catches: tuple[type, ...] | None = None,
    is_users: bool = False,
) -> object:
    """Run `body` with a handler open, which sees the types that it `catches`, or else all."""
    trace, landing = current_trace(), Landing()
    failures, active, has_gradients = trace.failures, trace.failures.active, tape.mode.enabled
    casting = Casting(precision.state.policy)

    def on_exception(error: object) -> None:
        # The code in between has not been unwound, so what it changed for its own length is set back here.
        with failures.within(failures.handlers, active), tape.GradMode(has_gradients), casting:
            intercept(landing, error)

    def run() -> None:
        try:
            with failures.within([*failures.handlers, handler], active):
                trace.interrupts.enter(handler)
                result = body()
        except Exception as error:
            if not ends_trace(error):
                on_exception(error)
            raise
        landing.leave(NO_EXCEPTION, result)

    handler = Handler(on_exception, catches or (), lambda: catches is None, is_users)
    failures.watches_memory |= catches is None or issubclass(MemoryError, handler.catches)
    return landing.run(run, arrive)


def attempt(body: Function, clauses: Sequence[Any], arrive: Arrive, frame: Frame | None = None) -> Any:
    """`arrive` gets the number of the clause that matches and the exception, or NO_EXCEPTION and the body's result."""

    def intercept(landing: Landing, error: object) -> None:
        for number, kinds in enumerate(clauses):

            def leave(number: int = number) -> None:
                if frame is not None:
                    frame.set_jump(RUNNING)
                landing.leave(number, error)

            branch(matches(error, kinds), leave, lambda: None)

    is_users = frame is not None and frame.namespace is not vars(prelude)
    return protected(body, intercept, arrive, tuple(_classes(tuple(clauses))), is_users)


def or_else(body: Function, kinds: object, fallback: Function) -> object:
    """What `body` gives, or what `fallback` gives if that raises one of these types."""
    return attempt(body, [kinds], lambda clause, result: result if clause == NO_EXCEPTION else fallback())


def _classes(kinds: object) -> list[type]:
    if isinstance(kinds, tuple):
        return [kind for part in kinds for kind in _classes(part)]
    if isinstance(kinds, Choice | HostObject):
        kinds.refuse("what this `except` catches")
    return [kinds] if isinstance(kinds, type) else []


def run_try(
    frame: Frame,
    variables: Variables,
    body: Function,
    handlers: Sequence[tuple[Thunk | None, Function, list[CellSlot]]],
    orelse: Function | None,
    final: Function | None,
) -> None:
    # A `finally` may read variables that nothing after the statement does.
    run = variables.run if final is None else variables.run_keeping

    def arrive(clause: int, error: object) -> None:
        if clause != NO_EXCEPTION:
            _, block, names = handlers[clause]
            handling(error, lambda: run(block, error))
            for slot in names:
                frame.trace.journal.write(slot, frame.birth, UNBOUND)
        elif orelse is None:
            run(None)
        else:
            frame.by_jump(lambda: run(orelse), lambda: run(None))

    def handled() -> None:
        if not handlers:
            return variables.run_keeping(body)
        clauses = [BaseException if thunk is None else thunk() for thunk, _, _ in handlers]
        attempt(lambda: variables.run_keeping(body), clauses, arrive, frame)

    def intercept(landing: Landing, error: object) -> None:
        frame.set_jump(RUNNING)
        handling(error, lambda: variables.run_keeping(final))
        frame.by_jump(lambda: None, lambda: landing.leave(0))

    def finish(destination: int, _: object) -> None:
        variables.run(lambda: _run_final(frame, variables, final) if destination == NO_EXCEPTION else None)

    if final is None:
        handled()
    else:
        protected(lambda: variables.run_keeping(handled), intercept, finish)


def _run_final(frame: Frame, variables: Variables, final: Function | None) -> None:
    """Run a `finally` block with the pending jump set aside. A jump of its own replaces that."""
    pending, returned = frame.jump, frame.returned
    frame.set_jump(RUNNING)
    variables.run_keeping(final)

    def restore() -> None:
        frame.set_jump(pending)
        frame.set_returned(returned)

    frame.by_jump(restore, lambda: None)
