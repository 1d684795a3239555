"""The caller's lists, dicts and sets. The trace works on a shadow of each, and guards what it holds."""

import collections
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.boundary import Given, Outside, current_trace
from to_static.boundary.guards import typed_members
from to_static.ir import ArrayType
from to_static.tracing import PYTHON_DTYPES, Exporter, Maker, Run, family_of, identical
from to_static.values.containers import lists
from to_static.values.containers.contents import ContentsSlot, backing_of, library_class
from to_static.values.containers.given_nests import GivenNests, Watched
from to_static.values.containers.read_by_key import may_be_read_by_key, read_by_key

Container = list[object] | dict[object, object] | set[object]
# A longer list of Python numbers becomes one run-time input.
LONGEST_SPECIALIZED_LIST = 64


@dataclass
class Shadow:
    """What the trace works on, what that held at first, and the guard variable that the items were read from."""

    container: Container
    original: Any
    read_from: str
    # The parts of a dict's or a set's table.
    table: Watched | None = None

    def watch_table(self) -> None:
        if (backing := backing_of(self.container)) is not None:
            self.table = Watched(backing.parts)

    def is_changed(self) -> bool:
        if self.table is not None:
            return self.table.is_changed()
        if isinstance(self.container, set):
            return self.container != self.original
        now, original = (
            [x for pair in each.items() for x in pair] if isinstance(each, dict) else each
            for each in (self.container, self.original)
        )
        return len(now) != len(original) or not all(map(identical, now, original))


class GivenContainers(Given):
    def __init__(self) -> None:
        self.trace = current_trace()
        self.shadows: list[Shadow] = []
        # For a set's shadow, by its id: the order of the real one's members, where a copy has another.
        self.orders: dict[int, list[object]] = {}

    def _is_due(self, shadow: Shadow) -> bool:
        """A change that was undone must still go back, if a host call may have been shown it."""
        return bool(self.trace.outside.has_flushed and self._is_written(shadow)) or shadow.is_changed()

    def _is_written(self, shadow: Shadow) -> bool:
        return shadow.is_changed() if shadow.table else bool(self.trace.heap.record(shadow.container).written)

    def has_changes(self) -> bool:
        return any(self._is_written(shadow) and self._is_due(shadow) for shadow in self.shadows)

    def _copier(self, shadow: Shadow) -> str:
        return next(base.__name__ for base in (list, dict, set) if isinstance(shadow.container, base))

    def write_backs(self, exporter: Exporter) -> Iterator[Maker]:
        for shadow in filter(self._is_due, self.shadows):
            source = str(self.trace.heap.record(shadow.container).source)
            self.trace.outside.guards.redefine(shadow.read_from, f"{self._copier(shadow)}({source})")
            exporter.outside(shadow.read_from)
            contents = family_of(shadow.container).export(shadow.container, exporter)
            yield functools.partial(_write_items, exporter.outside(source), shadow.read_from, contents)


def bring_elements(real: Sequence[object], source: str, path: str) -> list[object]:
    outside = current_trace().outside
    outside.guards.require(f"len({source}) == {len(real)}", f"{path} has {len(real)} items")
    return [outside.bring(item, f"{source}[{k}]", f"{path}[{k}]") for k, item in enumerate(real)]


