"""Iteration. What can be indexed by a run-time position can be looped over by the program."""

from __future__ import annotations

import collections.abc
import functools
import types
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from to_static.boundary import classes, current_trace, traced
from to_static.ir import ConversionError, Value, ops
from to_static.tracing import Exporter, Family, Indexed, Maker, Slot, family, family_of, markers
from to_static.tracing.markers import Choice, Dead, Deferred, Function, HostObject, NeedsConcrete, Staged, Thunk
from to_static.tracing.scalars import StagedScalar, integer_too_large, scalar
from to_static.values.containers import lists
from to_static.values.containers.contents import LOST, require_tracked
from to_static.values.containers.given import GivenContainers


class StagedRange(Staged):
    __slots__ = ("start", "stop", "step")
    kind = range

    def __init__(self, start: ops.Index, stop: ops.Index, step: ops.Index) -> None:
        ops.check((step < 0) | (step > 0), ValueError, "range() arg 3 must not be zero")
        self.start, self.stop, self.step = start, stop, step
        ops.check(~ops.elementwise("sub_overflows", ops.as_value(stop), ops.as_value(start)), integer_too_large, "")

    def length(self) -> ops.Index:
        backward = ops.settled(self.step < 0)
        distance = ops.choose(backward, self.start - self.stop, self.stop - self.start)
        stride = ops.choose(backward, -self.step, self.step)
        return ops.larger(distance if stride == 1 else ops.settled((distance - 1) // stride + 1), 0)

    def witness(self) -> Value:
        return ops.as_value(self.length())


class ParallelRanges(dict[int, object]):
    """The ranges that `prange` has made in a trace, by id."""


class Cursor:
    """An iterator over something indexed: what `iter`, `enumerate`, `zip` and `reversed` give."""

    def __init__(self, sequence: Indexed, recipe: tuple[Any, ...] | None = None) -> None:
        # The name of the built-in that made it, and that one's arguments.
        self.sequence, self.recipe = sequence, recipe
        self.position: int | StagedScalar | Dead = 0
        self.birth = current_trace().journal.now()

    def has_recipe(self) -> bool:
        """Whether a like iterator can be made anew."""
        return self.recipe is not None and type(self.position) is int and not self.position

    def move(self, position: object) -> None:
        current_trace().journal.write(Slot(self, "position"), self.birth, position)

    def index(self) -> ops.Index:
        if isinstance(self.position, Dead):
            raise self.position.error()
        return self.position.value if isinstance(self.position, StagedScalar) else self.position

    def take_rest(self) -> Indexed:
        start, whole = self.index(), self.sequence
        self.move(_USED)
        return replace(whole, length=lambda: ops.settled(whole.length() - start), item=lambda k: whole.item(k + start))

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> object:
        index = self.index()
        more = ops.settled(index < self.sequence.length())
        if isinstance(more, Value):
            raise NeedsConcrete("the length of this sequence", more)
        if not more:
            raise StopIteration
        self.move(scalar(index + 1, True))
        return self.sequence.item(index)


_USED = Dead("this iterator has already been looped over", "Make a new iterator, or keep the items in a list.")


class Generator:
    """A generator expression. A loop can take it whole through `push`; `pull` gives items one by one."""

    def __init__(self, iterable: object, push: Function, pull: Callable[[object], Iterator[object]]) -> None:
        self.iterable, self.push, self.pull = iterable, push, pull
        self.progress: object = None
        self.used = _USED
        # Begins the trace again, if the run could step through this generator.
        self.ask_for_steps: Thunk = lambda: None
        self.birth = current_trace().journal.now()

    def is_fresh(self) -> bool:
        return self.progress is None

    def _set_progress(self, progress: object) -> None:
        current_trace().journal.write(Slot(self, "progress"), self.birth, progress)

    def delegate(self, receive: Function) -> object:
        """From inside another generator that is being pushed. Gives whether the receiver has asked for no more."""
        self._set_progress(self.used)
        return self.push(self.iterable, receive)

    def push_into(self, receive: Callable[[object], Any]) -> None:
        self._set_progress(self.used)
        trace = current_trace()

        def counting(step: int, action: Function, *arguments: object) -> object:
            trace.pushes += step
            try:
                return action(*arguments)
            finally:
                trace.pushes -= step

        counting(1, self.push, self.iterable, functools.partial(counting, -1, receive))

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> object:
        if self.progress is None:
            self._set_progress(current_trace().heap.new(self.pull(self.iterable)))
        if isinstance(self.progress, Dead | Choice):
            raise self.used.error()
        return _or_by_steps(self, lambda: advance(self.progress))


def _or_by_steps(generator: Generator | None, step: Thunk) -> object:
    try:
        return step()
    except ConversionError:
        if generator is not None:
            generator.ask_for_steps()
        raise


class Walk(Generator):
    """Over a container: `positions` hands each position to a receiver, and `item` reads what is there."""

    def __init__(self, positions: Function, item: Function) -> None:
        super().__init__(None, self._push, lambda _: Cursor(self._indexed()))
        self.positions, self.item = positions, item

    def _push(self, _: object, receive: Function) -> None:
        traced(self.positions, lambda position: receive(traced(self.item, position)))

    def _indexed(self) -> Indexed:
        found = lists.new_list(list[object]())
        traced(self.positions, functools.partial(lists.append, found))
        return Indexed(lambda: lists.length(found), lambda k: traced(self.item, lists.at(found, k)))

    def take_rest(self) -> Indexed | None:
        if not self.is_fresh():
            return None
        self._set_progress(_USED)
        return self._indexed()


class Pushable(dict[int, Generator]):
    """For each generator that a generator function has made, by its id, the one that a loop can take whole."""


def lazily(value: object) -> Any:
    """A Generator in place of what a loop had best take whole. Anything else is left as it is."""
    if isinstance(value, types.GeneratorType):
        return current_trace().part(Pushable).get(id(value), value)
    return iterate(value) if family_of(value).method(value, "__iter__") else value


@family(range, StagedRange)
class Ranges(Family[range | StagedRange]):
    def indexed(self, value: range | StagedRange) -> Indexed | None:
        if isinstance(value, range) and max(abs(value.start), abs(value.stop)) >= 2**62:
            return None
        length = len(value) if isinstance(value, range) else value.length()
        is_parallel = id(value) in current_trace().part(ParallelRanges)
        return Indexed(lambda: length, lambda k: scalar(value.start + k * value.step, True), is_parallel=is_parallel)

    def export(self, value: range | StagedRange, exporter: Exporter) -> Maker:
        bounds = [exporter.value(bound) for bound in (value.start, value.stop, value.step)]
        return lambda run: range(*(int(bound(run)) for bound in bounds))


def as_indexed(value: object) -> Indexed | None:
    return value.take_rest() if isinstance(value, Cursor | Walk) else family_of(value).indexed(value)


def advance(iterator: Any) -> object:
    """`next`, for an iterator that tracing moves on for good."""
    if isinstance(iterator, Cursor | Generator):
        return next(iterator)
    if (method := classes.special_method(iterator, "__next__")) is not None:
        return _with_known_end(method, StopIteration)
    return _or_by_steps(current_trace().part(Pushable).get(id(iterator)), lambda: _advance_for_good(iterator))


def _advance_for_good(iterator: Any) -> object:
    trace = current_trace()
    record = trace.heap.record(iterator)
    if record.source is not None:
        cause = "this loops over an iterator from outside the function"
        raise ConversionError(cause, "Pass a list or an array, or call `next` on it.")
    for region in trace.journal.regions:
        if record.birth < region.start:
            if region.staged:
                raise NeedsConcrete("how often this iterator advances", None, "Index a list or an array instead.")
            region.irreversible = True
    try:
        item = next(iterator)
        if getattr(iterator, "gi_code", None) in trace.failures.generators_with_cleanup:
            trace.failures.suspended.add(iterator)
    except RuntimeError:
        if not type(iterator).__name__.startswith(("dict_", "set_", "odict_")):
            raise
        item = LOST
    if item is LOST or (type(item) is tuple and item[:1] and item[0] is LOST) or isinstance(item, Dead):
        cause = "a dict or set may change its keys during this loop over it"
        raise ConversionError(cause, "Loop over a `list` of it, and give it the same keys on every path.")
    return item


def _with_known_end(action: Thunk, end: type[Exception]) -> object:
    """For a step of an iteration whose length tracing must know."""

    def refuse(error: object) -> None:
        if isinstance(error, end):
            raise NeedsConcrete("the length of this sequence", None, "Loop over it with `for`, or make a `list` of it.")

    return current_trace().failures.watching(action, end, refuse)


def members_in_order(members: set[object], is_exact: bool = False) -> object:
    """What to loop over for a set. A copy of the caller's need not have its order; with `is_exact`, it must."""
    trace = current_trace()
    record, order = trace.heap.record(members), trace.part(GivenContainers).orders.get(id(members))
    if order is not None and (record.written or is_exact):
        cause = "the order of a set of the caller's is not known once it changes"
        raise ConversionError(cause, "Keep the members in a list.")
    return members if order is None else order


def iterate(value: Any) -> Iterator[Any]:
    """The items one by one, which needs their number to be known."""
    if isinstance(value, Choice):
        raise NeedsConcrete("the kind of this sequence", value.tag)
    if isinstance(value, HostObject | Deferred):
        value.refuse("the length of this sequence")
    if isinstance(value, StagedScalar):
        raise TypeError(f"'{markers.type_of(value).__name__}' object is not iterable")
    if isinstance(value, Cursor | Generator):
        return value
    if (sequence := as_indexed(value)) is not None:
        return Cursor(sequence, ("iter", value))
    if (method := classes.special_method(value, "__iter__")) is not None:
        value = method()
        if not isinstance(value, collections.abc.Iterator) and not classes.special_method(value, "__next__"):
            raise TypeError(f"iter() returned non-iterator of type '{type(value).__name__}'")
    elif not isinstance(value, dict) and (getter := classes.special_method(value, "__getitem__")) is not None:
        return current_trace().heap.new(_by_position(getter))
    elif not isinstance(value, collections.abc.Iterator):
        require_tracked(value)
        value = members_in_order(value) if isinstance(value, set) else value
        value = current_trace().heap.new(iter(classes.pinned(value)))
    value = lazily(value)
    return value if isinstance(value, Generator) else Advancing(value)


class Advancing:
    def __init__(self, iterator: object) -> None:
        self.iterator = iterator
        current_trace().heap.born(self)

    def __iter__(self) -> Advancing:
        return self

    def __next__(self) -> object:
        return advance(self.iterator)


def _by_position(getter: Callable[[int], Any]) -> Iterator[object]:
    position = 0
    while True:
        try:
            yield _with_known_end(functools.partial(getter, position), IndexError)
        except IndexError:
            return
        position += 1
