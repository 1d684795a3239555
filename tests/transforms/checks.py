"""Forward mode against reverse mode and finite differences, and `vmap` against a loop."""

import numpy as np

import to_static as ts


def differences(function, x, step=1e-6):
    """The Jacobian."""
    x = np.asarray(x, float)
    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(np.asarray(function(x + h)) - np.asarray(function(x - h))) / (2 * step) for h in steps]
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def assert_close(got, want, tolerance=2e-6):
    assert np.shape(got) == np.shape(want)
    atol = tolerance * (1 + np.abs(want).max(initial=0))
    np.testing.assert_allclose(got, want, rtol=0, atol=atol, equal_nan=False)


def assert_transforms(loss, x, backend):
    """`loss` gives a real number."""
    direction = np.cos(np.arange(x.size)).reshape(x.shape)
    rows = np.stack([x, x + 1e-4 * direction, x - 2e-4 * direction])

    def all_of_them(x, direction, rows):
        forward = ts.jvp(loss, (x,), (direction,))[1], ts.jacobian(loss, mode="forward")(x)
        return *forward, ts.vmap(ts.value_and_grad(loss))(rows)

    tangent, columns, (values, slopes) = ts.to_static(all_of_them, backend=backend)(x, direction, rows)
    assert_close(tangent, (slopes[0] * direction).sum(), 1e-9)
    assert_close(columns, slopes[0], 1e-9)
    assert_close(columns, differences(loss, x))
    assert_close(values, [loss(row) for row in rows], 1e-9)
    assert_close((slopes[2] * direction).sum(), differences(lambda t: loss(rows[2] + t * direction), 0.0))
