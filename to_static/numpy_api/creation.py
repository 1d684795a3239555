"""Making arrays, and asking about them."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir import Constant, Value, ops
from to_static.ir.types import BOOL, FLOAT64, INT64
from to_static.numpy_api.conversion import (
    as_array,
    common,
    concrete,
    holds_staged,
    index_of,
    inexact,
    is_ordered,
    new_shape,
    supported_dtype,
    value_of,
    with_emptiness_settled,
)
from to_static.numpy_api.indexing import set_item, stored_value
from to_static.numpy_api.registry import IMPLEMENTATIONS, implements, require
from to_static.numpy_api.ufuncs import store_result
from to_static.tracing import views
from to_static.tracing.standins import (
    StagedArray,
    StagedScalar,
    array_or_scalar,
    is_number,
    new_array,
    scalar,
)


@implements("array")
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Any:
    require(order in ("K", "C", "A", None) and (holds_staged(object) or dtype is not None))
    if not copy and isinstance(object, StagedArray) and (dtype is None or object.dtype == dtype) and not ndmin:
        return object if order != "C" else ascontiguousarray(object)

    def convert(item: Any) -> StagedArray:
        value = value_of(item, dtype)
        value = ops.reshape(value, [*[1] * (ndmin - value.ndim), *ops.shape(value)])
        return new_array(value, order == "C" or is_ordered(item))

    return with_emptiness_settled(convert, object, dtype)


@implements("asarray", "asanyarray")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements("ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.atleast_1d(as_array(a))
    if dtype is not None and a.dtype != dtype:
        return new_array(value_of(a, dtype))
    return a if is_contiguous(a) else a.maybe_view(a.value)


def is_contiguous(a: StagedArray) -> bool:
    known = a.buffer.ordered and (len(a.buffer.shape) > 1 or (a.buffer.is_whole and a.buffer.ref is None))
    return known and views.is_contiguous(a.steps)


@implements("copy")
def copy(a: Any, order: Any = "K") -> Any:
    return new_array(value_of(a), order == "C" or (order != "F" and is_ordered(a)))


@implements("astype")
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    value, dtype = value_of(x), supported_dtype(dtype)
    if not np.can_cast(value.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data from {value.dtype!r} to {dtype!r} according to the rule '{casting}'")
    if not isinstance(x, StagedArray):
        return scalar(ops.cast(value, dtype))
    return x if not copy and x.dtype == dtype else new_array(ops.cast(value, dtype), order != "F" and is_ordered(x))


@implements("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    fill = value_of(fill_value) if dtype is None else stored_value(fill_value, supported_dtype(dtype))
    return new_array(ops.broadcast_to(fill, new_shape(shape)), order == "C")


@implements("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    like = as_array(a)
    fill = (
        value_of(fill_value)
        if np.ndim(fill_value) or isinstance(fill_value, float)
        else stored_value(fill_value, np.dtype(dtype or like.dtype))
    )
    sizes = like.sizes if shape is None else new_shape(shape)
    return new_array(ops.broadcast_to(ops.cast(fill, supported_dtype(dtype or like.dtype)), sizes), like.is_ordered)


def _define_fills(name: str, fill: int) -> None:
    implements(name)(lambda shape, dtype=None, order="C": full(shape, fill, np.dtype(dtype), order))
    implements(f"{name}_like")(lambda a, dtype=None, *, shape=None: full_like(a, fill, dtype, shape=shape))


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_fills(_name, _fill)


@implements("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = [value_of(bound) for bound in (start, stop, step)]
    is_integral = all(bound.dtype.kind in "iu" for bound in bounds)
    require(is_integral or (holds_staged([start, stop, step]) and dtype is None))
    first, last, stride = [ops.cast(bound, INT64 if is_integral else FLOAT64) for bound in bounds]
    ops.check(ops.ne(stride, 0), ZeroDivisionError, "division by zero")
    if is_integral:
        count = -((first - last) // stride) if ops.settled(stride) != 1 else last - first
    else:
        count = ops.cast(ops.elementwise("ceil", (last - first) / stride), INT64)
        stride = (first + stride) - first
    (size,) = new_shape(scalar(ops.maximum(count, 0)))
    return new_array(ops.cast(ops.cast(ops.iota(size), first.dtype) * stride + first, dtype or first.dtype))


@implements("linspace")
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    require(holds_staged([start, stop, num]) and (dtype is None or np.dtype(dtype).kind == "f"))
    count = index_of(num)
    ops.check(count >= 0, ValueError, "Number of samples, {}, must be non-negative.", count)
    first, last = map(inexact, common(start, stop))
    span, intervals = last - first, count - 1 if endpoint else count
    step = span / ops.cast(ops.as_value(ops.larger(intervals, 1)), span.dtype)
    position = ops.reshape(ops.iota(count), [count, *[1] * span.ndim])
    result = ops.cast(position, span.dtype) * step + first
    if endpoint:
        result = ops.where(ops.eq(position, ops.larger(count - 1, 1)), last, result)
    samples = new_array(ops.cast(result, dtype or span.dtype))
    return (samples, array_or_scalar(ops.where(intervals > 0, step, np.nan))) if retstep else samples


@implements("logspace")
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return np.power(base, linspace(start, stop, num, endpoint))


@implements("eye")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = new_shape((N, N if M is None else M))
    return new_array(ops.eye(rows, columns, supported_dtype(dtype), index_of(k)))


@implements("identity")
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=np.dtype(dtype))


def _lower_triangle(sizes: views.Shape, k: ops.Index) -> Value:
    return ops.positions(sizes, 1) <= ops.positions(sizes, 0) + k


@implements("tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return new_array(ops.cast(_lower_triangle(new_shape((N, N if M is None else M)), index_of(k)), dtype))


@implements("tril")
def tril(m: Any, k: Any = 0) -> Any:
    require((x := value_of(m)).ndim > 1)
    return new_array(ops.where(_lower_triangle(ops.shape(x)[-2:], index_of(k)), x, 0))


@implements("triu")
def triu(m: Any, k: Any = 0) -> Any:
    require((x := value_of(m)).ndim > 1)
    return new_array(ops.where(_lower_triangle(ops.shape(x)[-2:], index_of(k) - 1), 0, x))


@implements("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    if np.ndim(a) < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    a, k = np.moveaxis(as_array(a), (axis1, axis2), (0, 1)), index_of(offset)
    count = ops.diagonal_length(a.sizes[0], a.sizes[1], k)
    return a.with_step(views.fixed([*a.sizes[2:], count], lambda x: ops.diagonal(x, k)))


@implements("diag")
def diag(v: Any, k: Any = 0) -> Any:
    if np.ndim(v) == 2:
        return diagonal(v, k)
    if np.ndim(v) != 1:
        raise ValueError("Input must be 1- or 2-d.")
    return new_array(ops.diagonal_matrix(x := value_of(v), index_of(k), ops.full([], 0, x.dtype)))


@implements("diagflat")
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(np.ravel(as_array(v)), k)


@implements("fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    require(np.ndim(a) == 2)
    along = new_array(ops.iota(ops.smaller(*a.sizes)))
    set_item(a, (along, along), val)


@implements("copyto")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    value = common(src, dst)[0] if is_number(src) else value_of(src)
    store_result("copyto", value, dst, where, casting)


@implements("meshgrid")
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> Any:
    vectors = [ops.flatten(value_of(x)) for x in xi]
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    return tuple(map(new_array, ops.grids(vectors, axes, sparse)))


@implements("vander")
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = as_array(x)
    powers = arange(x.shape[0] if N is None else N)
    return np.power(x[:, None], powers if increasing else powers[::-1])


@implements("shape")
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(scalar(size, True) for size in as_array(a).sizes)


@implements("ndim")
def ndim(a: Any) -> int:
    return len(a.sizes) if isinstance(a, StagedArray) else value_of(a).ndim


@implements("size")
def size(a: Any, axis: Any = None) -> Any:
    return scalar(ops.product(as_array(a).sizes), True) if axis is None else shape(a)[axis]


@implements("result_type")
def result_type(*items: Any) -> np.dtype:
    return common(*(Constant(np.zeros(1, x)) if isinstance(x, np.dtype | type | str) else x for x in items))[0].dtype


implements("isscalar")(
    lambda element: isinstance(element, StagedScalar) or (not holds_staged(element) and np.isscalar(concrete(element)))
)
implements("iscomplexobj")(lambda x: value_of(x).dtype.kind == "c")
implements("isrealobj")(lambda x: value_of(x).dtype.kind != "c")


def _define_scalar_type(dtype: np.dtype) -> None:
    def convert(x: Any = 0) -> Any:
        require(holds_staged(x))
        return asarray(x, dtype) if np.ndim(x) else scalar(value_of(x, dtype))

    IMPLEMENTATIONS[dtype.type] = convert


for _dtype in (BOOL, *map(np.dtype, "bhilqBHILQefdFD")):
    _define_scalar_type(_dtype)
