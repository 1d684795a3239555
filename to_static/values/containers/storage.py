"""Where the elements of a list of run-time length are kept: in IR lists of its own, or in those of a pool."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from to_static.ir import Value, ops
from to_static.tracing import Exporter, Form, Record, Run, branch, current_trace, forms
from to_static.tracing.markers import VARIES, Function
from to_static.tracing.packing import with_aliases
from to_static.tracing.scalars import ScalarForm
from to_static.values.containers.contents import require_tracked
from to_static.values.containers.forms import TupleForm
from to_static.values.containers.items import (
    INTEGER,
    Items,
    Shared,
    empty,
    items_of,
    only_item,
    stored_items,
    up_to_date,
)
from to_static.values.containers.pools import Pool, Row

EXTENT = TupleForm(children=(INTEGER,) * 3, cls=tuple)


def lasting(make: Callable[[], Items]) -> list[object]:
    """A list that is there from the start of the program."""
    trace = current_trace()
    record = trace.at_entry(lambda: trace.heap.born([make()], 0))
    # It may hold the same arrays as another list, but is never that list, nor inside it.
    record.sites, record.is_original = frozenset([lasting]), True
    return record.item  # type: ignore[return-value]


def own(container: list[object]) -> Items:
    require_tracked(container)
    items = only_item(container)
    assert isinstance(items, Items)
    return items


def replace_items(container: list[object], items: Items, sources: set[Record]) -> None:
    heap = current_trace().heap
    heap.change_contents(container)
    list.__setitem__(container, slice(None), [items])
    heap.link(heap.record(container), with_aliases(sources))


def holder_of(container: Sequence[object]) -> object:
    """The object of which copies of this list's elements are aliases."""
    return row.pool.cells if isinstance(row := only_item(container), ListRow) else container


def with_room_for(container: list[object], elements: Sequence[Form], sources: set[Record]) -> Items:
    """The list's contents, stored so that such elements fit among them."""
    if isinstance(row := only_item(container), ListRow):
        if not forms.equivalent((wide := _widened(row.pool.cells, elements, sources)).element, row.pool.element):
            row.pool.write(wide, sources)
        return row.items()
    return _widened(container, elements, sources)


def _widened(container: list[object], elements: Sequence[Form], sources: set[Record]) -> Items:
    require_tracked(container)
    old = items_of(container)
    held = [up_to_date(old.element)] if old is not None else [forms.describe(item) for item in container]
    element = forms.as_element(forms.join_all([*held, *elements]))
    if isinstance(element, forms.DeadForm):
        raise element.cause.error()
    return stored_items(container, element, sources)


def reserved(container: list[object], items: Items, length: ops.Index) -> Items:
    """The same, where they have room to grow to this length."""
    return row.reserved(length) if isinstance(row := only_item(container), ListRow) else items


def commit(container: list[object], items: Items, sources: set[Record], is_resized: bool = True) -> None:
    """`items` came from `with_room_for` or `reserved`, and lie in the room that they had."""
    if not isinstance(row := only_item(container), ListRow):
        return replace_items(container, items, sources)
    row.pool.write(items, sources)
    if is_resized:
        row.set_extent(items.start, items.length, row.extent()[2])


class ListPool(Pool):
    """The elements of all its lists lie in `cells`. A list that outgrows its room moves to their end."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = lasting(lambda: empty(forms.ABSENT_FORM))
        # For each list, where it starts, its length, and where its room ends.
        self.extents = lasting(lambda: empty(EXTENT))

    @property
    def element(self) -> Form:
        return own(self.cells).element

    def contents(self) -> Form:
        return self.element

    def write(self, items: Items, sources: set[Record]) -> None:
        replace_items(self.cells, Items(items.element, items.columns, own(self.cells).length), sources)

    def reference(self, index: ops.Index) -> list[object]:
        return self.refer(index, [])

    def refer(self, index: ops.Index, stand_in: list[object]) -> list[object]:
        list.__setitem__(stand_in, slice(None), [row := ListRow(self, index)])
        current_trace().heap.born(stand_in).row = row
        return stand_in

    def add(self, stand_in: list[object]) -> None:
        """Make a list the stand-in for a new, empty row."""
        count = own(self.extents).length
        extents = own(self.extents).with_leaves(count, [ops.as_value(0)] * 3)
        replace_items(self.extents, Items(EXTENT, extents.columns, count + 1), set())
        self.refer(count, stand_in)

    def export(self, exporter: Exporter) -> Callable[[Run, int, dict[int, object]], None]:
        starts, lengths = map(exporter.value, own(self.extents).columns[:2])
        cells, element = own(self.cells), self.element
        is_vector = isinstance(element, ScalarForm) and element.same is VARIES and element.weak is not None
        if is_vector and exporter.placement.device is None:
            vector = exporter.value(ops.list_stack(cells.columns[0], cells.length))
            convert: Function = np.ndarray.tolist if getattr(element, "weak", False) else list

            def cut(run: Run, index: int, made: dict[int, object]) -> None:
                start = int(starts(run)[index])
                made[index] = convert(vector(run)[start : start + int(lengths(run)[index])])

            return cut
        columns = list(map(exporter.value, cells.columns))
        make = exporter.element(element, iter(range(len(columns)))) if element is not forms.ABSENT_FORM else None

        def enter(run: Run, index: int, made: dict[int, object]) -> None:
            made[index] = real = list[object]()
            start, data = int(starts(run)[index]), [column(run) for column in columns]
            for k in range(start, start + int(lengths(run)[index])) if make else ():
                real.append(make(run, [column[k] for column in data]))  # type: ignore[misc]

        return enter


class ListRow(Row, Shared):
    __slots__ = ()
    pool: ListPool

    def extent(self) -> list[Value]:
        extent = own(self.pool.extents).leaves_at(self.index)
        for part in extent:
            part.bounds = 0, 2**48
        return extent

    def set_extent(self, *extent: ops.Index) -> None:
        extents = own(self.pool.extents).with_leaves(self.index, list(map(ops.as_value, extent)), is_old=True)
        replace_items(self.pool.extents, extents, set())

    def items(self) -> Items:
        (start, length, _), element = self.extent(), self.pool.element
        return Items(element, own(self.pool.cells).columns, length, start)

    def reserved(self, length: ops.Index) -> Items:
        def move() -> None:
            top, old = own(self.pool.cells).length, self.items()

            def copy(k: Value, to: Items) -> Items:
                return to.with_leaves(k, [ops.list_get(column, old.start + k) for column in to.columns])

            end = top + length + ops.larger(old.length, 2)
            self.pool.write(Items(old.element, old.columns, old.length, top).filled(old.length, copy), set())
            replace_items(self.pool.cells, Items(old.element, own(self.pool.cells).columns, end), set())
            self.set_extent(top, old.length, end)

        start, _, end = self.extent()
        branch(start + length > end, move, lambda: None)
        return self.items()


class ListPools(dict[Hashable, ListPool]):
    """The pools of a trace, by site."""

    def __missing__(self, site: Hashable) -> ListPool:
        return self.setdefault(site, ListPool())
