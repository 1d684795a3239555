"""Convolutions, with Paddle's arguments. A weight is `[out, in / groups, *kernel]`."""

import functools
import itertools
from collections.abc import Callable, Sequence

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers, Padding
from to_static.tensor.networks.windows import Layout, window_count
from to_static.tensor.wrapping import composite, new_sizes, promoted

# A depthwise kernel with more taps than this is not worth writing out as a sum.
_MOST_SUMMED_TAPS = 49


def _kernel(weight: Value, layout: Layout) -> Value:
    if weight.ndim != layout.rank + 2:
        raise ValueError(f"the weight must have {layout.rank + 2} dimensions, but has {weight.ndim}")
    ops.check(ops.size(weight) > 0, ValueError, "the weight must not be empty")
    return ops.transpose(
        weight if layout.rank > 1 else ops.expand_dims(weight, [2]), [*(k + 2 for k in layout.axes), 1, 0]
    )


def _require_channels(x: Value, wanted: ops.Index, kernel: Value, groups: int) -> None:
    if groups < 1:
        raise ValueError(f"groups must be positive, not {groups}")
    given, filters = ops.dim(x, -1), ops.dim(kernel, -1)
    ops.check(ops.same(given, wanted), ValueError, "the input has {} channels, but the weight is for {}", given, wanted)
    ops.check(ops.same(filters % groups, 0), ValueError, f"{{}} filters do not divide into {groups} groups", filters)


