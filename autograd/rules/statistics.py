"""The derivatives that `scipy.stats` needs beyond `special`: by shape parameters, and of its private ufuncs."""

import math
from collections.abc import Callable
from typing import cast

from to_static.autograd.rules.special import DERIVATIVES, Derivative
from to_static.ir import Value, ops
from to_static.ir.ops import special_function as special

Tails = Callable[..., tuple[Value, Value]]
# The central difference of eighth order. With steps of this share of a parameter's scale it has about eleven digits.
_WEIGHTS, _STEP = (4 / 5, -1 / 5, 4 / 105, -1 / 280), 0.02


def _by_shape(tails: Tails, position: int, narrows: bool) -> Callable[..., Value]:
    """Of the lower tail. It has no closed form, but the logarithm of the smaller tail is smooth at a known scale.

    That is the parameter itself, or its root if it is large and the distribution `narrows` around it.
    """

    def derivative(*operands: Value) -> Value:
        shape, (lower, upper) = operands[position], tails(*operands)
        is_lower = lower <= upper
        smaller, step = ops.minimum(lower, upper), _STEP * (ops.minimum(shape, ops.sqrt(shape)) if narrows else shape)
        step = ops.stop_gradient(step)

        def moved(steps: int) -> Value:
            return ops.where(is_lower, *tails(*operands[:position], shape + steps * step, *operands[position + 1 :]))

        slope = sum(weight * ops.log(moved(k) / moved(-k)) for k, weight in enumerate(_WEIGHTS, 1)) / step
        return ops.where(smaller < 1e-250, 0, ops.where(is_lower, smaller, -smaller) * slope)

    return derivative


def _pair(lower: str, upper: str) -> Tails:
    return lambda *operands: (special(lower, *operands), special(upper, *operands))


def _through(name: str, by_shape: Callable[..., Value], sign: int, is_inverse: bool) -> Derivative:
    by_point = cast(Callable[..., Value], DERIVATIVES[name][-1])
    if is_inverse:
        return lambda out, *operands: -sign * by_shape(*operands[:-1], out) * by_point(out, *operands)
    return lambda out, *operands: sign * by_shape(*operands)


def _family(names: str, tails: Tails | None = None, narrows: bool = True) -> None:
    """The names are of the lower and upper tails, and of their inverses; "-" is one that SciPy lacks."""
    tails = tails or _pair(*names.split()[:2])
    for turn, name in enumerate(f"scipy.special.{name}" for name in names.split()):
        if name in DERIVATIVES:
            *parameters, by_point = DERIVATIVES[name]
            slopes = (_by_shape(tails, position, narrows) for position in range(len(parameters)))
            DERIVATIVES[name] = *(_through(name, slope, (-1) ** turn, turn > 1) for slope in slopes), by_point


_family("gammainc gammaincc gammaincinv gammainccinv")
_family("betainc betaincc betaincinv betainccinv")
_family("chdtr chdtrc - chdtri")
_family("fdtr fdtrc fdtri")
_family("stdtr - stdtrit", lambda df, t: (special("stdtr", df, t), special("stdtr", df, -t)), narrows=False)


def _define(name: str, *derivatives: Derivative | None) -> None:
    DERIVATIVES[f"scipy.special._{name}"] = derivatives


def _psi(x: Value) -> Value:
    return special("psi", x)


def _beta_slope(x: Value, a: Value, b: Value) -> Value:
    def term(first: Value, second: Value, factor: Value) -> Value:
        return ops.scale(factor, ops.exp(special("xlogy", first, x) + special("xlog1py", second, -x) - scale))

    scale = special("betaln", a, b)
    return term(a - 2, b - 1, a - 1) - term(a - 1, b - 2, b - 1)


def _with_point_first(name: str) -> list[Derivative]:
    """For a private twin of a function of two shapes and a point."""
    by_a, by_b, by_point = DERIVATIVES[f"scipy.special.{name}"]
    return [lambda out, x, a, b, rule=rule: rule(out, a, b, x) for rule in (by_point, by_a, by_b)]


def _one_trial_less(k: Value, n: Value, p: Value) -> Value:
    """`n` times the probability of `k` successes in the other trials."""
    return ops.where((k >= 0) & (k < n), n * special("_binom_pmf", k, n - 1, p), 0)


def _of_incomplete_beta(position: int, sign: int) -> Derivative:
    """The negative binomial distribution function is one."""
    rule = DERIVATIVES["scipy.special.betainc"][position]
    assert rule is not None
    return lambda out, k, n, p: sign * rule(out, n, k + 1, p)


def _is_flat(out: Value, *_: Value) -> Value:
    """For a count, which is rounded down."""
    return ops.zeros_like(out)


_define(
    "beta_pdf",
    lambda out, x, a, b: _beta_slope(x, a, b),
    lambda out, x, a, b: ops.scale(out, ops.log(x) - _psi(a) + _psi(a + b)),
    lambda out, x, a, b: ops.scale(out, ops.log1p(-x) - _psi(b) + _psi(a + b)),
)
_define("beta_ppf", *_with_point_first("betaincinv"))
for _name, _sign in (("ppf", 1), ("isf", -1)):
    _define(
        f"cauchy_{_name}",
        lambda out, q, loc, scale, sign=_sign: sign * math.pi * (scale + (out - loc) * (out - loc) / scale),
        lambda out, q, loc, scale: ops.zeros_like(out) + 1,
        lambda out, q, loc, scale: (out - loc) / scale,
    )
_define("binom_pmf", _is_flat, None, lambda out, k, n, p: _one_trial_less(k - 1, n, p) - _one_trial_less(k, n, p))
_define("binom_cdf", _is_flat, None, lambda out, k, n, p: -_one_trial_less(k, n, p))
_define("binom_sf", _is_flat, None, lambda out, k, n, p: _one_trial_less(k, n, p))
_define(
    "nbinom_pmf",
    _is_flat,
    lambda out, k, n, p: out * (_psi(n + k) - _psi(n) + ops.log(p)),
    lambda out, k, n, p: out * (n / p - ops.scale(k, 1 / (1 - p))),
)
for _name, _sign in (("cdf", 1), ("sf", -1)):
    _define(f"nbinom_{_name}", _is_flat, _of_incomplete_beta(0, _sign), _of_incomplete_beta(2, _sign))
