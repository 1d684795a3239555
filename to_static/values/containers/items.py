"""Lists whose length only the run knows, and the forms of all lists."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from to_static.ir import INT64, ArrayType, Constant, ListType, Value, ops
from to_static.tracing import Exporter, Packer, Record, Unpacker, current_trace, forms
from to_static.tracing.forms import Composite
from to_static.tracing.markers import VARIES, NeedsConcrete, Staged
from to_static.tracing.opaque import HostForm
from to_static.tracing.protocol import Form, agreed
from to_static.tracing.runs import ElementMaker
from to_static.tracing.scalars import ScalarForm

INTEGER = ScalarForm(dtype=INT64, weak=True)
# More known elements than this are stored by a loop.
_LONGEST_WRITTEN_OUT = 8


class Items(Staged):
    """The one element of a list whose length only the run knows.

    Each leaf of `element` has an IR list, in which the elements lie from `start` on.
    """

    __slots__ = ("element", "stored", "length", "start")

    def __init__(self, element: Form, columns: Sequence[Value], length: ops.Index, start: ops.Index = 0) -> None:
        self.element, self.stored = element, list(columns)
        self.length, self.start = ops.settled(length), ops.settled(start)

    @property
    def columns(self) -> list[Value]:
        """`stored`, with each element that is a view as its memory now has it."""
        if not self.element.may_be_stale:
            return self.stored
        return self.filled(self.length, lambda k, to: to.with_leaves(k, self.leaves_at(k), is_old=True)).stored

    def witness(self) -> Value | None:
        return self.length if isinstance(self.length, Value) else None

    def holds_opaque(self) -> bool:
        return isinstance(self.element, HostForm)

    def leaves_at(self, position: ops.Index) -> list[Value]:
        return self.element.refreshed([ops.list_get(column, self.start + position) for column in self.stored])

    def with_leaves(self, position: ops.Index, leaves: Sequence[Value], is_old: bool = False) -> Items:
        """With `is_old`, an element has been stored there before."""
        place = self.start + position
        columns = [ops.list_set(column, place, leaf, is_old) for column, leaf in zip(self.stored, leaves)]
        return Items(self.element, columns, self.length, self.start)

    def filled(self, count: ops.Index, write: Callable[[Value, Items], Items]) -> Items:
        """`items = write(k, items)`, `count` times."""

        def step(k: Value, *columns: Value) -> list[Value]:
            return write(k, Items(self.element, columns, self.length, self.start)).stored

        columns = ops.repeat(count, self.stored, step) if self.stored else []
        return Items(self.element, columns, self.length, self.start)

    def gathered(self, count: ops.Index, source: Callable[[Value], ops.Index]) -> Items:
        """A list of `count` elements, of which element `k` is the old element `source(k)`."""
        return empty(self.element, count).filled(count, lambda k, new: new.with_leaves(k, self.leaves_at(source(k))))

    def from_zero(self) -> Items:
        """The same elements, in IR lists that start with them."""
        return self if self.start == 0 else self.gathered(self.length, lambda k: k)


class Shared(Staged):
    """The one element of a list that is in a pool."""

    __slots__ = ()

    def items(self) -> Items:
        raise NotImplementedError


class _Refreshing(set[int]):
    """The objects that `up_to_date` is describing. One may hold the list that holds it."""


def up_to_date(element: Form) -> Form:
    """An object that is the same in every element is not copied, and may have changed since it was described."""
    if element.same is VARIES:
        children = tuple(map(up_to_date, element.children))
        return element if all(map(operator.is_, children, element.children)) else replace(element, children=children)
    if not _can_change(element) or id(element.same) in (active := current_trace().part(_Refreshing)):
        return element
    active.add(id(element.same))
    try:
        return forms.as_element(forms.describe(element.same))
    finally:
        active.remove(id(element.same))


def _can_change(form: Form) -> bool:
    return form.is_mutable or any(map(_can_change, form.children))


def empty(element: Form, length: ops.Index = 0) -> Items:
    return Items(element, [ops.list_new(type) for type in element.leaves()], length)


def only_item(value: object) -> object:
    return list.__getitem__(value, 0) if isinstance(value, list) and list.__len__(value) == 1 else None


def items_of(value: object) -> Items | None:
    only = only_item(value)
    return only if isinstance(only, Items) else only.items() if isinstance(only, Shared) else None


class ListForm(Composite):
    def build(self, parts: list[object]) -> list[object]:
        return parts

    def is_like(self, other: Form) -> bool:
        return isinstance(other, ListForm | ItemsForm)

    def join(self, other: Form, same: object) -> Form:
        return super().join(other, same) if self.key == other.key else _joined_lists(self, other, same)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemsForm(Form[list[object]]):
    """Its one child is the form of every element, and its one size is the length."""

    has_start: bool = False
    is_mutable = True
    is_like = ListForm.is_like

    def join(self, other: Form, same: object) -> Form:
        return _joined_lists(self, other, same)

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(INT64)] * (1 + self.has_start)

    def leaves(self) -> list[ArrayType]:
        leaves, own = super().leaves(), 1 + self.has_start
        return leaves[:own] + [ListType(type.dtype, type.shape) for type in leaves[own:]]

    def mutables(self) -> int:
        return int(self.same is VARIES)

    def can_be_passed(self) -> bool:
        return self.same is not VARIES or (super().can_be_passed() and is_storable(self.children[0]))

    def sites_in_the_way(self) -> frozenset[Hashable]:
        return _sites_of_growing(self.children[0]) if self.same is VARIES else frozenset()

    def pack(self, value: list[object], packer: Packer) -> None:
        items = stored_items(value, self.children[0], packer.add_source(value))
        packer.values += [*map(ops.as_value, [items.length, items.start][: 1 + self.has_start]), *items.stored]

    def unpack(self, unpacker: Unpacker) -> list[Items]:
        length, element, known = _bounded(next(unpacker.values)), self.children[0], self.sizes[0]
        start = _bounded(next(unpacker.values)) if self.has_start else 0
        columns = [next(unpacker.values) for _ in element.leaves()]
        result = [Items(element, columns, known if isinstance(known, int) else length, start)]
        unpacker.made.append(current_trace().heap.born(result))
        return result

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        """In another list, it is only a length: its own elements have no leaves."""
        length, *_ = (next(columns) for _ in self.leaves())
        element = exporter.element(self.children[0], columns)
        return lambda run, leaves: [element(run, ()) for _ in range(int(leaves[length]))]


def _bounded(count: Value) -> Value:
    if not isinstance(count, Constant):
        count.bounds = 0, 2**48
    return count


def _joined_lists(a: Form, b: Form, same: object) -> Form:
    element = forms.as_element(forms.join_all(a.children + b.children))
    if isinstance(element, forms.DeadForm) and same is VARIES:
        return element
    lengths = (form.sizes[0] if isinstance(form, ItemsForm) else len(form.children) for form in (a, b))
    has_start = any(isinstance(form, ItemsForm) and form.has_start for form in (a, b))
    return ItemsForm(same, (element,), (agreed(*lengths),), has_start=has_start)


def is_storable(element: Form) -> bool:
    """Whether a list can hold such elements. IR lists do not nest."""
    return not any(isinstance(type, ListType) for type in element.leaves())


def _sites_of_growing(form: Form) -> frozenset[Hashable]:
    if form.same is not VARIES:
        return frozenset()
    inner = frozenset[Hashable]().union(*map(_sites_of_growing, form.children))
    return inner | form.sites if isinstance(form, ItemsForm) else inner


def pack_element(element: Form, value: object, sources: set[Record]) -> list[Value]:
    packer = Packer()
    packer.pack(element, value)
    sources.update(*packer.sources)
    return packer.values


def stored_items(container: list[object], element: Form, sources: set[Record]) -> Items:
    """A list's contents as IR lists of `element`. The mutable objects in it are added to `sources`."""
    if not is_storable(element):
        current_trace().policy.share(_sites_of_growing(element))
        raise NeedsConcrete("the length of a list inside a growing list", None, "Store the inner list as an array.")
    if (old := items_of(container)) is None:
        return _of_rows(element, [pack_element(element, value, sources) for value in container])
    if _same_storage(old.element, element):
        return Items(element, old.stored, old.length, old.start)
    new = Items(element, empty(element).stored, old.length, old.start)
    if old.element is forms.ABSENT_FORM:
        return new
    return new.filled(
        old.length, lambda k, to: to.with_leaves(k, pack_element(element, element_at(old, k)[0], sources))
    )


