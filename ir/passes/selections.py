"""Computes `x[mask] = f(y[mask])` and `y[mask].sum()` on whole arrays, where that is quicker than picking elements."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from to_static.ir import ops
from to_static.ir.builder import Builder
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.ops.powers import SMALL_POWERS
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import control, indexing, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.text.dump import dumped
from to_static.ir.types import INT64, is_half

# A mask may select next to nothing. Up to the first number of operations on all elements take about as long as finding
# that out. With more, on an array past the second size, each run counts first, and picks if under the share is set.
_MOST_UNCOUNTED, _LARGEST_UNCOUNTED, _LEAST_SHARE = 8, 4096, 16
# For all the uses of one mask together.
_MOST_WORK, _COSTLY = 128, 12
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
    """What is computed from the elements where `mask` is true, and the work of that for each."""

    mask: Value
    work: int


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


def _is_chosen(nonzero: Operation) -> bool:
    if (branch := nonzero.block.owner) is None or branch.primitive is not control.if_:
        return False
    scaled = [factor for x in branch.operands[0].made_by(each.lt) for factor in x.made_by(each.mul)]
    return any(x.made_by(reductions.reduce) and x.dtype == INT64 for x in scaled)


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
            # One in a branch of its own is the choice of an earlier run of this pass.
            for mask in () if _is_chosen(op) else (*operands, *operands[0].made_by(shapes.reshape)[:1]):
                self.masks[self.builder.block, *ops.nonzero(mask)] = mask
        elif op.primitive is indexing.gather and (found := self.mask_for(operands[0], operands[1:])) is not None:
            self.selected[results[0]] = _Selected(found, 0)
        elif op.primitive.elementwise and results[0].producer is not None and (work := _work(op)) is not None:
            parts = [self.selected.get(x) for x in dict.fromkeys(results[0].producer.operands) if x.ndim]
            if parts and parts[0] and all(part and part.mask is parts[0].mask for part in parts):
                total = work + sum(part.work for part in parts if part)
                self.selected.setdefault(results[0], _Selected(parts[0].mask, min(total, _MOST_WORK)))
        return results

    def again(self, value: Value, indices: list[Value]) -> Value:
        """From the elements at these indices, or from all."""

        @functools.cache
        def made(x: Value) -> Value:
            if (op := x.producer) is None or x not in self.selected:
                return x
            if op.primitive is indexing.gather:
                return ops.gather(op.operands[0], indices) if indices else op.operands[0]
            return self.builder.add(op.primitive, list(map(made, op.operands)), op.attributes)[0]

        return made(value)

    def whichever_pays(
        self, mask: Value, work: int, whole: Callable[[], Value], picked: Callable[[list[Value]], Value]
    ) -> Value:
        self.work[mask] += work + 4
        if work <= _MOST_UNCOUNTED or (mask.type.size or math.inf) <= _LARGEST_UNCOUNTED:
            return whole()

        def by_positions() -> list[Value]:
            with self.builder.afresh():
                return [picked(ops.nonzero(mask))]

        is_dense = _count(mask) * _LEAST_SHARE > ops.size(mask)
        return ops.cond(is_dense, lambda: [whole()], by_positions)[0]

    def reduced(self, value: Value, mode: str) -> Value | None:
        mask, work = self.selected[value]
        if self.work[mask] > _MOST_WORK or value.block is not self.builder.block:
            return None
        neutral = Constant(reductions.neutral_element(mode, value.dtype))
        return self.whichever_pays(
            mask,
            work,
            lambda: ops.reduce(mode, ops.where(mask, self.again(value, []), neutral)),
            lambda indices: ops.reduce(mode, self.again(value, indices)),
        )

    def written(self, x: Value, value: Value, *indices: Value, mode: str) -> Value | None:
        mask, part, filling = self.mask_for(x, list(indices)), self.selected.get(value), shapes.filling(value)
        if mask is None or mode not in ("set", "add") or (filling is None and (part is None or part.mask is not mask)):
            return None

        def whole() -> Value:
            new = self.again(value if filling is None else filling, [])
            return ops.where(mask, new if mode == "set" else x + new, x)

        found = self.whichever_pays(
            mask, part.work if part else 0, whole, lambda at: ops.scatter(x, at, self.again(value, at), mode)
        )
        return ops.reshape(found, ops.shape(x))

    def on_whole_arrays(self, op: Operation, operands: list[Value]) -> Value | None:
        if op.primitive is reductions.reduce and operands[0] in self.selected:
            return self.reduced(operands[0], op.attributes["mode"])
        return self.written(*operands, **op.attributes) if op.primitive is indexing.scatter else None


def _count(mask: Value) -> Value:
    count = ops.reduce_sum(ops.cast(mask, INT64))
    count.bounds = count.bounds or (0, shapes.LARGEST_SIZE)
    return count


class _Counts(Replay):
    """Where only the number of positions is needed."""

    def __init__(self, name: str, counted: set[Value]) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.counted = counted

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is shapes.dim and op.operands[0] in self.counted:
            (mask,) = operands[0].made_by(indexing.nonzero)
            return [_count(next(iter(mask.made_by(shapes.reshape)), mask))]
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
