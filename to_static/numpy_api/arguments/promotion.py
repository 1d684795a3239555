"""The dtype in which NumPy computes with several operands."""

from typing import Any

import numpy as np

from to_static.ir import FLOAT64, Value, ops
from to_static.numpy_api.arguments import versions
from to_static.numpy_api.arguments.conversion import cast_number, value_of
from to_static.numpy_api.arguments.kinds import Casting
from to_static.tracing import Staged, StagedScalar, is_number, number_value, weakness


class AmbiguousKind(Exception):
    """The result depends on whether this scalar is a Python number, which only the run knows."""

    def __init__(self, scalar: StagedScalar) -> None:
        self.scalar = scalar


def inexact(value: Value) -> Value:
    return ops.cast(value, FLOAT64) if value.dtype.kind in "biu" else value


def operand_of(item: Any) -> Any:
    """A number stays one, since it may be weak."""
    if versions.SUBCLASSES_ARE_WEAK and not isinstance(item, np.generic | bool):
        item = next((kind(item) for kind in (int, float, complex) if issubclass(type(item), kind)), item)
    return item if is_number(item) else value_of(item)


def common(*items: object, wraps: bool = False) -> list[Value]:
    """The items in the dtype that NumPy promotes them to. Python numbers are weak, and must fit unless they wrap."""
    values = list(map(operand_of, items))
    outcomes = {np.result_type(*(_promotes_as(value, guess) for value in values)) for guess in (True, False)}
    if len(outcomes) > 1:
        raise AmbiguousKind(next(v for v in values if isinstance(v, StagedScalar) and isinstance(v.weak, Value)))
    dtype = outcomes.pop()
    if wraps and dtype.kind in "iu":
        return [ops.cast(value_of(value), dtype) for value in values]
    return [ops.cast(value, dtype) if isinstance(value, Value) else cast_number(value, dtype) for value in values]


def _promotes_as(item: object, guess: bool) -> Any:
    if isinstance(item, Value):
        return item.dtype
    weak = weakness(item)
    if weak is True or (isinstance(weak, Value) and guess):
        return np.zeros((), item.dtype).item() if isinstance(item, Staged) else type(item)()  # type: ignore[attr-defined]
    return number_value(item).dtype


def require_cast(own: np.dtype, wanted: np.dtype, casting: Casting) -> None:
    if not np.can_cast(own, wanted, casting):
        raise TypeError(f"Cannot cast array data from {own!r} to {wanted!r} according to the rule '{casting}'")
