"""`scipy.special`, NumPy's rarer ufuncs and complex functions, all with no call into Python."""

# ruff: noqa: E501
import cmath
import itertools

import numpy as np
import pytest
import scipy.special as sp

import to_static as ts
from tests.dy2static import oracle
from tests.numpy_api.native import assert_native, check_gradient, check_transforms, check_values, define
from tests.sampling import some
from to_static.autograd.rules.special import DERIVATIVES
from to_static.ir.primitives.ufuncs import ufunc_named
from to_static.numpy_api import python_cmath

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

X, Y = np.array([0.31, 0.62, 0.87]), np.array([0.7, 0.27, 0.41])
PUBLIC = sorted({f for name in sp.__all__ if isinstance(f := getattr(sp, name), np.ufunc)}, key=lambda f: f.__name__)
# SciPy itself does not return from these for some arguments.
PUBLIC = [f for f in PUBLIC if not f.__name__.startswith(("obl_", "pro_"))]


def in_groups(items, size):
    return [tuple(items[start : start + size]) for start in range(0, len(items), size)]


@pytest.mark.parametrize("group", some(in_groups(PUBLIC, 20), 6), ids=lambda group: group[0].__name__)
@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.sweep)])
def test_every_ufunc_is_native(group, dtype):
    def apply_all(x):
        return [f(*(1, 2, 3, 4)[: f.nin - 1], x) for f in group]

    assert check_values(apply_all, np.array([0.3, 0.9, 2.5, -0.4, 0.0], dtype)).error is None


def operands_for(name, x, y, whole):
    """A place with no derivative gets a constant."""
    rules = DERIVATIVES[name] + (None,) * 2
    given = [
        whole + k if rule is None else (y, x, x * y)[k % 3] for k, rule in zip(range(ufunc_named(name).nin), rules)
    ]
    if "binom_" in name:
        given[0] = 1  # `scipy.stats` gives these only whole counts.
    special_cases = {"numpy.ldexp": [x, 3], "scipy.special._lambertw": [x, 0, 1e-12], "scipy.special.ndtri_exp": [-x]}
    return special_cases.get(name, given)


@pytest.mark.parametrize("group", some(in_groups(list(DERIVATIVES), 10), 20), ids=lambda group: group[0])
def test_derivatives(group):
    functions = tuple(map(ufunc_named, group))

    def apply_all(x, y):
        return [f(*operands_for(name, x, y, 3)) for f, name in zip(functions, group)]

    # One at a time too, so that a steep function hides no other.
    for k in range(len(group)):
        check_gradient(lambda x, y, k=k: apply_all(x, y)[k], X, Y, backend="interpreter")
    check_gradient(apply_all, X, Y)


EXPRESSIONS = """
np.exp(z), np.log(z), np.sqrt(z), np.sin(z), np.cos(z), np.tan(z), np.tanh(z), z**1.5, 2**z, z**z, np.abs(z), np.angle(z), np.sign(z)
np.sinh(z), np.cosh(z), np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arccosh(z), np.arctanh(z), np.log1p(z), np.expm1(z)
z.sum(), z.prod(), np.cumsum(z), np.cumprod(z), z.mean(), z.var(), z @ z, np.vdot(z, x), np.outer(z, z) @ np.outer(z, x), z[[0, 0, 2]] / z
cmath.exp(z[0]), cmath.log(z[1], 3), cmath.sqrt(x[0] - 2), cmath.polar(z[2]), cmath.rect(x[0], y[1]), cmath.atanh(z[0]), abs(complex(x[0], 2))
sp.gamma(z), sp.loggamma(z), sp.psi(z), sp.psi(z - 4), sp.rgamma(z), sp.erf(z), sp.wofz(z), sp.erfcx(z), sp.jv(1.5, z), sp.hankel1(0, x)
sp.lambertw(x), sp.lambertw(-x / 3, -1).real, sp.polygamma(2, x), sp.zeta(2.5, x), sp.spherical_jn(2, x), sp.multigammaln(x + 2, 3)
sp.eval_legendre(2.5, x), sp.eval_legendre(np.arange(3), x), sp.eval_chebyt(40, x), sp.eval_laguerre(4, z), sp.jv([[0], [1]], x)
sp.log_ndtr(-60 * x), sp.erfcx(100 * x) * 1e4, sp.ellipkinc(9 * x, y), sp.ellipj(9 * x, y), sp.j1(x - 0.31), sp.rgamma(x - 2.31), sp.huber(y, x)
scipy.fft.fft(z, 4), scipy.fft.irfft(z), scipy.fft.rfft(x, norm="ortho"), scipy.fft.ifft2(np.outer(z, y)), scipy.fft.rfftn(np.outer(x, y), (4,))
""".strip().splitlines()


