"""Forms: what several paths' values have in common, which decides what a join passes at run time."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from to_static.ir import Value
from to_static.ir.primitives.shapes import size_of
from to_static.tensor.tensor import Tensor, held_by
from to_static.tracing.heap import fields_of
from to_static.tracing.journal import LOST
from to_static.tracing.markers import ABSENT, UNBOUND, VARIES, Choice, Dead, Deferred, HostObject, Staged
from to_static.tracing.ownership import is_heap_type, is_untraced_class
from to_static.tracing.raised import exception_parts, rebuilt_exception
from to_static.tracing.scalars import StagedScalar, is_number, number_value, weakness
from to_static.tracing.trace import current_trace, in_scope
from to_static.values.arrays.joined_views import View
from to_static.values.arrays.staged import StagedArray

MAX_OPTIONS = 64
_BY_VALUE = (str, bytes, int, type(None), range, frozenset, np.dtype)


@dataclass(frozen=True, eq=False)
class Form:
    """Values with one `kind` can share run-time storage. Its first item names the family:

    scalar, array, tensor, value (a buffer's contents); tuple, list, dict, object, slice, deferred, exception;
    host (an opaque object);
    items (a list of unknown length); choice; opaque; dead; absent.
    """

    kind: tuple[Any, ...]
    # The value itself, if it is the same object on every path. Then nothing is passed.
    same: Any = VARIES
    children: tuple[Form, ...] = ()
    # An int, a size symbol from outside the join, or None.
    sizes: tuple[Any, ...] = ()
    # Each is True, False, or None where the paths differ.
    traits: tuple[bool | None, ...] = ()
    # For an array that is the same kind of view of one buffer on every path. Then only its indices are passed.
    view: View | None = None

    @property
    def family(self) -> str:
        return self.kind[0]


ABSENT_FORM = Form(("absent",), ABSENT)


class Items(Staged):
    """The one element of a list whose length only the run knows. Each leaf of `element` has an IR list."""

    __slots__ = ("element", "columns", "length")

    def __init__(self, element: Form, columns: Sequence[Value], length: Any) -> None:
        self.element = element
        self.columns = list(columns)
        self.length = length

    def witness(self) -> Value | None:
        return self.length if isinstance(self.length, Value) else None


def items_of(value: Any) -> Items | None:
    return value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Items) else None


def is_plain_instance(value: Any) -> bool:
    """Whether this is an instance that the trace made, whose fields are all there is to it."""
    record = current_trace().heap.find(value)
    builtin_bases = [base for base in type(value).__mro__[:-1] if not is_heap_type(base)]
    is_simple = not builtin_bases or type(value).__name__ == "SimpleNamespace"
    return record is not None and record.source is None and is_simple and not is_untraced_class(type(value))


def parts_of(value: Any) -> tuple[tuple[Any, ...], list[Any]] | None:
    """A container's kind and children, or None for anything else."""
    if isinstance(value, tuple):
        return ("tuple", type(value), len(value)), list(value)
    if isinstance(value, list):
        return ("list", len(value)), list(value)
    if isinstance(value, dict):
        return ("dict", type(value), tuple(value), getattr(value, "default_factory", None)), list(value.values())
    if isinstance(value, slice):
        return ("slice",), [value.start, value.stop, value.step]
    if isinstance(value, Deferred):
        return ("deferred", value.kind, value.function, len(value.arguments)), list(value.arguments)
    if isinstance(value, BaseException):
        record = current_trace().heap.find(value)
        return exception_parts(value) if record is None or record.source is None else None
    if not isinstance(value, Staged) and is_plain_instance(value):
        fields = fields_of(value)
        return ("object", type(value), tuple(fields)), list(fields.values())
    return None


def rebuild(kind: tuple[Any, ...], children: list[Any]) -> Any:
    family = kind[0]
    if family == "tuple":
        return tuple.__new__(kind[1], children)
    if family == "dict":
        result = kind[1]() if kind[3] is None else kind[1](kind[3])
        result.update(dict(zip(kind[2], children)))
        return result
    if family == "object":
        result = kind[1]() if kind[1].__name__ == "SimpleNamespace" else object.__new__(kind[1])
        for name, child in zip(kind[2], children):
            if child is not UNBOUND:
                object.__setattr__(result, name, child)
        return result
    if family == "exception":
        return rebuilt_exception(kind, children)
    if family == "deferred":
        return Deferred(kind[1], kind[2], tuple(children))
    return slice(*children) if family == "slice" else children


def dead(cause: Dead) -> Form:
    return Form(("dead",), cause)


def describe(value: Any, inside: tuple[int, ...] = ()) -> Form:
    if value is ABSENT:
        return ABSENT_FORM
    if isinstance(value, Dead):
        return dead(value)
    if is_number(value) and not (type(value) is int and abs(value) >= 2**63):
        weak = weakness(value)
        return Form(("scalar", number_value(value).dtype), value, traits=(weak if isinstance(weak, bool) else None,))
    if isinstance(value, Value):
        return Form(("value", value.dtype, value.ndim), value, sizes=value.sizes)
    if isinstance(value, StagedArray | Tensor):
        return _describe_array(value)
    if isinstance(value, HostObject):
        return Form(("host", value.kind), value)
    if isinstance(value, Choice):
        return replace(join_all([describe(option, inside) for option in value.options.values()]), same=value)
    if (items := items_of(value)) is not None:
        return Form(("items",), value, (items.element,), (items.length if isinstance(items.length, int) else None,))
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Dead):
        return Form(("dead", value[0]), value)
    if isinstance(value, dict) and LOST in value:
        return Form(("dead", value[LOST]), value)
    if id(value) not in inside and (parts := parts_of(value)) is not None:
        return Form(parts[0], value, tuple(describe(child, (*inside, id(value))) for child in parts[1]))
    return Form(("opaque", type(value), value if isinstance(value, _BY_VALUE) else id(value)), value)


