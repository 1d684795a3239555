"""What a thread's host calls know of the run that makes them."""

import threading
from collections.abc import Callable, Sequence

from to_static.tracing import Objects, Run


class _Calls(threading.local):
    # The outside objects of the call that this thread is running.
    objects: Objects = {}
    # Whether a host call is running, which a signal can end as it would in Python.
    is_inside = False
    # Gives the exception of a signal that arrived since the last host call, if any.
    interruption: Callable[[], BaseException | None] | None = None


calls = _Calls()


class HostFunction:
    def __init__(self, name: str, run: Callable[[Run], Sequence[object]], only_raises: bool = False) -> None:
        self.__name__, self.run, self.only_raises = name, run, only_raises

    def __call__(self, *values: object) -> Sequence[object]:
        return self.run(Run(values, calls.objects))
