"""Turns jumps out of the middle of a block into plain branches and loop exits.

An *exit* is a nested block from which control leaves the whole block at once, with a tag and a payload.
Whatever follows an exit comes to run only while the tag is 0.
"""

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import Block, Operation, Value
from to_static.ir.primitives import control
from to_static.ir.structured import Loop
from to_static.ir.types import ArrayType, join_types


def thread_exits(
    builder: Builder, block: Block, exits: Sequence[Block], types: Sequence[ArrayType], dead_ends: set[Block]
) -> None:
    """Make `block` yield the tag and payload of the exit that is taken. Each exit yields its own, of these types.

    `dead_ends` holds the blocks whose end is never reached, and is kept true.
    """
    _Threader(builder, exits, types, dead_ends).thread(block)


class _Threader:
    def __init__(self, builder: Builder, exits: Sequence[Block], types: Sequence[ArrayType], dead_ends: set[Block]):
        self.builder, self.exits, self.types, self.dead_ends = builder, set(exits), types, dead_ends
        self.holders: set[Operation] = set()
        for block in exits:
            while block.owner is not None and block.owner not in self.holders:
                self.holders.add(block.owner)
                block = block.owner.block

    def placeholders(self, block: Block, types: Sequence[ArrayType]) -> list[Value]:
        """Scalars are 0: a tag that says no exit was taken, or a condition that ends a loop."""
        with self.builder.inside(block):
            return list(map(ops.placeholder, types))

    def thread(self, block: Block) -> None:
        """Add the tag and the payload to what the block yields."""
        position = next((k for k, op in enumerate(block.ops) if op in self.holders), None)
        if block in self.exits:
            self.dead_ends.discard(block)
        elif position is None:
            block.yields = [*block.yields, *self.placeholders(block, self.types)]
        else:
            rest = block.ops[position + 1 :]
            del block.ops[position + 1 :]
            self.split(block, block.ops[position], rest)
            self.dead_ends.discard(block)

    def split(self, block: Block, op: Operation, rest: list[Operation]) -> None:
        onward = [region for region in op.regions if region not in self.dead_ends]
        if op.primitive is not control.if_ or op.results or len(onward) != 1:
            return self.guard(block, rest, self.widen(op))
        (leaving,) = self.dead_ends.intersection(op.regions)
        self.continue_in(onward[0], block, rest)
        leaving.yields[:0] = self.placeholders(leaving, [value.type for value in block.yields])
        block.yields = self.widen(op)

    def continue_in(self, target: Block, block: Block, rest: list[Operation]) -> None:
        target.adopt(rest)
        target.yields = list(block.yields)
        if block in self.dead_ends:
            self.dead_ends.add(target)

    def widen(self, op: Operation) -> list[Value]:
        """Thread the regions of a block's last operation, and give the results that this adds."""
        for region in op.regions:
            self.thread(region)
        if op.primitive.is_loop:
            loop = Loop(op.block.ops.pop())
            initial = self.placeholders(op.block, self.types)
            op.block.ops.append(op)
            return [op.add_result(loop.carry(value).type) for value in initial]
        columns = list(zip(*(region.yields for region in op.regions), strict=True))[len(op.results) :]
        return [op.add_result(join_types(column[0].type, column[-1].type)) for column in columns]

    def guard(self, block: Block, rest: list[Operation], left: list[Value]) -> None:
        onward, leaving = Block(), Block()
        self.continue_in(onward, block, rest)
        self.thread(onward)
        leaving.yields = [*self.placeholders(leaving, [value.type for value in block.yields]), *left]
        with self.builder.inside(block):
            block.yields = ops.add_if(ops.eq(left[0], 0), onward, leaving)
