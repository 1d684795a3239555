"""Products, norms and distances."""

import functools
from typing import Any

from to_static.ir import Constant, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import spellings
from to_static.tensor.functions.constructors import diagonal
from to_static.tensor.kinds import Integers
from to_static.tensor.wrapping import (
    axes_of,
    axis_of,
    composite,
    dtype_of,
    floating,
    in_float32,
    promoted,
    public,
)
from to_static.tracing import NeedsConcrete


def _name_third(arguments: spellings.Arguments, _: spellings.Keywords) -> spellings.Arguments:
    return arguments[:2] if len(arguments) == 3 and isinstance(arguments[2], str | None) else arguments


@public("matmul", "mm", "bmm", "mv", respell=_name_third)
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    factors = zip(promoted(x, y), (transpose_x, transpose_y))
    return ops.matmul(*(ops.swap_last(z) if flip and z.ndim > 1 else z for z, flip in factors))


@public()
def dot(x: Value, y: Value) -> Value:
    """Row by row, for matrices."""
    ops.check(ops.same(ops.size(x), ops.size(y)), ValueError, "dot needs two Tensors of one shape")
    return ops.reduce_sum(ops.mul(*promoted(x, y)), [-1])


public("outer", "ger")(lambda x, y: ops.outer(*promoted(x, y)))
public("kron")(lambda x, y: ops.kron(*promoted(x, y)))
public("einsum")(lambda equation, *operands: ops.einsum(equation, promoted(*operands)))
public("addmm", "baddbmm")(lambda input, x, y, beta=1.0, alpha=1.0: beta * input + alpha * matmul(x, y))
public("trace")(lambda x, offset=0, axis1=0, axis2=1: ops.reduce_sum(diagonal(x, offset, axis1, axis2), [-1]))
public("multi_dot")(lambda x: functools.reduce(matmul, x))
public("vecdot")(lambda x, y, axis=-1: ops.reduce_sum(ops.mul(*promoted(ops.conj(x), y)), [axis]))


@public()
def inner(x: Value, y: Value) -> Value:
    a, b = promoted(x, y)
    return ops.tensordot(a, b, [(a.ndim - 1, b.ndim - 1)]) if a.ndim and b.ndim else a * b


@public()
def tensordot(x: Value, y: Value, axes: Any = 2) -> Value:
    """`axes` is a count, the axes of both, or a list for each, of which the shorter ends as the longer does."""
    if isinstance(axes, Value):
        if not isinstance(axes, Constant):
            raise NeedsConcrete("the axes of tensordot", axes)
        axes = axes.data.tolist()
    if isinstance(axes, int):
        axes = [list(range(x.ndim - axes, x.ndim)), list(range(axes))]
    own, other = (axes[0], axes[min(len(axes) - 1, 1)]) if axes and isinstance(axes[0], list) else (axes, axes)
    own, other = own + other[len(own) :], other + own[len(other) :]
    a, b = promoted(x, y)
    pairs = [(axis_of(i, a.ndim), axis_of(j, b.ndim)) for i, j in zip(own, other)]
    for i, j in pairs:
        # An axis of size 1 is broadcast.
        a, b = (
            ops.reduce_sum(z, [k], True) if n == 1 else z for z, k, n in ((a, i, ops.dim(b, j)), (b, j, ops.dim(a, i)))
        )
    return ops.tensordot(a, b, pairs)


@public()
def cross(x: Value, y: Value, axis: int | None = 9) -> Value:
    """By default, along the first axis of size 3."""
    if axis in (9, None):
        axis = next((k for k, size in enumerate(ops.shape(x)) if static(size, "which axis has size 3") == 3), -1)
    along = axis_of(axis, x.ndim)  # type: ignore[arg-type]
    a, b = (ops.move_axis(z, along, -1) for z in promoted(x, y))
    a, b = (ops.require_shape(z, [*ops.shape(z)[:-1], 3], "a cross product needs an axis of size 3") for z in (a, b))
    return ops.move_axis(ops.cross(a, b), -1, along)


def _as(x: Value, dtype: DType) -> Value:
    return x if dtype is None else ops.cast(x, dtype_of(dtype))


@composite()
def norm(
    x: Value, p: float | str | None = None, axis: Integers | None = None, keepdim: bool = False, *, dtype: DType = None
) -> Value:
    """A vector norm, unless exactly two axes are named."""
    x, axes, order = _as(x, dtype), axes_of(axis, x), 2 if p in (None, "fro") else p
    is_matrix = p == "nuc" or (p not in (None, "fro") and axis is not None and len(axes) == 2)
    compute = functools.partial(ops.matrix_norm, allows_empty=False) if is_matrix else ops.vector_norm
    result = in_float32(compute, x, order, axes)
    return ops.expand_dims(result, axes) if keepdim else result


@public()
def vector_norm(
    x: Value, p: float = 2.0, axis: Integers | None = None, keepdim: bool = False, *, dtype: DType = None
) -> Value:
    result = in_float32(ops.vector_norm, _as(x, dtype), p, axes := axes_of(axis, x))
    return ops.expand_dims(result, axes) if keepdim else result


@public()
def matrix_norm(x: Value, p: float | str = "fro", axis: Integers = (-2, -1), keepdim: bool = False) -> Value:
    if len(axes_of(axis, x)) != 2:
        raise ValueError("a matrix norm needs two axes")
    return norm(x, p, axis, keepdim)


public("dist")(lambda x, y, p=2: vector_norm(ops.sub(*promoted(x, y)), p))


@public()
def cdist(x: Value, y: Value, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Value:
    """`compute_mode` only trades precision for speed. This is always the precise way."""
    if p < 0 or x.ndim < 2 or y.ndim < 2:
        raise ValueError("cdist takes matrices, and an order that is not negative")
    ops.check(ops.same(ops.dim(x, -1), ops.dim(y, -1)), ValueError, "the rows of x and y must be equally long")
    a, b = promoted(floating(x), y)
    return ops.pairwise_distances(a, b, p)


@public()
def pdist(x: Value, p: float = 2.0) -> Value:
    return ops.gather(table := cdist(x, x, p), ops.nonzero(~ops.lower_triangle(ops.shape(table))))


@public()
def renorm(x: Value, p: float, axis: int, max_norm: float) -> Value:
    """Each slice along `axis` is scaled down to that norm."""
    lengths = vector_norm(
        ops.expand_dims(x, [-1]), p, [k for k in range(x.ndim + 1) if k != axis_of(axis, x.ndim)], True
    )
    lengths = ops.squeeze(lengths, [-1])
    return x * ops.where(lengths > max_norm, max_norm / lengths, 1)
