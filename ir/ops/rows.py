"""Loops whose trips each give one row of the results.

Such a loop is marked `independent`, which says only that it may pay to look. One that is also marked `batches` has not
yet been through `passes.rows`.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from to_static.ir.builder import Builder, bind, building
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.ops.control import active_builder, add_loop, loop_body
from to_static.ir.ops.lists import list_new, list_set, list_stack
from to_static.ir.ops.shapes import full, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, larger, settled
from to_static.ir.primitives import indexing, shapes
from to_static.ir.structured import Loop

# With "always", what has no rule for many lanes is repeated for each, and the rest is still batched.
Batches = Literal["always", "if_whole", None]


def _outside(size: object, body: Block) -> Index | None:
    """A size from the body, computed here instead, if every trip must agree on it."""
    if isinstance(size, tuple):
        value, axis = size
        return None if value.block is body else dim(value, axis)
    if not isinstance(size, Value) or size.block is not body:
        return size  # type: ignore[return-value]
    if (op := size.producer) is not None and op.primitive is shapes.dim:
        return _outside(op.operands[0].sizes[op.attributes["axis"]], body)
    if op is None or not op.primitive.elementwise:
        return None
    operands = [_outside(operand, body) for operand in op.operands]
    return None if None in operands else bind(op.primitive, *map(as_value, operands), **op.attributes)  # type: ignore[arg-type]


def stack_trips(op: Operation, rows: Sequence[Value], batches: Batches) -> list[Value]:
    """Stack some values of the body of the `for` loop that was just added, over its trips."""
    builder, loop, body = active_builder(), Loop(op), Loop(op).body
    (before := Builder(Program(), keep_distinct=True)).checks_scope = False
    before.location = op.location
    stacks, results = list[Value](), list[tuple[Value, list[Index] | None]]()
    with building(before):
        for row in rows:
            found = [_outside(size, body.block) for size in row.sizes]
            # A check in the body may have kept a size from being negative.
            sizes = None if None in found else [settled(loop.limit), *(larger(n, 0) for n in found if n is not None)]
            stacks.append(list_new(row.type) if sizes is None else full(sizes, 0, row.dtype))
            results.append((op.add_result(stacks[-1].type), sizes))
    op.block.adopt(before.block.ops, op.block.ops.index(op))
    with builder.inside(body.block):
        for row, stack, (_, sizes) in zip(rows, map(loop.carry, stacks), results):
            if sizes is None:
                body.block.yields.append(list_set(stack, body.index, row))
            else:
                key = {"spec": "i" + ":" * row.ndim, "mode": "set"}
                body.block.yields.append(bind(indexing.update, stack, reshape(row, sizes[1:]), body.index, **key))
    op.attributes |= {"independent": True, **({"batches": batches} if batches else {})}
    return [list_stack(x, loop.limit) if sizes is None else reshape(x, sizes) for x, sizes in results]


def map_rows(count: Index, row: Callable[[Value], Sequence[Value]], batches: Batches = "always") -> list[Value]:
    """What `row` gives for each index, stacked."""
    with active_builder().inside((body := loop_body(count, [])).block):
        rows = row(body.index)
        body.close(Constant(True), [])
    return stack_trips(add_loop(count, True, [], body).op, rows, batches)
