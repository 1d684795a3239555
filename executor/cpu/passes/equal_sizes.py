"""Compiles a dynamic program again for the sizes that are equal in a large call.

Two unknown sizes may differ by broadcasting, which keeps loops from fusing. Large calls repay knowing that they do not.
"""

import functools
from collections.abc import Callable

import numpy as np

from to_static.executor.interpreter import Executable, Results
from to_static.ir import ArrayType, Builder, Program, building, ops
from to_static.ir.passes import Replay
from to_static.ir.primitives.shapes import broadcast
from to_static.ir.text.dump import dumped

LEAST_ELEMENTS = 1 << 16
MOST_VARIANTS = 4


@dumped
def with_equal_sizes(source: Program, axes: list[tuple[int, int]], leaders: tuple[int, ...]) -> Program:
    """Each of `axes` has the size of its leader."""
    program = Program(source.name)
    replay = Replay(Builder(program))
    with building(replay.builder):
        inputs = replay.add_inputs(source.inputs)
        shapes = {position: list(ops.shape(inputs[position])) for position, _ in axes}
        for (position, axis), leader in zip(axes, leaders):
            shapes[position][axis] = shapes[axes[leader][0]][axes[leader][1]]
        arguments = [ops.reshape(value, shapes[k]) if k in shapes else value for k, value in enumerate(inputs)]
        program.block.yields = replay.block(source.block, arguments)
    return program


def by_equal_sizes(program: Program, compile: Callable[[Program], Executable]) -> Executable:
    arrays = [(k, value) for k, value in enumerate(program.inputs) if type(value.type) is ArrayType]
    axes = [(k, axis) for k, value in arrays for axis, size in enumerate(value.type.shape) if size is None]
    spread = ((op.operands[0], op.results[0]) for op in program.block.walk() if op.primitive is broadcast)
    is_in_doubt = any(None in x.type.shape[:1] and x.sizes[0] not in result.sizes for x, result in spread)
    if len(axes) < 2 or not is_in_doubt:
        return compile(program)
    general, variants = functools.cache(lambda: compile(program)), dict[tuple[int, ...], Executable]()
    positions = sorted({position for position, _ in axes})

    def run(*arguments: np.ndarray) -> Results:
        if all(arguments[position].size < LEAST_ELEMENTS for position in positions):
            return general()(*arguments)
        sizes = [arguments[position].shape[axis] for position, axis in axes]
        leaders = tuple(map(sizes.index, sizes))
        if leaders not in variants and len(variants) < MOST_VARIANTS:
            variants[leaders] = compile(with_equal_sizes(program, axes, leaders))
        return (variants.get(leaders) or general())(*arguments)

    return run
