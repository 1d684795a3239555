"""Indexing and methods of lists, tuples, dicts and sets."""

import collections
import enum
import operator
from collections.abc import Iterable
from typing import Any

from to_static.boundary import current_trace, traced
from to_static.ir import Value, ops
from to_static.numpy_api.arguments.conversion import concrete, holds_staged, index_of
from to_static.python_api.language import prelude
from to_static.tracing import is_users_class
from to_static.tracing.markers import Arguments, Function, Keywords, NeedsConcrete, type_of
from to_static.values import StagedArray, items_of, iteration, require_tracked
from to_static.values.containers import lists

MUTATORS = frozenset(
    "append extend insert pop remove clear sort reverse update setdefault popitem move_to_end add discard "
    "difference_update intersection_update symmetric_difference_update subtract __setitem__ __delitem__".split()
)


def _list_index(sequence: object, key: object) -> ops.Index:
    try:
        return index_of(key)
    except TypeError:
        raise TypeError(f"{type(sequence).__name__} indices must be integers or slices") from None


def _slice_parts(key: slice) -> list[ops.Index | None]:
    return [None if part is None else index_of(part) for part in (key.start, key.stop, key.step)]


def get_item(container: Any, key: object) -> Any:
    require_tracked(container)
    if isinstance(container, dict):
        if holds_staged(key):
            require_hashable(key)
            return traced(prelude.look_up, container, key, lambda: _missing(container, key))
        if isinstance(container, collections.defaultdict) and key not in container and container.default_factory:
            set_item(container, key, traced(container.default_factory))
        return operator.getitem(container, concrete(key))
    is_dynamic = items_of(container) is not None
    if isinstance(key, slice):
        parts = _slice_parts(key)
        if is_dynamic or any(isinstance(part, Value) for part in parts):
            if not isinstance(container, list):
                raise NeedsConcrete("the length of a tuple", next(part for part in parts if isinstance(part, Value)))
            return lists.sliced(container, *parts)
        return current_trace().heap.new(operator.getitem(container, slice(*parts)))
    index = _list_index(container, key)
    if not is_dynamic and not isinstance(index, Value):
        return operator.getitem(container, index)
    return lists.at(container, lists.checked(container, index, f"{type(container).__name__} index out of range"))


def require_hashable(key: object) -> None:
    if isinstance(key, StagedArray | list | dict):
        raise TypeError(f"unhashable type: '{'numpy.' * isinstance(key, StagedArray)}{type_of(key).__name__}'")
    for part in key if isinstance(key, tuple) else ():
        require_hashable(part)


def _missing(mapping: dict[object, object], key: object) -> object:
    """What a dict gives for a key, known only at run time, that it does not have."""
    if isinstance(mapping, collections.Counter):
        return 0
    if getattr(mapping, "default_factory", None) is None:
        raise KeyError(key)
    advice = "Fill in every key first, or count in an array."
    refusal = NeedsConcrete("a key that a `defaultdict` would add", None, advice)
    if not mapping:
        concrete(key, "a dict key")
    current_trace().failures.raise_at_run_time(refusal)


def set_item(container: list[object] | dict[object, object], key: Any, value: Any) -> None:
    require_tracked(container)
    if isinstance(container, dict):
        key = concrete(key, "a dict key")
    elif isinstance(key, slice):
        value = to_list(value)
        if _slice_parts(key) == [None] * 3:
            return lists.assign_all(container, value)
        key = _static_slice(container, key, value)
    elif isinstance(key := _list_index(container, key), Value) or items_of(container) is not None:
        return lists.set_at(container, lists.checked(container, key, "list assignment index out of range"), value)
    current_trace().heap.change_contents(container)
    operator.setitem(container, key, value)


def _static_slice(container: object, key: slice, value: object = ()) -> slice:
    for each in (container, value):
        if (items := items_of(each)) is not None:
            raise NeedsConcrete("the length of a list that is changed through a slice", items.witness())
    return concrete(key, "a slice that changes a list")


def delete_item(container: list[object] | dict[object, object], key: Any) -> None:
    require_tracked(container)
    if isinstance(container, list) and not isinstance(key, slice):
        _pop(container, key)
        return
    key = _static_slice(container, key) if isinstance(container, list) else concrete(key, "a dict key")
    current_trace().heap.change_contents(container)
    operator.delitem(container, key)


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
    return container.pop(index)


