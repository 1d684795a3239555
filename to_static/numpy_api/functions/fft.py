"""`numpy.fft`, from one complex transform."""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import as_array, holds_staged, index_of, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Integer, Number, Operand
from to_static.numpy_api.arguments.promotion import inexact
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, new_shape
from to_static.numpy_api.functions.registry import implements, require
from to_static.tracing import Function
from to_static.values import StagedArray, new_array


def _last_axis(a: Operand, axis: int, norm: str | None) -> Value:
    x = inexact(value_of(a))
    require(x.dtype != np.float16 and norm in (None, "backward", "ortho", "forward"))
    return ops.move_axis(ops.cast(x, np.result_type(x.dtype, np.complex64)), axis_of(axis, x.ndim), -1)


def _resized(x: Value, size: ops.Index) -> Value:
    if size is ops.dim(x, -1):
        return x
    kept = ops.smaller(size, ops.dim(x, -1))
    padded = ops.pad(ops.narrow(x, -1, 0, kept), x.ndim - 1, 0, size - kept, "constant", [value_of(0, x.dtype)] * 2)
    return ops.reshape(padded, [*ops.shape(x)[:-1], size])


def _points(n: Integer | None, default: ops.Index) -> ops.Index:
    size = default if n is None else index_of(n)
    ops.check(size > 0, ValueError, "Invalid number of FFT data points ({}) specified.", size)
    return size


def _define_complex(name: str, inverse: bool) -> Callable[..., StagedArray]:
    def one(a: Operand, n: Integer | None = None, axis: int = -1, norm: str | None = None) -> StagedArray:
        x = _last_axis(a, axis, norm)
        result = ops.fft(_resized(x, _points(n, ops.dim(x, -1))), inverse, norm)
        return new_array(ops.move_axis(result, -1, axis), False)

    def many(a: Operand, s: Sequence[Integer] | None = None, axes: Axes = None, norm: str | None = None) -> Operand:
        require(s is None)
        require(along := axes_of(axes, rank_of(a)))
        for axis in along:
            a = one(a, None, axis, norm)
        return a

    implements(f"fft.{name}")(one)
    implements(f"fft.{name}n")(many)
    implements(f"fft.{name}2")(lambda a, s=None, axes=(-2, -1), norm=None: many(a, s, axes, norm))
    return one


fft, ifft = _define_complex("fft", inverse=False), _define_complex("ifft", inverse=True)


@implements("fft.rfft")
def rfft(a: Operand, n: Integer | None = None, axis: int = -1, norm: str | None = None) -> StagedArray:
    require(value_of(a).dtype.kind != "c")
    whole = fft(a, n, axis, norm).value
    return new_array(ops.narrow(whole, axis, 0, ops.dim(whole, axis) // 2 + 1), False)


@implements("fft.irfft")
def irfft(a: Operand, n: Integer | None = None, axis: int = -1, norm: str | None = None) -> StagedArray:
    x = _last_axis(a, axis, norm)
    size = _points(n, 2 * (ops.dim(x, -1) - 1))
    half, mirrored = _resized(x, size // 2 + 1), (size - 1) // 2
    whole = ops.concat([half, ops.conj(ops.narrow(half, -1, mirrored, mirrored, -1))], -1)
    whole = ops.reshape(whole, [*ops.shape(x)[:-1], size])
    return new_array(ops.move_axis(ops.real(ops.fft(whole, True, norm)), -1, axis), False)


@implements("fft.rfft2")
def rfft2(a: Operand, *, axes: Sequence[int] = (-2, -1), norm: str | None = None) -> StagedArray:
    require(axes is not None and len(axes) == 2)
    return fft(rfft(a, None, axes[1], norm), None, axes[0], norm)


@implements("fft.irfft2")
def irfft2(
    a: Operand, s: Sequence[Integer] | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None
) -> StagedArray:
    require(axes is not None and len(axes) == 2)
    rows, columns = (None, None) if s is None else s
    require(not any(isinstance(size, int) and size < 0 for size in (rows, columns)))
    return irfft(ifft(a, rows, axes[0], norm), columns, axes[1], norm)


@implements("fft.fftfreq")
def fftfreq(n: Integer, d: Number = 1.0) -> Array:
    require(holds_staged([n, d]))
    spacing, (size,) = 1.0 / (n * d), new_shape(n)
    k = ops.iota(size)
    return new_array(ops.where(k < (size + 1) // 2, k, k - size)) * spacing


@implements("fft.rfftfreq")
def rfftfreq(n: Integer, d: Number = 1.0) -> Array:
    require(holds_staged([n, d]))
    return new_array(ops.iota(ops.larger(index_of(n) // 2 + 1, 0))) * (1.0 / (n * d))


def _shift(sign: int) -> Function:
    def shift(x: Operand, axes: Axes = None) -> Array:
        x, axes = as_array(x), axes_of(axes, rank_of(x))
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)

    return shift


implements("fft.fftshift")(_shift(1))
implements("fft.ifftshift")(_shift(-1))
