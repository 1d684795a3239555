"""Where a stretch of trips starts each fold, and how its result joins those of the stretches before it."""

from collections.abc import Sequence

import numpy as np

from to_static.executor.expansions import parts_of
from to_static.ir import Value, bind, ops
from to_static.ir.analysis.folds import Fold, How
from to_static.ir.primitives import elementwise as each


def start_of(fold: Fold, initial: Value) -> Value:
    """Minus zero changes no sum, not even its sign."""
    if fold.combiners.isdisjoint((each.add, each.mul)):
        return initial
    return ops.full(ops.shape(initial), -0.0 if fold.is_sum else 1, initial.dtype)


def may_overflow(fold: Fold) -> bool:
    """A checked sum, or a product of floats: a stretch may reach infinity where the whole had long been zero."""
    return (fold.is_sum and bool(fold.readers)) or (fold.combiners == {each.mul} and not fold.is_exact)


def fits(fold: Fold, so_far: Value, part: Value) -> Value:
    """For one that may overflow."""
    if fold.is_sum:
        return ~bind(each.add_overflows, so_far, part)
    sizes, limits = [ops.abs(x) for x in (part, so_far * part)], np.finfo(part.dtype)
    return ops.reduce("minimum", ops.stack([(x >= limits.tiny) & (x <= limits.max) for x in sizes], 0))


def combined(
    folds: Sequence[Fold], initial: Sequence[Value], so_far: Sequence[Value], parts: Sequence[Value]
) -> list[Value]:
    wins = {}
    for fold, old, new in zip(folds, so_far, parts):
        if fold.how is How.BEST and fold.contest is not None:
            wins[fold.contest] = new < old if fold.contest[1] else old < new

    def one(fold: Fold, start: Value, old: Value, new: Value) -> Value:
        if fold.is_sum and old.dtype.kind == "c":
            return ops.elementwise("complex", *map(ops.add, parts_of(old), parts_of(new)))
        if fold.how is How.COMBINED:
            return bind(next(iter(fold.combiners)), old, new)
        if fold.how is How.LAST:
            return new
        return ops.where(ops.ne(new, start) if fold.contest is None else wins[fold.contest], new, old)

    return list(map(one, folds, initial, so_far, parts))
