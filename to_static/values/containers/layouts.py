"""How a regular nest of real lists, tuples, dicts and numbers comes apart into vectors.

Each layout describes a column: all the objects at one place in the nest, such as the second item of every tuple.
"""

from __future__ import annotations

import functools
import struct
from dataclasses import dataclass
from itertools import chain
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from to_static.ir.types import DTYPE_NAMES
from to_static.tracing import PYTHON_DTYPES

_DEEPEST, _WIDEST_TUPLE = 6, 16


class Irregular(Exception):
    """The objects do not have the layout."""


@dataclass
class Pieces:
    vectors: list[np.ndarray]
    # Each column of lists or of dicts.
    containers: list[list[Any]]


def _require(holds: object) -> None:
    if not holds:
        raise Irregular


def _require_kinds(column: list[object], *kinds: type) -> None:
    _require(sum(map(list(map(type, column)).count, kinds)) == len(column))


def _vector(numbers: list[Any], kind: type) -> np.ndarray:
    """This runs on every call, and `struct` reads Python's numbers twice as fast as NumPy does."""
    if kind in (int, float):
        return np.frombuffer(struct.pack(f"{len(numbers)}{'q' if kind is int else 'd'}", *numbers), dtype_of(kind))
    return np.array(numbers, dtype_of(kind))


def dtype_of(kind: type) -> np.dtype:
    return PYTHON_DTYPES.get(kind) or np.dtype(kind)


@dataclass(frozen=True)
class Numbers:
    """Of several kinds, there is a vector of tags, and then one for each kind."""

    kinds: tuple[type, ...]

    def split(self, column: list[Any], pieces: Pieces) -> None:
        _require_kinds(column, *self.kinds)
        if len(self.kinds) > 1:
            pieces.vectors.append(np.fromiter(map(self.kinds.index, map(type, column)), np.int64, len(column)))
        for kind in self.kinds:
            own = column if len(self.kinds) == 1 else [item if type(item) is kind else 0 for item in column]
            pieces.vectors.append(_vector(own, kind))


@dataclass(frozen=True)
class Tuples:
    cls: type
    parts: tuple[Layout, ...]

    def split(self, column: list[Any], pieces: Pieces) -> None:
        _require_kinds(column, self.cls)
        _require(list(map(len, column)).count(len(self.parts)) == len(column))
        for position, part in enumerate(self.parts):
            part.split(list(map(itemgetter(position), column)), pieces)


@dataclass(frozen=True)
class Containers:
    """Of lists, or of dicts, whose elements are their items. The first vector has the lengths."""

    cls: type
    element: Layout

    def split(self, column: list[Any], pieces: Pieces) -> None:
        _require_kinds(column, self.cls)
        pieces.containers.append(column)
        pieces.vectors.append(_vector(list(map(len, column)), int))
        if self.cls is list:
            return self.element.split(functools.reduce(iadd, column, []), pieces)
        assert isinstance(self.element, Tuples)
        views: tuple[Any, ...] = dict.keys, dict.values
        for part, view in zip(self.element.parts, views):
            part.split(functools.reduce(iadd, map(view, column), []), pieces)


Layout = Numbers | Tuples | Containers


def _is_number(kind: type) -> bool:
    return kind in PYTHON_DTYPES or (issubclass(kind, np.generic) and np.dtype(kind) in DTYPE_NAMES)


def _layout_of(column: list[Any], depth: int) -> Layout:
    kinds = list(dict.fromkeys(map(type, column)))
    _require(kinds and depth < _DEEPEST)
    if all(map(_is_number, kinds)):
        return Numbers(tuple(kinds))
    _require(len(kinds) == 1)
    if (cls := kinds[0]) in (list, dict):
        elements = list(chain.from_iterable(column if cls is list else map(dict.items, column)))
        return Containers(cls, _layout_of(elements, depth + 1))
    is_plain = issubclass(cls, tuple) and not cls.__dictoffset__ and hasattr(cls, "_fields")
    _require(cls is tuple or (is_plain and all(getattr(cls, name) is getattr(tuple, name) for name in _LOOKING)))
    _require(len(set(map(len, column))) == 1 and 0 < len(column[0]) <= _WIDEST_TUPLE)
    return Tuples(cls, tuple(_layout_of(list(part), depth + 1) for part in zip(*column)))


_LOOKING = "__len__", "__iter__", "__getitem__"


def layout_of(container: object) -> Containers | None:
    try:
        elements = list(container.items() if isinstance(container, dict) else container)  # type: ignore[call-overload]
        return Containers(type(container), _layout_of(elements, 0))
    except Irregular:
        return None


def split(layout: Containers, container: object) -> Pieces | None:
    """None unless it has this layout, with no list or dict in it twice."""
    pieces = Pieces([], [])
    try:
        layout.split([container], pieces)
    except (Irregular, struct.error):
        return None
    return pieces if are_distinct(*pieces.containers) else None


def are_distinct(*columns: list[object]) -> bool:
    return len(set(map(id, chain(*columns)))) == sum(map(len, columns))
