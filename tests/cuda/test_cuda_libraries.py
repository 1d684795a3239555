"""Draws and densities in a program that runs on a GPU."""

import random

import numpy as np
import pytest
from scipy import stats

import to_static as ts

X = np.array([0.2, 0.5, 0.3])


def _noisy(x, generator, other):
    for _ in range(3):
        x = x + generator.normal(0, x[0] ** 2, 3) * other.random() + generator.lognormal(size=3)[generator.integers(3)]
    return stats.norm.logpdf(x, 1, 2)[generator.permutation(3)]


def test_cuda_draws_come_from_the_hosts_stream(gpu_programs):
    got, want = (f(X, np.random.default_rng(0), random.Random(0)) for f in (ts.to_static(_noisy), _noisy))
    np.testing.assert_allclose(got, want, 1e-12)


def test_cuda_nothing_is_drawn_after_a_failed_check(gpu_programs):
    with pytest.raises(ValueError, match="scale < 0"):
        ts.to_static(lambda x, generator: generator.normal(0, -x.sum()))(X, generator := np.random.default_rng(0))
    assert generator.random() == np.random.default_rng(0).random()
