"""Values whose backward pass is a given program: a user's own, or one that recomputes the forward pass."""

import functools
from collections.abc import Callable, Sequence

from to_static.autograd.reverse.expand import expand_gradients, mark_gradient
from to_static.autograd.reverse.mode import mode
from to_static.autograd.rules.table import RULES
from to_static.ir import Block, Builder, ConversionError, ListType, Operation, Program, Value, bind, building, ops
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import control, effects
from to_static.ir.types import is_inexact


def _rule(
    position: int,
    grads: Sequence[Value | None],
    results: Sequence[Value],
    *operands: Value,
    outputs: int,
    backward: Program,
) -> Value | None:
    """One replay for each input; the builder shares what they have in common."""
    if not outputs <= position < outputs + len(backward.outputs):
        return None
    seeds = [ops.zeros_like(result) if grad is None else grad for grad, result in zip(grads, results)]
    builder = ops.active_builder()
    if (key := (backward, builder.block, *results)) not in builder.replayed:
        builder.replayed[key] = Replay(builder).block(backward.block, [*seeds, *results, *operands[outputs:]])
    return builder.replayed[key][position - outputs]


RULES[control.custom_gradient] = _rule


def _attach(
    outputs: Sequence[Value], inputs: Sequence[Value], extras: Sequence[Value], build: Callable[..., list[Value]]
) -> list[Value]:
    """`build(replay, grads)` gives the inputs' gradients. The replay maps each value to an input of their program."""
    replay = Replay(Builder(program := Program("custom_backward"), keep_distinct=True))
    given = [*outputs, *inputs, *extras]
    grads = [program.block.add_argument(value.type, "grad") for value in outputs]
    replay.mapping.update(zip(given, replay.add_inputs(given)))
    with building(replay.builder):
        program.block.yields = build(replay, grads)
    backward = remove_dead_code(expand_gradients(program))
    stopped = [ops.stop_gradient(value) for value in outputs]
    return bind(control.custom_gradient, *stopped, *inputs, *extras, outputs=len(outputs), backward=backward)


def with_backward(inputs: Sequence[Value], outputs: Sequence[Value], block: Block) -> list[Value]:
    """`block` takes the outputs' cotangents and yields the inputs'. It may read any value in scope."""
    extras = [x for x in block.captures() if x not in inputs and x not in outputs]
    return _attach(outputs, inputs, extras, lambda replay, grads: replay.block(block, grads))


class WithoutEffects(Replay):
    """For running a forward pass a second time."""

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive.writes and op.results:
            cause = "this gradient would have to make this call a second time, and could get another result"
            raise ConversionError(cause, "Draw random numbers outside the function, and pass them in.", op.location)
        return [] if op.primitive in (effects.host, effects.store) else super().operation(op, operands)


def recomputed(forward: Sequence[Operation], outputs: Sequence[Value]) -> list[Value]:
    """The outputs of some operations, with a backward pass that starts again from what those read."""
    made = {result for op in forward for result in op.results}
    used = [*(value for op in forward for value in op.inputs()), *outputs]
    read = list(dict.fromkeys(value for value in used if value not in made and value.block is not None))
    if any(isinstance(value.type, ListType) for value in read):
        raise ConversionError("a recomputed function cannot read a list of run-time length", "Pass it as an array.")
    inputs = [value for value in read if is_inexact(value.dtype)]

    if not inputs or not outputs:
        return list(outputs)

    def build(given: Replay, grads: list[Value]) -> list[Value]:
        replay = WithoutEffects(given.builder)
        # Without the barrier, simplifying would find the first run's values and keep those alive instead.
        barred = functools.partial(ops.elementwise, "identity", barrier=True)
        replay.mapping = {x: barred(given[x]) if x in inputs else given[x] for x in read}
        for op in forward:
            replay.step(op)
        ends, starts = [replay[y] for y in outputs], [replay[x] for x in inputs]
        return mark_gradient(ends, grads, starts, follows_arrays=mode.follows_arrays)

    return _attach(outputs, inputs, [value for value in read if value not in inputs], build)
