"""Builds backward operations, through branches and loops.

They first refer to forward values wherever those are; `residuals` then saves or recomputes what is out of scope.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from to_static.autograd import rules
from to_static.autograd.reverse.transposition import keep_only_what_yields
from to_static.ir import Block, Builder, Constant, ConversionError, Location, Operation, Program, Value, building, ops
from to_static.ir.analysis.trips import can_undo_apart, makes_every_trip
from to_static.ir.core import Attributes, Primitive
from to_static.ir.passes import Replay
from to_static.ir.primitives import control, shapes
from to_static.ir.structured import If, Loop
from to_static.ir.types import INT64, ArrayType

Cotangents = dict[Value, Value]


@dataclass
class Mirror:
    """A backward block, and the forward block that it undoes."""

    forward: Block
    backward: Block
    # For a loop, the forward trip that this trip undoes.
    trips: Value | None = None


def insert_after_definition(value: Value, op: Operation) -> None:
    assert value.block is not None
    ops_ = value.block.ops
    ops_.insert(ops_.index(value.producer) + 1 if value.producer else 0, op)


def _backward_of(op: Operation) -> Location | None:
    return op.location and op.location._replace(is_backward=True)


class _BackwardBuilder(Builder):
    def __init__(self, sizes: dict[tuple[Value, int], Value]) -> None:
        super().__init__(Program("backward"), skips_checks=True)
        self.checks_scope = False
        self.sizes = sizes
        self.own_blocks = {self.block}

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self.own_blocks.add(block)
        with super().inside(block):
            yield block

    def add(self, primitive: Primitive, operands: Sequence[Value], attributes: Attributes) -> list[Value]:
        if primitive is not shapes.dim or operands[0].block in self.own_blocks:
            return super().add(primitive, operands, attributes)
        # Ask for a forward size in the forward pass, so that the size is saved and not the array.
        size = operands[0].sizes[attributes["axis"]]
        if not isinstance(size, tuple):
            return [ops.as_value(size)]
        if size not in self.sizes:
            assert size[0].block is not None
            op = Operation(shapes.dim, [size[0]], {"axis": size[1]}, size[0].block)
            self.sizes[size] = op.add_result(ArrayType(INT64))
            insert_after_definition(size[0], op)
        return [self.sizes[size]]


class Backward:
    """`block` holds the backward operations, and yields the gradients."""

    def __init__(self, active: set[Value], sizes: dict[tuple[Value, int], Value]) -> None:
        self.active = active
        self.builder = _BackwardBuilder(sizes)
        self.block = self.builder.block
        # Inner blocks come first.
        self.mirrors: list[Mirror] = []
        # The backward bodies that run their forward trip again, and so have its values at hand.
        self.repeating: set[Block] = set()

    def build(
        self, forward: Sequence[Operation], outputs: Sequence[Value], grads: Sequence[Value], inputs: Sequence[Value]
    ) -> None:
        totals: Cotangents = {}
        with building(self.builder):
            for output, grad in zip(outputs, grads):
                self._add(totals, output, grad)
            self._undo(forward, totals)
            self.block.yields = self._collect(totals, inputs)
        live_ops = keep_only_what_yields(self.block)
        self.mirrors = [mirror for mirror in self.mirrors if mirror.backward.owner in live_ops]

    def _add(self, totals: Cotangents, value: Value, part: rules.table.Part) -> None:
        if value in self.active and (total := rules.accumulate(totals.get(value), part, value)) is not None:
            totals[value] = total

    def _collect(self, totals: Cotangents, values: Sequence[Value]) -> list[Value]:
        return [totals[value] if value in totals else ops.zeros_like(value) for value in values]

    def _replace(self, totals: Cotangents, values: Sequence[Value], new: Sequence[Value]) -> None:
        for value, total in zip(values, new):
            totals.pop(value, None)
            self._add(totals, value, total)

    def _undo(self, forward: Sequence[Operation], totals: Cotangents) -> None:
        for op in reversed(list(forward)):
            grads = [totals.get(result) for result in op.results]
            if all(grad is None for grad in grads):
                continue
            self.builder.location = _backward_of(op)
            if op.primitive is control.if_:
                self._undo_branch(If(op), grads, totals)
            elif op.primitive.is_loop and can_undo_apart(Loop(op)):
                self._undo_trips_apart(Loop(op), totals)
            elif op.primitive.is_loop:
                self._undo_loop(Loop(op), totals)
            else:
                self._undo_primitive(op, grads, totals)

    def _undo_primitive(self, op: Operation, grads: list[Value | None], totals: Cotangents) -> None:
        # Last operand first: a write's rule reads the cotangent before another rule clears it in place.
        for position, operand in reversed(list(enumerate(op.operands))):
            if operand in self.active:
                try:
                    part = rules.contribution(op, position, grads, op.results)
                except ConversionError as error:
                    error.location = op.location
                    raise
                self._add(totals, operand, part)

    def _captured(self, op: Operation) -> list[Value]:
        return list(dict.fromkeys(value for block in op.regions for value in block.captures() if value in self.active))

    def _undo_branch(self, branch: If, grads: list[Value | None], totals: Cotangents) -> None:
        captured, blocks = self._captured(branch.op), []
        for forward in branch.branches:
            inner = {value: totals[value] for value in captured if value in totals}
            with self.builder.inside(Block()) as block:
                for value, grad in zip(forward.yields, grads):
                    self._add(inner, value, grad)
                self._undo(forward.ops, inner)
                block.yields = self._collect(inner, captured)
            blocks.append(block)
            self.mirrors.append(Mirror(forward, block))
        self.builder.location = _backward_of(branch.op)
        self._replace(totals, captured, ops.add_if(branch.condition, *blocks))

    def _undo_loop(self, loop: Loop, totals: Cotangents) -> None:
        carried, captured = [x for x in loop.carried if x.argument in self.active], self._captured(loop.op)
        state = [*(variable.argument for variable in carried), *captured]
        initial = self._collect(totals, [*(variable.final for variable in carried), *captured])
        # A count that follows from the limit is not saved, and tells the backward loop as much as the forward one knew.
        trips = ops.maximum(loop.limit, 0) if makes_every_trip(loop.op) else loop.trips
        body, inner = ops.loop_body(trips, [value.type for value in state]), Cotangents()
        with self.builder.inside(body.block):
            self._replace(inner, captured, body.carried[len(carried) :])
            for variable, grad in zip(carried, body.carried):
                self._add(inner, variable.updated, grad)
            self._undo(loop.body.block.ops, inner)
            body.close(Constant(True), self._collect(inner, state))
        self.mirrors.append(Mirror(loop.body.block, body.block, trips))
        self.builder.location = _backward_of(loop.op)
        final = ops.add_loop(trips, True, initial, body).final
        self._replace(totals, captured, final[len(carried) :])
        for variable, grad in zip(carried, final):
            self._add(totals, variable.initial, grad)

    def _undo_trips_apart(self, loop: Loop, totals: Cotangents) -> None:
        """Each backward trip runs its forward trip again. Nothing is saved, so both loops can be shared among threads.

        No trip reads what another wrote, so in any order each finds the arrays as it did the first time.
        """
        carried, captured = [x for x in loop.carried if x.argument in self.active], self._captured(loop.op)
        state = [*(variable.argument for variable in carried), *captured]
        initial = self._collect(totals, [*(variable.final for variable in carried), *captured])
        body, inner = ops.loop_body(loop.limit, [x.type for x in (*state, *loop.body.carried)]), Cotangents()
        (again := Replay(Builder(Program(), keep_distinct=True))).builder.checks_scope = False
        with building(again.builder):
            _, *ends = again.block(loop.body.block, [body.index, *body.carried[len(state) :]])
        body.block.adopt(forward := again.builder.block.ops)
        self.active.update(new for old, new in again.mapping.items() if old in self.active and new.block is not None)
        with self.builder.inside(body.block):
            self._replace(inner, captured, body.carried[len(carried) :])
            for variable, grad in zip(carried, body.carried):
                self._add(inner, again[variable.updated], grad)
            self._undo(forward, inner)
            body.close(Constant(True), [*self._collect(inner, [again[x] for x in state]), *ends])
        self.repeating.add(body.block)
        self.builder.location = _backward_of(loop.op)
        undone = ops.add_loop(loop.limit, loop.condition, [*initial, *loop.initial], body)
        undone.op.attributes["parallel"] = True
        self._replace(totals, captured, undone.final[len(carried) :])
        for variable, grad in zip(carried, undone.final):
            self._add(totals, variable.initial, grad)
