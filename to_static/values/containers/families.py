"""The families of tuples, slices, lists, dicts, sets and deques."""

import collections
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from to_static.boundary import current_trace
from to_static.ir import ConversionError
from to_static.tracing import (
    DeadForm,
    Exporter,
    Family,
    Form,
    Function,
    Indexed,
    Maker,
    Parts,
    Record,
    Slot,
    family,
    family_of,
    forms,
    is_users_class,
)
from to_static.tracing.control.loops import UNROLLED_TRIPS
from to_static.tracing.journal import attribute_slot, fields_of
from to_static.tracing.markers import VARIES, Dead
from to_static.values.containers import lists
from to_static.values.containers.contents import LOST, ContentsSlot, backing_of, library_class, require_tracked
from to_static.values.containers.forms import BackedForm, DictForm, SliceForm, SubclassForm, TupleForm
from to_static.values.containers.given import Container, bring_container, bring_elements
from to_static.values.containers.items import Items, ItemsForm, ListForm, items_of, only_item, up_to_date
from to_static.values.containers.pools import Row, row_of

# A list this short is unrolled, which keeps each element's own shape and identity.
UNROLLED_LIST_LENGTH = 32
# The trace and the libraries look into a container without asking its class.
_WAYS_OF_LOOKING = "__iter__", "__len__", "keys", "items", "values"


def _indexed(sequence: Sequence[object], may_grow: bool) -> Indexed:
    require_tracked(sequence)
    first = next(iter(sequence), None)
    is_short = items_of(sequence) is None and (len(sequence) <= UNROLLED_LIST_LENGTH or _names_objects(first))
    if is_short and len(sequence) > UNROLLED_TRIPS and len(set(map(type, sequence))) == 1:
        is_short = row_of(first) is None and not lists.is_record_like(forms.describe(first))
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


def require_followed(cls: type) -> None:
    """For a class that extends a container."""
    base = library_class(cls)
    if base not in Containers.followed:
        cause = f"`{cls.__name__}` is a library's own subclass of list, dict or set, which cannot be followed"
        raise ConversionError(cause, "Convert it to the plain type before the call.")
    for name in _WAYS_OF_LOOKING:
        if getattr(cls, name, None) is not getattr(base, name, None) and hasattr(base, name):
            cause = f"`{cls.__name__}` extends `{base.__name__}` and has its own `{name}`, which cannot be followed"
            raise ConversionError(cause, f"Hold a plain `{base.__name__}` as a field instead.")


def _own_fields(container: object) -> dict[str, object]:
    return {name: x for name, x in fields_of(container).items() if name != "default_factory"}


class Backed(Family[C]):
    """What may have a backing."""

    def method(self, value: C, name: str) -> Function | None:
        return backing.methods.get(name) if (backing := backing_of(value)) is not None else None

    def backed_form(self, value: C) -> BackedForm | None:
        if (backing := backing_of(value)) is None:
            return None
        factory, sample = getattr(value, "default_factory", None), replace(backing, parts=())
        return BackedForm(cls=type(value), default_factory=factory, methods=id(backing.methods), sample=sample)

    def describe(self, value: C) -> Form | None:
        if (form := self.backed_form(value)) is None or (backing := backing_of(value)) is None:
            return None
        return replace(form, same=value, children=tuple(map(forms.describe, backing.parts)))

    def export(self, value: C, exporter: Exporter) -> Maker:
        if (form := self.backed_form(value)) is None or (backing := backing_of(value)) is None:
            return exporter.by_parts(value)
        if not backing.parts:
            raise backing.error()
        form.before_export()
        parts = list(map(exporter.export, backing.parts))
        return lambda run: form.build_real([part(run) for part in parts])


@family(collections.deque)
class Deques(Backed[Any]):
    def guard(self, real: object, source: str, path: str) -> None:
        return None


