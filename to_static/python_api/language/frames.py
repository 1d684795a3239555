"""One call of a rewritten function: its statements, its pending jump and its globals."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from to_static.python_api.language import exceptions, managers
from to_static.tracing.control import loops
from to_static.tracing.control.branches import branch
from to_static.tracing.control.jumps import BREAK, CONTINUE, RETURN, RUNNING, Jumps
from to_static.tracing.journal import CellSlot, Slot
from to_static.tracing.markers import ABSENT, UNBOUND, Dead, Unreachable, holds, without
from to_static.tracing.trace import current_trace
from to_static.values.truth import condition_of

Block = Callable[..., Any]
Cells = Callable[[], Any] | None


def cell_slots(cells: Cells) -> list[CellSlot]:
    return [] if cells is None else list(map(CellSlot, cells.__closure__ or (), cells.__code__.co_freevars))


class Variables:
    """The cells that one statement may assign."""

    def __init__(self, frame: Frame, assigned: Cells, live: Sequence[str]) -> None:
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

    def run(self, block: Block | None, *arguments: Any) -> None:
        self.touch()
        if block is not None:
            block(*arguments)
        self.forget_dead()

    def run_keeping(self, block: Block | None, *arguments: Any) -> None:
        """For a part of a `try` or `with`, whose other parts may read any variable, even after a `return`."""
        self.touch()
        self.frame.cleanups += 1
        try:
            if block is not None:
                block(*arguments)
        finally:
            self.frame.cleanups -= 1


class Frame(Jumps):
    def __init__(self, namespace: dict[str, Any], shared: Cells) -> None:
        super().__init__(current_trace())
        self.namespace = namespace
        self.shared = set()
        for slot in cell_slots(shared):
            self.trace.heap.born(slot.owner, self.birth)
            self.shared.add(slot.name)

    def load_global(self, name: str) -> Any:
        return self.trace.outside.load_global(self.namespace, name)

    def store_global(self, name: str, value: Any) -> Any:
        self.trace.outside.global_variable(self.namespace, name).write(value)
        return value

    def delete_global(self, name: str) -> None:
        self.load_global(name)
        self.store_global(name, UNBOUND)

    def import_from(self, module: str, level: int, name: str) -> Any:
        imported = importlib.__import__(module, self.namespace, None, [name], level)
        if not hasattr(imported, name):
            raise ImportError(f"cannot import name {name!r} from {imported.__name__!r}")
        return self.trace.outside.attribute(imported, name).read()

    def if_(self, test: Any, then: Block | None, orelse: Block | None, assigned: Cells, live: Sequence[str]) -> None:
        condition = condition_of(test)
        if isinstance(condition, bool):
            if (block := then if condition else orelse) is not None:
                block()
            return
        variables = Variables(self, assigned, live)
        branch(condition, lambda: variables.run(then), lambda: variables.run(orelse))

    def proceed(self, rest: Block, assigned: Cells, live: Sequence[str]) -> None:
        """Run `rest` unless a jump is pending."""
        if self.jump is RUNNING:
            rest()
        else:
            self.unless_jumped(rest, Variables(self, assigned, live))

    def unless_jumped(self, rest: Block, variables: Variables, otherwise: Block | None = None) -> None:
        self.by_jump(lambda: variables.run(rest), lambda: variables.run(otherwise))

    def by_jump(self, if_running: Block, if_jumped: Block) -> None:
        def running() -> None:
            self.set_jump(RUNNING)
            if_running()

        def jumped() -> None:
            self.set_jump(without(self.jump, RUNNING))
            if_jumped()

        branch(holds(self.jump, RUNNING), running, jumped)

    def while_(self, test: Block, body: Block, orelse: Block | None, assigned: Cells, live: Sequence[str]) -> None:
        variables = Variables(self, assigned, live)
        loops.run_while(self, variables, test, body)
        self._leave_loop(orelse, variables)

    def for_(self, iterable: Any, body: Block, orelse: Block | None, assigned: Cells, live: Sequence[str]) -> None:
        variables = Variables(self, assigned, live)
        loops.run_for(self, variables, iterable, body)
        self._leave_loop(orelse, variables)

    def _leave_loop(self, orelse: Block | None, variables: Variables) -> None:
        if orelse is None:
            self.land(BREAK)
        elif self.jump is RUNNING:
            orelse()
        else:
            self.unless_jumped(orelse, variables, lambda: self.land(BREAK))

    def break_(self) -> None:
        self.set_jump(BREAK)

    def continue_(self) -> None:
        self.set_jump(CONTINUE)

    def return_(self, value: Any) -> None:
        self.set_jump(RETURN)
        self.trace.journal.write(Slot(self, "_returned"), self.birth, value)

    def result(self) -> Any:
        if self._returned is ABSENT:
            raise Unreachable
        if isinstance(self._returned, Dead):
            raise self._returned.error("the returned value")
        return self._returned

    def try_(
        self,
        body: Block,
        handlers: Any,
        orelse: Block | None,
        final: Block | None,
        assigned: Cells,
        live: Sequence[str],
    ) -> None:
        named = [(types, block, cell_slots(name)) for types, block, name in handlers]
        exceptions.run_try(self, Variables(self, assigned, live), body, named, orelse, final)

    def with_(self, manager: Any, body: Block, assigned: Cells, live: Sequence[str]) -> None:
        managers.run_with(self, Variables(self, assigned, live), manager, body)
