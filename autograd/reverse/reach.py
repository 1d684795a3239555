"""Whether an output was computed from an input, on the path that the run took.

The gradient of an input that was not used is zero, but an optimizer must leave that input alone, as it does eagerly.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from to_static.autograd.reverse.activity import active_values, gradient_sources
from to_static.autograd.reverse.residuals import insert, substitute
from to_static.ir import ArrayType, Block, Constant, Operation, Value, bind, ops
from to_static.ir.primitives import control
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.types import BOOL


def reach_flags(outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Any]:
    """For each input, True, or a boolean value at the insertion point."""
    sure = _surely_reached(outputs, None)
    return [True if value in sure else bind(control.reaches, value, *outputs) for value in inputs]


def _surely_reached(roots: Iterable[Value], within: Block | None) -> set[Value]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        value = pending.pop()
        if (op := value.producer) is not None and within in (None, value.block):
            new = set(_sure_sources(op, value)) - seen
            seen |= new
            pending += new
    return seen


def _sure_sources(op: Operation, value: Value) -> Iterable[Value]:
    if not op.regions:
        # What a gradient is computed from shows only once it is expanded.
        return [] if op.primitive is control.grad else gradient_sources(value)
    position = op.results.index(value)
    if op.primitive not in control.LOOPS:
        paths = [{x for x in _surely_reached([r.yields[position]], r) if x.block is not r} for r in op.regions]
        return set.intersection(*paths)
    body, (count, condition) = op.regions[0], op.operands[:2]
    inner = _surely_reached([body.yields[position]], body)
    runs = bounds_of(count)[0] > 0 and isinstance(condition, Constant) and bool(condition.data)
    first = [op.operands[position + 1]] * (body.arguments[position] in inner)
    return [*first, *(x for x in inner if runs and x.block is not body)]


def expand_reach(marker: Operation, earlier: Sequence[Operation], ends: set[Value]) -> None:
    """Replace a `reaches` marker by a flag that is carried along beside the values."""
    source, *outputs = marker.operands
    carrier = _Carrier(source, active_values(outputs, [source], ends.__contains__))
    carrier.follow(earlier)
    flag, block = ops.as_value(carrier.any_of(outputs, marker)), marker.block
    block.ops.remove(marker)
    substitute(block.ops, block.yields, {marker.results[0]: flag})


class _Carrier:
    def __init__(self, source: Value, active: set[Value]) -> None:
        self.flags: dict[Value, Any] = {source: True}
        self.active = active - {source}

    def flag(self, value: Value) -> Value:
        return ops.as_value(self.flags.get(value, False))

    def any_of(self, values: Iterable[Value], before: Operation) -> Any:
        flags = list(dict.fromkeys(self.flags[value] for value in values if value in self.flags))
        if len(flags) < 2 or True in flags:
            return True in flags or next(iter(flags), False)
        return insert(before.block, before.block.ops.index(before), lambda: [functools.reduce(ops.or_, flags)])[0]

    def follow(self, operations: Iterable[Operation]) -> None:
        for op in list(operations):
            positions = [k for k, result in enumerate(op.results) if result in self.active]
            if positions and op.regions:
                self._through_regions(op, positions)
            elif positions:
                self.flags.update(dict.fromkeys(op.results, self.any_of(op.operands, op)))

    def _through_regions(self, op: Operation, positions: list[int]) -> None:
        if op.primitive in control.LOOPS:
            body = op.regions[0]
            positions = [k for k, argument in enumerate(body.arguments) if argument in self.active]
            for k in positions:
                op.operands.append(self.flag(op.operands[k + 1]))
                self.flags[body.arguments[k]] = body.add_argument(ArrayType(BOOL))
        for region in op.regions:
            self.follow(region.ops)
            region.yields += [self.flag(region.yields[k]) for k in positions]
        for k in positions:
            self.flags[op.results[k]] = op.add_result(ArrayType(BOOL))
