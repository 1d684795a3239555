"""Arrays that leave a program, as the views that they are."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from to_static.ir import Value, ops
from to_static.tracing import Exporter
from to_static.tracing.runs import Maker, Run, once
from to_static.values.arrays import encodings, layouts, views
from to_static.values.arrays.staged import Buffer, RecordMemory, StagedArray


def settle_arrays(exporter: Exporter, arrays: list[StagedArray]) -> Iterator[Maker]:
    """Views that leave together, or of the caller's array, must stay views."""
    sharers = collections.Counter(_memory(exporter, _root(array.buffer)) for array in arrays)
    wholes: dict[Buffer, Maker] = {}
    for array in arrays:
        root = _root(array.buffer)
        is_shared = root.record.source is not None or sharers[_memory(exporter, root)] > 1
        if is_shared and not exporter.copies and _can_remake(exporter, array):
            yield _remade(exporter, array, wholes)
        elif array.buffer.is_fortran and not array.steps and not exporter.copies:
            yield _in_memory_order(exporter, array.buffer, range(len(array.sizes))[::-1])
        else:
            yield exporter.data(array.value, array.buffer.is_numpys)


def _root(buffer: Buffer) -> Buffer:
    while buffer.made_from is not None and isinstance(buffer.made_from[0].buffer.contents, Value):
        buffer = buffer.made_from[0].buffer
    return buffer


def _memory(exporter: Exporter, buffer: Buffer) -> Buffer | RecordMemory:
    """CuPy has no records."""
    return buffer.memory if buffer.memory is not None and (exporter.copies or buffer.is_numpys) else buffer


def _can_remake(exporter: Exporter, array: StagedArray) -> bool:
    """On a device only the views that every array library has."""
    is_basic = all(step.kind in ("index", "transpose", "reshape", "part") for step in array.steps)
    return exporter.placement.device is None or is_basic


def _remade(exporter: Exporter, array: StagedArray, wholes: dict[Buffer, Maker]) -> Maker:
    if array.steps and (source := array.steps[-1].source) is not None:
        return exporter.outside(source)
    if (buffer := array.buffer) not in wholes:
        wholes[buffer] = _whole(exporter, buffer, wholes)
    return _view(exporter, wholes[buffer], array.steps)


def _whole(exporter: Exporter, buffer: Buffer, wholes: dict[Buffer, Maker]) -> Maker:
    if buffer.record.source is not None:
        return exporter.outside(buffer.record.source)
    if isinstance(memory := _memory(exporter, buffer), RecordMemory):
        wholes.update(_fields(exporter, memory))
        return wholes[buffer]
    if buffer.made_from is not None and _root(buffer) is not buffer and exporter.placement.device is None:
        array, remake, indices = buffer.made_from
        source, numbers = _remade(exporter, array, wholes), _indices(exporter, indices)
        return once(id(buffer), lambda run: remake(source(run), *numbers(run)))
    # Whether a reshape of it is a view depends on its layout.
    if not buffer.ordered and (real := layouts.example_if_known(StagedArray(buffer))) is not None:
        axes = sorted(range(real.ndim), key=lambda axis: -abs(real.strides[axis]))
        return once(id(buffer), _in_memory_order(exporter, buffer, axes))
    return once(id(buffer), exporter.data(buffer.value, buffer.is_numpys))


def _fields(exporter: Exporter, memory: RecordMemory) -> dict[Buffer, Maker]:
    parts, dtype = [exporter.data(buffer.value, True) for buffer in memory.buffers], memory.dtype
    fields = once(id(memory), lambda run: encodings.split(encodings.assembled(dtype, [part(run) for part in parts])))
    return {buffer: lambda run, k=k: fields(run)[k] for k, buffer in enumerate(memory.buffers)}  # type: ignore[misc]


def _in_memory_order(exporter: Exporter, buffer: Buffer, axes: Sequence[int]) -> Maker:
    """`axes` go from the slowest to the fastest."""
    packed, back = exporter.data(ops.transpose(buffer.value, list(axes)), buffer.is_numpys), np.argsort(axes).tolist()
    return lambda run: packed(run).transpose(back)


def _view(exporter: Exporter, whole: Maker, steps: Sequence[views.Step]) -> Maker:
    details = [_indices(exporter, step.numbers) for step in steps]

    def make(run: Run) -> object:
        array = whole(run)
        for step, detail in zip(steps, details):
            array = views.apply_to_array(array, step, detail(run))
        return array

    return make


def _indices(exporter: Exporter, detail: object) -> Maker:
    if isinstance(detail, list | tuple):
        parts = [_indices(exporter, part) for part in detail]
        return lambda run: tuple(part(run) for part in parts)
    index = exporter.value(detail)
    return index if detail is None else lambda run: int(index(run))
