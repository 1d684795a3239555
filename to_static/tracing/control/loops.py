"""Decides how each loop runs: in Python, unrolled under conditions, or as a loop of the program.

A loop starts in Python. When it turns data-dependent, or keeps emitting operations, it is undone and staged.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from to_static import rewrite
from to_static.ir import ConversionError, Kind, Operation, Value, ops
from to_static.tracing.control import tables
from to_static.tracing.control.branches import branch
from to_static.tracing.control.jumps import CONTINUE, RUNNING, Jumps, Variables
from to_static.tracing.control.staged_loops import stage_loop
from to_static.tracing.markers import Function, NeedsConcrete, TooLarge, holds
from to_static.tracing.protocol import Form, Indexed
from to_static.tracing.scalars import number_value, scalar

UNROLLED_TRIPS = 8
# A short loop whose trips have emitted this many operations is staged too.
UNROLLED_OPERATIONS = 400
_LARGEST_SHORT_SLICE = 32
PYTHON_TRIPS = 256
MAX_UNROLLED_TRIPS = 100_000
_TOO_LONG = "this loop cannot be compiled as a loop, and is too long to unroll"


@dataclass
class Notes:
    """What earlier visits in this trace found out about one loop statement."""

    must_unroll: bool = False
    # The entry conditions under which it ended up staged.
    staged_counts: set[ops.Index | None] = field(default_factory=set)
    hints: dict[Hashable, tuple[object, Form]] = field(default_factory=dict)


class _Visits(dict[CodeType, Notes]):
    """The notes of a trace, by loop statement."""


@dataclass
class Loop:
    frame: Jumps
    variables: Variables
    body: Function
    # Whether trip `k` runs, given that nothing has jumped. Not called when `count` says it all.
    test: Callable[[ops.Index], ops.Condition] | None
    item: Function | None
    count: ops.Index | None = None
    is_parallel: bool = field(default=False, kw_only=True)

    @property
    def site(self) -> CodeType:
        return self.body.__code__

    @property
    def notes(self) -> Notes:
        return self.frame.trace.part(_Visits).setdefault(self.site, Notes())

    def run_trip(self, index: object) -> None:
        self.variables.touch()
        self.body(*([self.item(index)] if self.item else []))
        self.frame.land(CONTINUE)

    def continues(self, index: ops.Index) -> ops.Condition:
        """Whether trip `index` runs, leaving the count aside."""
        running, test = holds(self.frame.jump, RUNNING), self.test
        if test is None:
            return running
        return ops.settled(number_value(branch(running, lambda: scalar(ops.settled(test(index)), True), lambda: False)))


def unroll(loop: Loop, indices: Iterable[object]) -> None:
    """Trace every trip. Once a jump may be pending, each trip is a branch of its own."""
    frame = loop.frame
    for trips, index in enumerate(indices):
        if trips > MAX_UNROLLED_TRIPS or (trips > 2 * PYTHON_TRIPS and frame.jump is not RUNNING):
            raise ConversionError(_TOO_LONG, "Loop over a range or an array, or use `while`.")
        if frame.jump is RUNNING:
            loop.run_trip(index)
        else:
            frame.unless_jumped(functools.partial(loop.run_trip, index), loop.variables)
        if holds(frame.jump, RUNNING) is False:
            return


def run(loop: Loop, sequence: Indexed | None = None) -> None:
    trace, notes = loop.frame.trace, loop.notes
    count = loop.count if sequence is None else sequence.length()
    if isinstance(count, Value):
        return stage_loop(loop, 0, loop.continues(0))
    if sequence is not None and (trace.policy.unroll or notes.must_unroll or sequence.prefers_unrolling):
        return _unroll_rest(loop, sequence, 0)
    with trace.attempt() as attempt:
        if (outcome := _run_in_python(loop, count, notes)) is None:
            return
        trips, condition, required = outcome
        if trips and not attempt.region.irreversible:
            attempt.undo()
            trips, condition = 0, loop.continues(0)
    if required and sequence is None:
        return stage_loop(loop, trips, condition)
    if not _try_staging(loop, trips, condition, sequence):
        if sequence is not None:
            _unroll_rest(loop, sequence, trips)
        else:
            _resume_while(loop, trips, condition)


def _unroll_rest(loop: Loop, sequence: Indexed, first: int) -> None:
    if sequence.may_grow:
        return _unroll_while_known(loop, sequence, first)
    positions: Iterable[int] = itertools.islice(_positions(sequence), first, None)
    if isinstance(loop.count, int) and loop.count > UNROLLED_TRIPS and not rewrite.may_jump_out(loop.site):
        positions = loop.frame.trace.within_limit(positions, loop.count - first)
    unroll(loop, positions)


def _unroll_while_known(loop: Loop, sequence: Indexed, position: int) -> None:
    """The body may make the length of its own list one that only the run knows. The rest is then staged."""

    def positions() -> Iterator[int]:
        nonlocal position
        while isinstance(length := sequence.length(), int) and position < length:
            yield position
            position += 1

    unroll(loop, positions())
    if isinstance(sequence.length(), Value):
        stage_loop(loop, position, loop.continues(position))


def _resume_while(loop: Loop, trips: int, condition: ops.Condition) -> None:
    while condition is True:
        if trips > MAX_UNROLLED_TRIPS:
            raise ConversionError(_TOO_LONG, "Keep what the body indexes in arrays, not in Python containers.")
        loop.run_trip(trips)
        trips += 1
        condition = loop.continues(trips)
    if condition is not False:
        stage_loop(loop, trips, condition)


def _positions(sequence: Indexed) -> Iterable[int]:
    for position in itertools.count():
        if isinstance(length := sequence.length(), Value):
            raise NeedsConcrete("the length of this sequence", length)
        if position >= length:
            return
        yield position


def _extra_weight(op: Operation) -> int:
    """Complex arithmetic and writes to slices take as long to compile as this many more operations."""
    if op.primitive.kind is Kind.WRITE and (op.operands[1].type.size or 0) > _LARGEST_SHORT_SLICE:
        return 16
    return 3 * sum(result.dtype.kind == "c" for result in op.results) + sum(
        _extra_weight(x) for region in op.regions for x in region.ops
    )


def _run_in_python(loop: Loop, count: int | None, notes: Notes) -> tuple[int, ops.Condition, bool] | None:
    """Returns None at the loop's end; or the trips done, the next condition and whether staging is a must."""
    trace, emitting_trips, first_count = loop.frame.trace, 0, loop.frame.trace.op_count
    may_stage, extra = not (trace.policy.unroll or notes.must_unroll), 0
    loop.variables.touch()
    for trips in itertools.count():
        if loop.count is not None and trips >= loop.count:
            return None
        before, condition = trace.op_count, loop.continues(trips)
        if condition is not True:
            return None if condition is False else (trips, condition, True)
        is_long = (count or 0) > (1 if loop.is_parallel else UNROLLED_TRIPS) or trips >= UNROLLED_TRIPS
        is_nearly_done = count is not None and count - trips == 1 < trips
        is_large = trace.op_count - first_count + extra > UNROLLED_OPERATIONS and not is_nearly_done
        tired = (emitting_trips and (is_long or is_large)) or trips >= PYTHON_TRIPS
        was_staged = (is_long or count is not None) and count in notes.staged_counts
        if trips > MAX_UNROLLED_TRIPS or (may_stage and (tired or was_staged)):
            return trips, condition, trips > MAX_UNROLLED_TRIPS
        start = len(trace.block.ops)
        loop.run_trip(trips)
        extra += sum(map(_extra_weight, trace.block.ops[start:]))
        emitting_trips += trace.op_count > before
    return None


