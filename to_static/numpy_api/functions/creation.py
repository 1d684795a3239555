"""Making arrays, and asking about them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.boundary import classes
from to_static.ir import BOOL, FLOAT64, INT64, Constant, Value, ops
from to_static.numpy_api.arguments import conversion, versions
from to_static.numpy_api.arguments.conversion import as_array, holds_staged, index_of, rank_of, unwrapped, value_of
from to_static.numpy_api.arguments.kinds import Array, Casting, Copy, DType, Integer, Number, Operand, Order, Shape
from to_static.numpy_api.arguments.layout import cheap_example, in_order, order_of
from to_static.numpy_api.arguments.promotion import common, inexact, require_cast
from to_static.numpy_api.arguments.shapes import axes_of, new_shape
from to_static.numpy_api.functions.indexing import set_repeating, stored_value
from to_static.numpy_api.functions.registry import IMPLEMENTATIONS, as_numpy_does, implements, require
from to_static.numpy_api.functions.ufuncs import store_result
from to_static.tracing import branch
from to_static.tracing.scalars import ScalarForm, StagedScalar, is_number, number_value, scalar, weakness
from to_static.values import StagedArray, WrappedArray, array_or_scalar, items_of, new_array
from to_static.values.arrays import layouts, views
from to_static.values.arrays.copy_order import as_copied
from to_static.values.containers import lists

_NEEDS_COPY = "Unable to avoid copy while creating an array as requested."


def on_this_device(device: object = None, like: object = None) -> None:
    """NumPy's `device` and `like`, which change nothing for an ndarray."""
    np.empty(0, device=conversion.concrete(device))
    require(like is None or isinstance(like, StagedArray))


