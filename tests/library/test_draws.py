"""Compiled draws are those of NumPy and Python to the last bit, and leave the generator as they would."""

import copy
import pickle
import random
import threading

import numpy as np
import pytest

import to_static as ts
from tests.library.comparing import all_of, calls_into_python, in_groups, line_of, slopes
from tests.sampling import some
from to_static.executor.cpu.runtime import ziggurat

# The legacy generator draws C longs, which have 32 bits on Windows.
LONG = min(2**40, np.iinfo(np.long).max)

X, N = np.array([0.2, 0.5, 0.3]), np.array([3, 40, 700])
COVARIANCE = np.array([[2.0, 0.3, 0.1], [0.3, 1, -0.2], [0.1, -0.2, 0.5]])


def _shuffled(g, items, *axis):
    g.shuffle(items, *axis)
    return items


SHARED = [
    lambda g, x, n: (g.random(), g.random(3), g.random((2, n[0])), g.random(()), g.random(0)),
    lambda g, x, n: (g.standard_normal(), g.standard_normal(301), g.standard_exponential(), g.standard_exponential(9)),
    lambda g, x, n: (g.normal(), g.normal(x, 2), g.normal(1, x[0], 5), g.normal(x[:, None], x, (2, 3, 3))),
    lambda g, x, n: (
        g.uniform(),
        g.uniform(-x, n),
        g.exponential(x),
        g.exponential(size=4),
        g.lognormal(x, 3, (99, 3)),
    ),
    lambda g, x, n: (g.gamma(x * 2, 3, (99, 3)), g.gamma(n, size=(99, 3)), g.standard_gamma(0), g.standard_gamma(x[0])),
    lambda g, x, n: (g.beta(x, x[0], (99, 3)), g.beta(n, x), g.beta(1e-4, 1e-4, 20)),
    lambda g, x, n: (g.chisquare(n), g.f(n, 3), g.standard_t(x), g.standard_cauchy(4)),
    lambda g, x, n: (g.pareto(x), g.weibull(x), g.weibull(0), g.power(n), g.rayleigh(x), g.rayleigh()),
    lambda g, x, n: (g.laplace(x, n), g.gumbel(n, x), g.logistic(x[0], 2, 9), g.triangular(-1, x, 2, (9, 3))),
    lambda g, x, n: (g.poisson(), g.poisson(n), g.geometric(x, (20, 3)), g.binomial(n, x, (50, 3)), g.binomial(9, 0.9)),
    lambda g, x, n: (g.binomial(0, x[0]), g.binomial(n, 0), g.binomial(n, 1)),
    lambda g, x, n: (g.choice(5), g.choice(x), g.choice(n[1], (2, 2)), g.choice([1.5, 2], 3), g.choice(n, ())),
    lambda g, x, n: (g.choice(3, p=x), g.choice(n, 40, p=x), g.choice(3, 3, False, x), g.choice(n, 0, False, x)),
    lambda g, x, n: (g.choice(n[1], 30, replace=False), g.choice(x, replace=False), g.choice(20_000, 900, False)),
    lambda g, x, n: (g.permutation(n[1]), g.permutation(x), g.permutation(np.outer(x, n)), g.permutation(0)),
    lambda g, x, n: (_shuffled(g, np.arange(50)), _shuffled(g, np.outer(x, n)), _shuffled(g, np.zeros((3, n[0] - 3)))),
    lambda g, x, n: (_shuffled(g, [1, 2, 3, 4]), g.dirichlet(n), g.dirichlet(x, (2, 2)), g.dirichlet(x / 10, 4)),
    lambda g, x, n: (g.multinomial(n[2], x), g.multinomial(5, [0.5, 0.5], (2, 3))),
]
OF_GENERATOR = [
    lambda g, x, n: (g.random(dtype=np.float32), g.standard_normal(3, "f"), g.standard_gamma(x, dtype="f")),
    lambda g, x, n: (g.standard_exponential(method="inv"), g.standard_exponential(3, "f", "inv"), g.random(out=x * 1)),
    lambda g, x, n: (g.integers(9), g.integers(-n[0], n[1], 200), g.integers(n), g.integers(1, dtype=int)),
    lambda g, x, n: (g.integers(2**32, size=3), g.integers(3 << 30, size=99), g.integers(-(2**63), 2**63, 3)),
    lambda g, x, n: (g.integers(2**64, dtype="u8"), g.integers(n, 2**40, endpoint=True), g.integers(0, 0, 0)),
    lambda g, x, n: [g.integers(0, 100 - n[0], 11, dtype) for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "u8")],
    lambda g, x, n: (
        g.integers(-n // 9, 128, (5, 3), "i1"),
        g.integers(2, size=70, dtype=bool),
        g.integers(2, dtype="?"),
    ),
    lambda g, x, n: (g.hypergeometric(n, 20, 12), g.logseries(x), g.negative_binomial(n, x), g.zipf(1 + x[1] * 2)),
    lambda g, x, n: (g.noncentral_chisquare(x, n), g.noncentral_f(n, 3, x), g.vonmises(x, n), g.wald(x, n)),
    lambda g, x, n: (g.choice(np.outer(x, n), 2, axis=1), g.choice(10**12, 5, False, shuffle=False)),
    lambda g, x, n: (g.choice(20_000, 20_000, False), g.choice(20_000, 900, False, shuffle=False)),
    lambda g, x, n: [g.permuted(np.outer(x, n), axis=axis) for axis in (None, 0, 1)],
    lambda g, x, n: (g.permutation(np.outer(x, n), axis=1), _shuffled(g, np.outer(x, n), 1)),
    lambda g, x, n: (g.multinomial(n, x), g.multinomial(n[:2, None], np.stack([x, x[::-1], x]), (2, 2, 3))),
    lambda g, x, n: (g.dirichlet(x * [0.1, 0.1, 0], 3), g.dirichlet(x * 0), g.dirichlet(x[:1] / 10)),
    lambda g, x, n: (g.multivariate_hypergeometric(n, 30, 2), g.multivariate_hypergeometric(n, n[0], method="count")),
]
OF_RANDOM_STATE = [
    lambda g, x, n: (g.rand(), g.rand(2, n[0]), g.randn(), g.randn(2, 2), g.random_sample(2), g.uniform(1, -x)),
    lambda g, x, n: (g.randint(9), g.randint(-n[0], n[1], 200), g.randint(n), g.randint(LONG), g.randint(LONG >> 8)),
    lambda g, x, n: [g.randint(0, 100 - n[0], 11, dtype) for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "u8")],
]
OF_PYTHON = [
    lambda g, x, n: [g.random() for _ in range(n[2])],
    lambda g, x, n: (g.getrandbits(5), g.getrandbits(32), g.getrandbits(63), g.uniform(1, x[0]), g.expovariate(x[1])),
    lambda g, x, n: (g.randrange(n[1]), g.randint(1, 6), g.randrange(9, -(2**40), -3), g.randint(n[0], n[0])),
    lambda g, x, n: (g.gauss(), g.gauss(x[0], 2), g.gauss(sigma=3), g.normalvariate(1, x[0]), g.lognormvariate(0, 1)),
    lambda g, x, n: (g.choice(x), g.choice([1, 2, 3]), g.choice(range(5, 9)), g.triangular(0, 2, x[0])),
    lambda g, x, n: (_shuffled(g, np.arange(50)), _shuffled(g, [1, 2, 3, 4])),
    lambda g, x, n: (g.gammavariate(x[0], 2), g.betavariate(2, 3), g.paretovariate(3), g.weibullvariate(1, x[1])),
    lambda g, x, n: (g.sample(range(10), 3), g.sample([1.5, 2.5, 3.5], 2), g.sample(range(1000), 4)),
    lambda g, x, n: (g.choices([1, 2, 3], k=4), g.choices(range(3), x, k=2), g.vonmisesvariate(1, 2)),
]
TABLES = [(np.random.default_rng, SHARED + OF_GENERATOR), (np.random.RandomState, SHARED + OF_RANDOM_STATE)]
GROUPS = [(make, rows) for make, table in [*TABLES, (random.Random, OF_PYTHON)] for rows in in_groups(table, 3)]