def _try_staging(loop: Loop, trips: int, condition: ops.Condition, sequence: Indexed | None) -> bool:
    """Stage a loop that could be unrolled. Returns False, with nothing changed, if its body needs that."""
    trace, op_count = loop.frame.trace, loop.frame.trace.op_count
    count = None if sequence is None else sequence.length()
    trace.optional_loop_depth += 1
    with trace.attempt() as attempt:
        try:
            stage_loop(loop, trips, condition)
        except TooLarge:
            raise
        except ConversionError:
            attempt.undo()
            trace.op_count, loop.notes.must_unroll = op_count, True
            return False
        finally:
            trace.optional_loop_depth -= 1
        staged = trace.block.ops[attempt.mark[0] :]
        if room := isinstance(count, int) and tables.room_to_unroll(staged, count, op_count):
            attempt.undo()
            trace.op_count = op_count
    if room and sequence is not None:
        positions = tables.within(room, trace, itertools.islice(_positions(sequence), trips, None))
        return _try_unrolling(loop, positions) or _try_staging(loop, trips, condition, None)
    trace.staged_optional_loop = True
    loop.notes.staged_counts.add(loop.count)
    return True


def _try_unrolling(loop: Loop, positions: Iterable[int]) -> bool:
    trace, op_count = loop.frame.trace, loop.frame.trace.op_count
    with trace.attempt() as attempt:
        try:
            unroll(loop, positions)
        except ConversionError:
            attempt.undo()
            trace.op_count = op_count
    return not attempt.is_undone
