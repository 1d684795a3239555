"""Rebuilds a program through a builder. Each pass is a replay that treats some operations differently."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder, building
from to_static.ir.core import Block, Operation, Program, Value
from to_static.ir.primitives import control


class Replay:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.mapping: dict[Value, Value] = {}

    def __getitem__(self, value: Value) -> Value:
        return self.mapping.get(value, value)

    def program(self, source: Program) -> Program:
        target = self.builder.program
        with building(self.builder):
            arguments = [target.block.add_argument(value.type, value.name) for value in source.inputs]
            for new, old in zip(arguments, source.inputs):
                new.bounds = old.bounds
            target.block.yields = self.block(source.block, arguments)
        return target

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Replay at the insertion point, and return the yields."""
        self.mapping.update(zip(block.arguments, arguments))
        for op in block.ops:
            self.step(op)
        return [self[value] for value in block.yields]

    def step(self, op: Operation) -> None:
        self.builder.location = op.location
        for old, new in zip(op.results, self.operation(op, [self[value] for value in op.operands]), strict=True):
            self.mapping[old] = new
            if new.name is None and new.block is not None:
                new.name = old.name

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is control.if_:
            return self.branch(op, operands[0])
        if op.primitive in control.LOOPS:
            return self.loop(op, operands)
        if op.primitive is control.composite:
            return self.composite(op)
        return self.builder.add(op.primitive, operands, op.attributes)

    def region(self, block: Block) -> Block:
        with self.builder.inside(Block()) as new:
            new.yields = self.block(block)
        assert block.owner is not None
        self.builder.location = block.owner.location
        return new

    def branch(self, op: Operation, condition: Value) -> list[Value]:
        return ops.add_if(condition, *map(self.region, op.regions))

    def composite(self, op: Operation) -> list[Value]:
        return ops.composite(op.attributes["name"], lambda: self.block(op.regions[0]))

    def loop(self, op: Operation, operands: list[Value]) -> list[Value]:
        old, count = op.regions[0], operands[0] if op.primitive is control.for_ else None
        body = ops.loop_body(count, [argument.type for argument in old.arguments[1:]])
        for new, argument in zip(body.arguments, old.arguments):
            new.name = argument.name
        with self.builder.inside(body):
            body.yields = self.block(old, body.arguments)
        return self.finish_loop(op, count, operands[1], operands[2:], body)

    def finish_loop(
        self, op: Operation, count: Value | None, condition: Value, initial: Sequence[Value], body: Block
    ) -> list[Value]:
        self.builder.location = op.location
        results = ops.add_loop(count, condition, initial, body)
        self.builder.block.ops[-1].attributes.update(op.attributes)
        return results


def copy_program(program: Program) -> Program:
    return Replay(Builder(Program(program.name), keep_distinct=True)).program(program)
