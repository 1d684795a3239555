"""A caller's leaf that a static function changes under `no_grad`, and then uses, as when it clips its weights.

In the trace it is a new leaf. If the function's result is differentiated outside, the gradient must reach the old one.
"""

from to_static.ir import Block, Builder, Program, Value, building, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.ir.primitives import control
from to_static.tensor import sharing
from to_static.tensor.given import GivenTensors


def _scratch() -> Builder:
    (builder := Builder(Program(), keep_distinct=True)).checks_scope = False
    return builder


def _bridge(given: GivenTensors, source: str) -> Value:
    """The input under another name, at which the gradients that are taken inside can stop."""
    if source not in given.bridges:
        with building(builder := _scratch()):
            given.bridges[source] = ops.identity(next(x for x, own in given.differentiable if own == source))
        given.trace.program.block.adopt(builder.block.ops, 0)
    return given.bridges[source]


def pass_gradients_on(given: GivenTensors, result: Value) -> None:
    tensors, sources = given.traced, {source for _, source in given.differentiable}
    leaves = [x for x in tensors.leaf_values if x not in tensors.given_values and x not in given.bridged]
    if not leaves or not (reached := upstream([result])).isdisjoint(tensors.freed):
        return
    for leaf in filter(reached.__contains__, leaves):
        source, op = given.trace.heap.source_of(owner := tensors.leaf_values[leaf]), leaf.producer
        if source not in sources or op is None or not tensors.is_given_leaf(owner):
            continue
        if (leaf.dtype, leaf.ndim) == ((old := given.shadows[source][2]).dtype, old.ndim):
            bridge, block = _bridge(given, source), op.block
            with building(builder := _scratch()):
                new, alike = ops.stop_gradient(op.operands[0]), ops.reshape(bridge, ops.shape(op.operands[0]))
                op.operands[0] = sharing.with_gradient_of(new, alike)
            block.adopt(builder.block.ops, block.ops.index(op))
            given.bridged.add(leaf)


def keep_inner_gradients_off(given: GivenTensors, block: Block) -> None:
    """One that asks for both the old leaf and the new would otherwise count the new one's twice."""
    for op in block.walk() if given.bridges else ():
        if op.primitive is control.grad:
            op.operands += [
                bridge for source, bridge in given.bridges.items() if given.shadows[source][2] in op.operands
            ]
