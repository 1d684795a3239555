"""Sliding products of two arrays of one rank, neither of them empty."""

import functools
import itertools
from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.control import cond, repeat
from to_static.ir.ops.elementwise import cast, elementwise, is_finite, where
from to_static.ir.ops.fourier import fft, irfft, resized, rfft
from to_static.ir.ops.indexing import flip, narrow, pad, read
from to_static.ir.ops.reductions import reduce
from to_static.ir.ops.shapes import full, iota, move_axis, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, larger, settled, shape, size
from to_static.ir.primitives import convolution
from to_static.ir.types import FLOAT64, INT64

# For each axis, the start and the length of a part of the full convolution.
Window = Sequence[tuple[Index, Index]]


def flip_all(x: Value) -> Value:
    return functools.reduce(flip, range(x.ndim), x)


def correlate(x: Value, w: Value, sizes: Sequence[Index], **how: int) -> Value:
    """Wherever all of `w` lies on `x`, which must be known to give these sizes."""
    return bind(convolution.correlate, x, w, *map(as_value, sizes), **how)


def convolve(
    x: Value, w: Value, window: Window, mode: str = "constant", fill: Value | None = None, **how: int
) -> Value:
    """`mode` and `fill` say how `x` goes on beyond its ends, as for `pad`."""
    for axis, (start, count) in enumerate(window):
        first, length = settled(start - (dim(w, axis) - 1)), settled(count + dim(w, axis) - 1)
        before, after = larger(-first, 0), larger(first + length - dim(x, axis), 0)
        padded = pad(x, axis, before, after, mode, [Constant(0, x.dtype) if fill is None else fill] * 2)
        x = narrow(padded, axis, first + before, length)
    return correlate(x, flip_all(w), [count for _, count in window], **how)


def _either_way(x: Value, w: Value, window: Window) -> Value:
    """The smaller array slides, so that little time goes on padding."""
    (found,) = cond(size(w) > size(x), lambda: [convolve(w, x, window)], lambda: [convolve(x, w, window)])
    return reshape(found, [count for _, count in window])


def convolve_unpadded(x: Value, w: Value, window: Window) -> Value:
    """As `convolve` with zeros, except that between vectors those never meet an infinity."""
    if x.ndim > 1 or x.dtype.kind in "iu":
        return _either_way(x, w, window)
    ((start, count),) = window

    def add_tap(k: Value, total: Value) -> list[Value]:
        position = iota(count) + (start - k)
        is_inside = (position >= 0) & (position < dim(x, 0))
        padded = pad(x, 0, dim(w, 0), dim(w, 0), "constant", [Constant(0, x.dtype)] * 2)
        terms = narrow(padded, 0, start - k + dim(w, 0), count) * read(w, [k])
        return [reshape(total, [count]) + where(is_inside, terms, 0)]

    is_tame = reduce("minimum", is_finite(w)) & reduce("minimum", is_finite(x))
    by_taps = functools.partial(repeat, dim(w, 0), [full([count], 0, x.dtype)], add_tap)
    return reshape(cond(is_tame, lambda: [_either_way(x, w, window)], by_taps)[0], [count])


def _quick_length(least: Index) -> Index:
    """One that the FFT is fast for."""
    if isinstance(least, Value):
        return elementwise("shl", 1, cast(elementwise("ceil", elementwise("log2", cast(least, FLOAT64))), INT64))
    odd_parts = (3**a * 5**b for a, b in itertools.product(range(least.bit_length()), repeat=2))
    return min(odd << ((least - 1) // odd).bit_length() for odd in odd_parts)


def convolve_by_fft(x: Value, w: Value, window: Window) -> Value:
    lengths = [_quick_length(settled(n + m - 1)) for n, m in zip(shape(x), shape(w))]
    is_real, last = x.dtype.kind != "c", x.ndim - 1

    def spectrum(y: Value) -> Value:
        for axis in reversed(range(y.ndim)):
            rows = resized(move_axis(y, axis, -1), lengths[axis])
            y = move_axis(rfft(rows) if is_real and axis == last else fft(rows, inverse=False), -1, axis)
        return y

    y = spectrum(x) * spectrum(w)
    for axis, part in enumerate(window):
        rows = move_axis(y, axis, -1)
        rows = irfft(rows, lengths[axis]) if is_real and axis == last else fft(rows, inverse=True)
        y = move_axis(narrow(rows, -1, *part), -1, axis)
    return y
