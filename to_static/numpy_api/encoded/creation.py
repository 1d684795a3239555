"""Makes arrays of records, dates and durations, and converts them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir import INT64, Value, ops
from to_static.ir.types import DTYPE_NAMES
from to_static.numpy_api.arguments.conversion import Unsupported, as_array, concrete, holds_staged, value_of
from to_static.numpy_api.arguments.kinds import UNSET, Copy, DType, Shape
from to_static.numpy_api.arguments.shapes import new_shape
from to_static.numpy_api.encoded.operands import converted, implements, is_ordered, like, outcome
from to_static.numpy_api.encoded.units import in_unit, is_nat
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Function, StandIn, branch, is_number, scalar
from to_static.values import StagedArray, array_or_scalar, items_of, new_array
from to_static.values.arrays.encoded import Encoded, constants_of, encoded, from_values
from to_static.values.arrays.encodings import TIMES, is_encodable, is_text, is_time, leaves_of

# For the functions that are told a dtype, its position among their arguments.
DTYPE_POSITIONS: dict[object, int] = {
    **dict.fromkeys((np.zeros, np.ones, np.empty, np.zeros_like, np.ones_like, np.empty_like), 1),
    **dict.fromkeys((np.array, np.asarray, np.asanyarray, np.ndarray.astype, np.astype, np.recarray), 1),
    **{np.full: 2, np.full_like: 2, np.arange: 3},
}


def _result(model: Any, values: Sequence[Value], ordered: bool = True) -> Any:
    """As `like`, for a model that may hold numbers."""
    if model.dtype not in DTYPE_NAMES:
        return like(model, values, ordered)
    require(type(model) is np.ndarray or isinstance(model, np.generic))
    return new_array(values[0], ordered) if isinstance(model, np.ndarray) else scalar(values[0])


def _require_held(model: Any, source: object = None) -> None:
    is_same_text = is_text(model.dtype) and isinstance(source, Encoded) and source.dtype == model.dtype
    require(is_encodable(model.dtype) or model.dtype in DTYPE_NAMES or is_same_text)


def _spread(model: np.ndarray, fills: Sequence[Value], sizes: Sequence[ops.Index], ordered: bool = True) -> Encoded:
    about = leaves_of(model.dtype)
    return _result(model, [ops.broadcast_to(x, [*sizes, *leaf.shape]) for x, leaf in zip(fills, about)], ordered)


def _fill_of(function: object, dtype: np.dtype) -> list[Value]:
    return constants_of(np.ones((), dtype) if function in (np.ones, np.ones_like) else np.zeros((), dtype))


def _given_fill(item: object, dtype: np.dtype) -> list[Value]:
    """NumPy makes an array of it first, without regard to the dtype."""
    require(not isinstance(item, list | tuple) and (is_time(dtype) or not is_number(item) or not holds_staged(item)))
    if holds_staged(item):
        return converted(as_array(item) if isinstance(item, StandIn) else _as_array(item), dtype)
    return constants_of(np.full((), concrete(item), dtype))


def _as_array(item: Any) -> Any:
    return from_values(np.ndarray, item.dtype, item.values) if isinstance(item, Encoded) and not item.is_array else item


@implements(np.zeros, np.ones, np.empty, np.recarray)
def filled(function: Callable[..., np.ndarray], shape: Shape, dtype: DType) -> Encoded:
    _require_held(model := function((), concrete(dtype)))
    return _spread(model, _fill_of(function, model.dtype), new_shape(shape))


@implements(np.full)
def full(_: Function, shape: Shape, fill_value: object, dtype: DType = None) -> Encoded:
    _require_held(model := outcome(np.full, [1] * len(sizes := new_shape(shape)), fill_value, _known(dtype)))
    return _spread(model, _given_fill(fill_value, model.dtype), sizes)


def _known(dtype: DType) -> np.dtype | None:
    return None if dtype is None else np.dtype(concrete(dtype, "this dtype"))


def _sizes_like(a: Any, shape: Shape | None) -> Sequence[ops.Index]:
    require(isinstance(a, Encoded | StagedArray))
    return a.sizes if shape is None else new_shape(shape)


@implements(np.zeros_like, np.ones_like, np.empty_like)
def filled_like(function: Function, a: object, dtype: DType = None, *, shape: Shape | None = None) -> Encoded:
    _require_held(model := outcome(function, a, _known(dtype)), a)
    return _spread(model, _fill_of(function, model.dtype), _sizes_like(a, shape), is_ordered(a))


@implements(np.full_like)
def full_like(
    _: Function, a: object, fill_value: object, dtype: DType = None, *, shape: Shape | None = None
) -> Encoded:
    _require_held(model := outcome(np.full_like, a, fill_value, _known(dtype)), a)
    return _spread(model, _given_fill(fill_value, model.dtype), _sizes_like(a, shape), is_ordered(a))


def _anew(a: Encoded) -> Encoded:
    result = Encoded(a.cls, a.dtype, a.leaves)
    result.is_packed = a.is_packed
    return result


def _shared(a: Encoded, model: np.ndarray) -> Encoded:
    """The same memory, as the model's class."""
    if (type(model), model.dtype.type) == (a.cls, a.dtype.type):
        return a
    result = Encoded(type(model), model.dtype, a.leaves)
    result.is_packed = a.is_packed
    return result


