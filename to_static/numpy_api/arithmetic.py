"""Python's operators on numbers and arrays. Two Python numbers follow Python; anything else follows NumPy."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import BOOL, FLOAT64, INT64
from to_static.numpy_api import ufuncs
from to_static.numpy_api.conversion import AmbiguousKind
from to_static.numpy_api.dispatch import call_numpy
from to_static.tracing.branches import each_kind
from to_static.tracing.standins import (
    StagedArray,
    StagedScalar,
    integer_too_large,
    is_number,
    number_value,
    scalar,
    type_of,
    weakness,
)

UFUNCS: dict[str, np.ufunc] = {
    **{
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "truediv": np.divide,
        "floordiv": np.floor_divide,
    },
    **{
        "mod": np.remainder,
        "pow": np.power,
        "matmul": np.matmul,
        "lshift": np.left_shift,
        "rshift": np.right_shift,
    },
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
        "eq": np.equal,
        "ne": np.not_equal,
    },
    **{"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute},
}


def python_operator(name: str) -> Any:
    return getattr(operator, f"__{name}__")


def operate(name: str, *operands: Any) -> Any:
    """At least one operand is a stand-in."""
    if name in ("eq", "ne") and any(item is None or isinstance(item, str) for item in operands):
        array = next((item for item in operands if isinstance(item, StagedArray)), None)
        return name == "ne" if array is None else call_numpy(np.full, array.shape, name == "ne")
    if not all(map(is_number, operands)) or any(weakness(item) is False for item in operands):
        return call_numpy(UFUNCS[name], *operands)
    if not any(isinstance(item, StagedScalar) for item in operands):
        return python_operator(name)(*operands)
    try:
        return _on_python_numbers(name, list(operands))
    except AmbiguousKind as unknown:
        chosen = unknown.scalar
    return each_kind(chosen, lambda known: operate(name, *(known if item is chosen else item for item in operands)))


def _python_dtype(name: str, operands: list[Any]) -> np.dtype:
    """The dtype in which Python computes."""
    samples = [
        np.ones((), number_value(item).dtype).item() if isinstance(item, StagedScalar) else item for item in operands
    ]
    kind = type(python_operator(name)(*(type(sample)(1) for sample in samples)))
    if kind is bool:
        return np.result_type(*map(type, samples))
    is_negative_power = name == "pow" and type(operands[1]) is int and operands[1] < 0 and kind is int
    return FLOAT64 if is_negative_power else np.dtype(kind)


def _on_python_numbers(name: str, operands: list[Any]) -> Any:
    """Each operand is a Python number on at least some paths."""
    ufunc, weak = UFUNCS[name], True
    unknown = next((item for item in operands if isinstance(weakness(item), Value)), None)
    try:
        dtype = _python_dtype(name, operands)
        if unknown is not None and {loop[0] for loop in ufuncs.loop_dtypes(ufunc, operands)} != {dtype}:
            raise AmbiguousKind(unknown)
    except TypeError:
        if unknown is None:
            raise
        raise AmbiguousKind(unknown) from None
    for item in operands:
        weak = weakness(item) & weak
    if ufunc in ufuncs.COMPARISONS and any(type(item) is int and abs(item) >= 2**63 for item in operands):
        dtype = FLOAT64
    values = [ops.cast(x.value, dtype) if isinstance(x, StagedScalar) else _literal(x, dtype) for x in operands]

    def check(condition: Value, error: Any, message: str = "") -> None:
        ops.check(condition | ~ops.as_value(weak), error, message)

    _check_operands(name, values, check)
    result = ufuncs.UFUNCS[ufunc.__name__](*values)
    if name == "pow" and dtype == FLOAT64:
        finite = (ops.abs(values[0]) < np.inf) & (ops.abs(values[1]) < np.inf)
        check(
            ~(finite & ops.eq(ops.abs(result), np.inf)),
            OverflowError,
            "(34, 'Numerical result out of range')",
        )
    return scalar(result, weak)


def _literal(number: Any, dtype: np.dtype) -> Value:
    return ops.cast(number_value(number), dtype) if dtype == INT64 else Constant(number, dtype)


def _check_operands(name: str, values: list[Value], check: Any) -> None:
    a, b = values[0], values[-1]
    if name in ("truediv", "floordiv", "mod"):
        check(ops.ne(b, 0), ZeroDivisionError, "division by zero")
    if name == "pow" and a.dtype.kind != "c":
        check(ops.ne(a, 0) | ~(b < 0), ZeroDivisionError, "0.0 cannot be raised to a negative power")
        if a.dtype == FLOAT64:
            check(~((a < 0) & (a > -np.inf) & (ops.floor(b) < b)), _changes_type)
    if a.dtype != INT64:
        return
    if name in ("add", "sub", "mul"):
        check(~ops.elementwise(f"{name}_overflows", a, b), integer_too_large)
    elif name in ("neg", "abs", "floordiv"):
        check(ops.ne(a, -(2**63)), integer_too_large)
    elif name == "pow":
        check(b >= 0, _changes_type)
        check(ops.abs(ufuncs.power(ops.cast(a, FLOAT64), ops.cast(b, FLOAT64))) < 2.0**63, integer_too_large)
    elif name in ("lshift", "rshift"):
        check(b >= 0, ValueError, "negative shift count")
        if name == "lshift":
            check(ops.eq(ops.elementwise("shr", ops.elementwise("shl", a, b), b), a), integer_too_large)


def _changes_type(_: str) -> ConversionError:
    return ConversionError(
        "this power of Python numbers gives a float from ints, or a complex number from floats",
        "Convert the base with `float()` or `complex()` first.",
    )


def operate_in_place(name: str, target: Any, other: Any) -> Any:
    if not isinstance(target, StagedArray):
        return operate(name, target, other)
    return call_numpy(UFUNCS[name], target, other, out=target)


def to_float(item: Any) -> Any:
    value = single_value(item)
    if value.dtype.kind == "c" and weakness(item) is True:
        raise TypeError("float() argument must be a string or a real number, not 'complex'")
    return scalar(ops.cast(value, FLOAT64), True)


def to_int(item: Any, rounding: str = "trunc") -> Any:
    value = single_value(item)
    if value.dtype.kind not in "biu":
        value = ops.cast(value, FLOAT64)
        ops.check(ops.eq(value, value), ValueError, "cannot convert float NaN to integer")
        ops.check(ops.abs(value) < np.inf, OverflowError, "cannot convert float infinity to integer")
        ops.check(ops.abs(value) < 2.0**63, integer_too_large, "")
        value = value if rounding == "trunc" else ops.elementwise(rounding, value)
    elif value.dtype == np.uint64:
        ops.check(value < 2**63, integer_too_large, "")
    return scalar(ops.cast(value, INT64), True)


def to_python(item: Any) -> Any:
    """`.item()`."""
    value = item.value
    ops.check(ops.same(ops.size(value), 1), ValueError, "can only convert an array of size 1 to a Python scalar")
    number = scalar(ops.reshape(value, ()))
    if value.dtype.kind in "iu":
        return to_int(number)
    dtype = {"b": BOOL, "c": np.dtype(complex)}.get(value.dtype.kind, FLOAT64)
    return scalar(ops.cast(number_value(number), dtype), True)


def single_value(item: Any) -> Value:
    if is_number(item):
        return number_value(item)
    if isinstance(item, StagedArray):
        if item.sizes:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return item.value
    if hasattr(type(item), "stop_gradient"):
        value = item.detach()._value
        ops.check(ops.same(ops.size(value), 1), ValueError, "only a Tensor of one element can become a number")
        return ops.reshape(value, ())
    raise TypeError(f"must be a real number, not {type_of(item).__name__}")
