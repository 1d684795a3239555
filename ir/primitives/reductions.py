"""Reductions, scans and sorting. All but `reduce` work along the last axis."""

import functools
import math

import numpy as np

from to_static.ir.core import Kind, Primitive, Value
from to_static.ir.primitives.elementwise import COMBINERS, UFUNCS
from to_static.ir.primitives.shapes import LARGEST_SIZE, position_bounds, same_type, shape_of
from to_static.ir.primitives.signatures import are_arrays, are_whole
from to_static.ir.types import INT64, is_half

_LONGEST_RUNNING_SUM = 512


def neutral_element(mode: str, dtype: np.dtype) -> np.ndarray:
    if mode in ("add", "mul"):
        return np.asarray(mode == "mul").astype(dtype)
    if dtype.kind in "iu":
        return np.asarray(np.iinfo(dtype).min if mode == "maximum" else np.iinfo(dtype).max, dtype)
    if dtype.kind == "b":
        return np.asarray(mode == "minimum")
    return np.asarray(-np.inf if mode == "maximum" else np.inf).astype(dtype)


def widened(x: np.ndarray) -> np.ndarray:
    """Half-precision sums and products accumulate in float32."""
    return x.astype(np.float32) if is_half(x.dtype) else x


def _pairwise_sum(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """NumPy adds pairwise only along contiguous memory, which may have lain another way in the user's array."""
    if math.prod(x.shape[axis] for axis in axes) <= _LONGEST_RUNNING_SUM:
        return np.add.reduce(x, axes, x.dtype, initial=0)
    first, second = np.array_split(x, 2, max(axes, key=x.shape.__getitem__))
    return _pairwise_sum(first, axes) + _pairwise_sum(second, axes)


def _is_summed_across_memory(x: np.ndarray, axes: tuple[int, ...]) -> bool:
    return min((abs(step), axis) for axis, step in enumerate(x.strides) if x.shape[axis] > 1)[1] not in axes


def _reduce(x: np.ndarray, axes: tuple[int, ...], mode: str) -> np.ndarray:
    wide = widened(x)
    if x.size > _LONGEST_RUNNING_SUM and mode == "add" and x.dtype.kind in "fc" and _is_summed_across_memory(x, axes):
        return _pairwise_sum(wide, axes).astype(x.dtype, copy=False)
    result = UFUNCS[mode].reduce(wide, axes, wide.dtype, initial=neutral_element(mode, wide.dtype))
    return result.astype(x.dtype, copy=False)


def _scan(x: np.ndarray, mode: str) -> np.ndarray:
    wide = widened(x)
    return UFUNCS[mode].accumulate(wide, -1, wide.dtype).astype(x.dtype, copy=False)


def _fits_axes(x: Value, axes: tuple[int, ...], mode: str) -> bool:
    return are_arrays(x) and are_whole(axes, 0, x.ndim - 1) and list(axes) == sorted(set(axes)) and mode in COMBINERS


# `mode` names the elementwise primitive that combines; an empty reduction gives its neutral element.
reduce = Primitive(
    "reduce",
    lambda x, axes, mode: (x.dtype, tuple(n for axis, n in enumerate(x.sizes) if axis not in axes)),
    _reduce,
    _fits_axes,
    kind=Kind.REDUCTION,
    fold=lambda x, axes, mode: None if axes else x,
    is_total=True,
)
scan = Primitive(
    "scan",
    same_type,
    _scan,
    lambda x, mode: are_arrays(x, rank=1) and mode in COMBINERS,
    kind=Kind.REDUCTION,
    is_total=True,
)
_positions = functools.partial(Primitive, bounds=position_bounds, has_gradient=False)
# The first extreme, or the first NaN.
arg_extreme = _positions(
    "arg_extreme",
    lambda x, mode: (INT64, x.sizes[:-1]),
    lambda x, mode: (np.argmax if mode == "maximum" else np.argmin)(x, -1).astype(np.int64),
    lambda x, mode: are_arrays(x, rank=1) and mode in ("maximum", "minimum"),
    lambda x, mode: [shape_of(x)[-1] > 0],
)
argsort = _positions(
    "argsort",
    lambda x, stable: (INT64, x.sizes),
    lambda x, stable: np.argsort(widened(x), -1, kind="stable" if stable else None).astype(np.int64),
    lambda x, stable: are_arrays(x, rank=1) and isinstance(stable, bool),
)
sort = Primitive(
    "sort",
    same_type,
    lambda x, stable: np.sort(widened(x), -1, kind="stable" if stable else None).astype(x.dtype, copy=False),
    argsort.accepts,
)


def _has_pivots(x: Value, kth: Value) -> bool:
    return are_arrays(x, rank=1) and are_arrays(kth) and (kth.dtype, kth.ndim) == (INT64, 1)


# NumPy itself checks that the pivots are in range.
partition = Primitive("partition", same_type, np.partition, _has_pivots)
argpartition = _positions(
    "argpartition",
    lambda x, kth: (INT64, x.sizes),
    lambda x, kth: np.argpartition(x, kth).astype(np.int64),
    _has_pivots,
    bounds=lambda x, kth: position_bounds(x),
)
searchsorted = _positions(
    "searchsorted",
    lambda table, x, side: (INT64, x.sizes),
    lambda table, x, side: np.searchsorted(table, x, side).astype(np.int64),
    lambda table, x, side: are_arrays(table, x) and table.ndim == 1 and side in ("left", "right"),
    bounds=lambda table, x, side: (0, table.type.shape[0] or LARGEST_SIZE),
)
