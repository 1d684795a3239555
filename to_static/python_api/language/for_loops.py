"""The `for` statement: which way gives the items of each iterable."""

import functools
from collections.abc import Iterable, Iterator

from to_static.boundary import classes, current_trace, foreign, traced
from to_static.ir import ConversionError, ops
from to_static.python_api.language import prelude
from to_static.python_api.language.nests import Nest
from to_static.tracing import scalar, settle
from to_static.tracing.control import loops
from to_static.tracing.control.jumps import CONTINUE, RUNNING, Jumps, Variables
from to_static.tracing.control.loops import Loop
from to_static.tracing.markers import Choice, Function, holds
from to_static.values import iteration


def run_for(frame: Jumps, variables: Variables, iterable: object, body: Function) -> None:
    if isinstance(iterable, Choice):
        settle(lambda option: variables.run(run_for, frame, variables, option, body), iterable)
    elif isinstance(iterable, iteration.Generator) and iterable.is_fresh():
        _run_pushed(frame, variables, iterable, body)
    elif isinstance(iterable, Nest) and iterable.can_nest():
        iterable.run(frame, variables, body)
    elif (sequence := iteration.as_indexed(iterable)) is None:
        if isinstance(items := _items_of(iterable), iteration.Generator) and items.is_fresh():
            _run_pushed(frame, variables, items, body)
        else:
            loops.unroll(Loop(frame, variables, body, None, lambda item: item), _taken_regardless(frame, items))
    elif sequence.may_grow:
        loops.run(Loop(frame, variables, body, lambda k: k < sequence.length(), sequence.item), sequence)
    else:
        loop = Loop(frame, variables, body, None, sequence.item, sequence.length(), is_parallel=sequence.is_parallel)
        loops.run(loop, sequence)


def _items_of(iterable: object) -> Iterable[object]:
    """Where only an exception tells the end, a loop in the prelude asks for the items."""
    if foreign.is_foreign(iterable):
        return asked_of_host(iterable)
    if classes.special_method(iterable, "__getitem__") and not hasattr(type(iterable), "__iter__"):
        return iteration.Generator(iterable, functools.partial(traced, prelude.drain_by_position), iteration.iterate)
    items = iteration.iterate(iterable)
    if isinstance(items, iteration.Advancing) and classes.special_method(items.iterator, "__next__"):
        return iteration.Generator(items.iterator, functools.partial(traced, prelude.drain), iteration.iterate)
    return items


def _run_pushed(frame: Jumps, variables: Variables, generator: iteration.Generator, body: Function) -> None:
    """The generator's own loops run, and hand each element to this loop's body."""

    def receive(item: object) -> object:
        frame.set_jump(RUNNING)
        variables.run(body, item)
        frame.land(CONTINUE)
        return scalar(ops.settled(~ops.as_value(holds(frame.jump, RUNNING))), True)

    variables.forget_dead()
    generator.push_into(receive)


def _taken_regardless(frame: Jumps, items: Iterable[object]) -> Iterator[object]:
    """The next item is made whether or not the run has left the loop, so making it must then have no effect."""
    iterator, end = iter(items), object()
    while True:
        is_watched = frame.jump is not RUNNING and isinstance(items, iteration.Advancing | iteration.Generator)
        before = current_trace().effects() if is_watched else None
        item = next(iterator, end)
        if before is not None and current_trace().effects() != before:
            cause = "this loop may be left early, and the generator that it reads prints, draws or writes outside state"
            raise ConversionError(cause, "Move what the generator does into the loop.")
        if item is end:
            return
        yield item


def asked_of_host(iterable: object) -> iteration.Generator:
    """For a loop that asks the host for each item."""
    iterator = foreign.call(iter, (iterable,), {})
    drain = functools.partial(traced, prelude.drain)
    return iteration.Generator(iterator, drain, lambda _: iterator.refuse("the length of this sequence"))
