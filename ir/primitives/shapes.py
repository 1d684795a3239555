"""Primitives that read or change a shape. Sizes are int64 scalar operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Primitive, Size, Value
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.types import INT64, ArrayType

# No allocation is this large, and the bound lets size arithmetic skip overflow checks.
LARGEST_SIZE = 2**48


def size_of(operand: Value) -> Size:
    """What a size operand says about a dimension."""
    if isinstance(operand, Constant):
        return int(operand.data)
    op = operand.producer
    if op is not None and op.primitive is dim:
        return op.operands[0].sizes[op.attributes["axis"]]
    return operand


def _fold_dim(x: Value, axis: int) -> Value | None:
    size = x.sizes[axis]
    if isinstance(size, int):
        return Constant(size, INT64)
    if isinstance(size, Value):
        return size
    return None if size[0] is x else bind(dim, size[0], axis=size[1])


dim = Primitive(
    "dim",
    lambda x, axis: (INT64, ()),
    lambda x, axis: np.int64(x.shape[axis]),
    fold=_fold_dim,
    bounds=lambda x, axis: (0, LARGEST_SIZE),
)


def _reshaped(x: Value, *shape: Value) -> Any:
    return x.dtype, tuple(map(size_of, shape))


def _source(x: Value, primitive: Primitive) -> Value | None:
    return x.producer.operands[0] if x.producer is not None and x.producer.primitive is primitive else None


def _fold_reshape(x: Value, *shape: Value) -> Value | None:
    if x.sizes == tuple(map(size_of, shape)):
        return x
    if (source := _source(x, reshape)) is not None:
        return bind(reshape, source, *shape)
    if (source := _source(x, broadcast)) is not None and not source.ndim:
        return bind(broadcast, source, *shape)
    return None


def _fold_broadcast(x: Value, *shape: Value) -> Value | None:
    if x.sizes == tuple(map(size_of, shape)):
        return x
    source = _source(x, broadcast)
    return None if source is None else bind(broadcast, source, *shape)


def _fold_transpose(x: Value, axes: tuple[int, ...]) -> Value | None:
    if axes == tuple(range(x.ndim)):
        return x
    if (source := _source(x, transpose)) is not None and x.producer is not None:
        return bind(transpose, source, axes=tuple(x.producer.attributes["axes"][axis] for axis in axes))
    return None


def _kept_bounds(x: Value, *_: Value, **__: Any) -> tuple[int, int] | None:
    return x.bounds


def _broadcast(x: Any, *shape: Any) -> Any:
    result = np.empty(tuple(map(int, shape)), x.dtype)
    result[...] = x
    return result


reshape = Primitive(
    "reshape",
    _reshaped,
    lambda x, *shape: np.reshape(x, tuple(map(int, shape))),
    fold=_fold_reshape,
    bounds=_kept_bounds,
)
# Any dimension of the operand may turn out to be 1.
broadcast = Primitive("broadcast", _reshaped, _broadcast, fold=_fold_broadcast, bounds=_kept_bounds)
transpose = Primitive(
    "transpose",
    lambda x, axes: (x.dtype, tuple(x.sizes[axis] for axis in axes)),
    lambda x, axes: np.transpose(x, axes),
    fold=_fold_transpose,
    bounds=_kept_bounds,
)
iota = Primitive(
    "iota",
    lambda count: (INT64, (size_of(count),)),
    lambda count: np.arange(int(count), dtype=np.int64),
    bounds=lambda count: (0, max(bounds_of(count)[1] - 1, 0)),
)


def _concatenated(total: Value, *parts: Value, axis: int) -> Any:
    sizes = [next((n for n in column if isinstance(n, int)), column[0]) for column in zip(*(p.sizes for p in parts))]
    sizes[axis] = size_of(total)
    return parts[0].dtype, tuple(sizes)


concat = Primitive("concat", _concatenated, lambda total, *parts, axis: np.concatenate(parts, axis))


def _undefined(type: ArrayType) -> Any:
    return np.zeros([size or 0 for size in type.shape], type.dtype)


# Fills a slot that the path taken never reads.
undefined = Primitive("undefined", lambda type: type, _undefined)
