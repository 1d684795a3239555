"""Holds back the exception of Ctrl-C, or of another signal's handler, until a running program asks for it.

If the program does not ask soon, it is inside one long operation. Unless it has already changed something, it is then
abandoned and run again with the exception waiting, so that it leaves at the first place where it asks.
"""

import _signal  # type: ignore[import-not-found]  # The public wrappers take several microseconds each.
import _thread
import ctypes
import signal
import threading
from types import FrameType

from to_static.boundary.running import calls
from to_static.tracing import HAS_ACTED, Function, Objects

_NAMES = "SIGINT SIGBREAK SIGTERM SIGHUP SIGQUIT SIGALRM SIGVTALRM SIGPROF SIGUSR1 SIGUSR2".split()
_SIGNALS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]
_PATIENCE_SECONDS = 0.25

# Only the main thread runs signal handlers, so the others look at a flag that is never set.
_is_pending, _never = ctypes.c_bool(), ctypes.c_bool()
_pending: list[BaseException] = []


class _Abandoned(BaseException):
    pass


def flag_address() -> int:
    return ctypes.addressof(_is_pending if threading.current_thread() is threading.main_thread() else _never)


def take() -> BaseException:
    _is_pending.value = False
    return _pending.pop().with_traceback(None)


def _take_any() -> BaseException | None:
    return take() if _pending else None


class _Deferral:
    """Stands in for the signal handlers during one call."""

    timer: threading.Timer | None = None
    is_overdue = False

    def __init__(self, objects: Objects, can_start_over: bool) -> None:
        self.objects, self.can_start_over = objects, can_start_over
        self.handlers: dict[int, Function] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.is_overdue:
            self.is_overdue = False
            if _pending and HAS_ACTED not in self.objects and calls.objects is self.objects:
                raise _Abandoned
            return
        try:
            self.handlers[number](number, frame)
        except BaseException as error:
            # A second one does not wait, and neither does one that arrives while the user's own call runs.
            if _pending or calls.is_inside:
                raise
            _pending.append(error)
            _is_pending.value, self.number = True, number
            self.wait()

    def wait(self) -> None:
        def remind() -> None:
            self.is_overdue = True
            _thread.interrupt_main(self.number)  # type: ignore[arg-type]

        if self.can_start_over:
            self.stop_waiting()
            self.timer = threading.Timer(_PATIENCE_SECONDS, remind)
            self.timer.start()

    def stop_waiting(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer.join()


def deferring(run: Function, can_start_over: bool, feeds: object, objects: Objects, variables: object) -> object:
    if threading.current_thread() is not threading.main_thread():
        return run(feeds, objects, variables)
    ours, outer, given = _Deferral(objects, can_start_over), (calls.is_inside, calls.interruption), dict(objects)
    calls.is_inside, calls.interruption = False, _take_any
    try:
        for number, handler in zip(_SIGNALS, map(_signal.getsignal, _SIGNALS)):
            if callable(handler) and not isinstance(handler, _Deferral):
                ours.handlers[number] = handler
                _signal.signal(number, ours)
        try:
            return run(feeds, objects, variables)
        except _Abandoned:
            ours.objects = given
            ours.wait()
        try:
            return run(feeds, given, variables)
        except _Abandoned:
            pass  # The long operation comes before any place where the program asks.
    finally:
        ours.stop_waiting()
        calls.is_inside, calls.interruption = outer
        for number, handler in ours.handlers.items():
            if _signal.getsignal(number) is ours:
                _signal.signal(number, handler)
        if _pending:
            raise take()
    return None
