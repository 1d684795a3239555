"""Elementwise rules. `table.contribution` undoes the broadcasting."""

import functools
import math
from collections.abc import Callable

from to_static.autograd.rules.table import LINEAR_IN, jvp, linear, unless_unused, vjp
from to_static.ir import ConversionError, Primitive, Value, ops
from to_static.ir.ops import elementwise, scale, where
from to_static.ir.primitives import elementwise as each

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _along(grad: Value, length: Value, direction: Value) -> Value:
    """The cotangent of a length, times a part of its unit vector. At the origin that is taken to be zero.

    A function that is smooth there has a second derivative which the chain rule cannot find, unless the cotangent is
    constant. The NaN vanishes here, and shows in the derivative with respect to the cotangent.
    """
    at_origin = scale(grad - ops.stop_gradient(grad), math.nan)
    return where(ops.eq(length, 0), at_origin, scale(grad, direction))


def _identity(grad: Value, out: Value, x: Value, **how: int) -> Value:
    if how.get("undeclared") == 1:
        raise ConversionError(
            "this PyLayer's result depends on a differentiated value for which its `backward` gives no gradient",
            "Pass that value to `apply` as an array or a Tensor, and return its gradient from `backward`.",
        )
    if "undeclared" in how:
        raise ConversionError(
            "this function has a custom rule, but reads a differentiated value that is none of its arguments",
            "Pass that value as an argument, so that the rule can account for it.",
        )
    return ops.untracked(grad) if "untracked" in how else grad


# The derivative, from the argument and the result.
_DERIVATIVES: dict[Primitive, Callable[[Value, Value], Value]] = {
    each.sqrt: lambda x, out: 0.5 / out,
    each.cbrt: lambda x, out: 1 / (3 * out * out),
    each.exp: lambda x, out: out,
    each.exp2: lambda x, out: out * math.log(2),
    each.expm1: lambda x, out: out + 1,
    each.log: lambda x, out: 1 / x,
    each.log2: lambda x, out: 1 / (x * math.log(2)),
    each.log10: lambda x, out: 1 / (x * math.log(10)),
    each.log1p: lambda x, out: 1 / (1 + x),
    each.sin: lambda x, out: ops.cos(x),
    each.cos: lambda x, out: -ops.sin(x),
    each.tan: lambda x, out: 1 + out * out,
    each.sinh: lambda x, out: elementwise("cosh", x),
    each.cosh: lambda x, out: elementwise("sinh", x),
    each.tanh: lambda x, out: 1 - out * out,
    each.asin: lambda x, out: 1 / ops.sqrt(1 - x * x),
    each.acos: lambda x, out: -1 / ops.sqrt(1 - x * x),
    each.atan: lambda x, out: 1 / (1 + x * x),
    each.asinh: lambda x, out: 1 / ops.sqrt(x * x + 1),
    each.acosh: lambda x, out: 1 / (ops.sqrt(x - 1) * ops.sqrt(x + 1)),
    each.atanh: lambda x, out: 1 / (1 - x * x),
    each.erf: lambda x, out: _TWO_OVER_ROOT_PI * ops.exp(-x * x),
    each.erfc: lambda x, out: -_TWO_OVER_ROOT_PI * ops.exp(-x * x),
    each.erfinv: lambda x, out: ops.exp(out * out) / _TWO_OVER_ROOT_PI,
    each.ndtri: lambda x, out: math.sqrt(2 * math.pi) * ops.exp(out * out / 2),
    each.gammaln: lambda x, out: elementwise("polygamma", x, order=0),
    each.gamma: lambda x, out: out * elementwise("polygamma", x, order=0),
}
for _primitive, _derivative in _DERIVATIVES.items():
    vjp(_primitive, lambda grad, out, x, derivative=_derivative: scale(grad, derivative(x, out)))
for _primitive in (each.floor, each.ceil, each.trunc, each.rint, each.floordiv, each.stop_gradient):
    vjp(_primitive)

