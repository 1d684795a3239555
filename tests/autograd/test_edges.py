"""Gradients where the chain rule meets zero times infinity: unused values, zeros and ties."""

import numpy as np
import pytest
from scipy import special

import to_static as ts

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WEIGHTS = np.sin(np.arange(1.0, 10)).reshape(3, 3)


def differences(function, x, step=1e-5):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in steps]).reshape(x.shape)


def gradient(function, x, backend="interpreter"):
    return ts.value_and_grad(ts.to_static(function, backend=backend))(x)[1]


def curvature(function):
    first = ts.value_and_grad(ts.to_static(function, backend="interpreter"))
    return gradient(lambda t: first(t)[1], 0.0)


def image(a):
    return ts.to_tensor(a[None, None])


PRODUCTS = {
    "matmul": lambda bad, x: bad @ x + x @ bad + bad[:, :1] @ x[:1] + x @ bad[0],
    "einsum": lambda bad, x: np.einsum("bij,bjk->bik", np.stack([bad, x]), np.stack([x, bad])),
    "large": lambda bad, x: np.tile(bad, (30, 30)) @ np.tile(x, (30, 30)),
    "conv": lambda bad, x: ts.nn.functional.conv2d(image(bad * x), image((bad * x)[:2, :2])).numpy(),
}
OTHERS = {
    "solve": lambda bad, x: np.linalg.solve(bad * x, x) + np.linalg.solve(x, bad),
    "cholesky": lambda bad, x: np.linalg.cholesky(bad * x),
    "det": lambda bad, x: np.linalg.det(bad * x) + np.linalg.det(np.stack([np.ones((6, 6)), np.tile(bad * x, (2, 2))])),
    "slogdet": lambda bad, x: np.linalg.slogdet(np.stack([bad * x, x * 0]))[1],
    "eigh": lambda bad, x: np.linalg.eigh(x * 0)[1] * bad,
    "svd": lambda bad, x: np.linalg.svd(x[:, :2] * 0, full_matrices=False)[0] * bad[:, :2],
    "products": lambda bad, x: np.cumprod(bad * x, 1) + np.prod(bad * x),
    "lengths": lambda bad, x: np.linalg.norm(bad * x) + abs(bad * x) + abs(bad * x + 1j) + np.copysign(bad * x, x),
}


@pytest.mark.parametrize(
    ("name", "backend"),
    [*((name, "interpreter") for name in PRODUCTS | OTHERS), *((name, "native") for name in PRODUCTS)],
)
def test_an_unused_value_adds_nothing(name, backend):
    compute = (PRODUCTS | OTHERS)[name]

    def function(x):
        trial = compute(np.log(-abs(x)), x)
        if np.isfinite(trial).all():
            return trial.sum()
        return x.sum()

    np.testing.assert_array_equal(gradient(function, WEIGHTS + np.eye(3), backend), np.ones((3, 3)))


def test_only_the_rows_in_use_count(backend):
    data = np.where(np.arange(3)[:, None] == 1, np.nan, WEIGHTS)
    found = gradient(lambda w: np.nansum((data @ w) ** 2), WEIGHTS, backend)
    np.testing.assert_allclose(found, 2 * data[::2].T @ data[::2] @ WEIGHTS)
    assert np.isnan(gradient(lambda w: (data @ w).sum(), WEIGHTS, backend)).all()


def test_a_singular_matrix_leaves_the_rest_of_its_batch_alone():
    found = gradient(lambda a: np.linalg.slogdet(a)[1][0], np.stack([WEIGHTS + np.eye(3), np.ones((3, 3))]))
    np.testing.assert_allclose(found, [np.linalg.inv(WEIGHTS + np.eye(3)).T, np.zeros((3, 3))])


def eigh(a):
    return np.linalg.eigh((a + a.T) / 2)


def of_matrix(function, a):
    values, vectors = eigh(a)
    return (vectors * function(values)) @ vectors.T


def top_pair(a):
    values, vectors = eigh(a)
    return values[-1] * (vectors[:, -1] @ WEIGHTS[0]) ** 2


def top_vector_and_trace(a):
    values, vectors = eigh(a)
    return values.sum() + (vectors[:, -1] @ WEIGHTS[0]) ** 2


def subspace(a):
    vectors = eigh(a)[1][:, :2]
    return (vectors @ vectors.T * WEIGHTS).sum()


def polar(a):
    left, _, right = np.linalg.svd(a)
    return (left @ right * WEIGHTS).sum()


def rebuilt(a):
    left, sizes, right = np.linalg.svd(a, full_matrices=False)
    return ((left * sizes) @ right * WEIGHTS[:, : len(sizes)]).sum()


