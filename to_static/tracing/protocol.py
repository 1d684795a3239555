"""The one protocol of staged values.

A `Family` says what a trace can do with the values of a class. A `Form` is what several such values have in common,
which decides what a join passes at run time. The tracer knows values only through these two.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

from to_static.ir import ArrayType, Value, ops
from to_static.tracing.journal import Slot, attribute_slot, fields_of
from to_static.tracing.markers import VARIES, Function
from to_static.tracing.runs import ElementMaker, Maker

if TYPE_CHECKING:
    from to_static.tracing.exports import Exporter
    from to_static.tracing.forms import Composite
    from to_static.tracing.heap import Heap, Record
    from to_static.tracing.packing import Packer, Unpacker

T = TypeVar("T")
# A known size, a symbol for one from outside the join, or None.
Size = int | Value | tuple[Value, int] | None
# True or False, or None where the paths differ.
Trait = bool | None
# A form that can build a value from parts, and one value's own.
Parts = tuple["Composite", list[object]]


def agreed(a: T, b: T) -> T | None:
    return a if a == b else None


@dataclass(frozen=True, eq=False)
class Form(Generic[T]):
    """`pack` turns a value into one IR value for each of the `leaves`, and `unpack` makes a stand-in of those."""

    # The value itself, if it is the same object on every path. Then nothing is passed.
    same: object = VARIES
    children: tuple[Form, ...] = ()
    sizes: tuple[Size, ...] = ()
    # Where the mutable objects of this form were made.
    sites: frozenset[Hashable] = frozenset()
    # Whether `unpack` makes an object that can change, and that may be an alias of others.
    is_mutable: ClassVar[bool] = False

    @property
    def details(self) -> tuple[object, ...]:
        """The fields that a subclass adds."""
        return tuple(vars(self).values())[4:]

    @property
    def key(self) -> tuple[object, ...]:
        """Values whose forms have one key can share their leaves."""
        return type(self), len(self.children), *self.details

    @property
    def takes_gradients(self) -> bool:
        return False

    @property
    def may_be_stale(self) -> bool:
        """Whether leaves that a list has stored must be `refreshed` when they are read."""
        return False

    def refreshed(self, leaves: list[Value]) -> list[Value]:
        return leaves

    def is_like(self, other: Form) -> bool:
        """Whether the two can be joined without a tag."""
        return self.key == other.key

    def join(self, other: Self, same: object) -> Form:
        """The least form that holds the values of this and a like one."""
        return replace(self, same=same)

    def own_leaves(self) -> list[ArrayType]:
        return []

    def leaves(self) -> list[ArrayType]:
        if self.same is not VARIES:
            return []
        return self.own_leaves() + [type for child in self.children for type in child.leaves()]

    def mutables(self) -> int:
        """How many mutable objects `unpack` makes."""
        return 0 if self.same is not VARIES else self.is_mutable + sum(child.mutables() for child in self.children)

    def can_be_passed(self) -> bool:
        return self.same is not VARIES or all(child.can_be_passed() for child in self.children)

    def sites_in_the_way(self) -> frozenset[Hashable]:
        """Of the objects that keep this from being passed, and would not if they were in pools."""
        return frozenset().union(*(child.sites_in_the_way() for child in self.children if self.same is VARIES))

    def pack(self, value: T, packer: Packer) -> None:
        raise NotImplementedError

    def unpack(self, unpacker: Unpacker) -> object:
        raise NotImplementedError

    def is_older(self, start: int, heap: Heap) -> bool:
        """Whether `same` is from before the region that began at `start`."""
        return (record := heap.find(self.same)) is not None and record.birth < start

    def without_references(self, made_since: int) -> Form:
        """Forget what it refers to, other than `same`, that was made since then."""
        return self

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        """Makes a real value from one row of a table of leaves. `columns` counts them off."""
        raise NotImplementedError

    def export_table(self, exporter: Exporter, columns: Sequence[Value], length: ops.Index) -> Maker:
        """Makes all the real values, of which `columns` has an IR list for each leaf."""
        count, data = exporter.value(ops.as_value(length)), [exporter.value(column) for column in columns]
        element = exporter.element(self, iter(range(len(data))))
        return lambda run: [element(run, [column(run)[k] for column in data]) for k in range(int(count(run)))]


@dataclass
class Indexed:
    """A sequence that a loop of the program can go through."""

    length: Callable[[], ops.Index]
    # Takes a position that is in range.
    item: Callable[[ops.Index], object]
    may_grow: bool = False
    prefers_unrolling: bool = False
    # Whether it is a `prange`.
    is_parallel: bool = False


class Family(Generic[T]):
    """By default a value is opaque: paths can share it only if it is the same one. None means "no such thing"."""

    # Whether the trace works on a copy of one that the caller gives.
    has_shadow = False
    # Whether the heap also counts its elements among its aliases.
    links_elements = False
    # Whether what a host call does to it can be followed.
    may_reach_host = True
    # Whether a loop over such values is about the objects themselves, which a staged loop would merge.
    keeps_identity = False

    def on_creation(self, value: T, record: Record) -> None:
        """Called when traced code has made one. A family that can hold it otherwise notes its site here."""

    def method(self, value: T, name: str) -> Function | None:
        """The function to trace for a built-in method that could not run on this value as it is."""
        return None

    def has_own_attribute(self, value: T, name: str) -> bool:
        """For a stand-in: whether the real object has an attribute that its class lacks."""
        return False

    def sites_inside(self, value: T) -> Iterable[Hashable]:
        """Of the objects of which one that `links_elements` may hold copies."""
        return ()

    def describe(self, value: T) -> Form | None:
        """For a value that is more than its `parts`."""
        return None

    def parts(self, value: T) -> Parts | None:
        return None

    def arguments(self, value: T) -> Iterable[object]:
        """Its parts, if it only groups the arguments of a call or the indices of a key."""
        return ()

    def guard(self, real: T, source: str, path: str) -> object | None:
        """The stand-in for a value of the caller's, which the guards find in `source` and the user knows as `path`."""
        return None

    def export(self, value: T, exporter: Exporter) -> Maker:
        """How a run makes the real value."""
        return exporter.by_parts(value)

    def memory(self, value: T) -> object:
        """The object that a write to the value changes."""
        return value

    def slots(self, value: T, field: str | None = None) -> list[Slot]:
        """All that can change in it. `field` is an attribute that it may not have yet."""
        return [attribute_slot(value, name) for name in dict.fromkeys([*fields_of(value), *filter(None, [field])])]

    def indexed(self, value: T) -> Indexed | None:
        return None

    def ir_value(self, value: T) -> Value:
        """Of a value that is numbers."""
        raise NotImplementedError

    def like(self, value: T, contents: Value) -> object:
        """A stand-in like this value that is numbers, with other contents."""
        raise NotImplementedError

    def takes_gradients(self, value: T) -> bool:
        return False


_families: dict[type, Family] = {object: Family()}
_named_families: dict[str, tuple[str, Family]] = {}
F = TypeVar("F", bound=Family)


def family(*classes: type) -> Callable[[type[F]], type[F]]:
    """Makes a class the family of these classes and their subclasses."""

    def register(cls: type[F]) -> type[F]:
        _families.update(dict.fromkeys(classes, cls()))
        return cls

    return register


def family_by_name(package: str, *names: str) -> Callable[[type[F]], type[F]]:
    """For exactly these classes of a package that we must not import."""

    def register(cls: type[F]) -> type[F]:
        _named_families.update(dict.fromkeys(names, (f"{package}.", cls())))
        return cls

    return register


def family_for(cls: type) -> Family:
    if (named := _named_families.get(cls.__name__)) is not None and str(cls.__module__).startswith(named[0]):
        return named[1]
    for base in cls.__mro__:
        if base in _families:
            break
    return _families[base]


def family_of(value: object) -> Family:
    return _families.get(type(value)) or family_for(type(value))


def ir_value_of(value: object) -> Value:
    return family_of(value).ir_value(value)


def parts_of(value: object) -> Parts | None:
    return family_of(value).parts(value)
