"""A caller's leaf that a static function changes under `no_grad`, or makes take gradients, and then uses.

In the trace it is a new leaf. If the function's result is differentiated outside, the gradient must reach the old one.
"""

from to_static.ir import Block, Builder, Program, Value, building, ops
from to_static.ir.analysis.dataflow import upstream
from to_static.ir.primitives import control
from to_static.tensor import sharing
from to_static.tensor.given import GivenTensors
from to_static.tensor.tensor import Tensor


def _scratch() -> Builder:
    (builder := Builder(Program(), keep_distinct=True)).checks_scope = False
    return builder


def _bridge(given: GivenTensors, source: str) -> Value:
    """The input under another name, at which the gradients that are taken inside can stop."""
    if source not in given.bridges:
        with building(builder := _scratch()):
            given.bridges[source] = ops.identity(argument := given.arguments[source])
        given.trace.program.block.adopt(builder.block.ops, 0)
        given.differentiable += [] if (argument, source) in given.differentiable else [(argument, source)]
    return given.bridges[source]


def pass_gradients_on(given: GivenTensors, result: Value) -> None:
    tensors, heap = given.traced, given.trace.heap
    renewed = {x: owner for x, owner in tensors.leaf_values.items() if id(owner) in tensors.given}
    leaves = [x for x in renewed if x not in tensors.given_values and x not in given.bridged]
    if not leaves or not (reached := upstream([result])).isdisjoint(tensors.freed):
        return
    for leaf in filter(reached.__contains__, leaves):
        source, op = heap.source_of(owner := renewed[leaf]), leaf.producer
        assert source is not None and op is not None
        if leaf.type == given.arguments[source].type and tensors.is_given_leaf(owner):
            bridge, message = _bridge(given, source), "a leaf that takes gradients must keep its shape"
            with building(builder := _scratch()):
                builder.location, new = op.location, ops.stop_gradient(op.operands[0])
                op.operands[0] = sharing.with_gradient_of(new, ops.require_shape(bridge, ops.shape(new), message))
            op.block.adopt(builder.block.ops, op.block.ops.index(op))
            given.bridged.add(leaf)


def _taking_gradients(tensor: Tensor) -> Tensor:
    tensor.stop_gradient = False
    return tensor


def source_on_the_tape(given: GivenTensors, source: str) -> str:
    """One that begins to take gradients inside needs its place on the tape before the run."""
    begins = given.shadows[source][3] and source in dict(given.changed())
    return f"{given.trace.outside.guards.constant(_taking_gradients)}({source})" if begins else source


def keep_inner_gradients_off(given: GivenTensors, block: Block) -> None:
    """One that asks for both the old leaf and the new would otherwise count the new one's twice."""
    for op in block.walk() if given.bridges else ():
        if op.primitive is control.grad:
            op.operands += [
                bridge for source, bridge in given.bridges.items() if given.shadows[source][2] in op.operands
            ]
