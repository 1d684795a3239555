"""Factorizations, as calls of the compiled loops behind `numpy.linalg`. Like it, they compute in double precision."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from to_static.executor.cpu.lowerings.cholesky import potrf
from to_static.executor.cpu.lowerings.lapack import gesv, heevr, heevr_symbol
from to_static.executor.cpu.lowerings.ufuncs import call_gufunc
from to_static.executor.cpu.passes.small_matrices import in_line
from to_static.executor.cpu.runtime import libraries
from to_static.ir import FLOAT64, Operation, Primitive, Value, bind, ops
from to_static.ir.primitives import effects, linalg, solvers
from to_static.ir.types import COMPLEX128

# Up to the first size, the threads of NumPy's BLAS cost more than they gain. From the second, its copies do.
_LARGEST_OWN_SOLVE, _LEAST_OWN_CHOLESKY = 200, 128


class _NoLoop(Exception):
    """No compiled routine here gives what the library would."""


def _call(name: str, inputs: Sequence[Value], *results: tuple[np.dtype, Sequence[ops.Index]]) -> list[Value]:
    """The results' shapes leave out the batch. The last value is whether the loop failed."""
    batch = ops.shape(inputs[0])[:-2]
    if (found := call_gufunc(f"linalg.{name}", inputs, *((dtype, [*batch, *core]) for dtype, core in results))) is None:
        raise _NoLoop
    return found


def _sizes(a: Value) -> tuple[ops.Index, ops.Index, ops.Index]:
    rows, columns = ops.shape(a)[-2:]
    return rows, columns, rows if rows is columns else ops.smaller(rows, columns)


def _eigen(name: str, values: np.dtype, vectors: np.dtype | None, a: Value) -> list[Value]:
    return _call(name, [a], (values, ops.shape(a)[-1:]), (a.dtype if vectors is None else vectors, ops.shape(a)[-2:]))


def _svd(a: Value, is_full: bool) -> list[Value]:
    m, n, k = _sizes(a)
    left, right = ([m, m], [n, n]) if is_full else ([m, k], [k, n])
    return _call("svd_f" if is_full else "svd_s", [a], (a.dtype, left), (FLOAT64, [k]), (a.dtype, right))


def _qr(a: Value, is_full: bool) -> list[Value]:
    m, _, k = _sizes(a)
    reflectors, scales, _ = _call("qr_r_raw", [a], (a.dtype, [k]))
    reduced = [ops.narrow(reflectors, -1, 0, k), scales]
    q, has_failed = _call("qr_complete" if is_full else "qr_reduced", reduced, (a.dtype, [m, m if is_full else k]))
    return [q, ops.triu(ops.narrow(reflectors, -2, 0, k), 0), has_failed]


def _lstsq(a: Value, b: Value, cutoff: Value) -> list[Value]:
    (m, n, k), batch, sides = _sizes(a), ops.shape(a)[:-2], ops.dim(b, -1)
    # LAPACK needs a right-hand side, and writes nothing for a matrix without rows.
    width = ops.larger(sides, 1)
    b = ops.reshape(ops.resized(b, width), [*batch, m, width])
    models = (a.dtype, [n, width]), (FLOAT64, [width]), (np.dtype(np.intc), ()), (FLOAT64, [k])
    x, _, rank, s, has_failed = _call("lstsq", [a, b, ops.broadcast(cutoff, batch)], *models)
    return [ops.where(ops.as_value(m > 0), ops.narrow(x, -1, 0, sides), 0), rank, s, has_failed]


def _check_sizes(*matrices: Value) -> bool:
    """Returns whether any may be more than our LAPACK can be told."""
    most = libraries.LARGEST_BLAS_SIZE
    doubtful = [(x, k) for x in matrices for k in (-2, -1) if (size := x.type.shape[k]) is None or size > most]
    for x, axis in doubtful:
        message = f"a matrix with more than {most} rows or columns is too large for LAPACK"
        # Even where the size is known, this waits for the run, which may take another branch.
        bind(effects.check, ops.as_value(ops.dim(x, axis) <= most), error=OverflowError, message=message)
    return bool(doubtful)


def _eigh_mrrr(a: Value) -> list[Value]:
    if heevr_symbol(a.dtype) is None:
        raise _NoLoop
    values, vectors, info = bind(heevr, a)
    has_failed = ops.ne(info, 0)
    return [ops.where(has_failed, np.nan, values), vectors, has_failed]


def _unless_failed(result: Value, info: Value) -> list[Value]:
    """As NumPy's loops give them."""
    has_failed, sizes = ops.ne(info, 0), ops.shape(result)
    return [
        ops.reshape(ops.cond(has_failed, lambda: [ops.full(sizes, np.nan, result.dtype)], lambda: [result])[0], sizes),
        has_failed,
    ]


