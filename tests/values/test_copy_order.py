"""Assigning a vector to one that it overlaps gives what NumPy gives, which is not always what a copy would."""

import numpy as np
import pytest

import to_static as ts


def between_slices(a, n, start, step, origin, stride):
    a[start::step][:n] = a[origin::stride][:n]


def row_from_column(a, i, j):
    a[i] = a[:, j]
    np.copyto(a.T[j], a[(i + 1) % len(a)])


@pytest.mark.parametrize("layout", [np.s_[:], np.s_[::-1], np.s_[::2]], ids=str)
@pytest.mark.parametrize("dtype", ["f8", "M8[D]"])
def test_slices_of_one_vector(layout, dtype, backend):
    compiled, rng, surprises = ts.to_static(between_slices), np.random.default_rng(0), 0
    for _ in range(400):
        got, want, old = (np.arange(80).astype(dtype)[layout] for _ in range(3))
        sign = rng.choice([1, -1])
        (start, origin), (step, stride) = rng.integers(1, 7, 2) * sign, rng.choice([1, 2, 3, 4, -1], 2) * sign
        n = np.int64(min(len(got[start::step]), len(got[origin::stride])))
        compiled(got, n, start, step, origin, stride), between_slices(want, n, start, step, origin, stride)
        np.testing.assert_array_equal(got, want)
        surprises += (want[start::step][:n] != old[origin::stride][:n]).any()
    # Otherwise this NumPy uses a buffer, and `copy_order` has no more reason to be.
    assert surprises


@pytest.mark.parametrize("order", "CF")
def test_rows_and_columns(order, backend):
    compiled = ts.to_static(row_from_column)
    for i, j in np.ndindex(4, 4):
        got, want = (np.arange(16.0).reshape(4, 4).copy(order) for _ in range(2))
        compiled(got, i, j), row_from_column(want, i, j)
        np.testing.assert_array_equal(got, want)
