"""Shares out the trips of a loop that only gives rows, as tiles. No result depends on which thread has which."""

from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.executor.cpu.lowerings.parallel import tiles
from to_static.ir import INT64, ArrayType, Block, Builder, Kind, Loop, Program, RefType, building, ops
from to_static.ir.passes import remove_dead_code
from to_static.ir.passes.lanes import elements
from to_static.ir.passes.replay import substitute
from to_static.ir.passes.rows import Rows
from to_static.ir.primitives import effects
from to_static.ir.text.dump import dumped

# Enough for trips of unequal length to even out, and each of at least this many operations on elements.
_TILES, _LEAST_TILE_WORK = 256, 8192


def _work(block: Block) -> int:
    """Of one pass. A loop whose length only the run knows may be of any."""
    work = 0
    for op in block.ops:
        if op.primitive.is_loop:
            trips = ops.settled(Loop(op).limit) if op.primitive.kind is Kind.FOR else None
            work += _work(*op.regions) * trips if isinstance(trips, int) else _LEAST_TILE_WORK
        elif op.regions:
            work += sum(map(_work, op.regions))
        elif op.primitive.kind not in (Kind.VIEW, Kind.WRITE, Kind.LIST):
            work += max(map(elements, op.operands + op.results), default=1) * (8 if op.primitive.is_costly else 1)
    return work


def _can_share(body: Block) -> bool:
    """A tile that comes to a call of Python gives up, and the loop is run again in order. So that must be rare."""
    always = [op for op in body.ops if op.primitive is not effects.check and not op.regions and not is_lowered(op)]
    acts_natively = any(op.primitive.writes and op.primitive.kind is not Kind.CALL for op in body.walk())
    return not (always or acts_natively or any(isinstance(x.type, RefType) for x in body.captures()))


def _share(rows: Rows) -> None:
    loop, op, builder = rows.loop, rows.loop.op, Builder(Program(), keep_distinct=True)
    builder.checks_scope, builder.location, body = False, op.location, loop.body
    total, least = ops.settled(loop.limit), -(-_LEAST_TILE_WORK // max(_work(body.block), 1))
    if isinstance(total, int) and total < 2 * least:
        return
    outer, position, finals = op.block, op.block.ops.index(op), loop.final
    with building(builder):
        size = ops.larger(ops.settled((total + _TILES - 1) // _TILES), least)
        count, shapes = ops.settled((total + size - 1) // size), list(map(ops.shape, loop.initial))
        with builder.inside(tile := Block()):
            start = tile.add_argument(ArrayType(INT64)) * size
            length = size if isinstance(total, int) and total % size == 0 else ops.smaller(size, total - start)
            parts = [ops.full([length, *sizes[1:]], 0, x.dtype) for x, sizes in zip(finals, shapes)]
            with builder.inside(shift := Block()):
                row = start + body.index
        node = builder.append(
            tiles, list(map(ops.as_value, [count, *(n for sizes in shapes for n in sizes)])), {}, [tile]
        )
    substitute([each for each in body.block.ops if each not in rows.writes], [], {body.index: row})
    for write, argument, part in zip((x.updated.producer for x in loop.carried), body.carried, parts):
        assert write is not None
        write.operands[1] = row if write.operands[1] is body.index else write.operands[1]
        for value in (argument, *write.results):
            value.type, value.sizes = part.type, part.sizes
    body.block.adopt(shift.ops, 0)
    op.operands, op.results = [ops.as_value(length), loop.condition, *parts], [loop.trips]
    tile.adopt([op])
    tile.yields = [value for part in parts for value in (op.add_result(part.type), start)]
    node.results = finals
    for final in finals:
        final.producer = node
    del outer.ops[position]
    outer.adopt(builder.block.ops, position)


def _visit(block: Block) -> None:
    for op in list(block.ops):
        rows = Rows.of(op) if op.primitive.is_loop else None
        if rows is not None and rows.values and _can_share(rows.loop.body.block):
            if not any(rows.loop.trips in user.inputs() for user in block.ops) and rows.loop.trips not in block.yields:
                _share(rows)
        for region in op.regions if "in_tiles" not in op.attributes else ():
            _visit(region)


@dumped
def shared_rows(program: Program) -> Program:
    """Works in place."""
    if any("independent" in op.attributes for op in program.block.walk()):
        _visit(program.block)
        remove_dead_code(program)
    return program
