"""Blocks, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from to_static.executor.cpu import elementwise
from to_static.executor.cpu.arrays import Array, Buffer, Splat, Strided, dense
from to_static.executor.cpu.clock import Clock
from to_static.executor.cpu.code import Code, is_native, scalar_type
from to_static.executor.cpu.host import HostCalls
from to_static.executor.cpu.memory import LIST, List, Memory, is_small
from to_static.executor.cpu.products import THIN_ROWS
from to_static.executor.fusion import fused_values
from to_static.ir import ArrayType, Block, ListType, Operation, Primitive, Value
from to_static.ir.primitives import control
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.types import INT64

# Each takes the compiler and an operation, and binds the results.
LOWERINGS: dict[Primitive, Callable[[Any, Operation], None]] = {}


def is_lowered(op: Operation) -> bool:
    """Any other operation calls back into its NumPy kernel."""
    if op.primitive.elementwise:
        return elementwise.is_lowered(op)
    computes = op.primitive.name in ("reduce", "scan", "matmul", "conv") or op.attributes.get("mode", "set") != "set"
    return op.primitive in LOWERINGS and not (computes and not is_native(op.operands[0].dtype))


class Channel:
    """Stack slots through which a value of one type leaves a region."""

    def __init__(self, memory: Memory, type: ArrayType) -> None:
        self.memory, self.code, self.type = memory, memory.code, type
        self.is_list = isinstance(type, ListType)
        self.in_place = bool(type.shape) and not self.is_list and is_small(type)
        self.slot_type = LIST if self.is_list else "ptr" if type.shape else scalar_type(type.dtype)
        self.slot = memory.allocate(type.dtype, type.shape).pointer if self.in_place else self.code.slot(self.slot_type)
        self.sizes = {
            axis: self.code.slot("i64") for axis, size in enumerate(type.shape) if size is None and not self.is_list
        }

    def prepare(self, value: Value, is_last_use: bool) -> Array | None:
        """Get hold of the value. Nothing is sent until every channel has done so, since they may swap."""
        array = self.memory[value]
        if not self.in_place:
            return array if self.slot_type not in (LIST, "ptr") else self.memory.take(value, True, is_last_use)
        if isinstance(array, Strided) and array.is_whole and array.pointer == self.slot:
            return None
        return self.memory.copy_of(array)

    def send(self, array: Any) -> None:
        if self.in_place:
            if array is not None:
                self.memory.fill(dense(self.code, self.type.dtype, self.type.shape, Buffer(self.slot)), array)
            return
        self.code.store(self.slot_type, array.pointer if self.slot_type == "ptr" else array.text, self.slot)
        for axis, slot in self.sizes.items():
            self.code.store("i64", array.shape[axis], slot)

    def receive(self) -> Array:
        code, type, scope = self.code, self.type, self.memory.scope
        if self.in_place:
            return dense(code, type.dtype, type.shape, Buffer(self.slot, scope))
        text = code.load(self.slot_type, self.slot)
        if self.slot_type != "ptr":
            return List(type, text, scope) if self.is_list else Splat(text, type.dtype)
        shape = [code.load("i64", self.sizes[axis]) if size is None else size for axis, size in enumerate(type.shape)]
        return dense(code, type.dtype, shape, Buffer(text, scope, on_heap=True))


class Compiler(Memory):
    def __init__(self, code: Code, host: HostCalls, clock: Clock | None) -> None:
        super().__init__(code)
        self.host = host
        self.clock = clock
        self._last_tick = "" if clock is None else clock.start(code)
        # Whether this code is itself one of several tasks that run at once.
        self.is_worker = False
        self.fused: set[Value] = set()
        self._captures: dict[Block, list[Value]] = {}

    def tick(self, op: Operation | None) -> None:
        if self.clock is not None:
            self.clock.tick(self.code, self._last_tick, op)

    def write_out_factors(self, body: Block) -> None:
        """Give the right factors of a body's products contiguous rows once, and not each time that it runs."""
        for op in body.ops:
            if op.primitive.name in ("matmul", "conv") and (factor := op.operands[1]).block is self.scope:
                array, is_wide = self[factor], (op.operands[0].type.shape[-2] or THIN_ROWS + 1) > THIN_ROWS
                is_shared = op.primitive.name == "conv" or (factor.ndim == 2 and is_wide)
                if is_shared and not (isinstance(array, Strided) and array.strides[-1] == 1):
                    self.written_out(factor)

    def captures(self, block: Block) -> list[Value]:
        if block not in self._captures:
            used = [value for op in block.ops for value in self.inputs(op)] + block.yields
            self._captures[block] = list(dict.fromkeys(v for v in used if v.block is not block and v.block is not None))
        return self._captures[block]

    def inputs(self, op: Operation) -> list[Value]:
        return op.operands + [value for region in op.regions for value in self.captures(region)]

    def block(self, block: Block, inherited: Iterable[Value], finish: Callable[[], None]) -> None:
        """`inherited` is the outer values that die here. `finish` deals with the yields."""
        self.fused |= fused_values(block)
        owned = dict.fromkeys([*inherited, *block.arguments, *(result for op in block.ops for result in op.results)])
        last_use = {value: op for op in block.ops for value in self.inputs(op)}
        kept = set(block.yields)
        self.release([value for value in owned if value not in last_use and value not in kept])
        for op, following in zip(block.ops, [*block.ops[1:], None]):
            dying = [
                value for value in self.inputs(op) if value in owned and last_use[value] is op and value not in kept
            ]
            self.dying = set(dying)
            self.temporaries = []
            LOWERINGS[op.primitive](self, op) if is_lowered(op) else self.host.call(self, op)
            self.release([*dying, *self.temporaries, *(r for r in op.results if r not in last_use and r not in kept)])
            if self.clock and (not following or following.regions or self.clock.key(following) != self.clock.key(op)):
                self.tick(op)
        self.dying, self.temporaries = {value for value in kept if value in owned}, []
        finish()
        self.tick(block.owner)
        self.release([*(value for value in block.yields if value in owned), *self.temporaries])

    def send(self, channels: Sequence[Channel], values: Sequence[Value], still_read: Iterable[Value] = ()) -> None:
        last = {value: position for position, value in enumerate(values)}
        for value in still_read:
            last.pop(value, None)
        prepared = [
            channel.prepare(value, last.get(value) == k) for k, (channel, value) in enumerate(zip(channels, values))
        ]
        for channel, array in zip(channels, prepared):
            channel.send(array)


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
