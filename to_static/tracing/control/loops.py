"""Decides how each loop runs: in Python, unrolled under conditions, or as a loop of the program.

A loop starts in Python. When it turns data-dependent, or keeps emitting operations, it is undone and staged.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any

from to_static.boundary import classes, foreign
from to_static.ir import ConversionError, Value, ops
from to_static.python_api.language import prelude
from to_static.python_api.language.containers import traced
from to_static.tracing.control.branches import branch, settle
from to_static.tracing.control.jumps import CONTINUE, RUNNING
from to_static.tracing.control.staged_loops import stage_loop
from to_static.tracing.markers import Choice, NeedsConcrete, holds
from to_static.tracing.scalars import scalar
from to_static.values import iteration
from to_static.values.truth import condition_of

if TYPE_CHECKING:
    from to_static.python_api.language.frames import Frame, Variables

UNROLLED_TRIPS = 8
# A short loop whose trips have emitted this many operations is staged too.
UNROLLED_OPERATIONS = 400
PYTHON_TRIPS = 256
MAX_UNROLLED_TRIPS = 100_000


@dataclass
class Notes:
    """What earlier visits in this trace found out about one loop statement."""

    must_unroll: bool = False
    # The entry conditions under which it ended up staged.
    staged_counts: set[Any] = field(default_factory=set)
    hints: dict[Any, Any] = field(default_factory=dict)


@dataclass
class Loop:
    frame: Frame
    variables: Variables
    body: Callable[..., Any]
    # Whether trip `k` runs, given that nothing has jumped. Not called when `count` says it all.
    test: Callable[[Any], Any] | None
    item: Callable[[Any], Any] | None
    count: Any = None

    @property
    def site(self) -> CodeType:
        return self.body.__code__

    @property
    def notes(self) -> Notes:
        return self.frame.trace.loop_notes.setdefault(self.site, Notes())

    def run_trip(self, index: Any) -> None:
        self.variables.touch()
        self.body(*([self.item(index)] if self.item else []))
        self.frame.land(CONTINUE)

    def continues(self, index: Any) -> Any:
        """Whether trip `index` runs, leaving the count aside."""
        running, test = holds(self.frame.jump, RUNNING), self.test
        if test is None:
            return running
        return condition_of(branch(running, lambda: scalar(condition_of(test(index)), True), lambda: False))


def run_while(frame: Frame, variables: Variables, test: Callable[[], Any], body: Callable[..., Any]) -> None:
    _run(Loop(frame, variables, body, lambda _: test(), None))


def run_for(frame: Frame, variables: Variables, iterable: Any, body: Callable[..., Any]) -> None:
    if isinstance(iterable, Choice):
        settle(lambda option: variables.run(run_for, frame, variables, option, body), iterable)
    elif isinstance(iterable, iteration.Generator) and iterable.is_fresh():
        _run_pushed(frame, variables, iterable, body)
    elif (sequence := iteration.as_indexed(iterable)) is None:
        if isinstance(items := _items_of(iterable), iteration.Generator) and items.is_fresh():
            _run_pushed(frame, variables, items, body)
        else:
            _unroll(Loop(frame, variables, body, None, lambda item: item), items)
    elif sequence.may_grow:
        _run(
            Loop(frame, variables, body, lambda k: scalar(k < sequence.length(), True), sequence.item),
            sequence,
        )
    else:
        _run(Loop(frame, variables, body, None, sequence.item, sequence.length()), sequence)


def _items_of(iterable: Any) -> Any:
    """Where only an exception tells the end, a loop in the prelude asks for the items."""
    if foreign.is_foreign(iterable):
        return foreign.as_generator(iterable, traced)
    if classes.special_method(iterable, "__getitem__") and not hasattr(type(iterable), "__iter__"):
        return iteration.Generator(iterable, functools.partial(traced, prelude.drain_by_position), iteration.iterate)
    items = iteration.iterate(iterable)
    if isinstance(items, iteration.Advancing) and classes.special_method(items.iterator, "__next__"):
        return iteration.Generator(items.iterator, functools.partial(traced, prelude.drain), iteration.iterate)
    return items


def _run_pushed(frame: Frame, variables: Variables, generator: iteration.Generator, body: Callable[..., Any]) -> None:
    """The generator's own loops run, and hand each element to this loop's body."""

    def receive(item: Any) -> Any:
        frame.set_jump(RUNNING)
        variables.run(body, item)
        frame.land(CONTINUE)
        return scalar(ops.settled(~ops.as_value(holds(frame.jump, RUNNING))), True)

    variables.forget_dead()
    generator.push_into(receive)


def _taken_regardless(frame: Frame, items: Iterable[Any]) -> Iterator[Any]:
    """The next item is made whether or not the run has left the loop, so making it must then have no effect."""
    iterator, end = iter(items), object()
    while True:
        before = frame.trace.effects() if frame.jump is not RUNNING and isinstance(items, iteration.Advancing) else None
        item = next(iterator, end)
        if before is not None and frame.trace.effects() != before:
            raise ConversionError(
                "this loop may be left early, and the generator that it reads prints, draws or writes outside state",
                "Move what the generator does into the loop.",
            )
        if item is end:
            return
        yield item


def _unroll(loop: Loop, indices: Iterable[Any]) -> None:
    """Trace every trip. Once a jump may be pending, each trip is a branch of its own."""
    frame = loop.frame
    for trips, index in enumerate(_taken_regardless(frame, indices)):
        if trips > MAX_UNROLLED_TRIPS or (trips > 2 * PYTHON_TRIPS and frame.jump is not RUNNING):
            raise ConversionError(
                "this loop cannot be compiled as a loop, and is too long to unroll",
                "Loop over a range or an array, or use `while`.",
            )
        if frame.jump is RUNNING:
            loop.run_trip(index)
        else:
            frame.unless_jumped(lambda index=index: loop.run_trip(index), loop.variables)
        if holds(frame.jump, RUNNING) is False:
            return


def _run(loop: Loop, sequence: iteration.Indexed | None = None) -> None:
    trace, notes = loop.frame.trace, loop.notes
    count = loop.count if sequence is None else sequence.length()
    if isinstance(count, Value):
        return stage_loop(loop, 0, loop.continues(0))
    can_unroll = sequence is not None
    if can_unroll and (trace.policy.unroll or notes.must_unroll or sequence.prefers_unrolling):  # type: ignore[union-attr]
        return _unroll(loop, _positions(sequence))
    region, mark = trace.journal.begin(staged=False), trace.mark()
    try:
        outcome = _run_in_python(loop, count, notes, region)
    except BaseException:
        trace.journal.keep()
        raise
    if outcome is None:
        return trace.journal.keep()
    trips, condition, required = outcome
    if not trips or region.irreversible:
        trace.journal.keep()
    else:
        trace.undo(mark)
        trips, condition = 0, loop.continues(0)
    if required and not can_unroll:
        return stage_loop(loop, trips, condition)
    if not _try_staging(loop, trips, condition):
        if sequence is not None:
            _unroll(loop, itertools.islice(_positions(sequence), trips, None))
        else:
            _resume_while(loop, trips, condition)


def _resume_while(loop: Loop, trips: int, condition: Any) -> None:
    while condition is True:
        if trips > MAX_UNROLLED_TRIPS:
            raise ConversionError(
                "this loop cannot be compiled as a loop, and is too long to unroll",
                "Keep what the body indexes in arrays, not in Python containers.",
            )
        loop.run_trip(trips)
        trips += 1
        condition = loop.continues(trips)
    if condition is not False:
        stage_loop(loop, trips, condition)


def _positions(sequence: Any) -> Iterable[int]:
    for position in itertools.count():
        if isinstance(length := sequence.length(), Value):
            raise NeedsConcrete("the length of this sequence", length)
        if position >= length:
            return
        yield position


def _run_in_python(loop: Loop, count: int | None, notes: Notes, region: Any) -> tuple[int, Any, bool] | None:
    """Returns None at the loop's end; or the trips done, the next condition and whether staging is a must."""
    trace, emitting_trips, first_count = loop.frame.trace, 0, loop.frame.trace.op_count
    may_stage = not (trace.policy.unroll or notes.must_unroll)
    loop.variables.touch()
    for trips in itertools.count():
        if loop.count is not None and trips >= loop.count:
            return None
        before, condition = trace.op_count, loop.continues(trips)
        if condition is not True:
            return None if condition is False else (trips, condition, True)
        is_long = (count or 0) > UNROLLED_TRIPS or trips >= UNROLLED_TRIPS
        is_large = trace.op_count - first_count > UNROLLED_OPERATIONS and (count is None or count - trips > 1)
        tired = (emitting_trips and (is_long or is_large)) or trips >= PYTHON_TRIPS
        if trips > MAX_UNROLLED_TRIPS or (may_stage and (tired or (is_long and count in notes.staged_counts))):
            return trips, condition, trips > MAX_UNROLLED_TRIPS
        loop.run_trip(trips)
        emitting_trips += trace.op_count > before
    return None


def _try_staging(loop: Loop, trips: int, condition: Any) -> bool:
    """Stage a loop that could be unrolled. Returns False, with nothing changed, if its body needs that."""
    trace = loop.frame.trace
    trace.journal.begin(staged=False)
    mark, op_count = trace.mark(), trace.op_count
    trace.optional_loop_depth += 1
    try:
        stage_loop(loop, trips, condition)
    except ConversionError:
        trace.undo(mark)
        trace.op_count, loop.notes.must_unroll = op_count, True
        return False
    except BaseException:
        trace.journal.keep()
        raise
    finally:
        trace.optional_loop_depth -= 1
    trace.journal.keep()
    trace.staged_optional_loop = True
    loop.notes.staged_counts.add(loop.count)
    return True
