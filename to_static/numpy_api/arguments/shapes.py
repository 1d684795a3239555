"""Shapes and axes, as NumPy takes them."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.conversion import concrete, index_of, value_of
from to_static.tracing import NeedsConcrete
from to_static.values import StagedArray, WrappedArray


def shape_of(shape: object) -> list[ops.Index]:
    if isinstance(shape, StagedArray | WrappedArray) and (value := value_of(shape)).ndim == 1:
        if isinstance(shape, StagedArray) and value.dtype.kind not in "iu" and ops.dim(value, 0) != 0:
            raise TypeError(f"'numpy.{value.dtype}' object cannot be interpreted as an integer")
        return [ops.settled(ops.cast(ops.read(value, [k]), INT64)) for k in range(static(ops.dim(value, 0), "a rank"))]
    if isinstance(shape, Sequence | np.ndarray) and np.ndim(shape if isinstance(shape, np.ndarray) else [0]):
        return [index_of(size) for size in shape]
    return [index_of(shape)]


def new_shape(shape: object) -> list[ops.Index]:
    sizes = shape_of(shape)
    for size in sizes:
        ops.check(size >= 0, ValueError, "negative dimensions are not allowed")
    # In floating point, since the exact product may wrap around.
    total: float | Value = 1.0
    for size in sizes:
        total = total * (ops.cast(size, FLOAT64) if isinstance(size, Value) else float(size))
    if not (len(sizes) == 1 and isinstance(sizes[0], Value) and (sizes[0].bounds or (0, 2**63))[1] <= 2**48):
        message = "Unable to allocate an array with shape " + ops.shape_template(sizes)
        ops.check(total < 2.0**48, MemoryError, message, *sizes)
    return sizes


def static(index: ops.Index, what: str) -> int:
    if isinstance(index, Value):
        raise NeedsConcrete(what, index)
    return index


def axis_of(axis: object, rank: int) -> int:
    return normalize_axis_index(static(index_of(axis), "an axis"), rank)


def axes_of(axis: object, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(concrete(axis, "an axis"), rank)


def with_axis(a: object, axis: object) -> tuple[Value, int]:
    """An axis of None means the flattened array."""
    x = value_of(a)
    return (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
