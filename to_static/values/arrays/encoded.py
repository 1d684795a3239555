"""The stand-in for records, dates and durations, which holds ordinary stand-ins. `numpy_api` gives it its methods."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.boundary import active_trace, current_trace
from to_static.ir import INT64, ArrayType, Constant, Value, ops
from to_static.tracing import Exporter, Family, Indexed, Maker, Parts, Staged, family, family_of, ir_value_of, scalar
from to_static.tracing.forms import Composite
from to_static.tracing.markers import Dead, Deferred, Function
from to_static.tracing.runs import once
from to_static.tracing.scalars import Scalars
from to_static.values.arrays import encodings, layouts, views
from to_static.values.arrays.encodings import TIMES, is_text, is_time, leaves_of
from to_static.values.arrays.given import GivenArrays
from to_static.values.arrays.staged import RecordMemory, StagedArray, new_array, read_only

# The special methods of arrays, of single records, and of single dates and durations, staged or real.
ARRAY_METHODS: dict[str, Function] = {}
RECORD_METHODS: dict[str, Function] = {}
TIME_METHODS: dict[str, Function] = {}
REAL_TIME_METHODS: dict[str, Function] = {}


class Encoded(Staged):
    """`leaves` follow `encodings.leaves_of`. They are arrays, except for the number of a single date or duration.

    It is no `StandIn`, so code that knows only numbers refuses it, and never takes a date for an integer.
    """

    __slots__ = ("cls", "dtype", "leaves", "source", "is_packed")

    def __init__(self, cls: type, dtype: np.dtype, leaves: Sequence[Any]) -> None:
        self.cls, self.dtype, self.leaves = cls, dtype, tuple(leaves)
        # For the caller's own, the guard variable that holds it.
        self.source: str | None = None
        # Whether its records surely follow each other in C order.
        self.is_packed = False
        current_trace().has_encoded = True

    @property
    def is_array(self) -> bool:
        return issubclass(self.cls, np.ndarray)

    @property
    def is_mutable(self) -> bool:
        """A single record is a view."""
        return self.is_array or not is_time(self.dtype)

    @property
    def sizes(self) -> Sequence[ops.Index]:
        if not self.is_array:
            return ()
        sizes = self.leaves[0].sizes
        return sizes[: len(sizes) - len(leaves_of(self.dtype)[0].shape)]

    @property
    def values(self) -> list[Value]:
        return [ir_value_of(leaf) for leaf in self.leaves]

    def real_type(self) -> type:
        return self.cls

    def witness(self) -> Value:
        values = self.values
        return next((value for value in values if not isinstance(value, Constant)), values[0])

    def known(self) -> np.ndarray | None:
        """The real one, read-only, if the trace knows all of it."""
        data = [value.data for value in self.values if isinstance(value, Constant)]
        if len(data) < len(self.leaves):
            return None
        return as_instance(self.cls, read_only(encodings.assembled(self.dtype, data)))


def is_enabled() -> bool:
    return (trace := active_trace()) is not None and trace.policy.encodes


def as_instance(cls: type, real: np.ndarray) -> Any:
    return real.view(cls) if issubclass(cls, np.ndarray) else real[()]


def encoded(cls: type, dtype: np.dtype, leaves: Sequence[Any]) -> Any:
    """A real date or duration where it is known, and a stand-in where not."""
    if issubclass(cls, TIMES) and isinstance(leaves[0], np.generic):
        current_trace().has_encoded = True
        return encodings.joined(cls, dtype, leaves)
    result = Encoded(cls, dtype, leaves)
    if dtype.names and all(map(_is_unclaimed, leaves)):
        _claim(result)
    return result


def _is_unclaimed(leaf: StagedArray) -> bool:
    buffer = leaf.buffer
    return not leaf.steps and all(x is None for x in (buffer.memory, buffer.made_from, buffer.record.source))


def _claim(records: Encoded) -> None:
    """Note that these new buffers are one memory to NumPy, in which a field has gaps."""
    buffers, rank = [leaf.buffer for leaf in records.leaves], len(records.sizes)
    memory = RecordMemory(records.dtype, buffers)
    is_ordered = all(buffer.is_whole and (buffer.ordered or rank < 2) for buffer in buffers)
    records.is_packed = is_ordered and not any(buffer.record.aliases for buffer in buffers)

    def strides(leaf: encodings.Leaf) -> list[int]:
        sizes = layouts.known(buffers[0].shape[:rank])
        outer = [records.dtype.itemsize * math.prod(sizes[axis + 1 :]) for axis in range(rank)]
        return [*outer, *encodings.leaf_view(np.zeros((), records.dtype), leaf).strides]

    for buffer, leaf in zip(buffers, leaves_of(records.dtype)):
        buffer.memory, buffer.ordered = memory, is_ordered or len(buffer.shape) < 2
        buffer.layout = layouts.Layout(functools.partial(strides, leaf) if is_ordered else _unknown_strides)


def _unknown_strides() -> list[int]:
    raise layouts.UnknownLayout


def from_values(cls: type, dtype: np.dtype, values: Sequence[Value], ordered: bool = True) -> Any:
    """A new one."""
    if issubclass(cls, TIMES):
        return encoded(cls, dtype, [scalar(values[0])])
    return encoded(cls, dtype, [new_array(value, ordered) for value in values])


def constants_of(real: np.ndarray) -> list[Value]:
    return [Constant(np.array(part, order="C")) for part in encodings.split(np.asarray(real))]


def element(dtype: np.dtype, leaves: Sequence[StagedArray]) -> object:
    """What NumPy gives for one element, from views of it."""
    if dtype.names:
        return encoded(dtype.type, dtype, leaves)
    if is_text(dtype):
        return Deferred(dtype.type, _text_maker(dtype), (new_array(leaves[0].value),))
    return from_values(dtype.type, dtype, [leaves[0].value]) if is_time(dtype) else scalar(leaves[0].value)


@functools.cache
def _text_maker(dtype: np.dtype) -> Function:
    return lambda codes: encodings.assembled(dtype, [codes])[()]


def field(records: Encoded, name: str, as_view: bool = False) -> Any:
    """`records[name]`. With `as_view`, that of a single record is an array of rank 0."""
    dtype = records.dtype[name]
    mine = (leaf for leaf, about in zip(records.leaves, leaves_of(records.dtype)) if about.path[0] == name)
    leaves = [StagedArray(leaf.buffer, leaf.steps) for leaf in mine]
    if not (records.is_array or dtype.shape or as_view):
        is_record = records.cls is np.record and dtype.names
        return element(np.dtype((np.record, dtype)) if is_record else dtype, leaves)
    if dtype.base.names and records.cls is np.recarray:
        return encoded(np.recarray, np.dtype((np.record, dtype.base)), leaves)
    is_plain = not (dtype.base.names or is_time(dtype.base) or is_text(dtype.base))
    return leaves[0] if is_plain else encoded(np.ndarray, dtype.base, leaves)


def brought(real: np.ndarray, source: str, path: str) -> Encoded:
    """The caller's array or record. Each leaf comes in as the view that it is, so writes reach the real one."""
    outside, leaves = current_trace().outside, []
    guards, dtype = outside.guards, real.dtype
    test = f"{source}.dtype == {guards.constant(dtype)} and {source}.dtype.type is {guards.constant(dtype.type)}"
    guards.require(test, f"{path} has dtype {dtype}")
    for leaf in leaves_of(dtype):
        view = guards.fetch(f"{guards.constant(encodings.leaf_view)}({source}, {guards.constant(leaf)})")
        outside.names[view] = path
        part = encodings.leaf_view(real, leaf)
        leaves.append(current_trace().part(GivenArrays).bring(part, view, path, own_axes=len(leaf.shape)))
    result = Encoded(np.ndarray if type(real) is np.memmap else type(real), dtype, leaves)
    if dtype.names and result.is_array:
        result.is_packed = real.flags.c_contiguous
        guards.require(f"{source}.flags.c_contiguous == {result.is_packed}", f"{path} is as contiguous as it was")
    result.source, outside.brought[id(real)] = source, (source, result, real)
    return result


