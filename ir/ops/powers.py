"""Powers, with short ways for the common exponents."""

import numpy as np

from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import elementwise, eq, pow, sqrt, where
from to_static.ir.ops.reductions import reduce
from to_static.ir.ops.sizes import check, same, size
from to_static.ir.types import FLOAT64

SMALL_POWERS = 0.5, 1, 1.5, 2, 2.5, 3


def power(base: Value, exponent: Value) -> Value:
    """With one exponent for all, NumPy takes a square root for 0.5, which differs from `pow` at -0.0 and -inf."""
    if base.dtype not in (np.float32, FLOAT64) or exponent.ndim:
        return plain_power(base, exponent)
    if isinstance(exponent, Constant):
        return sqrt(base) if exponent.data == 0.5 else plain_power(base, exponent)
    differs = eq(exponent, 0.5) & elementwise("signbit", base)
    return plain_power(base, exponent) * where(differs, where(eq(base, 0), Constant(-1, base.dtype), np.nan), 1)


def plain_power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "i":
        is_allowed = (reduce("minimum", exponent) >= 0) | same(size(base), 0)
        check(is_allowed, ValueError, "Integers to negative integer powers are not allowed.")
    elif base.dtype.kind == "f" and isinstance(exponent, Constant) and not exponent.ndim:
        if exponent.data == 4:
            return (square := base * base) * square
        # The others would have a gradient of NaN at zero, so they are left to the backends.
        if float(exponent.data) in (2, 3, -1, 0.5):
            return _by_products(base, float(exponent.data))
    if base.dtype.kind == "f" and not exponent.ndim and not isinstance(exponent, Constant):
        # Where `pow` and a square root differ, since a backend may use either.
        is_edge = eq(base, -np.inf) | (eq(base, 0) & elementwise("signbit", base))
        base = where(is_edge & eq(exponent, 0.5), -base, base)
    return pow(base, exponent)


def small_power(x: Value, exponent: Value) -> Value | None:
    """Multiples of one half up to 3, as products and a square root. None for any other power."""
    if not isinstance(exponent, Constant) or exponent.ndim or x.dtype.kind != "f" or x.dtype.itemsize == 2:
        return None
    return _by_products(x, float(exponent.data)) if abs(float(exponent.data)) in SMALL_POWERS else None


def _by_products(x: Value, exponent: float) -> Value:
    # A fractional power of -inf is that of inf, and of -0 that of 0.
    base = where(eq(x, -np.inf), np.inf, x + 0) if exponent % 1 else x
    result = sqrt(base) if exponent % 1 else base
    for _ in range(int(abs(exponent) - 0.5)):
        result = result * base
    return result if exponent > 0 else 1 / result
