"""The methods of a dict that has a hash table, and of its views. They are traced like users' code."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

from to_static.python_api.language.comparisons import are_one, empty_like, is_a, on_missing, plain_method
from to_static.python_api.language.prelude import NOTHING
from to_static.python_api.language.table_steps import (
    add_entry,
    as_table,
    become,
    changes_of,
    clear,
    count_of_entries,
    find,
    first_entry,
    is_live,
    key_at,
    lose_order,
    move_entry_to_end,
    remove_slot,
    require_unchanged,
    set_value,
    size_of,
    slot_of,
    value_at,
)
from to_static.tracing import Function, Role, declare
from to_static.values.containers.dict_views import View
from to_static.values.iteration import Walk

declare(__name__, Role.TRACED)

Dict = dict[Any, Any]


def contains(self: Dict, key: object) -> bool:
    return find(self, key)[1] >= 0


def get_item(self: Dict, key: object) -> object:
    entry = find(self, key)[1]
    return value_at(self, entry) if entry >= 0 else on_missing(self, key)


def get(self: Dict, key: object, default: object = None) -> object:
    entry = find(self, key)[1]
    return value_at(self, entry) if entry >= 0 else default


def set_item(self: Dict, key: object, value: object) -> None:
    found = find(self, key)
    if found[1] >= 0:
        set_value(self, found[1], value)
    else:
        add_entry(self, found, key, value)


def setdefault(self: Dict, key: object, default: object = None) -> object:
    found = find(self, key)
    if found[1] >= 0:
        return value_at(self, found[1])
    add_entry(self, found, key, default)
    return default


def pop(self: Dict, key: object, default: object = NOTHING) -> object:
    slot, entry, _ = find(self, key)
    if entry >= 0:
        value = value_at(self, entry)
        remove_slot(self, slot)
        return value
    if default is NOTHING:
        raise KeyError(key)
    return default


def delete_item(self: Dict, key: object) -> None:
    pop(self, key, None if is_a(self, Counter) else NOTHING)


def popitem(self: Dict, last: bool = True) -> tuple[object, object]:
    if not size_of(self):
        raise KeyError("dictionary is empty" if is_a(self, OrderedDict) else "popitem(): dictionary is empty")
    entry = count_of_entries(self) - 1 if last else first_entry(self)
    item = key_at(self, entry), value_at(self, entry)
    remove_slot(self, slot_of(self, entry))
    return item


def move_to_end(self: Dict, key: object, last: bool = True) -> None:
    slot, entry, _ = find(self, key)
    if entry < 0:
        raise KeyError(key)
    if entry == (count_of_entries(self) - 1 if last else first_entry(self)):
        return
    if last:
        move_entry_to_end(self, slot)
    else:
        held, value = key_at(self, entry), value_at(self, entry)
        remove_slot(self, slot)
        others = list(self.items())
        clear(self)
        add_entry(self, find(self, held), held, value)
        for other, item in others:
            set_item(self, other, item)


def pairs_of(source: Any) -> Iterable[Any]:
    if isinstance(source, dict):
        return source.items()
    return ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118


def update(self: Dict, source: object = (), /, **named: object) -> None:
    """Also for a dict without a table. Only an OrderedDict asks its class to store each item."""
    store = self.__setitem__ if is_a(self, OrderedDict) else plain_method(self, "__setitem__")
    for key, value in pairs_of(source):
        store(key, value)
    for key, value in named.items():
        store(key, value)


def copy(self: Dict) -> Dict:
    become(result := as_table(empty_like(self)), self)
    return result


def merged(self: Dict, other: object) -> Any:
    if not isinstance(self, dict) or not isinstance(other, dict):
        return NotImplemented
    update(result := self.copy(), other)
    return result


def merge(self: Dict, other: object) -> Dict:
    update(self, other)
    return self


def equals(self: Dict, other: object) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    if is_a(self, Counter) and is_a(other, Counter):
        return all(self[key] == other[key] for key in self) and all(self[key] == other[key] for key in other)
    if len(self) != len(other):
        return False
    for key, value in self.items():
        if key not in other or not (are_one(value, other[key]) or value == other[key]):
            return False
    return not (is_a(self, OrderedDict) and is_a(other, OrderedDict)) or list(self) == list(other)


def _item_at(self: Dict, kind: str, entry: int) -> object:
    if kind == "items":
        return key_at(self, entry), value_at(self, entry)
    return key_at(self, entry) if kind == "keys" else value_at(self, entry)


def _each(self: Dict, kind: str, is_reversed: bool) -> object:
    before = changes_of(self)

    def item(entry: int) -> object:
        require_unchanged(self, before)
        return _item_at(self, kind, entry)

    def entries(receive: Function) -> None:
        require_unchanged(self, before)
        first, end = first_entry(self), count_of_entries(self)
        for position in range(end - first):
            entry = end - 1 - position if is_reversed else first + position
            if is_live(self, entry):
                if receive(entry):
                    return
                require_unchanged(self, before)

    return Walk(entries, item)


def _view_contains(view: View, wanted: Any) -> bool:
    if view.shows == "keys":
        return contains(view.owner, wanted)
    return any(are_one(item, wanted) or item == wanted for item in view)


def _as_set(side: Any) -> set[object]:
    return set(side.owner if is_a(side, View) and side.shows == "keys" else side)


def _as_sets(change: str, left: object, right: object) -> object:
    """CPython's `&` and `^` of views take other steps than those of sets, so their order is not known."""
    if any(is_a(side, View) and side.shows == "values" for side in (left, right)):  # type: ignore[attr-defined]
        return NotImplemented
    getattr(result := as_table(_as_set(left)), change)(item for item in right)  # type: ignore[attr-defined]
    if change in ("intersection_update", "symmetric_difference_update"):
        lose_order(result)
    return result


