"""Order statistics, histograms, polynomials and convolutions, with no call into Python."""

# ruff: noqa: E501

import sys

import numpy as np
import pytest

import to_static as ts
from tests.numpy_api.native import check_gradient, check_transforms, check_values, define
from tests.sampling import some

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Of m (5 by 6), v (4) and k (2 by 3). With static sizes alone, after the blank line.
ANY_SIZES, STATIC_SIZES = (
    part.splitlines()
    for part in """
np.unique(np.floor(m[:, :2]), True, True, True, 0), np.unique(m > 0, return_counts=True, axis=1), np.unique(np.sqrt(v), equal_nan=False).shape, np.isin(np.floor(m), np.floor(v))
np.nanmedian(y := np.where(m > 0.5, np.nan, m), 0), np.nanquantile(y, [0, 0.3], (0, 1), keepdims=True), np.median(m, (1, 0)), np.quantile(m, [0.01, 0.4], 1, method="hazen")
np.interp(m, v, v * v, period=1.3), np.interp(m, np.sort(v), v * (1 + 2j)), np.searchsorted(v, m, "right", np.argsort(v)), np.polyval(m.ravel(), v / 2)
np.histogram2d(m[0], m[1], (2, 3), density=True, weights=m[2] ** 2), np.histogram2d(m[0], m[1], [-1, 0, 0.5, 2]), np.histogram2d(m[0], m[1], 2, [(-1, 1), (0, 2)])
np.polyfit(m[0], m[1], 3), np.polyfit(m[0], m.T, 1, w=m[1]), np.convolve(v + 1j, m[0]), np.correlate(v, m[0] * 1j, "same")
[f(m, k, mode) for f in (scipy.signal.convolve2d, scipy.signal.correlate2d) for mode in ("full", "same", "valid")], scipy.signal.correlate2d(k, m, "valid"), scipy.signal.correlate2d(k, m, "same")
[scipy.signal.convolve2d(m, k, "same", way, v[0]) for way in ("fill", "wrap", "symm")], scipy.signal.correlate2d(m, k + 1j, "full", "symm"), scipy.signal.convolve2d(k, m, "full", "wrap")
[scipy.signal.fftconvolve(*pair, mode) for pair in ((m, k), (v + 1j, m[0])) for mode in ("full", "same", "valid")]
[f(*pair, mode, "direct") for f in (scipy.signal.convolve, scipy.signal.correlate) for pair in ((m, k), (k, m * 1j), (v, m[0])) for mode in ("same", "valid")]

[f(*pair, mode) for f in (scipy.signal.convolve, scipy.signal.correlate) for pair, mode in (((m, k), "full"), ((m[0], v), "same"))], scipy.signal.convolve(m, k, method="fft")
[scipy.ndimage.convolve(m, k, mode=mode, cval=v[0]) for mode in ("reflect", "mirror", "nearest", "wrap", "constant")], scipy.ndimage.correlate(m, k, origin=(-1, 1))
scipy.ndimage.correlate1d(m, v, 0, origin=1), scipy.ndimage.convolve1d(m, v, origin=-2), scipy.ndimage.correlate(k, m), scipy.ndimage.convolve(m, k, origin=(0, -1))
[np.quantile(m, [0, 0.3, 0.5, 1], 1, method=way) for way in ("lower", "higher", "nearest", "midpoint", "weibull")], np.nanpercentile(m, 40, method="lower"), np.round(v * (1 + 3j), 1)
np.polyder(v), np.polyint(v), np.polymul(v, k[0]), np.vander(v), np.polyval(v, m), np.unique_counts(v), np.unique_inverse(k), np.sort_complex(v)
""".strip().split("\n\n")
)
EXPRESSIONS = ANY_SIZES + STATIC_SIZES

_rng = np.random.default_rng(2)
M, V, K = _rng.standard_normal((5, 6)), _rng.standard_normal(4), _rng.standard_normal((2, 3))


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 5), ids=lambda text: text[:30])
def test_values(expression, backend, tmp_path):
    assert check_values(define(tmp_path, "m, v, k", expression), M, V, K, backend=backend).error is None


@pytest.mark.sweep
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:30])
def test_single_precision(expression, tmp_path):
    function, arguments = define(tmp_path, "m, v, k", expression), [x.astype(np.float32) for x in (M, V, K)]
    assert check_values(function, *arguments, backend="interpreter").error is None


@pytest.mark.sweep
@pytest.mark.parametrize("expression", ANY_SIZES, ids=lambda text: text[:30])
def test_dynamic_sizes(expression, tmp_path):
    assert check_values(define(tmp_path, "m, v, k", expression), M, V, K, dynamic=True).error is None


@pytest.mark.parametrize("way", ["interpreter", pytest.param("native", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 2), ids=lambda text: text[:30])
def test_gradients(expression, way, tmp_path):
    check_gradient(define(tmp_path, "m, v, k", expression), M, V, K, backend=way)


@pytest.mark.parametrize("dtype", some(["float64", "float32", "int64", "uint8", "bool", "complex128"], 6))
def test_ties_come_in_numpys_order(dtype, tmp_path):
    expression = (
        "np.argsort(x), np.argsort(x, 0, 'stable'), np.sort(x), np.partition(x, 40), np.argpartition(x, [3, -9])"
    )
    x = np.random.default_rng(0).integers(0, 9, (3, 500)).astype(dtype)
    assert check_values(define(tmp_path, "x", expression), x).error is None


def test_infinities_spread_as_they_do_in_the_library(tmp_path):
    expression = "np.convolve(a, b), np.convolve(b, a), scipy.ndimage.correlate(b, [1, 0, 2]), (z := np.exp(b[:, None] + b * 1j + 708)).real, z.imag"
    if sys.platform == "win32":  # Its `cexp` overflows as soon as the modulus does, though a part would fit.
        expression = expression.replace("708", "707")
    assert (
        check_values(define(tmp_path, "a, b", expression), V, np.array([1, np.inf, 0, 2, -np.inf, np.nan])).error
        is None
    )


def test_searches_of_every_short_length(tmp_path):
    function = define(tmp_path, "table, x", "np.searchsorted(table, x), np.searchsorted(table, x, 'right')")
    compiled, pool = ts.to_static(function, [ts.static.InputSpec([None], "float64")] * 2), [*range(6), np.inf, np.nan]
    for size in range(20):
        table, x = np.sort(_rng.choice(pool, size)), _rng.choice(pool, 19 - size)
        np.testing.assert_array_equal(compiled(table, x), function(table, x))


@pytest.mark.sweep
@pytest.mark.parametrize("expression", ANY_SIZES, ids=lambda text: text[:30])
def test_gradients_with_dynamic_sizes(expression, tmp_path):
    check_gradient(define(tmp_path, "m, v, k", expression), M, V, K, dynamic=True)


@pytest.mark.parametrize("way", ["interpreter", pytest.param("native", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 6), ids=lambda text: text[:30])
def test_forward_mode_and_vmap(expression, way, tmp_path):
    check_transforms(define(tmp_path, "m, v, k", expression), M, V, K, backend=way)