def state_of(generator):
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator)


def assert_identical(got, want, where=""):
    assert type(got) is type(want), where
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_identical(*pair, where)
    else:
        np.testing.assert_array_equal(got, want, where, strict=True)


@pytest.mark.parametrize("group", some(GROUPS, 6))
def test_draws_are_native_and_exact(group, backend):
    make, rows = group
    compiled = ts.to_static(all_of(rows))
    for seed in range(3):
        ours, theirs = make(seed), make(seed)
        for row, got in zip(rows, compiled(ours, X, N), strict=True):
            assert_identical(got, row(theirs, X, N), line_of(row))
        assert state_of(ours) == state_of(theirs)
    assert not calls_into_python(compiled, ours, X, N) and compiled.cache_info().misses == 1


def _walk(g, steps):
    total = 0.0
    for _ in range(steps):
        total += g.standard_normal() if g.random() < 0.5 else g.integers(7)
    return total


def test_one_program_serves_every_bit_generator():
    compiled = ts.to_static(_walk)
    for bits in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64):
        ours, theirs = (np.random.Generator(bits(1)) for _ in range(2))
        assert compiled(ours, 500) == _walk(theirs, 500) and state_of(ours) == state_of(theirs)
    assert compiled.cache_info().misses == 1


def test_normal_draws_are_exact_in_the_wedges_and_the_tail():
    assert ziggurat.tables() is not None
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    assert_identical(ts.to_static(lambda g: g.standard_normal(300_000))(ours), theirs.standard_normal(300_000))
    assert state_of(ours) == state_of(theirs)


