"""Changing shapes, and rearranging elements."""

from collections.abc import Sequence

from to_static.ir import INT64, ConversionError, Value, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import spellings, views
from to_static.tensor.kinds import Integer, Integers, Operand
from to_static.tensor.spellings import gathered
from to_static.tensor.wrapping import (
    axes_of,
    axis_of,
    composite,
    constant,
    index,
    new_sizes,
    on_tensors,
    operand,
    public,
    register,
    sizes_of,
)
from to_static.tracing import StagedScalar, is_number

# `identity` keeps these from being folded, so that a branch on them stays in the program.
public("numel")(lambda x: ops.identity(ops.as_value(ops.size(x))))
public("shape")(
    lambda tensor: ops.identity(ops.stack([*map(ops.as_value, ops.shape(tensor))]) if tensor.ndim else ops.iota(0))
)


constant("rank")(lambda input: ops.cast(ops.as_value(input.ndim), "int32"))
constant("is_empty")(lambda x: ops.as_value(ops.same(ops.size(x), 0)))


@public(respell=gathered(1), shares=views.reshaped)
def reshape(x: Value, shape: Integers) -> Value:
    """A size of 0 copies that dimension."""
    sizes = [ops.dim(x, axis) if size == 0 and axis < x.ndim else size for axis, size in enumerate(sizes_of(shape))]
    return ops.reshape(x, ops.resolve_shape(ops.shape(x), sizes))


@composite(shares=views.reshaped)
def flatten(x: Value, start_axis: int = 0, stop_axis: int = -1) -> Value:
    sizes, start, stop = ops.shape(x), axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError("stop_axis must not come before start_axis")
    return ops.reshape(x, [*sizes[:start], ops.product(sizes[start:stop]), *sizes[stop:]])


@composite(shares=views.reshaped)
def squeeze(x: Value, axis: Integers | None = None) -> Value:
    """An axis whose size is not 1 is left alone. One that is named, and of unknown size, must be 1."""
    sizes, axes = ops.shape(x), axes_of(axis, x)
    for k in axes:
        if isinstance(sizes[k], Value):
            if axis is None:
                static(sizes[k], "which dimensions are 1")
            ops.check(ops.same(sizes[k], 1), _rank_depends_on_size, "")
    return ops.squeeze(x, [k for k in axes if sizes[k] == 1 or isinstance(sizes[k], Value)])


@composite(shares=views.reshaped)
def unsqueeze(x: Value, axis: Integers) -> Value:
    for each in sizes_of(axis):
        x = ops.expand_dims(x, [axis_of(each, x.ndim + 1)])
    return x


def _two_axes(arguments: spellings.Arguments, keywords: spellings.Keywords) -> spellings.Arguments:
    """`transpose(x, 0, 1)` swaps those two."""
    pair = [*arguments[1:], *(keywords.pop(name) for name in ("dim0", "dim1", "axis0", "axis1") if name in keywords)]
    if len(pair) != 2 or not all(map(is_number, pair)):
        return arguments
    x = arguments[0] if arguments else keywords.pop("x" if "x" in keywords else "input")
    first, second = (axis_of(axis, x.ndim) for axis in pair)
    return x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)]


@public("permute", respell=gathered(1), shares=views.selected)
@public("transpose", "swapaxes", "swapdims", respell=_two_axes, shares=views.selected)
def transpose(x: Value, perm: Sequence[Integer]) -> Value:
    order = [axis_of(axis, x.ndim) for axis in sizes_of(perm)]
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"perm must be a permutation of the {x.ndim} axes, but is {list(perm)}")
    return ops.transpose(x, order)


public("t", shares=views.selected)(lambda input: ops.swap_last(input) if input.ndim > 1 else input)
public("matrix_transpose", shares=views.selected)(lambda x: ops.swap_last(x))
public("ravel", shares=views.reshaped)(lambda input: ops.flatten(input))
public("view_as", shares=views.reshaped)(lambda x, other: reshape(x, list(ops.shape(other))))


@public(respell=gathered(1), shares=views.reshaped)
def view(x: Value, shape_or_dtype: Integers | DType) -> Value:
    if not isinstance(shape_or_dtype, list | int | Value | StagedScalar):
        raise TypeError("`view` takes a shape here, and cannot read the same bytes as another dtype; use `astype`")
    return reshape(x, shape_or_dtype)


@public(shares=views.reshaped)
def unflatten(x: Value, axis: Integer, shape: Integers) -> Value:
    sizes, along = ops.shape(x), axis_of(axis, x.ndim)
    return ops.reshape(x, [*sizes[:along], *ops.resolve_shape([sizes[along]], sizes_of(shape)), *sizes[along + 1 :]])


def _define_at_least(rank: int) -> None:
    def raised(x: Operand) -> Value:
        sizes = ops.shape(x := operand(x))
        added = {(2, 1): [0], (3, 1): [0, 2], (3, 2): [2]}.get((rank, len(sizes)), range(rank - len(sizes)))
        return ops.expand_dims(x, added)

    one = on_tensors(raised, shares=views.reshaped)
    register(f"atleast_{rank}d", lambda x, *others: [one(x), *map(one, others)] if others else one(x))


for _rank in (1, 2, 3):
    _define_at_least(_rank)


@public(shares=views.selected)
def moveaxis(x: Value, source: Integers, destination: Integers) -> Value:
    return ops.transpose(x, ops.moved_order(x.ndim, axes_of(source, x), axes_of(destination, x)))


@public("expand", "broadcast_to", respell=gathered(1))
def expand(x: Value, shape: Integers) -> Value:
    sizes = sizes_of(shape)
    if len(sizes) < x.ndim:
        raise ValueError(f"a Tensor of rank {x.ndim} cannot be expanded to rank {len(sizes)}")
    return ops.broadcast_to(x, new_sizes([ops.dim(x, k - len(sizes)) if n == -1 else n for k, n in enumerate(sizes)]))


