"""Arguments that overlap in memory give Python's results, whatever their offsets in later calls."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import to_static as ts
from tests.dy2static import oracle

pytestmark = pytest.mark.usefixtures("backend")


def memory(size=36):
    return np.sin(np.arange(size) * 1.7)


def one_by_one(x, y):
    for i in range(len(x)):
        if y[i] > -0.5:
            x[i] += y[i] * 0.5
    return x.sum() + y.sum(), x[::-2]


def whole(x, y):
    x += y
    x[1:] *= y[:-1]
    y[0] = 3
    return x * y


def swapped(x, y):
    for _ in range(int(abs(x[0]) * 3) + 2):
        x[1:] = 0.5 * y[:-1] + 0.1
        x, y = y, x
    return x, y


def by_element(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[i, j] = x[i, j] * 0.5 + y[j, i]
    x[1:, ::2] -= y.T[:-1, ::2]
    x[x > 0.7] = 0
    return x @ y, x.ravel("K"), x.flags.c_contiguous, y.reshape(-1)


def by_row(m, row):
    for i in range(len(m)):
        m[i] -= row
    m.T[0] += 1
    return row


def square(a):
    return a.reshape(6, 6)


VECTORS = [
    lambda a: (a[1:], a[:-1]),
    lambda a: (a[:-1], a[1:]),
    lambda a: (a[:5], a[10:15]),
    lambda a: (a[3:], a[:-3]),
    lambda a: (a, a[::-1]),
    lambda a: (a, a[:]),
    lambda a: (a, a),
    lambda a: (a[::2], a[:18]),
    lambda a: (a[::2], a[1::2]),
    lambda a: (square(a)[1:, 2], square(a)[:-1, 2]),
    lambda a: (square(a)[:, 2], square(a)[3]),
]
MATRICES = [
    lambda a: (square(a), square(a).T),
    lambda a: (square(a).T, square(a)),
    lambda a: (square(a)[1:4, :3], square(a)[2:5, 1:4]),
    lambda a: (square(a)[::-1], square(a)),
    lambda a: (a[:16].reshape(4, 4), a[2:18].reshape(4, 4)),
]
ROWS = [
    lambda a: (square(a), square(a)[0]),
    lambda a: (square(a), square(a)[:, 2]),
    lambda a: (a[:20].reshape(5, 4), a[7:11]),
    lambda a: (square(a), np.broadcast_to(a[8], 6)),
    lambda a: (square(a), a[8, ...]),
]


@pytest.mark.filterwarnings("ignore:.*has been traced")
@pytest.mark.parametrize(
    "function, splits",
    [(one_by_one, VECTORS), (whole, VECTORS), (swapped, VECTORS), (by_element, MATRICES), (by_row, ROWS)],
)
def test_results_and_writes(function, splits):
    compiled = ts.to_static(function)
    for number, split in enumerate(splits * 2):
        got, want = memory(), memory()
        oracle.assert_same((compiled(*split(got)), got), (function(*split(want)), want), f"call {number}")


def test_other_offsets_reuse_the_program():
    compiled = ts.to_static(one_by_one)
    for shift in (1, 2, -3, 5):
        got, want = memory(), memory()
        compiled(got[10:20], got[10 + shift : 20 + shift])
        one_by_one(want[10:20], want[10 + shift : 20 + shift])
        oracle.assert_same(got, want, f"shift {shift}")
    assert compiled.cache_info().misses == 1


def test_results_are_the_arguments_and_their_views():
    @ts.to_static
    def poke(x, y):
        x[0] = 1
        return x, y[1:], x is y

    a = np.zeros(5)
    given = a[1:]
    same, tail, is_one = poke(given, a[:-1])
    tail[1] = 7
    assert same is given and not is_one and a.tolist() == [0, 1, 7, 0, 0]


def test_a_variable_that_is_a_view_of_an_argument():
    def scale(x):
        x *= 2
        return window.sum()

    compiled, a = ts.to_static(scale), np.arange(6.0)
    window = a[2:4]
    assert [compiled(a), compiled(a.copy()), compiled(a[3:])] == [10, 10, 16]


def test_a_read_only_member_sees_writes_and_takes_none():
    def smooth(a, windows):
        for i in range(len(windows)):
            a[i + 1] = windows[i].mean()

    got, want = memory(9), memory(9)
    ts.to_static(smooth)(got, sliding_window_view(got, 3))
    smooth(want, sliding_window_view(want, 3))
    oracle.assert_same(got, want, "memory")
    with pytest.raises(ValueError, match="read-only"):
        ts.to_static(whole)(got[:7], sliding_window_view(got, 3)[:, 1])


@pytest.mark.parametrize("split", [VECTORS[0], VECTORS[1], VECTORS[4], VECTORS[10], MATRICES[0], MATRICES[2]])
def test_gradients_are_those_of_a_change_to_the_memory(split):
    def loss(x, y, gain):
        for i in range(len(x)):
            x[i] = np.tanh(x[i] * gain + y[i])
        return (x * y).sum()

    def moved(position, step):
        arguments = [*split(memory()), np.array(0.7)]
        arguments[position[0]][position[1:]] += step
        return loss(*arguments)

    got, want = memory(), memory()
    value, grads = ts.value_and_grad(loss, (0, 1, 2))(*split(got), np.array(0.7))
    oracle.assert_same((value, got), (loss(*split(want), 0.7), want), "the call")
    for k, grad in enumerate(grads):
        slopes = [(moved((k, *at), 1e-6) - moved((k, *at), -1e-6)) / 2e-6 for at in np.ndindex(grad.shape)]
        np.testing.assert_allclose(grad.ravel(), slopes, atol=1e-6)
