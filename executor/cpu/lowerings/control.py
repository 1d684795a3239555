"""Native code for branches and loops."""

from to_static.executor.cpu.llvm.arrays import Splat
from to_static.executor.cpu.lowerings.compiler import Channel, Compiler, lowers
from to_static.executor.cpu.lowerings.parallel import shared_loop
from to_static.ir import INT64, If, Loop, Operation, Value
from to_static.ir.primitives import control, shapes
from to_static.ir.primitives.elementwise import bounds_of


@lowers(control.if_)
def _branch(compiler: Compiler, op: Operation) -> None:
    code, scope, branch = compiler.code, compiler.scope, If(op)
    condition = compiler.scalar(branch.condition)
    dying = [value for value in dict.fromkeys(compiler.inputs(op)) if value in compiler.dying]
    for value in filter(overwritten(op).__contains__, dying):
        compiler.evict_readers(value, spared=dying)
    channels = [Channel(compiler, result.type) for result in op.results]
    # Each branch starts from the same state, and takes over the buffers that die in it.
    before = {value: compiler[value] for value in compiler.inputs(op) if value.block is not None}
    buffers = {buffer: (buffer.owner, dict(buffer.holders)) for array in before.values() for buffer in array.buffers}
    given = [buffer for buffer, (owner, held) in buffers.items() if owner is scope and all(h in dying for h in held)]
    labels, done = (code.name("then"), code.name("else")), code.name("done")
    code.branch(condition, *labels)
    for label, region in zip(labels, branch.branches):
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


def overwritten(op: Operation) -> set[Value]:
    """The values that the regions may want to reuse in place, or hand on."""
    found = {value for region in op.regions for value in region.yields}
    for inner in (inner for region in op.regions for inner in region.ops):
        if inner.regions:
            found |= {*inner.operands, *overwritten(inner)}
        elif inner.primitive.in_place or inner.primitive is shapes.reshape:
            found.add(inner.operands[0])
    return found


@lowers(control.for_, control.while_)
def _loop(compiler: Compiler, op: Operation) -> None:
    if "in_tiles" in op.attributes:
        return shared_loop(compiler, Loop(op))
    code, scope, body = compiler.code, compiler.scope, (loop := Loop(op)).body
    limit, condition = compiler.integer(loop.limit), compiler.scalar(loop.condition)
    channels = [Channel(compiler, result.type) for result in loop.final]
    compiler.write_out_factors(body.block)
    compiler.send(channels, loop.initial, still_read=compiler.captures(body.block))
    trips = code.variable("i64", 0)

    def receive(counter: Value, count: str, values: list[Value]) -> None:
        compiler.bind(counter, Splat(count, INT64))
        for value, channel in zip(values, channels):
            compiler.bind(value, channel.receive())

    with code.trips(0, limit, 1, max(bounds_of(loop.limit)[1], 0), condition) as trip:
        compiler.scope = body.block
        receive(body.index, trip.index, body.carried)

        def finish() -> None:
            trip.goes_on = compiler.scalar(body.goes_on)
            compiler.send(channels, body.updated)

        compiler.block(body.block, [], finish)
        code.store("i64", code.add(trip.index, 1), trips)
    compiler.scope, compiler.temporaries = scope, []
    receive(loop.trips, code.load("i64", trips), loop.final)
