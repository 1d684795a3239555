"""The exponential of a matrix, by scaling, a Padé approximant of degree 13, and squaring."""

import math

from to_static.ir.core import Value
from to_static.ir.ops.arrangements import eye
from to_static.ir.ops.control import repeat
from to_static.ir.ops.elementwise import abs, cast, elementwise, maximum, minimum, stop_gradient, where
from to_static.ir.ops.linalg import solve
from to_static.ir.ops.reductions import reduce, reduce_sum
from to_static.ir.ops.shapes import reshape
from to_static.ir.ops.sizes import dim, shape
from to_static.ir.types import INT64

_DEGREE = 13
_TERMS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# Up to this size, the approximant and its derivative are exact to double precision.
_LARGEST_NORM = 4.25


def _log_norm(x: Value) -> Value:
    sums = reduce_sum(abs(stop_gradient(x)), [-2], keepdims=True)
    return elementwise("log2", reduce("maximum", sums, [-1], keepdims=True))


def _halvings(log_size: Value) -> Value:
    count = elementwise("ceil", log_size - math.log2(_LARGEST_NORM))
    return where((count > 0) & (count < math.inf), count, 0)


def _times_power_of_two(x: Value, exponent: Value) -> Value:
    return x * cast(elementwise("exp2", exponent), x.dtype)


def expm(a: Value) -> Value:
    """Of square matrices, in double precision."""
    surely_enough = _halvings(_log_norm(a))
    x = _times_power_of_two(a, -surely_enough)
    x2 = x @ x
    x4 = x2 @ x2
    x6 = x4 @ x2
    # The powers of a matrix that is far from normal are much smaller than its norm says, and squaring loses digits.
    needed = minimum(_halvings(maximum(_log_norm(x4) / 4, _log_norm(x6) / 6) + surely_enough), surely_enough)
    spared = minimum(surely_enough - needed, 64)
    x, x2, x4, x6 = (_times_power_of_two(power, spared * k) for power, k in ((x, 1), (x2, 2), (x4, 4), (x6, 6)))

    def every_other(c: list[float]) -> Value:
        low = eye(dim(a, -1), dim(a, -1), a.dtype) * c[0] + x2 * c[1] + x4 * c[2] + x6 * c[3]
        return x6 @ (x2 * c[4] + x4 * c[5] + x6 * c[6]) + low

    even, odd = every_other(_TERMS[::2]), x @ every_other(_TERMS[1::2])
    squarings = cast(surely_enough - spared, INT64)

    def square(k: Value, power: Value) -> list[Value]:
        power = reshape(power, shape(a))
        return [power @ power if a.ndim == 2 else where(k < squarings, power @ power, power)]

    start = reshape(solve(even - odd, even + odd, quiet=True), shape(a))
    return reshape(repeat(maximum(reduce("maximum", squarings), 0), [start], square)[0], shape(a))
