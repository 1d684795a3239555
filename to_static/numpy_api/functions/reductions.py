"""Reductions and scans, and the ufunc methods that do the same."""

import functools

import numpy as np

from to_static.ir import BOOL, FLOAT64, INT64, ConversionError, Value, ops
from to_static.ir.primitives.reductions import neutral_element
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import UNSET, Array, Axes, Axis, DType, Number, Operand
from to_static.numpy_api.arguments.layout import is_ordered
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, with_axis
from to_static.numpy_api.functions.indexing import selected, stored_value
from to_static.numpy_api.functions.registry import as_numpy_does, implements, require
from to_static.numpy_api.functions.ufuncs import METHODS, compute, mask_of, overridden
from to_static.tracing import Function, is_number, scalar
from to_static.values import StagedArray, array_or_scalar, new_array

_MODES = {np.add: "add", np.multiply: "mul", np.maximum: "maximum", np.minimum: "minimum"}
_LOGICAL = {np.logical_or: "maximum", np.logical_and: "minimum"}
_SKIPPING_NAN = {np.fmax: (np.maximum, -np.inf), np.fmin: (np.minimum, np.inf)}


def _accumulated(ufunc: np.ufunc, a: Operand, dtype: DType) -> tuple[Value, str]:
    require(ufunc in _MODES or ufunc in _LOGICAL)
    if ufunc in _LOGICAL:
        require(dtype is None or np.dtype(dtype) == BOOL)
        return value_of(a, BOOL), _LOGICAL[ufunc]
    x = value_of(a)
    if dtype is None and ufunc in (np.add, np.multiply) and x.dtype.kind in "biu":
        dtype = np.uint64 if x.dtype.kind == "u" else INT64
    require(dtype is None or np.dtype(dtype) != BOOL)
    return ops.cast(x, dtype or x.dtype), _MODES[ufunc]  # type: ignore[index]


def reduce(
    ufunc: np.ufunc,
    a: Operand,
    /,
    axis: Axes = 0,
    dtype: DType = None,
    *,
    keepdims: bool = False,
    initial: Operand = UNSET,
    where: Operand = True,
) -> Array:
    x, mode = _accumulated(ufunc, a, dtype)
    axes = axes_of(axis if x.ndim or axis not in (0, -1) else None, x.ndim)
    needs_element = initial is None or (ufunc in (np.maximum, np.minimum) and initial is UNSET)
    if where is not True:
        if needs_element:
            raise ValueError(f"`{ufunc.__name__}` has no identity, so to use a where mask one has to specify 'initial'")
        x = ops.where(ops.broadcast_to(mask_of(where), ops.shape(x)), x, neutral_element(mode, x.dtype))
    result = (ops.extreme if needs_element else ops.reduce)(mode, x, axes, concrete(keepdims))
    if initial is not UNSET and initial is not None:
        require(is_number(initial) or not rank_of(initial))
        result = ops.elementwise(mode, stored_value(initial, x.dtype, x.dtype.kind == "i"), result)
    return array_or_scalar(result, is_ordered(a))


def accumulate(ufunc: np.ufunc, a: Operand, /, axis: Axes = 0, dtype: DType = None) -> StagedArray:
    if ufunc in _SKIPPING_NAN and (x := value_of(a, dtype)).dtype.kind in "iuf":
        plain, least = _SKIPPING_NAN[ufunc]
        running = accumulate(
            plain, new_array(ops.where(ops.isnan(x), least, x) if x.dtype.kind == "f" else x), axis
        ).value
        is_begun = accumulate(np.logical_or, new_array(ops.eq(x, x)), axis).value
        return new_array(ops.where(is_begun, running, x), is_ordered(a))
    x, mode = _accumulated(ufunc, a, dtype)
    if len(axes := axes_of(axis, x.ndim)) != 1:
        raise ValueError("accumulate does not allow multiple axes")
    return new_array(ops.scan(mode, x, axes[0]), is_ordered(a))


