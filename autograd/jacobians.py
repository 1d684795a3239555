"""Tangents and whole Jacobians of what has just been added to the current block."""

from collections.abc import Callable, Sequence
from typing import Literal

from to_static.autograd.forward.push import mark_tangents
from to_static.autograd.reverse.expand import mark_gradient
from to_static.autograd.reverse.residuals import insert
from to_static.autograd.reverse.transposition import is_linear, units_at
from to_static.ir import Block, Operation, Value, bind, ops
from to_static.ir.passes import Replay
from to_static.ir.passes.rows import MOST_LANES
from to_static.ir.primitives import control, effects, linalg

Mode = Literal["forward", "reverse"]
# A row costs about as much as this many columns, since its pass must first be recorded.
_COLUMNS_PER_ROW = 2
# So few columns or rows are cheap enough, whatever the run finds the other count to be.
_FEW = 8


def _count(values: Sequence[Value]) -> ops.Index:
    return ops.settled(sum(map(ops.size, values)))


def _split(stack: Value, values: Sequence[Value]) -> list[Value]:
    """Along the first axis, which has an entry for each element of the values."""
    parts = ops.split(stack, list(map(ops.size, values)), 0)
    return [ops.reshape(part, [*ops.shape(x), *ops.shape(stack)[1:]]) for part, x in zip(parts, values)]


def _suits_only_reverse(op: Operation) -> bool:
    if op.primitive is not control.custom_gradient or "forward" in op.attributes:
        return op.primitive in (linalg.full_svd, linalg.full_qr)
    backward = op.attributes["backward"]
    return not is_linear(backward.block, backward.inputs[: len(op.results)])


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
        operations, is_repeatable = self.block.ops[self.first :], self._is_repeatable()
        is_forward = self._is_forward(outputs, mode)
        if isinstance(is_forward, Value) and is_repeatable:

            def by_rows() -> list[Value]:
                return _by_rows(*self._again(operations, outputs, lambda x, _: ops.identity(x)))

            def either() -> list[Value]:
                return ops.cond(is_forward, lambda: self._by_batches(operations, outputs), by_rows)

            blocks = insert(self.block, len(self.block.ops), either)
        elif is_forward is False:
            blocks = _by_rows(outputs, self.starts)
        elif is_repeatable and ops.settled(_count(self.values) <= MOST_LANES) is not True:
            blocks = insert(self.block, len(self.block.ops), lambda: self._by_batches(operations, outputs))
        else:
            blocks = self._at_once(outputs)
        rest = iter(blocks)
        return [[ops.reshape(next(rest), [*ops.shape(y), *ops.shape(x)]) for x in self.values] for y in outputs]

    def _is_repeatable(self) -> bool:
        return not any(
            x.primitive is control.call or (x.primitive.writes and x.results) for x in self._all_operations()
        )

    def _is_forward(self, outputs: Sequence[Value], mode: Mode | None) -> ops.Condition:
        # Only a real number is a single direction.
        if any(x.dtype.kind == "c" for x in (*outputs, *self.starts)):
            return any(y.dtype.kind == "c" for y in outputs)
        if mode is not None:
            return mode == "forward"
        if any(map(_suits_only_reverse, self._all_operations())):
            return False
        columns, rows = _count(self.values), _count(outputs)
        if (
            isinstance(columns, int) != isinstance(rows, int)
            and ops.settled(ops.smaller(columns, rows) <= _FEW) is True
        ):
            return isinstance(columns, int)
        is_square = [x.sizes for x in self.values] == [y.sizes for y in outputs]
        return is_square or ops.settled(columns <= _COLUMNS_PER_ROW * rows)

    def _at_once(self, outputs: Sequence[Value]) -> list[Value]:
        if _count(self.values) == 1:
            tangents = self.tangents(outputs, lambda: units_at(self.values, ops.as_value(0)))
            return _from_columns([ops.expand_dims(t, [0]) for t in tangents], self.values)
        lane: list[Value] = []

        def seeds() -> list[Value]:
            lane.extend([count := ops.as_value(_count(self.values)), bind(control.lane, count)])
            return units_at(self.values, lane[1])

        tangents = self.tangents(outputs, seeds)
        return _from_columns(bind(control.collect, *lane, *tangents), self.values)

    def _by_batches(self, operations: Sequence[Operation], outputs: Sequence[Value]) -> list[Value]:
        """This repeats the function for each batch of columns, which bounds the memory and gives threads work."""
        sizes = list(map(ops.shape, outputs))

        def column(index: Value) -> list[Value]:
            seeds = units_at(self.values, index)
            found = mark_tangents(*self._again(operations, outputs, lambda x, k: bind(control.dual, x, seeds[k])))
            return list(map(ops.reshape, found, sizes))

        return _from_columns(ops.map_rows(_count(self.values), column), self.values)

    def _again(
        self, operations: Sequence[Operation], outputs: Sequence[Value], start: Callable[[Value, int], Value]
    ) -> tuple[list[Value], list[Value]]:
        """A copy of the operations, with other starts. Gives its outputs and its starts."""
        replay, numbers = Repeater(ops.active_builder()), {x.producer: k for k, x in enumerate(self.starts)}
        for op in operations:
            if op in numbers:
                replay.mapping[op.results[0]] = start(replay[op.operands[0]], numbers[op])
            else:
                replay.step(op)
        return [replay[y] for y in outputs], [replay[x] for x in self.starts]


def _from_columns(stacks: Sequence[Value], values: Sequence[Value]) -> list[Value]:
    """The blocks, output by output."""
    pairs = (pair for stack in stacks for pair in zip(_split(stack, values), values))
    return [ops.transpose(block, [*range(x.ndim, block.ndim), *range(x.ndim)]) for block, x in pairs]


def _by_rows(outputs: Sequence[Value], starts: Sequence[Value]) -> list[Value]:
    def row(index: Value) -> list[Value]:
        return mark_gradient(outputs, units_at(outputs, index), starts, follows_arrays=True)

    count = _count(outputs)
    stacks = [ops.expand_dims(x, [0]) for x in row(ops.as_value(0))] if count == 1 else ops.map_rows(count, row)
    return [block for blocks in zip(*(_split(stack, outputs) for stack in stacks)) for block in blocks]
