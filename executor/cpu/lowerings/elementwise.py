"""Native code for elementwise operations, whose instructions are in `llvm/instructions`."""

from __future__ import annotations

from to_static.executor.cpu.llvm import instructions
from to_static.executor.cpu.llvm.arrays import Mapped
from to_static.executor.cpu.llvm.code import Int
from to_static.executor.cpu.llvm.numbers import Number
from to_static.executor.cpu.lowerings.compiler import Compiler, define, refined
from to_static.executor.cpu.lowerings.effects import LOWERINGS
from to_static.ir import PRIMITIVES, Operation


def _elementwise(compiler: Compiler, op: Operation) -> None:
    operands, result = [compiler[value] for value in op.operands], op.results[0]
    shape: list[Int] = [1] * result.ndim
    for operand in operands:
        for axis, size in enumerate(operand.shape, result.ndim - len(operand.shape)):
            shape[axis] = size if shape[axis] == 1 else shape[axis]

    def function(numbers: list[Number]) -> Number:
        return instructions.apply(op.primitive.name, numbers, op.attributes, in_array=bool(shape))

    define(compiler, op, Mapped(result.dtype, refined(result, shape), operands, function))


LOWERINGS.update({primitive: _elementwise for primitive in PRIMITIVES.values() if primitive.elementwise})
