"""Ctrl-C inside long native calls. Each runs in a forked child, which is ended if it uses too much CPU time."""

import os
import signal

import numpy as np
import pytest

import to_static as ts
from tests.systems import needs_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def decay(n):
    x = np.ones(n // 1000)
    for _ in range(n):
        x *= 0.9999999
    return x


def pairs(n):
    x = np.arange(n // 1000) * 0.5
    return np.exp(-((x[:, None] - x) ** 2)).sum()


def one_long_sum(n):
    return (np.arange(n * 1000) * 0.5).sum()


def long_tiles(n):
    x = np.arange(n // 1000) * 0.5
    return ((np.arange(4)[:, None] + x)[:, :, None] + x).sum((1, 2))


def over_a_length(n):
    total = 0.5
    for k in range(len(np.arange(n * 1000))):
        total = np.sin(total) + k
    return total


def product(n):
    a = np.ones((n // 150_000, n // 150_000))
    return a @ a


def slope(n):
    return ts.value_and_grad(lambda t: np.sin(t * np.arange(n * 1000)).sum())(0.5)[1]


def in_child(action):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            os._exit(0 if action() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1]


@needs_fork
@pytest.mark.parametrize("function", [decay, pairs, one_long_sum, long_tiles, over_a_length, product, slope])
def test_a_handler_that_raises_ends_the_call(function):
    compiled, calls = ts.to_static(function, backend="native"), []

    def raise_the_second_time(*_):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)

    def action():
        signal.signal(signal.SIGVTALRM, raise_the_second_time)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        signal.setitimer(signal.ITIMER_PROF, 3 * os.cpu_count() + 2)
        with pytest.raises(KeyboardInterrupt):
            compiled(np.int64(10**9))
        return np.array_equal(compiled(np.int64(3)), small)

    small = compiled(np.int64(3))
    assert in_child(action) == 0


@needs_fork
def test_a_handler_that_returns_lets_the_kernel_go_on():
    compiled, calls = ts.to_static(long_tiles, backend="native"), []
    compiled(np.int64(1))

    def action():
        signal.signal(signal.SIGVTALRM, lambda *_: calls.append(None))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
        n = 15_000
        return np.allclose(compiled(np.int64(n * 1000)), n * n * ((n - 1) / 2 + np.arange(4)), 1e-13) and calls

    assert in_child(action) == 0
