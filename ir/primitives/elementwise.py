"""Elementwise primitives. Along each axis, an operand has the result's size or a static size of 1."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import PRIMITIVES, Constant, Primitive, Size, Value
from to_static.ir.types import BFLOAT16, BOOL, is_float

Bounds = tuple[int, int]


def common_sizes(operands: tuple[Value, ...]) -> tuple[Size, ...]:
    rank = max(operand.ndim for operand in operands)
    sizes: list[Size] = [1] * rank
    for operand in operands:
        for axis, size in enumerate(operand.sizes, rank - operand.ndim):
            if sizes[axis] == 1 or (type(size) is int and size != 1):
                sizes[axis] = size
    return tuple(sizes)


def _define(name: str, kernel: Callable[..., Any], dtype_of: Callable[..., np.dtype] | None = None) -> None:
    def infer(*operands: Value, **attributes: Any) -> Any:
        dtype = operands[-1].dtype
        return dtype_of(dtype, **attributes) if dtype_of else dtype, common_sizes(operands)

    Primitive(name, infer, kernel, elementwise=True)


def _real_dtype(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _cast(x: Any, dtype: np.dtype) -> Any:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    return x.astype(dtype)


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind == "i":
        exponent = np.maximum(exponent, 0)  # A negative one has failed its check already.
    return np.power(base, exponent)


def _overflows(exact: Callable[[int, int], int]) -> Callable[..., Any]:
    return lambda a, b: np.bool_(not -(2**63) <= exact(int(a), int(b)) < 2**63)


def _from_math(function: Callable[[float], float]) -> Callable[..., Any]:
    each = np.vectorize(function, otypes=[np.float64])
    return lambda x: each(x.astype(np.float64)).astype(x.dtype)


def _from_scipy(name: str) -> Callable[..., Any]:
    def kernel(x: Any, **attributes: Any) -> Any:
        import scipy.special  # Only programs that use its functions need SciPy.

        with warnings.catch_warnings(action="ignore"):
            wide = getattr(scipy.special, name)(*attributes.values(), x.astype(np.float64))
        return np.asarray(wide).astype(x.dtype)

    return kernel


_SAME_NAME = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil trunc rint sign
    maximum minimum fmax fmin fmod hypot copysign nextafter gcd conj
"""
_RENAMED = {
    **{name: name for name in _SAME_NAME.split()},
    **{"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"},
    **{"floordiv": "floor_divide", "mod": "remainder", "shl": "left_shift", "shr": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "invert"},
    **{name: "arc" + name[1:] for name in "asin acos atan atan2 asinh acosh atanh".split()},
}
for _name, _numpy_name in _RENAMED.items():
    _define(_name, getattr(np, _numpy_name))
for _name, _numpy_name in {"lt": "less", "le": "less_equal", "eq": "equal", "ne": "not_equal"}.items():
    _define(_name, getattr(np, _numpy_name), lambda dtype: BOOL)
for _name in ("gammaln", "gamma", "polygamma", "erfinv", "ndtri"):
    _define(_name, _from_scipy(_name))
_define("signbit", np.signbit, lambda dtype: BOOL)
_define("pow", _power)
_define("erf", _from_math(math.erf))
_define("erfc", _from_math(math.erfc))
_define("abs", np.abs, _real_dtype)
_define("real", lambda x: x.real.copy(), _real_dtype)
_define("imag", lambda x: x.imag.copy(), _real_dtype)
_define("complex", _complex, lambda dtype: np.result_type(dtype, np.complex64))
_define("where", np.where)
# A product that is 0 wherever the first factor is, even against infinity or NaN. A path that was not taken
# has a zero cotangent, which must not turn into NaN.
_define("scale", lambda a, b: np.where(a == 0, a, a * b))
_define("cast", _cast, lambda _, dtype: dtype)
_define("add_overflows", _overflows(lambda a, b: a + b), lambda dtype: BOOL)
_define("sub_overflows", _overflows(lambda a, b: a - b), lambda dtype: BOOL)
_define("mul_overflows", _overflows(lambda a, b: a * b), lambda dtype: BOOL)
# `identity` makes a value that a gradient can be asked for. Both are removed once gradients are expanded.
_define("identity", lambda x, **_: x)
_define("stop_gradient", lambda x: x)


def bounds_of(value: Value) -> Bounds:
    if value.bounds is not None:
        return value.bounds
    if value.dtype == BOOL:
        return 0, 1
    limits = np.iinfo(value.dtype)
    return int(limits.min), int(limits.max)


def _corners(function: Callable[[int, int], int]) -> Callable[[Value, Value], Bounds]:
    def rule(a: Value, b: Value) -> Bounds:
        values = [function(x, y) for x in bounds_of(a) for y in bounds_of(b)]
        return min(values), max(values)

    return rule


