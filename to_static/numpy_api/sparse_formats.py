"""Puts entries into SciPy's sparse formats. SciPy itself, on tiny examples, gives a result's class and dtypes."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from to_static.autograd import tape
from to_static.boundary import current_trace, foreign
from to_static.ir import FLOAT32, FLOAT64, INT64, Constant, Value, ops
from to_static.ir.types import DTYPE_NAMES
from to_static.numpy_api.arguments.conversion import Unsupported
from to_static.numpy_api.arguments.requirements import numbers, require
from to_static.tracing import Function, is_number, weakness
from to_static.values import new_array
from to_static.values.sparse import FIELDS, StagedSparse, Structure, format_of

Sizes = Sequence[ops.Index]


def is_sparse(item: object) -> bool:
    return isinstance(item, StagedSparse) or format_of(type(item)) is not None


def staged(matrix: Any) -> StagedSparse:
    """A matrix that SciPy made while tracing becomes constants."""
    if isinstance(matrix, StagedSparse):
        return matrix
    require(is_sparse(matrix) and not foreign.is_foreign(matrix) and matrix.ndim == 2 and matrix.dtype in DTYPE_NAMES)
    held = matrix.copy() if matrix.format in FIELDS else matrix.tocoo(copy=True)
    arrays = [new_array(Constant(getattr(held, name))) for name in FIELDS[held.format]]
    structure = Structure.CANONICAL if matrix.format in FIELDS and held.has_canonical_format else Structure.SAME
    return made(type(matrix), matrix.shape, arrays, structure)


def made(kind: type, sizes: Sizes, arrays: Any, structure: Structure, zeros: ops.Entries | None = None) -> StagedSparse:
    structure = structure if format_of(kind) in FIELDS else min(structure, Structure.EQUIVALENT)
    return current_trace().heap.new(StagedSparse(kind, sizes, arrays, structure, zeros))


def example(item: object) -> Any:
    """Of the same class, dtypes and rank, and with every size 2."""
    if isinstance(item, StagedSparse):
        coo = getattr(sys.modules["scipy.sparse"], "coo" + item.kind.__name__[3:])
        positions = np.arange(2, dtype=item.positions[0].dtype)
        return coo((np.ones(2, item.stored.dtype), (positions, positions))).asformat(item.layout)
    value = numbers(item)
    ones = np.ones((2,) * value.ndim, value.dtype)
    return ones if not is_number(item) else ones.item() if weakness(item) is True else ones[()]


def tried(function: Function, *examples: object, **keywords: object) -> Any:
    """SciPy's result for examples. If it raises or warns, it must have the real call too."""
    try:
        with warnings.catch_warnings(action="error"):
            result: Any = function(*examples, **keywords)
    except Exception:
        raise Unsupported from None
    is_plain = type(result) is np.ndarray or isinstance(result, np.generic) or (is_sparse(result) and result.ndim == 2)
    require(is_plain and result.dtype in DTYPE_NAMES and result.dtype.kind != "b")
    return result


def require_equal(first: ops.Index, second: ops.Index, message: str) -> None:
    """If they are known to differ, SciPy will say so in its own words."""
    require((are_equal := ops.same(first, second)) is not False)
    ops.check(are_equal, ValueError, message)


def has_gradients() -> bool:
    """A saved program may be differentiated later."""
    return tape.mode.follows_arrays or current_trace().policy.stands_alone


