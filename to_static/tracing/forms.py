"""Describes values as forms, and joins forms. The forms here are those that any family may need."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from to_static.ir import INT64, ArrayType, Constant, ListType, Value, ops
from to_static.tracing.exports import Exporter
from to_static.tracing.heap import Heap
from to_static.tracing.markers import ABSENT, VARIES, Choice, Dead, Staged, choice
from to_static.tracing.protocol import Family, Form, Size, T, agreed, family, family_of, parts_of
from to_static.tracing.runs import ElementMaker, Maker
from to_static.tracing.trace import current_trace, in_scope

if TYPE_CHECKING:
    from to_static.tracing.packing import Packer, Unpacker

MAX_OPTIONS = 64
_BY_VALUE = (str, bytes, int, type(None), range, frozenset, np.dtype)
UNSETTLED = Dead(
    "this value keeps changing its kind from one path or trip to the next",
    "Keep it one kind of thing: a number, an array of one rank, or a container of those.",
)

ABSENT_FORM: Form = Form(ABSENT)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeadForm(Form):
    """`same` is the cause itself, or a value whose contents were lost for it."""

    cause: Dead


def dead(cause: Dead) -> Form:
    return DeadForm(cause, cause=cause)


class OpaqueForm(Form):
    @property
    def key(self) -> tuple[object, ...]:
        return OpaqueForm, type(self.same), self.same if isinstance(self.same, _BY_VALUE) else id(self.same)

    def join(self, other: Form, same: object) -> Form:
        return self

    def is_older(self, start: int, heap: Heap) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericForm(Form[T]):
    """Numbers of one dtype and rank, which are its first leaf."""

    dtype: np.dtype

    @property
    def key(self) -> tuple[object, ...]:
        return type(self), self.dtype, len(self.sizes)

    def join(self, other: Self, same: object) -> Self:
        """Each field of a subclass is a trait, unless it says otherwise."""
        traits: dict[str, Any] = dict(zip(list(vars(self))[4:], map(agreed, self.details, other.details)))
        return type(self)(same, (), tuple(map(agreed, self.sizes, other.sizes)), **traits)

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(self.dtype, tuple(size if isinstance(size, int) else None for size in self.sizes))]

    def shaped(self, value: Value) -> Value:
        """The leaf, with the sizes that all paths agree on."""
        sizes = (ops.dim(*size) if isinstance(size, tuple) else size for size in self.sizes)
        return ops.reshape(value, [own if size is None else size for size, own in zip(sizes, ops.shape(value))])


class ValueForm(NumericForm[Value]):
    """An IR value itself: what a slot of a mutable stand-in holds."""

    def pack(self, value: Value, packer: Packer) -> None:
        packer.values.append(value)

    def unpack(self, unpacker: Unpacker) -> Value:
        return self.shaped(next(unpacker.values))

    def is_older(self, start: int, heap: Heap) -> bool:
        return in_scope(self.same)


@dataclass(frozen=True, eq=False, kw_only=True)
class IRListForm(Form[Value]):
    type: ArrayType

    def own_leaves(self) -> list[ArrayType]:
        return [self.type]

    def pack(self, value: Value, packer: Packer) -> None:
        packer.values.append(value)

    def unpack(self, unpacker: Unpacker) -> Value:
        return next(unpacker.values)

    def is_older(self, start: int, heap: Heap) -> bool:
        return in_scope(self.same)


@family(Value)
class Values(Family[Value]):
    def describe(self, value: Value) -> Form:
        if isinstance(value.type, ListType):
            return IRListForm(value, type=value.type)
        return ValueForm(value, sizes=value.sizes, dtype=value.dtype)

    def ir_value(self, value: Value) -> Value:
        return value

    def export(self, value: Value, exporter: Exporter) -> Maker:
        return exporter.data(value)


class Composite(Form):
    """A fixed number of parts, which are its children. Subclasses are dataclasses of what else `build` needs."""

    is_mutable = True

    def build(self, parts: list[object]) -> object:
        raise NotImplementedError

    def build_real(self, parts: list[object]) -> object:
        """As a run does, from real parts."""
        return self.build(parts)

    def join(self, other: Form, same: object) -> Form:
        return replace(self, same=same, children=tuple(map(join, self.children, other.children)))

    def pack(self, value: object, packer: Packer) -> None:
        parts = parts_of(value)
        assert parts is not None
        if self.is_mutable:
            packer.add_source(value)
        for child, part in zip(self.children, parts[1], strict=True):
            packer.pack(child, part)

    def unpack(self, unpacker: Unpacker) -> object:
        position = len(unpacker.made)
        result = self.build([unpacker.unpack(child) for child in self.children])
        if self.is_mutable:
            unpacker.made.insert(position, current_trace().heap.born(result))
        return result

    def is_older(self, start: int, heap: Heap) -> bool:
        if self.is_mutable:
            return super().is_older(start, heap)
        return all(child.same is not VARIES and _is_older(child, start) for child in self.children)

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        children = [exporter.element(child, columns) for child in self.children]
        return lambda run, leaves: self.build_real([child(run, leaves) for child in children])


class ChoiceForm(Form):
    """A tag, and a child for each option."""

    def is_like(self, other: Form) -> bool:
        return False

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(INT64)]

    def pack(self, value: object, packer: Packer) -> None:
        given = value if isinstance(value, Choice) else Choice(Constant(0), {0: value})
        targets = {tag: option_index(self.children, describe(option)) for tag, option in given.options.items()}
        renumbered: ops.Index = given.tag
        if given is not value or any(tag != target for tag, target in targets.items()):
            renumbered = next(iter(targets.values()))
            for tag, target in list(targets.items())[1:]:
                renumbered = ops.choose(ops.same(given.tag, tag), target, renumbered)
        packer.values.append(ops.as_value(renumbered))
        for position, child in enumerate(self.children):
            mine = {tag: option for tag, option in given.options.items() if targets[tag] == position}
            packer.pack(child, Choice(given.tag, mine) if len(mine) > 1 else next(iter(mine.values()), ABSENT))

    def unpack(self, unpacker: Unpacker) -> object:
        tag = next(unpacker.values)
        return choice(tag, dict(enumerate([unpacker.unpack(child) for child in self.children])))

    def export_element(self, exporter: Exporter, columns: Iterator[int]) -> ElementMaker:
        tag, options = next(columns), [exporter.element(child, columns) for child in self.children]
        return lambda run, leaves: options[int(leaves[tag])](run, leaves)


@family(Choice)
class Choices(Family[Choice]):
    def export(self, value: Choice, exporter: Exporter) -> Maker:
        tag, options = exporter.value(value.tag), {k: exporter.export(option) for k, option in value.options.items()}
        return lambda run: options[int(tag(run))](run)


def describe(value: object, inside: tuple[int, ...] = ()) -> Form:
    if value is ABSENT:
        return ABSENT_FORM
    if isinstance(value, Dead):
        return dead(value)
    if isinstance(value, Choice):
        common = join_all([describe(option, inside) for option in value.options.values()])
        return common if isinstance(common, OpaqueForm) else replace(common, same=value)
    if (form := family_of(value).describe(value)) is not None:
        return _made_at(form, current_trace().heap.sites_of(value)) if form.is_mutable else form
    if id(value) in inside or (parts := parts_of(value)) is None:
        return OpaqueForm(value)
    children = tuple(describe(part, (*inside, id(value))) for part in parts[1])
    return replace(parts[0], same=value, children=children, sites=current_trace().heap.sites_of(value))


def _made_at(form: Form, sites: frozenset[Hashable]) -> Form:
    """In place, since further sites make no form wrong."""
    if not sites <= form.sites:
        object.__setattr__(form, "sites", form.sites | sites)
    return form


def cause_of_death(form: Form) -> Dead | None:
    if isinstance(form, DeadForm):
        return form.cause
    return next(filter(None, map(cause_of_death, form.children)), None) if form.same is VARIES else None


def identical(a: object, b: object) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, Staged):
        return a.is_twin_of(b)
    if type(a) is float:
        return struct.pack("d", a) == struct.pack("d", b)
    if isinstance(a, np.generic | complex):
        x, y = np.asarray(a), np.asarray(b)
        return x.dtype == y.dtype and x.tobytes() == y.tobytes()
    return isinstance(a, _BY_VALUE) and a == b


def join_all(forms: Sequence[Form]) -> Form:
    result = ABSENT_FORM
    for form in forms:
        result = form if result is ABSENT_FORM else join(result, form)
    return result


def join(a: Form, b: Form) -> Form:
    """The least form that holds the values of both."""
    if a is ABSENT_FORM or b is ABSENT_FORM:
        return without_symbols(b if a is ABSENT_FORM else a)
    same = a.same if identical(a.same, b.same) else VARIES
    for form in (a, b):
        if isinstance(form, DeadForm):
            return form if same is not VARIES else dead(form.cause)
    if a.is_like(b):
        return _made_at(a.join(b, same), a.sites | b.sites)
    options: list[Form] = []
    for form in (*options_of(a), *options_of(b)):
        if (position := option_index(options, form)) < 0:
            options.append(without_symbols(form))
        else:
            options[position] = join(options[position], form)
    if len(options) > MAX_OPTIONS:
        return dead(UNSETTLED)
    return next((form for form in options if isinstance(form, DeadForm)), None) or ChoiceForm(same, tuple(options))


def options_of(form: Form) -> tuple[Form, ...]:
    return form.children if isinstance(form, ChoiceForm) else (form,)


def option_index(options: Sequence[Form], form: Form) -> int:
    """Where a like form is, or -1."""
    return next((position for position, option in enumerate(options) if option.is_like(form)), -1)


def _with_sizes(form: Form, is_kept: Callable[[Size], bool]) -> Form:
    if not form.children and not form.sizes:
        return form
    children = tuple(_with_sizes(child, is_kept) for child in form.children)
    return replace(form, children=children, sizes=tuple(size if is_kept(size) else None for size in form.sizes))


def without_symbols(form: Form) -> Form:
    """For storage that may hold a placeholder, whose unknown sizes are 0."""
    return _with_sizes(form, lambda size: isinstance(size, int))


def without_lost_symbols(form: Form) -> Form:
    """Forget each size that was computed in a region that has now ended."""
    return _with_sizes(form, lambda size: in_scope(size[0] if isinstance(size, tuple) else size))


def as_element(form: Form) -> Form:
    """For storage of run-time length, which holds the contents of its elements."""
    if form.children:
        form = replace(form, children=tuple(map(as_element, form.children)))
    return without_symbols(form.without_references(0))


def outliving(form: Form, start: int) -> Form:
    """Forget each object that was made since `start`, in a region that has now ended."""
    if form is ABSENT_FORM or isinstance(form, DeadForm) or (form.same is not VARIES and _is_older(form, start)):
        return form
    children = tuple(outliving(child, start) for child in form.children)
    return replace(form.without_references(start), same=VARIES, children=children)


def _is_older(form: Form, start: int) -> bool:
    if isinstance(value := form.same, Choice):
        return in_scope(value.tag) and all(_is_older(describe(option), start) for option in value.options.values())
    return form.is_older(start, current_trace().heap)


def equivalent(a: Form, b: Form) -> bool:
    if a.key != b.key or not identical(a.same, b.same):
        return isinstance(a.same, Dead) and isinstance(b.same, Dead)
    if a.same is not VARIES:
        return True
    return (a.sizes, a.details) == (b.sizes, b.details) and all(map(equivalent, a.children, b.children))
