"""The methods of a deque, whose items are in a list. They are traced like users' code."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from to_static.python_api.language.comparisons import backing_parts
from to_static.tracing import Function, Role, declare
from to_static.values.iteration import Walk

declare(__name__, Role.TRACED)

Deque = deque[Any]


def _items(self: Deque) -> list[Any]:
    return backing_parts(self)[0]


def _to_change(self: Deque) -> list[Any]:
    items, changes, _ = backing_parts(self)
    changes[0] += 1
    return items


def maxlen(self: Deque) -> int | None:
    return backing_parts(self)[2]


def _is_too_long(self: Deque, added: int = 0) -> bool:
    limit = maxlen(self)
    return limit is not None and len(self) + added > limit


def append(self: Deque, item: object) -> None:
    _to_change(self).append(item)
    if _is_too_long(self):
        _items(self).pop(0)


def appendleft(self: Deque, item: object) -> None:
    _to_change(self).insert(0, item)
    if _is_too_long(self):
        _items(self).pop()


def _take(self: Deque, position: int) -> object:
    if not _items(self):
        raise IndexError("pop from an empty deque")
    return _to_change(self).pop(position)


def extend(self: Deque, items: Iterable[object], add: Function = append) -> None:
    for item in list(items) if items is self else items:
        add(self, item)


def insert(self: Deque, position: int, item: object) -> None:
    if _is_too_long(self, 1):
        raise IndexError("deque already at its maximum size")
    _to_change(self).insert(position, item)


def rotate(self: Deque, steps: int = 1) -> None:
    items = _items(self)
    if len(items) > 1:
        _to_change(self)
        steps %= len(items)
        if steps * 2 <= len(items):
            for _ in range(steps):
                items.insert(0, items.pop())
        else:
            for _ in range(len(items) - steps):
                items.append(items.pop(0))


def _checked(self: Deque, position: Any) -> int:
    if isinstance(position, slice):
        raise TypeError("sequence index must be integer, not 'slice'")
    if not -len(self) <= position < len(self):
        raise IndexError("deque index out of range")
    return position


def _set_item(self: Deque, position: int, item: object) -> None:
    _items(self)[_checked(self, position)] = item


def _delete_item(self: Deque, position: int) -> None:
    del _to_change(self)[_checked(self, position)]


def _each(self: Deque, is_reversed: bool) -> object:
    items, changes, _ = backing_parts(self)
    before, count = changes[0], len(items)

    def require_unchanged() -> None:
        if changes[0] != before:
            raise RuntimeError("deque mutated during iteration")

    def item(position: int) -> object:
        require_unchanged()
        return items[count - 1 - position if is_reversed else position]

    def positions(receive: Function) -> None:
        for position in range(count):
            if receive(position):
                return
        require_unchanged()

    return Walk(positions, item)


def _grown(self: Deque, items: Iterable[object]) -> Deque:
    extend(self, items)
    return self


def _equals(self: Deque, other: object) -> object:
    return _items(self) == list(other) if isinstance(other, deque) else NotImplemented


def _copy(self: Deque) -> Deque:
    return deque(_items(self), maxlen(self))


METHODS: dict[str, Function] = {
    **{method.__name__: method for method in (append, appendleft, insert, rotate, maxlen)},
    "extend": lambda self, items: extend(self, items),
    "extendleft": lambda self, items: extend(self, items, appendleft),
    "pop": lambda self: _take(self, -1),
    "popleft": lambda self: _take(self, 0),
    "clear": lambda self: _to_change(self).clear(),
    "reverse": lambda self: _to_change(self).reverse(),
    "remove": lambda self, item: _to_change(self).remove(item),
    "count": lambda self, item: _items(self).count(item),
    "index": lambda self, *arguments: _items(self).index(*arguments),
    "copy": _copy,
    "__copy__": _copy,
    "__len__": lambda self: len(_items(self)),
    "__contains__": lambda self, item: item in _items(self),
    "__getitem__": lambda self, position: _items(self)[_checked(self, position)],
    "__setitem__": _set_item,
    "__delitem__": _delete_item,
    "__iter__": lambda self: _each(self, False),
    "__reversed__": lambda self: _each(self, True),
    "__iadd__": _grown,
    "__add__": lambda self, other: _grown(_copy(self), other) if isinstance(other, deque) else NotImplemented,
    "__eq__": _equals,
}
