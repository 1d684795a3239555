"""Which values each value is computed from, through branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from to_static.ir.core import Value
from to_static.ir.primitives import control


def data_sources(value: Value) -> Sequence[Value]:
    """The values that flow into `value`, leaving out conditions and trip counts."""
    if (op := value.producer) is not None:
        if op.primitive not in control.STRUCTURED:
            return op.operands
        position = op.results.index(value)
        if op.primitive in control.LOOPS:
            return [op.regions[0].arguments[position]] if position else []
        return [region.yields[position] for region in op.regions]
    if value.block is not None and (loop := value.block.owner) is not None:
        if position := value.block.arguments.index(value):
            return [loop.operands[position + 1], value.block.yields[position]]
    return []


def reachable(roots: Iterable[Value], neighbours: Callable[[Value], Iterable[Value]]) -> set[Value]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for value in neighbours(pending.pop()):
            if value not in seen:
                seen.add(value)
                pending.append(value)
    return seen
