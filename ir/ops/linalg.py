"""Matrix products and factorizations."""

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.arrangements import eye
from to_static.ir.ops.reductions import reduce_sum
from to_static.ir.ops.shapes import broadcast, broadcast_shapes, expand_dims, move_axis, reshape, squeeze
from to_static.ir.ops.sizes import check, dim, product, same, shape
from to_static.ir.primitives import linalg


def swap_last(x: Value) -> Value:
    return move_axis(x, -1, -2)


def _with_one_batch(a: Value, b: Value) -> tuple[Value, Value]:
    batch = broadcast_shapes(shape(a)[:-2], shape(b)[:-2])
    return broadcast(a, [*batch, *shape(a)[-2:]]), broadcast(b, [*batch, *shape(b)[-2:]])


def matmul(a: Value, b: Value) -> Value:
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    inner, other = dim(a, -1), dim(b, -min(b.ndim, 2))
    message = "matmul: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    check(same(inner, other), ValueError, message, other, inner)
    if a.ndim == b.ndim == 1:
        inner = other if isinstance(other, int) else inner
        return reduce_sum(reshape(a, [inner]) * reshape(b, [inner]))
    if b.ndim == 1:
        return squeeze(matmul(a, reshape(b, [inner, 1])), [-1])
    if a.ndim == 1:
        return squeeze(matmul(reshape(a, [1, other]), b), [-2])
    if b.ndim == 2 and a.ndim > 2:
        rows = shape(a)[:-1]
        return reshape(bind(linalg.matmul, reshape(a, [product(rows), inner]), b), [*rows, dim(b, 1)])
    return bind(linalg.matmul, *_with_one_batch(a, b))


def scaled_product(a: Value, b: Value, absorbing: int) -> Value:
    """`a @ b` for matrices that fit. As in `scale`, the zeros of one factor give zero even against infinity or NaN."""
    return bind(linalg.matmul, a, b, absorbing=absorbing)


def require_square(a: Value) -> Value:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    check(same(dim(a, -1), dim(a, -2)), np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    return reshape(a, [*shape(a)[:-1], dim(a, -2)])


def solve(a: Value, b: Value, **how: bool) -> Value:
    a = require_square(a)
    if b.ndim == 1:
        return squeeze(solve(a, expand_dims(b, [1]), **how), [-1])
    message = "solve: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    check(same(dim(a, -1), dim(b, -2)), ValueError, message, dim(b, -2), dim(a, -1))
    return bind(linalg.solve, *_with_one_batch(a, b), **how)


def inverse(a: Value, **how: bool) -> Value:
    a = require_square(a)
    return solve(a, eye(dim(a, -1), dim(a, -1), a.dtype), **how)


def matrix_power(a: Value, exponent: int) -> Value:
    """By squaring. The exponent is not negative."""
    a = require_square(a)
    result = a if exponent else broadcast(eye(dim(a, -1), dim(a, -1), a.dtype), shape(a))
    for bit in f"{exponent:b}"[1:]:
        result = matmul(result, result)
        result = matmul(result, a) if bit == "1" else result
    return result


def det(a: Value) -> Value:
    return bind(linalg.det, require_square(a))


def slogdet(a: Value) -> list[Value]:
    return bind(linalg.slogdet, require_square(a))


def cholesky(a: Value) -> Value:
    return bind(linalg.cholesky, require_square(a))


def eigh(a: Value) -> list[Value]:
    return bind(linalg.eigh, require_square(a))


def svd(a: Value) -> list[Value]:
    return bind(linalg.svd, a)
