"""Fourier transforms, and their short-time forms."""

from collections.abc import Sequence

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.kinds import Integer, Integers, Number
from to_static.tensor.wrapping import (
    axes_of,
    axis_of,
    constant,
    dtype_of,
    floating,
    index,
    new_sizes,
    operand,
    promoted,
    public,
    sizes_of,
)

KINDS = "fft", "ifft", "rfft", "irfft", "hfft", "ihfft"


def _transformed(kind: str, x: Value, sizes: Sequence[ops.Index | None], axes: Sequence[int], norm: str) -> Value:
    if norm not in ("backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if len(sizes) != len(axes) or not axes:
        raise ValueError("there must be a size for each axis, and at least one")
    if x.dtype.kind == "c" and kind in ("rfft", "ihfft"):
        raise TypeError(f"{kind} takes real numbers, not {x.dtype}")
    return ops.transform_axes(kind, floating(x), sizes, axes, norm)


def _define(kind: str) -> None:
    @public(f"fft.{kind}")
    def one(x: Value, n: Integer | None = None, axis: int = -1, norm: str = "backward") -> Value:
        return _transformed(kind, x, [None if n is None else index(n)], [axis_of(axis, x.ndim)], norm)

    @public(f"fft.{kind}n")
    def many(x: Value, s: Integers | None = None, axes: Integers | None = None, norm: str = "backward") -> Value:
        along = axes_of(list(range(-len(sizes_of(s)), 0)) if axes is None and s is not None else axes, x)
        return _transformed(kind, x, [None] * len(along) if s is None else sizes_of(s), along, norm)

    public(f"fft.{kind}2")(lambda x, s=None, axes=(-2, -1), norm="backward": many(x, s, axes, norm))


for _kind in KINDS:
    _define(_kind)


def _in_hertz(cycles: Value, n: Integer, d: Number, dtype: DType) -> Value:
    return ops.cast(ops.cast(cycles, FLOAT64) / (operand(n, FLOAT64) * operand(d, FLOAT64)), dtype_of(dtype))


constant("fft.fftfreq")(lambda n, d=1.0, dtype=None: _in_hertz(ops.frequencies(*new_sizes(n)), n, d, dtype))
constant("fft.rfftfreq")(lambda n, d=1.0, dtype=None: _in_hertz(ops.iota(new_sizes(n)[0] // 2 + 1), n, d, dtype))


def _shifted(x: Value, axes: Integers | None, sign: int) -> Value:
    for axis in axes_of(axes, x):
        x = ops.roll(x, sign * (ops.dim(x, axis) // 2), axis)
    return x


public("fft.fftshift")(lambda x, axes=None: _shifted(x, axes, 1))
public("fft.ifftshift")(lambda x, axes=None: _shifted(x, axes, -1))


def _window(
    n_fft: int, hop_length: int | None, win_length: int | None, window: Value | None, dtype: DType
) -> tuple[Value, int]:
    """In the middle of a frame; and the step between frames."""
    step, length = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    ops.check((step > 0) & (length > 0) & (length <= n_fft), ValueError, "hop_length and win_length must fit n_fft")
    window = ops.full([length], 1, dtype) if window is None else window
    window = ops.require_shape(window, [length], "the window must have win_length elements")
    before = (n_fft - length) // 2
    return ops.pad(window, 0, before, n_fft - length - before, "constant", [operand(0, window.dtype)] * 2), step


@public()
def stft(
    x: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
) -> Value:
    """`[..., frequencies, frames]`."""
    if x.ndim not in (1, 2) or pad_mode not in ("reflect", "constant"):
        raise ValueError("stft takes one signal or a batch of them, and pad_mode 'reflect' or 'constant'")
    taper, step = _window(n_fft, hop_length, win_length, window, (x := floating(x)).dtype)
    if center:
        x = ops.pad(x, x.ndim - 1, n_fft // 2, n_fft // 2, pad_mode, [operand(0, x.dtype)] * 2)
    ops.check(ops.dim(x, -1) >= n_fft, ValueError, "n_fft is longer than the signal")
    frames = ops.mul(*promoted(ops.frames(x, n_fft, step), taper))
    kind = "rfft" if (frames.dtype.kind != "c" if onesided is None else onesided) else "fft"
    return ops.swap_last(_transformed(kind, frames, [None], [frames.ndim - 1], "ortho" if normalized else "backward"))


@public()
def istft(
    x: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: Integer | None = None,
    return_complex: bool = False,
) -> Value:
    if x.ndim not in (2, 3) or x.dtype.kind != "c" or (return_complex and onesided):
        raise ValueError("istft takes complex spectra, and gives complex numbers only if they are not one-sided")
    count = n_fft // 2 + 1 if onesided else n_fft
    ops.check(ops.same(ops.dim(x, -2), count), ValueError, "the spectra must have {} frequencies", count)
    norm = "ortho" if normalized else "backward"
    frames = _transformed("ifft" if return_complex else "irfft", ops.swap_last(x), [n_fft], [x.ndim - 1], norm)
    taper, step = _window(n_fft, hop_length, win_length, window, frames.dtype)
    taper = ops.cast(taper, frames.dtype)
    signal = ops.overlap_add(frames * taper, step)
    cover = ops.overlap_add(ops.broadcast(taper * taper, ops.shape(frames)[-2:]), step)
    start = n_fft // 2 if center else 0
    kept = ops.checked_slice(
        start, ops.dim(cover, 0) - start if length is None else start + index(length), 1, ops.dim(cover, 0)
    )
    signal, cover = (ops.narrow(part, -1, *kept) for part in (signal, cover))
    ops.check(ops.reduce("minimum", ops.abs(cover) > 1e-11), ValueError, "the windows leave a gap in the signal")
    return signal / cover
