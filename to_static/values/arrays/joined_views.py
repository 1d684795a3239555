"""What several paths' views of one buffer have in common, so that the result of their join is still a view."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from to_static.ir import Value, ops
from to_static.tracing import in_scope
from to_static.tracing.markers import VARIES
from to_static.values.arrays.staged import Buffer, StagedArray
from to_static.values.arrays.views import Step


@dataclass(frozen=True)
class View:
    """`numbers` has each step's shape and key or axes, with VARIES for an index that is passed."""

    buffer: Buffer
    kinds: tuple[str, ...]
    numbers: tuple[Any, ...]

    @staticmethod
    def of(array: StagedArray) -> View | None:
        kinds = tuple(step.kind for step in array.steps)
        if (
            not kinds
            or not set(kinds) <= {"index", "transpose", "reshape", "strided", "held"}
            or array.steps[0].barrier
        ):
            return None
        return View(array.buffer, kinds, _nested([(step.shape, step.detail) for step in array.steps]))

    def joined(self, other: View | None) -> View | None:
        def common(a: object, b: object) -> Any:
            if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
                return tuple(map(common, a, b))
            if any(isinstance(x, tuple | None) for x in (a, b)) and a is not b:
                raise ValueError
            return a if a == b else VARIES

        if other is None or (self.buffer, self.kinds) != (other.buffer, other.kinds):
            return None
        if any(kind == "transpose" and a[1] != b[1] for kind, a, b in zip(self.kinds, self.numbers, other.numbers)):
            return None
        try:
            return replace(self, numbers=common(self.numbers, other.numbers))
        except ValueError:
            return None

    def outliving(self, start: int) -> View | None:
        if self.buffer.record.birth >= start:
            return None
        return replace(self, numbers=_nested(self.numbers, lambda x: x if in_scope(x) else VARIES))

    def passed(self, array: StagedArray | None = None) -> list[ops.Index]:
        """The indices that vary, as this array has them."""
        own = self if array is None else View.of(array)
        assert own is not None
        return [index for place, index in zip(_flat(self.numbers), _flat(own.numbers)) if place is VARIES]

    def filled(self, indices: Iterator[Value]) -> StagedArray:
        numbers = _nested(self.numbers, lambda x: next(indices) if x is VARIES else x)
        steps = (Step(kind, list(shape), key and list(key)) for kind, (shape, key) in zip(self.kinds, numbers))
        return StagedArray(self.buffer, tuple(steps))


def _nested(item: object, change: Callable[[object], Any] = ops.settled) -> Any:
    return tuple(_nested(part, change) for part in item) if isinstance(item, list | tuple) else change(item)


def _flat(item: object) -> list[Any]:
    return [leaf for part in item for leaf in _flat(part)] if isinstance(item, tuple) else [item]
