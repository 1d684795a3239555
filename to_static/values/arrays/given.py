"""The caller's arrays: their layout, and the references that writes to them go through."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from to_static.boundary import Given, current_trace
from to_static.boundary.cupy_names import is_in_numerical_source
from to_static.boundary.guards import Guards
from to_static.ir import ArrayType, ConversionError, Operation, RefType, Value, device_of, ops
from to_static.ir.primitives import effects
from to_static.tracing import Slot
from to_static.tracing.markers import TraceAgain
from to_static.values.arrays import views
from to_static.values.arrays.layouts import Layout
from to_static.values.arrays.overlaps import FEW_PAIRS, are_apart, clash, clusters, overlaps_itself, touching
from to_static.values.arrays.shared import SharedMemory, place_of, span_of
from to_static.values.arrays.staged import Buffer, StagedArray, own_array


class GivenLayout(Layout):
    """Each answer is guarded, so a function that never asks serves any layout."""

    def __init__(self, guards: Guards, real: np.ndarray, source: str, path: str) -> None:
        super().__init__(self._guarded_strides)
        self.guards, self.real, self.source, self.path = guards, real, source, path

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
        outside = current_trace().outside
        groups = [(reals, span_of(*reals)) for reals in outside.trace.policy.overlapping]
        # The buffer of each stretch of shared memory, once a member has been brought in.
        self._shared: dict[SharedMemory, Buffer] = {}
        memories = [SharedMemory(outside, reals, span) for reals, span in groups if span is not None]
        self._memories: dict[Hashable, SharedMemory] = {place: each for each in memories for place in each.strides}

    def bring(self, real: np.ndarray, source: str, path: str, own_axes: int = 0) -> StagedArray:
        outside = current_trace().outside
        device, follows_cupy = outside.guarded_device(real, source, path), outside.trace.policy.follows_cupy
        # A library's tables are not the user's to move.
        if device is not None or follows_cupy or not is_in_numerical_source():
            outside.trace.placement.note_array(device, f"`{path}`")
        if self._memories and (memory := self._memories.get(place_of(real))) is not None:
            return self._bring_member(memory, real, source, path, own_axes)
        value = outside.shaped_input(real, source, path, own_axes)
        array = outside.trace.at_entry(lambda: own_array(value, ordered=real.flags.c_contiguous))
        if real.ndim > 1 and real.flags.c_contiguous:
            outside.guards.require(f"{source}.flags.c_contiguous", f"{path} is in C order")
        array.birth, array.buffer.origin = 0, array.buffer.record.birth
        array.buffer.is_numpys = device is None and follows_cupy
        array.buffer.layout = GivenLayout(outside.guards, real, source, path)
        given = outside.trace.program.inputs[-1]
        array.buffer.ref = lambda: self._ref(real, source, path, given)
        self.arrays.append((source, real, path))
        return outside.remember(real, array, source)

    def _bring_member(
        self, memory: SharedMemory, real: np.ndarray, source: str, path: str, own_axes: int
    ) -> StagedArray:
        outside = current_trace().outside
        if memory not in self._shared:
            vector = outside.add_input(ArrayType(real.dtype, (None,)), memory.source, path, [])
            self._shared[memory] = buffer = outside.trace.at_entry(lambda: Buffer(vector))
            buffer.origin, buffer.is_numpys = buffer.record.birth, outside.trace.policy.follows_cupy
            buffer.layout = GivenLayout(memory.late_guards, memory.vector, memory.source, f"the memory of {path}")
            buffer.ref = lambda: self._reference(memory.source, vector)
            self.arrays.append((memory.source, memory.vector, path))
        array = StagedArray(self._shared[memory], (memory.step_to(real, source, path, own_axes),))
        outside.remember(real, array, source)
        array.birth, array.buffer.record.source = 0, memory.source
        return array

    def _ref(self, real: np.ndarray, source: str, path: str, value: Value) -> Value:
        outside = current_trace().outside
        outside.trace.placement.require(device_of(real), f"`{path}`, which is written,")
        if isinstance(real, np.ndarray):
            test = f"{source}.flags.writeable == {real.flags.writeable}"
            outside.guards.require(test, f"{path} is as writeable as it was")
            if not real.flags.writeable or overlaps_itself(real):
                raise views.Barrier(path, not real.flags.writeable).error()
            if real.ndim == 1 or not real.flags.c_contiguous:
                check = outside.guards.constant(overlaps_itself)
                quick = f"{source}.strides[0] >= {real.itemsize}" if real.ndim == 1 else f"{source}.flags.forc"
                outside.guards.require(f"{quick} or not {check}({source})", f"{path} does not overlap itself")
        return self._reference(source, value)

    def _reference(self, source: str, value: Value) -> Value:
        if source not in self.stored:
            trace = current_trace()
            # The input becomes a reference, and what was read from it so far becomes a copy made at entry.
            inputs, prologue = trace.program.inputs, trace.prologue
            ref = Value(RefType(value.dtype, value.type.shape), value.block, value.name)
            self.stored[source] = inputs[inputs.index(value)] = ref
            value.producer, value.block = Operation(effects.load, [ref], {}, prologue), prologue
            value.producer.results.append(value)
            prologue.ops.insert(0, value.producer)
        return self.stored[source]

    def guard_writes(self) -> None:
        for memory in self._shared:
            memory.finish()
        if not self.stored or len(self.arrays) < 2:
            return
        guards, count = current_trace().outside.guards, len(self.stored)
        sources, reals, paths = zip(*sorted(self.arrays, key=lambda entry: entry[0] not in self.stored))
        if (pair := clash(reals[:count], reals[count:])) is not None:
            self._share_memory()
            cause = f"`{paths[pair[0]]}` is written, and overlaps `{paths[pair[1]]}` in a way that cannot be followed"
            raise ConversionError(cause, "Pass a `.copy()` of one of them.")
        if count * len(sources) - count * (count + 1) // 2 > FEW_PAIRS:
            written, read = ("".join(f"{name}, " for name in group) for group in (sources[:count], sources[count:]))
            guards.require(f"{guards.constant(are_apart)}(({written}), ({read}))", "no written array overlaps another")
            return
        for k in range(count):
            for other, path in zip(sources[k + 1 :], paths[k + 1 :]):
                guards.require(f"not overlap({sources[k]}, {other})", f"{paths[k]} does not overlap {path}")

    def _share_memory(self) -> None:
        """Trace again with those that overlap in one buffer, if they have one dtype and are not there already."""
        policy, vectors = current_trace().policy, {memory.source: memory for memory in self._shared}
        by_dtype: dict[np.dtype, list[tuple[np.ndarray, bool]]] = {}
        for source, real, _ in self.arrays:
            members = [member for _, member, _ in vectors[source].members] if source in vectors else [real]
            if isinstance(real, np.ndarray):
                by_dtype.setdefault(real.dtype, []).extend((member, source in self.stored) for member in members)
        groups = [group for arrays in by_dtype.values() for group in _overlapping(arrays)]
        is_new = any(place_of(real) not in self._memories for group in groups for real in group)
        if is_new and not policy.stands_alone:
            policy.overlapping = groups
            raise TraceAgain


def _overlapping(arrays: Sequence[tuple[np.ndarray, bool]]) -> list[list[np.ndarray]]:
    """Each array comes with whether it is written."""
    groups, reals = [], [real for real, _ in arrays]
    for cluster in clusters(reals):
        # The fields of packed records interleave in no common unit, so each goes only with what it touches.
        for part in [cluster] if span_of(*(reals[k] for k in cluster)) else touching(reals, cluster):
            written, read = ([reals[k] for k in part if arrays[k][1] is kind] for kind in (True, False))
            if clash(written, read) is not None and span_of(*written, *read) is not None:
                groups.append([*written, *read])
    return groups


def tracked_in_place(array: StagedArray, start: Value) -> StagedArray | None:
    """For a gradient at an array that shares its memory: `start`, which equals its contents, takes their place."""
    if not array.steps or array.steps[0].kind != "strided":
        return None
    buffer, (first, *rest) = array.buffer, array.steps
    if first.barrier is not None and not first.barrier.is_read_only:
        raise first.barrier.error()
    key, part = views.written_part(buffer.value, [replace(first, barrier=None), *rest], start)
    current_trace().journal.write(Slot(buffer, "_value"), buffer.record.birth, ops.update(buffer.value, key, part))
    return array
