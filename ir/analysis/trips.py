"""What ties the trips of a loop to each other."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

from to_static.ir import ops
from to_static.ir.analysis.accesses import Accesses
from to_static.ir.analysis.folds import Fold, folds_of
from to_static.ir.core import Kind, Operation, Value
from to_static.ir.primitives import control, effects
from to_static.ir.structured import Loop
from to_static.ir.types import ListType, RefType, is_inexact


def runs_to_its_end(op: Operation) -> bool:
    return op.primitive is control.for_ and ops.settled(Loop(op).body.goes_on) is True


def makes_every_trip(op: Operation) -> bool:
    """Whether it is sure to start, too, so that its limit alone decides the number of trips."""
    return runs_to_its_end(op) and ops.settled(Loop(op).condition) is True


def within(operations: Iterable[Operation]) -> list[Operation]:
    """These, and all in their regions."""
    return [inner for op in operations for inner in (op, *(x for region in op.regions for x in region.walk()))]


def is_store(op: Operation) -> bool:
    return bool(op.primitive.writes) and op.primitive.kind is not Kind.CALL and _is_of_reference(op)


def _is_of_reference(op: Operation) -> bool:
    return bool(op.operands) and isinstance(op.operands[0].type, RefType)


def is_ordered(op: Operation) -> bool:
    """Whether it does something, other than to raise or to touch an array, that shows the order of the trips."""
    if op.primitive.is_pure or effects.only_raises(op):
        return False
    return op.primitive.kind is Kind.CALL or not _is_of_reference(op)


@dataclass
class Plan:
    """For trips that are independent, apart from their folds."""

    loop: Loop
    arrays: dict[Value, Accesses] = field(default_factory=dict)
    folds: list[Fold] = field(default_factory=list)
    # The arrays for which only the run can tell.
    watched: list[Value] = field(default_factory=list)


class Trips:
    """For a loop that runs to its end. Each variable goes by its argument, and written memory by its reference."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.operations = list(loop.body.block.walk())
        self.references = list(dict.fromkeys(op.operands[0] for op in self.operations if is_store(op)))
        self._apart: dict[Value, bool] = {}

    @functools.cached_property
    def arrays(self) -> dict[Value, Accesses]:
        """Those that can be written in place."""
        variables = {x.argument: Accesses.of_variable(self.loop, x) for x in self.loop.carried}
        found = {argument: accesses for argument, accesses in variables.items() if accesses is not None}
        return found | {ref: Accesses.of_reference(self.loop, ref) for ref in self.references}

    @functools.cached_property
    def folds(self) -> dict[Value, Fold]:
        return folds_of(self.loop)

    def is_apart(self, array: Value) -> bool:
        """Whether it is an array of which no trip touches what another writes."""
        if array not in self._apart:
            self._apart[array] = array in self.arrays and self.arrays[array].are_apart(self.loop)
        return self._apart[array]


def can_undo_apart(loop: Loop) -> bool:
    """Whether it is a `prange` of which each trip computes the same alone, but for what its sums had gathered."""
    if "parallel" not in loop.op.attributes or not runs_to_its_end(loop.op):
        return False
    trips = Trips(loop)
    if any(is_ordered(op) or op.primitive.kind is Kind.MARKER for op in trips.operations):
        return False
    if any(isinstance(x.type, ListType) for x in loop.op.inputs()):
        return False
    # Only the last trip's value of a float has a gradient, which would tie the backward trips to their order.
    plain = {x for x, fold in trips.folds.items() if fold.is_sum or (not is_inexact(x.dtype) and fold.contest is None)}
    return all(x in plain or trips.is_apart(x) for x in loop.body.carried)
