"""The caller's arrays: their layout, and the references that writes to them go through."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.ir import ConversionError, Operation, RefType, Value
from to_static.ir.devices import device_of
from to_static.ir.primitives import effects
from to_static.tracing.standins import new_array

if TYPE_CHECKING:
    from to_static.tracing.outside import Outside


def bring_array(outside: Outside, real: np.ndarray, source: str, path: str) -> Any:
    outside.trace.placement.note_array(outside.guarded_device(real, source, path), f"`{path}`")
    value = outside.shaped_input(real, source, path)
    array = outside.trace.at_entry(lambda: new_array(value, ordered=real.flags.c_contiguous))
    if real.ndim > 1 and real.flags.c_contiguous:
        outside.guards.require(f"{source}.flags.c_contiguous", f"{path} is in C order")
    array.birth, array.buffer.origin = 0, array.buffer.record.birth
    given = outside.trace.program.inputs[-1]
    array.buffer.ref = lambda: _ref(outside, real, source, path, given)
    outside.arrays.append((source, real, path))
    return outside.remember(real, array, source, array.buffer)


def _ref(outside: Outside, real: np.ndarray, source: str, path: str, value: Value) -> Value:
    outside.trace.placement.require(device_of(real), f"`{path}`, which is written,")
    if isinstance(real, np.ndarray):
        outside.guards.require(
            f"{source}.flags.writeable == {real.flags.writeable}", f"{path} is as writeable as it was"
        )
        if not real.flags.writeable:
            raise ValueError("assignment destination is read-only")
    if source not in outside.stored:
        # The input becomes a reference, and what was read from it so far becomes a copy made at entry.
        inputs, prologue = outside.trace.program.inputs, outside.trace.prologue
        ref = Value(RefType(value.dtype, value.type.shape), value.block, value.name)
        outside.stored[source] = inputs[inputs.index(value)] = ref
        value.producer, value.block = Operation(effects.load, [ref], {}, prologue), prologue
        value.producer.results.append(value)
        prologue.ops.insert(0, value.producer)
    return outside.stored[source]


def guard_overlaps(outside: Outside) -> None:
    for source, real, path in outside.arrays:
        for other, other_real, other_path in outside.arrays if source in outside.stored else ():
            if other != source:
                if outside.guards.namespace["overlap"](real, other_real):
                    raise ConversionError(
                        f"`{path}` is written, and overlaps `{other_path}` in memory",
                        "Pass a `.copy()` of one of them.",
                    )
                outside.guards.require(f"not overlap({source}, {other})", f"{path} does not overlap {other_path}")
