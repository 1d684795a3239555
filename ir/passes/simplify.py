"""Constant folding, common subexpressions, constant branches and loop invariants."""

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.images import before_transpose, cropped_conv
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import convolution, effects, indexing, shapes
from to_static.ir.structured import Composite, If, Loop
from to_static.ir.text.dump import dumped


def _equal(a: Value, b: Value) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.type == b.type and a.data.tobytes() == b.data.tobytes()
    return a is b


def _can_hoist(op: Operation) -> bool:
    if op.primitive is shapes.dim:
        return True
    is_fixed_read = op.primitive is indexing.read and all(isinstance(x, Constant) for x in indexing.key_operands(op))
    safe = op.primitive.is_total or is_fixed_read
    return safe and all(value.type.size is not None for value in op.operands + op.results)


class _Simplify(Replay):
    def __init__(self, builder: Builder, keep_gradient_stops: bool) -> None:
        super().__init__(builder)
        self.keep_gradient_stops = keep_gradient_stops
        self.hoisted: set[Operation] = set()

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.mapping.update(zip(block.arguments, arguments))
        for op in block.ops:
            if op not in self.hoisted:
                self.step(op)
            if op.primitive is effects.check and _equal(self[op.operands[0]], Constant(False)):
                # Nothing after a certain failure runs, and its shapes need not make sense.
                return [ops.placeholder(value.type) for value in block.yields]
        return [self[value] for value in block.yields]

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive.is_transparent and not self.keep_gradient_stops and "barrier" not in op.attributes:
            return operands[: len(op.results)]
        if (moved := before_transpose(op, operands)) is not None:
            return [moved]
        if op.primitive is indexing.read and (image := op.operands[0]).made_by(convolution.conv):
            uses = [*op.block.yields, *(value for user in op.block.ops for value in user.inputs())]
            if image.block is op.block and uses.count(image) == 1 and (part := cropped_conv(op, operands)) is not None:
                return [part]
        return super().operation(op, operands)

    def composite(self, old: Composite) -> list[Value]:
        return self.block(old.body)

    def branch(self, old: If) -> list[Value]:
        if isinstance(condition := old.condition, Constant):
            return self.block(old.then if condition.data else old.orelse)
        then, orelse = self.region(old.then), self.region(old.orelse)
        results = ops.add_if(condition, then, orelse)
        for position, (a, b) in enumerate(zip(then.yields, orelse.yields)):
            if _equal(a, b):
                results[position] = a
            elif isinstance(a, Constant) and isinstance(b, Constant) and not a.ndim:
                results[position] = ops.where(condition, a, b)
        return results

    def loop(self, old: Loop) -> list[Value]:
        if _equal(old.condition, Constant(False)) or ops.settled(old.limit <= 0) is True:
            return [ops.as_value(0), *old.initial]
        fixed = {
            argument: start
            for start, argument, end, _ in old.carried
            if end is argument or (end.block is not old.body.block and _equal(self[end], start))
        }
        self.mapping.update(fixed)
        self.hoist_invariants(old.body.block, set(fixed))
        new = self.finish_loop(old, old.count, old.condition, old.initial, self.body(old, fixed))
        never_leaves = _equal(new.condition, Constant(True)) and _equal(new.body.goes_on, Constant(True))
        trips = ops.maximum(new.count, 0) if new.count is not None and never_leaves else new.trips
        return [trips, *(fixed.get(argument, final) for argument, final in zip(old.body.carried, new.final))]

    def hoist_invariants(self, body: Block, invariant: set[Value]) -> None:
        for op in body.ops:
            if _can_hoist(op) and all(v.block is not body or v in invariant for v in op.operands):
                self.step(op)
                self.hoisted.add(op)
                invariant.update(op.results)


@dumped
def simplify(program: Program, keep_gradient_stops: bool = False) -> Program:
    """Return a simpler program of primitives. Expand any `grad` first, since this merges equal values."""
    builder = Builder(Program(program.name))
    return remove_dead_code(_Simplify(builder, keep_gradient_stops).program(program))