def copy_mode(copy: object) -> bool | None:
    """True to copy always, False never, and None if needed."""
    if isinstance(copy, np._CopyMode):
        return {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if isinstance(copy, str):
        raise ValueError("strings are not allowed for 'copy' keyword. Use True/False/None instead.")
    return None if copy is None else bool(copy)


def _lies_in(a: StagedArray, order: str, must_know: bool) -> bool | None:
    """Whether an array is contiguous in that order; None if only the run knows."""
    if order == "K" or ((order != "F" or len(a.sizes) < 2) and layouts.is_contiguous(a)):
        return True
    real = layouts.example(a) if must_know else cheap_example(a)
    return None if real is None else getattr(real.flags, {"C": "c_contiguous", "F": "f_contiguous", "A": "forc"}[order])


def _without_copy(a: StagedArray, order: str, must_know: bool = False) -> StagedArray | None:
    """The array itself if it lies in that order, and None if it must be copied."""
    if (fits := _lies_in(a, order, must_know)) is not None:
        return a if fits else None
    result = a.maybe_view(a.value, lambda real: real.astype(real.dtype, order, copy=False))
    result.buffer.is_fortran = order == "F" and len(a.sizes) > 1
    if order == "C":
        result.buffer.ordered, result.buffer.layout = True, None
    return result


@implements("array")
def array(
    object: Operand,
    dtype: DType = None,
    *,
    copy: Copy = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: object = None,
) -> StagedArray:
    on_this_device(like=like)
    copy, order, ndmin = copy_mode(copy), order_of(order, "K"), operator.index(ndmin)
    require(not (subok and isinstance(object, np.ndarray)))
    if classes.special_method(object, "__array__") is not None:
        object = unwrapped(object)
    require(holds_staged(object) or dtype is not None or conversion.holds_arrays(object))
    if not copy and isinstance(object, StagedArray) and (dtype is None or object.dtype == dtype):
        if (same := _without_copy(object, "K" if order == "A" else order, copy is False)) is not None:
            added = [1] * (ndmin - len(same.sizes))
            return same.with_step(views.reshape([*added, *same.sizes])) if added else same
    if copy is False:
        require(holds_staged(object) and not isinstance(object, WrappedArray))
        raise ValueError(_NEEDS_COPY)

    def convert(item: Operand) -> StagedArray:
        value = value_of(item, dtype)
        value = ops.reshape(value, [*[1] * (ndmin - value.ndim), *ops.shape(value)])
        return in_order(value, order, *[item] * isinstance(item, StagedArray))

    items = items_of(object)
    form = None if items is None else items.element
    if items is None or (isinstance(form, ScalarForm) and (dtype is not None or form.dtype == FLOAT64)):
        return convert(object)
    # `np.array([])` is a float64 vector whatever the list might have held, so that case is its own branch.
    return branch(ops.settled(items.length > 0), lambda: convert(object), lambda: convert([]))


def _define_as_array(name: str, subok: bool) -> Callable[..., StagedArray]:
    @implements(name)
    def convert(
        a: Operand,
        dtype: DType = None,
        order: Order = None,
        *,
        device: object = None,
        copy: Copy = None,
        like: object = None,
    ) -> StagedArray:
        on_this_device(device)
        return array(a, dtype, copy=copy, order=order, subok=subok, like=like)

    return convert


asarray, asanyarray = _define_as_array("asarray", False), _define_as_array("asanyarray", True)
implements("ascontiguousarray")(
    lambda a, dtype=None, *, like=None: array(a, dtype, copy=None, order="C", ndmin=1, like=like)
)
implements("asfortranarray")(
    lambda a, dtype=None, *, like=None: array(a, dtype, copy=None, order="F", ndmin=1, like=like)
)
implements("copy")(lambda a, order="K", subok=False: array(a, order=order, subok=subok))


@implements("asarray_chkfinite")
def asarray_chkfinite(a: Operand, dtype: DType = None, order: Order = None) -> StagedArray:
    result = asarray(a, dtype, order)
    ops.check(value_of(np.isfinite(result).all()), ValueError, "array must not contain infs or NaNs")
    return result


@implements("ndarray.astype", is_listed=False)
def astype(
    x: Operand, dtype: DType, order: Order = "K", casting: Casting = "unsafe", subok: bool = True, copy: Copy = True
) -> Array:
    """The method, which takes more than the function."""
    require(casting != "same_value")
    value, dtype, order = value_of(x), conversion.supported_dtype(dtype), order_of(order, "K")
    require_cast(value.dtype, dtype, casting)
    if not isinstance(x, StagedArray):
        return scalar(ops.cast(value, dtype))
    if not copy and x.dtype == dtype and (same := _without_copy(x, order)) is not None:
        return same
    return in_order(ops.cast(value, dtype), order, x)


@implements("astype")
def _astype(x: Operand, dtype: DType, /, *, copy: Copy = True, device: object = None) -> Array:
    on_this_device(device)
    require(isinstance(x, StagedArray) or (is_number(x) and weakness(x) is False))
    return astype(x, dtype, copy=copy)


def _filled(fill_value: Operand, dtype: np.dtype, sizes: Sequence[ops.Index]) -> Value:
    """As `np.copyto` with unsafe casting: only a Python int must fit."""
    is_int = is_number(fill_value) and (type(fill_value) is int or number_value(fill_value).dtype == INT64)
    fill = stored_value(fill_value, dtype) if is_int else ops.cast(value_of(unwrapped(fill_value)), dtype)
    return ops.broadcast_to(fill, sizes)


@implements("full")
def full(
    shape: Shape,
    fill_value: Operand,
    dtype: DType = None,
    order: Order = "C",
    *,
    device: object = None,
    like: object = None,
) -> StagedArray:
    on_this_device(device, like)
    require((order := order_of(order, "C")) in ("C", "F"))
    dtype = value_of(unwrapped(fill_value)).dtype if dtype is None else conversion.supported_dtype(dtype)
    return in_order(_filled(fill_value, dtype, new_shape(shape)), order)


@implements("full_like")
def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DType = None,
    order: Order = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: object = None,
) -> StagedArray:
    on_this_device(device)
    like = as_array(a)
    sizes = like.sizes if shape is None else new_shape(shape)
    dtype = like.dtype if dtype is None else conversion.supported_dtype(dtype)
    return in_order(_filled(fill_value, dtype, sizes), order_of(order, "K"), like)


def _define_fills(name: str, fill: int) -> None:
    @implements(name)
    def filled(
        shape: Shape, dtype: DType = None, order: Order = "C", *, device: object = None, like: object = None
    ) -> StagedArray:
        return full(shape, fill, np.dtype(dtype), order, device=device, like=like)

    @implements(f"{name}_like")
    def filled_like(
        a: Operand,
        dtype: DType = None,
        order: Order = "K",
        subok: bool = True,
        shape: Shape | None = None,
        *,
        device: object = None,
    ) -> StagedArray:
        return full_like(a, fill, dtype, order, subok, shape, device=device)


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_fills(_name, _fill)