def _of_rows(element: Form, rows: list[list[Value]]) -> Items:
    return Items(element, list(map(_column, element.leaves(), zip(*rows))) or empty(element).stored, len(rows))


def _column(type: ArrayType, values: Sequence[Value]) -> Value:
    column = ops.list_new(type)
    known = [value.data for value in values if isinstance(value, Constant) and not value.ndim]
    if len(known) == len(values) > _LONGEST_WRITTEN_OUT:
        return listed(Constant(known, type.dtype))
    for position, value in enumerate(values):
        column = ops.list_set(column, position, value)
    return column


def listed(vector: Value) -> Value:
    """An IR list of the numbers in a vector."""
    start = [ops.list_new(ArrayType(vector.dtype))]
    return ops.repeat(ops.dim(vector, 0), start, lambda k, to: [ops.list_set(to, k, ops.read(vector, [k]))])[0]


def _same_storage(a: Form, b: Form) -> bool:
    if a.same is not VARIES or b.same is not VARIES:
        return a.same is not VARIES and b.same is not VARIES and type(a) is type(b)
    return a.key == b.key and a.leaves() == b.leaves() and all(map(_same_storage, a.children, b.children))


def element_at(items: Items, position: ops.Index) -> tuple[object, list[Record]]:
    """An element, and the records of the mutable objects made for it."""
    unpacker = Unpacker(items.leaves_at(position))
    return unpacker.unpack(items.element), unpacker.made
