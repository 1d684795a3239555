"""Expands the markers of all transforms in turn. A `grad` becomes backward operations in the marker's own block."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from to_static.autograd.forward.push import LENGTHS, expand_tangent
from to_static.autograd.reverse.backward import Backward, insert_after_definition
from to_static.autograd.reverse.pullbacks import expand_pullback
from to_static.autograd.reverse.reach import expand_reach
from to_static.autograd.reverse.residuals import Residuals, can_start_over, insert
from to_static.autograd.reverse.squares import with_smooth_squares
from to_static.ir import Block, ConversionError, If, Location, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.dataflow import active_values, enclosing, gradient_sources, reachable, upstream
from to_static.ir.ops.control import Values
from to_static.ir.passes import copy_program, simplify
from to_static.ir.passes.lanes import expand_collect
from to_static.ir.passes.replay import substitute
from to_static.ir.passes.restructuring import restructured
from to_static.ir.passes.rows import expand_rows
from to_static.ir.primitives import control, elementwise, shapes
from to_static.ir.structured import alternatives
from to_static.ir.text.dump import dumped


def mark_gradient(
    outputs: Values, grads: Values, inputs: Values, blocked: Values = (), follows_arrays: bool = False
) -> list[Value]:
    """The gradients of `inputs`, at the insertion point. Its builder must keep values distinct."""
    how = {"follows_arrays": True} if follows_arrays else {}
    return bind(control.grad, *outputs, *grads, *inputs, *blocked, outputs=len(outputs), inputs=len(inputs), **how)


def _parts(marker: Operation) -> tuple[list[Value], ...]:
    """The outputs, their cotangents, the inputs, and the values that gradients do not pass."""
    if marker.primitive is control.reaches:
        return marker.operands[1:], [], marker.operands[:1], []
    count, operands = marker.attributes["outputs"], marker.operands
    if marker.primitive is not control.grad:
        return operands[:count], [], operands[count:], []
    end = 2 * count + marker.attributes["inputs"]
    return operands[:count], operands[count : 2 * count], operands[2 * count : end], operands[end:]


_EXPANDED = control.grad, control.reaches, control.tangent, control.collect, control.pullback


def _markers(block: Block) -> Iterator[Operation]:
    """In the order in which they were complete, so that a transform comes after those inside it."""
    for op in block.ops:
        for region in op.regions:
            yield from _markers(region)
        if op.primitive in _EXPANDED or "batches" in op.attributes:
            yield op


@dumped
def expand_gradients(program: Program, watches_budget: bool = False) -> Program:
    """Return a program without markers. With `watches_budget`, running it may raise OverBudget."""
    if next(_markers(program.block), None) is None:
        return program
    program = copy_program(program)
    for marker in list(_markers(program.block)):
        if marker.primitive is control.grad:
            _refuse_partial_gradients(marker)
    _anchor_inputs(program)
    program = with_smooth_squares(program, _is_higher_order(program))
    _note_kinks(program)
    program = restructured(_simplified(program), for_gradients=True)
    while markers := list(_markers(program.block)):
        first, watches = markers[0], watches_budget and can_start_over(program)
        if first.primitive is control.grad:
            _expand(first, watches)
        elif first.primitive is control.pullback:
            expand_pullback(program, first, watches)
        elif first.primitive is control.reaches:
            for marker in itertools.takewhile(lambda marker: marker.primitive is control.reaches, markers):
                tops, earlier = _context(marker)
                expand_reach(marker, earlier, {argument for block in tops for argument in block.arguments})
        else:
            expand = {control.tangent: expand_tangent, control.collect: expand_collect}.get(
                first.primitive, expand_rows
            )
            program = expand(program, first)
        program = _simplified(program)
    return program


def _simplified(program: Program) -> Program:
    """Also drops each `dual` whose tangents nothing needs, and refuses any tangent that is needed and unknown."""
    operations = list((program := simplify(program, keep_gradient_stops=True)).block.walk())
    wanted = {x.producer for op in operations if op.primitive is control.tangent for x in _parts(op)[2]}
    if idle := [op for op in operations if op.primitive is control.dual and op not in wanted]:
        for op in idle:
            op.primitive, op.operands = elementwise.identity, op.operands[:1]
        return _simplified(program)
    for op in operations:
        if op.primitive is control.unknown:
            raise op.attributes["error"]
    return program


def _derivatives(program: Program) -> dict[Operation, set[Value]]:
    """Each marker of a derivative, with what its outputs are computed from."""
    markers = (
        op for op in _markers(program.block) if op.primitive in (control.grad, control.tangent, control.pullback)
    )
    return {op: upstream(_parts(op)[0], follows_arrays=True) for op in markers}


def _is_higher_order(program: Program) -> bool:
    """Whether a derivative may itself be differentiated, here or by the caller's tape."""
    sources, returned = _derivatives(program), upstream(program.outputs)
    inner = set[Value]().union(*sources.values())
    return any(
        result in inner
        or (result in returned and op.primitive is control.grad and "follows_arrays" not in op.attributes)
        for op in sources
        for result in op.results
    )


def _note_kinks(program: Program) -> None:
    """Tell each forward derivative if it is the first of two, and at which lengths it is the second."""
    if not any(op.primitive is control.tangent for op in program.block.walk()):
        return
    for (first, sources), (second, later) in itertools.combinations(_derivatives(program).items(), 2):
        if later.isdisjoint(first.results):
            continue
        if first.primitive is control.tangent:
            first.attributes = {**first.attributes, "is_differentiated": True}
        elif second.primitive is control.tangent:
            kinks = {x.producer.location for x in sources if x.producer and x.producer.primitive in LENGTHS}
            known = second.attributes.get("second_order_at", ())
            second.attributes = {**second.attributes, "second_order_at": frozenset({*known, *kinks})}