@implements("arange")
def arange(start: Operand, stop: Operand | None = None, step: Number | None = None, dtype: DType = None) -> StagedArray:
    step = 1 if step is None else step
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = [value_of(bound) for bound in (start, stop, step)]
    require(all(not x.ndim and x.dtype.kind != "c" for x in bounds) and (dtype is None or np.dtype(dtype) != BOOL))
    is_integral = np.result_type(INT64, *(bound.dtype for bound in bounds)) == INT64
    require(is_integral or (holds_staged([start, stop, step]) and dtype is None))
    first, last, stride = [ops.cast(bound, INT64 if is_integral else FLOAT64) for bound in bounds]
    # NumPy divides with the operands' own arithmetic, in which only Python's numbers raise.
    are_weak = functools.reduce(operator.and_, (weakness(bound) for bound in (start, stop, step)))
    ops.check(ops.ne(stride, 0) | ~ops.as_value(are_weak), ZeroDivisionError, "division by zero")
    ops.check(ops.ne(stride, 0), ValueError, "Maximum allowed size exceeded")
    count = ops.steps_between(first, last, stride)
    if not is_integral:
        ops.check(ops.eq(count, count), ValueError, "arange: cannot compute length")
        ops.check(ops.abs(count) < 2.0**63, ValueError, "Maximum allowed size exceeded")
        stride = (first + stride) - first
    (size,) = new_shape(scalar(ops.maximum(ops.cast(count, INT64), 0)))
    return new_array(ops.cast(ops.progression(first, stride, size), dtype or first.dtype))


@implements("linspace")
def linspace(
    start: Any, stop: Any, num: Integer = 50, endpoint: bool = True, retstep: bool = False, dtype: DType = None
) -> Any:
    require(holds_staged([start, stop, num]) and (dtype is None or np.dtype(dtype).kind == "f"))
    count = index_of(num)
    ops.check(count >= 0, ValueError, "Number of samples, {}, must be non-negative.", count)
    # A Python int need not fit the other end's dtype.
    first, last = map(inexact, common(*(x * 1.0 if is_number(x) and weakness(x) is True else x for x in (start, stop))))
    points, step = ops.linspace(first, last, count, endpoint)
    samples = new_array(ops.cast(points, dtype or step.dtype))
    return (samples, array_or_scalar(ops.where(count > (1 if endpoint else 0), step, np.nan))) if retstep else samples


@implements("logspace")
def logspace(start: Operand, stop: Operand, num: Integer = 50, endpoint: bool = True, base: Any = 10.0) -> Array:
    return np.power(base, linspace(start, stop, num, endpoint))


@implements("eye")
def eye(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DType = float, order: Order = "C") -> StagedArray:
    require((order := order_of(order, "C")) in ("C", "F"))
    rows, columns = new_shape((N, N if M is None else M))
    return in_order(ops.eye(rows, columns, conversion.supported_dtype(dtype), index_of(k)), order)


implements("identity")(lambda n, dtype=None: eye(n, dtype=np.dtype(dtype)))


@implements("tri")
def tri(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DType = float) -> StagedArray:
    sizes = new_shape([scalar(ops.larger(index_of(size), 0)) for size in (N, N if M is None else M)])
    return new_array(ops.cast(ops.lower_triangle(sizes, index_of(k)), conversion.supported_dtype(dtype)))


def _triangle(keep: Callable[[Value, ops.Index], Value], m: Operand, k: Integer) -> StagedArray:
    require((x := value_of(m)).ndim > 1)
    return new_array(keep(x, index_of(k)))


implements("tril")(lambda m, k=0: _triangle(ops.tril, m, k))
implements("triu")(lambda m, k=0: _triangle(ops.triu, m, k))


@implements("diagonal")
def diagonal(a: Operand, offset: Integer = 0, axis1: int = 0, axis2: int = 1) -> StagedArray:
    if rank_of(a) < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    given: Any = as_array(a)
    front, k = np.moveaxis(given, (axis1, axis2), (0, 1)), index_of(offset)
    count = ops.diagonal_length(front.sizes[0], front.sizes[1], k)
    return front.with_step(views.fixed([*front.sizes[2:], count], lambda x: ops.diagonal(x, k), np.diagonal, k))


implements("linalg.diagonal")(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))


