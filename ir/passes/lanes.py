"""Computes what depends on an index for many indices at once, as arrays with one more axis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder, bind, building
from to_static.ir.core import Block, Kind, Operation, Program, Value
from to_static.ir.errors import ConversionError
from to_static.ir.passes.lane_rules import LANE_RULES, Lanes, NoRule, Operand, elementwise, whole_list
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import control, effects, indexing, lists, shapes
from to_static.ir.structured import If, Loop
from to_static.ir.types import ListType

# Guesses for the choice of a layout: a size that only the run knows, a loop's trips, and the lanes of a register.
ASSUMED_SIZE, _ASSUMED_TRIPS, _REGISTER = 64, 32, 4
# The lanes agree on what these give.
_UNIFORM = shapes.dim, lists.list_length, control.collect


def deciders(op: Operation) -> list[Value]:
    """What chooses the path through a branch or a loop."""
    if not op.primitive.is_loop:
        return op.operands
    loop = Loop(op)
    return [loop.limit, loop.condition, loop.body.goes_on]


def spread(block: Block, varying: set[Value]) -> set[Value]:
    """Adds each value of the block that is computed from a varying one."""
    for op in block.ops:
        if op.primitive.is_loop:
            loop, before = Loop(op), -1
            while before != len(varying):
                varying.update(x.argument for x in loop.carried if x.initial in varying or x.updated in varying)
                before = len(spread(loop.body.block, varying))
                varying.update(x.argument for x in loop.carried if x.updated in varying)
            varying.update(x.final for x in loop.carried if x.argument in varying)
        else:
            for region in op.regions:
                spread(region, varying)
                varying.update(result for result, x in zip(op.results, region.yields) if x in varying)
        if op.primitive not in _UNIFORM and not varying.isdisjoint(deciders(op)):
            varying.update(op.results)
    return varying


def elements(value: Value) -> int:
    return math.prod(ASSUMED_SIZE if size is None else size for size in value.type.shape)


def _weighted(block: Block, weight: int = 1) -> Iterator[tuple[Operation, int]]:
    for op in block.ops:
        yield op, weight
        for region in op.regions:
            yield from _weighted(region, weight * _ASSUMED_TRIPS if op.primitive.is_loop else weight)


def lanes_for(block: Block, varying: set[Value], count: ops.Index) -> Lanes:
    """The layout that takes fewer vector instructions, by a rough count."""
    width, first, last = count if isinstance(count, int) else ASSUMED_SIZE, 0, 0
    registers = -(-width // _REGISTER)
    for op, weight in _weighted(block):
        if op.regions or varying.isdisjoint(op.results) or op.primitive.kind is Kind.LIST:
            continue
        if op.primitive.kind is Kind.VIEW and op.primitive is not indexing.read:
            continue
        touched = op.operands[1] if op.primitive.kind is Kind.WRITE else op.results[0]
        touched = op.operands[0] if op.primitive.kind is Kind.REDUCTION else touched
        size, row = elements(touched), next((n or ASSUMED_SIZE for n in touched.type.shape[::-1] if n != 1), 1)
        along_rows = width * size // row * -(-row // _REGISTER)
        if op.primitive is indexing.read and op.operands[0] not in varying:
            # The rows of an array come with their lanes first.
            first, last = first + weight * along_rows, last + weight * width * size
        elif op.primitive.elementwise or op.primitive.kind is not Kind.OTHER or op.primitive is shapes.concat:
            first += weight * (size * registers if op.primitive.elementwise and size == 1 else along_rows)
            last += weight * size * registers
        else:
            last += weight * width * size * (op.primitive is not indexing.gather)
    return Lanes(count, are_last=last < first)


class Batcher(Replay):
    """`varying` is the old values that differ between lanes. What has no rule is repeated for each lane."""

    def __init__(self, builder: Builder, lanes: Lanes, varying: set[Value]) -> None:
        super().__init__(builder)
        self.lanes, self.varying = lanes, varying

    def operand(self, value: Value) -> Operand:
        return Operand(self[value], value in self.varying)

    def like(self, value: Value, model: Value) -> Value:
        """With lanes if the model has them."""
        if model not in self.varying:
            return self[value]
        given = self.operand(value)
        return whole_list(self.lanes, given) if isinstance(value.type, ListType) else self.lanes.whole(given)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if self.varying.isdisjoint(deciders(op)):
            return super().operation(op, operands)
        if op.primitive is shapes.dim:
            return [bind(shapes.dim, *operands, axis=self.lanes.shifted(op.attributes["axis"]))]
        if op.primitive is lists.list_length:
            return super().operation(op, operands)
        if op.primitive is effects.check:
            return self.check(op)
        if op.primitive is control.custom_gradient:
            return self.custom(op)
        if (rule := LANE_RULES.get(op.primitive, elementwise if op.primitive.elementwise else None)) is not None:
            try:
                found = rule(self.lanes, op.primitive, *map(self.operand, op.operands), **op.attributes)
            except NoRule:
                return self.lane_by_lane(op)
            return found if op.primitive.multiple else [found]
        return self.lane_by_lane(op)

    def check(self, op: Operation) -> list[Value]:
        """The message is that of the first lane to fail."""
        passes, arguments = self.passing(op.operands[0]), [self.lanes.whole(self.operand(x)) for x in op.operands[1:]]
        with self.builder.inside(Block()) as failing:
            self.before_failure()
            self.builder.location, first = op.location, ops.arg_extreme("minimum", passes, 0)
            bind(effects.check, *(ops.read(x, [first]) for x in (passes, *arguments)), **op.attributes)
        return ops.add_if(ops.reduce("minimum", passes), Block(), failing)

    def passing(self, condition: Value) -> Value:
        return self.lanes.whole(self.operand(condition))

    def before_failure(self) -> None:
        """Called in the block that raises a check's error."""

    def branch(self, old: If) -> list[Value]:
        blocks = []
        for region in old.branches:
            with self.builder.inside(Block()) as block:
                self.block(region)
                block.yields = list(map(self.like, region.yields, old.results))
            blocks.append(block)
        self.builder.location = old.op.location
        return ops.add_if(old.condition, *blocks)

    def loop(self, old: Loop) -> list[Value]:
        carried = Loop(old.op).carried
        initial = [self.like(x.initial, x.argument) for x in carried]
        types = [self.lanes.type_of(x.type) if x in self.varying else x.type for x in old.body.carried]
        with self.builder.inside((body := ops.loop_body(old.count, types)).block):
            goes_on, *_ = self.block(old.body.block, body.block.arguments)
            body.close(goes_on, [self.like(x.updated, x.argument) for x in carried])
        return list(self.finish_loop(old, old.count, old.condition, initial, body).op.results)

    def lane_by_lane(self, op: Operation) -> list[Value]:
        read = [x for x in dict.fromkeys(op.inputs()) if x in self.varying]
        if any(isinstance(x.type, ListType) for x in (*read, *op.results)):
            cause = "this depends on the direction of a derivative, and so cannot change a list of run-time length"
            raise ConversionError(cause, "Keep the values in an array.", op.location)
        stacked = [self.lanes.first(self.operand(x)) for x in read]

        def one(index: Value) -> list[Value]:
            replay = Replay(self.builder)
            replay.mapping = {x: self[x] for x in op.inputs()} | {
                x: ops.read(y, [index]) for x, y in zip(read, stacked)
            }
            replay.step(op)
            return [replay[result] for result in op.results]

        return list(map(self.lanes.from_first, ops.map_rows(self.lanes.count, one, batches=None)))

    def custom(self, op: Operation) -> list[Value]:
        """Its programs become loops over the lanes."""
        count, backward = op.attributes["outputs"], op.attributes["backward"]
        inputs = control.custom_inputs(op)
        has_lanes = [k < count or x in self.varying for k, x in enumerate(op.operands)]
        if any(isinstance(x.type, ListType) and x in self.varying for x in op.operands):
            return self.lane_by_lane(op)
        given = [self.lanes.first(self.operand(x)) if own else self[x] for x, own in zip(op.operands, has_lanes)]
        of_outputs, of_inputs = has_lanes[:count], has_lanes[count : count + len(inputs)]
        programs = {"backward": _mapped(backward, given[:count] + given, of_outputs + has_lanes, of_inputs)}
        if (forward := op.attributes.get("forward")) is not None:
            tangents = given[count : count + len(inputs)]
            programs["forward"] = _mapped(forward, tangents + given, of_inputs + has_lanes, of_outputs)
        return list(map(self.lanes.from_first, bind(op.primitive, *given, outputs=count, **programs)))


