"""Differences, interpolation, statistics and rounding."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Copy, Number, Operand, Shape
from to_static.numpy_api.arguments.promotion import inexact
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, new_shape
from to_static.numpy_api.functions.creation import array, copy_mode
from to_static.numpy_api.functions.manipulation import moveaxis
from to_static.numpy_api.functions.registry import implements, require
from to_static.tracing import is_number, scalar, weakness
from to_static.values import StagedArray, array_or_scalar, new_array, read_only
from to_static.values.arrays import views


@implements("round", "around")
def round_(a: Operand, decimals: int = 0) -> Array:
    x, decimals = value_of(a), concrete(decimals, "the number of decimals")
    if x.dtype.kind in "iu" and decimals >= 0:
        return array_or_scalar(x)
    require(x.dtype.kind in "fc")
    return array_or_scalar(ops.rounded(x, decimals))


implements("fix")(lambda x: np.trunc(as_array(x)))
implements("isposinf")(lambda x: as_array(x) == np.inf)
implements("isneginf")(lambda x: as_array(x) == -np.inf)


def _define_part(name: str) -> None:
    def part(val: Operand) -> Array:
        if is_number(val):
            x = value_of(val)
            if x.dtype.kind == "c":
                return scalar(ops.elementwise(name, x), weakness(val))
            x = ops.cast(x, INT64) if x.dtype.kind == "b" and weakness(val) is True else x
            return scalar(x if name == "real" else ops.zeros_like(x), weakness(val))
        a = as_array(val)
        if a.dtype.kind == "c":
            return a.with_step(views.part(a.sizes, name))
        if name == "real":
            return a
        zeros = new_array(ops.zeros_like(a.value), a.is_ordered)
        return zeros.with_step(views.fixed(a.sizes, lambda x: x, read_only))

    implements(name)(part)


_define_part("real")
_define_part("imag")


@implements("real_if_close")
def real_if_close(a: Operand, tol: Number = 100) -> StagedArray:
    require((a := as_array(a)).dtype.kind != "c")
    return a


@implements("angle")
def angle(z: Operand, deg: bool = False) -> Array:
    z = as_array(z)
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return np.degrees(radians) if deg else radians


@implements("sinc")
def sinc(x: Operand) -> Array:
    return array_or_scalar(ops.sinc(inexact(value_of(x))))


@implements("nan_to_num")
def nan_to_num(
    x: Operand, copy: Copy = True, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Array:
    if not copy_mode(copy):
        target = array(x, copy=copy)
        if target.dtype.kind in "fc":
            target.assign(value_of(nan_to_num(target, True, nan, posinf, neginf)))
        return target if target.sizes else target[()]
    value = value_of(x)
    if value.dtype.kind in "fc":
        dtype = np.finfo(value.dtype).dtype
        ends = [None if fill is None else value_of(fill, dtype) for fill in (posinf, neginf)]
        value = ops.nan_to_num(value, value_of(nan, dtype), *ends)
    return array_or_scalar(value)


@implements("diff")
def diff(
    a: Operand, n: int = 1, axis: int = -1, prepend: Operand | None = None, append: Operand | None = None
) -> StagedArray:
    a = as_array(a)
    if concrete(n) == 0:
        return a
    require(a.sizes and n > 0)
    axis = axis_of(axis, len(a.sizes))
    edge = [*a.shape[:axis], 1, *a.shape[axis + 1 :]]
    ends = [[] if x is None else [x if rank_of(x) else np.broadcast_to(as_array(x), edge)] for x in (prepend, append)]
    return new_array(ops.diff(value_of(np.concatenate([*ends[0], a, *ends[1]], axis)), n, axis))


implements("ediff1d")(lambda ary: diff(np.ravel(as_array(ary))))


@implements("gradient")
def gradient(f: Operand, *spacings: Number, axis: Axes = None) -> Array | tuple[Array, ...]:
    require(value_of(f).dtype.kind != "b")
    f = new_array(inexact(value_of(f)))
    axes, results = axes_of(axis, len(f.sizes)), []
    require(not any(map(rank_of, spacings)) and len(spacings) in (0, 1, len(axes)))
    for along, h in zip(axes, spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)):
        ops.check(f.sizes[along] > 1, ValueError, "Shape of array too small to calculate a numerical gradient")
        g = moveaxis(f, along, 0)
        slopes = np.concatenate([(g[1:2] - g[:1]) / h, (g[2:] - g[:-2]) / (2 * h), (g[-1:] - g[-2:-1]) / h])
        results.append(np.moveaxis(slopes, 0, along).astype(f.dtype))
    return results[0] if len(results) == 1 else tuple(results)


@implements("trapezoid")
def trapezoid(y: Any, x: Operand | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    y = moveaxis(y, axis, -1)
    if x is not None:
        dx = diff(x if rank_of(x) == 1 else moveaxis(x, axis, -1))
    return np.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, axis=-1)


@implements("interp")
def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: Number | None = None,
) -> Array:
    require(rank_of(xp) == rank_of(fp) == 1)
    if value_of(fp).dtype.kind == "c":
        given = [None if item is None else value_of(item, np.complex128) for item in (fp, left, right)]
        sides = ([None if z is None else part(z) for z in given] for part in (ops.real, ops.imag))
        parts = (value_of(interp(x, xp, each[0], each[1], each[2], period)) for each in sides)  # type: ignore[arg-type]
        return array_or_scalar(ops.elementwise("complex", *parts))
    at, knots, heights = [value_of(item, FLOAT64) for item in (x, xp, fp)]
    count = ops.dim(knots, 0)
    ops.check(count > 0, ValueError, "array of sample points is empty")
    ops.check(ops.same(count, ops.dim(heights, 0)), ValueError, "fp and xp are not of the same length.")
    if period is not None:
        length = ops.abs(value_of(period, FLOAT64))
        ops.check(ops.ne(length, 0), ValueError, "period must be a non-zero value")
        # In order, with the last knot again before the first, and the first after the last.
        order = ops.pad(ops.argsort(knots % length, 0, stable=False), 0, 1, 1, "wrap", [])
        turns = ops.cast((ops.iota(count + 2) - 1) // count, FLOAT64)
        at, heights, left, right = at % length, ops.take(heights, order, 0), None, None
        knots = ops.take(knots % length, order, 0) + ops.reshape(turns, ops.shape(order)) * length
    ends = [None if end is None else value_of(end, FLOAT64) for end in (left, right)]
    return array_or_scalar(ops.interpolate(at, knots, heights, *ends))


@implements("cov")
def cov(
    m: Operand, y: Operand | None = None, rowvar: bool = True, bias: bool = False, ddof: float | None = None
) -> Any:
    sets = [as_array(item) for item in (m, y) if item is not None]
    require(all(len(item.sizes) <= 2 and 0 not in item.sizes for item in sets))
    if ddof is not None:
        ops.check(value_of(ddof % 1 == 0), ValueError, "ddof must be integer")
    x = np.concatenate([np.atleast_2d(item if rowvar or len(item.sizes) < 2 else item.T) for item in sets])
    x = x.astype(np.result_type(x.dtype, np.float64))
    freedom = np.maximum(x.shape[1] - (int(not bias) if ddof is None else np.float64(ddof)), 0.0)
    return np.squeeze(new_array(ops.covariance(value_of(x), value_of(freedom, x.dtype))))


@implements("corrcoef")
def corrcoef(x: Operand, y: Operand | None = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if not c.sizes:
        return c / c
    require(c.dtype.kind == "f")
    return new_array(ops.correlation_coefficients(c.value))


@implements("lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Operand, window_shape: Shape, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> StagedArray:
    x, widths = as_array(x), new_shape(window_shape)
    rank = len(x.sizes)
    axes = range(rank) if axis is None else normalize_axis_tuple(concrete(axis), rank, allow_duplicate=True)
    if len(widths) != len(axes):
        raise ValueError(f"Must provide matching length window_shape and axis; got {len(widths)} and {len(axes)}")
    sizes = [*x.sizes, *widths]
    for along, width in zip(axes, widths):
        ops.check(sizes[along] >= width, ValueError, "window shape cannot be larger than input array shape")
        sizes[along] = ops.settled(sizes[along] - width + 1)

    def read(value: Value) -> Value:
        indices = [ops.positions(sizes, k) for k in range(rank)]
        for k, along in enumerate(axes, rank):
            indices[along] = indices[along] + ops.positions(sizes, k)
        return ops.gather(value, indices) if rank else value

    def remake(real: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(real, widths, tuple(axes), writeable=bool(writeable))  # type: ignore[call-overload]

    if writeable:
        return x.maybe_view(read(x.value), remake, widths)
    return x.with_step(views.fixed(sizes, read, remake, widths))
