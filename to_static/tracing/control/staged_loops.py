"""Traces a loop body until the forms of what it carries stop changing."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from to_static.ir import INT64, Block, Body, Constant, ConversionError, ListType, Value, ops
from to_static.tracing import forms
from to_static.tracing.control.branches import Path, at_end_of, branch, trace_path
from to_static.tracing.control.hints import Hints
from to_static.tracing.control.joins import PATIENCE, State, describe_slot, describe_slots
from to_static.tracing.control.jumps import RUNNING
from to_static.tracing.heap import Record
from to_static.tracing.journal import Slot
from to_static.tracing.markers import VARIES, Choice, NeedsConcrete, TooLarge, TraceAgain, Unreachable, choice, holds
from to_static.tracing.opaque import handle_leaves
from to_static.tracing.packing import Fact, alias_facts, link_aliases
from to_static.tracing.scalars import ScalarForm, number_value, scalar
from to_static.tracing.trace import OpenLoop

if TYPE_CHECKING:
    from to_static.tracing.control.loops import Loop

MAX_LOOP_NESTING = 16
_MOST_UNSET = 3
# A power of two.
_OBJECTS_PER_SWEEP = 16


def stage_loop(loop: Loop, first: int, condition: ops.Condition) -> None:
    """Stage the trips from `first` on. `condition` says whether that trip runs, the count aside."""
    trace = loop.frame.trace
    if len(trace.open_loops) >= MAX_LOOP_NESTING:
        cause = f"loops are nested more than {MAX_LOOP_NESTING} deep"
        raise ConversionError(cause, "Merge some of them into one loop over a flat index.")
    if condition is False:
        return
    if loop.site not in trace.policy.peeled:
        return _build(loop, first, condition)

    def peeled() -> None:
        loop.frame.set_jump(RUNNING)
        loop.run_trip(first)
        _build(loop, first + 1, loop.continues(first + 1))

    runs = condition if loop.count is None else ops.as_value(condition) & ops.as_value(loop.count > first)
    branch(runs, lambda: loop.variables.run(peeled), lambda: loop.variables.run(None))


def _build(loop: Loop, first: int, condition: ops.Condition) -> None:
    trace = loop.frame.trace
    trace.open_loops.append(staged := _StagedLoop(loop, first, condition))
    try:
        if condition is not False:
            staged.build()
    finally:
        trace.open_loops.pop()


class _StagedLoop(OpenLoop):
    def __init__(self, loop: Loop, first: int, condition: ops.Condition) -> None:
        self.loop = loop
        self.trace = loop.frame.trace
        self.first, self.condition = first, condition
        self.count = None if loop.count is None else ops.settled(loop.count - first)
        self.state = State()
        self.facts: set[Fact] = set()
        self.next_condition: ops.Condition = False
        loop.variables.forget_dead()
        super().__init__(loop.site, self.trace.journal.now())
        self.known = Hints(loop, self.start)
        self.visit = self.known.visit

    def build(self) -> None:
        self.state.widen(Slot(self.trace, "trips_begun"), 0, ScalarForm(dtype=INT64, weak=True))
        self.known.apply(self.state)
        for attempt in range(100 * PATIENCE):
            op_count, links, began = self.trace.op_count, len(self.trace.heap.links), self.trace.journal.now()
            mark = self.trace.mark()
            initial = self.state.pack()
            self.facts |= alias_facts(initial.sources, self.start)
            body = ops.loop_body(self.count, self.state.types())
            try:
                path = trace_path(lambda body=body: self.trip(body), body.block)  # type: ignore[misc]
            except ConversionError as error:
                if not attempt and not isinstance(error, NeedsConcrete | TooLarge):
                    self.peel_if(any(slot.get() is None for slot in self.loop.variables.slots))
                raise
            if path.survives and self.widen(path, attempt):
                self.facts = set()
                changed = (slot for slot in self.loop.variables.slots if slot in self.state.forms)
                self.peel_if(sum(slot.get() is None for slot in changed) > _MOST_UNSET)
            elif self.close(path, links, began):
                return self.finish(initial.values, path)
            self.trace.rewind(mark)
            self.trace.op_count = op_count
        raise ConversionError("the values that this loop carries never settle on one kind each")

    def peel_if(self, begins_empty: bool) -> None:
        """Later trips' code may not take the None that a variable starts as, and many such multiply its branches."""
        if begins_empty and self.site not in (peeled := self.trace.policy.peeled):
            peeled.add(self.site)
            raise TraceAgain

    def trip(self, body: Body) -> None:
        self.visits.clear()
        self.state.name_values(body.carried)
        self.made = self.state.unpack(body.carried)
        link_aliases(self.made, self.facts)
        self.loop.frame.set_jump(RUNNING)
        self.trace.trips_begun = scalar(number_value(self.trace.trips_begun) + 1, True)
        index, self.objects_before_trip = body.index + self.first, self.trace.objects_made
        self.loop.run_trip(index)
        self.next_condition = self.loop.continues(index + 1)
        self.loop.variables.forget_dead()
        self.trace.end_trip(body.block, self.count)

    def widen(self, path: Path, attempt: int) -> bool:
        found = at_end_of(path, lambda: describe_slots(path.changes))
        return self.state.absorb(found, {slot: birth for slot, (_, birth) in path.changes.items()}, self.start, attempt)

    def close(self, path: Path, links: int, began: int) -> bool:
        """Give the body its yields. Returns False if it wrote to something that has now gained an alias."""
        if not path.survives:
            with self.trace.inside(path.block):
                Body(path.block).close(Constant(False), list(map(ops.placeholder, self.state.types())))
            return True
        packer = at_end_of(path, self.state.pack)
        Body(path.block).close(ops.as_value(self.next_condition), packer.values)
        new_facts = alias_facts(packer.sources, self.start) - self.facts
        self.facts |= new_facts
        pairs = [(self.made[k], self.made[other] if isinstance(other, int) else other) for k, other in new_facts]
        pairs += [pair for pair in self.trace.heap.links[links:] if max(r.birth for r in pair) < self.start]
        return not any(_write_would_reach(a, b, began) or _write_would_reach(b, a, began) for a, b in pairs)

    def finish(self, initial: list[Value], path: Path) -> None:
        if Slot(self.trace, "objects_made") in self.state.forms and path.survives:
            self.forget_objects(path)
        added = ops.add_loop(self.count, self.condition, initial, Body(path.block))
        if self.loop.item is None:
            added.op.attributes["may_spin"] = True
        if self.loop.is_parallel:
            added.op.attributes["parallel"] = True
        runs = self.condition is True and (self.count is None or ops.settled(self.count > 0) is True)
        if runs and not path.survives:
            raise Unreachable
        self.known.record(self.state)
        link_aliases(self.state.unpack(added.final), self.facts)
        if runs:
            self.narrow_to_last_trip(path)

    def forget_objects(self, path: Path) -> None:
        """Opaque objects that no later trip can reach would otherwise pile up."""
        is_handle = [flag for form in self.state.forms.values() for flag in handle_leaves(form)]
        kept = list(itertools.compress(Body(path.block).updated, is_handle))
        floor, before = number_value(self.trace.objects_made), number_value(self.objects_before_trip)
        after = at_end_of(path, lambda: number_value(self.trace.objects_made))
        with self.trace.inside(path.block):
            # Going through a whole list waits for the count to double, so that it takes no more time as it grows.
            has_lists = any(isinstance(value.type, ListType) for value in kept)
            is_due = ops.elementwise("xor", before, after) > (before if has_lists else _OBJECTS_PER_SWEEP - 1)
            with self.trace.inside(Block()) as sweep:
                self.trace.forget_objects(floor, kept)
            ops.add_if(is_due, sweep, Block())

    def narrow_to_last_trip(self, path: Path) -> None:
        """A loop that surely runs leaves no option that only its entry had."""
        joined = {slot: value for slot in self.state.forms if isinstance(value := slot.get(), Choice)}
        ends = at_end_of(path, lambda: {slot: forms.options_of(describe_slot(slot)) for slot in joined})
        for slot, value in joined.items():
            options = self.state.forms[slot].children
            tags = {forms.option_index(options, end) for end in ends[slot]}
            if self.state.forms[slot].same is VARIES and -1 not in tags:
                kept = {tag: option for tag, option in value.options.items() if tag in tags}
                self.trace.journal.write(slot, self.state.births[slot], choice(value.tag, kept))
        frame = self.loop.frame
        if self.count is None and self.next_condition is True and holds(frame.jump, RUNNING) is True:
            raise Unreachable


def _write_would_reach(written: Record, other: Record, since: int) -> bool:
    return written.written > since and written.reaches(other)
