"""Rules for linear algebra. A factorization reads only the lower triangle, so only that gets a gradient."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.autograd.rules.table import vjp
from to_static.ir import ConversionError, Value, bind, ops
from to_static.ir.ops import swap_last
from to_static.ir.primitives import linalg


def _real_only(name: str, x: Value) -> None:
    if x.dtype.kind == "c":
        raise ConversionError(f"the gradient of `{name}` is computed only for real matrices")


def _as_matrices(x: Value) -> Value:
    return ops.expand_dims(x, [-2, -1])


def _lower_half(x: Value) -> Value:
    """The lower triangle, with half the diagonal."""
    row, column = ops.positions(ops.shape(x)[-2:], 0), ops.positions(ops.shape(x)[-2:], 1)
    return ops.where(row > column, x, ops.where(ops.eq(row, column), x * 0.5, 0))


def _cholesky(grad: Value, out: Value, a: Value, quiet: bool = False) -> Value:
    _real_only("cholesky", a)
    upper = swap_last(out)
    full = swap_last(ops.solve(upper, swap_last(ops.solve(upper, _lower_half(upper @ grad)))))
    return _lower_half(full + swap_last(full))


def _cofactors(a: Value) -> Value:
    """det(a) times the transposed inverse, by way of an SVD where `a` is singular."""
    determinant = bind(linalg.det, a)

    def regular() -> list[Value]:
        return [_as_matrices(determinant) * swap_last(ops.inverse(a))]

    def singular() -> list[Value]:
        u, s, vt = bind(linalg.svd, a)
        size = ops.dim(a, -1)
        others = ops.reduce("mul", ops.where(ops.eye(size, size, s.dtype) > 0, 1, ops.expand_dims(s, [-2])), [-1])
        sign = _as_matrices(bind(linalg.det, u) * bind(linalg.det, vt))
        return [sign * ops.conj((u * ops.expand_dims(ops.cast(others, a.dtype), [-2])) @ vt)]

    return ops.reshape(ops.cond(ops.reduce("minimum", ops.ne(determinant, 0)), regular, singular)[0], ops.shape(a))


def _slogdet(grads: Sequence[Value | None], out: Sequence[Value], a: Value) -> Value | None:
    _real_only("slogdet", a)
    return None if grads[1] is None else _as_matrices(grads[1]) * swap_last(ops.inverse(a))


def _inverse_gaps(values: Value) -> Value:
    """1 / (values[j] - values[i]) off the diagonal, and 0 on it."""
    is_diagonal = ops.eye(ops.dim(values, -1), ops.dim(values, -1), values.dtype) > 0
    gaps = ops.expand_dims(values, [-2]) - ops.expand_dims(values, [-1])
    return ops.where(is_diagonal, 0, 1 / ops.where(is_diagonal, 1, gaps))


def _diagonal(values: Value) -> Value:
    return ops.eye(ops.dim(values, -1), ops.dim(values, -1), values.dtype) * ops.expand_dims(values, [-2])


def _eigh(grads: Sequence[Value | None], out: Sequence[Value], a: Value, quiet: bool = False) -> Value:
    _real_only("eigh", a)
    values, vectors = out
    inner = _diagonal(ops.zeros_like(values) if grads[0] is None else grads[0])
    if grads[1] is not None:
        inner = inner + ops.scale(swap_last(vectors) @ grads[1], _inverse_gaps(values))
    full = vectors @ inner @ swap_last(vectors)
    return _lower_half(full + swap_last(full))


def _svd(grads: Sequence[Value | None], out: Sequence[Value], a: Value, quiet: bool = False) -> Value:
    _real_only("svd", a)
    u, s, vt = out
    row, gaps = ops.expand_dims(s, [-2]), _inverse_gaps(s * s)
    total = u @ _diagonal(ops.zeros_like(s) if grads[1] is None else grads[1]) @ vt

    def side(vectors: Value, grad: Value, other: Value) -> Value:
        turn = swap_last(vectors) @ grad
        inside = ops.scale(turn - swap_last(turn), gaps) * row
        return (vectors @ inside + ops.scale(grad - vectors @ turn, 1 / row)) @ other

    if grads[0] is not None:
        total = total + side(u, grads[0], vt)
    if grads[2] is not None:
        total = total + swap_last(side(swap_last(vt), swap_last(grads[2]), swap_last(u)))
    return total


vjp(linalg.matmul, lambda grad, out, a, b: grad @ swap_last(b), lambda grad, out, a, b: swap_last(a) @ grad)
vjp(
    linalg.solve,
    lambda grad, out, a, b, quiet=False: -(ops.solve(swap_last(a), grad) @ swap_last(out)),
    lambda grad, out, a, b, quiet=False: ops.solve(swap_last(a), grad),
)
vjp(linalg.cholesky, _cholesky)
vjp(linalg.det, lambda grad, out, a: _as_matrices(grad) * _cofactors(a))
vjp(linalg.slogdet, _slogdet)
vjp(linalg.eigh, _eigh)
vjp(linalg.svd, _svd)
vjp(linalg.fft, lambda grad, out, x, inverse: bind(linalg.fft, grad, inverse=inverse))
