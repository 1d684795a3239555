"""Lists and tuples at run-time positions, and lists of run-time length."""

from collections.abc import Callable, Sequence

from to_static.ir import ArrayType, Constant, Value, ops
from to_static.tracing import Record, current_trace, each_option, forms
from to_static.tracing.markers import Choice, NeedsConcrete, Unreachable
from to_static.tracing.packing import with_aliases
from to_static.tracing.protocol import Form, T
from to_static.tracing.scalars import ScalarForm, is_number, number_value, scalar, weakness
from to_static.values.containers.forms import TupleForm
from to_static.values.containers.items import Items, element_at, is_storable, items_of, pack_element, stored_items


def length(sequence: Sequence[object]) -> ops.Index:
    items = items_of(sequence)
    return len(sequence) if items is None else items.length


def checked(sequence: Sequence[object], index: ops.Index, message: str = "list index out of range") -> ops.Index:
    return ops.checked_index(index, length(sequence), message)


def at(sequence: Sequence[object], position: ops.Index) -> object:
    """The element at a position that is in range."""
    position, trace = ops.settled(position), current_trace()
    if (items := items_of(sequence)) is not None:
        if items.element is forms.ABSENT_FORM:
            raise Unreachable
        element, made = element_at(items, position)
        holders = with_aliases([trace.heap.record(sequence)])
        for record in made:
            trace.heap.link(record, holders)
        return element
    if not isinstance(position, Value):
        return sequence[position]
    if not sequence:
        raise Unreachable
    if all(is_number(item) and type(item) is type(sequence[0]) for item in sequence):
        known = [value.data for value in map(number_value, sequence) if isinstance(value, Constant)]
        if len(known) == len(sequence):
            return scalar(ops.read(Constant(known), [position]), weakness(sequence[0]))
    element = forms.join_all([forms.describe(item) for item in sequence])
    is_mixed = isinstance(element, forms.ChoiceForm | forms.DeadForm)
    if trace.optional_loop_depth and (is_mixed or (not _is_only_numbers(element) and len(sequence) <= 64)):
        raise NeedsConcrete("this list index", position)
    if len(sequence) <= 8 or is_mixed or not is_storable(element):
        if len(sequence) > forms.MAX_OPTIONS:
            raise NeedsConcrete("an index into a long list of unlike items", position)
        return each_option(Choice(position, dict(enumerate(sequence))), lambda item: item)
    stored = new_list(list[object]())
    sources: set[Record] = set()
    _replace(stored, stored_items(list(sequence), forms.as_element(element), sources), sources)
    return at(stored, position)


def _is_only_numbers(form: Form) -> bool:
    return isinstance(form, ScalarForm | TupleForm) and all(map(_is_only_numbers, form.children))


def new_list(items: list[T]) -> list[T]:
    return current_trace().heap.new(items)


def _replace(container: list[object], items: Items, sources: set[Record]) -> None:
    heap = current_trace().heap
    heap.change_contents(container)
    container[:] = [items]
    heap.link(heap.record(container), with_aliases(sources))


def _with_room_for(container: list[object], values: list[object], sources: set[Record]) -> Items:
    old = items_of(container)
    held = [old.element] if old is not None else [forms.describe(item) for item in container]
    element = forms.as_element(forms.join_all([*held, *map(forms.describe, values)]))
    if isinstance(element, forms.DeadForm):
        raise element.cause.error()
    return stored_items(container, element, sources)


def set_at(container: list[object], position: ops.Index, value: object, new_length: ops.Index | None = None) -> None:
    sources: set[Record] = set()
    items = _with_room_for(container, [value], sources)
    leaves = pack_element(items.element, value, sources)
    columns = [ops.list_set(column, position, leaf) for column, leaf in zip(items.columns, leaves)]
    _replace(container, Items(items.element, columns, items.length if new_length is None else new_length), sources)


