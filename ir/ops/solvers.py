"""Triangular, LU and banded solves. Their shapes must be known to fit, and a right-hand side is a matrix."""

from collections.abc import Callable, Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.arrangements import eye, tril, triu
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import clip, conj, where
from to_static.ir.ops.indexing import gather, narrow, positions, read, scatter, take, update
from to_static.ir.ops.products import swap_last
from to_static.ir.ops.shapes import broadcast, iota, reshape, zeros_like
from to_static.ir.ops.sizes import Index, check, dim, product, shape, smaller
from to_static.ir.primitives import solvers


def adjoint(x: Value) -> Value:
    return conj(swap_last(x))


def triangular_solve(a: Value, b: Value, lower: bool, unit: bool = False) -> Value:
    return bind(solvers.triangular_solve, a, b, lower=lower, unit=unit)


def cholesky_solve(lower: Value, b: Value) -> Value:
    return triangular_solve(adjoint(lower), triangular_solve(lower, b, lower=True), lower=False)


def lu(a: Value) -> list[Value]:
    packed, pivots = bind(solvers.lu, a)
    return [packed, reshape(pivots, [smaller(*shape(a))])]


def row_order(pivots: Value, rows: Index) -> Value:
    """Where each row came from, after LAPACK's swaps."""

    def swap(k: Value, order: Value) -> list[Value]:
        other = read(pivots, [k])
        return [update(update(order, [k], read(order, [other])), [other], read(order, [k]))]

    return reshape(repeat(dim(pivots, 0), [iota(rows)], swap)[0], [rows])


def banded_solve(band: Value, b: Value, below: int, above: int, definite: bool = False) -> list[Value]:
    return bind(solvers.banded_solve, band, b, below=below, above=above, definite=definite)


def band_rows(band: Value, above: int) -> tuple[Value, Value]:
    """For each entry of a band: its row in the matrix, or any row if it has none; and whether it has one."""
    rows, size = positions(shape(band), 0) + positions(shape(band), 1) - above, dim(band, 1)
    return clip(rows, 0, size - 1), (rows >= 0) & (rows < size)


def transposed_band(band: Value, below: int) -> Value:
    rows, is_inside = band_rows(band, below)
    return where(is_inside, gather(band, [dim(band, 0) - 1 - positions(shape(band), 0), rows]), 0)


def lu_parts(packed: Value) -> tuple[Value, Value]:
    """The unit lower factor and the upper one."""
    rows, side = dim(packed, -2), smaller(dim(packed, -2), dim(packed, -1))
    return tril(narrow(packed, -1, 0, side), -1) + eye(rows, side, packed.dtype), triu(narrow(packed, -2, 0, side), 0)


def lu_solve(packed: Value, pivots: Value, b: Value, is_transposed: bool) -> Value:
    """If `is_transposed`, so is `packed` already."""
    order = row_order(pivots, dim(packed, 0))
    half = triangular_solve(packed, b if is_transposed else take(b, order, 0), lower=True, unit=not is_transposed)
    solved = triangular_solve(packed, half, lower=False, unit=is_transposed)
    return scatter(zeros_like(solved), [order], solved, "add") if is_transposed else solved


def for_each_matrix(function: Callable[..., Sequence[Value]], batch: Sequence[Index], *operands: Value) -> list[Value]:
    """`function`, on each index of the `batch` axes with which every operand begins."""
    if not batch:
        return list(function(*operands))
    count = product(batch)
    flat = [reshape(x, [count, *shape(x)[len(batch) :]]) for x in operands]
    check(count > 0, ValueError, "the batch of matrices is empty")
    first = function(*(read(x, [0]) for x in flat))

    def step(k: Value, *stacks: Value) -> list[Value]:
        found = zip(stacks, function(*(read(x, [k + 1]) for x in flat)), first)
        return [update(stack, [k + 1], reshape(y, shape(like))) for stack, y, like in found]

    stacks = repeat(count - 1, [broadcast(y, [count, *shape(y)]) for y in first], step)
    return [reshape(stack, [*batch, *shape(y)]) for stack, y in zip(stacks, first)]
