"""Turns values into the flat IR values of a form, and back."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from to_static.autograd import tape
from to_static.ir import ArrayType, Constant, ListType, Value, ops
from to_static.ir.types import BOOL, FLOAT64, INT64
from to_static.tensor.tensor import ir_value, sources_of, wrap
from to_static.tracing.forms import Form, Items, describe, items_of, option_index, parts_of, rebuild
from to_static.tracing.heap import Record
from to_static.tracing.markers import ABSENT, VARIES, Choice, HostObject, NeedsConcrete, choice
from to_static.tracing.scalars import number_value, scalar, weakness
from to_static.tracing.trace import current_trace
from to_static.values.arrays.staged import Buffer, StagedArray

_MUTABLE = ("array", "tensor", "list", "dict", "object", "exception", "items")


def leaf_types(form: Form) -> list[ArrayType]:
    family = form.family
    if form.same is not VARIES:
        return []
    if family == "scalar":
        return [ArrayType(form.kind[1])] + [ArrayType(BOOL)] * (form.traits[0] is None)
    if form.view is not None:
        return [ArrayType(INT64)] * len(form.view.passed())
    if family == "host":
        return [ArrayType(FLOAT64)]
    if family in ("value", "array", "tensor"):
        shape = tuple(size if isinstance(size, int) else None for size in form.sizes)
        return [ArrayType(form.kind[1], shape)] + [ArrayType(INT64)] * (family == "array")
    inner = [type for child in form.children for type in leaf_types(child)]
    if family == "items":
        return [ArrayType(INT64), *(ListType(type.dtype, type.shape) for type in inner)]
    return [ArrayType(INT64)] * (family == "choice") + inner


def handle_leaves(form: Form) -> list[bool]:
    """For each leaf, whether it holds the handles of opaque objects."""
    if form.same is not VARIES or not form.children:
        return [form.family == "host"] * len(leaf_types(form))
    inner = [is_handle for child in form.children for is_handle in handle_leaves(child)]
    return [False] * (form.family in ("choice", "items")) + inner


def is_storable(element: Form) -> bool:
    """Whether a list can hold such elements. IR lists do not nest."""
    return not any(isinstance(type, ListType) for type in leaf_types(element))


class Packer:
    """`sources` gets, for each mutable object that the form will make, the objects packed into it."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.sources: list[set[Record]] = []

    def add_source(self, *objects: Any) -> set[Record]:
        self.sources.append(set(filter(None, map(current_trace().heap.find, objects))))
        return self.sources[-1]

    def pack(self, form: Form, value: Any) -> None:
        family = form.family
        if form.same is not VARIES:
            return
        if value is ABSENT:
            self.values += map(ops.placeholder, leaf_types(form))
            self.sources += [set() for _ in range(_count_mutables(form))]
        elif family == "choice":
            self._pack_choice(form, value)
        elif isinstance(value, Choice):
            self._pack_like_options(form, value)
        elif family == "scalar":
            self.values += [number_value(value)] + [ops.as_value(weakness(value))] * (form.traits[0] is None)
        elif form.view is not None:
            self.values += map(ops.as_value, form.view.passed(value))
        elif family == "host":
            self.values.append(value.handle)
        elif family == "value":
            self.values.append(value)
        elif family == "array":
            self.values += [value.value, ops.as_value(value.buffer.origin)]
            self.add_source(value.buffer)
        elif family == "tensor":
            self.values.append(ir_value(value))
            self.add_source(value).update(current_trace().heap.viewed(source) for source, _ in sources_of(value))
        elif family == "items":
            sources = self.add_source(value)
            items = stored_items(value, form.children[0], sources)
            self.values += [ops.as_value(items.length), *items.columns]
        else:
            parts = parts_of(value)
            assert parts is not None
            if family in _MUTABLE:
                self.add_source(value)
            for child, part in zip(form.children, parts[1], strict=True):
                self.pack(child, part)

    def _pack_like_options(self, form: Form, value: Choice) -> None:
        """Several options share this form, so the run picks whose leaves to pass."""
        packed = []
        for option in value.options.values():
            packed.append(packer := Packer())
            packer.pack(form, option)
        values = packed[0].values
        for tag, packer in list(zip(value.options, packed))[1:]:
            values = ops.cond(ops.same(value.tag, tag), packer.values.copy, values.copy) if values else []
        self.values += values
        self.sources += [set().union(*each) for each in zip(*(packer.sources for packer in packed))]

    def _pack_choice(self, form: Form, value: Any) -> None:
        options = value.options if isinstance(value, Choice) else {0: value}
        targets = {tag: option_index(form.children, describe(option).kind) for tag, option in options.items()}
        if isinstance(value, Choice) and all(tag == target for tag, target in targets.items()):
            renumbered: Any = value.tag
        else:
            renumbered = next(iter(targets.values()))
            for tag, target in list(targets.items())[1:]:
                renumbered = ops.choose(ops.same(value.tag, tag), target, renumbered)
        self.values.append(ops.as_value(renumbered))
        for position, child in enumerate(form.children):
            mine = {tag: option for tag, option in options.items() if targets[tag] == position}
            self.pack(child, Choice(value.tag, mine) if len(mine) > 1 else next(iter(mine.values()), ABSENT))


def _count_mutables(form: Form) -> int:
    if form.same is not VARIES or form.view is not None:
        return 0
    return 1 if form.family == "items" else (form.family in _MUTABLE) + sum(map(_count_mutables, form.children))


