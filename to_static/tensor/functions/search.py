"""Gathering and scattering."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import BOOL, INT64, Constant, Value, is_inexact, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import spellings
from to_static.tensor.functions.manipulation import slices
from to_static.tensor.keys import with_item
from to_static.tensor.kinds import Integer, Integers, Number, Operand
from to_static.tensor.tensor import Tensor
from to_static.tensor.wrapping import (
    FUNCTIONS,
    axis_of,
    constant,
    dtype_of,
    index,
    new_sizes,
    operand,
    promoted,
    public,
)
from to_static.tracing import is_number


def _positions(given: Operand, x: Value, axis: int) -> Value:
    positions = operand(given)
    if positions.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer Tensor, not {positions.dtype}")
    return ops.checked_indices(positions, ops.dim(x, axis), axis)


@public(respell=spellings.axis_before_index)
def index_select(x: Value, index: Operand, axis: Integer | None = None) -> Value:
    positions = _positions(index, x, along := axis_of(0 if axis is None else axis, x.ndim))
    if positions.ndim == 2:
        positions = ops.reshape(positions, ops.resolve_shape(ops.shape(positions), ops.shape(positions)[:1]))
    return ops.take(x, positions, along)


def _define_both(name: str, paddles: Callable[..., Value], pytorchs: Callable[..., Value]) -> None:
    public(name)(paddles)
    public(f"_.{name}")(pytorchs)
    own, other = FUNCTIONS[name], FUNCTIONS.pop(f"_.{name}")

    @functools.wraps(own)
    def either(*arguments: object, **keywords: object) -> object:
        """PyTorch's call, in which the axis comes second, is another operation."""
        has_index = len(arguments) > 2 or "index" in keywords
        is_pytorchs = "dim" in keywords or (len(arguments) > 1 and is_number(arguments[1]) and has_index)
        is_pytorchs = is_pytorchs and not (name == "gather" and len(arguments) > 2 and is_number(arguments[2]))
        return (other if is_pytorchs else own)(*arguments, **keywords)

    FUNCTIONS[name] = either
    setattr(Tensor, name, either)


def _coordinates(x: Value, index: Value) -> list[Value]:
    count = static(ops.dim(index, -1), "how many axes an index addresses")
    if count > x.ndim:
        raise IndexError(f"the index addresses {count} axes, but the Tensor has {x.ndim}")
    return [_positions(ops.read(ops.move_axis(index, -1, 0), [axis]), x, axis) for axis in range(count)]


def _fitted(updates: Operand, x: Value, indices: list[Value]) -> Value:
    return ops.broadcast_to(operand(updates, x.dtype), ops.gather_shape(x, indices))


public("gather_nd")(lambda x, index: ops.gather(x, _coordinates(x, index)))


@public()
def scatter_nd_add(x: Value, index: Value, updates: Value) -> Value:
    return ops.scatter(x, indices := _coordinates(x, index), _fitted(updates, x, indices), "add")


def scatter(x: Value, index: Value, updates: Value, overwrite: bool = True) -> Value:
    """Without `overwrite`, the rows are first zeroed and duplicates add up."""
    rows = [_positions(ops.flatten(index) if index.ndim else index, x, 0)]
    if overwrite:
        return ops.scatter(x, rows, _fitted(updates, x, rows))
    return ops.scatter(ops.scatter(x, rows, Constant(0, x.dtype)), rows, _fitted(updates, x, rows), "add")


@public()
def scatter_nd(index: Value, updates: Value, shape: Integers) -> Value:
    sizes = new_sizes(shape)
    wanted = [*ops.shape(index)[:-1], len(sizes) - updates.ndim + index.ndim - 1]
    index = ops.require_shape(index, wanted, "the index must address {} axes", wanted[-1])
    return scatter_nd_add(ops.full(sizes, 0, updates.dtype), index, updates)


public("index_sample")(lambda x, index: ops.gather(x, _along(x, index, 1, True)))


def _on_axis(x: Value, axis: Integer, part: object) -> tuple[object, ...]:
    return *[slice(None)] * axis_of(axis, x.ndim), part


