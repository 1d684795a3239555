"""A backward pass as a program of its own, which takes what the forward one saved."""

from collections.abc import Callable, Sequence

from to_static.autograd.reverse.backward import Backward
from to_static.autograd.reverse.recompute import cheapest_cut, is_recomputable
from to_static.autograd.reverse.residuals import Residuals, insert, recompute
from to_static.ir import Block, Builder, Operation, Program, Value, building, ops
from to_static.ir.analysis.dataflow import active_values
from to_static.ir.passes import Replay, simplify


def _needs(backward: Backward, forward: Block) -> list[Value]:
    return [value for value in backward.block.captures() if value.block is forward]


def _parents(value: Value) -> list[Value] | None:
    op = value.producer
    return [x for x in op.operands if x.block is not None] if op and is_recomputable(op) else None


def to_save(backward: Backward, forward: Block, is_free: Callable[[Value], bool]) -> list[Value]:
    return cheapest_cut(_needs(backward, forward), _parents, is_free)


def as_program(
    name: str, backward: Backward, forward: Block, saved: Sequence[Value], as_arrays: bool = False
) -> Program:
    """It takes the saved values, each list of them `as_arrays` or as it is, and then the cotangents."""
    replay = Replay(Builder(program := Program(name)))
    with building(replay.builder):
        given = [ops.from_arrays(x.type, program.block.add_argument) for x in saved] if as_arrays else None
        replay.mapping.update(zip(saved, given or replay.add_inputs(saved)))
        grads = replay.add_inputs(backward.block.arguments)
        recompute(_needs(backward, forward), replay.mapping, forward)
        program.block.yields = replay.block(backward.block, grads)
    return simplify(program, keep_gradient_stops=as_arrays)


def expand_pullback(program: Program, marker: Operation, watches_budget: bool) -> None:
    """The marker's receiver gets the backward program, and the positions among the outputs of the arrays it takes."""
    count, block = marker.attributes["outputs"], program.block
    outputs, inputs = marker.operands[:count], marker.operands[count:]
    block.ops.remove(marker)
    residuals = Residuals({block}, watches_budget)
    backward = Backward(active_values(outputs, inputs, lambda _: False, follows_arrays=True), residuals.sizes)
    backward.build(block.ops, outputs, [backward.block.add_argument(y.type, "grad") for y in outputs], inputs)
    residuals.supply(backward)
    saved, first = to_save(backward, block, lambda _: False), len(block.yields)
    block.yields += insert(block, len(block.ops), lambda: [part for value in saved for part in ops.as_arrays(value)])
    marker.attributes["receiver"](
        as_program(f"{program.name}_backward", backward, block, saved, True), slice(first, len(block.yields))
    )