def _anchor_inputs(program: Program) -> None:
    """Give each input a definition that simplifying cannot merge with an equal value."""
    markers = (
        op for op in _markers(program.block) if op.primitive in (control.grad, control.reaches, control.pullback)
    )
    inputs = dict.fromkeys(value for marker in markers for part in _parts(marker)[2:] for value in part)
    by_block: dict[Block, dict[Value, Value]] = {}
    anchors = []
    for number, value in enumerate(inputs):
        if value.block is not None:
            anchors.append(op := Operation(elementwise.identity, [value], {"anchor": number}, value.block))
            by_block.setdefault(value.block, {})[value] = op.add_result(value.type, value.name)
    duals = {op: _parts(op)[2] for op in _markers(program.block) if op.primitive is control.tangent}
    for block, mapping in by_block.items():
        substitute(block.ops, block.yields, mapping)
    for op, own in duals.items():
        op.operands = [*_parts(op)[0], *own]
    for op in anchors:
        insert_after_definition(op.operands[0], op)


def _context(marker: Operation) -> tuple[set[Block], list[Operation]]:
    """The blocks around a marker, and their operations that come before it."""
    chain = enclosing(marker)
    earlier = [op for holder in chain for op in holder.block.ops[: holder.block.ops.index(holder)]]
    return {op.block for op in chain}, earlier


def _expand(marker: Operation, watches_budget: bool) -> None:
    outputs, grads, inputs, blocked = _parts(marker)
    tops, earlier = _context(marker)
    ends = {*blocked, *(argument for block in tops for argument in block.arguments)}
    residuals = Residuals(tops, watches_budget)
    active = active_values(outputs, inputs, ends.__contains__, "follows_arrays" in marker.attributes)
    backward = Backward(active, residuals.sizes)
    backward.build(earlier, outputs, grads, inputs)
    residuals.supply(backward)
    block = marker.block
    block.adopt(backward.block.ops, block.ops.index(marker))
    block.ops.remove(marker)
    substitute(block.ops, block.yields, dict(zip(marker.results, backward.block.yields)))


def _refuse_partial_gradients(marker: Operation) -> None:
    outputs, _, inputs, _ = _parts(marker)
    blocks = [op.block for op in enclosing(marker)]
    carried = {argument for block in blocks[1:] for argument in block.arguments}
    for value in inputs:
        if not carried and not merged_into(value):
            continue
        used = upstream(outputs, lambda other, value=value: other is value or other in carried)  # type: ignore[misc]
        depth = blocks.index(value.block) if value.block in blocks else 0
        inner = [argument for block in blocks[depth + 1 :] for argument in block.arguments if argument in used]
        if value in upstream(inner):
            raise ConversionError(
                "this gradient would have to go back through earlier trips of the loop around it",
                "Take it after the loop, or `detach()` the carried value at the start of each trip.",
                marker.location,
            )
        # What the other carried values were computed from counts too, short of going round the loop again.
        others = [source for argument in used & carried - {value} for source in gradient_sources(argument)]
        if value in carried or not used.isdisjoint(merged_into(value)):
            used |= upstream(others, carried.__contains__) if value in carried else set()
            _guard_join(marker, value, used)


def _partial(location: Location | None, _: str = "") -> ConversionError:
    return ConversionError(
        "an input of this gradient passed through a branch or loop, and the output also depends on it from before that",
        "Compute the output and its gradient in the same block, after the input is assigned.",
        location,
    )


def _guard_join(marker: Operation, value: Value, used: set[Value]) -> None:
    """Refuse the paths through the join that gave `value` on which the output has another route to it."""
    while (op := value.producer) is not None and not op.regions and (sources := _merged_sources(value)):
        value = sources[0]
    if op is None or not op.regions:
        if not used.isdisjoint(merged_into(value)):
            raise _partial(marker.location)
        return
    if op.primitive.is_loop and (variable := Loop(op).carrying(value)):
        paths, stop = [variable.updated, variable.initial], variable.argument
    else:
        paths, stop = alternatives(op, value), None
    is_bad = [not used.isdisjoint({source, *merged_into(source, stop)} if source.block else ()) for source in paths]
    if all(is_bad):
        raise _partial(marker.location)

    def check() -> list[Value]:
        first = Loop(op).trips > 0 if op.primitive.is_loop else If(op).condition
        ops.check(~first if is_bad[0] else first, functools.partial(_partial, marker.location), "")
        return []

    if any(is_bad):
        insert(marker.block, marker.block.ops.index(marker), check)


def _merged_sources(value: Value) -> Sequence[Value]:
    op = value.producer
    if operands := value.made_by(shapes.reshape):
        # A join restores the sizes that it knows with a reshape.
        source = operands[0]
        is_joined = source.producer is None or source.producer.regions
        return [source] if is_joined and source.ndim == value.ndim and None in source.type.shape else []
    return gradient_sources(value) if op is None or op.primitive is control.if_ or op.primitive.is_loop else []


def merged_into(value: Value, stop: Value | None = None) -> set[Value]:
    """The values that are this very Tensor on some path, under the name they had before a join."""
    found = reachable([value], lambda x: [] if x is stop else _merged_sources(x))
    return {x for x in found if x.block is not None and x is not value}
