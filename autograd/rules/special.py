"""The derivatives of special functions, in double precision.

Each is a function of the result and the operands. Where there are several results, it takes and gives a list. An
operand with None, such as the order of a Bessel function, has no derivative in closed form.
"""

import math
from collections.abc import Callable

import numpy as np

from to_static.ir import Constant, Value, ops
from to_static.ir.ops import exp, log, scale, sqrt, where
from to_static.ir.ops import special_function as special

Derivative = Callable[..., Value | list[Value]]
DERIVATIVES: dict[str, tuple[Derivative | None, ...]] = {
    "numpy.ldexp": (lambda out, x, n: ops.call_ufunc("numpy.ldexp", 1.0, ops.cast(n, np.int64))[0],),
    "numpy.frexp": (lambda out, x: [ops.elementwise("exp2", -out[1]), ops.zeros_like(x)],),
    "numpy.spacing": (lambda out, x: ops.zeros_like(x),),
}
# These are scaled by a modulus, which leaves them with no complex derivative.
ONLY_REAL = {f"scipy.special.{name}" for name in ("jve", "yve", "ive")}
_ROOT_PI, _ROOT_TWO_PI, _DEGREE = math.sqrt(math.pi), math.sqrt(2 * math.pi), math.pi / 180


def _define(name: str, *derivatives: Derivative | None) -> None:
    DERIVATIVES[f"scipy.special.{name}"] = derivatives


def _like(x: Value, model: Value) -> Value:
    """A real parameter, beside an argument that may be complex."""
    return ops.cast(x, model.dtype)


def _whole(n: Value) -> Value:
    return ops.cast(n, np.long)


def _over(top: Value, x: Value, series: Value) -> Value:
    """`top / x`, or its series where the quotient or its own derivative would lose digits."""
    return where(ops.abs(x) < 1e-4, series, top / x)


def _psi(x: Value) -> Value:
    return special("psi", x)


def _trigamma(z: Value) -> Value:
    """SciPy has it only for real numbers. Here it is reflected, shifted, and summed by its asymptotic series."""
    if z.dtype.kind != "c":
        return special("_zeta", 2.0, z)
    is_reflected = ops.real(z) < 0.5
    start = where(is_reflected, 1 - z, z)
    inverse, tail = 1 / (start + 12), ops.zeros_like(z)
    for bernoulli in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        tail = (tail + bernoulli) * inverse * inverse
    total = sum((1 / ((start + k) * (start + k)) for k in range(12)), inverse * (1 + inverse / 2 + tail))
    cotangent = 1 / ops.elementwise("tan", z * math.pi)
    return where(is_reflected, math.pi**2 * (1 + cotangent * cotangent) - total, total)


def _reciprocal_gamma(out: Value, x: Value) -> Value:
    """By reflection on the left, where the zeros meet the poles of psi."""
    sine, cosine = special("_sinpi", x), special("_cospi", x)
    return where(ops.real(x) < 0.5, special("gamma", 1 - x) * (cosine - sine * _psi(1 - x) / math.pi), -out * _psi(x))


_define("gamma", lambda out, x: out * _psi(x))
_define("gammaln", lambda out, x: _psi(x))
_define("loggamma", lambda out, x: _psi(x))
_define("rgamma", _reciprocal_gamma)
_define("gammasgn", lambda out, x: ops.zeros_like(x))
_define("_factorial", lambda out, x: out * _psi(x + 1))
_define("psi", lambda out, x: _trigamma(x))
_define("_zeta", None, lambda out, s, q: -s * special("_zeta", s + 1, q))
_define("betaln", lambda out, a, b: _psi(a) - _psi(a + b), lambda out, a, b: _psi(b) - _psi(a + b))
_define("beta", lambda out, a, b: out * (_psi(a) - _psi(a + b)), lambda out, a, b: out * (_psi(b) - _psi(a + b)))
_define("poch", lambda out, z, m: out * (_psi(z + m) - _psi(z)), lambda out, z, m: out * _psi(z + m))
_define(
    "binom",
    lambda out, n, k: out * (_psi(n + 1) - _psi(n - k + 1)),
    lambda out, n, k: out * (_psi(n - k + 1) - _psi(k + 1)),
)