def at(ufunc: np.ufunc, a: StagedArray, indices: object, b: Operand, /) -> None:
    require((ufunc in _MODES or ufunc is np.subtract) and isinstance(a, StagedArray))
    view, selection = selected(a, indices)
    b = new_array(common(a, b)[1]) if versions.AT_HAS_WEAK_NUMBERS and is_number(b) else as_array(b)
    if not selection.arrays:
        view.assign(ops.broadcast_to(ops.cast(compute(ufunc, [view, b]), a.dtype), view.sizes))
        return
    wide = np.result_type(a.dtype, b.dtype)
    require(a.dtype != BOOL and (np.can_cast(wide, a.dtype, "same_kind") or wide.kind in "iu"))
    mode, value = _MODES.get(ufunc, "add"), b.value  # type: ignore[call-overload]
    # A sum or a product wraps around alike in any width, but an extreme does not.
    if wide.kind in "iu" and wide != a.dtype and mode in ("maximum", "minimum"):
        limits = np.iinfo(a.dtype)
        fits = ops.reduce("minimum", (ops.cast(value, wide) >= limits.min) & (ops.cast(value, wide) <= limits.max))
        ops.check(fits, _does_not_fit, "")
    value = ops.cast(value, a.dtype)
    view.assign(selection.scatter(view.value, -value if ufunc is np.subtract else value, mode))


def _does_not_fit(_: str) -> ConversionError:
    return ConversionError("a value given to `.at` does not fit the array's dtype", "Use an array of a wider dtype.")


def _as_method(name: str, implementation: Function) -> Function:
    def call(ufunc: np.ufunc, /, *arguments: object, **keywords: object) -> Array:
        if (result := overridden(ufunc, name, arguments, keywords)) is not NotImplemented:
            return result
        checked = as_numpy_does(getattr(ufunc, name), functools.partial(implementation, ufunc), name)
        return checked(*arguments, **keywords)

    return call


METHODS.update({method.__name__: _as_method(method.__name__, method) for method in (reduce, accumulate, at)})


def _without_nan(a: Operand, fill: float) -> StagedArray:
    return new_array(ops.replace_nan(value_of(a), fill))


def _define_total(name: str, ufunc: np.ufunc) -> None:
    def total(
        a: Operand,
        axis: Axes = None,
        dtype: DType = None,
        *,
        keepdims: bool = False,
        initial: Operand = UNSET,
        where: Operand = True,
    ) -> Array:
        return reduce(ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)

    def running(a: Operand, axis: Axis = None, dtype: DType = None) -> StagedArray:
        a = np.ravel(as_array(a)) if axis is None or not rank_of(a) else a
        return accumulate(ufunc, a, 0 if axis is None else axis, dtype)

    def cumulative(x: Operand, /, *, axis: Axis = None, dtype: DType = None) -> StagedArray:
        if axis is None and rank_of(x) > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        return running(x, axis, dtype)

    implements(name)(total)
    implements(f"cum{name}")(running)
    implements(f"cumulative_{name}")(cumulative)
    implements(f"nan{name}")(
        lambda a, axis=None, *, keepdims=False: total(_without_nan(a, ufunc.identity), axis, keepdims=keepdims)
    )
    implements(f"nancum{name}")(lambda a, axis=None: running(_without_nan(a, ufunc.identity), axis))


