"""Changing the resolution of sequences and images."""

from typing import Any

from to_static.ir import FLOAT32, FLOAT64, INT64, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integers
from to_static.tensor.networks.windows import Layout
from to_static.tensor.wrapping import composite, in_float32, operand, sizes_of

_RANKS = {"nearest": (1, 2), "linear": (1,), "bilinear": (2,)}


def _resampled(x: Value, axis: int, count: ops.Index, step: Value, offset: float | None) -> Value:
    """Output `k` reads position `(k + offset) * step - offset`, or with no offset the element before `k * step`."""
    # Positions are single precision in Paddle, which decides the ties.
    at = (ops.cast(ops.iota(count), FLOAT32) + (offset or 0)) * ops.cast(step, FLOAT32) - (offset or 0)
    at, last = ops.maximum(at, 0), ops.dim(x, axis) - 1
    below = ops.minimum(ops.cast(at, INT64), last)
    if offset is None:
        return ops.take(x, below, axis)
    share = ops.expand_dims(ops.cast(at - ops.cast(below, FLOAT32), x.dtype), range(1, x.ndim - axis))
    return ops.take(x, below, axis) * (1 - share) + ops.take(x, ops.minimum(below + 1, last), axis) * share


@composite()
def interpolate(
    x: Value,
    size: Integers | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
) -> Value:
    """`mode` is "nearest", "linear" for sequences or "bilinear" for images."""
    rank, mode = x.ndim - 2, mode.lower()
    if rank not in _RANKS.get(mode, ()):
        raise ValueError(f"mode {mode!r} is not supported for an input of {x.ndim} dimensions")
    if (size is None) == (scale_factor is None) or (align_corners and mode == "nearest"):
        raise ValueError("give one of size and scale_factor, and no align_corners with mode 'nearest'")
    given = sizes_of(size) if size is not None else scale_factor if type(scale_factor) is list else [scale_factor]
    if len(given) not in (1, rank):
        raise ValueError(f"size or scale_factor must be one number, or {rank} of them")
    layout = Layout(rank, (data_format or ("NCL", "NCHW")[rank - 1]).upper().replace("W", "L", 2 - rank))

    def compute(x: Value) -> Value:
        x = layout.images(x)
        for axis, wanted in zip((1, 2)[-rank:], given * rank):
            old, number = operand(ops.as_value(ops.dim(x, axis)), FLOAT64), operand(wanted, FLOAT64)
            count = ops.settled(ops.cast(number if scale_factor is None else old * number, INT64))
            ops.check((count > 0) & (old > 0), ValueError, "the output would have size {}", count)
            new = operand(ops.as_value(count), FLOAT64)
            step = (old - 1) / (new - 1) if align_corners else old / new if scale_factor is None else 1 / number
            offset = None if mode == "nearest" else 0 if align_corners or align_mode else 0.5
            x = _resampled(x, axis, count, ops.where(new > 1, step, 0), offset)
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
