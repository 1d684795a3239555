"""Turns values into the flat IR values of a form, and back."""

from collections.abc import Iterable, Sequence

from to_static.ir import Value, ops
from to_static.tracing.forms import ChoiceForm
from to_static.tracing.heap import Record
from to_static.tracing.markers import ABSENT, VARIES, Choice
from to_static.tracing.protocol import Form
from to_static.tracing.trace import current_trace

# The position of a join's result, and an older object or the position of another result that it may be.
Fact = tuple[int, Record | int]


class Packer:
    """`sources` gets, for each mutable object that the form will make, the objects packed into it."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.sources: list[set[Record]] = []

    def add_source(self, item: object) -> set[Record]:
        self.sources.append(set(filter(None, [current_trace().heap.find(item)])))
        return self.sources[-1]

    def pack(self, form: Form, value: object) -> None:
        if form.same is not VARIES:
            return
        if value is ABSENT:
            self.values += map(ops.placeholder, form.leaves())
            self.sources += [set() for _ in range(form.mutables())]
        elif isinstance(value, Choice) and not isinstance(form, ChoiceForm):
            self._pack_like_options(form, value)
        else:
            form.pack(value, self)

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


class Unpacker:
    """`made` gets the mutable objects that the forms make, in the order of a packer's `sources`."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.values = iter(values)
        self.made: list[Record] = []

    def unpack(self, form: Form) -> object:
        if form.same is not VARIES:
            return form.same
        value = form.unpack(self)
        if form.sites and (record := current_trace().heap.find_memory(value)) is not None and not record.sites:
            record.sites = form.sites
        return value


def with_aliases(records: Iterable[Record]) -> list[Record]:
    return sorted({each for record in records for each in (record, *record.aliases)}, key=lambda r: r.birth)


def alias_facts(sources: Sequence[set[Record]], start: int) -> set[Fact]:
    """For one path: which older objects, and which other results, each result of a join may be."""
    facts: set[Fact] = set()
    holders: dict[Record, list[int]] = {}
    # A view and its source may leave the region together.
    sources = [{r.viewed if r.viewed and r.birth >= start else r for r in records} for records in sources]
    for position, records in enumerate(sources):
        for record in records:
            holders.setdefault(record, []).append(position)
    for position, records in enumerate(sources):
        for record in with_aliases(records):
            if record.birth < start:
                facts.add((position, record))
            facts.update((position, other) for other in holders.get(record, []) if other != position)
    return facts


def link_aliases(made: Sequence[Record], facts: Iterable[Fact]) -> None:
    pairs = [(made[position], made[other] if isinstance(other, int) else other) for position, other in facts]
    for record, other in sorted(pairs, key=lambda pair: (pair[0].birth, pair[1].birth)):
        current_trace().heap.link(record, [other])