class Target(NamedTuple):
    """What a new matrix is to be."""

    kind: type
    dtype: np.dtype
    index_dtype: np.dtype
    sizes: Sizes

    @classmethod
    def like(cls, model: Any, sizes: Sizes) -> "Target":
        positions = model.indices if model.format in ("csr", "csc") else model.tocoo().row
        require(all(isinstance(size, Value) or size < 2**31 for size in sizes))
        return cls(type(model), model.dtype, positions.dtype, sizes)

    def cast(self, entries: ops.Entries) -> ops.Entries:
        return entries.holding(ops.cast(entries.values, self.dtype))

    def in_order(self, entries: ops.Entries) -> ops.Entries:
        """Added up, and by the lines of this format."""
        if format_of(self.kind) == "csc":
            return entries.transposed().added_up(*self._lines).transposed()
        return entries.added_up(*self.sizes)

    def holding(self, entries: ops.Entries, structure: Structure, zeros: ops.Entries | None = None) -> StagedSparse:
        """For a compressed format they are in order."""
        (values, *positions), format = self.cast(entries), format_of(self.kind)
        if format in ("csr", "csc"):
            axis = int(format == "csc")
            positions = [positions[1 - axis], ops.starts_of_lines(positions[axis], self.sizes[axis])]
        arrays = [new_array(values), *(new_array(ops.cast(vector, self.index_dtype)) for vector in positions)]
        return made(self.kind, self.sizes, arrays, structure, zeros and self.cast(zeros))

    def without_zeros(self, entries: ops.Entries, structure: Structure) -> StagedSparse:
        is_kept, is_fixed = ops.ne(entries.values, 0), isinstance(entries.values, Constant) or self.dtype.kind in "iu"
        zeros = entries.where(~is_kept) if has_gradients() and not is_fixed else None
        return self.holding(entries.where(is_kept), structure, zeros)

    def nonzero_sums(self, terms: ops.Entries, structure: Structure) -> StagedSparse:
        return self.without_zeros(self.in_order(terms), structure)

    def from_dense(self, matrix: Value) -> StagedSparse:
        is_by_columns = format_of(self.kind) == "csc"
        entries = ops.Entries.of_dense(ops.swap_last(matrix) if is_by_columns else matrix)
        return self.without_zeros(entries.transposed() if is_by_columns else entries, Structure.CANONICAL)

    @property
    def is_quick(self) -> bool:
        """Whether a primitive without a gradient can add up its lines."""
        is_compressed = format_of(self.kind) in ("csr", "csc")
        return is_compressed and not has_gradients() and self.dtype in (FLOAT32, FLOAT64, INT64)

    @property
    def _lines(self) -> Sizes:
        """How many a compressed format has, and their length."""
        return self.sizes[::-1] if format_of(self.kind) == "csc" else self.sizes

    def compressed(self, matrix: ops.SparseMatrix, sizes: Sizes) -> ops.SparseMatrix:
        """In this format and these dtypes. Within a line, the entries keep their order."""
        layout, (values, places, starts) = str(format_of(self.kind)), matrix[1:]
        if matrix.layout != layout:
            values, lines, places = matrix.entries() if layout == "csr" else matrix.entries().transposed()
            starts, values, places = ops.grouped(
                lines, sizes[layout == "csc"], values, ops.cast(places, self.index_dtype)
            )
        positions = (ops.cast(vector, self.index_dtype) for vector in (places, starts))
        return ops.SparseMatrix(layout, ops.cast(values, self.dtype), *positions)

    def _of(self, matrix: ops.SparseMatrix, structure: Structure, zeros: ops.Entries | None = None) -> StagedSparse:
        return made(self.kind, self.sizes, list(map(new_array, matrix[1:])), structure, zeros and self.cast(zeros))

    def added_up(
        self, matrix: ops.SparseMatrix, structure: Structure, zeros: ops.Entries | None = None
    ) -> StagedSparse:
        """In a compressed format, with one entry for each position, even if that is zero."""
        if not self.is_quick:
            return self.holding(self.in_order(self.cast(matrix.entries())), structure, zeros)
        return self._of(self.compressed(matrix, self.sizes).merged(self._lines[1], keeps_zeros=True), structure)

    def sum_of(self, terms: Sequence[StagedSparse], structure: Structure) -> StagedSparse:
        """Of one matrix or two."""
        if not self.is_quick:
            return self.nonzero_sums(ops.Entries.joined([x.all_entries(self.dtype) for x in terms]), structure)
        first, *rest = (self.compressed(term.as_held(), self.sizes) for term in terms)
        return self._of(first.merged(self._lines[1], *rest), structure)

    def product_of(self, a: StagedSparse, b: StagedSparse, structure: Structure) -> StagedSparse:
        if not self.is_quick:
            return self.nonzero_sums(a.all_entries(self.dtype).times(b.all_entries(self.dtype), a.sizes[1]), structure)
        first, second = (
            self.compressed(x.as_held(), x.sizes) for x in ((a, b) if format_of(self.kind) == "csr" else (b, a))
        )
        return self._of(first.merged(self._lines[1], second, is_product=True), structure)

    def converted(self, matrix: StagedSparse) -> StagedSparse:
        structure, format = max(matrix.structure, Structure.EQUIVALENT), format_of(self.kind)
        if matrix.layout == "dia":
            is_coo = format == "coo"
            return (
                self.without_zeros(matrix.all_entries(), structure)
                if is_coo
                else self.sum_of([matrix], Structure.CANONICAL)
            )
        if format == "coo":
            is_in_order = matrix.layout in ("coo", "csr")
            return self.holding(
                matrix.entries(), structure if is_in_order else min(structure, Structure.SAME), matrix.zeros
            )
        if matrix.layout in ("csr", "csc"):
            return self._of(self.compressed(matrix.as_held(), self.sizes), structure, matrix.zeros)
        return self.added_up(
            matrix.as_held(), Structure.CANONICAL if structure >= Structure.SAME else structure, matrix.zeros
        )


def structure_of_sum(*matrices: StagedSparse) -> Structure:
    """SciPy merges rows in order only if they are sorted."""
    if any(matrix.structure is Structure.GUESSED for matrix in matrices):
        return Structure.GUESSED
    are_sorted = (x.structure is Structure.CANONICAL or x.layout in ("coo", "dia") for x in matrices)
    return Structure.CANONICAL if all(are_sorted) else Structure.EQUIVALENT
