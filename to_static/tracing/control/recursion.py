"""Traces a function that calls itself, until the forms of its arguments, its effects and its result stop changing."""

from collections.abc import Callable, Sequence
from types import CodeType, SimpleNamespace

from to_static.ir import INT64, ArrayType, Block, ConversionError, Value, ops
from to_static.ir.passes.recursion import called
from to_static.ir.primitives import control
from to_static.tracing import forms
from to_static.tracing.control.branches import Path, at_end_of, trace_path
from to_static.tracing.control.joins import PATIENCE, State, describe_slots, passable, settling
from to_static.tracing.heap import Record
from to_static.tracing.journal import Slot
from to_static.tracing.markers import Unreachable
from to_static.tracing.packing import Fact, Packer, Unpacker, alias_facts, link_aliases, with_aliases
from to_static.tracing.protocol import Form
from to_static.tracing.scalars import ScalarForm, number_value, scalar
from to_static.tracing.trace import OpenLoop, current_trace


class _Stacks(dict[tuple[CodeType, ArrayType], Slot]):
    def __missing__(self, key: tuple[CodeType, ArrayType]) -> Slot:
        empty = current_trace().at_entry(lambda: ops.list_new(key[1]))
        return self.setdefault(key, Slot(SimpleNamespace(_stack=empty), "_stack"))


