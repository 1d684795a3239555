"""Assigning to an array's attributes."""

import numpy as np
import pytest

import to_static as ts
from tests.numpy_api.calls import assert_as_numpy


def test_shape_parts_and_flat(backend):
    def assign(z):
        y = z * 2
        before, same = y[1:], y
        y.shape = (2, -1)
        y.real += 1
        y.imag = 0
        z.flat = [1, 2]
        return same, before

    assert_as_numpy(assign, np.arange(4) * 1j)


def test_a_shape_that_needs_a_copy_raises():
    def flatten(m):
        y = m.copy().T
        y.shape = (-1,)

    assert isinstance(assert_as_numpy(flatten, np.eye(2, 3))[0].error, AttributeError)


def test_the_shape_of_an_argument_is_refused():
    def refused(a):
        a.shape = (2, 2)
        return a

    with pytest.raises(ts.ConversionError, match=r"a\.reshape"):
        ts.to_static(refused)(np.ones(4))
    assert_as_numpy(lambda a: a.reshape(2, 2), np.ones(4))
