"""Functions of square matrices, and factorizations."""

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.arrangements import eye, lower_triangle, tril, triu
from to_static.ir.ops.control import cond
from to_static.ir.ops.elementwise import cast, conj, isnan, maximum, real, squared_magnitude, stop_gradient, where
from to_static.ir.ops.fourier import resized
from to_static.ir.ops.products import matmul, swap_last, with_one_batch
from to_static.ir.ops.reductions import reduce, reduce_sum
from to_static.ir.ops.shapes import broadcast, expand_dims, reshape, squeeze
from to_static.ir.ops.sizes import check, dim, same, shape, smaller
from to_static.ir.ops.solvers import adjoint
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


def hermitian_from_lower(a: Value) -> Value:
    if a.dtype.kind != "c":
        return where(lower_triangle(shape(a)), a, swap_last(a))
    return tril(a, -1) + adjoint(tril(a, -1)) + cast(triu(tril(real(a), 0), 0), a.dtype)


def eigh(a: Value, upper: bool = False) -> list[Value]:
    return bind(linalg.eigh_upper, adjoint(require_square(a))) if upper else bind(linalg.eigh, require_square(a))


def eig(a: Value, widens: bool = True) -> list[Value]:
    """The results are complex."""
    return bind(linalg.eig if widens or a.dtype != np.float32 else linalg.eig_narrow, require_square(a))


def svd(a: Value, is_full: bool = False) -> list[Value]:
    return bind(linalg.full_svd if is_full and a.sizes[-1] != a.sizes[-2] else linalg.svd, a)


def qr(a: Value, is_full: bool = False) -> list[Value]:
    *batch, rows, columns = shape(a)
    side = smaller(rows, columns)
    is_full = is_full and same(side, rows) is not True
    q, r = bind(linalg.full_qr if is_full else linalg.qr, a)
    r = reshape(r, [*batch, side, columns])
    return [q, swap_last(resized(swap_last(r), rows))] if is_full else [reshape(q, [*batch, rows, side]), r]


def lstsq(a: Value, b: Value, cutoff: Value) -> list[Value]:
    """The solution, the rank and the singular values. The shapes must be known to fit."""
    return bind(linalg.lstsq, a, b, stop_gradient(cutoff))


def squared_residuals(a: Value, x: Value, b: Value) -> Value:
    return reduce_sum(squared_magnitude(b - matmul(a, x)), [-2])


def pseudo_inverse(a: Value, cutoff: Value) -> Value:
    """Singular values up to `cutoff` times the largest count as zero."""
    check(~reduce("maximum", isnan(a)), np.linalg.LinAlgError, "SVD did not converge")

    def of_wide(x: Value) -> Value:
        # LAPACK would take a cutoff of 0, or of 1 and more, to mean its own.
        identity = broadcast(eye(dim(x, -2), dim(x, -2), x.dtype), [*shape(x)[:-1], dim(x, -2)])
        return where(cutoff < 1, lstsq(x, identity, maximum(cutoff, 1e-300))[0], 0)

    (found,) = cond(dim(a, -2) > dim(a, -1), lambda: [adjoint(of_wide(adjoint(a)))], lambda: [of_wide(a)])
    return reshape(found, shape(swap_last(a)))
