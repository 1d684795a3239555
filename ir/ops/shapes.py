"""Creating arrays, and changing their shapes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.devices import Device, device_of
from to_static.ir.ops.sizes import Index, as_value, check, choose, dim, larger, product, same, settled, shape
from to_static.ir.ops.sizes import shape_template as template
from to_static.ir.primitives import effects, lists, shapes
from to_static.ir.types import ArrayType, ListType


def reshape(x: Value, sizes: Sequence[Index]) -> Value:
    """Reshape to sizes that are known to fit."""
    if x.sizes == tuple(shapes.size_of(as_value(size)) for size in sizes):
        return x
    return bind(shapes.reshape, x, *map(as_value, sizes))


def require_shape(x: Value, sizes: Sequence[Index], message: str, *arguments: Index) -> Value:
    """`x`, now known to have these sizes. Any others raise ValueError."""
    for have, want in zip([x.ndim, *shape(x)], [len(sizes), *sizes]):
        check(same(have, want), ValueError, message, *arguments)
    return reshape(x, sizes)


def resolve_shape(old: Sequence[Index], sizes: Sequence[Index]) -> list[Index]:
    """Check a user's new shape, and fill in its -1."""
    sizes, total = [settled(size) for size in sizes], product(old)
    free = [axis for axis, size in enumerate(sizes) if isinstance(size, int) and size < 0]
    if len(free) > 1:
        raise ValueError("can only specify one unknown dimension")
    message, asked = "cannot reshape array of size {} into shape " + template(sizes), list(sizes)
    if free:
        given, left = [size for axis, size in enumerate(sizes) if axis != free[0]], list(old)
        check(product(given) > 0, ValueError, message, total, *asked)
        # Cancelling equal factors keeps the result static where it can be.
        for size in list(given):
            if isinstance(size, Value) and size in left:
                given.remove(size)
                left.remove(size)
        known = product([size for size in left if isinstance(size, int)])
        if isinstance(product(given), int) and known % product(given) == 0:
            sizes[free[0]] = product([known // product(given), *(n for n in left if isinstance(n, Value))])
            return sizes
        sizes[free[0]] = settled(product(left) // product(given))
    else:
        for axis, size in enumerate(asked):
            if isinstance(size, Value):
                others = larger(product(sizes[:axis] + sizes[axis + 1 :]), 1)
                sizes[axis] = size if settled(size < 0) is False else choose(size < 0, total // others, size)
    check(same(product(sizes), total), ValueError, message, total, *asked)
    for size in sizes:
        check(size >= 0, ValueError, message, total, *asked)
    return sizes


def flatten(x: Value) -> Value:
    return reshape(x, [product(shape(x))])


def expand_dims(x: Value, axes: Sequence[int]) -> Value:
    """`axes` are positions in the result."""
    rank, rest = x.ndim + len(axes), iter(shape(x))
    inserted = {axis % rank for axis in axes}
    return reshape(x, [1 if axis in inserted else next(rest) for axis in range(rank)])


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    dropped = {axis % x.ndim for axis in axes}
    return reshape(x, [size for axis, size in enumerate(shape(x)) if axis not in dropped])


def transpose(x: Value, axes: Sequence[int]) -> Value:
    return x if list(axes) == list(range(x.ndim)) else bind(shapes.transpose, x, axes=tuple(axes))


def move_axis(x: Value, source: int, target: int) -> Value:
    axes = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    axes.insert(target % x.ndim, source % x.ndim)
    return transpose(x, axes)


def moved_order(rank: int, sources: Sequence[int], targets: Sequence[int]) -> list[int]:
    """The transposition that moves these axes, and keeps the others in order."""
    moved = {target % rank: source % rank for source, target in zip(sources, targets, strict=True)}
    rest = (axis for axis in range(rank) if axis not in moved.values())
    return [moved[axis] if axis in moved else next(rest) for axis in range(rank)]


def broadcast(x: Value, sizes: Sequence[Index]) -> Value:
    """Broadcast to sizes that are known to fit."""
    if x.sizes == tuple(shapes.size_of(as_value(size)) for size in sizes):
        return x
    return bind(shapes.broadcast, x, *map(as_value, sizes))


def broadcast_to(x: Value, sizes: Sequence[Index]) -> Value:
    own = shape(x)
    message = f"could not broadcast input array from shape {template(own)} into shape {template(sizes)}"
    extra = max(x.ndim - len(sizes), 0)
    for have, want in zip(own[::-1], [*sizes[::-1], *[1] * extra]):
        check(same(have, want) | same(have, 1), ValueError, message, *own, *sizes)
    return broadcast(reshape(x, own[extra:]), sizes)


def broadcast_shapes(*all_sizes: Sequence[Index]) -> list[Index]:
    result: list[Index] = [1] * max(map(len, all_sizes))
    for sizes in all_sizes:
        for axis, size in enumerate(sizes, len(result) - len(sizes)):
            other = result[axis]
            if size is other or size == other or size == 1:
                continue
            if other != 1:
                message = "operands could not be broadcast together with shapes "
                message += " ".join(map(template, all_sizes))
                fits = same(size, other) | same(size, 1) | same(other, 1)
                check(fits, ValueError, message, *(n for each in all_sizes for n in each))
                if not isinstance(size, int):
                    size = other if isinstance(other, int) else choose(same(size, 1), other, size)
            result[axis] = size
    return result


def full(sizes: Sequence[Index], fill: Value | ArrayLike, dtype: DTypeLike | None = None) -> Value:
    return broadcast(fill if isinstance(fill, Value) else Constant(np.asarray(fill).astype(dtype)), sizes)


def zeros_like(x: Value) -> Value:
    if isinstance(x.type, ListType):
        return bind(lists.list_new, type=x.type)
    return full(shape(x), 0, x.dtype)


def placeholder(type: ArrayType) -> Value:
    """A value of this type, for a path that never reads it."""
    if isinstance(type, ListType):
        return bind(lists.list_new, type=type)
    return bind(shapes.undefined, type=type) if type.shape else Constant(np.zeros((), type.dtype))


def iota(count: Index) -> Value:
    return bind(shapes.iota, as_value(count))


def concat(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    total: Index = 0
    for position, part in enumerate(parts):
        if part.ndim != first.ndim:
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at index 0 has "
                f"{first.ndim} dimension(s) and the array at index {position} has {part.ndim} dimension(s)"
            )
        for other in range(first.ndim):
            if other != axis % first.ndim:
                message = (
                    "all the input array dimensions except for the concatenation axis must match exactly, but "
                    f"along dimension {other}, the array at index 0 has size {{}} and the array at index "
                    f"{position} has size {{}}"
                )
                sizes = dim(first, other), dim(part, other)
                check(same(*sizes), ValueError, message, *sizes)
        total = total + dim(part, axis)
    return first if len(parts) == 1 else bind(shapes.concat, as_value(total), *parts, axis=axis % first.ndim)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    if any(part.ndim != parts[0].ndim for part in parts):
        raise ValueError("all input arrays must have the same shape")
    return concat([expand_dims(part, [axis]) for part in parts], axis)


def on_device(x: Value, device: Device) -> Value:
    """Eagerly, the value with its data on that device."""
    return bind(effects.move, x, device=device) if isinstance(x, Constant) and device_of(x.data) != device else x
