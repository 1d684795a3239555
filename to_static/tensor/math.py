"""Elementwise functions, comparisons, reductions and scans."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Value, ops
from to_static.ir.types import BOOL, INT64, is_inexact
from to_static.numpy_api.ufuncs import UFUNCS
from to_static.tensor.wrapping import (
    axes_of,
    axis_of,
    dtype_of,
    floating,
    in_float32,
    operand,
    promoted,
    public,
)


def _unary(name: str, function: Callable[[Value], Value], prepare: Callable[[Any], Value] = floating) -> None:
    public(name)(lambda x: function(prepare(x)))


def _binary(name: str, function: Callable[[Value, Value], Value], prepare: Callable[[Any], Value] = operand) -> None:
    public(name)(lambda x, y: function(*map(prepare, promoted(x, y))))


for _name in (
    "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfinv".split()
):
    _unary(_name, functools.partial(ops.elementwise, _name))
for _name in "floor ceil trunc sign square isnan isinf isfinite logical_not".split():
    _unary(_name, UFUNCS[_name], operand)
for _name in "add subtract multiply maximum minimum fmax fmin floor_divide remainder equal not_equal".split():
    _binary(_name, UFUNCS[_name])
for _name in "and or xor".split():
    _binary(f"logical_{_name}", UFUNCS[f"logical_{_name}"])
    _binary(f"bitwise_{_name}", UFUNCS[f"bitwise_{_name}"])
for _name, _numpy_name in {
    **{
        "less_than": "less",
        "less_equal": "less_equal",
        "greater_than": "greater",
        "greater_equal": "greater_equal",
    },
    **{
        "pow": "power",
        "mod": "remainder",
        "bitwise_left_shift": "left_shift",
        "bitwise_right_shift": "right_shift",
    },
}.items():
    _binary(_name, UFUNCS[_numpy_name])
for _name, _numpy_name in {
    "divide": "divide",
    "atan2": "arctan2",
    "hypot": "hypot",
    "logaddexp": "logaddexp",
}.items():
    _binary(_name, UFUNCS[_numpy_name], floating)
for _name, _numpy_name in {
    "abs": "absolute",
    "neg": "negative",
    "bitwise_not": "invert",
    "conj": "conjugate",
}.items():
    _unary(_name, UFUNCS[_numpy_name], operand)
_unary("round", UFUNCS["rint"], operand)
_unary("real", ops.real, operand)
_unary("imag", lambda x: ops.elementwise("imag", x))
_unary("rsqrt", lambda x: 1 / ops.sqrt(x))
_unary("reciprocal", lambda x: 1 / x)
_unary("lgamma", lambda x: ops.elementwise("gammaln", x))
_unary("digamma", lambda x: ops.elementwise("polygamma", x, order=0))
public("sigmoid", composite=True)(lambda x: in_float32(ops.sigmoid, x))
public("cast", "astype")(lambda x, dtype: ops.cast(x, dtype_of(dtype)))
public("add_n")(lambda inputs: functools.reduce(ops.add, promoted(*inputs)))
public("lerp")(lambda x, y, weight: x + operand(weight, x.dtype) * (y - x))


@public()
def scale(x: Value, scale: Any = 1.0, bias: Any = 0.0, bias_after_scale: bool = True) -> Value:
    y, factor, shift = promoted(x, scale, bias)
    return ops.cast(y * factor + shift if bias_after_scale else (y + shift) * factor, x.dtype)


@public()
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    if min is not None:
        x = ops.where(x < (low := operand(min, x.dtype)), low, x)
    return x if max is None else ops.where(x > (high := operand(max, x.dtype)), high, x)


@public()
def nan_to_num(x: Value, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    largest = float(np.finfo(x.dtype).max)
    finite = ops.where(ops.eq(x, np.inf), largest if posinf is None else posinf, ops.where(ops.isnan(x), nan, x))
    return ops.where(ops.eq(x, -np.inf), -largest if neginf is None else neginf, finite)


@public()
def isclose(x: Value, y: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    x, y = map(floating, promoted(x, y))
    close = ops.eq(x, y) | ((ops.abs(x - y) <= atol + rtol * ops.abs(y)) & (ops.abs(y) < np.inf))
    return close | (ops.isnan(x) & ops.isnan(y)) if equal_nan else close


public("allclose")(
    lambda x, y, rtol=1e-5, atol=1e-8, equal_nan=False: ops.reduce("minimum", isclose(x, y, rtol, atol, equal_nan))
)


@public()
def equal_all(x: Value, y: Value) -> Value:
    x, y = promoted(x, y)
    fits = functools.reduce(
        lambda fits, pair: ops.same(*pair) & fits, zip(ops.shape(x), ops.shape(y)), x.ndim == y.ndim
    )
    return ops.cond(
        fits,
        lambda: [ops.reduce("minimum", ops.eq(x, ops.reshape(y, ops.shape(x))))],
        lambda: [ops.as_value(False)],
    )[0]


def _summed(x: Value, dtype: Any) -> Value:
    return ops.cast(x, dtype_of(dtype, x.dtype if is_inexact(x.dtype) else INT64))


@public()
def sum_(x: Value, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Value:
    return ops.reduce_sum(_summed(x, dtype), axes_of(axis, x), keepdim)


@public()
def prod(x: Value, axis: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return ops.reduce(
        "mul", ops.cast(x, dtype_of(dtype, INT64 if x.dtype == BOOL else x.dtype)), axes_of(axis, x), keepdim
    )


@public(composite=True)
def mean(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    return ops.mean(floating(x), axes_of(axis, x), keepdim)


@public(composite=True)
def var(x: Value, axis: Any = None, unbiased: bool = True, keepdim: bool = False) -> Value:
    def compute(x: Value) -> Value:
        centred = x - ops.mean(x, axes := axes_of(axis, x), keepdims=True)
        return ops.reduce_sum(centred * centred, axes, keepdim) / (ops.count_along(x, axes) - int(unbiased))

    return in_float32(compute, x)


public("std", composite=True)(
    lambda x, axis=None, unbiased=True, keepdim=False: ops.sqrt(var(x, axis, unbiased, keepdim))
)
public("nansum")(
    lambda x, axis=None, dtype=None, keepdim=False: sum_(ops.where(ops.isnan(x), 0, x), axis, dtype, keepdim)
)
public("count_nonzero")(lambda x, axis=None, keepdim=False: sum_(ops.cast(x, BOOL), axis, None, keepdim))
public("any")(lambda x, axis=None, keepdim=False: ops.reduce("maximum", ops.cast(x, BOOL), axes_of(axis, x), keepdim))
public("all")(lambda x, axis=None, keepdim=False: ops.reduce("minimum", ops.cast(x, BOOL), axes_of(axis, x), keepdim))


def _define_extreme(name: str, mode: str) -> None:
    def extreme(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
        return ops.extreme(mode, x, axes_of(axis, x), keepdim)

    def position(x: Value, axis: Any = None, keepdim: bool = False, dtype: Any = "int64") -> Value:
        flat, along = (ops.flatten(x), 0) if axis is None or not x.ndim else (x, axis_of(axis, x.ndim))
        found = ops.cast(ops.arg_extreme(mode, flat, along), dtype_of(dtype))
        return ops.expand_dims(found, axes_of(axis, x)) if keepdim else found

    public(name, f"a{name}")(extreme)
    public(f"arg{name}")(position)


_define_extreme("max", "maximum")
_define_extreme("min", "minimum")


def finite_peak(x: Value, axes: list[int]) -> Value:
    peak = ops.stop_gradient(ops.reduce("maximum", x, axes, keepdims=True))
    return ops.where(ops.abs(peak) < np.inf, peak, 0)


@public(composite=True)
def logsumexp(x: Value, axis: Any = None, keepdim: bool = False) -> Value:
    def compute(x: Value) -> Value:
        peak = finite_peak(x, axes := axes_of(axis, x))
        result = ops.log(ops.reduce_sum(ops.exp(x - peak), axes, keepdims=True)) + peak
        return result if keepdim else ops.squeeze(result, axes)

    return in_float32(compute, x)


def _running(mode: str, x: Value, axis: Any) -> Value:
    if axis is None or not x.ndim:
        return ops.reshape(flat := ops.scan(mode, ops.flatten(x), 0), ops.shape(flat) if axis is None else ())
    return ops.scan(mode, x, axis_of(axis, x.ndim))


public("cumsum")(lambda x, axis=None, dtype=None: _running("add", _summed(x, dtype), axis))
public("cumprod")(
    lambda x, dim=None, dtype=None: _running(
        "mul", ops.cast(x, dtype_of(dtype, INT64 if x.dtype == BOOL else x.dtype)), dim
    )
)


@public(composite=True)
def logcumsumexp(x: Value, axis: Any = None, dtype: Any = None) -> Value:
    def compute(x: Value) -> Value:
        along = 0 if axis is None else axis_of(axis, x.ndim)
        rows = ops.flatten(x) if axis is None or not x.ndim else ops.move_axis(x, along, 0)

        def step(i: Value, totals: Value) -> list[Value]:
            return [ops.update(totals, [i + 1], ops.logaddexp(ops.read(totals, [i]), ops.read(totals, [i + 1])))]

        totals = ops.reshape(ops.repeat(ops.dim(rows, 0) - 1, [rows], step)[0], ops.shape(rows))
        return ops.move_axis(totals, 0, along) if x.ndim or axis is None else ops.reshape(totals, ())

    return in_float32(compute, ops.cast(x, dtype_of(dtype, x.dtype)))


@public()
def diff(x: Value, n: int = 1, axis: int = -1) -> Value:
    for _ in range(n):
        shorter = ops.larger(ops.dim(x, axis) - 1, 0)
        x = ops.narrow(x, axis, 1, shorter) - ops.narrow(x, axis, 0, shorter)
    return x


_unary("deg2rad", lambda x: x * (math.pi / 180))
_unary("rad2deg", lambda x: x * (180 / math.pi))
