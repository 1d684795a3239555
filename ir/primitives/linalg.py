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


def _real(x: Value) -> np.dtype:
    return np.finfo(x.dtype).dtype


def _thin_size(x: Value) -> Size | None:
    rows, columns = x.sizes[-2:]
    if isinstance(rows, int) and isinstance(columns, int):
        return min(rows, columns)
    return rows if rows == columns else None


def _svd_types(x: Value, quiet: bool = False) -> list[Described]:
    batch, (rows, columns), thin = x.sizes[:-2], x.sizes[-2:], _thin_size(x)
    return [(x.dtype, (*batch, rows, thin)), (_real(x), (*batch, thin)), (x.dtype, (*batch, thin, columns))]


def _are_matrices(*matrices: Value) -> bool:
    return are_arrays(*matrices, rank=2) and matrices[0].dtype.kind in "fc" and len({x.ndim for x in matrices}) == 1


def _can_multiply(a: Value, b: Value, **_: int) -> Conditions:
    (*batch, rows, terms), (*others, columns) = shape_of(a), shape_of(b)
    yield from equal([*batch, terms], others)
    yield from possible([*batch, rows, columns])


def _is_square(a: Value, **_: bool) -> Conditions:
    return equal(shape_of(a)[-1:], shape_of(a)[-2:])


def failed(primitive: Primitive, arrays: Sequence[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    """What a factorization gives with `quiet=True`, where it would otherwise raise LinAlgError."""
    types = map(type_of, primitive.describe(list(map(Constant, arrays)), {}))
    results = [np.full(type.least_shape, np.nan, type.dtype) for type in types]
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
        return len(matrices) == arity and _are_matrices(*matrices) and isinstance(quiet, bool)

    primitive = Primitive(name, infer, kernel, accepts, may_raise=True, runs_by_kernel=True, **more)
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
    requires=lambda a, b, **_: (*_can_multiply(a, b), *_is_square(a)),
)
cholesky = _factorization("cholesky", same_type, np.linalg.cholesky, requires=_is_square)
eigh = _factorization("eigh", lambda a, **_: [(_real(a), a.sizes[:-1]), same_type(a)], np.linalg.eigh, multiple=True)
svd = _factorization("svd", _svd_types, lambda a: np.linalg.svd(a, full_matrices=False), multiple=True)
_determinant = functools.partial(Primitive, accepts=lambda a: _are_matrices(a), runs_by_kernel=True)
det = _determinant("det", lambda a: (a.dtype, a.sizes[:-2]), np.linalg.det)
slogdet = _determinant(
    "slogdet", lambda a: [(a.dtype, a.sizes[:-2]), (_real(a), a.sizes[:-2])], np.linalg.slogdet, multiple=True
)
