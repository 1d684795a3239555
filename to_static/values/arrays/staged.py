"""Stand-ins for NumPy arrays. `numpy_api` gives them their methods."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeGuard

import numpy as np

from to_static.autograd import tape
from to_static.boundary.cupy_names import follows_cupy
from to_static.boundary.lending import Lendable
from to_static.ir import ConversionError, Value, ops
from to_static.ir.scopes import assigned
from to_static.tracing import Record, Slot, branch, current_trace, family_of, in_scope, number_value, scalar
from to_static.tracing.heap import STALE
from to_static.tracing.markers import Arguments, Dead, Function
from to_static.values.arrays import layouts, views

# A write reaches at most this many possible aliases exactly; with more, they become unreadable.
MAX_MIRRORS = 16
_LARGEST_POOLED_FREELY = 256


def read_only(data: np.ndarray) -> np.ndarray:
    view = data.view()
    view.flags.writeable = False
    return view


@dataclass(eq=False)
class RecordMemory:
    """The buffers that NumPy would interleave in one array of records."""

    dtype: np.dtype
    buffers: list[Buffer]


class Buffer:
    """The memory behind one or more arrays."""

    __slots__ = (
        *("_value", "shape", "dtype", "_origin", "_trip", "is_whole", "ref", "record"),
        *("ordered", "layout", "is_fortran", "made_from", "memory", "is_numpys"),
    )

    def __init__(self, value: Value, ordered: bool = True) -> None:
        trace = current_trace()
        self._value: Value | Dead = value
        self.shape = ops.shape(value)
        self.dtype = value.dtype
        # Whether NumPy would surely lay it out in C order.
        self.ordered = ordered or value.ndim < 2
        # What else is known of its layout.
        self.layout: layouts.Layout | None = None
        # Whether the user asked for Fortran order, in which it then leaves the function.
        self.is_fortran = False
        # If it may be a view: the array, a function that makes it from the real one, and that function's indices.
        self.made_from: tuple[StagedArray, Function, Arguments] | None = None
        # If it is a field of records that the trace made.
        self.memory: RecordMemory | None = None
        # Whether Python would have it on the host. Otherwise it is CuPy's.
        self.is_numpys = trace.placement.makes_numpy()
        self.record: Record = trace.heap.born(self)
        self._origin: ops.Index | None = None
        self._trip = trace.trips_begun
        # False if it may be only a part, or another view, of its origin.
        self.is_whole = True
        # For the caller's array, a function that gives the reference to store through.
        self.ref: Callable[[], Value] | None = None

    @property
    def value(self) -> Value:
        if isinstance(self._value, Dead):
            raise self._value.error()
        if self.record.is_lent:
            self.record.last_read = current_trace().journal.now()
        return self._value if self.record.row is None else self._pooled()

    def _pooled(self) -> Value:
        return ops.reshape(self.record.row.read(), self.shape)

    @property
    def contents(self) -> Value | Dead:
        """Unlike `value`, this is no read."""
        return self._value if self.record.row is None else self._pooled()

    @property
    def origin(self) -> ops.Index:
        """A number for the allocation, different in each trip of any loop. After a join only the run knows it."""
        if self._origin is not None:
            return self._origin
        return ops.settled(number_value(self._trip) * 2**24 + self.record.birth)

    @origin.setter
    def origin(self, origin: ops.Index) -> None:
        self._origin = origin

    def write(self, steps: Sequence[views.Step], value: Value) -> None:
        heap = current_trace().heap
        aliases = heap.note_write(self.record)
        if self.record.row is not None:
            return self.record.row.write(ops.update(self.value, *views.written_part(self.value, steps, value)))
        twins = {alias: alias.item for alias in aliases if self._is_comparable(alias.item)}
        if len(twins) > MAX_MIRRORS:
            twins = {alias: twin for alias, twin in twins.items() if alias.source is not None}
        self._write_here(steps, value)
        for alias in aliases:
            if alias in twins:
                self._mirror(twins[alias], steps, value)
            elif alias.source is not None and isinstance(alias.item, Buffer):
                ops.check(~ops.as_value(ops.same(self.origin, alias.item.origin)), _shares_memory, "")
            else:
                heap.invalidate(alias, heap.stale(self.record) if self._suits_a_pool(alias) else STALE)

    def _suits_a_pool(self, holder: Record) -> bool:
        """There, each write copies the array, so a loop over large ones is first tried unrolled."""
        trace, size = current_trace(), ops.product(self.shape)
        is_small = isinstance(size, int) and size <= _LARGEST_POOLED_FREELY
        return holder.links_elements and (is_small or trace.policy.unroll or not trace.staged_optional_loop)

    def _is_comparable(self, other: object) -> TypeGuard[Buffer]:
        """Whether equal origins mean that the two are one array."""
        if not (isinstance(other, Buffer) and self.is_whole and other.is_whole):
            return False
        fits = (self.dtype, len(self.shape)) == (other.dtype, len(other.shape))
        fits = fits and all(a == b for a, b in zip(self.shape, other.shape) if type(a) is type(b) is int)
        return fits and not isinstance(other._value, Dead)

    def _mirror(self, other: Buffer, steps: Sequence[views.Step], value: Value) -> None:
        branch(ops.same(self.origin, other.origin), lambda: other._write_here(steps, value), lambda: None)

    def _write_here(self, steps: Sequence[views.Step], value: Value) -> None:
        key, part = views.written_part(self.value, steps, value)
        updated = ops.update(self.value, key, part)
        if self.ref is not None:
            ops.store(self.ref(), key, ops.read(updated, key))
        current_trace().journal.write(Slot(self, "_value"), self.record.birth, updated)


def _shares_memory(_: str) -> ConversionError:
    cause = "this writes to an array that shares memory with the caller's in a way that is known only at run time"
    return ConversionError(cause, "Make a `.copy()` of the argument first, or write `x = x + y` in place of `x += y`.")


class WrappedArray:
    """The base of Tensor, whose package is built on NumPy's functions. They read it through its family."""

    __slots__ = ()