def append(container: list[object], value: object) -> None:
    if (items := items_of(container)) is None:
        current_trace().heap.change_contents(container)
        container.append(value)
    else:
        set_at(container, items.length, value, ops.settled(items.length + 1))


def _rearranged(items: Items, count: ops.Index, source: Callable[[Value], ops.Index]) -> Items:
    """A list of `count` elements, of which element `i` is the old element `source(i)`."""

    def copy(i: Value, *columns: Value) -> list[Value]:
        return [ops.list_set(new, i, ops.list_get(old, source(i))) for new, old in zip(columns, items.columns)]

    empty = [ops.zeros_like(column) for column in items.columns]
    return Items(items.element, ops.repeat(count, empty, copy) if empty else [], ops.settled(count))


def pop(container: list[object], index: ops.Index = -1) -> object:
    ops.check(length(container) > 0, IndexError, "pop from empty list")
    position = checked(container, index, "pop index out of range")
    sources: set[Record] = set()
    _replace(container, items := _with_room_for(container, [], sources), sources)
    value, rest = at(container, position), ops.settled(items.length - 1)
    if index == -1:
        shorter = Items(items.element, [ops.list_truncate(column, rest) for column in items.columns], rest)
    else:
        shorter = _rearranged(items, rest, lambda i: ops.choose(i < position, i, i + 1))
    _replace(container, shorter, set())
    return value


def insert(container: list[object], index: ops.Index, value: object) -> None:
    sources: set[Record] = set()
    items = _with_room_for(container, [value], sources)
    position = ops.choose(index < 0, ops.larger(index + items.length, 0), ops.smaller(index, items.length))
    _replace(container, _rearranged(items, items.length + 1, lambda i: ops.choose(i <= position, i, i - 1)), sources)
    set_at(container, position, value)


def sliced(
    container: Sequence[object], start: ops.Index | None, stop: ops.Index | None, step: ops.Index | None
) -> list[object]:
    heap, sources = current_trace().heap, set[Record]()
    items = _with_room_for(container if isinstance(container, list) else list(container), [], sources)
    if (start, stop, step) != (None, None, None):
        first, count, stride = ops.checked_slice(start, stop, step, items.length)
        items = _rearranged(items, count, lambda i: first + i * stride)
    result = new_list(list[object]())
    _replace(result, items, sources)
    # The copy shares its elements with the original, but is not the same list.
    heap.link(heap.record(result), [r for r in heap.record(container).aliases if not isinstance(r.item, list)])
    return result


def assign_all(container: list[object], contents: list[object]) -> None:
    heap = current_trace().heap
    heap.change_contents(container)
    container[:] = contents
    heap.link(heap.record(container), [r for r in heap.record(contents).aliases if not isinstance(r.item, list)])


def from_vector(vector: Value, weak: bool) -> list[object]:
    """A list of the numbers in a vector, of any length."""
    element = ScalarForm(dtype=vector.dtype, weak=weak)
    empty = ops.list_new(ArrayType(vector.dtype))
    (column,) = ops.repeat(ops.dim(vector, 0), [empty], lambda i, c: [ops.list_set(c, i, ops.read(vector, [i]))])
    return new_list([Items(element, [column], ops.dim(vector, 0))])


def column_of(container: list[object], convert: Callable[..., Value]) -> Value:
    """An IR list of `convert(element)`."""
    items, trace = items_of(container), current_trace()
    assert items is not None
    mark = trace.mark()
    sample = convert(element_at(items, 0)[0])
    trace.rewind(mark)
    if isinstance(items.element, forms.NumericForm) and items.columns:
        if (items.columns[0].dtype, items.columns[0].type.shape) == (sample.dtype, sample.type.shape):
            return items.columns[0]
    empty = [ops.list_new(sample.type)]
    return ops.repeat(items.length, empty, lambda i, c: [ops.list_set(c, i, convert(element_at(items, i)[0]))])[0]
