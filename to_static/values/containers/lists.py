"""Lists and tuples at run-time positions, and lists of run-time length."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from to_static.ir import Constant, Value, ops
from to_static.tracing import Record, branch, current_trace, each_option, forms
from to_static.tracing.markers import Choice, NeedsConcrete, Unreachable
from to_static.tracing.packing import with_aliases
from to_static.tracing.protocol import Form, T
from to_static.tracing.scalars import ScalarForm, is_number, number_value, scalar, weakness
from to_static.values.containers import storage
from to_static.values.containers.contents import require_tracked
from to_static.values.containers.forms import TupleForm
from to_static.values.containers.items import (
    Items,
    ItemsForm,
    ListForm,
    element_at,
    empty,
    is_storable,
    items_of,
    listed,
    only_item,
    pack_element,
    stored_items,
    up_to_date,
)
from to_static.values.containers.pools import RowForm
from to_static.values.containers.storage import ListPools, ListRow, commit, reserved, with_room_for

# So much unused room before a list's first element is never worth a move.
_SLACK = 16
# Among so many elements, a branch chooses.
_FEW = 8


def length(sequence: Sequence[object]) -> ops.Index:
    require_tracked(sequence)
    items = items_of(sequence)
    return len(sequence) if items is None else items.length


def checked(sequence: Sequence[object], index: ops.Index, message: str = "list index out of range") -> ops.Index:
    return ops.checked_index(index, length(sequence), message)


def at(sequence: Sequence[object], position: ops.Index) -> object:
    """The element at a position that is in range."""
    position, trace = ops.settled(position), current_trace()
    require_tracked(sequence)
    if (items := items_of(sequence)) is not None:
        if items.element is forms.ABSENT_FORM:
            raise Unreachable
        element, made = element_at(items, position)
        holders = with_aliases([trace.heap.record(storage.holder_of(sequence))]) if made else []
        for record in made:
            trace.heap.link(record, holders)
        return element
    if not isinstance(position, Value):
        base: Any = list if isinstance(sequence, list) else tuple
        return base.__getitem__(sequence, position)
    return _chosen(list(sequence), position)


def _chosen(sequence: list[object], position: Value) -> object:
    if not sequence:
        raise Unreachable
    if all(is_number(item) and type(item) is type(sequence[0]) for item in sequence):
        known = [value.data for value in map(number_value, sequence) if isinstance(value, Constant)]
        if len(known) == len(sequence):
            return scalar(ops.read(Constant(known), [position]), weakness(sequence[0]))
    element, trace = forms.join_all([forms.describe(item) for item in sequence]), current_trace()
    is_mixed = isinstance(element, forms.ChoiceForm | forms.DeadForm)
    if len(sequence) > _FEW and is_record_like(element):
        trace.policy.share(_sites_of_lists(element))
    elif trace.optional_loop_depth and (is_mixed or (not _is_only_numbers(element) and len(sequence) <= 64)):
        raise NeedsConcrete("this list index", position)
    if len(sequence) <= _FEW or is_mixed or not is_storable(element):
        if len(sequence) > forms.MAX_OPTIONS and not is_storable(element):
            raise NeedsConcrete("an index into a long list of unlike items", position)
        if len(sequence) <= forms.MAX_OPTIONS:
            return each_option(Choice(position, dict(enumerate(sequence))), lambda item: item)
    sources: set[Record] = set()
    stored = trace.heap.born(list[object]()).item
    assert isinstance(stored, list)
    storage.replace_items(stored, with_room_for(sequence, [], sources), sources)
    return at(stored, position)


def _is_only_numbers(form: Form) -> bool:
    return isinstance(form, ScalarForm | TupleForm | RowForm) and all(map(_is_only_numbers, form.children))


def is_record_like(form: Form) -> bool:
    """Of objects or lists that the trace made, and that hold only numbers, which lose nothing by being in a table."""
    return bool(form.sites) and None not in form.sites and not isinstance(form, forms.NumericForm) and _is_flat(form)


def _is_flat(form: Form) -> bool:
    if isinstance(form, forms.OpaqueForm):
        return isinstance(form.same, str | None)
    is_plain = isinstance(form, ScalarForm | RowForm | forms.Composite | forms.ChoiceForm | ItemsForm)
    return (is_plain or form is forms.ABSENT_FORM) and all(map(_is_flat, form.children))


def _sites_of_lists(form: Form) -> frozenset[Hashable]:
    own = form.sites if isinstance(form, ListForm | ItemsForm) else frozenset()
    return own.union(*map(_sites_of_lists, form.children)) - {None}


def new_list(items: list[T]) -> list[T]:
    return current_trace().heap.new(items)


def note_site(container: list[object], site: Hashable) -> None:
    """For a list that was just made. If its site is shared, it becomes a row of that site's pool."""
    trace = current_trace()
    record = trace.heap.born(container)
    record.sites, record.is_original = frozenset([site]), True
    if site in trace.policy.shared:
        contents = list(container)
        trace.part(ListPools)[site].add(container)
        assign_all(container, contents)


