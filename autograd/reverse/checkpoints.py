"""Bounds the memory of a long loop's gradient.

A program first saves every trip, and watches how much that is. Once a loop passes the budget, the program is
built again with that loop in chunks: only the state between chunks is saved, and the backward pass recomputes
each chunk. The call then starts over, so this is done only for programs that change nothing outside.
"""

from to_static.autograd.reverse.custom import recomputed
from to_static.autograd.reverse.residuals import OverBudget
from to_static.ir import Builder, Location, Loop, Program, Value, is_inexact, ops
from to_static.ir.passes import Replay
from to_static.ir.text.dump import dumped

# A chunk takes this fraction of the trips that filled the budget, which keeps its residuals in cache.
_CHUNKS_PER_BUDGET = 16


class _Chunker(Replay):
    def __init__(self, builder: Builder, location: Location | None, trips: int) -> None:
        super().__init__(builder)
        self.location, self.trips = location, trips

    def loop(self, old: Loop) -> list[Value]:
        if old.op.location != self.location or "in_chunks" in old.op.attributes:
            return super().loop(old)
        types, true = [argument.type for argument in old.body.carried], ops.as_value(True)
        with self.builder.inside((outer := ops.loop_body(None, [old.trips.type, *types])).block):
            done, *carried = outer.carried
            count, start = ops.minimum(old.limit - done, self.trips), len(outer.block.ops)
            with self.builder.inside((inner := ops.loop_body(count, [true.type, *types])).block):
                _, *state = inner.carried
                self.block(old.body.block, [done + inner.index, *state])
                inner.close(more := self[old.body.goes_on], [more, *(self[value] for value in old.body.updated)])
            chunk = self.finish_loop(old, count, true, [true, *carried], inner)
            more, *state = chunk.final
            chunk.op.attributes["in_chunks"] = True
            floats = [value for value in state if is_inexact(value.dtype)]
            replaced = dict(zip(floats, recomputed(outer.block.ops[start:], floats)))
            done += chunk.trips
            outer.close(more & (done < old.limit), [done, *(replaced.get(value, value) for value in state)])
        whole = self.finish_loop(old, None, old.condition & (old.limit > 0), [ops.as_value(0), *old.initial], outer)
        whole.op.attributes["in_chunks"] = True
        return whole.final


@dumped
def in_chunks(program: Program, overflow: OverBudget) -> Program:
    """`program` still has its `grad` markers."""
    trips = max(overflow.trips // _CHUNKS_PER_BUDGET, int(overflow.trips**0.5), 1)
    return _Chunker(Builder(Program(program.name), keep_distinct=True), overflow.location, trips).program(program)