class Containers(Backed[C]):
    """An instance of the user's subclass is a plain container with fields."""

    has_shadow = True
    # Of these exact classes, a shadow behaves as the real one does.
    followed: set[type] = {list, set, dict, collections.OrderedDict, collections.defaultdict, collections.Counter}

    def on_creation(self, value: C, record: Record) -> None:
        trace = current_trace()
        record.sites = frozenset([site := trace.site(library_class(type(value)))])
        if site in trace.policy.shared and backing_of(value) is None:
            trace.operators.hold(value)

    def slots(self, value: C, field: str | None = None) -> list[Slot]:
        return [ContentsSlot(value), *([attribute_slot(value, field)] if field and is_users_class(type(value)) else [])]

    def guard(self, real: C, source: str, path: str) -> Container:
        require_followed(type(real))
        return bring_container(real, source, path)

    def describe(self, value: C) -> Form | None:
        return None if is_users_class(type(value)) and row_of(value) is None else self.describe_plain(value)

    def describe_plain(self, value: C) -> Form | None:
        return super().describe(value)

    def parts(self, value: C) -> Parts | None:
        if not is_users_class(type(value)):
            return None if backing_of(value) else self.plain_parts(value)
        plain, fields = library_class(type(value))(), _own_fields(value)
        ContentsSlot(plain).set(ContentsSlot(value).get())
        if isinstance(value, collections.defaultdict):
            plain.default_factory = value.default_factory
        keys = tuple(plain) if isinstance(plain, dict) else ()
        return SubclassForm(cls=type(value), names=tuple(fields), keys=keys), [plain, *fields.values()]

    def plain_parts(self, value: C) -> Parts | None:
        return None

    def export(self, value: C, exporter: Exporter) -> Maker:
        if is_users_class(type(value)):
            return exporter.by_parts(value)
        if backing_of(value) is not None:
            return super().export(value, exporter)
        require_tracked(value)
        return self.export_plain(value, exporter)

    def export_plain(self, value: C, exporter: Exporter) -> Maker:
        return exporter.by_parts(value)


def _sites_in(form: Form) -> Iterator[Hashable]:
    yield from form.sites
    for child in form.children:
        yield from _sites_in(child)


@family(list)
class Lists(Containers[list[object]]):
    links_elements = True

    def on_creation(self, value: list[object], record: Record) -> None:
        if type(value) is list:
            lists.note_site(value, current_trace().site(list))

    def sites_inside(self, value: list[object]) -> Iterable[Hashable]:
        return _sites_in(only.element) if isinstance(only := only_item(value), Items) else ()

    def describe_plain(self, value: list[object]) -> Form | None:
        if isinstance(only := only_item(value), Row):
            return only.form(value)
        if (items := items_of(value)) is not None:
            length = items.length if isinstance(items.length, int) else None
            return ItemsForm(value, (up_to_date(items.element),), (length,), has_start=items.start != 0)
        return DeadForm(value, cause=only) if isinstance(only, Dead) else None

    def plain_parts(self, value: list[object]) -> Parts:
        return ListForm(), list(value)

    def export_plain(self, value: list[object], exporter: Exporter) -> Maker:
        if isinstance(only := only_item(value), Row):
            return only.export(exporter)
        if (items := items_of(value)) is None:
            return exporter.by_parts(value)
        if items.element.same is not VARIES and items.length == 0:
            return lambda run: []
        return items.element.export_table(exporter, items.from_zero().columns, items.length)

    def arguments(self, value: list[object]) -> Iterable[object]:
        return value if type(value) is list else ()

    def indexed(self, value: list[object]) -> Indexed:
        return _indexed(value, may_grow=True)


@family(dict)
class Dicts(Containers[dict[object, object]]):
    def describe_plain(self, value: dict[object, object]) -> Form | None:
        if backing_of(value) is None and isinstance(cause := dict.get(value, LOST), Dead):
            return DeadForm(value, cause=cause)
        return super().describe_plain(value)

    def plain_parts(self, value: dict[object, object]) -> Parts:
        factory = getattr(value, "default_factory", None)
        return DictForm(cls=type(value), keys=tuple(value), default_factory=factory), list(value.values())


@family(set)
class Sets(Containers[set[object]]):
    def describe_plain(self, value: set[object]) -> Form | None:
        if backing_of(value) is not None:
            return super().describe_plain(value)
        return SetForm(value, sites=current_trace().heap.sites_of(value))

    def export_plain(self, value: set[object], exporter: Exporter) -> Maker:
        members = list(value)
        if list(set(members)) == members:
            return lambda run: set(members)
        kept = value.copy()
        return lambda run: kept.copy()


class SetForm(forms.OpaqueForm):
    """Of a set whose members are known. Each run, or trip, that makes one needs its own."""

    def is_older(self, start: int, heap: Any) -> bool:
        if (record := heap.find(self.same)) is not None and record.birth >= start and current_trace().open_loops:
            heap.share(self.sites)
        return True
