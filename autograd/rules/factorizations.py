"""Reverse rules for factorizations. A Hermitian one reads only the lower triangle, so only that gets a gradient.

The formulas take and give the conjugates of our cotangents. Where a result depends on a phase or a basis that LAPACK
is free to choose, the gradient is NaN.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from to_static.autograd.rules.matrices import (
    column,
    diagonal,
    diagonal_of,
    is_defective,
    is_lost,
    largest,
    lower_half,
    on_diagonal,
    real_peaks,
    reciprocal_quotients,
    row,
    skew,
)
from to_static.autograd.rules.table import or_zeros, unless_unused, vjp
from to_static.autograd.rules.ties import Gaps
from to_static.ir import Constant, Value, bind, ops
from to_static.ir.ops import adjoint, swap_last
from to_static.ir.primitives import linalg

Grads = Sequence[Value | None]

_LEAST_BLOCKED, _BLOCKS = 512, 5


def _conjugated(rule: Callable[..., Value]) -> Callable[..., Value]:
    def call(grads: Value | Grads, out: Value | Sequence[Value], *operands: Value, quiet: bool = False) -> Value:
        given = ops.conj(grads) if isinstance(grads, Value) else [x if x is None else ops.conj(x) for x in grads]
        return ops.conj(rule(given, out, *operands))

    return call


def _if_used(grads: Grads, part: Value, gaps: Gaps | None = None) -> Value:
    """Matrix by matrix."""
    if gaps is not None and gaps.is_surely_used:
        return part
    is_unused: Value = Constant(True)
    for grad in (grad for grad in grads if grad is not None):
        all_zero = ops.reduce("minimum", ops.eq(grad, 0), range(part.ndim - 2, grad.ndim))
        is_unused &= ops.expand_dims(all_zero, [-2, -1])
    return unless_unused(is_unused, part)


def _unless_arbitrary(turn: Value, grad: Value, part: Value) -> Value:
    """`turn` is how the result changes with a free choice, and is mere rounding if it does not."""
    is_arbitrary = largest(turn) > ops.maximum(largest(grad), 0) * float(np.finfo(part.dtype).eps) ** 0.6
    return ops.where(is_arbitrary, np.nan, part)


def _unless_phased(products: Value, grad: Value, part: Value) -> Value:
    return _unless_arbitrary(row(ops.imag(diagonal_of(products))), grad, part) if part.dtype.kind == "c" else part


def _by_parts(divide: Callable[[Value], Value], x: Value) -> Value:
    return ops.elementwise("complex", divide(ops.real(x)), divide(ops.imag(x))) if x.dtype.kind == "c" else divide(x)


def _below_diagonal(upper: Value, x: Value) -> Value:
    """`upper @ x`, where only the lower triangle is wanted. By blocks of rows, that is a quarter of the work."""
    size = upper.type.shape[-1]
    if upper.ndim != 2 or size is None or size < _LEAST_BLOCKED:
        return upper @ x
    result = ops.zeros_like(x)
    for start in range(0, size, height := -(-size // _BLOCKS)):
        rows, rest = (start, min(height, size - start), 1), (start, size - start, 1)
        columns = 0, start + rows[1], 1
        result = ops.update(result, [rows, columns], ops.read(upper, [rows, rest]) @ ops.read(x, [rest, columns]))
    return result


def _cholesky(grad: Value, out: Value, a: Value) -> Value:
    upper = adjoint(out)
    half = ops.triangular_solve(upper, lower_half(_below_diagonal(upper, grad)), lower=False)
    full = ops.triangular_solve(upper, adjoint(half), lower=False)
    return _if_used([grad], lower_half(full + adjoint(full)))


def _eigh(grads: Grads, out: Sequence[Value], a: Value) -> Value:
    values, vectors = out
    inner, gaps = diagonal(or_zeros(grads[0], values), a.dtype), None
    if grads[1] is not None:
        gaps, turn = Gaps(values, grads[0], [grads[1]]), adjoint(vectors) @ grads[1]
        inner = _unless_phased(turn, grads[1], inner + _by_parts(gaps.over_differences, skew(turn)))
    full = vectors @ inner @ adjoint(vectors)
    return _if_used(grads, lower_half(full + adjoint(full)), gaps)


def _svd(grads: Grads, out: Sequence[Value], a: Value) -> Value:
    u, s, vh = out
    v, inner = adjoint(vh), diagonal(or_zeros(grads[1], s), a.dtype)
    if grads[0] is None and grads[2] is None:
        return _if_used(grads, u @ inner @ vh)
    u_grad, v_grad = or_zeros(grads[0], u), adjoint(or_zeros(grads[2], vh))
    gaps, left, right = Gaps(s, grads[1], [u_grad, v_grad]), adjoint(u) @ u_grad, vh @ v_grad
    inner += _by_parts(gaps.over_differences, skew(left + right)) + _by_parts(gaps.over_sums, skew(left - right))
    if a.dtype.kind == "c":
        phases = ops.where(on_diagonal(ops.dim(s, -1)), gaps.over_values(ops.imag(left - right) * 0.5), 0)
        inner = _unless_phased(left + right, ops.concat([u_grad, v_grad], -2), inner + ops.cast(phases, a.dtype) * 1j)

    def beyond(vectors: Value, grad: Value, turn: Value) -> Value:
        """What lies outside the span of the vectors, which is nothing if there is a full set."""
        is_thin = ops.as_value(ops.dim(vectors, -2) > ops.dim(vectors, -1))
        return ops.where(is_thin, _by_parts(gaps.over_values, grad - vectors @ turn), 0)

    return _if_used(grads, (u @ inner + beyond(u, u_grad, left)) @ vh + u @ adjoint(beyond(v, v_grad, right)), gaps)


def _leading(basis: Value, grad: Value | None, count: ops.Index) -> tuple[Value, Value | None]:
    """The first columns of a whole basis, and their cotangent. The others only keep clear of these."""
    first, rest = ((start, ops.settled(n), 1) for start, n in ((0, count), (count, ops.dim(basis, -1) - count)))
    own, others = (ops.narrow(basis, -1, *part) for part in (first, rest))
    if grad is None or rest[1] == 0:
        return own, grad
    own_grad, others_grad = (ops.narrow(grad, -1, *part) for part in (first, rest))
    moved = own_grad - others @ (adjoint(others_grad) @ own)
    return own, _unless_arbitrary(skew(adjoint(others) @ others_grad), others_grad, moved)


def _full_svd(grads: Grads, out: Sequence[Value], a: Value) -> Value:
    count = ops.dim(out[1], -1)
    u, u_grad = _leading(out[0], grads[0], count)
    v, v_grad = _leading(adjoint(out[2]), None if grads[2] is None else adjoint(grads[2]), count)
    return _svd([u_grad, grads[1], None if v_grad is None else adjoint(v_grad)], [u, out[1], adjoint(v)], a)


def _qr(grads: Grads, out: Sequence[Value], a: Value) -> Value:
    """The leading columns decide Q. Any others only give the rest of R."""
    r, count, columns = out[1], ops.dim(out[1], -2), ops.dim(a, -1)
    (q, q_grad), r_grad = _leading(out[0], grads[0], count), ops.triu(or_zeros(grads[1], r), 0)
    square, square_grad = (ops.narrow(x, -1, 0, count) for x in (r, r_grad))
    rest, rest_grad = (ops.narrow(x, -1, count, columns - count) for x in (a, r_grad))
    q_grad = or_zeros(q_grad, q) + rest @ adjoint(rest_grad)
    half = lower_half(square @ adjoint(square_grad) - adjoint(q_grad) @ q)
    part = adjoint(ops.triangular_solve(square, adjoint(q_grad + q @ (half + adjoint(half))), lower=False))
    return _if_used(grads, ops.concat([part, q @ rest_grad], -1))


def _eig(grads: Grads, out: Sequence[Value], a: Value, quiet: bool = False) -> Value:
    """In terms of our own cotangents. Each vector has length 1, and its largest entry is real."""
    (values, vectors), size = out, ops.dim(a, -1)
    inner = diagonal(or_zeros(grads[0], values), values.dtype)
    if (grad := grads[1]) is not None:
        overlap = ops.reduce_sum(grad * vectors, [-2], keepdims=True)
        is_peak = real_peaks(vectors)
        along, around = (ops.cast(part(overlap), values.dtype) for part in (ops.real, ops.imag))
        free = grad - along * ops.conj(vectors) - ops.where(is_peak, ops.scale(around * 1j, 1 / vectors), 0)
        gaps = row(values) - column(values)
        is_tied = is_lost(gaps, values)
        turn = ops.scale(swap_last(vectors) @ free, ops.where(is_tied, np.nan, 1 / gaps))
        is_wanted = ops.reduce("maximum", ops.ne(grad, 0), [-2], keepdims=True)
        inner = ops.where(on_diagonal(size), inner, ops.where(is_tied & is_wanted, np.nan, turn))
    inverse = ops.inverse(swap_last(vectors), quiet=True)
    part = ops.where(is_defective(inverse), np.nan, inverse @ inner @ swap_last(vectors))
    return _if_used(grads, part if a.dtype.kind == "c" else ops.real(part))


def _lstsq(position: int, grads: Grads, out: Sequence[Value], a: Value, b: Value, cutoff: Value) -> Value:
    """The solution is `V f(s) U* b`, where `f` is the reciprocal of a singular value that is kept, and otherwise 0."""
    (u, s, vh), grad = bind(linalg.svd, a, quiet=True), or_zeros(grads[0], out[0])
    is_kept = ops.iota(ops.dim(s, -1)) < column(out[1])
    f = ops.where(is_kept, 1 / s, 0)
    like_a = functools.partial(ops.cast, dtype=a.dtype)
    turned_grad, turned = vh @ grad, adjoint(u) @ b
    if position:
        return _if_used(grads[:1], u @ (like_a(column(f)) * turned_grad))
    by_difference, by_sum = reciprocal_quotients(s, f, is_kept)
    product, squares = turned @ adjoint(turned_grad), like_a(column(f * f))
    inner = (product - skew(product)) * like_a(by_difference) + skew(product) * like_a(by_sum)
    inner += diagonal(or_zeros(grads[2], out[2]), a.dtype)
    rows, columns = ops.shape(a)[-2:]
    residual = ops.where(ops.as_value(rows > columns), b - u @ turned, 0)
    unseen = ops.where(ops.as_value(columns > rows), grad - adjoint(vh) @ turned_grad, 0)
    part = (u @ inner + residual @ adjoint(squares * turned_grad)) @ vh + u @ (squares * turned) @ adjoint(unseen)
    return _if_used([grads[0], grads[2]], part)


vjp(linalg.cholesky, _conjugated(_cholesky))
for _primitive in (linalg.eigh, linalg.eigh_upper, linalg.eigh_mrrr):
    vjp(_primitive, _conjugated(_eigh))
vjp(linalg.svd, _conjugated(_svd))
vjp(linalg.full_svd, _conjugated(_full_svd))
vjp(linalg.qr, _conjugated(_qr))
vjp(linalg.full_qr, _conjugated(_qr))
vjp(linalg.eig, _eig)
vjp(linalg.eig_narrow, _eig)
vjp(linalg.lstsq, *(_conjugated(functools.partial(_lstsq, position)) for position in range(2)))
