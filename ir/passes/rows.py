"""Turns a loop whose trips each give a row into operations on whole batches, where that is right and pays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import Operation, Program, Value
from to_static.ir.errors import ConversionError
from to_static.ir.passes.lane_rules import Lanes, NoRule
from to_static.ir.passes.lanes import ASSUMED_SIZE, Batcher, elements, lanes_for, spread
from to_static.ir.passes.masks import MaskingBatcher, can_mask, diverging
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import control, effects, indexing
from to_static.ir.structured import Loop

# A body with a loop takes this many rows at a time, which keeps their state in registers or in cache.
MOST_LANES = 16
_CACHED_ELEMENTS, _FACTORIZED_ELEMENTS = 1 << 17, 1 << 22
# All rows are taken at once if no array then grows past this many elements, or this many times the rows themselves.
_MODEST_ELEMENTS, _MODEST_GROWTH = 1 << 20, 8
# Each check that differs between rows keeps a copy of the loop.
_MOST_CHECKS = 8
# Fewer rows that take different paths are better shared among threads one by one.
_LEAST_MASKED_ROWS = 128


class Rows(NamedTuple):
    """A loop that carries nothing but stacks, of which each trip sets its own row."""

    loop: Loop
    values: list[Value]
    writes: set[Operation]

    @classmethod
    def of(cls, op: Operation) -> Rows | None:
        if "independent" not in op.attributes or op.primitive is not control.for_:
            return None
        loop = Loop(op)
        body, values, writes = loop.body, [], set()
        users = body.block.users()
        for variable in loop.carried:
            if (write := variable.updated.producer) is None or write.primitive is not indexing.update:
                return None
            stack, value, *key = write.operands
            is_row = stack is variable.argument and key == [body.index] and write.attributes["spec"][0] == "i"
            if not is_row or write.attributes["mode"] != "set" or users[stack] != [write]:
                return None
            if users[variable.updated] != [None]:
                return None
            values.append(value)
            writes.add(write)
        never_leaves = ops.settled(loop.condition) is True and ops.settled(body.goes_on) is True
        return cls(loop, values, writes) if never_leaves else None

    def replay(self, replay: Replay, index: Value) -> None:
        replay.mapping[self.loop.body.index] = index
        for op in self.loop.body.block.ops:
            if op not in self.writes:
                replay.step(op)


class _RowBatcher(MaskingBatcher):
    def __init__(self, outer: Replay, rows: Rows, lanes: Lanes, varying: set[Value]) -> None:
        super().__init__(outer.builder, lanes, varying)
        self.outer, self.rows, self.mapping = outer, rows, dict(outer.mapping)
        self.must_be_whole = rows.loop.op.attributes["batches"] == "if_whole"

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        return super().operation(op, operands) if self.must_be_whole else Batcher.operation(self, op, operands)

    def lane_by_lane(self, op: Operation) -> list[Value]:
        if self.must_be_whole:
            raise NoRule
        return super().lane_by_lane(op)

    def before_failure(self) -> None:
        """An earlier row may fail a later check, and only the loop finds which error comes first."""
        if self.must_be_whole:
            replay = Replay(self.builder)
            replay.mapping = dict(self.outer.mapping)

            def row(index: Value) -> list[Value]:
                self.rows.replay(replay, index)
                return []

            ops.map_rows(replay[self.rows.loop.limit], row, None)

    def stacked(self, indices: Value) -> list[Value]:
        self.rows.replay(self, indices)
        return [self.lanes.first(self.operand(value)) for value in self.rows.values]


def _can_batch(rows: Rows, varying: set[Value]) -> bool:
    """A body that acts must do so row by row. A factorization's error names no row, but must not hide another's."""
    block, count = rows.loop.body.block, ops.settled(rows.loop.limit)
    if any(map(effects.acts, body := list(block.walk()))):
        return False
    if rows.loop.op.attributes["batches"] == "always":
        return True
    failing = [op for op in body if op.primitive.may_raise and not varying.isdisjoint(op.operands)]
    checks = sum(not op.results for op in {*failing, *filter(effects.only_raises, body)})
    if checks > _MOST_CHECKS or (checks and not all("quiet" in op.attributes for op in failing if op.results)):
        return False
    is_few = isinstance(count, int) and count < _LEAST_MASKED_ROWS
    return not (paths := diverging(block, varying)) or (not is_few and can_mask(paths, varying))


def _rows_at_a_time(rows: Rows, varying: set[Value]) -> int | None:
    """None for all of them."""
    body, count = rows.loop.body, ops.settled(rows.loop.limit)
    made = [op for op in body.block.walk() if op not in rows.writes and not varying.isdisjoint(op.results)]
    largest = max((elements(x) for op in made for x in op.results), default=1)
    given = [op.results[0] for op in made if op.primitive is indexing.read and body.index in op.operands]
    width = max(_CACHED_ELEMENTS // max(largest, 1), 1)
    if rows.loop.op.attributes["batches"] == "always" and any(op.primitive.runs_by_kernel for op in made):
        # The lanes share a factorization, which each batch must repeat.
        width = max(width, min(_FACTORIZED_ELEMENTS // max(largest, 1), ASSUMED_SIZE))
    if any(op.primitive.is_loop for op in made) or diverging(body.block, varying):
        width = min(max(width, 4) if rows.loop.op.attributes["batches"] == "always" else width, MOST_LANES)
    elif largest <= _MODEST_GROWTH * sum(map(elements, [*given, *rows.values])):
        return None
    elif isinstance(count, int) and count * largest <= _MODEST_ELEMENTS:
        return None
    if not isinstance(count, int):
        return min(width, ASSUMED_SIZE)
    return None if count <= width else width


class _Expander(Replay):
    def __init__(self, name: str, marker: Operation) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.marker = marker

    def loop(self, old: Loop) -> list[Value]:
        if old.op is self.marker and (rows := Rows.of(old.op)) is not None:
            varying, mark = spread(old.body.block, {old.body.index}), self.builder.mark()
            if _can_batch(rows, varying) and (width := _rows_at_a_time(rows, varying)) != 1:
                try:
                    stacks = self.batched(rows, varying, ops.settled(old.limit), width)
                    return [old.limit, *map(ops.reshape, stacks, map(ops.shape, old.initial))]
                except (NoRule, ConversionError):
                    self.builder.rewind(mark)
        results = super().loop(old)
        if old.op is self.marker and results[0].producer is not None:
            del results[0].producer.attributes["batches"]
        return results

    def batched(self, rows: Rows, varying: set[Value], count: ops.Index, width: int | None) -> Sequence[Value]:
        batcher = _RowBatcher(self, rows, lanes_for(rows.loop.body.block, varying, width or count), varying)
        if width is None:
            batcher.lanes.in_order = ops.iota(count)
            return batcher.stacked(batcher.lanes.in_order)
        # The last batch is filled up with the last row.
        batches = ops.settled((count + width - 1) // width)
        found = ops.map_rows(
            batches, lambda k: batcher.stacked(ops.minimum(k * width + ops.iota(width), count - 1)), None
        )
        return [ops.narrow(ops.reshape(x, [batches * width, *ops.shape(x)[2:]]), 0, 0, count) for x in found]


def expand_rows(program: Program, marker: Operation) -> Program:
    return _Expander(program.name, marker).program(program)
