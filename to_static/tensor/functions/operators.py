"""A Tensor's operators, and how it meets those of NumPy and CuPy, and their functions."""

import sys
from typing import Any

import numpy as np

from to_static.boundary import active_trace, foreign
from to_static.boundary.cupy_names import numpy_twin
from to_static.ir import is_device_array, is_inexact
from to_static.ir.devices import Devices, copy_of
from to_static.numpy_api import arithmetic
from to_static.numpy_api.dispatch import call_numpy
from to_static.tensor import exchange
from to_static.tensor.tensor import Size, Tensor, data_of, device_holding, own_value
from to_static.tensor.wrapping import FUNCTIONS
from to_static.tracing import Arguments, Function, Keywords, is_number
from to_static.values import StagedArray

OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "pow", "matmul": "matmul", "eq": "equal", "ne": "not_equal"},
    **{"lt": "less_than", "le": "less_equal", "gt": "greater_than", "ge": "greater_equal"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
}


def operate(name: str, left: object, right: object) -> Any:
    """NotImplemented for what is not a Tensor's operand. As in Paddle, a number repeats a list, and none equals it."""
    repeats = name == "mul" and any(isinstance(x, Tensor) and own_value(x).type.size == 1 for x in (left, right))
    kinds = Tensor, np.ndarray, StagedArray, Size, () if repeats or name in ("eq", "ne") else list
    if all(isinstance(side, kinds) or is_number(side) or is_device_array(side) for side in (left, right)):
        if name == "matmul" and not isinstance(right, Tensor | Size) and not is_number(right):
            right = _in_dtype_of(left, right)
        return FUNCTIONS[OPERATORS[name]](left, right)
    return NotImplemented


def _in_dtype_of(tensor: Any, array: Any) -> object:
    if isinstance(array, list) or not is_inexact(tensor.dtype) or array.dtype.kind == "c":
        return array
    # CuPy's own conversion would run on the current device.
    return FUNCTIONS["cast"](array, tensor.dtype) if is_device_array(array) else array.astype(tensor.dtype)


def _as_arrays(item: Any, beside_cupy: bool) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_as_arrays(part, beside_cupy) for part in item)
    if type(item) is dict:
        return {name: _as_arrays(part, beside_cupy) for name, part in item.items()}
    if not isinstance(item, Tensor):
        return item
    return copy_of(data_of(item)) if beside_cupy and is_device_array(data_of(item)) else exchange.to_numpy(item)


def _holds_cupy(items: object) -> bool:
    return Devices.in_use and active_trace() is None and any(map(is_device_array, foreign.nested(items)))


def array_function(self: Tensor, function: Function, types: object, arguments: Any, keywords: Any) -> object:
    arguments, keywords = _as_arrays(given := (arguments, keywords), _holds_cupy(given))
    return function(*arguments, **keywords)


def as_operator(function: object, inputs: Arguments, options: Keywords) -> object:
    """`np.multiply(array, tensor)` is `array * tensor`. NotImplemented for any other call."""
    name = next((name for name in OPERATORS if arithmetic.UFUNCS[name] is function), None)
    is_plain = len(inputs) == 2 and not options and any(isinstance(item, Tensor) for item in inputs)
    return operate(name, *inputs) if name is not None and is_plain else NotImplemented


def _array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> object:
    """`array + tensor` is a Tensor; any other ufunc computes on the data."""
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if (result := as_operator(function, inputs, options)) is not NotImplemented:
        return result
    arrays = _as_arrays(inputs, _holds_cupy((inputs, options)))
    return function(*arrays, **options) if active_trace() is None else call_numpy(function, *arrays, **options)


class ArrayUfunc:
    """CuPy's operators give an operand its turn only if this is None. They ask the Tensor; NumPy asks its class."""

    def __get__(self, tensor: Tensor | None, cls: type) -> object:
        is_on_gpu = tensor is not None and device_holding(tensor) is not None
        return None if is_on_gpu else _array_ufunc.__get__(tensor, cls)


def reflected_divmod(self: Tensor, left: Any) -> object:
    """A Tensor has no `divmod`, but an array's takes its data, and CuPy's has left that to it."""
    return np.divmod(left, self) if is_device_array(left) else NotImplemented


def cupy_ufunc(self: Tensor, kernel: Function, *inputs: object, **options: object) -> object:
    """CuPy's ufuncs and elementwise kernels ask their operands for this, as NumPy's ask for `__array_ufunc__`."""
    if (result := as_operator(numpy_twin(sys.modules["cupy"], kernel), inputs, options)) is not NotImplemented:
        return result
    return kernel(*(data_of(x) if isinstance(x, Tensor) else x for x in inputs), **options)
