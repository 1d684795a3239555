"""Runs the trips of a loop in batches, each across the lanes of vectors.

All of a batch's checks come before its first write. If one fails, nothing has changed, and the loop takes over.
In a tile they may come anywhere, since it only gives up.
"""

import functools
from collections.abc import Callable, Sequence

from to_static.executor.cpu.nests.cells import InCells, give_up_unless
from to_static.executor.cpu.nests.combining import start_of
from to_static.ir import Constant, Operation, Value, bind, ops
from to_static.ir.analysis.folds import How
from to_static.ir.passes.widening import LEAST_TRIPS, Widener, Widening
from to_static.ir.primitives import effects
from to_static.ir.primitives import elementwise as each


class _Widener(Widener, InCells):
    passes: Value = Constant(True)

    def require(self, passes: Value) -> None:
        if self.is_tentative:
            give_up_unless(ops.reduce("minimum", passes))
        else:
            self.passes = self.passes & passes

    def current(self, value: Value) -> Value:
        return bind(effects.load, self.cells[value]) if value in self.cells else super().current(value)

    def write(self, array: Value, key: list[ops.Entry], value: Value) -> list[Value]:
        if array not in self.cells:
            return super().write(array, key, value)
        ops.store(self.cells[array], key, value)
        return [self[array]]

    def rest(
        self, operations: Sequence[Operation], finish: Callable[[], list[Value]], failed: list[Value]
    ) -> list[Value]:
        """What the checks so far guard is replayed in a branch on them."""
        for position, op in enumerate([*operations, None]):
            is_guarded = op is None or not (
                op.primitive.elementwise or op.primitive is effects.check or self.widening.diverges(op)
            )
            inner = (x for region in (op.regions if op else ()) for x in region.walk())
            if (is_guarded or any(map(self.widening.writes, inner))) and ops.settled(self.passes) is not True:
                # A value that is loaded outside the branch would be copied before the writes in it.
                loads = [x for x in operations[:position] if x.primitive is effects.load]
                passes, self.passes = ops.reduce("minimum", self.passes), ops.as_value(True)
                onward = functools.partial(self.rest, [*loads, *operations[position:]], finish, failed)
                return ops.cond(passes, onward, lambda: failed)
            if op is not None:
                self.step(op)
        return finish()


def _at_once(outer: InCells, widening: Widening, first: Value, count: ops.Index, state: list[Value]) -> list[Value]:
    """Whether these trips were done, and then the folds' values."""
    widener, folds = _Widener(outer, widening, first, count), widening.plan.folds
    widener.cells, widener.is_tentative = outer.cells, outer.is_tentative
    for fold, value in zip(folds, state):
        widener.mapping[fold.variable.argument] = ops.broadcast(start_of(fold, value), [count])

    def finish() -> list[Value]:
        found = []
        for fold, value in zip(folds, state):
            parts = widener.lanes.whole(widener.operand(fold.variable.updated))
            if fold.is_sum:
                found.append(value + ops.reduce_sum(parts))
            elif fold.how is How.LAST:
                found.append(fold.variable.updated)
            else:
                found.append(ops.where(ops.reduce("maximum", ops.ne(parts, value)), fold.settings[0][0], value))
        return [Constant(True), *found]

    return widener.rest(widening.body.block.ops, finish, [Constant(False), *state])


def in_lanes(outer: InCells, widening: Widening, first: Value, count: Value, state: list[Value]) -> list[Value]:
    """How many of the trips from `first` on were done, and then the folds' values."""
    width = widening.lanes
    if not widening.has_loops and each.bounds_of(count)[1] <= width:

        def all_of_them() -> list[Value]:
            is_done, *found = _at_once(outer, widening, first, ops.settled(count), state)
            return [ops.where(is_done, count, 0), *found]

        return ops.cond(count >= LEAST_TRIPS // 2, all_of_them, lambda: [ops.as_value(0), *state])
    # With an inner loop, a size that is known now matters more than the last few trips.
    batches = count // width if widening.has_loops else (count + width - LEAST_TRIPS // 2) // width
    body = ops.loop_body(batches, [count.type, *(x.type for x in state)])
    with outer.builder.inside(body.block):
        done, *carried = body.carried
        start = body.index * width
        is_even = widening.has_loops or ops.settled(ops.eq(count % width, 0)) is True
        length = width if is_even else ops.smaller(width, count - start)
        is_done, *found = _at_once(outer, widening, first + start, length, carried)
        body.close(is_done, [ops.where(is_done, start + length, done), *found])
    final = ops.add_loop(batches, True, [ops.as_value(0), *state], body).final
    is_complete = is_even and not widening.has_loops and ops.settled(is_done) is True
    return [count if is_complete else final[0], *final[1:]]
