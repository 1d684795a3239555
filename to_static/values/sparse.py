"""Stand-ins for SciPy's sparse matrices. `numpy_api` gives them their methods.

If a function does something with one that we cannot, it is traced again with all of them left to SciPy.
"""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import current_trace, foreign
from to_static.ir import ConversionError, Value, ops
from to_static.ir.types import DTYPE_NAMES
from to_static.tracing import Exporter, Family, Function, Maker, Parts, Slot, Staged, family, number_value, scalar
from to_static.tracing.forms import Composite
from to_static.tracing.protocol import family_by_name
from to_static.tracing.runs import once
from to_static.values.arrays.staged import StagedArray
from to_static.values.objects import Objects

# Among what is left to the host, this stands for all sparse matrices.
ALL_SPARSE = "sparse matrices"
FORMATS = "csr", "csc", "coo", "dia", "bsr", "lil", "dok"
# The attributes that hold the arrays of each format that we follow. Any other is held as COO is.
FIELDS = {"csr": ("data", "indices", "indptr"), "csc": ("data", "indices", "indptr"), "coo": ("data", "row", "col")}
METHODS: dict[str, Function] = {}
PROPERTIES: dict[str, Function] = {}
_NOT_FOLLOWED = "getitem setitem iter bool pow round eq ne lt le gt ge delattr copy".split()


class Structure(enum.IntEnum):
    """How far a stand-in's arrays are SciPy's. As matrices, the two are always equal."""

    # SciPy's choice of class depends on the entries.
    GUESSED = 0
    # It may have them in another order, or store other zeros.
    EQUIVALENT = 1
    SAME = 2
    # They are also sorted, and no position is repeated.
    CANONICAL = 3


def is_enabled() -> bool:
    policy = (trace := current_trace()).policy
    trace.has_entered_library = True
    return policy.enters_libraries and ALL_SPARSE not in policy.on_host


def leave_to_scipy(use: str) -> NoReturn:
    current_trace().policy.reasons[ALL_SPARSE] = use
    raise foreign.leave_to_host(ALL_SPARSE)


def format_of(cls: type) -> str | None:
    """None unless it is one of SciPy's own sparse classes."""
    format, _, kind = cls.__name__.partition("_")
    is_scipys = str(getattr(cls, "__module__", "")).startswith("scipy.sparse.") and kind in ("array", "matrix")
    return format if is_scipys and format in FORMATS else None


@functools.cache
def _empty(cls: type) -> object:
    return cls((1, 1))


def _rearranged(_: str) -> ConversionError:
    cause = "SciPy's `sum` or `spsolve` sorts and merges the entries of this matrix in place, and they are read here"
    return ConversionError(cause, "Call `sum_duplicates()` before you pass the matrix in.")


