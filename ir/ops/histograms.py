"""Counts of elements in bins."""

from collections.abc import Callable, Sequence

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, maximum, minimum, where
from to_static.ir.ops.indexing import gather, narrow, read, scatter
from to_static.ir.ops.reductions import reduce
from to_static.ir.ops.shapes import full
from to_static.ir.ops.sizes import Index, as_value, dim, larger
from to_static.ir.ops.sorting import searchsorted
from to_static.ir.types import FLOAT64, INT64


def bincount(index: Value, amounts: Value, least: Index) -> Value:
    """The indices must be known not to be negative."""
    size = larger(maximum(reduce("maximum", index), -1) + 1, least)
    return scatter(full([size], 0, amounts.dtype), [index], amounts, "add")


def bins_by_search(x: Value, edges: Value) -> Value:
    return searchsorted(edges, x, "right") - 1


def even_bins(x: Value, edges: Value) -> Value:
    """Arithmetic may miss by one, which a look at the edges then mends."""
    count = dim(edges, 0) - 1
    low, high = (cast(read(edges, [k]), FLOAT64) for k in (0, count))
    last = cast(as_value(count - 1), FLOAT64)
    place = (cast(x, FLOAT64) - low) / (high - low) * (last + 1)
    guess = cast(where(place > 0, where(place < last, place, last), 0), INT64)
    left, right = (gather(narrow(edges, 0, k, count), [guess]) for k in range(2))
    return guess - cast(x < left, INT64) + cast(x >= right, INT64)


def histogram(
    axes: Sequence[tuple[Value, Value]], amounts: Value, find_bins: Callable[[Value, Value], Value] = bins_by_search
) -> Value:
    """Each axis is the coordinates, and edges of the same dtype. Its last bin has both its edges."""
    sizes, slots = [dim(edges, 0) - 1 for _, edges in axes], []
    for (x, edges), size in zip(axes, sizes):
        amounts = where((x >= read(edges, [0])) & (x <= read(edges, [size])), amounts, 0)
        slots.append(minimum(maximum(find_bins(x, edges), 0), size - 1))
    return scatter(full(sizes, 0, amounts.dtype), slots, amounts, "add")
