"""Functions of floats that ONNX lacks, or that ONNX Runtime has only in float32. Each keeps its dtype's digits."""

import math
from collections.abc import Callable

import numpy as np

from to_static.ir import Primitive, Value, ops
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import FLOAT32, FLOAT64
from to_static.onnx.arithmetic import copysign, is_negative

# Pi / 2, in parts of 24 bits, whose products with 24 more are exact.
_RIGHT_ANGLE = [
    part * 2.0 ** (-23 - 24 * k) for k, part in enumerate((0xC90FDA, 0xA22168, 0xC234C4, 0xC6628B, 0x80DC1C, 0xD12902))
]
# Beyond this, 1 is lost beside a square.
_LARGE = 2.0**28


def _rint(x: Value) -> Value:
    return ops.elementwise("rint", x)


def _log1p(x: Value) -> Value:
    rounded = x + 1
    return ops.where(ops.ne(rounded, 1) & ops.ne(x, np.inf), ops.log(rounded) * (x / (rounded - 1)), x)


def _expm1(x: Value) -> Value:
    """The logarithm says whose exponential the rounded power really is."""
    power = ops.exp(x)
    return ops.where(ops.eq(power, 1), x, (power - 1) * ops.where(ops.abs(x) < 1, x / ops.log(power), 1))


def _logarithm(x: Value, base: int) -> Value:
    """Exact at the powers of the base, where programs round it to count digits."""
    quotient = ops.log(wide := ops.cast(x, FLOAT64)) / math.log(base)
    is_power = ops.eq(base ** (whole := _rint(quotient)), wide) & (ops.abs(quotient - whole) < 1e-12)
    return ops.cast(ops.where(is_power, whole, quotient), x.dtype)


def _cbrt(x: Value) -> Value:
    """A third is not exact, so Newton's step follows."""
    root = (size := ops.abs(x)) ** (1 / 3)
    return ops.where((size > 0) & (size < np.inf), copysign(root - (root - size / root / root) / 3, x), x)


def _hypot(a: Value, b: Value) -> Value:
    a, b = ops.abs(a), ops.abs(b)
    large, small = ops.maximum(a, b), ops.minimum(a, b)
    length = ops.where(ops.eq(large, 0), 0, large * ops.sqrt(1 + (small / large) ** 2))
    return ops.where(ops.eq(a, np.inf) | ops.eq(b, np.inf), np.inf, length)


def _sine(x: Value, right_angles: int = 0) -> Value:
    """Of `x` and so many right angles more. Below 1e14, ONNX Runtime's own loses every digit near a zero."""
    turns = _rint(x * (2 / math.pi))
    high, rest = _rint(turns * 2.0**-24) * 2.0**24, x
    for part in _RIGHT_ANGLE:
        rest = rest - high * part - (turns - high) * part
    quadrant = turns + right_angles - 4 * ops.floor((turns + right_angles) / 4)
    is_even = ops.eq(quadrant, 0) | ops.eq(quadrant, 2)
    reduced = ops.where(is_even, ops.sin(rest), ops.cos(rest)) * (1 - 2 * ops.floor(quadrant / 2))
    return ops.where((ops.abs(x) > 0.5) & (ops.abs(x) < 2.0**48), reduced, (ops.cos if right_angles else ops.sin)(x))


def _atan(x: Value) -> Value:
    """The tangent of float32's error is that error, to 21 digits."""
    if x.dtype == FLOAT32:
        return ops.elementwise("atan", x)
    size = ops.clip(ops.abs(x), None, 1e30)
    rough = ops.cast(_atan(ops.cast(size, FLOAT32)), FLOAT64)
    sine, cosine = ops.sin(rough), ops.cos(rough)
    return copysign(rough + (size * cosine - sine) / (cosine + size * sine), x)


def _atan2(y: Value, x: Value) -> Value:
    slope = ops.where(ops.eq(ops.abs(y), ops.abs(x)), ops.cast(ops.ne(y, 0), x.dtype), ops.abs(y / x))
    return copysign(ops.where(is_negative(x), math.pi - _atan(slope), _atan(slope)), y)