class StagedSparse(Staged):
    """`zeros` are entries that SciPy has dropped for being zero. They still have gradients."""

    def __init__(
        self,
        kind: type,
        sizes: Sequence[ops.Index],
        arrays: Sequence[StagedArray],
        structure: Structure,
        zeros: ops.Entries | None = None,
    ) -> None:
        self.kind, self.sizes, self.structure, self.zeros = kind, tuple(sizes), structure, zeros
        self.stored, self.positions = arrays[0], tuple(arrays[1:])
        self.layout = str(format_of(kind))
        # Whether it stands for another, whose attributes a change to this one's would not reach.
        self.is_borrowed = False
        self.is_merged = False

    def witness(self) -> Value:
        return self.stored.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(_empty(self.kind), name):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute '{name}'")
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        leave_to_scipy(f"`{name}`")

    def holding(self, stored: StagedArray, zeros: ops.Entries | None) -> StagedSparse:
        return current_trace().heap.new(
            StagedSparse(self.kind, self.sizes, [stored, *self.positions], self.structure, zeros)
        )

    def as_held(self, dtype: np.dtype | None = None) -> ops.SparseMatrix:
        """Its three arrays, with the lengths that they are known to have."""
        values, first, second = (array.value for array in (self.stored, *self.positions))
        length = {"csr": self.sizes[0] + 1, "csc": self.sizes[1] + 1}.get(self.layout, ops.dim(values, 0))
        positions = ops.reshape(first, ops.shape(values)), ops.reshape(second, [ops.settled(length)])
        values = values if dtype is None else ops.cast(values, dtype)
        return ops.SparseMatrix(self.layout if self.layout in FIELDS else "coo", values, *positions)

    def note_merged(self) -> None:
        """SciPy has sorted and merged its entries in place, which we do not."""
        self.is_merged = True

    def require_as_scipy_has_it(self) -> None:
        if self.is_merged and self.structure is Structure.SAME:
            _, rows, columns = self.entries()
            places = columns * self.sizes[0] + rows if self.layout == "csc" else rows * self.sizes[1] + columns
            is_next = (places > ops.roll(places, 1, 0)) | ops.eq(ops.iota(ops.dim(places, 0)), 0)
            ops.check(ops.reduce("minimum", is_next), _rearranged, "")

    def entries(self) -> ops.Entries:
        return self.as_held().entries()

    def all_entries(self, dtype: np.dtype | None = None) -> ops.Entries:
        entries = ops.Entries.joined([self.entries(), *filter(None, [self.zeros])])
        return entries if dtype is None else entries.holding(ops.cast(entries.values, dtype))


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseForm(Composite):
    """Its parts are the two sizes, the three arrays, and any zeros."""

    cls: type
    structure: Structure

    def build(self, parts: list[Any]) -> StagedSparse:
        sizes = [ops.settled(number_value(size)) for size in parts[:2]]
        zeros = ops.Entries(*parts[5:]).aligned() if parts[5:] else None
        return StagedSparse(self.cls, sizes, parts[2:5], self.structure, zeros)

    def build_real(self, parts: list[Any]) -> object:
        (values, *positions), shape = parts[2:5], tuple(parts[:2])
        is_compressed = format_of(self.cls) in ("csr", "csc")
        held_as = self.cls if is_compressed else getattr(sys.modules["scipy.sparse"], "coo" + self.cls.__name__[3:])
        matrix = held_as((values, *positions) if is_compressed else (values, tuple(positions)), shape=shape)
        return matrix.asformat(format_of(self.cls))


@family(StagedSparse)
class StagedMatrices(Family[StagedSparse]):
    has_shadow = True

    def method(self, value: StagedSparse, name: str) -> Function | None:
        if name.startswith("__") and name[2:-2] in _NOT_FOLLOWED:
            return lambda *_: leave_to_scipy(f"`{name}`")
        return METHODS.get(name) if name.startswith("__") else None

    def has_own_attribute(self, value: StagedSparse, name: str) -> bool:
        return name in vars(_empty(value.kind))

    def parts(self, value: StagedSparse) -> Parts:
        sizes = (scalar(ops.as_value(size), True) for size in value.sizes)
        form = SparseForm(cls=value.kind, structure=value.structure)
        return form, [*sizes, value.stored, *value.positions, *(value.zeros or ())]

    def slots(self, value: StagedSparse, field: str | None = None) -> list[Slot]:
        return [Slot(value, "stored")]

    def export(self, value: StagedSparse, exporter: Exporter) -> Maker:
        if exporter.copies or value.structure is Structure.GUESSED:
            leave_to_scipy("a call that runs in Python" if exporter.copies else "the format that `kron` chooses")
        source = current_trace().heap.source_of(value)
        return exporter.outside(source) if source else once(id(value), exporter.by_parts(value))


@family_by_name("scipy", *(f"{format}_{kind}" for format in FORMATS for kind in ("array", "matrix")))
class RealMatrices(Objects):
    """The caller's, and those that SciPy has made from constants."""

    def guard(self, real: Any, source: str, path: str) -> StagedSparse | None:
        outside, fields = current_trace().outside, FIELDS.get(real.format)
        if fields is None or real.ndim != 2 or real.dtype not in DTYPE_NAMES or not is_enabled():
            return None
        # SciPy lets the arrays be longer than the entries.
        outside.guards.require(
            f"({source}.nnz == len({source}.data)) == {real.nnz == len(real.data)}", f"{path} is packed"
        )
        if real.nnz != len(real.data):
            return None
        shape, is_canonical, *arrays = outside.bring_fields(
            real, source, path, "shape", "has_canonical_format", *fields
        )
        sizes = [ops.settled(number_value(size)) for size in shape]
        staged = StagedSparse(type(real), sizes, arrays, Structure.CANONICAL if is_canonical else Structure.SAME)
        staged.is_borrowed = True
        return outside.remember(real, staged, source)

    def method(self, value: object, name: str) -> Function | None:
        is_operator = name.startswith("__") and name in METHODS and name[2] != "i" and name != "__setattr__"
        return METHODS[name] if is_operator and not current_trace().heap.source_of(value) and is_enabled() else None
