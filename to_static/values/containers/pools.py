"""Objects that the run holds. Those from one site are the rows of a pool, and a reference to one is its number."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from to_static.ir import INT64, ArrayType, ops
from to_static.tracing import Exporter, Form, Maker, Packer, Run, Staged, Unpacker, current_trace, forms
from to_static.tracing.markers import VARIES
from to_static.tracing.runs import ElementMaker

# Gives the real object of a row.
RowMaker = Callable[[Run, int], object]


class Row(Staged):
    __slots__ = ("pool", "index")

    def __init__(self, pool: Pool, index: ops.Index) -> None:
        self.pool, self.index = pool, index

    def form(self, value: object) -> RowForm:
        return RowForm(value, pool=self.pool)

    def export(self, exporter: Exporter) -> Maker:
        index, make = exporter.value(self.index), self.pool.exported(exporter)
        return lambda run: make(run, int(index(run)))

    def is_same(self, other: Row | None) -> ops.Condition:
        return other is not None and self.pool is other.pool and ops.same(self.index, other.index)


class Pool:
    """Rows are never given back, so a pool grows until the call ends."""

    def __init__(self) -> None:
        self._exports: dict[Exporter, RowMaker] = {}
        self.before_export: Callable[[], None] = lambda: None

    def contents(self) -> Form:
        """The form of a row's elements, if NumPy reads it as a sequence."""
        return forms.ABSENT_FORM

    def reference(self, index: ops.Index) -> object:
        """A new stand-in for a row."""
        raise NotImplementedError

    def export(self, exporter: Exporter) -> Callable[[Run, int, dict[int, object]], None]:
        """A function that makes a row's real object, and enters it in the dict before it makes what that holds."""
        raise NotImplementedError

    def exported(self, exporter: Exporter) -> RowMaker:
        def make(run: Run, index: int) -> object:
            made = run.made.setdefault(id(enter), {})
            assert isinstance(made, dict)
            if index not in made:
                enter[0](run, index, made)
            return made[index]

        self.before_export()
        if exporter not in self._exports:
            # Rows may refer to rows of their own pool.
            self._exports[exporter] = make
            enter = [self.export(exporter)]
        return self._exports[exporter]


@dataclass(frozen=True, eq=False, kw_only=True)
class RowForm(Form):
    pool: Pool

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(INT64)]

    def pack(self, value: object, packer: Packer) -> None:
        row = row_of(value)
        assert row is not None
        packer.values.append(ops.as_value(row.index))

    def unpack(self, unpacker: Unpacker) -> object:
        return self.pool.reference(ops.settled(next(unpacker.values)))

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        column, make = next(columns), self.pool.exported(exporter)
        return lambda run, leaves: make(run, int(leaves[column]))


def row_of(value: object) -> Row | None:
    record = current_trace().heap.find(value)
    return record.row if record is not None and isinstance(record.row, Row) else None


def holds_rows(value: object) -> bool:
    """Whether some part of this can change while the stand-in stays as it is."""

    def is_found(form: Form) -> bool:
        return isinstance(form, RowForm) or getattr(form, "is_backed", False) or any(map(is_found, form.children))

    return value is not VARIES and current_trace().is_ambitious and is_found(forms.describe(value))
