"""Runs a program one operation at a time on NumPy. It is the reference for every other backend."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from to_static.ir import Block, Constant, Location, Operation, Program, Value
from to_static.ir.errors import at_location
from to_static.ir.primitives import control, indexing, lists

Slots = list[Any]
Instruction = Callable[[Slots], None]

_IN_PLACE: dict[Any, Callable[..., Any]] = {
    indexing.update: indexing.update_in_place,
    indexing.scatter: indexing.scatter_in_place,
    lists.list_set: lists.set_in_place,
    lists.list_truncate: lists.truncate_in_place,
}


def _references(arguments: list[Any]) -> int:
    return sys.getrefcount(arguments[0])


_ONE_OWNER = _references([[]])


def _is_unshared(arguments: list[Any]) -> bool:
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
        self._initial: Slots = []
        outputs = program.outputs if fetch is None else [self._find(name) for name in fetch]
        self._inputs = [self._slot(value) for value in program.inputs]
        self._run = self._compile_block(program.block, outputs, set(program.inputs))

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        slots = list(self._initial)
        for slot, value, argument in zip(self._inputs, self.program.inputs, arguments, strict=True):
            slots[slot] = argument if isinstance(argument, list) else np.asarray(argument, value.dtype)
        with np.errstate(all="ignore"):
            results = self._run(slots)
        del slots
        return tuple(_exported([results.pop(0)]) for _ in range(len(results)))

    def run(self, feed: Mapping[str, Any]) -> tuple[Any, ...]:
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
            self._slots[value] = len(self._initial)
            self._initial.append(value.data[()] if isinstance(value, Constant) else None)
        return self._slots[value]

    def _compile_block(self, block: Block, yields: Sequence[Value], owned: set[Value]) -> Callable[[Slots], Slots]:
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
        outputs, freed = (
            [self._slot(value) for value in yields],
            [self._slot(v) for v in yields if v in owned],
        )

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

    def _compile_operation(self, op: Operation, dying: set[Value], live: set[Value]) -> Instruction:
        operands = [self._slot(value) for value in op.operands]
        targets = [(k, self._slot(result)) for k, result in enumerate(op.results) if result in live]
        early, late = dying, set[Value]()
        if op.primitive in control.LOOPS:
            late = dying.intersection(op.regions[0].captures())
            early, compute = dying - late, self._compile_loop(op)
        elif op.regions:
            early, compute = set(), self._compile_branches(op, dying)
        else:
            compute = _located(self._step(op), op.location)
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
        blocks = [self._compile_block(region, region.yields, dying) for region in op.regions]
        return lambda arguments, slots: blocks[1 if arguments and not arguments[0] else 0](slots)

    def _compile_loop(self, op: Operation) -> Callable[[Slots, Slots], Slots]:
        body = op.regions[0]
        run_body = self._compile_block(body, body.yields, set(body.arguments))
        index, *carried = [self._slot(argument) for argument in body.arguments]
        carried.reverse()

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

    def _step(self, op: Operation) -> Callable[[Slots], Any]:
        """A function from an operation's operands to its results."""
        kernel = functools.partial(op.primitive.kernel, **op.attributes)
        in_place, multiple = _IN_PLACE.get(op.primitive), op.primitive.multiple

        def run(arguments: Slots) -> Any:
            if in_place is not None and _is_unshared(arguments):
                return [in_place(*arguments, **op.attributes)]
            return kernel(*arguments) if multiple else [kernel(*arguments)]

        return run


def _located(step: Callable[[Slots], Any], location: Location | None) -> Callable[[Slots, Slots], Any]:
    def run(arguments: Slots, slots: Slots) -> Any:
        try:
            return step(arguments)
        except BaseException as error:
            at_location(error, location)
            raise

    return run


def _exported(holder: list[Any]) -> Any:
    """A result that shares memory with nothing. Rank 0 gives a NumPy scalar."""
    if isinstance(holder[0], list):
        return [None if item is None else _exported([item]) for item in holder[0]]
    if not holder[0].ndim:
        return holder[0][()]
    return holder[0] if _is_unshared(holder) and holder[0].flags.c_contiguous else np.array(holder[0], order="C")
