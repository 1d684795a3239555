"""The one path by which an exception leaves the run: through each open handler, then the write-backs, then out."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, GeneratorType
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import foreign
from to_static.boundary.host import call_on_host
from to_static.boundary.running import on_run
from to_static.boundary.trace import CallTrace
from to_static.boundary.write_backs import has_unwritten_state, write_backs
from to_static.ir import Block, Constant, ConversionError, Kind, Location, Primitive, Value, bind, ops
from to_static.ir.errors import IS_PLACED, traceback_of
from to_static.ir.primitives import effects
from to_static.tracing import HAS_ACTED, HAS_RAISED, Exporter, Run, branch, each_option, ends_trace, trace_path
from to_static.tracing.journal import InstanceSlot
from to_static.tracing.markers import Choice, Deferred, HostObject, Staged, Thunk, Unreachable, type_of
from to_static.tracing.scalars import is_number, number_value, scalar
from to_static.tracing.tracebacks import ORIGIN, Route, route_of, user_locations

_SURELY_FITS = 1 << 30


@dataclass
class Handler:
    """An open `try` or `with`. `intercept(error)` returns only if the exception goes on."""

    intercept: Callable[[object], object]
    # The types that it may stop, and whether it has code to run for the others.
    catches: tuple[type, ...] = ()
    cleans_up: Callable[[], bool] = lambda: False
    # Whether it is an `except` of the user's, which a trace may have to do without.
    is_users: bool = False


def _formatted(message: str, *numbers: object) -> str:
    return message.format(*numbers)


def _uncatchable(error: BaseException, reason: str) -> ConversionError:
    return ConversionError(
        f"{type(error).__name__} arose at run time inside a `try` or `with`, which cannot handle it, because {reason}",
        "Test for the condition with `if`, or move the `try` outside the static function.",
    )


class Failures:
    def __init__(self, trace: CallTrace) -> None:
        self.trace = trace
        self.handlers: list[Handler] = []
        # The exceptions that are being handled, innermost last.
        self.active: list[object] = []
        self.generators_with_cleanup: set[CodeType] = set()
        # Those of them that a loop has begun.
        self.suspended: set[GeneratorType[object, object, object]] = set()
        # Whether a handler would have to see it if memory ran out.
        self.watches_memory = False

    @contextlib.contextmanager
    def within(self, handlers: list[Handler], active: list[object]) -> Iterator[None]:
        outer, (self.handlers, self.active) = (self.handlers, self.active), (handlers, active)
        try:
            yield
        except Exception as error:
            if not ends_trace(error):
                self.adopt(error)
            raise
        finally:
            self.handlers, self.active = outer

    def watching(self, action: Thunk, kind: type, intercept: Callable[[object], object]) -> object:
        with self.within([*self.handlers, Handler(intercept, (kind,))], self.active):
            return action()

    def _in_generators_try(self) -> bool:
        codes = self.generators_with_cleanup
        is_waiting = any(generator.gi_suspended for generator in self.suspended)
        return is_waiting or (bool(codes) and any(frame.f_code in codes for frame in self.trace.user_frames()))

    def close_generators(self) -> None:
        """Python closes one when its last reference goes, which a trace cannot tell."""
        before = self.trace.effects()
        for generator in self.suspended:
            generator.close()
        if self.trace.effects() != before:
            raise ConversionError("a generator's `finally` would run when it is dropped", "Use it up, or build a list.")

    def _ends_a_generator(self) -> bool:
        """Python would turn StopIteration into RuntimeError there, or end a `map`, and no handler is in between."""
        is_inside = self.trace.pushes or any(f.f_code.co_flags & inspect.CO_GENERATOR for f in self.trace.user_frames())
        return bool(is_inside) and not any(issubclass(StopIteration, handler.catches) for handler in self.handlers)

    def is_watched(self, kind: type | None = None) -> bool:
        """Whether a handler may see an exception of this type, or of any."""
        seen = (h.cleans_up() or (issubclass(kind, h.catches) if kind else h.catches) for h in self.handlers)
        return any(seen) or self._in_generators_try()

    def needs_care(self, kind: type | None = None) -> bool:
        """Whether such an exception cannot simply end the program."""
        is_saved = self.trace.policy.stands_alone
        return self.is_watched(kind) or (not is_saved and bool(self.active or has_unwritten_state()))

    def intercept(
        self, primitive: Primitive, operands: Sequence[Value], attributes: Mapping[str, Any]
    ) -> list[Value] | None:
        """The results of an operation that may raise, built to fail by this path; or None where it need not be."""
        if primitive is effects.check:
            return self._check(*operands, **attributes)
        if primitive.kind is Kind.CALL or attributes.get("quiet") or not self.needs_care(np.linalg.LinAlgError):
            return None
        return self._factorization(primitive, operands)

    def _check(self, condition: Value, *arguments: Value, error: Any, message: str) -> list[Value] | None:
        is_refusal = not isinstance(error, type) or issubclass(error, ConversionError)
        if is_refusal or ops.settled(condition) is True or not self.needs_care(error):
            return None
        if self.trace.has_passed(condition):
            return []
        numbers = tuple(scalar(argument, True) for argument in arguments)
        text = Deferred(str, _formatted, (message, *numbers)) if numbers else message.format()
        ops.add_if(condition, Block(), trace_path(lambda: self.raise_at_run_time(error(text))).block)
        self.trace.note_passed(condition)
        if error is MemoryError and any(MemoryError in handler.catches for handler in self.handlers):
            # Native code may never make the array, or make it elsewhere, so NumPy is asked whether it would fit.
            is_large = ops.product(arguments) > _SURELY_FITS
            branch(is_large, lambda: call_on_host(np.empty, (numbers, "u1"), {}, name="empty", pure=True), lambda: None)
        return []

    def _factorization(self, primitive: Primitive, operands: Sequence[Value]) -> list[Value]:
        """A failure leaves NaN, and only then does NumPy say whether it raises."""
        results = self.trace.add(primitive, operands, {"quiet": True})
        is_doubtful = ops.reduce("maximum", ops.isnan(results[0]))
        if self.trace.policy.stands_alone:
            is_finite = [ops.reduce("minimum", ops.eq(x - x, 0)) for x in operands]
            fails = is_doubtful if primitive.multiple else is_doubtful & is_finite[0] & is_finite[-1]
            ops.check(~fails, np.linalg.LinAlgError, f"`{primitive.name}` failed on this matrix")
            return results
        ask_numpy = functools.partial(call_on_host, primitive.kernel, operands, {}, name="except", pure=True)
        branch(is_doubtful, ask_numpy, lambda: None)
        return results

    def write_back(self) -> None:
        if has_unwritten_state() and not self.trace.policy.stands_alone:
            self.trace.outside.has_flushed = True
            self._on_host("write_back", None)

    def adopt(self, error: BaseException) -> None:
        """Note where an exception came from that no `raise` statement of the user's raised."""
        if ORIGIN not in vars(error):
            frames = reversed(list(self.trace.user_frames()))
            self.note_origin(error, (), user_locations(error.__traceback__, frames))

    def note_origin(self, error: BaseException, causes: tuple[object, ...], locations: Sequence[Location] = ()) -> None:
        route = route_of(*(locations or self.trace.route()))
        context = next((other for other in self.active[::-1] if other is not error), None)
        birth = self.trace.heap.born(error).birth
        self.trace.journal.write(InstanceSlot(error, ORIGIN), birth, (route, causes, context))

    def raise_at_run_time(self, error: object) -> NoReturn:
        if isinstance(error, Choice):
            each_option(error, self.raise_at_run_time)
        if isinstance(error, BaseException):
            self.adopt(error)
        if not isinstance(error, ConversionError):
            if self._in_generators_try():
                error = Deferred(ConversionError, _uncatchable, (error, "it is around a `yield`"))
            elif isinstance(error, StopIteration) and self._ends_a_generator():
                error = ConversionError("StopIteration arose at run time inside a generator", "Give `next` a default.")
            else:
                self._unwind(error)
        self._end_program(error)

    def _end_program(self, error: Any) -> NoReturn:
        if self.trace.policy.stands_alone:
            self._check_that_fails(error)
        else:
            self._on_host("raise", error)
        raise Unreachable

    def _unwind(self, error: Any) -> None:
        handlers = self.handlers
        for depth in reversed(range(len(handlers))):
            with self.within(handlers[:depth], self.active):
                try:
                    if handlers[depth].is_users and self.trace.policy.uncatchable:
                        self._refuse_if_caught(error, handlers[depth].catches)
                    else:
                        handlers[depth].intercept(error)
                except Exception as other:
                    if ends_trace(other):
                        raise
                    self.raise_at_run_time(other)

    def _refuse_if_caught(self, error: Any, kinds: tuple[type, ...]) -> None:
        refusal = Deferred(ConversionError, _uncatchable, (error, self.trace.policy.uncatchable))
        branch(matches(error, kinds), lambda: self._end_program(refusal), lambda: None)

    def _on_host(self, name: str, error: object) -> None:
        exporter = Exporter()
        actions, make = write_backs(exporter), exporter.export(error)
        exporter.finish()
        self.trace.host_sources |= exporter.sources
        self.trace.needs_objects |= isinstance(error, HostObject)
        locations = self.trace.route()

        def run(run: Run) -> list[object]:
            run.objects[HAS_ACTED] = True
            for action in actions:
                action(run)
            if (failure := make(run)) is None:
                return []
            failure.__dict__[IS_PLACED] = run.objects[HAS_RAISED] = True
            raise failure.with_traceback(failure.__traceback__ or traceback_of(locations))

        bind(effects.host, *exporter.values, function=on_run(name, run, only_raises=error is not None), types=())

    def _check_that_fails(self, error: BaseException | Staged) -> None:
        parts: tuple[Any, ...] = () if isinstance(error, Staged) else error.args
        template = parts[0].arguments if len(parts) == 1 and getattr(parts[0], "function", None) is _formatted else ()
        if template and isinstance(template[0], str) and all(map(is_number, template[1:])):
            text, numbers = template[0], list(map(number_value, template[1:]))
        elif isinstance(error, Staged) or any(isinstance(part, Staged) for part in foreign.nested(parts)):
            text, numbers = "its message, which is made at run time, was not saved", []
        else:
            text, numbers = ops.escaped(str(getattr(error, "cause", error))), []
        # An opaque exception comes from a host call, for which the program will be refused.
        kind = RuntimeError if isinstance(error, HostObject) else type_of(error)
        op = self.trace.append(effects.check, [Constant(False), *numbers], {"error": kind, "message": text})
        if isinstance(error, BaseException) and isinstance(route := vars(error)[ORIGIN][0], Route):
            op.location = route.locations[-1]


def matches(error: object, kinds: type | tuple[type, ...]) -> ops.Condition:
    """Whether an exception is of these types: a bool, or an IR value."""
    if not isinstance(error, HostObject):
        return isinstance(error, kinds)
    if issubclass(BaseException, kinds):
        return True
    return call_on_host(isinstance, (error, kinds), {}, False, name="except", pure=True, may_raise=False).value