def _mapped(source: Program, likes: Sequence[Value], has_lanes: Sequence[bool], keeps_lanes: Sequence[bool]) -> Program:
    """For inputs whose lanes are first. An output that does not keep its lanes is their sum."""
    replay = Replay(Builder(program := Program(source.name), keep_distinct=True))
    inputs = replay.add_inputs(likes)

    def one(index: Value) -> list[Value]:
        return replay.block(source.block, [ops.read(x, [index]) if own else x for x, own in zip(inputs, has_lanes)])

    with building(replay.builder):
        rows = ops.map_rows(ops.dim(inputs[has_lanes.index(True)], 0), one)
        program.block.yields = [x if keeps else ops.reduce_sum(x, [0]) for x, keeps in zip(rows, keeps_lanes)]
    return program


class _Collector(Batcher):
    def __init__(self, program: Program, marker: Operation) -> None:
        count, self.index = marker.operands[:2]
        varying, self.marker = spread(program.block, {self.index}), marker
        lanes = lanes_for(program.block, varying, ops.settled(count))
        super().__init__(Builder(Program(program.name), skips_checks=True), lanes, varying)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op is self.index.producer:
            self.lanes.count = ops.settled(operands[0])
            return [ops.iota(self.lanes.count)]
        if op is self.marker:
            return [self.lanes.first(self.operand(x)) for x in op.operands[2:]]
        return super().operation(op, operands)


def expand_collect(program: Program, marker: Operation) -> Program:
    return _Collector(program, marker).program(program)
