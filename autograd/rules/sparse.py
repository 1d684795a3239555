"""Rules for sparse products and solves. A matrix's gradient is for the entries that it holds."""

from collections.abc import Sequence

from to_static.autograd.rules.table import FORWARD_RULES, LINEAR_IN, RULES, Tangents, jvp, summed, unless_unused
from to_static.ir import Value, bind, ops
from to_static.ir.primitives import sparse


def _outer_product_at(left: Value, right: Value, matrix: ops.SparseMatrix) -> Value:
    _, rows, columns = matrix.entries()
    return ops.reduce_sum(ops.scale(ops.gather(left, [rows]), ops.gather(right, [columns])), range(1, left.ndim))


def _product(position: int, grad: Value, out: Value, *operands: Value, layout: str) -> Value:
    matrix, x = ops.SparseMatrix(layout, *operands[:3]), operands[3]
    return matrix.transposed().times_dense(grad, ops.dim(x, 0)) if position else _outer_product_at(grad, x, matrix)


def _solve(position: int, grad: Value, out: Value, *operands: Value, layout: str) -> Value:
    matrix = ops.SparseMatrix(layout, *operands[:3])
    solved = unless_unused(ops.reduce("minimum", ops.eq(grad, 0), [0]), matrix.transposed().solve(grad))
    return solved if position else -_outer_product_at(solved, out, matrix)


def _grouped(position: int, grads: Sequence[Value | None], out: Sequence[Value], *operands: Value) -> Value | None:
    (keys, count, *_), grad = operands, grads[position - 1]
    _, order = ops.grouped(keys, count, ops.iota(ops.dim(keys, 0)))
    return None if grad is None else ops.scatter(ops.zeros_like(grad), [order], grad, "add")


def _solve_tangent(tangents: Tangents, out: Value, *operands: Value, layout: str) -> Value:
    matrix, moved = ops.SparseMatrix(layout, *operands[:3]), None
    if tangents[0] is not None:
        moved = -matrix._replace(values=tangents[0]).times_dense(out, ops.dim(out, 0))
    side = summed([tangents[3], moved])
    assert side is not None
    return unless_unused(ops.reduce("minimum", ops.eq(side, 0), [0]), matrix.solve(side))


def _grouped_tangent(tangents: Tangents, out: Sequence[Value], keys: Value, count: Value, *_: Value) -> Tangents:
    order = ops.grouped(keys, count, ops.iota(ops.dim(keys, 0)))[1]
    return [None, *(None if t is None else ops.gather(t, [order]) for t in tangents[2:])]


RULES.update({sparse.sparse_product: _product, sparse.sparse_solve: _solve, sparse.grouped: _grouped})
FORWARD_RULES.update({sparse.sparse_solve: _solve_tangent, sparse.grouped: _grouped_tangent})
jvp(
    sparse.sparse_product,
    lambda t, out, values, *rest, layout: bind(sparse.sparse_product, t, *rest, layout=layout),
    None,
    None,
    lambda t, out, *operands, layout: bind(sparse.sparse_product, *operands[:3], t, operands[4], layout=layout),
)
LINEAR_IN.update({sparse.sparse_product: [slice(1), slice(3, 4)], sparse.sparse_solve: [slice(3, 4)]})
