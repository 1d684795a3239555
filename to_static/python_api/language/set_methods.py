"""The methods of a set that has a hash table. They add, remove and resize in CPython's steps, which gives its order."""

from collections.abc import Iterable
from typing import Any

from to_static.python_api.language.comparisons import are_one
from to_static.python_api.language.table_steps import (
    add_entry,
    as_table,
    become,
    changes_of,
    clear,
    count_of_slots,
    drop_dummies,
    entry_in,
    fill_of,
    find,
    finger_of,
    has_table,
    key_at,
    lose_order,
    remove_slot,
    require_order,
    require_unchanged,
    resize,
    set_finger,
    size_of,
    twin_of,
)
from to_static.tracing import Function, Role, declare
from to_static.values.iteration import Walk

declare(__name__, Role.TRACED)

Set = set[Any]


def _empty() -> Set:
    return as_table(set())


def _is_set(item: object) -> bool:
    return isinstance(item, (set, frozenset))


def in_any_order(self: Any) -> Any:
    """The members, for a use to which their order does not matter or is not shown."""
    if not isinstance(self, set) or not has_table(self):
        return self
    before = changes_of(self)

    def member(entry: int) -> object:
        require_unchanged(self, before)
        return key_at(self, entry)

    def entries(receive: Function) -> None:
        require_unchanged(self, before)
        for slot in range(count_of_slots(self)):
            entry = entry_in(self, slot)
            if entry >= 0:
                if receive(entry):
                    return
                require_unchanged(self, before)

    return Walk(entries, member)


def _in_order(self: Set) -> object:
    require_order(self)
    return in_any_order(self)


def contains(self: Set, member: object) -> bool:
    return find(self, member)[1] >= 0


def add(self: Set, member: object) -> None:
    found = find(self, member)
    if found[1] < 0:
        add_entry(self, found, member)


def _was_removed(self: Set, member: object) -> bool:
    slot, entry, _ = find(self, member)
    if entry >= 0:
        remove_slot(self, slot)
    return entry >= 0


def discard(self: Set, member: object) -> None:
    _was_removed(self, member)


def remove(self: Set, member: object) -> None:
    if not _was_removed(self, member):
        raise KeyError(member)


def pop(self: Set) -> object:
    if not size_of(self):
        raise KeyError("pop from an empty set")
    require_order(self)
    mask = count_of_slots(self) - 1
    slot = finger_of(self) & mask
    while entry_in(self, slot) < 0:
        slot = (slot + 1) & mask
    member = key_at(self, entry_in(self, slot))
    remove_slot(self, slot)
    set_finger(self, slot + 1)
    return member


def _merge(self: Set, other: Any) -> None:
    """Add what has a known number of distinct members."""
    count = len(other)
    if not count and _is_set(other):
        return
    if (fill_of(self) + count) * 5 >= (count_of_slots(self) - 1) * 3:
        resize(self, (size_of(self) + count) * 2)
    if _is_set(other) and not fill_of(self):
        twin = twin_of(other)
        if count_of_slots(self) == count_of_slots(twin) and fill_of(twin) == count:
            become(self, twin)
            return
    lose_order(self, other)
    for member in in_any_order(other):
        add(self, member)


def update(self: Set, *others: Iterable[object]) -> None:
    for other in others:
        if _is_set(other) or type(other) is dict:
            if self is not other:
                _merge(self, other)
        else:
            for member in other:
                add(self, member)


def copy(self: Iterable[object]) -> Set:
    update(result := _empty(), self)
    return result


def union(self: Set, *others: Iterable[object]) -> Set:
    result = copy(self)
    for other in others:
        if other is not self:
            update(result, other)
    return result


def _those_in(members: Iterable[object], other: Any, is_wanted: bool) -> Set:
    lose_order(result := _empty(), members)
    for member in in_any_order(members):
        if (member in other) == is_wanted:
            add(result, member)
    return result


def intersection(self: Set, *others: Any) -> Set:
    for other in others:
        if other is self:
            self = copy(self)
        else:
            result = _empty()
            if _is_set(other) and len(other) > len(self):
                become(result, _those_in(self, other, True))
            else:
                become(result, _those_in(other, self, True))
            self = result
    return self if others else copy(self)


