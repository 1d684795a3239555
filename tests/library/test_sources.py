"""NumPy's and SciPy's own Python is traced, and so is a function under Numba's decorators."""

import importlib
import math
import sys
import types
import warnings

import numpy as np
import pytest
import scipy.linalg
from scipy import ndimage, optimize, signal, stats
from scipy.spatial import distance

import to_static as ts
from tests.dy2static import oracle
from tests.library.comparing import line_of
from tests.library.reports import host_calls_of
from tests.sampling import some

X = np.random.default_rng(0).random(12) + 0.1
MODES = "reflect", "mirror", "nearest", "wrap", "constant"
METRICS = "euclidean", "sqeuclidean", "cityblock", "chebyshev"
clipped = np.vectorize(lambda x, scale=1: x * scale if x > 0.5 else 0.0)


def silenced(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.log(x)


ROWS = [
    lambda x: (np.unwrap(9 * x), np.polynomial.chebyshev.chebval(0.3, x), optimize.rosen_der(x), silenced(x)),
    lambda x: np.polynomial.Polynomial(x[:4]).deriv()(x),
    lambda x: (stats.skew(x), stats.gmean(x), stats.entropy(x)),
    lambda x: (signal.lfilter([0.2, 0.1], [2, 0.3, 0.1], x), signal.filtfilt(*signal.butter(1, 0.3), x)),
    lambda x: signal.lfilter(x[:2], x[2:4] + [1, 0], x.reshape(3, 4), axis=0, zi=np.ones((1, 4))),
    lambda x: [ndimage.gaussian_filter1d(x.reshape(3, 4), 2.0, 0, mode=mode, cval=1) for mode in MODES],
    lambda x: (clipped(x[:, None], scale=x), np.vectorize(lambda a: (a * a, a > 0.5))(x)),
    lambda x: (ndimage.convolve1d(x, x[:4], origin=1), ndimage.sobel(x.reshape(3, 4))),
    lambda x: [distance.cdist(x.reshape(4, 3), 2 * x.reshape(4, 3)[:2], metric) for metric in METRICS],
    lambda x: distance.squareform(distance.pdist(x.reshape(4, 3), "minkowski", p=3)),
    lambda x: (scipy.linalg.toeplitz(x[:3], x[3:8]), scipy.linalg.circulant(x[:4])),
    lambda x: (np.geomspace(x[0], x[1], 4), np.pad(x, 2, "linear_ramp"), np.nanpercentile(x, 30)),
    lambda x: (np.r_[np.c_[x.reshape(3, 4), [x[0], x[1], x[2]]], np.ones((1, 5))], x[x == x.max()].squeeze()),
    lambda x: (
        np.fmax.accumulate(x),
        np.cross(x[:3], x.reshape(3, 4), axisb=0),
        np.vecdot(x[:3], x.reshape(3, 4), axis=0),
    ),
    lambda x: (ndimage.uniform_filter(x.reshape(3, 4), 2), "NSEW"[int(3 * x[0])]),
]


@pytest.mark.parametrize("function", some(ROWS, 3), ids=line_of)
def test_it_compiles_with_its_gradient(function):
    static = ts.to_static(function)
    oracle.assert_same(static(X), function(X), "result")
    assert host_calls_of(static, X) == []
    got = ts.value_and_grad(lambda x: oracle.weighted_sum(function(x)))(X)[1]
    want = oracle.central_differences(lambda x: oracle.weighted_sum(function(x)), [X])
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_a_function_that_needs_compiled_code_is_called_whole():
    static = ts.to_static(lambda x: ndimage.median_filter(x, 3))
    np.testing.assert_array_equal(static(X), ndimage.median_filter(X, 3))
    assert host_calls_of(static, X) == ["median_filter"]


def test_a_changed_constant_of_the_library_is_seen(monkeypatch):
    def iterations(x):
        return optimize.newton(lambda t: t * t - x[0], 1.0, full_output=True)[1].flag

    static = ts.to_static(iterations)
    assert static(X) == "converged"
    monkeypatch.setitem(sys.modules["scipy.optimize._zeros_py"].flag_map, 0, "done")
    assert static(X) == iterations(X) == "done"


def test_a_report_that_was_made_while_tracing_is_each_runs_own():
    def shifted(x):
        report = optimize.linprog([-1, -2], A_ub=[[1, 1]], b_ub=[4.0])
        report.x += x[:2]
        return report.x, report.message

    static = ts.to_static(shifted)
    oracle.assert_same([static(X), static(X)], [shifted(X)] * 2, "results")


def test_silenced_warnings_stay_silent_around_a_host_call():
    def noisy(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("inside", stacklevel=1)
        warnings.warn("outside", stacklevel=1)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        ts.to_static(noisy)(X)
    assert [str(each.message) for each in seen] == ["outside"]


def test_vectorize_takes_its_dtype_from_the_first_element():
    def rounded(x):
        return np.vectorize(lambda a: 0 if a < 0.5 else 3 * a)(x)

    static = ts.to_static(rounded)
    for x in (np.array([0.1, 0.9]), np.array([0.9, 0.1])):
        oracle.assert_same(static(x), rounded(x), "result")


def test_a_function_under_njit_is_traced(monkeypatch):
    """With a class that has what is read of Numba's, which the tests do without."""
    numba = types.ModuleType("numba")
    numba.prange = type("prange", (), {"__module__": "numba.misc.special"})
    monkeypatch.setitem(sys.modules, "numba", numba)

    def total(x):
        return sum(x[i] ** 2 for i in numba.prange(len(x)))

    members = {"__module__": "numba.core.registry", "py_func": staticmethod(total), "_can_compile": True}
    jitted = type("CPUDispatcher", (), {**members, "__call__": None})()
    value, gradient = ts.value_and_grad(lambda x: jitted(x))(X)
    assert type(value) is float and value == pytest.approx(X @ X)
    np.testing.assert_allclose(gradient, 2 * X)


def test_arithmetic_under_njit_is_numbas():
    """The values are those that Numba 0.68 gives."""

    def mixed(small, single, x):
        total = 0
        for item in small:
            total += item
        return total, small[0] * small[1], single + 0.1, math.log(x - 1), 1 / x

    members = {"__module__": "numba.core.registry", "py_func": staticmethod(mixed), "_can_compile": True}
    jitted = type("CPUDispatcher", (), {**members, "__call__": None})()
    static, small = ts.to_static(lambda *given: jitted(*given)), np.full(5, 100, np.uint8)
    oracle.assert_same(static(small, np.float32(1), np.float64(1)), (500, 10000, 1.1, -math.inf, 1.0), "result")
    with pytest.raises(ZeroDivisionError):
        static(small, np.float32(1), np.float64(0))


def test_numbas_own_decorators():
    numba = pytest.importorskip("numba")

    @numba.njit("float64(float64, int64)")
    def ratio(x, n):
        return x / n

    @numba.njit
    def seeded(n):
        np.random.seed(n)
        return np.random.random()

    positive = numba.vectorize(lambda x: x if x > 0.5 else 0)
    length = numba.vectorize(["float32(float32, float32)", "float64(float64, float64)"])(lambda x, y: math.hypot(x, y))

    def everything(x):
        return ratio(3, 2), seeded(3), positive(x), length(x[:, None], 2), length(x.astype("f4"), 2.0)

    state = np.random.get_state()[1].copy()
    oracle.assert_same(ts.to_static(everything)(X), everything(X), "result")
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_more_of_math():
    def each(x, y, n):
        return math.remainder(x, y), math.modf(x), math.frexp(x), math.ldexp(y, int(n % 9)), math.isqrt(n)

    static = ts.to_static(each)
    for x in (-7.5, -0.0, 1.0, 2.5, 3.0, 5.0, 1e300, math.inf, math.nan):
        for y, n in ((2.0, 0), (-1.0, 2**62 - 1), (0.3, 3037000499**2), (math.inf, 15), (0.0, 16), (1e308, -1)):
            given = np.float64(x), np.float64(y), np.int64(n)
            got, want = oracle.observe(static, given), oracle.observe(each, given)
            assert (type(got.error), repr(got.result)) == (type(want.error), repr(want.result)), given
    assert host_calls_of(static, *given) == []


def test_running_extremes_skip_nan():
    x = np.array([np.nan, 2, np.nan, 1, 3])
    static = ts.to_static(lambda x: (np.fmax.accumulate(x), np.fmin.accumulate(x)))
    oracle.assert_same(static(x), (np.fmax.accumulate(x), np.fmin.accumulate(x)), "result")


def test_a_package_that_loops_over_opaque_objects_is_called_whole(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "tallies.py").write_text(
        "import array\n"
        "def total(x):\n"
        "    cells = array.array('d', [0.0])\n"
        "    for item in x:\n"
        "        cells[0] = cells[0] * 2 + item\n"
        "    return cells[0]\n"
    )
    monkeypatch.syspath_prepend(folder)
    total = importlib.import_module("tallies").total
    static = ts.to_static(lambda x: total(x))
    assert static(X) == total(X)
    assert host_calls_of(static, X) == ["total"]