def _describe_array(value: Any) -> Form:
    contents = held_by(value) if isinstance(value, Tensor) else value.buffer._value
    if isinstance(contents, Dead):
        return Form(("dead", contents), value)
    if isinstance(value, Tensor):
        return Form(("tensor", contents.dtype, contents.ndim), value, (), contents.sizes, (value.stop_gradient,))
    sizes = tuple(size_of(size) if isinstance(size, Value) else size for size in value.sizes)
    is_whole = value.buffer.is_whole and not value.steps
    traits = value.buffer.ordered and not value.steps, is_whole
    return Form(("array", value.dtype, len(sizes)), value, (), sizes, traits, View.of(value))


def identical(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, StagedScalar):
        return a.value is b.value and a.weak is b.weak
    if type(a) is float:
        return struct.pack("d", a) == struct.pack("d", b)
    if isinstance(a, np.generic | complex):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return isinstance(a, _BY_VALUE) and a == b


def join_all(forms: Sequence[Form]) -> Form:
    result = ABSENT_FORM
    for form in forms:
        result = form if result is ABSENT_FORM else join(result, form)
    return result


def join(a: Form, b: Form) -> Form:
    """The least form that holds the values of both."""
    if a.family == "absent" or b.family == "absent":
        return without_symbols(b if a.family == "absent" else a)
    same = a.same if identical(a.same, b.same) else VARIES
    for form in (a, b):
        if form.family == "dead":
            return form if same is not VARIES else dead(form.kind[1] if form.kind[1:] else form.same)
    if a.kind == b.kind and a.family not in ("choice", "items"):
        if a.family == "opaque":
            return a
        sizes = tuple(m if m == n else None for m, n in zip(a.sizes, b.sizes))
        traits = tuple(s if s == t else None for s, t in zip(a.traits, b.traits))
        return Form(
            a.kind, same, tuple(map(join, a.children, b.children)), sizes, traits, a.view and a.view.joined(b.view)
        )
    if {a.family, b.family} <= {"list", "items"}:
        element = as_element(join_all(a.children + b.children))
        if element.family == "dead" and same is VARIES:
            return element
        lengths = {form.sizes[0] if form.family == "items" else len(form.children) for form in (a, b)}
        return Form(("items",), same, (element,), (lengths.pop() if len(lengths) == 1 else None,))
    return _join_options(a, b, same)


