"""The `cmath` module, which raises where NumPy gives NaN or infinity."""

import cmath
import functools

from to_static.ir import FLOAT64, Constant, Value, ops
from to_static.ir.types import COMPLEX128
from to_static.numpy_api.arguments.kinds import Number
from to_static.numpy_api.arithmetic import real_value, single_value
from to_static.tracing.markers import Function
from to_static.tracing.scalars import scalar

_DOMAIN, _RANGE = (ValueError, "math domain error"), (OverflowError, "math range error")


def _complex(item: Number) -> Value:
    return Constant(complex(item)) if type(item) is int else ops.cast(single_value(item), COMPLEX128)


def _real(item: Number) -> Value:
    return ops.cast(real_value(item, "must be real number, not complex"), FLOAT64)


def _checked(name: str, infinite: tuple[type[Exception], str], z: Number) -> Number:
    """`infinite` is what an infinite result from a finite argument raises."""
    result = ops.elementwise(name, value := _complex(z))
    ops.check(~ops.is_finite(value) | ~ops.is_infinite(result), *infinite)
    ops.check(ops.isnan(value) | ~ops.isnan(result), *_DOMAIN)
    return scalar(result, True)


def _log(z: Number, base: Number | None = None) -> Number:
    if base is None:
        return _checked("log", _DOMAIN, z)
    divisor = _complex(_log(base))
    ops.check(ops.ne(divisor, 0), *_DOMAIN)
    return scalar(_complex(_log(z)) / divisor, True)


def _phase(z: Number) -> Number:
    return scalar(ops.elementwise("atan2", ops.imag(value := _complex(z)), ops.real(value)), True)


def _polar(z: Number) -> tuple[Number, Number]:
    modulus = ops.abs(value := _complex(z))
    ops.check(~ops.is_finite(value) | ops.is_finite(modulus), *_RANGE)
    return scalar(modulus, True), _phase(z)


def _rect(r: Number, phi: Number) -> Number:
    modulus, angle = _real(r), _real(phi)
    ops.check(~ops.is_infinite(angle) | ops.eq(modulus, 0) | ops.isnan(modulus), *_DOMAIN)
    real, imaginary = modulus * ops.cos(angle), ops.scale(ops.sin(angle), modulus)
    # Without an angle, a modulus of zero or infinity still gives that.
    is_lost = ~ops.is_finite(angle)
    real = ops.where(is_lost & (ops.eq(modulus, 0) | ops.is_infinite(modulus)), ops.abs(modulus), real)
    return scalar(ops.elementwise("complex", real, ops.where(is_lost & ops.eq(modulus, 0), 0, imaginary)), True)


def _isclose(a: Number, b: Number, *, rel_tol: Number = 1e-9, abs_tol: Number = 0.0) -> Number:
    x, y = _complex(a), _complex(b)
    ops.check(~((_real(rel_tol) < 0) | (_real(abs_tol) < 0)), ValueError, "tolerances must be non-negative")
    allowed = ops.maximum(_real(rel_tol) * ops.maximum(ops.abs(x), ops.abs(y)), _real(abs_tol))
    return scalar(ops.eq(x, y) | ((ops.abs(x - y) <= allowed) & ~ops.is_infinite(x) & ~ops.is_infinite(y)), True)


FUNCTIONS: dict[object, Function] = {
    cmath.log: _log,
    cmath.phase: _phase,
    cmath.polar: _polar,
    cmath.rect: _rect,
    cmath.isclose: _isclose,
    cmath.isnan: lambda z: scalar(ops.isnan(_complex(z)), True),
    cmath.isinf: lambda z: scalar(ops.is_infinite(_complex(z)), True),
    cmath.isfinite: lambda z: scalar(ops.is_finite(_complex(z)), True),
}
for _names, _error in {
    "sqrt exp sin cos tan sinh cosh tanh asin acos asinh acosh": _RANGE,
    "log10 atan atanh": _DOMAIN,
}.items():
    FUNCTIONS |= {getattr(cmath, name): functools.partial(_checked, name, _error) for name in _names.split()}
