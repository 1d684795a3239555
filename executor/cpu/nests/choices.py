"""Decides what is worth doing with one loop."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.executor.cpu.nests import plans, threads
from to_static.executor.cpu.nests.plans import Split
from to_static.executor.cpu.nests.work import Estimator, Work
from to_static.ir import Kind, Loop, Operation, Value
from to_static.ir.analysis.accesses import blocks_within
from to_static.ir.analysis.trips import Trips, is_store, makes_every_trip, within
from to_static.ir.passes.lanes import elements
from to_static.ir.passes.widening import LEAST_TRIPS, Widening
from to_static.ir.primitives import effects
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.primitives.shapes import LARGEST_SIZE

# What a loop of unknown length is taken to be. `prange` is the user's word that there is work to share.
_ASSUMED, _ASSUMED_IF_ASKED = 16, 256
# A longer body would take too long to compile twice. Larger arrays are shared among the threads by themselves.
_MOST_OPERATIONS, _LARGEST_ARRAY = 1500, 1 << 20
# The head of a split body must be this many times its tail. What it keeps for the tail is bounded in bytes.
_LEAST_HEAD_SHARE, MOST_KEPT = 4, 1 << 20


class Nest:
    """What is worth doing with one loop."""

    def __init__(self, loop: Loop, indices: set[Value], loose: set[Value], may_share: bool) -> None:
        self.loop, self.trips, self.is_asked_for = loop, Trips(loop), plans.is_asked_for(loop)
        blocks = blocks_within(loop.body.block)
        estimator = Estimator(blocks, indices, _ASSUMED_IF_ASKED if self.is_asked_for else _ASSUMED)
        self.work = estimator.of(loop.body.block.ops)
        may_share = may_share and self._may_pay(self.work)
        self.plan = plans.independent(self.trips, loose)
        is_native = not any(map(plans.calls_python, self.trips.operations))
        self.widening = widening if self.plan and is_native and (widening := Widening(self.plan)).applies() else None
        if self.widening is not None:
            self.work = Work({sizes: -(-factor // 4) for sizes, factor in self.work.items()})
        self.is_shared = may_share and self.plan is not None and self._may_pay(self.work)
        self.split = self._split(estimator) if may_share and self.plan is None else None

    def _may_pay(self, work: Work) -> bool:
        most = bounds_of(self.loop.limit)[1]
        if set(work) <= {()} and most * work[()] < threads.LEAST_WORK:
            return False
        made = (
            op for op in self.trips.operations if not op.regions and op.primitive.kind not in (Kind.VIEW, Kind.WRITE)
        )
        largest = max((elements(x) for op in made if op.primitive is not effects.load for x in op.results), default=1)
        return self.is_asked_for or (most >= LEAST_TRIPS and largest <= _LARGEST_ARRAY)

    def _split(self, estimator: Estimator) -> Split | None:
        if (split := plans.split(self.trips)) is None:
            return None
        head, tail = estimator.of(split.head), estimator.of(split.tail)
        if head.total() < _LEAST_HEAD_SHARE * (tail.total() + sum(map(elements, split.crossing))):
            return None
        if self._may_outrun_an_error(split):
            return None
        self.work = head
        return split if self._may_pay(head) and 2 * bytes_of(split.crossing) <= MOST_KEPT else None

    def _may_outrun_an_error(self, split: Split) -> bool:
        """Whether a head that Python never reaches could go on for ever. A `prange` vouches for other trips."""
        order = self.loop.body.block.ops
        endless = [order.index(op) for op in split.head if any(map(_may_be_endless, within([op])))]
        raising = [order.index(op) for op in split.tail if any(x.primitive.may_raise for x in within([op]))]
        return bool(endless and raising) and (not self.is_asked_for or min(raising) < max(endless))

    def must_put_back(self, array: Value) -> bool:
        """An array of the program's own is gone with an exception, and one only written gets the same writes again.

        That does not hold if trips may collide, since a tile may then have acted on a value that was not yet there.
        """
        accesses = self.trips.arrays[array]
        raising = (op for op in self.trips.operations if effects.only_raises(op))
        if (self.plan is not None and self.plan.watched) or any(accesses.versions & {*op.operands} for op in raising):
            return True
        return not all(x.writes and x.op.attributes.get("mode") == "set" and not is_store(x.op) for x in accesses.found)

    def is_changed(self) -> bool:
        return self.is_shared or self.widening is not None or self.split is not None


def _may_be_endless(op: Operation) -> bool:
    """No array is as long as a count that only the data bounds."""
    return op.primitive.is_loop and bounds_of(Loop(op).limit)[1] > LARGEST_SIZE


def bytes_of(values: Sequence[Value]) -> int:
    return max(sum(elements(x) * x.dtype.itemsize for x in values), 1)


def may_fail_in(operations: Sequence[Operation]) -> bool:
    return any(op.primitive is effects.check or plans.calls_python(op) for op in operations)


def is_candidate(op: Operation) -> bool:
    is_taken = op.attributes.keys() & {"in_chunks", "independent"}
    if is_taken or not makes_every_trip(op):
        return False
    is_long = bounds_of(Loop(op).limit)[1] >= (2 if "parallel" in op.attributes else LEAST_TRIPS)
    return is_long and sum(1 for _ in op.regions[0].walk()) <= _MOST_OPERATIONS
