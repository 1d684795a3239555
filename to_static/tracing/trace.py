"""The state of one trace."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from to_static import rewrite
from to_static.ir import (
    Block,
    Builder,
    ConversionError,
    Location,
    Operation,
    Primitive,
    Program,
    Value,
    current_builder,
)
from to_static.ir.primitives import control
from to_static.tracing.heap import Heap, Record
from to_static.tracing.journal import Journal
from to_static.tracing.markers import Staged
from to_static.tracing.ownership import is_our_file
from to_static.tracing.placement import Placement

if TYPE_CHECKING:
    from to_static.boundary.failures import Failures
    from to_static.boundary.interrupts import Interrupts
    from to_static.boundary.outside import Outside

MAX_OPERATIONS = 200_000


@dataclass
class Policy:
    """How much a trace leaves to run time. A failed trace may be tried again with less."""

    # The numbers and sizes seen by earlier traces, by where they were read.
    history: dict[str, Any] = field(default_factory=dict)
    changing: set[str] = field(default_factory=set)
    fixed: set[str] = field(default_factory=set)
    # The dynamic axes that an InputSpec asks for.
    declared: set[str] = field(default_factory=set)
    unroll: bool = False
    reads_appended_lists: bool = False
    # Whether the program will run without this process's objects, so that it can raise only by a `check`.
    stands_alone: bool = False
    # Why no handler is compiled for exceptions of the run. One that a handler would see is then refused.
    uncatchable: str = ""
    # What is left to the host, though it could be followed: functions by their code, objects by their id, and
    # calls, whose result is then an opaque object, by their location.
    on_host: set[Any] = field(default_factory=set)
    # The attributes that are looked up step by step, because the trace changes where they are found.
    moving_attributes: set[str] = field(default_factory=set)
    # The loops whose first trip is traced by itself.
    peeled: set[CodeType] = field(default_factory=set)


class Trace(Builder):
    outside: Outside
    failures: Failures
    interrupts: Interrupts

    def __init__(self, name: str, policy: Policy) -> None:
        super().__init__(Program(name), keep_distinct=True)
        self.policy = policy
        # The top-level package of the static function.
        self.package = ""
        self.journal = Journal()
        self.heap = Heap(self.journal)
        self.loop_notes: dict[CodeType, Any] = {}
        self.uses_tensors = False
        self.placement = Placement()
        # The Tensors that `backward()` gives gradients to, by id, and by each value that they have had as a leaf.
        self.leaves: dict[int, Any] = {}
        self.leaf_values: dict[Value, Any] = {}
        self.retained: dict[Value, Any] = {}
        # For each value that a `backward()` went through without `retain_graph`, a result of each such call.
        self.freed: dict[Value, list[Value]] = {}
        # How many trips of staged loops the run has begun. It tells apart the arrays that one line makes.
        self.trips_begun: Any = 0
        self.open_loops: list[Any] = []
        # How many of the loops around this point could have been unrolled.
        self.optional_loop_depth = 0
        self.staged_optional_loop = False
        # When a generator expression was last given a name, through which it could be used again.
        self.last_named = 0
        # The open calls, each with how many staged regions were around it.
        self.calls: list[tuple[CodeType, int]] = []
        # The blocks whose end is never reached.
        self.dead_ends: set[Block] = set()
        # The guard variables that host calls need.
        self.host_sources: set[str] = set()
        self.needs_objects = False
        # How many host calls with effects have been staged, and how many opaque objects the run has made.
        self.host_calls = 0
        self.objects_made: Any = 0
        # Whether a host call has kept an array that it was given.
        self.has_lent: Any = False
        # How many generator expressions are handing their items to a loop.
        self.pushes = 0
        # The library functions that are being traced on trial, outermost first.
        self.trials: list[CodeType] = []
        # What the caches of memoized functions hold, and the objects that such functions made for unknown arguments.
        self.cached_calls: dict[Any, Any] = {}
        self.cached_results: list[tuple[Any, Record, int]] = []
        # What custom backward passes, which are traced with their forward ones, have read, and when.
        self.read_early: list[tuple[Any, Any, int]] = []
        self.unrewritten: set[CodeType] = set()
        # Operations on the inputs alone. They are put first when the trace ends, and are never rewound.
        self.prologue = Block()
        self.prologue.open = True
        self._prologue_known: dict[Any, list[Value]] = {}
        self._known.insert(0, self._prologue_known)

    def note_leaf(self, tensor: Any) -> None:
        self.leaves[id(tensor)] = tensor
        self.leaf_values.setdefault(tensor._value, tensor)

    def note_if_leaf(self, tensor: Any) -> None:
        if (op := tensor._value.producer) is not None and "leaf" in op.attributes and not tensor.stop_gradient:
            self.note_leaf(tensor)
        else:
            self.leaves.pop(id(tensor), None)

    def effects(self) -> tuple[int, ...]:
        """Changes with each host call that acts, and each write to something of the caller's."""
        return self.host_calls, *self.outside.writes_so_far()

    def has_passed(self, condition: Value) -> bool:
        """Whether the run gets here only if the condition holds."""
        return any((condition, "holds") in known for known in self._known)

    def note_passed(self, condition: Value) -> None:
        self._known[-1][condition, "holds"] = []

    def at_entry(self, build: Callable[[], Any]) -> Any:
        block, known, regions = self.block, self._known, self.journal.regions
        self.block, self._known, self.journal.regions = self.prologue, [self._prologue_known], []
        try:
            return build()
        finally:
            self.block, self._known, self.journal.regions = block, known, regions

    def splice(self, block: Block) -> None:
        super().splice(block)
        self.heap.spliced[block] = self.block

    def undo(self, mark: tuple[int, int]) -> None:
        """End the innermost region as if it had never been traced."""
        self.heap.undone.append((self.journal.regions[-1].start, self.journal.now()))
        self.journal.undo()
        self.rewind(mark)

    def finish(self) -> Program:
        body, self.block.ops = self.block.ops, []
        self.splice(self.prologue)
        self.block.ops += body
        self.block.open = False
        return self.program

    def user_frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if (rewrite.is_rewritten(code) or code in self.unrewritten) and not is_our_file(code.co_filename):
                yield frame
            frame = frame.f_back

    def call_chain(self) -> list[tuple[Location, dict[str, Any]]]:
        """The user's open calls, outermost first, each with its globals."""
        chain, is_inside_block = [], False
        for frame in self.user_frames():
            if not is_inside_block:
                chain.append(
                    (Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name), frame.f_globals)
                )
            is_inside_block = rewrite.is_block(frame.f_code)
        return chain[::-1] or ([(self.location, {})] if self.location else [])

    def append(
        self, primitive: Primitive, operands: Sequence[Value], attributes: dict[str, Any], regions: Sequence[Block] = ()
    ) -> Operation:
        op = super().append(primitive, operands, attributes, regions)
        if primitive.may_raise and op.location is not None:
            op.location = op.location._replace(callers=tuple(location for location, _ in self.call_chain()[:-1]))
        return op

    def add(self, primitive: Primitive, operands: Sequence[Value], attributes: dict[str, Any]) -> list[Value]:
        if primitive is control.grad:
            self._require_early_reads_to_hold()
        if primitive.may_raise and (results := self.failures.intercept(primitive, operands, attributes)) is not None:
            return results
        return super().add(primitive, operands, attributes)

    def _require_early_reads_to_hold(self) -> None:
        for variable, value, time in self.read_early:
            record = self.heap.find(getattr(value, "buffer", value) if isinstance(value, Staged) else value)
            if variable._value is not value or (record is not None and record.written > time):
                raise ConversionError(
                    f"`{variable.path}` is read by the `backward` of a PyLayer, and has changed since its `apply`",
                    "Change it before `apply`, or after the gradient is taken.",
                )
        self.read_early.clear()

    def locate(self) -> Location | None:
        if self.op_count > MAX_OPERATIONS:
            raise ConversionError(
                f"unrolling has produced more than {MAX_OPERATIONS:,} operations",
                "Loop over a range or an array, and keep what the body needs in arrays, so that it can stay a loop.",
            )
        for frame in self.user_frames():
            return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        return self.location


def active_trace() -> Trace | None:
    builder = current_builder()
    return builder if isinstance(builder, Trace) else None


def require_eager(what: str, advice: str = "Do it outside the static function.") -> None:
    if active_trace() is not None:
        raise ConversionError(f"{what} cannot be compiled", advice)


def current_trace() -> Trace:
    if (trace := active_trace()) is None:
        raise ConversionError(
            "a value or function made inside a static function is used after it, or on another thread",
            "Return arrays, numbers and containers of them, and use those.",
        )
    return trace


def in_scope(value: Any) -> bool:
    return not isinstance(value, Value) or value.block is None or value.block.open
