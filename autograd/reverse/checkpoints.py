"""Bounds the memory of a long loop's gradient.

A program first saves every trip, and watches how much that is. Once a loop passes the budget, the program is
built again with that loop in chunks: only the state between chunks is saved, and the backward pass recomputes
each chunk. The call then starts over, so this is done only for programs that change nothing outside.
"""

from __future__ import annotations

from to_static.autograd.reverse.custom import recomputed
from to_static.autograd.reverse.residuals import OverBudget
from to_static.ir import Builder, Location, Operation, Program, Value, ops
from to_static.ir.passes import Replay
from to_static.ir.types import is_inexact

# A chunk takes this fraction of the trips that filled the budget, which keeps its residuals in cache.
_CHUNKS_PER_BUDGET = 16


class _Chunker(Replay):
    def __init__(self, builder: Builder, location: Location | None, trips: int) -> None:
        super().__init__(builder)
        self.location = location
        self.trips = trips

    def loop(self, op: Operation, operands: list[Value]) -> list[Value]:
        body, (limit, condition, *initial) = op.regions[0], operands
        if op.location != self.location or "in_chunks" in op.attributes:
            return super().loop(op, operands)
        types = [argument.type for argument in body.arguments]
        with self.builder.inside(outer := ops.loop_body(None, types)):
            done, *carried = outer.arguments[1:]
            count, start = ops.minimum(limit - done, self.trips), len(outer.ops)
            with self.builder.inside(inner := ops.loop_body(count, [condition.type, *types[1:]])):
                more, *state = self.block(body, [done + inner.arguments[0], *inner.arguments[2:]])
                inner.yields = [more, more, *state]
            trips, more, *state = self.finish_loop(op, count, ops.as_value(True), [ops.as_value(True), *carried], inner)
            outer.ops[-1].attributes["in_chunks"] = True
            floats = [value for value in state if is_inexact(value.dtype)]
            replaced = dict(zip(floats, recomputed(outer.ops[start:], floats)))
            outer.yields = [
                more & (done + trips < limit),
                done + trips,
                *(replaced.get(value, value) for value in state),
            ]
        results = self.finish_loop(op, None, condition & (limit > 0), [ops.as_value(0), *initial], outer)
        self.builder.block.ops[-1].attributes["in_chunks"] = True
        return results[1:]


def in_chunks(program: Program, overflow: OverBudget) -> Program:
    """`program` still has its `grad` markers."""
    trips = max(overflow.trips // _CHUNKS_PER_BUDGET, int(overflow.trips**0.5), 1)
    return _Chunker(Builder(Program(program.name), keep_distinct=True), overflow.location, trips).program(program)
