"""Rules for linear algebra. A factorization reads only the lower triangle, so only that gets a gradient.

None of them raises, and a matrix whose result is unused gets zeros, however singular or full of NaN it is.
"""

from collections.abc import Sequence

import numpy as np

from to_static.autograd.rules.table import unless_unused, vjp
from to_static.autograd.rules.ties import Gaps
from to_static.ir import Constant, ConversionError, Value, bind, ops
from to_static.ir.ops import scaled_product, swap_last
from to_static.ir.primitives import linalg


def _real_only(name: str, x: Value) -> None:
    if x.dtype.kind == "c":
        cause = f"the gradient of `{name}` is computed only for real matrices"
        raise ConversionError(cause, "Write A + iB as the real matrix [[A, -B], [B, A]].")


def _as_matrices(x: Value) -> Value:
    return ops.expand_dims(x, [-2, -1])


def _identity_like(x: Value) -> Value:
    return ops.eye(ops.dim(x, -1), ops.dim(x, -1), x.dtype)


def _lower_half(x: Value) -> Value:
    """The lower triangle, with half the diagonal."""
    row, column = ops.positions(ops.shape(x)[-2:], 0), ops.positions(ops.shape(x)[-2:], 1)
    return ops.where(row > column, x, ops.where(ops.eq(row, column), x * 0.5, 0))


def _if_used(grads: Sequence[Value | None], part: Value, gaps: Gaps | None = None) -> Value:
    """Matrix by matrix."""
    if gaps is not None and gaps.is_surely_used:
        return part
    is_unused: Value = Constant(True)
    for grad in (grad for grad in grads if grad is not None):
        is_unused &= _as_matrices(ops.reduce("minimum", ops.eq(grad, 0), range(part.ndim - 2, grad.ndim)))
    return unless_unused(is_unused, part)


def _solved_back(grad: Value, out: Value, a: Value, b: Value, quiet: bool = False) -> Value:
    is_unused = ops.reduce("minimum", ops.eq(grad, 0), [-2], keepdims=True)
    return unless_unused(is_unused, ops.solve(swap_last(a), grad, quiet=True))


def _cholesky(grad: Value, out: Value, a: Value, quiet: bool = False) -> Value:
    _real_only("cholesky", a)
    upper = swap_last(out)
    half = ops.solve(upper, _lower_half(upper @ grad), quiet=True)
    full = swap_last(ops.solve(upper, swap_last(half), quiet=True))
    return _if_used([grad], _lower_half(full + swap_last(full)))


def _small_cofactors(a: Value, size: int) -> Value:
    """As polynomials, whose own derivatives are right at a singular matrix too."""

    def moved(rows: int, columns: int) -> Value:
        order = [Constant((np.arange(size) + shift) % size) for shift in (rows, columns)]
        return ops.take(ops.take(a, order[0], a.ndim - 2), order[1], a.ndim - 1)

    if size == 2:
        return moved(1, 1) * Constant([[1, -1], [-1, 1]], a.dtype)
    return moved(1, 1) * moved(2, 2) - moved(1, 2) * moved(2, 1) if size == 3 else ops.full(ops.shape(a), 1, a.dtype)


def _cofactors(given: Value) -> Value:
    """det(a) times the transposed inverse, by way of an SVD where `a` is singular."""
    if (size := given.type.shape[-1]) is not None and size <= 3:
        return _small_cofactors(given, size)
    is_sound = ops.reduce("minimum", ops.is_finite(given), [-2, -1], keepdims=True)
    determinant = bind(linalg.det, a := ops.where(is_sound, given, _identity_like(given)))

    def regular() -> list[Value]:
        # `det` has factored this same matrix, and met no zero pivot.
        return [_as_matrices(determinant) * swap_last(ops.inverse(a, quiet=True))]

    def singular() -> list[Value]:
        u, s, vt = bind(linalg.svd, a, quiet=True)
        others = ops.reduce("mul", ops.where(_identity_like(s) > 0, 1, ops.expand_dims(s, [-2])), [-1])
        sign = _as_matrices(bind(linalg.det, u) * bind(linalg.det, vt))
        return [sign * ops.conj((u * ops.expand_dims(ops.cast(others, a.dtype), [-2])) @ vt)]

    (found,) = ops.cond(ops.reduce("minimum", ops.ne(determinant, 0)), regular, singular)
    return ops.where(is_sound, ops.reshape(found, ops.shape(a)), np.nan)


