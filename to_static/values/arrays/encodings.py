"""How real arrays of records, dates and durations split into arrays of numbers, and are put together again.

A date or a duration is its int64 count of units, a text field is its character codes, and a record is its fields.
"""

import functools
import itertools
import types
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from to_static.ir import moved
from to_static.ir.types import DTYPE_NAMES, INT64
from to_static.values.arrays.overlaps import address

TIMES = np.datetime64 | np.timedelta64
_CODES: dict[str, np.dtype] = {"U": np.dtype(np.uint32), "S": np.dtype(np.uint8)}


class Leaf(NamedTuple):
    """One of the arrays of numbers. It has the axes of the whole, and then those of `shape`."""

    path: tuple[str, ...]
    # As NumPy has it, and as a program does.
    dtype: np.dtype
    stored: np.dtype
    shape: tuple[int, ...]
    offset: int


def is_time(dtype: np.dtype) -> bool:
    return dtype.kind in "Mm"


def is_text(dtype: np.dtype) -> bool:
    return dtype.kind in _CODES


def field_of(dtype: np.dtype, name: str) -> tuple[np.dtype, int]:
    """Its dtype and offset."""
    assert dtype.fields is not None
    return dtype.fields[name][:2]


def _leaves(dtype: np.dtype, path: tuple[str, ...], shape: tuple[int, ...], offset: int) -> Iterator[Leaf]:
    dtype, shape = dtype.base, shape + dtype.shape
    if dtype.names is not None:
        for name in dtype.names:
            field, start = field_of(dtype, name)
            yield from _leaves(field, (*path, name), shape, offset + start)
    elif is_text(dtype):
        code = _CODES[dtype.kind]
        yield Leaf(path, dtype, code, (*shape, dtype.itemsize // code.itemsize), offset)
    else:
        yield Leaf(path, dtype, INT64 if is_time(dtype) else dtype, shape, offset)


def leaves_of(dtype: np.dtype) -> list[Leaf]:
    return list(_leaves(dtype, (), (), 0))


def _has_plain_fields(dtype: np.dtype) -> bool:
    """Without titles, and apart from each other."""
    if dtype.names is None:
        return True
    fields = [field_of(dtype, name) for name in dtype.names]
    spans = sorted((start, start + field.itemsize) for field, start in fields)
    are_apart = all(first[1] <= second[0] for first, second in itertools.pairwise(spans))
    is_titled = len(dtype.fields or ()) != len(fields)
    return bool(fields) and are_apart and not is_titled and all(_has_plain_fields(field.base) for field, _ in fields)


def is_encodable(dtype: np.dtype) -> bool:
    """Text is, only as a field."""
    if not (is_time(dtype) or dtype.names) or not _has_plain_fields(dtype):
        return False
    return all(leaf.stored in DTYPE_NAMES and leaf.dtype.isnative and all(leaf.shape) for leaf in leaves_of(dtype))


def is_encodable_value(real: object) -> bool:
    is_known_class = type(real) in (np.ndarray, np.memmap, np.recarray, np.void, np.record) or isinstance(real, TIMES)
    return is_known_class and is_encodable(real.dtype)  # type: ignore[attr-defined]


def leaf_view(real: np.ndarray, leaf: Leaf) -> np.ndarray:
    part = functools.reduce(np.ndarray.__getitem__, leaf.path, np.asarray(real))  # type: ignore[arg-type]
    if is_text(leaf.dtype):
        return part[..., None].view(leaf.stored)
    return part.view(INT64) if is_time(leaf.dtype) else part


def split(real: np.ndarray) -> list[np.ndarray]:
    """As views."""
    return [leaf_view(real, leaf) for leaf in leaves_of(real.dtype)]


def assembled(dtype: np.dtype, parts: Sequence[np.ndarray]) -> np.ndarray:
    """A new array."""
    leaves = leaves_of(dtype)
    result = np.zeros(parts[0].shape[: parts[0].ndim - len(leaves[0].shape)], dtype)
    for leaf, part in zip(leaves, parts, strict=True):
        leaf_view(result, leaf)[...] = moved(part, None)
    return result


def _is_view_of_records(part: np.ndarray) -> bool:
    base: object = part
    while (base := getattr(base, "base", None) if not hasattr(base, "arrays") else base.arrays[0]) is not None:
        if isinstance(base, np.ndarray) and base.dtype.names:
            return True
    return False


def _around(dtype: np.dtype, parts: Sequence[np.ndarray]) -> np.ndarray | None:
    """The records of which these are the fields, if there are such."""
    leaves, first = leaves_of(dtype), parts[0]
    if not first.size or not _is_view_of_records(first):
        return None
    rank = first.ndim - len(leaves[0].shape)
    shape, strides, start = first.shape[:rank], first.strides[:rank], address(first) - leaves[0].offset
    for leaf, part in zip(leaves, parts):
        are_in_step = all(n == 1 or own == stride for n, own, stride in zip(shape, part.strides, strides))
        if not are_in_step or address(part) - leaf.offset != start:
            return None
    if type(owner := first.base) is np.ndarray and owner.dtype == dtype and owner.dtype.type is dtype.type:
        if (owner.shape, owner.strides, address(owner)) == (shape, strides, start):
            return owner
    data = start, not first.flags.writeable
    interface = {"version": 3, "data": data, "typestr": f"|V{dtype.itemsize}", "shape": shape, "strides": strides}
    # The holder becomes the result's base, which keeps the memory alive.
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, arrays=parts)).view(dtype)


def joined(cls: type, dtype: np.dtype, parts: Sequence[np.ndarray]) -> np.ndarray:
    """An instance of `cls`, which is a view of the parts where it can be."""
    parts = [np.asarray(moved(part, None)) for part in parts]
    if is_time(dtype):
        result = parts[0].view(dtype)
    elif is_text(dtype) and parts[0].strides[-1] == parts[0].itemsize:
        result = parts[0].view(dtype)[..., 0]
    else:
        found = _around(dtype, parts) if dtype.names else None
        result = assembled(dtype, parts) if found is None else found
    if not issubclass(cls, np.ndarray):
        return result[()]
    return result if cls is np.ndarray else result.view(cls)
