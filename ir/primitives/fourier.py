"""Fourier transforms along the last axis."""

import numpy as np

from to_static.ir.core import Conditions, Described, Primitive, Value
from to_static.ir.primitives.shapes import equal, possible, same_type, shape_of, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices
from to_static.ir.types import FLOAT32, FLOAT64


def _has_points(x: Value, **_: bool) -> Conditions:
    return [shape_of(x)[-1] > 0]


def _half_spectrum(x: Value) -> Described:
    *batch, size = x.sizes
    return np.result_type(x.dtype, np.complex64), (*batch, size // 2 + 1 if isinstance(size, int) else None)


# Complex to complex, and unscaled in both directions.
fft = Primitive(
    "fft",
    same_type,
    lambda x, inverse: np.fft.ifft(x, norm="forward") if inverse else np.fft.fft(x),
    lambda x, inverse: are_arrays(x, rank=1) and x.dtype.kind == "c" and isinstance(inverse, bool),
    _has_points,
    runs_by_kernel=True,
)
# The first half of the transform of real numbers; and the unscaled inverse, which is told how many there were.
rfft = Primitive(
    "rfft",
    _half_spectrum,
    np.fft.rfft,
    lambda x: are_arrays(x, rank=1) and x.dtype in (FLOAT32, FLOAT64),
    _has_points,
    runs_by_kernel=True,
)
irfft = Primitive(
    "irfft",
    lambda x, size: (np.finfo(x.dtype).dtype, (*x.sizes[:-1], size_of(size))),
    lambda x, size: np.fft.irfft(x, int(size), norm="forward"),
    lambda x, size: are_arrays(x, rank=1) and x.dtype.kind == "c" and are_indices(size),
    lambda x, size: (*possible([*shape_of(x)[:-1], size]), size > 0, *equal(shape_of(x)[-1:], [size // 2 + 1])),
    runs_by_kernel=True,
)
