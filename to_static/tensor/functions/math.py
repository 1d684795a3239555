"""Elementwise functions, comparisons, reductions and scans."""

import functools
from collections.abc import Callable

from to_static.ir import BOOL, INT64, Value, is_inexact, ops
from to_static.numpy_api.arguments.conversion import concrete
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.functions.ufuncs import UFUNCS
from to_static.tensor import wrapping
from to_static.tensor.kinds import Integer, Integers, Number, Operand
from to_static.tensor.wrapping import axes_of, composite, dtype_of, floating, in_float32, operand, promoted, public


def _unary(name: str, function: Callable[[Value], Value], prepare: Callable[[Operand], Value] = floating) -> None:
    public(name)(lambda x: function(prepare(x)))


def _binary(
    name: str, function: Callable[[Value, Value], Value], prepare: Callable[[Operand], Value] = operand
) -> None:
    public(name)(lambda x, y: function(*map(prepare, promoted(x, y))))


# Paddle's names for NumPy's ufuncs, where they differ.
_NUMPY_NAMES = {
    **{"less_than": "less", "greater_than": "greater", "pow": "power", "mod": "remainder", "atan2": "arctan2"},
    **{"abs": "absolute", "neg": "negative", "conj": "conjugate", "round": "rint", "bitwise_not": "invert"},
    **{"bitwise_left_shift": "left_shift", "bitwise_right_shift": "right_shift"},
    **{f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh".split()},
}


def _from_numpy(define: Callable[..., None], prepare: Callable[[Operand], Value], names: str) -> None:
    for name in names.split():
        define(name, UFUNCS[_NUMPY_NAMES.get(name, name)], prepare)


_from_numpy(_unary, floating, "sqrt exp expm1 log log2 log10 log1p reciprocal deg2rad rad2deg")
_from_numpy(_unary, floating, "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh")
_from_numpy(_unary, operand, "abs neg conj round floor ceil trunc sign square isnan isinf isfinite")
_from_numpy(_unary, operand, "logical_not bitwise_not")
_from_numpy(_binary, floating, "divide atan2 hypot logaddexp")
_from_numpy(_binary, operand, "add subtract multiply floor_divide remainder mod pow maximum minimum fmax fmin")
_from_numpy(_binary, operand, "equal not_equal less_than less_equal greater_than greater_equal")
_from_numpy(_binary, operand, "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
_from_numpy(_binary, operand, "bitwise_left_shift bitwise_right_shift")
_unary("erf", ops.erf)
_unary("erfinv", lambda x: ops.elementwise("erfinv", x))
_unary("real", ops.real, operand)
_unary("imag", ops.imag)
_unary("rsqrt", lambda x: 1 / ops.sqrt(x))
_unary("lgamma", lambda x: ops.elementwise("gammaln", x))
_unary("digamma", lambda x: ops.elementwise("polygamma", x, order=0))
composite("sigmoid")(lambda x: in_float32(ops.sigmoid, x))
public("cast", "astype")(lambda x, dtype: ops.cast(x, dtype_of(dtype)))
public("add_n")(lambda inputs: functools.reduce(ops.add, promoted(*inputs)))
public("lerp")(lambda x, y, weight: x + operand(weight, x.dtype) * (y - x))


@public()
def scale(x: Value, scale: Number = 1.0, bias: Number = 0.0, bias_after_scale: bool = True) -> Value:
    y, factor, shift = promoted(x, scale, bias)
    return ops.cast(y * factor + shift if bias_after_scale else (y + shift) * factor, x.dtype)


@public()
def clip(x: Value, min: Number | None = None, max: Number | None = None) -> Value:
    low, high = (None if bound is None else operand(bound, x.dtype) for bound in (min, max))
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


def _summed(x: Value, dtype: DType) -> Value:
    return ops.cast(x, dtype_of(dtype, x.dtype if is_inexact(x.dtype) else INT64))


def _multiplied(x: Value, dtype: DType) -> Value:
    return ops.cast(x, dtype_of(dtype, INT64 if x.dtype == BOOL else x.dtype))


@public()
def sum_(x: Value, axis: Integers | None = None, dtype: DType = None, keepdim: bool = False) -> Value:
    return ops.reduce_sum(_summed(x, dtype), axes_of(axis, x), keepdim)


@public()
def prod(x: Value, axis: Integers | None = None, keepdim: bool = False, dtype: DType = None) -> Value:
    return ops.reduce("mul", _multiplied(x, dtype), axes_of(axis, x), keepdim)


@composite()
def mean(x: Value, axis: Integers | None = None, keepdim: bool = False) -> Value:
    return ops.mean(floating(x), axes_of(axis, x), keepdim)


@composite()
def var(x: Value, axis: Integers | None = None, unbiased: bool = True, keepdim: bool = False) -> Value:
    ddof = bool(concrete(unbiased, "`unbiased`"))
    return in_float32(lambda x: ops.moments(x, axes_of(axis, x), keepdim, ddof=ddof)[1], x)


composite("std")(lambda x, axis=None, unbiased=True, keepdim=False: ops.sqrt(var(x, axis, unbiased, keepdim)))
public("nansum")(
    lambda x, axis=None, dtype=None, keepdim=False: sum_(ops.replace_nan(operand(x), 0), axis, dtype, keepdim)
)
public("count_nonzero")(lambda x, axis=None, keepdim=False: sum_(ops.cast(x, BOOL), axis, None, keepdim))
public("any")(lambda x, axis=None, keepdim=False: ops.reduce("maximum", ops.cast(x, BOOL), axes_of(axis, x), keepdim))
public("all")(lambda x, axis=None, keepdim=False: ops.reduce("minimum", ops.cast(x, BOOL), axes_of(axis, x), keepdim))


def _define_extreme(name: str, mode: str) -> None:
    def extreme(x: Value, axis: Integers | None = None, keepdim: bool = False) -> Value:
        return ops.extreme(mode, x, axes_of(axis, x), keepdim)

    def position(x: Value, axis: Integer | None = None, keepdim: bool = False, dtype: DType = "int64") -> Value:
        flat, along = (ops.flatten(x), 0) if axis is None or not x.ndim else (x, wrapping.axis_of(axis, x.ndim))
        found = ops.cast(ops.arg_extreme(mode, flat, along), dtype_of(dtype))
        return ops.expand_dims(found, axes_of(axis, x)) if keepdim else found

    public(name, f"a{name}")(extreme)
    public(f"arg{name}")(position)


_define_extreme("max", "maximum")
_define_extreme("min", "minimum")


@composite()
def logsumexp(x: Value, axis: Integers | None = None, keepdim: bool = False) -> Value:
    return in_float32(ops.logsumexp, x, axes_of(axis, operand(x)), keepdim)


def _running(scan: Callable[[Value, int], Value], x: Value, axis: Integer | None) -> Value:
    if axis is None:
        return scan(ops.flatten(x), 0)
    return scan(x, wrapping.axis_of(axis, x.ndim)) if x.ndim else ops.reshape(scan(ops.flatten(x), 0), ())


_sums, _products = functools.partial(ops.scan, "add"), functools.partial(ops.scan, "mul")
public("cumsum")(lambda x, axis=None, dtype=None: _running(_sums, _summed(x, dtype), axis))
public("cumprod")(lambda x, dim=None, dtype=None: _running(_products, _multiplied(x, dtype), dim))


@composite()
def logcumsumexp(x: Value, axis: Integer | None = None, dtype: DType = None) -> Value:
    return in_float32(lambda x: _running(ops.logcumsumexp, x, axis), ops.cast(x, dtype_of(dtype, x.dtype)))


@public()
def diff(x: Value, n: int = 1, axis: int = -1) -> Value:
    return ops.diff(x, n, axis)
