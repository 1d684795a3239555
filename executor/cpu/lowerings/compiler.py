"""Walks the blocks of a program, and gives each operation to its lowering."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from to_static.executor.cpu.llvm import instructions
from to_static.executor.cpu.llvm.arrays import Array, Buffer, Mapped, Splat, Strided, dense
from to_static.executor.cpu.llvm.code import Code, Int, scalar_type
from to_static.executor.cpu.llvm.memory import LIST, List, Memory, is_small
from to_static.executor.cpu.llvm.products import THIN_ROWS
from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.lowerings.clock import Clock
from to_static.executor.cpu.lowerings.host import HostSites
from to_static.executor.fusion import fused_values
from to_static.ir import ArrayType, Block, Kind, ListType, Operation, Primitive, RefType, Value
from to_static.ir.primitives import convolution, effects

# Each takes the compiler and an operation, and binds the results. Elementwise ones are in `llvm/instructions`.
LOWERINGS: dict[Primitive, Lowering] = {}
# For a lowering that needs a routine of NumPy's, whether there is one for an operation.
_CONDITIONS: dict[Primitive, Callable[[Operation], object]] = {}
# Runs its one region, which is a long block, and gives what that yields.
in_sections = Primitive("in_sections", multiple=True, has_gradient=False, is_saved=False)


def is_lowered(op: Operation) -> bool:
    """Any other operation calls back into its NumPy kernel."""
    if op.primitive.elementwise:
        return instructions.is_lowered(op)
    if op.primitive in _CONDITIONS:
        return bool(_CONDITIONS[op.primitive](op))
    mode = op.attributes.get("mode", "set")
    computes = op.primitive.kind in (Kind.REDUCTION, Kind.PRODUCT) or mode != "set"
    return op.primitive in LOWERINGS and not (computes and not instructions.can_combine(mode, op.operands[0].dtype))


def host_sites(block: Block) -> list[Operation]:
    return [op for op in block.walk() if op.primitive is effects.check or not is_lowered(op)]


class Channel:
    """Stack slots through which a value of one type leaves a region, or else `size(type)` bytes at `place`."""

    def __init__(self, memory: Memory, type: ArrayType, place: str | None = None) -> None:
        self.memory, self.code, self.type = memory, memory.code, type
        self.is_list, self.shape = isinstance(type, ListType), type.least_shape
        self.in_place = self._fits_in_place(type)
        self.slot_type = LIST if self.is_list else "ptr" if type.shape else scalar_type(type.dtype)
        unknown = [] if self.is_list else [axis for axis, size in enumerate(type.shape) if size is None]
        if place is not None:
            self.slot, self.sizes = place, {axis: self.code.offset(place, "i64", 1 + axis) for axis in unknown}
            return
        self.slot = memory.allocate(type.dtype, self.shape).pointer if self.in_place else self.code.slot(self.slot_type)
        self.sizes = {axis: self.code.slot("i64") for axis in unknown}

    @staticmethod
    def _fits_in_place(type: ArrayType) -> bool:
        return bool(type.shape) and not isinstance(type, ListType | RefType) and is_small(type)

    @classmethod
    def size(cls, type: ArrayType) -> int:
        return (type.size or 0) * type.dtype.itemsize if cls._fits_in_place(type) else 8 * max(3, 1 + len(type.shape))

    def prepare(self, value: Value, is_last_use: bool) -> Array | None:
        """Get hold of the value. Nothing is sent until every channel has done so, since they may swap."""
        if self.is_list:
            return self.memory.take_list(value, is_last_use)
        array = self.memory[value]
        if not self.in_place:
            return self.memory.take(value, True, is_last_use) if self.shape else array
        if isinstance(array, Strided) and array.is_whole and array.pointer == self.slot:
            return None
        return self.memory.copy_of(array)

    def send(self, array: Array | None) -> None:
        if isinstance(array, Splat | List):
            self.code.store(self.slot_type, array.text, self.slot)
        elif isinstance(array, Strided) and self.in_place:
            self.memory.fill(dense(self.code, self.type.dtype, self.shape, Buffer(self.slot)), array)
        elif isinstance(array, Strided):
            self.code.store("ptr", array.pointer, self.slot)
            for axis, slot in self.sizes.items():
                self.code.store("i64", array.shape[axis], slot)

    def receive(self) -> Array:
        code, type, scope = self.code, self.type, self.memory.scope
        if self.in_place:
            return dense(code, type.dtype, self.shape, Buffer(self.slot, scope))
        text = code.load(self.slot_type, self.slot)
        if self.slot_type != "ptr":
            return List(type, text, scope) if self.is_list else Splat(text, type.dtype)
        shape = [code.load("i64", self.sizes[axis]) if size is None else size for axis, size in enumerate(type.shape)]
        return dense(code, type.dtype, shape, Buffer(text, scope, on_heap=True))


class Compiler(Memory):
    def __init__(self, code: Code, scope: Block, clock: Clock | None, first_call: Int = 0) -> None:
        super().__init__(code, scope)
        self.host, self.clock = HostSites(code, host_sites(scope), first_call), clock
        self.last_tick = "" if clock is None else clock.start(code)
        self.fused: set[Value] = set()
        # The memory of each reference from which a value was loaded without a copy.
        self.loaded: dict[Buffer, Value] = {}
        self._captures: dict[Block, list[Value]] = {}

    def tick(self, op: Operation | None) -> None:
        if self.clock is not None:
            self.clock.tick(self.code, self.last_tick, op)

    def write_out_factors(self, body: Block) -> None:
        """Give the right factors of a body's products contiguous rows once, and not each time that it runs."""
        is_tile = body.owner is not None and "in_tiles" in body.owner.attributes
        for op in body.ops:
            if op.primitive is in_sections or (is_tile and op.primitive.is_loop):
                self.write_out_factors(*op.regions)
            elif op.primitive.kind is Kind.PRODUCT and (factor := op.operands[1]).block is self.scope:
                array, is_wide = self[factor], (op.operands[0].type.shape[-2] or THIN_ROWS + 1) > THIN_ROWS
                is_shared = op.primitive is convolution.conv or (factor.ndim == 2 and is_wide)
                if is_shared and not (isinstance(array, Strided) and array.strides[-1] == 1):
                    self.written_out(factor)

    def captures(self, block: Block) -> list[Value]:
        if block not in self._captures:
            used = [value for op in block.ops for value in self.inputs(op)] + block.yields
            self._captures[block] = list(dict.fromkeys(v for v in used if v.block is not block and v.block is not None))
        return self._captures[block]

    def inputs(self, op: Operation) -> list[Value]:
        return op.operands + [value for region in op.regions for value in self.captures(region)]

    def before_writes(self, op: Operation) -> None:
        """A write itself deals with the operands that die in it."""
        written = references.written_by(op)
        for buffer, ref in self.loaded.items():
            if (ref in written or references.ANY in written) and ref in self.arrays:
                self.detach_readers(buffer, spared=() if op.regions else self.dying)

    def block(self, block: Block, inherited: Iterable[Value], finish: Callable[[], None]) -> None:
        """`inherited` is the outer values that die here. `finish` deals with the yields."""
        self.fused |= fused_values(block, self.inputs)
        owned = dict.fromkeys([*inherited, *block.arguments, *(result for op in block.ops for result in op.results)])
        last_use = {value: op for op in block.ops for value in self.inputs(op)}
        kept = set(block.yields)
        self.release([value for value in owned if value not in last_use and value not in kept])
        for op, following in zip(block.ops, [*block.ops[1:], None]):
            dying = [x for x in self.inputs(op) if x in owned and last_use[x] is op and x not in kept]
            self.dying = set(dying)
            self.temporaries = []
            if self.loaded and (op.regions or op.primitive.writes):
                self.before_writes(op)
            lower = _elementwise if op.primitive.elementwise else LOWERINGS.get(op.primitive)
            is_on_host = op in self.host.numbers and op.primitive is not effects.check
            lower(self, op) if lower and not is_on_host else self.host.call(self, op)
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
        prepared = [channel.prepare(x, last.get(x) == k) for k, (channel, x) in enumerate(zip(channels, values))]
        for channel, array in zip(channels, prepared):
            channel.send(array)


