"""Linear algebra over the last two axes. Operands share their batch shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir.builder import type_of
from to_static.ir.core import Conditions, Constant, Described, Kind, Primitive, Size, Value
from to_static.ir.primitives.reductions import widened
from to_static.ir.primitives.shapes import equal, possible, same_type, shape_of
from to_static.ir.primitives.signatures import are_arrays, are_whole
from to_static.ir.types import FLOAT64, INT64, ArrayType


def _real(x: Value) -> np.dtype:
    return np.finfo(x.dtype).dtype


def thin_size(x: Value) -> Size | None:
    rows, columns = x.sizes[-2:]
    if isinstance(rows, int) and isinstance(columns, int):
        return min(rows, columns)
    return rows if rows == columns else None


def _svd_types(x: Value, quiet: bool = False) -> list[Described]:
    batch, (rows, columns), thin = x.sizes[:-2], x.sizes[-2:], thin_size(x)
    return [(x.dtype, (*batch, rows, thin)), (_real(x), (*batch, thin)), (x.dtype, (*batch, thin, columns))]


def _full_svd_types(x: Value, quiet: bool = False) -> list[Described]:
    *batch, rows, columns = x.sizes
    return [(x.dtype, (*batch, rows, rows)), _svd_types(x)[1], (x.dtype, (*batch, columns, columns))]


def _eigh_types(x: Value, quiet: bool = False) -> list[Described]:
    return [(_real(x), x.sizes[:-1]), same_type(x)]


def _eig_types(x: Value, quiet: bool = False) -> list[Described]:
    return [(np.result_type(x.dtype, np.complex64), sizes) for sizes in (x.sizes[:-1], x.sizes)]


def _lstsq_types(a: Value, b: Value, cutoff: Value, quiet: bool = False) -> list[Described]:
    return [(a.dtype, (*a.sizes[:-2], a.sizes[-1], b.sizes[-1])), (INT64, a.sizes[:-2]), _svd_types(a)[1]]


def are_matrices(*matrices: Value) -> bool:
    return are_arrays(*matrices, rank=2) and matrices[0].dtype.kind in "fc" and len({x.ndim for x in matrices}) == 1


def _can_multiply(a: Value, b: Value, **_: int) -> Conditions:
    (*batch, rows, terms), (*others, columns) = shape_of(a), shape_of(b)
    yield from equal([*batch, terms], others)
    yield from possible([*batch, rows, columns])


def _is_square(a: Value, **_: bool) -> Conditions:
    return equal(shape_of(a)[-1:], shape_of(a)[-2:])


def can_solve(a: Value, b: Value, **_: bool) -> Conditions:
    return (*_can_multiply(a, b), *_is_square(a))


def _eig_narrow(a: np.ndarray) -> list[np.ndarray]:
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
    with np.errstate(all="ignore"):
        found = np.linalg._umath_linalg.eig(a)  # type: ignore[attr-defined]
    if np.isnan(found[0]).any():
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return [x.astype(np.result_type(a, np.complex64)) for x in found]


def _eigh_mrrr(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import scipy.linalg  # Only programs that use its functions need SciPy.

    return scipy.linalg.eigh(a, check_finite=False)


def _full_qr(a: np.ndarray) -> list[np.ndarray]:
    q, r = np.linalg.qr(a, "complete")
    return [q, r[..., : min(a.shape[-2:]), :]]


def _lstsq(a: np.ndarray, b: np.ndarray, cutoff: np.ndarray) -> list[np.ndarray]:
    results = list(failed(lstsq, [a, b, cutoff]))
    for index in np.ndindex(a.shape[:-2]):
        results[0][index], _, results[1][index], results[2][index] = np.linalg.lstsq(a[index], b[index], float(cutoff))
    return results


def failed(primitive: Primitive, arrays: Sequence[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    """What a factorization gives with `quiet=True`, where it would otherwise raise LinAlgError."""
    types = map(type_of, primitive.describe(list(map(Constant, arrays)), {}))
    results = [np.full(type.least_shape, 0 if type.dtype == INT64 else np.nan, type.dtype) for type in types]
    return results if primitive.multiple else results[0]


def _factorization(
    name: str,
    infer: Callable[..., Described | list[Described]],
    compute: Callable[..., object],
    arity: int = 1,
    **more: Any,
) -> Primitive:
    def kernel(*arrays: np.ndarray, quiet: bool = False) -> object:
        try:
            return compute(*arrays)
        except np.linalg.LinAlgError:
            if not quiet:
                raise
        return failed(primitive, arrays)

    def accepts(*matrices: Value, quiet: object = False) -> bool:
        return len(matrices) == arity and are_matrices(*matrices) and isinstance(quiet, bool)

    more.setdefault("accepts", accepts)
    primitive = Primitive(name, infer, kernel, may_raise=True, runs_by_kernel=True, **more)
    return primitive


def multiplied(product: Callable[..., np.ndarray], a: np.ndarray, b: np.ndarray, absorbing: int | None) -> np.ndarray:
    """A bilinear `product`. The zeros of factor number `absorbing` give zero even against infinity or NaN."""
    factors = [widened(a), widened(b)]
    result = product(*factors)
    if absorbing is not None and np.isnan(result).any():
        is_finite = np.isfinite(factors[1 - absorbing])
        spoiling = [(x != 0 if k == absorbing else ~is_finite).astype(np.float32) for k, x in enumerate(factors)]
        factors[1 - absorbing] = np.where(is_finite, factors[1 - absorbing], 0)
        result = np.where(product(*spoiling) > 0, result, product(*factors))
    return result.astype(a.dtype, copy=False)


matmul = Primitive(
    "matmul",
    lambda a, b, absorbing=None: (a.dtype, a.sizes[:-1] + b.sizes[-1:]),
    lambda a, b, absorbing=None: multiplied(np.matmul, a, b, absorbing),
    lambda a, b, absorbing=0: are_arrays(a, b, rank=2) and a.ndim == b.ndim and are_whole((absorbing,), 0, 1),
    _can_multiply,
    Kind.PRODUCT,
    is_total=True,
)
solve = _factorization(
    "solve",
    lambda a, b, **_: same_type(b),
    np.linalg.solve,
    2,
    requires=can_solve,
)
cholesky = _factorization("cholesky", same_type, np.linalg.cholesky, requires=_is_square)
_eigen = functools.partial(_factorization, multiple=True, requires=_is_square)
eigh = _eigen("eigh", _eigh_types, np.linalg.eigh)
# These read the lower triangle too, and differ only in the signs of the vectors. The first gives those that NumPy does
# for the upper triangle, and the second those of SciPy's default algorithm.
eigh_upper = _eigen("eigh_upper", _eigh_types, lambda a: np.linalg.eigh(a.swapaxes(-1, -2).conj(), "U"))
eigh_mrrr = _eigen(
    "eigh_mrrr",
    _eigh_types,
    _eigh_mrrr,
    accepts=lambda a, quiet=False: are_matrices(a) and a.ndim == 2 and isinstance(quiet, bool),
)
eig = _eigen("eig", _eig_types, lambda a: [x.astype(np.result_type(a, np.complex64)) for x in np.linalg.eig(a)])
# NumPy widens float32 first. Paddle does not, which can give the vectors other signs.
eig_narrow = _eigen("eig_narrow", _eig_types, _eig_narrow)
svd = _factorization("svd", _svd_types, lambda a: np.linalg.svd(a, full_matrices=False), multiple=True)
full_svd = _factorization("full_svd", _full_svd_types, np.linalg.svd, multiple=True)
# The solution, the rank and the singular values. Those below `cutoff` times the largest count as zero.
lstsq = _factorization(
    "lstsq",
    _lstsq_types,
    _lstsq,
    accepts=lambda a, b, cutoff, quiet=False: (
        are_matrices(a, b) and cutoff.type == ArrayType(FLOAT64) and isinstance(quiet, bool)
    ),
    requires=lambda a, b, cutoff, **_: equal(shape_of(a)[:-1], shape_of(b)[:-1]),
    multiple=True,
)
_never_failing = functools.partial(Primitive, accepts=lambda a: are_matrices(a), runs_by_kernel=True)
qr = _never_failing("qr", lambda a: _svd_types(a)[::2], np.linalg.qr, multiple=True)
# Q is square, and R has no rows of zeros.
full_qr = _never_failing("full_qr", lambda a: [_full_svd_types(a)[0], _svd_types(a)[2]], _full_qr, multiple=True)
_determinant = functools.partial(_never_failing, requires=_is_square)
det = _determinant("det", lambda a: (a.dtype, a.sizes[:-2]), np.linalg.det)
slogdet = _determinant(
    "slogdet", lambda a: [(a.dtype, a.sizes[:-2]), (_real(a), a.sizes[:-2])], np.linalg.slogdet, multiple=True
)
