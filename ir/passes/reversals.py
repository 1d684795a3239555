"""Reads a reversed slice from the same slice in order, if that is read too. A gradient then saves only one of them."""

from to_static.ir.analysis.facts import Facts
from to_static.ir.analysis.inequalities import Affine
from to_static.ir.core import Constant, Operation, Program
from to_static.ir.primitives import indexing
from to_static.ir.text.dump import dumped


def _is_slice(op: Operation, step: int) -> bool:
    is_slice = op.primitive is indexing.read and op.attributes["spec"] == "s"
    return is_slice and isinstance(given := op.operands[3], Constant) and given.data == step


def _mirrors(forward: Operation, backward: Operation) -> bool:
    facts = Facts()
    (start, length), (end, other) = (map(facts.form, op.operands[1:3]) for op in (forward, backward))
    return forward.operands[0] is backward.operands[0] and (start, length, length - 1) == (Affine(), other, end)


@dumped
def with_shared_reversals(program: Program) -> Program:
    """Works in place. It takes slices from the start of a vector, whose last index is the same in both."""
    for op in program.block.walk():
        for earlier in op.block.ops[: op.block.ops.index(op)] if _is_slice(op, -1) and op.block.owner else ():
            if _is_slice(earlier, 1) and _mirrors(earlier, op):
                op.operands[0] = earlier.results[0]
    return program
