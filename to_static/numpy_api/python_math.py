"""The `math` module, which raises where NumPy gives NaN or infinity."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, INT64, Constant, Value, ops
from to_static.numpy_api import python_cmath
from to_static.numpy_api.arguments.conversion import index_of
from to_static.numpy_api.arguments.kinds import Number
from to_static.numpy_api.arithmetic import real_value, to_int
from to_static.numpy_api.functions import ufuncs
from to_static.tracing.markers import Function, type_of
from to_static.tracing.scalars import StandIn, integer_too_large, scalar

FUNCTIONS: dict[Any, Function] = dict(python_cmath.FUNCTIONS)
_NOT_REAL = "must be real number, not complex"


def _real(item: Number) -> Value:
    return Constant(float(item)) if type(item) is int else ops.cast(real_value(item, _NOT_REAL), FLOAT64)


def _growing(compute: Callable[[Value], Value]) -> Callable[[Number], Number]:
    """For a function that is defined everywhere, and can only overflow."""

    def function(item: Number) -> Number:
        result = compute(x := _real(item))
        # One comparison will do, since an infinite argument makes this difference NaN or negative.
        ops.check(~(ops.abs(result) - ops.abs(x) > sys.float_info.max), OverflowError, "math range error")
        return scalar(result, True)

    return function


@functools.cache
def _wording(name: str, is_int: bool) -> str:
    """What this Python says of an argument outside the function's domain, with a place for it."""
    for sample in [-2] if is_int else [-2.0, math.inf] * (name not in ("", "fmod")):
        try:
            getattr(math, name)(sample)
        except ValueError as error:
            return str(error).replace(str(float(sample)), "{}")
    return "math domain error"


def _check_domain(name: str, condition: Value, item: Number) -> None:
    message = _wording(name, type_of(item) is int and name.startswith("log"))
    ops.check(condition, ValueError, message, *[_real(item)] * message.count("{}"))


def _checked(compute: Callable[..., Value], infinite: type[Exception] | None, name: str = "") -> Callable[..., Number]:
    """`infinite` is what an infinite result from finite arguments raises."""

    def function(*items: Number) -> Number:
        arguments = [_real(item) for item in items]
        result = compute(*arguments)
        is_nan = functools.reduce(ops.or_, map(ops.isnan, arguments))
        _check_domain(name, is_nan | ops.eq(result, result), items[0])
        if infinite is not None:
            is_finite = functools.reduce(ops.and_, map(ops.is_finite, arguments))
            is_fine = ~is_finite | ops.is_finite(result)
            if infinite is ValueError:
                _check_domain(name, is_fine, items[0])
            else:
                ops.check(is_fine, infinite, "math range error")
        return scalar(result, True)

    return function


def _plain(compute: Callable[..., Value]) -> Callable[..., Number]:
    return lambda *items: scalar(compute(*map(_real, items)), True)


def _periodic(compute: Callable[[Value], Value]) -> Callable[..., Number]:
    def function(x: Number) -> Number:
        _check_domain("sin", ops.ne(ops.abs(value := _real(x)), np.inf), x)
        return scalar(compute(value), True)

    return function


_wrap: Any
for _names, _wrap in {
    "tanh atan asinh atan2 erf erfc copysign cbrt": _plain,
    "sin cos tan": _periodic,
    "sqrt asin acos acosh fmod": lambda f: _checked(f, None, f.args[0]),
    "log2 log10 log1p atanh": lambda f: _checked(f, ValueError, f.args[0]),
    "exp exp2 expm1 sinh cosh": _growing,
}.items():
    for _name in _names.split():
        FUNCTIONS[getattr(math, _name)] = _wrap(functools.partial(ops.elementwise, _name))
for _name in ("fabs", "isnan", "isinf", "isfinite", "degrees", "radians"):
    FUNCTIONS[getattr(math, _name)] = _plain(ufuncs.UFUNCS[_name])
for _name in ("floor", "ceil"):
    FUNCTIONS[getattr(math, _name)] = functools.partial(to_int, rounding=_name)


def _trunc(x: Number) -> Number:
    if isinstance(x, StandIn) and not hasattr(type_of(x), "__trunc__"):
        raise TypeError(f"type {type_of(x).__name__} doesn't define __trunc__ method")
    return to_int(x)


