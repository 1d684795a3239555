"""Splines are evaluated without Python, as SciPy evaluates them, and have gradients."""

import numpy as np
import pytest
from scipy import interpolate

import to_static as ts
from tests.library.comparing import calls_into_python, slopes
from tests.sampling import some

KNOTS = np.array([0.0, 0.5, 1.2, 2, 2.5, 3.7, 4])
HEIGHTS = np.array([1.0, -0.3, 0.4, 2, 2.6, 0.1, 1])
POINTS = np.array([-0.7, 0, 0.2, 1.2, 1.9, 3.9, 4, 4.6, np.nan])
PADDED = np.r_[0, 0, 0, KNOTS[[0, 2, 3, 4, 6]], 4, 4, 4]
MAKERS = {
    "CubicSpline": lambda y: interpolate.CubicSpline(KNOTS, y),
    "BSpline": lambda y: interpolate.BSpline(PADDED, y, 3),
    "interp1d": lambda y: interpolate.interp1d(KNOTS, y, bounds_error=False, fill_value=(1, 2)),
    "natural": lambda y: interpolate.CubicSpline(KNOTS, np.stack([y, y * y]), 1, "natural", extrapolate=False),
    "Pchip": lambda y: interpolate.PchipInterpolator(KNOTS, y),
    "Akima": lambda y: interpolate.Akima1DInterpolator(KNOTS, y),
    "make_interp_spline": lambda y: interpolate.make_interp_spline(KNOTS, y),
    "clamped": lambda y: interpolate.make_interp_spline(KNOTS, np.outer(y, y[:2]), bc_type="clamped"),
    "descending": lambda y: interpolate.PPoly(np.outer(y[:3], y[1:]), KNOTS[::-1], "periodic"),
    "Hermite": lambda y: interpolate.CubicHermiteSpline(KNOTS, y, y[::-1]),
    "quadratic": lambda y: interpolate.BSpline(PADDED[1:-1], np.outer(y[1:], y[:2]), 2, False),
    "extrapolating": lambda y: interpolate.interp1d(KNOTS, y, fill_value="extrapolate"),
}
GIVEN = MAKERS | {
    "UnivariateSpline": lambda y: interpolate.UnivariateSpline(KNOTS, y, s=0.1),
    "held": lambda y: interpolate.InterpolatedUnivariateSpline(KNOTS, y, k=2, ext="zeros"),
    "cubic interp1d": lambda y: interpolate.interp1d(KNOTS, y, "cubic", bounds_error=False),
    "splrep": lambda y: interpolate.splrep(KNOTS, y),
}


def _evaluate(spline, x):
    if isinstance(spline, tuple):
        return [interpolate.splev(x, spline, *how) for how in ((0, 0), (0, 1), (0, 3), (2, 0))]
    return [spline(x), spline(x[2])] + (
        [] if isinstance(spline, interpolate.interp1d) else [spline(x, 1), spline(x, 2)]
    )


def _assert_native_and_alike(function, *arguments):
    compiled = ts.to_static(function)
    for got, want in zip(compiled(*arguments), function(*arguments), strict=True):
        assert type(got) is type(want)
        np.testing.assert_allclose(got, want, 1e-11, 1e-12, strict=True)
    assert not calls_into_python(compiled, *arguments)


@pytest.mark.parametrize("name", some(GIVEN, 6))
def test_a_spline_of_the_callers(name):
    _assert_native_and_alike(_evaluate, GIVEN[name](HEIGHTS), POINTS if name != "held" else POINTS[:-1])


@pytest.mark.parametrize("name", some(MAKERS, 12))
def test_a_spline_that_is_built_inside(name):
    def evaluate(y, x):
        return _evaluate(MAKERS[name](y), x)

    def loss(given):
        return sum(np.sum(np.sin(part)) for part in evaluate(given[:7], given[7:]))

    _assert_native_and_alike(evaluate, HEIGHTS, POINTS)
    given = np.r_[HEIGHTS, 0.2, 1.3, 3.9]
    np.testing.assert_allclose(ts.value_and_grad(loss)(given)[1], slopes(loss, given), 1e-5, 1e-6)