vjp(each.polygamma, lambda grad, out, x, order: scale(grad, elementwise("polygamma", x, order=order + 1)))
vjp(each.identity, _identity)
vjp(each.neg, lambda grad, out, x: -grad)
vjp(each.cast, lambda grad, out, x, dtype: ops.cast(grad if x.dtype.kind == "c" else ops.real(grad), x.dtype))
vjp(each.add, lambda grad, *_: grad, lambda grad, *_: grad)
vjp(each.sub, lambda grad, *_: grad, lambda grad, *_: -grad)
vjp(each.mul, lambda grad, out, a, b: scale(grad, b), lambda grad, out, a, b: scale(grad, a))
vjp(
    each.scale,
    lambda grad, out, a, b: scale(grad, b),
    lambda grad, out, a, b: unless_unused(ops.eq(a, 0), scale(grad, a)),
)
vjp(each.div, lambda grad, out, a, b: scale(grad, 1 / b), lambda grad, out, a, b: -scale(grad, out * (1 / b)))
vjp(each.mod, lambda grad, *_: grad, lambda grad, out, a, b: -scale(grad, a // b))
vjp(each.fmod, lambda grad, *_: grad, lambda grad, out, a, b: -scale(grad, elementwise("trunc", a / b)))
vjp(each.nextafter, lambda grad, *_: grad)
vjp(each.copysign, lambda grad, out, a, b: scale(grad, ops.sign(a) * ops.sign(out)))
vjp(each.hypot, lambda grad, out, a, b: _along(grad, out, a / out), lambda grad, out, a, b: _along(grad, out, b / out))
vjp(
    each.atan2,
    lambda grad, out, a, b: scale(grad, b / (a * a + b * b)),
    lambda grad, out, a, b: scale(grad, -a / (a * a + b * b)),
)
vjp(
    each.where,
    None,
    lambda grad, out, test, a, b: where(test, grad, 0),
    lambda grad, out, test, a, b: where(test, 0, grad),
)
vjp(
    each.pow,
    lambda grad, out, a, b: scale(grad, scale(b, a ** (b - 1))),
    lambda grad, out, a, b: scale(grad, scale(out, ops.log(a))),
)


def _share(grad: Value, own: Value, other: Value, wins: Value) -> Value:
    """The part of the cotangent that goes to `own`. A tie splits it."""
    wins |= ops.isnan(own)
    return where(ops.eq(own, other), grad * 0.5, where(wins, grad, 0))


vjp(each.maximum, lambda grad, out, a, b: _share(grad, a, b, a > b), lambda grad, out, a, b: _share(grad, b, a, b > a))
vjp(each.minimum, lambda grad, out, a, b: _share(grad, a, b, a < b), lambda grad, out, a, b: _share(grad, b, a, b < a))
# As in Paddle, a tie goes to the first.
for _primitive in (each.fmax, each.fmin):
    vjp(
        _primitive,
        lambda grad, out, a, b: where(ops.eq(out, a), grad, 0),
        lambda grad, out, a, b: where(ops.eq(out, a), 0, grad),
    )


def _abs(grad: Value, out: Value, x: Value) -> Value:
    if x.dtype.kind != "c":
        return _along(grad, x, ops.sign(x))
    real, imaginary = (_along(grad, out, elementwise(part, x) / out) for part in ("real", "imag"))
    return elementwise("complex", real, -imaginary)


def _sign(grad: Value, out: Value, x: Value) -> Value | None:
    """A complex sign turns with its argument's angle."""
    if x.dtype.kind != "c":
        return None
    return scale(ops.cast(elementwise("imag", scale(grad, out)), x.dtype) * 1j, 1 / x)


vjp(each.abs, _abs)
vjp(each.sign, _sign)
vjp(each.conj, lambda grad, out, x: ops.conj(grad))
vjp(each.real, lambda grad, out, x: ops.cast(grad, x.dtype))
vjp(each.imag, lambda grad, out, x: ops.cast(grad, x.dtype) * -1j)
vjp(each.complex, lambda grad, *_: ops.real(grad), lambda grad, *_: -elementwise("imag", grad))


def _length_tangent(length: Value, *parts: tuple[Value, Value]) -> Value:
    """Each part is a tangent, and the value that it moves."""
    return where(ops.eq(length, 0), 0, functools.reduce(ops.add, (scale(t, x / length) for t, x in parts)))


def _abs_tangent(t: Value, out: Value, x: Value) -> Value:
    if x.dtype.kind != "c":
        return scale(t, ops.sign(x))
    return _length_tangent(out, (ops.real(t), ops.real(x)), (ops.imag(t), ops.imag(x)))


def _sign_tangent(t: Value, out: Value, x: Value) -> Value | None:
    return scale(ops.cast(ops.imag(scale(t, 1 / x)), x.dtype) * 1j, out) if x.dtype.kind == "c" else None


jvp(each.abs, _abs_tangent)
jvp(each.hypot, lambda t, out, a, b: _length_tangent(out, (t, a)), lambda t, out, a, b: _length_tangent(out, (t, b)))
jvp(each.sign, _sign_tangent)
for _primitive in (each.cast, each.neg, each.conj, each.real, each.imag):
    linear(_primitive)
linear(each.complex, slice(2))
linear(each.where, slice(1, 3))
LINEAR_IN.update(dict.fromkeys((each.add, each.sub), [slice(2)]))
LINEAR_IN.update(dict.fromkeys((each.mul, each.scale), [slice(1), slice(1, 2)]))
LINEAR_IN.update(dict.fromkeys((each.div, each.identity), [slice(1)]))
