"""Instances of a class that the run holds: one list for each attribute, and an instance is a position in them."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from to_static.ir import ops
from to_static.tracing import Exporter, Run, Slot, current_trace, forms, number_value, scalar
from to_static.tracing.journal import attribute_slot, fields_of
from to_static.tracing.markers import UNBOUND, Choice
from to_static.values.containers import lists, storage
from to_static.values.containers.items import empty
from to_static.values.containers.pools import Pool, Row

# The key, among what a run has made, of the instances that wait for their attributes.
_WAITING = -1


class InstanceRow(Row):
    """While it is being constructed, `assigned` is the attributes that it has been given."""

    __slots__ = ("assigned", "birth")
    pool: InstancePool

    def __init__(self, pool: InstancePool, index: ops.Index) -> None:
        super().__init__(pool, index)
        self.assigned: object = None
        self.birth = current_trace().journal.now()

    def surely_assigned(self) -> frozenset[str]:
        paths = self.assigned.options.values() if isinstance(self.assigned, Choice) else [self.assigned]
        return frozenset.intersection(*(path if isinstance(path, frozenset) else frozenset() for path in paths))

    def read(self, name: str) -> object:
        """UNBOUND if it has no such attribute."""
        pool = self.pool
        if name not in pool.attributes:
            return UNBOUND
        for row in [self] if self in pool.unfinished else pool.unfinished:
            pool.may_lack({name} - row.surely_assigned())
        return lists.at(pool.attributes[name], self.index)

    def write(self, name: str, value: object) -> None:
        pool = self.pool
        if name not in pool.attributes:
            pool.attributes[name] = storage.lasting(lambda: empty(forms.ABSENT_FORM))
            pool.may_lack({name for assigned in pool.constructed if name not in assigned})
        column = pool.attributes[name]
        length = None if self not in pool.unfinished else ops.larger(lists.length(column), self.index + 1)
        lists.set_at(column, self.index, value, length)
        if self in pool.unfinished:
            current_trace().journal.write(Slot(self, "assigned"), self.birth, self.surely_assigned() | {name})

    def finish(self, is_whole: bool = True) -> None:
        if self in self.pool.unfinished:
            self.pool.unfinished.remove(self)
            if is_whole:
                self.pool.constructed.append(assigned := self.surely_assigned())
                self.pool.may_lack(self.pool.attributes.keys() - assigned)

    __eq__, __hash__ = object.__eq__, object.__hash__


class InstancePool(Pool):
    """An attribute that some instance may lack starts as UNBOUND in all of them. Any other needs no such mark."""

    def __init__(self, cls: type, site: Hashable) -> None:
        super().__init__()
        self.cls, self.site = cls, site
        self.count: object = 0
        self.attributes: dict[str, list[object]] = {}
        self.unfinished: list[InstanceRow] = []
        # What each constructor has surely assigned.
        self.constructed: list[frozenset[str]] = []

    def may_lack(self, names: set[str]) -> None:
        current_trace().policy.share(frozenset((self.site, name) for name in names))

    def reference(self, index: ops.Index) -> object:
        instance: object = object.__new__(self.cls)
        current_trace().heap.born(instance).row = InstanceRow(self, index)
        return instance

    def add(self, instance: object) -> None:
        """Make a new instance the stand-in for a new row, to which its attributes move."""
        trace, fields = current_trace(), fields_of(instance)
        index = ops.settled(number_value(self.count))
        trace.journal.write(Slot(self, "count"), 0, scalar(ops.as_value(index + 1), True))
        trace.heap.born(instance).row = row = InstanceRow(self, index)
        row.assigned = frozenset()
        self.unfinished.append(row)
        marked = (key[1] for key in trace.policy.shared if isinstance(key, tuple) and key[0] == self.site)
        for name in sorted(marked):
            row.write(name, UNBOUND)
        for name, value in fields.items():
            attribute_slot(instance, name).set(UNBOUND)
            row.write(name, value)
        if fields:
            row.finish()

    def export(self, exporter: Exporter) -> Callable[[Run, int, dict[int, object]], None]:
        for row in self.unfinished:
            self.may_lack(self.attributes.keys() - row.surely_assigned())
        cls, attributes = self.cls, []
        for name, column in self.attributes.items():
            if (items := storage.own(column)).element is not forms.ABSENT_FORM:
                leaves = list(map(exporter.value, items.columns))
                attributes.append((name, leaves, exporter.element(items.element, iter(range(len(leaves))))))

        def fill(run: Run, index: int, instance: object) -> None:
            for name, leaves, make in attributes:
                if (value := make(run, [column(run)[index] for column in leaves])) is not UNBOUND:
                    object.__setattr__(instance, name, value)

        def enter(run: Run, index: int, made: dict[int, object]) -> None:
            """By a queue, since a chain of instances may be longer than Python can recurse."""
            made[index] = object.__new__(cls)
            waiting = run.made.setdefault(_WAITING, [])
            assert isinstance(waiting, list)
            waiting.append((fill, index, made[index]))
            if len(waiting) == 1:
                for action, *arguments in waiting:
                    action(run, *arguments)
                waiting.clear()

        return enter


class InstancePools(dict[type, InstancePool]):
    """The pools of a trace, by class."""


def instance_row(value: object) -> InstanceRow | None:
    record = current_trace().heap.find(value)
    return record.row if record is not None and isinstance(record.row, InstanceRow) else None