class StagedArray(Lendable):
    """An ndarray: a buffer, and the steps that make this view of it."""

    __slots__ = ("buffer", "steps", "birth", "_cached")

    def __init__(self, buffer: Buffer, steps: tuple[views.Step, ...] = ()) -> None:
        self.buffer, self.steps = buffer, steps
        self.birth = current_trace().journal.now()
        self._cached: tuple[Value, Value] | None = None

    @property
    def dtype(self) -> np.dtype:
        dtype = self.buffer.dtype
        is_part = dtype.kind == "c" and any(step.kind == "part" for step in self.steps)
        return np.finfo(dtype).dtype if is_part else dtype

    def real_type(self) -> type:
        return sys.modules["cupy"].ndarray if is_cupys(self) else np.ndarray

    @property
    def sizes(self) -> Sequence[ops.Index]:
        return self.steps[-1].shape if self.steps else self.buffer.shape

    @property
    def value(self) -> Value:
        whole = self.buffer.value
        if not self.steps:
            return whole
        if self._cached is None or self._cached[0] is not whole or not in_scope(self._cached[1]):
            self._cached = whole, views.read(whole, self.steps)
        return self._cached[1]

    def set_attribute(self, name: str, value: object) -> None:
        """`array.name = value`, or `del array.name` if the value is UNBOUND. `numpy_api` defines it."""
        raise NotImplementedError

    def with_step(self, step: views.Step) -> StagedArray:
        return StagedArray(self.buffer, views.extended(self.buffer.shape, self.steps, step))

    def assign(self, value: Value) -> None:
        """Overwrite every element. The value has this array's dtype and shape."""
        if any(step.kind == "fixed" for step in self.steps) and is_cupys(self):
            cause = "CuPy lets a diagonal or a broadcast be written, which cannot be compiled"
            raise ConversionError(cause, "Index the array itself, as in `a[i, i] = v`.")
        self.buffer.write(self.steps, tape.unless_disabled(value))

    @property
    def is_ordered(self) -> bool:
        """Whether NumPy gives a result computed from this array C order."""
        return len(self.sizes) < 2 or (self.buffer.ordered and views.keeps_order(self.steps))

    def maybe_view(
        self, value: Value, remake: Callable[..., np.ndarray] | None = None, *indices: object
    ) -> StagedArray:
        """A result that NumPy may make as a view of this array, or as a copy, by `remake(array, *indices)`."""
        result, record = own_array(value, ordered=False), self.buffer.record
        if remake is not None:
            source = StagedArray(self.buffer, self.steps)
            result.buffer.made_from = source, remake, indices
            result.buffer.layout = layouts.Layout(
                lambda: remake(layouts.example(source), *layouts.known(indices)).strides
            )
        result.buffer.origin, result.buffer.is_whole = self.buffer.origin, False
        result.buffer.is_numpys = self.buffer.is_numpys
        current_trace().heap.link(result.buffer.record, [record, *record.aliases])
        return result

    def twin(self, value: Value) -> StagedArray:
        """The same array, under an IR value that equals its own. A write to either reaches the other."""
        twin = self.maybe_view(value)
        twin.buffer.is_whole, twin.buffer.ordered = self.buffer.is_whole and not self.steps, self.is_ordered
        return twin


class Flat:
    """`array.flat`: the elements in C order, to read, write or loop over."""

    def __init__(self, array: StagedArray) -> None:
        self.array = array

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.flatiter, name):
            raise ConversionError(f"`flat.{name}` is not supported", "Use `.flatten()` in place of `.flat`.")
        raise AttributeError(f"'numpy.flatiter' object has no attribute '{name}'")

    def elements(self) -> StagedArray:
        return self.array.with_step(views.reshape([ops.product(self.array.sizes)]))


def is_cupys(item: object) -> TypeGuard[StagedArray]:
    """Whether the code that is being traced sees a CuPy array in this."""
    return isinstance(item, StagedArray) and not item.buffer.is_numpys and follows_cupy()


def own_array(value: Value, ordered: bool) -> StagedArray:
    """One that is never in a pool, since it may share memory with another."""
    return StagedArray(Buffer(tape.unless_disabled(value), ordered))


def new_array(value: Value, ordered: bool = True) -> StagedArray:
    buffer = (array := own_array(value, ordered)).buffer
    family_of(buffer).on_creation(buffer, buffer.record)
    return array


def making_like(model: object) -> contextlib.AbstractContextManager[None]:
    """Each array that is made inside is NumPy's or CuPy's as the model is, if that is an array."""
    if not isinstance(model, StagedArray):
        return contextlib.nullcontext()
    return assigned(current_trace().placement, "gives_numpy", model.buffer.is_numpys)


def array_or_scalar(value: Value, ordered: bool = True) -> Any:
    """As NumPy's functions return their results."""
    return new_array(value, ordered) if value.ndim else scalar(value)