@public(respell=spellings.axis_before_index)
def index_add(x: Value, index: Value, axis: Integer, value: Value, alpha: Number = 1) -> Value:
    return with_item(x, _on_axis(x, axis, index), value if alpha == 1 else value * operand(alpha, value.dtype), "add")


@public(respell=spellings.axis_before_index)
def index_fill(x: Value, index: Value, axis: Integer, value: Operand) -> Value:
    return with_item(x, _on_axis(x, axis, index), value)


public("select_scatter")(lambda x, values, axis, index: with_item(x, _on_axis(x, axis, index), values))


@public()
def slice_scatter(
    x: Value, value: Operand, axes: Sequence[int], starts: Integers, ends: Integers, strides: Integers
) -> Value:
    key = slices(x, axes, starts, ends, strides)
    return ops.update(x, key, ops.broadcast_to(operand(value, x.dtype), ops.key_shape(ops.shape(x), key)))


@public()
def take(x: Value, index: Value, mode: str = "raise") -> Value:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    flat, places, count = ops.flatten(x), ops.cast(index, INT64) if index.dtype.kind in "iu" else index, ops.size(x)
    if mode != "raise":
        places = places % ops.larger(count, 1) if mode == "wrap" else ops.clip(places, 0, count - 1)
    return ops.gather(flat, [_positions(places, flat, 0)])


@public()
def multiplex(inputs: list[Value], index: Value) -> Value:
    """Row `k` of the input that `index[k]` names."""
    choices = ops.stack(promoted(*inputs))
    return ops.gather(
        choices, [_positions(ops.flatten(index), choices, 0), _positions(ops.iota(ops.size(index)), choices, 1)]
    )


