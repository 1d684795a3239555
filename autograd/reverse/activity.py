"""Which values carry a gradient: those that depend on an input, and that an output depends on."""

from collections.abc import Callable, Iterable

from to_static.ir import Value
from to_static.ir.analysis.dataflow import gradient_sources, reachable, upstream


def active_values(
    outputs: Iterable[Value], inputs: Iterable[Value], is_end: Callable[[Value], bool], follows_arrays: bool = False
) -> set[Value]:
    useful = upstream(outputs, is_end, follows_arrays)
    users: dict[Value, list[Value]] = {}
    for value in useful:
        for source in [] if is_end(value) else gradient_sources(value, follows_arrays):
            users.setdefault(source, []).append(value)
    return reachable(useful.intersection(inputs), lambda value: users.get(value, []))
