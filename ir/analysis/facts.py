"""What is known of indices and sizes: each as an affine form, with the inequalities that loops and branches give."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Sequence

from to_static.ir.analysis.inequalities import Affine, are_contradictory
from to_static.ir.core import Block, Constant, Operation, Value
from to_static.ir.primitives import control, indexing, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.structured import If, Loop
from to_static.ir.types import INT64, ArrayType

INDEX = ArrayType(INT64)
# Past these, a value is an unknown of which nothing is said, and a proof is given up.
_MOST_VALUES, _MOST_CASES = 96, 48
_LEAST, _GREATEST = -(2**63), 2**63 - 1
Rows = list[Affine]
Key = Sequence[indexing.Entry[Value]]


def around(block: Block) -> Iterator[tuple[Block, Operation]]:
    """This block and those that hold it, each with its operation."""
    while (owner := block.owner) is not None:
        yield block, owner
        block = owner.block


class Facts:
    """A value of one of the `repeated` blocks is another unknown in each `trip` that is asked about."""

    def __init__(self, repeated: Container[Block | None] = ()) -> None:
        self.repeated = repeated
        # Each row is at least zero. Of each pair of cases, one holds.
        self.rows: Rows = []
        self.cases: list[tuple[Rows, Rows]] = []
        self._forms: dict[Hashable, Affine] = {}

    def form(self, value: Value, trip: int = 0) -> Affine:
        if isinstance(value, Constant):
            return Affine(int(value.data))
        trip = trip if value.block in self.repeated else 0
        name = shapes.size_of(value) if not trip else value, trip
        if name not in self._forms:
            self._forms[name] = unknown = Affine(0, {name: 1})
            if len(self._forms) <= _MOST_VALUES:
                self._forms[name] = self._arithmetic(value, trip) or self._described(value, unknown, trip)
        return self._forms[name]

    def _arithmetic(self, value: Value, trip: int) -> Affine | None:
        """None unless it is a sum or a multiple that cannot have wrapped around."""
        if (op := value.producer) is None or op.primitive not in (each.add, each.sub, each.mul, each.neg):
            return None
        a, *rest = (self.form(x, trip) for x in op.operands)
        if op.primitive is not each.mul:
            found = a * -1 if op.primitive is each.neg else a + rest[0] if op.primitive is each.add else a - rest[0]
        elif a.terms and rest[0].terms:
            return None
        else:
            found = a * rest[0].constant if a.terms else rest[0] * a.constant
        return found if value.bounds is not None or self.fits(found) else None

    def fits(self, form: Affine) -> bool:
        return self.rules_out(form - _GREATEST - 1) and self.rules_out(form * -1 + (_LEAST - 1))

    def _described(self, value: Value, own: Affine, trip: int) -> Affine:
        low, high = each.bounds_of(value)
        self.rows += [own - low, own * -1 + high]
        op, owner = value.producer, value.block.owner if value.block else None
        if op is None:
            if owner is not None and owner.primitive is control.for_ and value is (loop := Loop(owner)).body.index:
                self.rows += [own, self.form(loop.limit, trip) - own - 1]
        elif op.primitive in (each.maximum, each.minimum):
            sign = 1 if op.primitive is each.maximum else -1
            a, b = ((own - self.form(x, trip)) * sign for x in op.operands)
            self.rows += [a, b]
            self.cases.append(([a * -1], [b * -1]))
        elif op.primitive is each.where:
            a, b = (own - self.form(x, trip) for x in op.operands[1:])
            holds, fails = (self.implied(op.operands[0], truth, trip) for truth in (True, False))
            self.cases.append(([a, a * -1, *holds], [b, b * -1, *fails]))
        elif op.primitive is each.floordiv and isinstance(divisor := op.operands[1], Constant) and divisor.data > 0:
            rest = self.form(op.operands[0], trip) - own * int(divisor.data)
            self.rows += [rest, rest * -1 + (int(divisor.data) - 1)]
        elif op.primitive is each.mod and each.bounds_of(op.operands[1])[0] > 0:
            self.rows.append(self.form(op.operands[1], trip) - own - 1)
        return own

    def implied(self, condition: Value, truth: bool, trip: int = 0) -> Rows:
        """Some of what follows if the condition has this value."""
        if (op := condition.producer) is None or len(self._forms) > _MOST_VALUES:
            return []
        if op.primitive is each.not_:
            return self.implied(op.operands[0], not truth, trip)
        if op.primitive is (each.and_ if truth else each.or_):
            return [row for x in op.operands for row in self.implied(x, truth, trip)]
        if op.primitive not in (each.lt, each.le, each.eq, each.ne) or op.operands[0].type != INDEX:
            return []
        gap = self.form(op.operands[1], trip) - self.form(op.operands[0], trip)
        if op.primitive in (each.eq, each.ne):
            return [gap, gap * -1] if truth == (op.primitive is each.eq) else []
        gap -= int(op.primitive is each.lt)
        return [gap if truth else gap * -1 - 1]

    def enter(self, block: Block, trip: int = 0) -> None:
        """Take it that this block runs."""
        for region, owner in around(block):
            if owner.primitive is control.if_:
                self.rows += self.implied(If(owner).condition, region is If(owner).then, trip)

    def element(self, key: Key, trip: int = 0) -> list[Affine | None]:
        """The index of any one element that a key selects. None where it may be anywhere along the axis."""
        index = list[Affine | None]()
        for entry in key:
            if isinstance(entry, tuple) and isinstance(entry[2], Constant):
                place = Affine(0, {object(): 1})
                self.rows += [place, self.form(entry[1], trip) - place - 1]
                index.append(self.form(entry[0], trip) + place * int(entry[2].data))
            else:
                index.append(self.form(entry, trip) if isinstance(entry, Value) else None)
        return index

    def rules_out(self, *rows: Affine) -> bool:
        """Whether these surely cannot all be at least zero."""
        pending = [([*self.rows, *rows], 0)]
        for _ in range(_MOST_CASES):
            if not pending:
                return True
            known, decided = pending.pop()
            if not are_contradictory(known):
                if decided == len(self.cases):
                    return False
                pending += [(known + case, decided + 1) for case in self.cases[decided]]
        return not pending

    def keeps_apart(self, first: Sequence[Affine | None], second: Sequence[Affine | None], *given: Affine) -> bool:
        """Whether two elements surely differ, if the given rows are at least zero."""
        gaps = [a - b for a, b in zip(first, second) if a is not None and b is not None]
        if any(gap.constant and not gap.terms for gap in gaps):
            return True
        return self.rules_out(*given, *gaps, *(gap * -1 for gap in gaps))


def are_same(first: Key, second: Key) -> bool:
    """Whether two keys surely select the same elements in the same order."""
    facts = Facts()

    def forms(entry: indexing.Entry[Value]) -> list[Affine]:
        return [] if entry is None else list(map(facts.form, entry if isinstance(entry, tuple) else [entry]))

    return all(a == b or forms(a) == forms(b) for a, b in zip(first, second, strict=True))


def are_apart(first: Key, second: Key, block: Block) -> bool:
    """Whether two keys that a block uses surely share no element."""
    (facts := Facts()).enter(block)
    return facts.keeps_apart(facts.element(first), facts.element(second))
