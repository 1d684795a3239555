"""The distributions of `scipy.stats` agree with SciPy everywhere, call no Python, and have gradients."""

import numpy as np
import pytest
from scipy import special, stats

import to_static as ts
from tests.library.comparing import all_of, calls_into_python, line_of, slopes
from tests.sampling import some
from to_static.python_api.library.densities import DISTRIBUTIONS

POINTS = np.array([-np.inf, -40, -1.5, 0, 0.25, 0.3, 0.9, 1, 1.25, 2, 3.25, 7, 60, np.inf, np.nan])
SHAPES = {"binom": [7, 0.4], "bernoulli": [0.3], "nbinom": [2.5, 0.4], "geom": [0.3]}
TAILS = "cdf", "sf", "logcdf", "logsf"


def _shapes(name):
    return np.array(SHAPES.get(name, [2.6, 3.3][: getattr(stats, name).numargs]), float)


def _evaluator(name):
    distribution = getattr(stats, name)
    is_discrete = isinstance(distribution, stats.rv_discrete)
    methods = (*(("pmf", "logpmf") if is_discrete else ("pdf", "logpdf", "ppf", "isf")), *TAILS)

    def evaluate(x, shapes, loc, scale):
        placing = {"loc": loc} if is_discrete else {"loc": loc, "scale": scale}
        return {method: getattr(distribution, method)(x, *shapes, **placing) for method in methods}

    return evaluate


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", some(DISTRIBUTIONS, 13))
def test_values_are_scipys_outside_the_support_and_for_bad_parameters(name):
    evaluate, good = _evaluator(name), _shapes(name)
    compiled = ts.to_static(evaluate)
    settings = [(good, 0, 1), (good, 0.25, 1.7), (good, 0, -1), (good, 0, 0), (good, np.nan, 1)]
    settings += [
        (np.where(np.arange(len(good)) == k, x, good), 0, 1) for k in range(2) for x in (-1, 0, 1, 0.5, np.nan)
    ]
    for shapes, *placing in settings:
        arguments = POINTS, shapes, *np.array(placing, float)
        got = compiled(*arguments)
        for method, want in evaluate(*arguments).items():
            np.testing.assert_allclose(
                got[method], want, 1e-11, 1e-300, err_msg=f"{method} {arguments[1:]}", strict=True
            )
    assert not calls_into_python(compiled, *arguments)


@pytest.mark.parametrize("name", some(DISTRIBUTIONS[2:] + DISTRIBUTIONS[:2], 23))
def test_gradients_reach_every_parameter(name):
    evaluate, shapes = _evaluator(name), _shapes(name)
    is_discrete = hasattr(getattr(stats, name), "pmf")

    def loss(given):
        x, loc = (np.array([-1, 0, 1, 3]), 0) if is_discrete else (given[:2], given[2])
        results = evaluate(x, [7, given[5]] if name == "binom" else given[4:], loc, given[3]).values()
        return sum((k + 1) * np.sum(np.where(np.isfinite(y), y, 0)) for k, y in enumerate(results))

    given = np.array([0.3, 0.85, {"pareto": -1.6, "weibull_max": 1.5}.get(name, 0.4), 1.3, *shapes])
    np.testing.assert_allclose(ts.value_and_grad(loss)(given)[1], slopes(loss, given), 1e-6, 1e-7)


def test_the_slope_by_a_shape_keeps_its_digits_in_the_tails():
    """The reference is the series of the incomplete gamma function, differentiated term by term."""
    a, x = np.array([1e-3, 0.5, 3, 40, 400]), np.array([1e-2, 1e-8, 2, 3, 390])
    orders = a + np.arange(400)[:, None]
    terms = np.exp(orders * np.log(x) - x - special.gammaln(orders + 1)) * (np.log(x) - special.psi(orders + 1))
    got = ts.value_and_grad(lambda a: stats.gamma.cdf(x, a).sum())(a)[1]
    np.testing.assert_allclose(got, terms.sum(0), 1e-9)


X, COVARIANCE = np.array([0.3, 1.1, 2.0]), np.array([[2.0, 0.3, 0.1], [0.3, 1, -0.2], [0.1, -0.2, 0.5]])
PRIOR, CLOUD = stats.gamma(2.0, scale=X + 1), stats.multivariate_normal(X, COVARIANCE)
ROWS = [
    lambda x: (stats.norm.pdf(x[:, None], x, 0.8), stats.norm.cdf(x[0]), stats.norm.ppf(0.975) * x[0]),
    lambda x: (stats.norm(x[0], scale=x[1]).logpdf(x), PRIOR.logpdf(x), stats.poisson(x[2]).pmf([1, 2])),
    lambda x: (stats.t.logpdf(x, np.inf), stats.t.pdf(x, df=[3, 4, 5]), stats.expon.pdf(1, scale=x[1])),
    lambda x: (stats.multivariate_normal.logpdf(np.outer(x, x), x, COVARIANCE + np.diag(x)), CLOUD.pdf(x / 2)),
    lambda x: (stats.multivariate_normal(x, x[1]).pdf(x[::-1]), stats.multivariate_normal.pdf(x, x[0], x[2])),
    lambda x: (stats.multivariate_normal.logpdf([[0, 1, 2]], cov=np.diag(x)), stats.multivariate_normal(x, x).pdf(0)),
]


def test_frozen_and_multivariate_distributions(backend):
    compiled = ts.to_static(all_of(ROWS))
    for row, results in zip(ROWS, compiled(X)):
        for got, want in zip(results, row(X), strict=True):
            assert type(got) is type(want)
            np.testing.assert_allclose(got, want, 1e-12, err_msg=line_of(row), strict=True)
    assert not calls_into_python(compiled, X)


def test_their_gradients():
    def loss(x):
        return sum(np.sum(part) for row in ROWS for part in row(x))

    np.testing.assert_allclose(
        ts.value_and_grad(ts.to_static(loss, backend="interpreter"))(X)[1], slopes(loss, X), 1e-6
    )


def test_what_is_not_native_still_runs():
    def rest(x):
        frozen = stats.norm(x[0], 2)
        singular = stats.multivariate_normal.pdf(x, x, np.outer(x, x), allow_singular=True)
        return frozen.pdf(1), frozen.mean(), stats.t(x[1]).rvs(random_state=1), stats.levy.pdf(x[0]), singular, frozen

    (*got, frozen), (*want, _) = ts.to_static(rest, backend="interpreter")(X), rest(X)
    np.testing.assert_allclose([*got, frozen.std()], [*want, 2])


@pytest.mark.parametrize("sign", [0, -1, np.nan])
def test_a_bad_covariance_raises_scipys_error(sign):
    def density(x):
        return stats.multivariate_normal.pdf(x, x, np.diag(x))

    errors = []
    for function in (density, ts.to_static(density, backend="interpreter")):
        with pytest.raises(ValueError) as raised:
            function(X * [1, 1, sign])
        errors.append((raised.type, str(raised.value)))
    assert errors[0] == errors[1]
