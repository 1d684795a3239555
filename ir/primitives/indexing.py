"""Indexed reads and writes. Every index is already in range and not negative.

A `spec` has one letter for each axis: `:` takes all of it, `i` takes one operand as an index,
and `s` takes three as a slice's start, length and step.
"""

import re
from collections.abc import Iterator, Sequence
from typing import SupportsInt, TypeAlias, TypeVar

import numpy as np

from to_static.ir.builder import bind
from to_static.ir.core import Conditions, Constant, Described, Kind, Operation, Primitive, Value
from to_static.ir.primitives.elementwise import COMBINERS, UFUNCS, eq
from to_static.ir.primitives.shapes import as_real, equal, filling, position_bounds, same_type, shape_of, size_of
from to_static.ir.primitives.signatures import are_arrays, are_indices
from to_static.ir.types import BOOL, INT64

Part = TypeVar("Part")
# All of an axis, one index, or a slice's start, length and step.
Entry: TypeAlias = None | Part | tuple[Part, Part, Part]


def split_spec(spec: str, operands: Sequence[Part]) -> Iterator[Entry[Part]]:
    rest = iter(operands)
    for letter in spec:
        yield None if letter == ":" else next(rest) if letter == "i" else (next(rest), next(rest), next(rest))


def key_operands(op: Operation) -> list[Value]:
    """Those of a read or a write that say where. A write has its value before them."""
    return op.operands[1 if op.primitive in (read, gather) else 2 :]


def key_of(op: Operation) -> list[Entry[Value]]:
    return list(split_spec(op.attributes["spec"], key_operands(op)))


def numpy_entry(entry: Entry[SupportsInt]) -> int | slice:
    if not isinstance(entry, tuple):
        return slice(None) if entry is None else int(entry)
    start, length, step = map(int, entry)
    stop = start + length * step
    return slice(start, stop if stop >= 0 else None, step) if length else slice(0, 0)


def numpy_key(spec: str, operands: Sequence[SupportsInt]) -> tuple[int | slice, ...]:
    if len(spec) == len(operands) and "s" not in spec:
        return tuple(map(int, operands))
    return tuple(map(numpy_entry, split_spec(spec, operands)))


def fits_spec(x: Value, operands: Sequence[Value], spec: object, value: Value | None = None) -> bool:
    if not isinstance(spec, str) or not re.fullmatch("[:is]*", spec) or len(spec) != x.ndim:
        return False
    fits = value is None or (are_arrays(value) and value.dtype == x.dtype and value.ndim == len(spec) - spec.count("i"))
    return fits and len(operands) == spec.count("i") + 3 * spec.count("s") and are_indices(*operands)


def _key_in_range(x: Value, *operands: Value, spec: str) -> Conditions:
    for entry, size in zip(split_spec(spec, operands), shape_of(x)):
        if isinstance(entry, tuple):
            first, count, step = entry
            last = as_real(first) + (as_real(count) - 1) * as_real(step)
            ends_are_inside = (first >= 0) & (first < size) & (last >= 0) & (last < as_real(size))
            yield bind(eq, count, Constant(0, INT64)) | ((count > 0) & (count <= size) & ends_are_inside)
        elif entry is not None:
            yield (entry >= 0) & (entry < size)


def _update_in_range(x: Value, value: Value, *operands: Value, spec: str, mode: str) -> Conditions:
    yield from _key_in_range(x, *operands, spec=spec)
    entries = zip(split_spec(spec, operands), shape_of(x))
    yield from equal(shape_of(value), [n if e is None else e[1] for e, n in entries if not isinstance(e, Value)])


def _fits_indices(x: Value, *indices: Value) -> bool:
    is_alike = are_arrays(*indices) and len({index.ndim for index in indices}) == 1
    return are_arrays(x, rank=len(indices)) and is_alike and indices[0].dtype == INT64


