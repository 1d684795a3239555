"""`break`, `continue` and `return` are a pending jump, which the run may have to decide."""

from __future__ import annotations

from typing import Any

from to_static.tracing.journal import Slot
from to_static.tracing.markers import ABSENT, Choice, Marker, choice
from to_static.tracing.trace import Trace

RUNNING, BREAK, CONTINUE, RETURN = map(Marker, ("running", "break", "continue", "return"))


class Jumps:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.birth = trace.journal.now()
        self.jump: Any = RUNNING
        self._returned: Any = ABSENT
        # How many `try` and `with` statements are open; their code may read variables after a return.
        self.cleanups = 0

    def set_jump(self, jump: Any) -> None:
        if jump is not self.jump:
            self.trace.journal.write(Slot(self, "jump"), self.birth, jump)

    def land(self, kind: Marker) -> None:
        """A pending jump of this kind has arrived."""
        if isinstance(self.jump, Choice):
            options = {tag: RUNNING if option is kind else option for tag, option in self.jump.options.items()}
            self.set_jump(choice(self.jump.tag, options))
        elif self.jump is kind:
            self.set_jump(RUNNING)
