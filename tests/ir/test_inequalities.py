import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from to_static.ir.analysis.inequalities import Affine, are_contradictory

NAMES, LIMIT = "ijk", 4
ROWS = st.lists(st.tuples(st.integers(-6, 6), *[st.integers(-3, 3)] * len(NAMES)), max_size=6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ROWS)
def test_nothing_with_a_solution_is_ruled_out(rows):
    forms = [Affine(row[0], {name: factor for name, factor in zip(NAMES, row[1:]) if factor}) for row in rows]
    points = itertools.product([1], *[range(-LIMIT, LIMIT + 1)] * len(NAMES))
    if any(all(sum(map(int.__mul__, row, point)) >= 0 for row in rows) for point in points):
        assert not are_contradictory(forms)


def test_an_even_number_is_never_odd():
    gap = Affine(1, {"i": 2, "j": -2})
    assert are_contradictory([gap, gap * -1])


def test_a_chain_of_bounds_is_followed():
    i, j, n = (Affine(0, {name: 1}) for name in "ijn")
    assert are_contradictory([i - j - 1, n - i - 1, j + 1 - n])
    assert not are_contradictory([i - j - 1, n - i - 1, j + 2 - n])
