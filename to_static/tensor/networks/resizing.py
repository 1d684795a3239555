"""Resampling sequences, images and volumes, and moving their pixels into channels."""

import functools
from typing import Any

from to_static.ir import FLOAT32, FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers
from to_static.tensor.networks.pooling import adaptive_average
from to_static.tensor.networks.windows import FORMATS, Layout
from to_static.tensor.wrapping import composite, in_float32, new_sizes, operand, promoted, sizes_of

_RANKS = {"nearest": (1, 2, 3), "area": (1, 2, 3), "linear": (1,), "bilinear": (2,), "bicubic": (2,), "trilinear": (3,)}


def _resampled(x: Value, axis: int, count: ops.Index, step: Value, offset: float | None, is_cubic: bool) -> Value:
    """Output `k` reads position `(k + offset) * step - offset`, or with no offset the element before `k * step`."""
    # Positions are single precision in Paddle, which decides the ties.
    at = (ops.cast(ops.iota(count), FLOAT32) + (offset or 0)) * ops.cast(step, FLOAT32) - (offset or 0)
    last = ops.dim(x, axis) - 1
    if is_cubic:
        share = ops.expand_dims(ops.cast(at - ops.floor(at), x.dtype), range(1, x.ndim - axis))
        places = (ops.clip(ops.cast(ops.floor(at), INT64) + k, 0, last) for k in range(-1, 3))
        return functools.reduce(ops.add, (ops.take(x, k, axis) * w for k, w in zip(places, ops.cubic_weights(share))))
    at = ops.maximum(at, 0)
    below = ops.minimum(ops.cast(at, INT64), last)
    if offset is None:
        return ops.take(x, below, axis)
    share = ops.expand_dims(ops.cast(at - ops.cast(below, FLOAT32), x.dtype), range(1, x.ndim - axis))
    return ops.take(x, below, axis) * (1 - share) + ops.take(x, ops.minimum(below + 1, last), axis) * share


@composite("interpolate", "upsample")
def interpolate(
    x: Value,
    size: Integers | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
) -> Value:
    rank, mode = x.ndim - 2, mode.lower()
    if rank not in _RANKS.get(mode, ()):
        raise ValueError(f"mode {mode!r} is not supported for an input of {x.ndim} dimensions")
    if (size is None) == (scale_factor is None) or (align_corners and mode == "nearest"):
        raise ValueError("give one of size and scale_factor, and no align_corners with mode 'nearest'")
    given = sizes_of(size) if size is not None else scale_factor if type(scale_factor) is list else [scale_factor]
    if isinstance(given[0], Value) and given[0].ndim:
        given = [ops.read(given[0], [k]) for k in range(static(ops.dim(given[0], 0), "the number of factors"))]
    if len(given) not in (1, rank):
        raise ValueError(f"size or scale_factor must be one number, or {rank} of them")
    layout = Layout(rank, (data_format or FORMATS[rank][0]).upper().replace("W", "L", int(rank == 1)))
    axes = [k + 1 for k in layout.axes][-rank:]
    olds = [operand(ops.as_value(ops.dim(layout.images(x), axis)), FLOAT64) for axis in axes]
    numbers = [operand(wanted, FLOAT64) for wanted, _ in zip(given * rank, axes)]
    counts = [ops.settled(ops.cast(n if size is not None else old * n, INT64)) for old, n in zip(olds, numbers)]
    news = [operand(ops.as_value(count), FLOAT64) for count in counts]
    for old, count in zip(olds, counts):
        ops.check((count > 0) & (old > 0), ValueError, "the output would have size {}", count)
    if mode == "area":
        return adaptive_average(x, layout, [static(count, "the output size") for count in counts])
    # As in Paddle, factors that change no size change nothing.
    is_unchanged = functools.reduce(ops.and_, map(ops.eq, olds, news))
    offset = None if mode == "nearest" else 0 if align_corners or (align_mode and mode != "bicubic") else 0.5

    def compute(x: Value) -> Value:
        x = layout.images(x)
        for axis, old, new, count, number in zip(axes, olds, news, counts, numbers):
            step = (
                old / new if scale_factor is None or recompute_scale_factor else ops.where(is_unchanged, 1, 1 / number)
            )
            step = (old - 1) / (new - 1) if align_corners else step
            # In an image, Paddle takes a single pixel from the start.
            step = ops.where(new > 1, step, 0) if rank == 2 or align_corners else step
            x = _resampled(x, axis, count, step, offset, mode == "bicubic")
        return layout.restored(x)

    return compute(x) if mode == "nearest" else in_float32(compute, x)