def _normal_density(x: Value) -> Value:
    return exp(-0.5 * x * x) / _ROOT_TWO_PI


def _normal_hazard(x: Value) -> Value:
    """The density over the distribution function, which both underflow on the left."""
    return 2 / _ROOT_TWO_PI / special("erfcx", x * -math.sqrt(0.5))


def _scaled_erfc(out: Value, x: Value) -> Value:
    """Far on the right, by the asymptotic series, since the two terms cancel."""
    small = 1 / (2 * x * x)
    series = -2 / _ROOT_PI * small * (1 - 3 * small * (1 - 5 * small * (1 - 7 * small * (1 - 9 * small))))
    return where(ops.real(x) > 50, series, 2 * x * out - 2 / _ROOT_PI)


def _voigt(position: int) -> Derivative:
    def derivative(out: Value, x: Value, sigma: Value, gamma: Value) -> Value:
        z = ops.elementwise("complex", x, gamma) / ops.cast(sigma * math.sqrt(2), np.complex128)
        slope = -1j * _scaled_erfc(special("wofz", z), z * -1j)
        turned = ops.real([slope, slope * z * -math.sqrt(2), slope * 1j][position]) / (2 * _ROOT_PI * sigma * sigma)
        return turned - out / sigma if position == 1 else turned

    return derivative


_define("erf", lambda out, x: 2 / _ROOT_PI * exp(-x * x))
_define("erfc", lambda out, x: -2 / _ROOT_PI * exp(-x * x))
_define("erfi", lambda out, x: 2 / _ROOT_PI * exp(x * x))
_define("erfcx", _scaled_erfc)
_define("wofz", lambda out, z: -1j * _scaled_erfc(out, z * -1j))
_define("dawsn", lambda out, x: 1 - 2 * x * out)
_define("erfinv", lambda out, x: _ROOT_PI / 2 * exp(out * out))
_define("erfcinv", lambda out, x: -_ROOT_PI / 2 * exp(out * out))
_define("ndtr", lambda out, x: _normal_density(x))
_define("ndtri", lambda out, x: 1 / _normal_density(out))
_define("log_ndtr", lambda out, x: _normal_hazard(x))
_define("ndtri_exp", lambda out, x: 1 / _normal_hazard(out))
_define("voigt_profile", *map(_voigt, range(3)))
_define("fresnel", lambda out, x: [ops.sin(x * x * (math.pi / 2)), ops.cos(x * x * (math.pi / 2))])
_define(
    "owens_t",
    lambda out, h, a: -_normal_density(h) * ops.erf(a * h * math.sqrt(0.5)) / 2,
    lambda out, h, a: exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
)


def _gamma_density(a: Value, x: Value) -> Value:
    return exp(special("xlogy", a - 1, x) - x - special("gammaln", a))


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return exp(special("xlogy", a - 1, x) + special("xlog1py", b - 1, -x) - special("betaln", a, b))


def _student_density(df: Value, t: Value) -> Value:
    finite = exp(-(df + 1) / 2 * ops.log1p(t * t / df) - special("betaln", df / 2, 0.5)) / sqrt(df)
    return where(ops.eq(df, np.inf), _normal_density(t), finite)


def _fisher_density(m: Value, n: Value, x: Value) -> Value:
    return _beta_density(m / 2, n / 2, m * x / (m * x + n)) * m * n / ((m * x + n) * (m * x + n))


def _distribution(density: Callable[..., Value], parameters: int, names: str) -> None:
    """The names are of the lower and upper tails, and of their inverses; "-" is one that SciPy lacks."""
    derivatives: list[Derivative] = [
        lambda out, *operands: density(*operands),
        lambda out, *operands: -density(*operands),
        lambda out, *operands: 1 / density(*operands[:-1], out),
        lambda out, *operands: -1 / density(*operands[:-1], out),
    ]
    for name, derivative in zip(names.split(), derivatives):
        if name != "-":
            _define(name, *[None] * parameters, derivative)