def test_global_streams_interleave_with_host_calls():
    def mixed():
        first = np.random.randn(), random.gauss(0, 1), np.random.zipf(2.0), random.getrandbits(99), random.choice("abc")
        np.random.seed(np.random.randint(9))
        return *first, np.random.randn(), random.gauss(0, 1), random.random()

    def observe(function):
        np.random.seed(0), random.seed(0)
        return function(), function(), np.random.randn(), random.gauss(0, 1)

    assert observe(ts.to_static(mixed)) == observe(mixed)


def test_generators_made_inside_call_python_only_to_be_made():
    def chains(seed, count):
        parent, total = np.random.default_rng(seed), 0.0
        children = parent.spawn(count)
        for k in range(300):
            total += children[k % count].normal() + parent.random()
        for k in range(count * 100):
            parent = np.random.default_rng(parent.integers(99)) if k % 3 else parent
        other = np.random.Generator(np.random.MT19937(3))
        return total, parent.random(), other.random(), np.random.RandomState(1).randn(), random.Random(2).gauss()

    compiled, arguments = ts.to_static(chains), (np.int64(5), np.int64(3))
    assert compiled(*arguments) == chains(*arguments)
    assert not {"normal", "random", "integers", "randn", "gauss"} & {*calls_into_python(compiled, *arguments)}


def test_a_state_is_saved_and_restored_around_draws():
    def twice(g):
        g.random()
        state, first = g.bit_generator.state, g.normal()
        g.bit_generator.state = state
        return first, g.normal()

    assert ts.to_static(twice)(np.random.default_rng(0)) == twice(np.random.default_rng(0))


