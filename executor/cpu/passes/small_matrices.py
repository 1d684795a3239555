"""Small solves, determinants and Cholesky factors, written in terms of operations that native code has.

Each computes in double precision, as NumPy does, and says whether its result is safe. Near a singular matrix it is not,
and LAPACK must decide between a result and an error.
"""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import FLOAT64, Constant, Primitive, Value, ops
from to_static.ir.primitives import linalg, solvers

# Above the first size LAPACK's blocking wins. Up to the second there is no loop, and the rows stay in registers.
LARGEST_EXPANDED_MATRIX, LARGEST_UNROLLED_MATRIX = 16, 3
_LEAST_PIVOT = float(np.finfo(FLOAT64).eps ** 0.5)
Attempt = tuple[list[Value], ops.Condition]


def _counted(size: int, count: ops.Index, initial: Sequence[Value], step: Callable[..., list[Value]]) -> list[Value]:
    """A loop within a matrix of this size."""
    if size > LARGEST_UNROLLED_MATRIX:
        return ops.repeat(count, initial, step)
    for k in range(int(ops.settled(count))):  # type: ignore[arg-type]
        initial = step(ops.as_value(k), *initial)
    return list(initial)


def _subtracted(rows: Value, target: Value, row: Value, factor: Value) -> list[Value]:
    return [ops.update(rows, [target], row * -factor, "add")]


def _eliminated_in_registers(matrix: Value, size: int, least: Value) -> tuple[Value, Value, Value]:
    rows = [ops.read(matrix, [k]) for k in range(size)]
    determinant: Value = Constant(1.0)
    is_safe: Value = Constant(True)
    for k in range(size):
        for j in range(k + 1, size):
            swaps = ops.abs(ops.read(rows[j], [k])) > ops.abs(ops.read(rows[k], [k]))
            rows[k], rows[j] = ops.where(swaps, rows[j], rows[k]), ops.where(swaps, rows[k], rows[j])
            determinant = ops.where(swaps, -determinant, determinant)
        pivot = ops.read(rows[k], [k])
        rows[k], determinant, is_safe = rows[k] / pivot, determinant * pivot, is_safe & (ops.abs(pivot) > least)
        rows[k + 1 :] = [row - rows[k] * ops.read(row, [k]) for row in rows[k + 1 :]]
    return ops.stack(rows), determinant, is_safe


def _eliminated(a: Value, *right: Value) -> tuple[Value, Value, Value]:
    """With partial pivoting, on whole rows of `[a, b]`: those with a diagonal of ones, the determinant, and safety."""
    size, matrix = _side(a), ops.concat([a, *right], 1)
    least = ops.reduce("maximum", ops.abs(a)) * _LEAST_PIVOT
    if size <= LARGEST_UNROLLED_MATRIX:
        return _eliminated_in_registers(matrix, size, least)

    def eliminate(k: Value, rows: Value, determinant: Value, is_safe: Value) -> list[Value]:
        def compare(j: Value, best: Value) -> list[Value]:
            return [ops.where(ops.abs(ops.read(rows, [k + j, k])) > ops.abs(ops.read(rows, [best, k])), k + j, best)]

        def clear(j: Value, rows: Value) -> list[Value]:
            return _subtracted(rows, k + 1 + j, pivot_row, ops.read(rows, [k + 1 + j, k]))

        (best,) = ops.repeat(size - k, [k], compare)
        pivot_row = ops.read(rows, [best]) / (pivot := ops.read(rows, [best, k]))
        swapped = ops.update(ops.update(rows, [best], ops.read(rows, [k])), [k], pivot_row)
        determinant *= ops.where(ops.eq(best, k), pivot, -pivot)
        return [*ops.repeat(size - 1 - k, [swapped], clear), determinant, is_safe & (ops.abs(pivot) > least)]

    rows, determinant, is_safe = ops.repeat(size, [matrix, Constant(1.0), Constant(True)], eliminate)
    return rows, determinant, is_safe


def _substituted(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    size = _side(a)

    def solve_row(step: Value, rows: Value) -> list[Value]:
        k = step if lower else size - 1 - step
        solved = ops.read(rows, [k]) if unit else ops.read(rows, [k]) / ops.read(a, [k, k])

        def clear(j: Value, rows: Value) -> list[Value]:
            return _subtracted(rows, target := k + 1 + j if lower else j, solved, ops.read(a, [target, k]))

        return _counted(size, size - 1 - step, [rows if unit else ops.update(rows, [k], solved)], clear)

    return _counted(size, size, [b], solve_row)[0]


def _solve(a: Value, b: Value, quiet: bool = False) -> Attempt:
    (rows, _, is_safe), size = _eliminated(a, b), _side(a)
    upper, right = ops.narrow(rows, 1, 0, size), ops.narrow(rows, 1, size, ops.dim(b, 1))
    return [_substituted(upper, right, lower=False, unit=True)], is_safe


def _det(a: Value) -> Attempt:
    _, determinant, is_safe = _eliminated(a)
    return [determinant], is_safe & (ops.abs(determinant) > 1e-200) & (ops.abs(determinant) < 1e200)


def _slogdet(a: Value) -> Attempt:
    (determinant,), is_safe = _det(a)
    return [ops.sign(determinant), ops.log(ops.abs(determinant))], is_safe


def _cholesky(a: Value, quiet: bool = False) -> Attempt:
    def column(k: Value, lower: Value, is_safe: Value) -> list[Value]:
        rest = ops.read(a, [None, k]) - ops.reduce_sum(lower * ops.read(lower, [k]), [1])
        pivot, least = ops.read(rest, [k]), ops.abs(ops.read(a, [k, k])) * _LEAST_PIVOT
        entries = ops.where(ops.iota(_side(a)) < k, 0, rest / ops.sqrt(pivot))
        return [ops.update(lower, [None, k], entries), is_safe & (pivot > least)]

    lower, is_safe = _counted(_side(a), _side(a), [ops.zeros_like(a), Constant(True)], column)
    return [lower], is_safe


def _side(a: Value) -> int:
    return a.type.least_shape[-1]


_INLINE: dict[Primitive, Callable[..., Attempt]] = {
    linalg.solve: _solve,
    linalg.det: _det,
    linalg.slogdet: _slogdet,
    linalg.cholesky: _cholesky,
    solvers.triangular_solve: lambda a, b, lower, unit: ([_substituted(a, b, lower, unit)], True),
}


def in_line(primitive: Primitive, operands: Sequence[Value], attributes: dict[str, bool]) -> Attempt | None:
    """None where this does not apply."""
    if primitive not in _INLINE or (a := operands[0]).dtype.kind != "f" or not all(x.type.size for x in operands):
        return None
    if a.ndim > 2 or _side(a) > LARGEST_EXPANDED_MATRIX:
        return None
    results, is_safe = _INLINE[primitive](*(ops.cast(x, FLOAT64) for x in operands), **attributes)
    return [ops.cast(x, a.dtype) for x in results], is_safe
