"""Elementwise functions and comparisons."""

import functools
import inspect
import math
from collections.abc import Callable

import numpy as np

from to_static.ir import BOOL, FLOAT64, Value, is_inexact, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.numpy_api.functions.ufuncs import UFUNCS
from to_static.tensor import wrapping
from to_static.tensor.kinds import Number, Operand
from to_static.tensor.wrapping import (
    composite,
    dtype_of,
    floating,
    in_float32,
    index,
    operand,
    promoted,
    promoted_by_rank,
    public,
)


def _unary(name: str, function: Callable[[Value], Value], prepare: Callable[[Operand], Value] = floating) -> None:
    public(name)(lambda x: function(prepare(x)))


def _binary(
    name: str, function: Callable[[Value, Value], Value], prepare: Callable[[Operand], Value] = operand
) -> None:
    promote = promoted_by_rank if name in _BY_RANK else promoted
    public(name)(lambda x, y: function(*map(prepare, promote(x, y))))


_BY_RANK = {"multiply", "mul", "remainder", "mod", "floor_mod", "pow", "hypot", "copysign"}
# Paddle's names for NumPy's ufuncs, where they differ.
_NUMPY_NAMES = {
    **{"less_than": "less", "greater_than": "greater", "pow": "power", "mod": "remainder", "atan2": "arctan2"},
    **{"abs": "absolute", "neg": "negative", "conj": "conjugate", "bitwise_not": "invert", "bitwise_invert": "invert"},
    **{"mul": "multiply", "floor_mod": "remainder", "eq": "equal", "ne": "not_equal", "lt": "less", "gt": "greater"},
    **{"le": "less_equal", "ge": "greater_equal"},
    **{f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh".split()},
}


def _from_numpy(define: Callable[..., None], prepare: Callable[[Operand], Value], names: str) -> None:
    for name in names.split():
        define(name, UFUNCS[_NUMPY_NAMES.get(name, name)], prepare)


_from_numpy(_unary, floating, "sqrt exp expm1 log log2 log10 log1p reciprocal deg2rad rad2deg")
_from_numpy(_unary, floating, "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh")
_from_numpy(_unary, floating, "signbit")
_from_numpy(_unary, operand, "abs neg negative positive conj floor ceil trunc sign square isnan isinf isfinite")
_from_numpy(_unary, operand, "logical_not bitwise_not bitwise_invert")
_from_numpy(_binary, floating, "atan2 hypot logaddexp nextafter")
_from_numpy(_binary, operand, "multiply mul floor_divide remainder mod floor_mod pow maximum minimum fmax fmin")
_from_numpy(_binary, operand, "equal not_equal less_than less_equal greater_than greater_equal")
_from_numpy(_binary, operand, "eq ne less lt le greater gt ge heaviside gcd")
_from_numpy(_binary, operand, "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
_binary("lcm", lambda x, y: ops.where(ops.eq(x, 0), 0, UFUNCS["lcm"](ops.where(ops.eq(x, 0), 1, x), y)))
_binary("copysign", lambda x, y: ops.cast(UFUNCS["copysign"](floating(x), floating(y)), x.dtype))
_unary("angle", ops.angle)
_unary("sinc", ops.sinc)
_unary("frac", lambda x: x - UFUNCS["trunc"](x), operand)
_unary("sgn", UFUNCS["sign"], operand)
_unary("isposinf", lambda x: ops.eq(x, math.inf))
_unary("isneginf", lambda x: ops.eq(x, -math.inf))
_unary("isreal", lambda x: ops.eq(ops.imag(x), 0) if x.dtype.kind == "c" else ops.full(ops.shape(x), True, BOOL))
_unary("gammaln", lambda x: ops.elementwise("gammaln", x))
_unary("erf", ops.erf)
_unary("erfinv", lambda x: ops.elementwise("erfinv", x))
_unary("real", ops.real, operand)
_unary("imag", ops.imag)
_unary("rsqrt", lambda x: 1 / ops.sqrt(x))
_unary("lgamma", lambda x: ops.elementwise("gammaln", x))
_unary("digamma", lambda x: ops.elementwise("polygamma", x, order=0))
composite("sigmoid")(lambda x: in_float32(ops.sigmoid, x))
public("cast", "astype")(lambda x, dtype: ops.cast(x, dtype_of(dtype)))
public("add_n")(lambda inputs: functools.reduce(ops.add, promoted(*(inputs if type(inputs) is list else [inputs]))))
public("lerp")(lambda x, y, weight: x + operand(weight, x.dtype) * (y - x))


public("stanh")(lambda x, scale_a=0.67, scale_b=1.7159: scale_b * ops.tanh(scale_a * floating(x)))
public("ldexp")(lambda x, y: _ldexp(*map(floating, promoted(x, y))))
public("complex")(lambda real, imag: ops.elementwise("complex", *map(floating, promoted(real, imag))))
public("polar")(lambda abs, angle: ops.elementwise("complex", abs * ops.cos(angle), abs * ops.sin(angle)))
public("as_real", "view_as_real")(lambda x: ops.stack([ops.real(x), ops.imag(x)], -1))


def _ldexp(x: Value, y: Value) -> Value:
    return x * UFUNCS["exp2"](y)


def _from_scipy(name: str, *operands: Value) -> Value:
    return in_float32(
        lambda x: ops.special_function(name, x, *(ops.cast(y, x.dtype) for y in operands[1:])), operands[0]
    )


for _name in ("i0", "i0e", "i1", "i1e"):
    _unary(_name, functools.partial(_from_scipy, _name))
for _name in ("gammainc", "gammaincc"):
    _binary(_name, functools.partial(_from_scipy, _name), floating)


@public("as_complex", "view_as_complex")
def as_complex(x: Value) -> Value:
    ops.check(ops.same(ops.dim(x, -1), 2), ValueError, "the last axis must hold a real and an imaginary part")
    return ops.elementwise("complex", *(ops.read(ops.move_axis(x, -1, 0), [k]) for k in range(2)))


def _times(y: Value, alpha: Number) -> Value:
    return y if type(alpha) in (int, float) and alpha == 1 else y * operand(alpha, y.dtype)


@public()
def add(x: Operand, y: Operand, *, alpha: Number = 1) -> Value:
    a, b = promoted_by_rank(x, y)
    return UFUNCS["add"](a, _times(b, alpha))


@public("subtract", "sub")
def subtract(x: Operand, y: Operand, *, alpha: Number = 1) -> Value:
    a, b = promoted_by_rank(x, y)
    return a - _times(b, alpha)


@public("divide", "div", "true_divide")
def divide(x: Operand, y: Operand, *, rounding_mode: str | None = None) -> Value:
    a, b = promoted_by_rank(x, y)
    if rounding_mode is None:
        return floating(a) / floating(b)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}")
    if rounding_mode == "floor":
        return a // b
    return UFUNCS["trunc"](a / b) if is_inexact(a.dtype) else (a - ops.elementwise("fmod", a, b)) // b


public("bitwise_left_shift")(lambda x, y, is_arithmetic=True: ops.elementwise("shl", *promoted(x, y)))


@public()
def bitwise_right_shift(x: Operand, y: Operand, is_arithmetic: bool = True) -> Value:
    a, b = promoted(x, y)
    if is_arithmetic or a.dtype.kind == "u":
        return ops.elementwise("shr", a, b)
    bits = 8 * a.dtype.itemsize
    kept = ops.where(ops.eq(b, 0), -1, ops.elementwise("shr", np.iinfo(a.dtype).max, ops.maximum(b - 1, 0)))
    return ops.where(b < bits, ops.elementwise("shr", a, b) & kept, 0)


@public()
def round_(x: Operand, decimals: int = 0) -> Value:
    x, decimals = operand(x), static(decimals, "the number of decimals")
    if not decimals or (decimals > 0 and not is_inexact(x.dtype)):
        return UFUNCS["rint"](x)
    return ops.cast(ops.rounded(x if is_inexact(x.dtype) else ops.cast(x, FLOAT64), decimals), x.dtype)


@public()
def frexp(x: Value) -> tuple[Value, Value]:
    exponent = ops.cast(ops.call_ufunc("numpy.frexp", ops.stop_gradient(x := floating(x)))[1], x.dtype)
    half = ops.floor(exponent / 2)
    return _ldexp(_ldexp(x, -half), half - exponent), exponent


@public()
def logit(x: Value, eps: float | None = None) -> Value:
    x = ops.clip(floating(x), eps, 1 - eps) if eps else floating(x)
    return ops.log(x / (1 - x))


@public()
def polygamma(x: Value, n: int) -> Value:
    if static(index(n), "the order") < 0:
        raise ValueError(f"the order must not be negative, but is {n}")
    return ops.elementwise("polygamma", floating(x), order=int(n))


@public()
def multigammaln(x: Value, p: int) -> Value:
    terms = ops.elementwise("gammaln", ops.expand_dims(x, [-1]) - ops.cast(ops.iota(index(p)), x.dtype) / 2)
    return ops.reduce_sum(terms, [-1]) + p * (p - 1) / 4 * math.log(math.pi)


@public()
def scale(
    x: Value, scale: Number = 1.0, bias: Number = 0.0, bias_after_scale: bool = True, act: str | None = None
) -> Value:
    y, factor, shift = promoted(x, scale, bias)
    y = ops.cast(y * factor + shift if bias_after_scale else (y + shift) * factor, x.dtype)
    return y if act is None else inspect.unwrap(wrapping.FUNCTIONS[act])(y)


@public("clip", "clamp")
def clip(x: Value, min: Number | None = None, max: Number | None = None) -> Value:
    if any(bound is not None and is_inexact(operand(bound).dtype) for bound in (min, max)):
        x = floating(x)
    low, high = (None if bound is None else operand(bound, x.dtype) for bound in (min, max))
    low, high = (b if b is None or b.type.size != 1 or b.ndim <= x.ndim else ops.reshape(b, ()) for b in (low, high))
    return ops.clip(x, low, high)


@public()
def nan_to_num(x: Value, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Value:
    return ops.nan_to_num(x, nan, posinf, neginf)


@public()
def isclose(x: Value, y: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    x, y = map(floating, promoted(x, y))
    return ops.is_within(x, y, atol + rtol * ops.abs(y), equal_nan)


public("allclose")(
    lambda x, y, rtol=1e-5, atol=1e-8, equal_nan=False: ops.reduce("minimum", isclose(x, y, rtol, atol, equal_nan))
)


@public()
def equal_all(x: Value, y: Value) -> Value:
    x, y = promoted(x, y)
    return ops.array_equal(x, y)
