"""Checks, at run time, what each primitive assumes of its sizes and indices.

A traced program has such checks already. One from a file may not, and must not reach memory out of bounds either.
"""

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.builder import Builder, bind, building
from to_static.ir.core import Conditions, Operation, Program, Value
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import effects
from to_static.ir.primitives.shapes import equal
from to_static.ir.text.dump import dumped


def _aligned(op: Operation, operands: list[Value]) -> Conditions:
    """What every elementwise operation assumes: only a size that is declared to be 1 broadcasts."""
    for axis in range(-op.results[0].ndim, 0):
        whole = (new for new, old in zip(operands, op.operands) if old.ndim >= -axis and old.type.shape[axis] != 1)
        sizes = [ops.as_value(ops.dim(x, axis)) for x in whole]
        yield from equal(sizes, sizes[1:])


class _Checked(Replay):
    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        aligned = _aligned(op, operands) if op.primitive.elementwise else ()
        message = f"the program's `{op.name()}` has sizes or indices that do not fit"
        for condition in (*aligned, *op.primitive.requires(*operands, **op.attributes)):
            bind(effects.check, ops.reduce("minimum", condition), error=ValueError, message=message)
        return super().operation(op, operands)


@dumped
def with_preconditions(source: Program, constants: Sequence[Value] = ()) -> Program:
    """`constants` take the place of the last inputs."""
    replay = _Checked(Builder(program := Program(source.name), keep_distinct=True))
    with building(replay.builder):
        inputs = replay.add_inputs(source.inputs[: len(source.inputs) - len(constants)])
        program.block.yields = replay.block(source.block, [*inputs, *constants])
    return program
