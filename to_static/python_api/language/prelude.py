"""Builtins written in plain Python. They are rewritten and traced like users' code, so their loops can be staged."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import gt, lt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from to_static.python_api.language.comparisons import are_one
from to_static.tracing import Role, declare
from to_static.tracing.markers import Function, Thunk, without
from to_static.tracing.protocol import T

declare(__name__, Role.TRACED)


NOTHING: Any = object()


def sum_(iterable: Iterable[Any], start: Any = 0) -> object:
    for item in iterable:
        start = start + item
    return start


def prod(iterable: Iterable[Any], *, start: Any = 1) -> object:
    for item in iterable:
        start = start * item
    return start


def any_(iterable: Iterable[object]) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Iterable[object]) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def extreme(iterable: Iterable[T], key: Callable[[T], Any] | None, default: object, largest: bool) -> object:
    best = best_score = NOTHING
    for item in iterable:
        score: Any = item if key is None else key(item)
        if best_score is NOTHING or (gt if largest else lt)(score, without(best_score, NOTHING)):
            best, best_score = item, score
    if best is not NOTHING:
        return without(best, NOTHING)
    if default is NOTHING:
        raise ValueError(("max" if largest else "min") + "() iterable argument is empty")
    return default


def list_(iterable: Iterable[T]) -> list[T]:
    result = []
    for item in iterable:
        result.append(item)
    return result


def extend(target: list[T], iterable: Iterable[T]) -> None:
    for item in iterable:
        target.append(item)


def hand_over(iterable: Iterable[object], receive: Function) -> bool:
    """Whether the receiver has asked for no more."""
    for item in iterable:
        if receive(item):
            return True
    return False


def contains(container: Iterable[object], wanted: object) -> bool:
    for item in container:
        if are_one(item, wanted) or item == wanted:
            return True
    return False


def index(container: Sequence[object], wanted: object, start: int = 0, stop: int | None = None) -> int:
    first = max(start + len(container), 0) if start < 0 else start
    for position, item in enumerate(container if stop is None and are_one(start, 0) else container[start:stop]):
        if are_one(item, wanted) or item == wanted:
            return position + first
    raise ValueError("the value is not in the sequence")


def count(container: Iterable[object], wanted: object) -> int:
    total = 0
    for item in container:
        if are_one(item, wanted) or item == wanted:
            total += 1
    return total


def compare_sequences(
    left: Sequence[object], right: Sequence[object], compare: Function, if_unequal: bool | None
) -> object:
    if if_unequal is not None and isinstance(left, list) and len(left) != len(right):
        return if_unequal
    for a, b in zip(left, right):
        if not (are_one(a, b) or a == b):
            return compare(a, b) if if_unequal is None else if_unequal
    return compare(len(left), len(right))


def compare_dicts(left: Mapping[object, object], right: Mapping[object, object]) -> bool:
    if len(left) != len(right):
        return False
    for key in left:
        if key not in right or not (are_one(left[key], right[key]) or left[key] == right[key]):
            return False
    return True


def all_equal(left: Sequence[object], right: Sequence[object]) -> object:
    result = True
    for a, b in zip(left, right):
        result = result and a == b
    return result


def look_up(pairs: Iterable[tuple[object, object]], is_wanted: Function, missing: Function) -> object:
    for key, value in pairs:
        if is_wanted(key):
            return value
    return missing()


def from_keys(mapping: dict[object, object], keys: Iterable[object], value: object = None) -> object:
    for key in keys:
        mapping[key] = value
    return mapping


def deepened(container: Any, deepcopy: Function) -> object:
    """A shallow copy of a dict, a set or a deque, with copies in place of what it holds."""
    if not isinstance(container, set):
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            container[key] = deepcopy(container[key])
    return container


def zipped(others: Sequence[Sequence[object]], generator: Iterable[object], receive: Function) -> None:
    position = 0
    for item in generator:
        for other in others:
            if position >= len(other):
                return
        if receive((item, *[other[position] for other in others])):
            return
        position += 1


def drain(iterator: Iterator[object], receive: Function) -> None:
    while True:
        try:
            item = next(iterator)
        except StopIteration:
            return
        if receive(item):
            return


def drain_by_position(sequence: Sequence[object], receive: Function) -> None:
    position = 0
    while True:
        try:
            item = sequence[position]
        except IndexError:
            return
        if receive(item):
            return
        position += 1


def chosen(sequence: Sequence[object], draw_position: Callable[[int], int]) -> object:
    return sequence[draw_position(len(sequence))]


def picked(sequence: Sequence[object], positions: Iterable[int]) -> object:
    return (sequence[position] for position in positions)


def first(iterable: Iterable[object], default: object) -> object:
    for item in iterable:
        return item
    if default is NOTHING:
        raise StopIteration
    return default


def reduce(function: Function, iterable: Iterable[object], initial: object = NOTHING) -> object:
    total = initial
    for item in iterable:
        total = item if total is NOTHING else function(total, item)
    if total is NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return without(total, NOTHING)


def map_(function: Function, *iterables: Iterable[object]) -> object:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables))


def map_strictly(function: Function, *iterables: Iterable[object], strict: bool = False) -> object:
    return (function(*items) for items in zip(*iterables, strict=True)) if strict else map_(function, *iterables)


def filter_(function: Function | None, iterable: Iterable[object]) -> object:
    return (item for item in iterable if (item if function is None else function(item)))


def from_iterable(iter: Iterable[object], dtype: DTypeLike, count: int = -1) -> object:
    items = list(iter)
    if count > len(items):
        raise ValueError("iterator too short")
    return np.array(items if count < 0 else items[:count], dtype)


def along_axis(func1d: Function, axis: int, arr: ArrayLike, *args: object, **kwargs: object) -> object:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.stack([np.asarray(func1d(row, *args, **kwargs)) for row in rows.reshape(-1, rows.shape[-1])])
    results, first = results.reshape(rows.shape[:-1] + results.shape[1:]), axis % rows.ndim
    added = range(rows.ndim - 1, results.ndim)
    return np.moveaxis(results, list(added), list(range(first, first + len(added))))


def cond(pred: object, true_fn: Thunk | None, false_fn: Thunk | None) -> object:
    if pred:
        return true_fn and true_fn()
    return false_fn and false_fn()


def while_loop(test: Function, body: Function, variables: Iterable[object]) -> list[object]:
    state = tuple(variables)
    while test(*state):
        result = body(*state)
        state = tuple(result) if isinstance(result, (list, tuple)) else (result,)
    return list(state)


def call_within(manager: Any, function: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> Any:
    with manager:
        return function(*arguments, **keywords)


def decorated_by(manager: object, function: Function) -> Function:
    @functools.wraps(function)
    def decorated(*arguments: object, **keywords: object) -> object:
        return call_within(manager, function, arguments, keywords)

    return decorated