_distribution(_gamma_density, 1, "gammainc gammaincc gammaincinv gammainccinv")
_distribution(_beta_density, 2, "betainc betaincc betaincinv betainccinv")
_distribution(_student_density, 1, "stdtr - stdtrit")
_distribution(_fisher_density, 2, "fdtr fdtrc fdtri")
_distribution(lambda df, x: _gamma_density(df / 2, x / 2) / 2, 1, "chdtr chdtrc - chdtri")
_distribution(lambda k, mean: -_gamma_density(ops.floor(k) + 1, mean), 1, "pdtr pdtrc")
for _name, _sign in (("gdtr", 1), ("gdtrc", -1)):
    _define(
        _name,
        lambda out, rate, a, x, sign=_sign: sign * scale(x, _gamma_density(a, rate * x)),
        None,
        lambda out, rate, a, x, sign=_sign: sign * rate * _gamma_density(a, rate * x),
    )


def _by_neighbours(name: str, below: float, above: float) -> Callable[[Value, Value, Value], Value]:
    """From the Bessel functions of the two orders next to this one."""
    return lambda out, v, x: special(name, v - 1, x) * below + special(name, v + 1, x) * above


for _name in ("jv", "yv", "hankel1", "hankel2"):
    _define(_name, None, _by_neighbours(_name, 0.5, -0.5))
_define("iv", None, _by_neighbours("iv", 0.5, 0.5))
_define("kv", None, _by_neighbours("kv", -0.5, -0.5))
# These drop the fraction of their order.
_define("yn", None, lambda out, n, x: _by_neighbours("yv", 0.5, -0.5)(out, ops.elementwise("trunc", n), x))
_define("kn", None, lambda out, n, x: _by_neighbours("kv", -0.5, -0.5)(out, ops.elementwise("trunc", n), x))
_define("jve", None, _by_neighbours("jve", 0.5, -0.5))
_define("yve", None, _by_neighbours("yve", 0.5, -0.5))
_define("ive", None, lambda out, v, x: _by_neighbours("ive", 0.5, 0.5)(out, v, x) - ops.sign(x) * out)
_define("kve", None, lambda out, v, x: _by_neighbours("kve", -0.5, -0.5)(out, v, x) + out)
_define("j0", lambda out, x: -special("j1", x))
_define("y0", lambda out, x: -special("y1", x))
_define("i0", lambda out, x: special("i1", x))
_define("k0", lambda out, x: -special("k1", x))
_define("j1", lambda out, x: special("j0", x) - _over(out, x, 0.5 - x * x / 16))
_define("y1", lambda out, x: special("y0", x) - out / x)
_define("i1", lambda out, x: special("i0", x) - _over(out, x, 0.5 + x * x / 16))
_define("k1", lambda out, x: -special("k0", x) - out / x)
_define("i0e", lambda out, x: special("i1e", x) - ops.sign(x) * out)
_define("k0e", lambda out, x: out - special("k1e", x))
_define("i1e", lambda out, x: (special("i0e", x) + special("ive", 2.0, x)) / 2 - ops.sign(x) * out)
_define("k1e", lambda out, x: out - special("k0e", x) - out / x)
_define("airy", lambda out, x: [out[1], x * out[0], out[3], x * out[2]])
for _name in ("jn", "yn", "in", "kn"):
    _define(f"_spherical_{_name}", None, lambda out, n, x, name=_name: special(f"_spherical_{name}_d", _whole(n), x))
for _name in ("ber", "bei", "ker", "kei"):
    _define(_name, lambda out, x, name=_name: special(f"{name}p", x))


_define("expi", lambda out, x: exp(x) / x)
_define("exp1", lambda out, x: -exp(-x) / x)
_define("expn", None, lambda out, n, x: where(n < 1, -out * (1 + 1 / x), -special("expn", _whole(n - 1), x)))
_define("sici", lambda out, x: [_over(ops.sin(x), x, 1 - x * x / 6), ops.cos(x) / x])
_define("shichi", lambda out, x: [_over(ops.elementwise("sinh", x), x, 1 + x * x / 6), ops.elementwise("cosh", x) / x])
_define("spence", lambda out, x: _over(log(x), 1 - x, -1 - (1 - x) / 2 - (1 - x) * (1 - x) / 3))
_define("_lambertw", lambda out, z, k, tolerance: exp(-out) / (1 + out))
_define("wrightomega", lambda out, z: out / (1 + out))
_define("hyp0f1", None, lambda out, b, z: special("hyp0f1", b + 1, z) / _like(b, z))
_define("hyp1f1", None, None, lambda out, a, b, z: scale(_like(a / b, z), special("hyp1f1", a + 1, b + 1, z)))
_define("hyperu", None, None, lambda out, a, b, x: scale(-a, special("hyperu", a + 1, b + 1, x)))
_define(
    "hyp2f1",
    *[None] * 3,
    lambda out, a, b, c, z: scale(_like(a * b / c, z), special("hyp2f1", a + 1, b + 1, c + 1, z)),
)


