"""Decides which array values are computed inside their consumer's loop, and which are written to memory."""

from collections.abc import Callable

from to_static.ir import Block, Kind, Operation, Value
from to_static.ir.primitives import indexing, shapes

# Bounds the size of one fused loop, and the recursion that emits it.
MAX_FUSED_DEPTH = 40


def _is_free(op: Operation) -> bool:
    """Whether an element takes nothing but index arithmetic."""
    return op.primitive.kind is Kind.VIEW or op.primitive is shapes.iota


def is_fusable(op: Operation) -> bool:
    return (op.primitive.elementwise or _is_free(op) or op.primitive is indexing.gather) and op.results[0].ndim > 0


def _repeats(user: Operation, value: Value) -> bool:
    """Whether `user` may read an element of `value` more than once."""
    if user.primitive is indexing.gather:
        return value is user.operands[0]
    if user.primitive is shapes.broadcast or user.primitive.elementwise:
        own, result = ([size for size in each.sizes if size != 1] for each in (value, user.results[0]))
        return len(own) < len(result)
    return False


def fused_values(block: Block, inputs: Callable[[Operation], list[Value]] = Operation.inputs) -> set[Value]:
    """Views always fuse. A computed value does if one loop needs it, and needs each element once."""
    users = block.users(inputs)
    # For each fused value: the one operation whose loop computes it (None if there is none), and its depth there.
    homes: dict[Value, tuple[Operation | None, int]] = {}
    for op in reversed(block.ops):
        if not is_fusable(op):
            continue
        value, found, depth = op.results[0], set[Operation | None](), 0
        for user in users.get(value, []):
            if user is None or user.regions or _repeats(user, value):
                found.add(None)
            elif user.results and user.results[0] in homes:
                home, below = homes[user.results[0]]
                is_shifted = user.primitive in (indexing.read, shapes.transpose) and len(users[value]) > 1
                found.add(None if is_shifted else home)
                depth = max(depth, below + 1)
            else:
                found.add(user)
        home = found.pop() if len(found) == 1 and depth < MAX_FUSED_DEPTH else None
        if home is not None or _is_free(op):
            homes[value] = home, depth
    return set(homes)
