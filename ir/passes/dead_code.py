"""Removes operations, branch results and carried values that nothing needs."""

import itertools
from collections.abc import Iterable

from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.core import Block, Operation, Program, Value
from to_static.ir.structured import Loop
from to_static.ir.text.dump import dumped


@dumped
def remove_dead_code(program: Program) -> Program:
    """Works in place. A loop marked `may_spin` may never end, so it stays even when its results are unused."""
    roots = [op for op in program.block.walk() if op.primitive.is_needed or op.attributes.get("may_spin")]
    prune(program.block, *find_live(roots, program.outputs))
    return program


def find_live(
    root_ops: Iterable[Operation], root_values: Iterable[Value], within: set[Block] | None = None
) -> tuple[set[Operation], set[Value]]:
    """What the roots need, in the given blocks or in all."""
    ops: set[Operation] = set()
    values: set[Value] = set()
    pending = list(root_values)

    def keep(op: Operation | None) -> None:
        while op is not None and op not in ops:
            ops.add(op)
            if op.primitive.is_loop:
                loop = Loop(op)
                pending.extend([loop.limit, loop.condition, loop.body.goes_on])
            else:
                pending.extend(op.operands)
            if not op.primitive.is_structured:
                pending.extend(value for region in op.regions for value in region.yields)
            op = op.block.owner

    for op in root_ops:
        keep(op)
    while pending:
        value = pending.pop()
        if value not in values and value.block is not None and (within is None or value.block in within):
            values.add(value)
            keep(value.producer or value.block.owner)
            pending.extend(data_sources(value))
    return ops, values


def prune(block: Block, ops: set[Operation], values: set[Value]) -> None:
    block.ops = [op for op in block.ops if op in ops]
    for op in block.ops:
        if op.primitive.is_loop:
            Loop(op).keep(values)
        elif op.primitive.is_structured:
            is_kept = [result in values for result in op.results]
            op.results = list(itertools.compress(op.results, is_kept))
            for region in op.regions:
                region.yields = list(itertools.compress(region.yields, is_kept))
        for region in op.regions:
            prune(region, ops, values)
