"""How each primitive treats all the lanes of a batch at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from to_static.ir import ops
from to_static.ir.builder import bind
from to_static.ir.core import Primitive, Value
from to_static.ir.primitives import (
    convolution,
    fourier,
    indexing,
    linalg,
    lists,
    reductions,
    shapes,
    solvers,
    sparse,
    ufuncs,
)
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import ArrayType

T = TypeVar("T")
# A product of so few terms is written as elementwise arithmetic across the lanes.
_LARGEST_SPELLED_OUT = 128


class NoRule(Exception):
    """The operation must be repeated for each lane."""


class Operand(NamedTuple):
    """One that `varies` has an axis for the lanes."""

    value: Value
    varies: bool

    @property
    def rank(self) -> int:
        return self.value.ndim - self.varies


@dataclass
class Lanes:
    """Their axis is the first, or else the last, so that vector instructions run across the lanes."""

    count: ops.Index
    are_last: bool
    # The index of each lane, if they stand for all the rows in order.
    in_order: Value | None = None

    @property
    def axis(self) -> int:
        return -1 if self.are_last else 0

    def beside(self, own: T, others: Sequence[T]) -> list[T]:
        return [*others, own] if self.are_last else [own, *others]

    def shifted(self, axis: int) -> int:
        return axis + (not self.are_last)

    def type_of(self, type: ArrayType) -> ArrayType:
        own = self.count if isinstance(self.count, int) else None
        return type.__class__(type.dtype, tuple(self.beside(own, type.shape)))

    def sizes(self, x: Operand) -> list[ops.Index]:
        """Of one lane."""
        sizes = list(ops.shape(x.value))
        return sizes if not x.varies else sizes[:-1] if self.are_last else sizes[1:]

    def first(self, x: Operand) -> Value:
        """With the lanes along the first axis."""
        if x.varies:
            return ops.move_axis(x.value, self.axis, 0)
        return ops.broadcast(x.value, [self.count, *self.sizes(x)])

    def from_first(self, x: Value) -> Value:
        return ops.move_axis(x, 0, self.axis)

    def whole(self, x: Operand) -> Value:
        return x.value if x.varies else ops.broadcast(self.aligned(x, x.rank), self.beside(self.count, self.sizes(x)))

    def aligned(self, x: Operand, rank: int) -> Value:
        """So that it broadcasts as it did against lanes of this rank."""
        if x.varies:
            return x.value if self.are_last else ops.expand_dims(x.value, range(1, 1 + rank - x.rank))
        return ops.expand_dims(x.value, [-1]) if self.are_last and x.rank else x.value


# Each is called as `rule(lanes, primitive, *operands, **attributes)`, and gives results that all vary.
LANE_RULES: dict[Primitive, Callable[..., Any]] = {}


def _rule(*primitives: Primitive) -> Callable[[Callable[..., T]], Callable[..., T]]:
    def register(function: Callable[..., T]) -> Callable[..., T]:
        LANE_RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def _shared(*operands: Operand) -> list[Value]:
    if any(x.varies for x in operands):
        raise NoRule
    return [x.value for x in operands]


def elementwise(lanes: Lanes, primitive: Primitive, *operands: Operand, **how: object) -> Value:
    aligned = [lanes.aligned(x, max(x.rank for x in operands)) for x in operands]
    if not primitive.accepts(*aligned, **how):
        raise NoRule
    result = bind(primitive, *aligned, **how)
    # Folding may choose an operand that has no lanes.
    is_shared = any(given is result and not x.varies for x, given in zip(operands, aligned))
    return lanes.whole(operands[aligned.index(result)]) if is_shared else result


@_rule(each.add_overflows, each.sub_overflows, each.mul_overflows)
def _overflows(lanes: Lanes, primitive: Primitive, a: Operand, b: Operand) -> Value:
    """A result that wrapped around is far from that of floats."""
    operation = {each.add_overflows: ops.add, each.sub_overflows: ops.sub, each.mul_overflows: ops.mul}[primitive]
    rough = operation(ops.cast(a.value, float), ops.cast(b.value, float))
    return ops.abs(rough - ops.cast(operation(a.value, b.value), float)) > 2.0**62


@_rule(shapes.reshape)
def _reshape(lanes: Lanes, _: Primitive, x: Operand, *sizes: Operand) -> Value:
    return ops.reshape(x.value, lanes.beside(lanes.count, _shared(*sizes)))


@_rule(shapes.broadcast)
def _broadcast(lanes: Lanes, _: Primitive, x: Operand, *sizes: Operand) -> Value:
    return ops.broadcast(lanes.aligned(x, len(sizes)), lanes.beside(lanes.count, _shared(*sizes)))


@_rule(shapes.transpose)
def _transpose(lanes: Lanes, _: Primitive, x: Operand, axes: tuple[int, ...]) -> Value:
    return ops.transpose(x.value, lanes.beside(lanes.axis % x.value.ndim, list(map(lanes.shifted, axes))))


@_rule(shapes.concat)
def _concat(lanes: Lanes, primitive: Primitive, total: Operand, *parts: Operand, axis: int) -> Value:
    return bind(primitive, *_shared(total), *map(lanes.whole, parts), axis=lanes.shifted(axis))


@_rule(reductions.reduce)
def _reduce(lanes: Lanes, primitive: Primitive, x: Operand, axes: tuple[int, ...], mode: str) -> Value:
    return bind(primitive, x.value, axes=tuple(map(lanes.shifted, axes)), mode=mode)


def _grid(lanes: Lanes, x: Operand, key: Sequence[Operand], spec: str) -> list[Value]:
    """For each axis of a lane, the index of each element that a key selects. The lanes are first."""
    sizes, indices, entries = list[ops.Index]([lanes.count]), [], list(indexing.split_spec(spec, key))
    rank = 1 + len(spec) - spec.count("i")

    def spread(number: Operand) -> Value:
        return ops.expand_dims(number.value, range(number.value.ndim, rank))

    for entry, size in zip(entries, lanes.sizes(x)):
        if isinstance(entry, Operand):
            indices.append(spread(entry))
            continue
        sizes.append(size if entry is None else ops.settled(_shared(entry[1])[0]))
        steps = ops.positions([*sizes, *[1] * (rank - len(sizes))], len(sizes) - 1)
        indices.append(steps if entry is None else spread(entry[0]) + spread(entry[2]) * steps)
    return [ops.broadcast(index, sizes) for index in indices]


def _with_lane(lanes: Lanes, indices: Sequence[Value]) -> list[Value]:
    """For an array whose lanes are first, as are those of the indices."""
    own = ops.expand_dims(ops.iota(lanes.count), range(1, indices[0].ndim))
    return [ops.broadcast(own, ops.shape(indices[0])), *indices]


def _gathered(lanes: Lanes, x: Operand, indices: Sequence[Value]) -> Value:
    given = [lanes.first(x), *_with_lane(lanes, indices)] if x.varies else [x.value, *indices]
    return lanes.from_first(bind(indexing.gather, *given))


def _scattered(lanes: Lanes, x: Operand, value: Operand, indices: Sequence[Value], mode: str) -> Value:
    own, *others = _with_lane(lanes, indices)
    if lanes.are_last and len(indices) == x.rank:
        return bind(indexing.scatter, lanes.whole(x), lanes.first(value), *others, own, mode=mode)
    return lanes.from_first(bind(indexing.scatter, lanes.first(x), lanes.first(value), own, *others, mode=mode))


@_rule(indexing.read)
def _read(lanes: Lanes, primitive: Primitive, x: Operand, *key: Operand, spec: str) -> Value:
    if not any(part.varies for part in key):
        return bind(primitive, x.value, *_shared(*key), spec="".join(lanes.beside(":", spec)))
    if len(key) > 1 or x.varies:
        return _gathered(lanes, x, _grid(lanes, x, key, spec))
    rows, index = ops.move_axis(x.value, spec.index("i"), 0), key[0].value
    if index is not lanes.in_order:
        return _gathered(lanes, Operand(rows, False), [index])
    return lanes.from_first(ops.narrow(rows, 0, 0, lanes.count))


@_rule(indexing.update)
def _update(
    lanes: Lanes, primitive: Primitive, x: Operand, value: Operand, *key: Operand, spec: str, mode: str
) -> Value:
    if any(part.varies for part in key):
        return _scattered(lanes, x, value, _grid(lanes, x, key, spec), mode)
    spec = "".join(lanes.beside(":", spec))
    return bind(primitive, lanes.whole(x), lanes.whole(value), *_shared(*key), spec=spec, mode=mode)


@_rule(indexing.gather)
def _gather(lanes: Lanes, primitive: Primitive, x: Operand, *indices: Operand) -> Value:
    if any(index.varies for index in indices):
        return _gathered(lanes, x, list(map(lanes.first, indices)))
    return ops.move_axis(bind(primitive, ops.move_axis(x.value, lanes.axis, -1), *_shared(*indices)), -1, lanes.axis)


@_rule(indexing.scatter)
def _scatter(lanes: Lanes, primitive: Primitive, x: Operand, value: Operand, *indices: Operand, mode: str) -> Value:
    if not lanes.are_last or any(index.varies for index in indices):
        return _scattered(lanes, x, value, list(map(lanes.first, indices)), mode)
    return bind(primitive, lanes.whole(x), lanes.whole(value), *_shared(*indices), mode=mode)


def _as_columns(lanes: Lanes, x: Operand, compute: Callable[[Value], Value]) -> Value:
    """For a function that treats the columns of a matrix alike."""
    *batch, rows, columns = lanes.sizes(x)
    found = compute(
        ops.reshape(ops.move_axis(x.value, lanes.axis, -1), [*batch, rows, ops.product([columns, lanes.count])])
    )
    return ops.move_axis(ops.reshape(found, [*ops.shape(found)[:-1], columns, lanes.count]), -1, lanes.axis)


def _as_rows(lanes: Lanes, x: Operand, compute: Callable[[Value], Value]) -> Value:
    rows, *rest = lanes.sizes(x)
    found = compute(ops.reshape(lanes.first(x), [ops.product([lanes.count, rows]), *rest]))
    return lanes.from_first(ops.reshape(found, [lanes.count, rows, *ops.shape(found)[1:]]))


@_rule(linalg.matmul)
def _matmul(lanes: Lanes, primitive: Primitive, a: Operand, b: Operand, **how: int) -> Value:
    (*batch, rows, terms), columns = lanes.sizes(a), lanes.sizes(b)[-1]
    if lanes.are_last and ops.are_known(sizes := [rows, terms, columns]) and a.value.dtype.kind != "b":
        if math.prod(sizes) <= _LARGEST_SPELLED_OUT or (terms == 1) or (a.varies and b.varies and 1 in (rows, columns)):
            factors = [ops.expand_dims(lanes.aligned(x, x.rank), [axis]) for x, axis in ((a, -2), (b, -4))]
            first = how.get("absorbing", 0)
            return ops.reduce_sum(bind(each.scale if how else each.mul, factors[first], factors[1 - first]), [-3])
    if batch or (a.varies and b.varies):
        return _along_batch(lanes, primitive, a, b, **how)
    turned = {name: 1 - factor for name, factor in how.items()}
    if b.varies and (lanes.are_last or columns != 1):
        return _as_columns(lanes, b, lambda x: bind(primitive, a.value, x, **how))
    if b.varies:
        return ops.expand_dims(bind(primitive, ops.squeeze(b.value, [-1]), ops.swap_last(a.value), **turned), [-1])
    if lanes.are_last and rows == 1:
        return ops.expand_dims(bind(primitive, ops.swap_last(b.value), ops.squeeze(a.value, [0]), **turned), [0])
    return _as_rows(lanes, a, lambda x: bind(primitive, x, b.value, **how))


@_rule(linalg.cholesky, linalg.eigh, linalg.eigh_upper, linalg.eig, linalg.svd, linalg.full_svd, linalg.qr)
@_rule(linalg.full_qr, linalg.det, linalg.slogdet, fourier.fft, fourier.rfft, ufuncs.ufunc)
@_rule(reductions.scan, reductions.sort, reductions.argsort, reductions.arg_extreme)
def _along_batch(
    lanes: Lanes, primitive: Primitive, *operands: Operand, fixed: Sequence[Value] = (), **how: Any
) -> Any:
    """For a primitive that takes any leading axes."""
    found = bind(primitive, *map(lanes.first, operands), *fixed, **how)
    return list(map(lanes.from_first, found)) if primitive.multiple else lanes.from_first(found)


@_rule(fourier.irfft, reductions.partition, reductions.argpartition)
def _with_setting(lanes: Lanes, primitive: Primitive, *operands: Operand, **how: object) -> Any:
    return _along_batch(lanes, primitive, *operands[:-1], fixed=_shared(operands[-1]), **how)


@_rule(linalg.lstsq)
def _lstsq(lanes: Lanes, primitive: Primitive, a: Operand, b: Operand, cutoff: Operand, **how: bool) -> list[Value]:
    if a.varies:
        return _with_setting(lanes, primitive, a, b, cutoff, **how)
    found = list[Value]()

    def solve(columns: Value) -> Value:
        found.extend(bind(primitive, a.value, columns, *_shared(cutoff), **how))
        return found[0]

    return [_as_columns(lanes, b, solve), *(lanes.whole(Operand(x, False)) for x in found[1:])]


@_rule(linalg.solve, solvers.triangular_solve)
def _solve(lanes: Lanes, primitive: Primitive, a: Operand, b: Operand, **how: Any) -> Value:
    if a.varies:
        return _along_batch(lanes, primitive, a, b, **how)
    return _as_columns(lanes, b, lambda x: bind(primitive, a.value, x, **how))


@_rule(reductions.searchsorted)
def _search(lanes: Lanes, primitive: Primitive, table: Operand, x: Operand, side: str) -> Value:
    return bind(primitive, *_shared(table), x.value, side=side)


@_rule(convolution.conv)
def _conv(lanes: Lanes, primitive: Primitive, x: Operand, *rest: Operand, **how: object) -> Value:
    others = _shared(*rest)
    return _as_rows(lanes, x, lambda images: bind(primitive, images, *others, **how))


@_rule(sparse.sparse_product, sparse.sparse_solve)
def _sparse(lanes: Lanes, primitive: Primitive, *operands: Operand, layout: str) -> Value:
    matrix, x, height = _shared(*operands[:3]), operands[3], _shared(*operands[4:])

    def compute(columns: Value) -> Value:
        return bind(primitive, *matrix, columns, *height, layout=layout)

    if x.rank == 2:
        return _as_columns(lanes, x, compute)
    return ops.move_axis(compute(ops.move_axis(x.value, lanes.axis, -1)), -1, lanes.axis)


def whole_list(lanes: Lanes, items: Operand) -> Value:
    if items.varies:
        return items.value

    def copy(k: Value, copied: Value) -> list[Value]:
        return [ops.list_set(copied, k, lanes.whole(Operand(ops.list_get(items.value, k), False)))]

    empty = ops.list_new(lanes.type_of(items.value.type))
    return empty if _is_new(items.value) else ops.repeat(ops.list_length(items.value), [empty], copy)[0]


def _is_new(items: Value) -> bool:
    return items.producer is not None and items.producer.primitive is lists.list_new


@_rule(lists.list_get)
def _get(lanes: Lanes, _: Primitive, items: Operand, position: Operand, type: ArrayType) -> Value:
    found = ops.list_get(items.value, *_shared(position))
    if isinstance(lanes.count, int):
        return found
    # An element that was never set has no lanes.
    sizes, is_set = lanes.beside(lanes.count, lanes.sizes(Operand(found, True))), ops.dim(found, lanes.axis) > 0
    return ops.reshape(ops.cond(is_set, lambda: [found], lambda: [ops.full(sizes, 0, type.dtype)])[0], sizes)


@_rule(lists.list_set)
def _set(lanes: Lanes, primitive: Primitive, items: Operand, position: Operand, item: Operand, **how: bool) -> Value:
    return bind(primitive, whole_list(lanes, items), *_shared(position), lanes.whole(item), **how)


@_rule(lists.list_truncate)
def _truncate(lanes: Lanes, primitive: Primitive, items: Operand, length: Operand) -> Value:
    return bind(primitive, items.value, *_shared(length))
