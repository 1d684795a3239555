"""`functools.lru_cache` on a dict that the run may hold. It is traced like users' code."""

from collections import OrderedDict
from functools import _CacheInfo, update_wrapper
from typing import Any

from to_static.tracing import Arguments, Function, Keywords, Role, Thunk, declare

declare(__name__, Role.TRACED)


def key_of(arguments: Arguments, keywords: Keywords, is_typed: bool) -> object:
    """As in Python, a lone int is another key than an equal float."""
    key = (*arguments, *keywords.items())
    if is_typed:
        return key, *[type(item) for item in (*arguments, *keywords.values())]
    return (key, type(arguments[0]) is int) if len(key) == len(arguments) == 1 else (key,)


def recalled(memo: dict[object, object], key: object, compute: Thunk) -> object:
    if key in memo:
        return memo[key]
    memo[key] = result = compute()
    return result


def memoized(function: Function, maxsize: int | None, typed: bool) -> Function:
    memo: OrderedDict[object, object] = OrderedDict()
    hits = misses = 0

    def wrapper(*arguments: object, **keywords: object) -> object:
        nonlocal hits, misses
        key = key_of(arguments, keywords, typed)
        if key in memo:
            hits += 1
            if maxsize is not None:
                memo.move_to_end(key)
            return memo[key]
        misses += 1
        result = function(*arguments, **keywords)
        if maxsize is None or key not in memo:
            memo[key] = result
        if maxsize is not None and len(memo) > max(maxsize, 0):
            memo.popitem(last=False)
        return result

    def cache_clear() -> None:
        nonlocal hits, misses
        hits = misses = 0
        memo.clear()

    result: Any = update_wrapper(wrapper, function)
    result.cache_clear, result.cache_info = cache_clear, lambda: _CacheInfo._make((hits, misses, maxsize, len(memo)))
    return result


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Function:
    if callable(maxsize):
        return memoized(maxsize, 128, typed)
    return lambda function: memoized(function, maxsize, typed)