def _slogdet(grads: Sequence[Value | None], out: Sequence[Value], a: Value) -> Value | None:
    _real_only("slogdet", a)
    if grads[1] is None:
        return None
    # One singular matrix would fail the inverse of its whole batch.
    is_regular = _as_matrices(ops.is_finite(out[1]))
    inverse = ops.inverse(ops.where(is_regular, a, _identity_like(a)), quiet=True)
    return ops.scale(_as_matrices(grads[1]), ops.where(is_regular, swap_last(inverse), np.nan))


def _diagonal(values: Value) -> Value:
    return ops.where(_identity_like(values) > 0, ops.expand_dims(values, [-2]), 0)


def _skew(x: Value) -> Value:
    return (x - swap_last(x)) * 0.5


def _eigh(grads: Sequence[Value | None], out: Sequence[Value], a: Value, quiet: bool = False) -> Value:
    _real_only("eigh", a)
    values, vectors = out
    inner = _diagonal(ops.zeros_like(values) if grads[0] is None else grads[0])
    gaps = None
    if grads[1] is not None:
        gaps = Gaps(values, grads[0], [grads[1]])
        inner += gaps.over_differences(_skew(swap_last(vectors) @ grads[1]))
    full = vectors @ inner @ swap_last(vectors)
    return _if_used(grads, _lower_half(full + swap_last(full)), gaps)


def _svd(grads: Sequence[Value | None], out: Sequence[Value], a: Value, quiet: bool = False) -> Value:
    _real_only("svd", a)
    u, s, vt = out
    v, inner = swap_last(vt), _diagonal(ops.zeros_like(s) if grads[1] is None else grads[1])
    if grads[0] is None and grads[2] is None:
        return _if_used(grads, u @ inner @ vt)
    u_grad = ops.zeros_like(u) if grads[0] is None else grads[0]
    v_grad = ops.zeros_like(v) if grads[2] is None else swap_last(grads[2])
    gaps, left, right = Gaps(s, grads[1], [u_grad, v_grad]), swap_last(u) @ u_grad, vt @ v_grad
    inner += gaps.over_differences(_skew(left + right)) + gaps.over_sums(_skew(left - right))

    def beyond(vectors: Value, grad: Value, turn: Value) -> Value:
        """What lies outside the span of the vectors, which is nothing if there is a full set."""
        is_thin = ops.as_value(ops.dim(vectors, -2) > ops.dim(vectors, -1))
        return ops.where(is_thin, gaps.over_values(grad - vectors @ turn), 0)

    return _if_used(grads, (u @ inner + beyond(u, u_grad, left)) @ vt + u @ swap_last(beyond(v, v_grad, right)), gaps)


vjp(
    linalg.matmul,
    lambda grad, out, a, b, **_: scaled_product(grad, swap_last(b), absorbing=0),
    lambda grad, out, a, b, **_: scaled_product(swap_last(a), grad, absorbing=1),
)
vjp(
    linalg.solve,
    lambda grad, out, a, b, **_: -scaled_product(_solved_back(grad, out, a, b), swap_last(out), absorbing=0),
    _solved_back,
)
vjp(linalg.cholesky, _cholesky)
vjp(linalg.det, lambda grad, out, a: ops.scale(_as_matrices(grad), _cofactors(a)))
vjp(linalg.slogdet, _slogdet)
vjp(linalg.eigh, _eigh)
vjp(linalg.svd, _svd)
