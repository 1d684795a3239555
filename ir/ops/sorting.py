"""Sorting and searching. NaN comes last."""

from collections.abc import Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import cast, eq, isnan, ne, where
from to_static.ir.ops.indexing import flip, narrow, nonzero, read, roll, scatter, take, take_along
from to_static.ir.ops.reductions import arg_extreme, reduce, scan
from to_static.ir.ops.shapes import concat, expand_dims, flatten, full, iota, move_axis, reshape
from to_static.ir.ops.sizes import as_value, dim, product, shape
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


def _groups(ordered: Value, order: Value, differs: Value, wanted: Sequence[bool]) -> list[Value]:
    """`differs` says of each sorted element whether it is unlike the one before."""
    count = dim(ordered, 0)
    (starts,) = nonzero(is_first := eq(iota(count), 0) | differs)
    results = [take(ordered, starts, 0)] + [take(order, starts, 0)] * wanted[0]
    if wanted[1]:
        groups = scan("add", cast(is_first, INT64), 0) - 1
        results.append(scatter(groups, [order], groups))
    if wanted[2]:
        results.append(narrow(concat([starts, reshape(as_value(count), [1])], 0), 0, 1, dim(starts, 0)) - starts)
    return results


def unique(x: Value, with_index: bool, with_inverse: bool, with_counts: bool, equal_nan: bool = True) -> list[Value]:
    """The distinct elements in order. Then, if asked: where each is first, which one each element is, and how many."""
    flat, needs_order = flatten(x), with_index or with_inverse
    order = argsort(flat, 0) if needs_order else iota(dim(flat, 0))
    ordered = take(flat, order, 0) if needs_order else sort(flat, 0)
    differs = ne(ordered, previous := roll(ordered, 1, 0))
    results = _groups(
        ordered, order, differs & ~isnan(previous) if equal_nan else differs, [with_index, with_inverse, with_counts]
    )
    if with_inverse:
        results[1 + with_index] = reshape(results[1 + with_index], shape(x))
    return results


def unique_slices(x: Value, *wanted: bool) -> list[Value]:
    """As `unique`, of the slices along the first axis, in the order of a dictionary."""
    count, width = dim(x, 0), product(shape(x)[1:])
    rows = reshape(x, [count, width])

    def by_column(k: Value, order: Value) -> list[Value]:
        return [take(order, argsort(take(read(rows, [None, width - 1 - k]), order, 0), 0), 0)]

    order = reshape(repeat(width, [iota(count)], by_column)[0], [count])
    ordered = take(x, order, 0)
    return _groups(ordered, order, reduce("maximum", ne(ordered, roll(ordered, 1, 0)), range(1, x.ndim)), wanted)


def is_among(x: Value, known: Value) -> Value:
    """By a search in the sorted vector `known`."""
    ordered, count = sort(known, 0), dim(known, 0)
    # The element at the end is there for an empty vector.
    places, padded = searchsorted(ordered, x, "left"), concat([ordered, full([1], 0, known.dtype)], 0)
    return (places < count) & eq(take(padded, places, 0), x)


def runs(x: Value, *wanted: bool) -> list[Value]:
    """As `unique`, but only neighbouring slices along the first axis count as the same."""
    return _groups(x, iota(dim(x, 0)), reduce("maximum", ne(x, roll(x, 1, 0)), range(1, x.ndim)), wanted)


def running_extreme(mode: str, x: Value) -> tuple[Value, Value]:
    """Along the last axis: the extreme so far, and where it last stood."""
    best = scan(mode, x, -1)
    places = scan("maximum", where(eq(x, best) | isnan(x), iota(dim(x, -1)), 0), -1)
    return take_along(x, places, -1), places


def most_frequent(x: Value) -> tuple[Value, Value]:
    """Along the last axis, which is kept: the least such element, and where it last stands."""
    order = argsort(x, -1)
    ordered, places = take_along(x, order, -1), iota(dim(x, -1))
    starts = scan("maximum", where(ne(ordered, roll(ordered, 1, -1)), places, 0), -1)
    found = take_along(order, expand_dims(arg_extreme("maximum", places - starts, -1), [-1]), -1)
    return take_along(x, found, -1), found