def _solve(a: Value, b: Value) -> list[Value]:
    if a.ndim == 2 and 0 < (a.type.shape[0] or 0) <= _LARGEST_OWN_SOLVE:
        _check_sizes(b)
        return _unless_failed(*bind(gesv, a, b))
    return _call("solve", [a, b], (a.dtype, ops.shape(b)[-2:]))


def _cholesky(a: Value) -> list[Value]:
    if a.ndim == 2 and a.dtype == FLOAT64 and (a.type.shape[0] or 0) >= _LEAST_OWN_CHOLESKY:
        return _unless_failed(*bind(potrf, ops.tril(a, 0)))
    return _call("cholesky_lo", [a], (a.dtype, ops.shape(a)[-2:]))


class _Routine(NamedTuple):
    compute: Callable[..., list[Value]]
    # What NumPy says when it fails.
    message: str | None = None
    # A quicker loop that gives only the result at this position.
    values_only: tuple[str, int] | None = None


_NOT_CONVERGED, _NO_SVD = "Eigenvalues did not converge", "SVD did not converge"
_ROUTINES: dict[Primitive, _Routine] = {
    linalg.solve: _Routine(_solve, "Singular matrix"),
    linalg.cholesky: _Routine(_cholesky, "Matrix is not positive definite"),
    linalg.det: _Routine(lambda a: _call("det", [a], (a.dtype, []))),
    linalg.slogdet: _Routine(lambda a: _call("slogdet", [a], (a.dtype, []), (FLOAT64, []))),
    linalg.eigh: _Routine(lambda a: _eigen("eigh_lo", FLOAT64, None, a), _NOT_CONVERGED, ("eigvalsh_lo", 0)),
    linalg.eigh_upper: _Routine(lambda a: _eigen("eigh_up", FLOAT64, None, ops.adjoint(a)), _NOT_CONVERGED),
    linalg.eigh_mrrr: _Routine(_eigh_mrrr, _NOT_CONVERGED, ("eigvalsh_lo", 0)),
    linalg.eig: _Routine(lambda a: _eigen("eig", COMPLEX128, COMPLEX128, a), _NOT_CONVERGED, ("eigvals", 0)),
    linalg.svd: _Routine(lambda a: _svd(a, is_full=False), _NO_SVD, ("svd", 1)),
    linalg.full_svd: _Routine(lambda a: _svd(a, is_full=True), _NO_SVD, ("svd", 1)),
    linalg.qr: _Routine(lambda a: _qr(a, is_full=False)),
    linalg.full_qr: _Routine(lambda a: _qr(a, is_full=True)),
    linalg.lstsq: _Routine(_lstsq, f"{_NO_SVD} in Linear Least Squares"),
}


def _as_it_is(op: Operation, operands: list[Value]) -> list[Value]:
    found = bind(op.primitive, *operands, **op.attributes)
    return found if op.primitive.multiple else [found]


def _by_lapack(op: Operation, operands: list[Value], used: Container[Value]) -> list[Value]:
    routine, wide = _ROUTINES[op.primitive], [ops.cast(x, np.result_type(x.dtype, FLOAT64)) for x in operands]
    name, position = routine.values_only or ("", 0)
    try:
        if name and not any(x in used for k, x in enumerate(op.results) if k != position):
            dtype = np.result_type(op.results[position].dtype, FLOAT64)
            values, has_failed = _call(name, wide, (dtype, _sizes(wide[0])[2:]))
            results = [values if k == position else ops.placeholder(x.type) for k, x in enumerate(op.results)]
        else:
            # SciPy keeps single precision.
            *results, has_failed = routine.compute(*(operands if op.primitive is linalg.eigh_mrrr else wide))
    except _NoLoop:
        return _as_it_is(op, operands)
    if routine.message is not None and not op.attributes.get("quiet"):
        ops.check(~has_failed, np.linalg.LinAlgError, routine.message)
    return [ops.cast(x, old.dtype) for x, old in zip(results, op.results, strict=True)]


def factorized(op: Operation, operands: list[Value], used: Container[Value]) -> list[Value] | None:
    """None where this does not apply. A result that is not `used` need not be computed."""
    if (attempt := in_line(op.primitive, operands, op.attributes)) is not None:
        return ops.cond(attempt[1], lambda: attempt[0], lambda: _by_lapack(op, operands, used))
    if op.primitive in (solvers.triangular_solve, solvers.lu, solvers.banded_solve) and _check_sizes(*operands):
        return _as_it_is(op, operands)
    return _by_lapack(op, operands, used) if op.primitive in _ROUTINES else None