def _set_operators(name: str, change: str) -> dict[str, Function]:
    return {f"__{name}__": partial(_as_sets, change), f"__r{name}__": lambda view, other: _as_sets(change, other, view)}


VIEW_METHODS: dict[str, Function] = {
    "__len__": lambda view: size_of(view.owner),
    "__iter__": lambda view: _each(view.owner, view.shows, False),
    "__reversed__": lambda view: _each(view.owner, view.shows, True),
    "__contains__": _view_contains,
    **_set_operators("or", "update"),
    **_set_operators("sub", "difference_update"),
    **_set_operators("and", "intersection_update"),
    **_set_operators("xor", "symmetric_difference_update"),
}
METHODS: dict[str, Function] = {
    "__len__": size_of,
    "__iter__": lambda self: _each(self, "keys", False),
    "__reversed__": lambda self: _each(self, "keys", True),
    "__contains__": contains,
    "__getitem__": get_item,
    "__setitem__": set_item,
    "__delitem__": delete_item,
    "__init__": update,
    "__eq__": equals,
    "__or__": merged,
    "__ror__": lambda self, other: merged(other, self),
    "__ior__": merge,
    "__copy__": copy,
    "keys": lambda self: View(self, "keys", VIEW_METHODS),
    "values": lambda self: View(self, "values", VIEW_METHODS),
    "items": lambda self: View(self, "items", VIEW_METHODS),
    **{method.__name__: method for method in (get, setdefault, pop, popitem, move_to_end, update, copy, clear)},
}


def count(self: Dict, source: Any = None, /, **named: object) -> None:
    if isinstance(source, Mapping):
        is_first = not self
        for key, number in source.items():
            self[key] = number if is_first else number + self.get(key, 0)
    elif source is not None:
        for key in source:
            self[key] = self.get(key, 0) + 1
    if named:
        count(self, named)


def subtract(self: Dict, source: Any = None, /, **named: object) -> None:
    if isinstance(source, Mapping):
        for key, number in source.items():
            self[key] = self.get(key, 0) - number
    elif source is not None:
        for key in source:
            self[key] = self.get(key, 0) - 1
    if named:
        subtract(self, named)


def most_common(self: Dict, n: int | None = None) -> list[tuple[object, object]]:
    ranked = sorted(self.items(), key=itemgetter(1), reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


def _combined(self: Dict, other: Dict, combine: Function) -> Any:
    """What is positive of `combine` of each key's two counts."""
    if not is_a(other, Counter):
        return NotImplemented
    result: Counter[object] = Counter()
    for key, own in self.items():
        if (number := combine(own, other[key])) > 0:  # type: ignore[operator]
            result[key] = number  # type: ignore[assignment]
    for key, theirs in other.items():
        if key not in self and (number := combine(0, theirs)) > 0:  # type: ignore[operator]
            result[key] = number  # type: ignore[assignment]
    return result


def _changed(self: Dict, change: Function, other: Dict) -> Dict:
    change(self, other)
    for key in [key for key, number in self.items() if not number > 0]:
        del self[key]
    return self


def _keep_larger(self: Dict, other: Dict) -> None:
    for key, number in other.items():
        if number > self[key]:
            self[key] = number


# These serve a Counter without a table too.
COUNTER_METHODS: dict[str, Function] = {
    "__init__": count,
    "update": count,
    "subtract": subtract,
    "most_common": most_common,
    "total": lambda self: sum(self.values()),
    "elements": lambda self: (key for key, number in self.items() for _ in range(number)),
    "__add__": lambda self, other: _combined(self, other, _sum),
    "__sub__": lambda self, other: _combined(self, other, _difference),
    "__or__": lambda self, other: _combined(self, other, max),
    "__and__": lambda self, other: _combined(self, other, _smaller),
    "__pos__": lambda self: _combined(self, Counter(), _sum),
    "__neg__": lambda self: _combined(Counter(), self, _difference),
    "__iadd__": lambda self, other: _changed(self, count, other),
    "__isub__": lambda self, other: _changed(self, subtract, other),
    "__ior__": lambda self, other: _changed(self, _keep_larger, other),
}


def _sum(own: Any, theirs: Any) -> object:
    return own + theirs


def _difference(own: Any, theirs: Any) -> object:
    return own - theirs


def _smaller(own: Any, theirs: Any) -> object:
    return own if own < theirs else theirs
