"""Branches and loops."""

from collections.abc import Callable, Sequence

from to_static.ir.builder import Builder, current_builder
from to_static.ir.core import Block, Constant, Value
from to_static.ir.ops.sizes import Index, as_value, settled
from to_static.ir.primitives import control
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.structured import Body, Loop
from to_static.ir.types import INT64, ArrayType, join_types

Values = Sequence[Value]


def active_builder() -> Builder:
    builder = current_builder()
    if builder is None:
        raise RuntimeError("no program is being built")
    return builder


def add_if(condition: Value, then: Block, orelse: Block) -> list[Value]:
    """Add an `if` whose blocks are complete."""
    op = active_builder().append(control.if_, [condition], {}, [then, orelse])
    for first, second in zip(then.yields, orelse.yields, strict=True):
        result = op.add_result(join_types(first.type, second.type), first.name or second.name)
        if first.bounds and second.bounds:
            result.bounds = min(first.bounds[0], second.bounds[0]), max(first.bounds[1], second.bounds[1])
    return list(op.results)


def loop_body(count: Index | None, types: Sequence[ArrayType]) -> Body:
    """An empty body, whose arguments are the index and the carried values."""
    body = Block()
    limit = control.UNBOUNDED if count is None else bounds_of(as_value(count))[1]
    body.add_argument(ArrayType(INT64), "i").bounds = 0, max(limit - 1, 0)
    for type in types:
        body.add_argument(type)
    return Body(body)


def add_loop(count: Index | None, condition: Value | bool, initial: Values, body: Body) -> Loop:
    """Add a loop whose body is complete."""
    primitive, limit = (control.while_, control.UNBOUNDED) if count is None else (control.for_, count)
    op = active_builder().append(primitive, [as_value(limit), as_value(condition), *initial], {}, [body.block])
    op.add_result(ArrayType(INT64), "trips").bounds = 0, bounds_of(body.index)[1] + 1
    for argument in body.carried:
        op.add_result(argument.type, argument.name)
    return Loop(op)


def cond(condition: Value | bool, then: Callable[[], Values], orelse: Callable[[], Values]) -> list[Value]:
    if not isinstance(condition := settled(condition), Value):
        return list(then() if condition else orelse())
    blocks = Block(), Block()
    for block, branch in zip(blocks, (then, orelse)):
        with active_builder().inside(block):
            block.yields = list(branch())
    return add_if(condition, *blocks)


def repeat(count: Index, initial: Values, step: Callable[..., Values]) -> list[Value]:
    """`carried = step(index, *carried)`, `count` times. The carried values keep their types."""
    if current_builder() is None and not isinstance(trips := settled(count), Value):
        for index in range(trips):
            initial = step(as_value(index), *initial)
        return list(initial)
    body = loop_body(count, [value.type for value in initial])
    with active_builder().inside(body.block):
        body.close(Constant(True), step(body.index, *body.carried))
    return add_loop(count, True, initial, body).final


def composite(name: str, build: Callable[[], Values]) -> list[Value]:
    """Group what `build` adds under one name, which the program shows until it is decomposed."""
    if (builder := current_builder()) is None:
        return list(build())
    with builder.inside(Block()) as block:
        block.yields = list(build())
    op = builder.append(control.composite, [], {"name": name}, [block])
    for value in block.yields:
        result = op.add_result(value.type)
        for axis, size in enumerate(value.sizes):
            origin = size[0] if isinstance(size, tuple) else size
            if isinstance(origin, Value) and origin.block is not block:
                result.sizes = (*result.sizes[:axis], size, *result.sizes[axis + 1 :])
    return list(op.results)
