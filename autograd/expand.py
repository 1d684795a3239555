"""Replaces each `grad` marker by backward operations, in the marker's own block."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.autograd.activity import active_values, gradient_sources, upstream
from to_static.autograd.backward import Backward, insert_after_definition
from to_static.autograd.residuals import Residuals, can_start_over, substitute
from to_static.ir import PRIMITIVES, Block, ConversionError, Operation, Program, Value, bind
from to_static.ir.passes import copy_program, simplify
from to_static.ir.primitives import control


def mark_gradient(
    outputs: Sequence[Value], grads: Sequence[Value], inputs: Sequence[Value], blocked: Sequence[Value] = ()
) -> list[Value]:
    """The gradients of `inputs`, at the insertion point. Its builder must keep values distinct."""
    return bind(control.grad, *outputs, *grads, *inputs, *blocked, outputs=len(outputs), inputs=len(inputs))


def _parts(marker: Operation) -> tuple[list[Value], ...]:
    count, operands = marker.attributes["outputs"], marker.operands
    end = 2 * count + marker.attributes["inputs"]
    return operands[:count], operands[count : 2 * count], operands[2 * count : end], operands[end:]


def _markers(program: Program) -> list[Operation]:
    return [op for op in program.block.walk() if op.primitive is control.grad]


def expand_gradients(program: Program, watches_budget: bool = False) -> Program:
    """Return a program without markers. With `watches_budget`, running it may raise OverBudget."""
    if not _markers(program):
        return program
    program = copy_program(program)
    for marker in _markers(program):
        _refuse_partial_gradients(marker)
    _anchor_inputs(program)
    while markers := _markers(program := simplify(program, keep_gradient_stops=True)):
        _expand(markers[0], watches_budget and can_start_over(program))
    return program


def _anchor_inputs(program: Program) -> None:
    """Give each input a definition that simplifying cannot merge with an equal value."""
    inputs = dict.fromkeys(value for marker in _markers(program) for part in _parts(marker)[2:] for value in part)
    by_block: dict[Block, dict[Value, Value]] = {}
    anchors = []
    for number, value in enumerate(inputs):
        if value.block is not None:
            anchors.append(op := Operation(PRIMITIVES["identity"], [value], {"anchor": number}, value.block))
            by_block.setdefault(value.block, {})[value] = op.add_result(value.type, value.name)
    for block, mapping in by_block.items():
        substitute(block.ops, block.yields, mapping)
    for op in anchors:
        insert_after_definition(op.operands[0], op)


def _enclosing(marker: Operation) -> list[Operation]:
    """The marker and the operations around it, outermost first."""
    chain = [marker]
    while (owner := chain[-1].block.owner) is not None:
        chain.append(owner)
    return chain[::-1]


def _expand(marker: Operation, watches_budget: bool) -> None:
    outputs, grads, inputs, blocked = _parts(marker)
    chain = _enclosing(marker)
    tops = {op.block for op in chain}
    ends = {*blocked, *(argument for block in tops for argument in block.arguments)}
    residuals = Residuals(tops, watches_budget)
    backward = Backward(active_values(outputs, inputs, ends.__contains__), residuals.sizes)
    earlier = [op for holder in chain for op in holder.block.ops[: holder.block.ops.index(holder)]]
    backward.build(earlier, outputs, grads, inputs)
    residuals.supply(backward)
    block = marker.block
    for op in backward.block.ops:
        op.block = block
        for result in op.results:
            result.block = block
    position = block.ops.index(marker)
    block.ops[position : position + 1] = backward.block.ops
    substitute(block.ops, block.yields, dict(zip(marker.results, backward.block.yields)))


def _refuse_partial_gradients(marker: Operation) -> None:
    outputs, _, inputs, _ = _parts(marker)
    blocks = [op.block for op in _enclosing(marker)]
    carried = {argument for block in blocks[1:] for argument in block.arguments}
    for value in inputs:
        used = upstream(outputs, lambda other, value=value: other is value or other in carried)  # type: ignore[misc]
        depth = blocks.index(value.block) if value.block in blocks else 0
        inner = [argument for block in blocks[depth + 1 :] for argument in block.arguments if argument in used]
        if value in upstream(inner):
            raise ConversionError(
                "this gradient would have to go back through earlier trips of the loop around it",
                "Take it after the loop, or `detach()` the carried value at the start of each trip.",
                marker.location,
            )
        if not used.isdisjoint(_merged_into(value)):
            raise ConversionError(
                "an input of this gradient left a branch or loop, and the output also depends on it from inside there",
                "Take the gradient inside that branch or loop, or compute the output after it.",
                marker.location,
            )


def _merged_into(value: Value) -> set[Value]:
    """The values that are this very Tensor on some path, under the name they had before a join."""
    found, pending = set[Value](), [value]
    while pending:
        current = pending.pop()
        op = current.producer
        is_join = op.primitive in (control.if_, *control.LOOPS) if op else current.block is not None
        if is_join or (op is not None and op.primitive.name == "reshape" and op.operands[0].ndim == current.ndim and None in op.operands[0].type.shape):
            sources = [s for s in gradient_sources(current) if s.block is not None and s not in found]
            found.update(sources)
            pending += sources
    return found - {value}
