"""`numpy.fft`, and the same transforms in `scipy.fft`."""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, holds_staged, index_of, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Integer, Number, Operand
from to_static.numpy_api.arguments.promotion import inexact
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, new_shape
from to_static.numpy_api.functions.registry import implements, implements_scipy, require
from to_static.tracing import Function
from to_static.values import StagedArray, new_array

Points = Integer | Value | None
# Along the last axis, with a number of points and a norm that may each be None.
Transform = Callable[[Value, Points, str | None], Value]
Sizes = Sequence[Integer] | None
_OTHER_DIRECTION = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _points(n: Points, default: ops.Index) -> ops.Index:
    size = ops.settled(default if n is None else index_of(n))
    ops.check(size > 0, ValueError, "Invalid number of FFT data points ({}) specified.", size)
    return size


def _as_complex(x: Value) -> Value:
    return ops.cast(x, np.result_type(x.dtype, np.complex64))


def _fft(x: Value, n: Points, norm: str | None, inverse: bool = False) -> Value:
    return ops.fft(ops.resized(_as_complex(x), _points(n, ops.dim(x, -1))), inverse, norm)


def _ifft(x: Value, n: Points, norm: str | None) -> Value:
    return _fft(x, n, norm, inverse=True)


def _rfft(x: Value, n: Points, norm: str | None) -> Value:
    require(x.dtype.kind != "c")
    return ops.rfft(ops.resized(x, _points(n, ops.dim(x, -1))), norm)


def _irfft(x: Value, n: Points, norm: str | None) -> Value:
    return ops.irfft(_as_complex(x), _points(n, 2 * (ops.dim(x, -1) - 1)), norm)


def _along(a: Operand, steps: Sequence[tuple[Transform, Points, int]], norm: str | None) -> StagedArray:
    x = inexact(value_of(a))
    require(x.dtype.itemsize > 2 and concrete(norm) in _OTHER_DIRECTION)
    for transform, n, axis in steps:
        axis = axis_of(axis, x.ndim)
        x = ops.move_axis(transform(ops.move_axis(x, axis, -1), n, norm), -1, axis)
    return new_array(x, False)


def _define_one(name: str, transform: Transform) -> None:
    def one(a: Operand, n: Integer | None = None, axis: int = -1, norm: str | None = None) -> StagedArray:
        return _along(a, [(transform, n, axis)], norm)

    implements(f"fft.{name}")(one)
    implements_scipy(f"fft.{name}")(lambda x, n=None, axis=-1, norm=None: one(x, n, axis, norm))


def _define_many(name: str, on_last: Transform, on_others: Transform) -> None:
    def many(a: Operand, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> StagedArray:
        # NumPy warns of sizes without axes, and of None among them.
        require(s is None or (axes is not None and type(s) in (list, tuple) and not any(n is None for n in s)))
        require(along := axes_of(axes, rank_of(a)))
        sizes: list[Points] = [None] * len(along)
        if s is not None:
            given = zip(map(index_of, s), along, strict=True)
            sizes = [ops.choose(ops.same(n, -1), ops.dim(value_of(a), axis), n) for n, axis in given]
        steps = list(zip([*[on_others] * (len(along) - 1), on_last], sizes, along))
        return _along(a, steps if on_last is _irfft else steps[::-1], norm)

    def scipys(x: Operand, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> StagedArray:
        return many(x, s, list(range(-len(s), 0)) if axes is None and type(s) in (list, tuple) and s else axes, norm)

    implements(f"fft.{name}n")(many)
    implements(f"fft.{name}2")(lambda a, s=None, axes=(-2, -1), norm=None: many(a, s, axes, norm))
    implements_scipy(f"fft.{name}n")(scipys)
    implements_scipy(f"fft.{name}2")(lambda x, s=None, axes=(-2, -1), norm=None: scipys(x, s, axes, norm))


for _name, _last, _others in (
    ("fft", _fft, _fft),
    ("ifft", _ifft, _ifft),
    ("rfft", _rfft, _fft),
    ("irfft", _irfft, _ifft),
):
    _define_one(_name, _last)
    _define_many(_name, _last, _others)
_define_one("hfft", lambda x, n, norm: _irfft(ops.conj(x), n, _OTHER_DIRECTION[norm]))
_define_one("ihfft", lambda x, n, norm: ops.conj(_rfft(x, n, _OTHER_DIRECTION[norm])))


@implements_scipy("fft.fftfreq")
@implements("fft.fftfreq")
def fftfreq(n: Integer, d: Number = 1.0) -> Array:
    require(holds_staged([n, d]))
    spacing, (size,) = 1.0 / (n * d), new_shape(n)
    k = ops.iota(size)
    return new_array(ops.where(k < (size + 1) // 2, k, k - size)) * spacing


@implements_scipy("fft.rfftfreq")
@implements("fft.rfftfreq")
def rfftfreq(n: Integer, d: Number = 1.0) -> Array:
    require(holds_staged([n, d]))
    return new_array(ops.iota(ops.larger(index_of(n) // 2 + 1, 0))) * (1.0 / (n * d))


def _shift(sign: int) -> Function:
    def shift(x: Operand, axes: Axes = None) -> Array:
        x, axes = as_array(x), axes_of(axes, rank_of(x))
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)

    return shift


implements_scipy("fft.fftshift")(implements("fft.fftshift")(_shift(1)))
implements_scipy("fft.ifftshift")(implements("fft.ifftshift")(_shift(-1)))