def _by_groups(
    x: Value, kernel: Value, groups: int, shape: list[ops.Index], convolve: Callable[[Value, Value], Value]
) -> Value:
    if groups == 1:
        return convolve(x, kernel)
    taken, used, made = (ops.settled(n // groups) for n in (ops.dim(x, -1), ops.dim(kernel, -1), shape[-1]))

    def group(k: Value, result: Value) -> list[Value]:
        part = convolve(ops.narrow(x, -1, k * taken, taken), ops.narrow(kernel, -1, k * used, used))
        return [ops.update(result, [*[None] * (x.ndim - 1), (k * made, made, 1)], part)]

    return ops.reshape(ops.repeat(groups, [ops.full(shape, 0, x.dtype)], group)[0], shape)


def _depthwise(x: Value, kernel: Value, sizes: list[ops.Index], strides: list[int], dilations: list[int]) -> Value:
    taps = [static(size, "the size of the kernel") for size in ops.shape(kernel)[:-2]]

    def tap(place: tuple[int, ...]) -> Value:
        key = [(k * gap, size, stride) for k, gap, size, stride in zip(place, dilations, sizes, strides)]
        return ops.read(x, [None, *key]) * ops.read(kernel, [*place, 0])

    return functools.reduce(ops.add, map(tap, itertools.product(*map(range, taps))))


def _finished(y: Value, bias: Value | None, layout: Layout) -> Value:
    if bias is not None:
        ops.check(ops.same(ops.size(bias), ops.dim(y, -1)), ValueError, "the bias must have one number for each filter")
        y = y + ops.reshape(ops.cast(bias, y.dtype), [ops.dim(y, -1)])
    return layout.restored(y)


def _windows(
    layout: Layout, x: Value, kernel: Value, stride: Integers, padding: Padding, dilation: Integers
) -> tuple[list[int], list[int], list[ops.Index], list[tuple[ops.Index, ops.Index]]]:
    """For each axis: the stride, the dilation, how far the kernel reaches, and the padding before and after."""
    strides, dilations = layout.each(stride, "stride"), layout.each(dilation, "dilation")
    # As in Paddle, "SAME" turns dilation off.
    dilations = [1] * len(layout.axes) if isinstance(padding, str) and padding.upper() == "SAME" else dilations
    spans = [(ops.dim(kernel, axis) - 1) * dilations[axis] + 1 for axis in layout.axes]
    return strides, dilations, spans, layout.padding(padding, ops.shape(x)[1:-1], spans, strides)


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
    _require_channels(x, ops.dim(kernel, -2) * groups, kernel, groups)
    strides, dilations, spans, widths = _windows(layout, x, kernel, stride, padding, dilation)
    padded = [size + before + after for size, (before, after) in zip(ops.shape(x)[1:-1], widths)]
    sizes = list(map(window_count, padded, spans, strides))
    x = ops.spread(x, padded, [before for before, _ in widths], [1] * len(layout.axes))
    is_depthwise = groups > 1 and kernel.type.shape[-2:] == (1, groups)
    if is_depthwise and 0 < (kernel.type.size or 0) <= groups * _MOST_SUMMED_TAPS:
        return _finished(_depthwise(x, kernel, sizes, strides, dilations), bias, layout)
    shape = [ops.dim(x, 0), *sizes, ops.dim(kernel, -1)]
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
_define(3, "NCDHW")


def _transposed(
    layout: Layout,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Integers,
    padding: Padding,
    output_padding: Integers,
    dilation: Integers,
    groups: int,
    output_size: Integers | None,
) -> Value:
    """The weight is `[in, out / groups, *kernel]`."""
    (x, weight), groups = promoted(x, weight), static(groups, "the number of groups")
    x, kernel = layout.images(x), _kernel(weight, layout)
    _require_channels(x, ops.dim(kernel, -1), kernel, groups)
    strides, dilations, spans, widths = _windows(layout, x, kernel, stride, padding, dilation)
    sizes = [(ops.dim(x, k + 1) - 1) * strides[k] + spans[k] for k in layout.axes]
    extra: Sequence[ops.Index] = layout.each(output_padding, "output_padding", 0)
    if output_size is not None:
        if any(extra):
            raise ValueError("give only one of output_padding and output_size")
        extra = [n - size + a + b for n, size, (a, b) in zip(layout.each(output_size, "output_size"), sizes, widths)]
        for more, step in zip(extra, strides):
            ops.check((more >= 0) & (more < step), ValueError, "output_size is not one that these strides can give")
    sizes = [size + more for size, more in zip(sizes, extra)]
    kept = [(before, size - before - after, 1) for size, (before, after) in zip(sizes, widths)]
    for axis, (_, size, _) in enumerate(kept, 1):
        ops.check((size > 0) & (ops.dim(x, axis) > 0), ValueError, "the output would have size {}", size)
    shape = [ops.dim(x, 0), *sizes, ops.dim(kernel, -2) * groups]
    y = _by_groups(x, kernel, groups, shape, lambda z, taps: ops.transposed_conv(z, taps, sizes, strides, dilations))
    return _finished(ops.read(y, [None, *kept]), bias, layout)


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
    output_size: Integers | None = None,
    data_format: str = "NCHW",
) -> Value:
    settings = stride, padding, output_padding, dilation, groups, output_size
    return _transposed(Layout(2, data_format), x, weight, bias, *settings)


def _define_transposed(rank: int, default_format: str) -> None:
    """Unlike that for images, these take the groups before the dilation."""

    @composite(f"conv{rank}d_transpose")
    def transposed(
        x: Value,
        weight: Value,
        bias: Value | None = None,
        stride: Integers = 1,
        padding: Padding = 0,
        output_padding: Integers = 0,
        groups: int = 1,
        dilation: Integers = 1,
        output_size: Integers | None = None,
        data_format: str = default_format,
    ) -> Value:
        settings = stride, padding, output_padding, dilation, groups, output_size
        return _transposed(Layout(rank, data_format), x, weight, bias, *settings)


_define_transposed(1, "NCL")
_define_transposed(3, "NCDHW")


def _patches(
    sizes: Sequence[ops.Index], kernel_sizes: Integers, strides: Integers, paddings: Integers, dilations: Integers
) -> tuple[list[ops.Index], list[tuple[ops.Index, ops.Index, int]], list[Value]]:
    """The padded sizes, where the image lies in those, and the rows and columns as `[taps, taps, down, across]`."""
    layout, widths = Layout(2, "NCHW"), new_sizes(paddings)
    if len(widths) not in (1, 2, 4):
        raise ValueError("paddings must be one number, two, or four: top, left, bottom and right")
    widths *= 4 // len(widths)
    taps, steps, gaps = (
        layout.each(*pair) for pair in ((kernel_sizes, "kernel_sizes"), (strides, "strides"), (dilations, "dilations"))
    )
    padded = [size + widths[k] + widths[k + 2] for k, size in enumerate(sizes)]
    grid = [*taps, *(window_count(padded[k], (taps[k] - 1) * gaps[k] + 1, steps[k]) for k in range(2))]
    places = [ops.positions(grid, k) * gaps[k] + ops.positions(grid, k + 2) * steps[k] for k in range(2)]
    return padded, [(widths[k], sizes[k], 1) for k in range(2)], [ops.broadcast(x, grid) for x in places]


@composite("functional.unfold")
def unfold(
    x: Value, kernel_sizes: Integers, strides: Integers = 1, paddings: Integers = 0, dilations: Integers = 1
) -> Value:
    """The patches of images, as `[batch, channels * taps, patches]`."""
    x = Layout(2, "NCHW").images(x)
    padded, inside, places = _patches(ops.shape(x)[1:3], kernel_sizes, strides, paddings, dilations)
    x = ops.spread(x, padded, [start for start, _, _ in inside], (1, 1))
    patches = ops.transpose(ops.gather(ops.transpose(x, [1, 2, 0, 3]), places), [4, 5, 0, 1, 2, 3])
    batch, *rows, down, across = ops.shape(patches)
    return ops.reshape(patches, [batch, ops.product(rows), ops.product([down, across])])


@composite()
def fold(
    x: Value,
    output_sizes: Integers,
    kernel_sizes: Integers,
    strides: Integers = 1,
    paddings: Integers = 0,
    dilations: Integers = 1,
) -> Value:
    """The adjoint of `unfold`."""
    sizes = (new_sizes(output_sizes) * 2)[:2]
    padded, inside, places = _patches(sizes, kernel_sizes, strides, paddings, dilations)
    grid = ops.shape(places[0])
    channels = ops.settled(ops.dim(x, 1) // ops.product(grid[:2]))
    wanted = [ops.dim(x, 0), ops.product([channels, *grid[:2]]), ops.product(grid[2:])]
    x = ops.require_shape(x, wanted, "x must be [batch, channels * taps, {} patches]", wanted[2])
    patches = ops.transpose(ops.reshape(x, [wanted[0], channels, *grid]), [2, 3, 4, 5, 0, 1])
    images = ops.scatter(ops.full([*padded, wanted[0], channels], 0, x.dtype), places, patches, "add")
    return ops.transpose(ops.read(images, inside), [2, 3, 0, 1])
