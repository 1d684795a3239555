"""Rebuilds a program through a builder. Most passes are a replay that treats some operations differently."""

from collections.abc import Callable, Iterable, Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder, building
from to_static.ir.core import Block, Operation, Program, Value
from to_static.ir.primitives import control
from to_static.ir.primitives.indexing import Entry
from to_static.ir.structured import Body, Composite, If, Loop


class Replay:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.mapping: dict[Value, Value] = {}

    def __getitem__(self, value: Value) -> Value:
        return self.mapping.get(value, value)

    def entry(self, old: Entry[Value]) -> Entry[Value]:
        """Of a key."""
        return (
            (self[old[0]], self[old[1]], self[old[2]]) if isinstance(old, tuple) else old if old is None else self[old]
        )

    def add_inputs(self, values: Iterable[Value]) -> list[Value]:
        """Give the new program an input like each of these."""
        return [self.builder.program.block.add_argument(value.type, value.name) for value in values]

    def program(self, source: Program) -> Program:
        target, arguments = self.builder.program, self.add_inputs(source.inputs)
        for new, old in zip(arguments, source.inputs):
            new.bounds = old.bounds
        with building(self.builder):
            target.block.yields = self.block(source.block, arguments)
        return target

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Replay at the insertion point, and return the yields."""
        self.mapping.update(zip(block.arguments, arguments))
        for op in block.ops:
            self.step(op)
        return [self[value] for value in block.yields]

    def step(self, op: Operation) -> None:
        self.builder.location, operands = op.location, list(map(self.mapping.get, op.operands, op.operands))
        for old, new in zip(op.results, self.operation(op, operands), strict=True):
            self.mapping[old] = new
            if new.name is None and new.block is not None:
                new.name = old.name

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is control.if_:
            return self.branch(If(op, operands))
        if op.primitive.is_loop:
            return self.loop(Loop(op, operands))
        if op.primitive is control.composite:
            return self.composite(Composite(op))
        return self.builder.add(op.primitive, operands, op.attributes)

    def region(self, block: Block) -> Block:
        with self.builder.inside(Block()) as new:
            new.yields = self.block(block)
        assert block.owner is not None
        self.builder.location = block.owner.location
        return new

    def branch(self, old: If) -> list[Value]:
        return ops.add_if(old.condition, *map(self.region, old.branches))

    def composite(self, old: Composite) -> list[Value]:
        return ops.composite(old.name, lambda: self.block(old.body))

    def loop(self, old: Loop) -> list[Value]:
        """`old` has the new operands, and the old body."""
        return list(self.finish_loop(old, old.count, old.condition, old.initial, self.body(old, {})).op.results)

    def body(self, old: Loop, fixed: dict[Value, Value]) -> Body:
        """`fixed` gives values that stand for some of the arguments."""
        new = ops.loop_body(old.count, [argument.type for argument in old.body.carried])
        for argument, own in zip(old.body.block.arguments, new.block.arguments):
            own.name, self.mapping[argument] = argument.name, fixed.get(argument, own)
        with self.builder.inside(new.block):
            self.trip(old.body, new)
        return new

    def trip(self, old: Body, new: Body) -> None:
        new.block.yields = self.block(old.block)

    def finish_loop(
        self, old: Loop, count: Value | None, condition: Value, initial: Sequence[Value], body: Body
    ) -> Loop:
        self.builder.location = old.op.location
        new = ops.add_loop(count, condition, initial, body)
        new.op.attributes.update(old.op.attributes)
        return new


# Takes an operation and its new operands. Gives what replaces its one result, or None to leave it as it is.
Rewrite = Callable[[Operation, list[Value]], Value | None]


class _Rewriter(Replay):
    def __init__(self, name: str, rewrite: Rewrite) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.rewrite = rewrite

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        result = self.rewrite(op, operands)
        return super().operation(op, operands) if result is None else [result]


def rewritten(program: Program, rewrite: Rewrite) -> Program:
    return _Rewriter(program.name, rewrite).program(program)


def substitute(operations: Iterable[Operation], yields: list[Value], mapping: dict[Value, Value]) -> None:
    yields[:] = [mapping.get(value, value) for value in yields]
    for op in operations:
        op.operands = [mapping.get(value, value) for value in op.operands]
        for region in op.regions:
            substitute(region.ops, region.yields, mapping)


def copy_program(program: Program) -> Program:
    return Replay(Builder(Program(program.name), keep_distinct=True)).program(program)
