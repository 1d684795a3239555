"""Small `solve` and `cholesky`, written in terms of operations that native code has.

Like NumPy, they compute in double precision whatever they are given.
"""

import numpy as np

from to_static.ir import FLOAT64, Constant, Operation, Value, bind, ops
from to_static.ir.primitives import linalg

# Above this, LAPACK's blocking repays the call back into NumPy.
LARGEST_EXPANDED_MATRIX = 32


def _is_small_matrix(a: Value) -> bool:
    return a.ndim == 2 and 0 < (a.type.size or 0) <= LARGEST_EXPANDED_MATRIX**2


def _unless_doubtful(is_safe: Value, result: Value, op: Operation, operands: list[Value]) -> Value:
    """Near a singular matrix, NumPy decides between a result and an error."""
    result = ops.cast(result, operands[0].dtype)
    return ops.cond(is_safe, lambda: [result], lambda: [bind(op.primitive, *operands, **op.attributes)])[0]


def _solve(op: Operation, a: Value, b: Value) -> Value | None:
    """Gaussian elimination with partial pivoting, on whole rows of `[a, b]`."""
    if not _is_small_matrix(a) or b.type.size is None:
        return None
    size, given = ops.dim(a, 0), [a, b]
    a, b = (ops.cast(x, FLOAT64) for x in given)
    least = ops.reduce("maximum", ops.abs(a)) * float(np.finfo(a.dtype).eps ** 0.5)

    def subtract(rows: Value, target: Value, pivot_row: Value, column: Value) -> list[Value]:
        return [ops.update(rows, [target], pivot_row * -ops.read(rows, [target, column]), "add")]

    def eliminate(k: Value, rows: Value, is_safe: Value) -> list[Value]:
        def compare(j: Value, best: Value) -> list[Value]:
            return [ops.where(ops.abs(ops.read(rows, [k + j, k])) > ops.abs(ops.read(rows, [best, k])), k + j, best)]

        (best,) = ops.repeat(size - k, [k], compare)
        pivot_row = ops.read(rows, [best]) / (pivot := ops.read(rows, [best, k]))
        swapped = ops.update(ops.update(rows, [best], ops.read(rows, [k])), [k], pivot_row)
        (reduced,) = ops.repeat(size - 1 - k, [swapped], lambda j, rows: subtract(rows, k + 1 + j, pivot_row, k))
        return [reduced, is_safe & (ops.abs(pivot) > least)]

    def substitute(step: Value, rows: Value) -> list[Value]:
        solved = ops.read(rows, [k := size - 1 - step])
        return ops.repeat(k, [rows], lambda j, rows: subtract(rows, j, solved, k))

    rows, is_safe = ops.repeat(size, [ops.concat([a, b], 1), Constant(True)], eliminate)
    solution = ops.narrow(ops.repeat(size, [rows], substitute)[0], 1, size, ops.dim(b, 1))
    return _unless_doubtful(is_safe, solution, op, given)


def _cholesky(op: Operation, a: Value) -> Value | None:
    if not _is_small_matrix(a):
        return None
    size, given, a = ops.dim(a, 0), [a], ops.cast(a, FLOAT64)

    def column(k: Value, lower: Value, is_safe: Value) -> list[Value]:
        rest = ops.read(a, [None, k]) - ops.reduce_sum(lower * ops.read(lower, [k]), [1])
        pivot, least = ops.read(rest, [k]), ops.abs(ops.read(a, [k, k])) * float(np.finfo(a.dtype).eps ** 0.5)
        entries = ops.where(ops.iota(size) < k, 0, rest / ops.sqrt(pivot))
        return [ops.update(lower, [None, k], entries), is_safe & (pivot > least)]

    lower, is_safe = ops.repeat(size, [ops.zeros_like(a), Constant(True)], column)
    return _unless_doubtful(is_safe, lower, op, given)


def factorized(op: Operation, operands: list[Value]) -> Value | None:
    """None where this does not apply."""
    if op.primitive not in (linalg.solve, linalg.cholesky) or operands[0].dtype.kind != "f":
        return None
    return _solve(op, *operands) if op.primitive is linalg.solve else _cholesky(op, *operands)
