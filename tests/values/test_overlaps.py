"""The guard that written arrays are apart agrees with NumPy, and grows only with their number."""

import numpy as np
import pytest

import to_static as ts
from to_static.values.arrays.overlaps import are_apart


def random_view(rng, matrix):
    kind = rng.integers(5)
    if kind == 0:
        return np.zeros(3)
    if kind == 1:
        return matrix.view(np.int32)[rng.integers(4) :: 5, rng.integers(2 * matrix.shape[1])]
    column = matrix[rng.integers(3) :: 3, rng.integers(matrix.shape[1])]
    return [column, np.broadcast_to(column[::-1], (2, 4)), column[: rng.integers(3)]][kind - 2]


@pytest.mark.parametrize("count", [2, 8, 40])
def test_apart_means_what_numpy_says(count):
    rng, answers = np.random.default_rng(count), set()
    for _ in range(150):
        matrix = np.zeros((12, count * count // 6 + 1))
        written, read = ([random_view(rng, matrix) for _ in range(n)] for n in (count, count // 2))
        want = not any(np.shares_memory(a, b) for k, a in enumerate(written) for b in [*written[k + 1 :], *read])
        assert are_apart(written, read) == want
        answers.add(want)
    assert answers == {True, False}


def halve(arrays):
    for array in arrays:
        array *= 0.5


def test_guards_grow_with_the_number_of_written_arrays():
    def guards(count):
        report = ts.to_static(halve, backend="interpreter").explain([np.ones(2) for _ in range(count)])
        return report.count("\n")

    assert guards(80) < 2.5 * guards(40)


def test_rows_and_columns_of_one_matrix_are_apart():
    compiled, matrix = ts.to_static(halve, backend="interpreter"), np.ones((30, 30))
    for arrays in (list(matrix), list(matrix.T), list(matrix.copy())):
        compiled(arrays)
    assert (matrix == 0.25).all() and compiled.cache_info().misses == 1
