"""`scipy.linalg`. A call that allows SciPy to overwrite an argument is left to it."""

import functools
import sys
from typing import Any

import numpy as np

from to_static.boundary import call_on_host, current_trace
from to_static.ir import FLOAT64, INT64, Value, bind, ops
from to_static.ir.primitives import linalg as primitives
from to_static.numpy_api.arguments.conversion import as_array, concrete, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Number, Operand
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.functions import factorizations, linalg
from to_static.numpy_api.functions.registry import implements_scipy, require, warn_if
from to_static.tracing import branch, scalar
from to_static.values import StagedArray, array_or_scalar, new_array

LinAlgError = np.linalg.LinAlgError
# SciPy's results are mostly in Fortran order, which it is asked about where that shows.
_array = functools.partial(new_array, ordered=False)
_TRANSPOSITIONS = {0: lambda a: a, 1: ops.swap_last, 2: ops.adjoint}
_TRANSPOSITIONS |= dict(zip("NTC", _TRANSPOSITIONS.values()))  # type: ignore[arg-type]


def _require_finite(x: Value) -> None:
    ops.check(ops.reduce("minimum", ops.is_finite(x)), ValueError, "array must not contain infs or NaNs")


def _operands(*items: Operand, check_finite: bool, overwrites: object = False) -> list[Value]:
    values = list(map(value_of, items))
    # Narrower dtypes become single precision, by rules that differ between functions.
    require(not concrete(overwrites) and all(x.dtype.itemsize >= 4 for x in values))
    for x in values if concrete(check_finite) else ():
        _require_finite(x)
    return common(*map(inexact, values))


def _square(a: Value, allows_batch: bool = False) -> Value:
    require(a.ndim == 2 or (allows_batch and a.ndim > 2))
    return ops.require_shape(a, [*ops.shape(a)[:-1], ops.dim(a, -2)], "expected square matrix")


def _sides(b: Value, size: ops.Index) -> Value:
    """The right-hand sides, as the columns of a matrix."""
    require(b.ndim in (1, 2))
    columns = ops.expand_dims(b, [1]) if b.ndim == 1 else b
    return ops.require_shape(columns, [size, ops.dim(columns, 1)], "the shapes of the matrix and of b do not fit")


def _like(b: Value, x: Value) -> StagedArray:
    return _array(ops.reshape(x, ops.shape(b)))


def _triangular(a: Value, b: Value, lower: bool, unit: bool = False) -> Value:
    size = ops.dim(a, 0)
    first = ops.reduce("minimum", ops.where(ops.eq(ops.diagonal(a, 0), 0), ops.iota(size), size))
    is_regular = (first >= size) | ops.same(ops.size(b), 0)
    ops.check(unit or is_regular, LinAlgError, "singular matrix: resolution failed at diagonal {}", first)
    return ops.triangular_solve(a, b, lower, unit)


