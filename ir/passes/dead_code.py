"""Removes operations, branch results and carried values that nothing needs."""

from __future__ import annotations

from collections.abc import Iterable

from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.core import Block, Operation, Program, Value
from to_static.ir.primitives import control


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
            if op.primitive in control.LOOPS:
                pending.extend([*op.operands[:2], op.regions[0].yields[0]])
            else:
                pending.extend(op.operands)
            if op.regions and op.primitive not in control.STRUCTURED:
                pending.extend(op.regions[0].yields)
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
        if op.primitive in control.LOOPS:
            body = op.regions[0]
            kept = [k for k, argument in enumerate(body.arguments) if not k or argument in values]
            op.operands = [op.operands[0], *(op.operands[k + 1] for k in kept)]
            body.arguments = [body.arguments[k] for k in kept]
        else:
            kept = [k for k, result in enumerate(op.results) if result in values or not op.regions]
        if op.regions and op.primitive not in control.STRUCTURED:
            prune(op.regions[0], ops, values)
            continue
        op.results = [op.results[k] for k in kept]
        for region in op.regions:
            region.yields = [region.yields[k] for k in kept]
            prune(region, ops, values)
