"""NumPy's exact rules for signs, division, powers, shifts and rounding, in terms of ONNX's arithmetic."""

from collections.abc import Callable

import numpy as np

from to_static.ir import Constant, Primitive, Value, ops
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import FLOAT64, INT64

_BITS = np.uint64(1) << np.arange(64, dtype=np.uint64)


def is_negative(x: Value) -> Value:
    """No operator shows the sign of a NaN."""
    return (x < 0) | (1 / x < 0)


def copysign(a: Value, b: Value) -> Value:
    return ops.abs(a) * ops.where(is_negative(b), Constant(-1, a.dtype), 1)


def _divide_floats(a: Value, b: Value) -> tuple[Value, Value]:
    rest = ops.elementwise("fmod", a, b)
    is_over = ops.ne(rest, 0) & ops.ne(rest < 0, b < 0)
    quotient = (a - rest) / b - ops.cast(is_over, a.dtype)
    whole = ops.floor(quotient) + ops.cast(quotient - ops.floor(quotient) > 0.5, a.dtype)
    return ops.where(ops.eq(b, 0), a / b, copysign(whole, a / b)), copysign(ops.where(is_over, rest + b, rest), b)


def _divide_integers(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """`a // b`, `a % b` and `fmod(a, b)`. ONNX's Div rounds towards zero, so it gets only exact quotients."""
    low = each.bounds_of(b)[0]
    # A division by zero, or of the least integer by -1, would stop the runtime.
    safe = b if low > 0 else ops.where(ops.eq(b, 0) | (ops.eq(b, -1) if low < 0 else False), 1, b)
    rest = a % safe
    if low >= 0 and each.bounds_of(a)[0] >= 0:
        quotient, remainder = (a - rest) // safe, rest
    else:
        is_over = ops.cast(ops.ne(rest, 0) & ops.ne(a < 0, safe < 0), a.dtype)
        remainder = rest - is_over * safe
        quotient = (a - remainder) // safe - is_over
    # Where the divisor was replaced, it is 0 or -1.
    return quotient if low > 0 else quotient * ops.where(ops.eq(safe, b), 1, b), rest, remainder


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. A runtime's Pow goes through floats, which round and saturate."""
    sizes = ops.broadcast_shapes(ops.shape(base), ops.shape(exponent))
    one = ops.full(sizes, 1, base.dtype)
    if isinstance(exponent, Constant) and not exponent.ndim:
        result = one
        for digit in f"{max(int(exponent.data), 0):b}":
            result = result * result * base if digit == "1" else result * result
        return result

    def step(k: Value, result: Value, square: Value) -> list[Value]:
        result, square = ops.reshape(result, sizes), ops.reshape(square, ops.shape(base))
        return [ops.where(ops.ne(bits & ops.read(Constant(_BITS), [k]), 0), result * square, result), square * square]

    bits = ops.cast(exponent, np.uint64)
    largest = from_ordered(ops.reduce("maximum", ordered(bits)), bits.dtype)
    count = ops.reduce_sum(ops.cast(Constant(_BITS) <= largest, INT64))
    return ops.reshape(ops.repeat(count, [one, base], step)[0], sizes)


def ordered(x: Value) -> Value:
    """Integers or booleans as int64, in the same order."""
    return ops.cast(x, INT64) + -(2**63) if x.dtype == np.uint64 else ops.cast(x, INT64)


def from_ordered(x: Value, dtype: np.dtype) -> Value:
    return ops.cast(x + -(2**63) if dtype == np.uint64 else x, dtype)


def _extreme(mode: str) -> Callable[[Value, Value], Value]:
    def combine(a: Value, b: Value) -> Value:
        if a.dtype != np.uint64:
            return ops.elementwise(mode, a, b)
        return from_ordered(ops.elementwise(mode, ordered(a), ordered(b)), a.dtype)

    return combine


def _power_of_two(exponent: Value) -> Value:
    """As a shift of 1 would wrap it."""
    bits, count = 8 * exponent.dtype.itemsize, ops.cast(exponent, INT64)
    powers = Constant(np.append(_BITS[:bits], np.uint64(0)).astype(exponent.dtype))
    return ops.gather(powers, [ops.where((count < 0) | (count > bits), bits, count)])


def _shift_right(a: Value, b: Value) -> Value:
    power = _power_of_two(b)
    return ops.where(power > 0, _divide_integers(a, power)[0], 0 - ops.cast(a < 0, a.dtype))


def _overflows(combine: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """A result that wrapped around is off by 2**64 or more, which rounding cannot hide."""

    def test(a: Value, b: Value) -> Value:
        rounded = combine(ops.cast(a, FLOAT64), ops.cast(b, FLOAT64))
        return ops.abs(rounded - ops.cast(combine(a, b), FLOAT64)) > 2.0**63

    return test


def _cast_double(x: Value, dtype: np.dtype) -> Value | None:
    """ONNX Runtime rounds to float16 by way of float32, which can make a tie. Then the other neighbour is nearer."""
    if dtype != np.float16:
        return None
    x = ops.where(ops.abs(x) < 65520, ops.clip(x, -65504, 65504), x)
    first = ops.cast(ops.cast(x, dtype), FLOAT64)
    second = ops.cast(ops.cast(2 * x - first, dtype), FLOAT64)
    return ops.cast(ops.where(ops.abs(x - second) < ops.abs(x - first), second, first), dtype)


Table = dict[Primitive, Callable[..., Value | None]]
FOR_FLOATS: Table = {
    each.floordiv: lambda a, b: _divide_floats(a, b)[0],
    each.mod: lambda a, b: _divide_floats(a, b)[1],
    each.trunc: lambda x: ops.where(x < 0, ops.elementwise("ceil", x), ops.floor(x)),
    each.signbit: is_negative,
    each.copysign: copysign,
    each.fmax: lambda a, b: ops.where((a > b) | ops.isnan(b), a, b),
    each.fmin: lambda a, b: ops.where((a < b) | ops.isnan(b), a, b),
    each.scale: lambda a, b: ops.where(ops.ne(a, 0), a * b, a),
    each.conj: lambda x: x,
    each.cast: lambda x, dtype: _cast_double(x, dtype) if x.dtype == FLOAT64 else None,
}
FOR_INTEGERS: Table = {
    **dict.fromkeys((each.maximum, each.fmax), _extreme("maximum")),
    **dict.fromkeys((each.minimum, each.fmin), _extreme("minimum")),
    each.floordiv: lambda a, b: _divide_integers(a, b)[0],
    each.mod: lambda a, b: _divide_integers(a, b)[1],
    each.fmod: lambda a, b: _divide_integers(a, b)[2],
    each.pow: _integer_power,
    each.shl: lambda a, b: a * _power_of_two(b),
    each.shr: _shift_right,
    each.add_overflows: _overflows(ops.add),
    each.sub_overflows: _overflows(ops.sub),
    each.mul_overflows: _overflows(ops.mul),
    each.scale: ops.mul,
    each.conj: lambda x: x,
}
FOR_BOOLEANS: Table = {
    **dict.fromkeys((each.add, each.maximum, each.fmax), ops.or_),
    **dict.fromkeys((each.mul, each.scale, each.minimum, each.fmin), ops.and_),
    each.where: lambda test, a, b: (test & a) | (~test & b),
    each.lt: lambda a, b: ~a & b,
    each.le: lambda a, b: ~a | b,
    each.abs: lambda x: x,
}
