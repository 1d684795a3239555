"""Forward rules for factorizations. A vector that LAPACK is free to choose, as at a tie, has a tangent of NaN."""

import functools
from collections.abc import Sequence

import numpy as np

from to_static.autograd.rules.matrices import (
    column,
    diagonal_of,
    is_defective,
    is_lost,
    lower_half,
    on_diagonal,
    real_peaks,
    reciprocal_quotients,
    row,
    skew,
)
from to_static.autograd.rules.table import Tangents, jvp, unless_unused
from to_static.ir import Value, bind, ops
from to_static.ir.ops import adjoint
from to_static.ir.primitives import linalg


def _if_moved(t: Value, *parts: Value) -> list[Value]:
    """Zeros for a matrix whose tangent is zero, however singular it is."""
    is_still = ops.reduce("minimum", ops.eq(t, 0), [-2, -1])
    return [unless_unused(ops.expand_dims(is_still, range(is_still.ndim, part.ndim)), part) for part in parts]


def _over(part: Value, gap: Value, values: Value) -> Value:
    return ops.scale(part, ops.cast(ops.where(is_lost(gap, values), np.nan, 1 / gap), part.dtype))


def _turn(part: Value, values: Value) -> Value:
    """How each vector turns toward the others."""
    gaps = row(values) - column(values)
    return ops.where(on_diagonal(ops.dim(values, -1)), 0, _over(part, gaps, values))


def _rotated(vectors: Value, angles: Value) -> Value:
    return vectors * (ops.cast(angles, vectors.dtype) * 1j)


def _phases(vectors: Value, t: Value, end: int) -> Value:
    """The angles that keep the first or last row of the vectors real, as LAPACK leaves it."""
    start = ops.dim(vectors, -2) - 1 if end else 0
    pinned, moved = (ops.narrow(x, -2, start, 1) for x in (vectors, t))
    is_pinned = ops.reduce("minimum", ops.eq(ops.imag(pinned), 0), [-1], keepdims=True)
    return ops.where(is_pinned, -ops.scale(ops.imag(moved), 1 / ops.real(pinned)), np.nan)


def _cholesky(t: Value, out: Value, a: Value, quiet: bool = False) -> Value:
    half = ops.triangular_solve(out, ops.hermitian_from_lower(t), lower=True)
    return _if_moved(t, out @ lower_half(ops.triangular_solve(out, adjoint(half), lower=True)))[0]


def _eigh(end: int, t: Value, out: Sequence[Value], a: Value, quiet: bool = False) -> Tangents:
    values, vectors = out
    inner = adjoint(vectors) @ ops.hermitian_from_lower(t) @ vectors
    moved = vectors @ _turn(inner, values)
    if a.dtype.kind == "c":
        moved += _rotated(vectors, _phases(vectors, moved, end))
    return _if_moved(t, ops.real(diagonal_of(inner)), moved)


def _svd(t: Value, out: Sequence[Value], a: Value, quiet: bool = False) -> list[Value]:
    (u, s, vh), (rows, columns) = out, ops.shape(a)[-2:]
    v = adjoint(vh)
    inner = adjoint(u) @ (image := t @ v)
    shared, opposed = _turn(inner - skew(inner), s), _over(skew(inner), row(s) + column(s), s)

    def beyond(part: Value, is_thin: ops.Condition) -> Value:
        """What lies outside the span of the vectors, which is nothing if there is a full set."""
        return ops.where(is_thin, _over(part, row(s), s), 0)

    of_u = u @ (shared + opposed) + beyond(image - u @ inner, rows > columns)
    of_v = v @ (shared - opposed) + beyond(adjoint(t) @ u - v @ adjoint(inner), columns > rows)
    if a.dtype.kind == "c":
        angles = ops.where(ops.isnan(by_v := _phases(v, of_v, 0)), _phases(u, of_u, 0), by_v)
        of_u, of_v = of_u + _rotated(u, angles), of_v + _rotated(v, angles)
    return _if_moved(t, of_u, ops.real(diagonal_of(inner)), adjoint(of_v))


def _with_the_rest(basis: Value, own: Value, moved: Value) -> Value:
    """The further columns of a whole basis only keep clear of the first. That decides just a single real one."""
    count = ops.dim(own, -1)
    others = ops.narrow(basis, -1, count, extra := ops.settled(ops.dim(basis, -1) - count))
    is_decided = False if basis.dtype.kind == "c" else ops.same(extra, 1)
    rest = ops.where(is_decided, -(own @ (adjoint(moved) @ others)), np.nan)
    return ops.reshape(ops.concat([moved, rest], -1), ops.shape(basis))


