"""Finds the reads of a loop that the backward pass can repeat on the array as it was before the loop, or after it."""

from to_static.ir import Loop, Operation, Value
from to_static.ir.analysis.accesses import Access, Accesses, blocks_within, never_meet
from to_static.ir.analysis.dataflow import enclosing
from to_static.ir.analysis.facts import Facts

_MOST_PROOFS = 600


class LastingReads:
    """Within one outermost loop."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.proofs = loop, 0
        self.order = {op: position for position, op in enumerate(loop.body.block.walk())}
        found = ((x, Accesses.of_variable(loop, x)) for x in loop.carried)
        self.arrays = [(variable, accesses) for variable, accesses in found if accesses is not None]

    def source_of(self, op: Operation) -> Value | None:
        read, array = Access(op, False), op.operands[0]
        for variable, accesses in self.arrays:
            if array in accesses.versions and variable.final.type == array.type:
                writes = [access for access in accesses.found if access.writes]
                if all(self._misses(read, write) for write in writes):
                    return variable.final
                # Keeping the first version takes a copy of all of it, which single elements do not repay.
                if op.results[0].ndim and variable.initial.type == array.type:
                    return variable.initial if all(self._misses(write, read) for write in writes) else None
        return None

    def _misses(self, earlier: Access, later: Access) -> bool:
        """Whether no run of `later` touches what a run of `earlier` before it did."""
        around = [op for op in enclosing(earlier.op) if op.primitive.is_loop and op in enclosing(later.op)]
        loops = list(map(Loop, around[around.index(self.loop.op) :]))
        self.proofs += len(loops)
        if not (earlier.is_keyed and later.is_keyed) or self.proofs > _MOST_PROOFS:
            return False
        if self.order[later.op] > self.order[earlier.op]:
            facts = Facts()
            for access in (earlier, later):
                facts.enter(access.op.block)
            if not facts.keeps_apart(facts.element(earlier.key), facts.element(later.key)):
                return False
        return all(never_meet(earlier, later, loop, blocks_within(loop.body.block)) for loop in loops)
