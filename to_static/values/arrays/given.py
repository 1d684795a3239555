"""The caller's arrays: their layout, and the references that writes to them go through."""

import numpy as np

from to_static.boundary import Given, Outside, current_trace
from to_static.ir import ConversionError, Operation, RefType, Value, device_of
from to_static.ir.primitives import effects
from to_static.values.arrays.layouts import Layout
from to_static.values.arrays.overlaps import FEW_PAIRS, are_apart, clash, overlaps_itself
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
        if not self.stored or len(self.arrays) < 2:
            return
        guards, count = current_trace().outside.guards, len(self.stored)
        sources, reals, paths = zip(*sorted(self.arrays, key=lambda entry: entry[0] not in self.stored))
        if (pair := clash(reals[:count], reals[count:])) is not None:
            cause = f"`{paths[pair[0]]}` is written, and overlaps `{paths[pair[1]]}` in memory"
            raise ConversionError(cause, "Pass a `.copy()` of one of them.")
        if count * len(sources) - count * (count + 1) // 2 > FEW_PAIRS:
            written, read = ("".join(f"{name}, " for name in group) for group in (sources[:count], sources[count:]))
            guards.require(f"{guards.constant(are_apart)}(({written}), ({read}))", "no written array overlaps another")
            return
        for k in range(count):
            for other, path in zip(sources[k + 1 :], paths[k + 1 :]):
                guards.require(f"not overlap({sources[k]}, {other})", f"{paths[k]} does not overlap {path}")
