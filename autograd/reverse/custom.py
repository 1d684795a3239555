"""Values whose derivatives are given programs: a user's own, or one that recomputes the forward pass."""

from collections.abc import Callable, Sequence

from to_static.autograd.forward.push import mark_tangents
from to_static.autograd.reverse.expand import expand_gradients, mark_gradient
from to_static.autograd.reverse.mode import mode
from to_static.autograd.reverse.transposition import transposed
from to_static.autograd.rules.table import FORWARD_RULES, RULES, Tangents, or_zeros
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
    forward: Program | None = None,
) -> Value | None:
    """One replay for each input; the builder shares what they have in common."""
    if not outputs <= position < outputs + len(backward.outputs):
        return None
    seeds = [or_zeros(grad, result) for grad, result in zip(grads, results)]
    builder = ops.active_builder()
    if (key := (backward, builder.block, *results)) not in builder.replayed:
        builder.replayed[key] = Replay(builder).block(backward.block, [*seeds, *results, *operands[outputs:]])
    return builder.replayed[key][position - outputs]


def _forward_rule(
    tangents: Tangents,
    results: Sequence[Value],
    *operands: Value,
    outputs: int,
    backward: Program,
    forward: Program | None = None,
) -> Tangents:
    inputs = slice(outputs, outputs + len(backward.outputs))
    known = [*results, *operands[outputs:]]
    if forward is None:
        return transposed(backward.block, dict(zip(backward.inputs[outputs:], known)), results, tangents[inputs])
    seeds = [or_zeros(t, x) for t, x in zip(tangents[inputs], operands[inputs])]
    with building(None):
        forward = expand_gradients(forward)
    return Replay(ops.active_builder()).block(forward.block, [*seeds, *known])


RULES[control.custom_gradient], FORWARD_RULES[control.custom_gradient] = _rule, _forward_rule
# Takes a replay that maps each value to an input of the rule's program, and the cotangents or tangents.
Rule = Callable[[Replay, list[Value]], list[Value]]


def _program(name: str, rule: Rule, seeds: Sequence[Value], given: Sequence[Value]) -> Program:
    replay = Replay(Builder(program := Program(name), keep_distinct=True))
    changes = [program.block.add_argument(value.type, "grad") for value in seeds]
    replay.mapping.update(zip(given, replay.add_inputs(given)))
    with building(replay.builder):
        program.block.yields = rule(replay, changes)
    return program


def _attach(
    outputs: Sequence[Value], inputs: Sequence[Value], extras: Sequence[Value], pull: Rule, push: Rule | None
) -> list[Value]:
    given = [*outputs, *inputs, *extras]
    programs = {"backward": remove_dead_code(expand_gradients(_program("custom_backward", pull, outputs, given)))}
    if push is not None:
        programs["forward"] = _program("custom_forward", push, inputs, given)
    stopped = [ops.stop_gradient(value) for value in outputs]
    return bind(control.custom_gradient, *stopped, *inputs, *extras, outputs=len(outputs), **programs)


def with_rules(
    inputs: Sequence[Value], outputs: Sequence[Value], backward: Block | None, forward: Block | None = None
) -> list[Value]:
    """`backward` takes the outputs' cotangents and yields the inputs'. `forward` takes and yields tangents.

    Each may read any value in scope. One that is left out is the transpose of the other.
    """
    read = (x for block in (backward, forward) if block is not None for x in block.captures())
    extras = [x for x in dict.fromkeys(read) if x not in inputs and x not in outputs]

    def pull(replay: Replay, grads: list[Value]) -> list[Value]:
        if backward is not None:
            return replay.block(backward, grads)
        assert forward is not None
        return transposed(forward, replay.mapping, [replay[x] for x in inputs], grads)

    return _attach(
        outputs, inputs, extras, pull, None if forward is None else lambda replay, seeds: replay.block(forward, seeds)
    )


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

    def again(given: Replay, starts: Sequence[Value]) -> list[Value]:
        replay = WithoutEffects(given.builder)
        replay.mapping = {x: given[x] for x in read} | dict(zip(inputs, starts))
        for op in forward:
            replay.step(op)
        return [replay[y] for y in outputs]

    def pull(given: Replay, grads: list[Value]) -> list[Value]:
        # Without the barrier, simplifying would find the first run's values and keep those alive instead.
        starts = [ops.elementwise("identity", given[x], barrier=True) for x in inputs]
        return mark_gradient(again(given, starts), grads, starts, follows_arrays=mode.follows_arrays)

    def push(given: Replay, seeds: list[Value]) -> list[Value]:
        duals = [bind(control.dual, given[x], seed) for x, seed in zip(inputs, seeds)]
        return mark_tangents(again(given, duals), duals)

    return _attach(outputs, inputs, [value for value in read if value not in inputs], pull, push)
