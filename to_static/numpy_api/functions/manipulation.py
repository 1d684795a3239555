"""Views: reshaping, transposing, broadcasting and flipping."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.boundary import current_trace
from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Copy, Operand, Order, Shape
from to_static.numpy_api.arguments.layout import c_or_fortran, cheap_example, order_of
from to_static.numpy_api.arguments.promotion import AmbiguousKind
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, new_shape, shape_of, static
from to_static.numpy_api.functions.creation import copy_mode
from to_static.numpy_api.functions.indexing import get_item
from to_static.numpy_api.functions.registry import implements, require
from to_static.tracing import StagedScalar, branch, is_number, scalar, weakness
from to_static.values import StagedArray, new_array
from to_static.values.arrays import layouts, views


def _is_numpy_scalar(a: Operand) -> bool:
    """Its methods give a scalar again, where an array of rank 0 would do."""
    if isinstance(a, StagedScalar) and not isinstance(a.weak, bool):
        raise AmbiguousKind(a)
    return is_number(a) and not weakness(a)


def _reshape_copies(a: StagedArray, sizes: list[ops.Index], must_know: bool) -> bool | None:
    """Whether NumPy copies; None where that depends on what only the run knows."""
    if len(a.sizes) < 2 or [n for n in a.sizes if n != 1] == [n for n in sizes if n != 1] or layouts.is_contiguous(a):
        return False
    if not must_know and not all(isinstance(n, int) for n in sizes):
        return None
    real = layouts.example(a) if must_know else cheap_example(a)
    return None if real is None else bool(real.size) and _breaks_a_run(real, layouts.known(sizes))


def _breaks_a_run(real: np.ndarray, sizes: tuple[int, ...]) -> bool:
    """Whether a new axis would span two old ones that do not follow each other in memory."""
    axes = [(size, stride) for size, stride in zip(real.shape, real.strides) if size != 1]
    cuts, count = set(itertools.accumulate(sizes, operator.mul)), 1
    for (size, stride), (next_size, next_stride) in itertools.pairwise(axes):
        count *= size
        if stride != next_size * next_stride and count not in cuts:
            return True
    return False


@implements("reshape")
def reshape(a: Operand, /, shape: Shape, order: Order = "C", *, copy: Copy = None) -> Any:
    if _is_numpy_scalar(a) and not shape_of(shape):
        return a
    a, copy = as_array(a), copy_mode(copy)
    if (order := c_or_fortran(order_of(order, "C"), a)) == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if order == "F":
        return transpose(reshape(transpose(a), [scalar(n, True) for n in shape_of(shape)[::-1]], copy=copy))
    sizes = ops.resolve_shape(a.sizes, shape_of(shape))
    copies = copy or _reshape_copies(a, sizes, must_know=copy is False)
    if copies is False:
        return a.with_step(views.reshape(sizes))
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    value = ops.reshape(a.value, sizes)
    return new_array(value) if copies else a.maybe_view(value, lambda real, shape: real.reshape(shape), sizes)


def _axes_in_memory(a: StagedArray) -> list[int]:
    """From the slowest to the fastest, as NumPy's iterator takes them."""
    real = layouts.example(a)
    strides = np.nditer([real, None], ["zerosize_ok"]).operands[1].strides
    return sorted(range(real.ndim), key=lambda axis: -strides[axis])


def _for_reading(a: Operand, order: Order) -> StagedArray:
    """The view whose C order is this order of the array."""
    a = as_array(a)
    if (order := c_or_fortran(order_of(order, "C"), a)) == "K" and not a.is_ordered:
        return transpose(a, _axes_in_memory(a))
    return transpose(a) if order == "F" else a


@implements("ravel")
def ravel(a: Operand, order: Order = "C") -> StagedArray:
    a = _for_reading(a, order)
    real = None if (is_packed := layouts.is_contiguous(a)) else cheap_example(a)
    if is_packed or (real is not None and real.flags.c_contiguous):
        return a.with_step(views.reshape([ops.product(a.sizes)]))
    value = ops.flatten(a.value)
    return a.maybe_view(value, np.ravel) if real is None else new_array(value)


def flatten(a: Operand, order: Order = "C") -> StagedArray:
    """Always a copy, so unlike `ravel` it does not depend on the layout."""
    return new_array(ops.flatten(_for_reading(a, order).value))


@implements("transpose", "permute_dims")
def transpose(a: Operand, axes: Axes = None) -> Any:
    if _is_numpy_scalar(a) and axes is None:
        return a
    a = as_array(a)
    order = axes_of(None, len(a.sizes))[::-1] if axes is None else axes_of(axes, len(a.sizes))
    if len(order) != len(a.sizes):
        raise ValueError("axes don't match array")
    return a.with_step(views.index(a.sizes, []) if list(order) == sorted(order) else views.transpose(a.sizes, order))