def _define_extreme(name: str, ufunc: np.ufunc, worst: float) -> None:
    def extreme(
        a: Operand, axis: Axes = None, *, keepdims: bool = False, initial: Operand = UNSET, where: Operand = True
    ) -> Array:
        return reduce(ufunc, a, axis, keepdims=keepdims, initial=initial, where=where)

    def position(a: Operand, axis: Axis = None, *, keepdims: bool = False) -> Array:
        result = ops.arg_extreme(ufunc.__name__, *with_axis(x := value_of(a), axis))
        return array_or_scalar(ops.expand_dims(result, axes_of(axis, x.ndim)) if keepdims else result)

    def ignoring_nan(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
        result = extreme(_without_nan(a, worst), axis, keepdims=keepdims)
        if value_of(result).dtype.kind != "f":
            return result
        only_nan = value_of(reduce(np.logical_and, np.isnan(as_array(a)), axis, keepdims=keepdims))
        return array_or_scalar(ops.where(only_nan, np.nan, value_of(result)))

    def position_ignoring_nan(a: Operand, axis: Axis = None) -> Array:
        ops.check(~value_of(np.any(np.isnan(as_array(a)).all(axis))), ValueError, "All-NaN slice encountered")
        return position(_without_nan(a, worst), axis)

    implements(name, f"a{name}")(extreme)
    implements(f"arg{name}")(position)
    implements(f"nan{name}")(ignoring_nan)
    implements(f"nanarg{name}")(position_ignoring_nan)


def _logical(ufunc: np.ufunc) -> Function:
    return lambda a, axis=None, *, keepdims=False, where=True: reduce(ufunc, a, axis, keepdims=keepdims, where=where)


_define_total("sum", np.add)
_define_total("prod", np.multiply)
_define_extreme("max", np.maximum, -np.inf)
_define_extreme("min", np.minimum, np.inf)
implements("any")(_logical(np.logical_or))
implements("all")(_logical(np.logical_and))


@implements("ptp")
def ptp(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.max(as_array(a), axis, keepdims=keepdims) - np.min(as_array(a), axis, keepdims=keepdims)


@implements("count_nonzero")
def count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    x = ops.cast(value_of(a, BOOL), INT64)
    result = ops.reduce_sum(x, axes_of(axis, x.ndim), keepdims)
    is_python_int = axis is None and type(np.count_nonzero(1)) is int
    return new_array(result) if result.ndim else scalar(result, is_python_int)


def _sample(a: Operand, axis: Axes, dtype: DType, where: Operand) -> tuple[Value, tuple[int, ...], Value | None]:
    """The values, the axes to average over, and which values count."""
    x = inexact(value_of(a, dtype))
    require(dtype is None or np.dtype(dtype).kind in ("c" if value_of(a).dtype.kind == "c" else "f"))
    return x, axes_of(axis, x.ndim), None if where is True else ops.broadcast_to(mask_of(where), ops.shape(x))


@implements("mean")
def mean(a: Operand, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False, where: Operand = True) -> Array:
    x, axes, mask = _sample(a, axis, dtype, where)
    return array_or_scalar(ops.mean(x, axes, keepdims, mask), is_ordered(a))


@implements("var")
def var(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: Number = 0,
    keepdims: bool = False,
    where: Operand = True,
) -> Array:
    require(dtype is None or np.dtype(dtype).kind == "f")
    x, axes, mask = _sample(a, axis, dtype, where)
    return array_or_scalar(ops.moments(x, axes, keepdims, mask, value_of(ddof, FLOAT64))[1], is_ordered(a))


@implements("std")
def std(
    a: Operand,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: Number = 0,
    keepdims: bool = False,
    where: Operand = True,
) -> Array:
    variance = value_of(var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))
    # It is a length, so its slope at zero is zero. For a single value that is the true one.
    return array_or_scalar(ops.length_from(variance))


def _present(a: Operand) -> Array:
    return ~np.isnan(as_array(a))


implements("nanmean")(lambda a, axis=None, *, keepdims=False: mean(a, axis, keepdims=keepdims, where=_present(a)))
implements("nanvar")(
    lambda a, axis=None, *, ddof=0, keepdims=False: var(a, axis, ddof=ddof, keepdims=keepdims, where=_present(a))
)
implements("nanstd")(
    lambda a, axis=None, *, ddof=0, keepdims=False: std(a, axis, ddof=ddof, keepdims=keepdims, where=_present(a))
)


@implements("average")
def average(a: Operand, axis: Axes = None, weights: Operand | None = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        # NumPy divides by the size of the result, to get the sum of the weights.
        ops.check(ops.product(ops.shape(value_of(result))) > 0, ZeroDivisionError, "division by zero")
        return result
    a, weights = as_array(a), as_array(weights)
    if rank_of(weights) != rank_of(a):
        require(rank_of(weights) == 1 and isinstance(axis, int))
        message = "Shape of weights must be consistent with shape of a along specified axis."
        ops.check(ops.same(weights.sizes[0], a.sizes[axis_of(axis, rank_of(a))]), ValueError, message)
        weights = np.expand_dims(weights, tuple(k for k in range(rank_of(a)) if k != axis_of(axis, rank_of(a))))
    else:
        for own, other in zip(weights.sizes, a.sizes):
            error = TypeError if axis is None else ValueError
            ops.check(ops.same(own, other), error, "The shapes of a and weights differ.")
    dtype = np.result_type(a.dtype, weights.dtype, *["f8"] * (a.dtype.kind in "biu"))
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    ops.check(value_of(np.all(total != 0)), ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
