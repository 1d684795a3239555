"""Gives the caller's variables, containers and Tensors what the trace has written, and nothing else."""

import functools
from collections.abc import Iterable
from typing import Any

from to_static.boundary.trace import current_trace
from to_static.tracing import Exporter, Maker, Run
from to_static.tracing.markers import UNBOUND


class Given:
    """A part of the trace, in which one family keeps what the caller gave it."""

    def has_changes(self) -> bool:
        return False

    def write_backs(self, exporter: Exporter) -> Iterable[Maker]:
        return ()

    def guard_writes(self) -> None:
        """What was written must not be reachable by a second route. Called at the end of the trace."""


def all_given() -> list[Given]:
    return [part for part in current_trace().parts.values() if isinstance(part, Given)]


def has_unwritten_state() -> bool:
    written = current_trace().outside.written
    return any(variable.is_changed() for variable in written) or any(given.has_changes() for given in all_given())


def write_backs(exporter: Exporter) -> list[Maker]:
    actions: list[Maker] = []
    for variable in current_trace().outside.written:
        if variable.is_changed():
            owner = exporter.outside(variable.owner)
            value, was_written = exporter.export(variable.value), exporter.export(variable._was_written)
            actions.append(functools.partial(_assign, variable.kind, variable.name, owner, value, was_written))
    return actions + [action for given in all_given() for action in given.write_backs(exporter)]


def _assign(kind: str, name: str, owner: Maker, value: Maker, was_written: Maker, run: Run) -> None:
    if not was_written(run):
        return
    target, new = owner(run), value(run)
    if kind == "global":
        target.pop(name, None) if new is UNBOUND else target.__setitem__(name, new)
        return
    attribute = "cell_contents" if kind == "cell" else name
    # Hooks written in Python were traced already.
    base = _built_in_base(type(target))  # type: ignore[arg-type]
    if new is not UNBOUND:
        base.__setattr__(target, attribute, new)
    elif kind == "cell" or attribute in getattr(target, "__dict__", ()) or _is_filled_slot(target, attribute):
        base.__delattr__(target, attribute)


@functools.lru_cache(maxsize=256)
def _built_in_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if isinstance(vars(base).get("__setattr__"), type(object.__setattr__)))


def _is_filled_slot(target: object, name: str) -> bool:
    return hasattr(getattr(type(target), name, None), "__delete__") and hasattr(target, name)
