"""Merges the writes that a gradient makes to one array, each of which would be a pass over it.

A slice that is cleared and then added to is just set. The shifted slices that a stencil's gradient adds to become a
stencil again, which reads from a copy of the cotangent with zeros around it.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.lowerings import references
from to_static.ir import Block, Builder, Constant, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.facts import are_same
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import effects, indexing, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.text.dump import dumped

_LEAST_ELEMENTS, _MOST_GROWTH, _MOST_DEPTH = 256, 2, 6


def _is_backward_write(op: Operation, mode: str) -> bool:
    is_update = op.primitive is indexing.update and op.attributes["mode"] == mode
    return is_update and op.location is not None and op.location.is_backward


def _is_zero(value: Value) -> bool:
    filling = shapes.filling(value)
    return isinstance(filling := value if filling is None else filling, Constant) and not filling.data.any()


def _cleared_before(op: Operation, uses: Counter[Value]) -> Operation | None:
    before = op.operands[0].producer if _is_backward_write(op, "add") else None
    if before is None or not _is_backward_write(before, "set"):
        return None
    is_alone = uses[op.operands[0]] == 1 and before.block is op.block and not is_small(op.results[0].type)
    is_cleared = is_alone and _is_zero(before.operands[1]) and are_same(indexing.key_of(op), indexing.key_of(before))
    return before if is_cleared else None


def _corner(op: Operation) -> list[int] | None:
    """Where the block that it adds to starts, if that is known now."""
    if not _is_backward_write(op, "add") or (op.operands[1].type.size or 0) < _LEAST_ELEMENTS:
        return None
    corner = list[int]()
    for entry in indexing.key_of(op):
        start, _, step = (0, 0, 1) if entry is None else entry if isinstance(entry, tuple) else (entry, 0, 0)
        if not isinstance(start := ops.settled(start), int) or ops.settled(step) != 1:
            return None
        corner.append(start)
    return corner if op.results[0].dtype.kind == "f" else None


def _kept_zero_by(value: Value, block: Block, depth: int = 0) -> list[Value]:
    """The operands that it is computed from, if it is zero wherever they all are."""
    if (op := value.producer) is None or op.block is not block or depth >= _MOST_DEPTH:
        return []
    arrays = [x for x in op.operands if x.ndim]
    if any(x.type != value.type for x in arrays):
        return []
    if op.primitive in (each.neg, each.add, each.sub):
        return arrays if arrays == op.operands else []
    is_finite = any(isinstance(x, Constant) and not x.ndim and np.isfinite(x.data) for x in op.operands)
    is_scaled = (op.primitive is each.scale and arrays == op.operands[:1]) or (op.primitive is each.mul and is_finite)
    return arrays if is_scaled else []


def _sources(value: Value, block: Block, depth: int = 0) -> Iterator[Value]:
    if not (operands := _kept_zero_by(value, block, depth)):
        yield value
    for operand in operands:
        yield from _sources(operand, block, depth + 1)


class _Stencil(NamedTuple):
    writes: list[Operation]
    # Of all that is written.
    corner: list[int]
    margins: list[int]
    sources: list[Value]

    @property
    def shape(self) -> list[int]:
        return self.writes[0].operands[1].type.least_shape

    @property
    def padded_shape(self) -> list[int]:
        return [size + 2 * margin for size, margin in zip(self.shape, self.margins)]


def _stencil(writes: list[Operation]) -> _Stencil | None:
    corners = np.array([_corner(op) for op in writes])
    sources = list(dict.fromkeys(x for op in writes for x in _sources(op.operands[1], op.block)))
    stencil = _Stencil(writes, corners.min(0).tolist(), np.ptp(corners, 0).tolist(), sources)
    is_tight = math.prod(stencil.padded_shape) <= _MOST_GROWTH * math.prod(stencil.shape)
    return stencil if is_tight and len(writes) > 2 * len(sources) else None


def _stencils(program: Program, uses: Counter[Value]) -> dict[Operation, _Stencil]:
    """By their last writes."""
    chains: dict[Value, list[Operation]] = {}
    for op in program.block.walk():
        if _corner(op) is not None:
            last = chains.get(op.operands[0], [op])[-1]
            continues = (
                uses[op.operands[0]] == 1 and last.block is op.block and last.operands[1].type == op.operands[1].type
            )
            chains[op.results[0]] = [*(chains.pop(op.operands[0], []) if continues else []), op]
    return {writes[-1]: stencil for writes in chains.values() if (stencil := _stencil(writes))}


class _Merger(Replay):
    def __init__(self, name: str, cleared: dict[Operation, Operation], stencils: dict[Operation, _Stencil]) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.cleared, self.stencils = cleared, stencils
        self.padded: dict[Operation, dict[Value, Value]] = {}
        # A source is copied as soon as it is made, since what it reads is often cleared next.
        self.copied_after: dict[Operation | None, list[Operation]] = {}
        for last, stencil in stencils.items():
            for source in stencil.sources:
                self.copied_after.setdefault(source.producer if source.block is last.block else None, []).append(last)

    def make_room(self, op: Operation) -> None:
        if op in self.stencils and op not in self.padded:
            zeros = ops.full(self.stencils[op].padded_shape, 0, op.results[0].dtype)
            self.padded[op] = {source: bind(references.cell, zeros) for source in self.stencils[op].sources}

    def loop(self, old: Loop) -> list[Value]:
        """The zeros are written once for all trips, unless those may run at once."""
        for op in old.body.block.ops if old.op.attributes.keys().isdisjoint(("parallel", "independent")) else ():
            self.make_room(op)
        return super().loop(old)

    def copy(self, source: Value, last: Operation) -> None:
        self.make_room(last)
        key = [(margin, size, 1) for margin, size in zip(self.stencils[last].margins, self.stencils[last].shape)]
        ops.store(self.padded[last][source], key, self[source])

    def step(self, op: Operation) -> None:
        super().step(op)
        for last in self.copied_after.get(op, []):
            for source in filter(op.results.__contains__, self.stencils[last].sources):
                self.copy(source, last)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op in self.stencils:
            return [self.gathered(op)]
        if op not in self.cleared:
            return super().operation(op, operands)
        array, read = self.cleared[op].operands[0], op.operands[1].producer
        if read is not None and read.primitive is indexing.read and read.operands[0] is array:
            if are_same(indexing.key_of(read), indexing.key_of(op)):
                return [self[array]]
        return self.builder.add(op.primitive, [self[array], *operands[1:]], {**op.attributes, "mode": "set"})

    def gathered(self, last: Operation) -> Value:
        stencil = self.stencils[last]
        for source in stencil.sources:
            if source.producer is None or source.block is not last.block:
                self.copy(source, last)
        padded = {source: bind(effects.load, cell) for source, cell in self.padded[last].items()}
        sizes = [size + margin for size, margin in zip(stencil.shape, stencil.margins)]

        def shifted(value: Value, key: Sequence[ops.Entry], depth: int = 0) -> Value:
            if not _kept_zero_by(value, last.block, depth) or value.producer is None:
                return ops.read(padded[value], key)
            operands = [shifted(x, key, depth + 1) if x.ndim else self[x] for x in value.producer.operands]
            return bind(value.producer.primitive, *operands)

        def term(op: Operation) -> Value:
            starts = (
                margin + low - own for margin, low, own in zip(stencil.margins, stencil.corner, _corner(op) or ())
            )
            return shifted(op.operands[1], [(start, size, 1) for start, size in zip(starts, sizes)])

        total = functools.reduce(ops.add, map(term, stencil.writes))
        key = [(start, size, 1) for start, size in zip(stencil.corner, sizes)]
        return ops.update(self[stencil.writes[0].operands[0]], key, total, "add")


@dumped
def merged_adjoints(program: Program) -> Program:
    operations = list(program.block.walk())
    if not any(_is_backward_write(op, "add") for op in operations):
        return program
    yields = (x for op in operations for region in op.regions for x in region.yields)
    uses = Counter([*program.outputs, *yields, *(x for op in operations for x in op.operands)])
    stencils = _stencils(program, uses)
    merged = {op for stencil in stencils.values() for op in stencil.writes}
    cleared = {op: before for op in operations if op not in merged and (before := _cleared_before(op, uses))}
    return (
        remove_dead_code(_Merger(program.name, cleared, stencils).program(program)) if stencils or cleared else program
    )
