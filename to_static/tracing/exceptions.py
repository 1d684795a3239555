"""`raise`, `try` and `with`, for exceptions that arise while tracing. `failures` has those of the run."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.autograd.tape import GradMode
from to_static.ir import ConversionError
from to_static.tracing import protocols
from to_static.tracing.branches import settle
from to_static.tracing.failures import Handler
from to_static.tracing.journal import Slot
from to_static.tracing.jumps import RUNNING
from to_static.tracing.markers import UNBOUND, Choice, Deferred
from to_static.tracing.trace import current_trace
from to_static.tracing.truth import condition_of

if TYPE_CHECKING:
    from to_static.tracing.frames import Frame, Variables

Block = Callable[..., Any]
# What tracing itself raises, which no handler of the user's may see.
_INTERNAL = (ConversionError, RecursionError, MemoryError)


def raise_(error: Any = UNBOUND, cause: Any = UNBOUND) -> None:
    if error is UNBOUND:
        error = sys.exception() or RuntimeError("No active exception to reraise")
    if isinstance(error, Choice):
        settle(raise_, error, cause)
    if isinstance(error, Deferred) and issubclass(error.kind, BaseException):
        # Handlers match on the class alone; the real one is made by the run.
        deferred, error = error, error.kind.__new__(error.kind)
        error._deferred = deferred
    if (
        isinstance(error, BaseException)
        and not isinstance(error, Exception)
        or (isinstance(error, type) and issubclass(error, BaseException) and not issubclass(error, Exception))
    ):
        current_trace().failures.raise_at_run_time(error() if isinstance(error, type) else error)
    if cause is UNBOUND or isinstance(cause, Deferred):
        raise error
    raise error from cause


def caught() -> None:
    if isinstance(error := sys.exception(), _INTERNAL) or not isinstance(error, Exception):
        raise


def run_try(
    frame: Frame, variables: Variables, body: Block, handlers: Any, orelse: Block | None, final: Block | None
) -> None:
    frame.cleanups += 1
    try:
        if final is None:
            _run_handled(frame, variables, body, handlers, orelse)
            return
        try:
            with frame.trace.failures.handling(Handler(cleanup=lambda: _run_final_on_failure(frame, variables, final))):
                _run_handled(frame, variables, body, handlers, orelse)
        except _INTERNAL:
            raise
        except Exception:
            if not _run_final(frame, final):
                raise
        else:
            _run_final(frame, final)
    finally:
        frame.cleanups -= 1


def _run_final_on_failure(frame: Frame, variables: Variables, final: Block) -> None:
    # This path branches off in the middle of a statement, so nothing has noted the variables yet.
    variables.touch()
    _run_final(frame, final, failing=True)


def _run_final(frame: Frame, final: Block, failing: bool = False) -> bool:
    """Run a `finally` block with the pending jump set aside. Returns whether it made a jump of its own."""
    pending, returned = frame.jump, frame._returned
    frame.set_jump(RUNNING)
    final()
    if frame.jump is RUNNING:
        frame.set_jump(pending)
        frame.trace.journal.write(Slot(frame, "_returned"), frame.birth, returned)
        return False
    if failing or isinstance(frame.jump, Choice):
        raise ConversionError(
            "a jump out of `finally` may discard an exception or another jump at run time",
            "Move the `return`, `break` or `continue` after the `try` statement.",
        )
    return True


def _run_handled(frame: Frame, variables: Variables, body: Block, handlers: Any, orelse: Block | None) -> None:
    types = [BaseException if thunk is None else thunk() for thunk, _, _ in handlers]
    try:
        with frame.trace.failures.handling(Handler(catches=tuple(types))) if types else contextlib.nullcontext():
            body()
    except _INTERNAL:
        raise
    except Exception as error:
        for caught_types, (_, block, names) in zip(types, handlers):
            if isinstance(error, caught_types):
                block(getattr(error, "_deferred", error))
                for slot in names:
                    frame.trace.journal.write(slot, frame.birth, UNBOUND)
                return
        raise
    if orelse is not None:
        frame.unless_jumped(orelse, variables)


class _Manager:
    """A context manager whose methods are traced."""

    def __init__(self, manager: Any) -> None:
        self.enter = protocols.special_method(manager, "__enter__")
        self.exit = protocols.special_method(manager, "__exit__")
        self.handler: Handler | None = Handler(catches=(BaseException,))
        if self.enter is not None and self.exit is not None:
            self.handler = Handler(cleanup=self._exit_on_failure)
            return
        is_inert = isinstance(manager, np.errstate | contextlib.nullcontext | GradMode)
        if not is_inert and not isinstance(manager, contextlib._GeneratorContextManager | contextlib.suppress):
            if not hasattr(type(manager), "__enter__"):
                raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
            raise ConversionError(
                f"`with` on a `{type(manager).__name__}` cannot be compiled",
                "Put the `with` around the call instead.",
            )
        if isinstance(manager, np.errstate) and "raise" in [
            getattr(manager, f"_{n}", None) for n in ("all", "divide", "over", "under", "invalid")
        ]:
            raise ConversionError("compiled code raises no floating-point errors", "Test with `np.isfinite` instead.")
        self.enter, self.exit = manager.__enter__, manager.__exit__
        if is_inert:
            self.handler = None
        self.is_mode = isinstance(manager, GradMode | np.errstate)

    is_mode = False

    def _exit_on_failure(self) -> None:
        assert self.exit is not None
        unknown = Deferred(Exception, _unknown_exception, ())
        if condition_of(self.exit(Exception, unknown, None)) is not False:
            raise ConversionError(
                "this `with` may swallow an exception that arises at run time",
                "Test for the condition with `if`, or put the `with` around the call.",
            )

    def __enter__(self) -> Any:
        assert self.enter is not None
        return self.enter()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        assert self.exit is not None
        if error is not None and (isinstance(error, _INTERNAL) or not isinstance(error, Exception)):
            if self.is_mode:
                self.exit(None, None, None)
            return False
        outcome = self.exit(kind, error, traceback)
        return error is not None and bool(outcome)


def _unknown_exception() -> Exception:
    raise ConversionError("`__exit__` uses an exception that arose at run time", "Put the `with` around the call.")


def manager(value: Any) -> _Manager:
    return _Manager(value)


def run_with(frame: Frame, value: Any, body: Block) -> None:
    traced = _Manager(value)
    frame.cleanups += 1
    try:
        with traced as entered:
            with frame.trace.failures.handling(traced.handler) if traced.handler else contextlib.nullcontext():
                body(entered)
    finally:
        frame.cleanups -= 1
