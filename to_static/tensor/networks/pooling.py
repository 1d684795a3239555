"""Pooling, one axis at a time. Each tap of a window is a strided view, so a whole axis is one fused loop."""

import functools
import math
from collections.abc import Callable
from typing import Any

from to_static.ir import INT64, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers, Padding
from to_static.tensor.networks.windows import Layout, window_count
from to_static.tensor.wrapping import composite, floating, in_float32


def _larger(a: Value, b: Value) -> Value:
    """Of equal elements the first gets the whole gradient."""
    return ops.where((b > a) | ops.isnan(b), b, a)


class _Windows:
    def __init__(
        self,
        layout: Layout,
        x: Value,
        kernel_size: Integers,
        stride: Integers | None,
        padding: Padding,
        ceil_mode: bool,
    ) -> None:
        self.taps, self.sizes = layout.pair(kernel_size, "kernel_size"), ops.shape(x)[1:3]
        self.strides = self.taps if stride is None else layout.pair(stride, "stride")
        widths = layout.padding(padding, self.sizes, self.taps, self.strides)
        self.starts = [before for before, _ in widths]
        self.padded = [size + before + after for size, (before, after) in zip(self.sizes, widths)]
        self.counts = [window_count(*axis, ceil_mode) for axis in zip(self.padded, self.taps, self.strides)]
        self.ceil_mode = ceil_mode

    def combined(self, x: Value, combine: Callable[[Value, Value], Value], fill: float) -> Value:
        reach = [(count - 1) * stride + taps for count, stride, taps in zip(self.counts, self.strides, self.taps)]
        sizes = list(map(ops.larger, self.padded, reach)) if self.ceil_mode else self.padded
        x = ops.spread(x, sizes, self.starts, (1, 1), fill)
        for axis in (1, 0):
            taps = (ops.narrow(x, axis + 1, k, self.counts[axis], self.strides[axis]) for k in range(self.taps[axis]))
            x = functools.reduce(combine, taps)
        return x

    def areas(self, exclusive: bool) -> Value:
        """How many elements each window averages: without the padding, or with it."""
        lengths = []
        for axis, start in enumerate(self.starts):
            first = ops.positions([1, *self.counts, 1], axis + 1) * self.strides[axis]
            low, high = (start, start + self.sizes[axis]) if exclusive else (0, self.padded[axis])
            lengths.append(ops.minimum(first + self.taps[axis], high) - ops.maximum(first, low))
        return lengths[0] * lengths[1]


def _refuse_mask(return_mask: bool) -> None:
    if return_mask:
        raise ValueError("return_mask=True is not supported")


def _max_pool(
    layout: Layout, x: Value, kernel_size: Integers, stride: Integers | None, padding: Padding, ceil_mode: bool
) -> Value:
    x = layout.images(floating(x))
    return layout.restored(_Windows(layout, x, kernel_size, stride, padding, ceil_mode).combined(x, _larger, -math.inf))


def _average_pool(x: Value, layout: Layout, exclusive: bool, divisor: float | None, *window: Any) -> Value:
    windows = _Windows(layout, x := layout.images(x), *window)
    is_uniform = not windows.ceil_mode and (not exclusive or windows.padded == list(windows.sizes))
    area = divisor or (math.prod(windows.taps) if is_uniform else ops.cast(windows.areas(exclusive), x.dtype))
    return layout.restored(windows.combined(x, ops.add, 0) * (1 / area))


@composite()
def max_pool1d(
    x: Value,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Value:
    _refuse_mask(return_mask)
    return _max_pool(Layout(1, "NCL"), x, kernel_size, stride, padding, ceil_mode)


@composite()
def max_pool2d(
    x: Value,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Value:
    _refuse_mask(return_mask)
    return _max_pool(Layout(2, data_format), x, kernel_size, stride, padding, ceil_mode)


@composite()
def avg_pool1d(
    x: Value,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
) -> Value:
    return in_float32(_average_pool, x, Layout(1, "NCL"), exclusive, None, kernel_size, stride, padding, ceil_mode)


@composite()
def avg_pool2d(
    x: Value,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
) -> Value:
    window = kernel_size, stride, padding, ceil_mode
    return in_float32(_average_pool, x, Layout(2, data_format), exclusive, divisor_override, *window)


def _adaptive_axis(x: Value, axis: int, count: int, largest: bool) -> Value:
    size, sizes = ops.dim(x, axis), list(ops.shape(x))
    ops.check(size > 0, ValueError, "an empty axis cannot be pooled")
    if count == 1 or (isinstance(size, int) and size % count == 0):
        windows, inside = ops.reshape(x, [*sizes[:axis], count, size // count, *sizes[axis + 1 :]]), None
    else:
        first = ops.positions([count, 1], 0) * size // count
        end = ((ops.positions([count, 1], 0) + 1) * size + count - 1) // count
        positions = first + ops.iota(size // count + 2)
        windows = ops.take(x, ops.minimum(positions, end - 1), axis)
        inside = ops.reshape(positions < end, [*ops.shape(positions), *[1] * (3 - axis)])
    if largest:
        best = ops.expand_dims(ops.arg_extreme("maximum", windows, axis + 1), [axis + 1])
        return ops.squeeze(ops.take_along(windows, best, axis + 1), [axis + 1])
    if inside is None:
        return ops.mean(windows, [axis + 1])
    lengths = ops.cast(ops.reduce_sum(ops.cast(inside, INT64), [1]), x.dtype)
    return ops.reduce_sum(ops.where(inside, windows, 0), [axis + 1]) / lengths


def _adaptive(x: Value, layout: Layout, output_size: int | list[int | None], largest: bool) -> Value:
    counts = output_size if isinstance(output_size, list) else [output_size] * layout.rank
    if len(counts) != layout.rank:
        raise ValueError(f"output_size must be an int, or {layout.rank} of them")
    x = layout.images(x)
    for axis, count in zip((2, 1), counts[::-1]):
        if count is not None:
            x = _adaptive_axis(x, axis, layout.pair(static(count, "the output size"), "output_size")[1], largest)
    return layout.restored(x)


@composite()
def adaptive_avg_pool1d(x: Value, output_size: int | list[int | None]) -> Value:
    return in_float32(_adaptive, x, Layout(1, "NCL"), output_size, False)


@composite()
def adaptive_avg_pool2d(x: Value, output_size: int | list[int | None], data_format: str = "NCHW") -> Value:
    return in_float32(_adaptive, x, Layout(2, data_format), output_size, False)


@composite()
def adaptive_max_pool1d(x: Value, output_size: int | list[int | None], return_mask: bool = False) -> Value:
    _refuse_mask(return_mask)
    return _adaptive(x, Layout(1, "NCL"), output_size, True)


@composite()
def adaptive_max_pool2d(x: Value, output_size: int | list[int | None], return_mask: bool = False) -> Value:
    _refuse_mask(return_mask)
    return _adaptive(x, Layout(2, "NCHW"), output_size, True)
