"""Where a program that has something to do before it ends looks for Ctrl-C. Its backend simply abandons any other."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NoReturn

from to_static.boundary.host import call_on_host
from to_static.boundary.results import OPAQUE
from to_static.boundary.running import on_run
from to_static.boundary.signals import flag_address, take
from to_static.boundary.trace import CallTrace
from to_static.boundary.write_backs import has_unwritten_state
from to_static.ir import INT64, ArrayType, Block, Loop, Operation, Value, bind, ops
from to_static.ir.core import Kind
from to_static.ir.primitives import effects, indexing
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.tracing import Run, trace_path
from to_static.tracing.markers import Deferred

if TYPE_CHECKING:
    from to_static.boundary.failures import Handler

# What a size that only the run knows is taken to be, and how many elements take a noticeable time.
_ASSUMED_SIZE, _LONG = 1 << 20, 1 << 27


def _trips(count: Value | int | None) -> int:
    most = _LONG if count is None else bounds_of(ops.as_value(count))[1]
    return most if most < LARGEST_SIZE // 2 or most > 2 * LARGEST_SIZE else _ASSUMED_SIZE


def _work(op: Operation) -> int:
    inside = sum(_work(inner) for region in op.regions for inner in region.ops)
    if op.primitive.is_loop:
        return _trips(Loop(op).limit) * (1 + inside)
    calls_python = op.primitive.kind is Kind.CALL and not effects.only_raises(op)
    # An update's result is as large as its array, but only the part that it writes is work.
    touched = op.operands[1:2] if op.primitive is indexing.update else op.results * (not op.regions)
    sizes = (_ASSUMED_SIZE if x.type.size is None else x.type.size for x in touched)
    return inside + max(sizes, default=1) + _ASSUMED_SIZE * calls_python


class Interrupts:
    def __init__(self, trace: CallTrace) -> None:
        self.trace = trace
        self.are_deferred = False
        # The long loops that have nothing to do before they are left.
        self._careless: list[Block] = []

    @staticmethod
    def _sees(handler: Handler) -> bool:
        """To `except Exception` and the like, it is as if the signal came just after the statement."""
        named = any(issubclass(kind, TimeoutError) for kind in handler.catches)
        return handler.cleans_up() or named or issubclass(KeyboardInterrupt, handler.catches)

    def enter(self, handler: Handler) -> None:
        """At the start of a `try` or `with` body. Inside a loop, the end of the trip is near enough."""
        if self._sees(handler) and not self.trace.policy.stands_alone:
            self.are_deferred = True
            if not self.trace.open_loops and not self.trace.policy.uncatchable:
                self.trace.catches_at_run_time = True
                self._poll(is_watched=True)

    @functools.cached_property
    def _address(self) -> Value:
        outside = self.trace.outside
        return outside.add_input(ArrayType(INT64), f"{outside.guards.constant(flag_address)}()", "interrupt", [])

    def _poll(self, is_watched: bool) -> None:
        def leave() -> None:
            failures = self.trace.failures
            if is_watched:
                pending = call_on_host(take, (), {}, OPAQUE, name="interrupt", pure=True, may_raise=False)
                failures.raise_at_run_time(pending)
            with failures.within([], []):
                failures.raise_at_run_time(Deferred(BaseException, take, ()))

        ops.add_if(bind(effects.interrupted, self._address), trace_path(leave).block, Block())

    def end_trip(self, body: Block, count: Value | int | None) -> None:
        if self.trace.policy.stands_alone or _trips(count) * (1 + sum(map(_work, body.ops))) < _LONG:
            return
        is_watched = any(map(self._sees, self.trace.failures.handlers))
        if is_watched or has_unwritten_state():
            self.are_deferred = True
            self._poll(is_watched)
        else:
            self.note_careless(body)

    def note_careless(self, body: Block) -> None:
        if not self.trace.policy.stands_alone:
            self._careless.append(body)

    def finish(self) -> None:
        """With handlers deferred, no backend ends a loop by itself."""
        for body in self._careless if self.are_deferred else ():
            with self.trace.inside(body):
                with self.trace.inside(Block()) as leaving:
                    bind(effects.host, function=on_run("raise", _raise_pending, only_raises=True), types=())
                ops.add_if(bind(effects.interrupted, self._address), leaving, Block())


def _raise_pending(_: Run) -> NoReturn:
    raise take()
