"""Which values each value is computed from, through branches and loops."""

from collections.abc import Callable, Iterable, Sequence

from to_static.ir.core import Operation, Value
from to_static.ir.primitives import control, elementwise
from to_static.ir.structured import Loop, alternatives
from to_static.ir.types import is_inexact


def data_sources(value: Value) -> Sequence[Value]:
    """The values that flow into `value`, leaving out conditions and trip counts."""
    if (op := value.producer) is not None:
        if op.primitive.is_loop:
            return [variable.argument] if (variable := Loop(op).carrying(value)) else []
        return alternatives(op, value) if op.primitive.is_structured else op.operands
    owner = value.block.owner if value.block else None
    if owner is not None and owner.primitive.is_loop and (variable := Loop(owner).carrying(value)):
        return [variable.initial, variable.updated]
    return []


def reachable(roots: Iterable[Value], neighbours: Callable[[Value], Iterable[Value]]) -> set[Value]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for value in neighbours(pending.pop()):
            if value not in seen:
                seen.add(value)
                pending.append(value)
    return seen


def gradient_sources(value: Value, follows_arrays: bool = False) -> Sequence[Value]:
    """Only a gradient that `follows_arrays` passes an `ops.untracked`."""
    if (op := value.producer) is not None:
        if op.primitive is elementwise.stop_gradient or ("untracked" in op.attributes and not follows_arrays):
            return []
        if op.primitive is control.custom_gradient:
            return [x for x in control.custom_inputs(op) if is_inexact(x.dtype)]
    return [source for source in data_sources(value) if is_inexact(source.dtype)]


def upstream(
    outputs: Iterable[Value], is_end: Callable[[Value], bool] = lambda value: False, follows_arrays: bool = False
) -> set[Value]:
    return reachable(outputs, lambda value: [] if is_end(value) else gradient_sources(value, follows_arrays))


def active_values(
    outputs: Iterable[Value], inputs: Iterable[Value], is_end: Callable[[Value], bool], follows_arrays: bool = False
) -> set[Value]:
    """Those that carry a derivative: they depend on an input, and an output depends on them."""
    useful = upstream(outputs, is_end, follows_arrays)
    users: dict[Value, list[Value]] = {}
    for value in useful:
        for source in [] if is_end(value) else gradient_sources(value, follows_arrays):
            users.setdefault(source, []).append(value)
    return reachable(useful.intersection(inputs), lambda value: users.get(value, []))


def enclosing(marker: Operation) -> list[Operation]:
    """The marker and the operations around it, outermost first."""
    chain = [marker]
    while (owner := chain[-1].block.owner) is not None:
        chain.append(owner)
    return chain[::-1]
