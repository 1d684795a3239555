"""Arithmetic on Python's complex numbers, which since 3.14 follows Annex G of the C standard.

A real operand then has no imaginary part at all, and a result that would be NaN in both parts keeps an infinity.
"""

import math
from collections.abc import Callable

from to_static.executor.expansions import parts_of
from to_static.ir import Value, ops

FOLLOWS_C = (complex(math.inf, 0) * 2).imag == 0
Parts = tuple[Value, Value]


def _joined(real: Value, imaginary: Value) -> Value:
    return ops.elementwise("complex", real, imaginary)


def _unit(x: Value, is_one: Value | bool) -> Value:
    return ops.elementwise("copysign", ops.cast(ops.as_value(is_one), x.dtype), x)


def _product(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _rescued(result: Value, instead: Callable[[], Value]) -> Value:
    if not FOLLOWS_C:
        return result
    return ops.cond(ops.isnan(ops.real(result)) & ops.isnan(ops.imag(result)), lambda: [instead()], lambda: [result])[0]


def _direction(z: Value) -> Parts:
    """Of an infinity, as ones and zeros. Any other number only loses its NaNs."""
    real, imaginary = (
        ops.where(ops.is_infinite(z) | ops.isnan(x), _unit(x, ops.is_infinite(x)), x) for x in parts_of(z)
    )
    return real, imaginary


def times(a: Value, b: Value) -> Value:
    """By parts, since a fused multiply-add would overflow differently."""
    result = _joined(*_product(parts_of(a), parts_of(b)))

    def infinity() -> Value:
        has_one = ops.is_infinite(a) | ops.is_infinite(b)
        for term in (x * y for x in parts_of(a) for y in parts_of(b)):
            has_one |= ops.is_infinite(term)
        return ops.where(has_one, _joined(*(x * math.inf for x in _product(_direction(a), _direction(b)))), result)

    return _rescued(result, infinity)


def over(a: Value, b: Value) -> Value:
    result = a / b

    def limit() -> Value:
        (p, q), (r, s) = _direction(a), _direction(b)
        grows, shrinks = ops.is_infinite(a) & ops.is_finite(b), ops.is_finite(a) & ops.is_infinite(b)
        size = ops.where(grows, math.inf, 0.0)
        return ops.where(grows | shrinks, _joined(*(x * size for x in _product((p, q), (r, -s)))), result)

    return _rescued(result, limit)


def as_c_does(name: str, a: Value, b: Value, are_real: list[bool]) -> Value:
    """Both operands have been made complex."""
    if not any(are_real) or (name == "truediv" and are_real[0]):
        return {"add": ops.add, "sub": ops.sub, "mul": times, "truediv": over}[name](a, b)
    (p, q), (r, s) = parts_of(a), parts_of(b)
    if name == "add":
        return _joined(p + r, s if are_real[0] else q)
    if name == "sub":
        return _joined(p - r, -s if are_real[0] else q)
    return _joined(p * r, p * s if are_real[0] else q * r) if name == "mul" else _joined(p / r, q / r)
