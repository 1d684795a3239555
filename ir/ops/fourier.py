"""Fourier transforms along the last axis, which must not be empty.

`norm` names the direction that divides by the size, or is "ortho" to share that.
"""

from collections.abc import Sequence

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import cast, conj, elementwise, imag, real, sqrt, where
from to_static.ir.ops.indexing import narrow, pad
from to_static.ir.ops.shapes import iota, move_axis, reshape
from to_static.ir.ops.sizes import Index, as_value, check, dim, same, settled, shape, smaller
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


def _points(n: Index | None, default: Index) -> Index:
    size = settled(default if n is None else n)
    check(size > 0, ValueError, "Invalid number of FFT data points ({}) specified.", size)
    return size


def transform(kind: str, x: Value, n: Index | None, norm: str | None) -> Value:
    """`kind` is fft, ifft, rfft, irfft, hfft or ihfft. `n` is the length of the signal."""
    if kind in ("hfft", "ihfft"):
        other = {"ortho": "ortho", "forward": "backward"}.get(norm or "", "forward")
        return transform("irfft", conj(x), n, other) if kind == "hfft" else conj(transform("rfft", x, n, other))
    if kind == "rfft":
        return rfft(resized(x, _points(n, dim(x, -1))), norm)
    x = cast(x, np.result_type(x.dtype, np.complex64))
    if kind == "irfft":
        return irfft(x, _points(n, 2 * (dim(x, -1) - 1)), norm)
    return fft(resized(x, _points(n, dim(x, -1))), kind == "ifft", norm)


def transform_axes(kind: str, x: Value, sizes: Sequence[Index | None], axes: Sequence[int], norm: str | None) -> Value:
    """The last of `axes` is the one on which the signal or its spectrum is real."""
    others = "ifft" if kind.startswith("i") else "fft"
    steps = list(zip([*[others] * (len(axes) - 1), kind], sizes, axes))
    for step, n, axis in steps if kind in ("irfft", "hfft") else steps[::-1]:
        x = move_axis(transform(step, move_axis(x, axis, -1), n, norm), -1, axis)
    return x


def frequencies(size: Index) -> Value:
    """Of the elements of a spectrum, in cycles over the whole signal."""
    k = iota(size)
    return where(k < (size + 1) // 2, k, k - size)
