"""Finds what a loop reads of an array and then never overwrites. The backward pass can read it from the final array."""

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
        found = ((x.final, Accesses.of_variable(loop, x)) for x in loop.carried)
        self.arrays = [(final, accesses) for final, accesses in found if accesses is not None]

    def source_of(self, read: Operation) -> Value | None:
        for final, accesses in self.arrays:
            if read.operands[0] in accesses.versions and final.type == read.operands[0].type:
                writes = (access for access in accesses.found if access.writes)
                return final if all(self._is_spared(Access(read, False), write) for write in writes) else None
        return None

    def _is_spared(self, read: Access, write: Access) -> bool:
        """By every run of the write that comes after a run of the read."""
        around = [op for op in enclosing(read.op) if op.primitive.is_loop and op in enclosing(write.op)]
        loops = list(map(Loop, around[around.index(self.loop.op) :]))
        self.proofs += len(loops)
        if not write.is_keyed or self.proofs > _MOST_PROOFS:
            return False
        if self.order[write.op] > self.order[read.op]:
            facts = Facts()
            for access in (read, write):
                facts.enter(access.op.block)
            if not facts.keeps_apart(facts.element(read.key), facts.element(write.key)):
                return False
        return all(never_meet(read, write, loop, blocks_within(loop.body.block)) for loop in loops)