def _join_options(a: Form, b: Form, same: Any) -> Form:
    options: list[Form] = []
    for form in (*options_of(a), *options_of(b)):
        position = option_index(options, form.kind)
        if position is None:
            options.append(without_symbols(form))
        else:
            options[position] = join(options[position], form)
    if len(options) > MAX_OPTIONS:
        return dead(UNSETTLED)
    return next((form for form in options if form.family == "dead"), None) or Form(("choice",), same, tuple(options))


UNSETTLED = Dead(
    "this value keeps changing its kind from one path or trip to the next",
    "Keep it one kind of thing: a number, an array of one rank, or a container of those.",
)


def options_of(form: Form) -> tuple[Form, ...]:
    return form.children if form.family == "choice" else (form,)


def option_index(options: Sequence[Form], kind: tuple[Any, ...]) -> int | None:
    for position, option in enumerate(options):
        if option.kind == kind or {option.family, kind[0]} <= {"list", "items"}:
            return position
    return None


def without_symbols(form: Form) -> Form:
    """For storage that may hold a placeholder, whose unknown sizes are 0."""
    if not form.children and not form.sizes:
        return form
    sizes = tuple(size if isinstance(size, int) else None for size in form.sizes)
    return replace(form, children=tuple(map(without_symbols, form.children)), sizes=sizes)


def as_element(form: Form) -> Form:
    """For a list of run-time length, which holds the contents of its arrays."""
    return replace(without_symbols(form), children=tuple(map(as_element, form.children)), view=None)


def without_lost_symbols(form: Form) -> Form:
    """Forget each size that was computed in a region that has now ended."""
    sizes = tuple(size if in_scope(size[0] if isinstance(size, tuple) else size) else None for size in form.sizes)
    return replace(form, children=tuple(map(without_lost_symbols, form.children)), sizes=sizes)


def outliving(form: Form, start: int) -> Form:
    """Forget each object that was made since `start`, in a region that has now ended."""
    if form.family in ("opaque", "dead", "absent") or (form.same is not VARIES and _is_older(form, start)):
        return form
    children = tuple(outliving(child, start) for child in form.children)
    return replace(form, same=VARIES, children=children, view=form.view and form.view.outliving(start))


def _is_older(form: Form, start: int) -> bool:
    value = form.same
    if form.family == "scalar":
        return not isinstance(value, StagedScalar) or (in_scope(value.value) and in_scope(value.weak))
    if isinstance(value, Value):
        return in_scope(value)
    if isinstance(value, HostObject):
        return in_scope(value.handle)
    if isinstance(value, StagedArray):
        return value.birth < start
    if isinstance(value, Choice):
        return in_scope(value.tag) and all(_is_older(describe(option), start) for option in value.options.values())
    if form.family in ("tuple", "slice", "deferred"):
        return all(child.same is not VARIES and _is_older(child, start) for child in form.children)
    record = current_trace().heap.find(value)
    return form.family == "opaque" or (record is not None and record.birth < start)


def equivalent(a: Form, b: Form) -> bool:
    if a.kind != b.kind or not identical(a.same, b.same):
        return a.family == b.family == "dead" and isinstance(a.same, Dead) and isinstance(b.same, Dead)
    if a.same is not VARIES:
        return True
    shallow = (a.sizes, a.traits, a.view) == (b.sizes, b.traits, b.view) and len(a.children) == len(b.children)
    return shallow and all(map(equivalent, a.children, b.children))