public("expand_as")(lambda x, y: ops.broadcast_to(x, ops.shape(y)))
public("tile", "repeat", respell=gathered(1))(lambda x, repeat_times: ops.tile(x, new_sizes(repeat_times)))


@public()
def broadcast_tensors(input: list[Value]) -> list[Value]:
    sizes = ops.broadcast_shapes(*map(ops.shape, input))
    return [ops.broadcast(x, sizes) for x in input]


@public()
def repeat_interleave(
    x: Value, repeats: Integer, axis: Integer | None = None, *, output_size: Integer | None = None
) -> Value:
    if output_size is not None:
        whole = repeat_interleave(x, repeats, axis)
        size = ops.dim(whole, 0 if axis is None else axis_of(axis, x.ndim))
        ops.check(ops.same(size, index(output_size)), ValueError, "the output has size {}, not output_size", size)
        return whole
    x, along = (ops.flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    if not isinstance(repeats, Value) or repeats.type.size == 1:
        return ops.repeat_each(x, new_sizes([repeats])[0], along)
    return ops.repeat_by(x, ops.cast(repeats, INT64), along, "repeats must not be negative")


@public("flip", "reverse")
def flip(x: Value, axis: Integers) -> Value:
    for each in axes_of(axis, x):
        x = ops.flip(x, each)
    return x


@public()
def rot90(x: Value, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    first, second = axes_of(axes, x)
    for _ in range(static(index(k), "the number of turns") % 4):
        x = ops.transpose(ops.flip(x, second), ops.moved_order(x.ndim, (first, second), (second, first)))
    return x


@public()
def roll(x: Value, shifts: Integers, axis: Integers | None = None) -> Value:
    if axis is None:
        return ops.roll(x, sizes_of(shifts)[0], None)
    for shift, each in zip(sizes_of(shifts), sizes_of(axis), strict=True):
        x = ops.roll(x, shift, axis_of(each, x.ndim))
    return x


def slices(x: Value, axes: Sequence[int], starts: Integers, ends: Integers, strides: Integers) -> list[ops.Entry]:
    key: list[ops.Entry] = [None] * x.ndim
    for axis, *bounds in zip(sizes_of(axes), sizes_of(starts), sizes_of(ends), sizes_of(strides), strict=True):
        key[axis_of(axis, x.ndim)] = ops.checked_slice(
            bounds[0], bounds[1], bounds[2], ops.dim(x, axis_of(axis, x.ndim))
        )
    return key


@public(shares=views.selected)
def strided_slice(x: Value, axes: Sequence[int], starts: Integers, ends: Integers, strides: Integers) -> Value:
    return ops.read(x, slices(x, axes, starts, ends, strides))


@public(shares=views.selected)
def slice_(input: Value, axes: Sequence[int], starts: Integers, ends: Integers) -> Value:
    return strided_slice(input, axes, starts, ends, [1] * len(axes))


def _part(x: Value, axis: int, start: ops.Index, length: ops.Index) -> Value:
    size = ops.dim(x, axis)
    fits = (start >= 0) & (length >= 0) & (start + length <= size)
    ops.check(fits, ValueError, "{} elements from {} on do not fit an axis of size {}", length, start, size)
    return ops.narrow(x, axis, start, length)


@public(shares=views.selected)
def narrow(input: Value, dim: Integer, start: Integer, length: Integer) -> Value:
    along, first = axis_of(dim, input.ndim), index(start)
    return _part(input, along, ops.choose(first < 0, first + ops.dim(input, along), first), index(length))


@public()
def crop(x: Value, shape: Integers | None = None, offsets: Integers | None = None) -> Value:
    """A size of -1 takes all that is left."""
    sizes = [-1] * x.ndim if shape is None else sizes_of(shape)
    starts = [0] * x.ndim if offsets is None else sizes_of(offsets)
    for axis, start, size in zip(range(x.ndim), starts, sizes, strict=True):
        x = _part(x, axis, start, ops.choose(ops.same(size, -1), ops.dim(x, axis) - start, size))
    return x


@public(shares=views.selected)
def unfold(x: Value, axis: Integer, size: Integer, step: Integer) -> Value:
    """Windows along one axis. The elements of each go along a new last one."""
    along, width, stride = axis_of(axis, x.ndim), index(size), index(step)
    fits = (width >= 0) & (width <= ops.dim(x, along)) & (stride > 0)
    ops.check(fits, ValueError, "windows of {} in steps of {} do not fit the axis", width, stride)
    return ops.move_axis(ops.frames(ops.move_axis(x, along, -1), width, stride), -2, along)


@public()
def pad(
    x: Value,
    pad: Integers,
    mode: str = "constant",
    value: Operand = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
) -> Value:
    """Two widths for every axis, first axis first; or else for the spatial axes, last axis first."""
    widths = new_sizes(pad)
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    is_whole = len(pairs) == x.ndim and mode == "constant"
    last = x.ndim - 1 - bool(data_format and data_format.endswith("C"))
    numpy_mode = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}.get(mode)
    if numpy_mode is None:
        raise ValueError(f"mode must be constant, reflect, replicate or circular, not {mode!r}")
    for position, (before, after) in enumerate(pairs):
        axis = last - position if not is_whole else position if pad_from_left_axis else x.ndim - 1 - position
        x = ops.pad(x, axis, before, after, numpy_mode, [operand(value, x.dtype)] * 2)
    return x


def _rank_depends_on_size(_: str) -> Exception:
    cause = "the rank of this `squeeze` depends on a size that is known only at run time"
    return ConversionError(cause, "Use `reshape` instead.")
