"""Sparse matrices, as vectors of entries and of their positions."""

import sys

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Conditions, Constant, Described, Primitive, Value
from to_static.ir.primitives.elementwise import cast, eq
from to_static.ir.primitives.indexing import read
from to_static.ir.primitives.shapes import equal, possible, same_type, shape_of, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices
from to_static.ir.types import INT64


def _are_positions(*vectors: Value) -> bool:
    return all(are_arrays(x) and x.ndim == 1 and x.dtype.kind == "i" and x.dtype.itemsize >= 4 for x in vectors)


def _product(
    values: np.ndarray, indices: np.ndarray, starts: np.ndarray, x: np.ndarray, count: np.ndarray, transposed: bool
) -> np.ndarray:
    lines = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    rows, columns = (indices, lines) if transposed else (lines, indices)
    result = np.zeros((int(count), *x.shape[1:]), x.dtype)
    np.add.at(result, rows, (x[columns].T * values).T)
    return result


def _product_type(values: Value, indices: Value, starts: Value, x: Value, count: Value, transposed: bool) -> Described:
    return x.dtype, (size_of(count), *x.sizes[1:])


def _fits_product(values: Value, indices: Value, starts: Value, x: Value, count: Value, transposed: object) -> bool:
    are_real = are_arrays(values, x) and values.dtype.name in ("float32", "float64")
    has_ranks = values.ndim == 1 and x.ndim in (1, 2) and isinstance(transposed, bool)
    return are_real and has_ranks and _are_positions(indices, starts) and are_indices(count)


def _is_well_formed(
    values: Value, indices: Value, starts: Value, x: Value, count: Value, transposed: bool
) -> Conditions:
    lines, width = (shape_of(x)[0], count) if transposed else (count, shape_of(x)[0])
    yield from possible([count, *shape_of(x)[1:]])
    yield from equal([*shape_of(values), *shape_of(starts)], [*shape_of(indices), lines + 1])
    zero, one = Constant(0, INT64), Constant(1, INT64)
    wide, ends = (bind(cast, each, dtype=INT64) for each in (indices, starts))
    yield (wide >= 0) & (wide < width)
    yield bind(eq, bind(read, ends, zero, spec="i"), zero) & bind(
        eq, bind(read, ends, lines, spec="i"), *shape_of(values)
    )
    yield bind(read, ends, zero, lines, one, spec="s") <= bind(read, ends, one, lines, one, spec="s")


# A matrix of compressed rows, or its transpose, times a dense vector or matrix. The result has `count` rows.
compressed_product = Primitive("compressed_product", _product_type, _product, _fits_product, _is_well_formed)
# The stable order of keys from 0 up to a count, which takes linear time.
order_by_counting = Primitive(
    "order_by_counting",
    lambda keys, count: same_type(keys),
    lambda keys, count: np.argsort(keys, kind="stable"),
    lambda keys, count: _are_positions(keys) and keys.dtype == INT64 and are_indices(count),
    lambda keys, count: (*possible([count]), (keys >= 0) & (keys < count)),
    has_gradient=False,
)


def _solve(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, b: np.ndarray, format: str) -> np.ndarray:
    # Only a program that called `spsolve` has this operation, so SciPy is loaded.
    sparse = sys.modules["scipy.sparse"]
    matrix = sparse.coo_array((values, (rows, columns)), shape=(len(b), len(b))).tocsc()
    matrix.eliminate_zeros()
    return sparse.linalg.spsolve(matrix.asformat(format), b).reshape(b.shape)


# SciPy's own `spsolve`, which is given the matrix in this format.
sparse_solve = Primitive(
    "sparse_solve",
    lambda values, rows, columns, b, format: same_type(b),
    _solve,
    lambda values, rows, columns, b, format: are_arrays(values, b, rank=1) and _are_positions(rows, columns),
    is_folded=False,
    runs_by_kernel=True,
    is_saved=False,
)
