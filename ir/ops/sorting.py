"""Sorting and searching. NaN comes last."""

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, eq, isnan, ne
from to_static.ir.ops.indexing import flip, narrow, nonzero, roll, scatter, take, take_along
from to_static.ir.ops.reductions import scan
from to_static.ir.ops.shapes import concat, flatten, iota, move_axis, reshape
from to_static.ir.ops.sizes import as_value, dim, shape
from to_static.ir.primitives import reductions
from to_static.ir.types import INT64


def argsort(x: Value, axis: int, stable: bool = True, descending: bool = False) -> Value:
    if descending:
        return dim(x, axis) - 1 - flip(argsort(flip(x, axis), axis, stable), axis)
    return move_axis(bind(reductions.argsort, move_axis(x, axis, -1), stable=stable), -1, axis)


def sort(x: Value, axis: int, descending: bool = False, stable: bool = False) -> Value:
    if descending:
        return take_along(x, argsort(x, axis, descending=True), axis)
    return move_axis(bind(reductions.sort, move_axis(x, axis, -1), stable=stable), -1, axis)


def partition(x: Value, kth: Value, axis: int, gives_order: bool = False) -> Value:
    """`kth` is a vector of places, which are known to be in range."""
    primitive = reductions.argpartition if gives_order else reductions.partition
    return move_axis(bind(primitive, move_axis(x, axis, -1), kth), -1, axis)


def searchsorted(table: Value, x: Value, side: str) -> Value:
    return bind(reductions.searchsorted, table, x, side=side)


def unique(x: Value, with_index: bool, with_inverse: bool, with_counts: bool) -> list[Value]:
    """The distinct elements in order. Then, if asked: where each is first, which one each element is, and how many."""
    flat = flatten(x)
    order, count = argsort(flat, 0), dim(flat, 0)
    ordered = take(flat, order, 0)
    previous = roll(ordered, 1, 0)
    is_first = eq(iota(count), 0) | (ne(ordered, previous) & ~isnan(previous))
    (starts,) = nonzero(is_first)
    results = [take(ordered, starts, 0)] + [take(order, starts, 0)] * with_index
    if with_inverse:
        groups = scan("add", cast(is_first, INT64), 0) - 1
        results.append(reshape(scatter(groups, [order], groups), shape(x)))
    if with_counts:
        results.append(narrow(concat([starts, reshape(as_value(count), [1])], 0), 0, 1, dim(starts, 0)) - starts)
    return results
