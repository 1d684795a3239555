"""Writes an argument where it lies, once.

A trace keeps a written argument as a value, and repeats each write in the caller's memory. While the two hold the same,
the value may as well be read from the memory, and then nothing needs the value's own updates.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.ir import ArrayType, Block, Constant, If, Loop, Operation, Program, Value
from to_static.ir.analysis.accesses import keeps_shape
from to_static.ir.analysis.facts import are_same
from to_static.ir.passes import remove_dead_code
from to_static.ir.primitives import control, effects, indexing, shapes
from to_static.ir.text.dump import dumped
from to_static.ir.types import is_subtype

# The values that equal what the memory holds.
Held = frozenset[Value]
# For each value that it holds or held, where it last did: after an operation, or at the start of a block.
Known = dict[Value, Operation | Block]


class _Use(NamedTuple):
    """An operand or a yield that could come from the memory as it was at `since`."""

    values: list[Value]
    position: int
    since: Operation | Block


def _is_equal(a: Value, b: Value) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.type == b.type and a.data.tobytes() == b.data.tobytes()
    return a is b


def _repeats(store: Operation, update: Operation) -> bool:
    key, value = indexing.key_of(store), store.operands[1]
    if update.attributes.get("mode") != "set" or "spec" not in update.attributes:
        return False
    if (read := value.made_by(indexing.read)) and read[0] is update.results[0] and value.producer is not None:
        return are_same(key, indexing.key_of(update)) and are_same(key, indexing.key_of(value.producer))
    return _is_equal(value, update.operands[1]) and are_same(key, indexing.key_of(update))


class _Mirror:
    """Follows what the memory of one argument holds."""

    def __init__(self, ref: Value, written_by: Callable[[Operation], set[Value]]) -> None:
        self.ref, self.written_by = ref, written_by
        self.uses: list[_Use] = []
        # Each store with the write that it repeats.
        self.repeats: list[tuple[Operation, Operation]] = []

    def _is_written_by(self, op: Operation) -> bool:
        return self.ref in (written := self.written_by(op)) or references.ANY in written

    def _note(self, values: list[Value], known: Known) -> None:
        for position, value in enumerate(values):
            is_worth_loading = value in known and value.block is not None and shapes.filling(value) is None
            if is_worth_loading and is_subtype(ArrayType(self.ref.dtype, self.ref.type.shape), value.type):
                self.uses.append(_Use(values, position, known[value]))

    def _note_all(self, op: Operation, known: Known) -> None:
        if not known.keys().isdisjoint(op.operands):
            self._note(op.operands, known)
        for region in op.regions:
            for inner in region.ops:
                self._note_all(inner, known)
            self._note(region.yields, known)

    def block(self, block: Block, held: Held, outer: Known) -> Held:
        known, updates = outer | dict.fromkeys(held, block), list[Operation]()
        for op in block.ops:
            if op.primitive is effects.load and op.operands[0] is self.ref:
                held = frozenset(op.results)
                known[op.results[0]] = op
            elif op.primitive is shapes.reshape and op.operands[0] in held and keeps_shape(op):
                held, known[op.results[0]] = held | {op.results[0]}, known[op.operands[0]]
            elif not self._is_written_by(op):
                self._note_all(op, known)
                updates += [op] if op.primitive is indexing.update and op.operands[0] in held else []
            else:
                self._note(op.operands, known)
                held, updates = self._write(op, held, known, updates), []
                known.update(dict.fromkeys(held, op))
        self._note(block.yields, known)
        return held

    def _write(self, op: Operation, held: Held, known: Known, updates: list[Operation]) -> Held:
        if op.primitive is control.if_:
            first, second = (self.block(region, held, known) for region in If(op).branches)
            results = zip(op.results, If(op).then.yields, If(op).orelse.yields)
            return (first & second) | {result for result, a, b in results if a in first and b in second}
        if op.primitive.is_loop:
            return self._loop(Loop(op), held, known)
        if op.primitive is not effects.store:
            # The trace goes on with its value after a host call, so that call is known to leave the memory alone.
            return frozenset() if op.regions else held
        if set(op.attributes["spec"]) == {":"}:
            if (write := self._only_change(op, held)) is not None:
                self.repeats.append((op, write))
            return frozenset(op.operands[1:])
        if (update := next((each for each in updates if _repeats(op, each)), None)) is None:
            return frozenset()
        self.repeats.append((op, update))
        if (read := op.operands[1].producer) is not None and read.operands[:1] == update.results:
            self._note(
                read.operands, {update.results[0]: op} if op.block.ops[op.block.ops.index(op) - 1] is read else {}
            )
        return frozenset(update.results)

    def _only_change(self, store: Operation, held: Held) -> Operation | None:
        """The one write, perhaps under another shape, by which a whole new value differs from the memory."""
        (changed,) = store.operands[1].made_by(shapes.reshape)[:1] or store.operands[1:]
        if (write := changed.producer) is None or write.block is not store.block or not is_lowered(write):
            return None
        if write.primitive is not indexing.scatter and write.attributes.get("mode") != "set":
            return None
        if write.operands[0] in held:
            return write
        is_reshaped = not held.isdisjoint(write.operands[0].made_by(shapes.reshape)[:1])
        return write if is_reshaped and changed.type.size is not None else None

    def _loop(self, loop: Loop, held: Held, known: Known) -> Held:
        if self.ref not in self.written_by(loop.op):
            self.block(loop.body.block, held, known)
            return held
        counts, variables = (len(self.uses), len(self.repeats)), [x for x in loop.carried if x.initial in held]
        while True:
            del self.uses[counts[0] :], self.repeats[counts[1] :]
            ends = self.block(loop.body.block, frozenset(x.argument for x in variables), known)
            if all(x.updated in ends for x in variables):
                return frozenset(x.final for x in variables)
            variables = [x for x in variables if x.updated in ends]


def _make_direct(store: Operation, write: Operation) -> None:
    ref, shape = store.operands[0], write.results[0].type.shape
    if write.primitive is indexing.scatter:
        store.primitive, store.attributes = references.store_scattered, dict(write.attributes)
    else:
        store.attributes = {"spec": write.attributes["spec"]}
    store.attributes |= {"shape": shape} if None not in shape and shape != ref.type.shape else {}
    store.operands = [ref, *write.operands[1:]]


def _rewrite(mirror: _Mirror) -> None:
    loads: dict[Operation | Block, Value] = {}
    for values, position, since in mirror.uses:
        if since not in loads:
            block = since if isinstance(since, Block) else since.block
            load = Operation(effects.load, [mirror.ref], {}, block, block.ops[0].location if block.ops else None)
            loads[since] = load.add_result(ArrayType(mirror.ref.dtype, mirror.ref.type.shape), mirror.ref.name)
            loads[since].sizes = mirror.ref.sizes
            block.ops.insert(0 if isinstance(since, Block) else block.ops.index(since) + 1, load)
        values[position] = loads[since]
        if isinstance(since, Operation) and since.primitive is effects.store:
            if (read := since.operands[1].producer) is not None and read.operands is values:
                # What was stored is read back from the memory, since later operations may share that read.
                since.block.ops.remove(read)
                since.block.ops.insert(since.block.ops.index(since) + 2, read)
    for store, write in mirror.repeats:
        _make_direct(store, write)


@dumped
def in_place(program: Program) -> Program:
    """This changes the program itself."""
    loads = [op for op in program.block.ops if op.primitive is effects.load and not is_small(op.results[0].type)]
    written_by = functools.cache(references.written_by)
    for load in loads:
        (mirror := _Mirror(load.operands[0], written_by)).block(program.block, frozenset(), {})
        _rewrite(mirror)
    return remove_dead_code(program) if loads else program