def _complete_first(complement: Value) -> Value:
    """dK/dm, from Carlson's integral, which does not cancel at m = 0."""
    return special("elliprd", 0.0, 1.0, complement) / 6


def _delta(phi: Value, m: Value) -> Value:
    return sqrt(1 - m * ops.sin(phi) * ops.sin(phi))


def _by_parameter(phi: Value, m: Value, is_first_kind: bool) -> Value:
    """The integral to `phi` of sin² / (2 delta³), or of -sin² / (2 delta): whole periods, and the rest."""

    def within_a_period(sine: Value, cosine: Value) -> Value:
        squares = [Constant(1.0), 1 - m * sine * sine][:: 1 if is_first_kind else -1]
        return sine * sine * sine * special("elliprd", cosine * cosine, *squares) / (6 if is_first_kind else -6)

    periods = ops.elementwise("rint", phi / math.pi)
    rest = phi - periods * math.pi
    return within_a_period(ops.sin(rest), ops.cos(rest)) + scale(
        2 * periods, within_a_period(*map(Constant, (1.0, 0.0)))
    )


def _jacobi_by_argument(out: list[Value], u: Value, m: Value) -> list[Value]:
    return [out[1] * out[2], -out[0] * out[2], -m * out[0] * out[1], out[2]]


def _jacobi_by_parameter(out: list[Value], u: Value, m: Value) -> list[Value]:
    sn, cn, dn, amplitude = out
    slope = -dn * _by_parameter(amplitude, m, is_first_kind=True)
    return [cn * slope, -sn * slope, -sn * (sn / 2 + m * cn * slope) / dn, slope]


_define("ellipk", lambda out, m: _complete_first(1 - m))
_define("ellipkm1", lambda out, p: -_complete_first(p))
_define("ellipe", lambda out, m: special("elliprd", 0.0, 1 - m, 1.0) / -6)
_define("ellipkinc", lambda out, phi, m: 1 / _delta(phi, m), lambda out, phi, m: _by_parameter(phi, m, True))
_define("ellipeinc", lambda out, phi, m: _delta(phi, m), lambda out, phi, m: _by_parameter(phi, m, False))
_define("ellipj", _jacobi_by_argument, _jacobi_by_parameter)
_define("elliprf", *(lambda out, *xs, k=k: special("elliprd", *xs[:k], *xs[k + 1 :], xs[k]) / -6 for k in range(3)))


def _lowered(name: str, factor: Value | float, n: Value, *rest: Value | float) -> Value:
    """A multiple of a polynomial of one degree less. SciPy is more accurate when it is given that as an integer."""
    *parameters, x = rest
    assert isinstance(x, Value)

    def of_degree(degree: Value) -> Callable[[], list[Value]]:
        return lambda: [special(f"eval_{name}", degree, *parameters, x)]

    is_whole = ops.reduce("minimum", ops.eq(n, ops.floor(n)) & (n >= 0) & (n < 2**31))
    (lower,) = ops.cond(is_whole, of_degree(_whole(ops.maximum(n - 1, 0))), of_degree(n - 1))
    slope = ops.reshape(lower, ops.shape(x)) * (_like(factor, x) if isinstance(factor, Value) else factor)
    # SciPy gives a negative degree a meaning of its own for each family.
    return where(n < 0, math.nan, where(ops.eq(n, 0), 0, slope))


