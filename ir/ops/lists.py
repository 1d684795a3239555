"""Operations on lists of arrays."""

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.indexing import update
from to_static.ir.ops.shapes import full, move_axis, require_shape, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, shape
from to_static.ir.primitives import lists
from to_static.ir.types import ArrayType, ListType


def list_new(element: ArrayType) -> Value:
    return bind(lists.list_new, type=ListType(element.dtype, element.shape))


def list_length(items: Value) -> Value:
    return bind(lists.list_length, items)


def list_get(items: Value, position: Index) -> Value:
    return bind(lists.list_get, items, as_value(position), type=ArrayType(items.dtype, items.type.shape))


def list_set(items: Value, position: Index, item: Value, is_within: bool = False) -> Value:
    return bind(lists.list_set, items, as_value(position), item, **({"is_within": True} if is_within else {}))


def list_truncate(items: Value, length: Index) -> Value:
    return bind(lists.list_truncate, items, as_value(length))


def list_stack(items: Value, length: Index) -> Value:
    sizes = list(shape(list_get(items, 0)))

    def fill(i: Value, result: Value) -> list[Value]:
        item = require_shape(list_get(items, i), sizes, "all input arrays must have the same shape")
        return [update(result, [i], item)]

    stacked = repeat(length, [full([length, *sizes], 0, items.dtype)], fill)[0]
    return reshape(stacked, [length, *sizes])


def list_concat(items: Value, length: Index, axis: int) -> Value:
    rest = shape(move_axis(list_get(items, 0), axis, 0))[1:]
    total = repeat(length, [as_value(0)], lambda i, total: [total + dim(list_get(items, i), axis)])[0]

    def fill(i: Value, result: Value, start: Value) -> list[Value]:
        item = move_axis(list_get(items, i), axis, 0)
        message = "all the input array dimensions except for the concatenation axis must match exactly"
        item = require_shape(item, [dim(item, 0), *rest], message)
        return [update(result, [(start, dim(item, 0), 1)], item), start + dim(item, 0)]

    joined = repeat(length, [full([total, *rest], 0, items.dtype), as_value(0)], fill)[0]
    return move_axis(reshape(joined, [total, *rest]), 0, axis)
