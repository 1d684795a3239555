"""Splits a program into a forward part that also returns residuals, and backward parts that take them."""

from collections.abc import Sequence

from to_static.autograd.reverse.backward import Backward
from to_static.autograd.reverse.custom import WithoutEffects
from to_static.autograd.reverse.expand import expand_gradients, mark_gradient
from to_static.autograd.reverse.pullbacks import as_program, to_save
from to_static.autograd.reverse.residuals import Residuals, can_start_over
from to_static.ir import Builder, Program, building
from to_static.ir.analysis.dataflow import active_values
from to_static.ir.passes import simplify
from to_static.ir.text import dump
from to_static.ir.text.dump import dumped

# For each differentiable output, whether it has a cotangent.
Pattern = tuple[bool, ...]


class Split:
    """`inputs` and `outputs` are the positions that gradients flow through.

    The forward program returns the outputs, then the residuals that are not among `inputs`.
    A backward program takes every residual, then the cotangents that are present.
    """

    def __init__(self, program: Program, inputs: Sequence[int], outputs: Sequence[int], watches_budget: bool) -> None:
        self.source = program
        self.positions = list(inputs), list(outputs)
        self._joint = joint = simplify(program, keep_gradient_stops=True)
        self._inputs, self._outputs = [joint.inputs[k] for k in inputs], [joint.outputs[k] for k in outputs]
        self._residuals = Residuals({joint.block}, watches_budget and can_start_over(joint))
        self._everything = self._differentiate((True,) * len(outputs))
        cut = to_save(self._everything, joint.block, self._inputs.__contains__)
        # The first of these are the caller's own Tensors, by their position in `inputs`.
        self.reused = [k for k, value in enumerate(self._inputs) if value in cut]
        self.saved = [value for value in cut if value not in self._inputs]
        joint.block.yields += self.saved
        self.forward_program = simplify(joint)
        self.forward_program.name = f"{program.name}_forward"
        dump.show("ir", f"{program.name} after its split", self.forward_program)

    def _differentiate(self, pattern: Pattern) -> Backward:
        outputs = [value for value, present in zip(self._outputs, pattern) if present]
        backward = Backward(active_values(outputs, self._inputs, lambda _: False), self._residuals.sizes)
        grads = [backward.block.add_argument(value.type, "grad") for value in outputs]
        backward.build(self._joint.block.ops, outputs, grads, self._inputs)
        self._residuals.supply(backward)
        return backward

    def used_inputs(self, pattern: Pattern) -> list[bool]:
        outputs = [value for value, present in zip(self._outputs, pattern) if present]
        active = active_values(outputs, self._inputs, lambda _: False)
        return [value in active for value in self._inputs]

    @dumped
    def backward_program(self, pattern: Pattern) -> Program:
        backward = self._everything if all(pattern) else self._differentiate(pattern)
        residuals = [*(self._inputs[k] for k in self.reused), *self.saved]
        return as_program(f"{self.source.name}_backward", backward, self._joint.block, residuals)

    def differentiable_backward(self, pattern: Pattern) -> Program:
        """From the original inputs and the cotangents, so that it can be differentiated with respect to both."""
        program = Program(f"{self.source.name}_backward")
        replay = WithoutEffects(Builder(program, keep_distinct=True))
        inputs, outputs = self.positions
        replay.program(self.source)
        with building(replay.builder):
            chosen = [program.outputs[k] for k, present in zip(outputs, pattern) if present]
            grads = [program.block.add_argument(value.type, "grad") for value in chosen]
            program.block.yields = mark_gradient(chosen, grads, [program.inputs[k] for k in inputs])
        return expand_gradients(program)
