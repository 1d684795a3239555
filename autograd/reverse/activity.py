"""Which values carry a gradient: those that depend on an input, and that an output depends on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from to_static.ir import Value
from to_static.ir.analysis.dataflow import data_sources, reachable
from to_static.ir.types import is_inexact


def gradient_sources(value: Value, follows_arrays: bool = False) -> Sequence[Value]:
    """Only a gradient that `follows_arrays` passes an `ops.untracked`."""
    if (op := value.producer) is not None:
        if op.primitive.name == "stop_gradient" or ("untracked" in op.attributes and not follows_arrays):
            return []
    return [source for source in data_sources(value) if is_inexact(source.dtype)]


def upstream(
    outputs: Iterable[Value], is_end: Callable[[Value], bool] = lambda value: False, follows_arrays: bool = False
) -> set[Value]:
    return reachable(outputs, lambda value: [] if is_end(value) else gradient_sources(value, follows_arrays))


def active_values(
    outputs: Iterable[Value], inputs: Iterable[Value], is_end: Callable[[Value], bool], follows_arrays: bool = False
) -> set[Value]:
    useful = upstream(outputs, is_end, follows_arrays)
    users: dict[Value, list[Value]] = {}
    for value in useful:
        for source in [] if is_end(value) else gradient_sources(value, follows_arrays):
            users.setdefault(source, []).append(value)
    return reachable(useful.intersection(inputs), lambda value: users.get(value, []))