@implements(np.array, np.asarray, np.asanyarray)
def array(function: Function, item: object, /, dtype: DType = None, *, copy: Copy = UNSET) -> Any:
    require(holds_staged(item) and any(copy is each for each in (UNSET, None, True)))
    dtype, copies = _known(dtype), function is np.array if copy is UNSET else copy
    if dtype is not None and dtype.names and isinstance(item, list | tuple):
        model = np.zeros(0, dtype)
    else:
        model = outcome(function, item, dtype)
    _require_held(model, item)
    if isinstance(item, Encoded) and item.is_mutable and item.dtype == model.dtype:
        # NumPy may not copy a single record, even when it is asked to.
        require(item.is_array)
        if not copies:
            # NumPy takes a view for a dtype that is equal but another object.
            return _shared(item if dtype is None or dtype is item.dtype else _anew(item), model)
    source = item if isinstance(item, list | tuple) else _as_array(item)
    require(not (isinstance(item, Encoded) and source is not item and model.dtype.kind != item.dtype.kind))
    if (items := items_of(item)) is None:
        return _result(model, converted(source, model.dtype), is_ordered(item))
    # What an empty list gives does not depend on what it might have held.
    empty = np.array([], dtype)
    return branch(
        ops.settled(items.length > 0),
        lambda: _result(model, converted(item, model.dtype)),
        lambda: _result(empty, constants_of(empty)),
    )


@implements(np.ndarray.astype, np.astype)
def astype(_: Function, a: Any, dtype: DType, *, copy: bool = True) -> Any:
    require(isinstance(a, Encoded | StagedArray))
    _require_held(model := outcome(lambda real, dtype: real.astype(dtype), a, _known(dtype)), a)
    if not copy and isinstance(a, Encoded) and a.dtype == model.dtype:
        require(a.is_array)
        return _shared(a, model)
    return _result(model, converted(_as_array(a), model.dtype), is_ordered(a))


def view(a: Encoded | StagedArray, *arguments: object, **keywords: object) -> Any:
    """Between a time and its count, or between classes of arrays."""
    arguments, keywords = concrete((arguments, keywords))
    model = outcome(lambda real: real.view(*arguments, **keywords), a)
    require(type(model) in (np.ndarray, np.recarray) or (isinstance(model, np.generic) and not a.dtype.names))
    if isinstance(a, Encoded) and a.dtype.names and a.dtype == model.dtype:
        return _shared(_anew(a), model)
    require(type(model) is not np.recarray and all(is_time(x) or x == INT64 for x in (a.dtype, model.dtype)))
    require(model.dtype.isnative)
    leaf = a.leaves[0] if isinstance(a, Encoded) else a
    leaf = StagedArray(leaf.buffer, leaf.steps) if isinstance(leaf, StagedArray) else leaf
    return encoded(type(model), model.dtype, [leaf]) if is_time(model.dtype) else leaf


@implements(np.datetime64, np.timedelta64)
def single_time(function: Function, item: object, /, *unit: object) -> Any:
    require(holds_staged(item) and not isinstance(item, StagedArray) and not getattr(item, "is_array", False))
    require(isinstance(item, Encoded | StandIn))
    try:
        model = outcome(function, item, *concrete(unit, "this unit"))
    except TypeError:  # NaT converts to any unit.
        raise Unsupported from None
    return like(model, converted(item, model.dtype))


@implements(np.rec.fromarrays)
def from_arrays(_: Function, arrayList: Sequence[Any], dtype: DType = None, *, names: object = None) -> Encoded:
    require(type(arrayList) in (list, tuple) and items_of(arrayList) is None and len(arrayList))
    require(all(isinstance(x, StagedArray) or (isinstance(x, Encoded) and x.is_array) for x in arrayList))
    _require_held(model := outcome(np.rec.fromarrays, arrayList, _known(dtype), names=concrete(names)))
    require(not any(leaf.shape for leaf in leaves_of(model.dtype) if not is_text(leaf.dtype)))
    sizes, values = arrayList[0].sizes, []
    for name, column in zip(model.dtype.names, arrayList):
        for value, leaf in zip(converted(column, model.dtype[name]), leaves_of(model.dtype[name])):
            values.append(ops.require_shape(value, [*sizes, *leaf.shape], f'array-shape mismatch in "{name}"'))
    return like(model, values)


def _bound(item: Any) -> Any:
    """One like it that makes a short range."""
    if isinstance(item, Encoded | TIMES):
        require(not getattr(item, "is_array", False) and is_time(item.dtype))
        return np.ones((), INT64).view(item.dtype)[()]
    require(is_number(item) and value_of(item).dtype.kind == "i")
    return 1


@implements(np.arange)
def arange(_: Function, start: Any, stop: Any, step: Any = 1, dtype: DType = None) -> Encoded:
    require(holds_staged([start, stop, step]))
    bounds = [np.datetime64(x) if isinstance(x, str) and x[:1].isdigit() else x for x in (start, stop, step)]
    model = outcome(np.arange, *map(_bound, bounds), dtype=_known(dtype))
    require(is_time(model.dtype))
    first, last, stride = (
        value_of(x, INT64) if is_number(x) else in_unit(converted(x, x.dtype)[0], x.dtype, model.dtype) for x in bounds
    )
    ops.check(~(is_nat(first) | is_nat(last) | is_nat(stride)), ValueError, "arange: cannot use NaT (not-a-time)")
    # After a date, a duration or a number says how far to go.
    if model.dtype.kind == "M" and (is_number(bounds[1]) or bounds[1].dtype.kind == "m"):
        last = first + last
    ops.check(ops.ne(stride, 0), ValueError, "arange: step cannot be zero")
    (size,) = new_shape(array_or_scalar(ops.maximum(-((first - last) // stride), 0)))
    return like(model, [ops.iota(size) * stride + first])
