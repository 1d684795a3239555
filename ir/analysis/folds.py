"""Variables of a loop that stretches of its trips can each work out alone, to be combined afterwards."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from to_static.ir.analysis.accesses import always_raises, keeps_shape
from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.analysis.facts import are_same, around
from to_static.ir.core import Block, Constant, Kind, Operation, Primitive, Value
from to_static.ir.primitives import control, effects, indexing, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.structured import Carried, Loop, alternatives
from to_static.ir.types import ListType

_COMBINERS = each.add, each.mul, each.maximum, each.minimum, each.and_, each.or_
_OVERFLOWS = each.add_overflows, each.sub_overflows


class How(enum.Enum):
    # By one associative operation.
    COMBINED = enum.auto()
    # It is only ever set to one constant.
    FLAG = enum.auto()
    # Every trip sets it, and none reads it.
    LAST = enum.auto()
    # It is replaced by whatever beats it; or it is set just when one that is so is replaced.
    BEST, FOLLOWER = enum.auto(), enum.auto()


@dataclass
class Fold:
    variable: Carried
    how: How = How.COMBINED
    versions: set[Value] = field(default_factory=set)
    combiners: set[Primitive] = field(default_factory=set)
    # The operations that look at it without passing it on.
    readers: list[Operation] = field(default_factory=list)
    # The other values that it may take, each with the condition under which it does if that is plain.
    settings: list[tuple[Value, Value | None]] = field(default_factory=list)
    # For the best and its followers: the comparison, and which of its operands is the best so far.
    contest: tuple[Operation, int] | None = None

    @property
    def is_sum(self) -> bool:
        return self.combiners == {each.add}

    @property
    def is_exact(self) -> bool:
        """Whether the order of combining cannot change the rounding."""
        return self.variable.argument.dtype.kind in "biu" or self.combiners.isdisjoint((each.add, each.mul))


class _Uses:
    def __init__(self, loop: Loop) -> None:
        self.loop, body = loop, loop.body.block
        self.operations: dict[Value, list[Operation]] = {}
        # The results and arguments that a value goes to through a branch or a loop.
        self.joins: dict[Value, list[Value]] = {}
        for op in body.walk():
            inner = Loop(op) if op.primitive.is_loop else None
            for value in dict.fromkeys([inner.limit, inner.condition, inner.body.goes_on] if inner else op.operands):
                self.operations.setdefault(value, []).append(op)
            for target in [*op.results, *(inner.body.carried if inner else [])] if op.regions else []:
                for source in data_sources(target):
                    self.joins.setdefault(source, []).append(target)

    def is_only_for(self, value: Value, op: Operation) -> bool:
        return self.operations.get(value) == [op] and value not in self.joins and value not in self.loop.body.updated

    def _adding_back(self, read: Operation) -> Operation | None:
        """The write of `x[key] += ...`, if this is its read."""
        (change, *_), x = self.operations.get(read.results[0], [read]), read.results[0]
        is_added = change.primitive in (each.add, each.sub) and change.operands.count(x) == 1
        if not is_added or (change.primitive is each.sub and change.operands[0] is not x):
            return None
        (write, *_) = self.operations.get(change.results[0], [read])
        if write.primitive is not indexing.update or write.operands[:2] != [read.operands[0], *change.results]:
            return None
        is_alone = self.is_only_for(x, change) and self.is_only_for(change.results[0], write)
        is_alike = write.attributes["mode"] == "set" and are_same(indexing.key_of(read), indexing.key_of(write))
        return write if is_alone and is_alike and x.sizes == change.results[0].sizes else None

    def _sum_by_parts(self, part: Operation) -> Value | None:
        """The complex number that comes of adding to both parts of the one that this takes a part of."""
        (change, *_), (x,) = self.operations.get(part.results[0], [part]), part.results
        if not self.is_only_for(x, change) or self._combiner(change, x) is not each.add:
            return None
        (whole, *_) = self.operations.get(change.results[0], [part])
        if whole.primitive is not each.complex or not self.is_only_for(change.results[0], whole):
            return None
        for side, primitive in zip(whole.operands, (each.real, each.imag)):
            terms = side.producer.operands if side.producer else []
            if [term.made_by(primitive) for term in terms].count(part.operands) != 1:
                return None
        return whole.results[0] if whole.operands[part.primitive is each.imag] is change.results[0] else None

    def _combiner(self, op: Operation, version: Value) -> Primitive | None:
        """The operation by which `op` makes the next version."""
        if not op.results or op.operands.count(version) > 1 or op.results[0].ndim != version.ndim:
            return None
        if op.primitive in _COMBINERS or (op.primitive is each.sub and op.operands[0] is version):
            return each.add if op.primitive is each.sub else op.primitive
        if op.primitive.kind is not Kind.WRITE or op.operands[0] is not version:
            return None
        reads = (user for user in self.operations[version] if user.primitive is indexing.read)
        count = [*map(self._adding_back, reads)].count(op) + (op.attributes["mode"] == "add")
        return each.add if count == 1 else None

    def _successors(self, fold: Fold, version: Value) -> Iterator[Value]:
        yield from self.joins.get(version, [])
        for op in self.operations.get(version, []):
            if op.primitive is shapes.reshape and op.operands[0] is version and keeps_shape(op):
                yield op.results[0]
            elif op.primitive is each.where and op.operands[0] is not version and not op.results[0].ndim:
                yield op.results[0]
            elif op.primitive in (each.real, each.imag) and (total := self._sum_by_parts(op)) is not None:
                fold.combiners.add(each.add)
                yield total
            elif (combiner := self._combiner(op, version)) is not None:
                fold.combiners.add(combiner)
                yield op.results[0]
            elif not (op.primitive is indexing.read and self._adding_back(op)):
                fold.readers += [] if op.primitive is shapes.dim or effects.only_raises(op) else [op]

    def follow(self, variable: Carried) -> Fold | None:
        fold, pending = Fold(variable, versions={variable.argument}), [variable.argument]
        for version in pending:
            pending += [x for x in dict.fromkeys(self._successors(fold, version)) if x not in fold.versions]
            fold.versions.update(pending)
        for version in pending[1:]:
            op = version.producer
            if op is not None and not op.regions and op.primitive not in (each.where, shapes.reshape):
                if sum(x in fold.versions for x in op.operands) > 1:
                    return None
            else:
                fold.settings += [(x, condition) for x, condition in _choices(version) if x not in fold.versions]
        others = (x.updated for x in self.loop.carried if x.argument is not variable.argument)
        return fold if fold.versions.isdisjoint([self.loop.body.goes_on, *others]) else None


def _choices(value: Value) -> list[tuple[Value, Value | None]]:
    op = value.producer
    if op is None or op.primitive.is_loop:
        return [(source, None) for source in data_sources(value)]
    if op.primitive is shapes.reshape:
        return []
    if op.primitive is each.where:
        return [(op.operands[1], op.operands[0]), (op.operands[2], None)]
    sides = zip(op.regions, alternatives(op, value), [*op.operands, None])
    return [(source, condition) for region, source, condition in sides if not always_raises(region)]


def _is_same_constant(values: list[Value]) -> bool:
    constants = [x.data.tobytes() for x in values if isinstance(x, Constant) and x.dtype.kind in "biu" and not x.ndim]
    return len(constants) == len(values) and len(set(constants)) == 1


def _classified(fold: Fold) -> bool:
    variable, values = fold.variable, [value for value, _ in fold.settings]
    if variable.updated not in fold.versions:
        fold.how = How.LAST
        return len(fold.versions) == 1 and not fold.readers and variable.argument.type.size is not None
    if fold.combiners:
        are_checks = fold.is_sum and all(op.primitive in _OVERFLOWS for op in fold.readers)
        return len(fold.combiners) == 1 and not values and (not fold.readers or are_checks)
    if not fold.readers:
        fold.how = How.LAST if not values else How.FLAG if _is_same_constant(values) else How.FOLLOWER
        return not variable.argument.ndim
    (comparison, *others), fold.how = fold.readers, How.BEST
    if others or comparison.primitive is not each.lt or variable.argument.ndim:
        return False
    fold.contest = comparison, side = comparison, int(comparison.operands[1] in fold.versions)
    return fold.settings == [(comparison.operands[1 - side], comparison.results[0])]


def _innermost_loop(block: Block | None) -> Operation | None:
    return next((owner for _, owner in around(block) if owner.primitive.is_loop), None) if block else None


def _changes_only_by(fold: Fold, comparison: Operation) -> bool:
    """Whether it takes the outcome of every comparison, and is otherwise just handed on by what is around that."""
    holders = {owner for _, owner in around(comparison.block)}
    for version in fold.versions - {fold.variable.argument}:
        if (op := version.producer or (version.block.owner if version.block else None)) is None:
            return False
        if op not in holders and (op.block is not comparison.block or op.operands[0] is not comparison.results[0]):
            return False
        # A loop in between must carry it, and not go back to what it was before that loop.
        sources = [x for x, _ in _choices(version) if x in fold.versions]
        loops = {_innermost_loop(op.block), op if op.primitive.is_loop else _innermost_loop(op.block)}
        if any(_innermost_loop(x.block) not in loops for x in sources):
            return False
        if op not in holders and fold.how is How.BEST and not {*sources} <= {*comparison.operands}:
            return False
    return True


def _contest_is_private(best: Fold, folds: list[Fold], uses: _Uses) -> bool:
    """Stretches that start afresh see more winners than the whole loop does. Only followers may notice."""
    assert best.contest is not None
    (wins,) = best.contest[0].results
    followers = [x for x in folds if x.how in (How.FLAG, How.FOLLOWER) and [c for _, c in x.settings] == [wins]]
    versions = best.versions.union(*(x.versions for x in followers))
    if not all(_changes_only_by(fold, best.contest[0]) for fold in (best, *followers)):
        return False
    for op in uses.operations[wins]:
        is_plain = not any(inner.primitive.writes or inner.regions for region in op.regions for inner in region.ops)
        is_choice = op.primitive in (each.where, control.if_) and wins not in op.operands[1:]
        if not (is_choice and is_plain and versions.issuperset(op.results)):
            return False
        if op.regions and any(inner.primitive.may_raise for inner in op.regions[1].ops):
            return False
    if wins in uses.joins or wins in uses.loop.body.block.yields:
        return False
    for follower in followers:
        follower.how, follower.contest = How.FOLLOWER, best.contest
    return True


def folds_of(loop: Loop) -> dict[Value, Fold]:
    """By argument, for the variables that are such."""
    uses = _Uses(loop)
    followed = (uses.follow(x) for x in loop.carried if not isinstance(x.argument.type, ListType))
    folds = [fold for fold in followed if fold is not None and _classified(fold)]
    folds = [x for x in folds if x.how is not How.BEST or _contest_is_private(x, folds, uses)]
    return {x.variable.argument: x for x in folds if x.how is not How.FOLLOWER or x.contest is not None}