def of_items(items: Items, sources: set[Record]) -> list[object]:
    heap = current_trace().heap
    heap.link(heap.born(contents := list[object]([items])), with_aliases(sources))
    assign_all(result := new_list(list[object]()), contents)
    return result


def set_at(container: list[object], position: ops.Index, value: object, new_length: ops.Index | None = None) -> None:
    sources: set[Record] = set()
    items = with_room_for(container, [forms.describe(value)], sources)
    leaves = pack_element(items.element, value, sources)
    items = items if new_length is None else reserved(container, items, new_length)
    items = items.with_leaves(position, leaves, is_old=new_length is None)
    items.length = items.length if new_length is None else ops.settled(new_length)
    commit(container, items, sources, is_resized=new_length is not None)


def append(container: list[object], value: object) -> None:
    require_tracked(container)
    if (items := items_of(container)) is None:
        current_trace().heap.change_contents(container)
        list.append(container, value)
    else:
        set_at(container, items.length, value, items.length + 1)


def _shifted(items: Items, first: ops.Index, count: ops.Index, by: ops.Index, is_upward: bool) -> Items:
    """With `count` elements from `first` on moved `by` places."""

    def move(k: Value, items: Items) -> Items:
        position = first + (count - 1 - k if is_upward else k)
        return items.with_leaves(position + by, items.leaves_at(position), is_old=not is_upward)

    return items.filled(count, move)


def truncate(container: list[object], length: ops.Index) -> None:
    sources: set[Record] = set()
    items = with_room_for(container, [], sources)
    if not isinstance(only_item(container), ListRow):
        items.stored = [ops.list_truncate(column, items.start + length) for column in items.stored]
    commit(container, Items(items.element, items.stored, length, items.start), sources)


def pop(container: list[object], index: ops.Index = -1) -> object:
    ops.check(length(container) > 0, IndexError, "pop from empty list")
    position, sources = checked(container, index, "pop index out of range"), set[Record]()
    commit(container, items := with_room_for(container, [], sources), sources, is_resized=False)
    value, rest = at(container, position), ops.settled(items.length - 1)
    if index == 0:
        drop_first(container)
        return value
    if index != -1:
        commit(container, _shifted(items, position + 1, rest - position, -1, False), set(), is_resized=False)
    truncate(container, rest)
    return value


def drop_first(container: list[object]) -> None:
    """The list only starts later. Once its unused room is larger than itself, it moves back."""

    def move_back() -> None:
        items = storage.own(container)
        moved = _shifted(items, 0, items.length, -items.start, False)
        storage.replace_items(container, Items(items.element, moved.stored, items.length), set())

    sources: set[Record] = set()
    items = with_room_for(container, [], sources)
    commit(container, items := Items(items.element, items.stored, items.length - 1, items.start + 1), sources)
    if not isinstance(only_item(container), ListRow):
        branch(items.start > 2 * items.length + _SLACK, move_back, lambda: None)


def prepend(container: list[object], value: object) -> None:
    def make_room() -> None:
        items = storage.own(container)
        room = items.length + _SLACK
        moved = _shifted(items, 0, items.length, room, True)
        storage.replace_items(container, Items(items.element, moved.stored, items.length, room), set())

    sources: set[Record] = set()
    storage.replace_items(container, items := with_room_for(container, [forms.describe(value)], sources), sources)
    branch(ops.same(items.start, 0), make_room, lambda: None)
    items = storage.own(container)
    storage.replace_items(container, Items(items.element, items.stored, items.length + 1, items.start - 1), set())
    set_at(container, 0, value, items.length + 1)


