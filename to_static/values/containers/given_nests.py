"""A large, regular nest of the caller's, such as a graph or a grid. It is fed as vectors, whatever its lengths."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from to_static.boundary import Given, current_trace
from to_static.ir import INT64, ArrayType, Value, ops
from to_static.tracing import PYTHON_DTYPES, Exporter, Form, Maker, Run, forms
from to_static.tracing.markers import TraceAgain
from to_static.tracing.scalars import ScalarForm
from to_static.values.containers import layouts, lists, storage
from to_static.values.containers.forms import TupleForm
from to_static.values.containers.items import Items, listed, only_item
from to_static.values.containers.layouts import Containers, Layout, Numbers, Pieces, Tuples
from to_static.values.containers.pools import RowForm

# A nest of more numbers than this is fed as vectors.
MOST_SPECIALIZED = 64
# A list of these needs no layout.
_VECTORS = Numbers((int,)), Numbers((float,))


def _follow_itself(path: str) -> None:
    current_trace().policy.specialized.add(path)
    raise TraceAgain


class Watched:
    """Lists of run-time length, and what they held when this was made."""

    def __init__(self, containers: Iterable[Any]) -> None:
        self.held = [(holder, only_item(holder)) for holder in map(storage.holder_of, containers)]

    def is_changed(self) -> bool:
        return any(only_item(holder) is not items for holder, items in self.held)


class _GivenLists(storage.ListPool):
    """Its rows stand for the caller's own lists, which the guard variable `source` holds."""

    def __init__(self, source: str, elements: Items, lengths: Value) -> None:
        super().__init__()
        self.source, ends = source, ops.scan("add", lengths, 0)
        storage.replace_items(self.cells, elements, set())
        extents = Items(storage.EXTENT, list(map(listed, (ends - lengths, lengths, ends))), ops.dim(lengths, 0))
        storage.replace_items(self.extents, extents, set())
        self.watched = Watched([self.cells, self.extents])

    def export(self, exporter: Exporter) -> Callable[[Run, int, dict[int, object]], None]:
        if exporter.copies:
            return super().export(exporter)
        real = exporter.outside(self.source)
        return lambda run, index, made: made.update({index: real(run)[index]})

    def write_back(self, exporter: Exporter) -> Maker:
        real, enter = exporter.outside(self.source), super().export(exporter)

        def write(run: Run) -> None:
            made: dict[int, Any] = {}
            for index, row in enumerate(real(run)):
                enter(run, index, made)
                row[:] = made.pop(index)

        return write


class _GivenDicts:
    """A table for each of the caller's dicts that the guard variable `source` holds, made from a list of its items."""

    def __init__(self, source: str, rows: Items, site: Hashable, give_up: Callable[[], None]) -> None:
        self.source, self.give_up, self.tables = source, give_up, lists.stored(site)
        trace = current_trace()

        def add(pairs: object) -> None:
            trace.heap.born(table := dict[object, object]()).sites = frozenset([(site, dict)])
            trace.operators.make_table(table)
            trace.operators.fill_table(table, pairs)
            lists.append(self.tables, table)

        trace.operators.for_each(lists.new_list([rows]), add)
        parts: Any = storage.own(self.tables).element.children
        self.pools = [part.pool for part in parts]
        self.watched = Watched(each for pool in self.pools for each in (pool.cells, pool.extents))
        self._on_export(give_up)

    def _on_export(self, action: Callable[[], None]) -> None:
        """A table leaves as a new dict, which will not do for one of the caller's."""
        for pool in self.pools:
            pool.before_export = action

    def write_back(self, exporter: Exporter) -> Maker:
        self._on_export(lambda: None)
        real, tables = exporter.outside(self.source), exporter.export(self.tables)
        self._on_export(self.give_up)

        def write(run: Run) -> None:
            for target, table in zip(real(run), tables(run)):
                target.clear()
                target.update(table)

        return write


