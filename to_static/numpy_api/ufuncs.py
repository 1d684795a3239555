"""Universal functions: promotion, `out=` and `where=`, and the methods of a ufunc."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Constant, Value, ops
from to_static.ir.types import BOOL, FLOAT64, INT64, is_inexact
from to_static.numpy_api import special
from to_static.numpy_api.conversion import AmbiguousKind, cast_number, is_ordered, supported_dtype, value_of
from to_static.numpy_api.registry import Unsupported, require
from to_static.tracing.standins import (
    PYTHON_TYPES,
    StagedArray,
    StagedScalar,
    array_or_scalar,
    is_number,
    weakness,
)

COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def _primitive(name: str) -> Callable[..., Value]:
    return lambda *operands: ops.elementwise(name, *operands)


def _on_floats(name: str) -> Callable[[Value], Value]:
    return lambda x: ops.elementwise(name, x) if is_inexact(x.dtype) else x


def _logical(name: str) -> Callable[..., Value]:
    return lambda *operands: ops.elementwise(name, *(ops.cast(x, BOOL) for x in operands))


def _or_on_booleans(name: str, logical: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: ops.elementwise(logical if a.dtype == BOOL else name, a, b)


def power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "i":
        least = ops.reduce("minimum", exponent)
        ops.check(least >= 0, ValueError, "Integers to negative integer powers are not allowed.")
    elif base.dtype.kind == "f" and isinstance(exponent, Constant) and not exponent.ndim:
        short: dict[float, Callable[[], Value]] = {
            2: lambda: base * base,
            3: lambda: base * base * base,
            4: lambda: (square := base * base) * square,
            -1: lambda: 1 / base,
            0.5: lambda: ops.sqrt(base) if base.ndim else ops.pow(base, exponent),
        }
        if float(exponent.data) in short:
            return short[float(exponent.data)]()
    return ops.pow(base, exponent)


def _is_finite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return _is_finite(ops.real(x)) & _is_finite(ops.elementwise("imag", x))
    return ops.abs(x) < np.inf if is_inexact(x.dtype) else ops.full(ops.shape(x), True, BOOL)


def _is_infinite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return _is_infinite(ops.real(x)) | _is_infinite(ops.elementwise("imag", x))
    return ops.eq(ops.abs(x), np.inf) if is_inexact(x.dtype) else ops.full(ops.shape(x), False, BOOL)


def _lcm(a: Value, b: Value) -> Value:
    return ops.abs(a) // ops.elementwise("gcd", a, b) * ops.abs(b)


_SAME_NAME = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh sign maximum minimum fmax fmin fmod
    hypot copysign nextafter gcd signbit
"""
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: _primitive(name) for name in _SAME_NAME.split()},
    **{"arc" + name: _primitive("a" + name) for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{name: _on_floats(name) for name in ("floor", "ceil", "trunc", "rint")},
    **{f"bitwise_{name}": _primitive(name) for name in ("and", "or", "xor")},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor", "not")},
    "add": _or_on_booleans("add", "or"),
    "multiply": _or_on_booleans("mul", "and"),
    "subtract": ops.sub,
    "divide": ops.div,
    "floor_divide": ops.floordiv,
    "remainder": ops.mod,
    "divmod": lambda a, b: (a // b, a % b),
    "modf": lambda x: (
        ops.elementwise("copysign", ops.where(_is_infinite(x), 0, x - (t := ops.elementwise("trunc", x))), x),
        t,
    ),
    "power": power,
    "float_power": power,
    "negative": ops.neg,
    "positive": lambda x: x,
    "absolute": lambda x: x if x.dtype.kind in "bu" else ops.abs(x),
    "fabs": ops.abs,
    "conjugate": ops.conj,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x if is_inexact(x.dtype) else require(False),
    "invert": ops.not_,
    "left_shift": _primitive("shl"),
    "right_shift": _primitive("shr"),
    "less": ops.lt,
    "less_equal": ops.le,
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "equal": ops.eq,
    "not_equal": ops.ne,
    "isnan": ops.isnan,
    "isinf": _is_infinite,
    "isfinite": _is_finite,
    "lcm": _lcm,
    "logaddexp": ops.logaddexp,
    "logaddexp2": lambda a, b: ops.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "heaviside": lambda x, half: ops.where(ops.eq(x, 0), half, ops.where(ops.isnan(x), x, ops.cast(x > 0, x.dtype))),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "matmul": lambda a, b: (
        ops.matmul(a, b) if a.dtype != BOOL else ops.matmul(ops.cast(a, INT64), ops.cast(b, INT64)) > 0
    ),
    "vecdot": lambda a, b: ops.einsum("...i,...i", [ops.conj(a), b]),
    "matvec": lambda a, b: ops.einsum("...ij,...j", [a, b]),
    "vecmat": lambda a, b: ops.einsum("...i,...ij", [ops.conj(a), b]),
}


def implementation_of(ufunc: np.ufunc) -> Callable[..., Any]:
    table = UFUNCS if getattr(np, ufunc.__name__, None) is ufunc else special.UFUNCS
    if ufunc.__name__ not in table:
        raise Unsupported
    return table[ufunc.__name__]


def _kinds(item: Any) -> list[Any]:
    """What an operand may promote as."""
    if isinstance(item, Value):
        return [item.dtype]
    weak, dtype = weakness(item), item.dtype if hasattr(item, "dtype") else np.dtype(type(item))
    python = BOOL if dtype == BOOL else PYTHON_TYPES.get(dtype)
    return [python] if weak is True else [dtype] if weak is False else [python, dtype]


def loop_dtypes(ufunc: np.ufunc, operands: list[Any], dtype: Any = None, casting: str = "same_kind") -> set[Any]:
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    loops = set()
    for kinds in itertools.product(*map(_kinds, operands)):
        if all(isinstance(kind, type) for kind in kinds):
            kinds = tuple(map(np.dtype, kinds))
        loops.add(ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting))  # type: ignore[arg-type]
    return loops


