"""Indexing and methods of dicts and sets. One whose keys are known stays Python's own, until it needs a table."""

import collections
from typing import Any

from to_static.boundary import current_trace, traced
from to_static.ir import ops
from to_static.numpy_api.arguments.conversion import concrete, holds_staged
from to_static.python_api.language import backings, containers, dict_methods, prelude, set_methods
from to_static.python_api.language.comparisons import on_missing
from to_static.python_api.language.hashing import are_equal, require_hashable
from to_static.tracing import Function, Thunk, branch, family_of, is_users_class, parts_of, scalar
from to_static.tracing.markers import Arguments, Keywords
from to_static.values import items_of, iteration, require_tracked
from to_static.values.containers import lists
from to_static.values.containers.contents import library_class

# A run-time key is compared with each of so many known ones. More have a table of their positions.
_MOST_COMPARED = 16
_MUTATORS = frozenset(
    "pop remove clear update setdefault popitem move_to_end add discard difference_update intersection_update subtract"
    " symmetric_difference_update __init__ __setitem__ __delitem__ __ior__ __iand__ __isub__ __ixor__ __iadd__".split()
)
_TAKE_A_KEY = frozenset("pop remove setdefault move_to_end add discard __setitem__ __delitem__".split())


def is_unknown(key: object) -> bool:
    """Whether only the run can hash this."""
    if isinstance(key, tuple):
        return any(map(is_unknown, key))
    if not is_users_class(type(key)) or not (record := current_trace().heap.find(key)) or record.source:
        return holds_staged(key)
    parts = parts_of(key) if type(key).__hash__ is not object.__hash__ else None
    # After a join, an instance that is hashed by its identity is a copy.
    return bool(record.row or record.aliases or (parts and any(map(is_unknown, parts[1]))))


def _equal_to(key: object) -> Function:
    """Not by `==` alone, by which a NumPy scalar would meet a tuple as an array."""
    return lambda other: scalar(ops.as_value(are_equal(other, key)), True)


def _look_up(container: Any, key: object, missing: Thunk) -> object:
    require_hashable(key)
    if len(container) <= _MOST_COMPARED or (positions := backings.positions_of(container)) is None:
        return traced(prelude.look_up, iteration.iterate(container.items()), _equal_to(key), missing)
    position, values = traced(dict_methods.get, positions, key, -1), lists.new_list(list(container.values()))
    return branch(position.value >= 0, lambda: lists.at(values, position.value), missing)


def contains(container: Any, key: object) -> object:
    require_tracked(container)
    require_hashable(key := frozenset(concrete(key)) if isinstance(key, set) and isinstance(container, set) else key)
    if not is_unknown(key):
        base = type(container) if isinstance(container, frozenset) else library_class(type(container))
        return base.__contains__(container, concrete(key))
    if len(container) <= _MOST_COMPARED or (positions := backings.positions_of(container)) is None:
        return traced(prelude.look_up, tuple((member, True) for member in container), _equal_to(key), lambda: False)
    return traced(dict_methods.contains, positions, key)


def _get_item(mapping: dict[object, object], key: object) -> object:
    if is_unknown(key):
        if not mapping and getattr(mapping, "default_factory", None) is not None:
            backings.require_table(mapping)
            return call_method(mapping, "__getitem__", [key], {})
        return _look_up(mapping, key, lambda: on_missing(mapping, key))
    key = concrete(key)
    return dict.__getitem__(mapping, key) if dict.__contains__(mapping, key) else on_missing(mapping, key)


def _is_known_source(source: object, has_pairs: bool) -> bool:
    """Whether Python itself can take the keys from this."""
    if isinstance(source, dict | set | frozenset | str | bytes):
        return family_of(source).method(source, "__len__") is None
    if not isinstance(source, list | tuple) or items_of(source) is not None:
        return isinstance(source, range) and len(source) <= 4096
    if has_pairs:
        return all(type(pair) in (tuple, list) and pair and not is_unknown(pair[0]) for pair in source)
    return not any(map(is_unknown, source))


def call_method(container: Any, name: str, arguments: Arguments, keywords: Keywords) -> object:
    if name == "__init__" and isinstance(container, collections.defaultdict):
        factory, *arguments = arguments or [None]
        if factory is not None and not callable(factory):
            raise TypeError("first argument must be callable or None")
        object.__setattr__(container, "default_factory", factory)
        name = "update"
    if (method := family_of(container).method(container, name)) is not None:
        return traced(method, container, *arguments, **keywords)
    require_tracked(container)
    if name == "__contains__":
        return contains(container, *arguments)
    if name == "__getitem__":
        return _get_item(container, *arguments)
    if name == "get" and arguments and is_unknown(arguments[0]):
        return _look_up(container, arguments[0], lambda: [*arguments, None][1])
    if isinstance(container, collections.Counter) and name in dict_methods.COUNTER_METHODS:
        if containers.needs_tracing([container, arguments, keywords]) or not _are_known(arguments, False):
            return traced(dict_methods.COUNTER_METHODS[name], container, *arguments, **keywords)
    elif name not in _TAKE_A_KEY and name != "get" and not _are_known(arguments, isinstance(container, dict)):
        return _with_unknown_sources(container, name, arguments, keywords)
    if name in _TAKE_A_KEY and arguments and is_unknown(arguments[0]):
        require_hashable(arguments[0])
        backings.require_table(container)
        return call_method(container, name, arguments, keywords)
    return _by_python(container, name, arguments, keywords)


def _are_known(sources: Arguments, have_pairs: bool) -> bool:
    return all(isinstance(source, int | None) or _is_known_source(source, have_pairs) for source in sources)


def _with_unknown_sources(container: Any, name: str, arguments: Arguments, keywords: Keywords) -> object:
    if isinstance(container, dict):
        is_update = name in ("update", "__init__")
        return traced(
            dict_methods.update if is_update else dict_methods.METHODS[name], container, *arguments, **keywords
        )
    if not any(family_of(source).method(source, "__len__") for source in arguments):
        arguments = [source if _are_known([source], False) else containers.to_list(source) for source in arguments]
        if _are_known(arguments, False):
            return _by_python(container, name, arguments, keywords)
    if name in _MUTATORS:
        backings.require_table(container)
    return traced(set_methods.METHODS[name], container, *arguments, **keywords)


def _by_python(container: Any, name: str, arguments: Arguments, keywords: Keywords) -> object:
    heap = current_trace().heap
    if not isinstance(container, dict):
        arguments = concrete(
            [
                list(x) if isinstance(x, dict) and name not in _TAKE_A_KEY and _are_known([x], False) else x
                for x in arguments
            ],
            "a set member",
        )
    elif arguments and (name in _TAKE_A_KEY or name == "get"):
        arguments = [concrete(arguments[0], "a dict key"), *arguments[1:]]
    for source in () if name in _TAKE_A_KEY else arguments:
        require_tracked(source)
    if name == "pop" and isinstance(container, set):
        iteration.members_in_order(container, is_exact=True)
    if name in _MUTATORS:
        heap.change_contents(container)
    cls = type(container) if isinstance(container, frozenset) else library_class(type(container))
    result = getattr(cls, name)(container, *arguments, **keywords)
    return result if name in ("get", "pop", "setdefault") or result is container else heap.new(result)
