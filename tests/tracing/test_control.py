"""Branches, loops and landings, as the programs that they record."""

import re

import pytest

from tests.tracing.bare import Point, Variable, finished, run, tracing
from to_static.ir import ConversionError, ops
from to_static.tracing.control import loops
from to_static.tracing.control.branches import branch, settle
from to_static.tracing.control.jumps import BREAK, Jumps, Variables
from to_static.tracing.control.landings import Landing
from to_static.tracing.markers import Choice, Dead, NeedsConcrete
from to_static.tracing.scalars import number_value, scalar


def plus(a, b):
    return scalar(number_value(a) + number_value(b))


def loop(trace, body, count):
    """`for k in range(count): body(frame, k)`"""
    frame = Jumps(trace)
    trips = loops.Loop(frame, Variables(frame, None, ()), lambda k: body(frame, k), None, scalar, count)
    loops.run(trips)


def test_a_known_condition_traces_one_side():
    with tracing() as (trace,):
        assert branch(True, lambda: "taken", lambda: 1 / 0) == "taken" and not trace.block.ops


def test_a_branch_passes_only_the_variables_that_it_changes():
    with tracing(test="bool", x="float64") as (trace, test, x):
        changed, same = Variable("changed", x), Variable("same", x)
        branch(test.value, lambda: changed.assign(plus(x, x)), lambda: same.assign(x))
        program = finished(trace, changed.get(), same.get())
    assert str(program) == (
        "program main(%test: bool, %x: f64) {\n"
        "  %changed: f64 = if(%test) {\n"
        "    %0: f64 = add(%x, %x)\n"
        "    yield(%0)\n"
        "  } {\n"
        "    yield(%x)\n"
        "  }\n"
        "  yield(%changed, %x)\n"
        "}"
    )


def test_unlike_values_become_a_choice_that_each_use_settles():
    with tracing(test="bool", x="float64") as (trace, test, x):
        either = branch(test.value, lambda: Point(x, 1.0), lambda: None)
        assert isinstance(either, Choice)
        program = finished(trace, settle(lambda point: -1.0 if point is None else plus(point.x, point.y), either))
    assert [run(program, test, 5) for test in (True, False)] == [[6], [-1]]


def test_python_cannot_decide_on_a_stand_in():
    with tracing(test="bool") as (_, test), pytest.raises(NeedsConcrete, match="this condition"):
        bool(Choice(test.value, {0: None, 1: "text"}))


@pytest.mark.parametrize(("count", "staged"), [(3, 0), (loops.UNROLLED_TRIPS + 1, 1), (10_000, 1)])
def test_a_loop_is_unrolled_only_for_a_few_trips(count, staged):
    with tracing(x="float64") as (trace, x):
        total = Variable("total", x)
        loop(trace, lambda frame, k: total.assign(plus(total.get(), x)), count)
        program = finished(trace, total.get())
    assert len(re.findall(r"= for\(", str(program))) == staged
    assert run(program, 2) == [2 * (count + 1)]


def test_a_loop_carries_a_new_kind_of_value_and_can_be_left():
    def body(frame, k):
        old = point.get()
        point.assign(Point(old.y, plus(old.x, old.y)))
        branch(number_value(point.get().y) > 50, lambda: frame.set_jump(BREAK), lambda: None)

    with tracing(count="int64") as (trace, count):
        point = Variable("point", Point(0, 1))
        loop(trace, body, count.value)
        program = finished(trace, point.get().x, point.get().y)
    assert [run(program, count) for count in (0, 5, 1000)] == [[0, 1], [5, 8], [34, 55]]


def test_a_value_that_never_settles_is_lost_only_to_those_who_read_it():
    with tracing(count="int64") as (trace, count):
        nested = Variable("nested", None)
        loop(trace, lambda frame, k: nested.assign(Point(nested.get(), k)), count.value)
        assert isinstance(nested.get(), Dead)


def test_a_write_to_what_may_be_an_alias_makes_the_other_unreadable():
    with tracing(test="bool") as (trace, test):
        first, second = (trace.heap.new(Point(k, k)) for k in (1, 2))
        unrelated, either = trace.heap.new(Point(1, 1)), branch(test.value, lambda: first, lambda: second)
        trace.heap.before_write(trace.heap.record(either))
        assert isinstance(first.x, Dead) and isinstance(second.y, Dead) and unrelated.x == 1


def test_a_write_that_may_reach_the_callers_object_is_refused():
    with tracing(test="bool") as (trace, test):
        trace.heap.record(given := Point(1, 1)).source = "v0"
        either = branch(test.value, lambda: given, lambda: Point(2, 2))
        with pytest.raises(ConversionError, match="may be the caller's own"):
            trace.heap.before_write(trace.heap.record(either))


def test_paths_that_leave_from_any_depth_meet_at_their_destination():
    def body():
        def trip(frame, k):
            total.assign(plus(total.get(), k))
            branch(ops.eq(number_value(k), wanted.value), lambda: landing.leave(1, k), lambda: None)

        loop(trace, trip, count.value)
        landing.leave(0, -1)

    with tracing(count="int64", wanted="int64") as (trace, count, wanted):
        landing, total = Landing(), Variable("total", 0)
        found = landing.run(body, lambda destination, cargo: plus(cargo, 100 * destination))
        program = finished(trace, found, total.get())
    assert [run(program, 10, wanted) for wanted in (3, 20)] == [[103, 6], [-1, 45]]


def test_an_attempt_that_is_undone_leaves_nothing():
    with tracing(x="float64") as (trace, x):
        kept = Variable("kept", x)
        with trace.attempt() as attempt:
            kept.assign(plus(x, x))
            attempt.undo()
        assert kept.get() is x and not trace.block.ops and not trace.journal.regions
