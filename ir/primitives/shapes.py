"""Primitives that read or change a shape. Sizes are int64 scalar operands."""

import functools
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Conditions, Constant, Described, Kind, Primitive, Size, Value
from to_static.ir.primitives.elementwise import bounds_of, cast, eq, maximum
from to_static.ir.primitives.signatures import are_arrays, are_indices, are_whole
from to_static.ir.types import FLOAT64, INT64, ArrayType, ListType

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
    lambda x, axis: not isinstance(x.type, ListType) and are_whole((axis,), 0, x.ndim - 1),
    fold=_fold_dim,
    bounds=lambda x, axis: (0, LARGEST_SIZE),
    has_gradient=False,
)


def same_type(x: Value, *_: Value, **__: object) -> Described:
    return x.dtype, x.sizes


def position_bounds(x: Value, **_: object) -> tuple[int, int]:
    """Of an index into the last axis."""
    return 0, max((x.type.shape[-1] or LARGEST_SIZE) - 1, 0)


def shape_of(x: Value) -> list[Value]:
    return [Constant(n, INT64) if isinstance(n, int) else bind(dim, x, axis=axis) for axis, n in enumerate(x.sizes)]


def as_real(size: Value) -> Value:
    """Floats cannot wrap around, and are exact for any size that passes."""
    return Constant(size.data, FLOAT64) if isinstance(size, Constant) else bind(cast, size, dtype=FLOAT64)


def equal(first: Sequence[Value], second: Sequence[Value]) -> Conditions:
    return (bind(eq, a, b) for a, b in zip(first, second) if size_of(a) != size_of(b))


def _count(sizes: Iterable[Value]) -> Value:
    return functools.reduce(operator.mul, map(as_real, sizes), Constant(1.0))


def possible(sizes: Sequence[Value]) -> Conditions:
    """That an array can have this shape."""
    yield from (size >= 0 for size in sizes)
    yield _count(bind(maximum, size, Constant(1, INT64)) for size in sizes) <= LARGEST_SIZE


def _can_broadcast(x: Value, *shape: Value) -> Conditions:
    yield from possible(shape)
    for own, size in zip(shape_of(x)[::-1], shape[::-1]):
        yield bind(eq, own, Constant(1, INT64)) | bind(eq, own, size)


def _reshaped(x: Value, *shape: Value) -> Described:
    return x.dtype, tuple(map(size_of, shape))


def filling(x: Value) -> Value | None:
    """The scalar that was broadcast to give `x`, if one was."""
    return source[0] if (source := x.made_by(broadcast)) and not source[0].ndim else None


def _fold_reshape(x: Value, *shape: Value) -> Value | None:
    if x.sizes == tuple(map(size_of, shape)):
        return x
    if source := x.made_by(reshape):
        return bind(reshape, source[0], *shape)
    return None if (scalar := filling(x)) is None else bind(broadcast, scalar, *shape)


def _fold_broadcast(x: Value, *shape: Value) -> Value | None:
    if x.sizes == tuple(map(size_of, shape)):
        return x
    return bind(broadcast, source[0], *shape) if (source := x.made_by(broadcast)) else None


def _fold_transpose(x: Value, axes: tuple[int, ...]) -> Value | None:
    if axes == tuple(range(x.ndim)):
        return x
    if (op := x.producer) is not None and op.primitive is transpose:
        return bind(transpose, op.operands[0], axes=tuple(op.attributes["axes"][axis] for axis in axes))
    return None


def _broadcast(x: np.ndarray, *shape: np.ndarray) -> np.ndarray:
    result = np.empty(tuple(map(int, shape)), x.dtype)
    result[...] = x
    return result


_view = functools.partial(Primitive, kind=Kind.VIEW, bounds=lambda x, *_, **__: x.bounds, is_cheap=True)
reshape = _view(
    "reshape",
    _reshaped,
    lambda x, *shape: np.reshape(x, tuple(map(int, shape))),
    lambda x, *shape: are_arrays(x) and are_indices(*shape),
    lambda x, *shape: (*possible(shape), bind(eq, _count(shape_of(x)), _count(shape))),
    fold=_fold_reshape,
    is_total=True,
)
# Any dimension of the operand may turn out to be 1.
broadcast = _view(
    "broadcast",
    _reshaped,
    _broadcast,
    lambda x, *shape: are_arrays(x) and are_indices(*shape) and x.ndim <= len(shape),
    _can_broadcast,
    fold=_fold_broadcast,
    creates=True,
)
transpose = _view(
    "transpose",
    lambda x, axes: (x.dtype, tuple(x.sizes[axis] for axis in axes)),
    lambda x, axes: np.transpose(x, axes),
    lambda x, axes: are_arrays(x) and are_whole(axes, 0, x.ndim) and sorted(axes) == list(range(x.ndim)),
    fold=_fold_transpose,
    is_total=True,
)
iota = Primitive(
    "iota",
    lambda count: (INT64, (size_of(count),)),
    lambda count: np.arange(int(count), dtype=np.int64),
    lambda count: are_indices(count),
    lambda count: possible([count]),
    bounds=lambda count: (0, max(bounds_of(count)[1] - 1, 0)),
    is_total=True,
    creates=True,
    is_cheap=True,
    has_gradient=False,
)


def _concatenated(total: Value, *parts: Value, axis: int) -> Described:
    sizes = [next((n for n in column if isinstance(n, int)), column[0]) for column in zip(*(p.sizes for p in parts))]
    sizes[axis] = size_of(total)
    return parts[0].dtype, tuple(sizes)


def _are_parts(total: Value, *parts: Value, axis: int) -> bool:
    are_alike = are_arrays(*parts) and len({part.ndim for part in parts}) == 1
    return are_alike and are_indices(total) and are_whole((axis,), 0, parts[0].ndim - 1)


def _parts_fit(total: Value, *parts: Value, axis: int) -> Conditions:
    first, *others = shapes = list(map(shape_of, parts))
    yield bind(eq, total, functools.reduce(operator.add, [shape[axis] for shape in shapes]))
    for shape in others:
        yield from equal(shape[:axis] + shape[axis + 1 :], first[:axis] + first[axis + 1 :])


def _concat(total: np.ndarray, *parts: np.ndarray, axis: int) -> np.ndarray:
    return np.concatenate(parts, axis)


concat = Primitive("concat", _concatenated, _concat, _are_parts, _parts_fit, is_total=True, is_cheap=True)
# Fills a slot that the path taken never reads.
undefined = Primitive(
    "undefined",
    lambda type: type,
    lambda type: np.zeros(type.least_shape, type.dtype),
    lambda type: type.__class__ is ArrayType,
    is_folded=False,
    has_gradient=False,
)
