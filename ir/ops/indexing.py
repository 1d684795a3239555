"""Indexed reads and writes.

A *key* has one entry for each leading axis: None for all of it, an index, or `(start, length, step)`.
"""

import itertools
from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, where
from to_static.ir.ops.reductions import reduce
from to_static.ir.ops.shapes import broadcast, broadcast_shapes, concat, flatten, full, iota, move_axis, reshape
from to_static.ir.ops.sizes import Index, as_value, check, choose, dim, larger, product, same, settled, shape, smaller
from to_static.ir.primitives import effects, indexing
from to_static.ir.types import INT64

Entry = Index | tuple[Index, Index, Index] | None
Key = Sequence[Entry]


def _spec_and_operands(x: Value, key: Key) -> tuple[str, list[Value]]:
    spec, operands = "", []
    for axis in range(x.ndim):
        entry = key[axis] if axis < len(key) else None
        if isinstance(entry, tuple) and tuple(map(settled, entry)) == (0, dim(x, axis), 1):
            entry = None
        spec += ":" if entry is None else "s" if isinstance(entry, tuple) else "i"
        operands += [] if entry is None else list(entry) if isinstance(entry, tuple) else [entry]
    return spec, [as_value(operand) for operand in operands]


def key_shape(sizes: Sequence[Index], key: Key) -> list[Index]:
    """The shape of what a key selects."""
    entries = [*key, *[None] * (len(sizes) - len(key))]
    return [n if e is None else settled(e[1]) for e, n in zip(entries, sizes) if e is None or isinstance(e, tuple)]


def read(x: Value, key: Key) -> Value:
    spec, operands = _spec_and_operands(x, key)
    return bind(indexing.read, x, *operands, spec=spec) if operands else x


def update(x: Value, key: Key, value: Value, mode: str = "set") -> Value:
    """`value` must be known to broadcast to the selection."""
    spec, operands = _spec_and_operands(x, key)
    value = broadcast(value, key_shape(shape(x), key))
    if not operands:
        return value if mode == "set" else x + value
    return bind(indexing.update, x, value, *operands, spec=spec, mode=mode)


def store(ref: Value, key: Key, value: Value) -> None:
    spec, operands = _spec_and_operands(ref, key)
    bind(effects.store, ref, value, *operands, spec=spec)


def checked_index(index: Index, size: Index, message: str) -> Index:
    """A user's index, made non-negative. `message` is formatted with the index and the size."""
    check((index >= -size) & (index < size), IndexError, message, index, size)
    negative = settled(index < 0)
    return settled(index) if negative is False else settled(choose(negative, index + size, index))


def checked_indices(indices: Value, size: Index, axis: int) -> Value:
    indices = cast(indices, INT64)
    low, high = indices.bounds or (-1, None)
    if low >= 0 and high is not None and isinstance(size, int) and high < size:
        return indices
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    largest = reduce("maximum", indices)
    check(largest < size, IndexError, message, largest, size)
    if low >= 0:
        return indices
    least = reduce("minimum", indices)
    check(least >= -size, IndexError, message, least, size)
    return where(indices < 0, indices + size, indices)


