"""Sparse matrices. Entries at one position add up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from to_static.ir.builder import bind
from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import cast, eq, ne
from to_static.ir.ops.indexing import gather, nonzero, read, roll, scatter
from to_static.ir.ops.reductions import scan
from to_static.ir.ops.shapes import concat, expand_dims, flatten, full, iota, reshape
from to_static.ir.ops.sizes import Index, as_value, dim, larger, settled, shape
from to_static.ir.primitives import sparse
from to_static.ir.types import FLOAT32, FLOAT64, INT64


def starts_of_lines(lines: Value, count: Index) -> Value:
    """Where each of so many lines would begin if the entries were in order of their lines, and where the last ends."""
    return scan("add", scatter(full([count + 1], 0, INT64), [lines + 1], Constant(1), "add"), 0)


def lines_of_entries(starts: Value, total: Index) -> Value:
    return bind(sparse.lines_of_entries, starts, as_value(total))


def grouped(keys: Value, count: Index, *vectors: Value) -> list[Value]:
    """Where each key starts, and the vectors in the order of their keys."""
    starts, *ordered = bind(sparse.grouped, keys, as_value(count), *vectors)
    return [reshape(starts, [settled(count + 1)]), *ordered]


class SparseMatrix(NamedTuple):
    """In one of the layouts of the primitives."""

    layout: str
    values: Value
    first: Value
    second: Value

    def transposed(self) -> SparseMatrix:
        if self.layout == "coo":
            return SparseMatrix("coo", self.values, self.second, self.first)
        return self._replace(layout="csr" if self.layout == "csc" else "csc")

    def entries(self) -> Entries:
        second = cast(self.second, INT64) if self.layout == "coo" else lines_of_entries(self.second, dim(self.first, 0))
        entries = Entries(self.values, cast(self.first, INT64), second)
        return entries.transposed() if self.layout == "csr" else entries

    def times_dense(self, x: Value, height: Index) -> Value:
        if x.dtype in (FLOAT32, FLOAT64):
            return bind(sparse.sparse_product, *self[1:], x, as_value(height), layout=self.layout)
        values, rows, columns = self.entries()
        terms = expand_dims(values, range(1, x.ndim)) * gather(x, [columns])
        return scatter(full([height, *shape(x)[1:]], 0, x.dtype), [rows], terms, "add")

    def solve(self, b: Value) -> Value:
        return bind(sparse.sparse_solve, *self[1:], b, layout=self.layout)

    def merged(
        self, width: Index, *others: SparseMatrix, is_product: bool = False, keeps_zeros: bool = False
    ) -> SparseMatrix:
        """Of matrices of one compressed layout, whose lines are this long. It has no gradient."""
        vectors = (vector for matrix in (self, *others) for vector in matrix[1:])
        merged = bind(sparse.merged_rows, as_value(width), *vectors, is_product=is_product, keeps_zeros=keeps_zeros)
        return SparseMatrix(self.layout, *merged)


class Entries(NamedTuple):
    """Three vectors of one length. The positions are int64, and in range."""

    values: Value
    rows: Value
    columns: Value

    @classmethod
    def joined(cls, parts: Sequence[Entries]) -> Entries:
        return cls(*(concat(vectors, 0) for vectors in zip(*parts))).aligned()

    @classmethod
    def of_dense(cls, matrix: Value) -> Entries:
        places, width = iota(dim(flatten(matrix), 0)), larger(dim(matrix, 1), 1)
        return cls(flatten(matrix), places // width, places % width)

    def aligned(self) -> Entries:
        """Now known to have one length."""
        return Entries(*(reshape(vector, shape(self.values)) for vector in self))

    def holding(self, values: Value) -> Entries:
        return Entries(values, self.rows, self.columns)

    def transposed(self) -> Entries:
        return Entries(self.values, self.columns, self.rows)

    def at(self, places: Value) -> Entries:
        return Entries(*(gather(vector, [places]) for vector in self))

    def where(self, mask: Value) -> Entries:
        return self.at(*nonzero(mask))

    def by_rows(self, height: Index) -> Entries:
        """Those of one row keep their order."""
        return Entries(*grouped(self.rows, height, *self)[1:])

    def added_up(self, height: Index, width: Index) -> Entries:
        """One for each position, row by row and from left to right."""
        values, rows, columns = ordered = self.transposed().by_rows(width).transposed().by_rows(height)
        is_first = eq(iota(dim(rows, 0)), 0) | ne(rows, roll(rows, 1, 0)) | ne(columns, roll(columns, 1, 0))
        firsts, groups = ordered.where(is_first), scan("add", cast(is_first, INT64), 0) - 1
        return firsts.holding(scatter(full(shape(firsts.rows), 0, values.dtype), [groups], values, "add"))

    def dense(self, height: Index, width: Index) -> Value:
        return scatter(full([height, width], 0, self.values.dtype), [self.rows, self.columns], self.values, "add")

    def times(self, other: Entries, inner: Index) -> Entries:
        """Every term of the matrix product."""
        starts, *vectors = grouped(other.rows, inner, *other)
        first, last = gather(starts, [self.columns]), gather(starts, [self.columns + 1])
        offsets = scan("add", concat([full([1], 0, INT64), last - first], 0), 0)
        total = settled(read(offsets, [dim(first, 0)]))
        owners = lines_of_entries(offsets, total)
        a, b = self.at(owners), Entries(*vectors).at(iota(total) - gather(offsets, [owners]) + gather(first, [owners]))
        return Entries(a.values * b.values, a.rows, b.columns)

    def kronecker(self, other: Entries, height: Index, width: Index) -> Entries:
        """The sizes are those of `other`."""
        values, rows, columns = (expand_dims(vector, [1]) for vector in self)
        grids = values * other.values, rows * height + other.rows, columns * width + other.columns
        return Entries(*map(flatten, grids)).aligned()