_define("eval_legendre", None, lambda out, n, x: _lowered("gegenbauer", 1, n, 1.5, x))
_define("eval_sh_legendre", None, lambda out, n, x: _lowered("gegenbauer", 2, n, 1.5, 2 * x - 1))
_define("eval_chebyt", None, lambda out, n, x: _lowered("chebyu", n, n, x))
_define("eval_sh_chebyt", None, lambda out, n, x: _lowered("chebyu", 2 * n, n, 2 * x - 1))
_define("eval_chebyc", None, lambda out, n, x: _lowered("chebyu", n, n, x / 2))
_define("eval_chebyu", None, lambda out, n, x: _lowered("gegenbauer", 2, n, 2.0, x))
_define("eval_sh_chebyu", None, lambda out, n, x: _lowered("gegenbauer", 4, n, 2.0, 2 * x - 1))
_define("eval_chebys", None, lambda out, n, x: _lowered("gegenbauer", 1, n, 2.0, x / 2))
_define("eval_gegenbauer", None, None, lambda out, n, a, x: _lowered("gegenbauer", 2 * a, n, a + 1, x))
_define("eval_laguerre", None, lambda out, n, x: _lowered("genlaguerre", -1, n, 1.0, x))
_define("eval_genlaguerre", None, None, lambda out, n, a, x: _lowered("genlaguerre", -1, n, a + 1, x))
_define("eval_jacobi", *[None] * 3, lambda out, n, a, b, x: _lowered("jacobi", (n + a + b + 1) / 2, n, a + 1, b + 1, x))
_define("eval_hermite", None, lambda out, n, x: 2 * n * special("eval_hermite", _whole(ops.maximum(n - 1, 0)), x))
_define("eval_hermitenorm", None, lambda out, n, x: n * special("eval_hermitenorm", _whole(ops.maximum(n - 1, 0)), x))


def _exprel_slope(x: Value) -> Value:
    series = sum((x**k * ((k + 1) / math.factorial(k + 2)) for k in range(1, 9)), ops.zeros_like(x) + 0.5)
    return where(ops.abs(x) < 0.05, series, (exp(x) * (x - 1) + 1) / (x * x))


def _box_cox_by_power(logarithm: Value, power: Value) -> Value:
    return logarithm * logarithm * _exprel_slope(power * logarithm)


for _name, _shift, _log in (("boxcox", 0, log), ("boxcox1p", 1, ops.log1p)):
    _define(
        _name,
        lambda out, x, power, shift=_shift: (x + shift) ** (power - 1),
        lambda out, x, power, log=_log: _box_cox_by_power(log(x), power),
    )
    _define(
        f"inv_{_name}",
        lambda out, y, power, shift=_shift: (out + shift) ** (1 - power),
        lambda out, y, power, shift=_shift, log=_log: (
            -_box_cox_by_power(log(out), power) * (out + shift) ** (1 - power)
        ),
    )
_define("expm1", lambda out, x: exp(x))
_define("log1p", lambda out, x: 1 / (1 + x))
_define("exp10", lambda out, x: out * math.log(10))
_define("cosm1", lambda out, x: -ops.sin(x))
_define("_sinpi", lambda out, x: math.pi * special("_cospi", x))
_define("_cospi", lambda out, x: -math.pi * special("_sinpi", x))
_define("sindg", lambda out, x: _DEGREE * special("cosdg", x))
_define("cosdg", lambda out, x: -_DEGREE * special("sindg", x))
_define("tandg", lambda out, x: _DEGREE * (1 + out * out))
_define("cotdg", lambda out, x: -_DEGREE * (1 + out * out))
_define("round", lambda out, x: ops.zeros_like(x))
_define("xlogy", lambda out, x, y: log(y), lambda out, x, y: scale(x, 1 / y))
_define("xlog1py", lambda out, x, y: ops.log1p(y), lambda out, x, y: scale(x, 1 / (1 + y)))
_define("powm1", lambda out, x, y: scale(y, x ** (y - 1)), lambda out, x, y: scale(x**y, log(x)))
_define("kl_div", lambda out, x, y: log(x / y), lambda out, x, y: 1 - scale(x, 1 / y))
_define("huber", lambda out, delta, r: ops.maximum(ops.abs(r) - delta, 0), lambda out, d, r: ops.clip(r, -d, d))
_define(
    "pseudo_huber",
    lambda out, delta, r: out * out / (delta * delta * ops.elementwise("hypot", delta, r)),
    lambda out, delta, r: r * delta / ops.elementwise("hypot", delta, r),
)
