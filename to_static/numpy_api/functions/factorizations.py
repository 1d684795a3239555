"""The factorizations of `numpy.linalg`, and what is found by way of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import as_array, concrete, rank_of, value_of
from to_static.numpy_api.arguments.kinds import UNSET, Array, Axes, Number, Operand
from to_static.numpy_api.functions.linalg import inv, matrices, norm, solve
from to_static.numpy_api.functions.registry import implements, require, unless_known
from to_static.tracing import branch, scalar
from to_static.values import StagedArray, array_or_scalar, new_array

LinAlgError = np.linalg.LinAlgError
_WITH_NAMED_RESULTS: list[Callable[..., Any]] = [np.linalg.eigh, np.linalg.eig, np.linalg.svd, np.linalg.qr]
_EIGH, _EIG, _SVD, _QR = (type(factorize(np.eye(1))) for factorize in _WITH_NAMED_RESULTS)


def _matrix(a: Operand) -> Value:
    (x,) = matrices(a)
    require(x.ndim > 1)
    return x


@implements("linalg.eigh")
def eigh(a: Operand, UPLO: str = "L") -> tuple[Array, Array]:
    require(concrete(UPLO) in ("L", "U"))
    return _EIGH(*map(new_array, ops.eigh(matrices(a)[0], upper=UPLO == "U")))


@implements("linalg.eigvalsh")
def eigvalsh(a: Operand, UPLO: str = "L") -> StagedArray:
    require(concrete(UPLO) in ("L", "U"))
    return new_array(ops.eigh(_matrix(a) if UPLO == "L" else ops.adjoint(_matrix(a)))[0])


def real_if_possible(a: Value, values: Value, result: Value) -> object:
    """A real matrix whose eigenvalues are all real gives real results."""
    are_real = a.dtype.kind != "c" and ops.reduce("minimum", ops.eq(ops.imag(values), 0))
    return branch(are_real, lambda: new_array(ops.real(result), False), lambda: new_array(result, False))


def _as_numpy_gives(a: Value, values: Value, result: Value) -> object:
    return real_if_possible(a, values, result) if versions.EIGENVALUES_CAN_BE_REAL else new_array(result, False)


def _eig(a: Operand) -> tuple[Value, Value, Value]:
    x = ops.require_square(*matrices(a))
    ops.check(ops.reduce("minimum", ops.is_finite(x)), LinAlgError, "Array must not contain infs or NaNs")
    values, vectors = ops.eig(x)
    return x, values, vectors


@implements("linalg.eig")
@unless_known
def eig(a: Operand) -> tuple[object, object]:
    x, values, vectors = _eig(a)
    return _EIG(_as_numpy_gives(x, values, values), _as_numpy_gives(x, values, vectors))


@implements("linalg.eigvals")
@unless_known
def eigvals(a: Operand) -> object:
    x, values, _ = _eig(a)
    return _as_numpy_gives(x, values, values)


@implements("linalg.svd")
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    result = _SVD(*map(new_array, ops.svd(_matrix(a), bool(concrete(full_matrices) and concrete(compute_uv)))))
    return result if concrete(compute_uv) else result[1]


implements("linalg.svdvals")(lambda x: svd(x, compute_uv=False))


@implements("linalg.qr")
@unless_known
def qr(a: Operand, mode: str = "reduced") -> object:
    require(concrete(mode) in ("reduced", "complete", "r"))
    q, r = map(new_array, ops.qr(_matrix(a), mode == "complete"))
    return r if mode == "r" else _QR(q, r)


def default_cutoff(x: Value, precision: np.dtype) -> Value:
    return ops.cast(ops.as_value(ops.larger(*ops.shape(x)[-2:])), FLOAT64) * float(np.finfo(precision).eps)


@implements("linalg.lstsq")
@unless_known
def lstsq(a: Operand, b: Operand, rcond: Number | None = None) -> tuple[Array, Array, Array, Array]:
    x, y = matrices(a, b)
    require(x.ndim == 2 and y.ndim in (1, 2) and (rcond is None or not rank_of(rcond)))
    (rows, columns), sides = ops.shape(x), ops.expand_dims(y, [1]) if y.ndim == 1 else y
    ops.check(ops.same(rows, ops.dim(y, 0)), LinAlgError, "Incompatible dimensions")
    sides = ops.reshape(sides, [rows, ops.dim(sides, 1)])
    solved, rank, s = ops.lstsq(x, sides, default_cutoff(x, FLOAT64) if rcond is None else value_of(rcond, FLOAT64))
    count = ops.choose(ops.same(rank, columns) & (rows > columns), ops.dim(sides, 1), 0)
    residuals = ops.narrow(ops.squared_residuals(x, solved, sides), 0, 0, count)
    solution = ops.reshape(solved, [columns, *ops.shape(y)[1:]])
    return new_array(solution), new_array(residuals), scalar(ops.cast(rank, np.intc)), new_array(s)


@implements("linalg.pinv")
@unless_known
def pinv(
    a: Operand, rcond: Number | None = None, hermitian: bool = False, *, rtol: Number | None = UNSET
) -> StagedArray:
    x, given = _matrix(a), rcond if rcond is not None else 1e-15 if rtol is UNSET else rtol
    require((rcond is None or rtol is UNSET) and (given is None or not rank_of(given)) and x.type.size != 0)
    if concrete(hermitian):
        x = ops.hermitian_from_lower(ops.require_square(x))
    return new_array(ops.pseudo_inverse(x, default_cutoff(x, x.dtype) if given is None else value_of(given, FLOAT64)))


@implements("linalg.matrix_rank")
@unless_known
def matrix_rank(
    A: Operand, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> Array:
    x = ops.stop_gradient(_matrix(A))
    require(tol is None or rtol is None)
    s = ops.abs(ops.eigh(x)[0]) if concrete(hermitian) else ops.svd(x)[1]
    if tol is None:
        ratio = default_cutoff(x, x.dtype) if rtol is None else value_of(rtol, FLOAT64)
        least = ops.cast(ops.reduce("maximum", s, [-1]), FLOAT64) * ratio
    else:
        least = value_of(tol, FLOAT64)
    return array_or_scalar(ops.reduce_sum(ops.cast(ops.cast(s, FLOAT64) > ops.expand_dims(least, [-1]), np.intp), [-1]))


@implements("linalg.cond")
@unless_known
def cond(x: Operand, p: float | str | None = None) -> Array:
    a, order = _matrix(x), concrete(p, "the order of a norm")
    ops.check(ops.smaller(*ops.shape(a)[-2:]) > 0, LinAlgError, "cond is not defined on empty arrays")
    if order in (None, 2, -2):
        s = ops.move_axis(ops.svd(a)[1], -1, 0)
        largest, least = ops.read(s, [0]), ops.read(s, [ops.dim(s, 0) - 1])
        ratio = least / largest if order == -2 else largest / least
    else:
        ratio = math.prod(value_of(norm(each, order, (-2, -1))) for each in (a, ops.inverse(a, quiet=True)))  # type: ignore[assignment,type-var]
    return array_or_scalar(ops.where(ops.isnan(ratio) & ~ops.reduce("maximum", ops.isnan(a), [-2, -1]), np.inf, ratio))


@implements("linalg.tensorsolve")
@unless_known
def tensorsolve(a: Operand, b: Operand, axes: Axes = None) -> StagedArray:
    x, moved = as_array(a), list(concrete(axes) or ())
    require(all(0 <= axis < len(x.sizes) for axis in moved) and len(x.sizes) > rank_of(b))
    value = ops.transpose(x.value, ops.moved_order(len(x.sizes), moved, range(-len(moved), 0)))
    side = ops.product(sizes := ops.shape(value)[rank_of(b) :])
    ops.check(
        ops.same(ops.size(value), side * side),
        LinAlgError,
        "Input arrays must satisfy prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])",
    )
    return new_array(ops.reshape(solve(ops.reshape(value, [side, side]), ops.flatten(value_of(b))).value, sizes))


@implements("linalg.tensorinv")
@unless_known
def tensorinv(a: Operand, ind: int = 2) -> StagedArray:
    require(concrete(ind) > 0)
    first, last = ops.shape(x := value_of(a))[:ind], ops.shape(x)[ind:]
    return new_array(ops.reshape(inv(ops.reshape(x, [ops.product(first), ops.product(last)])).value, [*last, *first]))
