"""Tangents and whole Jacobians of what has just been added to the current block."""

from collections.abc import Callable, Sequence
from typing import Literal

from to_static.autograd.forward.push import mark_tangents
from to_static.autograd.reverse.expand import mark_gradient
from to_static.autograd.reverse.residuals import insert
from to_static.ir import Block, Operation, Value, bind, ops
from to_static.ir.passes import Replay
from to_static.ir.passes.rows import MOST_LANES
from to_static.ir.primitives import control, effects, linalg

Mode = Literal["forward", "reverse"]
# A row costs about as much as this many columns, since its pass must first be recorded.
_COLUMNS_PER_ROW = 2


def _units(values: Sequence[Value], index: Value) -> list[Value]:
    """Arrays like these, in which the element of this number, counting through them all, is 1 and the others 0."""
    units, offset = [], ops.as_value(0)
    for x in values:
        places = ops.reshape(ops.iota(ops.size(x)), ops.shape(x))
        units.append(ops.cast(ops.eq(places + offset, index), x.dtype))
        offset += ops.size(x)
    return units


def _count(values: Sequence[Value]) -> ops.Index:
    return ops.settled(sum(map(ops.size, values)))


def _split(stack: Value, values: Sequence[Value]) -> list[Value]:
    """Along the first axis, which has an entry for each element of the values."""
    parts = ops.split(stack, list(map(ops.size, values)), 0)
    return [ops.reshape(part, [*ops.shape(x), *ops.shape(stack)[1:]]) for part, x in zip(parts, values)]


class Repeater(Replay):
    """For operations that have run once already, with all their effects."""

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        return [] if effects.acts(op) and not op.results else super().operation(op, operands)


class Region:
    """The operations from here on, as a function of `starts`, which come to stand for `values` in them."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.block, self.values = ops.active_builder().block, values
        self.first = len(self.block.ops)
        self.starts: list[Value] = []

    def start(self, value: Value) -> Value:
        """For each of `values` in turn, or one that equals it."""
        self.starts.append(ops.identity(value))
        return self.starts[-1]

    def _all_operations(self) -> list[Operation]:
        (whole := Block()).ops = self.block.ops[self.first :]
        return list(whole.walk())

    def tangents(self, outputs: Sequence[Value], seeds: Callable[[], Sequence[Value]]) -> list[Value]:
        """`seeds` gives the tangents of the values. It is built ahead of the region, and this is called only once."""
        if not outputs or not self.starts:
            return list(map(ops.zeros_like, outputs))
        for start, seed in zip(self.starts, insert(self.block, self.first, seeds)):
            op = start.producer
            assert op is not None
            op.primitive, op.operands = control.dual, [*op.operands, seed]
        return mark_tangents(outputs, self.starts)

    def jacobian(self, outputs: Sequence[Value], mode: Mode | None) -> list[list[Value]]:
        """For each output, and each value: an array with the axes of the first, then those of the second."""
        if not outputs or not self.starts:
            return [[] for _ in outputs]
        # Only a real number is a single direction.
        if any(x.dtype.kind == "c" for x in (*outputs, *self.starts)):
            mode = "forward" if any(y.dtype.kind == "c" for y in outputs) else "reverse"
        if (mode or self._cheaper(outputs)) == "reverse":
            rows = self._rows(outputs)
            return [list(blocks) for blocks in zip(*(_split(stack, outputs) for stack in rows))]
        return [
            [
                ops.transpose(block, [*range(x.ndim, block.ndim), *range(x.ndim)])
                for block, x in zip(_split(stack, self.values), self.values)
            ]
            for stack in self._columns(outputs)
        ]

    def _cheaper(self, outputs: Sequence[Value]) -> Mode:
        for op in self._all_operations():
            is_reverse_only = op.primitive is control.custom_gradient and "forward" not in op.attributes
            is_large = is_reverse_only and sum(y.type.size or 2 for y in op.results) > 1
            if is_large or op.primitive in (linalg.full_svd, linalg.full_qr):
                return "reverse"
        columns, rows = _count(self.values), _count(outputs)
        if isinstance(columns, int) and isinstance(rows, int):
            return "forward" if columns <= _COLUMNS_PER_ROW * rows else "reverse"
        return "reverse" if isinstance(rows, int) else "forward"

    def _rows(self, outputs: Sequence[Value]) -> list[Value]:
        def row(index: Value) -> list[Value]:
            return mark_gradient(outputs, _units(outputs, index), self.starts, follows_arrays=True)

        count = _count(outputs)
        return [ops.expand_dims(x, [0]) for x in row(ops.as_value(0))] if count == 1 else ops.map_rows(count, row)

    def _columns(self, outputs: Sequence[Value]) -> list[Value]:
        """Many are found a batch at a time, which repeats the function but bounds the memory."""
        count, operations = _count(self.values), self.block.ops[self.first :]
        acts = any(
            op.primitive is control.call or (op.primitive.writes and op.results) for op in self._all_operations()
        )
        if count == 1:
            return [
                ops.expand_dims(t, [0]) for t in self.tangents(outputs, lambda: _units(self.values, ops.as_value(0)))
            ]
        if acts or (isinstance(count, int) and count <= MOST_LANES):
            lane: list[Value] = []

            def seeds() -> list[Value]:
                lane.extend([total := ops.as_value(_count(self.values)), bind(control.lane, total)])
                return _units(self.values, lane[1])

            tangents = self.tangents(outputs, seeds)
            return bind(control.collect, *lane, *tangents)

        def column(index: Value) -> list[Value]:
            replay, seeds = Repeater(ops.active_builder()), dict(zip(self.starts, _units(self.values, index)))
            for op in operations:
                if op.results and op.results[0] in seeds:
                    replay.mapping[op.results[0]] = bind(control.dual, replay[op.operands[0]], seeds[op.results[0]])
                else:
                    replay.step(op)
            found = mark_tangents([replay[y] for y in outputs], [replay[x] for x in self.starts])
            return list(map(ops.reshape, found, sizes))

        sizes = list(map(ops.shape, outputs))
        return insert(self.block, len(self.block.ops), lambda: ops.map_rows(count, column))
