"""Lists whose length only the run knows, and the forms of all lists."""

from collections.abc import Sequence

from to_static.ir import INT64, ArrayType, Constant, ListType, Value, ops
from to_static.tracing import Packer, Record, Unpacker, current_trace, forms
from to_static.tracing.forms import Composite
from to_static.tracing.markers import VARIES, NeedsConcrete, Staged
from to_static.tracing.opaque import HostForm
from to_static.tracing.protocol import Form, agreed


class Items(Staged):
    """The one element of a list whose length only the run knows. Each leaf of `element` has an IR list."""

    __slots__ = ("element", "columns", "length")

    def __init__(self, element: Form, columns: Sequence[Value], length: ops.Index) -> None:
        self.element = element
        self.columns = list(columns)
        self.length = length

    def witness(self) -> Value | None:
        return self.length if isinstance(self.length, Value) else None

    def holds_opaque(self) -> bool:
        return isinstance(self.element, HostForm)


def items_of(value: object) -> Items | None:
    return value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Items) else None


class ListForm(Composite):
    def build(self, parts: list[object]) -> list[object]:
        return parts

    def is_like(self, other: Form) -> bool:
        return isinstance(other, ListForm | ItemsForm)

    def join(self, other: Form, same: object) -> Form:
        return super().join(other, same) if self.key == other.key else _joined_lists(self, other, same)


class ItemsForm(Form[list[object]]):
    """Its one child is the form of every element, and its one size is the length."""

    is_mutable = True
    is_like = ListForm.is_like

    def join(self, other: Form, same: object) -> Form:
        return _joined_lists(self, other, same)

    def own_leaves(self) -> list[ArrayType]:
        return [ArrayType(INT64)]

    def leaves(self) -> list[ArrayType]:
        leaves = super().leaves()
        return leaves[:1] + [ListType(type.dtype, type.shape) for type in leaves[1:]]

    def mutables(self) -> int:
        return int(self.same is VARIES)

    def can_be_passed(self) -> bool:
        return self.same is not VARIES or (super().can_be_passed() and is_storable(self.children[0]))

    def pack(self, value: list[object], packer: Packer) -> None:
        items = stored_items(value, self.children[0], packer.add_source(value))
        packer.values += [ops.as_value(items.length), *items.columns]

    def unpack(self, unpacker: Unpacker) -> list[Items]:
        length, element, known = next(unpacker.values), self.children[0], self.sizes[0]
        if not isinstance(length, Constant):
            length.bounds = 0, 2**48
        columns = [next(unpacker.values) for _ in element.leaves()]
        result = [Items(element, columns, known if isinstance(known, int) else ops.settled(length))]
        unpacker.made.append(current_trace().heap.born(result))
        return result


def _joined_lists(a: Form, b: Form, same: object) -> Form:
    element = forms.as_element(forms.join_all(a.children + b.children))
    if isinstance(element, forms.DeadForm) and same is VARIES:
        return element
    lengths = (form.sizes[0] if isinstance(form, ItemsForm) else len(form.children) for form in (a, b))
    return ItemsForm(same, (element,), (agreed(*lengths),))


def is_storable(element: Form) -> bool:
    """Whether a list can hold such elements. IR lists do not nest."""
    return not any(isinstance(type, ListType) for type in element.leaves())


def pack_element(element: Form, value: object, sources: set[Record]) -> list[Value]:
    packer = Packer()
    packer.pack(element, value)
    sources.update(*packer.sources)
    return packer.values


def stored_items(container: list[object], element: Form, sources: set[Record]) -> Items:
    """A list's contents as IR lists of `element`. The mutable objects in it are added to `sources`."""
    if not is_storable(element):
        raise NeedsConcrete("the length of a list inside a growing list", None, "Store the inner list as an array.")
    old, columns = items_of(container), [ops.list_new(type) for type in element.leaves()]

    def with_element(position: ops.Index, columns: Sequence[Value], value: object) -> list[Value]:
        return [ops.list_set(c, position, leaf) for c, leaf in zip(columns, pack_element(element, value, sources))]

    if old is None:
        for position, value in enumerate(container):
            columns = with_element(position, columns, value)
        return Items(element, columns, len(container))
    if _same_storage(old.element, element):
        return Items(element, old.columns, old.length)
    if columns and old.element is not forms.ABSENT_FORM:
        columns = ops.repeat(old.length, columns, lambda i, *columns: with_element(i, columns, element_at(old, i)[0]))
    return Items(element, columns, old.length)


def _same_storage(a: Form, b: Form) -> bool:
    if a.same is not VARIES or b.same is not VARIES:
        return a.same is not VARIES and b.same is not VARIES and type(a) is type(b)
    return a.key == b.key and a.leaves() == b.leaves() and all(map(_same_storage, a.children, b.children))


def element_at(items: Items, position: ops.Index) -> tuple[object, list[Record]]:
    """An element, and the records of the mutable objects made for it."""
    unpacker = Unpacker(ops.list_get(column, position) for column in items.columns)
    return unpacker.unpack(items.element), unpacker.made
