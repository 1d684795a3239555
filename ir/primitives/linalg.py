"""Linear algebra over the last two axes, and Fourier transforms. Operands share their batch shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir.core import Primitive, Value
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


matmul = Primitive(
    "matmul",
    lambda a, b: (a.dtype, a.sizes[:-1] + b.sizes[-1:]),
    lambda a, b: np.matmul(widened(a), widened(b)).astype(a.dtype, copy=False),
)
# These two raise LinAlgError, so they run even when their result is unused.
solve = Primitive("solve", lambda a, b: (b.dtype, b.sizes), np.linalg.solve, effect=True)
cholesky = Primitive("cholesky", lambda a: (a.dtype, a.sizes), np.linalg.cholesky, effect=True)
det = Primitive("det", lambda a: (a.dtype, a.sizes[:-2]), np.linalg.det)
slogdet = Primitive(
    "slogdet", lambda a: [(a.dtype, a.sizes[:-2]), (_real(a), a.sizes[:-2])], np.linalg.slogdet, multiple=True
)
eigh = Primitive("eigh", lambda a: [(_real(a), a.sizes[:-1]), (a.dtype, a.sizes)], np.linalg.eigh, multiple=True)
svd = Primitive("svd", _svd_types, lambda a: np.linalg.svd(a, full_matrices=False), multiple=True)
# Complex to complex along the last axis, and unscaled in both directions.
fft = Primitive(
    "fft",
    lambda x, inverse: (x.dtype, x.sizes),
    lambda x, inverse: np.fft.ifft(x, norm="forward") if inverse else np.fft.fft(x),
)
