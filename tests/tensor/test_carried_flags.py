"""Newton's method as it is written in Paddle: a loop sets `stop_gradient` on the Tensor that it carries."""

import numpy as np
import pytest

import to_static as ts

pytestmark = pytest.mark.usefixtures("backend")


def until_small(x, a):
    error = ts.ones([], "float64")
    while error > 1e-10:
        x.stop_gradient = False
        y = x * x - a
        (slope,) = ts.grad(y, x)
        x = (x - y / slope).detach()
        error = y.abs().max()
    return x


def with_break(x, a):
    for _ in range(50):
        x.stop_gradient = False
        y = x * x - a
        if y.abs().max() < 1e-10:
            break
        x = (x - y / ts.grad(y, x)[0]).detach()
    return x


def with_backward(x, a):
    while (x * x - a).abs().max() > 1e-10:
        x.stop_gradient = False
        y = x * x - a
        y.sum().backward()
        x = (x - y / x.grad).detach()
    return x


def from_a_local_start(x, a):
    start = x = x.clone()
    while True:
        x.stop_gradient = False
        y = x * x - a
        step = y / ts.grad([y], [x])[0]
        x = (x - step).detach()
        if step.abs().max() < 1e-10:
            return x + 0 * start


def with_backward_and_break(x, a):
    for _ in range(50):
        x.stop_gradient = False
        y = x * x - a
        y.sum().backward()
        if y.abs().max() < 1e-10:
            break
        x = (x - y / x.grad).detach()
    return x


def keeping_the_iterates(x, a):
    iterates = [x * 1]
    while (x * x - a).abs().max() > 1e-10:
        x.stop_gradient = False
        y = x * x - a
        x = (x - y / ts.grad(y, x)[0]).detach()
        iterates.append(x)
    return ts.stack(iterates)[-1]


def nested(x, a):
    for scale in ts.linspace(0.5, 1, 12, "float64"):
        x = until_small(x, a * scale)
    return x


@pytest.mark.parametrize(
    "solve",
    [until_small, with_break, with_backward, with_backward_and_break, keeping_the_iterates, from_a_local_start, nested],
)
def test_newton(solve):
    compiled = ts.to_static(solve)
    for a, is_stopped in (([2.0, 9.0], True), ([1.0, 1.0], True), ([5.0, 7.0], False)):
        eager, given = (ts.to_tensor(np.ones(2), stop_gradient=is_stopped) for _ in range(2))
        solve(eager, ts.to_tensor(np.array(a)))
        np.testing.assert_allclose(compiled(given, ts.to_tensor(np.array(a))).numpy(), np.sqrt(a))
        assert given.stop_gradient == eager.stop_gradient and (given.grad is None) == (eager.grad is None)


def test_a_tensor_that_is_repeated_in_a_list_of_run_time_length_keeps_its_gradient():
    def repeated(x, count):
        copies = []
        for _ in range(count):
            copies.append(x)
        return ts.stack(copies).sum() + ts.concat([x * 2] * count).sum() + x.sum()

    x = ts.to_tensor([1.0, 2.0], stop_gradient=False)
    ts.to_static(repeated, backend="interpreter")(x, ts.to_tensor(3)).backward()
    assert x.grad.tolist() == [10, 10]
