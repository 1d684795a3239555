"""A loop that narrows an array, as `x = x[1:]` does, carries the ends of the window in place of its elements."""

from collections.abc import Sequence

from to_static.ir import ops
from to_static.ir.analysis.accesses import keeps_shape
from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.builder import Builder
from to_static.ir.core import Block, Operation, Program, Value
from to_static.ir.passes.dead_code import remove_dead_code
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import indexing, shapes
from to_static.ir.structured import Carried, If, Loop
from to_static.ir.text.dump import dumped
from to_static.ir.types import INT64, ArrayType

# A start, a length and a step for each axis, one after another.
Ends = list[Value]


def _wider(value: Value) -> Sequence[Value] | None:
    """What it may be a window of, if it is one."""
    op = value.producer
    if op is None or op.regions:
        return data_sources(value) or None
    is_slice = op.primitive is indexing.read and "i" not in op.attributes["spec"]
    return op.operands[:1] if is_slice or (op.primitive is shapes.reshape and keeps_shape(op)) else None


def _windows(variable: Carried) -> set[Value]:
    """All the values that a variable passes through, if each is a window of its first."""
    found, pending = {variable.argument}, [variable.updated]
    while pending:
        if (value := pending.pop()) not in found:
            if (sources := _wider(value)) is None or not _is_inside(value.block, variable.argument.block):
                return set()
            found.add(value)
            pending += sources
    return found | {variable.final} if any(x.made_by(indexing.read) for x in found) else set()


def _is_inside(block: Block | None, outer: Block | None) -> bool:
    while block is not outer and block is not None and block.owner is not None:
        block = block.owner.block
    return block is outer


class _Windows(Replay):
    def __init__(self, name: str) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        # For each old value that is a window, the new array that it lies in, and where.
        self.arrays: dict[Value, Value] = {}
        self.ends: dict[Value, Ends] = {}

    def open(self, window: Value, ends: Ends) -> Value:
        """An axis whose size is known keeps that size."""
        sizes = window.type.shape
        key = [(ends[3 * k], ends[3 * k + 1] if n is None else n, ends[3 * k + 2]) for k, n in enumerate(sizes)]
        self.ends[window] = ends
        return ops.read(self.arrays[window], key)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.regions or not op.results or op.results[0] not in self.arrays:
            return super().operation(op, operands)
        ends = list(self.ends[op.operands[0]])
        for k, entry in enumerate(indexing.key_of(op) if op.primitive is indexing.read else []):
            if isinstance(entry, tuple):
                start, _, step = ends[3 * k : 3 * k + 3]
                ends[3 * k : 3 * k + 3] = start + self[entry[0]] * step, self[entry[1]], self[entry[2]] * step
        self.ends[op.results[0]] = ends
        return super().operation(op, operands)

    def leaves(self, values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        return [
            leaf for x, model in zip(values, models) for leaf in (self.ends[x] if model in self.arrays else [self[x]])
        ]

    def joined(self, models: Sequence[Value], leaves: Sequence[Value]) -> list[Value]:
        rest = iter(leaves)
        return [
            self.open(x, [next(rest) for _ in range(3 * x.ndim)]) if x in self.arrays else next(rest) for x in models
        ]

    def branch(self, old: If) -> list[Value]:
        blocks = [Block(), Block()]
        for block, region in zip(blocks, old.branches):
            with self.builder.inside(block):
                self.block(region)
                block.yields = self.leaves(region.yields, old.results)
        self.builder.location = old.op.location
        return self.joined(old.results, ops.add_if(old.condition, *blocks))

    def loop(self, old: Loop) -> list[Value]:
        carried, initial, types = Loop(old.op).carried, list[Value](), list[ArrayType]()
        for variable in carried:
            if variable.argument in self.arrays:
                initial += self.ends[variable.initial]
            elif (windows := _windows(variable)) and windows.isdisjoint(self.arrays):
                self.arrays.update(dict.fromkeys(windows, array := self[variable.initial]))
                initial += [ops.as_value(n) for size in ops.shape(array) for n in (0, size, 1)]
            else:
                initial.append(self[variable.initial])
            is_window = variable.argument in self.arrays
            types += [ArrayType(INT64)] * 3 * variable.argument.ndim if is_window else [variable.argument.type]
            self.arrays.update({variable.final: self.arrays[variable.argument]} if is_window else {})
        with self.builder.inside((body := ops.loop_body(old.count, types)).block):
            goes_on, *_ = self.block(old.body.block, [body.index, *self.joined(old.body.carried, body.carried)])
            body.close(goes_on, self.leaves(old.body.updated, old.body.carried))
        new = self.finish_loop(old, old.count, old.condition, initial, body)
        return [new.trips, *self.joined(old.final, new.final)]


@dumped
def with_windows(program: Program) -> Program:
    variables = (x for op in program.block.walk() if op.primitive.is_loop for x in Loop(op).carried)
    if not any(None in x.argument.type.shape and _windows(x) for x in variables):
        return program
    return remove_dead_code(_Windows(program.name).program(program))
