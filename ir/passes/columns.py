"""Turns a loop over the columns of matrices into operations on all of them, before its gradient is taken.

The backward pass then saves and walks whole blocks. The loop's own would keep a copy of each column.
"""

from to_static.ir import ops
from to_static.ir.analysis.trips import Plan, Trips, is_ordered, runs_to_its_end
from to_static.ir.builder import Builder
from to_static.ir.core import Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay
from to_static.ir.passes.widening import LEAST_TRIPS, Widener, Widening
from to_static.ir.primitives import shapes
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.structured import Loop
from to_static.ir.text.dump import dumped


def _widening(op: Operation) -> Widening | None:
    if (
        not runs_to_its_end(op)
        or op.attributes.keys() - {"parallel"}
        or bounds_of((loop := Loop(op)).limit)[1] < LEAST_TRIPS
    ):
        return None
    body = loop.body.block.ops
    if any(x.regions or x.primitive.may_raise or x.primitive.is_transparent or is_ordered(x) for x in body):
        return None
    arrays = [*loop.body.carried, *(trips := Trips(loop)).references]
    if not arrays or not all(x.ndim for x in arrays) or not all(map(trips.is_apart, arrays)):
        return None
    widening = Widening(Plan(loop, {x: trips.arrays[x] for x in arrays}))
    # With nothing larger than a column in a trip, all trips together take no more than a matrix.
    ranks = {x.ndim for x in widening.varying if not x.made_by(shapes.reshape)}
    return widening if max(ranks) == 1 and widening.has_columns() and widening.applies() else None


class _Columns(Replay):
    def __init__(self, name: str, widenings: dict[Operation, Widening]) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.widenings = widenings

    def loop(self, old: Loop) -> list[Value]:
        if old.op not in self.widenings:
            return super().loop(old)

        def all_at_once() -> list[Value]:
            widener = Widener(self, self.widenings[old.op], ops.as_value(0), ops.settled(old.limit))
            widener.mapping.update(zip(old.body.carried, old.initial))
            for op in old.body.block.ops:
                widener.step(op)
            return [widener[x] for x in old.body.updated]

        runs = old.condition & (old.limit > 0)
        return [ops.where(runs, old.limit, 0), *ops.cond(runs, all_at_once, lambda: old.initial)]


@dumped
def with_whole_columns(program: Program) -> Program:
    widenings = {op: widening for op in program.block.walk() if (widening := _widening(op))}
    return remove_dead_code(_Columns(program.name, widenings).program(program)) if widenings else program