def with_z(folder, expression):
    return define(folder, "x, y", f"(z := x + 1j * y, {expression})")


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 2), ids=lambda text: text[:20])
def test_values(expression, dynamic, tmp_path):
    assert check_values(with_z(tmp_path, expression), X, Y, dynamic=dynamic).error is None


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 8), ids=lambda text: text[:20])
def test_gradients(expression, tmp_path):
    check_gradient(with_z(tmp_path, expression), X, Y)


def test_numpys_other_ufuncs():
    def apply_all(x, i):
        return np.frexp(x), np.ldexp(x, i), np.spacing(x), np.bitwise_count(i), np.reciprocal(i), (x + 1j) < i

    assert check_values(apply_all, X, np.array([1, -1, 7])).error is None


def test_strided_and_broadcast_operands_in_tiles():
    def apply_all(m):
        return sp.jv(m[:, :1], m[::-1]), sp.i0(m.T), sp.beta(m[0], 2.0)

    assert check_values(apply_all, np.random.default_rng(0).random((300, 200))).error is None


@pytest.mark.parametrize("function", some(python_cmath.FUNCTIONS, 8), ids=lambda f: f.__name__)
def test_cmath_raises_as_python_does(function):
    def apply(z):
        arguments = {"rect": (z.real, z.imag), "isclose": (z, 1j)}.get(function.__name__, (z,))
        return function(*arguments)

    compiled, parts = ts.to_static(apply), [0.0, 1.0, -1.0, 0.4, 800.0, np.inf, -np.inf, np.nan]
    for z in itertools.starmap(np.complex128, itertools.product(parts, parts)):
        got, want = oracle.observe(compiled, (z,)), oracle.observe(apply, (z,))
        if want.error is None and not cmath.isfinite(z) and isinstance(want.result, complex):
            # C leaves the sign of an infinity beside a NaN open.
            got.result, want.result = (complex(abs(x.result.real), abs(x.result.imag)) for x in (got, want))
        oracle.assert_same_call(got, want, f"{z}")
    assert_native(compiled, z)


def test_a_missing_inner_loop_falls_back_to_python(monkeypatch):
    monkeypatch.setattr("to_static.executor.cpu.runtime.numpy_routines.inner_loop", lambda *_: None)

    def apply_all(x):
        return sp.j0(x), np.fft.rfft(x), np.exp(1j * x), np.linalg.eigvalsh(np.outer(x, x))

    oracle.assert_same(ts.to_static(apply_all)(X), apply_all(X), "result")


def test_an_error_that_scipy_is_told_to_raise():
    with sp.errstate(singular="raise"), pytest.raises(sp.SpecialFunctionError):
        ts.to_static(lambda x: sp.k0(x))(np.zeros(2))


def test_saved_programs_name_their_ufuncs(tmp_path):
    def apply_all(x):
        return sp.jv(2, x) + np.sort(x) + np.fft.irfft(np.fft.rfft(x), 3)

    ts.jit.save(ts.to_static(apply_all), tmp_path / "model", [X])
    np.testing.assert_allclose(ts.jit.load(tmp_path / "model")(Y), apply_all(Y))


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 8), ids=lambda text: text[:20])
def test_forward_mode_and_vmap(expression, tmp_path):
    check_transforms(with_z(tmp_path, expression), X, Y)
