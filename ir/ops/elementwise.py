"""Elementwise operations. Operands share a dtype, which Python numbers take on, and broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import PRIMITIVES, Constant, Value
from to_static.ir.ops.shapes import broadcast, broadcast_shapes
from to_static.ir.ops.sizes import as_value, shape
from to_static.ir.types import is_inexact


def _with_one_dtype(*operands: Any) -> list[Value]:
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Value)}
    if len(dtypes) > 1:
        raise TypeError(f"operands differ in dtype: {', '.join(sorted(map(str, dtypes)))}")
    dtype = dtypes.pop() if dtypes else None
    with np.errstate(all="ignore"):
        return [operand if isinstance(operand, Value) else Constant(operand, dtype) for operand in operands]


def _aligned(*operands: Value) -> list[Value]:
    """Check shapes, and make a broadcast explicit where only the run can tell if a dimension is 1."""
    if len({operand.sizes for operand in operands if operand.ndim}) < 2:
        return list(operands)
    all_sizes = [shape(operand) for operand in operands]
    common = broadcast_shapes(*all_sizes)
    return [
        broadcast(operand, [1 if n == 1 else m for n, m in zip(sizes, common[len(common) - len(sizes) :])])
        for operand, sizes in zip(operands, all_sizes)
    ]


def elementwise(name: str, *operands: Any, **attributes: Any) -> Value:
    return bind(PRIMITIVES[name], *_aligned(*_with_one_dtype(*operands)), **attributes)


def _named(names: str) -> list[Callable[..., Value]]:
    return [lambda *operands, _name=name: elementwise(_name, *operands) for name in names.split()]


add, sub, mul, div, floordiv, mod, pow, neg = _named("add sub mul div floordiv mod pow neg")
maximum, minimum, abs, sign, sqrt, floor = _named("maximum minimum abs sign sqrt floor")
exp, expm1, log, log1p, sin, cos, tanh, erf = _named("exp expm1 log log1p sin cos tanh erf")
lt, le, eq, ne, and_, or_, not_ = _named("lt le eq ne and or not")
identity, stop_gradient, scale = _named("identity stop_gradient scale")


def where(condition: Any, a: Any, b: Any) -> Value:
    return bind(PRIMITIVES["where"], *_aligned(as_value(condition), *_with_one_dtype(a, b)))


def cast(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else bind(PRIMITIVES["cast"], x, dtype=np.dtype(dtype))


def untracked(x: Value) -> Value:
    """`x`, out of the reach of `backward()` and `grad`, as an ndarray is. `value_and_grad` still follows it."""
    is_plain = isinstance(x, Constant) or not is_inexact(x.dtype)
    return stop_gradient(x) if is_plain else elementwise("identity", x, untracked=1)


def isnan(x: Value) -> Value:
    return ne(x, x)


def conj(x: Value) -> Value:
    return elementwise("conj", x) if x.dtype.kind == "c" else x


def real(x: Value) -> Value:
    return elementwise("real", x) if x.dtype.kind == "c" else x


def sigmoid(x: Value) -> Value:
    # exp(-|x|) never overflows, so neither the value nor its gradient becomes NaN.
    positive = x >= 0
    small = exp(where(positive, -x, x))
    return where(positive, 1, small) / (1 + small)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest degree first."""
    result: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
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


def logaddexp(a: Value, b: Value) -> Value:
    first = (a >= b) | isnan(a)
    high, low = where(first, a, b), where(first, b, a)
    # Two infinities of one sign have no difference.
    gap = where((abs(high) < np.inf) | isnan(low), low - high, -np.inf)
    return high + log1p(exp(gap))
