"""Arrays that the run holds, so that one in a list of run-time length can be changed in place through any name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from to_static.ir import ArrayType, Value, ops
from to_static.tracing import Exporter, Form, Run, Unpacker, current_trace, forms
from to_static.values.arrays.staged import Buffer, StagedArray
from to_static.values.containers import lists, storage
from to_static.values.containers.items import empty
from to_static.values.containers.pools import Pool, Row, RowForm


class ArrayPool(Pool):
    """Its own record stands among the aliases of whatever may be a part of one of its arrays."""

    def __init__(self, is_numpys: bool) -> None:
        super().__init__()
        self.is_numpys = is_numpys
        trace = current_trace()
        self.arrays = storage.lasting(lambda: empty(forms.ABSENT_FORM))
        self.record = trace.at_entry(lambda: trace.heap.record(self))
        self.record.row = self

    def contents(self) -> Form:
        return storage.own(self.arrays).element

    def add(self, buffer: Buffer) -> None:
        index = lists.length(self.arrays)
        lists.append(self.arrays, buffer.value)
        self._refer(index, buffer)

    def _refer(self, index: ops.Index, buffer: Buffer) -> None:
        buffer.record.row, buffer.is_whole, buffer.is_numpys = ArrayRow(self, index), False, self.is_numpys
        current_trace().heap.link(buffer.record, [self.record])

    def reference(self, index: ops.Index) -> StagedArray:
        self._refer(index, buffer := Buffer(ArrayRow(self, index).read()))
        array = StagedArray(buffer)
        current_trace().heap.born(array).row = buffer.record.row
        return array

    def export(self, exporter: Exporter) -> Callable[[Run, int, dict[int, object]], None]:
        column, placement = exporter.value(storage.own(self.arrays).columns[0]), exporter.placement
        return lambda run, index, made: made.update({index: placement.array(column(run)[index], self.is_numpys)})


class ArrayRow(Row):
    __slots__ = ()
    pool: ArrayPool

    def read(self) -> Value:
        value = lists.at(self.pool.arrays, self.index)
        assert isinstance(value, Value)
        return value

    def write(self, value: Value) -> None:
        heap = current_trace().heap
        for alias in heap.note_write(self.pool.record):
            if alias.row is None:
                heap.invalidate(alias)
        lists.set_at(self.pool.arrays, self.index, value)


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledArrayForm(RowForm):
    is_ordered: bool

    def unpack(self, unpacker: Unpacker) -> object:
        array = super().unpack(unpacker)
        assert isinstance(array, StagedArray)
        array.buffer.ordered = self.is_ordered
        return array


def pooled_form(array: StagedArray) -> Form | None:
    if array.steps or not isinstance(row := array.buffer.record.row, ArrayRow):
        return None
    current_trace().heap.born(array, array.birth).row = row
    return PooledArrayForm(array, pool=row.pool, is_ordered=array.buffer.ordered)


class ArrayPools(dict[tuple[ArrayType, bool], ArrayPool]):
    """The pools of a trace, by the type of their arrays and whether those are NumPy's."""

    def __missing__(self, key: tuple[ArrayType, bool]) -> ArrayPool:
        return self.setdefault(key, ArrayPool(key[1]))
