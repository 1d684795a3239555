"""Replaces a `tangent` marker by operations beside those that they differentiate, so that nothing is saved."""

from collections.abc import Sequence

import numpy as np

from to_static.autograd import rules
from to_static.autograd.rules.table import Step, Tangents, summed
from to_static.ir import Block, Builder, ConversionError, If, Kind, ListType, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.dataflow import active_values, enclosing
from to_static.ir.passes import Replay
from to_static.ir.primitives import control
from to_static.ir.primitives import elementwise as each

# Each has a kink at zero, where the chain rule would miss the second derivative of a smooth function of it.
LENGTHS = each.abs, each.hypot
_FAINT = 1e-20


def mark_tangents(outputs: Sequence[Value], duals: Sequence[Value]) -> list[Value]:
    return bind(control.tangent, *outputs, *duals, outputs=len(outputs))


def _nan_unless_zero(change: Value) -> Value:
    parts = [ops.real(change), ops.imag(change)] if change.dtype.kind == "c" else [change]
    return sum((ops.scale(part, np.nan) for part in parts[1:]), ops.scale(parts[0], np.nan))


class _Pusher(Replay):
    """`tangents` has one for each old value whose tangent may not be zero."""

    def __init__(self, name: str, marker: Operation) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.marker, count = marker, marker.attributes["outputs"]
        self.outputs, inputs = marker.operands[:count], marker.operands[count:]
        self.starts = {x.producer for x in inputs}
        ends = {argument for op in enclosing(marker) for argument in op.block.arguments}
        self.active = active_values(self.outputs, inputs, ends.__contains__, follows_arrays=True)
        self.tangents: dict[Value, Value] = {}

    def tangent(self, value: Value) -> Value:
        return self.tangents[value] if value in self.tangents else ops.zeros_like(self[value])

    def shaped(self, value: Value) -> Value | None:
        """Now known to have the sizes of its value."""
        found = self.tangents.get(value)
        return (
            found if found is None or isinstance(found.type, ListType) else ops.reshape(found, ops.shape(self[value]))
        )

    def note(self, values: Sequence[Value], tangents: Tangents) -> None:
        self.tangents.update((x, t) for x, t in zip(values, tangents) if t is not None and x in self.active)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op is self.marker:
            return [self.shaped(y) if y in self.tangents else self.tangent(y) for y in self.outputs]  # type: ignore[misc]
        if op in self.starts:
            # Of two arguments that share memory, the second is read through the first.
            self.note(op.results, [summed([operands[1], self.tangents.get(op.operands[0])])])
            return operands[:1]
        results = super().operation(op, operands)
        if op.regions or self.active.isdisjoint(op.results) or self.tangents.keys().isdisjoint(op.operands):
            return results
        # Asking for the sizes of what is written would keep it from being written in place.
        is_write = op.primitive.kind is Kind.WRITE
        given = [self.tangents.get(x) if is_write and not k else self.shaped(x) for k, x in enumerate(op.operands)]
        try:
            found = rules.pushed(Step(op.primitive, operands, op.attributes), given, results)
        except ConversionError as error:
            error.location = op.location
            found = [bind(control.unknown, result, error=error) for result in results]
        if op.primitive in LENGTHS and found[0] is not None:
            results, found = self.at_kink(op, operands, given, results[0], found[0])
        self.note(op.results, found)
        return results

    def at_kink(
        self, op: Operation, operands: list[Value], given: Tangents, length: Value, tangent: Value
    ) -> tuple[list[Value], Tangents]:
        """A second derivative that depends on a length at zero must be NaN, and not just lack a term."""
        is_zero, moved = ops.eq(length, 0), summed(ops.abs(t) for t in given if t is not None)
        assert moved is not None
        if op.location in self.marker.attributes.get("second_order_at", ()):
            tangent = ops.where(is_zero, _nan_unless_zero(moved), tangent)
        elif "is_differentiated" in self.marker.attributes:
            # Too small to show in the tangent, this still leads a later derivative to the NaN in that of the length.
            tangent = ops.where(is_zero, ops.stop_gradient(moved) * _FAINT, tangent)
            for x in operands:
                length = ops.where(is_zero, length + _nan_unless_zero(x - ops.stop_gradient(x)), length)
        return [length], [tangent]

    def branch(self, old: If) -> list[Value]:
        moving, blocks = [k for k, result in enumerate(old.results) if result in self.active], []
        for region in old.branches:
            with self.builder.inside(Block()) as block:
                block.yields = [*self.block(region), *(self.tangent(region.yields[k]) for k in moving)]
            blocks.append(block)
        self.builder.location = old.op.location
        results = ops.add_if(old.condition, *blocks)
        self.note([old.results[k] for k in moving], results[len(old.results) :])
        return results[: len(old.results)]

    def loop(self, old: Loop) -> list[Value]:
        moving, count = [x for x in Loop(old.op).carried if x.argument in self.active], len(old.initial)
        initial = [*old.initial, *(self.tangent(x.initial) for x in moving)]
        body = ops.loop_body(old.count, [x.type for x in (*old.body.carried, *(x.argument for x in moving))])
        self.note([x.argument for x in moving], body.carried[count:])
        for new, argument in zip(body.block.arguments, old.body.block.arguments):
            new.name = argument.name
        with self.builder.inside(body.block):
            yields = self.block(old.body.block, body.block.arguments)
            body.block.yields = [*yields, *(self.tangent(x.updated) for x in moving)]
        new_loop = self.finish_loop(old, old.count, old.condition, initial, body)
        self.note([x.final for x in moving], new_loop.final[count:])
        return [new_loop.trips, *new_loop.final[:count]]


def expand_tangent(program: Program, marker: Operation) -> Program:
    return _Pusher(program.name, marker).program(program)
