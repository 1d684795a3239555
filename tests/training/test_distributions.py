"""Distributions against SciPy's, and against Paddle's where it is installed."""

import numpy as np
import pytest
from scipy import special, stats

import to_static as ts

COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])
# Our parameters, SciPy's distribution for them, and a value.
CASES = {
    "Normal": ((1.0, 2.0), stats.norm, 0.3),
    "Laplace": ((1.0, 2.0), stats.laplace, 0.3),
    "Cauchy": ((1.0, 2.0), stats.cauchy, 0.3),
    "Gumbel": ((1.0, 2.0), stats.gumbel_r, 0.3),
    "LogNormal": ((0.5, 0.3), lambda m, s: stats.lognorm(s, scale=np.exp(m)), 1.3),
    "Uniform": ((1.0, 3.0), lambda a, b: stats.uniform(a, b - a), 1.3),
    "Exponential": ((2.0,), lambda rate: stats.expon(scale=1 / rate), 0.3),
    "Gamma": ((3.0, 2.0), lambda k, rate: stats.gamma(k, scale=1 / rate), 0.3),
    "Chi2": ((3.0,), stats.chi2, 0.3),
    "StudentT": ((9.0, 1.0, 2.0), stats.t, 0.3),
    "Beta": ((2.0, 3.0), stats.beta, 0.3),
    "Bernoulli": ((0.3,), stats.bernoulli, 1.0),
    "Geometric": ((0.3,), lambda p: stats.geom(p, loc=-1), 2.0),
    "Poisson": ((3.0,), stats.poisson, 2.0),
    "Binomial": ((10, 0.3), stats.binom, 2.0),
    "Dirichlet": (([2.0, 3.0, 1.5],), stats.dirichlet, [0.2, 0.3, 0.5]),
    "Multinomial": ((5, [0.2, 0.3, 0.5]), stats.multinomial, [1.0, 1.0, 3.0]),
    "MultivariateNormal": (([1.0, 2.0], COVARIANCE), stats.multivariate_normal, [0.3, 0.1]),
}


def tensors(p, items, factor=1.0):
    return [x if type(x) is int else p.to_tensor(np.array(x, "float64") * factor) for x in items]


def log_density(peer, value):
    return (peer.logpdf if hasattr(peer, "logpdf") else peer.logpmf)(value)


def described(name, value, *parameters):
    ours = getattr(ts.distribution, name)(*parameters)
    return ours.log_prob(value), ours.entropy(), ours.sample([4000])


@pytest.mark.parametrize("name", CASES)
def test_densities_entropies_and_draws(name):
    parameters, make, value = CASES[name]
    peer, given, results = make(*parameters), tensors(ts, [value, *parameters]), []
    for run in (described, ts.to_static(described, backend="interpreter")):
        ts.seed(0)
        log_prob, entropy, draws = (x.numpy() for x in run(name, *given))
        np.testing.assert_allclose([log_prob, entropy], [log_density(peer, value), peer.entropy()], rtol=1e-6)
        results.append(draws)
    np.testing.assert_allclose(*results, rtol=1e-9)
    theirs = peer.rvs(4000, random_state=0)
    assert stats.ks_2samp(draws.reshape(4000, -1)[:, -1], theirs.reshape(4000, -1)[:, -1]).pvalue > 1e-3
    if name != "Cauchy":
        ours = getattr(ts.distribution, name)(*given[1:])
        np.testing.assert_allclose([ours.mean, ours.variance], [theirs.mean(0), theirs.var(0)], rtol=0.12)


def pair(p, name):
    parameters = CASES[name][0]
    other = [10, 0.4] if name == "Binomial" else [0.5, 4.0] if name == "Uniform" else None
    second = tensors(p, parameters, 1.3) if other is None else tensors(p, other)
    return getattr(p.distribution, name)(*tensors(p, parameters)), getattr(p.distribution, name)(*second)


WITH_DIVERGENCES = sorted(set(CASES) - {"Gumbel", "StudentT", "Multinomial"})


@pytest.mark.parametrize("name", [name for name in WITH_DIVERGENCES if name != "Geometric"])
def test_a_divergence_is_the_mean_difference_of_the_logarithms(name):
    ts.seed(0)
    p, q = pair(ts, name)
    gaps = (p.log_prob(draws := p.sample([40000])) - q.log_prob(draws)).numpy()
    assert ts.distribution.kl_divergence(p, q).item() == pytest.approx(gaps.mean(), abs=4 * gaps.std() / 200 + 1e-9)


@pytest.mark.paddle
@pytest.mark.parametrize("name", [name for name in WITH_DIVERGENCES if name != "Uniform"])
def test_against_paddle(name):
    def found(p):
        first, second = pair(p, name)
        shapes = first.sample([2]).shape, first.entropy().shape, first.batch_shape
        return float(p.distribution.kl_divergence(first, second)), list(map(tuple, shapes))

    ours, theirs = found(ts), found(pytest.importorskip("paddle"))
    assert ours == (pytest.approx(theirs[0], rel=1e-5), theirs[1])


def test_a_categorical_takes_its_argument_as_paddles_does():
    weights = np.array([[1.0, 3.0], [2.0, 2.0]])
    choice = ts.distribution.Categorical(ts.to_tensor(weights))
    ts.seed(0)
    np.testing.assert_allclose(choice.probs(ts.to_tensor([[1], [0]])), [[0.75], [0.5]])
    np.testing.assert_allclose(choice.entropy(), stats.entropy(special.softmax(weights, 1), axis=1))
    np.testing.assert_allclose(choice.sample([4000]).numpy().mean(0), special.softmax(weights, 1)[:, 1], atol=0.03)


def test_a_squashed_normal_has_a_gradient(backend):
    def surprise(loc, value):
        kinds = ts.distribution
        squashed = kinds.TransformedDistribution(kinds.Independent(kinds.Normal(loc, 2.0), 1), [kinds.TanhTransform()])
        return squashed.log_prob(value)

    loc, value = ts.to_tensor([0.5, 1.0], stop_gradient=False), np.float32([0.1, -0.4])
    (found := ts.to_static(surprise)(loc, ts.to_tensor(value))).backward()
    expected = stats.norm([0.5, 1.0], 2).logpdf(np.arctanh(value)) - np.log(1 - value**2)
    assert found.item() == pytest.approx(expected.sum())
    np.testing.assert_allclose(loc.grad, (np.arctanh(value) - [0.5, 1.0]) / 4, rtol=1e-5)


@pytest.mark.parametrize(
    "make, peer, at",
    [
        (ts.distribution.Poisson, stats.poisson, 1.5),
        (lambda p: ts.distribution.Binomial(50, p), lambda p: stats.binom(50, p), 0.025),
    ],
)
def test_an_entropy_with_tiny_chances_has_a_gradient(make, peer, at):
    x = ts.to_tensor([at], stop_gradient=False)
    slope = (peer(at + 1e-6).entropy() - peer(at - 1e-6).entropy()) / 2e-6
    assert ts.grad(make(x).entropy(), x)[0].item() == pytest.approx(slope, rel=1e-3)
