"""What a host call may change of the things that the trace has read. It is read again there, or found unchanged."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING

from to_static.boundary.foreign import is_foreign
from to_static.boundary.guards import MISSING, cell_contents
from to_static.tracing import Objects, package_of
from to_static.tracing.markers import TraceAgain

if TYPE_CHECKING:
    from to_static.boundary.outside import Outside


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
        self._probes: list[Callable[[Objects], list[object]]] = []

    def finish(self) -> None:
        self._leave_changed_objects_to_host()
        if self.is_verified:
            self._add_probes()

    def state(self, objects: Objects) -> list[object]:
        """What the variables and containers that the trace has read now hold."""
        return [item for probe in self._probes for item in probe(objects)]

    def _leave_changed_objects_to_host(self) -> None:
        """What was read from such an object may not hold after a host call."""
        read = {key[0] for key, variable in self.outside.variables.items() if not callable(variable.real)}
        exposed = {key: real for key, (_, x, real) in self.outside.brought.items() if key in read and is_foreign(x)}
        if changed := {key for key, real in exposed.items() if package_of(type(real)) in self.changed_packages}:
            self.outside.trace.policy.on_host |= changed
            raise TraceAgain

    def _add_probes(self) -> None:
        for variable in self.outside.variables.values():
            is_data = not callable(variable.real) and not isinstance(variable.real, types.ModuleType)
            if is_data and (variable.real is not MISSING or variable.kind != "global"):
                self.outside.trace.host_sources.add(variable.owner)
                self._probes.append(functools.partial(_held_by, variable.kind, variable.owner, variable.name))
        for kind, sources in (("container", self.containers), ("column", self.columns)):
            self.outside.trace.host_sources.update(sources)
            self._probes += (functools.partial(_held_by, kind, source, "") for source in sources)


def _held_by(kind: str, source: str, name: str, objects: Objects) -> list[object]:
    owner = objects[source]
    if kind in ("container", "column"):
        containers = owner if kind == "column" else [owner]
        return [item for each in containers for item in ([*each, *each.values()] if isinstance(each, dict) else each)]
    if kind == "cell":
        return [cell_contents(owner)]
    return [owner.get(name) if kind == "global" else inspect.getattr_static(owner, name, None)]
