"""Sparse matrices, each as three vectors in one of SciPy's layouts.

For "csr" and "csc" they are the values, their places within a line, and where each line starts. For "coo" they are the
values, their rows and their columns.
"""

import sys
from collections.abc import Iterator

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Conditions, Constant, Described, Primitive, Value
from to_static.ir.primitives.elementwise import cast
from to_static.ir.primitives.indexing import read
from to_static.ir.primitives.shapes import equal, possible, same_type, shape_of, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices
from to_static.ir.types import INT64

LAYOUTS = "csr", "csc", "coo"


def _are_vectors(*vectors: Value) -> bool:
    return all(are_arrays(x) and x.ndim == 1 for x in vectors)


def _are_positions(*vectors: Value) -> bool:
    return _are_vectors(*vectors) and all(x.dtype.name in ("int32", "int64") for x in vectors)


def _are_below(positions: Value, size: Value) -> Value:
    wide = positions if positions.dtype == INT64 else bind(cast, positions, dtype=INT64)
    return (wide >= 0) & (wide < size)


def _lines(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _are_starts(starts: Value, total: Value) -> Conditions:
    """That they rise from zero to the total."""
    zero, one, last = Constant(0, INT64), Constant(1, INT64), shape_of(starts)[0] - 1
    yield from possible([last])
    yield from possible([total])
    yield _are_below(starts, total + 1)
    yield _are_below(bind(read, starts, zero, spec="i"), one) & ~_are_below(bind(read, starts, last, spec="i"), total)
    yield bind(read, starts, zero, last, one, spec="s") <= bind(read, starts, one, last, one, spec="s")


# The line of each of so many entries.
lines_of_entries = Primitive(
    "lines_of_entries",
    lambda starts, total: (INT64, (size_of(total),)),
    lambda starts, total: _lines(starts).astype(np.int64),
    lambda starts, total: _are_positions(starts) and are_indices(total),
    _are_starts,
    has_gradient=False,
)


def _product(
    values: np.ndarray, first: np.ndarray, second: np.ndarray, x: np.ndarray, height: np.ndarray, layout: str
) -> np.ndarray:
    second = second if layout == "coo" else _lines(second)
    rows, columns = (second, first) if layout == "csr" else (first, second)
    result = np.zeros((int(height), *x.shape[1:]), x.dtype)
    np.add.at(result, rows, (x[columns].T * values).T)
    return result


def _fits_product(values: Value, first: Value, second: Value, x: Value, height: Value, layout: object) -> bool:
    are_real = are_arrays(values, x) and values.dtype.name in ("float32", "float64")
    has_ranks = values.ndim == 1 and x.ndim in (1, 2) and layout in LAYOUTS
    return are_real and has_ranks and _are_positions(first, second) and are_indices(height)


def _is_well_formed(values: Value, first: Value, second: Value, x: Value, height: Value, layout: str) -> Conditions:
    (width, *others), (count,) = shape_of(x), shape_of(values)
    places, lines = (width, height) if layout == "csr" else (height, width)
    yield from possible([height, *others])
    yield from equal([*shape_of(first), *shape_of(second)], [count, count if layout == "coo" else lines + 1])
    yield _are_below(first, places)
    yield from [_are_below(second, lines)] if layout == "coo" else _are_starts(second, count)


# A sparse matrix of this height, times a dense vector or matrix.
sparse_product = Primitive(
    "sparse_product",
    lambda values, first, second, x, height, layout: (x.dtype, (size_of(height), *x.sizes[1:])),
    _product,
    _fits_product,
    _is_well_formed,
)


def _grouped(keys: np.ndarray, count: np.ndarray, *vectors: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(keys, kind="stable")
    return [np.searchsorted(keys[order], np.arange(count + 1)).astype(np.int64), *(x[order] for x in vectors)]


def _can_group(keys: Value, count: Value, *vectors: Value) -> Conditions:
    yield from possible([count])
    yield _are_below(keys, count)
    for vector in vectors:
        yield from equal(shape_of(vector), shape_of(keys))


# A stable counting sort of vectors, by keys below a count. It first gives where each key starts, and the last one ends.
grouped = Primitive(
    "grouped",
    lambda keys, count, *vectors: [(INT64, (None,)), *map(same_type, vectors)],
    _grouped,
    lambda keys, count, *vectors: _are_positions(keys) and are_indices(count) and _are_vectors(*vectors),
    _can_group,
    multiple=True,
    is_folded=False,
)


def _terms(is_product: bool, *vectors: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    matrices = [vectors[k : k + 3] for k in range(0, len(vectors), 3)]
    if not is_product:
        yield from ((values, _lines(starts), columns) for values, columns, starts in matrices)
        return
    (a, inner, starts), (b, columns, beginnings) = matrices
    offsets = np.concatenate([[0], np.cumsum(np.diff(beginnings)[inner])])
    left = _lines(offsets)
    right = np.arange(len(left)) - offsets[left] + beginnings[inner[left]]
    yield a[left] * b[right], _lines(starts)[left], columns[right]


def _merged(width: np.ndarray, *vectors: np.ndarray, is_product: bool, keeps_zeros: bool) -> list[np.ndarray]:
    values, rows, columns = map(np.concatenate, zip(*_terms(is_product, *vectors)))
    places, owners = np.unique(rows * int(width) + columns, return_inverse=True)
    np.add.at(sums := np.zeros(len(places), values.dtype), owners, values)
    is_kept = (sums != 0) | keeps_zeros
    rows, columns = np.divmod(places[is_kept], max(int(width), 1))
    starts = np.searchsorted(rows, np.arange(len(vectors[2])))
    return [sums[is_kept], columns.astype(vectors[1].dtype), starts.astype(vectors[2].dtype)]


def _merged_types(width: Value, values: Value, columns: Value, starts: Value, *_: Value, **__: bool) -> list[Described]:
    return [(values.dtype, (None,)), (columns.dtype, (None,)), same_type(starts)]


# The sum of CSR matrices of this width, or the product of two, with sorted rows. It is the quick way to what
# `Entries.added_up` gives, for a program that takes no gradient.
merged_rows = Primitive(
    "merged_rows",
    _merged_types,
    _merged,
    lambda width, *vectors, **_: are_indices(width) and _are_vectors(*vectors) and len(vectors) in (3, 6),
    multiple=True,
    is_folded=False,
    has_gradient=False,
    is_saved=False,
)


def _solve(values: np.ndarray, first: np.ndarray, second: np.ndarray, b: np.ndarray, layout: str) -> np.ndarray:
    # Only a program that called `spsolve` has this operation, so SciPy is loaded.
    sparse, shape = sys.modules["scipy.sparse"], (len(b), len(b))
    if layout == "coo":
        matrix = sparse.csc_array((values, (first, second)), shape=shape)
        matrix.eliminate_zeros()
    else:
        matrix = getattr(sparse, f"{layout}_array")((values, first, second), shape=shape, copy=True)
    return sparse.linalg.spsolve(matrix, b).reshape(b.shape)


# SciPy's own `spsolve`.
sparse_solve = Primitive(
    "sparse_solve",
    lambda values, first, second, b, layout: same_type(b),
    _solve,
    lambda values, first, second, b, layout: are_arrays(values, b, rank=1) and _are_positions(first, second),
    is_folded=False,
    runs_by_kernel=True,
    is_saved=False,
)
