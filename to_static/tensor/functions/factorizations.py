"""Factorizations, solves, and functions of square matrices."""

from collections.abc import Sequence

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.creation import draw
from to_static.tensor.functions.linalg import matrix_norm
from to_static.tensor.kinds import Number
from to_static.tensor.wrapping import constant, floating, index, operand, promoted, public

public("inv", "inverse")(lambda x: ops.inverse(floating(x)))
public("det")(lambda x: ops.det(floating(x)))
public("slogdet")(lambda x: ops.stack(ops.slogdet(floating(x))))
public("eig")(lambda x: tuple(ops.eig(floating(x), widens=False)))
public("eigvals")(lambda x: ops.eig(floating(x), widens=False)[0])
public("svdvals")(lambda x: ops.svd(_matrices(x))[1])
public("svd")(lambda x, full_matrices=False: tuple(ops.svd(_matrices(x), full_matrices)))


def _matrices(x: Value) -> Value:
    if x.ndim < 2:
        raise ValueError(f"a matrix is needed, not a Tensor of {x.ndim} dimensions")
    return floating(x)


def _batch(x: Value) -> Sequence[ops.Index]:
    return ops.shape(x)[:-2]


@public()
def solve(x: Value, y: Value, left: bool = True) -> Value:
    a, b = promoted(floating(x), y)
    return ops.solve(a, b) if left else ops.swap_last(ops.solve(ops.swap_last(a), ops.swap_last(_matrices(b))))


def _symmetric(x: Value, triangle: str = "L") -> Value:
    """The matrix that one triangle stands for. Its gradient is shared evenly between the two triangles."""
    if triangle not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    x = ops.require_square(floating(x))
    x = x if triangle == "L" else ops.adjoint(x)
    mean = (x + ops.adjoint(x)) / 2
    return ops.stop_gradient(x) + (mean - ops.stop_gradient(mean))


public("cholesky")(lambda x, upper=False: ops.cholesky(_symmetric(x), upper))
public("eigh")(lambda x, UPLO="L": tuple(ops.eigh(_symmetric(x, UPLO))))
public("eigvalsh")(lambda x, UPLO="L": ops.eigh(_symmetric(x, UPLO))[0])
public("matrix_exp")(
    lambda x: ops.for_each_matrix(lambda a: [ops.expm(a)], _batch(x), ops.require_square(floating(x)))[0]
)


@public()
def matrix_power(x: Value, n: int) -> Value:
    exponent = static(index(n), "the exponent")
    return ops.matrix_power(ops.inverse(floating(x)) if exponent < 0 else x, abs(exponent))


@public()
def qr(x: Value, mode: str = "reduced") -> Value | tuple[Value, ...]:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = ops.qr(_matrices(x), mode == "complete")
    return r if mode == "r" else (q, r)


def _system(a: Value, b: Value) -> tuple[Value, Value]:
    a, b = ops.with_one_batch(*promoted(ops.require_square(floating(a)), _matrices(b)))
    sizes = [*ops.shape(a)[:-1], ops.dim(b, -1)]
    return a, ops.require_shape(b, sizes, "the right-hand side must have as many rows as the matrix")


