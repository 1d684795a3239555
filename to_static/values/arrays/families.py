"""The families of staged arrays, of their buffers and of real arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from to_static.ir import ArrayType, ConversionError, Value, is_device_array, ops
from to_static.ir.primitives.shapes import size_of
from to_static.ir.types import DTYPE_NAMES, INT64
from to_static.tracing import DeadForm, Exporter, NumericForm, Packer, Slot, Unpacker, current_trace, scalar
from to_static.tracing.heap import Heap, Record
from to_static.tracing.markers import Dead
from to_static.tracing.protocol import Family, Form, Indexed, Trait, family
from to_static.tracing.runs import ElementMaker, Maker
from to_static.values.arrays import encoded, encodings, views
from to_static.values.arrays.given import GivenArrays
from to_static.values.arrays.joined_views import View
from to_static.values.arrays.leaving import settle_arrays
from to_static.values.arrays.pooled import ArrayPools, pooled_form
from to_static.values.arrays.staged import Buffer, Flat, StagedArray, is_cupys, making_like, new_array

_ANY_ARRAY = frozenset[Hashable]([Buffer])


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayForm(NumericForm[StagedArray]):
    """Its leaves are the contents and the origin."""

    is_ordered: Trait
    is_whole: Trait
    # For an array that is the same kind of view of one buffer on every path. Then only its indices are passed.
    view: View | None
    is_numpys: bool
    is_mutable = True

    @property
    def key(self) -> tuple[object, ...]:
        return *super().key, self.is_numpys

    def join(self, other: ArrayForm, same: object) -> ArrayForm:
        return replace(super().join(other, same), view=self.view and self.view.joined(other.view))

    def without_references(self, made_since: int) -> Form:
        return self if self.view is None else replace(self, view=self.view.outliving(made_since))

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(INT64)] * len(self.view.passed()) if self.view else [*super().own_leaves(), ArrayType(INT64)]

    def mutables(self) -> int:
        return 0 if self.view else super().mutables()

    def pack(self, value: StagedArray, packer: Packer) -> None:
        if self.view is not None:
            packer.values += map(ops.as_value, self.view.passed(value))
        else:
            packer.values += [value.value, ops.as_value(value.buffer.origin)]
            packer.add_source(value.buffer)

    def unpack(self, unpacker: Unpacker) -> StagedArray:
        if self.view is not None:
            return self.view.filled(unpacker.values)
        buffer = Buffer(self.shaped(next(unpacker.values)), ordered=self.is_ordered is True)
        buffer.origin, buffer.is_whole = next(unpacker.values), self.is_whole is True
        buffer.is_numpys = self.is_numpys
        unpacker.made.append(buffer.record)
        return StagedArray(buffer)

    def is_older(self, start: int, heap: Heap) -> bool:
        return isinstance(self.same, StagedArray) and self.same.birth < start

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        data, _origin, placement = next(columns), next(columns), exporter.placement
        return lambda run, leaves: placement.array(leaves[data], self.is_numpys)


@family(StagedArray)
class Arrays(Family[StagedArray]):
    def describe(self, value: StagedArray) -> Form:
        if (form := pooled_form(value)) is not None:
            return form
        if isinstance(contents := value.buffer.contents, Dead):
            return DeadForm(value, cause=contents)
        return ArrayForm(
            value,
            sizes=tuple(size_of(size) if isinstance(size, Value) else size for size in value.sizes),
            dtype=value.dtype,
            is_ordered=value.buffer.ordered and not value.steps,
            is_whole=value.buffer.is_whole and not value.steps,
            view=View.of(value),
            is_numpys=value.buffer.is_numpys,
        )

    def export(self, value: StagedArray, exporter: Exporter) -> Maker:
        return exporter.together(value, settle_arrays)

    def memory(self, value: StagedArray) -> Buffer:
        return value.buffer

    def indexed(self, value: StagedArray) -> Indexed:
        def row(position: ops.Index) -> object:
            part = value.with_step(views.index(value.sizes, [position]))
            return part if part.sizes or is_cupys(value) else scalar(part.value)

        if not value.sizes:
            raise TypeError("iteration over a 0-d array")
        return Indexed(lambda: value.sizes[0], row)

    def ir_value(self, value: StagedArray) -> Value:
        return value.value

    def like(self, value: StagedArray, contents: Value) -> StagedArray:
        with making_like(value):
            return new_array(contents, value.is_ordered)


@family(Buffer)
class Buffers(Family[Buffer]):
    def on_creation(self, value: Buffer, record: Record) -> None:
        """Finding a site takes time, so all arrays have one and the same until a trace asks to share it."""
        trace, record.sites = current_trace(), _ANY_ARRAY
        if Buffer not in trace.policy.shared:
            return
        record.sites = frozenset([site := trace.site(Buffer)])
        if site in trace.policy.shared:
            trace.part(ArrayPools)[value.value.type, value.is_numpys].add(value)

    def slots(self, value: Buffer, field: str | None = None) -> list[Slot]:
        return [Slot(value, "_value")]


@family(Flat)
class Flats(Family[Flat]):
    def indexed(self, value: Flat) -> Indexed | None:
        rows = Arrays().indexed(value.elements())
        # CuPy's elements are views, but not those of its `flat`.
        return replace(rows, item=lambda k: rows.item(k).copy()) if is_cupys(value.array) else rows  # type: ignore[attr-defined]


@family(np.ndarray)
class RealArrays(Family[np.ndarray]):
    def guard(self, real: np.ndarray, source: str, path: str) -> object:
        if encoded.is_enabled() and encodings.is_encodable_value(real):
            return encoded.brought(real, source, path)
        # joblib hands large arrays to its workers as memory maps.
        if type(real) not in (np.ndarray, np.memmap) and not is_device_array(real):
            cause = f"`{path}` is a `{type(real).__name__}`, and a subclass of ndarray cannot be followed"
            raise ConversionError(cause, "Convert it with `np.asarray` before the call.")
        if real.dtype not in DTYPE_NAMES:
            raise ConversionError(
                f"`{path}` has dtype {real.dtype}, which cannot be compiled",
                "Pass arrays of a boolean or numeric dtype in native byte order, as `astype(float)` gives.",
            )
        return current_trace().part(GivenArrays).bring(real, source, path)

    def like(self, value: np.ndarray, contents: Value) -> StagedArray:
        return new_array(contents)
