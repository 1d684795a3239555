"""Removes the branch by which a sum of floats that starts as Python's integer 0 takes its first term.

Until then a tag says that it is the integer, and the place for the float holds zero. So both sides give the same.
"""

from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.core import Constant, Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.primitives import control
from to_static.ir.primitives import elementwise as each
from to_static.ir.structured import If
from to_static.ir.text.dump import dumped


def _paths(value: Value) -> tuple[object, list[Value]]:
    """What decides where a value comes from, and the places."""
    if (op := value.producer) is not None and op.primitive is each.where:
        return op.operands[0], op.operands[1:]
    if op is not None and not op.regions:
        return None, []
    decider = value.block if op is None else If(op).condition if op.primitive is control.if_ else op
    return decider, list(data_sources(value))


def _is_while_untagged(tag: Value, total: Value, start: Value, assumed: set[tuple[Value, Value]]) -> bool:
    """Whether `total` equals the constant `start` whenever the tag is below 1."""
    if (tag, total) in assumed or (isinstance(tag, Constant) and tag.data >= 1):
        return True
    if isinstance(total, Constant) and isinstance(start, Constant):
        return total.data.tobytes() == start.data.tobytes()
    assumed.add((tag, total))
    (decider, tags), (other, totals) = _paths(tag), _paths(total)
    pairs = zip(tags, totals, strict=True) if decider is other and tags and totals else None
    return pairs is not None and all(_is_while_untagged(*pair, start, assumed) for pair in pairs)


def _sides_agree(op: Operation) -> bool:
    if op.primitive is not control.if_ or not (test := If(op).condition.made_by(each.lt)):
        return False
    if not isinstance(test[1], Constant) or test[1].dtype.kind != "i" or test[1].data != 1:
        return False
    match [region.ops for region in op.regions]:
        case [[first], [later]] if first.primitive is later.primitive and first.primitive in (each.add, each.sub):
            differing = [(a, b) for a, b in zip(first.operands, later.operands) if a is not b]
            are_results = [region.yields for region in op.regions] == [first.results, later.results]
            if are_results and len(differing) == 1 and isinstance(start := differing[0][0], Constant):
                return start.type == differing[0][1].type and _is_while_untagged(test[0], differing[0][1], start, set())
    return False


@dumped
def without_first_terms(program: Program) -> Program:
    """Works in place."""
    for op in (branches := list(filter(_sides_agree, program.block.walk()))):
        (later,) = If(op).orelse.ops
        op.primitive, op.operands, op.regions = later.primitive, later.operands, []
    return remove_dead_code(program) if branches else program