@public()
def triangular_solve(
    x: Value, y: Value, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Value:
    a, b = _system(ops.swap_last(x) if transpose else x, y)
    is_lower = bool(upper) == bool(transpose)
    return ops.for_each_matrix(lambda a, b: [ops.triangular_solve(a, b, is_lower, unitriangular)], _batch(a), a, b)[0]


@public()
def cholesky_solve(x: Value, y: Value, upper: bool = False) -> Value:
    """`y` is the factor."""
    lower, b = _system(ops.adjoint(y) if upper else y, x)
    return ops.for_each_matrix(lambda lower, b: [ops.cholesky_solve(lower, b)], _batch(b), lower, b)[0]


@public()
def cholesky_inverse(x: Value, upper: bool = False) -> Value:
    return cholesky_solve(ops.eye(ops.dim(x, -1), ops.dim(x, -1), x.dtype), x, upper)


@public()
def lu(x: Value, pivot: bool = True, get_infos: bool = False) -> tuple[Value, ...]:
    """The pivots count from 1. An info is the place of the first zero on the diagonal, or 0."""
    if not pivot:
        raise ValueError("pivot=False is not supported, as it is not by Paddle on a CPU")
    packed, pivots = ops.for_each_matrix(ops.lu, _batch(x), _matrices(x))
    found = packed, ops.cast(pivots + 1, np.int32)
    if not get_infos:
        return found
    is_zero = ops.eq(ops.diagonal(ops.transpose(packed, ops.moved_order(x.ndim, (-2, -1), (0, 1))), 0), 0)
    info = ops.where(ops.reduce("maximum", is_zero, [-1]), ops.arg_extreme("maximum", is_zero, -1) + 1, 0)
    return *found, ops.cast(info, np.int32)


def _swaps(pivots: Value, packed: Value) -> Value:
    sizes = [*_batch(packed), ops.smaller(*ops.shape(packed)[-2:])]
    pivots = ops.broadcast_to(ops.cast(pivots, INT64), sizes)
    ops.check(ops.reduce("minimum", (pivots > 0) & (pivots <= ops.dim(packed, -2))), ValueError, "a pivot is not a row")
    return pivots - 1


@public()
def lu_unpack(x: Value, y: Value, unpack_ludata: bool = True, unpack_pivots: bool = True) -> tuple[Value | None, ...]:
    rows = ops.dim(_matrices(x), -2)
    (order,) = ops.for_each_matrix(lambda pivots: [ops.row_order(pivots, rows)], _batch(x), _swaps(y, x))
    permutation = ops.cast(ops.swap_last(ops.one_hot(order, rows)), x.dtype)
    return permutation if unpack_pivots else None, *(ops.lu_parts(x) if unpack_ludata else (None, None))


@public()
def lu_solve(b: Value, lu: Value, pivots: Value, trans: str = "N") -> Value:
    if trans not in ("N", "T", "C"):
        raise ValueError(f"trans must be 'N', 'T' or 'C', not {trans!r}")
    packed, b = _system(lu if trans == "N" else ops.swap_last(lu) if trans == "T" else ops.adjoint(lu), b)
    operands = packed, _swaps(pivots, packed), b
    return ops.for_each_matrix(lambda *each: [ops.lu_solve(*each, trans != "N")], _batch(b), *operands)[0]  # type: ignore[call-arg]


@public()
def pinv(x: Value, rcond: Number = 1e-15, hermitian: bool = False) -> Value:
    a, cutoff = _symmetric(x) if hermitian else _matrices(x), operand(rcond, FLOAT64)
    a = ops.hermitian_from_lower(a) if hermitian else a
    return ops.for_each_matrix(lambda a: [ops.pseudo_inverse(a, cutoff)], _batch(a), a)[0]


@public()
def lstsq(x: Value, y: Value, rcond: Number | None = None, driver: str | None = None) -> tuple[Value, ...]:
    """The solution, the squared residuals, the rank and the singular values. What `driver` does not find is empty."""
    if (driver := driver or "gelsy") not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not {driver!r}")
    a, b = ops.with_one_batch(*promoted(_matrices(x), _matrices(y)))
    b = ops.require_shape(b, [*ops.shape(a)[:-1], ops.dim(b, -1)], "x and y must have as many rows")
    rows, columns = ops.shape(a)[-2:]
    relative = operand(ops.as_value(ops.larger(rows, columns)), FLOAT64) * (1e-15 if a.dtype == FLOAT64 else 1e-7)
    cutoff = relative if rcond is None else operand(rcond, FLOAT64)
    solution, rank, singular = ops.for_each_matrix(lambda a, b: ops.lstsq(a, b, cutoff), _batch(a), a, b)
    nothing = ops.full([0], 0, singular.dtype)
    is_tall = driver != "gelsy" and static(ops.choose(rows > columns, 1, 0), "whether there are residuals")
    return (
        solution,
        ops.squared_residuals(a, solution, b) if is_tall else nothing,
        ops.cast(nothing, INT64) if driver == "gels" else ops.cast(rank, np.int32),
        singular if driver in ("gelsd", "gelss") else nothing,
    )


@constant()
def matrix_rank(
    x: Value, tol: Number | None = None, hermitian: bool = False, atol: Number | None = None, rtol: Number | None = None
) -> Value:
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("give either tol, or atol and rtol")
    a = ops.stop_gradient(_matrices(x))
    sizes = ops.abs(ops.eigh(a)[0]) if hermitian else ops.svd(a)[1]
    least = operand(tol if tol is not None else 0.0 if atol is None else atol, sizes.dtype)
    usual = operand(ops.as_value(ops.larger(*ops.shape(a)[-2:])), sizes.dtype) * np.finfo(sizes.dtype).eps
    share = ops.where(least > 0, 0, usual * int(tol is None)) if rtol is None else operand(rtol, sizes.dtype)
    limit = ops.maximum(least, share * ops.reduce("maximum", sizes, [-1]))
    return ops.reduce_sum(ops.cast(sizes > ops.expand_dims(limit, [-1]), INT64), [-1])


@public()
def cond(x: Value, p: float | str | None = None) -> Value:
    if p not in (None, 2, -2):
        return matrix_norm(x, p) * matrix_norm(ops.inverse(floating(x)), p)  # type: ignore[arg-type]
    largest, least = (ops.extreme(mode, ops.svd(_matrices(x))[1], [-1]) for mode in ("maximum", "minimum"))
    return least / largest if p == -2 else largest / least


@public()
def svd_lowrank(x: Value, q: int | None = None, niter: int = 2, M: Value | None = None) -> tuple[Value, ...]:
    """`U`, `S` and `V` of `x - M`, within the span of `q` random directions that `niter` power steps have turned."""
    a = _matrices(x) if M is None else _matrices(x) - M
    side = ops.smaller(*ops.shape(a)[-2:])
    rank = ops.smaller(6, side) if q is None else index(q)
    ops.check(
        (rank >= 0) & (rank <= side) & (niter >= 0), ValueError, "q must be from 0 to {}, and niter 0 or more", side
    )
    span = ops.qr(a @ draw("standard_normal", [ops.dim(a, -1), rank], a.dtype))[0]
    for _ in range(niter):
        span = ops.qr(a @ ops.qr(ops.adjoint(a) @ span)[0])[0]
    left, singular, right = ops.svd(ops.adjoint(span) @ a)
    return span @ left, singular, ops.adjoint(right)


@public()
def pca_lowrank(x: Value, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Value, ...]:
    return svd_lowrank(x, q, niter, ops.mean(_matrices(x), [-2], True) if center else None)
