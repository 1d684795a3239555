"""Rules for Fourier transforms, which are linear."""

from to_static.autograd.rules.table import linear, vjp
from to_static.ir import Value, bind, ops
from to_static.ir.primitives import fourier


def _by_mirrors(spectrum: Value, size: ops.Index, factor: float) -> Value:
    """The conjugate, with `factor` on each frequency that also stands for its negative."""
    frequency = ops.iota(ops.dim(spectrum, -1))
    return ops.conj(ops.where((frequency > 0) & (frequency * 2 < size), spectrum * factor, spectrum))


def _rfft(grad: Value, out: Value, x: Value) -> Value:
    return bind(fourier.irfft, _by_mirrors(grad, size := ops.dim(x, -1), 0.5), ops.as_value(size))


vjp(fourier.fft, lambda grad, out, x, inverse: bind(fourier.fft, grad, inverse=inverse))
vjp(fourier.rfft, _rfft)
vjp(fourier.irfft, lambda grad, out, x, size: _by_mirrors(bind(fourier.rfft, grad), size, 2))
for _primitive in (fourier.fft, fourier.rfft, fourier.irfft):
    linear(_primitive)
