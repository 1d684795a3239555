"""Convolutions, with Paddle's arguments. A weight is `[out, in / groups, *kernel]`."""

import functools
import itertools
from collections.abc import Callable

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers, Padding
from to_static.tensor.networks.windows import Layout, window_count
from to_static.tensor.wrapping import composite, promoted

# A depthwise kernel with more taps than this is not worth writing out as a sum.
_MOST_SUMMED_TAPS = 49


def _kernel(weight: Value, layout: Layout) -> Value:
    if weight.ndim != layout.rank + 2:
        raise ValueError(f"the weight must have {layout.rank + 2} dimensions, but has {weight.ndim}")
    ops.check(ops.size(weight) > 0, ValueError, "the weight must not be empty")
    return ops.transpose(weight if layout.rank == 2 else ops.expand_dims(weight, [2]), [2, 3, 1, 0])


def _require_channels(x: Value, wanted: ops.Index, kernel: Value, groups: int) -> None:
    if groups < 1:
        raise ValueError(f"groups must be positive, not {groups}")
    given, filters = ops.dim(x, 3), ops.dim(kernel, 3)
    ops.check(ops.same(given, wanted), ValueError, "the input has {} channels, but the weight is for {}", given, wanted)
    ops.check(ops.same(filters % groups, 0), ValueError, f"{{}} filters do not divide into {groups} groups", filters)


def _by_groups(
    x: Value, kernel: Value, groups: int, shape: list[ops.Index], convolve: Callable[[Value, Value], Value]
) -> Value:
    if groups == 1:
        return convolve(x, kernel)
    taken, used, made = (ops.settled(n // groups) for n in (ops.dim(x, 3), ops.dim(kernel, 3), shape[3]))

    def group(k: Value, result: Value) -> list[Value]:
        part = convolve(ops.narrow(x, 3, k * taken, taken), ops.narrow(kernel, 3, k * used, used))
        return [ops.update(result, [None, None, None, (k * made, made, 1)], part)]

    return ops.reshape(ops.repeat(groups, [ops.full(shape, 0, x.dtype)], group)[0], shape)


def _depthwise(x: Value, kernel: Value, sizes: list[ops.Index], strides: list[int], dilations: list[int]) -> Value:
    taps = [static(size, "the size of the kernel") for size in ops.shape(kernel)[:2]]

    def tap(place: tuple[int, ...]) -> Value:
        key = [(k * gap, size, stride) for k, gap, size, stride in zip(place, dilations, sizes, strides)]
        return ops.read(x, [None, *key]) * ops.read(kernel, [*place, 0])

    return functools.reduce(ops.add, map(tap, itertools.product(*map(range, taps))))


def _finished(y: Value, bias: Value | None, layout: Layout) -> Value:
    if bias is not None:
        ops.check(ops.same(ops.size(bias), ops.dim(y, 3)), ValueError, "the bias must have one number for each filter")
        y = y + ops.reshape(ops.cast(bias, y.dtype), [ops.dim(y, 3)])
    return layout.restored(y)


def _convolve(
    layout: Layout,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Integers,
    padding: Padding,
    dilation: Integers,
    groups: int,
) -> Value:
    x, weight = promoted(x, weight)
    x, kernel, groups = layout.images(x), _kernel(weight, layout), static(groups, "the number of groups")
    strides, dilations = layout.pair(stride, "stride"), layout.pair(dilation, "dilation")
    _require_channels(x, ops.dim(kernel, 2) * groups, kernel, groups)
    # As in Paddle, "SAME" turns dilation off.
    dilations = [1, 1] if isinstance(padding, str) and padding.upper() == "SAME" else dilations
    spans = [(ops.dim(kernel, axis) - 1) * dilations[axis] + 1 for axis in range(2)]
    widths = layout.padding(padding, ops.shape(x)[1:3], spans, strides)
    padded = [size + before + after for size, (before, after) in zip(ops.shape(x)[1:3], widths)]
    sizes = list(map(window_count, padded, spans, strides))
    x = ops.spread(x, padded, [before for before, _ in widths], (1, 1))
    is_depthwise = groups > 1 and kernel.type.shape[2:] == (1, groups)
    if is_depthwise and 0 < (kernel.type.size or 0) <= groups * _MOST_SUMMED_TAPS:
        return _finished(_depthwise(x, kernel, sizes, strides, dilations), bias, layout)
    shape = [ops.dim(x, 0), *sizes, ops.dim(kernel, 3)]
    y = _by_groups(x, kernel, groups, shape, lambda part, taps: ops.conv(part, taps, sizes, strides, dilations))
    return _finished(y, bias, layout)


def _define(rank: int, default_format: str) -> None:
    @composite(f"conv{rank}d")
    def convolve(
        x: Value,
        weight: Value,
        bias: Value | None = None,
        stride: Integers = 1,
        padding: Padding = 0,
        dilation: Integers = 1,
        groups: int = 1,
        data_format: str = default_format,
    ) -> Value:
        return _convolve(Layout(rank, data_format), x, weight, bias, stride, padding, dilation, groups)


_define(1, "NCL")
_define(2, "NCHW")


@composite()
def conv2d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Integers = 1,
    padding: Padding = 0,
    output_padding: Integers = 0,
    dilation: Integers = 1,
    groups: int = 1,
    *,
    data_format: str = "NCHW",
) -> Value:
    """The weight is `[in, out / groups, height, width]`."""
    if isinstance(padding, str):
        raise ValueError("conv2d_transpose takes its padding as numbers")
    layout, (x, weight), groups = Layout(2, data_format), promoted(x, weight), static(groups, "the number of groups")
    x, kernel = layout.images(x), _kernel(weight, layout)
    _require_channels(x, ops.dim(kernel, 3), kernel, groups)
    strides, dilations = layout.pair(stride, "stride"), layout.pair(dilation, "dilation")
    extra = layout.pair(output_padding, "output_padding", 0)
    spans = [(ops.dim(kernel, k) - 1) * dilations[k] + 1 for k in range(2)]
    sizes = [(ops.dim(x, k + 1) - 1) * strides[k] + spans[k] + extra[k] for k in range(2)]
    widths = layout.padding(padding, (), (), strides)
    kept = [(before, size - before - after, 1) for size, (before, after) in zip(sizes, widths)]
    for axis, (_, size, _) in enumerate(kept, 1):
        ops.check((size > 0) & (ops.dim(x, axis) > 0), ValueError, "the output would have size {}", size)
    shape = [ops.dim(x, 0), *sizes, ops.dim(kernel, 2) * groups]
    y = _by_groups(x, kernel, groups, shape, lambda z, taps: ops.transposed_conv(z, taps, sizes, strides, dilations))
    return _finished(ops.read(y, [None, *kept]), bias, layout)
