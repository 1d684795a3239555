"""Fourier transforms along the last axis, which must not be empty.

`norm` names the direction that divides by the size, or is "ortho" to share that.
"""

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import cast, elementwise, imag, real, sqrt
from to_static.ir.ops.indexing import narrow, pad
from to_static.ir.ops.shapes import reshape
from to_static.ir.ops.sizes import Index, as_value, dim, same, settled, shape, smaller
from to_static.ir.primitives import fourier


def resized(x: Value, size: Index) -> Value:
    """Cut off, or filled up with zeros."""
    if same(size, dim(x, -1)) is True:
        return x
    kept = smaller(size, dim(x, -1))
    padded = pad(narrow(x, -1, 0, kept), x.ndim - 1, 0, size - kept, "constant", [Constant(0, x.dtype)] * 2)
    return reshape(padded, [*shape(x)[:-1], size])


def _normed(x: Value, size: Index, inverse: bool, norm: str | None) -> Value:
    if norm != "ortho" and inverse == (norm == "forward"):
        return x
    count = cast(as_value(size), np.finfo(x.dtype).dtype)
    factor = 1 / (sqrt(count) if norm == "ortho" else count)
    return elementwise("complex", real(x) * factor, imag(x) * factor) if x.dtype.kind == "c" else x * factor


def fft(x: Value, inverse: bool, norm: str | None = None) -> Value:
    return _normed(bind(fourier.fft, x, inverse=inverse), dim(x, -1), inverse, norm)


def rfft(x: Value, norm: str | None = None) -> Value:
    half = reshape(bind(fourier.rfft, x), [*shape(x)[:-1], settled(dim(x, -1) // 2 + 1)])
    return _normed(half, dim(x, -1), False, norm)


def irfft(x: Value, size: Index, norm: str | None = None) -> Value:
    return _normed(bind(fourier.irfft, resized(x, settled(size // 2 + 1)), as_value(size)), size, True, norm)
