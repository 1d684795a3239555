"""Reductions and scans."""

import functools
from collections.abc import Callable

from to_static.ir import BOOL, INT64, Value, is_inexact, ops
from to_static.numpy_api.arguments.conversion import concrete
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import spellings, wrapping
from to_static.tensor.kinds import Integer, Integers, Number
from to_static.tensor.wrapping import axes_of, composite, dtype_of, floating, in_float32, operand, promoted, public


def _summed(x: Value, dtype: DType) -> Value:
    return ops.cast(x, dtype_of(dtype, x.dtype if is_inexact(x.dtype) else INT64))


def _multiplied(x: Value, dtype: DType) -> Value:
    return ops.cast(x, dtype_of(dtype, INT64 if x.dtype == BOOL else x.dtype))


def _keepdim_third(arguments: spellings.Arguments, keywords: spellings.Keywords) -> spellings.Arguments:
    """`sum(x, dim, keepdim)`."""
    if len(arguments) == 3 and isinstance(arguments[2], bool):
        keywords["keepdim"] = arguments[2]
        return arguments[:2]
    return arguments


@public(respell=_keepdim_third)
def sum_(x: Value, axis: Integers | None = None, dtype: DType = None, keepdim: bool = False) -> Value:
    return ops.reduce_sum(_summed(x, dtype), axes_of(axis, x), keepdim)


@public()
def prod(x: Value, axis: Integers | None = None, keepdim: bool = False, dtype: DType = None) -> Value:
    return ops.reduce("mul", _multiplied(x, dtype), axes_of(axis, x), keepdim)


@composite()
def mean(x: Value, axis: Integers | None = None, keepdim: bool = False, *, dtype: DType = None) -> Value:
    """That of integers is an integer, rounded toward zero."""
    x = operand(x, None if dtype is None else dtype_of(dtype))
    if x.dtype.kind not in "iu":
        return ops.mean(floating(x), axes_of(axis, x), keepdim)
    wide, axes = ops.cast(x, INT64), axes_of(axis, x)
    total, count = ops.reduce_sum(wide, axes, keepdim), ops.maximum(ops.count_along(wide, axes), 1)
    return ops.cast(ops.sign(total) * (ops.abs(total) // count), x.dtype)


@composite()
def var(
    x: Value,
    axis: Integers | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> Value:
    if unbiased is not None and correction != 1:
        raise ValueError("give only one of unbiased and correction")
    lost = concrete(correction if unbiased is None else int(bool(concrete(unbiased, "`unbiased`"))), "`correction`")
    ddof = bool(lost) if lost in (0, 1) else operand(float(lost))
    return in_float32(lambda x: ops.moments(x, axes_of(axis, x), keepdim, ddof=ddof)[1], x)


@composite()
def std(
    x: Value,
    axis: Integers | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> Value:
    return ops.sqrt(var(x, axis, unbiased, keepdim, correction=correction))


public("nanmean")(lambda x, axis=None, keepdim=False: ops.mean(floating(x), axes_of(axis, x), keepdim, ~ops.isnan(x)))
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


def _define_running(name: str, mode: str) -> None:
    @public(name)
    def running(x: Value, axis: Integer | None = None, dtype: DType = "int64") -> tuple[Value, Value]:
        x, along = (ops.flatten(x), 0) if axis is None else (x, wrapping.axis_of(axis, x.ndim))
        found = ops.running_extreme(mode, ops.move_axis(x, along, -1) if x.ndim else ops.flatten(x))
        best, places = (ops.reshape(ops.move_axis(part, -1, along), ops.shape(x)) for part in found)
        return best, ops.cast(places, dtype_of(dtype))


_define_running("cummax", "maximum")
_define_running("cummin", "minimum")


@public()
def diff(x: Value, n: int = 1, axis: int = -1, prepend: Value | None = None, append: Value | None = None) -> Value:
    return ops.diff(ops.concat(promoted(*(part for part in (prepend, x, append) if part is not None)), axis), n, axis)


def _trapezoids(y: Value, x: Value | None, dx: Number | None, axis: int) -> Value:
    if x is not None and dx is not None:
        raise ValueError("give only one of x and dx")
    y = ops.move_axis(floating(y), along := wrapping.axis_of(axis, y.ndim), -1)
    if x is None:
        return ops.trapezoids(y, operand(1.0 if dx is None else dx, y.dtype))
    return ops.trapezoids(y, ops.diff(operand(x if x.ndim == 1 else ops.move_axis(x, along, -1), y.dtype), 1, -1))


public("trapezoid")(lambda y, x=None, dx=None, axis=-1: ops.reduce_sum(_trapezoids(y, x, dx, axis), [-1]))
public("cumulative_trapezoid")(
    lambda y, x=None, dx=None, axis=-1: ops.move_axis(_sums(_trapezoids(y, x, dx, axis), -1), -1, axis)
)


@public()
def reduce_as(x: Value, target: Value) -> Value:
    """The sum over the axes along which `target` would be broadcast."""
    sizes = [*[1] * (x.ndim - target.ndim), *(static(n, "which axes are summed") for n in ops.shape(target))]
    total = ops.reduce_sum(_summed(x, None), [k for k, size in enumerate(sizes) if size == 1], True)
    return ops.reshape(ops.require_shape(total, sizes, "the target does not broadcast to x"), ops.shape(target))
