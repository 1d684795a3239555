"""Elementwise rules. `table.contribution` undoes the broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable

from to_static.autograd.rules.table import unless_unused, vjp
from to_static.ir import ConversionError, Value, ops
from to_static.ir.ops import elementwise, scale, where

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def _along(grad: Value, length: Value, direction: Value) -> Value:
    """The cotangent of a length, times a part of its unit vector. At the origin that is taken to be zero.

    A function that is smooth there has a second derivative which the chain rule cannot find, unless the cotangent is
    constant. The NaN vanishes here, and shows in the derivative with respect to the cotangent.
    """
    at_origin = scale(grad - ops.stop_gradient(grad), math.nan)
    return where(ops.eq(length, 0), at_origin, scale(grad, direction))


def _identity(grad: Value, out: Value, x: Value, **how: int) -> Value:
    if "undeclared" in how:
        raise ConversionError(
            "this PyLayer's result depends on a differentiated value for which its `backward` gives no gradient",
            "Pass that value to `apply` as an array or a Tensor, and return its gradient from `backward`.",
        )
    return ops.untracked(grad) if "untracked" in how else grad


# The derivative, from the argument and the result.
_DERIVATIVES: dict[str, Callable[[Value, Value], Value]] = {
    "sqrt": lambda x, out: 0.5 / out,
    "cbrt": lambda x, out: 1 / (3 * out * out),
    "exp": lambda x, out: out,
    "exp2": lambda x, out: out * math.log(2),
    "expm1": lambda x, out: out + 1,
    "log": lambda x, out: 1 / x,
    "log2": lambda x, out: 1 / (x * math.log(2)),
    "log10": lambda x, out: 1 / (x * math.log(10)),
    "log1p": lambda x, out: 1 / (1 + x),
    "sin": lambda x, out: ops.cos(x),
    "cos": lambda x, out: -ops.sin(x),
    "tan": lambda x, out: 1 + out * out,
    "sinh": lambda x, out: elementwise("cosh", x),
    "cosh": lambda x, out: elementwise("sinh", x),
    "tanh": lambda x, out: 1 - out * out,
    "asin": lambda x, out: 1 / ops.sqrt(1 - x * x),
    "acos": lambda x, out: -1 / ops.sqrt(1 - x * x),
    "atan": lambda x, out: 1 / (1 + x * x),
    "asinh": lambda x, out: 1 / ops.sqrt(x * x + 1),
    "acosh": lambda x, out: 1 / (ops.sqrt(x - 1) * ops.sqrt(x + 1)),
    "atanh": lambda x, out: 1 / (1 - x * x),
    "erf": lambda x, out: _TWO_OVER_ROOT_PI * ops.exp(-x * x),
    "erfc": lambda x, out: -_TWO_OVER_ROOT_PI * ops.exp(-x * x),
    "erfinv": lambda x, out: ops.exp(out * out) / _TWO_OVER_ROOT_PI,
    "ndtri": lambda x, out: math.sqrt(2 * math.pi) * ops.exp(out * out / 2),
    "gammaln": lambda x, out: elementwise("polygamma", x, order=0),
    "gamma": lambda x, out: out * elementwise("polygamma", x, order=0),
}
for _name, _derivative in _DERIVATIVES.items():
    vjp(_name, lambda grad, out, x, derivative=_derivative: scale(grad, derivative(x, out)))
for _name in "floor ceil trunc rint floordiv stop_gradient".split():
    vjp(_name)

vjp("polygamma", lambda grad, out, x, order: scale(grad, elementwise("polygamma", x, order=order + 1)))
vjp("identity", _identity)
vjp("neg", lambda grad, out, x: -grad)
vjp("cast", lambda grad, out, x, dtype: ops.cast(grad if x.dtype.kind == "c" else ops.real(grad), x.dtype))
vjp("add", lambda grad, *_: grad, lambda grad, *_: grad)
vjp("sub", lambda grad, *_: grad, lambda grad, *_: -grad)
vjp("mul", lambda grad, out, a, b: scale(grad, b), lambda grad, out, a, b: scale(grad, a))
vjp(
    "scale",
    lambda grad, out, a, b: scale(grad, b),
    lambda grad, out, a, b: unless_unused(ops.eq(a, 0), scale(grad, a)),
)
vjp("div", lambda grad, out, a, b: scale(grad, 1 / b), lambda grad, out, a, b: -scale(grad, out * (1 / b)))
vjp("mod", lambda grad, *_: grad, lambda grad, out, a, b: -scale(grad, a // b))
vjp("fmod", lambda grad, *_: grad, lambda grad, out, a, b: -scale(grad, elementwise("trunc", a / b)))
vjp("nextafter", lambda grad, *_: grad)
vjp("copysign", lambda grad, out, a, b: scale(grad, ops.sign(a) * ops.sign(out)))
vjp(
    "hypot",
    lambda grad, out, a, b: _along(grad, out, a / out),
    lambda grad, out, a, b: _along(grad, out, b / out),
)
vjp(
    "atan2",
    lambda grad, out, a, b: scale(grad, b / (a * a + b * b)),
    lambda grad, out, a, b: scale(grad, -a / (a * a + b * b)),
)
vjp(
    "where",
    None,
    lambda grad, out, test, a, b: where(test, grad, 0),
    lambda grad, out, test, a, b: where(test, 0, grad),
)
vjp(
    "pow",
    lambda grad, out, a, b: scale(grad, scale(b, a ** (b - 1))),
    lambda grad, out, a, b: scale(grad, scale(out, ops.log(a))),
)


def _share(name: str) -> Callable[[Value, Value, Value], Value]:
    """The part of the cotangent that goes to `own`. A tie splits it."""

    def share(grad: Value, own: Value, other: Value) -> Value:
        wins = own > other if "max" in name else own < other
        wins |= ops.isnan(own)
        return where(ops.eq(own, other), grad * 0.5, where(wins, grad, 0))

    return share


for _name in ("maximum", "minimum"):
    vjp(
        _name,
        lambda grad, out, a, b, share=_share(_name): share(grad, a, b),  # noqa: B008
        lambda grad, out, a, b, share=_share(_name): share(grad, b, a),  # noqa: B008
    )


# As in Paddle, a tie goes to the first.
for _name in ("fmax", "fmin"):
    vjp(
        _name,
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


vjp("abs", _abs)
vjp("sign", _sign)
vjp("conj", lambda grad, out, x: ops.conj(grad))
vjp("real", lambda grad, out, x: ops.cast(grad, x.dtype))
vjp("imag", lambda grad, out, x: ops.cast(grad, x.dtype) * -1j)
vjp("complex", lambda grad, *_: ops.real(grad), lambda grad, *_: -elementwise("imag", grad))
