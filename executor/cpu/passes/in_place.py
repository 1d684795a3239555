"""Does without the copy of a written argument, where the program only reads and writes single elements of it.

A trace keeps such an argument as a value, and repeats each write in the caller's memory. While the two hold the same,
an element may as well be read from the memory.
"""

from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.lowerings.effects import peek
from to_static.ir import Block, Constant, If, Loop, Operation, Program, Value
from to_static.ir.core import Resource
from to_static.ir.passes import remove_dead_code
from to_static.ir.passes.dead_code import find_live
from to_static.ir.primitives import control, effects, indexing, shapes
from to_static.ir.text.dump import dumped


def _same(a: Value, b: Value) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.type == b.type and a.data.tobytes() == b.data.tobytes()
    return a is b


def _repeats(store: Operation, update: Operation) -> bool:
    is_alike = update.attributes == {"spec": store.attributes["spec"], "mode": "set"}
    return is_alike and all(map(_same, store.operands[1:], update.operands[1:]))


class _Mirror:
    """Follows which value the memory of one argument holds. None is for no value."""

    def __init__(self, ref: Value) -> None:
        self.ref = ref
        # The operations that could ask the memory instead.
        self.readers: list[Operation] = []

    def _may_write(self, op: Operation) -> bool:
        if op.primitive is effects.store:
            return op.operands[0] is self.ref
        return Resource.ARGUMENTS in op.primitive.writes and not effects.only_raises(op)

    def block(self, block: Block, held: Value | None) -> Value | None:
        update: Operation | None = None
        for op in block.ops:
            is_of_held = bool(op.operands) and op.operands[0] is held
            if op.primitive is effects.load and op.operands[0] is self.ref:
                held = op.results[0]
            elif is_of_held and op.primitive in (indexing.read, shapes.dim) and not op.results[0].ndim:
                self.readers.append(op)
            elif is_of_held and op.primitive is indexing.update:
                update = op
            elif self._may_write(op):
                follows = op.primitive is effects.store and update is not None and update.operands[0] is held
                held = update.results[0] if follows and update and _repeats(op, update) else None
            elif op.primitive is control.if_:
                held = self._branch(If(op), held)
            elif op.primitive.is_loop:
                held = self._loop(Loop(op), held)
        return held

    def _branch(self, branch: If, held: Value | None) -> Value | None:
        first, second = (self.block(region, held) for region in branch.branches)
        if first is second:
            return first
        results = zip(branch.op.results, branch.then.yields, branch.orelse.yields)
        return next((result for result, a, b in results if a is first and b is second), None)

    def _loop(self, loop: Loop, held: Value | None) -> Value | None:
        body, known = loop.body.block, len(self.readers)
        if not any(map(self._may_write, body.walk())):
            self.block(body, held)
            return held
        carried = next((variable for variable in loop.carried if variable.initial is held), None)
        if carried is not None and self.block(body, carried.argument) is carried.updated:
            return carried.final
        del self.readers[known:]
        return None


@dumped
def in_place(program: Program) -> Program:
    """This changes the program itself."""
    loads = [op for op in program.block.ops if op.primitive is effects.load and not is_small(op.results[0].type)]
    before = {}
    for load in loads:
        (mirror := _Mirror(load.operands[0])).block(program.block, None)
        for op in mirror.readers:
            before[op] = load, op.primitive, op.operands[0]
            op.primitive, op.operands[0] = peek if op.primitive is indexing.read else op.primitive, mirror.ref
    if not before:
        return program
    live = find_live([op for op in program.block.walk() if op.primitive.is_needed], program.outputs)[0]
    # Where the copy is needed anyway, LLVM knows more of it than of the caller's memory.
    for op, (load, primitive, value) in before.items():
        if load in live:
            op.primitive, op.operands[0] = primitive, value
    return remove_dead_code(program)
