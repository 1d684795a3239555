"""What the trace knows about each mutable object: its age, its origin, and what it may be an alias of."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from to_static.ir import Block, ConversionError, ops
from to_static.tracing.journal import Journal
from to_static.tracing.markers import Dead
from to_static.tracing.protocol import family_of

Item = TypeVar("Item")
STALE = Dead(
    "this value may be the same object as one that was changed in place, depending on run-time values",
    "Store or assign a `.copy()`, or write `x = x + y` in place of `x += y`.",
)
_UNKNOWN_SITE = frozenset[Hashable]([None])


@dataclass(eq=False, slots=True)
class Record:
    item: object
    birth: int
    block: Block
    # For an object that the caller can see, the guard variable that holds it.
    source: str | None = None
    aliases: dict[Record, None] = field(default_factory=dict)
    # When it, or an alias, was last changed in place.
    written: int = 0
    # Whether a host call was given a copy that it may have kept.
    is_lent: bool = False
    last_read: int = 0
    # For an object that library code made while tracing, the call that did.
    library_site: Hashable = None
    # For a record that `Heap.viewed` made, the one that it stands for.
    viewed: Record | None = None
    # For an instance's `__dict__`, the instance.
    part_of: Record | None = None
    # Where it was made; after a join, wherever it may have been.
    sites: frozenset[Hashable] = frozenset()
    # For an object that is a row of a pool, which row.
    row: Any = None
    # Whether it was made as itself, and not by a join, to stand for others.
    is_original: bool = False

    @property
    def links_elements(self) -> bool:
        return family_of(self.item).links_elements

    def reaches(self, alias: Record) -> bool:
        """Whether a write to this may change the alias. A container's elements do not change with it."""
        if not self.links_elements or not alias.links_elements:
            return not self.links_elements
        own, younger = self.sites or _UNKNOWN_SITE, max(self, alias, key=lambda record: record.birth)
        may_be_it = not younger.is_original and not own.isdisjoint(alias.sites or _UNKNOWN_SITE)
        return may_be_it or not own.isdisjoint(family_of(alias.item).sites_inside(alias.item))


class Heap:
    def __init__(self, journal: Journal, share: Callable[[frozenset[Hashable]], None]) -> None:
        self.journal, self.share = journal, share
        self._records: dict[int, Record] = {}
        self.spliced: dict[Block, Block] = {}
        self.undone: list[tuple[int, int]] = []
        self.before_lent_write: Callable[[], None] | None = None
        self.links: list[tuple[Record, Record]] = []

    def find(self, item: object) -> Record | None:
        return self._records.get(id(item))

    def source_of(self, item: object) -> str | None:
        """The guard variable that holds the object, if it is the caller's."""
        return record.source if (record := self.find(item)) else None

    def find_memory(self, item: object) -> Record | None:
        """The record that notes the writes to this value."""
        return self.find(family_of(item).memory(item))

    def sites_of(self, item: object) -> frozenset[Hashable]:
        sites = record.sites if (record := self.find_memory(item)) else frozenset()
        return sites or (_UNKNOWN_SITE if family_of(item).links_elements else sites)

    def stale(self, written: Record) -> Dead:
        """What is left of the copies of an object that has changed. In a pool it would have none."""
        return replace(STALE, remedy=lambda: self.share(written.sites))

    def born(self, item: object, birth: int | None = None) -> Record:
        """The object's record, made now if it has none."""
        if id(item) not in self._records:
            birth = self.journal.now() if birth is None else birth
            self._records[id(item)] = Record(item, birth, ops.active_builder().block)
        return self._records[id(item)]

    def new(self, item: Item) -> Item:
        """The object, noted as one that the trace has made."""
        if id(item) not in self._records:
            (record := self.born(item)).is_original = True
            family_of(item).on_creation(item, record)
        return item

    def record(self, item: object) -> Record:
        """An object that was never seen counts as old, so that its changes are always undone."""
        return self.born(item, 0)

    def link(self, record: Record, others: Iterable[Record]) -> None:
        for other in others:
            if other is not record and other not in record.aliases:
                record.aliases[other] = other.aliases[record] = None
                self.links.append((record, other))

    def unlink_views(self, first: int) -> None:
        """Forget what the links from that one on say may be a view."""
        for record, other in self.links[first:]:
            if record.viewed or other.viewed:
                record.aliases.pop(other, None)
                other.aliases.pop(record, None)

    def exists(self, record: Record) -> bool:
        """False for an object of a path that has ended, or of an attempt that was undone."""
        if record.source is not None:
            return True
        while record.block in self.spliced:
            record.block = self.spliced[record.block]
        return record.block.open and not any(start < record.birth < end for start, end in self.undone)

    def note_write(self, record: Record) -> list[Record]:
        """Return the aliases that a write to this object may reach."""
        aliases = [alias for alias in record.aliases if self.exists(alias) and record.reaches(alias)]
        if self.before_lent_write and any(each.is_lent for each in [record, *record.aliases]):
            self.before_lent_write()
        for each in [record, *aliases]:
            each.written = self.journal.now()
        return aliases

    def viewed(self, item: object) -> Record:
        """Stands for an object among the aliases of what may be a view of it."""
        record, stand_in = self.record(item), self.born(weakref.ref(item))
        stand_in.birth, stand_in.block, stand_in.source = record.birth, record.block, record.source
        stand_in.viewed = record
        return stand_in

    def is_perhaps_a_view(self, record: Record) -> bool:
        return any(alias.viewed is not None for alias in record.aliases)

    def stale_view(self, remedy: Callable[[], None]) -> Dead:
        cause = "this value may be a view of a Tensor that was changed in place, depending on run-time values"
        return Dead(cause, "Keep a `.clone()` of the view, or make the view after the write.", remedy)

    def before_write(self, record: Record, changes_data: bool = True, field: str | None = None) -> None:
        """Without `changes_data` only a flag changes, which neither a container nor a viewed object shares."""
        for alias in self.note_write(record):
            if alias.viewed is None and (changes_data or not alias.links_elements):
                self.invalidate(alias, self.stale(record), field)
            elif alias.viewed is not None and changes_data:
                for each in [alias.viewed, *self.note_write(alias.viewed)]:
                    if each is not record and each.viewed is None:
                        self.invalidate(each)

    def invalidate(self, record: Record, dead: Dead = STALE, field: str | None = None) -> None:
        """`field` is one that the object may not have yet."""
        if record.row is not None:
            raise dead.error()
        if record.source is not None:
            dead.remedy()
            raise ConversionError(
                "this changes an object that may be the caller's own, depending on run-time values",
                "Make a `.copy()` of the argument first, or write `x = x + y` in place of `x += y`.",
            )
        for slot in family_of(record.item).slots(record.item, field):
            self.journal.write(slot, record.birth, dead)

    def change_contents(self, container: object) -> None:
        """Call before changing what a container holds."""
        self.before_write(record := self.record(container))
        if record.part_of is not None:
            self.before_write(record.part_of)
        for slot in family_of(container).slots(container):
            self.journal.touch(slot, record.birth)
