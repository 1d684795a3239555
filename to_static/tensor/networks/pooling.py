"""Pooling, one axis at a time. Each tap of a window is a strided view, so a whole axis is one fused loop."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir import INT64, Value, ops
from to_static.tensor.kinds import Integers, Padding
from to_static.tensor.networks.windows import FORMATS, Layout, window_count
from to_static.tensor.wrapping import composite, floating, in_float32, new_sizes


def _takes_over(later: Value, first: Value) -> Value:
    """Of equal elements the first gets the whole gradient."""
    return (later > first) | ops.isnan(later)


def _larger(first: Sequence[Value], later: Sequence[Value]) -> list[Value]:
    """Each is the elements, and perhaps their positions."""
    wins = _takes_over(later[0], first[0])
    if len(first) > 1:
        wins = wins | (first[1] < 0)  # Padding, which an element of -inf would not beat.
    return [ops.where(wins, new, old) for new, old in zip(later, first)]


def _summed(first: Sequence[Value], later: Sequence[Value]) -> list[Value]:
    return [first[0] + later[0]]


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
        self.taps, self.sizes = layout.each(kernel_size, "kernel_size"), ops.shape(x)[1:-1]
        self.strides = self.taps if stride is None else layout.each(stride, "stride")
        self.widths = layout.padding(padding, self.sizes, self.taps, self.strides)
        self.starts = [before for before, _ in self.widths]
        self.padded = [size + before + after for size, (before, after) in zip(self.sizes, self.widths)]
        self.counts = [window_count(*axis, ceil_mode) for axis in zip(self.padded, self.taps, self.strides)]
        self.ceil_mode = ceil_mode

    def combined(self, combine: Callable[..., list[Value]], *filled: tuple[Value, float]) -> list[Value]:
        """Each is an image, and what lies outside it."""
        reach = [(count - 1) * stride + taps for count, stride, taps in zip(self.counts, self.strides, self.taps)]
        sizes = list(map(ops.larger, self.padded, reach)) if self.ceil_mode else self.padded
        images = [ops.spread(x, sizes, self.starts, [1] * len(sizes), fill) for x, fill in filled]
        for axis in reversed(range(len(sizes))):
            window = self.counts[axis], self.strides[axis]
            taps = [[ops.narrow(x, axis + 1, k, *window) for x in images] for k in range(self.taps[axis])]
            images = functools.reduce(combine, taps)
        return images

    def lengths(self, exclusive: bool) -> list[Value]:
        """How far each window reaches along each axis: without the padding, or with it."""
        found = []
        for axis, start in enumerate(self.starts):
            first = ops.positions([1, *self.counts, 1], axis + 1) * self.strides[axis]
            low, high = (start, start + self.sizes[axis]) if exclusive else (0, self.padded[axis])
            found.append(ops.minimum(first + self.taps[axis], high) - ops.maximum(first, low))
        return found

    def may_be_empty(self) -> bool:
        def reaches_past(width: ops.Index, taps: int) -> bool:
            return isinstance(width, int) and width >= taps

        ends = [after + (stride - 1) * self.ceil_mode for (_, after), stride in zip(self.widths, self.strides)]
        return any(map(reaches_past, [*self.starts, *ends], self.taps * 2))


def _numbered(x: Value) -> Value:
    """The position of each pixel in its own flattened image."""
    sizes = ops.shape(x)[1:-1]
    return ops.broadcast(ops.reshape(ops.cast(ops.iota(ops.product(sizes)), np.int32), [1, *sizes, 1]), ops.shape(x))


Pooled = Value | tuple[Value, ...]


def _restored(layout: Layout, found: Sequence[Value]) -> Pooled:
    return tuple(map(layout.restored, found)) if len(found) > 1 else layout.restored(found[0])


def _max_pool(layout: Layout, x: Value, return_mask: bool, *window: Any) -> Pooled:
    windows = _Windows(layout, x := layout.images(floating(x)), *window)
    found = windows.combined(_larger, (x, -math.inf), *([(_numbered(x), -1)] if return_mask else []))
    if windows.may_be_empty():
        is_empty = functools.reduce(ops.or_, (length <= 0 for length in windows.lengths(True)))
        found[0] = ops.where(is_empty, np.finfo(np.float32).min, found[0])
    return _restored(layout, found)


def _average_pool(x: Value, layout: Layout, exclusive: bool, divisor: float | None, *window: Any) -> Value:
    windows = _Windows(layout, x := layout.images(x), *window)
    is_uniform = not windows.ceil_mode and (not exclusive or windows.padded == list(windows.sizes))
    area: Any = divisor or math.prod(windows.taps)
    if not divisor and not is_uniform:
        area = ops.cast(functools.reduce(ops.mul, windows.lengths(exclusive)), x.dtype)
    return layout.restored(windows.combined(_summed, (x, 0))[0] * (1 / area))


@composite()
def max_pool1d(
    x: Value,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Pooled:
    return _max_pool(Layout(1, "NCL"), x, return_mask, kernel_size, stride, padding, ceil_mode)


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


OutputSize = int | list[int | None]


def _adaptive_axis(images: list[Value], axis: int, count: int, largest: bool) -> list[Value]:
    x = images[0]
    size, sizes = ops.dim(x, axis), list(ops.shape(x))
    ops.check(size > 0, ValueError, "an empty axis cannot be pooled")
    if count == 1 or (isinstance(size, int) and size % count == 0):
        inside = None
        windows = [ops.reshape(each, [*sizes[:axis], count, size // count, *sizes[axis + 1 :]]) for each in images]
    else:
        first = ops.positions([count, 1], 0) * size // count
        end = ((ops.positions([count, 1], 0) + 1) * size + count - 1) // count
        positions = first + ops.iota(size // count + 2)
        windows = [ops.take(each, ops.minimum(positions, end - 1), axis) for each in images]
        inside = ops.reshape(positions < end, [*ops.shape(positions), *[1] * (x.ndim - 1 - axis)])
    if largest:
        best = ops.expand_dims(ops.arg_extreme("maximum", windows[0], axis + 1), [axis + 1])
        return [ops.squeeze(ops.take_along(each, best, axis + 1), [axis + 1]) for each in windows]
    if inside is None:
        return [ops.mean(windows[0], [axis + 1])]
    lengths = ops.cast(ops.reduce_sum(ops.cast(inside, INT64), [1]), x.dtype)
    return [ops.reduce_sum(ops.where(inside, windows[0], 0), [axis + 1]) / lengths]


def _adaptive(x: Value, layout: Layout, output_size: OutputSize, largest: bool, return_mask: bool = False) -> Any:
    counts = output_size if isinstance(output_size, list) else [output_size] * layout.rank
    if len(counts) != layout.rank:
        raise ValueError(f"output_size must be an int, or {layout.rank} of them")
    images = [x := layout.images(x), *([_numbered(x)] if return_mask else [])]
    for axis, count in zip(reversed(layout.axes), counts[::-1]):
        if count is not None:
            images = _adaptive_axis(images, axis + 1, layout.each(count, "output_size")[-1], largest)
    return _restored(layout, images)


def adaptive_average(x: Value, layout: Layout, output_size: OutputSize) -> Value:
    return in_float32(_adaptive, x, layout, output_size, False)


composite("adaptive_avg_pool1d")(lambda x, output_size: adaptive_average(x, Layout(1, "NCL"), output_size))


def _define_for_images(rank: int, default_format: str) -> None:
    @composite(f"max_pool{rank}d")
    def max_pool(
        x: Value,
        kernel_size: Integers,
        stride: Integers | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = default_format,
    ) -> Pooled:
        return _max_pool(Layout(rank, data_format), x, return_mask, kernel_size, stride, padding, ceil_mode)

    @composite(f"avg_pool{rank}d")
    def avg_pool(
        x: Value,
        kernel_size: Integers,
        stride: Integers | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = default_format,
    ) -> Value:
        window = kernel_size, stride, padding, ceil_mode
        return in_float32(_average_pool, x, Layout(rank, data_format), exclusive, divisor_override, *window)

    composite(f"adaptive_avg_pool{rank}d")(
        lambda x, output_size, data_format=default_format: adaptive_average(x, Layout(rank, data_format), output_size)
    )


def _define_for_all(rank: int, default_format: str) -> None:
    composite(f"adaptive_max_pool{rank}d")(
        lambda x, output_size, return_mask=False: _adaptive(
            x, Layout(rank, default_format), output_size, True, return_mask
        )
    )

    @composite(f"max_unpool{rank}d")
    def max_unpool(
        x: Value,
        indices: Value,
        kernel_size: Integers,
        stride: Integers | None = None,
        padding: Integers = 0,
        data_format: str = default_format,
        output_size: Integers | None = None,
    ) -> Value:
        if not (layout := Layout(rank, data_format)).channels_first:
            raise ValueError(f"max_unpool{rank}d takes only the format {default_format}")
        batch, channels, *given = ops.shape(layout.restored(layout.images(x)))
        taps, widths = layout.each(kernel_size, "kernel_size"), layout.each(padding, "padding", 0)
        axes = zip(
            given[::-1],
            *(each[::-1] for each in (taps if stride is None else layout.each(stride, "stride"), taps, widths)),
        )
        sizes = [(size - 1) * step + span - 2 * width for size, step, span, width in axes][::-1]
        sizes = sizes if output_size is None else new_sizes(output_size)[-rank:]
        flat, area = [batch, channels, ops.product(given)], ops.product(sizes)
        places = ops.reshape(
            ops.cast(ops.require_shape(indices, ops.shape(x), "each element needs an index"), INT64), flat
        )
        ops.check(
            ops.reduce("minimum", (places >= 0) & (places < area)), ValueError, "an index lies outside the output"
        )
        zeros = ops.full([batch, channels, area], 0, x.dtype)
        return ops.reshape(
            ops.scatter(zeros, ops.indices_along(zeros, places, 2), ops.reshape(x, flat)), [batch, channels, *sizes]
        )


def _define_lp_pool(rank: int, default_format: str) -> None:
    @composite(f"lp_pool{rank}d")
    def lp_pool(
        x: Value,
        norm_type: float,
        kernel_size: Integers,
        stride: Integers | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = default_format,
    ) -> Pooled:
        layout, window = Layout(rank, data_format), (kernel_size, stride, padding, ceil_mode)
        if norm_type == math.inf:
            return _max_pool(layout, x, False, *window)
        return in_float32(lambda x: _average_pool(x**norm_type, layout, False, 1, *window) ** (1 / norm_type), x)


for _rank, (_format, _) in FORMATS.items():
    _define_for_all(_rank, _format)
    if _rank > 1:
        _define_for_images(_rank, _format)
    if _rank < 3:
        _define_lp_pool(_rank, _format)
