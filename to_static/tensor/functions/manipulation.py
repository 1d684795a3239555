"""Shapes, joining and splitting."""

from collections.abc import Sequence
from typing import Any

from to_static.ir import INT64, ConversionError, Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor.kinds import Integer, Integers, Operand
from to_static.tensor.tensor import ir_value
from to_static.tensor.wrapping import axes_of, axis_of, composite, index, new_sizes, operand, promoted, public, sizes_of
from to_static.values import items_of
from to_static.values.containers import lists

# `identity` keeps these from being folded, so that a branch on them stays in the program.
public("numel")(lambda x: ops.identity(ops.as_value(ops.size(x))))
public("shape")(
    lambda tensor: ops.identity(ops.stack([*map(ops.as_value, ops.shape(tensor))]) if tensor.ndim else ops.iota(0))
)


@public()
def reshape(x: Value, shape: Integers) -> Value:
    """A size of 0 copies that dimension."""
    sizes = [ops.dim(x, axis) if size == 0 and axis < x.ndim else size for axis, size in enumerate(sizes_of(shape))]
    return ops.reshape(x, ops.resolve_shape(ops.shape(x), sizes))


@composite()
def flatten(x: Value, start_axis: int = 0, stop_axis: int = -1) -> Value:
    sizes, start, stop = ops.shape(x), axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError("stop_axis must not come before start_axis")
    return ops.reshape(x, [*sizes[:start], ops.product(sizes[start:stop]), *sizes[stop:]])


@composite()
def squeeze(x: Value, axis: Integers | None = None) -> Value:
    """An axis whose size is not 1 is left alone. One that is named, and of unknown size, must be 1."""
    sizes, axes = ops.shape(x), axes_of(axis, x)
    for k in axes:
        if isinstance(sizes[k], Value):
            if axis is None:
                static(sizes[k], "which dimensions are 1")
            ops.check(ops.same(sizes[k], 1), _rank_depends_on_size, "")
    return ops.squeeze(x, [k for k in axes if sizes[k] == 1 or isinstance(sizes[k], Value)])


@composite()
def unsqueeze(x: Value, axis: Integers) -> Value:
    for each in sizes_of(axis):
        x = ops.expand_dims(x, [axis_of(each, x.ndim + 1)])
    return x


@public()
def transpose(x: Value, perm: Sequence[Integer]) -> Value:
    order = [axis_of(axis, x.ndim) for axis in perm]
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"perm must be a permutation of the {x.ndim} axes, but is {list(perm)}")
    return ops.transpose(x, order)


public("t")(lambda input: ops.swap_last(input) if input.ndim > 1 else input)


@public()
def moveaxis(x: Value, source: Integers, destination: Integers) -> Value:
    return ops.transpose(x, ops.moved_order(x.ndim, axes_of(source, x), axes_of(destination, x)))


@public("expand", "broadcast_to")
def expand(x: Value, shape: Integers) -> Value:
    sizes = sizes_of(shape)
    if len(sizes) < x.ndim:
        raise ValueError(f"a Tensor of rank {x.ndim} cannot be expanded to rank {len(sizes)}")
    return ops.broadcast_to(x, new_sizes([ops.dim(x, k - len(sizes)) if n == -1 else n for k, n in enumerate(sizes)]))


public("expand_as")(lambda x, y: ops.broadcast_to(x, ops.shape(y)))
public("tile")(lambda x, repeat_times: ops.tile(x, new_sizes(repeat_times)))


@public()
def repeat_interleave(x: Value, repeats: Integer, axis: Integer | None = None) -> Value:
    x, along = (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    if not isinstance(repeats, Value) or repeats.type.size == 1:
        return ops.repeat_each(x, new_sizes([repeats])[0], along)
    return ops.repeat_by(x, ops.cast(repeats, INT64), along, "repeats must not be negative")


def _column(tensors: list[Any]) -> Value:
    ops.check(lists.length(tensors) > 0, ValueError, "the list of Tensors must not be empty")
    return lists.column_of(tensors, ir_value)


def _parts(tensors: object) -> list[Value]:
    if not isinstance(tensors, list) or not tensors:
        raise ValueError("a non-empty list or tuple of Tensors is needed")
    return promoted(*tensors)


@public()
def concat(x: Any, axis: Integer = 0) -> Value:
    if items_of(x) is not None:
        return ops.list_concat(column := _column(x), lists.length(x), axis_of(axis, column.ndim))
    return ops.concat(parts := _parts(x), axis_of(axis, parts[0].ndim))


@composite()
def stack(x: Any, axis: Integer = 0) -> Value:
    if items_of(x) is not None:
        return ops.move_axis(stacked := ops.list_stack(_column(x), lists.length(x)), 0, axis_of(axis, stacked.ndim))
    return ops.stack(parts := _parts(x), axis_of(axis, parts[0].ndim + 1))


@public()
def split(x: Value, num_or_sections: Integers, axis: Integer = 0) -> list[Value]:
    """`num_or_sections` is a count, or the sizes, of which one may be -1."""
    total = ops.dim(x, along := axis_of(axis, x.ndim))
    if not isinstance(num_or_sections, list):
        return ops.split(x, static(index(num_or_sections), "the number of sections"), along)
    given = sizes_of(num_or_sections)
    return ops.split(x, new_sizes([total - sum(n for n in given if n != -1) if k == -1 else k for k in given]), along)


public("chunk")(lambda x, chunks, axis=0: split(x, chunks, axis))


@public("unbind", "unstack")
def unbind(x: Value, axis: Integer = 0) -> list[Value]:
    rows = ops.move_axis(x, axis_of(axis, x.ndim), 0)
    return [ops.read(rows, [k]) for k in range(static(ops.dim(rows, 0), "the number of Tensors"))]


@public()
def flip(x: Value, axis: Integers) -> Value:
    for each in axes_of(axis, x):
        x = ops.flip(x, each)
    return x


@public()
def roll(x: Value, shifts: Integers, axis: Integers | None = None) -> Value:
    if axis is None:
        return ops.roll(x, sizes_of(shifts)[0], None)
    for shift, each in zip(sizes_of(shifts), sizes_of(axis), strict=True):
        x = ops.roll(x, shift, axis_of(each, x.ndim))
    return x


@public()
def slice_(input: Value, axes: Sequence[int], starts: Integers, ends: Integers) -> Value:
    for axis, start, end in zip(axes, sizes_of(starts), sizes_of(ends), strict=True):
        input = ops.narrow(input, axis, *ops.checked_slice(start, end, 1, ops.dim(input, axis)))
    return input


@public()
def pad(x: Value, pad: Integers, mode: str = "constant", value: Operand = 0.0, data_format: str | None = None) -> Value:
    """Two widths for every axis, first axis first; or else for the spatial axes, last axis first."""
    widths = new_sizes(pad)
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    is_whole = len(pairs) == x.ndim and mode == "constant"
    last = x.ndim - 1 - bool(data_format and data_format.endswith("C"))
    numpy_mode = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}.get(mode)
    if numpy_mode is None:
        raise ValueError(f"mode must be constant, reflect, replicate or circular, not {mode!r}")
    for position, (before, after) in enumerate(pairs):
        axis = position if is_whole else last - position
        x = ops.pad(x, axis, before, after, numpy_mode, [operand(value, x.dtype)] * 2)
    return x


def _rank_depends_on_size(_: str) -> Exception:
    cause = "the rank of this `squeeze` depends on a size that is known only at run time"
    return ConversionError(cause, "Use `reshape` instead.")
