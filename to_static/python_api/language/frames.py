"""One call of a rewritten function: its statements, its pending jump and its globals."""

import enum
import importlib
from collections.abc import Sequence

from to_static.boundary import CallTrace, current_trace
from to_static.python_api.language import class_statements, exceptions, managers
from to_static.python_api.language.for_loops import run_for
from to_static.tracing import branch
from to_static.tracing.control import loops
from to_static.tracing.control.jumps import BREAK, CONTINUE, RETURN, RUNNING, Cells, Jumps, Variables, cell_slots
from to_static.tracing.markers import ABSENT, UNBOUND, Dead, Function, Keywords, Thunk, Unreachable
from to_static.values import condition_of, require_tracked


class Frame(Jumps):
    trace: CallTrace

    def __init__(self, namespace: Keywords, shared: Cells) -> None:
        super().__init__(current_trace())
        self.namespace = namespace
        for slot in cell_slots(shared):
            self.trace.heap.born(slot.owner, self.birth)
            self.shared.add(slot.name)

    def load_global(self, name: str) -> object:
        return self.trace.outside.load_global(self.namespace, name)

    def load_member(self, members: Keywords, name: str) -> object:
        """A name that the body of a class binds somewhere."""
        require_tracked(members)
        if type(members.get(name)) is enum.auto:
            class_statements.refuse("computes with a member made by `auto()`")
        return members[name] if name in members else self.load_global(name)

    def store_global(self, name: str, value: object) -> object:
        self.trace.outside.global_variable(self.namespace, name).write(value)
        return value

    def delete_global(self, name: str) -> None:
        self.load_global(name)
        self.store_global(name, UNBOUND)

    def import_from(self, module: str, level: int, name: str) -> object:
        imported = importlib.__import__(module, self.namespace, None, [name], level)
        if not hasattr(imported, name):
            raise ImportError(f"cannot import name {name!r} from {imported.__name__!r}")
        return self.trace.outside.attribute(imported, name).read()

    def if_(
        self, test: object, then: Function | None, orelse: Function | None, assigned: Cells, live: Sequence[str]
    ) -> None:
        condition = condition_of(test)
        if isinstance(condition, bool):
            if (block := then if condition else orelse) is not None:
                block()
            return
        variables = Variables(self, assigned, live)
        branch(condition, lambda: variables.run(then), lambda: variables.run(orelse))

    def proceed(self, rest: Function, assigned: Cells, live: Sequence[str]) -> None:
        """Run `rest` unless a jump is pending."""
        if self.jump is RUNNING:
            rest()
        else:
            self.unless_jumped(rest, Variables(self, assigned, live))

    def while_(
        self, test: Function, body: Function, orelse: Function | None, assigned: Cells, live: Sequence[str]
    ) -> None:
        variables = Variables(self, assigned, live)
        loops.run(loops.Loop(self, variables, body, lambda _: condition_of(test()), None))
        self._leave_loop(orelse, variables)

    def for_(
        self, iterable: object, body: Function, orelse: Function | None, assigned: Cells, live: Sequence[str]
    ) -> None:
        variables = Variables(self, assigned, live)
        run_for(self, variables, iterable, body)
        self._leave_loop(orelse, variables)

    def _leave_loop(self, orelse: Function | None, variables: Variables) -> None:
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

    def return_(self, value: object) -> None:
        self.set_jump(RETURN)
        self.set_returned(value)

    def result(self) -> object:
        if self.returned is ABSENT:
            raise Unreachable
        if isinstance(self.returned, Dead):
            raise self.returned.error("the returned value")
        return self.returned

    def try_(
        self,
        body: Function,
        handlers: Sequence[tuple[Thunk | None, Function, Cells]],
        orelse: Function | None,
        final: Function | None,
        assigned: Cells,
        live: Sequence[str],
    ) -> None:
        named = [(types, block, cell_slots(name)) for types, block, name in handlers]
        exceptions.run_try(self, Variables(self, assigned, live), body, named, orelse, final)

    def with_(self, manager: object, body: Function, assigned: Cells, live: Sequence[str]) -> None:
        managers.run_with(self, Variables(self, assigned, live), manager, body)
