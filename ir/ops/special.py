"""Special functions that are composed of primitives, with care where the plain formula overflows or cancels."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import abs, elementwise, eq, exp, expm1, isnan, log, log1p, scale, sin, where
from to_static.ir.ops.shapes import zeros_like
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import indexing, shapes


def sigmoid(x: Value) -> Value:
    # exp(-|x|) never overflows, so neither the value nor its gradient becomes NaN.
    positive = x >= 0
    small = exp(where(positive, -x, x))
    return where(positive, 1, small) / (1 + small)


def logaddexp(a: Value, b: Value) -> Value:
    first = (a >= b) | isnan(a)
    high, low = where(first, a, b), where(first, b, a)
    # Two infinities of one sign have no difference.
    gap = where((abs(high) < np.inf) | isnan(low), low - high, -np.inf)
    return high + log1p(exp(gap))


def softplus(x: Value) -> Value:
    return logaddexp(x, zeros_like(x))


def log_sigmoid(x: Value) -> Value:
    return -softplus(-x)


def normal_cdf(x: Value) -> Value:
    return 0.5 * elementwise("erfc", x * -math.sqrt(0.5))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest degree first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        result = x * result + coefficient
    return result


def sinc(x: Value) -> Value:
    """Near zero, a series: the derivatives of the quotient cancel there."""
    angle = x * math.pi
    series = _polynomial(angle * angle, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    return where(abs(angle) < 0.25, series, sin(angle) / angle)


def exprel(x: Value) -> Value:
    series = _polynomial(x, [1 / math.factorial(k + 1) for k in range(11)])
    return where(abs(x) < 0.1, series, where(eq(x, np.inf), x, expm1(x) / x))


def _is_flat_at_zero(x: Value) -> bool:
    """Whether its own slope is zero wherever it is, as for a square or a softmax."""
    if (op := x.producer) is None:
        return False
    if op.primitive in (each.div, indexing.read, shapes.reshape, shapes.transpose, each.cast, each.identity):
        return _is_flat_at_zero(op.operands[0])
    if op.primitive is each.pow:
        return isinstance(power := op.operands[1], Constant) and bool((power.data > 1).all())
    return op.primitive is each.exp or (op.primitive is each.mul and op.operands[0] is op.operands[1])


def _times(x: Value, logarithm: Value) -> Value:
    """Zero where `x` is, with the logarithm as its slope. An infinite slope times a zero one would be NaN."""
    product = scale(x, logarithm) + 0
    return where(eq(x, 0) & ~(abs(logarithm) < np.inf), 0, product) if _is_flat_at_zero(x) else product


def x_log_y(x: Value, y: Value, logarithm: Callable[[Value], Value] = log) -> Value:
    return where(isnan(y), y, _times(x, logarithm(y)))


def entropy(x: Value) -> Value:
    return where(x < 0, -np.inf, -x_log_y(x, x))


def relative_entropy(x: Value, y: Value) -> Value:
    edge = where(isnan(x + y), x + y, np.inf)
    return where(((x > 0) & (y > 0)) | (eq(x, 0) & (y >= 0)), _times(x, log(x / y)), edge)
