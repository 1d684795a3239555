"""The forms of the containers whose size is known."""

from dataclasses import dataclass

from to_static.tracing.forms import Composite


@dataclass(frozen=True, eq=False, kw_only=True)
class TupleForm(Composite):
    cls: type[tuple[object, ...]]
    is_mutable = False

    def build(self, parts: list[object]) -> tuple[object, ...]:
        return tuple.__new__(self.cls, parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class DictForm(Composite):
    cls: type
    keys: tuple[object, ...]
    default_factory: object

    def build(self, parts: list[object]) -> dict[object, object]:
        result = self.cls() if self.default_factory is None else self.cls(self.default_factory)
        result.update(dict(zip(self.keys, parts)))
        return result


class SliceForm(Composite):
    is_mutable = False

    def build(self, parts: list[object]) -> slice:
        return slice(*parts)
