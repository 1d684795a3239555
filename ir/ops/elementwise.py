"""Elementwise operations. Operands share a dtype, which Python numbers take on, and broadcast."""

from collections.abc import Callable
from typing import Literal

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from to_static.ir.builder import bind
from to_static.ir.core import PRIMITIVES, Constant, Value
from to_static.ir.ops.shapes import broadcast, broadcast_shapes, full
from to_static.ir.ops.sizes import as_value, shape
from to_static.ir.types import BOOL, is_inexact

Operand = Value | complex | np.generic | np.ndarray


def _with_one_dtype(*operands: Operand) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    if len(dtypes := {value.type.dtype for value in values}) > 1:
        raise TypeError(f"operands differ in dtype: {', '.join(sorted(map(str, dtypes)))}")
    if len(values) == len(operands):
        return values
    dtype = dtypes.pop() if dtypes else None
    with np.errstate(all="ignore"):
        return [operand if isinstance(operand, Value) else Constant(operand, dtype) for operand in operands]


def _aligned(*operands: Value) -> list[Value]:
    """Check shapes, and make a broadcast explicit where only the run can tell if a dimension is 1."""
    if len({operand.sizes for operand in operands if operand.sizes}) < 2:
        return list(operands)
    all_sizes = [shape(operand) for operand in operands]
    common = broadcast_shapes(*all_sizes)
    shapes = ([1 if n == 1 else m for n, m in zip(sizes, common[len(common) - len(sizes) :])] for sizes in all_sizes)
    return list(map(broadcast, operands, shapes))


def elementwise(name: str, *operands: Operand, **attributes: int) -> Value:
    return bind(PRIMITIVES[name], *_aligned(*_with_one_dtype(*operands)), **attributes)


def _named(names: str) -> list[Callable[..., Value]]:
    return [lambda *operands, _name=name: elementwise(_name, *operands) for name in names.split()]


add, sub, mul, div, floordiv, mod, pow, neg = _named("add sub mul div floordiv mod pow neg")
maximum, minimum, abs, sign, sqrt, floor = _named("maximum minimum abs sign sqrt floor")
exp, expm1, log, log1p, sin, cos, tanh, erf = _named("exp expm1 log log1p sin cos tanh erf")
lt, le, eq, ne, and_, or_, not_ = _named("lt le eq ne and or not")
identity, stop_gradient, scale = _named("identity stop_gradient scale")


def where(condition: Value | bool, a: Operand, b: Operand) -> Value:
    return bind(PRIMITIVES["where"], *_aligned(as_value(condition), *_with_one_dtype(a, b)))


def cast(x: Value, dtype: DTypeLike) -> Value:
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


def imag(x: Value) -> Value:
    return elementwise("imag", x)


def squared_magnitude(x: Value) -> Value:
    return real(x * conj(x))


def is_finite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return is_finite(real(x)) & is_finite(imag(x))
    return abs(x) < np.inf if is_inexact(x.dtype) else full(shape(x), True, BOOL)


def is_infinite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return is_infinite(real(x)) | is_infinite(imag(x))
    return eq(abs(x), np.inf) if is_inexact(x.dtype) else full(shape(x), False, BOOL)


def is_within(x: Value, y: Value, tolerance: Value, equal_nan: bool) -> Value:
    """An infinite `y` is close only to itself."""
    close = ((cast(abs(x - y), tolerance.dtype) <= tolerance) & is_finite(y)) | eq(x, y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def clip(
    x: Value, low: Operand | None, high: Operand | None, on_a_bound: Literal["whole", "half", "none"] = "whole"
) -> Value:
    """`on_a_bound` is how much of the gradient an element gets there. Only with "half" does a NaN bound spread."""
    if on_a_bound == "half":
        x = x if low is None else maximum(x, low)
        return x if high is None else minimum(x, high)
    below = le if on_a_bound == "none" else lt
    x = x if low is None else where(below(x, low), low, x)
    return x if high is None else where(below(high, x), high, x)


def replace_nan(x: Value, fill: Operand) -> Value:
    return where(isnan(x), fill, x) if is_inexact(x.dtype) else x


def nan_to_num(x: Value, nan: Operand, posinf: Operand | None, neginf: Operand | None) -> Value:
    """An infinity with no number of its own becomes the largest finite one."""
    if x.dtype.kind == "c":
        return elementwise("complex", *(nan_to_num(part, nan, posinf, neginf) for part in (real(x), imag(x))))
    largest = ml_dtypes.finfo(x.dtype).max
    result = where(eq(x, np.inf), largest if posinf is None else posinf, replace_nan(x, nan))
    return where(eq(x, -np.inf), -largest if neginf is None else neginf, result)


def angle(z: Value) -> Value:
    return elementwise("atan2", imag(z), real(z)) if z.dtype.kind == "c" else elementwise("atan2", 0, z)


def rounded(x: Value, decimals: int) -> Value:
    """Halves go to the even digit."""
    if x.dtype.kind == "c":
        return elementwise("complex", rounded(real(x), decimals), rounded(imag(x), decimals))
    factor = 10.0 ** max(decimals, -decimals)
    whole = elementwise("rint", x * factor if decimals >= 0 else x / factor)
    return whole / factor if decimals >= 0 else whole * factor
