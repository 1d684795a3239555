"""Reductions, scans and sorting."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast
from to_static.ir.ops.shapes import expand_dims, move_axis
from to_static.ir.ops.sizes import as_value, check, dim, product
from to_static.ir.primitives import reductions
from to_static.ir.types import is_half

Axes = Sequence[int] | None


def reduce(mode: str, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """Combine with "add", "mul", "maximum" or "minimum". An empty reduction gives the neutral element."""
    axes = tuple(range(x.ndim)) if axes is None else tuple(sorted(axis % x.ndim for axis in axes))
    result = bind(reductions.reduce, x, axes=axes, mode=mode) if axes else x
    return expand_dims(result, axes) if keepdims else result


def reduce_sum(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return reduce("add", x, axes, keepdims)


def extreme(mode: str, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    for axis in range(x.ndim) if axes is None else axes:
        message = f"zero-size array to reduction operation {mode} which has no identity"
        check(dim(x, axis) > 0, ValueError, message)
    return reduce(mode, x, axes, keepdims)


def count_along(x: Value, axes: Axes) -> Value:
    """How many elements a reduction combines, in the dtype of `x`."""
    return cast(as_value(product([dim(x, axis) for axis in (range(x.ndim) if axes is None else axes)])), x.dtype)


def mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    wide = cast(x, "float32") if is_half(x.dtype) else x
    return cast(reduce_sum(wide, axes, keepdims) / count_along(wide, axes), x.dtype)


def scan(mode: str, x: Value, axis: int) -> Value:
    return move_axis(bind(reductions.scan, move_axis(x, axis, -1), mode=mode), -1, axis)


def arg_extreme(mode: str, x: Value, axis: int) -> Value:
    check(dim(x, axis) > 0, ValueError, f"attempt to get arg{mode[:3]} of an empty sequence")
    return bind(reductions.arg_extreme, move_axis(x, axis, -1), mode=mode)


def argsort(x: Value, axis: int, stable: bool = True) -> Value:
    return move_axis(bind(reductions.argsort, move_axis(x, axis, -1), stable=stable), -1, axis)


def searchsorted(table: Value, x: Value, side: str) -> Value:
    return bind(reductions.searchsorted, table, x, side=side)
