"""Rules for lists. Getting and setting are each other's adjoints, which gives loops gradients of any order."""

from to_static.autograd.rules.table import Sparse, add_at, vjp
from to_static.ir import ArrayType, Value, ops
from to_static.ir.primitives import lists


def _get(grad: Value, out: Value, items: Value, position: Value, type: ArrayType) -> Sparse:
    return Sparse(lambda total: add_at(total, position, grad))


def _cleared(grad: Value, out: Value, items: Value, position: Value, item: Value, **_: object) -> Value:
    return ops.list_set(grad, position, ops.full(items.type.least_shape, 0, items.dtype))


def _item(grad: Value, out: Value, items: Value, position: Value, item: Value, **_: object) -> Value:
    found = ops.list_get(grad, position)
    if found.type.size is not None:
        return found
    return ops.cond(ops.size(found) > 0, lambda: [found], lambda: [ops.zeros_like(item)])[0]


vjp(lists.list_get, _get)
vjp(lists.list_set, _cleared, None, _item)
vjp(lists.list_truncate, lambda grad, out, items, length: ops.list_truncate(grad, length))
