"""Splines of one variable. The points are a vector, and the coefficients may end in an axis of curves."""

import math

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.elementwise import cast, clip, eq, isnan, where
from to_static.ir.ops.indexing import gather, read
from to_static.ir.ops.shapes import expand_dims, full
from to_static.ir.ops.sizes import Index, as_value, dim, shape
from to_static.ir.primitives.splines import knots_before


def _interval(knots: Value, points: Value, first: Index, last: Index) -> Value:
    """The number of the last knot at or before each point."""
    found = bind(knots_before, knots, points) - 1
    return clip(found, as_value(first), as_value(last))


def _beside(x: Value, values: Value) -> Value:
    """One for each point, so that it broadcasts over the curves."""
    return expand_dims(x, range(1, values.ndim))


def _within(values: Value, points: Value, low: Value, high: Value, extrapolates: bool) -> Value:
    is_defined = ~isnan(points) if extrapolates else (low <= points) & (points <= high)
    return where(_beside(is_defined, values), values, math.nan)


def piecewise_polynomial(
    coefficients: Value, breaks: Value, points: Value, degree: int, order: int, extrapolates: bool
) -> Value:
    """Its derivative of this order. The coefficients are by falling power, by piece and by curve."""
    last = dim(breaks, 0) - 1
    start, end = read(breaks, [0]), read(breaks, [last])
    sense = where(start <= end, 1.0, -1.0)
    piece = _interval(breaks * sense, points * sense, 0, last - 1)
    total, power = full([dim(points, 0), *shape(coefficients)[2:]], 0, coefficients.dtype), None
    offset = _beside(cast(points - gather(breaks, [piece]), total.dtype), total)
    for exponent in range(order, degree + 1):
        term = gather(read(coefficients, [degree - exponent]), [piece])
        total = total + (term if power is None else term * power) * math.perm(exponent, order)
        power = offset if power is None else power * offset
    return _within(total, points * sense, start * sense, end * sense, extrapolates)


def b_spline_basis(knots: Value, points: Value, degree: int, order: int) -> tuple[Value, list[Value]]:
    """The first of the basis functions that are not zero at each point, and their derivatives, by de Boor's rule."""
    interval = _interval(knots, points, degree, dim(knots, 0) - degree - 2)
    near = {step: gather(knots, [interval + step]) for step in range(1 - degree, degree + 1)}
    basis = [full([dim(points, 0)], order <= degree, points.dtype)]
    for level in range(1, degree + 1):
        lower, basis = basis, [full([dim(points, 0)], 0, points.dtype)]
        for step, value in enumerate(lower, 1):
            left, right = near[step - level], near[step]
            weight = where(eq(left, right), 0, value / (right - left))
            falling, rising = (right - points, points - left) if level <= degree - order else (-level, level)
            basis[-1:] = basis[-1] + weight * falling, weight * rising
    return interval - degree, basis


def b_spline(knots: Value, coefficients: Value, points: Value, degree: int, order: int, extrapolates: bool) -> Value:
    first, basis = b_spline_basis(knots, points, degree, order)
    terms = [gather(coefficients, [first + k]) * _beside(value, coefficients) for k, value in enumerate(basis)]
    low, high = (read(knots, [k]) for k in (degree, dim(knots, 0) - degree - 1))
    return _within(sum(terms[1:], terms[0]), points, low, high, extrapolates)
