"""The operations that CuPy's own routines compute. Each takes CuPy arrays, none of them empty."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.executor.cuda.runtime import cupy, status
from to_static.ir import Operation, Primitive
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import fourier, indexing, linalg, reductions

if TYPE_CHECKING:
    from cupy import ndarray

# Gives an array, or several where the primitive has `multiple` results.
Routine = Callable[..., Any]


def _matmul(a: ndarray, b: ndarray, swapped: tuple[bool, bool]) -> ndarray:
    return cupy().matmul(*(x.swapaxes(-1, -2) if swap else x for x, swap in zip((a, b), swapped)))


def _raising(primitive: Primitive, message: str, **options: bool) -> Routine:
    """CuPy gives NaN where NumPy raises, unless it is told to wait and look."""

    def call(*arrays: ndarray, quiet: bool = False) -> ndarray | Sequence[ndarray]:
        import cupyx

        status().wait()
        try:
            with cupyx.errstate(linalg="raise"):
                return getattr(cupy().linalg, primitive.name)(*arrays, **options)
        except np.linalg.LinAlgError:
            if not quiet:
                raise np.linalg.LinAlgError(message) from None
        failed = linalg.failed(primitive, arrays)
        return list(map(cupy().asarray, failed)) if primitive.multiple else cupy().asarray(failed)

    return call


def _nonzero(mask: ndarray) -> ndarray:
    status().wait()
    return cupy().flatnonzero(mask)


_ROUTINES: dict[Primitive, Routine] = {
    linalg.matmul: _matmul,
    linalg.solve: _raising(linalg.solve, "Singular matrix"),
    linalg.cholesky: _raising(linalg.cholesky, "Matrix is not positive definite"),
    linalg.det: lambda a: cupy().linalg.det(a),
    linalg.slogdet: lambda a: cupy().linalg.slogdet(a),
    linalg.eigh: _raising(linalg.eigh, "Eigenvalues did not converge"),
    linalg.svd: _raising(linalg.svd, "SVD did not converge", full_matrices=False),
    fourier.fft: lambda x, inverse: cupy().fft.ifft(x, norm="forward") if inverse else cupy().fft.fft(x),
    fourier.rfft: lambda x: cupy().fft.rfft(x),
    fourier.irfft: lambda x, size: cupy().fft.irfft(x, int(size.item()), norm="forward"),
    indexing.nonzero: _nonzero,
    # CuPy's sort is always stable, and puts NaN last.
    reductions.argsort: lambda x, stable: cupy().argsort(x, -1),
    reductions.scan: lambda x, mode: (cupy().cumsum if mode == "add" else cupy().cumprod)(x, -1, x.dtype),
}
_ON_COMPLEX = {each.sqrt, each.exp, each.log, each.sin, each.cos, each.tan, each.sinh, each.cosh, each.tanh, each.pow}


def routine(op: Operation) -> Routine | None:
    """None for an operation that only the host has."""
    if op.primitive in _ON_COMPLEX and op.operands[0].dtype.kind == "c":
        return lambda *arrays: getattr(cupy(), "power" if op.primitive is each.pow else op.primitive.name)(*arrays)
    return _ROUTINES.get(op.primitive)
