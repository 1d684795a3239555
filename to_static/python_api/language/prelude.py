"""Builtins written in plain Python. They are rewritten and traced like users' code, so their loops can be staged."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.python_api.language.comparisons import are_one, require_ordered
from to_static.tracing.markers import without
from to_static.tracing.ownership import Role, declare

declare(__name__, Role.TRACED)


NOTHING: Any = object()


def sum_(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def prod(iterable: Any, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def any_(iterable: Any) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Any) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def extreme(iterable: Any, key: Any, default: Any, largest: bool) -> Any:
    best = best_score = NOTHING
    for item in iterable:
        score = item if key is None else key(item)
        if best_score is NOTHING or (score > best_score if largest else score < best_score):
            best, best_score = item, score
    if best is not NOTHING:
        return without(best, NOTHING)
    if default is NOTHING:
        raise ValueError(("max" if largest else "min") + "() iterable argument is empty")
    return default


def list_(iterable: Any) -> list[Any]:
    result = []
    for item in iterable:
        result.append(item)
    return result


def extend(target: list[Any], iterable: Any) -> None:
    for item in iterable:
        target.append(item)


def repeated(items: list[Any], count: int) -> list[Any]:
    result = []
    for _ in range(count):
        for item in items:
            result.append(item)
    return result


def sorted_(iterable: Any, *, key: Any = None, reverse: bool = False) -> list[Any]:
    """An insertion sort, for keys that only the run knows."""
    items: list[Any] = []
    scores: list[Any] = []
    for item in iterable:
        score = item if key is None else key(item)
        require_ordered(score)
        items.append(item)
        scores.append(score)
        position = len(items) - 1
        while position > 0 and (scores[position - 1] < score if reverse else score < scores[position - 1]):
            items[position], scores[position] = items[position - 1], scores[position - 1]
            position -= 1
        items[position], scores[position] = item, score
    return items


def contains(container: Any, wanted: Any) -> bool:
    for item in container:
        if are_one(item, wanted) or item == wanted:
            return True
    return False


def index(container: Any, wanted: Any) -> int:
    for position, item in enumerate(container):
        if are_one(item, wanted) or item == wanted:
            return position
    raise ValueError("the value is not in the sequence")


def count(container: Any, wanted: Any) -> int:
    total = 0
    for item in container:
        if are_one(item, wanted) or item == wanted:
            total += 1
    return total


def compare_sequences(left: Any, right: Any, compare: Any, if_unequal: bool | None) -> Any:
    if if_unequal is not None and isinstance(left, list) and len(left) != len(right):
        return if_unequal
    for a, b in zip(left, right):
        if not (are_one(a, b) or a == b):
            return compare(a, b) if if_unequal is None else if_unequal
    return compare(len(left), len(right))


def compare_dicts(left: Any, right: Any) -> bool:
    if len(left) != len(right):
        return False
    for key in left:
        if key not in right or not (are_one(left[key], right[key]) or left[key] == right[key]):
            return False
    return True


def all_equal(left: Any, right: Any) -> Any:
    result = True
    for a, b in zip(left, right):
        result = result and a == b
    return result


def look_up(mapping: Any, wanted: Any, missing: Any) -> Any:
    for key in mapping:
        if key == wanted:
            return mapping[key]
    return missing()


def drain(iterator: Any, receive: Any) -> None:
    while True:
        try:
            item = next(iterator)
        except StopIteration:
            return
        if receive(item):
            return


def drain_by_position(sequence: Any, receive: Any) -> None:
    position = 0
    while True:
        try:
            item = sequence[position]
        except IndexError:
            return
        if receive(item):
            return
        position += 1


def chosen(sequence: Any, draw_position: Any) -> Any:
    return sequence[draw_position(len(sequence))]


def picked(sequence: Any, positions: Any) -> Any:
    return (sequence[position] for position in positions)


def first(iterable: Any, default: Any) -> Any:
    for item in iterable:
        return item
    if default is NOTHING:
        raise StopIteration
    return default


def reduce(function: Any, iterable: Any, total: Any = NOTHING) -> Any:
    for item in iterable:
        total = item if total is NOTHING else function(total, item)
    if total is NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return without(total, NOTHING)


def map_(function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables))


def filter_(function: Any, iterable: Any) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))


def enumerated(generator: Any, start: Any) -> Any:
    position = start - 1
    return ((position := position + 1, item) for item in generator)


def from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter)
    if count > len(items):
        raise ValueError("iterator too short")
    return np.array(items if count < 0 else items[:count], dtype)


def along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.stack([np.asarray(func1d(row, *args, **kwargs)) for row in rows.reshape(-1, rows.shape[-1])])
    results, first = results.reshape(rows.shape[:-1] + results.shape[1:]), axis % rows.ndim
    added = range(rows.ndim - 1, results.ndim)
    return np.moveaxis(results, list(added), list(range(first, first + len(added))))


def cond(pred: Any, true_fn: Any, false_fn: Any) -> Any:
    if pred:
        return true_fn and true_fn()
    return false_fn and false_fn()


def while_loop(test: Any, body: Any, variables: Any) -> list[Any]:
    state = tuple(variables)
    while test(*state):
        result = body(*state)
        state = tuple(result) if isinstance(result, (list, tuple)) else (result,)
    return list(state)
