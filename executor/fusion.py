"""Decides which array values are computed inside their consumer's loop, and which are written to memory."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from to_static.ir import Block, Constant, Kind, Operation, Value, ops
from to_static.ir.primitives import indexing, shapes

# Bounds the size of one fused loop, and the recursion that emits it.
MAX_FUSED_DEPTH = 40
# An array that does not fit the second cache may take this many more operations for each element to stay out of it.
_LEAST_RECOMPUTED_BYTES, _MOST_REPEATED = 1 << 18, 48
# How far from its own index a loop reads an array, along each axis; or else the operations that say so.
Shift = tuple[Any, ...]
_ZERO, _ONE = Constant(0), Constant(1)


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


def _own_costs(block: Block, users: dict[Value, list[Operation | None]]) -> dict[Value, int]:
    """The operations that an element takes, along with all that only it needs."""
    costs: dict[Value, int] = {}
    for op in filter(is_fusable, block.ops):
        own = 1 if op.primitive.is_cheap or _is_free(op) else _MOST_REPEATED
        costs[op.results[0]] = own + sum(costs.get(x, 0) for x in set(op.operands) if len(users[x]) == 1)
    return costs


def _shifted(shifts: set[Shift], user: Operation) -> set[Shift]:
    """Where a loop reads the operand of `user`, given where it reads the result."""
    if user.primitive is shapes.transpose:
        return {(user, shift) for shift in shifts}
    if user.primitive is not indexing.read:
        return shifts
    slices = [(_ZERO, _ZERO, _ONE) if entry is None else entry for entry in indexing.key_of(user)]
    if not all(isinstance(x, tuple) and isinstance(x[0], Constant) and ops.settled(x[2]) == 1 for x in slices):
        return {(user, shift) for shift in shifts}
    starts = [ops.settled(entry[0]) for entry in slices]  # type: ignore[index]
    is_plain = (all(isinstance(n, int) for n in shift) for shift in shifts)
    return {
        tuple(map(operator.add, shift or [0] * len(starts), starts)) if plain else (user, shift)
        for shift, plain in zip(shifts, is_plain)
    }


def fused_values(block: Block, inputs: Callable[[Operation], list[Value]] = Operation.inputs) -> set[Value]:
    return set(homes_of(block, inputs))


def homes_of(
    block: Block, inputs: Callable[[Operation], list[Value]] = Operation.inputs
) -> dict[Value, Operation | None]:
    """For each fused value, the one operation whose loop computes it, if there is one.

    Views always fuse. A computed value does if one loop needs it, and needs each element once.
    A stencil needs each at several shifts. Where the array is large, a little arithmetic is still cheaper than memory.
    """
    users = block.users(inputs)
    costs = functools.cache(lambda: _own_costs(block, users))
    # With the value's depth in that loop.
    homes: dict[Value, tuple[Operation | None, int]] = {}
    shifts: dict[Value, set[Shift]] = {}
    for op in reversed(block.ops):
        if not is_fusable(op):
            continue
        value, found, depth, places = op.results[0], set[Operation | None](), 0, set[Shift]()
        for user in users.get(value, []):
            if user is None or user.regions or _repeats(user, value):
                found.add(None)
            elif user.results and user.results[0] in homes:
                home, below = homes[user.results[0]]
                found.add(home)
                places |= _shifted(shifts[user.results[0]], user)
                depth = max(depth, below + 1)
            else:
                found.add(user)
                places.add(())
        home = found.pop() if len(found) == 1 and depth < MAX_FUSED_DEPTH else None
        if len(places) > 1 and len(users[value]) > 1:
            is_large = (value.type.size or 0) * value.dtype.itemsize >= _LEAST_RECOMPUTED_BYTES
            home = home if is_large and (len(places) - 1) * costs()[value] <= _MOST_REPEATED else None
        if home is not None or _is_free(op):
            homes[value], shifts[value] = (home, depth), places if home else {()}
    return {value: home for value, (home, _) in homes.items()}