def _full_svd(t: Value, out: Sequence[Value], a: Value, quiet: bool = False) -> Tangents:
    bases = out[0], adjoint(out[2])
    u, v = (ops.narrow(basis, -1, 0, ops.dim(out[1], -1)) for basis in bases)
    of_u, of_s, of_vh = _svd(t, [u, out[1], adjoint(v)], a)
    return _if_moved(t, _with_the_rest(bases[0], u, of_u), of_s, adjoint(_with_the_rest(bases[1], v, adjoint(of_vh))))


def _qr(t: Value, out: Sequence[Value], a: Value) -> Tangents:
    """The leading columns decide Q, and R has a real diagonal."""
    count = ops.dim(out[1], -2)
    q, square, leading = (ops.narrow(x, -1, 0, count) for x in (*out, t))
    scaled = adjoint(ops.triangular_solve(adjoint(square), adjoint(leading), lower=True))
    inner = adjoint(q) @ scaled
    of_q = scaled + q @ (lower_half(inner) - adjoint(lower_half(inner)) - inner)
    of_r = ops.triu(adjoint(of_q) @ a + adjoint(q) @ t, 0)
    return _if_moved(t, _with_the_rest(out[0], q, of_q), of_r)


def _eig(t: Value, out: Sequence[Value], a: Value, quiet: bool = False) -> Tangents:
    """Each vector has length 1, and its largest entry is real."""
    values, vectors = out
    inverse = ops.inverse(vectors, quiet=True)
    inner = ops.where(is_defective(inverse), np.nan, inverse @ ops.cast(t, values.dtype) @ vectors)
    moved = vectors @ _turn(inner, values)
    stretch = ops.real(ops.reduce_sum(ops.conj(vectors) * moved, [-2], keepdims=True))
    angles = ops.reduce_sum(ops.where(real_peaks(vectors), ops.imag(moved) / ops.real(vectors), 0), [-2], True)
    return _if_moved(
        t, diagonal_of(inner), moved - vectors * ops.cast(stretch, values.dtype) - _rotated(vectors, angles)
    )


def _lstsq(position: int, t: Value, out: Sequence[Value], a: Value, b: Value, *_: Value, **__: bool) -> Tangents:
    """The solution is `V f(s) U* b`, where `f` is the reciprocal of a singular value that is kept, and otherwise 0."""
    u, s, vh = bind(linalg.svd, a, quiet=True)
    is_kept, v = ops.iota(ops.dim(s, -1)) < column(out[1]), adjoint(vh)
    f = ops.where(is_kept, 1 / s, 0)
    like_a = functools.partial(ops.cast, dtype=a.dtype)
    if position:
        return [*_if_moved(t, v @ (like_a(column(f)) * (adjoint(u) @ t))), None, None]
    by_difference, by_sum = map(like_a, reciprocal_quotients(s, f, is_kept))
    inner, turned, squares = adjoint(u) @ t @ v, adjoint(u) @ b, like_a(column(f * f))
    rows, columns = ops.shape(a)[-2:]
    residual, pulled = ops.where(rows > columns, b - u @ turned, 0), adjoint(t) @ (u @ (squares * turned))
    within = ((inner - skew(inner)) * by_difference - skew(inner) * by_sum) @ turned
    moved = v @ (within + squares * (vh @ (adjoint(t) @ residual)))
    solution, values = _if_moved(
        t, moved + ops.where(columns > rows, pulled - v @ (vh @ pulled), 0), diagonal_of(inner)
    )
    return [solution, None, ops.real(values)]


jvp(linalg.cholesky, _cholesky)
for _primitive in (linalg.eigh, linalg.eigh_upper, linalg.eigh_mrrr):
    jvp(_primitive, functools.partial(_eigh, -1 if _primitive is linalg.eigh_upper else 0))
jvp(linalg.svd, _svd)
jvp(linalg.full_svd, _full_svd)
jvp(linalg.qr, _qr)
jvp(linalg.full_qr, _qr)
jvp(linalg.eig, _eig)
jvp(linalg.eig_narrow, _eig)
jvp(linalg.lstsq, *(functools.partial(_lstsq, position) for position in range(2)))
