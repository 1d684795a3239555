"""Replays each nest, from its outermost loop inward, shared among threads and across lanes where that pays."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.nests import threads
from to_static.executor.cpu.nests.cells import InCells
from to_static.executor.cpu.nests.choices import MOST_KEPT, Nest, bytes_of, is_candidate, may_fail_in
from to_static.executor.cpu.nests.combining import may_overflow
from to_static.executor.cpu.nests.exits import without_exits
from to_static.executor.cpu.nests.lanes import in_lanes
from to_static.executor.cpu.nests.work import at_run_time
from to_static.ir import FLOAT64, Builder, Constant, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.trips import Plan, runs_to_its_end, within
from to_static.ir.passes import remove_dead_code
from to_static.ir.passes.lane_rules import NoRule
from to_static.ir.passes.ranges import counted
from to_static.ir.primitives import indexing
from to_static.ir.scopes import assigned
from to_static.ir.text.dump import dumped

_FIRST, _WHOLE_VECTORS = ops.as_value(0), 16


class _Scheduler(InCells):
    def __init__(self, source: Program) -> None:
        super().__init__(Builder(Program(source.name), skips_checks=True))
        self.indices, self.may_share, self.may_widen = counted(source.block, set()), True, True
        # The versions of sums whose order is already given up.
        self.loose: set[Value] = set()
        # For each access that must claim its elements: the shadow, the tile, and whether it writes.
        self.claims: dict[Operation, tuple[Value, Value, bool]] = {}
        self._nests: dict[tuple[Operation, bool, bool], Nest | None] = {}

    def nest(self, op: Operation) -> Nest | None:
        key = op, self.may_share, bool(self.loose)
        if key not in self._nests:
            nest = Nest(Loop(op), self.indices, self.loose, self.may_share) if is_candidate(op) else None
            self._nests[key] = nest if nest is not None and nest.is_changed() else None
        return self._nests[key]

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op in self.claims:
            shadow, tile, writes = self.claims[op]
            key = [self[x] for x in indexing.key_operands(op)]
            bind(references.claim, shadow, tile, *key, spec=op.attributes["spec"], writes=writes)
        return super().operation(op, operands)

    def hopeful(self, op: Operation) -> tuple[Nest, Program, list[Value]] | None:
        """For a `prange` that can be left early, if its trips could otherwise be shared."""
        if not self.may_share or "parallel" not in op.attributes or not op.primitive.is_loop or runs_to_its_end(op):
            return None
        program, inputs = without_exits(op)
        counted(program.block, self.indices)
        nest = self.nest(program.block.ops[-1]) if program.block.ops else None
        return (nest, program, inputs) if nest is not None and nest.is_shared else None

    def loop(self, old: Loop) -> list[Value]:
        nest = self.nest(old.op) if self.may_widen and not self.claims else None
        if nest is None and not self.cells and (hopeful := self.hopeful(old.op)) is not None:
            return self.unless_left(old, *hopeful)
        if nest is None or any(fold.variable.argument in self.cells for fold in (nest.plan.folds if nest.plan else ())):
            with assigned(self, "may_share", self.may_share and "independent" not in old.op.attributes):
                return super().loop(old)
        count = ops.maximum(old.limit, 0)
        if nest.plan is None:
            return [count, *self.in_two_parts(nest, count, list(old.initial))]
        run = functools.partial(self.shared, nest) if nest.is_shared else functools.partial(self.stretch, nest, _FIRST)
        return [count, *self.with_cells(nest.plan, old.initial, functools.partial(run, count))]

    def with_cells(self, plan: Plan, given: Sequence[Value], run: Callable[[list[Value]], list[Value]]) -> list[Value]:
        """`run` takes and gives the values of the folds. This gives those of all the variables."""
        initial, folds = dict(zip(plan.loop.body.carried, given)), [fold.variable.argument for fold in plan.folds]
        own = {x: bind(references.cell, initial[x]) for x in plan.arrays if x in initial and x not in self.cells}
        cells = self.cells | {version: cell for x, cell in own.items() for version in plan.arrays[x].versions}
        self.mapping.update({x: initial[x] for x in plan.arrays if x in initial})
        with assigned(self, "cells", cells):
            totals = dict(zip(folds, run([initial[x] for x in folds])))
        return list((initial | totals | {x: bind(references.contents, cell) for x, cell in own.items()}).values())

    def unless_left(self, old: Loop, nest: Nest, program: Program, inputs: list[Value]) -> list[Value]:
        """The trips are tried at once. If one of them leaves, they run in order from the start."""
        self.mapping.update({new: self[x] for new, x in zip(program.inputs, inputs)})
        for op in program.block.ops[:-1]:
            self.step(op)
        count, outcomes = ops.maximum(old.limit, 0), list[Value]()

        def run(state: list[Value]) -> list[Value]:
            _, is_done, *totals = self.attempted(nest, count, state)
            outcomes.append(is_done)
            return totals

        assert nest.plan is not None
        found = self.with_cells(nest.plan, [self[x] for x in nest.loop.initial], run)
        self.mapping.update(zip(nest.loop.op.results, [count, *found]))
        return ops.cond(
            outcomes[0], lambda: [count, *map(self.__getitem__, program.outputs)], lambda: InCells.loop(self, old)
        )

    def in_order(self, loop: Loop, first: Value, count: Value, state: dict[Value, Value]) -> list[Value]:
        """`state` has the value of each argument that the trips carry on."""
        if ops.settled(count <= 0) is True:
            return list(state.values())
        updated = dict(zip(loop.body.carried, loop.body.updated))
        with self.builder.inside((body := ops.loop_body(count, [x.type for x in state])).block):
            self.mapping.update(zip([loop.body.index, *state], [first + body.index, *body.carried]))
            self.block(loop.body.block)
            body.close(Constant(True), [self[updated[x]] for x in state])
        self.builder.location = loop.op.location
        return ops.add_loop(count, True, list(state.values()), body).final

    def stretch(self, nest: Nest, first: Value, count: Value, state: list[Value]) -> list[Value]:
        assert nest.plan is not None
        done, may_widen = ops.as_value(0), self.may_widen
        if nest.widening is not None and self.may_widen and (self.is_tentative or nest.widening.checks_come_first()):
            mark = self.builder.mark()
            try:
                (done, *state), may_widen = in_lanes(self, nest.widening, first, count, state), False
            except NoRule:
                self.builder.rewind(mark)
        arguments = [fold.variable.argument for fold in nest.plan.folds]
        with assigned(self, "may_widen", may_widen):
            return self.in_order(nest.loop, first + done, count - done, dict(zip(arguments, state)))

    def attempted(self, nest: Nest, count: Value, state: list[Value]) -> list[Value]:
        """Whether it pays, whether it was done, and then the values of the folds."""
        plan = nest.plan
        assert plan is not None
        refs = {x: self.cells.get(x, self[x]) for x in plan.arrays}
        may_fail = may_fail_in(nest.trips.operations) or bool(plan.watched) or any(map(may_overflow, plan.folds))
        kept = [ref for x, ref in refs.items() if may_fail and nest.must_put_back(x)]
        work = at_run_time(nest.work, self) * ops.cast(count, FLOAT64)
        pays = threads.pays(count, work, [*kept, *state * 16, *(refs[x] for x in plan.watched)])

        def run() -> list[Value]:
            shadows = {x: threads.new_shadow(refs[x]) for x in plan.watched}
            most = references.MOST_CLAIMANTS if shadows else threads.MOST_TILES

            def tile(number: Value, first: Value, length: Value, starts: list[Value]) -> list[Value]:
                watched = ((shadows[x], access) for x in shadows for access in plan.arrays[x].found)
                claims = {access.op: (shadow, number, access.writes) for shadow, access in watched}
                with self.in_tile(), assigned(self, "claims", claims):
                    return self.stretch(nest, first, length, starts)

            length = threads.tile_length(count, work, state, most)
            if nest.widening is not None:
                length = (length + _WHOLE_VECTORS - 1) // _WHOLE_VECTORS * _WHOLE_VECTORS
            return threads.attempt(threads.Tiles(count, length, work, may_fail), plan.folds, state, tile)

        attempt = functools.partial(threads.undone_unless, run, kept, state) if may_fail else run
        with self.loosened(plan):
            return [pays, *ops.cond(pays, attempt, lambda: [Constant(False), *state])]

    @contextlib.contextmanager
    def in_tile(self) -> Iterator[None]:
        with assigned(self, "may_share", False), assigned(self, "is_tentative", True):
            yield

    def loosened(self, plan: Plan) -> contextlib.AbstractContextManager[None]:
        return assigned(self, "loose", self.loose.union(*(fold.versions for fold in plan.folds)))

    def shared(self, nest: Nest, count: Value, state: list[Value]) -> list[Value]:
        assert nest.plan is not None
        pays, is_done, *state = self.attempted(nest, count, state)
        # If it surely pays, the rest is only for finding an error.
        with self.loosened(nest.plan), assigned(self, "may_widen", ops.settled(pays) is not True):
            with assigned(self, "may_share", ops.settled(pays) is False):
                return self.stretch(nest, _FIRST, ops.where(is_done, 0, count), state)

    def in_two_parts(self, nest: Nest, count: Value, state: list[Value]) -> list[Value]:
        """Batch by batch: the heads of its trips at once, and then their tails in order."""
        loop, split = nest.loop, nest.split
        assert split is not None
        each = at_run_time(nest.work, self)
        size = ops.minimum(count, MOST_KEPT // bytes_of(split.crossing))
        types = [x.type for x in loop.body.carried]

        def batch(first: Value, length: Value, state: list[Value]) -> list[Value]:
            stacks = [
                bind(references.cell, ops.full([length, *x.type.least_shape], 0, x.dtype)) for x in split.crossing
            ]

            def head(start: Value, index: Value) -> list[Value]:
                self.mapping[loop.body.index] = first + (start + index)
                for op in split.head:
                    self.step(op)
                for stack, value in zip(stacks, split.crossing):
                    ops.store(stack, [start + index], self[value])
                return []

            def tile(_: Value, start: Value, trips: Value) -> None:
                with self.in_tile():
                    ops.repeat(trips, [], functools.partial(head, start))

            per_tile = threads.tile_length(length, work := each * ops.cast(length, FLOAT64), [], threads.MOST_TILES)
            is_done = threads.in_tiles(threads.Tiles(length, per_tile, work, may_fail_in(within(split.head))), tile)
            kept = [bind(references.contents, stack) for stack in stacks]
            with self.builder.inside((body := ops.loop_body(length, types)).block):
                self.mapping.update(zip(loop.body.block.arguments, [first + body.index, *body.carried]))
                self.mapping.update({x: ops.read(stack, [body.index]) for x, stack in zip(split.crossing, kept)})
                for op in split.tail:
                    self.step(op)
                body.close(Constant(True), [self[x] for x in loop.body.updated])
            return [is_done, *ops.add_loop(length, is_done, state, body).final]

        pays = threads.pays(size, each * ops.cast(size, FLOAT64), [])
        done = ops.as_value(0)
        if ops.settled(pays) is not False:
            batches = (count + size - 1) // ops.maximum(size, 1)
            with self.builder.inside((outer := ops.loop_body(batches, [done.type, *types])).block):
                first, length = outer.index * size, ops.minimum(size, count - outer.index * size)
                is_done, *found = batch(first, length, outer.carried[1:])
                outer.close(is_done, [ops.where(is_done, first + length, first), *found])
            done, *state = ops.add_loop(batches, pays, [done, *state], outer).final
            if ops.settled(pays) is True and ops.settled(is_done) is True:
                return state
        with assigned(self, "may_share", ops.settled(pays) is False):
            return self.in_order(loop, done, count - done, dict(zip(loop.body.carried, state)))


@dumped
def scheduled_nests(program: Program) -> Program:
    scheduler = _Scheduler(program)
    if not any(scheduler.nest(op) or scheduler.hopeful(op) for op in program.block.walk()):
        return program
    return remove_dead_code(scheduler.program(program))
