"""Functions that only move elements, and so do the same to each leaf."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir import ops
from to_static.numpy_api.arguments.conversion import as_array, value_of
from to_static.numpy_api.arguments.kinds import Shape
from to_static.numpy_api.arguments.shapes import shape_of
from to_static.numpy_api.encoded.operands import (
    as_encoded,
    converted,
    example,
    holds_encoded,
    implements,
    is_ordered,
    outcome,
)
from to_static.numpy_api.functions import manipulation
from to_static.numpy_api.functions.registry import require
from to_static.tracing import Function, scalar
from to_static.values import StagedArray, items_of, new_array
from to_static.values.arrays import views
from to_static.values.arrays.encoded import Encoded, element, encoded, from_values
from to_static.values.arrays.encodings import is_encodable, is_time, leaves_of
from to_static.values.containers import lists

_VIEWS = "transpose squeeze expand_dims flip flipud fliplr moveaxis swapaxes atleast_1d atleast_2d split array_split"
_COPIES = "roll take repeat tile delete take_along_axis"


def _named(names: str) -> list[Function]:
    return [getattr(np, name) for name in names.split()]


def _has_own_axes(dtype: np.dtype) -> bool:
    return any(leaf.shape for leaf in leaves_of(dtype))


def _rebuilt(cls: type, dtype: np.dtype, results: Sequence[Any]) -> Any:
    """From what a function gave for each leaf."""
    if isinstance(results[0], list):
        require(items_of(results[0]) is None)
        return lists.new_list([_rebuilt(cls, dtype, parts) for parts in zip(*results)])
    if isinstance(results[0], StagedArray):
        return encoded(cls, dtype, results)
    return element(dtype, [as_array(number) for number in results])


def _copied(move: Callable[..., Any], arrays: Sequence[Encoded], cls: type, dtype: np.dtype) -> Any:
    """`move` takes arrays of numbers of the same shapes, and makes a new one of their elements."""
    if not _has_own_axes(dtype):
        return _rebuilt(cls, dtype, [move(*leaves) for leaves in zip(*(array.leaves for array in arrays))])
    # It would take the axes of a subarray for the array's, so it moves positions instead.
    counts = [ops.product(array.sizes) for array in arrays]
    starts = itertools.accumulate(counts, initial=0)
    positions = (ops.reshape(ops.iota(n) + start, array.sizes) for array, n, start in zip(arrays, counts, starts))
    moved, values = move(*map(new_array, positions)), []
    for leaf, parts in zip(leaves_of(dtype), zip(*(array.values for array in arrays))):
        rows = ops.concat([ops.reshape(part, [n, *leaf.shape]) for part, n in zip(parts, counts)], 0)
        values.append(ops.gather(rows, [value_of(moved)]))
    if isinstance(moved, StagedArray):
        return from_values(cls, dtype, values, moved.is_ordered)
    return element(dtype, list(map(new_array, values)))


def _only_array(a: object, *rest: object) -> Encoded:
    require(isinstance(a, Encoded) and a.is_array and not holds_encoded(rest))
    return as_encoded(a)


@implements(*_named(_VIEWS))
def viewing(function: Function, a: object, /, *rest: object, **keywords: object) -> Any:
    array = _only_array(a, rest, list(keywords.values()))
    require(not _has_own_axes(array.dtype) and not (rest and function in (np.atleast_1d, np.atleast_2d)))
    results = [function(leaf, *rest, **keywords) for leaf in array.leaves]
    return array if results[0] is array.leaves[0] else _rebuilt(array.cls, array.dtype, results)


@implements(*_named(_COPIES))
def copying(function: Function, a: object, /, *rest: object, **keywords: object) -> Any:
    array = _only_array(a, rest, list(keywords.values()))
    require("out" not in keywords and len(rest) < 3)
    return _copied(lambda leaf: function(leaf, *rest, **keywords), [array], array.cls, array.dtype)


@implements(np.copy)
def _copy(_: Function, a: object) -> Encoded:
    return copy(as_encoded(a), np.ndarray, "K")


def copy(a: Encoded, cls: type | None = None, order: str = "C") -> Any:
    require(order in ("C", "K"))
    return from_values(cls or a.cls, a.dtype, a.values, order == "C" or is_ordered(a))


def flatten(a: Encoded) -> Encoded:
    count, about = ops.product(a.sizes), leaves_of(a.dtype)
    values = [ops.reshape(value, [count, *leaf.shape]) for value, leaf in zip(a.values, about)]
    return from_values(a.cls if a.is_array else np.ndarray, a.dtype, values)


implements(np.reshape)(lambda _, a, /, shape: reshaped(a, shape))


def reshaped(a: object, shape: Shape) -> Encoded:
    array = _only_array(a)
    sizes, leaves = ops.resolve_shape(array.sizes, shape_of(shape)), []
    for leaf, about in zip(array.leaves, leaves_of(array.dtype)):
        if array.is_packed or len(array.sizes) < 2:
            leaves.append(leaf.with_step(views.reshape([*sizes, *about.shape])))
        else:
            leaves.append(manipulation.reshape(leaf, [scalar(size, True) for size in (*sizes, *about.shape)]))
    result = encoded(array.cls, array.dtype, leaves)
    result.is_packed |= array.is_packed
    return result


@implements(np.ravel)
def ravel(_: object, a: object) -> Encoded:
    """Only a time shows in its leaf whether NumPy would copy."""
    array = _only_array(a)
    if is_time(array.dtype):
        return encoded(array.cls, array.dtype, [manipulation.ravel(array.leaves[0])])
    require(array.is_packed)
    return reshaped(array, -1)


def _in_dtype(items: Sequence[object], dtype: np.dtype) -> list[Encoded]:
    require(is_encodable(dtype) or all(isinstance(item, Encoded) and item.dtype == dtype for item in items))
    return [from_values(np.ndarray, dtype, converted(item, dtype)) for item in items]


def _common(items: Sequence[object]) -> tuple[list[Encoded], np.dtype]:
    arrays = [as_encoded(item) for item in items]
    dtype = outcome(lambda parts: np.concatenate(parts, axis=None), arrays).dtype
    return _in_dtype(arrays, dtype), dtype


@implements(np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack)
def joining(function: Function, arrays: Any, /, *axis: object, **keywords: object) -> Encoded:
    require(isinstance(arrays, list | tuple) and items_of(arrays) is None and len(arrays))
    require(len(axis) < 2 and keywords.keys() <= {"axis"})
    parts, dtype = _common(arrays)
    return _copied(lambda *leaves: function(leaves, *axis, **keywords), parts, np.ndarray, dtype)


@implements(np.append)
def append(_: Function, arr: object, values: object, axis: object = None) -> Encoded:
    parts, dtype = _common([arr, values])
    return _copied(functools.partial(np.append, axis=axis), parts, np.ndarray, dtype)  # type: ignore[arg-type]


@implements(np.where)
def where(_: Function, condition: Any, x: object, y: object, /) -> Encoded:
    require(not holds_encoded(condition) and items_of(x) is None and items_of(y) is None)
    dtype = outcome(np.where, True, x, y).dtype
    require(all(np.asarray(example(item)).dtype.kind in (dtype.kind, "i") for item in (x, y)))
    return _copied(functools.partial(np.where, as_array(condition)), _in_dtype([x, y], dtype), np.ndarray, dtype)


@implements(np.shape, np.ndim, np.size)
def measure(function: Function, a: object, /, *axis: Any, **keywords: Any) -> object:
    require(isinstance(a, Encoded))
    return function(new_array(ops.full(as_encoded(a).sizes, False)), *axis, **keywords)
