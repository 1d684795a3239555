"""What a thread's host calls know of the run that makes them."""

import contextlib
import threading
from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir.scopes import assigned
from to_static.tracing import Objects, Run


class _Calls(threading.local):
    def __init__(self) -> None:
        # The outside objects of the call that this thread is running.
        self.objects: Objects = {}
        # Whether a host call is running, which a signal can end as it would in Python.
        self.is_inside = False
        # Gives the exception of a signal that arrived since the last host call, if any.
        self.interruption: Callable[[], BaseException | None] | None = None


calls = _Calls()


def among(objects: Objects) -> contextlib.AbstractContextManager[None]:
    """For a backward pass that runs after its forward one has ended."""
    return assigned(calls, "objects", objects)


class HostFunction:
    """What a `host` operation calls. `on_copies` takes values that are its own, and may give arrays that are not."""

    def __init__(self, name: str, on_copies: Callable[..., Sequence[object]], only_raises: bool = False) -> None:
        self.__name__, self.on_copies, self.only_raises = name, on_copies, only_raises
        # For `explain`: where and why it is called, and whether that is only our bookkeeping or a library's warning.
        self.description, self.is_rare = "", False
        # Whether a trial run may make the call, though it is not pure.
        self.is_harmless = False

    def __call__(self, *values: object) -> Sequence[object]:
        return [np.array(output) for output in self.on_copies(*values)]


def on_run(name: str, action: Callable[[Run], Sequence[object]], only_raises: bool = False) -> HostFunction:
    function = HostFunction(name, lambda *values: action(Run(values, calls.objects)), only_raises)
    function.is_rare = True
    return function
