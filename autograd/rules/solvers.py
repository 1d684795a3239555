"""Rules for triangular, LU and banded solves."""

from collections.abc import Sequence

from to_static.autograd.rules.table import unless_unused, vjp
from to_static.ir import Value, ops
from to_static.ir.ops import scaled_product, swap_last
from to_static.ir.primitives import solvers

Grads = Sequence[Value | None]


def _by_columns(grad: Value, part: Value) -> Value:
    return unless_unused(ops.reduce("minimum", ops.eq(grad, 0), [-2], keepdims=True), part)


def _triangular_right(grad: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return _by_columns(grad, ops.triangular_solve(swap_last(a), grad, not lower, unit))


def _triangular_left(grad: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    whole = -scaled_product(_triangular_right(grad, out, a, b, lower, unit), swap_last(out), absorbing=0)
    return ops.tril(whole, -int(unit)) if lower else ops.triu(whole, int(unit))


def _lu(grads: Grads, out: Sequence[Value], a: Value) -> Value | None:
    if (grad := grads[0]) is None:
        return None
    (packed, pivots), (rows, columns) = out, ops.shape(a)
    side = ops.smaller(rows, columns)

    def blocks(x: Value) -> list[Value]:
        """The leading square, what is below it, and what is to its right. One of those two is empty."""
        first, lower, right = (0, side, 1), (side, rows - side, 1), (side, columns - side, 1)
        return [ops.read(x, key) for key in ([first, first], [lower, first], [first, right])]

    (square, below, right), (own, below_grad, right_grad) = blocks(packed), blocks(grad)

    def over_lower(x: Value) -> Value:
        return ops.triangular_solve(swap_last(square), x, lower=False, unit=True)

    def over_upper(x: Value) -> Value:
        return swap_last(ops.triangular_solve(square, swap_last(x), lower=False))

    below_part, right_part = over_upper(below_grad), over_lower(right_grad)
    lower_grad, upper_grad = (
        ops.tril(own - right_part @ swap_last(right), -1),
        ops.triu(own - swap_last(below) @ below_part, 0),
    )
    lower, upper = ops.tril(square, -1) + ops.eye(side, side, a.dtype), ops.triu(square, 0)
    middle = ops.tril(swap_last(lower) @ lower_grad, -1) + ops.triu(upper_grad @ swap_last(upper), 0)
    part = ops.update(ops.zeros_like(a), [(0, side, 1), (0, side, 1)], over_lower(over_upper(middle)))
    part = ops.update(part, [(side, rows - side, 1), (0, side, 1)], below_part)
    part = ops.update(part, [(0, side, 1), (side, columns - side, 1)], right_part)
    part = unless_unused(ops.reduce("minimum", ops.eq(grad, 0)), part)
    return ops.scatter(ops.zeros_like(a), [ops.row_order(pivots, rows)], part, "add")


def _banded_right(
    grads: Grads, out: Sequence[Value], band: Value, b: Value, below: int, above: int, definite: bool
) -> Value:
    assert grads[0] is not None
    solved, info = ops.banded_solve(ops.transposed_band(band, below), grads[0], above, below, definite)
    return _by_columns(grads[0], ops.where(ops.eq(info, 0), solved, float("nan")))


def _banded_left(
    grads: Grads, out: Sequence[Value], band: Value, b: Value, below: int, above: int, definite: bool
) -> Value:
    rows, is_inside = ops.band_rows(band, above)
    solved = _banded_right(grads, out, band, b, below, above, definite)
    terms = ops.scale(ops.gather(solved, [rows]), ops.reshape(out[0], [ops.dim(band, 1), ops.dim(solved, 1)]))
    return ops.where(is_inside, -ops.reduce_sum(terms, [2]), 0)


vjp(solvers.triangular_solve, _triangular_left, _triangular_right)
vjp(solvers.lu, _lu)
vjp(solvers.banded_solve, _banded_left, _banded_right)
