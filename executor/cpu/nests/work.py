"""How long code takes, in scalar instructions and very roughly."""

import math
from collections import Counter
from collections.abc import Container, Iterable

from to_static.executor.cpu.llvm.instructions import cost_of
from to_static.ir import FLOAT64, Block, Kind, Loop, Operation, Value, ops
from to_static.ir.core import Size
from to_static.ir.passes import Replay
from to_static.ir.primitives import effects, indexing, shapes, ufuncs

# Each product of sizes that only the run knows, with its factor.
Work = Counter[tuple[Size, ...]]
_LANES = 4
# What it takes to start on an array, and on one of NumPy's routines.
_ARRAY_OVERHEAD, _ROUTINE_OVERHEAD = 4, 200
_LARGEST_PLAUSIBLE = 1 << 24


class Estimator:
    """A size made inside `blocks` is guessed: from its bounds if it is one of `indices`, or else as `assumed`."""

    def __init__(self, blocks: Container[Block | None], indices: Container[Value], assumed: int) -> None:
        self.blocks, self.indices, self.assumed = blocks, indices, assumed

    def _product(self, sizes: Iterable[Size], factor: float) -> Work:
        unknown = []
        for size in sizes:
            if isinstance(size, int):
                factor *= size
            elif (size[0] if isinstance(size, tuple) else size).block not in self.blocks:
                unknown.append(size)
            elif (
                isinstance(size, Value) and size in self.indices and size.bounds and size.bounds[1] < _LARGEST_PLAUSIBLE
            ):
                factor *= max(size.bounds[0] + size.bounds[1], 2) / 2
            else:
                factor *= self.assumed
        return Counter({tuple(unknown): math.ceil(factor)})

    def of(self, operations: Iterable[Operation]) -> Work:
        total = Work()
        for op in operations:
            total.update(self._of_one(op))
        return total

    def _of_one(self, op: Operation) -> Work:
        primitive = op.primitive
        if primitive.is_loop:
            count = self.assumed if (loop := Loop(op)).count is None else shapes.size_of(loop.limit)
            if isinstance(count, int) and ops.settled(loop.body.goes_on) is not True:
                count = min(count, self.assumed)
            ((sizes, factor),) = self._product([count], 1).items()
            return Counter({sizes + inner: factor * own for inner, own in self.of(loop.body.block.ops).items()})
        if op.regions:
            return max((self.of(region.ops) for region in op.regions), key=lambda work: work.total())
        if primitive.kind in (Kind.VIEW, Kind.LIST) or primitive in (effects.load, shapes.dim):
            return Counter({(): 1})
        is_write = primitive.kind is Kind.WRITE or (primitive.writes and len(op.operands) > 1)
        values = (
            op.operands[1:2]
            if is_write
            else op.results
            if primitive.elementwise or primitive is indexing.gather
            else op.operands + op.results
        )
        sizes = max(
            (x.sizes for x in values), key=lambda sizes: self._product(sizes, 1).total() * len(sizes), default=()
        )
        if not sizes:
            return Counter({(): cost_of(primitive)})
        if primitive.kind is Kind.PRODUCT:
            return self._product([*op.operands[0].sizes, op.operands[1].sizes[-1]], 0.5 / _LANES) + Counter({(): 8})
        if primitive.elementwise or is_write or primitive.kind is Kind.REDUCTION or primitive is shapes.concat:
            return self._product(sizes, cost_of(primitive) / _LANES) + Counter({(): _ARRAY_OVERHEAD})
        if primitive is ufuncs.ufunc or primitive.is_pure and len(sizes) > 1:
            return self._product(sizes, 32) + Counter({(): _ROUTINE_OVERHEAD})
        return self._product(sizes, 2) + Counter({(): _ARRAY_OVERHEAD})


def _in_replay(size: Size, replay: Replay) -> ops.Index:
    """A size may still name a value that has since been removed."""
    value, axis = size if isinstance(size, tuple) else (size, None)
    new = replay.mapping.get(value) if isinstance(value, Value) else None
    if new is None or not (new.block is None or new.block.open):
        return _LANES
    return new if axis is None else ops.dim(new, axis)


def at_run_time(work: Work, replay: Replay) -> Value:
    """As a float, which cannot overflow."""
    total: Value = ops.cast(ops.as_value(0), FLOAT64)
    for sizes, factor in work.items():
        known = (_in_replay(size, replay) for size in sizes)
        total += math.prod((ops.cast(ops.as_value(n), FLOAT64) for n in known), start=float(factor))
    return total
