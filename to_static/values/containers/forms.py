"""The forms of the containers whose size is known, and of those that are built on others."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from to_static.ir import Value, ops
from to_static.tracing import Exporter, Form, Maker, Packer, current_trace
from to_static.tracing.forms import Composite
from to_static.tracing.runs import ElementMaker
from to_static.values.containers.contents import LOST, ORDERED_SETS, Backing, ContentsSlot, backing_of, library_class


@dataclass(frozen=True, eq=False, kw_only=True)
class TupleForm(Composite):
    cls: type[tuple[object, ...]]
    is_mutable = False

    def build(self, parts: list[object]) -> tuple[object, ...]:
        return tuple.__new__(self.cls, parts)

    def export_table(self, exporter: Exporter, columns: list[Value], length: ops.Index) -> Maker:  # type: ignore[override]
        if self.cls is not tuple or not columns or any(child.takes_gradients for child in self.children):
            return super().export_table(exporter, columns, length)
        rest = iter(columns)
        parts = [x.export_table(exporter, [next(rest) for _ in x.leaves()], length) for x in self.children]
        return lambda run: list(zip(*(part(run) for part in parts)))


@dataclass(frozen=True, eq=False, kw_only=True)
class DictForm(Composite):
    cls: type
    keys: tuple[object, ...]
    default_factory: object

    def build(self, parts: list[object]) -> dict[object, object]:
        result = self.cls() if self.default_factory is None else self.cls(self.default_factory)
        for key, part in zip(self.keys, parts):
            result[key] = part
        return result


class SliceForm(Composite):
    is_mutable = False

    def build(self, parts: list[object]) -> slice:
        return slice(*parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class BackedForm(Composite):
    """Of a dict, a set or a deque with a backing, whose parts are its children."""

    cls: type
    default_factory: object
    methods: int
    is_mutable, is_backed = False, True
    # Any backing with these methods.
    sample: Backing

    @property
    def details(self) -> tuple[object, ...]:
        return self.cls, self.default_factory, self.methods

    def is_like(self, other: Form) -> bool:
        """The run cannot choose between pools part by part."""
        pools = ([getattr(part, "pool", None) for part in form.children] for form in (self, other))
        return super().is_like(other) and next(pools) == next(pools)

    def _empty(self) -> Any:
        return self.cls() if self.default_factory is None else self.cls(self.default_factory)

    def build(self, parts: list[object]) -> object:
        return with_backing(self._empty(), replace(self.sample, parts=tuple(parts)))

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        self.before_export()
        return super().export_element(exporter, columns)

    def before_export(self) -> None:
        if issubclass(self.cls, set):
            current_trace().policy.share(ORDERED_SETS)

    def build_real(self, parts: list[object]) -> object:
        return self.sample.fill(self._empty(), *parts)

    def pack(self, value: object, packer: Packer) -> None:
        for child, part in zip(self.children, backing_of(value).parts):  # type: ignore[union-attr]
            packer.pack(child, part)


def with_backing(container: Any, backing: Backing) -> Any:
    if isinstance(container, collections.deque):
        container.append(backing)
    else:
        ContentsSlot(container).set({LOST: backing} if isinstance(container, dict) else {LOST, backing})
    return container


@dataclass(frozen=True, eq=False, kw_only=True)
class SubclassForm(Composite):
    """Of an instance of the user's subclass of a container. Its parts are a plain container, and then its fields."""

    cls: Any
    names: tuple[str, ...]
    # Of a dict. Two that differ in these are a choice of two instances.
    keys: tuple[object, ...] = ()

    def build(self, parts: list[object]) -> object:
        result, contents = library_class(self.cls).__new__(self.cls), parts[0]
        ContentsSlot(result).set(contents)
        if isinstance(contents, collections.defaultdict):
            object.__setattr__(result, "default_factory", contents.default_factory)
        for name, part in zip(self.names, parts[1:]):
            object.__setattr__(result, name, part)
        return result
