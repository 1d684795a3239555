"""Exceptions that the run raises. On the way out, `finally` blocks run and the caller's state is written back."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn

from to_static import rewrite
from to_static.ir import Block, ConversionError, Location, Value, bind, ops
from to_static.ir.errors import at_location
from to_static.ir.primitives import effects
from to_static.tracing.branches import trace_path
from to_static.tracing.exports import Exporter, is_changed
from to_static.tracing.host import HostFunction
from to_static.tracing.markers import Deferred, Unreachable
from to_static.tracing.runs import Run
from to_static.tracing.standins import scalar
from to_static.tracing.trace import Trace, is_our_file


@dataclass
class Handler:
    """An open `try` or `with`. It has either exception types that it catches, or code that must run."""

    catches: tuple[type, ...] = ()
    cleanup: Callable[[], object] | None = None


def user_locations(traceback: TracebackType | None, outer: Iterable[FrameType] = ()) -> list[Location]:
    """One location for each call of a user's function: the open frames `outer`, then those of the traceback."""
    steps = [(frame.f_code, frame.f_lineno) for frame in outer]
    while traceback is not None:
        steps.append((traceback.tb_frame.f_code, traceback.tb_lineno))
        traceback = traceback.tb_next
    locations: list[Location] = []
    for code, line in steps:
        is_traced = rewrite.is_rewritten(code) or not locations or code.co_filename.startswith("<")
        if is_traced and not is_our_file(code.co_filename):
            if rewrite.is_block(code) and locations:
                locations.pop()
            locations.append(Location(code.co_filename, line, code.co_name))
    return locations


def with_locations(error: BaseException, locations: Sequence[Location]) -> BaseException:
    """Replace the traceback by the user's own frames."""
    chain = None
    for location in reversed(locations):
        entry = at_location(error, location).__traceback__
        assert entry is not None
        entry.tb_next, chain = chain, entry
    return error.with_traceback(chain)


def without_our_frames(error: BaseException) -> None:
    if locations := vars(error).pop("_user_locations", None):
        with_locations(error, locations)
        return
    entries, traceback = [], error.__traceback__
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    kept = [entry for entry in entries if not is_our_file(entry.tb_frame.f_code.co_filename)]
    # With no user's line to show, the fault is ours, and our frames are what a report needs.
    if kept:
        for entry, following in zip(kept, [*kept[1:], None]):
            entry.tb_next = following
        error.__traceback__ = kept[0]


def _uncatchable(kind: type) -> ConversionError:
    return ConversionError(
        f"{kind.__name__} arose at run time inside a `try` or `with`, and compiled code cannot handle it there",
        "Test for the condition with `if`, or move the `try` outside the static function.",
    )


class Failures:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.handlers: list[Handler] = []
        self.generators_with_cleanup: set[CodeType] = set()
        # The guard variables that host calls need.
        self.objects: set[str] = set()
        self.calls_host = False

    @contextlib.contextmanager
    def handling(self, handler: Handler) -> Iterator[None]:
        outer, self.handlers = self.handlers, [*self.handlers, handler]
        try:
            yield
        finally:
            self.handlers = outer

    def _in_native_cleanup(self) -> bool:
        codes = self.generators_with_cleanup
        return bool(codes) and any(frame.f_code in codes for frame in self.trace.user_frames())

    def translator(self) -> Callable[[Exception], Exception]:
        """For a failure inside a host call, where no traced handler or cleanup can run."""
        caught = tuple(kind for handler in self.handlers for kind in handler.catches or (BaseException,))
        return lambda error: _uncatchable(type(error)) if isinstance(error, caught) else error

    def has_unwritten_state(self) -> bool:
        outside = self.trace.outside
        written = self.trace.heap.record
        return any(variable._value is not variable.original for variable in outside.written) or any(
            written(shadow).written and is_changed(shadow, original) for shadow, original in outside.shadows
        )

    def needs_care(self) -> bool:
        is_unwritten = not self.trace.policy.stands_alone and self.has_unwritten_state()
        return bool(self.handlers) or is_unwritten or self._in_native_cleanup()

    def intercept_check(self, condition: Value, arguments: Sequence[Value], error: Any, message: str) -> bool:
        if not isinstance(error, type) or not self.needs_care():
            return False
        numbers = tuple(scalar(argument, True) for argument in arguments)
        failure = Deferred(error, lambda *numbers: error(message.format(*numbers)), numbers)
        path = trace_path(lambda: self.raise_at_run_time(failure))
        ops.add_if(condition, Block(), path.block)
        return True

    def write_back(self) -> None:
        if self.has_unwritten_state() and not self.trace.policy.stands_alone:
            self._on_host("write_back", lambda exporter: lambda run: None)

    def _on_host(self, name: str, prepare: Callable[[Exporter], Callable[[Run], Any]]) -> None:
        exporter = Exporter()
        actions = [*exporter.write_backs(), prepare(exporter)]
        exporter.finish()
        self.objects |= exporter.sources

        def run(run: Run) -> list[Any]:
            for action in actions:
                action(run)
            return []

        bind(effects.host, *exporter.values, function=HostFunction(name, run), types=())

    def _check_that_fails(self, error: Any, locations: Sequence[Location]) -> None:
        if isinstance(error, Deferred):
            kind, text = error.kind, "its message, which is made at run time, was not saved"
        else:
            kind, text = type(error), str(getattr(error, "cause", error))
        attributes = {"error": kind, "message": text.replace("{", "{{").replace("}", "}}")}
        op = self.trace.append(effects.check, [ops.as_value(False)], attributes)
        op.location = locations[-1] if locations else op.location

    def raise_at_run_time(self, error: Any) -> NoReturn:
        locations = user_locations(getattr(error, "__traceback__", None), reversed(list(self.trace.user_frames())))
        if not locations and (location := self.trace.locate()) is not None:
            locations = [location]
        error = getattr(error, "_deferred", error)
        kind = error.kind if isinstance(error, Deferred) else type(error)
        handlers = self.handlers
        if self._in_native_cleanup() or any(issubclass(kind, handler.catches) for handler in handlers):
            error = _uncatchable(kind)
        else:
            try:
                for depth in reversed(range(len(handlers))):
                    self.handlers = handlers[:depth]
                    if (cleanup := handlers[depth].cleanup) is not None:
                        cleanup()
            finally:
                self.handlers = handlers

        def prepare(exporter: Exporter) -> Callable[[Run], Any]:
            make = exporter.export(error) if isinstance(error, Deferred) else _copier(error)

            def fail(run: Run) -> NoReturn:
                failure = with_locations(make(run), locations)
                failure._user_locations = locations  # type: ignore[attr-defined]
                raise failure

            return fail

        if self.trace.policy.stands_alone:
            self._check_that_fails(error, locations)
        else:
            self._on_host("raise", prepare)
        raise Unreachable


def _copier(error: BaseException) -> Callable[[Run], BaseException]:
    """Each call raises an exception of its own, which holds no frame of the trace."""
    cause = error.__cause__
    for link in (error, cause):
        if link is not None:
            link.__traceback__ = link.__context__ = None

    def make(run: Run) -> BaseException:
        try:
            fresh = type(error).__new__(type(error), *error.args)
            fresh.args = error.args
            vars(fresh).update(vars(error))
        except TypeError:
            fresh = copy.copy(error)
        fresh.__cause__ = cause
        return fresh

    return make