def bring_container(real: Container, source: str, path: str) -> Container:
    outside, given = current_trace().outside, current_trace().part(GivenContainers)
    base = library_class(type(real))
    shadow: Any = base.__new__(type(real))
    outside.remember(real, shadow, source)
    if isinstance(real, collections.defaultdict):
        object.__setattr__(shadow, "default_factory", *outside.bring_fields(real, source, path, "default_factory"))
    if type(real) is not base:
        names = [name for name in outside.field_names(real) if name != "default_factory"]
        for name, item in zip(names, outside.bring_fields(real, source, path, *names)):
            object.__setattr__(shadow, name, item)
    outside.exposure.containers.append(source)
    if may_be_read_by_key(real, path):
        return read_by_key(shadow, real, source, path)  # type: ignore[arg-type,return-value]
    # The items of one container have one site.
    source, site = outside.guards.fetch(source), ("given", re.sub(r"\[.*?\]", "[]", path))
    outside.trace.heap.record(shadow).sites = frozenset([site] if base is not list else [])
    if outside.trace.part(GivenNests).bring(shadow, real, source, path):
        given.shadows.append(Shadow(shadow, ContentsSlot(shadow).get(), source))
        given.shadows[-1].watch_table()
        return shadow
    if isinstance(real, set):
        outside.guards.require_alike(typed_members, outside.source_of(real), real, f"{path} has the same members")
        set.update(shadow, real)
        if list(shadow) != list(real):
            given.orders[id(shadow)] = list(real)
    elif isinstance(real, dict):
        meaning = f"{path} has the same keys"
        if not real:
            outside.guards.require(f"not {source}", meaning)
        elif all(type(key) is str for key in real):
            outside.guards.require_equal(f"[*{source}]", list(real), meaning)
        else:
            outside.guards.require_alike(typed_members, source, real, meaning)
        for key, item in real.items():
            read = f"dict.__getitem__({source}, {{}})" if type(real) is not base else f"{source}[{{}}]"
            base.__setitem__(
                shadow, key, outside.bring(item, read.format(outside.guards.constant(key)), f"{path}[{key!r}]")
            )
    else:
        if type(real) is not base:
            real, source = list(real), outside.guards.fetch(f"list({source})")
        list.extend(shadow, _number_list(outside, real, source, path) or bring_elements(real, source, path))
    given.shadows.append(Shadow(shadow, ContentsSlot(shadow).get(), source))
    if site in outside.trace.policy.shared:
        outside.trace.at_entry(lambda: outside.trace.operators.make_table(shadow))
        given.shadows[-1].watch_table()
    return shadow


def _number_list(outside: Outside, real: list[object], source: str, path: str) -> list[object] | None:
    kinds = set(map(type, real))
    is_long = len(real) > LONGEST_SPECIALIZED_LIST or outside.changes(f"len({path})", len(real))
    is_numbers = is_long and kinds in ({float}, {int}) and np.array(real).dtype.kind in "if"
    if not is_numbers or outside.trace.policy.unroll:
        return None
    dtype = PYTHON_DTYPES[type(real[0])]
    vector = outside.guards.fetch(f"array({source})")
    condition = f"set(map(type, {source})) == {outside.guards.constant(kinds)}"
    condition += f" and {vector}.dtype == {outside.guards.constant(dtype)}"
    outside.guards.require(condition, f"{path} holds only {type(real[0]).__name__}s")
    value = outside.add_input(ArrayType(dtype, (None,)), vector, path, [])
    outside.trace.staged_optional_loop = True
    return outside.trace.at_entry(lambda: lists.from_vector(value, weak=True))


def _write_items(container: Maker, snapshot: str, contents: Maker, run: Run) -> None:
    """Only what differs from the snapshot is written, since other threads may have changed the rest."""
    new: Any
    target, old, new = container(run), run.objects[snapshot], contents(run)
    run.objects[snapshot] = new = dict(new.items()) if isinstance(new, dict) else list(new)
    if isinstance(target, set):
        set.difference_update(target, set(old) - set(new))
        set.update(target, set(new) - set(old))
    elif isinstance(target, dict):
        _write_entries(target, old, new)
    else:
        for position, (before, after) in enumerate(zip(old, new)):
            if before is not after and not identical(before, after):
                list.__setitem__(target, slice(position, position + 1), [after])
        list.__delitem__(target, slice(len(new), len(old)))
        list.extend(target, new[len(old) :])


def _write_entries(target: dict[object, object], old: dict[object, object], new: dict[object, object]) -> None:
    """By the library's own methods, since those of a subclass were traced."""
    base = library_class(type(target))

    def take(key: object, default: object) -> object:
        if not dict.__contains__(target, key):
            return default
        item = dict.__getitem__(target, key)
        base.__delitem__(target, key)
        return item

    for key in old.keys() - new.keys():
        take(key, None)
    for key, item in new.items():
        if key not in old or not identical(old[key], item):
            base.__setitem__(target, key, item)
    if [key for key in target if key in new] != list(new):
        for key, item in new.items():
            base.__setitem__(target, key, take(key, item))
