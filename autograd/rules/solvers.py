"""Rules for triangular, LU and banded solves."""

from collections.abc import Sequence

from to_static.autograd.rules.linalg import by_columns, right_side
from to_static.autograd.rules.table import FORWARD_RULES, LINEAR_IN, Tangents, jvp, or_zeros, unless_unused, vjp
from to_static.ir import Value, ops
from to_static.ir.ops import scaled_product, swap_last
from to_static.ir.primitives import solvers

Grads = Sequence[Value | None]


def _triangular_right(grad: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    return by_columns(grad, ops.triangular_solve(swap_last(a), grad, not lower, unit))


def _triangular_left(grad: Value, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    whole = -scaled_product(_triangular_right(grad, out, a, b, lower, unit), swap_last(out), absorbing=0)
    return _triangle(whole, lower, unit)


def _triangle(x: Value, lower: bool, unit: bool) -> Value:
    return ops.tril(x, -int(unit)) if lower else ops.triu(x, int(unit))


def _triangular_tangent(tangents: Tangents, out: Value, a: Value, b: Value, lower: bool, unit: bool) -> Value:
    side = right_side(None if tangents[0] is None else _triangle(tangents[0], lower, unit), tangents[1], out)
    return by_columns(side, ops.triangular_solve(a, side, lower, unit))


def _block_keys(x: Value) -> list[ops.Key]:
    """The leading square, what is below it, and what is to its right. One of those two is empty."""
    side = ops.smaller(*ops.shape(x))
    first, lower, right = (0, side, 1), (side, ops.dim(x, 0) - side, 1), (side, ops.dim(x, 1) - side, 1)
    return [[first, first], [lower, first], [first, right]]


def _from_blocks(like: Value, *blocks: Value) -> Value:
    whole = ops.zeros_like(like)
    for key, block in zip(_block_keys(like), blocks):
        whole = ops.update(whole, key, block)
    return whole


def _factors(square: Value) -> tuple[Value, Value]:
    return ops.tril(square, -1) + ops.eye(ops.dim(square, 0), ops.dim(square, 0), square.dtype), ops.triu(square, 0)


def _lu_tangent(t: Value, out: Sequence[Value], a: Value) -> Tangents:
    swapped, keys = ops.gather(t, [ops.row_order(out[1], ops.dim(a, 0))]), _block_keys(a)
    (square, below, right), (own, of_below, of_right) = ([ops.read(x, key) for key in keys] for x in (out[0], swapped))

    def over_lower(x: Value) -> Value:
        return ops.triangular_solve(square, x, lower=True, unit=True)

    def over_upper(x: Value) -> Value:
        return swap_last(ops.triangular_solve(swap_last(square), swap_last(x), lower=True))

    middle, (lower, upper) = over_lower(over_upper(own)), _factors(square)
    of_lower, of_upper = lower @ ops.tril(middle, -1), ops.triu(middle, 0) @ upper
    blocks = of_lower + of_upper, over_upper(of_below - below @ of_upper), over_lower(of_right - of_lower @ right)
    return [unless_unused(ops.reduce("minimum", ops.eq(t, 0)), _from_blocks(a, *blocks)), None]


def _lu(grads: Grads, out: Sequence[Value], a: Value) -> Value | None:
    if (grad := grads[0]) is None:
        return None
    (packed, pivots), keys = out, _block_keys(a)
    (square, below, right), (own, below_grad, right_grad) = ([ops.read(x, key) for key in keys] for x in (packed, grad))

    def over_lower(x: Value) -> Value:
        return ops.triangular_solve(swap_last(square), x, lower=False, unit=True)

    def over_upper(x: Value) -> Value:
        return swap_last(ops.triangular_solve(square, swap_last(x), lower=False))

    below_part, right_part = over_upper(below_grad), over_lower(right_grad)
    lower_grad, upper_grad = (
        ops.tril(own - right_part @ swap_last(right), -1),
        ops.triu(own - swap_last(below) @ below_part, 0),
    )
    lower, upper = _factors(square)
    middle = ops.tril(swap_last(lower) @ lower_grad, -1) + ops.triu(upper_grad @ swap_last(upper), 0)
    part = _from_blocks(a, over_lower(over_upper(middle)), below_part, right_part)
    part = unless_unused(ops.reduce("minimum", ops.eq(grad, 0)), part)
    return ops.scatter(ops.zeros_like(a), [ops.row_order(pivots, ops.dim(a, 0))], part, "add")


def _banded_right(
    grads: Grads, out: Sequence[Value], band: Value, b: Value, below: int, above: int, definite: bool
) -> Value:
    assert grads[0] is not None
    solved, info = ops.banded_solve(ops.transposed_band(band, below), grads[0], above, below, definite)
    return by_columns(grads[0], ops.where(ops.eq(info, 0), solved, float("nan")))


def _banded_left(
    grads: Grads, out: Sequence[Value], band: Value, b: Value, below: int, above: int, definite: bool
) -> Value:
    rows, is_inside = ops.band_rows(band, above)
    solved = _banded_right(grads, out, band, b, below, above, definite)
    terms = ops.scale(ops.gather(solved, [rows]), ops.reshape(out[0], [ops.dim(band, 1), ops.dim(solved, 1)]))
    return ops.where(is_inside, -ops.reduce_sum(terms, [2]), 0)


def _banded_tangent(
    tangents: Tangents, out: Sequence[Value], band: Value, b: Value, below: int, above: int, definite: bool
) -> Tangents:
    side = or_zeros(tangents[1], b)
    if tangents[0] is not None:
        rows, is_inside = ops.band_rows(band, above)
        solution = ops.reshape(out[0], [ops.dim(band, 1), ops.dim(b, 1)])
        terms = ops.scale(ops.expand_dims(ops.where(is_inside, tangents[0], 0), [2]), solution)
        side = ops.scatter(side, [rows], -terms, "add")
    solved, info = ops.banded_solve(band, side, below, above, definite)
    return [by_columns(side, ops.where(ops.eq(info, 0), solved, float("nan"))), None]


vjp(solvers.triangular_solve, _triangular_left, _triangular_right)
vjp(solvers.lu, _lu)
vjp(solvers.banded_solve, _banded_left, _banded_right)
jvp(solvers.lu, _lu_tangent)
FORWARD_RULES.update({solvers.triangular_solve: _triangular_tangent, solvers.banded_solve: _banded_tangent})
LINEAR_IN.update(dict.fromkeys((solvers.triangular_solve, solvers.banded_solve), [slice(1, 2)]))
