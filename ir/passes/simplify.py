"""Constant folding, common subexpressions, constant branches and loop invariants."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import PRIMITIVES, Block, Constant, Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.images import before_transpose, cropped_conv
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import control, effects

# With static shapes these cannot fail or touch memory out of range, so they may run before a loop's checks.
_TOTAL = {"reshape", "transpose", "concat", "reduce", "matmul", "scan", "iota"}


def _equal(a: Value, b: Value) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.type == b.type and a.data.tobytes() == b.data.tobytes()
    return a is b


def _can_hoist(op: Operation) -> bool:
    if op.primitive.name == "dim":
        return True
    if op.primitive.name == "read":
        safe = all(isinstance(value, Constant) for value in op.operands[1:])
    else:
        safe = op.primitive.elementwise or op.primitive.name in _TOTAL
    return safe and all(value.type.size is not None for value in op.operands + op.results)


class _Simplify(Replay):
    def __init__(self, builder: Builder, keep_gradient_stops: bool) -> None:
        super().__init__(builder)
        self.transparent = set() if keep_gradient_stops else {"identity", "stop_gradient", "custom_gradient"}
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
        if op.primitive.name in self.transparent and "barrier" not in op.attributes:
            return operands[: len(op.results)]
        if (moved := before_transpose(op, operands)) is not None:
            return [moved]
        if op.primitive.name == "read" and (source := op.operands[0].producer) and source.primitive.name == "conv":
            uses = [*source.block.yields, *(value for user in source.block.ops for value in user.inputs())]
            if (
                uses.count(op.operands[0]) == 1
                and op.block is source.block
                and (part := cropped_conv(op, operands)) is not None
            ):
                return [part]
        return super().operation(op, operands)

    def composite(self, op: Operation) -> list[Value]:
        return self.block(op.regions[0])

    def branch(self, op: Operation, condition: Value) -> list[Value]:
        if isinstance(condition, Constant):
            return self.block(op.regions[0 if condition.data else 1])
        then, orelse = map(self.region, op.regions)
        results = ops.add_if(condition, then, orelse)
        for position, (a, b) in enumerate(zip(then.yields, orelse.yields)):
            if _equal(a, b):
                results[position] = a
            elif isinstance(a, Constant) and isinstance(b, Constant) and not a.ndim:
                results[position] = ops.where(condition, a, b)
        return results

    def loop(self, op: Operation, operands: list[Value]) -> list[Value]:
        old, (limit, condition, *initial) = op.regions[0], operands
        if _equal(condition, Constant(False)) or ops.settled(limit <= 0) is True:
            return [ops.as_value(0), *initial]
        count = limit if op.primitive is control.for_ else None
        fixed = {
            argument: start
            for argument, start, end in zip(old.arguments[1:], initial, old.yields[1:])
            if end is argument or (end.block is not old and _equal(self[end], start))
        }
        self.mapping.update(fixed)
        self.hoist_invariants(old, set(fixed))
        body = ops.loop_body(count, [argument.type for argument in old.arguments[1:]])
        for new, argument in zip(body.arguments, old.arguments):
            new.name = argument.name
        with self.builder.inside(body):
            body.yields = self.block(old, [fixed.get(a, new) for a, new in zip(old.arguments, body.arguments)])
        results = self.finish_loop(op, count, condition, initial, body)
        if count is not None and _equal(condition, Constant(True)) and _equal(body.yields[0], Constant(True)):
            results[0] = ops.maximum(count, 0)
        return [fixed.get(argument, result) for argument, result in zip(old.arguments, results)]

    def hoist_invariants(self, body: Block, invariant: set[Value]) -> None:
        for op in body.ops:
            if _can_hoist(op) and all(v.block is not body or v in invariant for v in op.operands):
                self.step(op)
                self.hoisted.add(op)
                invariant.update(op.results)


def simplify(program: Program, keep_gradient_stops: bool = False) -> Program:
    """Return a simpler program of primitives. Expand any `grad` first, since this merges equal values."""
    builder = Builder(Program(program.name))
    return remove_dead_code(_Simplify(builder, keep_gradient_stops).program(program))


def inline_composites(block: Block, is_selected: Callable[[str], bool]) -> None:
    """Works in place. The composites' results stay, so that whoever holds one can still use it."""
    old, block.ops = block.ops, []
    for op in old:
        for region in op.regions:
            inline_composites(region, is_selected)
        if op.primitive is not control.composite or not is_selected(op.attributes["name"]):
            block.ops.append(op)
            continue
        for inner in op.regions[0].ops:
            inner.block = block
            for result in inner.results:
                result.block = block
        block.ops += op.regions[0].ops
        for result, value in zip(op.results, op.regions[0].yields):
            result.producer = Operation(PRIMITIVES["identity"], [value], {}, block, op.location)
            result.producer.results.append(result)
            block.ops.append(result.producer)