@implements("diag")
def diag(v: Operand, k: Integer = 0) -> StagedArray:
    if rank_of(v) == 2:
        return diagonal(v, k)
    if rank_of(v) != 1:
        raise ValueError("Input must be 1- or 2-d.")
    return new_array(ops.diagonal_matrix(x := value_of(v), index_of(k), ops.full([], 0, x.dtype)))


implements("diagflat")(lambda v, k=0: diag(np.ravel(as_array(v)), k))


@implements("fill_diagonal")
def fill_diagonal(a: StagedArray, val: Operand, wrap: bool = False) -> None:
    require(isinstance(a, StagedArray) and len(a.sizes) > 1)
    rows, columns, *rest = a.sizes
    for size in [columns, *rest] if rest else ():
        ops.check(ops.same(size, rows), ValueError, "All dimensions of input must be of equal length")
    if wrap and not rest:
        flat = ops.iota((rows * columns + columns) // (columns + 1)) * (columns + 1)
        indices = [flat // ops.larger(columns, 1), flat % ops.larger(columns, 1)]
    else:
        indices = [ops.iota(ops.smaller(rows, columns))] * len(a.sizes)
    set_repeating(a, indices, val)


@implements("copyto")
def copyto(dst: StagedArray, src: Operand, casting: Casting = "same_kind", where: Operand = True) -> None:
    require(isinstance(dst, StagedArray))
    value = as_copied(dst, src) if isinstance(src, StagedArray) and where is True else value_of(unwrapped(src))
    if is_number(src) and weakness(src) is not False and (promoted := common(src, dst)[0]).dtype == dst.dtype:
        value = promoted
    extra = ops.shape(value)[: max(value.ndim - len(dst.sizes), 0)]
    value = ops.broadcast_to(value, ops.shape(value)[len(extra) :])
    store_result("copyto", value, dst, where, casting, broadcasts=True)


@implements("meshgrid")
def meshgrid(*xi: Operand, copy: Copy = True, sparse: bool = False, indexing: str = "xy") -> Sequence[Array]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    require(xi)
    vectors = [ops.flatten(value_of(x)) for x in xi]
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    if not copy:
        shapes = [[-1 if k == axis else 1 for k in range(len(xi))] for axis in axes]
        grids = [np.reshape(as_array(x), shape) for x, shape in zip(xi, shapes)]
        if sparse:
            return lists.new_list(grids) if versions.SPARSE_GRIDS_ARE_A_LIST else tuple(grids)
        return np.broadcast_arrays(*grids)
    return tuple(map(new_array, ops.grids(vectors, axes, sparse)))


@implements("vander")
def vander(x: Operand, N: Integer | None = None, increasing: bool = False) -> Array:
    x = as_array(x)
    if len(x.sizes) != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = new_array(ops.iota(*new_shape(x.shape[0] if N is None else N)))
    return np.power(x[:, None], powers if increasing else powers[::-1])


@implements("shape")
def shape(a: Operand) -> tuple[Any, ...]:
    return tuple(scalar(size, True) for size in as_array(a).sizes)


@implements("size")
def size(a: Operand, axis: int | tuple[int, ...] | None = None) -> Integer:
    sizes = as_array(a).sizes
    return scalar(ops.product([sizes[k] for k in axes_of(axis, len(sizes))]), True)


@implements("result_type")
def result_type(*items: object) -> np.dtype:
    return common(*(Constant(np.zeros(1, x)) if isinstance(x, np.dtype | type | str) else x for x in items))[0].dtype


implements("isscalar")(
    lambda element: (
        isinstance(element, StagedScalar) or (not holds_staged(element) and np.isscalar(conversion.concrete(element)))
    )
)
implements("ndim")(lambda a: rank_of(a))
implements("iscomplexobj")(lambda x: value_of(x).dtype.kind == "c")
implements("isrealobj")(lambda x: value_of(x).dtype.kind != "c")


def _define_scalar_type(dtype: np.dtype) -> None:
    def convert(x: Operand = 0, /) -> StagedArray:
        require(holds_staged(x))
        return asarray(x, dtype) if rank_of(x) else scalar(value_of(x, dtype))

    IMPLEMENTATIONS[dtype.type] = as_numpy_does(dtype.type, convert, dtype.name)


for _dtype in (BOOL, *map(np.dtype, "bhilqBHILQefdFD")):
    _define_scalar_type(_dtype)