@dataclass(frozen=True, eq=False, kw_only=True)
class EncodedForm(Composite):
    """It is its leaves that can change."""

    kind: type
    dtype: np.dtype
    # These tell apart what equal dtypes and like children do not.
    element_kind: type
    rank: int
    is_mutable = False

    def build(self, parts: list[object]) -> object:
        lost = next((part for part in parts if isinstance(part, Dead)), None)
        return encoded(self.kind, self.dtype, parts) if lost is None else lost

    def build_real(self, parts: list[Any]) -> object:
        return encodings.joined(self.kind, self.dtype, parts)


def _form(kind: type, dtype: np.dtype, rank: int) -> EncodedForm:
    return EncodedForm(kind=kind, dtype=dtype, element_kind=dtype.type, rank=rank)


@family(Encoded)
class EncodedValues(Family[Encoded]):
    def method(self, value: Encoded, name: str) -> Function | None:
        return (ARRAY_METHODS if value.is_array else RECORD_METHODS if value.is_mutable else TIME_METHODS).get(name)

    def parts(self, value: Encoded) -> Parts:
        return _form(value.cls, value.dtype, len(value.sizes)), list(value.leaves)

    def export(self, value: Encoded, exporter: Exporter) -> Maker:
        if value.source is not None and not exporter.copies:
            return exporter.outside(value.source)
        return once(id(value), exporter.by_parts(value))

    def memory(self, value: Encoded) -> object:
        return family_of(value.leaves[0]).memory(value.leaves[0]) if value.is_mutable else value

    def indexed(self, value: Encoded) -> Indexed:
        def row(position: ops.Index) -> object:
            leaves = [leaf.with_step(views.index(leaf.sizes, [position])) for leaf in value.leaves]
            return encoded(value.cls, value.dtype, leaves) if len(value.sizes) > 1 else element(value.dtype, leaves)

        def field_at(position: ops.Index) -> object:
            return field(value, names[layouts.known(position)])

        if not value.is_array and (names := value.dtype.names or ()):
            return Indexed(lambda: len(names), field_at, prefers_unrolling=True)
        if not value.sizes:
            raise TypeError("iteration over a 0-d array" if value.is_array else "a time is not iterable")
        return Indexed(lambda: value.sizes[0], row)


@family(np.datetime64, np.timedelta64)
class RealTimes(Scalars):
    def method(self, value: object, name: str) -> Function | None:
        return REAL_TIME_METHODS.get(name) if is_enabled() else None

    def parts(self, value: Any) -> Parts | None:
        return (_form(type(value), value.dtype, 0), [value.astype(INT64)]) if is_enabled() else None

    def guard(self, real: Any, source: str, path: str) -> object | None:
        outside = current_trace().outside
        if not is_enabled() or path in outside.trace.policy.fixed:
            return None
        test = f"{source}.dtype == {outside.guards.constant(real.dtype)}"
        outside.guards.require(test, f"{path} has dtype {real.dtype}")
        ticks = outside.add_input(ArrayType(INT64), f"{source}.astype('int64')", path, [path])
        return from_values(type(real), real.dtype, [ticks])


@family(np.void)
class RealRecords(Scalars):
    def guard(self, real: Any, source: str, path: str) -> object | None:
        if not (is_enabled() and encodings.is_encodable_value(real)) or real.flags.owndata:
            return None
        current_trace().outside.guards.require(f"not {source}.flags.owndata", f"{path} is a view")
        return brought(real, source, path)
