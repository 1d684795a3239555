"""The table of rules, and how cotangents add up.

Complex cotangents are not conjugated: a holomorphic function's rule multiplies by its derivative.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from to_static.ir import Attributes, ConversionError, ListType, Operation, Primitive, Value, ops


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


def contribution(
    step: Step | Operation, position: int, grads: Sequence[Value | None], results: Sequence[Value]
) -> Part:
    primitive, operands, attributes = step.primitive, step.operands, step.attributes
    if primitive not in RULES:
        name = getattr(attributes.get("function"), "__name__", primitive.name)
        raise ConversionError(
            f"the gradient of `{name}` cannot be computed",
            "Build it from functions that the docs list as differentiable, or detach its input."
            " On arrays, call it under `ts.no_grad()`.",
        )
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
        return part.add_to(ops.zeros_like(primal) if total is None else total)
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
