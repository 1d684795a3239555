"""Rewrites around convolutions. Above all, images stay channels-last from one to the next."""

from to_static.ir import ops
from to_static.ir.builder import bind
from to_static.ir.core import Operation, Value
from to_static.ir.primitives import convolution, elementwise, indexing, reductions, shapes

_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _is_channels_last(value: Value) -> bool:
    op = value.producer
    return op is not None and op.primitive is shapes.transpose and op.attributes["axes"] == _TO_FIRST


def _channels_last(value: Value) -> Value:
    return ops.transpose(ops.expand_dims(value, range(4 - value.ndim)), _TO_LAST) if value.ndim else value


def before_transpose(op: Operation, operands: list[Value]) -> Value | None:
    """The result of `op`, computed channels-last if an operand is; or else None."""
    if not any(map(_is_channels_last, operands)) or op.primitive is elementwise.identity:
        return None
    if op.primitive.elementwise and op.results[0].ndim == 4:
        return ops.transpose(bind(op.primitive, *map(_channels_last, operands), **op.attributes), _TO_FIRST)
    if op.primitive is shapes.concat:
        axis = _TO_LAST.index(op.attributes["axis"])
        return ops.transpose(bind(op.primitive, operands[0], *map(_channels_last, operands[1:]), axis=axis), _TO_FIRST)
    if op.primitive is reductions.reduce:
        axes = op.attributes["axes"]
        result = ops.reduce(op.attributes["mode"], _channels_last(operands[0]), [_TO_LAST.index(axis) for axis in axes])
        kept = [axis for axis in _TO_LAST if axis not in axes]
        return ops.transpose(result, [kept.index(axis) for axis in sorted(kept)])
    return None


def cropped_conv(op: Operation, operands: list[Value]) -> Value | None:
    """For the only use of a convolution: one of just the part that is read, as after padding."""
    source, spec = operands[0].producer, op.attributes["spec"]
    if source is None or source.primitive is not convolution.conv or spec not in (":ss:", ":s::", "::s:"):
        return None
    (x, kernel, *sizes), key = source.operands, []
    for axis, entry in enumerate(list(indexing.split_spec(spec, operands[1:]))[1:3]):
        start, sizes[axis], step = entry if isinstance(entry, tuple) else (0, sizes[axis], 1)
        if ops.settled(step) != 1:
            return None
        skipped = ops.smaller(ops.settled(start * source.attributes["strides"][axis]), ops.dim(x, axis + 1))
        key.append((skipped, ops.dim(x, axis + 1) - skipped, 1))
    return ops.conv(ops.read(x, [None, *key]), kernel, sizes, **source.attributes)
