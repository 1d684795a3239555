"""A dict that is used as a record: its keys are text, and never change. The run holds it as it does an instance."""

import functools
from typing import Any

from to_static.boundary import current_trace
from to_static.python_api.language import keyed
from to_static.python_api.language.backings import make_table
from to_static.tracing import Function, Indexed
from to_static.values.containers.contents import Backing, backing_of
from to_static.values.containers.dict_views import View
from to_static.values.containers.forms import with_backing
from to_static.values.iteration import Cursor, iterate
from to_static.values.objects_in_pools import InstancePool, instance_row

_MOST_KEYS = 64


def _row(record: object) -> Any:
    return instance_row(backing_of(record).usable_parts()[0])  # type: ignore[union-attr]


class _Kind:
    """The dicts with these keys. Any use that is not provided for begins the trace again, with hash tables."""

    def __init__(self, keys: tuple[str, ...]) -> None:
        self.keys, self.pool = keys, InstancePool(type("Entries", (), {}), keys)
        view_methods: dict[str, Function] = {"__len__": lambda _: len(keys), "__iter__": self._walk}
        self.methods: dict[str, Function] = {
            "__len__": lambda _: len(keys),
            "__iter__": lambda _: iterate(keys),
            "__contains__": lambda _, key: self._has(key),
            "__getitem__": self._get_item,
            "__setitem__": self._set_item,
            "get": lambda record, key, default=None: _row(record).read(key) if self._has(key) else default,
            "keys": lambda _: dict.fromkeys(keys).keys(),
            "values": lambda record: View(record, "values", view_methods),
            "items": lambda record: View(record, "items", view_methods),
            **dict.fromkeys(("copy", "__copy__"), self._copy),
        }

    def give_up(self) -> None:
        current_trace().policy.share(frozenset([(dict, self.keys)]))

    def _has(self, key: object) -> bool:
        if keyed.is_unknown(key) or type(key) is not str:
            self.give_up()
        return key in self.keys

    def _walk(self, view: View) -> Cursor:
        def item(position: Any) -> object:
            if not isinstance(position, int):
                self.give_up()
            value = _row(view.owner).read(key := self.keys[position])
            return value if view.shows == "values" else (key, value)

        return Cursor(Indexed(lambda: len(self.keys), item, prefers_unrolling=True))

    def _copy(self, record: object) -> object:
        return current_trace().heap.new({key: _row(record).read(key) for key in self.keys})

    def _get_item(self, record: object, key: object) -> object:
        if not self._has(key):
            raise KeyError(key)
        return _row(record).read(key)

    def _set_item(self, record: object, key: object, value: object) -> None:
        if not self._has(key):
            self.give_up()
        _row(record).write(key, value)

    def hold(self, record: dict[str, object]) -> None:
        vars(entries := self.pool.cls()).update(record)
        self.pool.add(entries)
        with_backing(record, self._backing(parts=(entries,)))

    @functools.cached_property
    def _backing(self) -> functools.partial[Backing]:
        # The instance's own dict is one object however it is reached, and may be filled later.
        return functools.partial(Backing, "", "", self.give_up, methods=self.methods, fill=lambda _, real: vars(real))


class _Kinds(dict[tuple[str, ...], _Kind]):
    def __missing__(self, keys: tuple[str, ...]) -> _Kind:
        return self.setdefault(keys, _Kind(keys))


def hold(container: Any) -> None:
    """Let the run hold a dict or a set that was just made."""
    trace, keys = current_trace(), tuple(container)
    are_names = all(type(key) is str and not key.startswith("__") for key in keys)
    is_record = type(container) is dict and 0 < len(keys) <= _MOST_KEYS and are_names
    if is_record and (dict, keys) not in trace.policy.shared:
        trace.part(_Kinds)[keys].hold(container)
    else:
        make_table(container)
