"""Reductions, scans and sorting. All but `reduce` work along the last axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from to_static.ir.core import Primitive, Value
from to_static.ir.primitives.indexing import COMBINERS
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.types import INT64, is_half

_LONGEST_RUNNING_SUM = 512


def neutral_element(mode: str, dtype: np.dtype) -> Any:
    if mode in ("add", "mul"):
        return np.asarray(mode == "mul").astype(dtype)
    if dtype.kind in "iu":
        return np.asarray(np.iinfo(dtype).min if mode == "maximum" else np.iinfo(dtype).max, dtype)
    if dtype.kind == "b":
        return np.asarray(mode == "minimum")
    return np.asarray(-np.inf if mode == "maximum" else np.inf).astype(dtype)


def widened(x: Any) -> Any:
    """Half-precision sums and products accumulate in float32."""
    return x.astype(np.float32) if is_half(x.dtype) else x


def _pairwise_sum(x: Any, axes: tuple[int, ...]) -> Any:
    """NumPy adds pairwise only along contiguous memory, which may have lain another way in the user's array."""
    if math.prod(x.shape[axis] for axis in axes) <= _LONGEST_RUNNING_SUM:
        return np.add.reduce(x, axes, x.dtype, initial=0)
    first, second = np.array_split(x, 2, max(axes, key=x.shape.__getitem__))
    return _pairwise_sum(first, axes) + _pairwise_sum(second, axes)


def _is_summed_across_memory(x: Any, axes: tuple[int, ...]) -> bool:
    return min((abs(step), axis) for axis, step in enumerate(x.strides) if x.shape[axis] > 1)[1] not in axes


def _reduce(x: Any, axes: tuple[int, ...], mode: str) -> Any:
    wide = widened(x)
    if x.size > _LONGEST_RUNNING_SUM and mode == "add" and x.dtype.kind in "fc" and _is_summed_across_memory(x, axes):
        return _pairwise_sum(wide, axes).astype(x.dtype, copy=False)
    result = COMBINERS[mode].reduce(wide, axes, wide.dtype, initial=neutral_element(mode, wide.dtype))
    return result.astype(x.dtype, copy=False)


def _scan(x: Any, mode: str) -> Any:
    wide = widened(x)
    return COMBINERS[mode].accumulate(wide, -1, wide.dtype).astype(x.dtype, copy=False)


def _position_bounds(x: Value, **_: Any) -> tuple[int, int]:
    return 0, max((x.type.shape[-1] or LARGEST_SIZE) - 1, 0)


# `mode` names the elementwise primitive that combines; an empty reduction gives its neutral element.
reduce = Primitive(
    "reduce",
    lambda x, axes, mode: (x.dtype, tuple(n for axis, n in enumerate(x.sizes) if axis not in axes)),
    _reduce,
    fold=lambda x, axes, mode: None if axes else x,
)
scan = Primitive("scan", lambda x, mode: (x.dtype, x.sizes), _scan)
# The first extreme, or the first NaN.
arg_extreme = Primitive(
    "arg_extreme",
    lambda x, mode: (INT64, x.sizes[:-1]),
    lambda x, mode: (np.argmax if mode == "maximum" else np.argmin)(x, -1).astype(np.int64),
    bounds=_position_bounds,
)
argsort = Primitive(
    "argsort",
    lambda x, stable: (INT64, x.sizes),
    lambda x, stable: np.argsort(widened(x), -1, kind="stable" if stable else None).astype(np.int64),
    bounds=_position_bounds,
)
searchsorted = Primitive(
    "searchsorted",
    lambda table, x, side: (INT64, x.sizes),
    lambda table, x, side: np.searchsorted(table, x, side).astype(np.int64),
    bounds=lambda table, x, side: (0, table.type.shape[0] or LARGEST_SIZE),
)
