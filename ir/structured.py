"""Branches, loops and composites, seen by the names of their parts. Only this module knows where those lie.

    if      operands (condition)               two regions, which yield the results
    loop    operands (limit, condition, *initial)    results (trips, *final)
    body    arguments (index, *carried)              yields (goes_on, *updated)

A view shows the operation as it was when the view was made.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from to_static.ir.core import Block, Kind, Operation, Value


class If:
    def __init__(self, op: Operation, operands: Sequence[Value] | None = None) -> None:
        self.op, self.results = op, op.results
        (self.condition,) = operands or op.operands
        self.then, self.orelse = self.branches = op.regions


class Composite:
    """A named group of operations, such as `softmax`."""

    def __init__(self, op: Operation) -> None:
        self.name: str = op.attributes["name"]
        (self.body,) = op.regions


def alternatives(op: Operation, result: Value) -> list[Value]:
    """What each region of an `if` or a composite gives for one result."""
    position = op.results.index(result)
    return [region.yields[position] for region in op.regions]


class Body:
    """A loop's block, which is built before its loop is."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.index, *self.carried = block.arguments

    @property
    def goes_on(self) -> Value:
        return self.block.yields[0]

    @property
    def updated(self) -> list[Value]:
        return self.block.yields[1:]

    def close(self, goes_on: Value, updated: Sequence[Value]) -> None:
        self.block.yields = [goes_on, *updated]


class Carried(NamedTuple):
    """One variable of a loop: before it, at the start of a trip, at the end of a trip, and after it."""

    initial: Value
    argument: Value
    updated: Value
    final: Value


class Loop:
    """A `for` or a `while`. `operands` stand in for the operation's own, as they do in a replay."""

    def __init__(self, op: Operation, operands: Sequence[Value] | None = None) -> None:
        self.op, self.body = op, Body(*op.regions)
        self.limit, self.condition, *self.initial = operands or op.operands
        self.trips, *self.final = op.results
        # The limit of a `while` is never reached.
        self.count = self.limit if op.primitive.kind is Kind.FOR else None

    @property
    def carried(self) -> list[Carried]:
        return list(map(Carried, self.initial, self.body.carried, self.body.updated, self.final))

    def carrying(self, value: Value) -> Carried | None:
        """The variable of which `value` is the argument or the final value. None for the index and the trips."""
        block = self.body.block
        if not (k := (block.arguments if value.producer is None else self.op.results).index(value)):
            return None
        return Carried(self.initial[k - 1], block.arguments[k], block.yields[k], self.final[k - 1])

    def carry(self, initial: Value) -> Value:
        """Start one more variable, and give its argument. The caller adds its yield and its result."""
        self.op.operands.append(initial)
        return self.body.block.add_argument(initial.type)

    def keep(self, arguments: Container[Value]) -> None:
        """Drop every other variable."""
        kept = [variable for variable in self.carried if variable.argument in arguments]
        self.op.operands = [self.limit, self.condition, *(variable.initial for variable in kept)]
        self.op.results = [self.trips, *(variable.final for variable in kept)]
        self.body.block.arguments = [self.body.index, *(variable.argument for variable in kept)]
        self.body.close(self.body.goes_on, [variable.updated for variable in kept])
