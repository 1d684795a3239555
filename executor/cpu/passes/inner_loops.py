"""Rewrites the operations that have no code of ours into calls of the inner loops that their kernels would reach."""

import math
import sys
from collections.abc import Callable

import numpy as np

from to_static.executor.cpu.llvm import instructions
from to_static.executor.cpu.lowerings.ufuncs import call_gufunc
from to_static.ir import FLOAT64, Operation, Primitive, Value, bind, ops
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import fourier
from to_static.ir.primitives.ufuncs import name_of_ufunc


def _from_scipy(name: str, x: Value) -> Value:
    return ops.cast(ops.special_function(name, ops.cast(x, FLOAT64)), x.dtype)


def _polygamma(x: Value, order: int) -> Value:
    if not order:
        return _from_scipy("psi", x)
    factor = (-1.0) ** (order + 1) * (math.factorial(order) if order <= 170 else math.inf)
    return ops.cast(ops.special_function("_zeta", order + 1.0, ops.cast(x, FLOAT64)) * factor, x.dtype)


def _transform(name: str, x: Value, dtype: np.dtype, size: ops.Index) -> Value | None:
    batch = ops.shape(x)[:-1]
    found = call_gufunc(f"fft.{name}", [x, ops.full(batch, 1, np.finfo(dtype).dtype)], (dtype, [*batch, size]))
    return found[0] if found else None


def _rfft(x: Value) -> Value:
    dtype, size = np.result_type(x.dtype, np.complex64), ops.dim(x, -1)
    half = ops.settled(size // 2 + 1)

    def by_loop(parity: str) -> list[Value]:
        found = _transform(f"rfft_n_{parity}", x, dtype, half)
        return [bind(fourier.rfft, x) if found is None else found]

    (found,) = ops.cond(ops.same(size % 2, 0), lambda: by_loop("even"), lambda: by_loop("odd"))
    return ops.reshape(found, [*ops.shape(x)[:-1], half])


_REWRITES: dict[Primitive, Callable[..., Value | None]] = {
    # C's is several times slower, but serves a program that has not imported SciPy.
    each.gamma: lambda x: _from_scipy("gamma", x) if "scipy.special" in sys.modules else None,
    each.erfinv: lambda x: _from_scipy("erfinv", x),
    each.ndtri: lambda x: _from_scipy("ndtri", x),
    each.polygamma: _polygamma,
    fourier.fft: lambda x, inverse: _transform("ifft" if inverse else "fft", x, x.dtype, ops.dim(x, -1)),
    fourier.rfft: _rfft,
    fourier.irfft: lambda x, size: _transform("irfft", x, np.finfo(x.dtype).dtype, ops.settled(size)),
}


def by_inner_loop(op: Operation, operands: list[Value]) -> Value | None:
    """None where this does not apply."""
    primitive = op.primitive
    if primitive in _REWRITES:
        return _REWRITES[primitive](*operands, **op.attributes)
    if not primitive.elementwise or operands[-1].dtype.kind != "c" or instructions.is_lowered(op):
        return None
    kernel = np.power if primitive is each.pow else primitive.kernel
    name = name_of_ufunc(kernel) if isinstance(kernel, np.ufunc) else None
    return ops.call_ufunc(name, *operands)[0] if name else None