def _gamma(name: str) -> Callable[[Any], Any]:
    def function(x: Number) -> Number:
        value = _real(x)
        is_pole = (value <= 0) & ops.eq(ops.floor(value), value)
        is_bottom = ops.eq(value, -np.inf)
        _check_domain("gamma", ~is_pole | (is_bottom & (name == "gammaln")), x)
        result = ops.elementwise(name, value)
        if name == "gammaln":  # SciPy's overflows where 1 / x does.
            is_tiny = ops.abs(value) < 1e-300
            result = ops.where(is_tiny, -ops.log(ops.abs(value)), ops.where(is_bottom, np.inf, result))
        return _checked(lambda _: result, OverflowError)(x)

    return function


def _log(x: Number, base: Number | None = None) -> Number:
    def natural(item: Number) -> Number:
        return math.log(item) if type(item) is int else _checked(ops.log, ValueError, "log")(item)

    return natural(x) if base is None else natural(x) / natural(base)


def _pow(x: Number, y: Number) -> Number:
    ops.check(ops.ne(_real(x), 0) | ~((_real(y) < 0) & (_real(y) > -np.inf)), ValueError, "math domain error")
    return _checked(ops.plain_power, OverflowError)(x, y)


def _hypot(*items: Number) -> Number:
    return scalar(ops.abs(functools.reduce(ufuncs.UFUNCS["hypot"], map(_real, items))), True)


def _gcd(*items: Number) -> Number:
    values = [ops.as_value(index_of(item)) for item in items]
    result = ops.abs(functools.reduce(ufuncs.UFUNCS["gcd"], values))
    ops.check(ops.ne(result, -(2**63)), integer_too_large, "")
    return scalar(result, True)


def _isclose(a: Number, b: Number, *, rel_tol: Number = 1e-9, abs_tol: Number = 0.0) -> Number:
    x, y = _real(a), _real(b)
    ops.check(~((_real(rel_tol) < 0) | (_real(abs_tol) < 0)), ValueError, "tolerances must be non-negative")
    gap = ops.abs(x - y)
    allowed = ops.maximum(_real(rel_tol) * ops.maximum(ops.abs(x), ops.abs(y)), _real(abs_tol))
    return scalar(ops.eq(x, y) | ((gap <= allowed) & (gap < np.inf)), True)


def _remainder(x: Value, y: Value) -> Value:
    """The nearer of the two remainders, and of two that are as near, the one whose quotient is even."""
    size, step = ops.abs(x), ops.abs(y)
    above = ops.elementwise("fmod", size, step)
    is_odd = ops.elementwise("fmod", size, 2 * step) >= step
    nearest = ops.where((above > step - above) | (ops.eq(above, step - above) & is_odd), above - step, above)
    return ops.elementwise("copysign", Constant(1.0), x) * nearest


def _modf(x: Number) -> tuple[Number, Number]:
    fraction, whole = ufuncs.UFUNCS["modf"](_real(x))
    return scalar(fraction, True), scalar(whole, True)


def _frexp(x: Number) -> tuple[Number, Number]:
    fraction, exponent = ufuncs.compute(np.frexp, [_real(x)])
    return scalar(fraction, True), scalar(ops.where(ops.is_finite(fraction), ops.cast(exponent, INT64), 0), True)


def _ldexp(x: Number, exponent: Number) -> Number:
    if not issubclass(type_of(exponent), int):
        raise TypeError("Expected an int as second argument to ldexp.")
    power = ops.as_value(index_of(exponent))
    return _checked(lambda value: ufuncs.compute(np.ldexp, [value, power]), OverflowError)(x)


def _isqrt(n: Number) -> Number:
    ops.check((whole := ops.as_value(index_of(n))) >= 0, ValueError, "isqrt() argument must be nonnegative")
    # Rounding can only make it one too large.
    root = ops.cast(ops.elementwise("sqrt", ops.cast(whole, FLOAT64)), INT64)
    return scalar(ops.where(root * root > whole, root - 1, root), True)


FUNCTIONS.update({math.remainder: _checked(_remainder, None), math.modf: _modf, math.isqrt: _isqrt})
FUNCTIONS.update({math.frexp: _frexp, math.ldexp: _ldexp})
FUNCTIONS.update({math.log: _log, math.pow: _pow, math.hypot: _hypot, math.gcd: _gcd, math.isclose: _isclose})
FUNCTIONS.update({math.lgamma: _gamma("gammaln"), math.gamma: _gamma("gamma"), math.trunc: _trunc})
