"""Replays a loop with the arrays that it carries in cells, which its trips write in place."""

from to_static.executor.cpu.lowerings import references
from to_static.ir import Builder, Kind, Operation, Value, bind
from to_static.ir.passes import Replay
from to_static.ir.primitives import effects, indexing, shapes


def give_up_unless(condition: Value) -> None:
    """Only for a tile, which never raises."""
    bind(effects.check, condition, error=RuntimeError, message="a check that is only for tiles ran in order")


class InCells(Replay):
    """The loops and branches go on carrying each array as it was at first, which nothing then reads."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        # For each version of an array.
        self.cells: dict[Value, Value] = {}
        # Whether this is in a tile, whose work is undone if a check fails.
        self.is_tentative = False

    def current(self, value: Value) -> Value:
        return bind(effects.load, self.cells[value]) if value in self.cells else self[value]

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.regions or self.cells.keys().isdisjoint(op.operands):
            return super().operation(op, operands)
        if op.results and op.results[0] in self.cells:
            if op.primitive.kind is Kind.WRITE:
                store = effects.store if op.primitive is indexing.update else references.store_scattered
                self.builder.add(store, [self.cells[op.operands[0]], *operands[1:]], op.attributes)
            return operands[:1]
        if op.primitive is shapes.dim:
            return super().operation(op, [self.cells[op.operands[0]]])
        return super().operation(op, list(map(self.current, op.operands)))
