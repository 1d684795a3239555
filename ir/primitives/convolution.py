"""Sliding products without padding, with channels last or with none. The gradients of each are of its own kind."""

from collections.abc import Sequence

import numpy as np

from to_static.ir.core import Conditions, Described, Kind, Primitive, Value
from to_static.ir.primitives.linalg import multiplied
from to_static.ir.primitives.shapes import as_real, equal, possible, shape_of, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices, are_whole

Pair = tuple[int, int]


def window_strides(steps: Sequence[int], strides: Pair, dilations: Pair) -> list[int]:
    """From the steps of `[batch, height, width, channels]`, those of `[batch, rows, columns, taps, taps, channels]`."""
    batch, down, across, channel = steps
    return [batch, down * strides[0], across * strides[1], down * dilations[0], across * dilations[1], channel]


def _conv(
    x: np.ndarray, kernel: np.ndarray, *sizes: np.ndarray, strides: Pair, dilations: Pair, absorbing: int | None = None
) -> np.ndarray:
    def product(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        shape = len(x), *map(int, sizes), *kernel.shape[:3]
        windows = np.lib.stride_tricks.as_strided(x, shape, window_strides(x.strides, strides, dilations))
        return np.tensordot(windows, kernel, 3)

    return multiplied(product, x, kernel, absorbing)


def _conv_type(x: Value, kernel: Value, rows: Value, columns: Value, **_: object) -> Described:
    return x.dtype, (x.sizes[0], size_of(rows), size_of(columns), kernel.sizes[3])


def _fits(x: Value, kernel: Value, *sizes: Value, strides: Pair, dilations: Pair, absorbing: int = 0) -> bool:
    has_steps = all(are_whole(pair, 1, 2**20) and len(pair) == 2 for pair in (strides, dilations))
    has_operands = are_arrays(x, kernel) and x.ndim == kernel.ndim == 4 and len(sizes) == 2 and are_indices(*sizes)
    return has_steps and has_operands and are_whole((absorbing,), 0, 1)


def _windows_fit(x: Value, kernel: Value, *sizes: Value, strides: Pair, dilations: Pair, **_: int) -> Conditions:
    (batch, *image, channels), (*taps, inputs, outputs) = shape_of(x), shape_of(kernel)
    yield from equal([channels], [inputs])
    yield from possible([batch, *sizes, outputs])
    for count, stride, width, dilation, size in zip(sizes, strides, taps, dilations, image):
        yield (as_real(count) - 1) * stride + (as_real(width) - 1) * dilation < as_real(size)


# `x` is [batch, height, width, in] and `kernel` is [taps, taps, in, out]. Then come the result's rows and columns.
conv = Primitive("conv", _conv_type, _conv, _fits, _windows_fit, Kind.PRODUCT)


def _correlate(x: np.ndarray, w: np.ndarray, *sizes: np.ndarray, absorbing: int | None = None) -> np.ndarray:
    def product(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        axes = list(range(2 * w.ndim))
        return np.einsum(np.lib.stride_tricks.sliding_window_view(x, w.shape), axes, w, axes[w.ndim :])

    return multiplied(product, x, w, absorbing)


def _are_signals(x: Value, w: Value, *sizes: Value, absorbing: int = 0) -> bool:
    has_operands = are_arrays(x, w, rank=1) and x.ndim == w.ndim == len(sizes) and are_indices(*sizes)
    return has_operands and x.dtype.kind != "b" and are_whole((absorbing,), 0, 1)


def _slides_fit(x: Value, w: Value, *sizes: Value, **_: int) -> Conditions:
    for size, taps, count in zip(shape_of(x), shape_of(w), sizes):
        yield from ((taps > 0) & (count > 0), *equal([count], [size - taps + 1]))


# Along every axis at once. After the two arrays come the result's sizes.
correlate = Primitive(
    "correlate", lambda x, w, *sizes, **_: (x.dtype, tuple(map(size_of, sizes))), _correlate, _are_signals, _slides_fit
)
