"""Where the trips of a loop read and write an array, and whether two trips can touch one element."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.analysis.facts import Facts, Key
from to_static.ir.core import Block, Constant, Kind, Operation, Size, Value
from to_static.ir.primitives import control, effects, indexing, shapes
from to_static.ir.structured import Carried, If, Loop
from to_static.ir.types import ListType

# Each pair takes a proof.
_MOST_PAIRS = 400


class Access(NamedTuple):
    op: Operation
    writes: bool

    @property
    def is_keyed(self) -> bool:
        """Otherwise it may touch any element."""
        return "spec" in self.op.attributes and "shape" not in self.op.attributes

    @property
    def key(self) -> Key:
        return indexing.key_of(self.op) if self.is_keyed else []


def always_raises(block: Block) -> bool:
    """What such a block yields is never used."""
    fails = (op.primitive is effects.check and isinstance(op.operands[0], Constant) for op in block.ops)
    return any(fails) or any(map(effects.only_raises, block.ops))


class _Escapes(Exception):
    """An old version is read, or one goes where it cannot be followed."""


class Accesses:
    """Of one array. Its `versions` are the values that it has in turn."""

    def __init__(self) -> None:
        self.versions: set[Value] = set()
        self.found: list[Access] = []

    def _note_reader(self, op: Operation) -> None:
        """A call that raises gets what it is given only once the trips run in order."""
        if op.primitive is not shapes.dim and not effects.only_raises(op):
            is_read = op.primitive is indexing.read
            self.found.append(Access(op if is_read else Operation(op.primitive, [], {}, op.block), False))

    @classmethod
    def of_reference(cls, loop: Loop, ref: Value) -> Accesses:
        self = cls()
        for op in loop.body.block.walk():
            if op.operands and op.operands[0] is ref and op.primitive is not shapes.dim:
                self.found += [Access(op, True)] if op.primitive.writes else []
                self.versions.update(op.results)
            elif not self.versions.isdisjoint(op.operands):
                self._note_reader(op)
        for block in blocks_within(loop.body.block):
            if not self.versions.isdisjoint(block.yields):
                self._note_reader(Operation(effects.load, [], {}, block))
        return self

    @classmethod
    def of_variable(cls, loop: Loop, variable: Carried) -> Accesses | None:
        """None unless each version is made by a write to the one before, which is then not read again."""
        if not variable.argument.ndim or isinstance(variable.argument.type, ListType):
            return None
        self = cls()
        try:
            self._trip(loop, variable)
        except _Escapes:
            return None
        return self

    def _trip(self, loop: Loop, variable: Carried) -> None:
        ends = self._follow(loop.body.block, {variable.argument})
        if variable.updated not in ends or sum(x in self.versions for x in loop.body.updated) > 1:
            raise _Escapes

    def _follow(self, block: Block, current: set[Value]) -> set[Value]:
        for op in block.ops:
            self.versions |= current
            if op.primitive is not shapes.dim and any(x in self.versions and x not in current for x in op.operands):
                raise _Escapes
            if op.primitive is control.if_:
                current = self._branch(If(op), current)
            elif op.primitive.is_loop:
                current = self._loop(Loop(op), current)
            elif op.regions:
                raise _Escapes
            elif current.isdisjoint(op.operands):
                continue
            elif op.primitive.kind is Kind.WRITE and current.isdisjoint(op.operands[1:]):
                self.found.append(Access(op, True))
                current = set(op.results)
            elif op.primitive is shapes.reshape and keeps_shape(op):
                current = current | {*op.results}
            else:
                self._note_reader(op)
        self.versions |= current
        return current

    def _branch(self, branch: If, current: set[Value]) -> set[Value]:
        ends = {region: self._follow(region, current) for region in branch.branches}
        ends = {region: found for region, found in ends.items() if not always_raises(region)}
        after = current.intersection(*ends.values())
        for position, result in enumerate(branch.results):
            if any(region.yields[position] in self.versions for region in ends):
                if not all(region.yields[position] in found for region, found in ends.items()):
                    raise _Escapes
                after.add(result)
        return after

    def _loop(self, loop: Loop, current: set[Value]) -> set[Value]:
        match [variable for variable in loop.carried if variable.initial in current]:
            case [variable]:
                self._trip(loop, variable)
                return {variable.final}
            case [] if self._follow(loop.body.block, current) >= current:
                if self.versions.isdisjoint(loop.body.updated):
                    return current
        raise _Escapes

    def are_apart(self, loop: Loop) -> bool:
        """Whether an element that one trip writes is surely touched by no other."""
        writes = [access for access in self.found if access.writes]
        reads = [access for access in self.found if not access.writes]
        if writes and not all(access.is_keyed for access in self.found):
            return False
        if self.share_an_own_axis(loop):
            return True
        pairs = [*itertools.product(writes, self.found), *itertools.product(reads, writes)]
        blocks = blocks_within(loop.body.block)
        return len(pairs) <= _MOST_PAIRS and all(never_meet(*pair, loop, blocks) for pair in pairs)

    def share_an_own_axis(self, loop: Loop) -> bool:
        """The usual case: along one axis, all have the same index, which only the trip's number moves."""
        for first, *others in zip(*(access.key for access in self.found)):
            if isinstance(first, Value) and all(other is first for other in others):
                facts = Facts(blocks_within(loop.body.block))
                moved = facts.form(first, 2) - facts.form(first, 1)
                if moved.terms.keys() == {(loop.body.index, 1), (loop.body.index, 2)}:
                    return True
        return False


def blocks_within(block: Block) -> set[Block]:
    return {block, *(region for op in block.walk() for region in op.regions)}


def _is_joined(value: Value) -> bool:
    """A size may still name a value that has since been removed."""
    if (op := value.producer) is not None:
        return bool(op.regions) and value in op.results
    return value.block is not None and value in value.block.arguments


def _origins(size: Size) -> set[Size]:
    """The sizes that this one may be, from before the branches and loops that it came through."""
    pending, found = [size], set[Size]()
    for own in pending:
        value, axis = own if isinstance(own, tuple) else (None, 0)
        if value is not None and _is_joined(value) and (sources := data_sources(value)):
            pending += [x.sizes[axis] for x in sources if x.sizes[axis] not in pending]
        else:
            found.add(own)
    return found


def keeps_shape(reshape: Operation) -> bool:
    """A join restores the sizes that it knows with such a one."""
    before, after = reshape.operands[0].sizes, reshape.results[0].sizes
    # With one size in doubt, the equal totals settle it.
    doubts = sum(a != b and len(_origins(a) | _origins(b)) > 1 for a, b in zip(before, after))
    return len(before) == len(after) and doubts <= 1


def never_meet(earlier: Access, later: Access, loop: Loop, blocks: set[Block]) -> bool:
    facts = Facts(blocks)
    facts.enter(earlier.op.block, 1)
    facts.enter(later.op.block, 2)
    is_later = facts.form(loop.body.index, 2) - facts.form(loop.body.index, 1) - 1
    return facts.keeps_apart(facts.element(earlier.key, 1), facts.element(later.key, 2), is_later)
