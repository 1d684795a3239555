"""Functions of `itertools` as generator expressions. They are traced like users' code, so their loops can be staged."""

from collections.abc import Iterable
from typing import Any

from to_static.python_api.language.prelude import NOTHING
from to_static.tracing import Role, declare
from to_static.tracing.markers import Function, without

declare(__name__, Role.TRACED)


def chained(parts: Iterable[Iterable[object]]) -> object:
    return (item for part in parts for item in part)


def pairwise(iterable: Iterable[object]) -> object:
    last = NOTHING

    def pair_with(item: object) -> tuple[object, object]:
        nonlocal last
        before, last = last, item
        return before, item

    return ((without(before, NOTHING), item) for before, item in map(pair_with, iterable) if before is not NOTHING)


def accumulated(iterable: Iterable[Any], function: Function | None) -> object:
    total = NOTHING

    def add(item: Any) -> object:
        nonlocal total
        if total is NOTHING:
            result = item
        elif function is None:
            result = without(total, NOTHING) + item
        else:
            result = function(without(total, NOTHING), item)
        total = result
        return result

    return (add(item) for item in iterable)


def grouped(items: Any) -> object:
    """A group is emptied when the next is asked for, since the library's share one iterator."""
    start = 0
    while start < len(items):
        key = items[start]
        group = [key]
        start += 1
        while start < len(items) and key == items[start]:
            group.append(items[start])
            start += 1
        yield key, iter(group)
        group.clear()