@composite()
def pixel_shuffle(x: Value, upscale_factor: int, data_format: str = "NCHW") -> Value:
    layout, factor = Layout(2, data_format), static(upscale_factor, "the factor")
    batch, height, width, channels = ops.shape(x := layout.images(x))
    if factor < 1:
        raise ValueError(f"upscale_factor must be positive, not {factor}")
    ops.check(ops.same(channels % factor**2, 0), ValueError, "{} channels do not divide by {}", channels, factor**2)
    kept = ops.settled(channels // factor**2)
    cells = ops.transpose(ops.reshape(x, [batch, height, width, kept, factor, factor]), [0, 1, 4, 2, 5, 3])
    return layout.restored(ops.reshape(cells, [batch, height * factor, width * factor, kept]))


@composite()
def pixel_unshuffle(x: Value, downscale_factor: int, data_format: str = "NCHW") -> Value:
    layout = Layout(2, data_format)
    (batch, height, width, channels), factor = (
        ops.shape(x := layout.images(x)),
        layout.each(downscale_factor, "downscale_factor")[0],
    )
    rows, columns = (_divided(size, factor, "the height and width") for size in (height, width))
    cells = ops.transpose(ops.reshape(x, [batch, rows, factor, columns, factor, channels]), [0, 1, 3, 5, 2, 4])
    return layout.restored(ops.reshape(cells, [batch, rows, columns, channels * factor**2]))


def _divided(size: ops.Index, factor: int, what: str) -> ops.Index:
    ops.check(ops.same(size % factor, 0), ValueError, f"{what} must divide by {factor}, but one size is {{}}", size)
    return ops.settled(size // factor)


@composite()
def channel_shuffle(x: Value, groups: int, data_format: str = "NCHW") -> Value:
    layout = Layout(2, data_format)
    (*outer, channels), count = ops.shape(x := layout.images(x)), layout.each(groups, "groups")[0]
    grouped = ops.reshape(x, [*outer, count, _divided(channels, count, "the channels")])
    return layout.restored(ops.reshape(ops.swap_last(grouped), ops.shape(x)))


@composite()
def temporal_shift(
    x: Value, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Value:
    """The first share of the channels comes from the frame before, and the second from the frame after."""
    layout = Layout(2, data_format)
    count, *rest = ops.shape(x := layout.images(x))
    clips = ops.reshape(x, [_divided(count, layout.each(seg_num, "seg_num")[0], "the frames"), seg_num, *rest])
    padded, channel = ops.pad(clips, 1, 1, 1, "constant", [operand(0, x.dtype)] * 2), ops.iota(rest[-1])
    first, second = (ops.cast(operand(ops.as_value(rest[-1]), FLOAT64) * (k * shift_ratio), INT64) for k in (1, 2))
    shifted = ops.where(channel < second, ops.narrow(padded, 1, 2, seg_num), clips)
    return layout.restored(
        ops.reshape(ops.where(channel < first, ops.narrow(padded, 1, 0, seg_num), shifted), ops.shape(x))
    )


def _pixel_coordinates(at: Value, size: ops.Index, padding_mode: str, align_corners: bool) -> Value:
    """From -1 and 1, which are the centres of the outer pixels or else their outer edges."""
    length = operand(ops.as_value(size), at.dtype)
    low, span = (0.0, length - 1) if align_corners else (-0.5, length)
    at = (at + 1) / 2 * span
    if padding_mode == "reflection":
        at = ops.where(span > 0, span - ops.abs(ops.abs(at) % (2 * span) - span), 0)
    return at + low if padding_mode == "zeros" else ops.clip(at + low, 0, length - 1, on_a_bound="none")


@composite()
def grid_sample(
    x: Value, grid: Value, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = True
) -> Value:
    """The last axis of `grid` has the coordinates of each point, that along the last axis of `x` first."""
    if mode not in ("bilinear", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError("mode must be bilinear or nearest, and padding_mode zeros, border or reflection")
    if (rank := x.ndim - 2) not in (2, 3):
        raise ValueError(f"grid_sample takes images or volumes, not a Tensor of {x.ndim} dimensions")
    x, grid = promoted(x, grid)
    wanted = [ops.dim(x, 0), *ops.shape(grid)[1:-1][:rank], rank]
    grid = ops.require_shape(
        grid, wanted, f"the grid must have the batch of x, {rank} more axes, and {rank} coordinates"
    )

    def compute(x: Value) -> Value:
        taps = []
        for axis, size in enumerate(ops.shape(x)[2:]):
            given = ops.cast(ops.read(ops.move_axis(grid, -1, 0), [rank - 1 - axis]), x.dtype)
            at = _pixel_coordinates(given, size, padding_mode, align_corners)
            below = ops.stop_gradient(ops.floor(at) if mode == "bilinear" else ops.elementwise("rint", at))
            pairs = [(below, below + 1 - at), (below + 1, at - below)] if mode == "bilinear" else [(below, at * 0 + 1)]
            inside = [(k >= 0) & (k < operand(ops.as_value(size), x.dtype)) for k, _ in pairs]
            taps.append(
                [(ops.cast(ops.where(ok, k, 0), INT64), ops.where(ok, w, 0)) for (k, w), ok in zip(pairs, inside)]
            )
        ops.check(ops.size(x) > 0, ValueError, "there is no pixel to sample")
        return ops.move_axis(ops.sampled(ops.move_axis(x, 1, -1), taps), -1, 1)

    return in_float32(compute, x)


@composite()
def affine_grid(theta: Value, out_shape: Integers, align_corners: bool = True) -> Value:
    batch, _, *sizes = new_sizes(out_shape)
    theta = ops.require_shape(theta, [batch, len(sizes), len(sizes) + 1], "theta must be [N, 2, 3] or [N, 3, 4]")

    def line(size: ops.Index) -> Value:
        length, k = operand(ops.as_value(size), theta.dtype), ops.cast(ops.iota(size), theta.dtype)
        return 2 * k / ops.maximum(length - 1, 1) - 1 if align_corners else (2 * k + 1) / length - 1

    points = ops.stack(
        [*ops.grids(list(map(line, sizes)), range(len(sizes)))[::-1], ops.full(sizes, 1, theta.dtype)], -1
    )
    moved = ops.matmul(ops.reshape(points, [1, ops.product(sizes), len(sizes) + 1]), ops.swap_last(theta))
    return ops.reshape(moved, [batch, *sizes, len(sizes)])
