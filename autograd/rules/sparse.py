"""Rules for sparse products and solves. A matrix's gradient is for the entries that it holds."""

from to_static.autograd.rules.table import RULES, unless_unused, vjp
from to_static.ir import INT64, Value, ops
from to_static.ir.primitives import sparse


def _outer_product_at(left: Value, right: Value, rows: Value, columns: Value) -> Value:
    return ops.reduce_sum(ops.scale(ops.gather(left, [rows]), ops.gather(right, [columns])), range(1, left.ndim))


def _entries(
    grad: Value, out: Value, values: Value, indices: Value, starts: Value, x: Value, count: Value, transposed: bool
) -> Value:
    positions = ops.lines_of_entries(starts, ops.dim(indices, 0)), ops.cast(indices, INT64)
    return _outer_product_at(grad, x, *(positions[::-1] if transposed else positions))


def _factor(
    grad: Value, out: Value, values: Value, indices: Value, starts: Value, x: Value, count: Value, transposed: bool
) -> Value:
    return ops.compressed_product(values, indices, starts, grad, ops.dim(x, 0), not transposed)


def _solved(position: int, grad: Value, out: Value, values: Value, *rest: Value, format: str) -> Value:
    rows, columns, _ = rest
    solved = ops.Entries(values, columns, rows).solve(grad)
    solved = unless_unused(ops.reduce("minimum", ops.eq(grad, 0), [0]), solved)
    return solved if position else -_outer_product_at(solved, out, rows, columns)


vjp(sparse.compressed_product, _entries, None, None, _factor)
RULES[sparse.sparse_solve] = _solved
