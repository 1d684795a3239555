"""`collections`, `heapq` and `bisect`, and the built-ins that make containers or hash."""

import bisect
import collections
import functools
import heapq
from typing import Any

from to_static.boundary import current_trace, foreign, traced
from to_static.numpy_api.arguments.conversion import concrete
from to_static.numpy_api.declared import call_pure
from to_static.python_api.language import backings, containers, hashing, keyed, ordering
from to_static.python_api.library import memos
from to_static.python_api.library.builtin_functions import REPLACEMENTS, replaces
from to_static.tracing import Function, scalar
from to_static.values import items_of, iteration


def _made(empty: Any, /, *source: object, **named: object) -> object:
    current_trace().heap.new(empty)
    if source or named:
        keyed.call_method(empty, "__init__", source, named)
    return empty


def _deque(iterable: object = (), maxlen: object = None) -> object:
    if not current_trace().policy.is_plain:
        return backings.make_deque(iterable, maxlen)
    is_lazy = isinstance(iterable, iteration.Generator | iteration.Cursor)
    iterable = containers.to_list(iterable) if is_lazy else iterable
    if (items := items_of(iterable)) is not None and items.element.mutables():
        # The host would keep copies, and nothing would notice a write to either.
        items.refuse("the length of this deque")
    return foreign.call(collections.deque, (iterable, maxlen), {})


def _hash(item: object) -> object:
    return scalar(hashing.hash_of(item), True) if containers.needs_tracing(item) else hash(concrete(item))


def _ordering(original: Function, twin: Function, changes_list: bool) -> None:
    def call(*arguments: Any, **keywords: object) -> object:
        if foreign.holds_foreign((arguments, keywords)):
            return foreign.call_each(original, arguments, keywords)
        if original.__name__.startswith("heap") and not (arguments and isinstance(arguments[0], list)):
            raise TypeError(f"{original.__name__}() argument 1 must be list")
        is_known = all(isinstance(item, list | tuple | int | float | str) for item in arguments)
        if keywords or not is_known or containers.needs_tracing(arguments):
            return traced(twin, *arguments, **keywords)
        if not changes_list:
            return call_pure(original, arguments, {})
        current_trace().heap.change_contents(arguments[0])
        return original(*arguments)

    replaces(original)(call)


for _name in "heappush heappop heapreplace heappushpop heapify".split():
    _ordering(getattr(heapq, _name), getattr(ordering, _name), True)
for _name in "bisect_left bisect_right insort_left insort_right".split():
    _ordering(getattr(bisect, _name), getattr(ordering, _name), _name.startswith("insort"))
REPLACEMENTS[heapq.nsmallest] = functools.partial(traced, ordering.nsmallest)
REPLACEMENTS[heapq.nlargest] = functools.partial(traced, ordering.nlargest)
REPLACEMENTS[functools.lru_cache] = functools.partial(traced, memos.lru_cache)
REPLACEMENTS[functools.cache] = lambda function: traced(memos.memoized, function, None, False)
replaces(hash)(_hash)
replaces(collections.deque)(_deque)
replaces(set)(lambda *members: _made(set(), *members))
replaces(dict)(lambda *source, **named: _made({}, *source, **named) if source else _made(named))
replaces(collections.Counter)(lambda *source, **named: _made(collections.Counter(), *source, **named))
replaces(collections.OrderedDict)(lambda *source, **named: _made(collections.OrderedDict(), *source, **named))
replaces(collections.defaultdict)(lambda *given, **named: _made(collections.defaultdict(), *given, **named))