TURN = np.linalg.qr(WEIGHTS + np.eye(3))[0]
TIED = [np.diag([1.0, 1, 3]), TURN @ np.diag([1.0, 1, 3]) @ TURN.T]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.sin(eigh(a)[0]).sum(),
        lambda a: (of_matrix(lambda w: np.maximum(w - 2, 0), a) * WEIGHTS).sum(),
        lambda a: np.linalg.norm(a, "nuc"),
        top_pair,
        top_vector_and_trace,
        subspace,
        polar,
    ],
)
def test_ties_that_do_not_matter(function):
    for a in TIED:
        np.testing.assert_allclose(gradient(function, a), differences(function, a), atol=1e-7)


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (lambda a: of_matrix(np.sin, a)[0, 1], [*TIED, np.zeros((3, 3))]),
        (lambda a: (of_matrix(np.log, a) * WEIGHTS).sum(), [*TIED, np.eye(3)]),
        (
            rebuilt,
            [*TIED, np.diag([1.0, 0, 0]), np.diag([2.0, 1, 0]), np.eye(3, 2) * [1, 0], np.outer([1, 2, 3], [1.0, 3])],
        ),
    ],
)
def test_ties_that_matter_are_right_or_nan(function, points):
    for a in points:
        found = gradient(function, a)
        assert np.isnan(found).any() or np.allclose(found, differences(function, a), atol=1e-7)
        a = a + 0.1 * (WEIGHTS + np.eye(3))[:, : a.shape[1]]
        np.testing.assert_allclose(gradient(function, a), differences(function, a), atol=1e-7)


SMOOTH = {
    "xlogy": lambda t: special.xlogy(t, 0.3 + t),
    "xlog1py": lambda t: special.xlog1py(t, 0.3 + t),
    "exprel": special.exprel,
    "exprel nearby": lambda t: special.exprel(t + 1e-9) + special.exprel(t + 0.1),
    "sinc": lambda t: np.sinc(t) + np.sinc(t + 1e-9) + np.sinc(t + 0.25 / np.pi),
    "sign": lambda t: (np.sign(t + 0.5 + 1j * (1 + 2 * t)) * (1 + 3j)).real,
    "norm": lambda t: np.exp(-((np.linalg.norm(t * WEIGHTS[0]) / 0.5) ** 2)),
    "modulus": lambda t: np.abs(1 - np.exp(1j * t)) ** 2,
    "abs": lambda t: 0.5 * (size := abs(t)) * size + abs(t) ** 4 + 1e-4 * abs(t) ** 3,
    "hypot": lambda t: np.square(np.hypot(t, 2 * t)),
    "std": lambda t: np.std(t * WEIGHTS) ** 2,
    "std of one value": lambda t: np.std(t * np.ones(1)) + t,
    "masked": lambda t: np.where(abs(t) > 1, np.cos(np.linalg.norm(t * WEIGHTS)) * np.cos(abs(t)), t * t),
    "logistic": lambda t: np.logaddexp(t, -2 * t) + special.expit(3 * t) ** 2 + special.log_expit(t),
    "powers": lambda t: (t ** np.arange(4)).sum() + np.prod(t * WEIGHTS[0, :2]) + np.cumprod(t * WEIGHTS[0]).sum(),
    "det": lambda t: np.linalg.det(np.diag([1.0, 0, 0]) + t * WEIGHTS.T**2),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_two_derivatives_at_zero(name):
    function, step = SMOOTH[name], 1e-4
    below, at, above = (function(np.float64(t)) for t in (-step, 0, step))
    assert gradient(lambda t: function(t), 0.0) == pytest.approx((above - below) / (2 * step), abs=1e-6)
    assert curvature(lambda t: function(t)) == pytest.approx((above - 2 * at + below) / step**2, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("length", [abs, lambda t: np.linalg.norm(t * WEIGHTS), lambda t: np.hypot(t, t)])
def test_a_second_derivative_that_the_chain_rule_cannot_find_is_nan(length):
    assert gradient(lambda t: np.cos(length(t)), 0.0) == 0
    assert np.isnan(curvature(lambda t: np.cos(length(t))))
    assert np.isnan(curvature(lambda t: length(t) + 2 * np.log1p(np.exp(-length(t)) * 1.01)))
    assert curvature(lambda t: t * t + 3 * length(t)) == 2


def test_entropy_at_a_zero_probability():
    assert gradient(lambda p: special.entr(p).sum(), np.array([0.0, 1])).tolist() == [np.inf, -1]

    def entropy(x):
        return special.entr(special.softmax(x + np.array([0, 0, -np.inf]))).sum()

    np.testing.assert_allclose(gradient(entropy, WEIGHTS[0]), differences(entropy, WEIGHTS[0]), atol=1e-8)


@pytest.mark.parametrize("wrap", [lambda f: f, ts.to_static], ids=["eager", "static"])
def test_hessian_of_a_squared_norm_on_tensors(wrap):
    x = ts.to_tensor(np.zeros(2), stop_gradient=False)
    y = wrap(lambda x: ts.linalg.norm(x) ** 2 + (x.abs() ** 2).sum())(x)
    np.testing.assert_array_equal(ts.autograd.hessian(y, x).numpy(), 4 * np.eye(2))
