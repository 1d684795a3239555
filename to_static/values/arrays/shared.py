"""The caller's arrays that overlap, of which one is written. They come in as views of one vector that covers them."""

from __future__ import annotations

import math
import types
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from to_static.boundary import Outside
from to_static.boundary.guards import Guards
from to_static.ir import INT64, ArrayType, Value, ops
from to_static.values.arrays import views
from to_static.values.arrays.overlaps import address, bounds, overlaps_itself
from to_static.values.arrays.strided import Grid, packed_strides


class Span(NamedTuple):
    """A real vector, and where in it each array lies. An axis of size 1 has stride 1."""

    vector: np.ndarray
    offsets: list[int]
    strides: list[list[int]]


def span_of(*arrays: np.ndarray) -> Span | None:
    """None unless they are distinct, their bounds chain, and their elements coincide or are apart."""
    if len(set(map(id, arrays))) < len(arrays) or not all(array.size for array in arrays):
        return None
    (low, high), *others = sorted(map(bounds, arrays))
    for start, end in others:
        if start >= high:
            return None
        high = max(high, end)
    starts, itemsize = [address(array) - low for array in arrays], arrays[0].itemsize
    axes = [list(zip(array.shape, array.strides)) for array in arrays]
    unit = math.gcd(*starts, *(stride for each in axes for size, stride in each if size > 1)) or itemsize
    if unit < itemsize:
        return None
    shape = ((high - low - itemsize) // unit + 1,)
    interface = {"version": 3, "data": (low, False), "typestr": arrays[0].dtype.str, "shape": shape, "strides": (unit,)}
    # The holder becomes the vector's base, which keeps the memory alive.
    vector = np.asarray(types.SimpleNamespace(__array_interface__=interface, arrays=arrays))
    strides = [[stride // unit if size > 1 else 1 for size, stride in each] for each in axes]
    return Span(vector, [start // unit for start in starts], strides)


def place_of(array: np.ndarray) -> Hashable:
    """What a second trace knows an array by, since an attribute may give a new view each time."""
    return address(array), array.shape, array.strides, array.dtype


class SharedMemory:
    """The vector can be found only once the guards have fetched every member, so its own guards wait for `finish`."""

    def __init__(self, outside: Outside, reals: Sequence[np.ndarray], span: Span) -> None:
        self.outside, self.vector = outside, span.vector
        self.strides = dict(zip(map(place_of, reals), span.strides))
        self._span, self.source = outside.guards.fetch("None"), outside.guards.fetch("None")
        self.late_guards = Guards()
        self.members: list[tuple[str, np.ndarray, str]] = []

    def step_to(self, real: np.ndarray, source: str, path: str, own_axes: int) -> views.Step:
        """Adds a member."""
        outside, position = self.outside, len(self.members)
        self.members.append((source, real, path))
        given = outside.shaped_input(real, source, path, own_axes)
        shape = outside.trace.at_entry(lambda: ops.shape(given))
        offset = self._input(f"{self._span}.offsets[{position}]", path, [])
        if real.flags.c_contiguous and self.vector.flags.c_contiguous:
            outside.guards.require(f"{source}.flags.c_contiguous", f"{path} is in C order")
            self.late_guards.require(f"{self.source}.flags.c_contiguous", f"the memory around {path} has no gaps")
            strides = outside.trace.at_entry(lambda: packed_strides(shape))
        else:
            strides = [
                self._stride(stride, f"{self._span}.strides[{position}][{axis}]", f"{path}.strides[{axis}]")
                for axis, stride in enumerate(self.strides[place_of(real)])
            ]
        return views.Step(
            "strided", shape, Grid(offset, strides), barrier=self._barrier(real, source, path), source=source
        )

    def _input(self, feed: str, path: str, changing: list[str]) -> Value:
        return self.outside.add_input(ArrayType(INT64), f"array({feed}, 'int64')", path, changing)

    def _stride(self, stride: int, expression: str, path: str) -> ops.Index:
        if stride and self.outside.changes(path, stride):
            self.late_guards.require(f"{expression} != 0", f"{path} is not 0")
            return self._input(expression, path, [path])
        self.late_guards.require(f"{expression} == {stride}", f"{path} is the same")
        return stride

    def _barrier(self, real: np.ndarray, source: str, path: str) -> views.Barrier | None:
        guards = self.outside.guards
        guards.require(f"{source}.flags.writeable == {real.flags.writeable}", f"{path} is as writeable as it was")
        if not real.flags.writeable:
            return views.Barrier(path, is_read_only=True)
        is_folded, meaning = overlaps_itself(real), f"{path} overlaps itself no more and no less"
        guards.require(
            f"(not {source}.flags.forc and {guards.constant(overlaps_itself)}({source})) == {is_folded}", meaning
        )
        return views.Barrier(path, is_read_only=False) if is_folded else None

    def finish(self) -> None:
        guards, (sources, _, paths) = self.outside.guards, zip(*self.members)
        guards.assign(self._span, f"{guards.constant(span_of)}({', '.join(sources)})")
        guards.require(f"{self._span} is not None", f"{' and '.join(paths[:3])} lie in one stretch of memory")
        guards.assign(self.source, f"{self._span}.vector")
        guards.lines += self.late_guards.lines