_BOUNDS: dict[str, Callable[..., Bounds | None]] = {
    "add": _corners(lambda a, b: a + b),
    "sub": _corners(lambda a, b: a - b),
    "mul": _corners(lambda a, b: a * b),
    "maximum": _corners(max),
    "minimum": _corners(min),
    "neg": lambda x: (-bounds_of(x)[1], -bounds_of(x)[0]),
    "floordiv": lambda a, b: _corners(lambda x, y: x // y)(a, b) if bounds_of(b)[0] > 0 else None,
    "mod": lambda a, b: (0, max(bounds_of(b)[1] - 1, 0)) if bounds_of(b)[0] >= 0 else None,
    "where": lambda _, a, b: (min(bounds_of(a) + bounds_of(b)), max(bounds_of(a) + bounds_of(b))),
    "cast": lambda x, dtype: bounds_of(x) if x.dtype.kind in "biu" else None,
}
for _name, _rule in _BOUNDS.items():
    PRIMITIVES[_name].bounds = _rule


def _is(value: Value, number: float) -> bool:
    return isinstance(value, Constant) and not value.ndim and value.data == number


def _made_by(value: Value, name: str) -> list[Value] | None:
    op = value.producer
    return op.operands if op is not None and op.primitive.name == name else None


def _is_integer_scalar(*values: Value) -> bool:
    return all(value.dtype.kind in "iu" and not value.ndim for value in values)


def _fold_add(a: Value, b: Value) -> Value | None:
    if not _is_integer_scalar(a, b):
        return None
    if isinstance(a, Constant):
        a, b = b, a
    if _is(b, 0):
        return a
    if isinstance(b, Constant) and (inner := _made_by(a, "add")) and isinstance(inner[1], Constant):
        return inner[0] + (inner[1] + b)
    return None


def _offset_form(value: Value) -> tuple[Value, int]:
    inner = _made_by(value, "add")
    return (inner[0], int(inner[1].data)) if inner and isinstance(inner[1], Constant) else (value, 0)


def _fold_sub(a: Value, b: Value) -> Value | None:
    if not _is_integer_scalar(a, b):
        return None
    if isinstance(b, Constant):
        return a + -b
    (left, left_offset), (right, right_offset) = _offset_form(a), _offset_form(b)
    return Constant(left_offset, a.dtype) - Constant(right_offset, a.dtype) if left is right else None


def _fold_mul(a: Value, b: Value) -> Value | None:
    if a.dtype.kind == "c":
        return None
    if _is_integer_scalar(a, b) and (_is(a, 0) or _is(b, 0)):
        return Constant(0, a.dtype)
    return b if _is(a, 1) else a if _is(b, 1) else None


def _fold_div(a: Value, b: Value) -> Value | None:
    # Only a power of two has an exact reciprocal.
    if isinstance(b, Constant) and not b.ndim and is_float(b.dtype) and b.dtype != BFLOAT16:
        mantissa, exponent = math.frexp(float(b.data))
        if abs(mantissa) == 0.5 and abs(exponent) < 12:
            return a * (1 / float(b.data))
    return None


def _fold_scale(a: Value, b: Value) -> Value | None:
    is_plain = (isinstance(b, Constant) and np.isfinite(b.data).all()) or (isinstance(a, Constant) and a.data.all())
    return a * b if is_plain else None


def _fold_pow(a: Value, b: Value) -> Value | None:
    return a if _is(b, 1) else a * a if _is(b, 2) else None


def _fold_comparison(name: str) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        if not _is_integer_scalar(a, b):
            return None
        (a_low, a_high), (b_low, b_high) = bounds_of(a), bounds_of(b)
        low, high = (0, 0) if a is b else (a_low - b_high, a_high - b_low)
        apart, equal = low > 0 or high < 0, low == high == 0
        outcomes = {"lt": (high < 0, low >= 0), "le": (high <= 0, low > 0), "eq": (equal, apart)}
        always, never = outcomes.get(name, (apart, equal))
        return Constant(always) if always or never else None

    return fold


def _fold_extreme(largest: bool) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        if _is_integer_scalar(a, b):
            for low, high in ((a, b), (b, a)):
                if low is high or bounds_of(low)[1] <= bounds_of(high)[0]:
                    return high if largest else low
        return None

    return fold


def _fold_logic(neutral: bool) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        if a.dtype == BOOL:
            for known, other in ((a, b), (b, a)):
                if _is(known, neutral) or known is other:
                    return other
                if _is(known, not neutral) and not other.ndim:
                    return known
        return None

    return fold


def _fold_where(condition: Value, a: Value, b: Value) -> Value | None:
    sizes = common_sizes((condition, a, b))
    chosen = a if a is b or _is(condition, True) else b if _is(condition, False) else None
    if a.dtype == BOOL and _is(a, True) and _is(b, False):
        chosen = condition
    return chosen if chosen is not None and chosen.sizes == sizes else None


def _fold_overflow(name: str) -> Callable[[Value, Value], Value | None]:
    def fold(a: Value, b: Value) -> Value | None:
        low, high = _BOUNDS[name](a, b) or (-(2**64), 0)
        return Constant(False) if -(2**63) <= low and high < 2**63 else None

    return fold


def _fold_involution(name: str) -> Callable[[Value], Value | None]:
    return lambda x: inner[0] if (inner := _made_by(x, name)) else None


def _fold_constant_first(fold: Callable[..., Value | None]) -> Callable[[Value, Value], Value | None]:
    def ordered(a: Value, b: Value) -> Value | None:
        if isinstance(a, Constant) and not isinstance(b, Constant) and _is_integer_scalar(a, b):
            return bind(PRIMITIVES["add"], b, a)
        return fold(a, b)

    return ordered


_FOLDS: dict[str, Callable[..., Value | None]] = {
    "add": _fold_constant_first(_fold_add),
    "sub": _fold_sub,
    "mul": _fold_mul,
    "div": _fold_div,
    "scale": _fold_scale,
    "pow": _fold_pow,
    "floordiv": lambda a, b: a if _is_integer_scalar(b) and _is(b, 1) else None,
    "maximum": _fold_extreme(largest=True),
    "minimum": _fold_extreme(largest=False),
    "and": _fold_logic(neutral=True),
    "or": _fold_logic(neutral=False),
    "where": _fold_where,
    "cast": lambda x, dtype: x if x.dtype == dtype else None,
    **{name: _fold_involution(name) for name in ("neg", "not")},
    **{name: _fold_comparison(name) for name in ("lt", "le", "eq", "ne")},
    **{f"{name}_overflows": _fold_overflow(name) for name in ("add", "sub", "mul")},
}
for _name, _fold in _FOLDS.items():
    PRIMITIVES[_name].fold = _fold
