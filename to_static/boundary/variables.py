"""The caller's globals, cells and attributes, as a trace sees them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from to_static.boundary.guards import MISSING
from to_static.boundary.trace import current_trace
from to_static.ir import ops
from to_static.tracing import Slot, identical
from to_static.tracing.markers import UNBOUND, Choice, Dead, TraceAgain, holds, without

if TYPE_CHECKING:
    from to_static.boundary.outside import Outside


# How the guards read each kind of variable, from its owner and its name.
_FETCHES = {
    "global": "{}.get({!r}, MISSING)",
    "cell": "contents({})",
    "attribute": "getattr({}, {!r}, MISSING)",
    "member": "{}.__dict__.get({!r}, MISSING)",
}


class AppendedList:
    """Stands for a list of the caller's that the trace has appended to, and never read."""


def reads_appended_list() -> TraceAgain:
    """For a trace that reads a list which it took to be only appended to."""
    current_trace().policy.reads_appended_lists = True
    return TraceAgain()


def readable(value: object, name: str, unbound: Callable[[], tuple[type[Exception], str]]) -> object:
    """What a variable holds, once it is known or checked to hold something."""
    if isinstance(value, Dead):
        raise value.error(name)
    if value is UNBOUND or isinstance(value, Choice):
        ops.check(ops.settled(~ops.as_value(holds(value, UNBOUND))), *unbound())
        return without(value, UNBOUND)
    return value


@dataclass(eq=False)
class Variable:
    """A global, a cell or an attribute of the caller's. Writes land here until the run writes them back."""

    outside: Outside
    kind: str
    owner: str
    name: str
    path: str
    real: object
    is_inherited: bool = False
    original: object = MISSING
    # A bool, which perhaps only the run knows.
    _was_written: object = False
    # The journal removes an instance's field to make it unbound.
    _value: object = UNBOUND

    def __post_init__(self) -> None:
        self._value = MISSING

    @property
    def value(self) -> object:
        """What it holds now, without a read. MISSING if it was never loaded."""
        return self._value

    def is_changed(self) -> bool:
        """An attribute that only the class had, and a value that a host call was shown another of, count too."""
        is_due = self.outside.has_flushed or self.is_inherited
        return self._was_written is not False and (is_due or not identical(self._value, self.original))

    def load(self) -> object:
        """The value, which may be UNBOUND."""
        if self._value is MISSING and self.original is not MISSING:
            self._value = self.original
        if self._value is MISSING:
            expression = _FETCHES[self.kind].format(self.owner, self.name)
            self._value = self.outside.bring(self.real, expression, self.path, self.outside.may_defer_list)
            self.original = self._value
        if isinstance(self._value, AppendedList) and not self.outside.may_defer_list:
            raise reads_appended_list()
        self.outside.reads.append(self)
        self.outside.uses_of_written += self._was_written is not False
        return self._value

    def read(self) -> Any:
        if self.kind == "attribute":
            return readable(self.load(), self.path, lambda: (AttributeError, f"object has no attribute '{self.name}'"))
        return readable(self.load(), self.name, lambda: (NameError, f"name '{self.name}' is not defined"))

    def write(self, value: object) -> None:
        self.load()
        self.overwrite(value)

    def overwrite(self, value: object) -> None:
        """Write without guarding the old value, unless a branch or a loop may keep that."""
        if any(region.staged for region in current_trace().journal.regions):
            self.load()
        self.outside.written[self] = None
        current_trace().journal.write(Slot(self, "_value"), 0, value)
        current_trace().journal.write(Slot(self, "_was_written"), 0, True)
        self.outside.writes += 1
