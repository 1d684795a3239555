"""Indexing and methods of lists and tuples."""

import enum
from typing import Any

from to_static.boundary import current_trace, traced
from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import concrete, holds_staged, index_of
from to_static.python_api.language import ordering, prelude, set_methods
from to_static.tracing import is_number, is_users_class, scalar
from to_static.tracing.markers import Arguments, Function, Keywords, NeedsConcrete
from to_static.values import items_of, require_tracked
from to_static.values.containers import lists
from to_static.values.containers.contents import backing_of

# A list of more numbers than this is made by a loop of the program.
_LONGEST_REPEATED = 32


def _base(sequence: object) -> Any:
    """A subclass's own methods are found, and traced, before these are."""
    return list if isinstance(sequence, list) else tuple


def _list_index(sequence: object, key: object) -> ops.Index:
    try:
        return index_of(key)
    except TypeError:
        raise TypeError(f"{type(sequence).__name__} indices must be integers or slices") from None


def _slice_parts(key: slice) -> list[ops.Index | None]:
    return [None if part is None else index_of(part) for part in (key.start, key.stop, key.step)]


def get_item(container: Any, key: object) -> Any:
    require_tracked(container)
    is_dynamic = items_of(container) is not None
    if isinstance(key, slice):
        parts = _slice_parts(key)
        if is_dynamic or any(isinstance(part, Value) for part in parts):
            if not isinstance(container, list):
                raise NeedsConcrete("the length of a tuple", next(part for part in parts if isinstance(part, Value)))
            return lists.sliced(container, *parts)
        whole: Any = container if isinstance(container, tuple) else list(container)
        return current_trace().heap.new(whole[slice(*parts)])
    index = _list_index(container, key)
    if not is_dynamic and not isinstance(index, Value):
        return _base(container).__getitem__(container, index)
    return lists.at(container, lists.checked(container, index, f"{type(container).__name__} index out of range"))


def set_item(container: list[object], key: Any, value: Any) -> None:
    require_tracked(container)
    if isinstance(key, slice):
        value = to_list(value)
        if _slice_parts(key) == [None] * 3:
            return lists.assign_all(container, value)
        if not _is_static(container, key, value):
            return _splice(container, key, value)
        key = concrete(key)
    elif isinstance(key := _list_index(container, key), Value) or items_of(container) is not None:
        return lists.set_at(container, lists.checked(container, key, "list assignment index out of range"), value)
    current_trace().heap.change_contents(container)
    list.__setitem__(container, key, value)


def _is_static(container: object, key: slice, value: object = ()) -> bool:
    bounds = [part for part in _slice_parts(key) if part is not None]
    return items_of(container) is None and items_of(value) is None and ops.are_known(bounds)


def _splice(container: list[object], key: slice, value: list[object]) -> None:
    start, stop, step = _slice_parts(key)
    if step not in (None, 1):
        raise NeedsConcrete("the length of a list that is changed through a slice with a step")
    first, count, _ = ops.checked_slice(start, stop, None, lists.length(container))
    if start is not None and not isinstance(first, Value) and not count:
        first = ops.checked_slice(None, start, None, lists.length(container))[1]
    rest = lists.sliced(container, first + count, None, None)
    lists.truncate(container, first)
    extend(container, value)
    extend(container, rest)


def delete_item(container: list[object], key: Any) -> None:
    require_tracked(container)
    if not isinstance(key, slice):
        _pop(container, key)
    elif not _is_static(container, key):
        _splice(container, key, [])
    else:
        current_trace().heap.change_contents(container)
        list.__delitem__(container, concrete(key))


def to_list(iterable: object = ()) -> list[object]:
    if isinstance(iterable, list | tuple):
        return get_item(iterable, slice(None)) if isinstance(iterable, list) else lists.new_list(list(iterable))
    if isinstance(iterable, range) and len(iterable) <= 4096:
        return lists.new_list(list(iterable))
    return traced(prelude.list_, iterable)


def _pop(container: list[object], index: object = -1) -> object:
    if items_of(container) is not None or isinstance(index := index_of(index), Value):
        return lists.pop(container, index_of(index))
    current_trace().heap.change_contents(container)
    return list.pop(container, index)


