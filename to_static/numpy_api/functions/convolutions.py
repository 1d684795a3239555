"""Convolution and correlation in NumPy, `scipy.signal` and `scipy.ndimage`."""

import functools
import sys
from collections.abc import Sequence

import numpy as np

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.conversion import concrete, value_of
from to_static.numpy_api.arguments.kinds import Number, Operand
from to_static.numpy_api.arguments.promotion import common, inexact
from to_static.numpy_api.arguments.shapes import axis_of
from to_static.numpy_api.functions.registry import implements, implements_scipy, require
from to_static.values import StagedArray, new_array

# The names of `np.pad`, by those of each module.
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
_EXTENSIONS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
_EXTENSIONS |= {"grid-mirror": "symmetric", "grid-wrap": "wrap", "grid-constant": "constant"}


def _reversed(w: Value) -> Value:
    return ops.conj(ops.flip_all(w))


def _of_vectors(x: Value, w: Value, mode: str, rounds_up: bool) -> StagedArray:
    np.correlate([0], [0], concrete(mode))  # NumPy checks it.
    require(x.ndim == w.ndim == 1 and x.dtype.kind != "b" and mode in ("full", "same", "valid"))
    n, m = ops.dim(x, 0), ops.dim(w, 0)
    ops.check((n > 0) & (m > 0), ValueError, "v cannot be empty")
    short, long = ops.smaller(n, m), ops.larger(n, m)
    middle = ops.choose((m > n) & rounds_up, short // 2, (short - 1) // 2)
    part = {"full": (0, n + m - 1), "same": (middle, long), "valid": (short - 1, long - short + 1)}[mode]
    return new_array(ops.convolve_unpadded(x, w, [part]))


@implements("convolve")
def convolve(a: Operand, v: Operand, mode: str = "full") -> StagedArray:
    x, w = (each if each.ndim else ops.flatten(each) for each in common(value_of(a), value_of(v)))
    return _of_vectors(x, w, mode, rounds_up=False)


@implements("correlate")
def correlate(a: Operand, v: Operand, mode: str = "valid") -> StagedArray:
    x, w = common(value_of(a), value_of(v))
    return _of_vectors(x, _reversed(w), mode, rounds_up=True)


def _signals(in1: Operand, in2: Operand) -> list[Value]:
    """SciPy has ways of its own with an empty array."""
    x, w = common(value_of(in1), value_of(in2))
    require(x.ndim == w.ndim > 0 and x.dtype.kind != "b" and x.dtype != np.float16)
    require(0 not in x.type.shape + w.type.shape)
    ops.check((ops.size(x) > 0) & (ops.size(w) > 0), ValueError, "an empty array cannot be convolved")
    return [x, w]


def _window(x: Value, w: Value, mode: str, rounds_up: bool = False) -> ops.Window:
    require(concrete(mode) in ("full", "same", "valid"))
    pairs = list(zip(ops.shape(x), ops.shape(w)))
    if mode != "valid":
        return [(0, n + m - 1) if mode == "full" else ((m - 1 + rounds_up) // 2, n) for n, m in pairs]
    covers, is_covered = (functools.reduce(lambda a, b: a & b, [p[k] >= p[1 - k] for p in pairs]) for k in range(2))
    message = "For 'valid' mode, one must be at least as large as the other in every dimension"
    ops.check(covers | is_covered, ValueError, message)
    return [(ops.smaller(n, m) - 1, ops.larger(n, m) - ops.smaller(n, m) + 1) for n, m in pairs]


@implements_scipy("signal.fftconvolve")
def fftconvolve(in1: Operand, in2: Operand, mode: str = "full") -> StagedArray:
    x, w = _signals(*(inexact(value_of(each)) for each in (in1, in2)))
    # SciPy broadcasts along such an axis, whatever the mode.
    require(mode != "valid" or x.ndim == 1 or 1 not in x.type.shape + w.type.shape)
    return new_array(ops.convolve_by_fft(x, w, _window(x, w, mode)), False)


@implements_scipy("signal.convolve")
def signal_convolve(in1: Operand, in2: Operand, mode: str = "full", method: str = "auto") -> StagedArray:
    """A NaN spoils all of a transform, so the method must be the one that SciPy picks. Integers are exact anyway."""
    x, w = _signals(in1, in2)
    window = _window(x, w, mode)
    require(concrete(method) in ("auto", "direct", "fft"))
    if method == "auto" and x.dtype.kind in "fc":
        require(x.type.size and w.type.size)
        examples = (np.broadcast_to(np.zeros((), x.dtype), each.type.least_shape) for each in (x, w))
        method = sys.modules["scipy.signal"].choose_conv_method(*examples, mode)
    by_fft = method == "fft" and x.dtype.kind in "fc"
    return new_array((ops.convolve_by_fft if by_fft else ops.convolve_unpadded)(x, w, window), False)


@implements_scipy("signal.correlate")
def signal_correlate(in1: Operand, in2: Operand, mode: str = "full", method: str = "auto") -> StagedArray:
    return signal_convolve(in1, _reversed(value_of(in2)), mode, method)


def _of_images(x: Value, w: Value, window: ops.Window, boundary: str, fillvalue: Number) -> StagedArray:
    fill = value_of(fillvalue)
    require(x.ndim == 2 and concrete(boundary) in _BOUNDARIES and not fill.ndim)
    require(np.can_cast(fill.dtype, x.dtype, "same_kind") or concrete(fillvalue) == 0)
    return new_array(ops.convolve(x, w, window, _BOUNDARIES[boundary], ops.cast(fill, x.dtype)))


@implements_scipy("signal.convolve2d")
def convolve2d(
    in1: Operand, in2: Operand, mode: str = "full", boundary: str = "fill", fillvalue: Number = 0
) -> StagedArray:
    x, w = _signals(in1, in2)
    if mode == "valid":
        require(x.ndim == 2)
        return new_array(ops.convolve_unpadded(x, w, _window(x, w, mode)))
    return _of_images(x, w, _window(x, w, mode), boundary, fillvalue)


@implements_scipy("signal.correlate2d")
def correlate2d(
    in1: Operand, in2: Operand, mode: str = "full", boundary: str = "fill", fillvalue: Number = 0
) -> StagedArray:
    x, w = _signals(in1, in2)
    if mode == "valid":
        # SciPy conjugates whichever is the smaller.
        require(x.dtype.kind != "c" or (x.type.size or 0) >= (w.type.size or np.inf))
        return convolve2d(x, _reversed(w), mode)
    return _of_images(x, _reversed(w), _window(x, w, mode, rounds_up=True), boundary, fillvalue)


def _filtered(
    input: Operand, w: Value, output: object, mode: str, cval: Number, origins: Sequence[int], flips: bool, **how: int
) -> StagedArray:
    """In double precision. An origin moves the weights from being centred on each element."""
    x = value_of(input)
    require(x.dtype.char in "fd" and w.dtype == FLOAT64 and x.ndim == w.ndim == len(origins) and w.type.size)
    require(isinstance(mode, str) and mode in _EXTENSIONS and value_of(cval).dtype.kind != "c" and x.type.size != 0)
    require(output is None or (isinstance(output, StagedArray) and output.dtype.char in "fd"))
    taps = w.type.least_shape
    require(all(-(m // 2) <= origin <= (m - 1) // 2 for origin, m in zip(origins, taps)))
    starts = [m // 2 + origin if flips else (m - 1) // 2 - origin for origin, m in zip(origins, taps)]

    def slide() -> list[Value]:
        weights, window = w if flips else ops.flip_all(w), list(zip(starts, ops.shape(x)))
        return [ops.convolve(ops.cast(x, FLOAT64), weights, window, _EXTENSIONS[mode], value_of(cval, FLOAT64), **how)]

    result = ops.reshape(ops.cond(ops.size(x) > 0, slide, lambda: [ops.cast(x, FLOAT64)])[0], ops.shape(x))
    if not isinstance(output, StagedArray):
        return new_array(ops.cast(result, x.dtype))
    require(tuple(output.sizes) == ops.shape(x))
    output.assign(ops.cast(result, output.dtype))
    return output


def _real_weights(weights: Operand) -> Value:
    require(value_of(weights).dtype.kind != "c")
    return value_of(weights, FLOAT64)


def _define_filters(name: str, flips: bool) -> None:
    def whole(
        input: Operand,
        weights: Operand,
        output: object = None,
        mode: str = "reflect",
        cval: Number = 0.0,
        origin: int | Sequence[int] = 0,
    ) -> StagedArray:
        w = _real_weights(weights)
        # SciPy skips a tiny weight, even beside a NaN. Its slope is still that of any other.
        w = ops.where(ops.abs(w) > np.finfo(FLOAT64).eps, w, ops.replace_nan(w - ops.stop_gradient(w), 0))
        origins = np.broadcast_to(concrete(origin), w.ndim).tolist()
        return _filtered(input, w, output, mode, cval, origins, flips, absorbing=1)

    def along(
        input: Operand,
        weights: Operand,
        axis: int = -1,
        output: object = None,
        mode: str = "reflect",
        cval: Number = 0.0,
        origin: int = 0,
    ) -> StagedArray:
        w, rank = _real_weights(weights), value_of(input).ndim
        require(w.ndim == 1)
        is_along = [k == axis_of(axis, rank) for k in range(rank)]
        w = ops.reshape(w, [ops.dim(w, 0) if chosen else 1 for chosen in is_along])
        return _filtered(input, w, output, mode, cval, [concrete(origin) * chosen for chosen in is_along], flips)

    implements_scipy(f"ndimage.{name}")(whole)
    implements_scipy(f"ndimage.{name}1d")(along)


_define_filters("convolve", flips=True)
_define_filters("correlate", flips=False)
