"""Elements of a vector that lie at an offset and a stride for each axis, read and written."""

from collections.abc import Sequence
from typing import NamedTuple

from to_static.ir import Constant, Value, ops


class Grid(NamedTuple):
    """Offset and strides count elements. A stride that only the run knows is never 0."""

    offset: ops.Index
    strides: Sequence[ops.Index]

    def indexed(self, key: Sequence[ops.Entry]) -> "Grid":
        offset, strides = self.offset, []
        for entry, stride in zip(key, self.strides, strict=True):
            if entry is None:
                strides.append(stride)
            elif isinstance(entry, tuple):
                offset = offset + entry[0] * stride
                strides.append(ops.settled(entry[2] * stride) if stride != 0 else 0)
            else:
                offset = offset + entry * stride
        return Grid(ops.settled(offset), strides)

    def is_packed(self, shape: Sequence[ops.Index]) -> bool:
        """Whether it is surely in C order, without gaps."""
        steps = zip(shape, self.strides, packed_strides(shape))
        return all(size == 1 or stride is packed or stride == packed for size, stride, packed in steps)

    def _as_one_entry(self, shape: Sequence[ops.Index]) -> ops.Entry:
        """An index or a slice for all its elements in C order, or None."""
        if not shape:
            return self.offset
        if len(shape) == 1 and self.strides[0] != 0:
            return self.offset, shape[0], self.strides[0]
        return (self.offset, ops.product(shape), 1) if self.is_packed(shape) else None

    def _positions(self, shape: Sequence[ops.Index]) -> Value:
        along = (ops.positions(shape, axis) * stride for axis, stride in enumerate(self.strides))
        return sum(along, Constant(0)) + self.offset

    def read(self, vector: Value, shape: Sequence[ops.Index]) -> Value:
        if (entry := self._as_one_entry(shape)) is not None:
            return ops.reshape(ops.read(vector, [entry]), shape)
        return ops.reshape(ops.gather(vector, [self._positions(shape)]), shape)

    def written(self, vector: Value, shape: Sequence[ops.Index], value: Value) -> tuple[Sequence[ops.Entry], Value]:
        """A key into the vector that covers the grid, and the new contents there."""
        if (entry := self._as_one_entry(shape)) is not None:
            return [entry], ops.reshape(value, entry[1:2]) if isinstance(entry, tuple) else value
        reaches = [(size - 1) * stride for size, stride in zip(shape, self.strides)]
        below, above = (sum(pick(reach, 0) for reach in reaches) for pick in (ops.smaller, ops.larger))
        has_elements = ops.product(shape) > 0
        start, length = ops.choose(has_elements, self.offset + below, 0), ops.choose(has_elements, above - below + 1, 0)
        key = [(start, length, 1)]
        return key, ops.scatter(ops.read(vector, key), [self._positions(shape) - start], value)


def packed_strides(shape: Sequence[ops.Index]) -> list[ops.Index]:
    return [ops.product(shape[axis + 1 :]) for axis in range(len(shape))]
