"""Turns a function that calls itself into a loop with stacks, so that no gradient, backend or file needs to know calls.

The function's block is cut at each *stop*: its entry, the point after a call, and the joins and loop heads of whatever
holds a call. A trip runs, in order, the stretches from each stop that `counter` names to the next. What is live at a
stop lies in registers, which stops share by type. What a caller needs after a call waits on the stack of its type.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from to_static.ir import ops
from to_static.ir.core import Block, Constant, Operation, Value
from to_static.ir.errors import ConversionError
from to_static.ir.passes.dead_code import find_live, prune
from to_static.ir.primitives import control
from to_static.ir.structured import If, Loop
from to_static.ir.types import INT64, ArrayType, ListType

# A type, and which of the registers of that type.
Register = tuple[ArrayType, int]
# The function's entry, the head of a loop's body, or the point after an operation.
Stop = Block | Operation
Renaming = dict[Value, Value]

_INDEX = ArrayType(INT64)
_FINISHED = 0


def called(
    function: Block, arguments: Sequence[Value], results: Sequence[ArrayType], stack_of: Callable[[ArrayType], Value]
) -> tuple[list[Value], dict[ArrayType, Value]]:
    """The results of a call from outside, at the insertion point. The function's operations are moved there.

    `stack_of` gives a list, with any contents, for each type of element. The lists are given back for another call.
    """
    needed = [op for op in function.walk() if op.primitive.is_needed or op.attributes.get("may_spin")]
    blocks = {function, *(region for op in function.walk() for region in op.regions)}
    prune(function, *find_live(needed, function.yields, blocks))
    return _Machine(function, results, blocks).run(arguments, stack_of)


def _registers(types: Iterable[ArrayType]) -> list[Register]:
    counts: collections.Counter[ArrayType] = collections.Counter()
    registers = []
    for type in types:
        registers.append((type, counts[type]))
        counts[type] += 1
    return registers


def _element(type: ArrayType) -> ArrayType:
    return ArrayType(type.dtype, type.shape)


@dataclass
class _State:
    counter: Value
    registers: dict[Register, Value]
    stacks: dict[ArrayType, Value]
    heights: dict[ArrayType, Value]

    def flat(self) -> list[Value]:
        return [self.counter, *self.registers.values(), *self.stacks.values(), *self.heights.values()]

    def holding(self, values: Sequence[Value]) -> "_State":
        rest = iter(values)
        return _State(next(rest), *({key: next(rest) for key in part} for part in list(vars(self).values())[1:]))

    def push(self, value: Value, type: ArrayType) -> None:
        """A list goes element by element, with its length on top."""
        stack, height = self.stacks[element := _element(type)], self.heights[element]
        if not isinstance(type, ListType):
            self.stacks[element], self.heights[element] = ops.list_set(stack, height, value), height + 1
            return
        length = ops.list_length(value)
        (stack,) = ops.repeat(length, [stack], lambda i, to: [ops.list_set(to, height + i, ops.list_get(value, i))])
        self.stacks[element], self.heights[element] = stack, height + length
        self.push(length, _INDEX)

    def push_all(self, frame: Sequence[tuple[Value, ArrayType]]) -> None:
        """On each stack the topmost is written first, which makes room for the others."""
        if any(isinstance(type, ListType) for _, type in frame):
            for value, type in frame:
                self.push(value, type)
            return
        for element in dict.fromkeys(_element(type) for _, type in frame):
            values, height = [value for value, type in frame if _element(type) == element], self.heights[element]
            for k in reversed(range(len(values))):
                self.stacks[element] = ops.list_set(self.stacks[element], height + k, values[k], k + 1 < len(values))
            self.heights[element] = height + len(values)

    def pop(self, type: ArrayType) -> Value:
        length = self.pop(_INDEX) if isinstance(type, ListType) else 1
        stack = self.stacks[element := _element(type)]
        height = self.heights[element] = self.heights[element] - length
        if not isinstance(type, ListType):
            return ops.list_get(stack, height)
        empty = ops.list_new(element)
        return ops.repeat(length, [empty], lambda i, to: [ops.list_set(to, i, ops.list_get(stack, height + i))])[0]


class _Machine:
    def __init__(self, function: Block, results: Sequence[ArrayType], blocks: set[Block]) -> None:
        self.function, self.results = function, results
        self.made = {x for block in blocks for x in (*block.arguments, *(r for op in block.ops for r in op.results))}
        self.calls = {op for op in function.walk() if op.attributes.get("callee") is function}
        self.holders = set(self.calls)
        for op in self.calls:
            while (owner := op.block.owner) is not None:
                self.holders.add(op := owner)
        # Operations are moved away as the loop is built, so their places are noted first.
        self.places = {
            op: (op.block, k + 1) for block in blocks for k, op in enumerate(block.ops) if op in self.holders
        }
        self.passed: dict[Stop, list[Value]] = {function: list(function.arguments)}
        self.waiting: dict[Operation, list[Value]] = {}
        self._find_stops(function, [])
        order = {op: k for k, op in enumerate(self._in_order(function))}
        self.numbers = {stop: k for k, stop in enumerate(sorted(self.passed, key=order.__getitem__), _FINISHED + 1)}

    def _in_order(self, block: Block) -> Iterable[Stop]:
        yield block
        for op in filter(self.holders.__contains__, block.ops):
            for region in op.regions:
                yield from self._in_order(region)
            yield op

    def _own(self, values: Iterable[Value]) -> dict[Value, None]:
        return dict.fromkeys(value for value in values if value in self.made)

    def _find_stops(self, block: Block, live_after: Iterable[Value]) -> None:
        live = self._own([*live_after, *block.yields])
        for op in reversed(block.ops):
            results = [result for result in op.results if live.pop(result, False) is None]
            if op in self.calls:
                self.passed[op], self.waiting[op] = list(op.results), list(live)
            elif op in self.holders:
                if op is not block.ops[-1]:
                    self.passed[op] = [*results, *live]
                if op.primitive.is_loop:
                    body = (loop := Loop(op)).body
                    throughout = [*live, *self._own([loop.limit, *body.block.captures()])]
                    self.passed[body.block] = list(dict.fromkeys([*body.block.arguments, *throughout]))
                    self._find_stops(body.block, [*throughout, body.index])
                else:
                    for region in op.regions:
                        self._find_stops(region, live)
            live.update(self._own(op.inputs()))

    def run(
        self, arguments: Sequence[Value], stack_of: Callable[[ArrayType], Value]
    ) -> tuple[list[Value], dict[ArrayType, Value]]:
        layouts = [self.results, *([value.type for value in values] for values in self.passed.values())]
        registers = dict.fromkeys(register for types in layouts for register in _registers(types))
        given = dict(zip(_registers(value.type for value in self.function.arguments), arguments))
        stacked = dict.fromkeys([_INDEX, *(_element(x.type) for values in self.waiting.values() for x in values)])
        first = _State(
            ops.as_value(self.numbers[self.function]),
            {
                register: given[register] if register in given else ops.placeholder(register[0])
                for register in registers
            },
            {type: stack_of(type) for type in stacked},
            {type: ops.as_value(0) for type in stacked},
        )
        first.push(ops.as_value(_FINISHED), _INDEX)
        types = [_INDEX, *(type for type, _ in registers), *(x.type for x in first.flat()[1 + len(registers) :])]
        body = ops.loop_body(None, types)
        with ops.active_builder().inside(body.block):
            values = body.carried
            for stop in self.numbers:
                values = self._stretch(stop, first.holding(values))
            body.close(ops.ne(values[0], _FINISHED), values)
        last = first.holding(ops.add_loop(None, True, first.flat(), body).final)
        return [last.registers[register] for register in _registers(self.results)], last.stacks

    def _stretch(self, stop: Stop, before: _State) -> list[Value]:
        def run() -> list[Value]:
            state, registers = before.holding(before.flat()), _registers(value.type for value in self.passed[stop])
            renamed = {value: state.registers[register] for value, register in zip(self.passed[stop], registers)}
            # A register that kept its old contents could not be overwritten in place.
            spent = (register for register in registers if register[0].shape or isinstance(register[0], ListType))
            state.registers |= {register: ops.placeholder(register[0]) for register in spent}
            if isinstance(stop, Block):
                return self._go_on(stop, 0, renamed, state)
            renamed |= {value: state.pop(value.type) for value in reversed(self.waiting.get(stop, []))}
            return self._go_on(*self.places[stop], renamed, state)

        return ops.cond(ops.eq(before.counter, self.numbers[stop]), run, before.flat)

    def _go_on(self, block: Block, start: int, renamed: Renaming, state: _State) -> list[Value]:
        """Move in the operations from `start` to the next stop on each path, and give the state there."""
        for op in block.ops[start:]:
            if op in self.holders:
                return self._enter(op, [renamed.get(value, value) for value in op.operands], renamed, state)
            self._rename(op, renamed)
            ops.active_builder().block.adopt([op])
        return self._leave(block, renamed, state)

    def _rename(self, op: Operation, renamed: Renaming) -> None:
        if op.primitive in (control.grad, control.tangent):
            first = op.attributes["outputs"] * (2 if op.primitive is control.grad else 1)
            if any(x in renamed or x not in self.made for x in op.operands[first:]):
                cause = "this gradient is taken inside a recursion, and would have to reach across its calls"
                raise ConversionError(cause, "Take the gradient around the outermost call.", op.location)
        op.operands = [renamed.get(value, value) for value in op.operands]
        for region in op.regions:
            region.yields = [renamed.get(value, value) for value in region.yields]
            for inner in region.ops:
                self._rename(inner, renamed)

    def _enter(self, op: Operation, operands: list[Value], renamed: Renaming, state: _State) -> list[Value]:
        if op in self.calls:
            return self._call(op, operands, renamed, state)
        if op.primitive.is_loop:
            loop = Loop(op, operands)
            return self._next_trip(Loop(op), ops.as_value(0), loop.condition, loop.initial, renamed, state)
        branch = If(op, operands)
        then, orelse = (functools.partial(self._go_on, block, 0, renamed, state) for block in branch.branches)
        return ops.cond(branch.condition, then, orelse)

    def _call(self, op: Operation, operands: list[Value], renamed: Renaming, state: _State) -> list[Value]:
        state = state.holding(state.flat())
        frame = [(renamed.get(value, value), value.type) for value in self.waiting[op]]
        state.push_all([*frame, (ops.as_value(self.numbers[op]), _INDEX)])
        return self._jump(self.function, dict(zip(self.function.arguments, operands)), state)

    def _leave(self, block: Block, renamed: Renaming, state: _State) -> list[Value]:
        yields = [renamed.get(value, value) for value in block.yields]
        if block.owner is None:
            state = state.holding(state.flat())
            state.registers |= zip(_registers(self.results), yields)
            state.counter = state.pop(_INDEX)
            return state.flat()
        if not block.owner.primitive.is_loop:
            return self._after(block.owner, yields, renamed, state)
        loop = Loop(block.owner)
        return self._next_trip(loop, renamed[loop.body.index] + 1, yields[0], yields[1:], renamed, state)

    def _next_trip(
        self, loop: Loop, index: Value, condition: Value, carried: Sequence[Value], renamed: Renaming, state: _State
    ) -> list[Value]:
        body, limit = loop.body.block, loop.limit
        return ops.cond(
            condition & (index < renamed.get(limit, limit)),
            lambda: self._jump(body, renamed | dict(zip(body.arguments, [index, *carried])), state),
            lambda: self._after(loop.op, [index, *carried], renamed, state),
        )

    def _after(self, op: Operation, results: Sequence[Value], renamed: Renaming, state: _State) -> list[Value]:
        renamed = renamed | dict(zip(op.results, results))
        return self._jump(op, renamed, state) if op in self.passed else self._leave(self.places[op][0], renamed, state)

    def _jump(self, stop: Stop, renamed: Renaming, state: _State) -> list[Value]:
        passed = self.passed[stop]
        filled = dict(zip(_registers(value.type for value in passed), (renamed.get(x, x) for x in passed)))
        return replace(state, counter=Constant(self.numbers[stop], INT64), registers=state.registers | filled).flat()