Lowering = Callable[[Compiler, Operation], None]


def lowers(
    *primitives: Primitive, only_if: Callable[[Operation], object] | None = None
) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(primitives, function))
        _CONDITIONS.update(dict.fromkeys(primitives, only_if) if only_if else {})
        return function

    return register


def refined(value: Value, shape: Sequence[Int]) -> list[Int]:
    return [found if known is None else known for known, found in zip(value.type.shape, shape, strict=True)]


def define(compiler: Compiler, op: Operation, array: Array) -> None:
    """Bind a recipe, and write it to memory now unless it fuses into its consumer."""
    result = op.results[0]
    if result in compiler.fused or not array.shape or isinstance(array, Splat):
        return compiler.bind(result, array)
    # Overwriting an operand that dies here saves an allocation, and keeps the cache warm.
    for operand in op.operands if op.primitive.elementwise and result not in compiler.destinations else ():
        own = compiler[operand]
        if isinstance(own, Strided) and (own.dtype, own.shape) == (array.dtype, array.shape) and own.buffers:
            if own.buffers[0].on_heap and list(own.buffers[0].holders) == [operand] and compiler.evict_readers(operand):
                compiler.fill(own, array)
                return compiler.bind(result, own)
    compiler.fill(compiler.result(result, array.shape), array)


def _elementwise(compiler: Compiler, op: Operation) -> None:
    operands, result = [compiler[value] for value in op.operands], op.results[0]
    shape: list[Int] = [1] * result.ndim
    for operand in operands:
        for axis, size in enumerate(operand.shape, result.ndim - len(operand.shape)):
            shape[axis] = size if shape[axis] == 1 else shape[axis]
    function, cost = functools.partial(instructions.apply, op), instructions.cost_of(op.primitive)
    define(compiler, op, Mapped(result.dtype, refined(result, shape), operands, function, cost))
