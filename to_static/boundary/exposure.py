"""What a host call may change of the things that the trace has read. It is read again there, or found unchanged."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from to_static.boundary.foreign import is_foreign
from to_static.boundary.guards import MISSING, cell_contents
from to_static.tracing import Objects, package_of
from to_static.tracing.markers import TraceAgain

if TYPE_CHECKING:
    from to_static.boundary.outside import Outside

# How to read each kind of variable, from its owner and its name, without running any code of the user's.
_PROBES = {
    "global": "{0}.get({1})",
    "cell": "contents({0})",
    "member": "own[{1}] if {1} in (own := getattr({0}, '__dict__', ())) else static({0}, {1}, None)",
}


class Probes:
    # Gives what the variables and containers that the trace has read now hold, once the trace is complete.
    read: Callable[[Objects], list[object]] | None = None


class Exposure:
    def __init__(self, outside: Outside) -> None:
        self.outside = outside
        # Whether some host call could run code of the user's, and so must be checked.
        self.is_verified = False
        # The packages whose objects host calls may change.
        self.changed_packages: set[str] = set()
        # The guard variables of the containers that the trace has read.
        self.containers: list[str] = []
        # Those of lists of such containers.
        self.columns: list[str] = []
        self.probes = Probes()

    def finish(self) -> None:
        self._leave_changed_objects_to_host()
        if self.is_verified:
            self._write_probes()

    def _leave_changed_objects_to_host(self) -> None:
        """What was read from such an object may not hold after a host call."""
        read = {key[0] for key, variable in self.outside.variables.items() if not callable(variable.real)}
        exposed = {key: real for key, (_, x, real) in self.outside.brought.items() if key in read and is_foreign(x)}
        if changed := {key for key, real in exposed.items() if package_of(type(real)) in self.changed_packages}:
            self.outside.trace.policy.on_host |= changed
            raise TraceAgain

    def _write_probes(self) -> None:
        namespace: dict[str, object] = {"contents": cell_contents, "static": inspect.getattr_static, "held": _held_by}
        parts, sources = [], self.outside.trace.host_sources
        for variable in self.outside.variables.values():
            is_data = not callable(variable.real) and not isinstance(variable.real, types.ModuleType)
            if is_data and (variable.real is not MISSING or variable.kind != "global"):
                sources.add(variable.owner)
                namespace[name := f"name{len(namespace)}"] = variable.name
                parts.append(_PROBES.get(variable.kind, _PROBES["member"]).format(f"objects[{variable.owner!r}]", name))
        sources.update(self.containers, self.columns)
        parts += [f"*held([objects[{source!r}]])" for source in self.containers]
        parts += [f"*held(objects[{source!r}])" for source in self.columns]
        if parts:
            self.probes.read = eval(compile(f"lambda objects: [{', '.join(parts)}]", "<to_static>", "eval"), namespace)


def _held_by(containers: Iterable[Collection[object]]) -> list[object]:
    return [item for each in containers for item in ([*each, *each.values()] if isinstance(each, dict) else each)]
