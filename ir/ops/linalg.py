"""Functions of square matrices, and factorizations."""

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.arrangements import eye
from to_static.ir.ops.elementwise import conj
from to_static.ir.ops.products import matmul, swap_last, with_one_batch
from to_static.ir.ops.shapes import broadcast, expand_dims, reshape, squeeze
from to_static.ir.ops.sizes import check, dim, same, shape
from to_static.ir.primitives import linalg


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
    return bind(linalg.solve, *with_one_batch(a, b), **how)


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


def cholesky(a: Value, upper: bool = False) -> Value:
    """Only the lower triangle is read."""
    lower = bind(linalg.cholesky, require_square(a))
    return conj(swap_last(lower)) if upper else lower


def eigh(a: Value) -> list[Value]:
    return bind(linalg.eigh, require_square(a))


def svd(a: Value) -> list[Value]:
    return bind(linalg.svd, a)
