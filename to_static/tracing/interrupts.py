"""Ctrl-C, and other signals whose handlers raise, in a program that has something to do before it ends.

While such a program runs, each handler's exception is kept aside, and raised at the end of the next trip of a
long loop. Any other program is simply abandoned by its backend.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # The public wrappers take several microseconds each.
import ctypes
import functools
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from to_static.ir import ArrayType, Block, Operation, Value, bind, ops
from to_static.ir.primitives import control, effects, indexing
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.types import INT64
from to_static.tracing.branches import trace_path
from to_static.tracing.host import OPAQUE, call_on_host, calls
from to_static.tracing.markers import Deferred
from to_static.tracing.write_backs import has_unwritten_state

if TYPE_CHECKING:
    from to_static.tracing.failures import Handler
    from to_static.tracing.trace import Trace

_NAMES = "SIGINT SIGBREAK SIGTERM SIGHUP SIGQUIT SIGALRM SIGVTALRM SIGPROF SIGUSR1 SIGUSR2".split()
_SIGNALS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]
# What a size that only the run knows is taken to be, and how many elements take a noticeable time.
_ASSUMED_SIZE, _LONG = 1 << 20, 1 << 27

# Only the main thread runs signal handlers, so the others look at a flag that is never set.
_is_pending, _never = ctypes.c_bool(), ctypes.c_bool()
_pending: list[BaseException] = []


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _flag_address() -> int:
    return ctypes.addressof(_is_pending if _is_main_thread() else _never)


def _take() -> BaseException:
    _is_pending.value = False
    return _pending.pop().with_traceback(None)


def _take_any() -> BaseException | None:
    return _take() if _pending else None


def _defer(handler: Callable[..., Any], *arguments: Any) -> None:
    try:
        handler(*arguments)
    except BaseException as error:
        # A second one does not wait, and neither does one that arrives while the user's own call runs.
        if _pending or calls.is_inside:
            raise
        _pending.append(error)
        _is_pending.value = True


def deferring(run: Callable[..., Any], *arguments: Any) -> Any:
    if not _is_main_thread():
        return run(*arguments)
    replaced, outer = {}, (calls.is_inside, calls.interruption)
    calls.is_inside, calls.interruption = False, _take_any
    try:
        for number, handler in zip(_SIGNALS, map(_signal.getsignal, _SIGNALS)):
            if callable(handler) and getattr(handler, "func", None) is not _defer:
                replaced[number] = handler, functools.partial(_defer, handler)
                _signal.signal(number, replaced[number][1])
        return run(*arguments)
    finally:
        calls.is_inside, calls.interruption = outer
        for number, (handler, ours) in replaced.items():
            if _signal.getsignal(number) is ours:
                _signal.signal(number, handler)
        if _pending:
            raise _take()


def _trips(count: Value | int | None) -> int:
    most = _LONG if count is None else bounds_of(ops.as_value(count))[1]
    return most if most < LARGEST_SIZE // 2 or most > 2 * LARGEST_SIZE else _ASSUMED_SIZE


def _work(op: Operation) -> int:
    inside = sum(_work(inner) for region in op.regions for inner in region.ops)
    if op.primitive in control.LOOPS:
        return _trips(op.operands[0]) * (1 + inside)
    calls_python = "function" in op.attributes and op.attributes["function"].__name__ != "raise"
    # An update's result is as large as its array, but only the part that it writes is work.
    touched = op.operands[1:2] if op.primitive is indexing.update else op.results * (not op.regions)
    sizes = (_ASSUMED_SIZE if x.type.size is None else x.type.size for x in touched)
    return inside + max(sizes, default=1) + _ASSUMED_SIZE * calls_python


class Interrupts:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.are_deferred = False
        # The long loops that have nothing to do before they are left.
        self._careless: list[Block] = []

    @staticmethod
    def _sees(handler: Handler) -> bool:
        """To `except Exception` and the like, it is as if the signal came just after the statement."""
        named = any(issubclass(kind, TimeoutError) for kind in handler.catches)
        return handler.cleans_up() or named or issubclass(KeyboardInterrupt, handler.catches)

    def note(self, handler: Handler) -> None:
        self.are_deferred |= self._sees(handler) and not self.trace.policy.stands_alone

    @functools.cached_property
    def _address(self) -> Value:
        outside = self.trace.outside
        return outside.add_input(ArrayType(INT64), f"{outside.guards.constant(_flag_address)}()", "interrupt", [])

    def _poll(self, is_watched: bool) -> None:
        def leave() -> None:
            failures = self.trace.failures
            if is_watched:
                failures.raise_at_run_time(
                    call_on_host(_take, (), {}, OPAQUE, name="interrupt", pure=True, may_raise=False)
                )
            with failures.within([], []):
                failures.raise_at_run_time(Deferred(BaseException, _take, ()))

        ops.add_if(bind(effects.interrupted, self._address), trace_path(leave).block, Block())

    def end_trip(self, body: Block, count: Value | int | None) -> None:
        if self.trace.policy.stands_alone or _trips(count) * (1 + sum(map(_work, body.ops))) < _LONG:
            return
        is_watched = any(map(self._sees, self.trace.failures.handlers))
        if is_watched or has_unwritten_state():
            self.are_deferred = True
            self._poll(is_watched)
        else:
            self._careless.append(body)

    def finish(self) -> None:
        """With handlers deferred, no backend ends a loop by itself."""
        for body in self._careless if self.are_deferred else ():
            with self.trace.inside(body):
                with self.trace.inside(Block()) as leaving:
                    bind(effects.host, function=_raise_pending, types=())
                ops.add_if(bind(effects.interrupted, self._address), leaving, Block())


def _raise_pending() -> None:
    raise _take()


# A host call of this name changes nothing, so that the run can still start over.
_raise_pending.__name__ = "raise"
