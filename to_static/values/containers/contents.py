"""The contents of a list, dict or set, as the journal keeps them, and what is left where they are lost."""

import operator
from collections.abc import Collection, MappingView
from typing import Any

from to_static.tracing import Slot
from to_static.tracing.markers import Choice, Dead

# The one key of a dict, or the one member of a set, whose contents could not be tracked.
LOST = object()


class ContentsSlot(Slot):
    """All that a list, dict or set holds. `get` gives a copy."""

    __slots__ = ()
    holds_copy = True

    def get(self) -> Collection[object]:
        owner = self.owner
        return list(owner) if isinstance(owner, list) else dict(owner) if isinstance(owner, dict) else frozenset(owner)

    def set(self, value: Any) -> None:
        if isinstance(value, Choice):
            value = Dead(
                "what this dict, set or list holds depends on run-time values in a way that cannot be compiled",
                "Give a dict the same keys on every path, and a list elements of one kind.",
            )
        if isinstance(self.owner, list):
            self.owner[:] = [value] if isinstance(value, Dead) else value
            return
        # A loop over the dict must not see it emptied.
        if isinstance(value, dict) and all(map(operator.is_, value, self.owner)) and len(value) == len(self.owner):
            for key, item in value.items():
                self.owner[key] = item
            return
        self.owner.clear()
        if isinstance(value, Dead) and isinstance(self.owner, dict):
            self.owner[LOST] = value
        else:
            self.owner.update({LOST} if isinstance(value, Dead) else value)


def require_tracked(container: object) -> None:
    if isinstance(container, list):
        if len(container) == 1 and isinstance(container[0], Dead):
            raise container[0].error()
    elif isinstance(container, MappingView):
        # Its `mapping` is a proxy, which is no dict.
        require_tracked(dict(getattr(container, "mapping", ())))
    elif isinstance(container, dict | set) and LOST in container:
        raise (container[LOST] if isinstance(container, dict) else _LOST_SET).error()


_LOST_SET = Dead("the members of this set depend on run-time values", "Use a boolean array in place of the set.")
