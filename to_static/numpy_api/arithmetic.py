"""Python's operators on numbers and arrays. Two Python numbers follow Python; anything else follows NumPy."""

import errno
import functools
import math
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import BOOL, COMPLEX128, FLOAT64, INT64
from to_static.numpy_api import python_complex
from to_static.numpy_api.arguments.conversion import FLOAT_OF_COMPLEX, rank_of
from to_static.numpy_api.arguments.kinds import Number
from to_static.numpy_api.arguments.promotion import AmbiguousKind
from to_static.numpy_api.declared import call_pure
from to_static.numpy_api.dispatch import call_numpy, with_each_kind
from to_static.numpy_api.functions import ufuncs
from to_static.tracing import branch, ir_value_of, scalars
from to_static.tracing.markers import Arguments, type_of
from to_static.tracing.scalars import StagedScalar, integer_too_large, is_number, number_value, scalar, weakness
from to_static.values import StagedArray, WrappedArray

UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "matmul": np.matmul, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "eq": np.equal, "ne": np.not_equal},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute},
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def python_operator(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")


def operate(name: str, *operands: object) -> object:
    """At least one operand is a stand-in."""
    if any(isinstance(item, np.ndarray) and type(item) not in (np.ndarray, np.memmap) for item in operands):
        return call_pure(python_operator(name), operands, {})  # A subclass's operator need not be the ufunc.
    if name in ("eq", "ne") and any(item is None or isinstance(item, str | bytes) for item in operands):
        array = next((item for item in operands if isinstance(item, StagedArray) and item.sizes), None)
        if array is not None:
            return call_numpy(np.full, array.shape, name == "ne")
        is_0d = any(isinstance(item, StagedArray) for item in operands)
        return np.bool_(name == "ne") if is_0d else name == "ne"
    if name == "pow" and (result := _by_shortcut(*operands)) is not NotImplemented:
        return result
    if _is_taken_by_complex(name, *operands):
        operands = (operands[0], scalar(number_value(operands[1]), True))
    are_numbers, has_numpy_scalar = all(map(is_number, operands)), any(weakness(item) is False for item in operands)
    if not are_numbers or (has_numpy_scalar and name != "pow"):
        return call_numpy(UFUNCS[name], *operands)
    try:
        if has_numpy_scalar:  # NumPy's scalars use C's `pow`, where the ufunc takes a square root.
            return scalar(ufuncs.compute(np.power, operands, function=ops.plain_power))
        if not any(isinstance(item, StagedScalar) for item in operands):
            return python_operator(name)(*operands)
        return _on_python_numbers(name, list(operands))
    except AmbiguousKind as unknown:
        chosen = unknown.scalar
    return with_each_kind(chosen, functools.partial(operate, name), operands, {})


def _is_taken_by_complex(name: str, left: object, right: object = None) -> bool:
    """`np.float64` is a `float`, so a Python complex on its left does not leave the operation to NumPy."""
    is_complex = is_number(left) and type_of(left) in (complex, np.complex128) and weakness(left) is not False
    return is_complex and type_of(right) is np.float64 and name in ("add", "sub", "mul", "truediv", "pow", "eq", "ne")


def _by_shortcut(base: object, exponent: object, out: object = None) -> object:
    """`array ** 2`, `** -1` and `** 0.5` call other ufuncs, which differ from `power` for booleans and complexes."""
    if not isinstance(base, StagedArray) or base.dtype.kind not in "bc" or not is_number(exponent):
        return NotImplemented
    options = {} if out is None else {"out": out}
    shortcuts: dict[tuple[type, object], np.ufunc] = {(int, 2): np.square}
    if base.dtype.kind == "c":
        shortcuts |= {(int, -1): np.reciprocal, (float, 0.5): np.sqrt}
    if not isinstance(exponent, StagedScalar):
        ufunc = shortcuts.get((type(exponent), exponent))
        return NotImplemented if ufunc is None else call_numpy(ufunc, base, **options)
    if base.dtype.kind == "c" or exponent.dtype != INT64 or exponent.weak is False:
        return NotImplemented
    return branch(
        ops.same(exponent.value, 2) & exponent.weak,
        lambda: call_numpy(np.square, base, **options),
        lambda: call_numpy(np.power, base, exponent, **options),
    )


def _python_types(operands: Arguments) -> list[type]:
    return [scalars.PYTHON_TYPES[item.dtype] if isinstance(item, StagedScalar) else type(item) for item in operands]


def _python_dtype(name: str, operands: list[Any]) -> np.dtype:
    """The dtype in which Python computes."""
    kinds = _python_types(operands)
    kind = type(python_operator(name)(*(each(1) for each in kinds)))
    if kind is bool or (name == "abs" and kind is float):
        return np.result_type(*kinds)
    is_negative_power = name == "pow" and type(operands[1]) is int and operands[1] < 0 and kind is int
    return FLOAT64 if is_negative_power else np.dtype(kind)


def _on_python_numbers(name: str, operands: list[Any]) -> Number:
    """Each operand is a Python number on at least some paths."""
    ufunc = UFUNCS[name]
    weak: ops.Condition = True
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
    if ufunc in ufuncs.COMPARISONS and (exact := _compare_exactly(name, *operands)) is not None:
        if unknown is not None and any(type(item) is int for item in operands):
            raise AmbiguousKind(unknown)
        return scalar(exact if unknown is None else ops.where(weak, exact, ufuncs.compute(ufunc, operands)), weak)
    values = [ops.cast(x.value, dtype) if isinstance(x, StagedScalar) else _literal(x, dtype) for x in operands]

    def check(condition: Value, error: Callable[[str], BaseException], message: str = "") -> None:
        ops.check(condition | ~ops.as_value(weak), error, message)

    _check_operands(name, operands, values, check)
    if python_complex.FOLLOWS_C and dtype == COMPLEX128 and name in ("add", "sub", "mul", "truediv"):
        are_real = [kind is not complex for kind in _python_types(operands)]
        result = python_complex.as_c_does(name, values[0], values[1], are_real)
        result = result if unknown is None else ops.where(weak, result, ufuncs.UFUNCS[ufunc.__name__](*values))
    elif name != "pow":
        result = ufuncs.UFUNCS[ufunc.__name__](*values)
    elif dtype == COMPLEX128:
        if unknown is not None:
            raise AmbiguousKind(unknown)
        return _complex_power(operands, values)
    else:
        result = ops.plain_power(*values)
    if (name == "pow" and dtype == FLOAT64) or (name == "abs" and dtype == COMPLEX128):
        finite = ops.is_finite(values[0]) & ops.is_finite(values[-1])
        message = "absolute value too large" if name == "abs" else str((errno.ERANGE, os.strerror(errno.ERANGE)))
        check(~(finite & ops.eq(ops.abs(result), np.inf)), OverflowError, message)
    return scalar(result, weak)


def _complex_power(operands: list[Any], values: list[Value]) -> Number:
    """As CPython: by multiplying for a small whole exponent, and in polar form otherwise."""
    (base, exponent), count, one = values, operands[1], Constant(1, COMPLEX128)
    is_proper = ops.eq(ops.imag(exponent), 0) & ~(ops.real(exponent) < 0)
    message = _message("pow", 0j, -1)
    ops.check(ops.ne(base, 0) | is_proper, ZeroDivisionError, message)
    if type(count) in (int, float, bool) and abs(count) <= 100 and count == int(count):
        result: Value = one
        square = base
        for position, bit in enumerate(f"{abs(int(count)):b}"[::-1]):
            square = python_complex.times(square, square) if position else square
            result = python_complex.times(result, square) if bit == "1" else result
        if count < 0:
            ops.check(ops.ne(result, 0), ZeroDivisionError, message)
            result = python_complex.over(one, result)
    else:
        x, y, turns = ops.real(base), ops.imag(base), ops.imag(exponent)
        phase = ops.elementwise("atan2", y, x) * ops.real(exponent) + ops.scale(turns, ops.log(ops.abs(base)))
        ops.check(ops.eq(base, 0) | ~ops.is_infinite(phase), ZeroDivisionError, message)
        result = ops.pow(base, exponent)
    ops.check(~ops.is_infinite(result), OverflowError, "complex exponentiation")
    return scalar(result, True)


def _compare_exactly(name: str, left: Any, right: Any) -> Value | None:
    """Python compares an int with a float by their true values. None where converting the int changes nothing."""
    kinds = [np.dtype(type(x)).kind if not isinstance(x, StagedScalar) else x.dtype.kind for x in (left, right)]
    if kinds[0] != "i" or (type(right) is int and kinds[1] == "i"):
        if kinds[1] != "i":
            return None
        left, right, kinds, name = right, left, kinds[::-1], _MIRRORED[name]
    compare = ufuncs.UFUNCS[UFUNCS[name].__name__]
    if kinds[1] in "bi":
        is_huge = type(left) is int and not -(2**63) <= left < 2**63
        return Constant(python_operator(name)(left, 0)) if is_huge else None
    if max(map(abs, (left, left) if type(left) is int else left.value.bounds or (2**63,))) <= 2**53:
        return None
    if not isinstance(right, StagedScalar) and not abs(right) >= 2**53:
        return None
    other = ops.real(number_value(right))
    rounded: Value
    on_a_tie: Value
    if type(left) is int:
        near = float(left) if abs(left) < 2**1023 else math.inf if left > 0 else -math.inf
        rounded, on_a_tie = Constant(near), Constant(python_operator(name)(left, near))
    else:
        rounded, fits = ops.cast(left.value, FLOAT64), ops.abs(other) < 2.0**63
        whole = ops.cast(ops.where(fits, other, 0), INT64)
        on_a_tie = ops.where(fits, compare(left.value, whole), python_operator(name)(0, 1))
        on_a_tie = ops.where(ops.eq(other, -(2.0**63)), compare(left.value, Constant(-(2**63))), on_a_tie)
    result = ops.where(ops.eq(rounded, other), on_a_tie, compare(rounded, other))
    if kinds[1] == "c":
        return ops.where(ops.eq(ops.imag(number_value(right)), 0), result, name == "ne")
    return result


def _message(name: str, *samples: object) -> str:
    """What this Python says of a division by zero."""
    try:
        python_operator(name)(*samples)
    except ZeroDivisionError as error:
        return str(error)
    raise AssertionError("the samples divide by zero")


def _literal(number: Number, dtype: np.dtype) -> Value:
    return ops.cast(number_value(number), dtype) if dtype == INT64 else Constant(number, dtype)


def _check_operands(name: str, operands: list[Any], values: list[Value], check: Callable[..., None]) -> None:
    a, b = values[0], values[-1]
    if name in ("truediv", "floordiv", "mod"):
        kinds = _python_types(operands)
        check(ops.ne(b, 0), ZeroDivisionError, _message(name, kinds[0](1), kinds[1](0)))
    if name == "pow" and a.dtype.kind != "c":
        check(ops.ne(a, 0) | ~((b < 0) & (ops.cast(b, FLOAT64) > -np.inf)), ZeroDivisionError, _message(name, 0.0, -1))
        if a.dtype == FLOAT64:
            check(~((a < 0) & (a > -np.inf) & (ops.floor(b) < b)), _changes_type)
    if a.dtype != INT64:
        return
    if name in ("add", "sub", "mul"):
        check(~ops.elementwise(f"{name}_overflows", a, b), integer_too_large)
    elif name in ("neg", "abs", "floordiv"):
        check(ops.ne(a, -(2**63)) | (ops.ne(b, -1) if name == "floordiv" else False), integer_too_large)
    elif name == "pow":
        check(b >= 0, _changes_type)
        check(ops.abs(ops.plain_power(ops.cast(a, FLOAT64), ops.cast(b, FLOAT64))) < 2.0**63, integer_too_large)
    elif name in ("lshift", "rshift"):
        check(b >= 0, ValueError, "negative shift count")
        if name == "lshift":
            check(ops.eq(ops.elementwise("shr", ops.elementwise("shl", a, b), b), a), integer_too_large)


def _changes_type(_: str) -> ConversionError:
    cause = "this power of Python numbers gives a float from ints, or a complex number from floats"
    return ConversionError(cause, "Convert the base with `float()` or `complex()` first.")


def operate_in_place(name: str, target: object, other: object) -> object:
    if not isinstance(target, StagedArray):
        return operate(name, target, other)
    if name == "matmul" and rank_of(other) < 2:
        raise ValueError("inplace matrix multiplication requires the second operand to have at least two dimensions")
    if name == "pow" and (result := _by_shortcut(target, other, target)) is not NotImplemented:
        return result
    return call_numpy(UFUNCS[name], target, other, out=target)


def real_value(item: object, message: str) -> Value:
    """The value for a function that takes a real number. A NumPy scalar loses its imaginary part, with a warning."""
    value = single_value(item)
    if value.dtype.kind == "c":
        is_refused = weakness(item) if is_number(item) else isinstance(item, StagedArray)
        ops.check(~ops.as_value(is_refused), TypeError, message)
    return value


def to_float(item: object) -> Number:
    return scalar(ops.cast(real_value(item, FLOAT_OF_COMPLEX), FLOAT64), True)


def to_int(item: object, rounding: str = "trunc") -> Number:
    if rounding not in ("trunc", "floor", "ceil", "rint"):
        raise TypeError("int() can't convert non-string with explicit base")
    if rounding == "rint" and not hasattr(type_of(item), "__round__") and isinstance(item, scalars.StandIn):
        raise TypeError(f"type {type_of(item).__name__} doesn't define __round__ method")
    value = real_value(item, "int() argument must be a string, a bytes-like object or a real number, not 'complex'")
    if value.dtype.kind not in "biu":
        value = ops.cast(value, FLOAT64)
        ops.check(ops.eq(value, value), ValueError, "cannot convert float NaN to integer")
        ops.check(ops.abs(value) < np.inf, OverflowError, "cannot convert float infinity to integer")
        ops.check((value >= -(2.0**63)) & (value < 2.0**63), integer_too_large, "")
        value = value if rounding == "trunc" else ops.elementwise(rounding, value)
    elif value.dtype == np.uint64:
        ops.check(value < 2**63, integer_too_large, "")
    return scalar(ops.cast(value, INT64), True)


def to_python(item: scalars.StandIn) -> Number:
    """`.item()`."""
    value = item.value
    ops.check(ops.same(ops.size(value), 1), ValueError, "can only convert an array of size 1 to a Python scalar")
    number = scalar(ops.reshape(value, ()))
    if value.dtype.kind in "iu":
        return to_int(number)
    dtype = {"b": BOOL, "c": np.dtype(complex)}.get(value.dtype.kind, FLOAT64)
    return scalar(ops.cast(number_value(number), dtype), True)


def single_value(item: object) -> Value:
    if is_number(item):
        return number_value(item)
    if isinstance(item, StagedArray):
        if item.sizes:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return item.value
    if isinstance(item, WrappedArray):
        value = ops.untracked(ir_value_of(item))
        ops.check(ops.same(ops.size(value), 1), ValueError, "only a Tensor of one element can become a number")
        return ops.reshape(value, ())
    raise TypeError(f"must be a real number, not {type_of(item).__name__}")
