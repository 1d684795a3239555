"""Convolution, channels last and without padding. Its gradients are convolutions too."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir.core import Primitive, Value
from to_static.ir.primitives.linalg import multiplied
from to_static.ir.primitives.shapes import size_of


def window_strides(steps: Any, strides: tuple[int, int], dilations: tuple[int, int]) -> list[Any]:
    """From the steps of `[batch, height, width, channels]`, those of `[batch, rows, columns, taps, taps, channels]`."""
    batch, down, across, channel = steps
    return [batch, down * strides[0], across * strides[1], down * dilations[0], across * dilations[1], channel]


def _conv(x: Any, kernel: Any, rows: Any, columns: Any, strides: Any, dilations: Any, absorbing: Any = None) -> Any:
    def product(x: Any, kernel: Any) -> Any:
        shape = len(x), int(rows), int(columns), *kernel.shape[:3]
        windows = np.lib.stride_tricks.as_strided(x, shape, window_strides(x.strides, strides, dilations))
        return np.tensordot(windows, kernel, 3)

    return multiplied(product, x, kernel, absorbing)


def _conv_type(x: Value, kernel: Value, rows: Value, columns: Value, **_: Any) -> Any:
    return x.dtype, (x.sizes[0], size_of(rows), size_of(columns), kernel.sizes[3])


# `x` is [batch, height, width, in] and `kernel` is [taps, taps, in, out]. Every window lies inside `x`.
conv = Primitive("conv", _conv_type, _conv)