class _Nest:
    def __init__(self, shadow: object, path: str, source: str, pieces: Pieces) -> None:
        self.shadow = shadow
        self.path, self.source, self.pieces, self.trace = path, source, pieces, current_trace()
        self.vectors, self.containers = iter(range(len(pieces.vectors))), iter(range(len(pieces.containers)))
        self.inner: list[_GivenLists | _GivenDicts] = []

    def vector(self) -> Value:
        position = next(self.vectors)
        type, feed = ArrayType(self.pieces.vectors[position].dtype, (None,)), f"{self.source}.vectors[{position}]"
        return self.trace.outside.add_input(type, feed, self.path, [])

    def items(self, layout: Layout) -> Items:
        if isinstance(layout, Numbers):
            options = tuple(ScalarForm(dtype=layouts.dtype_of(x), weak=x in PYTHON_DTYPES) for x in layout.kinds)
            form: Form = options[0] if len(options) == 1 else forms.join_all(options)
            if len(options) > 1 and form.leaves() != [ArrayType(INT64), *(ArrayType(x.dtype) for x in options)]:
                _follow_itself(self.path)
            vectors = [self.vector() for _ in form.leaves()]
            return Items(form, list(map(listed, vectors)), ops.dim(vectors[0], 0))
        if isinstance(layout, Tuples):
            parts = list(map(self.items, layout.parts))
            form = TupleForm(children=tuple(part.element for part in parts), cls=layout.cls)
            return Items(form, [column for part in parts for column in part.columns], parts[0].length)
        source = self.trace.outside.guards.fetch(f"{self.source}.containers[{next(self.containers)}]")
        self.trace.outside.exposure.columns.append(source)
        lengths = self.vector()
        pool, count = _GivenLists(source, self.items(layout.element), lengths), ops.dim(lengths, 0)
        rows = Items(RowForm(pool=pool), [listed(ops.iota(count))], count)
        if layout.cls is list:
            self.inner.append(pool)
            return rows
        give_up = functools.partial(_follow_itself, self.path)
        self.inner.append(dicts := _GivenDicts(source, rows, ("given", self.path, len(self.inner)), give_up))
        return storage.own(dicts.tables)

    def fill(self, shadow: Any, layout: Containers) -> None:
        next(self.containers), next(self.vectors)
        elements = self.items(layout.element)
        if isinstance(shadow, list):
            list.append(shadow, elements)
        else:
            self.trace.operators.make_table(shadow)
            self.trace.operators.fill_table(shadow, lists.new_list([elements]))


class GivenNests(Given):
    def __init__(self) -> None:
        self.trace = current_trace()
        self.nests: list[_Nest] = []
        self.has_small_nest = False

    def bring(self, shadow: Any, real: object, source: str, path: str) -> bool:
        """Fill the shadow, if the real one suits."""
        policy, guards = self.trace.policy, self.trace.outside.guards
        if policy.unroll or policy.is_plain or path in policy.specialized or type(real) not in (list, dict):
            return False
        layout = layouts.layout_of(real)
        if layout is None or layout.element in _VECTORS or (pieces := layouts.split(layout, real)) is None:
            return False
        if sum(map(len, pieces.vectors)) <= MOST_SPECIALIZED and not policy.feeds_small_nests:
            self.has_small_nest |= len(pieces.containers) > 1
            return False
        source = guards.fetch(f"{guards.constant(layouts.split)}({guards.constant(layout)}, {source})")
        guards.require(f"{source} is not None", f"{path} holds the same kinds of things, and no list or dict twice")
        self.nests.append(nest := _Nest(shadow, path, source, pieces))
        self.trace.staged_optional_loop = self.trace.is_ambitious = True
        self.trace.at_entry(lambda: nest.fill(shadow, layout))
        return True

    def follow_items(self, shadow: object) -> None:
        """If this is a nest, the trace begins again and sees each of its items."""
        for nest in self.nests:
            if nest.shadow is shadow:
                _follow_itself(nest.path)

    def _changed(self) -> list[_GivenLists | _GivenDicts]:
        return [each for nest in self.nests for each in nest.inner if each.watched.is_changed()]

    def has_changes(self) -> bool:
        return bool(self._changed())

    def write_backs(self, exporter: Exporter) -> Iterator[Maker]:
        return (each.write_back(exporter) for each in self._changed())

    def guard_writes(self) -> None:
        """A list inside one nest must not also be inside another, or have a shadow of its own."""
        outside = self.trace.outside
        nests = [nest for nest in self.nests if len(nest.pieces.containers) > 1]
        shadowed = [(x, real) for x, _, real in outside.brought.values() if type(real) in (list, dict)]
        if not nests or len(shadowed) == 1:
            return
        inner = [column for nest in nests for column in nest.pieces.containers[1:]]
        if not layouts.are_distinct([real for _, real in shadowed], *inner):
            _follow_itself(nests[0].path)
        columns = [f"[{', '.join(x for x, _ in shadowed)}]", *(f"*{nest.source}.containers[1:]" for nest in nests)]
        condition = f"{outside.guards.constant(layouts.are_distinct)}({', '.join(columns)})"
        outside.guards.require(condition, f"no list or dict inside {nests[0].path} is reached in another way")