def compute(ufunc: np.ufunc, inputs: Any, dtype: Any = None, casting: str = "same_kind") -> Any:
    """The result as one IR value, or a tuple of them."""
    function = implementation_of(ufunc)
    operands = [item if is_number(item) else value_of(item) for item in inputs]
    loops = loop_dtypes(ufunc, operands, dtype, casting)
    if len(loops) > 1:
        raise AmbiguousKind(next(x for x in operands if isinstance(x, StagedScalar) and isinstance(x.weak, Value)))
    dtypes = [supported_dtype(each) for each in loops.pop()[: ufunc.nin]]
    if ufunc in COMPARISONS and dtypes[0].kind in "iu":
        # Integers compare exactly, even where one does not fit the other's dtype.
        if dtypes[0] != dtypes[1] or any(type(x) is int and not -(2**63) <= x < 2**63 for x in operands):
            require(all(not isinstance(x, Value) or x.dtype.itemsize < 8 for x in operands))
            dtypes = [FLOAT64] * 2
        elif dtypes[0] != np.uint64 and any(_may_not_fit(x, dtypes[0]) for x in operands):
            dtypes = [INT64] * 2
    return function(
        *(ops.cast(x, to) if isinstance(x, Value) else cast_number(x, to) for x, to in zip(operands, dtypes))
    )


def _may_not_fit(item: Any, dtype: np.dtype) -> bool:
    if type(item) is int:
        return not np.iinfo(dtype).min <= item <= np.iinfo(dtype).max
    return isinstance(item, StagedScalar) and item.weak is not False


def apply(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    if len(inputs) == ufunc.nin + 1 and out is None:
        *inputs, out = inputs  # type: ignore[assignment]
    if len(inputs) != ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(inputs)} were given")
    result = compute(ufunc, inputs, dtype, casting)
    if isinstance(result, tuple):
        require(out is None and where is True)
        return tuple(array_or_scalar(part, is_ordered(*inputs)) for part in result)
    if out is None:
        return array_or_scalar(result, is_ordered(*inputs))
    return store_result(ufunc.__name__, result, out[0] if isinstance(out, tuple) else out, where, casting)


def store_result(name: str, result: Value, out: Any, where: Any = True, casting: Any = "same_kind") -> StagedArray:
    if not isinstance(out, StagedArray):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast ufunc '{name}' output from {result.dtype!r} to {out.dtype!r} with casting rule '{casting}'"
        )
    if result.ndim > len(out.sizes):
        raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
    result = ops.broadcast_to(ops.cast(result, out.dtype), out.sizes)
    if where is not True:
        result = ops.where(ops.broadcast_to(value_of(where, BOOL), out.sizes), result, out.value)
    out.assign(result)
    return out


def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    left, right = value_of(a), value_of(b)
    return apply(ufunc, ops.reshape(left, [*ops.shape(left), *[1] * right.ndim]), right, **options)
