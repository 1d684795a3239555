"""Whether an output was computed from an input, on the path that the run took.

The gradient of an input that was not used is zero, but an optimizer must leave that input alone, as it does eagerly.
"""

import functools
from collections.abc import Iterable, Sequence

from to_static.autograd.reverse.residuals import insert
from to_static.ir import BOOL, ArrayType, Block, Loop, Operation, Value, bind, ops
from to_static.ir.analysis.dataflow import active_values, gradient_sources, reachable
from to_static.ir.passes.replay import substitute
from to_static.ir.primitives import control
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.structured import alternatives


def reach_flags(outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Value | bool]:
    """For each input, True, or a boolean value at the insertion point."""
    sure = _surely_reached(outputs, None)
    return [True if value in sure else bind(control.reaches, value, *outputs) for value in inputs]


def _surely_reached(roots: Iterable[Value], within: Block | None) -> set[Value]:
    return reachable(roots, lambda x: _sure_sources(x.producer, x) if x.producer and within in (None, x.block) else [])


def _sure_sources(op: Operation, value: Value) -> Iterable[Value]:
    if not op.regions:
        # What a gradient is computed from shows only once it is expanded.
        return [] if op.primitive is control.grad else gradient_sources(value)
    if not op.primitive.is_loop:
        paths = zip(op.regions, alternatives(op, value))
        return set.intersection(*({x for x in _surely_reached([end], r) if x.block is not r} for r, end in paths))
    if (variable := (loop := Loop(op)).carrying(value)) is None:
        return []
    inner = _surely_reached([variable.updated], loop.body.block)
    runs = bounds_of(loop.limit)[0] > 0 and ops.settled(loop.condition) is True
    first = [variable.initial] * (variable.argument in inner)
    return [*first, *(x for x in inner if runs and x.block is not loop.body.block)]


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
        self.flags: dict[Value, Value | bool] = {source: True}
        self.active = active - {source}

    def flag(self, value: Value) -> Value:
        return ops.as_value(self.flags.get(value, False))

    def any_of(self, values: Iterable[Value], before: Operation) -> Value | bool:
        flags = list(dict.fromkeys(self.flags[value] for value in values if value in self.flags))
        if len(flags) < 2 or True in flags:
            return True in flags or next(iter(flags), False)
        staged = map(ops.as_value, flags)
        return insert(before.block, before.block.ops.index(before), lambda: [functools.reduce(ops.or_, staged)])[0]

    def follow(self, operations: Iterable[Operation]) -> None:
        for op in list(operations):
            if self.active.isdisjoint(op.results):
                continue
            if op.primitive.is_loop:
                self._through_loop(Loop(op))
            elif op.regions:
                self._through_branches(op)
            else:
                self.flags.update(dict.fromkeys(op.results, self.any_of(op.operands, op)))

    def _through_loop(self, loop: Loop) -> None:
        carried = [variable for variable in loop.carried if variable.argument in self.active]
        for variable in carried:
            self.flags[variable.argument] = loop.carry(self.flag(variable.initial))
        self.follow(loop.body.block.ops)
        for variable in carried:
            loop.body.block.yields.append(self.flag(variable.updated))
            self.flags[variable.final] = loop.op.add_result(ArrayType(BOOL))

    def _through_branches(self, op: Operation) -> None:
        for region in op.regions:
            self.follow(region.ops)
        for result in [result for result in op.results if result in self.active]:
            for region, value in zip(op.regions, alternatives(op, result)):
                region.yields.append(self.flag(value))
            self.flags[result] = op.add_result(ArrayType(BOOL))
