"""The tables of reverse and forward rules, and how cotangents add up.

Complex cotangents are not conjugated: a holomorphic function's rule multiplies by its derivative.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from to_static.ir import Attributes, ConversionError, ListType, Operation, Primitive, Value, bind, ops


class Step(NamedTuple):
    """How a value was computed."""

    primitive: Primitive
    operands: Sequence[Value]
    attributes: Attributes


@dataclass
class Sparse:
    """A cotangent that is mostly zero. `add_to` adds it to a total in O(slice)."""

    add_to: Callable[[Value], Value]


# One operand's cotangent. None stands for zero.
Part = Value | Sparse | None
# Each is called as `rule(position, grad, out, *operands, **attributes)`.
RULES: dict[Primitive, Callable[..., Part]] = {}


def vjp(primitive: Primitive, *rules: Callable[..., Part] | None) -> None:
    """One rule for each leading operand, as `rule(grad, out, *operands, **attributes)`."""

    def select(position: int, *arguments: object, **attributes: object) -> Part:
        rule = rules[position] if position < len(rules) else None
        return None if rule is None else rule(*arguments, **attributes)

    RULES[primitive] = select


# One for each operand. None stands for zero.
Tangents = Sequence[Value | None]
# Each is called as `rule(tangents, out, *operands, **attributes)`. A real or holomorphic elementwise one needs none.
FORWARD_RULES: dict[Primitive, Callable[..., Value | None | Tangents]] = {}
# The groups of operands in which a primitive is linear, while the others stay fixed.
LINEAR_IN: dict[Primitive, Sequence[slice]] = {}


def or_zeros(change: Value | None, like: Value) -> Value:
    return ops.zeros_like(like) if change is None else change


def summed(parts: Iterable[Value | None]) -> Value | None:
    present = [part for part in parts if part is not None]
    return sum(present[1:], present[0]) if present else None


def jvp(primitive: Primitive, *rules: Callable[..., Value | None | Tangents] | None) -> None:
    """One rule for each leading operand, as `rule(tangent, out, *operands, **attributes)`. Their results add up."""

    def add_up(tangents: Tangents, *arguments: object, **attributes: object) -> Any:
        pairs = ((rule, tangent) for rule, tangent in zip(rules, tangents) if rule and tangent is not None)
        parts: list[Any] = [rule(tangent, *arguments, **attributes) for rule, tangent in pairs]
        return list(map(summed, zip(*parts))) if primitive.multiple else summed(parts)

    FORWARD_RULES[primitive] = add_up


def linear(primitive: Primitive, group: slice = slice(1)) -> None:
    """It is its own forward rule."""

    def again(tangents: Tangents, out: object, *operands: Value, **attributes: object) -> Any:
        given = list(operands)
        given[group] = [or_zeros(t, x) for t, x in zip(tangents[group], operands[group])]
        return bind(primitive, *given, **attributes)

    FORWARD_RULES[primitive], LINEAR_IN[primitive] = again, [group]


def bilinear(primitive: Primitive) -> None:
    """For sums of products of the first two operands, where a zero tangent absorbs a NaN as a zero cotangent does."""
    jvp(
        primitive,
        lambda t, out, a, b, *rest, **how: bind(primitive, t, b, *rest, **{"absorbing": 0, **how}),
        lambda t, out, a, b, *rest, **how: bind(primitive, a, t, *rest, **{"absorbing": 1, **how}),
    )
    LINEAR_IN[primitive] = slice(1), slice(1, 2)


def _no_rule(step: Step | Operation) -> ConversionError:
    name = getattr(step.attributes.get("function"), "__name__", step.primitive.name)
    return ConversionError(
        f"the gradient of `{name}` cannot be computed",
        "Build it from functions that the docs list as differentiable, or detach its input."
        " On arrays, call it under `ts.no_grad()`. Or give it a rule with `ts.custom_jvp`.",
    )


def has_forward_rule(primitive: Primitive) -> bool:
    return primitive in FORWARD_RULES or (primitive.elementwise and primitive in RULES)


def pushed(step: Step, tangents: Tangents, results: Sequence[Value]) -> Tangents:
    """The tangents of the results."""
    primitive, operands, attributes = step
    if not has_forward_rule(primitive):
        raise _no_rule(step)
    out = results if primitive.multiple else results[0]
    found: Any
    if primitive in FORWARD_RULES:
        found = FORWARD_RULES[primitive](tangents, out, *operands, **attributes)
    else:
        # A diagonal matrix is its own transpose.
        rule: Any = RULES[primitive]
        found = summed(rule(k, t, out, *operands, **attributes) for k, t in enumerate(tangents) if t is not None)
    if primitive.multiple:
        return found or [None] * len(results)
    return [ops.broadcast(found, ops.shape(results[0])) if primitive.elementwise and found is not None else found]


def contribution(
    step: Step | Operation, position: int, grads: Sequence[Value | None], results: Sequence[Value]
) -> Part:
    primitive, operands, attributes = step.primitive, step.operands, step.attributes
    if primitive not in RULES:
        raise _no_rule(step)
    grad, out = (grads, results) if primitive.multiple else (grads[0], results[0])
    part = RULES[primitive](position, grad, out, *operands, **attributes)
    return unbroadcast(part, operands[position]) if primitive.elementwise and isinstance(part, Value) else part


def unless_unused(is_unused: Value, part: Value) -> Value:
    """Zero in place of the NaN that an unused value gives. A finite zero stays, since it may have a slope."""
    return ops.where(is_unused & ~ops.is_finite(part), 0, part)


def unbroadcast(grad: Value, operand: Value) -> Value:
    """Sum over the axes that the operand lacks, or where its size is statically 1."""
    extra = grad.ndim - operand.ndim
    ones = [k for k, size in enumerate(operand.sizes, extra) if size == 1 and grad.sizes[k] != 1]
    return ops.reshape(ops.reduce_sum(grad, [*range(extra), *ones]), ops.shape(operand))


def accumulate(total: Value | None, part: Part, primal: Value) -> Value | None:
    if part is None:
        return total
    if isinstance(part, Sparse):
        return part.add_to(or_zeros(total, primal))
    if isinstance(primal.type, ListType):
        return part if total is None else add_lists(total, part)
    part = ops.reshape(part, ops.shape(primal))
    return part if total is None else total + part


def add_at(items: Value, position: ops.Index, item: Value) -> Value:
    """Add to one element of a list of cotangents, where an empty array stands for zeros."""
    old = ops.list_get(items, position)
    if old.type.size is not None:
        return ops.list_set(items, position, old + item)

    def both() -> list[Value]:
        return ops.cond(ops.size(item) > 0, lambda: [old + ops.reshape(item, ops.shape(old))], lambda: [old])

    return ops.list_set(items, position, ops.cond(ops.size(old) > 0, both, lambda: [item])[0])


def add_lists(total: Value, part: Value) -> Value:
    return ops.repeat(ops.list_length(part), [total], lambda i, total: [add_at(total, i, ops.list_get(part, i))])[0]
