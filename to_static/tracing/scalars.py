"""Stand-ins for numbers. `numpy_api` gives them their methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.ir import Constant, ConversionError, Value, ops
from to_static.ir.types import BOOL, COMPLEX128, DTYPE_NAMES, FLOAT64, INT64
from to_static.tracing.markers import Staged, type_of

PYTHON_DTYPES: dict[type, np.dtype] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_TYPES = {dtype: kind for kind, dtype in PYTHON_DTYPES.items()}


class StandIn(Staged):
    __slots__ = ()
    value: Any

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    def witness(self) -> Value:
        return self.value

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(kind := type_of(self), name):
            raise ConversionError(f"`{kind.__name__}.{name}` is not supported", "Use it outside the static function.")
        raise AttributeError(f"'{type_of(self).__name__}' object has no attribute '{name}'")


class StagedScalar(StandIn):
    """A Python number if `weak`, and a NumPy scalar if not. `weak` may itself be known only at run time."""

    __slots__ = ("value", "weak")

    def __init__(self, value: Value, weak: Any) -> None:
        self.value = value
        self.weak = weak

    def real_type(self) -> type:
        return PYTHON_TYPES[self.dtype] if self.weak is True else self.dtype.type


def scalar(value: Any, weak: Any = False) -> Any:
    """A real number where it is known, and a stand-in where not."""
    if not isinstance(value, Value):
        return value
    weak = ops.settled(weak)
    if isinstance(value, Constant) and isinstance(weak, bool):
        return value.data.item() if weak else value.data[()]
    return StagedScalar(tape.unless_disabled(value), weak)


def is_number(item: Any) -> bool:
    if isinstance(item, np.generic):
        return item.dtype in DTYPE_NAMES
    return type(item) in PYTHON_DTYPES or isinstance(item, StagedScalar)


def weakness(item: Any) -> Any:
    return item.weak if isinstance(item, StagedScalar) else type(item) in PYTHON_DTYPES


def number_value(item: Any) -> Value:
    if isinstance(item, StagedScalar):
        return item.value
    if type(item) is int and not -(2**63) <= item < 2**63:
        raise integer_too_large()
    return Constant(item)


def integer_too_large(_: str = "") -> ConversionError:
    return ConversionError(
        "a Python int here needs more than 64 bits", "Reduce it with `%` as it grows, or use a float."
    )
