"""Lanes that take different paths: each path runs for all of them, and a mask says whose results count."""

from __future__ import annotations

from to_static.ir import ops
from to_static.ir.core import Block, Constant, Kind, Operation, Value
from to_static.ir.passes.lane_rules import Operand
from to_static.ir.passes.lanes import Batcher, deciders
from to_static.ir.primitives import effects, indexing, shapes
from to_static.ir.scopes import assigned
from to_static.ir.structured import If, Loop
from to_static.ir.types import BOOL, ArrayType

# Longer arrays fill the vector registers by themselves, and then lanes that idle are only waste.
_LARGEST_MASKED = 4


def diverging(block: Block, varying: set[Value]) -> list[Operation]:
    return [op for op in block.walk() if op.regions and not varying.isdisjoint(deciders(op))]


def _is_harmless(op: Operation, varying: set[Value]) -> bool:
    """In a lane that is masked, whose values may be anything."""
    if any(
        type(x.type) is not ArrayType or (x.type.size or 0) not in range(1, _LARGEST_MASKED + 1)
        for x in op.results
        if x in varying
    ):
        return False
    if op.regions or op.primitive is effects.check or effects.only_raises(op) or varying.isdisjoint(op.operands):
        return not effects.acts(op)
    if op.primitive in (indexing.read, indexing.update):
        return varying.isdisjoint(indexing.key_operands(op))
    return op.primitive.is_total or op.primitive is shapes.broadcast


def can_mask(operations: list[Operation], varying: set[Value]) -> bool:
    inner = (each for op in operations for region in op.regions for each in region.walk())
    are_fixed = all(x.type.size is not None for op in operations for x in op.results)
    return are_fixed and all(_is_harmless(op, varying) for op in (*operations, *inner))


class MaskingBatcher(Batcher):
    """Code under a mask runs only while some lane is in it, so what the lanes share is as safe as it was."""

    mask: Value | None = None

    def among_active(self, condition: Value) -> Value:
        chosen = self.lanes.whole(self.operand(condition))
        return chosen if self.mask is None else chosen & self.mask

    def chosen(self, mask: Value, a: Value, b: Value) -> Value:
        return ops.where(self.lanes.aligned(Operand(mask, True), a.ndim - 1), a, b)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if effects.only_raises(op):
            self.before_failure()
            ops.active_builder().append(effects.check, [Constant(False)], _LOST_ERROR)
            return []
        if not op.regions or self.varying.isdisjoint(deciders(op)):
            return super().operation(op, operands)
        return self.masked_loop(Loop(op)) if op.primitive.is_loop else self.masked_branch(If(op))

    def passing(self, condition: Value) -> Value:
        return super().passing(condition) | (False if self.mask is None else ~self.mask)

    def masked_branch(self, branch: If) -> list[Value]:
        taken = self.among_active(branch.condition)
        masks = taken, ~taken if self.mask is None else ~taken & self.mask
        first, second = map(self.side, branch.branches, masks)
        return [self.chosen(taken, a, b) for a, b in zip(first, second)]

    def side(self, region: Block, mask: Value) -> list[Value]:
        def run() -> list[Value]:
            with assigned(self, "mask", mask):
                self.block(region)
            return [self.lanes.whole(self.operand(x)) for x in region.yields]

        if all(op.primitive.elementwise and not op.primitive.is_costly for op in region.ops):
            return run()
        types = [self.lanes.type_of(x.type) for x in region.yields]
        return ops.cond(ops.reduce("maximum", mask), run, lambda: [ops.full(x.least_shape, 0, x.dtype) for x in types])

    def masked_loop(self, loop: Loop) -> list[Value]:
        """Beside each variable is its value in each lane, which stops changing when that lane leaves."""
        limit, count = self.operand(loop.limit), len(loop.carried)
        shared = [x for x in loop.carried if x.argument not in self.varying]
        active = self.among_active(loop.condition) & (limit.value > 0)
        trips = ops.full([self.lanes.count], 0, loop.trips.dtype)
        initial = [
            *(self.lanes.whole(self.operand(x.initial)) for x in loop.carried),
            *(self[x.initial] for x in shared),
        ]
        most = ops.reduce("maximum", limit.value) if loop.op.primitive.kind is Kind.FOR else None
        types = [*(self.lanes.type_of(x.argument.type) for x in loop.carried), *(x.argument.type for x in shared)]
        body = ops.loop_body(most, [*types, trips.type, ArrayType(BOOL, active.type.shape)])
        with self.builder.inside(body.block):
            *state, done, mask = body.carried
            own = dict(zip([x.argument for x in (*loop.carried, *shared)], state))
            with assigned(self, "mask", mask):
                self.block(loop.body.block, [body.index, *(own[x] for x in loop.body.carried)])
                goes_on = self.among_active(loop.body.goes_on) & (
                    True if most is None else body.index + 1 < limit.value
                )
            kept = [
                self.chosen(mask, self.lanes.whole(self.operand(x.updated)), y) for x, y in zip(loop.carried, state)
            ]
            updated = [*kept, *(self[x.updated] for x in shared), ops.where(mask, body.index + 1, done), goes_on]
            body.close(ops.reduce("maximum", goes_on), updated)
        new = self.finish_loop(loop, most, ops.reduce("maximum", active), [*initial, trips, active], body)
        return [new.final[-2], *new.final[:count]]


_LOST_ERROR = {"error": RuntimeError, "message": "a row of vmap raised an exception, but did not when it was run again"}
