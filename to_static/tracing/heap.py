"""What the trace knows about each mutable object: its age, its origin, and what it may be an alias of."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, MappingView
from types import MemberDescriptorType
from typing import Any

from to_static.ir import Block, ConversionError, ops
from to_static.tracing.journal import LOST, ContentsSlot, InstanceSlot, Journal, Slot
from to_static.tracing.markers import Dead

STALE = Dead(
    "this value may be the same object as one that was changed in place, depending on run-time values",
    "Store or assign a `.copy()`, or write `x = x + y` in place of `x += y`.",
)


class Record:
    __slots__ = (
        "object",
        "birth",
        "source",
        "aliases",
        "written",
        "has_new_data",
        "is_lent",
        "last_read",
        "library_site",
        "order",
        "is_stopped",
        "block",
    )

    def __init__(self, object: Any, birth: int) -> None:
        self.object = object
        self.birth = birth
        # For an object that the caller can see, the guard variable that holds it.
        self.source: str | None = None
        self.aliases: dict[Record, None] = {}
        # When it, or an alias, was last changed in place.
        self.written = 0
        # For a Tensor, whether more than its flags changed.
        self.has_new_data = False
        # For a buffer, whether a host call was given a copy that it may have kept.
        self.is_lent = False
        self.last_read = 0
        # For an object that library code made while tracing, the call that did.
        self.library_site: Any = None
        # For a Tensor whose `stop_gradient` only the run knows, that flag. Its own is then False.
        self.is_stopped: Any = None
        # For a set of the caller's, the order of its members, which a copy need not have.
        self.order: list[Any] | None = None
        self.block = ops.active_builder().block


class FlagSlot(Slot):
    """`stop_gradient` of the Tensor whose record is the owner."""

    __slots__ = ()

    def get(self) -> Any:
        return self.owner.object._stop_gradient if self.owner.is_stopped is None else self.owner.is_stopped

    def set(self, value: Any) -> None:
        self.owner.object._stop_gradient, self.owner.is_stopped = value is True, None if type(value) is bool else value


class Heap:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._records: dict[int, Record] = {}
        self.spliced: dict[Block, Block] = {}
        self.undone: list[tuple[int, int]] = []
        self.before_lent_write: Callable[[], None] | None = None
        self.links: list[tuple[Record, Record]] = []

    def find(self, object: Any) -> Record | None:
        return self._records.get(id(object))

    def born(self, object: Any, birth: int | None = None) -> Record:
        """The object's record, made now if it has none."""
        if id(object) not in self._records:
            self._records[id(object)] = Record(object, self.journal.now() if birth is None else birth)
        return self._records[id(object)]

    def record(self, object: Any) -> Record:
        """An object that was never seen counts as old, so that its changes are always undone."""
        return self.born(object, 0)

    def link(self, record: Record, others: Iterable[Record]) -> None:
        for other in others:
            if other is not record and other not in record.aliases:
                record.aliases[other] = other.aliases[record] = None
                self.links.append((record, other))

    def _exists(self, record: Record) -> bool:
        """False for an object of a path that has ended, or of an attempt that was undone."""
        if record.source is not None:
            return True
        while record.block in self.spliced:
            record.block = self.spliced[record.block]
        return record.block.open and not any(start < record.birth < end for start, end in self.undone)

    def note_write(self, record: Record) -> list[Record]:
        """Return the aliases that a write to this object may reach."""
        aliases = [alias for alias in record.aliases if self._exists(alias)]
        if isinstance(record.object, list):
            # A list is also linked to its elements, which do not change with it.
            aliases = [alias for alias in aliases if isinstance(alias.object, list)]
        if self.before_lent_write and any(each.is_lent for each in [record, *record.aliases]):
            self.before_lent_write()
        for each in [record, *aliases]:
            each.written = self.journal.now()
        return aliases

    def viewed(self, tensor: Any) -> Record:
        """Stands for a Tensor among the aliases of what may be a view of it. Writes pass to it, and not from it."""
        record, stand_in = self.record(tensor), self.born(weakref.ref(tensor))
        stand_in.birth, stand_in.block, stand_in.source = record.birth, record.block, record.source
        return stand_in

    def before_write(self, record: Record, reaches_viewed: bool = True, field: str | None = None) -> None:
        for alias in self.note_write(record):
            if not reaches_viewed and isinstance(alias.object, list):
                continue  # Only a flag changes, and the list keeps its data.
            if not isinstance(alias.object, weakref.ref):
                self.invalidate(alias, field=field)
            elif reaches_viewed:
                viewed = self.record(alias.object())
                for each in [viewed, *self.note_write(viewed)]:
                    if each is not record and not isinstance(each.object, weakref.ref):
                        self.invalidate(each)

    def invalidate(self, record: Record, dead: Dead = STALE, field: str | None = None) -> None:
        """`field` is one that the object may not have yet."""
        if record.source is not None:
            raise ConversionError(
                "this changes an object that may be the caller's own, depending on run-time values",
                "Make a `.copy()` of the argument first, or write `x = x + y` in place of `x += y`.",
            )
        object = record.object
        if isinstance(object, list | dict | set):
            slots: list[Slot] = [ContentsSlot(object)]
        elif hasattr(type(object), "_value"):
            slots = [Slot(object, "_value")]
        else:
            slots = [
                attribute_slot(object, name) for name in dict.fromkeys([*fields_of(object), *filter(None, [field])])
            ]
        for slot in slots:
            self.journal.write(slot, record.birth, dead)

    def change_contents(self, container: Any) -> None:
        """Call before changing a list, dict or set."""
        record = self.record(container)
        self.before_write(record)
        self.journal.touch(ContentsSlot(container), record.birth)


def require_tracked(container: Any) -> None:
    if isinstance(container, list):
        if len(container) == 1 and isinstance(container[0], Dead):
            raise container[0].error()
    elif isinstance(container, MappingView):
        # Its `mapping` is a proxy, which is no dict.
        require_tracked(dict(getattr(container, "mapping", ())))
    elif isinstance(container, dict | set) and LOST in container:
        raise (container[LOST] if isinstance(container, dict) else _LOST_SET).error()


_LOST_SET = Dead("the members of this set depend on run-time values", "Use a boolean array in place of the set.")


def _slot_names(cls: type) -> list[str]:
    members = (
        name for base in cls.__mro__ for name, item in vars(base).items() if isinstance(item, MemberDescriptorType)
    )
    return [name for name in members if name != "__dict__"]


def attribute_slot(instance: Any, name: str) -> Slot:
    return Slot(instance, name) if name in _slot_names(type(instance)) else InstanceSlot(instance, name)


def fields_of(instance: Any) -> dict[str, Any]:
    fields = dict(getattr(instance, "__dict__", {}))
    for name in _slot_names(type(instance)):
        if hasattr(instance, name):
            fields[name] = object.__getattribute__(instance, name)
    return fields
