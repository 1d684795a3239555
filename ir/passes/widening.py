"""Runs many trips of a loop at once, as operations on arrays whose last axis is the trips."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.analysis.facts import INDEX, Facts
from to_static.ir.analysis.folds import How
from to_static.ir.analysis.trips import Plan, is_store, within
from to_static.ir.builder import bind
from to_static.ir.core import Constant, Kind, Operation, Value
from to_static.ir.passes.lane_rules import Lanes, NoRule, Operand
from to_static.ir.passes.lanes import Batcher, deciders, elements, spread
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import control, effects, indexing, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.scopes import assigned
from to_static.ir.structured import If, Loop
from to_static.ir.types import ListType, RefType

LEAST_TRIPS = 8
# What an inner loop carries for this many lanes stays in registers. Without one, what is not fused stays in cache.
_REGISTER_LANES, _MOST_LANES, _CACHED_ELEMENTS = 16, 512, 1 << 16
_LONGEST_IN_LANES = 8
_SLOW_ALONE = each.exp, each.expm1, each.tanh, each.log, each.log1p, each.erf, each.erfc, each.sin, each.cos, each.sqrt
_ARRANGING = shapes.reshape, shapes.broadcast, shapes.transpose, reductions.reduce, shapes.dim


class Widening:
    """Whether a loop's trips can be lanes, and whether that beats what LLVM makes of the loop."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.body = plan, plan.loop.body
        self.versions = {x for accesses in plan.arrays.values() for x in accesses.versions}
        self.varying = _Varying(self.versions, [self.body.index, *(fold.variable.argument for fold in plan.folds)])
        spread(self.body.block, self.varying)
        self.operations = [op for op in self.body.block.walk() if self.varies(op)]
        self.has_loops = any(op.primitive.is_loop for op in self.body.block.walk())
        largest = max((elements(x) for op in self.operations for x in op.results if x in self.varying), default=1)
        most = min(max(_CACHED_ELEMENTS // max(largest, 1), 4 * _REGISTER_LANES), _MOST_LANES)
        self.lanes = _REGISTER_LANES if self.has_loops else most

    def varies(self, op: Operation) -> bool:
        return not self.varying.isdisjoint([*deciders(op), *op.results])

    def diverges(self, op: Operation) -> bool:
        return op.primitive is control.if_ and If(op).condition in self.varying

    def writes(self, op: Operation) -> bool:
        return is_store(op) or (op.primitive.kind is Kind.WRITE and op.operands[0] in self.versions)

    def step(self, index: Value) -> int | None:
        """How far an index moves from one trip to the next."""
        if index is self.body.index or index not in self.varying:
            return int(index is self.body.index)
        op = index.producer
        if op is None or op.primitive not in (each.add, each.sub, each.mul):
            return None
        a, b = map(self.step, op.operands)
        if a is None or b is None:
            return None
        if op.primitive is not each.mul:
            return a + b if op.primitive is each.add else a - b
        factors = [int(x.data) for x in op.operands if isinstance(x, Constant)]
        return (a + b) * factors[0] if factors else None

    def lane_axis(self, op: Operation) -> int | None:
        """The one axis along which a read or a write moves, if the lanes can be a slice of it and come last."""
        key = indexing.key_of(op)
        moving = [k for k, x in enumerate(key) if not self.varying.isdisjoint(x if isinstance(x, tuple) else [x])]
        if len(moving) != 1 or not all(isinstance(x, Value) for x in key[moving[0] :]):
            return None
        return moving[0] if self.step(key[moving[0]]) else None  # type: ignore[arg-type]

    def _is_packed(self, op: Operation) -> bool:
        key = indexing.key_of(op)
        return self.lane_axis(op) == len(key) - 1 and isinstance(key[-1], Value) and self.step(key[-1]) == 1

    def is_monotonic(self, condition: Value) -> bool:
        """Whether it compares indices that move evenly, and so holds for all trips if it does for the two ends."""
        if (op := condition.producer) is None or op.primitive not in (each.lt, each.le):
            return False
        moving = (x for x in op.operands if x in self.varying)
        return all(x.type == INDEX and x.bounds is not None and self.step(x) is not None for x in moving)

    def _can_access(self, op: Operation) -> bool:
        if "shape" in op.attributes or op.operands[0] in self.varying:
            return op.primitive is indexing.read and self.varying.isdisjoint(op.operands[1:])
        axis, key, is_read = self.lane_axis(op), indexing.key_of(op), op.primitive is indexing.read
        # Lanes that lie apart are loaded one by one, which only other work can repay.
        is_scalar = all(isinstance(x, Value) for x in key) and not self.has_loops
        return self._is_packed(op) or (is_scalar and (is_read or axis is not None))

    def _can_widen(self, op: Operation) -> bool:
        if op.primitive.is_loop:
            return op.primitive is control.for_ and self.varying.isdisjoint(deciders(op))
        if op.primitive is control.if_:
            inner = (x for region in op.regions for x in region.walk())
            return If(op).condition not in self.varying or all(map(self._is_harmless, inner))
        if "spec" in op.attributes:
            return self._can_access(op)
        if op.primitive in _ARRANGING:
            return self.varying.isdisjoint(op.operands[1:]) or op.operands[0] in self.versions
        return op.primitive is effects.check or (op.primitive.elementwise)

    def _is_harmless(self, op: Operation) -> bool:
        """For a lane whose trip does not take this branch."""
        if "spec" not in op.attributes:
            is_scalar = not any(x.ndim for x in op.results if x not in self.versions)
            return op.primitive in (effects.check, effects.load) or (
                is_scalar and (op.primitive.elementwise or bool(op.regions) and not op.primitive.is_loop)
            )
        facts, key = Facts(), indexing.key_of(op)
        if not all(isinstance(x, Value) for x in key) or None in op.operands[0].type.shape:
            return False
        # Such a lane writes back what it found, so that place must be its own too.
        arrays = (x for x in self.plan.arrays.values() if any(access.op is op and access.writes for access in x.found))
        if not all(x.share_an_own_axis(self.plan.loop) for x in arrays):
            return False
        places = zip(map(facts.form, key), op.operands[0].type.least_shape)  # type: ignore[arg-type]
        return all(facts.rules_out(at * -1 - 1) and facts.rules_out(at - size) for at, size in places)

    def checks_come_first(self) -> bool:
        has_written = False
        for op in self.body.block.ops:
            inner = within([op])
            if checks := [x for x in inner if x.primitive is effects.check]:
                is_flat = all(self.diverges(x) for x in inner if x.regions)
                if has_written or not is_flat or (op not in checks and any(map(self.writes, inner))):
                    return False
            has_written |= any(map(self.writes, inner))
        return True

    def has_columns(self) -> bool:
        keys = (indexing.key_of(op) for op in self.operations if "spec" in op.attributes and self.lane_axis(op))
        return any(not isinstance(entry, Value) for key in keys for entry in key)

    def _pays(self) -> bool:
        if self.has_loops:
            loops = (Loop(op) for op in self.operations if op.primitive.is_loop)
            return any(x in self.varying and x.dtype.kind == "f" for loop in loops for x in loop.body.carried)
        # An array that is not a column fills the vectors by itself, unless it is tiny.
        sizes = [elements(x) for op in self.operations for x in op.results if x in self.varying and x.ndim]
        if sizes:
            return max(sizes) < _LONGEST_IN_LANES or self.has_columns()
        if any(op.primitive in _SLOW_ALONE for op in self.operations):
            return True
        # LLVM makes vectors of plain arithmetic by itself, unless there is a check in the loop.
        accesses = (op for op in self.operations if "spec" in op.attributes)
        return any(op.primitive is effects.check for op in self.operations) and all(map(self._is_packed, accesses))

    def applies(self) -> bool:
        folds, every = self.plan.folds, list(self.body.block.walk())
        if self.plan.watched or any(
            x.variable.argument.ndim or x.variable.argument.dtype.kind == "c" or x.readers for x in folds
        ):
            return False
        if not all(
            x.is_sum or x.how is How.FLAG or (x.how is How.LAST and x.variable.updated.block is None) for x in folds
        ):
            return False
        if any(isinstance(x.type, ListType) for op in every for x in op.results):
            return False
        are_wide = all(self.varies(op) and "spec" in op.attributes for op in every if self.writes(op))
        return are_wide and self._pays() and all(map(self._can_widen, self.operations))


class _Varying(set[Value]):
    """An array in a cell is one for all lanes."""

    def __init__(self, shared: set[Value], values: Sequence[Value]) -> None:
        super().__init__(values)
        self.shared = shared

    def update(self, values: Sequence[Value]) -> None:  # type: ignore[override]
        super().update(x for x in values if x not in self.shared)


class Widener(Batcher):
    def __init__(self, outer: Replay, widening: Widening, first: Value, count: ops.Index) -> None:
        super().__init__(outer.builder, Lanes(count, are_last=True), widening.varying)
        self.widening, self.mapping = widening, dict(outer.mapping)
        self.mapping[widening.body.index] = first + ops.iota(count)
        self.first = first
        self.mask: Value | None = None

    def in_lane(self, trip: Value, index: Value) -> Value:
        if index not in self.varying or index.producer is None:
            return trip if index is self.widening.body.index else self[index]
        return bind(index.producer.primitive, *(self.in_lane(trip, x) for x in index.producer.operands))

    def holds(self, condition: Value) -> Value:
        """For each lane, or for all of them."""
        if condition in self.varying and (parts := condition.made_by(each.and_)):
            return self.holds(parts[0]) & self.holds(parts[1])
        if condition in self.varying and self.widening.is_monotonic(condition):
            return self.in_lane(self.first, condition) & self.in_lane(self.first + (self.lanes.count - 1), condition)
        return self[condition]

    def key(self, op: Operation, axis: int) -> list[ops.Entry]:
        key, index = list[ops.Entry](map(self.entry, indexing.key_of(op))), indexing.key_of(op)[axis]
        assert isinstance(index, Value)
        key[axis] = self.in_lane(self.first, index), self.lanes.count, self.widening.step(index) or 1
        return key

    def require(self, passes: Value) -> None:
        raise NoRule

    def current(self, value: Value) -> Value:
        return bind(effects.load, self[value]) if isinstance(value.type, RefType) else self[value]

    def write(self, array: Value, key: list[ops.Entry], value: Value) -> list[Value]:
        if not isinstance(array.type, RefType):
            return [ops.update(self[array], key, value)]
        ops.store(self[array], key, value)
        return []

    def operand(self, value: Value) -> Operand:
        return Operand(self.current(value), value in self.varying)

    def like(self, value: Value, model: Value) -> Value:
        return self[value] if model in self.widening.versions else super().like(value, model)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is effects.check:
            passes = self.holds(op.operands[0]) if self.mask is None else operands[0] | ~self.mask
            self.require(passes)
            return []
        if self.widening.diverges(op):
            return self.both_sides(If(op))
        is_moving = "spec" in op.attributes and op.operands[0] not in self.varying and self.widening.varies(op)
        if not is_moving or (axis := self.widening.lane_axis(op)) is None:
            return super().operation(op, operands)
        if op.primitive is indexing.read:
            return [ops.read(self.current(op.operands[0]), self.key(op, axis))]
        key = self.key(op, axis)
        value, adds = self.lanes.whole(self.operand(op.operands[1])), op.attributes.get("mode") == "add"
        if adds or self.mask is not None:
            old = ops.read(self.current(op.operands[0]), key)
            value = old + value if adds else value
            value = value if self.mask is None else ops.where(self.mask, value, old)
        return self.write(op.operands[0], key, value)

    def both_sides(self, branch: If) -> list[Value]:
        taken = self[branch.condition]
        for region, mask in zip(branch.branches, (taken, ~taken)):
            with assigned(self, "mask", mask if self.mask is None else mask & self.mask):
                self.block(region)
        sides = zip(branch.results, branch.then.yields, branch.orelse.yields)
        return [self[a] if x in self.widening.versions else ops.where(taken, self[a], self[b]) for x, a, b in sides]

    def lane_by_lane(self, op: Operation) -> list[Value]:
        raise NoRule