@constant()
def shard_index(input: Value, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Value:
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_id must be in [0, {nshards}), not {shard_id}")
    ops.check(
        ops.reduce("minimum", (input >= 0) & (input < index_num)), ValueError, "an index is not in [0, index_num)"
    )
    size = -(-index_num // nshards)
    return ops.where(ops.eq(input // size, shard_id), input % size, ignore_value)


@public()
def index_put(x: Value, indices: Sequence[Value], value: Operand, accumulate: bool = False) -> Value:
    return with_item(x, tuple(indices), value, "add" if accumulate else "set")


def _along(arr: Value, indices: Value, axis: Integer, broadcast: bool) -> list[Value]:
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    along = axis_of(axis, arr.ndim)
    for other in range(arr.ndim) if not broadcast else ():
        if other != along:
            ops.check(ops.dim(indices, other) <= ops.dim(arr, other), ValueError, "`indices` is larger than `arr`")
    return ops.indices_along(arr if broadcast else indices, _positions(indices, arr, along), along)


public("take_along_axis", "take_along_dim")(
    lambda arr, indices, axis, broadcast=True: ops.gather(arr, _along(arr, indices, axis, broadcast))
)


_MODES = {"assign": "set", "add": "add", "sum": "add", "mean": "add", "amax": "maximum", "amin": "minimum"}
_MODES |= dict.fromkeys(("mul", "multiply", "prod"), "mul")


@public()
def put_along_axis(
    arr: Value,
    indices: Value,
    values: Operand,
    axis: Integer,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Value:
    if reduce not in _MODES:
        raise ValueError(f"reduce must be one of {sorted(_MODES)}, not {reduce!r}")
    positions, given, mode = _along(arr, indices, axis, broadcast), operand(values, arr.dtype), _MODES[reduce]
    if not broadcast and given.ndim == arr.ndim:
        given = ops.read(given, [(0, ops.smaller(m, n), 1) for m, n in zip(ops.shape(indices), ops.shape(given))])
    given = _fitted(given, arr, positions)
    if not include_self:
        limits = (-np.inf, np.inf) if is_inexact(arr.dtype) else (np.iinfo(arr.dtype).min, np.iinfo(arr.dtype).max)
        start = Constant({"mul": 1, "maximum": limits[0], "minimum": limits[1]}.get(mode, 0), arr.dtype)
        arr = ops.scatter(arr, positions, start)
    result = ops.scatter(arr, positions, given, mode)
    if reduce != "mean":
        return result
    counts = ops.scatter(
        ops.full(ops.shape(arr), int(include_self), arr.dtype), positions, Constant(1, arr.dtype), "add"
    )
    return result / ops.maximum(counts, 1) if is_inexact(arr.dtype) else result // ops.maximum(counts, 1)


@public()
def scatter_reduce(
    input: Value, dim: Integer, index: Value, src: Operand, reduce: str, *, include_self: bool = True
) -> Value:
    return put_along_axis(input, index, src, dim, reduce, include_self, False)


public("scatter_add")(lambda input, dim, index, src: scatter_reduce(input, dim, index, src, "add"))
_define_both("gather", index_select, lambda input, dim, index: ops.gather(input, _along(input, index, dim, False)))
_define_both(
    "scatter",
    scatter,
    lambda input, dim, index, src=None, reduce=None, *, value=None: scatter_reduce(
        input, dim, index, value if src is None else src, reduce or "assign"
    ),
)


@public()
def masked_scatter(x: Value, mask: Value, value: Value) -> Value:
    """The chosen elements take those of `value` in turn."""
    (places,) = ops.nonzero(ops.flatten(ops.broadcast_to(ops.cast(mask, BOOL), ops.shape(x))))
    count = ops.size(places)
    ops.check(count <= ops.size(value), ValueError, "the mask chooses {} elements, more than value has", count)
    given = ops.narrow(ops.flatten(operand(value, x.dtype)), 0, 0, count)
    return ops.reshape(ops.scatter(ops.flatten(x), [places], given), ops.shape(x))


@public()
def masked_select(x: Value, mask: Value) -> Value:
    sizes = ops.broadcast_shapes(ops.shape(x), ops.shape(mask))
    return ops.gather(ops.flatten(ops.broadcast(x, sizes)), ops.nonzero(ops.flatten(ops.broadcast(mask, sizes))))


public("masked_fill")(lambda x, mask, value: ops.where(ops.cast(mask, BOOL), operand(value, x.dtype), x))


@public()
def nonzero(x: Value, as_tuple: bool = False) -> Value | tuple[Value, ...]:
    positions = ops.nonzero(ops.cast(x, BOOL))
    return tuple(positions) if as_tuple else ops.stack(positions, 1)


public("argwhere")(lambda input: nonzero(input))


@public()
def where(condition: Value, x: Operand | None = None, y: Operand | None = None) -> Value | tuple[Value, ...]:
    if (x is None) != (y is None):
        raise ValueError("either both or neither of x and y should be given")
    return nonzero(condition, True) if x is None or y is None else ops.where(operand(condition, BOOL), *promoted(x, y))


@constant()
def sequence_mask(x: Value, maxlen: Integer | None = None, dtype: DType = "int64") -> Value:
    count = ops.settled(ops.reduce("maximum", ops.cast(x, INT64))) if maxlen is None else index(maxlen)
    return ops.cast(ops.iota(ops.larger(count, 0)) < ops.expand_dims(ops.cast(x, INT64), [-1]), dtype_of(dtype))


@constant()
def one_hot(x: Value, num_classes: Integer = -1) -> Value:
    count = index(num_classes)
    if count == -1:
        count = ops.settled(ops.extreme("maximum", ops.cast(x, INT64)) + 1)
    in_range = ops.reduce("minimum", (x >= 0) & (ops.cast(x, INT64) < count))
    ops.check(in_range, ValueError, "a class is not in [0, {})", count)
    return ops.cast(ops.one_hot(ops.cast(x, INT64), count), dtype_of("float32"))


@constant()
def gather_tree(ids: Value, parents: Value) -> Value:
    """The whole sequence of each beam. Both are `[time, batch, beam]`."""
    sizes, parents = ops.shape(ids), ops.require_shape(parents, ops.shape(ids), "ids and parents must have one shape")
    parents = _positions(parents, ids, 2)

    def back(k: Value, found: Value, beams: Value) -> list[Value]:
        chosen, earlier = (
            ops.take_along(ops.read(x, [sizes[0] - 1 - k]), ops.reshape(beams, sizes[1:]), 1) for x in (ids, parents)
        )
        return [ops.update(ops.reshape(found, sizes), [sizes[0] - 1 - k], chosen), earlier]

    return ops.reshape(ops.repeat(sizes[0], [ids, ops.broadcast(ops.iota(sizes[2]), sizes[1:])], back)[0], sizes)
