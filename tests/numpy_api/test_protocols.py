"""Subclasses of ndarray, and objects that take part in NumPy's protocols."""

import numpy as np
import pytest

import to_static as ts
from tests.numpy_api.calls import assert_as_numpy

X = np.array([1.0, -2.0])


class Field:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values * 2

    def __rmul__(self, other):
        return 7

    def __eq__(self, other):
        return np.array_equal(self.values, other.values)


class Last:
    def __index__(self):
        return -1


class Counting:
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return method, inputs[0] * len(inputs)

    def __array_function__(self, function, types, arguments, keywords):
        return len(arguments)


class Aloof:
    __array_ufunc__ = None


class Tagged(np.ndarray):
    pass


def test_an_object_with_array_is_read_on_every_call():
    def use(x, field):
        y = x.copy()
        y[:] = field
        return x * field, np.sum(field), np.asarray(field), np.array([field, x]), y

    compiled, field = ts.to_static(use), Field(X)
    for field.values in (X, X + 3):
        assert_as_numpy(use, X, field, compiled=compiled)


def test_overrides_are_called():
    assert_as_numpy(lambda x: (x + Counting(), np.dot(x, Counting()), x[Last()]), X)
    _, want = assert_as_numpy(lambda x: np.add(x, Aloof()), X)
    assert isinstance(want.error, TypeError)


def test_a_view_as_a_subclass_is_refused():
    with pytest.raises(ts.ConversionError, match=r"test_protocols.py:\d+: a view as a subclass"):
        ts.to_static(lambda x: (x + 1).view(Tagged))(X)
    assert_as_numpy(lambda x: (x + 1).view(np.ndarray), X)


def test_a_subclass_is_its_base_only_where_numpy_says_so():
    def plain(x):
        y, masked = x.copy(), np.ma.masked_less(np.array([3.0, -1.0]), 0)
        y[:] = masked
        return y, np.asarray(masked) + x

    assert_as_numpy(plain, X)
