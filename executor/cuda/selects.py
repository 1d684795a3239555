"""Takes out the branches on a device's scalar that are not worth a wait.

Most come from `max(a, b)` of CuPy's 0-d arrays, and from a variable that holds such an array or else a Python number.
"""

from collections.abc import Sequence

from to_static.executor.cuda.placement import device_values
from to_static.executor.cuda.scalars import has_expression
from to_static.ir import Block, Builder, If, ListType, Operation, Program, Value, ops
from to_static.ir.passes import Replay, simplify
from to_static.ir.primitives import control, elementwise
from to_static.ir.text.dump import dumped

MOST_SPECULATED = 32


def _is_harmless(op: Operation) -> bool:
    """On the host, NumPy raises for a negative power of an integer."""
    is_whole_power = op.primitive is elementwise.pow and op.results[0].dtype.kind in "iu"
    return op.primitive.elementwise and not op.primitive.may_raise and not is_whole_power and has_expression(op)


def _is_scalar(value: Value) -> bool:
    return not value.ndim and not isinstance(value.type, ListType)


def _is_cheap(block: Block) -> bool:
    inside = list(block.walk())
    are_harmless = all(op.primitive is control.if_ or _is_harmless(op) for op in inside)
    values = (*block.yields, *(result for op in inside for result in op.results))
    return len(inside) <= MOST_SPECULATED and are_harmless and all(map(_is_scalar, values))


def _differences(then: Block, orelse: Block) -> set[tuple[Value, Value]] | None:
    """If both do the same to different scalars, those."""
    pairs, twins = list[tuple[Value, Value]](), dict[Value, Value]()
    if len(then.ops) != len(orelse.ops) or not all(map(_is_harmless, then.ops)):
        return None
    for a, b in zip(then.ops, orelse.ops):
        if (a.primitive, a.attributes) != (b.primitive, b.attributes):
            return None
        pairs += zip(a.operands, b.operands)
        twins.update(zip(a.results, b.results))
    pairs = [(a, b) for a, b in [*pairs, *zip(then.yields, orelse.yields)] if twins.get(a, a) is not b]
    is_outer = all(a.block is not then and b.block is not orelse for a, b in pairs)
    return set(pairs) if is_outer and all(a.type == b.type and _is_scalar(a) for a, b in pairs) else None


class _Select(Replay):
    def __init__(self, builder: Builder, on_device: set[Value]) -> None:
        super().__init__(builder)
        self.on_device, self.has_changed = on_device, False

    def branch(self, old: If) -> list[Value]:
        if If(old.op).condition not in self.on_device:
            return super().branch(old)
        if all(map(_is_cheap, old.branches)):
            self.has_changed = True
            return [ops.where(old.condition, *pair) for pair in zip(*map(self.block, old.branches))]
        if (differing := _differences(*old.branches)) is None:
            return super().branch(old)
        self.has_changed = True

        def chosen(a: Value, b: Value) -> Value:
            return ops.where(old.condition, self[a], self[b]) if (a, b) in differing else self[a]

        for a, b in zip(old.then.ops, old.orelse.ops):
            self.mapping.update(zip(a.results, self.operation(a, list(map(chosen, a.operands, b.operands)))))
        return list(map(chosen, old.then.yields, old.orelse.yields))


@dumped
def with_selects(program: Program, device_inputs: Sequence[bool]) -> Program:
    """A selected value is on the device, and so may be the condition of another branch."""
    while any(op.primitive is control.if_ for op in program.block.walk()):
        replay = _Select(Builder(Program(program.name)), device_values(program, device_inputs))
        selected = replay.program(program)
        if not replay.has_changed:
            break
        program = simplify(selected)
    return program