def _fits_scatter(x: Value, value: Value, *indices: Value, mode: str) -> bool:
    fits = _fits_indices(x, *indices) and are_arrays(x, value) and mode in ("set", *COMBINERS)
    return fits and value.ndim == indices[0].ndim + x.ndim - len(indices)


def _indices_in_range(x: Value, *indices: Value) -> Conditions:
    for index, size in zip(indices, shape_of(x)):
        yield from equal(shape_of(index), shape_of(indices[-1]))
        yield (index >= 0) & (index < size)


def _scatter_in_range(x: Value, value: Value, *indices: Value, mode: str) -> Conditions:
    yield from _indices_in_range(x, *indices)
    yield from equal(shape_of(value), shape_of(indices[-1]) + shape_of(x)[len(indices) :])


def _read_type(x: Value, *operands: Value, spec: str) -> Described:
    entries = zip(split_spec(spec, operands), x.sizes)
    return x.dtype, tuple(n if e is None else size_of(e[1]) for e, n in entries if not isinstance(e, Value))


def _same(a: Value, b: Value) -> bool:
    return a is b or (isinstance(a, Constant) and isinstance(b, Constant) and bool(a.data == b.data))


def _fold_read(x: Value, *operands: Value, spec: str) -> Value | None:
    op = x.producer
    if op is not None and op.primitive is update and op.attributes == {"spec": spec, "mode": "set"}:
        # Forwarding an array would give it a second use, which keeps it from fusing into the write.
        if set(spec) == {"i"} and all(map(_same, operands, op.operands[2:])):
            return op.operands[1]
    return filling(x) if set(spec) == {"i"} else None


def _update(x: np.ndarray, value: np.ndarray, *operands: np.ndarray, spec: str, mode: str) -> np.ndarray:
    if mode == "add":
        x[numpy_key(spec, operands)] += value
    else:
        x[numpy_key(spec, operands)] = value
    return x


def _scatter(x: np.ndarray, value: np.ndarray, *indices: np.ndarray, mode: str) -> np.ndarray:
    if mode == "set":
        # Contiguous indices make NumPy write in order, so that the last duplicate wins.
        x[tuple(np.array(index, order="C") for index in indices)] = np.array(value, order="C")
    else:
        UFUNCS[mode].at(x, indices, value)
    return x


read = Primitive(
    "read",
    _read_type,
    lambda x, *operands, spec: x[numpy_key(spec, operands)].copy(),
    lambda x, *key, spec: are_arrays(x) and fits_spec(x, key, spec),
    _key_in_range,
    Kind.VIEW,
    fold=_fold_read,
    bounds=lambda x, *_, spec: x.bounds,
    is_cheap=True,
)
# The value has the shape of the matching read.
update = Primitive(
    "update",
    same_type,
    lambda x, *rest, **how: _update(np.array(x), *rest, **how),
    lambda x, value, *key, spec, mode: are_arrays(x) and fits_spec(x, key, spec, value) and mode in ("set", "add"),
    _update_in_range,
    Kind.WRITE,
    in_place=_update,
)
# The indices share one shape and select along the leading axes.
gather = Primitive(
    "gather",
    lambda x, *indices: (x.dtype, indices[0].sizes + x.sizes[len(indices) :]),
    lambda x, *indices: np.array(x[indices]),
    _fits_indices,
    _indices_in_range,
    bounds=lambda x, *_: x.bounds,
)
scatter = Primitive(
    "scatter",
    same_type,
    lambda x, *rest, mode: _scatter(np.array(x), *rest, mode=mode),
    _fits_scatter,
    _scatter_in_range,
    Kind.WRITE,
    in_place=_scatter,
)
# The positions at which a boolean vector is true.
nonzero = Primitive(
    "nonzero",
    lambda mask: (INT64, (None,)),
    lambda mask: np.flatnonzero(mask).astype(np.int64),
    lambda mask: are_arrays(mask) and (mask.dtype, mask.ndim) == (BOOL, 1),
    bounds=position_bounds,
    has_gradient=False,
)
