"""Compares a scalar length with a constant by its square, and takes the root only where that is too close to call."""

import functools
import math

from to_static.ir import FLOAT64, Constant, Operation, Value, bind, ops
from to_static.ir.primitives import elementwise as each

# Far more than the rounding of a sum of two squares.
_MARGIN = 1e-12


def _sides(x: Value) -> list[Value]:
    """The operands of the `hypot` that this is."""
    (inner,) = x.made_by(each.abs) or [x]
    return inner.made_by(each.hypot)


def by_squares(op: Operation, operands: list[Value]) -> Value | None:
    """None where this does not apply."""
    if op.primitive not in (each.lt, each.le, each.eq) or op.results[0].ndim or operands[0].dtype != FLOAT64:
        return None
    is_first = isinstance(operands[1], Constant)
    length, limit = operands if is_first else operands[::-1]
    if not isinstance(limit, Constant) or not (sides := _sides(length)):
        return None
    bound = float(limit.data)
    if not (1e-100 < bound < 1e100 or bound == math.inf):
        return None

    def compare(x: Value, y: Value) -> list[Value]:
        return [bind(op.primitive, *((x, y) if is_first else (y, x)))]

    square = sides[0] * sides[0] + sides[1] * sides[1]
    is_clear = square < bound if bound == math.inf else ops.abs(square - bound**2) > bound**2 * _MARGIN
    of_squares = functools.partial(compare, square, Constant(bound**2))
    # With another sign it is another operation, so that the root outside can go if nothing else needs it.
    return ops.cond(is_clear, of_squares, lambda: compare(ops.elementwise("hypot", sides[0], -sides[1]), limit))[0]