@implements("swapaxes")
def swapaxes(a: Operand, axis1: int, axis2: int) -> Any:
    axes = list(range(rank_of(a)))
    first, second = axis_of(axis1, len(axes)), axis_of(axis2, len(axes))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements("moveaxis")
def moveaxis(a: Operand, source: Axes, destination: Axes) -> Any:
    rank = rank_of(a)
    return transpose(a, ops.moved_order(rank, axes_of(source, rank), axes_of(destination, rank)))


@implements("rollaxis")
def rollaxis(a: Operand, axis: int, start: int = 0) -> Array:
    marked = np.empty((0, *range(1, rank_of(a)))[: rank_of(a)], bool)
    return transpose(a, np.rollaxis(marked, concrete(axis), concrete(start)).shape)


implements("matrix_transpose", "linalg.matrix_transpose")(lambda x: swapaxes(x, -1, -2))


@implements("expand_dims")
def expand_dims(a: Operand, axis: Axes) -> StagedArray:
    a = as_array(a)
    rank, rest = len(a.sizes) + np.size(concrete(axis)), iter(a.sizes)
    return a.with_step(views.reshape([1 if k in axes_of(axis, rank) else next(rest) for k in range(rank)]))


@implements("squeeze")
def squeeze(a: Operand, axis: Axes = None) -> Any:
    if _is_numpy_scalar(a) and axis is None:
        return a
    a = as_array(a)
    if axis is None and len(unknown := [k for k, size in enumerate(a.sizes) if isinstance(size, Value)]) == 1:
        # A size that a later trace may fix is fixed. One that depends on the data gives a choice of two ranks.
        if not current_trace().depends_on_sizes(size := ops.as_value(a.sizes[unknown[0]])):
            ones = [k for k, size in enumerate(a.sizes) if isinstance(size, int) and size == 1]
            return branch(ops.same(size, 1), lambda: squeeze(a, (*ones, *unknown)), lambda: squeeze(a, tuple(ones)))
    if axis is None:
        axis = tuple(k for k, size in enumerate(a.sizes) if static(size, "which dimensions are 1") == 1)
    if not a.sizes and concrete(axis) in (0, -1):
        return a
    axes = axes_of(axis, len(a.sizes))
    for k in axes:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        ops.check(ops.same(a.sizes[k], 1), ValueError, message)
    return a.with_step(views.index(a.sizes, [0 if k in axes else None for k in range(len(a.sizes))]))


def _define_at_least(rank: int, new_axes: list[tuple[int, ...]]) -> None:
    def one(a: Operand) -> StagedArray:
        a = as_array(a)
        return a if len(a.sizes) >= rank else expand_dims(a, new_axes[len(a.sizes)])

    implements(f"atleast_{rank}d")(lambda *arys: one(arys[0]) if len(arys) == 1 else tuple(map(one, arys)))


_define_at_least(1, [(0,)])
_define_at_least(2, [(0, 1), (0,)])
_define_at_least(3, [(0, 1, 2), (0, 2), (2,)])


@implements("broadcast_to")
def broadcast_to(array: Operand, shape: Shape, subok: bool = False) -> StagedArray:
    a, sizes = as_array(array), new_shape(shape)
    if len(sizes) < len(a.sizes):
        raise ValueError("input operand has more dimensions than allowed by the axis remapping")
    ops.broadcast_to(a.value, sizes)
    return a.with_step(views.fixed(sizes, lambda x: ops.broadcast(x, sizes), np.broadcast_to, sizes))


@implements("broadcast_arrays")
def broadcast_arrays(*args: Operand, subok: bool = False) -> tuple[StagedArray, ...]:
    require(args)
    arrays = [as_array(a) for a in args]
    sizes = ops.broadcast_shapes(*(a.sizes for a in arrays))
    return tuple(
        a if list(a.sizes) == sizes else a.maybe_view(ops.broadcast(a.value, sizes), _spread, sizes) for a in arrays
    )


def _spread(real: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_arrays(real, np.broadcast_to(0, shape))[0]


@implements("flip")
def flip(m: Operand, axis: Axes = None) -> Array:
    axes = axes_of(axis, rank_of(m))
    return get_item(m, tuple(slice(None, None, -1 if k in axes else None) for k in range(rank_of(m))))


implements("flipud")(lambda m: flip(m, 0))
implements("fliplr")(lambda m: flip(m, 1))


@implements("rot90")
def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    m = as_array(m)[...]
    if len(axes_of(axes, len(m.sizes))) != 2:
        raise ValueError("len(axes) must be 2.")
    for _ in range(concrete(k) % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m
