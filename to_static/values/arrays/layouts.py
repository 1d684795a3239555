"""How NumPy would lay an array out in memory. The compiled program lays it out as it likes.

A buffer that is surely in C order says so. Any other may have a `Layout`, worked out only if something asks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.ir import ConversionError, Value, ops
from to_static.tracing import NeedsConcrete
from to_static.values.arrays import views

if TYPE_CHECKING:
    from to_static.values.arrays.staged import Buffer, StagedArray

_ADVICE = 'Use a `.copy(order="C")` of the array, or ask for order "C" or "F".'


class UnknownLayout(ConversionError):
    def __init__(self) -> None:
        super().__init__("this depends on how an array lies in memory, which only the run knows", _ADVICE)


class Layout:
    def __init__(self, find_strides: Callable[[], Sequence[int]]) -> None:
        self._find_strides = find_strides
        self._strides: Sequence[int] | None = None

    def strides(self) -> Sequence[int]:
        if self._strides is None:
            self._strides = self._find_strides()
        return self._strides

    def is_contiguous(self) -> bool:
        """Whether it is surely in C order at any size."""
        return False


def _is_packed(buffer: Buffer) -> bool:
    if buffer.layout is not None:
        return buffer.layout.is_contiguous()
    if len(buffer.shape) != 1:
        return buffer.ordered
    # After a join a vector may be any of its aliases, and the caller's may have gaps.
    others = (alias.item for alias in buffer.record.aliases if alias.source is not None)
    layouts = (other.layout for other in others if isinstance(other, type(buffer)))
    return buffer.is_whole and all(layout.is_contiguous() for layout in layouts if layout)


def is_contiguous(array: StagedArray) -> bool:
    """Whether the array is surely C-contiguous at any size."""
    return views.is_contiguous(array.steps) and _is_packed(array.buffer)


def known(numbers: object) -> Any:
    if isinstance(numbers, Value):
        raise NeedsConcrete("the size of an array whose layout in memory matters", numbers, _ADVICE)
    return tuple(map(known, numbers)) if isinstance(numbers, list | tuple) else numbers


def _at_start(entry: ops.Entry) -> ops.Entry:
    """Where a view starts makes no difference to its strides."""
    if isinstance(entry, tuple):
        length, step = known(entry[1:])
        return 0 if step > 0 else (1 - length) * step, length, step
    return None if entry is None else 0


def _zeros(shape: Sequence[int], dtype: np.dtype, strides: Sequence[int]) -> np.ndarray:
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    memory = np.zeros(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    return np.ndarray(shape, dtype, memory, -sum(reach for reach in reaches if reach < 0), strides)


def example(array: StagedArray) -> np.ndarray:
    """Real zeros with this array's shape and strides, to ask NumPy about. They take no memory until touched."""
    buffer, is_packed = array.buffer, _is_packed(array.buffer)
    if not is_packed and buffer.layout is None:
        raise UnknownLayout
    steps = list(array.steps)
    first = steps.pop(0) if steps and steps[0].kind == "strided" else None
    shape = known(buffer.shape if first is None else first.shape)
    if (is_packed and first is None) or buffer.layout is None or not math.prod(shape):
        real = np.zeros(shape, buffer.dtype)
    elif first is None:
        real = _zeros(shape, buffer.dtype, buffer.layout.strides())
    else:
        real = _zeros(shape, buffer.dtype, [step * buffer.layout.strides()[0] for step in known(first.detail[1])])
    for step in steps:
        numbers = [_at_start(entry) for entry in step.detail] if step.kind == "index" else known(step.numbers)
        try:
            real = views.apply_to_array(real, step, numbers)
        except IndexError:  # The run fails its check before it gets here.
            raise UnknownLayout from None
    return real


def example_if_known(array: StagedArray) -> np.ndarray | None:
    try:
        return example(array)
    except (UnknownLayout, NeedsConcrete):
        return None
