"""What one run of a program hands back, from which Python's objects are made."""

from collections.abc import Callable, Sequence
from typing import Any

# The keys, among a run's objects, of the opaque ones that its host calls made.
HELD, LAST_HANDLE = "held", "last handle"
# These say that the run has had an effect, and that an exception left by the path that the trace made for it.
HAS_ACTED, HAS_RAISED = "has acted", "has raised"


Objects = dict[str, Any]


class Run:
    """One call's values, the outside objects that its guards found, and what has been rebuilt so far."""

    __slots__ = ("values", "objects", "made", "recorded")

    def __init__(
        self, values: Sequence[Any], objects: Objects, recorded: Callable[[int], object] | None = None
    ) -> None:
        self.values, self.objects = values, objects
        self.made: dict[int, object] = {}
        # Makes the object for a value's position, where the tape must know of it.
        self.recorded = recorded


def hold(objects: Objects, item: object) -> float:
    """Keep an opaque object, and give its handle. They count up from 1."""
    handle = objects[LAST_HANDLE] = objects.get(LAST_HANDLE, 0) + 1
    objects.setdefault(HELD, {})[handle] = item
    return float(handle)


def held_in(objects: Objects, handle: float) -> object:
    """A negative handle numbers the guard variable that holds an object of the caller's."""
    number = int(handle)
    return objects[HELD][number] if number > 0 else objects[f"v{-number}"]


Maker = Callable[[Run], Any]
# Also takes one row of a table of leaves.
ElementMaker = Callable[[Run, Sequence[Any]], object]


def once(key: int, make: Maker) -> Maker:
    def shared(run: Run) -> object:
        if key not in run.made:
            run.made[key] = make(run)
        return run.made[key]

    return shared
