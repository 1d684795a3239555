"""Rules for products, solves and determinants.

None of them raises, and a matrix whose result is unused gets zeros, however singular or full of NaN it is.
"""

from collections.abc import Sequence

import numpy as np

from to_static.autograd.rules.table import FORWARD_RULES, LINEAR_IN, Tangents, bilinear, jvp, summed, unless_unused, vjp
from to_static.ir import Constant, Value, bind, ops
from to_static.ir.ops import scaled_product, swap_last
from to_static.ir.primitives import linalg


def _as_matrices(x: Value) -> Value:
    return ops.expand_dims(x, [-2, -1])


def _identity_like(x: Value) -> Value:
    return ops.eye(ops.dim(x, -1), ops.dim(x, -1), x.dtype)


def _solved_back(grad: Value, out: Value, a: Value, b: Value, quiet: bool = False) -> Value:
    return by_columns(grad, ops.solve(swap_last(a), grad, quiet=True))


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


def _log_slopes(a: Value, logarithm: Value) -> Value:
    # One singular matrix would fail the inverse of its whole batch.
    is_regular = _as_matrices(ops.is_finite(logarithm))
    inverse = ops.inverse(ops.where(is_regular, a, _identity_like(a)), quiet=True)
    return ops.where(is_regular, swap_last(inverse), np.nan)


def _slogdet(grads: Sequence[Value | None], out: Sequence[Value], a: Value) -> Value | None:
    weight = None if grads[1] is None else ops.cast(grads[1], a.dtype)
    if grads[0] is not None and a.dtype.kind == "c":
        turn = ops.cast(ops.imag(ops.scale(grads[0], out[0])), a.dtype) * 1j
        weight = turn if weight is None else weight + turn
    if weight is None:
        return None
    return ops.scale(_as_matrices(weight), _log_slopes(a, out[1]))


def _slogdet_tangent(t: Value, out: Sequence[Value], a: Value) -> Tangents:
    change = ops.reduce_sum(ops.scale(t, _log_slopes(a, out[1])), [-2, -1])
    turn = ops.scale(ops.cast(ops.imag(change), a.dtype) * 1j, out[0]) if a.dtype.kind == "c" else None
    return [turn, ops.real(change)]


def right_side(matrix: Value | None, right: Value | None, out: Value) -> Value:
    """What the tangent of a solution solves for, given those of the matrix and of the right side."""
    side = summed([right, None if matrix is None else -scaled_product(matrix, out, absorbing=0)])
    assert side is not None
    return side


def by_columns(side: Value, solved: Value) -> Value:
    """A column of zeros gives zeros, however singular the matrix is."""
    return unless_unused(ops.reduce("minimum", ops.eq(side, 0), [-2], keepdims=True), solved)


def _solve_tangent(tangents: Tangents, out: Value, a: Value, b: Value, quiet: bool = False) -> Value:
    return by_columns(side := right_side(tangents[0], tangents[1], out), ops.solve(a, side, quiet=True))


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
vjp(linalg.det, lambda grad, out, a: ops.scale(_as_matrices(grad), _cofactors(a)))
vjp(linalg.slogdet, _slogdet)
bilinear(linalg.matmul)
FORWARD_RULES[linalg.solve], LINEAR_IN[linalg.solve] = _solve_tangent, [slice(1, 2)]
jvp(linalg.det, lambda t, out, a: ops.reduce_sum(ops.scale(t, _cofactors(a)), [-2, -1]))
jvp(linalg.slogdet, _slogdet_tangent)