def _insert(container: list[object], index: object, value: object) -> None:
    if items_of(container) is not None or isinstance(index := index_of(index), Value):
        return lists.insert(container, index_of(index), value)
    current_trace().heap.change_contents(container)
    container.insert(index, value)


def extend(container: list[object], iterable: object) -> None:
    if isinstance(iterable, list | tuple) and items_of(iterable) is None:
        for item in list(iterable):
            lists.append(container, item)
    else:
        traced(prelude.extend, container, to_list(iterable) if iterable is container else iterable)


def to_sorted(iterable: object, *, key: Function | None = None, reverse: object = False) -> list[object]:
    items = to_list(iterable)
    if items_of(items) is None:
        scores: list[Any] = items if key is None else [traced(key, item) for item in items]
        if not needs_tracing(scores):
            order = sorted(range(len(items)), key=scores.__getitem__, reverse=concrete(reverse))
            return lists.new_list([items[position] for position in order])
        if key is not None:
            pairs = traced(prelude.sorted_, lists.new_list(list(zip(scores, items))), key=_first_of, reverse=reverse)
            return to_list(traced(prelude.map_, _second_of, pairs))
    return traced(prelude.sorted_, items, key=key, reverse=reverse)


def _first_of(pair: tuple[object, object]) -> object:
    return pair[0]


def _second_of(pair: tuple[object, object]) -> object:
    return pair[1]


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
}


def needs_tracing(item: object) -> bool:
    """Whether comparing this would ask a stand-in, or run code of the user's."""
    if isinstance(item, list | tuple | dict):
        return any(map(needs_tracing, item.values() if isinstance(item, dict) else item))
    is_constant = isinstance(item, enum.Enum | type | int | float | str)
    return holds_staged(item) or (is_users_class(type(item)) and not is_constant)


def call_method(container: object, name: str, arguments: Arguments, keywords: Keywords) -> object:
    require_tracked(container)
    if isinstance(container, list) and name in _LIST_METHODS:
        return _LIST_METHODS[name](container, *arguments, **keywords)
    if name in ("index", "count") and len(arguments) == 1 and needs_tracing([container, arguments]):
        return traced(getattr(prelude, name), container, *arguments)
    if isinstance(container, dict):
        if name == "get" and holds_staged(arguments[0]):
            require_hashable(arguments[0])
            return traced(prelude.look_up, container, arguments[0], lambda: [*arguments, None][1])
        if name == "update" and arguments and type(container) is dict and isinstance(arguments[0], iteration.Generator):
            # What came before an exception stays.
            for pair in iteration.iterate(arguments[0]):
                set_item(container, *iteration.iterate(pair))
            arguments = ()
        elif name == "update" and arguments:
            arguments = [to_dict(*arguments)]
        elif arguments:
            arguments = [concrete(arguments[0], "a dict key"), *arguments[1:]]
    else:
        arguments = [list(iteration.iterate(a)) if isinstance(a, iteration.Generator) else a for a in arguments]
        arguments = concrete(arguments, "a set member")
    if name == "pop" and isinstance(container, set):
        iteration.members_in_order(container, is_exact=True)
    if name in MUTATORS:
        current_trace().heap.change_contents(container)
    result = getattr(container, name)(*arguments, **keywords)
    return current_trace().heap.new(result) if name not in ("get", "pop", "setdefault") else result


def to_dict(source: Any = (), /, **keywords: object) -> dict[Any, object]:
    require_tracked(source)
    pairs: Iterable[Any] = (
        source.items() if isinstance(source, dict) else [tuple(iteration.iterate(p)) for p in iteration.iterate(source)]
    )
    return current_trace().heap.new(dict(pairs, **keywords))


def concatenated(left: list[object], right: list[object]) -> list[object]:
    extend(result := to_list(left), right)
    return result


def repeated(items: list[object] | tuple[object, ...], count: object) -> object:
    times = index_of(count)
    if not isinstance(times, Value) and items_of(items) is None:
        return current_trace().heap.new(items * times)
    if not isinstance(items, list):
        raise NeedsConcrete("the length of a tuple", ops.as_value(times))
    return traced(prelude.repeated, items, count)


def contains(container: object, item: object) -> object:
    require_tracked(container)
    if isinstance(container, set | frozenset | dict):
        require_hashable(item)
        container = tuple(container)
    return traced(prelude.contains, container, item)