def checked_slice(
    start: Index | None, stop: Index | None, step: Index | None, size: Index
) -> tuple[Index, Index, Index]:
    """A user's slice, clamped as Python does. Any of its parts may be None."""
    if not isinstance(size, Value) and not any(isinstance(part, Value) for part in (start, stop, step)):
        span = range(*slice(start, stop, step).indices(size))
        return (span.start, len(span), span.step if len(span) > 1 else 1) if span else (0, 0, 1)
    step = 1 if step is None else step
    check((step < 0) | (step > 0), ValueError, "slice step cannot be zero")
    backward = settled(step < 0)
    low, high = choose(backward, -1, 0), choose(backward, size - 1, size)

    def clamp(bound: Index | None, default: Index) -> Index:
        if bound is None:
            return default
        if isinstance(bound, int):
            bound = max(min(bound, 2**62), -(2**62))
        return choose(bound < 0, larger(bound + size, low), smaller(bound, high))

    first, last = clamp(start, choose(backward, high, low)), clamp(stop, choose(backward, low, high))
    distance, stride = choose(backward, first - last, last - first), choose(backward, -step, step)
    return first, larger(settled((distance - 1) // stride + 1), 0), step


def narrow(x: Value, axis: int, start: Index, length: Index, step: Index = 1) -> Value:
    return read(x, [*[None] * (axis % x.ndim), (start, length, step)])


def flip(x: Value, axis: int) -> Value:
    return narrow(x, axis, dim(x, axis) - 1, dim(x, axis), -1)


def roll(x: Value, shift: Index, axis: int | None) -> Value:
    """With no axis, the elements move as if flattened."""
    if axis is None:
        return reshape(roll(flatten(x), shift, 0), shape(x))
    size = dim(x, axis)
    cut = settled(size - shift % larger(size, 1))
    return reshape(concat([narrow(x, axis, cut, size - cut), narrow(x, axis, 0, cut)], axis), shape(x))


def _with_one_shape(indices: Sequence[Value]) -> list[Value]:
    try:
        sizes = broadcast_shapes(*map(shape, indices))
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing arrays: {error}") from None
    return [broadcast(index, sizes) for index in indices]


def gather(x: Value, indices: Sequence[Value]) -> Value:
    return bind(indexing.gather, x, *_with_one_shape(indices))


def gather_shape(x: Value, indices: Sequence[Value]) -> list[Index]:
    return [*shape(_with_one_shape(indices)[0]), *shape(x)[len(indices) :]]


def scatter(x: Value, indices: Sequence[Value], value: Value, mode: str = "set") -> Value:
    """With "set" the last duplicate wins. `value` must be known to broadcast to the selection."""
    value = broadcast(value, gather_shape(x, indices))
    return bind(indexing.scatter, x, value, *_with_one_shape(indices), mode=mode)


def take(x: Value, indices: Value, axis: int) -> Value:
    axis %= x.ndim
    result = gather(move_axis(x, axis, 0), [indices])
    for position in range(axis):
        result = move_axis(result, indices.ndim + position, position)
    return result


def positions(sizes: Sequence[Index], axis: int) -> Value:
    """0, 1, 2, ... along one axis, with size 1 along the others."""
    return reshape(iota(sizes[axis]), [size if k == axis % len(sizes) else 1 for k, size in enumerate(sizes)])


def indices_along(x: Value, indices: Value, axis: int) -> list[Value]:
    return [indices if other == axis % x.ndim else positions(shape(x), other) for other in range(x.ndim)]


def take_along(x: Value, indices: Value, axis: int) -> Value:
    return gather(x, indices_along(x, indices, axis))


def nonzero(mask: Value) -> list[Value]:
    flat = bind(indexing.nonzero, flatten(mask))
    result = []
    for size in shape(mask)[:0:-1]:
        result.append(flat % larger(size, 1))
        flat = flat // larger(size, 1)
    return [flat, *result[::-1]]


def tile(x: Value, repeats: Sequence[Index]) -> Value:
    sizes = [*[1] * (len(repeats) - x.ndim), *shape(x)]
    pairs = list(zip([*[1] * (x.ndim - len(repeats)), *repeats], sizes))
    spread = broadcast(reshape(x, [n for size in sizes for n in (1, size)]), [n for pair in pairs for n in pair])
    return reshape(spread, [count * size for count, size in pairs])


def last_writers(x: Value, indices: Sequence[Value]) -> tuple[Value, Value]:
    """The number of each index of a scatter, and that of the last index that equals it."""
    order = reshape(iota(product(shape(indices[0]))), shape(indices[0]))
    return order, gather(scatter(full(shape(x)[: len(indices)], 0, INT64), indices, order, "maximum"), indices)


def pad(x: Value, axis: int, before: Index, after: Index, mode: str, fills: Sequence[Value]) -> Value:
    """`mode` is one of NumPy's. "constant" uses `fills` for the two sides."""
    size = dim(x, axis)
    if before == after == 0:
        return x
    if mode == "constant":
        outer, inner = shape(x)[:axis], shape(x)[axis + 1 :]
        sides = [broadcast(fill, [*outer, n, *inner]) for fill, n in zip(fills, (before, after))]
        return concat([sides[0], x, sides[1]], axis)
    check((size > 0) | same(before + after, 0), ValueError, f"can't extend empty axis {axis} with mode '{mode}'")
    source = iota(before + size + after) - before
    if mode == "edge":
        source = where(source < 0, 0, where(source < size, source, size - 1))
    elif mode == "wrap":
        source = source % size
    else:
        period = larger(2 * size - 2, 1) if mode == "reflect" else 2 * size
        source = source % period
        source = where(source < size, source, period - source - int(mode == "symmetric"))
    return take(x, source, axis)


def split(x: Value, sections: int | Sequence[Index], axis: int) -> list[Value]:
    """Into so many equal parts, or into parts of these sizes, which are not negative."""
    total = dim(x, axis)
    sizes = [settled(total // sections) for _ in range(sections)] if isinstance(sections, int) else sections
    check(same(sum(sizes), total), ValueError, "the sections do not add up to the axis's size, {}", total)
    return [narrow(x, axis, start, size) for start, size in zip(itertools.accumulate(sizes, initial=0), sizes)]
