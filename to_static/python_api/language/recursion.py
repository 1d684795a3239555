"""The open calls of a trace. A call is traced in place, until its function turns out to call itself on and on."""

import functools
import inspect
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from to_static.boundary import OPAQUE, call_on_host, current_trace
from to_static.ir import INT64, ArrayType, Loop, ops
from to_static.python_api.language.exceptions import NO_EXCEPTION, attempt
from to_static.tracing import ORIGIN, StandIn, is_number, number_value, parts_of, scalar, settle
from to_static.tracing.control.recursion import Recursion
from to_static.tracing.markers import Arguments, Choice, Function, HostObject, Keywords, NeedsConcrete, TraceAgain
from to_static.tracing.ownership import is_our_file
from to_static.tracing.signatures import signature_of
from to_static.values import WrappedArray

# A recursion stays in place for so many levels under run-time conditions, or so many calls under none.
_LEVELS_IN_PLACE, _CALLS_IN_PLACE = 2, 64
# The same for a trace that unrolls, and the levels of one that cannot be staged, such as over the caller's tree.
_UNROLLED_LEVELS, MAX_LEVELS = 12, 32
# The operations that such levels may add, since their number can double with each.
_UNROLLED_OPERATIONS, MAX_OPERATIONS = 4_000, 40_000
# A saved program has no Python to ask.
SAVED_RECURSION_LIMIT = 1_000_000


@dataclass
class _Activation:
    code: CodeType
    key: Hashable
    # What all its arguments are, numbers and arrays aside.
    objects: list[int]
    # How many staged regions are around it.
    level: int
    op_count: int
    calls_inside: int = 0
    staged: "_Staged | None" = None


def _is_numeric(item: object) -> bool:
    return is_number(item) or isinstance(item, StandIn | WrappedArray)


def _distinction(item: object) -> Hashable:
    """Calls can be of one function of the program only if this is equal for each argument."""
    if isinstance(item, tuple):
        return (
            frozenset((_distinction(part),) for part in item if _distinction(part) or isinstance(part, tuple)) or None
        )
    if isinstance(item, FunctionType):
        return item.__code__, *map(id, item.__closure__ or ())
    is_fixed = current_trace().heap.source_of(item) or isinstance(item, functools.partial)
    return id(item) if is_fixed and not _is_numeric(item) else None


class Calls:
    def __init__(self) -> None:
        self.trace = current_trace()
        self.open: list[_Activation] = []
        # How many calls are open in the run, as of the innermost staged one, and where that is in `open`.
        self.depth: tuple[object, int] = 0, 0

    @functools.cached_property
    def limit(self) -> ops.Index:
        if self.trace.policy.stands_alone:
            return SAVED_RECURSION_LIMIT
        outside = self.trace.outside
        feed = f"{outside.guards.constant(sys.getrecursionlimit)}()"
        return outside.add_input(ArrayType(INT64), feed, "recursion_limit", [])

    def make(self, function: FunctionType, prepared: Function, arguments: Arguments, keywords: Keywords) -> object:
        code, given = function.__code__, [*arguments, *keywords.values()]
        if is_our_file(code.co_filename) or inspect.isgeneratorfunction(prepared):
            return prepared(*arguments, **keywords)
        if code in (memoized := self.trace.part(Memoized)):
            memoized.remove(code)
            return prepared(*arguments, **keywords)
        key = _distinction(function), frozenset(filter(None, map(_distinction, given)))
        level = sum(region.staged for region in self.trace.journal.regions)
        new = _Activation(code, key, [id(item) for item in given if not _is_numeric(item)], level, self.trace.op_count)
        earlier = [each for each in self.open if each.code is code]
        alike = [each for each in earlier if each.key == key]
        if alike and alike[-1].staged is not None:
            return alike[-1].staged.call(arguments, keywords)
        levels = len({each.level for each in earlier})
        if levels > MAX_LEVELS or (levels > _LEVELS_IN_PLACE and new.op_count - earlier[0].op_count > MAX_OPERATIONS):
            advice = "Pass the same functions and outside objects at each level, or write it as a `while` loop."
            raise NeedsConcrete("the depth of this recursion", None, advice)
        if alike and self._goes_on_and_on(new, alike) and isinstance(prepared, FunctionType):
            self.trace.policy.recursive.add(code)
            raise TraceAgain
        self.open.append(new)
        try:
            if code not in self.trace.policy.recursive or not isinstance(prepared, FunctionType):
                return prepared(*arguments, **keywords)
            new.staged = _Staged(self, prepared)
            return new.staged.call(arguments, keywords)
        except RecursionError:
            # On a small stack, there is no room to wait and see.
            if alike and not self.trace.policy.is_plain and code not in self.trace.policy.recursive:
                self.trace.policy.recursive.add(code)
                raise TraceAgain from None
            raise
        finally:
            self.open.pop()

    def _goes_on_and_on(self, new: _Activation, alike: list[_Activation]) -> bool:
        policy, levels = self.trace.policy, len({each.level for each in [*alike, new]}) - 1
        if policy.is_plain:
            return False
        alike[0].calls_inside += new.objects == alike[0].objects
        if policy.unroll:
            is_large = new.op_count - alike[0].op_count > _UNROLLED_OPERATIONS
            return levels > (_LEVELS_IN_PLACE if is_large else _UNROLLED_LEVELS)
        return levels > _LEVELS_IN_PLACE or alike[0].calls_inside > _CALLS_IN_PLACE


