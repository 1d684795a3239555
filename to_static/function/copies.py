"""What a differentiated function changes in its copies of containers and Tensors reaches the originals."""

import itertools
import operator
from typing import Any, NamedTuple

from to_static.autograd import tape
from to_static.boundary import current_trace, traced
from to_static.function import trees
from to_static.ir import Value
from to_static.python_api.language import attributes
from to_static.tensor import Tensor, ir_value
from to_static.tracing.journal import fields_of
from to_static.tracing.markers import UNBOUND, Choice
from to_static.values import items_of


class _Copy(NamedTuple):
    original: Any
    own: Any
    # What it held at first.
    contents: Any


def _contents(item: Any) -> Value | list[object] | dict[Any, object]:
    if isinstance(item, Tensor):
        return ir_value(item)
    return list(item) if isinstance(item, list) else dict(item) if isinstance(item, dict) else fields_of(item)


class Copies:
    def __init__(self) -> None:
        self._copies: list[_Copy] = []
        self._originals: dict[int, tuple[object, object]] = {}

    def note(self, original: object, own: object) -> None:
        self._originals[id(own)] = original, own
        found = None if isinstance(own, Choice) or trees.is_whole(own) else trees.branches(own)
        if isinstance(own, Tensor) or (found is not None and not isinstance(own, tuple)):
            self._copies.append(_Copy(original, own, _contents(own)))
        if found is not None and (theirs := trees.branches(original)) is not None:
            for pair in zip(theirs[0].values(), found[0].values()):
                self.note(*pair)

    def _changed(self) -> list[_Copy]:
        heap = current_trace().heap
        return [
            copy
            for copy in self._copies
            if (
                ir_value(copy.own) is not copy.contents
                if isinstance(copy.own, Tensor)
                else heap.record(copy.own).written
            )
        ]

    def have_changed(self) -> bool:
        return bool(self._changed())

    def _outer(self, item: object) -> object:
        return self._originals.get(id(item), (item,))[0]

    def write_back(self) -> None:
        for original, own, before in self._changed():
            if isinstance(own, Tensor):
                with tape.GradMode(tape.mode.enabled and (original.stop_gradient or not original.is_leaf)):
                    traced(operator.setitem, original, ..., own.detach() if original.stop_gradient else own)
            elif isinstance(own, list) and items_of(own) is not None:
                traced(operator.setitem, original, slice(None), own)
            elif isinstance(own, list):
                kept = sum(itertools.takewhile(bool, map(operator.is_, own, before)))
                traced(
                    operator.setitem,
                    original,
                    slice(kept, None),
                    current_trace().heap.new(list(map(self._outer, own[kept:]))),
                )
            else:
                self._write_entries(original, _contents(own), before)  # type: ignore[arg-type]

    def _write_entries(self, original: object, now: dict[Any, object], before: dict[Any, object]) -> None:
        for key in {**before, **now}:
            if (item := now.get(key, UNBOUND)) is before.get(key, UNBOUND):
                continue
            if not isinstance(original, dict):
                attributes.put(original, key, self._outer(item))
            elif item is UNBOUND:
                traced(operator.delitem, original, key)
            else:
                traced(operator.setitem, original, key, self._outer(item))