BAD = [
    lambda g, x, n: g.normal(0, -x),
    lambda g, x, n: g.exponential(-0.0 * x[0]),
    lambda g, x, n: g.beta(1, x[0] * 0),
    lambda g, x, n: g.uniform(0, x[0] * np.inf),
    lambda g, x, n: g.poisson(-x[0]),
    lambda g, x, n: g.poisson(x * np.nan),
    lambda g, x, n: g.binomial(-n, x + 1),
    lambda g, x, n: g.binomial(-n[0], 0.5),
    lambda g, x, n: g.geometric(x * 0),
    lambda g, x, n: g.triangular(1, x[0], 2),
    lambda g, x, n: g.random(-n[0]),
    lambda g, x, n: g.choice(3, p=x * 2),
    lambda g, x, n: g.choice(n[0] - 3),
    lambda g, x, n: g.choice(x, n[1], False),
    lambda g, x, n: g.multinomial(3, x * 1.9),
    lambda g, x, n: g.dirichlet(-x),
    lambda g, x, n: g.multivariate_normal(x, -np.diag(x), check_valid="raise"),
    lambda g, x, n: (g.integers if hasattr(g, "integers") else g.randint)(n[0] - 3),
    lambda g, x, n: (g.integers if hasattr(g, "integers") else g.randint)(n, 5),
    lambda g, x, n: (g.integers if hasattr(g, "integers") else g.randint)(n[2], dtype="u1"),
    lambda g, x, n: g.normal(x, size=2),
    lambda g, x, n: g.normal(x * 1j),
]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("row", some(BAD, 4))
def test_bad_parameters_raise_numpys_error(row, make):
    def observe(wrap):
        with pytest.raises((ValueError, OverflowError, TypeError)) as raised:
            wrap(lambda g, x, n: (g.normal(), row(g, x, n)))(generator := make(0), X, N)
        return raised.type, str(raised.value), state_of(generator)

    assert observe(lambda function: ts.to_static(function, backend="interpreter")) == observe(lambda function: function)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_multivariate_normal(make):
    def draw(g, x, covariance):
        return g.multivariate_normal(x, covariance, (2, 2)), g.multivariate_normal(x, COVARIANCE)

    compiled = ts.to_static(draw)
    for got, want in zip(compiled(make(0), X, COVARIANCE), draw(make(0), X, COVARIANCE)):
        np.testing.assert_allclose(got, want, 1e-12, 1e-13)
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        compiled(make(0), X, -COVARIANCE)


def _reparametrised(x, g, r):
    total = (
        g.multivariate_normal(x, COVARIANCE + np.diag(x), method="cholesky").sum() + g.choice(x) + g.vonmises(x[0], 9)
    )
    for _ in range(20):
        total = total / 2 + g.normal(x[0], x[1]) * r.gauss(x[1], x[2]) + r.uniform(x[0], 2) + r.expovariate(x[1])
    scaled = g.exponential(x) + g.gamma(2, x) + g.rayleigh(x) + g.lognormal(x, x[0]) + g.triangular(-x, x, 2 + x)
    return total + np.sum(scaled * g.uniform(-x, x) + g.laplace(x, x) * g.gumbel(x, x) + g.logistic(x, x, (2, 3)))


def test_gradients_flow_through_location_and_scale_without_drawing_again(backend):
    streams = np.random.default_rng(0), random.Random(0)
    want = slopes(lambda x: _reparametrised(x, *copy.deepcopy(streams)), X)
    ours = copy.deepcopy(streams)
    value, got = ts.value_and_grad(_reparametrised)(X, *ours)
    np.testing.assert_allclose([value, *got], [_reparametrised(X, *streams), *want], 1e-6)
    assert list(map(state_of, ours)) == list(map(state_of, streams))


def test_threads_that_share_a_generator_lose_no_draw():
    def total(g, steps):
        return sum(g.integers(1000) for _ in range(steps))

    compiled, shared, totals = ts.to_static(total), np.random.default_rng(0), []
    compiled(np.random.default_rng(0), steps := np.int64(400_000))
    threads = [threading.Thread(target=lambda: totals.append(compiled(shared, steps))) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert sum(totals) == np.random.default_rng(0).integers(1000, size=3 * steps).sum()


def test_a_host_call_may_wait_for_a_thread_that_draws():
    generator = np.random.default_rng(0)

    def wait():
        (thread := threading.Thread(target=generator.random, daemon=True)).start()
        thread.join(10)
        return float(thread.is_alive())

    assert ts.to_static(lambda: (generator.random(), ts.callback(wait, 0.0)))()[1] == 0
