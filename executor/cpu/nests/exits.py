"""A loop that can be left early, as by an exception that is caught, as it would be if it never were."""

from collections.abc import Iterator

from to_static.executor.cpu.nests.cells import give_up_unless
from to_static.ir import Builder, Constant, If, Loop, Operation, Program, Value, building
from to_static.ir.passes import Replay, simplify
from to_static.ir.primitives import control
from to_static.ir.primitives import elementwise as each
from to_static.ir.structured import alternatives


def _needed_for(value: Value, truth: bool) -> Iterator[tuple[Value, bool]]:
    """The conditions that this one has this value by, and itself."""
    yield value, truth
    if (op := value.producer) is None:
        return
    if op.primitive is each.not_:
        yield from _needed_for(op.operands[0], not truth)
    elif op.primitive is (each.and_ if truth else each.or_):
        for operand in op.operands:
            yield from _needed_for(operand, truth)
    elif op.primitive in (each.where, control.if_):
        sides = alternatives(op, value) if op.regions else op.operands[1:]
        for taken, (side, other) in zip((True, False), (sides, sides[::-1])):
            if isinstance(other, Constant) and bool(other.data) != truth:
                yield from _needed_for(op.operands[0], taken)
                yield from _needed_for(side, truth)


class _Hopeful(Replay):
    def __init__(self, loop: Loop) -> None:
        super().__init__(Builder(Program()))
        self.assumed = dict(_needed_for(loop.body.goes_on, True))

    def step(self, op: Operation) -> None:
        super().step(op)
        for result in filter(self.assumed.__contains__, op.results):
            give_up_unless(self[result] if self.assumed[result] else ~self[result])
            self.mapping[result] = Constant(self.assumed[result])

    def branch(self, old: If) -> list[Value]:
        if isinstance(old.condition, Constant):
            return self.block(old.then if old.condition.data else old.orelse)
        return super().branch(old)


def without_exits(op: Operation) -> tuple[Program, list[Value]]:
    """A program that gives the loop's final values, and what it takes."""
    hopeful, inputs = _Hopeful(Loop(op)), [x for x in dict.fromkeys(op.inputs()) if x.block is not None]
    for old, new in zip(inputs, hopeful.add_inputs(inputs)):
        hopeful.mapping[old], new.bounds = new, old.bounds
    with building(hopeful.builder):
        hopeful.step(op)
    (program := hopeful.builder.program).block.yields = [hopeful[x] for x in Loop(op).final]
    return simplify(simplify(program)), inputs
