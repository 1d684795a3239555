"""Operations on lists of arrays."""

from collections.abc import Callable

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.indexing import read, update
from to_static.ir.ops.shapes import flatten, full, move_axis, require_shape, reshape, stack
from to_static.ir.ops.sizes import Index, are_known, as_value, dim, product, shape, size
from to_static.ir.primitives import lists
from to_static.ir.types import INT64, ArrayType, ListType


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


def as_arrays(value: Value) -> list[Value]:
    """A list as arrays: its elements stacked, or all in one vector and a table of the start and shape of each."""
    if not isinstance(value.type, ListType):
        return [value]
    count, sizes = list_length(value), value.type.shape
    if are_known(sizes):
        empty = full([count, *sizes], 0, value.dtype)
        return repeat(count, [empty], lambda i, stacked: [update(stacked, [i], list_get(value, i))])

    def measure(i: Value, table: Value, start: Value) -> list[Value]:
        item = list_get(value, i)
        entry = stack([start, *map(as_value, shape(item))])
        return [update(table, [i], entry), start + size(item)]

    def copy(i: Value, data: Value) -> list[Value]:
        item = list_get(value, i)
        return [update(data, [(read(table, [i, 0]), size(item), 1)], flatten(item))]

    table, total = repeat(count, [full([count, 1 + len(sizes)], 0, INT64), as_value(0)], measure)
    return [*repeat(count, [full([total], 0, value.dtype)], copy), table]


def from_arrays(type: ArrayType, add_input: Callable[[ArrayType], Value]) -> Value:
    if not isinstance(type, ListType):
        return add_input(type)
    if None not in type.shape:
        rows = add_input(ArrayType(type.dtype, (None, *type.shape)))
        count, empty = dim(rows, 0), list_new(type)
        return repeat(count, [empty], lambda i, x: [list_set(x, i, read(rows, [i]))])[0]
    data = add_input(ArrayType(type.dtype, (None,)))
    table = add_input(ArrayType(INT64, (None, 1 + len(type.shape))))

    def step(i: Value, items: Value) -> list[Value]:
        sizes = [read(table, [i, k]) if n is None else n for k, n in enumerate(type.shape, 1)]
        elements = read(data, [(read(table, [i, 0]), product(sizes), 1)])
        return [list_set(items, i, reshape(elements, sizes))]

    return repeat(dim(table, 0), [list_new(type)], step)[0]
