"""`break`, `continue` and `return` are a pending jump, which the run may have to decide."""

from __future__ import annotations

from collections.abc import Sequence

from to_static.tracing.control.branches import branch
from to_static.tracing.journal import CellSlot, Slot
from to_static.tracing.markers import ABSENT, UNBOUND, Choice, Function, Marker, Thunk, choice, holds, without
from to_static.tracing.trace import Trace

RUNNING, BREAK, CONTINUE, RETURN = map(Marker, ("running", "break", "continue", "return"))


class Jumps:
    """The control state of one call of a rewritten function."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.birth = trace.journal.now()
        self.jump: object = RUNNING
        self._returned: object = ABSENT
        # The variables that inner functions may read.
        self.shared: set[str] = set()
        # How many `try` and `with` statements are open; their code may read variables after a return.
        self.cleanups = 0

    @property
    def returned(self) -> object:
        return self._returned

    def set_returned(self, value: object) -> None:
        self.trace.journal.write(Slot(self, "_returned"), self.birth, value)

    def set_jump(self, jump: object) -> None:
        if jump is not self.jump:
            self.trace.journal.write(Slot(self, "jump"), self.birth, jump)

    def land(self, kind: Marker) -> None:
        """A pending jump of this kind has arrived."""
        if isinstance(self.jump, Choice):
            options = {tag: RUNNING if option is kind else option for tag, option in self.jump.options.items()}
            self.set_jump(choice(self.jump.tag, options))
        elif self.jump is kind:
            self.set_jump(RUNNING)

    def unless_jumped(self, rest: Thunk, variables: Variables, otherwise: Thunk | None = None) -> None:
        self.by_jump(lambda: variables.run(rest), lambda: variables.run(otherwise))

    def by_jump(self, if_running: Thunk, if_jumped: Thunk) -> None:
        def running() -> None:
            self.set_jump(RUNNING)
            if_running()

        def jumped() -> None:
            self.set_jump(without(self.jump, RUNNING))
            if_jumped()

        branch(holds(self.jump, RUNNING), running, jumped)


Cells = Thunk | None


def cell_slots(cells: Cells) -> list[CellSlot]:
    return [] if cells is None else list(map(CellSlot, cells.__closure__ or (), cells.__code__.co_freevars))


class Variables:
    """The cells that one statement may assign."""

    def __init__(self, frame: Jumps, assigned: Cells, live: Sequence[str]) -> None:
        self.frame = frame
        self.slots = cell_slots(assigned)
        self.live = live

    def touch(self) -> None:
        for slot in self.slots:
            self.frame.trace.journal.touch(slot, self.frame.birth)

    def forget_dead(self) -> None:
        """Clear what is never read, so that no join has to carry it."""
        frame = self.frame
        has_returned = frame.jump is RETURN and not frame.cleanups
        for slot in self.slots:
            if slot.name not in self.live:
                frame.trace.journal.write(slot, frame.birth, UNBOUND)
            elif has_returned and slot.name not in frame.shared:
                frame.trace.journal.write(slot, frame.birth, ABSENT)

    def run(self, block: Function | None, *arguments: object) -> None:
        self.touch()
        if block is not None:
            block(*arguments)
        self.forget_dead()

    def run_keeping(self, block: Function | None, *arguments: object) -> None:
        """For a part of a `try` or `with`, whose other parts may read any variable, even after a `return`."""
        self.touch()
        self.frame.cleanups += 1
        try:
            if block is not None:
                block(*arguments)
        finally:
            self.frame.cleanups -= 1
