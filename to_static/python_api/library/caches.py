"""Calls of a function under `functools.cache` or `lru_cache`, whose cache stays the one that Python uses."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

from to_static.boundary import current_trace, foreign
from to_static.boundary.cupy_names import cupy_raises
from to_static.ir import building
from to_static.python_api.language import backings
from to_static.python_api.language.recursion import Memoized
from to_static.python_api.library import memos
from to_static.tracing import Arguments, Record, ends_trace
from to_static.tracing.markers import Function, Keywords, Staged, Thunk, Unreachable, type_of
from to_static.values import StagedArray
from to_static.values.arrays.staged import is_cupys


class _Cached:
    def __init__(self) -> None:
        # What the caches hold, and the objects that memoized functions made for unknown arguments, with when.
        self.calls: dict[Hashable, object] = {}
        self.results: list[tuple[object, Record, int]] = []
        self.tables: dict[object, dict[object, object]] = {}


def call_cached(
    wrapper: functools._lru_cache_wrapper[object], arguments: tuple[object, ...], keywords: Keywords, call: Function
) -> object:
    """With known arguments and no effects, the guards ask the cache. Otherwise the host does, if that could show."""
    trace, given = current_trace(), [*arguments, *keywords.values()]
    for item in foreign.nested(tuple(given)):
        if is_cupys(item):
            cupy_raises("hashing an array")
        if isinstance(item, StagedArray | list | dict | set):
            raise TypeError(f"unhashable type: '{type_of(item).__name__}'")
    if wrapper in trace.policy.on_host:
        return foreign.call(wrapper, arguments, keywords)
    sources = list(map(_source, given))
    if None in sources:
        result = _without_effects(wrapper, lambda: _call_unknown(wrapper, arguments, keywords, call))
        # Python would give the same object for the same arguments, so a write to it would last.
        for part in foreign.nested(result):
            if (record := trace.heap.find_memory(part)) and not record.source:
                trace.part(_Cached).results.append((wrapper, record, trace.journal.now()))
        return result
    key = wrapper, arguments, tuple(keywords.items()), tuple(map(type, given))
    known = trace.part(_Cached).calls
    if key not in known:
        with trace.attempt() as attempt:
            trace.part(Memoized).add(getattr(wrapper.__wrapped__, "__code__", None))
            _without_effects(wrapper, lambda: call(wrapper.__wrapped__, *arguments, **keywords))
            attempt.undo()
        known[key] = _from_cache(wrapper, arguments, keywords, sources)
    return known[key]


def remembered(wrapper: Any, arguments: Arguments, keywords: Keywords) -> object:
    """For a cache of NumPy or SciPy. Their functions of known arguments have no effects."""
    given = [*arguments, *keywords.values()]
    if None in (sources := list(map(_source, given))):
        return call_cached(wrapper, tuple(arguments), keywords, current_trace().operators.call)
    if type(answer := wrapper(*arguments, **keywords)) is bool:
        return answer
    return _from_cache(wrapper, arguments, keywords, sources)


def _from_cache(wrapper: Any, arguments: Arguments, keywords: Keywords, sources: list[str | None]) -> object:
    trace, given = current_trace(), [*arguments, *keywords.values()]
    labels = [""] * len(arguments) + [f"{name}=" for name in keywords]
    passed = ", ".join(f"{label}{source}" for label, source in zip(labels, sources))
    with building(None):
        real = wrapper(*arguments, **keywords)
    path = f"{wrapper.__name__}({', '.join(repr(item)[:20] for item in given)})"
    return trace.outside.bring(real, f"{trace.outside.guards.constant(wrapper)}({passed})", path)


def _call_unknown(wrapper: Any, arguments: Arguments, keywords: Keywords, call: Function) -> object:
    """A recursion would repeat its work without a cache, so each run keeps one of its own."""
    trace, function, tables = current_trace(), wrapper.__wrapped__, current_trace().part(_Cached).tables
    if getattr(function, "__code__", None) not in trace.policy.recursive:
        return call(function, *arguments, **keywords)
    if wrapper not in tables:
        tables[wrapper] = trace.at_entry(backings.lasting_table)
    key = call(memos.key_of, arguments, keywords, wrapper.cache_parameters()["typed"])
    return call(memos.recalled, tables[wrapper], key, lambda: call(function, *arguments, **keywords))


def require_results_unchanged() -> None:
    for wrapper, record, time in current_trace().part(_Cached).results:
        if record.written > time:
            raise foreign.leave_to_host(wrapper)


def _source(item: object) -> str | None:
    """How the guards can name an argument."""
    trace = current_trace()
    parts = list(foreign.nested(item))
    if any(isinstance(part, Staged) for part in parts):
        return None
    if (record := trace.heap.find(item)) is not None and not isinstance(item, tuple):
        return record.source
    is_plain = all(isinstance(part, tuple) or trace.heap.find(part) is None for part in parts)
    return trace.outside.guards.constant(item) if is_plain else None


def _without_effects(wrapper: object, trace_it: Thunk) -> object:
    trace = current_trace()
    before = trace.effects(), trace.outside.uses_of_written
    try:
        result = trace_it()
    except (Exception, Unreachable) as error:
        # A recursion's calls lead nowhere until its result's form is known.
        if ends_trace(error) and not (isinstance(error, Unreachable) and trace.policy.recursive):
            raise foreign.leave_to_host(wrapper) from None
        raise
    if (trace.effects(), trace.outside.uses_of_written) != before:
        raise foreign.leave_to_host(wrapper)
    return result