class Recursion(OpenLoop):
    """`run` makes the outermost call, and `call` each one from inside `body`.

    The slots that the body changes are passed into each call and out again, before the arguments and the result.
    """

    def __init__(self, site: CodeType, body: Callable[[object], object]) -> None:
        self.trace, self.body = current_trace(), body
        super().__init__(site, self.trace.journal.now())
        self.visit = self.trace.open_loops[-1].visit if self.trace.open_loops else (), site
        self.effects = State()
        self.given = self.result = forms.ABSENT_FORM
        self.is_recursive = False
        # Set where the body has learnt something for which it must be traced again.
        self.is_outdated = False
        self._forget_aliases()

    def _forget_aliases(self) -> None:
        # What the objects that come in may be, and those that go out. The latter are numbered after the former.
        self.facts_in: set[Fact] = set()
        self.facts_out: set[Fact] = set()
        # The positions of the objects that come in as copies, and the older objects, that the body writes to.
        self.written: set[int | Record] = set()

    def run(self, given: object) -> object:
        trace, self.given = self.trace, forms.describe(given)
        for attempt in range(100 * PATIENCE):
            op_count, mark, began = trace.op_count, trace.mark(), trace.journal.now()
            initial = self._packed(self.given, given)
            self.facts_in |= alias_facts(initial.sources, self.start)
            path = self._trace_body()
            if not self.is_recursive:
                return self._inlined(path)
            if self._widen(path, attempt):
                self._forget_aliases()
            elif self._close(path, began) and not self.is_outdated:
                types = [*self.effects.types(), *self.result.leaves()]
                return self._received(self._called(path.block, initial.values, types), initial)
            trace.rewind(mark)
            trace.heap.undone.append((began, trace.journal.now()))
            trace.op_count = op_count
        raise ConversionError("the values that this recursion passes never settle on one kind each")

    def _called(self, function: Block, arguments: Sequence[Value], types: Sequence[ArrayType]) -> list[Value]:
        """In a loop, one call leaves its stacks to the next, which then allocates nothing."""
        trace, kept = self.trace, self.trace.part(_Stacks)
        stack_of = (lambda type: kept[self.site, type].get()) if trace.open_loops else ops.list_new
        results, stacks = called(function, arguments, types, stack_of)  # type: ignore[arg-type]
        self.loop = trace.block.ops[-1]
        for type, stack in stacks.items() if trace.open_loops else ():
            trace.journal.write(kept[self.site, type], 0, stack)
        return results

    def call(self, given: object) -> object:
        trace, self.is_recursive = self.trace, True
        regions = trace.journal.regions[self.level :]
        births = {slot: birth for each in regions for slot, (_, birth) in each.before.items() if birth < self.start}
        found, passed = describe_slots(births), forms.describe(given)
        self.calls.append((births, found, passed))
        pairs = [(self.given, passed), *((form, found[slot]) for slot, form in self.effects.forms.items())]
        # Otherwise the forms will widen, and this trace of the body only finds out what else must.
        fits = all(forms.equivalent(form, forms.join(form, other)) for form, other in pairs)
        packer = self._packed(self.given, given) if fits else Packer()
        facts = alias_facts(packer.sources, self.start)
        self.is_outdated |= not fits or not facts <= self.facts_in
        self.facts_in |= facts
        op = trace.append(control.call, packer.values, {"callee": self.block})
        results = [op.add_result(type) for type in [*self.effects.types(), *self.result.leaves()]]
        return self._received(results, packer if fits else None)

    def _packed(self, form: Form, value: object) -> Packer:
        (packer := self.effects.pack()).pack(form, value)
        self.trace.require_in_scope(packer.values)
        return packer

    def _unpacked(self, form: Form, values: Sequence[Value]) -> tuple[object, list[Record]]:
        if (cause := forms.cause_of_death(form)) is not None:
            raise cause.error("an argument or result of this recursion")
        made = self.effects.unpack(rest := iter(values))
        return (unpacker := Unpacker(rest)).unpack(form), made + unpacker.made

    def _trace_body(self) -> Path:
        trace, self.block = self.trace, Block()
        self.visits.clear()
        self.calls: list[tuple[dict[Slot, int], dict[Slot, Form], Form]] = []
        self.level, self.is_outdated = len(trace.journal.regions), False
        arguments = [self.block.add_argument(type) for type in [*self.effects.types(), *self.given.leaves()]]

        def activation() -> None:
            given, self.made = self._unpacked(self.given, arguments)
            link_aliases(self.made, self.facts_in)
            if self.is_recursive:
                trace.trips_begun = scalar(number_value(trace.trips_begun) + 1, True)
            self.returned = self.body(given)

        trace.open_loops.append(self)
        try:
            return trace_path(activation, self.block)
        finally:
            trace.open_loops.pop()

    def _inlined(self, path: Path) -> object:
        self.trace.splice(path.block)
        self.trace.journal.redo(path.changes)
        if not path.survives:
            raise Unreachable
        return self.returned

    def _widen(self, path: Path, attempt: int) -> bool:
        before = self.given, self.result
        changed = self.effects.widen(Slot(self.trace, "trips_begun"), 0, ScalarForm(dtype=INT64, weak=True))
        for births, found, passed in self.calls:
            changed |= self.effects.absorb(found, births, self.start, attempt)
            self.given = self._joined(self.given, passed, attempt)
        if path.survives:
            found, returned = at_end_of(path, lambda: (describe_slots(path.changes), forms.describe(self.returned)))
            changed |= self.effects.absorb(found, {slot: x[1] for slot, x in path.changes.items()}, self.start, attempt)
            self.result = self._joined(self.result, returned, attempt)
        return changed or not all(map(forms.equivalent, before, (self.given, self.result)))

    def _joined(self, old: Form, other: Form, attempt: int) -> Form:
        new = forms.without_lost_symbols(forms.outliving(forms.join(old, other), self.start))
        return settling(old, passable(new), attempt)

    def _close(self, path: Path, began: int) -> bool:
        """Give the function its yields. Returns False if its calls of itself took too little to be aliased."""
        facts: set[Fact] = set()
        if path.survives:
            packer = at_end_of(path, lambda: self._packed(self.result, self.returned))
            path.block.yields = packer.values
            facts = alias_facts([*({record} for record in self.made), *packer.sources], self.start)
        else:
            with self.trace.inside(path.block):
                path.block.yields = list(map(ops.placeholder, [*self.effects.types(), *self.result.leaves()]))
        facts = {fact for fact in facts if fact[0] >= len(self.made)}
        written: set[int | Record] = {k for k, x in enumerate(self.made) if x.written > began and x.birth > self.start}
        owners = (self.trace.heap.find(slot.owner) for slot in self.effects.forms)
        written.update(record for record in owners if record is not None and record.written > began)
        is_closed = facts <= self.facts_out and written <= self.written
        self.facts_out |= facts
        self.written |= written
        return is_closed

    def _received(self, values: Sequence[Value], passed: Packer | None) -> object:
        if self.result is forms.ABSENT_FORM:
            raise Unreachable
        if passed is None:
            return self._unpacked(self.result, values)[0]
        self._outdate_copies(passed.sources)
        result, made = self._unpacked(self.result, values)
        objects = [*map(with_aliases, passed.sources), *([record] for record in made)]
        for position, other in sorted(self.facts_out, key=_in_order):
            self.trace.heap.link(objects[position][0], objects[other] if isinstance(other, int) else [other])
        return result

    def _outdate_copies(self, sources: Sequence[set[Record]]) -> None:
        """The caller's own copies of what the callee writes to miss those writes."""
        heap = self.trace.heap
        for written in self.written:
            if isinstance(written, Record):
                for alias in heap.note_write(written):
                    if alias.birth > self.start and alias.viewed is None:
                        heap.invalidate(alias, heap.stale(written))
                continue
            for record in filter(self.made[written].reaches, sources[written]):
                heap.before_write(record)
                heap.invalidate(record, heap.stale(self.made[written]))


def _in_order(fact: Fact) -> tuple[int, bool, int]:
    position, other = fact
    return position, isinstance(other, int), other if isinstance(other, int) else other.birth
