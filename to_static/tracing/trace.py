"""The state of one trace."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NoReturn, Self

from to_static import rewrite
from to_static.executor.interpreter import Interpreter
from to_static.ir import Block, Builder, ConversionError, Location, Operation, Primitive, Program, Value, ops
from to_static.ir.builder import current_builder
from to_static.tracing.heap import Heap, Record
from to_static.tracing.journal import Journal, Region
from to_static.tracing.markers import Keywords, TooLarge, TraceAgain
from to_static.tracing.ownership import is_our_file
from to_static.tracing.placement import Placement
from to_static.tracing.protocol import T
from to_static.tracing.user_code import UserCode

MAX_OPERATIONS = 200_000


@dataclass
class Policy:
    """How much a trace leaves to run time. A failed trace may be tried again with less."""

    # The numbers and sizes seen by earlier traces, by where they were read.
    history: dict[str, object] = field(default_factory=dict)
    changing: set[str] = field(default_factory=set)
    fixed: set[str] = field(default_factory=set)
    # The dynamic axes that an InputSpec asks for.
    declared: set[str] = field(default_factory=set)
    unroll: bool = False
    # Whether a library's iterators are its own, whose loops are unrolled.
    steps_iterators: bool = False
    reads_appended_lists: bool = False
    # Whether the program will run without this process's objects, so that it can raise only by a `check`.
    stands_alone: bool = False
    # Why no handler is compiled for exceptions of the run. One that a handler would see is then refused.
    uncatchable: str = ""
    # What is left to the host, though it could be followed: functions by their code, objects by their id, and
    # calls, whose result is then an opaque object, by their location.
    on_host: set[Hashable] = field(default_factory=set)
    # Why, for some of those.
    reasons: dict[Hashable, str] = field(default_factory=dict)
    # Those that were left only because Python was thought to be quicker, and whether any may be.
    given_up: set[Hashable] = field(default_factory=set)
    gives_up: bool = True
    # Compiles a function that a library is given, for the same backend.
    compile: Callable[[Program], Any] = Interpreter
    # Whether the source of NumPy and SciPy is traced at all.
    enters_libraries: bool = True
    # The attributes that are looked up step by step, because the trace changes where they are found.
    moving_attributes: set[str] = field(default_factory=set)
    # The caller's dicts, by their paths, of which more is used than the entries of known keys.
    read_whole: set[str] = field(default_factory=set)
    # The caller's nests of lists and dicts, by their paths, that are followed item by item though they are large.
    specialized: set[str] = field(default_factory=set)
    # Whether the small ones too are fed as vectors, so that the run can choose among their lists.
    feeds_small_nests: bool = False
    # The loops whose first trip is traced by itself.
    peeled: set[CodeType] = field(default_factory=set)
    # The groups of the caller's values that overlap in memory in this call, and are brought in together.
    overlapping: Sequence[Sequence[Any]] = ()
    # The functions whose calls of themselves are calls of the program.
    recursive: set[CodeType] = field(default_factory=set)
    # The sites whose objects the run holds, in pools and hash tables, so that it can choose among them.
    shared: set[Hashable] = field(default_factory=set)
    # Whether to do without those two, and to run each generator step by step.
    is_plain: bool = False
    # Whether records, dates and durations are staged. Otherwise they are objects of their library, like any other.
    encodes: bool = True
    # Whether CuPy's arrays behave as in CuPy. A function that CuPy itself could not run takes them for NumPy's.
    follows_cupy: bool = True
    # Whether a view that the caller gives comes with its root, and whether one that leaves a join says where it lies.
    brings_roots: bool = False
    locates_views: bool = False

    def locate_views(self) -> None:
        if not self.locates_views:
            self.locates_views = True
            raise TraceAgain

    def share(self, sites: frozenset[Hashable]) -> None:
        """Begin again with these shared, unless they are already or cannot be."""
        if not self.is_plain and not sites <= self.shared:
            self.shared |= sites
            raise TraceAgain


@dataclass
class OpenLoop:
    """A loop of the program whose body is being traced."""

    site: CodeType
    start: int
    # The mutable objects that stand for what it carries.
    made: list[Record] = field(default_factory=list)
    # Which visit to which loop this is, and the visits to those inside it in this trace of its body.
    visit: Hashable = ()
    visits: Counter[Hashable] = field(default_factory=Counter)
    # For the outermost, the hints of all that are inside it, by visit.
    hints: dict[Hashable, Any] = field(default_factory=dict)


@dataclass
class Attempt:
    trace: Trace
    region: Region
    mark: tuple[int, int]
    links: int
    is_undone: bool = False

    def undo(self) -> None:
        """End it as if it had never been traced."""
        self.trace.heap.undone.append((self.region.start, self.trace.journal.now()))
        self.trace.journal.undo()
        self.trace.heap.unlink_views(self.links)
        self.trace.rewind(self.mark)
        self.is_undone = True


class Trace(Builder):
    """A subclass says how exceptions, signals and opaque objects cross to the outside."""

    def __init__(self, name: str, policy: Policy) -> None:
        super().__init__(Program(name), keep_distinct=True)
        self.policy = policy
        self.journal = Journal()
        self.heap = Heap(self.journal, policy.share)
        self.placement = Placement(policy.follows_cupy)
        self.parts: dict[type, Any] = {}
        # How many trips of staged loops the run has begun. It tells apart the objects that one line makes.
        self.trips_begun: object = 0
        self.open_loops: list[OpenLoop] = []
        # How many of the loops around this point could have been unrolled.
        self.optional_loop_depth = 0
        self.staged_optional_loop = False
        # Whether `policy.is_plain` would have made a difference.
        self.is_ambitious = bool(policy.recursive or policy.shared)
        # Whether `policy.encodes` has made a difference.
        self.has_encoded = False
        # The blocks whose end is never reached.
        self.dead_ends: set[Block] = set()
        self.catches_at_run_time = False
        # Whether a run needs its table of objects, and how many opaque ones it has made.
        self.needs_objects = False
        self.objects_made: object = 0
        self.user_code = UserCode()
        # Operations on the inputs alone. They are put first when the trace ends, and are never rewound.
        self.prologue = Block()
        self.prologue.open = True
        self._prologue_known: dict[Hashable, list[Value]] = {}
        self._known.insert(0, self._prologue_known)

    @classmethod
    def active(cls) -> Self | None:
        builder = current_builder()
        return builder if isinstance(builder, cls) else None

    @classmethod
    def current(cls) -> Self:
        if not isinstance(builder := current_builder(), cls):
            cause = "a value or function made inside a static function is used after it, or on another thread"
            raise ConversionError(cause, "Return arrays, numbers and containers of them, and use those.")
        return builder

    def part(self, cls: type[T]) -> T:
        """This trace's one instance of a class, in which a family or a construct keeps its own state."""
        if cls not in self.parts:
            self.parts[cls] = cls()
        return self.parts[cls]

    def raise_at_run_time(self, error: object) -> NoReturn:
        raise NotImplementedError

    def end_trip(self, body: Block, count: ops.Index | None) -> None:
        """Called at the end of a staged loop's body."""

    def forget_objects(self, made_after: Value, kept: Sequence[Value]) -> None:
        """Let go of the opaque objects that were made after the first so many, except for the `kept` ones."""

    def has_passed(self, condition: Value) -> bool:
        """Whether the run gets here only if the condition holds."""
        return any((condition, "holds") in known for known in self._known)

    def note_passed(self, condition: Value) -> None:
        self._known[-1][condition, "holds"] = []

    def at_entry(self, build: Callable[[], T]) -> T:
        block, known, regions = self.block, self._known, self.journal.regions
        self.block, self._known, self.journal.regions = self.prologue, [self._prologue_known], []
        try:
            return build()
        finally:
            self.block, self._known, self.journal.regions = block, known, regions

    def splice(self, block: Block) -> None:
        super().splice(block)
        self.heap.spliced[block] = self.block

    @contextlib.contextmanager
    def attempt(self) -> Iterator[Attempt]:
        """What is traced inside stays, however it ends, unless it is undone."""
        attempt = Attempt(self, self.journal.begin(staged=False), self.mark(), len(self.heap.links))
        try:
            yield attempt
        finally:
            if not attempt.is_undone:
                self.journal.keep()

    def finish(self) -> Program:
        body, self.block.ops = self.block.ops, []
        self.splice(self.prologue)
        self.block.ops += body
        self.block.open = False
        return self.program

    def user_frames(self) -> Iterator[FrameType]:
        frame = self.user_code.nearest(sys._getframe(1))
        while frame is not None:
            yield frame
            frame = self.user_code.nearest(frame.f_back)

    def site(self, kind: Hashable) -> Hashable:
        """Names the expression being traced, alike in every trace. One in the prelude goes by its caller's too."""
        frame: FrameType | None = sys._getframe(1)
        places: list[tuple[int, int]] = []
        while frame is not None:
            if rewrite.is_rewritten(code := frame.f_code):
                if not (is_ours := is_our_file(code.co_filename)) or not places:
                    places.append((id(code), frame.f_lasti))
                if not is_ours:
                    break
            frame = frame.f_back
        return kind, *places

    def call_chain(self) -> list[tuple[Location, Keywords]]:
        """The user's open calls, outermost first, each with its globals."""
        chain, is_inside_block = [], False
        for frame in self.user_frames():
            if not is_inside_block:
                chain.append((self.user_code.location_of(frame), frame.f_globals))
            is_inside_block = rewrite.is_block(frame.f_code)
        return chain[::-1] or ([(self.location, {})] if self.location else [])

    def route(self) -> list[Location]:
        return [location for location, _ in self.call_chain()]

    def append(
        self, primitive: Primitive, operands: Sequence[Value], attributes: dict[str, Any], regions: Sequence[Block] = ()
    ) -> Operation:
        op = super().append(primitive, operands, attributes, regions)
        if primitive.may_raise and op.location is not None:
            op.location = op.location._replace(callers=tuple(self.route()[:-1]))
        return op

    def within_limit(self, positions: Iterable[int], count: int) -> Iterator[int]:
        """For a loop that unrolls all of `count` trips. One that is bound for far past the limit is refused early."""
        first = latest = self.op_count
        for done, position in enumerate(positions):
            made = self.op_count - first
            # The latest trip counts too, since the first ones may be unlike the rest.
            pace = min(made // max(done, 1), self.op_count - latest)
            if done > 1 and made > MAX_OPERATIONS // 16 and pace * (count - done) > 2 * MAX_OPERATIONS:
                raise TooLarge(MAX_OPERATIONS)
            latest = self.op_count
            yield position

    def locate(self) -> Location | None:
        if self.op_count > MAX_OPERATIONS:
            raise TooLarge(MAX_OPERATIONS)
        frame = self.user_code.nearest(sys._getframe(1))
        return self.location if frame is None else self.user_code.location_of(frame)


current_trace = Trace.current


def in_scope(value: object) -> bool:
    return not isinstance(value, Value) or value.block is None or value.block.open
