"""Runs a program one operation at a time on NumPy. It is the reference for every other backend."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from to_static.ir import Block, Body, Composite, Constant, If, Location, Loop, Operation, Program, Value, at_location
from to_static.ir.primitives import control

# Arrays, scalars and lists of them, in whatever form the backend holds those.
Slots = list[Any]
Results = tuple[Any, ...]
Executable = Callable[..., Results]
Step = Callable[[Slots], Slots]


def _references(arguments: Slots) -> int:
    return sys.getrefcount(arguments[0])


_ONE_OWNER = _references([[]])


def _is_unshared(arguments: Slots) -> bool:
    """Whether only `arguments` can reach its first item. A view counts as a reference to its base."""
    if _references(arguments) != _ONE_OWNER:
        return False
    first = arguments[0]
    return isinstance(first, list) or (isinstance(first, np.ndarray) and first.base is None and first.flags.writeable)


class Interpreter:
    """`fetch` names the values to return, in place of the program's outputs."""

    def __init__(self, program: Program, fetch: Sequence[str] | None = None) -> None:
        self.program = program
        self._slots: dict[Value, int] = {}
        self.initial: Slots = []
        outputs = program.outputs if fetch is None else [self._find(name) for name in fetch]
        self.input_slots = [self._slot(value) for value in program.inputs]
        self.run_slots = self._compile_block(program.block, outputs, set(program.inputs))

    def __call__(self, *arguments: object) -> Results:
        slots = list(self.initial)
        for slot, value, argument in zip(self.input_slots, self.program.inputs, arguments, strict=True):
            slots[slot] = argument if isinstance(argument, list) else np.asarray(argument, value.dtype)
        with np.errstate(all="ignore"):
            results = self.run_slots(slots)
        del slots
        return tuple(_exported([results.pop(0)]) for _ in range(len(results)))

    def run(self, feed: Mapping[str, object]) -> Results:
        """Call with inputs given by name."""
        names = [value.name or "" for value in self.program.inputs]
        if set(names) != set(feed):
            raise ValueError(f"the program takes {sorted(names)}, but was fed {sorted(feed)}")
        return self(*(feed[name] for name in names))

    def _find(self, name: str) -> Value:
        block = self.program.block
        for value in reversed([*block.arguments, *(result for op in block.ops for result in op.results)]):
            if value.name == name:
                return value
        raise ValueError(f"the program has no value named {name!r}")

    def _slot(self, value: Value) -> int:
        if value not in self._slots:
            self._slots[value] = len(self.initial)
            self.initial.append(value.data[()] if isinstance(value, Constant) else None)
        return self._slots[value]

    def _compile_block(self, block: Block, yields: Sequence[Value], owned: set[Value]) -> Step:
        """`owned` is the values from outside that this block must free."""
        owned = owned | {result for op in block.ops for result in op.results}
        live, instructions = set(yields), []
        for op in reversed(block.ops):
            inputs = op.inputs()
            dying = {value for value in inputs if value in owned and value not in live}
            instructions.append(self._compile_operation(op, dying, live))
            live.update(inputs)
        instructions.reverse()
        unused = [self._slot(value) for value in owned - live]
        outputs = [self._slot(value) for value in yields]
        freed = [self._slot(value) for value in yields if value in owned]

        def run(slots: Slots) -> Slots:
            for slot in unused:
                slots[slot] = None
            for instruction in instructions:
                instruction(slots)
            results = [slots[slot] for slot in outputs]
            for slot in freed:
                slots[slot] = None
            return results

        return run

    def _compile_operation(self, op: Operation, dying: set[Value], live: set[Value]) -> Callable[[Slots], None]:
        operands = [self._slot(value) for value in op.operands]
        targets = [(k, self._slot(result)) for k, result in enumerate(op.results) if result in live]
        early, late = dying, set[Value]()
        if op.primitive.is_loop:
            late = dying.intersection((body := Loop(op).body).block.captures())
            early, compute = dying - late, self._compile_loop(body)
        elif op.regions:
            early, compute = set(), self._compile_branches(op, dying)
        else:
            compute = _located(self.step_of(op), op.location)
        freed_early, freed_late = [self._slot(v) for v in early], [self._slot(v) for v in late]

        def run(slots: Slots) -> None:
            arguments = [slots[slot] for slot in operands]
            for slot in freed_early:
                slots[slot] = None
            results = compute(arguments, slots)
            for position, slot in targets:
                slots[slot] = results[position]
            for slot in freed_late:
                slots[slot] = None

        return run

    def _compile_branches(self, op: Operation, dying: set[Value]) -> Callable[[Slots, Slots], Slots]:
        blocks = {region: self._compile_block(region, region.yields, dying) for region in op.regions}
        if op.primitive is not control.if_:
            whole = blocks[Composite(op).body]
            return lambda _, slots: whole(slots)
        then, orelse = blocks[If(op).then], blocks[If(op).orelse]
        return lambda condition, slots: (then if condition[0] else orelse)(slots)

    def _compile_loop(self, body: Body) -> Callable[[Slots, Slots], Slots]:
        """The state has the layout of the loop's operands, then of its body's yields, and at last of its results."""
        run_body = self._compile_block(body.block, body.block.yields, set(body.block.arguments))
        index, carried = self._slot(body.index), [self._slot(argument) for argument in reversed(body.carried)]

        def run(state: Slots, slots: Slots) -> Slots:
            count, trips = int(state.pop(0)), 0
            while trips < count and state[0]:
                slots[index] = np.int64(trips)
                for slot in carried:
                    slots[slot] = state.pop()
                state, trips = run_body(slots), trips + 1
            state[0] = np.int64(trips)
            return state

        return run

    def step_of(self, op: Operation) -> Step:
        """A function from an operation's operands to its results."""
        kernel = functools.partial(op.primitive.kernel, **op.attributes)
        in_place, multiple = op.primitive.in_place, op.primitive.multiple

        def run(arguments: Slots) -> Slots:
            if in_place is not None and _is_unshared(arguments):
                return [in_place(*arguments, **op.attributes)]
            return kernel(*arguments) if multiple else [kernel(*arguments)]

        return run


def _located(step: Step, location: Location | None) -> Callable[[Slots, Slots], Slots]:
    def run(arguments: Slots, slots: Slots) -> Slots:
        try:
            return step(arguments)
        except BaseException as error:
            at_location(error, location)
            raise

    return run


def _exported(holder: Slots) -> object:
    """A result that shares memory with nothing. Rank 0 gives a NumPy scalar."""
    if isinstance(holder[0], list):
        return [None if item is None else _exported([item]) for item in holder[0]]
    if not holder[0].ndim:
        return holder[0][()]
    return holder[0] if _is_unshared(holder) and holder[0].flags.c_contiguous else np.array(holder[0], order="C")
