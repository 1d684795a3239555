"""Iterators as generator functions. They are traced like users' code, and so can be taken whole or step by step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from to_static.tracing import Function, Role, declare
from to_static.tracing.markers import without

declare(__name__, Role.TRACED)

# What a step gives when there is no further item.
END: Any = object()
# Gives the next item of an iterator, and the iterator to go on with.
Advance = Callable[[object], tuple[Any, Any]]


def resumed(step: Function, state: object) -> object:
    try:
        return step(state)
    except StopIteration:
        raise RuntimeError("generator raised StopIteration") from None


def required(item: object) -> object:
    if item is END:
        raise StopIteration
    return without(item, END)


def drain(take: Function, iterator: object, receive: Function) -> bool:
    """Whether the receiver has asked for no more."""
    while True:
        item = take(iterator)
        if item is END:
            return False
        if receive(without(item, END)):
            return True


class At(NamedTuple):
    """An iterator that never changes, so that paths can pass it on freely. `advanced` gives the one after it."""

    sequence: Sequence[object]
    position: int
    stride: int

    def advanced(self, _: Advance) -> tuple[Any, Any]:
        if 0 <= self.position < len(self.sequence):
            return self.sequence[self.position], At(self.sequence, self.position + self.stride, self.stride)
        return END, self


class Counting(NamedTuple):
    number: int
    stride: int
    remaining: int

    def advanced(self, _: Advance) -> tuple[Any, Any]:
        following = Counting(self.number + self.stride, self.stride, self.remaining - 1)
        return self.number if self.remaining > 0 else END, following


class Zipped(NamedTuple):
    parts: tuple[object, ...]

    def advanced(self, advance: Advance) -> tuple[Any, Any]:
        if not self.parts:
            return (), self
        item, first = advance(self.parts[0])
        if item is END:
            return END, self
        items, rest = Zipped(self.parts[1:]).advanced(advance)
        if items is END:
            return END, self
        return (without(item, END), *without(items, END)), Zipped((first, *rest.parts))


def zipped(leader: Iterable[object], advance: Advance, others: Zipped) -> Iterator[object]:
    for item in leader:
        items, others = advance(others)
        if items is END:
            return
        yield item, *without(items, END)


def enumerated(iterable: Iterable[object], position: int) -> Iterator[object]:
    for item in iterable:
        yield position, item
        position += 1


def sliced(iterable: Iterable[object], start: int, stop: int, step: int) -> Iterator[object]:
    position, end = 0, max(start, stop)
    if end > 0:
        for item in iterable:
            if start <= position < stop and (position - start) % step == 0:
                yield item
            position += 1
            if position == end:
                return


def taken_while(predicate: Function, iterable: Iterable[object]) -> Iterator[object]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def dropped_while(predicate: Function, iterable: Iterable[object]) -> Iterator[object]:
    has_begun = False
    for item in iterable:
        if has_begun or not predicate(item):
            has_begun = True
            yield item
