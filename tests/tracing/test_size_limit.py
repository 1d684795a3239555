"""A trace that is too large is refused, as early as that is sure enough, and only once."""

import numpy as np
import pytest

import to_static as ts
from to_static.ir import Builder
from to_static.tracing import trace

LIMIT = 800


@pytest.fixture
def operations(monkeypatch):
    """All that were recorded, by any attempt."""
    found, append = [], Builder.append
    monkeypatch.setattr(trace, "MAX_OPERATIONS", LIMIT)
    monkeypatch.setattr(Builder, "append", lambda *arguments: found.append(arguments[1]) or append(*arguments))
    return found


def compiled(function):
    return ts.to_static(function, backend="interpreter")(np.ones(2))


def test_a_loop_that_is_bound_for_far_past_the_limit_is_refused_early(operations):
    def by_name(x):
        for k in range(5000):
            x = np.sin(x) * len(str(k)[:k].zfill(k % 5)) + x.reshape((1,) * (k % 2) + (2,)).sum()
        return x

    with pytest.raises(ts.ConversionError, match="more than 800 operations") as caught:
        compiled(by_name)
    assert caught.value.location.line == by_name.__code__.co_firstlineno + 1
    assert len(operations) < LIMIT // 4


def test_a_loop_that_breaks_is_not_judged_by_its_length(operations):
    def leaves_early(x):
        for k in range(5000):
            x = np.sin(x) + x.reshape((1,) * (k % 2) + (2,)).sum()
            if k == 60:
                break
        return x

    np.testing.assert_allclose(compiled(leaves_early), leaves_early(np.ones(2)))


def test_a_loop_is_not_judged_by_one_heavy_trip(operations):
    def warms_up(x):
        for k in range(500):
            for _ in (1,) * (8 if k < 1 else 0):
                x = np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(np.sin(x.reshape((1,) * (k % 2) + (2,)))))))))
        return x

    np.testing.assert_allclose(compiled(warms_up), warms_up(np.ones(2)))


def test_the_loops_around_a_body_that_is_too_large_do_not_try_it_again(operations):
    def twice(step):
        return lambda x: step(step(x))

    def nested(x):
        step = np.sin
        for _ in range(8):
            step = twice(step)
        for i in range(20):
            x = x + i
            for j in range(20):
                x = step(step(step(step(x)))) if x[0] > j else x
        return x

    with pytest.raises(ts.ConversionError, match="more than 800 operations"):
        compiled(nested)
    assert len(operations) < 2 * LIMIT