@implements_scipy("linalg.solve")
def solve(
    a: Operand,
    b: Operand,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> StagedArray:
    x, y = _operands(a, b, check_finite=check_finite, overwrites=overwrite_a or overwrite_b)
    x, (kind, lower, transposed) = _square(x, allows_batch=True), concrete((assume_a, lower, transposed))
    require(not transposed or (x.dtype.kind != "c" and kind in (None, "gen", "general")))
    if kind in (None, "gen", "general"):
        require(y.ndim)
        return _array(ops.solve(ops.swap_last(x) if transposed else x, y))
    require(x.ndim == 2)
    sides = _sides(y, ops.dim(x, 0))
    if kind in ("lower triangular", "upper triangular"):
        return _like(y, _triangular(x, sides, kind.startswith("lower")))
    if kind in ("pos", "positive definite"):
        return _like(y, ops.cholesky_solve(ops.cholesky(x if lower else ops.adjoint(x)), sides))
    if kind in ("her", "hermitian"):
        return _like(y, ops.solve(ops.hermitian_from_lower(x if lower else ops.adjoint(x)), sides))
    require(kind in ("sym", "symmetric"))
    half = x if lower else ops.swap_last(x)
    return _like(y, ops.solve(ops.where(ops.lower_triangle(ops.shape(x)), half, ops.swap_last(half)), sides))


@implements_scipy("linalg.inv")
def inv(a: Operand, overwrite_a: bool = False, check_finite: bool = True) -> StagedArray:
    (x,) = _operands(a, check_finite=check_finite, overwrites=overwrite_a)
    return _array(ops.inverse(_square(x, allows_batch=True)))


@implements_scipy("linalg.det")
def det(a: Operand, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    (x,) = _operands(a, check_finite=check_finite, overwrites=overwrite_a)
    return array_or_scalar(ops.det(ops.cast(_square(x, allows_batch=True), np.result_type(x.dtype, FLOAT64))))


@implements_scipy("linalg.norm")
def norm(
    a: Operand, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    x, order = value_of(a), concrete(ord, "the order of a norm")
    if concrete(check_finite):
        _require_finite(x)
    # These go to BLAS and LAPACK, which give a Python float.
    if x.dtype.char in "fdFD" and axis is None and not concrete(keepdims) and x.type.size != 0:
        if x.ndim == 1 and order in (None, 2):
            return scalar(ops.cast(ops.safe_length(x), FLOAT64), True)
        if x.ndim == 2 and order in (1, np.inf):
            require(as_array(a).is_ordered and ops.are_known(x.type.shape) and 1 not in x.type.shape)
            return scalar(value_of(linalg.norm(x, order), FLOAT64), True)
    return linalg.norm(x, order, axis, keepdims)


@implements_scipy("linalg.solve_triangular")
def solve_triangular(
    a: Operand,
    b: Operand,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> StagedArray:
    x, y = _operands(a, b, check_finite=check_finite, overwrites=overwrite_b)
    trans, lower, unit = concrete((trans, lower, unit_diagonal))
    x, is_lower = _TRANSPOSITIONS[trans](_square(x)), bool(lower) == (trans in (0, "N"))
    return _like(y, _triangular(x, _sides(y, ops.dim(x, 0)), is_lower, bool(unit)))


@implements_scipy("linalg.cholesky")
def cholesky(a: Operand, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> StagedArray:
    x = _square(_operands(a, check_finite=check_finite, overwrites=overwrite_a)[0], allows_batch=True)
    if current_trace().policy.stands_alone:
        return _array(ops.cholesky(x) if concrete(lower) else ops.cholesky(ops.adjoint(x), upper=True))
    factor = bind(primitives.cholesky, x if concrete(lower) else ops.adjoint(x), quiet=True)
    # A failure leaves NaN, and SciPy then says at which minor.
    real, given = sys.modules["scipy.linalg"].cholesky, (new_array(x), concrete(lower), False, False)
    branch(
        ops.reduce("maximum", ops.isnan(factor)),
        lambda: call_on_host(real, given, {}, name="except", pure=True),
        lambda: None,
    )
    return _array(factor if concrete(lower) else ops.adjoint(factor))


@implements_scipy("linalg.cho_factor")
def cho_factor(
    a: Operand, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The other triangle keeps the matrix's entries."""
    factor = cholesky(a, lower, overwrite_a, check_finite).value
    require(factor.ndim == 2)
    given, is_lower = ops.reshape(value_of(a, factor.dtype), ops.shape(factor)), ops.lower_triangle(ops.shape(factor))
    return _array(ops.where(is_lower if lower else ops.swap_last(is_lower), factor, given)), lower


@implements_scipy("linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Operand, overwrite_b: bool = False, check_finite: bool = True) -> StagedArray:
    require(type(c_and_lower) in (tuple, list))
    c, lower = c_and_lower
    x, y = _operands(c, b, check_finite=check_finite, overwrites=overwrite_b)
    x = _square(x) if concrete(lower) else ops.adjoint(_square(x))
    return _like(y, ops.cholesky_solve(x, _sides(y, ops.dim(x, 0))))


def _lu(a: Operand, overwrite_a: bool, check_finite: bool) -> list[Value]:
    (x,) = _operands(a, check_finite=check_finite, overwrites=overwrite_a)
    require(x.ndim == 2 and x.type.size not in (0, 1))
    return ops.lu(x)


@implements_scipy("linalg.lu_factor")
def lu_factor(a: Operand, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    packed, pivots = _lu(a, overwrite_a, check_finite)
    is_singular = ops.reduce("maximum", ops.eq(ops.diagonal(packed, 0), 0))
    warn_if(
        is_singular, "A diagonal entry is exactly zero. Singular matrix.", sys.modules["scipy.linalg"].LinAlgWarning
    )
    return _array(packed), new_array(ops.cast(pivots, np.int32))


@implements_scipy("linalg.lu")
def lu(
    a: Operand, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]:
    packed, pivots = _lu(a, overwrite_a, check_finite)
    rows, (lower, above) = ops.dim(packed, 0), ops.lu_parts(packed)
    upper = new_array(above)
    places = ops.scatter(ops.iota(rows), [ops.row_order(pivots, rows)], ops.iota(rows))
    if concrete(permute_l):
        return new_array(ops.take(lower, places, 0)), upper
    matrix = ops.cast(ops.one_hot(places, rows), np.finfo(packed.dtype).dtype)
    return new_array(ops.cast(places, np.int32) if concrete(p_indices) else matrix), new_array(lower), upper


@implements_scipy("linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Operand, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> StagedArray:
    require(type(lu_and_piv) in (tuple, list) and concrete(trans) in (0, 1, 2))
    packed, pivots = lu_and_piv
    x, y = _operands(packed, *_operands(b, check_finite=check_finite, overwrites=overwrite_b), check_finite=False)
    x, size = _TRANSPOSITIONS[trans](_square(x)), ops.dim(x, 0)
    pivots = ops.require_shape(value_of(pivots, INT64), [size], "there must be a pivot for each row")
    return _like(y, ops.lu_solve(x, ops.checked_indices(pivots, size, 0), _sides(y, size), bool(trans)))


@implements_scipy("linalg.solve_banded")
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Operand,
    b: Operand,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> StagedArray:
    band, y = _operands(ab, b, check_finite=check_finite, overwrites=overwrite_ab or overwrite_b)
    below, above = map(int, concrete(l_and_u, "the width of the band"))
    require(band.ndim == 2 and min(below, above) >= 0 and band.sizes[1] != 1)
    band = ops.require_shape(band, [below + above + 1, ops.dim(band, 1)], "l + u + 1 does not equal ab.shape[0]")
    solved, info = ops.banded_solve(band, _sides(y, ops.dim(band, 1)), below, above)
    ops.check(info <= 0, LinAlgError, "singular matrix")
    return _like(y, solved)


@implements_scipy("linalg.solveh_banded")
def solveh_banded(
    ab: Operand,
    b: Operand,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> StagedArray:
    half, y = _operands(ab, b, check_finite=check_finite, overwrites=overwrite_ab or overwrite_b)
    require(half.ndim == 2 and (width := (half.type.shape[0] or 0) - 1) >= 0)
    other = ops.conj(ops.transposed_band(half, width if concrete(lower) else 0))
    top, bottom = (other, half) if lower else (half, other)
    middle = ops.cast(ops.real(ops.narrow(bottom, 0, 0, 1)), half.dtype)
    band = ops.concat([ops.narrow(top, 0, 0, width), middle, ops.narrow(bottom, 0, 1, width)], 0)
    solved, info = ops.banded_solve(band, _sides(y, ops.dim(band, 1)), width, width, definite=True)
    ops.check(info <= 0, LinAlgError, "{}th leading minor not positive definite", info)
    return _like(y, solved)


@implements_scipy("linalg.expm")
def expm(A: Operand) -> StagedArray:
    (x,) = _operands(A, check_finite=False)
    require(x.ndim > 1)
    return new_array(ops.cast(ops.expm(ops.cast(ops.require_square(x), np.result_type(x.dtype, FLOAT64))), x.dtype))


@implements_scipy("linalg.eigh")
def eigh(
    a: Operand,
    b: Operand | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
    subset_by_index: tuple[int, int] | None = None,
) -> Array | tuple[Array, Array]:
    """The signs of the vectors depend on the algorithm, so this takes only the calls for which ours is SciPy's."""
    lower, only_values, subset = concrete((lower, eigvals_only, subset_by_index))
    require(only_values or (lower and subset is None))
    given = [_square(x) for x in _operands(*([a] if b is None else [a, b]), check_finite=check_finite)]
    x, *weights = given if lower else map(ops.adjoint, given)
    if weights:
        factor = ops.cholesky(ops.require_shape(weights[0], ops.shape(x), "wrong b dimensions"))
        half = ops.triangular_solve(factor, ops.hermitian_from_lower(x), lower=True)
        values, vectors = ops.eigh(ops.triangular_solve(factor, ops.adjoint(half), lower=True))
        vectors = ops.triangular_solve(ops.adjoint(factor), ops.reshape(vectors, ops.shape(x)), lower=False)
    else:
        values, vectors = ops.eigh(x) if only_values else bind(primitives.eigh_mrrr, x)
    if subset is not None:
        first, last = map(int, subset)
        ops.check(
            0 <= first <= last and last < ops.dim(x, 0), ValueError, "Requested eigenvalue indices are not valid."
        )
        values = ops.narrow(values, 0, first, last + 1 - first)
    return new_array(values) if only_values else (new_array(values), _array(vectors))


@implements_scipy("linalg.eigvalsh")
def eigvalsh(
    a: Operand,
    b: Operand | None = None,
    *,
    lower: bool = True,
    check_finite: bool = True,
    subset_by_index: tuple[int, int] | None = None,
) -> object:
    return eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index)


@implements_scipy("linalg.eigvals")
def eigvals(a: Operand, *, check_finite: bool = True) -> StagedArray:
    return new_array(ops.eig(_square(_operands(a, check_finite=check_finite)[0]))[0])


@implements_scipy("linalg.eig")
def eig(a: Operand, *, check_finite: bool = True) -> tuple[Array, object]:
    values, vectors = ops.eig(x := _square(_operands(a, check_finite=check_finite)[0]))
    return new_array(values), factorizations.real_if_possible(x, values, vectors)


@implements_scipy("linalg.svd")
def svd(
    a: Operand,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Array | tuple[Array, ...]:
    (x,) = _operands(a, check_finite=check_finite, overwrites=overwrite_a)
    require(x.ndim == 2 and concrete(lapack_driver) == "gesdd")
    ops.check(~ops.reduce("maximum", ops.isnan(x)), ValueError, "A has a NaN entry")
    factors = ops.svd(x, bool(concrete(full_matrices) and concrete(compute_uv)))
    return tuple(map(_array, factors)) if concrete(compute_uv) else new_array(factors[1])


@implements_scipy("linalg.svdvals")
def svdvals(a: Operand, overwrite_a: bool = False, check_finite: bool = True) -> object:
    return svd(a, False, False, overwrite_a, check_finite)


@implements_scipy("linalg.qr")
def qr(a: Operand, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True) -> tuple[Array, ...]:
    (x,) = _operands(a, check_finite=check_finite, overwrites=overwrite_a)
    require(x.ndim == 2 and concrete(mode) in ("full", "economic", "r"))
    q, r = ops.qr(x, mode != "economic")
    return (_array(r),) if mode == "r" else (_array(q), _array(r))


@implements_scipy("linalg.pinv")
def pinv(a: Operand, *, rtol: Number | None = None, check_finite: bool = True) -> StagedArray:
    (x,) = _operands(a, check_finite=check_finite)
    require(x.ndim == 2)
    cutoff = factorizations.default_cutoff(x, x.dtype) if rtol is None else value_of(rtol, FLOAT64)
    ops.check(~(cutoff < 0), ValueError, "atol and rtol values must be positive.")
    return _array(ops.pseudo_inverse(x, cutoff))


@implements_scipy("linalg.lstsq")
def lstsq(
    a: Operand,
    b: Operand,
    cond: Number | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Array, object, Number, Array]:
    x, y = _operands(a, b, check_finite=check_finite, overwrites=overwrite_a or overwrite_b)
    require(x.ndim == 2 and x.type.size != 0)
    (rows, columns), sides = ops.shape(x), _sides(y, ops.dim(x, 0))
    solved, rank, s = ops.lstsq(x, sides, value_of(float(np.finfo(x.dtype).eps) if cond is None else cond, FLOAT64))
    residues = branch(
        ops.same(rank, columns) & (rows > columns),
        lambda: array_or_scalar(ops.reshape(ops.squared_residuals(x, solved, sides), ops.shape(y)[1:])),
        lambda: new_array(ops.full([0], 0, x.dtype)),
    )
    return _array(ops.reshape(solved, [columns, *ops.shape(y)[1:]])), residues, scalar(rank, True), new_array(s)
