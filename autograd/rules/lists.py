"""Rules for lists. Getting and setting are each other's adjoints, which gives loops gradients of any order."""

from to_static.autograd.rules.table import FORWARD_RULES, Sparse, Tangents, add_at, jvp, linear, or_zeros, vjp
from to_static.ir import ArrayType, Value, ops
from to_static.ir.primitives import lists


def _get(grad: Value, out: Value, items: Value, position: Value, type: ArrayType) -> Sparse:
    return Sparse(lambda total: add_at(total, position, grad))


def _cleared(grad: Value, out: Value, items: Value, position: Value, item: Value, **_: object) -> Value:
    return ops.list_set(grad, position, ops.full(items.type.least_shape, 0, items.dtype))


def _item_like(item: Value, changes: Value, position: Value) -> Value:
    """In a list of tangents or cotangents, an empty array stands for zeros."""
    found = ops.list_get(changes, position)
    if found.type.size is not None:
        return found
    return ops.cond(ops.size(found) > 0, lambda: [found], lambda: [ops.zeros_like(item)])[0]


def _set_tangent(tangents: Tangents, out: Value, items: Value, position: Value, item: Value, **_: object) -> Value:
    own, given = tangents[::2]
    given = ops.full(items.type.least_shape, 0, items.dtype) if given is None else given
    return ops.list_set(or_zeros(own, items), position, given)


vjp(lists.list_get, _get)
vjp(lists.list_set, _cleared, None, lambda grad, out, items, position, item, **_: _item_like(item, grad, position))
vjp(lists.list_truncate, lambda grad, out, items, length: ops.list_truncate(grad, length))
jvp(lists.list_get, lambda t, out, items, position, type: _item_like(out, t, position))
FORWARD_RULES[lists.list_set] = _set_tangent
linear(lists.list_truncate)