def pack_element(element: Form, value: Any, sources: set[Record]) -> list[Value]:
    packer = Packer()
    packer.pack(element, value)
    sources.update(*packer.sources)
    return packer.values


def stored_items(container: list[Any], element: Form, sources: set[Record]) -> Items:
    """A list's contents as IR lists of `element`. The mutable objects in it are added to `sources`."""
    if not is_storable(element):
        raise NeedsConcrete("the length of a list inside a growing list", None, "Store the inner list as an array.")
    old, columns = items_of(container), [ops.list_new(type) for type in leaf_types(element)]

    def with_element(position: Any, columns: Sequence[Value], value: Any) -> list[Value]:
        return [ops.list_set(c, position, leaf) for c, leaf in zip(columns, pack_element(element, value, sources))]

    if old is None:
        for position, value in enumerate(container):
            columns = with_element(position, columns, value)
        return Items(element, columns, len(container))
    if _same_storage(old.element, element):
        return Items(element, old.columns, old.length)
    if columns and old.element.family != "absent":
        columns = ops.repeat(old.length, columns, lambda i, *columns: with_element(i, columns, element_at(old, i)[0]))
    return Items(element, columns, old.length)


def _same_storage(a: Form, b: Form) -> bool:
    if a.same is not VARIES or b.same is not VARIES:
        return a.same is not VARIES and b.same is not VARIES and a.family == b.family
    alike = a.kind == b.kind and len(a.children) == len(b.children) and leaf_types(a) == leaf_types(b)
    return alike and all(map(_same_storage, a.children, b.children))


def element_at(items: Items, position: Any) -> tuple[Any, list[Record]]:
    """An element, and the records of the mutable objects made for it."""
    unpacker = Unpacker(ops.list_get(column, position) for column in items.columns)
    return unpacker.unpack(items.element), unpacker.made


class Unpacker:
    def __init__(self, values: Iterable[Value]) -> None:
        self.values: Iterator[Value] = iter(values)
        self.made: list[Record] = []

    def unpack(self, form: Form) -> Any:
        family, heap = form.family, current_trace().heap
        if form.same is not VARIES:
            return form.same
        if family == "scalar":
            # A join computes nothing, so `no_grad` does not apply to it.
            with tape.following_arrays(False):
                return scalar(next(self.values), next(self.values) if form.traits[0] is None else form.traits[0])
        if form.view is not None:
            return form.view.filled(self.values)
        if family == "host":
            return HostObject(next(self.values), form.kind[1])
        if family == "choice":
            tag = next(self.values)
            return choice(tag, dict(enumerate([self.unpack(child) for child in form.children])))
        if family in ("value", "array", "tensor"):
            return self._unpack_array(form)
        if family == "items":
            length, element = next(self.values), form.children[0]
            if not isinstance(length, Constant):
                length.bounds = 0, 2**48
            result = [
                Items(
                    element,
                    [next(self.values) for _ in leaf_types(element)],
                    ops.settled(length) if form.sizes[0] is None else form.sizes[0],
                )
            ]
            self.made.append(heap.born(result))
            return result
        position = len(self.made)
        result = rebuild(form.kind, [self.unpack(child) for child in form.children])
        if family in _MUTABLE:
            self.made.insert(position, heap.born(result))
        return result

    def _unpack_array(self, form: Form) -> Any:
        value = next(self.values)
        sizes = [own if size is None else _materialized(size) for size, own in zip(form.sizes, ops.shape(value))]
        value = ops.reshape(value, sizes)
        if form.family == "value":
            return value
        if form.family == "tensor":
            tensor = wrap(value, stop_gradient=form.traits[0] is True)
            self.made.append(current_trace().heap.born(tensor))
            return tensor
        buffer = Buffer(value, ordered=form.traits[0] is True)
        buffer.origin, buffer.is_whole = next(self.values), form.traits[1] is True
        self.made.append(buffer.record)
        return StagedArray(buffer)


def _materialized(size: Any) -> ops.Index:
    return ops.dim(*size) if isinstance(size, tuple) else size


def with_aliases(records: Iterable[Record]) -> list[Record]:
    return sorted({each for record in records for each in (record, *record.aliases)}, key=lambda r: r.birth)


def alias_facts(sources: Sequence[set[Record]], start: int) -> set[tuple[int, Record | int]]:
    """For one path: which older objects, and which other results, each result of a join may be."""
    facts: set[tuple[int, Record | int]] = set()
    holders: dict[Record, list[int]] = {}
    # A view and its source may leave the region together.
    record_of = current_trace().heap.record
    sources = [
        {record_of(r.object()) if isinstance(r.object, weakref.ref) and r.birth >= start else r for r in records}
        for records in sources
    ]
    for position, records in enumerate(sources):
        for record in records:
            holders.setdefault(record, []).append(position)
    for position, records in enumerate(sources):
        for record in with_aliases(records):
            if record.birth < start:
                facts.add((position, record))
            facts.update((position, other) for other in holders.get(record, []) if other != position)
    return facts


def link_aliases(made: Sequence[Record], facts: Iterable[tuple[int, Record | int]]) -> None:
    pairs = [(made[position], made[other] if isinstance(other, int) else other) for position, other in facts]
    for record, other in sorted(pairs, key=lambda pair: (pair[0].birth, pair[1].birth)):
        current_trace().heap.link(record, [other])
