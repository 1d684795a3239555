"""The operations that CuPy's own routines compute. Each takes CuPy arrays, none of them empty."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.executor.cuda.runtime import cupy, status
from to_static.ir import PRIMITIVES, Constant, Operation, Primitive


def _matmul(a: Any, b: Any, swapped: tuple[bool, bool]) -> Any:
    return cupy().matmul(*(x.swapaxes(-1, -2) if swap else x for x, swap in zip((a, b), swapped)))


def _raising(name: str, message: str, **options: Any) -> Callable[..., Any]:
    """CuPy gives NaN where NumPy raises, unless it is told to wait and look."""

    def call(*arrays: Any, quiet: bool = False) -> Any:
        import cupyx

        status().wait()
        try:
            with cupyx.errstate(linalg="raise"):
                return getattr(cupy().linalg, name)(*arrays, **options)
        except np.linalg.LinAlgError:
            if not quiet:
                raise np.linalg.LinAlgError(message) from None
        return _as_failed(PRIMITIVES[name], arrays)

    return call


def _as_failed(primitive: Primitive, arrays: tuple[Any, ...]) -> Any:
    described = primitive.infer(*map(Constant, arrays))
    failed = [
        cupy().asarray(np.full(sizes, np.nan, dtype))
        for dtype, sizes in (described if primitive.multiple else [described])
    ]
    return failed if primitive.multiple else failed[0]


def _nonzero(mask: Any) -> Any:
    status().wait()
    return cupy().flatnonzero(mask)


_ROUTINES: dict[str, Callable[..., Any]] = {
    "matmul": _matmul,
    "solve": _raising("solve", "Singular matrix"),
    "cholesky": _raising("cholesky", "Matrix is not positive definite"),
    "det": lambda a: cupy().linalg.det(a),
    "slogdet": lambda a: cupy().linalg.slogdet(a),
    "eigh": _raising("eigh", "Eigenvalues did not converge"),
    "svd": _raising("svd", "SVD did not converge", full_matrices=False),
    "fft": lambda x, inverse: cupy().fft.ifft(x, norm="forward") if inverse else cupy().fft.fft(x),
    "nonzero": _nonzero,
    # CuPy's sort is always stable, and puts NaN last.
    "argsort": lambda x, stable: cupy().argsort(x, -1),
    "scan": lambda x, mode: (cupy().cumsum if mode == "add" else cupy().cumprod)(x, -1, x.dtype),
}
_COMPLEX_FUNCTIONS = {name: name for name in "sqrt exp log sin cos tan sinh cosh tanh".split()} | {"pow": "power"}


def routine(op: Operation) -> Callable[..., Any] | None:
    """None for an operation that only the host has."""
    name = op.primitive.name
    if name in _COMPLEX_FUNCTIONS and op.operands[0].dtype.kind == "c":
        return lambda *arrays: getattr(cupy(), _COMPLEX_FUNCTIONS[name])(*arrays)
    return _ROUTINES.get(name)
