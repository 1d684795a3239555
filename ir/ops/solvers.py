"""Triangular, LU and banded solves. Their shapes must be known to fit, and a right-hand side is a matrix."""

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import clip, conj, where
from to_static.ir.ops.indexing import gather, positions, read, update
from to_static.ir.ops.products import swap_last
from to_static.ir.ops.shapes import iota, reshape
from to_static.ir.ops.sizes import Index, dim, shape, smaller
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
