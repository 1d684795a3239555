"""Numba's arithmetic, where it differs from Python's and NumPy's. It holds inside a helper under its decorators."""

import math
from typing import Any

import numpy as np

from to_static.boundary import current_trace, traced
from to_static.ir import ops
from to_static.numpy_api.arguments.conversion import value_of
from to_static.tracing import Function, is_number
from to_static.tracing.scalars import weakness
from to_static.values import StagedArray

_DIVISIONS = "truediv", "floordiv", "mod"
_BITWISE = "and", "or", "xor"
_ARITHMETIC = frozenset(("add", "sub", "mul", "pow", "lshift", "rshift", *_DIVISIONS, *_BITWISE))
# Python's raise where these give NaN or an infinity.
_QUIET: dict[object, Function] = {
    **{getattr(math, x): getattr(np, x) for x in "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh".split()},
    **{getattr(math, f"a{x}"): getattr(np, f"arc{x}") for x in ("sin", "cos", "cosh", "tanh")},
}


class Jitted(list[Any]):
    """Numba's functions that are being traced, outermost first."""


def of_math(function: object, arguments: tuple[object, ...]) -> object:
    """NotImplemented where Python's function will do."""
    if not current_trace().part(Jitted) or function not in _QUIET or len(arguments) != 1 or not is_number(*arguments):
        return NotImplemented
    is_single = value_of(arguments[0]).dtype == np.float32
    return traced(_QUIET[function], arguments[0] if is_single else traced(np.float64, arguments[0]))


def _is_operand(item: object) -> bool:
    return isinstance(item, StagedArray) or (is_number(item) and not (type(item) is int and abs(item) >= 2**63))


def _as(dtype: Any, item: object) -> object:
    return traced(np.dtype(dtype).type, item) if is_number(item) else item


def operands(name: str, left: object, right: object) -> tuple[object, object]:
    """Those on which NumPy's operator does what Numba's does on the given ones."""
    stack, sides = current_trace().part(Jitted), (left, right)
    if not stack or name not in _ARITHMETIC or not all(map(_is_operand, sides)):
        return sides
    a, b = dtypes = [value_of(side).dtype for side in sides]
    if not all(map(is_number, sides)):
        number, array = dtypes if is_number(left) else dtypes[::-1]
        if number.kind in "iu" and array.kind in "fc":
            return _weak(left), _weak(right)
        return (_as(a, left), _as(b, right)) if array.itemsize < 8 or array == np.complex64 else sides
    if name in _DIVISIONS:
        if not _raises_for_zero(stack[-1]):
            left, right = _as(a, left), _as(b, right)
        elif any(weakness(side) is not True for side in sides):
            ops.check(ops.ne(value_of(right), 0), ZeroDivisionError, "division by zero")
    if all(dtype in (np.int64, np.float64, np.complex128) for dtype in dtypes) or (
        name in _BITWISE and a.kind == b.kind == "b"
    ):
        return left, right
    if name == "pow" and a.kind in "fc" and b.kind in "iu":
        return left, _weak(right)
    if a.kind in "biu" and b.kind in "biu":
        is_unsigned = a.kind == "u" and (b.kind == "u" or name.endswith("shift"))
        dtype = np.dtype(np.float64 if name == "truediv" else np.uint64 if is_unsigned else np.int64)
    else:
        dtype = np.result_type(*dtypes)
    return _as(dtype, left), _as(dtype, right)


def _weak(item: object) -> object:
    return traced(int, item) if is_number(item) else item


def _raises_for_zero(function: Any) -> bool:
    """A ufunc follows NumPy."""
    return (
        type(function).__name__ == "CPUDispatcher"
        and vars(function).get("targetoptions", {}).get("error_model") != "numpy"
    )
