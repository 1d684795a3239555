"""Parts of matrices, for the rules of factorizations."""

import numpy as np

from to_static.ir import Value, ops
from to_static.ir.ops import adjoint


def row(x: Value) -> Value:
    return ops.expand_dims(x, [-2])


def column(x: Value) -> Value:
    return ops.expand_dims(x, [-1])


def on_diagonal(size: ops.Index) -> Value:
    return ops.eye(size, size, np.dtype(bool))


def diagonal(values: Value, dtype: np.dtype) -> Value:
    return ops.where(on_diagonal(ops.dim(values, -1)), row(ops.cast(values, dtype)), 0)


def diagonal_of(x: Value) -> Value:
    return ops.reduce_sum(ops.where(on_diagonal(ops.dim(x, -1)), x, 0), [-2])


def lower_half(x: Value) -> Value:
    """The lower triangle, with half the diagonal."""
    return ops.where(on_diagonal(ops.dim(x, -1)), x * 0.5, ops.tril(x, 0))


def skew(x: Value) -> Value:
    return (x - adjoint(x)) * 0.5


def largest(x: Value) -> Value:
    return ops.reduce("maximum", ops.abs(x), [-2, -1], keepdims=True)


def real_peaks(vectors: Value) -> Value:
    """In each column, the largest of the real entries. LAPACK fixes an eigenvector's phase by it."""
    heights = ops.where(ops.eq(ops.imag(vectors), 0), ops.abs(vectors), 0)
    return ops.eq(ops.positions(ops.shape(vectors)[-2:], 0), row(ops.arg_extreme("maximum", heights, -2)))


def reciprocal_quotients(s: Value, f: Value, is_kept: Value) -> tuple[Value, Value]:
    """For each pair, the difference of `f` over that of `s`, and likewise their sums. `f` is `1 / s` if kept, or 0."""
    are_alike, both = ops.eq(row(is_kept), column(is_kept)), row(f) * column(f)
    by_difference = ops.where(are_alike, -both, (row(f) - column(f)) / (row(s) - column(s)))
    return by_difference, ops.where(are_alike, both, (row(f) + column(f)) / (row(s) + column(s)))


def is_lost(gap: Value, values: Value) -> Value:
    """Below this ratio to the largest value, a gap has lost three quarters of its digits."""
    return ops.abs(gap) <= largest(row(values)) * float(np.finfo(values.dtype).eps) ** 0.75


def is_defective(inverse: Value) -> Value:
    """Given that of the eigenvectors. They are then parallel to within rounding, and the formulas lose whole terms."""
    return largest(inverse) > 0.1 * float(np.finfo(inverse.dtype).eps) ** -0.5
