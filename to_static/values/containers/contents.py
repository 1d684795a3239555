"""The contents of a list, dict or set, as the journal keeps them, and what is left where they are lost."""

import collections
import operator
from collections.abc import Collection, Hashable, Mapping, MappingView
from dataclasses import dataclass, replace
from typing import Any

from to_static.tracing import Slot, current_trace, is_users_class
from to_static.tracing.markers import Choice, Dead, Function

# A key of a dict, or a member of a set, whose real contents are not what it stands for.
LOST = object()
# Shared by a trace in which the order of some set shows.
ORDERED_SETS = frozenset[Hashable](["the order of sets"])

_UNLIKE = Dead(
    "what this dict, set or list holds depends on run-time values in a way that cannot be compiled",
    "Give a dict the same keys on every path, and a list elements of one kind.",
)
_LOST_SET = Dead("the members of this set depend on run-time values", "Use a boolean array in place of the set.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Backing(Dead):
    """All that a dict, a set or a deque holds when the run keeps its contents in `parts`, which are lists.

    It never changes, so its container may be copied freely. To code that does not know it, the contents are lost.
    """

    parts: tuple[Any, ...]
    # The container's methods, to be traced.
    methods: Mapping[str, Function]
    # Fills an empty container from the real parts.
    fill: Function

    __eq__, __hash__ = object.__eq__, object.__hash__

    def usable_parts(self) -> tuple[Any, ...]:
        for part in self.parts:
            if isinstance(part, Dead):
                raise part.error()
        return self.parts


def backing_of(container: object) -> Backing | None:
    if isinstance(container, dict):
        found = dict.get(container, LOST)
    elif isinstance(container, collections.deque):
        found = container[0] if len(container) == 1 else None
    elif isinstance(container, set) and set.__contains__(container, LOST):
        found = next((member for member in container if member is not LOST), None)
    else:
        return None
    return found if isinstance(found, Backing) else None


def library_class(cls: type) -> Any:
    """The class whose methods an instance has when the user's overrides are left aside."""
    return next(base for base in cls.__mro__ if not is_users_class(base) and issubclass(base, list | dict | set))


class ContentsSlot(Slot):
    """All that a list, dict or set holds. `get` gives a copy."""

    __slots__ = ()
    holds_copy = True

    def get(self) -> Collection[object]:
        if isinstance(owner := self.owner, dict):
            return dict(owner.items())
        return list(owner) if isinstance(owner, list) else frozenset(owner)

    def set(self, value: Any) -> None:
        owner, base = self.owner, library_class(type(self.owner))
        if isinstance(value, Choice):
            value = replace(_UNLIKE, remedy=lambda: _share(owner))
        if isinstance(owner, list):
            base.__setitem__(owner, slice(None), [value] if isinstance(value, Dead) else value)
        elif isinstance(owner, dict):
            value = {LOST: value} if isinstance(value, Dead) else value
            # A loop over the dict must not see it emptied.
            if len(value) != len(owner) or not all(map(operator.is_, value, owner)):
                base.clear(owner)
            for key, item in value.items():
                base.__setitem__(owner, key, item)
        else:
            base.clear(owner)
            base.update(owner, {LOST} if isinstance(value, Dead) else value)


def _share(container: object) -> None:
    current_trace().policy.share(current_trace().heap.sites_of(container))


def require_tracked(container: object) -> None:
    if isinstance(container, list):
        if len(container) == 1 and isinstance(only := list.__getitem__(container, 0), Dead):
            raise only.error()
    elif isinstance(container, MappingView):
        # Its `mapping` is a proxy, which is no dict.
        for key, item in getattr(container, "mapping", {}).items():
            if key is LOST:
                raise item.error()
    elif (backing := backing_of(container)) is not None:
        raise backing.error()
    elif isinstance(container, dict) and isinstance(cause := dict.get(container, LOST), Dead):
        if cause.cause != _UNLIKE.cause and current_trace().heap.source_of(container) is None:
            cause.remedy()
            _share(container)
        raise cause.error()
    elif isinstance(container, set) and set.__contains__(container, LOST):
        _share(container)
        raise _LOST_SET.error()
