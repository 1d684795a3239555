"""The other transforms, on a program whose first argument is an array and whose first result is a number."""

import numpy as np

import to_static as ts
from tests.fuzz.observations import Difference

# From so many rows, those that take different paths run side by side.
MANY_ROWS = 130


def direction_for(x):
    return np.cos(np.arange(x.size)).reshape(x.shape).astype(x.dtype)


def pushing(function, by_columns):
    """Gives the derivative in one direction."""

    def loss(x, *others):
        return function(x, *others)[0]

    def pushed(x, *others):
        if by_columns:
            return (ts.jacobian(loss, mode="forward")(x, *others) * direction_for(x)).sum()
        return ts.jvp(lambda x: loss(x, *others), (x,), (direction_for(x),))[1]

    return pushed


def check_tangent(tangent, gradient, where):
    """The dot-product identity. Zero times infinity may be NaN in only one of the modes."""
    terms = gradient * direction_for(gradient)
    tolerance = (1e-7 if gradient.dtype == np.float64 else 1e-2) * (1 + np.abs(terms).sum())
    if np.isfinite(tangent) and abs(tangent - terms.sum()) > tolerance:
        raise Difference(f"{where}: the tangent is {tangent}, but the gradient gives {terms.sum()}")


def over_rows(function, count, mapper):
    def mapped(x, *others):
        rows = x + (np.arange(count) % 5 / 8).astype(x.dtype).reshape(count, *[1] * x.ndim)
        return mapper(lambda row: function(row, *others)[0])(rows), rows

    return mapped


def by_loop(function):
    return lambda rows: np.stack([np.array(function(row)) for row in rows])
