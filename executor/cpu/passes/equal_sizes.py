"""Compiles a dynamic program again for the sizes that are equal in a large call.

Two unknown sizes may differ by broadcasting, which keeps loops from fusing. Large calls repay knowing that they do not.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from to_static.ir import ArrayType, Builder, Program, building, ops
from to_static.ir.passes import Replay

Executable = Callable[..., tuple[Any, ...]]
LEAST_ELEMENTS = 1 << 16
MOST_VARIANTS = 4


def _assuming(source: Program, axes: list[tuple[int, int]], leaders: tuple[int, ...]) -> Program:
    """Each of `axes` has the size of its leader."""
    program = Program(source.name)
    replay = Replay(Builder(program))
    with building(replay.builder):
        inputs = [program.block.add_argument(value.type, value.name) for value in source.inputs]
        shapes = {position: list(ops.shape(inputs[position])) for position, _ in axes}
        for (position, axis), leader in zip(axes, leaders):
            shapes[position][axis] = shapes[axes[leader][0]][axes[leader][1]]
        arguments = [ops.reshape(value, shapes[k]) if k in shapes else value for k, value in enumerate(inputs)]
        program.block.yields = replay.block(source.block, arguments)
    return program


def by_equal_sizes(program: Program, compile: Callable[[Program], Executable]) -> Executable:
    arrays = [(k, value) for k, value in enumerate(program.inputs) if type(value.type) is ArrayType]
    axes = [(k, axis) for k, value in arrays for axis, size in enumerate(value.type.shape) if size is None]
    is_in_doubt = any(
        op.primitive.name == "broadcast"
        and None in op.operands[0].type.shape[:1]
        and op.operands[0].sizes[0] not in op.results[0].sizes
        for op in program.block.walk()
    )
    if len(axes) < 2 or not is_in_doubt:
        return compile(program)
    general, variants = functools.cache(lambda: compile(program)), dict[tuple[int, ...], Executable]()
    positions = sorted({position for position, _ in axes})

    def run(*arguments: Any) -> tuple[Any, ...]:
        if all(arguments[position].size < LEAST_ELEMENTS for position in positions):
            return general()(*arguments)
        sizes = [arguments[position].shape[axis] for position, axis in axes]
        leaders = tuple(map(sizes.index, sizes))
        if leaders not in variants and len(variants) < MOST_VARIANTS:
            variants[leaders] = compile(_assuming(program, axes, leaders))
        return (variants.get(leaders) or general())(*arguments)

    return run
