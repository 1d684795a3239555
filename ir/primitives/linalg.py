"""Linear algebra over the last two axes, and Fourier transforms. Operands share their batch shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir.core import Constant, Primitive, Value
from to_static.ir.primitives.reductions import widened


def _real(x: Value) -> np.dtype:
    return np.finfo(x.dtype).dtype


def _thin_size(x: Value) -> Any:
    rows, columns = x.sizes[-2:]
    if isinstance(rows, int) and isinstance(columns, int):
        return min(rows, columns)
    return rows if rows == columns else None


def _svd_types(x: Value) -> Any:
    batch, (rows, columns), thin = x.sizes[:-2], x.sizes[-2:], _thin_size(x)
    return [(x.dtype, (*batch, rows, thin)), (_real(x), (*batch, thin)), (x.dtype, (*batch, thin, columns))]


def _factorization(
    name: str, infer: Callable[..., Any], compute: Callable[..., Any], multiple: bool = False
) -> Primitive:
    """One that can raise LinAlgError. With `quiet=True` it gives NaN throughout instead."""

    def kernel(*arrays: Any, quiet: bool = False) -> Any:
        try:
            return compute(*arrays)
        except np.linalg.LinAlgError:
            if not quiet:
                raise
        described = infer(*map(Constant, arrays))
        failed = [np.full(sizes, np.nan, dtype) for dtype, sizes in (described if multiple else [described])]
        return failed if multiple else failed[0]

    return Primitive(name, lambda *operands, quiet=False: infer(*operands), kernel, multiple, may_raise=True)


def multiplied(product: Callable[[Any, Any], Any], a: Any, b: Any, absorbing: int | None) -> Any:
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
)
solve = _factorization("solve", lambda a, b: (b.dtype, b.sizes), np.linalg.solve)
cholesky = _factorization("cholesky", lambda a: (a.dtype, a.sizes), np.linalg.cholesky)
det = Primitive("det", lambda a: (a.dtype, a.sizes[:-2]), np.linalg.det)
slogdet = Primitive(
    "slogdet", lambda a: [(a.dtype, a.sizes[:-2]), (_real(a), a.sizes[:-2])], np.linalg.slogdet, multiple=True
)
eigh = _factorization("eigh", lambda a: [(_real(a), a.sizes[:-1]), (a.dtype, a.sizes)], np.linalg.eigh, multiple=True)
svd = _factorization("svd", _svd_types, lambda a: np.linalg.svd(a, full_matrices=False), multiple=True)
# Complex to complex along the last axis, and unscaled in both directions.
fft = Primitive(
    "fft",
    lambda x, inverse: (x.dtype, x.sizes),
    lambda x, inverse: np.fft.ifft(x, norm="forward") if inverse else np.fft.fft(x),
)
