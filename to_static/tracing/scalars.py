"""Stand-ins for numbers. `numpy_api` gives them their methods."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.autograd import tape
from to_static.ir import ArrayType, Constant, ConversionError, Value, ops
from to_static.ir.types import BOOL, COMPLEX128, DTYPE_NAMES, FLOAT64, INT64
from to_static.tracing.exports import Exporter
from to_static.tracing.forms import NumericForm
from to_static.tracing.heap import Heap
from to_static.tracing.markers import VARIES, Staged, type_of
from to_static.tracing.packing import Packer, Unpacker
from to_static.tracing.protocol import Family, Form, Trait, family
from to_static.tracing.runs import ElementMaker, Maker
from to_static.tracing.trace import in_scope

PYTHON_DTYPES: dict[type, np.dtype] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_TYPES = {dtype: kind for kind, dtype in PYTHON_DTYPES.items()}


class StandIn(Staged):
    __slots__ = ()
    value: Any

    if TYPE_CHECKING:
        # What `numpy_api` adds, and a type checker cannot find through `__getattr__`.
        def _operator(self, *others: object) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __matmul__ = __and__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __invert__ = __getitem__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _operator

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    def witness(self) -> Value:
        return self.value

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(kind := type_of(self), name):
            raise ConversionError(f"`{kind.__name__}.{name}` is not supported", "Use it outside the static function.")
        raise AttributeError(f"'{type_of(self).__name__}' object has no attribute '{name}'")


class PlainInt(int):
    """The base of an int of ours that has more members, and is otherwise taken for any other."""

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return int, (int(self),)


class StagedScalar(StandIn):
    """A Python number if `weak`, and a NumPy scalar if not. `weak` may itself be known only at run time."""

    __slots__ = ("value", "weak")

    def __init__(self, value: Value, weak: ops.Condition) -> None:
        self.value, self.weak = value, weak

    def is_twin_of(self, other: object) -> bool:
        return isinstance(other, StagedScalar) and self.value is other.value and self.weak is other.weak

    def real_type(self) -> type:
        return PYTHON_TYPES[self.dtype] if self.weak is True else self.dtype.type


def scalar(value: object, weak: ops.Condition = False) -> Any:
    """A real number where it is known, and a stand-in where not."""
    if not isinstance(value, Value):
        return value
    weak = ops.settled(weak) if value.dtype in PYTHON_TYPES else False
    if isinstance(value, Constant) and isinstance(weak, bool):
        return value.data.item() if weak else value.data[()]
    return StagedScalar(tape.unless_disabled(value), weak)


def is_number(item: object) -> bool:
    if isinstance(item, np.generic):
        return item.dtype in DTYPE_NAMES
    return type(item) in PYTHON_DTYPES or isinstance(item, StagedScalar)


def weakness(item: object) -> ops.Condition:
    return item.weak if isinstance(item, StagedScalar) else type(item) in PYTHON_DTYPES


def number_value(item: Any) -> Value:
    if isinstance(item, StagedScalar):
        return item.value
    if type(item) is int and not -(2**63) <= item < 2**63:
        raise integer_too_large()
    return Constant(item)


def integer_too_large(_: str = "") -> ConversionError:
    cause = "a Python int here needs more than 64 bits"
    return ConversionError(cause, "Reduce it with `%` as it grows, or use a float.")


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalarForm(NumericForm[object]):
    weak: Trait

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(self.dtype)] + [ArrayType(BOOL)] * (self.weak is None)

    def pack(self, value: object, packer: Packer) -> None:
        packer.values += [number_value(value)] + [ops.as_value(weakness(value))] * (self.weak is None)

    def unpack(self, unpacker: Unpacker) -> object:
        # A join computes nothing, so `no_grad` does not apply to it.
        with tape.following_arrays(False):
            return scalar(next(unpacker.values), next(unpacker.values) if self.weak is None else self.weak)

    def is_older(self, start: int, heap: Heap) -> bool:
        return not isinstance(self.same, StagedScalar) or (in_scope(self.same.value) and in_scope(self.same.weak))

    def export_table(self, exporter: Exporter, columns: Sequence[Value], length: ops.Index) -> Maker:
        if self.same is not VARIES or self.weak is None or exporter.placement.device is not None:
            return super().export_table(exporter, columns, length)
        count, data, dtype, weak = exporter.value(length), exporter.value(columns[0]), self.dtype, self.weak
        convert = operator.methodcaller("tolist") if weak else list
        return lambda run: convert(np.asarray(data(run)[: int(count(run))], dtype))

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        data, flag, placement = next(columns), next(columns) if self.weak is None else None, exporter.placement
        return lambda run, leaves: placement.number(leaves[data], self.weak if flag is None else leaves[flag])


@family(StagedScalar, np.generic, *PYTHON_DTYPES)
class Scalars(Family[object]):
    def describe(self, value: object) -> Form | None:
        if not is_number(value) or (type(value) is int and abs(value) >= 2**63):
            return None
        weak = weakness(value)
        return ScalarForm(value, dtype=number_value(value).dtype, weak=weak if isinstance(weak, bool) else None)

    def export(self, value: object, exporter: Exporter) -> Maker:
        if not isinstance(value, StagedScalar):
            return lambda run: value
        data, weak, placement = exporter.value(value.value), exporter.value(value.weak), exporter.placement
        return lambda run: placement.number(data(run), weak(run))

    def ir_value(self, value: object) -> Value:
        return number_value(value)

    def like(self, value: object, contents: Value) -> object:
        return scalar(contents, weakness(value))
