"""`numpy.fft`, and the same transforms in `scipy.fft`."""

from collections.abc import Sequence

import numpy as np

from to_static.ir import ops
from to_static.numpy_api.arguments.conversion import as_array, concrete, holds_staged, index_of, rank_of, value_of
from to_static.numpy_api.arguments.kinds import Array, Axes, Integer, Number, Operand
from to_static.numpy_api.arguments.promotion import inexact
from to_static.numpy_api.arguments.shapes import axes_of, axis_of, new_shape
from to_static.numpy_api.functions.registry import implements, implements_scipy, require
from to_static.tracing import Function
from to_static.values import StagedArray, new_array

Sizes = Sequence[Integer] | None


def _along(
    kind: str, a: Operand, sizes: Sequence[ops.Index | None], axes: Sequence[int], norm: str | None
) -> StagedArray:
    x = inexact(value_of(a))
    require(x.dtype.itemsize > 2 and concrete(norm) in (None, "backward", "ortho", "forward"))
    require(x.dtype.kind != "c" or kind not in ("rfft", "ihfft"))
    return new_array(ops.transform_axes(kind, x, sizes, [axis_of(axis, x.ndim) for axis in axes], norm), False)


def _define_one(name: str) -> None:
    def one(a: Operand, n: Integer | None = None, axis: int = -1, norm: str | None = None) -> StagedArray:
        return _along(name, a, [None if n is None else index_of(n)], [axis], norm)

    implements(f"fft.{name}")(one)
    implements_scipy(f"fft.{name}")(lambda x, n=None, axis=-1, norm=None: one(x, n, axis, norm))


def _define_many(name: str) -> None:
    def many(a: Operand, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> StagedArray:
        # NumPy warns of sizes without axes, and of None among them.
        require(s is None or (axes is not None and type(s) in (list, tuple) and not any(n is None for n in s)))
        require(along := axes_of(axes, rank_of(a)))
        sizes: list[ops.Index | None] = [None] * len(along)
        if s is not None:
            given = zip(map(index_of, s), along, strict=True)
            sizes = [ops.choose(ops.same(n, -1), ops.dim(value_of(a), axis), n) for n, axis in given]
        return _along(name, a, sizes, along, norm)

    def scipys(x: Operand, s: Sizes = None, axes: Axes = None, norm: str | None = None) -> StagedArray:
        return many(x, s, list(range(-len(s), 0)) if axes is None and type(s) in (list, tuple) and s else axes, norm)

    implements(f"fft.{name}n")(many)
    implements(f"fft.{name}2")(lambda a, s=None, axes=(-2, -1), norm=None: many(a, s, axes, norm))
    implements_scipy(f"fft.{name}n")(scipys)
    implements_scipy(f"fft.{name}2")(lambda x, s=None, axes=(-2, -1), norm=None: scipys(x, s, axes, norm))


for _name in ("fft", "ifft", "rfft", "irfft"):
    _define_one(_name)
    _define_many(_name)
_define_one("hfft")
_define_one("ihfft")


@implements_scipy("fft.fftfreq")
@implements("fft.fftfreq")
def fftfreq(n: Integer, d: Number = 1.0) -> Array:
    require(holds_staged([n, d]))
    spacing, (size,) = 1.0 / (n * d), new_shape(n)
    return new_array(ops.frequencies(size)) * spacing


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
