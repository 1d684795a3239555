"""Forms: what a join passes, and that a value comes through it unchanged."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tracing.bare import Point, tracing
from to_static.executor import compile_program
from to_static.tracing import forms
from to_static.tracing.control.branches import branch
from to_static.tracing.exports import Exporter
from to_static.tracing.markers import VARIES, Dead
from to_static.tracing.runs import Run

LEAVES = st.sampled_from([None, "a", "b", True, 1, 2, 0.0, -0.0, 1j, np.float32(2), np.float64(2), np.int8(3)])
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(Point, inner, inner)
        | st.tuples(inner, inner)
        | st.lists(LEAVES, max_size=2)
        | st.dictionaries(st.sampled_from("xy"), inner)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("first", "second", "passed"),
    [
        (1, 1, ""),
        ("text", "text", ""),
        (1, 2, "i64"),
        (0.0, -0.0, "f64"),
        (1.0, np.float64(2), "f64 bool"),
        (None, 1.0, "i64"),
        (Point(1, 2.0), Point(1, 3.0), "f64"),
        (Point(1, "a"), Point(2, "b"), "i64 i64"),
    ],
)
def test_only_what_differs_is_passed(first, second, passed):
    with tracing():
        for pair in ((first, second), (second, first)):
            assert " ".join(map(str, forms.join(*map(forms.describe, pair)).leaves())) == passed


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES, VALUES, VALUES)
def test_any_values_come_through_nested_branches(first, second, third):
    with tracing(k="int64") as (trace, k):
        joined = branch(k.value < 1, lambda: first, lambda: branch(k.value < 2, lambda: second, lambda: third))
        make = (exporter := Exporter()).export(joined)
        exporter.finish()
        trace.program.block.yields = exporter.values
    executable = compile_program(trace.finish(), "interpreter")
    for position, expected in enumerate((first, second, third)):
        assert repr(make(Run(executable(np.array(position)), {}))) == repr(expected)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES, VALUES)
def test_a_join_has_room_for_both_so_loops_settle(first, second):
    with tracing():
        joined = forms.join(forms.describe(first), forms.describe(second))
        for value in (first, second):
            assert forms.equivalent(forms.join(joined, forms.describe(value)), joined)


def test_too_many_kinds_become_unreadable():
    with tracing():
        few, many = (forms.join_all([forms.describe(str(k)) for k in range(n)]) for n in (3, forms.MAX_OPTIONS + 1))
    assert few.same is VARIES and isinstance(many.same, Dead)
