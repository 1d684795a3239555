"""The caller's lists, dicts and sets. The trace works on a shadow of each, and guards what it holds."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.ir import ArrayType
from to_static.tracing.journal import ContentsSlot
from to_static.tracing.scalars import PYTHON_DTYPES
from to_static.values.containers import lists

if TYPE_CHECKING:
    from to_static.boundary.outside import Outside

# A longer list of Python numbers becomes one run-time input.
LONGEST_SPECIALIZED_LIST = 64


def typed_members(members: Any) -> list[Any]:
    return [(member, type(member), _detail_of(member)) for member in members]


def _detail_of(member: Any) -> Any:
    return (
        typed_members(member) if isinstance(member, tuple | frozenset) else isinstance(member, float) and repr(member)
    )


def bring_elements(outside: Outside, real: Any, source: str, path: str) -> list[Any]:
    outside.guards.require(f"len({source}) == {len(real)}", f"{path} has {len(real)} items")
    return [outside.bring(item, f"{source}[{k}]", f"{path}[{k}]") for k, item in enumerate(real)]


def bring_container(outside: Outside, real: Any, source: str, path: str) -> Any:
    shadow: Any = type(real)()
    outside.remember(real, shadow, source)
    if isinstance(real, collections.defaultdict):
        shadow.default_factory = outside.bring(
            real.default_factory, f"{source}.default_factory", f"{path}.default_factory"
        )
    source = outside.copies.setdefault(source, outside.guards.fetch(source))
    if isinstance(real, set):
        members = f"{outside.guards.constant(typed_members)}({outside.brought[id(real)][0]})"
        outside.guards.require(
            f"{members} == {outside.guards.constant(typed_members(real))}", f"{path} has the same members"
        )
        shadow.update(real)
        outside.trace.heap.record(shadow).order = None if list(shadow) == list(real) else list(real)
    elif isinstance(real, dict):
        if all(type(key) is str for key in real):
            condition = f"[*{source}] == {outside.guards.constant(list(real))}" if real else f"not {source}"
        else:
            condition = (
                f"{outside.guards.constant(typed_members)}({source}) == {outside.guards.constant(typed_members(real))}"
            )
        outside.guards.require(condition, f"{path} has the same keys")
        for key, item in real.items():
            shadow[key] = outside.bring(item, f"{source}[{outside.guards.constant(key)}]", f"{path}[{key!r}]")
    else:
        shadow += _number_list(outside, real, source, path) or bring_elements(outside, real, source, path)
    outside.shadows.append((shadow, ContentsSlot(shadow).get()))
    return shadow


def _number_list(outside: Outside, real: list[Any], source: str, path: str) -> list[Any] | None:
    kinds = set(map(type, real))
    is_long = len(real) > LONGEST_SPECIALIZED_LIST or outside.changes(f"len({path})", len(real))
    if (
        not is_long
        or kinds not in ({float}, {int})
        or outside.trace.policy.unroll
        or np.array(real).dtype.kind not in "if"
    ):
        return None
    dtype = PYTHON_DTYPES[type(real[0])]
    vector = outside.guards.fetch(f"array({source})")
    condition = f"set(map(type, {source})) == {outside.guards.constant(kinds)}"
    condition += f" and {vector}.dtype == {outside.guards.constant(dtype)}"
    outside.guards.require(condition, f"{path} holds only {type(real[0]).__name__}s")
    value = outside.add_input(ArrayType(dtype, (None,)), vector, path, [])
    outside.trace.staged_optional_loop = True
    return outside.trace.at_entry(lambda: lists.from_vector(value, weak=True))
