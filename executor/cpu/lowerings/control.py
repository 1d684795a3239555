"""Native code for branches and loops."""

from __future__ import annotations

from to_static.executor.cpu.llvm.arrays import Splat
from to_static.executor.cpu.lowerings.compiler import LOWERINGS, Channel, Compiler
from to_static.ir import Operation, Value
from to_static.ir.primitives import control
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.types import INT64


def _branch(compiler: Compiler, op: Operation) -> None:
    code, scope = compiler.code, compiler.scope
    condition = compiler[op.operands[0]].text
    dying = [value for value in dict.fromkeys(compiler.inputs(op)) if value in compiler.dying]
    overwritten = _overwritten(op)
    for value in filter(overwritten.__contains__, dying):
        compiler.evict_readers(value, spared=dying)
    channels = [Channel(compiler, result.type) for result in op.results]
    # Each branch starts from the same state, and takes over the buffers that die in it.
    before = {value: compiler[value] for value in compiler.inputs(op) if value.block is not None}
    buffers = {buffer: (buffer.owner, dict(buffer.holders)) for array in before.values() for buffer in array.buffers}
    given = [
        buffer for buffer, (owner, holders) in buffers.items() if owner is scope and all(h in dying for h in holders)
    ]
    labels, done = (code.name("then"), code.name("else")), code.name("done")
    code.branch(condition, *labels)
    for label, region in zip(labels, op.regions):
        code.label(label)
        compiler.scope = region
        for buffer in given:
            buffer.owner = region
        compiler.block(region, dying, lambda region=region: compiler.send(channels, region.yields))  # type: ignore[misc]
        code.jump(done)
        compiler.arrays.update(before)
        for buffer, (owner, holders) in buffers.items():
            buffer.owner, buffer.holders = owner, dict(holders)
    code.label(done)
    compiler.scope, compiler.temporaries = scope, []
    for buffer in given:
        buffer.owner = None
    for result, channel in zip(op.results, channels):
        compiler.bind(result, channel.receive())


def _overwritten(op: Operation) -> set[Value]:
    """The values that the regions may want to reuse in place, or hand on."""
    found = {value for region in op.regions for value in region.yields}
    for inner in (inner for region in op.regions for inner in region.ops):
        if inner.regions:
            found |= {*inner.operands, *_overwritten(inner)}
        elif inner.primitive.name in ("update", "scatter", "list_set", "list_truncate", "reshape"):
            found.add(inner.operands[0])
    return found


def _loop(compiler: Compiler, op: Operation) -> None:
    code, body, scope = compiler.code, op.regions[0], compiler.scope
    count, condition = compiler.integer(op.operands[0]), compiler[op.operands[1]].text
    channels = [Channel(compiler, result.type) for result in op.results[1:]]
    compiler.write_out_factors(body)
    compiler.send(channels, op.operands[2:], still_read=compiler.captures(body))
    trips = code.variable("i64", 0)
    with code.trips(0, count, 1, max(bounds_of(op.operands[0])[1], 0), condition) as trip:
        compiler.scope = body
        for argument, array in zip(body.arguments, [Splat(trip.index, INT64), *(c.receive() for c in channels)]):
            compiler.bind(argument, array)

        def finish() -> None:
            trip.goes_on = compiler[body.yields[0]].text
            compiler.send(channels, body.yields[1:])

        compiler.block(body, [], finish)
        code.store("i64", code.add(trip.index, 1), trips)
    compiler.scope, compiler.temporaries = scope, []
    for result, array in zip(op.results, [Splat(code.load("i64", trips), INT64), *(c.receive() for c in channels)]):
        compiler.bind(result, array)


LOWERINGS.update({control.if_: _branch, control.for_: _loop, control.while_: _loop})
