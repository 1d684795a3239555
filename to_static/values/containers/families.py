"""The families of tuples, slices, lists, dicts and sets."""

import collections
from collections.abc import Iterable, Sequence
from typing import TypeVar

from to_static.boundary import current_trace
from to_static.ir import ConversionError
from to_static.tracing import DeadForm, Exporter, Family, Form, Indexed, Maker, Parts, Slot, family, family_of
from to_static.tracing.markers import Dead
from to_static.values.containers import lists
from to_static.values.containers.contents import LOST, ContentsSlot, require_tracked
from to_static.values.containers.forms import DictForm, SliceForm, TupleForm
from to_static.values.containers.given import Container, bring_container, bring_elements
from to_static.values.containers.items import ItemsForm, ListForm, items_of

# A list this short is unrolled, which keeps each element's own shape and identity.
UNROLLED_LIST_LENGTH = 32


def _indexed(sequence: Sequence[object], may_grow: bool) -> Indexed:
    require_tracked(sequence)
    is_short = items_of(sequence) is None and (len(sequence) <= UNROLLED_LIST_LENGTH or _names_objects(sequence[0]))
    return Indexed(lambda: lists.length(sequence), lambda k: lists.at(sequence, k), may_grow, is_short)


def _names_objects(item: object) -> bool:
    return family_of(item).keeps_identity or (isinstance(item, tuple) and any(map(_names_objects, item)))


@family(tuple)
class Tuples(Family[tuple[object, ...]]):
    def parts(self, value: tuple[object, ...]) -> Parts:
        return TupleForm(cls=type(value)), list(value)

    def arguments(self, value: tuple[object, ...]) -> Iterable[object]:
        return value if type(value) is tuple else ()

    def indexed(self, value: tuple[object, ...]) -> Indexed:
        return _indexed(value, may_grow=False)

    def guard(self, real: tuple[object, ...], source: str, path: str) -> object:
        if type(real).__iter__ is not tuple.__iter__ or type(real).__len__ is not tuple.__len__:
            cause = f"`{path}` is a tuple with its own way to loop, which cannot be followed"
            raise ConversionError(cause, "Convert it to the plain type before the call.")
        made = tuple.__new__(type(real), bring_elements(real, source, path))
        if hasattr(real, "__dict__"):
            vars(made).update(current_trace().outside.bring(vars(real), f"{source}.__dict__", path))
        return made


@family(slice)
class Slices(Family[slice]):
    def arguments(self, value: slice) -> Iterable[object]:
        return value.start, value.stop, value.step

    def parts(self, value: slice) -> Parts:
        return SliceForm(), list(self.arguments(value))

    def guard(self, real: slice, source: str, path: str) -> slice:
        return slice(*current_trace().outside.bring_fields(real, source, path, "start", "stop", "step"))


C = TypeVar("C", bound=Container)


class Containers(Family[C]):
    has_shadow = True
    # Of these exact classes, a shadow behaves as the real one does.
    followed: set[type] = {list, set, dict, collections.OrderedDict, collections.defaultdict, collections.Counter}

    def slots(self, value: C, field: str | None = None) -> list[Slot]:
        return [ContentsSlot(value)]

    def guard(self, real: C, source: str, path: str) -> Container:
        if type(real) not in self.followed:
            cause = f"`{path}` is a `{type(real).__name__}`, and a subclass of list, dict or set cannot be followed"
            raise ConversionError(cause, "Convert it to the plain type before the call.")
        return bring_container(real, source, path)

    def export(self, value: C, exporter: Exporter) -> Maker:
        require_tracked(value)
        if (items := items_of(value)) is not None:
            return items.element.export_table(exporter, items.columns, items.length)
        return exporter.by_parts(value)


@family(list)
class Lists(Containers[list[object]]):
    links_elements = True

    def describe(self, value: list[object]) -> Form | None:
        if (items := items_of(value)) is not None:
            return ItemsForm(value, (items.element,), (items.length if isinstance(items.length, int) else None,))
        return DeadForm(value, cause=value[0]) if len(value) == 1 and isinstance(value[0], Dead) else None

    def parts(self, value: list[object]) -> Parts:
        return ListForm(), list(value)

    def arguments(self, value: list[object]) -> Iterable[object]:
        return value if type(value) is list else ()

    def indexed(self, value: list[object]) -> Indexed:
        return _indexed(value, may_grow=True)


@family(dict)
class Dicts(Containers[dict[object, object]]):
    def describe(self, value: dict[object, object]) -> Form | None:
        return DeadForm(value, cause=cause) if isinstance(cause := dict.get(value, LOST), Dead) else None

    def parts(self, value: dict[object, object]) -> Parts:
        factory = getattr(value, "default_factory", None)
        return DictForm(cls=type(value), keys=tuple(value), default_factory=factory), list(value.values())


@family(set)
class Sets(Containers[set[object]]):
    def export(self, value: set[object], exporter: Exporter) -> Maker:
        require_tracked(value)
        members = frozenset(value)
        return lambda run: set(members)
