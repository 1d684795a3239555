import os
import time

import numpy as np
import pytest

from tests.fuzz import compare, programs, slopes, workers
from tests.fuzz.observations import Difference, assert_same, snapshot


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_programs_match_python(first):
    verdicts = {seed: compare.judge(seed, native_every=5) for seed in range(first, first + 20)}
    assert {seed: each.failure for seed, each in verdicts.items() if each.failure} == {}
    assert sum(each.refusal is None for each in verdicts.values()) >= 18
    assert any(each.is_native for each in verdicts.values())
    assert any(each.gradient_checks for each in verdicts.values())


def test_every_program_is_valid_python():
    for seed in range(300):
        assert next(compare.load(programs.generate(seed).text)["calls"]())


@pytest.mark.parametrize(
    "got, want",
    [(1.0, np.float64(1)), (True, 1), ([1], (1,)), (np.ones(2, "f4"), np.ones(2)), (1.0, 1.000001)]
    + [(KeyError(), IndexError()), ({"a": 1, "b": 2}, {"b": 2, "a": 1}), (np.ones(1), np.ones(()))],
)
def test_differences_are_seen(got, want):
    with pytest.raises(Difference):
        assert_same(snapshot(got), snapshot(want), "result")


@pytest.mark.parametrize("loss, right, wrong", [(abs, [-1, 0, np.nan], [1.01]), (np.sin, [1], [0.999, np.nan])])
def test_gradients_must_lie_between_the_slopes(loss, right, wrong):
    assert all(slopes.check(got, loss, 0.0, "gradient") for got in right)
    for got in wrong:
        with pytest.raises(Difference):
            slopes.check(got, loss, 0.0, "gradient")


def _exit_on_zero(seed):
    return compare.Verdict() if seed else os._exit(3)


def test_a_crash_or_a_hang_costs_one_seed():
    crashed = {seed: each.failure for seed, each in workers.verdicts(_exit_on_zero, [0, 1], 1, 60)}
    assert crashed == {0: "the process ended with code 3", 1: None}
    assert [each.failure for _, each in workers.verdicts(time.sleep, [60], 1, 0)] == ["the process hung"]
