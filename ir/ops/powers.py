"""Powers, with short ways for the common exponents."""

from collections.abc import Callable

import numpy as np

from to_static.ir.core import Constant, Value
from to_static.ir.ops.elementwise import elementwise, eq, pow, sqrt, where
from to_static.ir.ops.reductions import reduce
from to_static.ir.ops.sizes import check, same, size
from to_static.ir.types import FLOAT64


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
        short: dict[float, Callable[[], Value]] = {
            2: lambda: base * base,
            3: lambda: base * base * base,
            4: lambda: (square := base * base) * square,
            -1: lambda: 1 / base,
            0.5: lambda: where(eq(base, -np.inf), np.inf, sqrt(base) + 0.0),
        }
        if float(exponent.data) in short:
            return short[float(exponent.data)]()
    if base.dtype.kind == "f" and not exponent.ndim and not isinstance(exponent, Constant):
        # Where `pow` and a square root differ, since a backend may use either.
        is_edge = eq(base, -np.inf) | (eq(base, 0) & elementwise("signbit", base))
        base = where(is_edge & eq(exponent, 0.5), -base, base)
    return pow(base, exponent)
