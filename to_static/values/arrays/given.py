"""The caller's arrays: their layout, and the references that writes to them go through."""

import numpy as np

from to_static.boundary import Given, Outside, current_trace
from to_static.boundary.guards import overlap
from to_static.ir import ConversionError, Operation, RefType, Value, device_of
from to_static.ir.primitives import effects
from to_static.values.arrays.layouts import Layout
from to_static.values.arrays.staged import StagedArray, new_array


class GivenLayout(Layout):
    """Each answer is guarded, so a function that never asks serves any layout."""

    def __init__(self, outside: Outside, real: np.ndarray, source: str, path: str) -> None:
        super().__init__(self._guarded_strides)
        self.guards, self.real, self.source, self.path = outside.guards, real, source, path

    def flag(self, name: str) -> bool:
        # CuPy's arrays are always writeable and aligned, and have no flags that say so.
        if (answer := getattr(self.real.flags, name, None)) is None:
            return True
        self.guards.require(f"{self.source}.flags.{name} == {answer}", f"{self.path}.flags.{name} is {answer}")
        return answer

    def is_contiguous(self) -> bool:
        is_guarded = self.real.ndim != 1 and self.real.flags.c_contiguous
        return is_guarded or self.flag("c_contiguous")

    def _guarded_strides(self) -> tuple[int, ...]:
        strides = self.real.strides
        self.guards.require(f"{self.source}.strides == {strides}", f"{self.path} has strides {strides}")
        return strides


def overlaps_itself(array: np.ndarray) -> bool:
    axes = sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape) if size > 1)
    reach = array.itemsize
    for stride, size in axes:
        if stride < reach:
            offsets = np.sort(sum(np.ix_(*(np.arange(n) * step for step, n in axes))), axis=None)
            return bool(array.size and (np.diff(offsets) < array.itemsize).any())
        reach += stride * (size - 1)
    return False


class GivenArrays(Given):
    def __init__(self) -> None:
        self.arrays: list[tuple[str, np.ndarray, str]] = []
        # The references to those that are written, by guard variable.
        self.stored: dict[str, Value] = {}

    def bring(self, real: np.ndarray, source: str, path: str) -> StagedArray:
        outside = current_trace().outside
        outside.trace.placement.note_array(outside.guarded_device(real, source, path), f"`{path}`")
        value = outside.shaped_input(real, source, path)
        array = outside.trace.at_entry(lambda: new_array(value, ordered=real.flags.c_contiguous))
        if real.ndim > 1 and real.flags.c_contiguous:
            outside.guards.require(f"{source}.flags.c_contiguous", f"{path} is in C order")
        array.birth, array.buffer.origin = 0, array.buffer.record.birth
        array.buffer.layout = GivenLayout(outside, real, source, path)
        given = outside.trace.program.inputs[-1]
        array.buffer.ref = lambda: self._ref(real, source, path, given)
        self.arrays.append((source, real, path))
        return outside.remember(real, array, source)

    def _ref(self, real: np.ndarray, source: str, path: str, value: Value) -> Value:
        outside = current_trace().outside
        outside.trace.placement.require(device_of(real), f"`{path}`, which is written,")
        if isinstance(real, np.ndarray):
            test = f"{source}.flags.writeable == {real.flags.writeable}"
            outside.guards.require(test, f"{path} is as writeable as it was")
            if not real.flags.writeable:
                raise ValueError("assignment destination is read-only")
            if overlaps_itself(real):
                cause = f"`{path}` is written, and some of its elements share memory with each other"
                raise ConversionError(cause, "Pass a `.copy()` of it, or write to the array that it is a view of.")
            if real.ndim == 1 or not real.flags.c_contiguous:
                check = outside.guards.constant(overlaps_itself)
                quick = f"{source}.strides[0] >= {real.itemsize}" if real.ndim == 1 else f"{source}.flags.forc"
                outside.guards.require(f"{quick} or not {check}({source})", f"{path} does not overlap itself")
        if source not in self.stored:
            # The input becomes a reference, and what was read from it so far becomes a copy made at entry.
            inputs, prologue = outside.trace.program.inputs, outside.trace.prologue
            ref = Value(RefType(value.dtype, value.type.shape), value.block, value.name)
            self.stored[source] = inputs[inputs.index(value)] = ref
            value.producer, value.block = Operation(effects.load, [ref], {}, prologue), prologue
            value.producer.results.append(value)
            prologue.ops.insert(0, value.producer)
        return self.stored[source]

    def guard_writes(self) -> None:
        outside = current_trace().outside
        for source, real, path in self.arrays:
            for other, other_real, other_path in self.arrays if source in self.stored else ():
                if other != source:
                    if overlap(real, other_real):
                        cause = f"`{path}` is written, and overlaps `{other_path}` in memory"
                        raise ConversionError(cause, "Pass a `.copy()` of one of them.")
                    outside.guards.require(f"not overlap({source}, {other})", f"{path} does not overlap {other_path}")
