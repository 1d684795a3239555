"""Computes `x[mask] = f(y[mask])` and `y[mask].sum()` on whole arrays, where that is quicker than picking elements."""

from collections import Counter
from typing import NamedTuple

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.ops.powers import SMALL_POWERS
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import indexing, reductions, shapes
from to_static.ir.text.dump import dumped
from to_static.ir.types import INT64, is_half

# A mask may select next to nothing. This many operations on all elements take a few times as long as finding out.
_MOST_WORK, _COSTLY = 64, 12
_VECTORISED = (
    each.div,
    each.sqrt,
    each.exp,
    each.log,
    each.tanh,
    each.abs,
    each.floor,
    each.ceil,
    each.trunc,
    each.hypot,
)


class _Selected(NamedTuple):
    """The elements of `whole` where `mask` is true."""

    whole: Value
    mask: Value


def _work(op: Operation) -> int | None:
    """None for what takes a call for each element."""
    if op.primitive is each.pow:
        is_small = isinstance(power := op.operands[1], Constant) and not power.ndim and power.dtype.kind == "f"
        return _COSTLY if is_small and abs(float(power.data)) in SMALL_POWERS else None  # type: ignore[attr-defined]
    if any(is_half(x.dtype) for x in (*op.operands, *op.results)):
        return None
    if op.primitive.is_cheap or op.primitive in (each.real, each.imag, each.complex, each.conj):
        return None if op.primitive.is_transparent else 1
    return _COSTLY if op.primitive in _VECTORISED and op.operands[0].dtype.kind == "f" else None


class _Selections(Replay):
    def __init__(self, name: str) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        # By the block and the indices that `ops.nonzero` gives. Those from outside a loop are quicker as they are.
        self.masks: dict[tuple[Block | Value, ...], Value] = {}
        self.selected: dict[Value, _Selected] = {}
        self.work = Counter[Value]()

    def mask_for(self, x: Value, indices: list[Value]) -> Value | None:
        mask = self.masks.get((self.builder.block, *indices))
        return mask if mask is not None and mask.sizes == x.sizes and self.work[mask] <= _MOST_WORK else None

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if (simpler := self.on_whole_arrays(op, operands)) is not None:
            return [simpler]
        results = super().operation(op, operands)
        if op.primitive is indexing.nonzero:
            for mask in (*operands, *operands[0].made_by(shapes.reshape)[:1]):
                self.masks[self.builder.block, *ops.nonzero(mask)] = mask
        elif op.primitive is indexing.gather and (found := self.mask_for(operands[0], operands[1:])) is not None:
            self.selected[results[0]] = _Selected(operands[0], found)
        elif op.primitive.elementwise and (work := _work(op)) is not None:
            parts = [self.selected.get(x) for x in operands if x.ndim]
            if parts and parts[0] and all(part and part.mask is parts[0].mask for part in parts):
                wholes = [self.selected[x].whole if x.ndim else x for x in operands]
                (whole,) = self.builder.add(op.primitive, wholes, op.attributes)
                self.selected[results[0]] = _Selected(whole, parts[0].mask)
                self.work[parts[0].mask] += work
        return results

    def on_whole_arrays(self, op: Operation, operands: list[Value]) -> Value | None:
        if op.primitive is reductions.reduce and operands[0] in self.selected:
            whole, mask = self.selected[operands[0]]
            if self.work[mask] <= _MOST_WORK and mask in {
                x for key, x in self.masks.items() if key[0] is self.builder.block
            }:
                self.work[mask] += 4
                neutral = Constant(reductions.neutral_element(op.attributes["mode"], whole.dtype))
                return ops.reduce(op.attributes["mode"], ops.where(mask, whole, neutral))
        if op.primitive is indexing.scatter and op.attributes["mode"] in ("set", "add"):
            x, value, *indices = operands
            mask, part = self.mask_for(x, indices), self.selected.get(value)  # type: ignore[assignment]
            new = part.whole if part and part.mask is mask else shapes.filling(value)
            if mask is not None and new is not None:
                self.work[mask] += 4
                return ops.where(mask, new if op.attributes["mode"] == "set" else x + new, x)
        return None


class _Counts(Replay):
    """Where only the number of positions is needed."""

    def __init__(self, name: str, counted: set[Value]) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.counted = counted

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is shapes.dim and op.operands[0] in self.counted:
            (mask,) = operands[0].made_by(indexing.nonzero)
            count = ops.reduce_sum(ops.cast(next(iter(mask.made_by(shapes.reshape)), mask), INT64))
            count.bounds = 0, shapes.LARGEST_SIZE
            return [count]
        return super().operation(op, operands)


@dumped
def without_selections(program: Program) -> Program:
    if not any(op.primitive is indexing.nonzero for op in program.block.walk()):
        return program
    program = remove_dead_code(_Selections(program.name).program(program))
    operations = list(program.block.walk())
    counted = {op.results[0] for op in operations if op.primitive is indexing.nonzero}
    counted.difference_update(program.outputs, *(region.yields for op in operations for region in op.regions))
    counted.difference_update(*(op.operands for op in operations if op.primitive is not shapes.dim))
    return remove_dead_code(_Counts(program.name, counted).program(program)) if counted else program
