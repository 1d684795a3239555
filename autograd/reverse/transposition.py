"""The transpose of a linear map: a forward rule from a backward one, or the reverse."""

import itertools
from collections.abc import Mapping, Sequence

from to_static.autograd.rules.table import LINEAR_IN, Tangents
from to_static.ir import Block, Constant, Kind, Operation, Value, bind, ops
from to_static.ir.passes import Replay
from to_static.ir.passes.dead_code import find_live, prune
from to_static.ir.passes.lanes import deciders, spread
from to_static.ir.primitives import control, effects, shapes

# Negative, unlike those that `expand` hands out.
_anchors = itertools.count(-1, -1)


def keep_only_what_yields(block: Block) -> set[Operation]:
    """Gives the operations that are left. A custom rule also keeps its prints, and the paths on which it fails."""
    checks = (op for op in block.walk() if op.primitive is effects.check)
    roots = [op for op in checks if ops.settled(op.operands[0]) is False]
    roots += [op for op in block.walk() if op.primitive is effects.host and not op.results]
    within = {block, *(region for op in block.walk() for region in op.regions)}
    live_ops, live_values = find_live(roots, block.yields, within)
    prune(block, live_ops, live_values)
    return live_ops


def is_linear(block: Block, arguments: Sequence[Value]) -> bool:
    """Whether its operations show that."""
    varying = spread(block, set(arguments))
    return all(_is_linear(op, varying) for op in block.walk())


def _is_linear(op: Operation, varying: set[Value]) -> bool:
    moving = {k for k, operand in enumerate(deciders(op)) if operand in varying}
    if not moving or op.primitive is shapes.dim or op.primitive.kind is Kind.LIST:
        return True
    groups = (set(range(len(op.operands))[group]) for group in LINEAR_IN.get(op.primitive, ()))
    return op.attributes.get("mode", "add") in ("add", "set") and any(moving <= group for group in groups)


def transposed(linear: Block, known: Mapping[Value, Value], likes: Sequence[Value], given: Tangents) -> list[Value]:
    """`linear` takes values like `likes`, then any that are `known`. `given` has a value for each of its yields."""
    builder, wanted = ops.active_builder(), [k for k, value in enumerate(given) if value is not None]
    weights, replay = [value for value in given if value is not None], Replay(builder)
    with builder.inside(block := Block()):
        replay.mapping = dict(known)
        found = replay.block(linear, [ops.reshape(block.add_argument(x.type), ops.shape(x)) for x in likes])
        block.yields = [found[k] for k in wanted]
    keep_only_what_yields(block)
    if sum(x.type.size or 2 for x in likes) == 1 or not is_linear(block, block.arguments):
        return [_by_units(block, likes, position, weights) for position in range(len(likes))]
    starts = [ops.elementwise("identity", ops.zeros_like(x), anchor=next(_anchors)) for x in likes]
    ends = Replay(builder).block(block, starts)
    weights = list(map(ops.reshape, weights, map(ops.shape, ends)))
    return bind(control.grad, *ends, *weights, *starts, outputs=len(ends), inputs=len(starts), follows_arrays=True)


def units_at(values: Sequence[Value], index: Value) -> list[Value]:
    """Arrays like these, in which the element of this number, counting through them all, is 1 and the others 0."""
    units, offset = [], ops.as_value(0)
    for x in values:
        places = ops.reshape(ops.iota(ops.size(x)), ops.shape(x))
        units.append(ops.cast(ops.eq(places + offset, index), x.dtype))
        offset += ops.size(x)
    return units


def _by_units(block: Block, likes: Sequence[Value], position: int, weights: Sequence[Value]) -> Value:
    """One element at a time. This is right for any map, such as one that iterates or calls Python."""
    like = likes[position]
    real = ops.real(Constant(0, like.dtype)).dtype

    def weighed(unit: Value) -> Value:
        images = Replay(ops.active_builder()).block(
            block, [unit if k == position else ops.zeros_like(x) for k, x in enumerate(likes)]
        )
        terms = (
            ops.where(ops.eq(y, 0), 0, ops.scale(ops.reshape(w, ops.shape(y)), y)) for w, y in zip(weights, images)
        )
        return sum((ops.cast(ops.real(ops.reduce_sum(term)), real) for term in terms), Constant(0, real))

    def element(index: Value) -> list[Value]:
        (unit,) = units_at([like], index)
        found = weighed(unit)
        return [ops.elementwise("complex", found, -weighed(unit * 1j)) if like.dtype.kind == "c" else found]

    (rows,) = element(ops.as_value(0)) if like.type.size == 1 else ops.map_rows(ops.size(like), element, None)
    return ops.reshape(rows, ops.shape(like))
