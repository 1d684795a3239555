"""Elementary functions without branches, within 4 ulp, for float32 and float64 vectors."""

import decimal
import functools
import itertools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

import numpy as np

from to_static.executor.cpu.llvm.numbers import Number, Variable, from_libm
from to_static.ir import Primitive
from to_static.ir.primitives import elementwise as each

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487")


def _by_precision(x: Number, single: float, double: float) -> float:
    return single if x.dtype.itemsize == 4 else double


def _ln2_parts(x: Number) -> tuple[float, float]:
    """The high part has so few bits that its product with any exponent is exact."""
    scale = int(_by_precision(x, 2**14, 2**40))
    high = Fraction(round(_LN2 * scale), scale)
    return float(high), float(_LN2 - high)


def _nearest(x: Number, factor: float) -> tuple[Number, Number]:
    """`x * factor` rounded, as a float and as an integer. Adding a large constant does the rounding."""
    magic = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    shifted = x.times_plus(factor, magic)
    return shifted - magic, shifted.bits() - x.like(magic).bits()


def _power_of_two(exponent: Number, like: Number) -> Number:
    limits = np.finfo(like.dtype)
    return ((exponent + (limits.maxexp - 1)) << limits.nmant).convert("bitcast", like.dtype)


def _reduced(x: Number) -> tuple[Number, Number]:
    """`n` and `p` such that exp(x) = 2**n * (1 + p)."""
    count, exponent = _nearest(x, 1 / math.log(2))
    high, low = _ln2_parts(x)
    rest = count.times_plus(-low, count.times_plus(-high, x))
    series = rest.polynomial([1 / math.factorial(k) for k in range(2, int(_by_precision(x, 8, 14)))])
    return exponent, (rest * rest).times_plus(series, rest)


def _clamped(x: Number, low: float, high: float) -> Number:
    """NaN passes through."""
    x = (x > high).where(high, x)
    return (x < low).where(low, x)


def _scaled(x: Number, exponent: Number) -> Number:
    """In two steps, since the result may be denormal or infinite."""
    half = exponent >> 1
    return x * _power_of_two(half, x) * _power_of_two(exponent - half, x)


def exp(x: Number) -> Number:
    exponent, fraction = _reduced(_clamped(x, _by_precision(x, -104.5, -746), _by_precision(x, 89.5, 710.5)))
    return _scaled(fraction + 1, exponent)


def _expm1_in_range(x: Number) -> Number:
    exponent, fraction = _reduced(x)
    power = _power_of_two(exponent, x)
    return power.times_plus(fraction, power - 1)


def expm1(x: Number) -> Number:
    result = (x > 40).where(exp(x), _expm1_in_range(_clamped(x, -40, 40)))
    return x.compare("eq", 0).where(x, result)


def tanh(x: Number) -> Number:
    doubled = x.intrinsic("fabs") * 2
    grown = _expm1_in_range((doubled > 40).where(40, doubled))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def log(x: Number) -> Number:
    limits = np.finfo(x.dtype)
    is_denormal = x < limits.smallest_normal
    bits = is_denormal.where(x * 2.0**64, x).bits()
    # Split x into 2**exponent * m, with m between sqrt(1/2) and sqrt(2).
    exponent = (bits - x.like(math.sqrt(0.5)).bits()) >> limits.nmant
    f = (bits - (exponent << limits.nmant)).convert("bitcast", x.dtype) - 1
    exponent = is_denormal.where(exponent - 64, exponent)
    count = (exponent if x.dtype.itemsize == 4 else exponent.convert("trunc", np.int32)).convert("sitofp", x.dtype)
    s = f / (f + 2)
    square, half_square = s * s, f * f * 0.5
    series = square * square.polynomial([2 / (2 * k + 1) for k in range(1, int(_by_precision(x, 5, 11)))])
    high, low = _ln2_parts(x)
    result = count.times_plus(high, f - (half_square - s.times_plus(half_square + series, count * low)))
    special = x.compare("eq", 0).where(-np.inf, (x < 0).where(np.nan, x))
    return ((x > 0) & (x < np.inf)).where(result, special)


def log1p(x: Number) -> Number:
    rounded = x + 1
    logarithm = log(rounded)
    corrected = logarithm + (x - (rounded - 1)) / rounded
    return rounded.compare("eq", 1).where(x, ((rounded > 0) & (rounded < np.inf)).where(corrected, logarithm))


def _circular(name: str, x: Number) -> Number:
    count, quadrant = _nearest(x, 2 / math.pi)
    rest, remaining = x, _HALF_PI
    for _ in range(3):
        part = float(x.dtype.type(float(remaining)))
        rest, remaining = count.intrinsic("fma", -part, rest), remaining - Fraction(part)
    square, terms = rest * rest, range(1, int(_by_precision(x, 6, 10)))
    coefficients = [(-1) ** k / math.factorial(2 * k + 1) for k in terms][:-1]
    sine = (rest * square).times_plus(square.polynomial(coefficients), rest)
    cosine = square.times_plus(square.polynomial([(-1) ** k / math.factorial(2 * k) for k in terms]), 1)
    quadrant = quadrant + int(name == "cos")
    result = (quadrant & 1).compare("eq", 0).where(sine, cosine)
    result = (quadrant & 2).compare("eq", 0).where(result, -result)
    chosen = Variable(x.compare("eq", 0).where(x, result) if name == "sin" else result)
    is_large = x.intrinsic("fabs") > _by_precision(x, 3e4, 1e9)
    with x.code.when(is_large.any(), rare=True):
        chosen.set(is_large.where(from_libm(name, x), chosen.get()))
    return chosen.get()


