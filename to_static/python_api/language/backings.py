"""Gives a dict or a set a hash table, and a deque its list."""

import collections
import itertools
import struct
from collections.abc import Hashable, Iterable
from typing import Any

from to_static.boundary import current_trace, traced
from to_static.ir import ops
from to_static.numpy_api.arguments.conversion import index_of
from to_static.python_api.language import deque_methods, dict_methods, prelude, set_methods, table_steps
from to_static.tracing import Function, is_number
from to_static.tracing.markers import NeedsConcrete
from to_static.values.containers import lists, tables
from to_static.values.containers.contents import Backing, require_tracked
from to_static.values.containers.forms import with_backing

_COUNTER_METHODS = {**dict_methods.METHODS, **dict_methods.COUNTER_METHODS}
_ADVICE = "Use it with indexing, loops and its own methods, or make a `list` of it."


def _back(container: Any, parts: tuple[object, ...], methods: Any, fill: Any) -> None:
    trace, sites = current_trace(), current_trace().heap.sites_of(container)
    cause = f"this use of a `{type(container).__name__}` whose contents only the run knows cannot be compiled"
    backing = Backing(cause, _ADVICE, lambda: trace.policy.share(sites), parts=parts, methods=methods, fill=fill)
    with_backing(container, backing)
    trace.is_ambitious = True


def _slots_of(members: set[object]) -> int:
    """The smallest table is part of the set itself. A slot is a pointer and a hash."""
    return (set.__sizeof__(members) - type(members).__basicsize__) // struct.calcsize("Pn") or tables.LEAST_SIZE


def _is_laid_out(members: set[object]) -> bool:
    """Whether each member lies in the first slot that its hash leads to, so that CPython's table is known."""
    places = [hash(member) & (_slots_of(members) - 1) for member in members]
    return places == sorted(set(places))


def make_table(container: Any) -> None:
    """For a dict or a set whose keys are all known."""
    trace, is_set = current_trace(), isinstance(container, set)
    contents = list(container) if is_set else list(container.items())
    slots, is_laid_out = (_slots_of(container), _is_laid_out(container)) if is_set else (0, False)
    methods = _COUNTER_METHODS if isinstance(container, collections.Counter) else dict_methods.METHODS
    site = next(iter(trace.heap.sites_of(container)), None)
    _back(container, table := tables.Table.made_at(site), set_methods.METHODS if is_set else methods, tables.filled)
    for part in table:
        trace.heap.record(part).birth = min(trace.heap.record(part).birth, trace.heap.record(container).birth)
    if is_set and contents:
        table_steps.resize(container, slots - 1)
        if trace.heap.source_of(container) or not is_laid_out:
            table_steps.lose_order(container)
    if contents:
        fill_table(container, lists.new_list(contents))


def for_each(items: object, action: Function) -> None:
    traced(prelude.hand_over, items, action)


def fill_table(container: Any, contents: object) -> None:
    for_each(contents, lambda item: _enter(container, item))


def _enter(container: Any, item: Any) -> None:
    if isinstance(container, set):
        traced(set_methods.add, container, item)
    else:
        traced(dict_methods.set_item, container, *item)


def require_table(container: Any, what: str = "a dict key or set member") -> None:
    """For a container that meets a key which only the run knows. One that is older than this path begins anew."""
    trace = current_trace()
    require_tracked(container)
    record = trace.heap.record(container)
    is_fresh = all(record.birth > region.start for region in trace.journal.regions if region.staged)
    needs_history = isinstance(container, set) and record.sites and (record.written or not _is_laid_out(container))
    is_untouched = not record.aliases and not needs_history
    if not (is_fresh and is_untouched and record.source is None and not trace.policy.is_plain):
        trace.policy.share(record.sites)
        raise NeedsConcrete(what)
    trace.heap.change_contents(container)
    make_table(container)


def lasting_table(pairs: Iterable[tuple[object, object]] = ()) -> dict[object, object]:
    """For the start of the program, so that it is older than any path."""
    make_table(current_trace().heap.born(table := dict(pairs), 0).item)
    return table


class Indexes(dict[Hashable, dict[object, object]]):
    """For the keys of a large dict or set that has no table, a table of their positions."""


def positions_of(container: Any) -> dict[object, object] | None:
    trace, keys = current_trace(), list(container)
    if trace.policy.is_plain or not all(map(_is_numeric, keys)):
        return None

    if (name := (id(container), *keys)) not in (indexes := trace.part(Indexes)):
        indexes[name] = trace.at_entry(lambda: lasting_table(zip(keys, itertools.count())))
    return indexes[name]


def _is_numeric(key: object) -> bool:
    return all(map(_is_numeric, key)) if type(key) is tuple else is_number(key) and key == key


def make_deque(iterable: object = (), maxlen: object = None) -> object:
    trace = current_trace()
    if maxlen is not None:
        ops.check(index_of(maxlen) >= 0, ValueError, "maxlen must be non-negative")
        maxlen = traced(int, maxlen)
    parts: list[list[object]] = [[], [0]]
    for name, part in zip(("items", "changes"), parts):
        lists.note_site(part, (trace.site(collections.deque), name))
    _back(result := trace.heap.new(collections.deque[object]()), (*parts, maxlen), deque_methods.METHODS, _filled_deque)
    traced(deque_methods.extend, result, iterable)
    return result


def _filled_deque(_: object, items: list[object], __: object, maxlen: int | None) -> object:
    return collections.deque(items, maxlen)