def _insert(container: list[object], index: object, value: object) -> None:
    if items_of(container) is not None or isinstance(index := index_of(index), Value):
        return lists.insert(container, index_of(index), value)
    current_trace().heap.change_contents(container)
    list.insert(container, index, value)


def extend(container: list[object], iterable: object) -> None:
    if isinstance(iterable, list | tuple) and items_of(iterable) is None:
        for item in list(iterable):
            lists.append(container, item)
    else:
        traced(prelude.extend, container, to_list(iterable) if iterable is container else iterable)


def to_sorted(iterable: object, *, key: Function | None = None, reverse: object = False) -> list[object]:
    # Without a key, equal members of a set are one member, so its order cannot show.
    items = to_list(traced(set_methods.in_any_order, iterable) if key is None and type(iterable) is set else iterable)
    if key is None:
        scores: list[Any] = items
    elif items_of(items) is None and len(items) <= _LONGEST_REPEATED:
        scores = lists.new_list([traced(key, item) for item in items])
    else:
        scores = to_list(traced(prelude.map_, key, items))
    if items_of(items) is None and not needs_tracing([scores, reverse]):
        order = sorted(range(len(items)), key=scores.__getitem__, reverse=concrete(reverse))
        return lists.new_list([items[position] for position in order])
    return traced(ordering.sorted_, items, scores, reverse)


_LIST_METHODS: dict[str, Function] = {
    "append": lists.append,
    "extend": extend,
    "insert": _insert,
    "pop": _pop,
    "copy": to_list,
    "clear": lambda container: lists.assign_all(container, []),
    "reverse": lambda container: lists.assign_all(container, get_item(container, slice(None, None, -1))),
    "sort": lambda container, **options: lists.assign_all(container, to_sorted(container, **options)),
    "remove": lambda container, value: delete_item(container, call_method(container, "index", (value,), {})),
    "__getitem__": get_item,
    "__setitem__": set_item,
    "__delitem__": delete_item,
    "__init__": lambda container, items=(): lists.assign_all(container, to_list(items)),
    "__len__": lambda container: scalar(lists.length(container), True),
    "__contains__": lambda container, item: traced(prelude.contains, container, item),
}


def needs_tracing(item: object) -> bool:
    """Whether comparing this would ask a stand-in, or run code of the user's."""
    if isinstance(item, list | tuple | dict) and backing_of(item) is None:
        return any(map(needs_tracing, item.values() if isinstance(item, dict) else item))
    is_constant = isinstance(item, enum.Enum | type | int | float | str)
    return holds_staged(item) or (is_users_class(type(item)) and not is_constant)


def call_method(container: object, name: str, arguments: Arguments, keywords: Keywords) -> object:
    require_tracked(container)
    if isinstance(container, list) and name in _LIST_METHODS:
        return _LIST_METHODS[name](container, *arguments, **keywords)
    if name in ("index", "count") and needs_tracing([container, arguments]):
        return traced(getattr(prelude, name), container, *arguments)
    if name in ("__iadd__", "__imul__"):
        grown = (concatenated if name == "__iadd__" else repeated)(container, *arguments)  # type: ignore[arg-type]
        lists.assign_all(container, grown)  # type: ignore[arg-type]
        return container
    method = getattr(type(container) if isinstance(container, tuple) else list, name)
    return current_trace().heap.new(method(container, *concrete(arguments), **keywords))


def concatenated(left: list[object], right: list[object]) -> list[object]:
    extend(result := to_list(left), right)
    return result


def repeated(items: list[object] | tuple[object, ...], count: object) -> object:
    times = index_of(count)
    trace, is_list = current_trace(), isinstance(items, list)
    if not isinstance(times, Value) and items_of(items) is None:
        is_long = is_list and len(items) * times > _LONGEST_REPEATED and all(map(is_number, items))
        if not is_long or trace.policy.unroll:
            return trace.heap.new(_base(items).__mul__(items, times))
        trace.staged_optional_loop = True
    if not is_list:
        raise NeedsConcrete("the length of a tuple", ops.as_value(times))
    return lists.repeated(items, times) if items else lists.new_list([])