def insert(container: list[object], index: ops.Index, value: object) -> None:
    if index == 0 and not isinstance(only_item(container), ListRow):
        return prepend(container, value)
    sources: set[Record] = set()
    items = with_room_for(container, [forms.describe(value)], sources)
    position = ops.choose(index < 0, ops.larger(index + items.length, 0), ops.smaller(index, items.length))
    items = _shifted(reserved(container, items, items.length + 1), position, items.length - position, 1, True)
    commit(container, Items(items.element, items.stored, items.length + 1, items.start), sources)
    set_at(container, position, value, items.length + 1)


def _elements_of(container: Sequence[object]) -> set[Record]:
    """The mutable objects of which a list of run-time length holds copies."""
    heap = current_trace().heap
    return {record for record in heap.record(storage.holder_of(container)).aliases if not _is_holder(record, container)}


def _is_holder(record: Record, container: Sequence[object]) -> bool:
    """Whether this may be the list itself, and not one of its elements."""
    heap = current_trace().heap
    return isinstance(record.item, list) and (not record.sites or bool(record.sites & heap.sites_of(container)))


def rearranged(container: Sequence[object], arrange: Callable[[Items], Items]) -> list[object]:
    """A new list, which shares its elements with the old one."""
    sources: set[Record] = set()
    items = with_room_for(container if isinstance(container, list) else list(container), [], sources)
    heap, result = current_trace().heap, of_items(arrange(items), sources)
    heap.link(heap.record(storage.holder_of(result)), _sorted(_elements_of(container)))
    return result


def _sorted(records: set[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.birth)


def sliced(
    container: Sequence[object], start: ops.Index | None, stop: ops.Index | None, step: ops.Index | None
) -> list[object]:
    def arrange(items: Items) -> Items:
        if (start, stop, step) == (None, None, None):
            return items.from_zero()
        first, count, stride = ops.checked_slice(start, stop, step, items.length)
        return items.gathered(count, lambda k: first + k * stride)

    return rearranged(container, arrange)


def repeated(container: Sequence[object], times: ops.Index) -> list[object]:
    return rearranged(container, lambda x: x.gathered(x.length * ops.larger(times, 0), lambda k: k % x.length))


def assign_all(container: list[object], contents: list[object]) -> None:
    heap, sources, new = current_trace().heap, set[Record](), items_of(contents)
    if not isinstance(only_item(container), ListRow):
        heap.change_contents(container)
        list.__setitem__(container, slice(None), contents if new is None else [new.from_zero()])
    elif new is not None or contents:
        elements = [up_to_date(new.element)] if new is not None else list(map(forms.describe, contents))
        items = with_room_for(container, elements, sources)
        own = contents if new is None else [items_of(contents).from_zero()]  # type: ignore[union-attr]
        stored = stored_items(own, items.element, sources)  # type: ignore[arg-type]
        items = reserved(container, items, stored.length)
        items = items.filled(stored.length, lambda k, to: to.with_leaves(k, stored.leaves_at(k)))
        commit(container, Items(items.element, items.stored, stored.length, items.start), sources)
    elif (items := with_room_for(container, [], sources)).element is not forms.ABSENT_FORM:
        truncate(container, 0)
    heap.link(heap.record(storage.holder_of(container)), _sorted(_elements_of(contents)))


def from_vector(vector: Value, weak: bool) -> list[object]:
    """A list of the numbers in a vector, of any length."""
    return new_list([Items(ScalarForm(dtype=vector.dtype, weak=weak), [listed(vector)], ops.dim(vector, 0))])


def column_of(container: list[object], convert: Callable[..., Value]) -> Value:
    """An IR list of `convert(element)`."""
    items, trace = items_of(container), current_trace()
    assert items is not None
    mark = trace.mark()
    sample = convert(element_at(items, 0)[0])
    trace.rewind(mark)
    if isinstance(items.element, forms.NumericForm) and items.columns:
        if (items.columns[0].dtype, items.columns[0].type.shape) == (sample.dtype, sample.type.shape):
            return items.from_zero().columns[0]
    start = [ops.list_new(sample.type)]
    return ops.repeat(items.length, start, lambda i, c: [ops.list_set(c, i, convert(element_at(items, i)[0]))])[0]


def stored(site: Hashable, element: Form = forms.ABSENT_FORM) -> list[object]:
    """An empty list of run-time length, for a container that is built on lists."""
    note_site(result := list[object]([empty(element)]), site)
    return result