@functools.cache
def _erfc_fit(degree: int) -> list[float]:
    """erfc(x) * exp(x * x) for x from 1 to 6, as a polynomial in t."""

    def target(t: float) -> float:
        x = _FIT_SCALE / (t + _FIT_SHIFT) - 2
        return math.erfc(x) * math.exp(x * x)

    nodes = np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    fit = np.polynomial.chebyshev.chebfit(nodes, [target(t) for t in nodes], degree)
    return np.polynomial.chebyshev.cheb2poly(fit).tolist()


# t = _FIT_SCALE / (x + 2) - _FIT_SHIFT maps x from 6 to 1 onto [-1, 1].
_FIT_SCALE, _FIT_SHIFT = 9.6, 2.2


def _erf_series(count: int) -> list[float]:
    """erf(x) / x, in powers of the square."""
    return [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(count)]


def erf(x: Number) -> Number:
    size = _clamped(x.intrinsic("fabs"), 0, 6)
    square, (lead, *series) = size * size, _erf_series(int(_by_precision(x, 11, 19)))
    near = size.times_plus(square.polynomial([lead - 1, *series]), size)
    tail = (_FIT_SCALE / (size + 2) - _FIT_SHIFT).polynomial(_erfc_fit(int(_by_precision(x, 7, 16))))
    exponent, fraction = _reduced(-square)
    far = 1 - tail * (fraction + 1) * _power_of_two(exponent, x)
    return (size < 1).where(near, far).intrinsic("copysign", x)


# t = (x - _ERFC_CENTRE) / (x + _ERFC_CENTRE) maps x from 0 to infinity onto [-1, 1].
_ERFC_CENTRE = 4


def _scaled_erfc(x: Decimal) -> Decimal:
    """erfc(x) * exp(x * x): by its series for a small x, and by its continued fraction otherwise."""
    root_pi = (Decimal(2 * _HALF_PI.numerator) / _HALF_PI.denominator).sqrt()
    if x < 3:
        terms = itertools.accumulate(range(1, 90), lambda term, k: term * 2 * x * x / (2 * k + 1), initial=x)
        return (x * x).exp() - 2 * sum(terms) / root_pi
    return 1 / (root_pi * functools.reduce(lambda tail, k: x + k / (2 * tail), range(120, 0, -1), x))


@functools.cache
def _whole_erfc_fit(count: int) -> list[float]:
    """erfc(x) * exp(x * x) * (1 + 2x) as a polynomial in t, through Chebyshev's nodes. Doubles would lose digits."""
    with decimal.localcontext(decimal.Context(prec=50)):
        nodes = [Decimal(math.cos(math.pi * (k + 0.5) / count)) for k in range(count)]
        differences = [_scaled_erfc(x := _ERFC_CENTRE * (1 + t) / (1 - t)) * (1 + 2 * x) for t in nodes]
        for order in range(1, count):
            for k in reversed(range(order, count)):
                differences[k] = (differences[k] - differences[k - 1]) / (nodes[k] - nodes[k - order])
        powers = list[Decimal]()
        for node, difference in zip(nodes[::-1], differences[::-1]):
            powers = [low - node * own for low, own in zip([difference, *powers], [*powers, Decimal(0)])]
        return list(map(float, powers))


def erfc(x: Number) -> Number:
    size = _clamped(x.intrinsic("fabs"), 0, _by_precision(x, 10.2, 27.3))
    rough = (size - _ERFC_CENTRE) * (inverse := 1 / (size + _ERFC_CENTRE))
    # Each quotient takes one step of Newton's method, which makes up for the rounding of its operands.
    t = (-rough).intrinsic("fma", size, (rough + 1).intrinsic("fma", -_ERFC_CENTRE, size)).times_plus(inverse, rough)
    top = t.polynomial(_whole_erfc_fit(int(_by_precision(x, 12, 26))))
    scaled = top * (inverse := 1 / size.times_plus(2, 1))
    scaled = (-scaled).intrinsic("fma", size * 2, top - scaled).times_plus(inverse, scaled)
    exponent, fraction = _reduced(-(square := size * size))
    # The rounding of the square would be magnified by the exponential.
    fraction = (fraction + 1).times_plus(-size.intrinsic("fma", size, -square), fraction)
    tail = _scaled(scaled.times_plus(fraction, scaled), exponent)
    near = (-x).times_plus(square.polynomial(_erf_series(int(_by_precision(x, 6, 12)))), 1)
    return (size < 0.47).where(near, (x < 0).where(2 - tail, tail))


def hypot(a: Number, b: Number) -> Number:
    """The root of the sum of squares, then one Newton step on its exact error. Extreme sizes are left to libm."""
    first, second = a * a, b * b
    root = (total := first + second).intrinsic("sqrt")
    added = total - first
    lost = a.intrinsic("fma", a, -first) + b.intrinsic("fma", b, -second)
    error = root.intrinsic("fma", -root, total) + (lost + ((first - (total - added)) + (second - added)))
    is_zero = a.compare("eq", 0) & b.compare("eq", 0)
    chosen = Variable(is_zero.where(0, root + error / (root + root)))
    is_tame = is_zero | ((total > _by_precision(a, 1e-25, 1e-280)) & (total < _by_precision(a, 1e35, 1e300)))
    with a.code.when((~is_tame).any(), rare=True):
        chosen.set(is_tame.where(chosen.get(), from_libm("hypot", a, b)))
    return chosen.get()


FUNCTIONS: dict[Primitive, Callable[[Number], Number]] = {
    **{each.exp: exp, each.expm1: expm1, each.tanh: tanh, each.log: log, each.log1p: log1p, each.erf: erf},
    each.erfc: erfc,
    each.sin: functools.partial(_circular, "sin"),
    each.cos: functools.partial(_circular, "cos"),
}