class Memoized(set[CodeType | None]):
    """The function whose next call fills a cache that the trace keeps, and so is traced only once."""


def _opaque(item: object) -> object:
    if item is None or isinstance(item, HostObject):
        return item
    return call_on_host(lambda x: x, (item,), {}, OPAQUE, name="exception", pure=True, may_raise=False)


def _relayed(error: Any) -> tuple[None, object]:
    """Each level could lengthen the chain of an exception's causes, so only the run holds that."""
    if isinstance(error, Choice):
        return settle(_relayed, error)
    route, causes, context = getattr(error, "__dict__", {}).get(ORIGIN, (None, (), None))
    if (causes or context is not None) and (parts := parts_of(error)) is not None:
        error = current_trace().heap.new(parts[0].build(parts[1]))
        vars(error)[ORIGIN] = route, settle(lambda each: tuple(map(_opaque, each)), causes), settle(_opaque, context)
    return None, error


class _Staged:
    """One function of the program."""

    def __init__(self, calls: Calls, function: FunctionType) -> None:
        self.calls, self.function, self.trace = calls, function, calls.trace
        self.signature = signature_of(function, follow_wrapped=False)
        self.recursion: Recursion | None = None
        # The exceptions that a caller may handle. They leave a call as its result does.
        self.relayed: tuple[type, ...] = ()

    def call(self, arguments: Arguments, keywords: Keywords) -> object:
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError:
            return self.function(*arguments, **keywords)
        bound.apply_defaults()
        trace, (depth, position) = self.trace, self.calls.depth
        depth = scalar(number_value(depth) + max(len(self.calls.open) - position + 1, 1), True)
        values = list(bound.arguments.values())
        is_relayed = self._note_handlers()
        if self.recursion is not None:
            self.recursion.is_outdated |= is_relayed
            return settle(self._outcome, self.recursion.call((depth, *values)))
        trace.staged_optional_loop = True
        self.recursion = Recursion(self.function.__code__, self._activation)
        outcome = self.recursion.run((depth, *values))
        if self.recursion.is_recursive:
            trace.interrupts.note_careless(Loop(self.recursion.loop).body.block)
        return settle(self._outcome, outcome)

    def _note_handlers(self) -> bool:
        handlers = self.trace.failures.handlers
        kinds = [kind for each in handlers for kind in ((BaseException,) if each.cleans_up() else each.catches)]
        added = tuple(kind for kind in dict.fromkeys(kinds) if not issubclass(kind, self.relayed))
        self.relayed += added
        return bool(added)

    def _outcome(self, outcome: tuple[object, ...]) -> object:
        if len(outcome) > 1:
            self.trace.raise_at_run_time(outcome[1])
        return outcome[0]

    def _activation(self, given: Any) -> object:
        """Gives the result alone in a tuple, or None and an exception."""
        trace, calls, (depth, *values) = self.trace, self.calls, given
        bound = inspect.BoundArguments(self.signature, dict(zip(self.signature.parameters, values)))  # type: ignore[arg-type]

        def body() -> tuple[object]:
            if self.recursion is not None and self.recursion.is_recursive:
                ops.check(number_value(depth) < calls.limit, RecursionError, "maximum recursion depth exceeded")
                trace.end_trip(trace.block, None)
            return (self.function(*bound.args, **bound.kwargs),)

        outer, calls.depth = calls.depth, (depth, len(calls.open))
        try:
            if not self.relayed:
                return body()
            with trace.failures.within([], trace.failures.active):
                return attempt(body, [self.relayed], lambda clause, x: x if clause == NO_EXCEPTION else _relayed(x))
        finally:
            calls.depth = outer