def _half_exp(x: Value) -> Value:
    """It is finite for a little longer than the exponential."""
    root = ops.exp(x / 2)
    return root / 2 * root


def _sinh(x: Value) -> Value:
    growth = _expm1(size := ops.abs(x))
    return copysign(ops.where(size < 700, (growth + growth / (growth + 1)) / 2, _half_exp(size)), x)


def _cosh(x: Value) -> Value:
    return ops.where(ops.abs(x) < 700, (ops.exp(x) + ops.exp(-x)) / 2, _half_exp(ops.abs(x)))


def _asinh(x: Value) -> Value:
    size = ops.abs(x)
    modest = _log1p(size + x * x / (1 + ops.sqrt(1 + x * x)))
    return copysign(ops.where(size < _LARGE, modest, ops.log(size) + math.log(2)), x)


def _acosh(x: Value) -> Value:
    return ops.where(x < _LARGE, _log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)), ops.log(x) + math.log(2))


def _atanh(x: Value) -> Value:
    size = ops.abs(x)
    return copysign(ops.where(size > 1, np.nan, _log1p(2 * size / (1 - size)) / 2), x)


def _erf_near_zero(x: Value) -> Value:
    """Taylor's series, for up to one half."""
    terms = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]
    total = terms[-1] * (x * x) + terms[-2]
    for term in terms[-3::-1]:
        total = total * (x * x) + term
    return total * x


def _erfc_of_tail(x: Value) -> Value:
    """From one half on: `x exp(-x²) / pi` times the integral of `exp(-t²) / (t² + x²)` over all `t`.

    With steps of one half, the trapezoid rule is right to `exp(-4 pi²)`, but for the poles that are nearer than 2 pi.
    """
    x = ops.clip(x, None, 30)
    total = 0.5 / (x * x)
    for n in range(1, 14):
        total = total + math.exp(-n * n / 4) / (n * n / 4 + x * x)
    # A rounded square would cost the exponential three digits. That of `head` is exact.
    head = _rint(x * 2.0**16) * 2.0**-16
    integral = x / math.pi * total * ops.exp((head - x) * (head + x)) * ops.exp(-head * head)
    return integral - ops.where(x < 2 * math.pi, 2 / (ops.exp(4 * math.pi * x) - 1), 0)


def _erf(x: Value) -> Value:
    return ops.where(ops.abs(x) < 0.5, _erf_near_zero(x), copysign(1 - _erfc_of_tail(ops.abs(x)), x))


def _erfc(x: Value) -> Value:
    tail = _erfc_of_tail(ops.abs(wide := ops.cast(x, FLOAT64)))
    return ops.cast(ops.where(ops.abs(x) < 0.5, 1 - _erf_near_zero(wide), ops.where(x < 0, 2 - tail, tail)), x.dtype)


FOR_FLOAT32: dict[Primitive, Callable[..., Value]] = {
    each.log1p: _log1p,
    each.expm1: _expm1,
    each.exp2: lambda x: 2**x,
    each.log2: lambda x: _logarithm(x, 2),
    each.log10: lambda x: _logarithm(x, 10),
    each.cbrt: _cbrt,
    each.erfc: _erfc,
    each.atan2: _atan2,
    each.hypot: _hypot,
}
FOR_FLOAT64: dict[Primitive, Callable[..., Value]] = FOR_FLOAT32 | {
    each.sin: _sine,
    each.cos: lambda x: _sine(x, 1),
    each.tan: lambda x: _sine(x) / _sine(x, 1),
    each.asin: lambda x: _atan(x / ops.sqrt((1 - x) * (1 + x))),
    each.acos: lambda x: 2 * _atan(ops.sqrt((1 - x) / (1 + x))),
    each.atan: _atan,
    each.sinh: _sinh,
    each.cosh: _cosh,
    each.asinh: _asinh,
    each.acosh: _acosh,
    each.atanh: _atanh,
    each.erf: _erf,
}