def intersection_update(self: Set, *others: Iterable[object]) -> None:
    become(self, intersection(self, *others))


def difference_update(self: Set, *others: Iterable[object]) -> None:
    for other in others:
        if other is self:
            clear(self)
        else:
            for member in in_any_order(other):
                _was_removed(self, member)
            if fill_of(self) - size_of(self) > (count_of_slots(self) - 1) // 4:
                drop_dummies(self)


def difference(self: Set, *others: Any) -> Set:
    result = _empty()
    if others and (_is_set(others[0]) or type(others[0]) is dict) and len(self) >> 2 <= len(others[0]):
        become(result, _those_in(self, others[0], False))
    else:
        update(result, self)
        difference_update(result, *others[:1])
    difference_update(result, *others[1:])
    return result


def symmetric_difference_update(self: Set, other: Iterable[object]) -> None:
    if other is self:
        clear(self)
        return
    other = other if _is_set(other) or type(other) is dict else copy(other)
    lose_order(self, other)
    for member in in_any_order(other):
        if not _was_removed(self, member):
            add(self, member)


def symmetric_difference(self: Set, other: Iterable[object]) -> Set:
    symmetric_difference_update(result := copy(other), self)
    return result


def issubset(self: Any, other: Iterable[object]) -> bool:
    other = other if _is_set(other) else copy(other)
    return all(member in other for member in in_any_order(self))


def issuperset(self: Set, other: Iterable[object]) -> bool:
    return all(member in self for member in in_any_order(other))


def isdisjoint(self: Set, other: Iterable[object]) -> bool:
    return not any(member in self for member in in_any_order(other))


def _initialize(self: Set, members: Iterable[object] = ()) -> None:
    clear(self)
    update(self, members)


def _in_place(self: Set, change: Function, other: object) -> object:
    if not _is_set(other):
        return NotImplemented
    change(self, other)
    return self


def _with_set(operate: Function, left: object, right: object) -> object:
    return operate(left, right) if _is_set(left) and _is_set(right) else NotImplemented


def _equals(self: Set, other: Set) -> bool:
    return are_one(self, other) or (len(self) == len(other) and issubset(self, other))


def _is_proper_subset(self: Set, other: Set) -> bool:
    return len(self) < len(other) and issubset(self, other)


_NAMED: tuple[Function, ...] = (
    *(add, discard, remove, pop, clear, copy, update, union, intersection, difference, symmetric_difference),
    *(intersection_update, difference_update, symmetric_difference_update, issubset, issuperset, isdisjoint),
)
METHODS: dict[str, Function] = {
    **{method.__name__: method for method in _NAMED},
    "__len__": size_of,
    "__iter__": _in_order,
    "__contains__": contains,
    "__init__": _initialize,
    "__copy__": copy,
    "__or__": lambda self, other: _with_set(union, self, other),
    "__ror__": lambda self, other: _with_set(union, other, self),
    "__and__": lambda self, other: _with_set(intersection, self, other),
    "__rand__": lambda self, other: _with_set(intersection, other, self),
    "__sub__": lambda self, other: _with_set(difference, self, other),
    "__rsub__": lambda self, other: _with_set(difference, other, self),
    "__xor__": lambda self, other: _with_set(symmetric_difference, self, other),
    "__rxor__": lambda self, other: _with_set(symmetric_difference, other, self),
    "__eq__": lambda self, other: _with_set(_equals, self, other),
    "__le__": lambda self, other: _with_set(issubset, self, other),
    "__ge__": lambda self, other: _with_set(issubset, other, self),
    "__lt__": lambda self, other: _with_set(_is_proper_subset, self, other),
    "__gt__": lambda self, other: _with_set(_is_proper_subset, other, self),
    "__ior__": lambda self, other: _in_place(self, update, other),
    "__iand__": lambda self, other: _in_place(self, intersection_update, other),
    "__isub__": lambda self, other: _in_place(self, difference_update, other),
    "__ixor__": lambda self, other: _in_place(self, symmetric_difference_update, other),
}
