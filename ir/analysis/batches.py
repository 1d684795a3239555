"""Finds a batch axis in a loop's body: one along which no row ever needs another, though each trip needs the last."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from to_static.ir.core import Kind, Operation, Value
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import indexing, linalg, lists, reductions, shapes
from to_static.ir.structured import Loop

# A value of the body; or an operation and the position of its operand, since each use of an outer value is cut alone.
Holder = Value | tuple[Operation, int]
# As in `einsum`, axes with one label go together. One that is labelled None cannot be cut.
Labels = Sequence[int | None]


class Batch(NamedTuple):
    size: int
    axes: dict[Holder, int]
    # The values that are sums over the batch. Each part of it gives a term of them.
    sums: set[Value]


def _reshaped(before: Sequence[int], after: Sequence[int]) -> list[Labels]:
    """An axis survives if it keeps its size, and the number of elements ahead of it."""
    old, new = ([(math.prod(shape[:k]), n) for k, n in enumerate(shape)] for shape in (before, after))
    return [[new.index(x) if x in new else None for x in old], [k if x in old else None for k, x in enumerate(new)]]


def _indexed(spec: str) -> list[Labels]:
    whole = [k if letter == ":" else None for k, letter in enumerate(spec)]
    return [whole, [label for label, letter in zip(whole, spec) if letter != "i"]]


def _labels(op: Operation) -> dict[int, Labels]:
    """By the operand's position, and -1 for the result. A label that the result lacks is summed over."""
    primitive, result, how = op.primitive, op.results[0], op.attributes
    first, rank = op.operands[0] if op.operands else result, result.ndim
    if primitive.elementwise or primitive is shapes.broadcast:
        return {k: range(rank - x.ndim, rank) for k, x in enumerate(op.operands)} | {-1: range(rank)}
    if primitive is linalg.matmul:
        return {0: [*range(rank - 1), rank], 1: [*range(rank - 2), rank, rank - 1], -1: range(rank)}
    if primitive is shapes.transpose:
        return {0: range(rank), -1: how["axes"]}
    if primitive is shapes.reshape:
        return dict(zip((0, -1), _reshaped(first.type.least_shape, result.type.least_shape)))
    if primitive is indexing.read:
        return dict(zip((0, -1), _indexed(how["spec"])))
    if primitive is indexing.update:
        whole, part = _indexed(how["spec"])
        return {0: whole, 1: part, -1: whole}
    if primitive is reductions.reduce:
        kept = [k for k in range(first.ndim) if k not in how["axes"]]
        return {0: [k if k in kept or how["mode"] == "add" else None for k in range(first.ndim)], -1: kept}
    if primitive is shapes.concat:
        return dict.fromkeys([*range(1, len(op.operands)), -1], [None if k == how["axis"] else k for k in range(rank)])
    if primitive is indexing.gather:
        count = op.operands[1].ndim
        picked = dict.fromkeys(range(1, len(op.operands)), range(count))
        return {**picked, -1: [k if k < count else None for k in range(rank)]}
    if primitive is lists.list_get:
        return {-1: range(rank)}
    return dict.fromkeys((0, 2, -1), range(rank)) if primitive is lists.list_set else {}


def holder_of(op: Operation, position: int) -> Holder:
    value = op.results[0] if position == -1 else op.operands[position]
    return value if value.block is op.block else (op, position)


def _spread(loop: Loop, start: Value, size: int) -> tuple[dict[Holder, int], set[Value]] | None:
    """Every axis that goes with the first of `start`, and the results that sum over it."""
    body, axes, sums = loop.body.block, dict[Holder, int](), set[Value]()
    users, pending = body.users(), list[tuple[Holder, int]]([(start, 0)])
    while pending:
        holder, axis = pending.pop()
        if holder in axes or not isinstance(holder, Value):
            if axes.setdefault(holder, axis) != axis:
                return None
            continue
        if holder.block is not body:
            return None
        axes[holder] = axis
        pairs = zip(loop.body.carried, loop.body.updated)
        pending += [(value, axis) for pair in pairs if holder in pair for value in pair]
        for op in filter(None, [holder.producer, *users.get(holder, [])]):
            labels, values = _labels(op), dict([*enumerate(op.operands), (-1, op.results[0])])
            for position in (k for k, value in values.items() if value is holder):
                if position not in labels or (label := labels[position][axis]) is None:
                    return None
                sums.update(op.results if label not in labels[-1] else [])
                places = ((k, own.index(label)) for k, own in labels.items() if label in own)
                pending += [(holder_of(op, k), at) for k, at in places if values[k].type.shape[at] == size]
    return axes, sums


def _added(op: Operation) -> list[Value]:
    """The operands of which the result is no more than a sum."""
    if op.primitive is each.add or (op.primitive is indexing.update and op.attributes["mode"] == "add"):
        return op.operands[:2]
    return op.operands[:1] if op.primitive.kind is Kind.VIEW else []


def _with_totals(loop: Loop, sums: set[Value]) -> set[Value] | None:
    """These and all that depends on them, if they are only ever added to each other."""
    body, count = loop.body, 0
    while count < (count := len(sums)):
        for op in body.block.ops:
            sums.update([] if sums.isdisjoint(op.operands) else op.results)
        sums.update(argument for argument, value in zip(body.carried, body.updated) if value in sums)
    uses = (op for op in body.block.ops if not sums.isdisjoint(op.operands))
    is_linear = all([x for x in op.operands if x in sums] == _added(op) for op in uses)
    return sums if is_linear and all(x in sums for x, y in zip(body.updated, body.carried) if y in sums) else None


def batch_of(loop: Loop, rows: Value) -> Batch | None:
    """That of which the first axis of `rows` is one. The body must be plain operations on arrays of known sizes."""
    size = rows.type.least_shape[0]
    if (found := _spread(loop, rows, size)) is None or (sums := _with_totals(loop, found[1])) is None:
        return None
    return Batch(size, found[0], sums) if sums.isdisjoint(found[0]) else None
