"""Chooses, from the outermost loop of each nest inward, which is shared among threads and which becomes lanes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.nests import plans, threads
from to_static.executor.cpu.nests.cells import InCells
from to_static.executor.cpu.nests.combining import may_overflow
from to_static.executor.cpu.nests.exits import without_exits
from to_static.executor.cpu.nests.lanes import in_lanes
from to_static.executor.cpu.nests.plans import Split
from to_static.executor.cpu.nests.work import Estimator, Work, at_run_time
from to_static.ir import FLOAT64, Builder, Constant, Kind, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.accesses import blocks_within
from to_static.ir.analysis.trips import Plan, Trips, is_store, runs_to_its_end
from to_static.ir.passes import remove_dead_code
from to_static.ir.passes.lane_rules import NoRule
from to_static.ir.passes.lanes import elements
from to_static.ir.passes.ranges import counted
from to_static.ir.passes.widening import LEAST_TRIPS, Widening
from to_static.ir.primitives import control, effects, indexing
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.scopes import assigned
from to_static.ir.text.dump import dumped

# What a loop of unknown length is taken to be. `prange` is the user's word that there is work to share.
_ASSUMED, _ASSUMED_IF_ASKED = 16, 256
# A longer body would take too long to compile twice. Larger arrays are shared among the threads by themselves.
_MOST_OPERATIONS, _LARGEST_ARRAY = 1500, 1 << 20
# The head of a split body must be this many times its tail. What it keeps for the tail is bounded in bytes.
_LEAST_HEAD_SHARE, _MOST_KEPT = 4, 1 << 20
_WHOLE_VECTORS = 16


class _Nest:
    """What is worth doing with one loop."""

    def __init__(self, loop: Loop, indices: set[Value], loose: set[Value], may_share: bool) -> None:
        self.loop, self.trips, self.is_asked_for = loop, Trips(loop), plans.is_asked_for(loop)
        blocks = blocks_within(loop.body.block)
        estimator = Estimator(blocks, indices, _ASSUMED_IF_ASKED if self.is_asked_for else _ASSUMED)
        self.work = estimator.of(loop.body.block.ops)
        may_share = may_share and self._may_pay(self.work)
        self.plan = plans.independent(self.trips, loose)
        is_native = not any(map(plans.calls_python, self.trips.operations))
        self.widening = widening if self.plan and is_native and (widening := Widening(self.plan)).applies() else None
        if self.widening is not None:
            self.work = Work({sizes: -(-factor // 4) for sizes, factor in self.work.items()})
        self.is_shared = may_share and self.plan is not None and self._may_pay(self.work)
        self.split = self._split(estimator) if may_share and self.plan is None else None

    def _may_pay(self, work: Work) -> bool:
        most = bounds_of(self.loop.limit)[1]
        if set(work) <= {()} and most * work[()] < threads.LEAST_WORK:
            return False
        made = (
            op for op in self.trips.operations if not op.regions and op.primitive.kind not in (Kind.VIEW, Kind.WRITE)
        )
        largest = max((elements(x) for op in made if op.primitive is not effects.load for x in op.results), default=1)
        return self.is_asked_for or (most >= LEAST_TRIPS and largest <= _LARGEST_ARRAY)

    def _split(self, estimator: Estimator) -> Split | None:
        if (split := plans.split(self.trips)) is None:
            return None
        head, tail = estimator.of(split.head), estimator.of(split.tail)
        if head.total() < _LEAST_HEAD_SHARE * (tail.total() + sum(map(elements, split.crossing))):
            return None
        # A later head that never ends would hide the exception of an earlier tail.
        may_spin = any(op.primitive is control.while_ for op in _walk(split.head))
        if may_spin and not self.is_asked_for and any(op.primitive.may_raise for op in _walk(split.tail)):
            return None
        self.work = head
        return split if self._may_pay(head) and 2 * _bytes(split.crossing) <= _MOST_KEPT else None

    def is_changed(self) -> bool:
        return self.is_shared or self.widening is not None or self.split is not None


def _walk(operations: Sequence[Operation]) -> list[Operation]:
    return [inner for op in operations for inner in (op, *(x for region in op.regions for x in region.walk()))]


def _bytes(values: Sequence[Value]) -> int:
    return max(sum(elements(x) * x.dtype.itemsize for x in values), 1)


def _may_fail(operations: Sequence[Operation]) -> bool:
    return any(op.primitive is effects.check or plans.calls_python(op) for op in operations)


def _is_candidate(op: Operation) -> bool:
    if (
        not runs_to_its_end(op)
        or ops.settled(Loop(op).condition) is not True
        or op.attributes.keys() & {"in_chunks", "independent"}
    ):
        return False
    is_long = bounds_of(Loop(op).limit)[1] >= (2 if "parallel" in op.attributes else LEAST_TRIPS)
    return is_long and sum(1 for _ in op.regions[0].walk()) <= _MOST_OPERATIONS


class _Scheduler(InCells):
    def __init__(self, source: Program) -> None:
        super().__init__(Builder(Program(source.name), skips_checks=True))
        self.indices, self.may_share, self.may_widen = counted(source.block, set()), True, True
        # The versions of sums whose order is already given up.
        self.loose: set[Value] = set()
        # For each access that must claim its elements: the shadow, the tile, and whether it writes.
        self.claims: dict[Operation, tuple[Value, Value, bool]] = {}
        self._nests: dict[tuple[Operation, bool, bool], _Nest | None] = {}

    def nest(self, op: Operation) -> _Nest | None:
        key = op, self.may_share, bool(self.loose)
        if key not in self._nests:
            nest = _Nest(Loop(op), self.indices, self.loose, self.may_share) if _is_candidate(op) else None
            self._nests[key] = nest if nest is not None and nest.is_changed() else None
        return self._nests[key]

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op in self.claims:
            shadow, tile, writes = self.claims[op]
            key = [self[x] for x in indexing.key_operands(op)]
            bind(references.claim, shadow, tile, *key, spec=op.attributes["spec"], writes=writes)
        return super().operation(op, operands)

    def hopeful(self, op: Operation) -> tuple[_Nest, Program, list[Value]] | None:
        """For a `prange` that can be left early, if its trips could otherwise be shared."""
        if (
            not self.may_share
            or op.primitive is not control.for_
            or "parallel" not in op.attributes
            or runs_to_its_end(op)
        ):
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
        run = (
            self.shared
            if nest.is_shared
            else lambda nest, count, state: self.stretch(nest, ops.as_value(0), count, state)
        )
        return [count, *self.with_cells(nest.plan, old.initial, functools.partial(run, nest, count))]

    def with_cells(self, plan: Plan, given: Sequence[Value], run: Callable[[list[Value]], list[Value]]) -> list[Value]:
        """`run` takes and gives the values of the folds. This gives those of all the variables."""
        initial, folds = dict(zip(plan.loop.body.carried, given)), [fold.variable.argument for fold in plan.folds]
        own = {x: bind(references.cell, initial[x]) for x in plan.arrays if x in initial and x not in self.cells}
        cells = self.cells | {version: cell for x, cell in own.items() for version in plan.arrays[x].versions}
        self.mapping.update({x: initial[x] for x in plan.arrays if x in initial})
        with assigned(self, "cells", cells):
            totals = dict(zip(folds, run([initial[x] for x in folds])))
        return list((initial | totals | {x: bind(references.contents, cell) for x, cell in own.items()}).values())

    def unless_left(self, old: Loop, nest: _Nest, program: Program, inputs: list[Value]) -> list[Value]:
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

    def stretch(self, nest: _Nest, first: Value, count: Value, state: list[Value]) -> list[Value]:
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

    def attempted(self, nest: _Nest, count: Value, state: list[Value]) -> list[Value]:
        """Whether it pays, whether it was done, and then the values of the folds."""
        plan = nest.plan
        assert plan is not None
        refs = {x: self.cells.get(x, self[x]) for x in plan.arrays}
        may_fail = _may_fail(nest.trips.operations) or bool(plan.watched) or any(map(may_overflow, plan.folds))
        kept = [ref for x, ref in refs.items() if may_fail and _must_be_put_back(nest, x)]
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

    def shared(self, nest: _Nest, count: Value, state: list[Value]) -> list[Value]:
        assert nest.plan is not None
        pays, is_done, *state = self.attempted(nest, count, state)
        # If it surely pays, the rest is only for finding an error.
        with self.loosened(nest.plan), assigned(self, "may_widen", ops.settled(pays) is not True):
            with assigned(self, "may_share", ops.settled(pays) is False):
                return self.stretch(nest, ops.as_value(0), ops.where(is_done, 0, count), state)

    def in_two_parts(self, nest: _Nest, count: Value, state: list[Value]) -> list[Value]:
        """Batch by batch: the heads of its trips at once, and then their tails in order."""
        loop, split = nest.loop, nest.split
        assert split is not None
        each = at_run_time(nest.work, self)
        size = ops.minimum(count, _MOST_KEPT // _bytes(split.crossing))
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
            is_done = threads.in_tiles(threads.Tiles(length, per_tile, work, _may_fail(_walk(split.head))), tile)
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


def _must_be_put_back(nest: _Nest, array: Value) -> bool:
    """An array of the program's own is gone with an exception, and what is only written gets the same writes again."""
    accesses = nest.trips.arrays[array]
    is_shown = any(
        not accesses.versions.isdisjoint(op.operands) for op in nest.trips.operations if effects.only_raises(op)
    )
    are_plain = all(x.writes and x.op.attributes.get("mode") == "set" and not is_store(x.op) for x in accesses.found)
    return is_shown or not are_plain


@dumped
def scheduled_nests(program: Program) -> Program:
    scheduler = _Scheduler(program)
    if not any(scheduler.nest(op) or scheduler.hopeful(op) for op in program.block.walk()):
        return program
    return remove_dead_code(scheduler.program(program))
