"""Views: reshaping, transposing, broadcasting and flipping."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.conversion import (
    as_array,
    axes_of,
    axis_of,
    concrete,
    new_shape,
    shape_of,
    static,
    value_of,
)
from to_static.numpy_api.creation import is_contiguous
from to_static.numpy_api.indexing import get_item
from to_static.numpy_api.registry import implements, require
from to_static.tracing import views
from to_static.tracing.standins import StagedArray, new_array, scalar


def _reshape_copies(a: StagedArray, sizes: list[ops.Index]) -> bool | None:
    """Whether NumPy copies; None where that depends on what only the run knows."""
    if is_contiguous(a) or [n for n in a.sizes if n != 1] == [n for n in sizes if n != 1] or len(a.sizes) < 2:
        return False
    numbers = [*a.buffer.shape, *sizes, *(n for step in a.steps for n in step.shape)]
    if not a.buffer.ordered or len(a.buffer.shape) < 2 or any(isinstance(n, Value) for n in numbers):
        return None
    probe = np.empty(a.buffer.shape, bool)  # Never touched, so it takes no memory.
    for step in a.steps:
        if step.kind == "fixed" or any(isinstance(e, tuple) and isinstance(e[2], Value) for e in step.detail or ()):
            return None
        detail = step.shape if step.kind == "reshape" else [_at_start(entry) for entry in step.detail]
        probe = views.apply_to_array(probe, step.kind, detail)
    return bool(probe.size) and not np.may_share_memory(probe, probe.reshape(sizes))


def _at_start(entry: Any) -> Any:
    """Where a view starts makes no difference to its strides."""
    if isinstance(entry, tuple):
        return 0 if entry[2] > 0 else (1 - entry[1]) * entry[2], entry[1], entry[2]
    return 0 if isinstance(entry, Value) else entry


@implements("reshape")
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return transpose(reshape(transpose(a), [scalar(n, True) for n in shape_of(shape)[::-1]]))
    require(order == "C")
    a = as_array(a)
    sizes = ops.resolve_shape(a.sizes, shape_of(shape))
    copies = _reshape_copies(a, sizes)
    if copies is False:
        return a.with_step(views.reshape(sizes))
    value = ops.reshape(a.value, sizes)
    return new_array(value) if copies else a.maybe_view(value)


@implements("ravel")
def ravel(a: Any, order: str = "C") -> Any:
    a = as_array(a)
    if order == "F":
        return ravel(transpose(a))
    require(order == "C" or a.is_ordered)
    if is_contiguous(a):
        return a.with_step(views.reshape([ops.product(a.sizes)]))
    value = ops.flatten(a.value)
    return new_array(value) if _reshape_copies(a, list(ops.shape(value))) else a.maybe_view(value)


@implements("transpose", "permute_dims")
def transpose(a: Any, axes: Any = None) -> Any:
    a = as_array(a)
    order = axes_of(None, len(a.sizes))[::-1] if axes is None else axes_of(axes, len(a.sizes))
    if len(order) != len(a.sizes):
        raise ValueError("axes don't match array")
    return a.with_step(views.index(a.sizes, []) if list(order) == sorted(order) else views.transpose(a.sizes, order))


@implements("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    axes = list(range(np.ndim(a)))
    first, second = axis_of(axis1, len(axes)), axis_of(axis2, len(axes))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    rank = np.ndim(a)
    moved = dict(zip(axes_of(destination, rank), axes_of(source, rank), strict=True))
    rest = iter(axis for axis in range(rank) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(rest) for axis in range(rank)])


implements("matrix_transpose", "linalg.matrix_transpose")(lambda x: swapaxes(x, -1, -2))


@implements("expand_dims")
def expand_dims(a: Any, axis: Any) -> Any:
    a = as_array(a)
    rank, rest = len(a.sizes) + np.size(concrete(axis)), iter(a.sizes)
    return a.with_step(views.reshape([1 if k in axes_of(axis, rank) else next(rest) for k in range(rank)]))


@implements("squeeze")
def squeeze(a: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        axis = tuple(k for k, size in enumerate(a.sizes) if static(size, "which dimensions are 1") == 1)
    axes = axes_of(axis, len(a.sizes))
    for k in axes:
        ops.check(
            ops.same(a.sizes[k], 1),
            ValueError,
            "cannot select an axis to squeeze out which has size not equal to one",
        )
    return a.with_step(views.index(a.sizes, [0 if k in axes else None for k in range(len(a.sizes))]))


def _define_at_least(rank: int, new_axes: list[tuple[int, ...]]) -> None:
    def one(a: Any) -> StagedArray:
        a = as_array(a)
        return a if len(a.sizes) >= rank else expand_dims(a, new_axes[len(a.sizes)])

    implements(f"atleast_{rank}d")(lambda *arrays: one(arrays[0]) if len(arrays) == 1 else tuple(map(one, arrays)))


_define_at_least(1, [(0,)])
_define_at_least(2, [(0, 1), (0,)])
_define_at_least(3, [(0, 1, 2), (0, 2), (2,)])


@implements("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Any:
    a, sizes = as_array(array), new_shape(shape)
    if len(sizes) < len(a.sizes):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    ops.broadcast_to(a.value, sizes)
    return a.with_step(views.fixed(sizes, lambda x: ops.broadcast(x, sizes)))


@implements("broadcast_arrays")
def broadcast_arrays(*arrays: Any) -> Any:
    sizes = ops.broadcast_shapes(*(as_array(a).sizes for a in arrays))
    return tuple(as_array(a).maybe_view(ops.broadcast(value_of(a), sizes)) for a in arrays)


@implements("flip")
def flip(m: Any, axis: Any = None) -> Any:
    axes = axes_of(axis, np.ndim(m))
    return get_item(m, tuple(slice(None, None, -1 if k in axes else None) for k in range(np.ndim(m))))


implements("flipud")(lambda m: flip(m, 0))
implements("fliplr")(lambda m: flip(m, 1))


@implements("rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)[...]
    for _ in range(concrete(k) % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
