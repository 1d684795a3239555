"""Generator functions. A loop takes one whole where it can, so that it may yield under run-time conditions."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

from to_static import rewrite
from to_static.boundary import current_trace, traced
from to_static.python_api.language import machines, prelude
from to_static.tracing import Arguments, Function, Keywords, settle
from to_static.values.iteration import Generator, Pushable, lazily

# A generator that loops over itself has another consumer at each level. Past so many, it is stepped through.
_LEVELS_PUSHED = 2


class _Consumers(dict[CodeType, list[Function]]):
    """For each generator function, those of its open calls."""


class Twins(dict[FunctionType, FunctionType]):
    """For each generator function that traced code has defined, the function that takes a consumer."""


def note_generator(function: FunctionType, made: Iterator[object], arguments: Arguments, keywords: Keywords) -> None:
    trace, stepwise = current_trace(), ("stepwise", function.__code__)
    is_own = rewrite.is_rewritten(function.__code__)
    twin = trace.part(Twins).get(function) if is_own else function if rewrite.suits_a_loop(function) else None
    if twin is None or trace.policy.is_plain or stepwise in trace.policy.shared or not inspect.isgenerator(made):
        return
    ask_for_steps = machines.request_for(function)

    def push(_: object, consumer: Function) -> object:
        trace.is_ambitious, consumers = True, trace.part(_Consumers).setdefault(function.__code__, [])
        if len(set(consumers)) > _LEVELS_PUSHED:
            ask_for_steps()
        consumers.append(consumer)
        try:
            return traced(twin, *arguments, **keywords, **{rewrite.CONSUMER: consumer})
        finally:
            consumers.pop()

    def step_by_step() -> None:
        ask_for_steps()
        trace.policy.share(frozenset([stepwise]))

    whole = trace.part(Pushable)[id(made)] = Generator(made, push, lambda _: made)
    whole.used, whole.ask_for_steps = replace(whole.used, remedy=step_by_step), ask_for_steps


def generator(iterable: object, push: Function, pull: FunctionType) -> object:
    """A generator expression."""
    if machines.is_wanted(pull):
        return machines.machine_of(pull, pull, [iterable], {})
    made = Generator(iterable, push, pull)
    made.ask_for_steps = machines.request_for(pull)
    made.used = replace(made.used, remedy=made.ask_for_steps)
    return made


def delegate(iterable: object, consumer: Function) -> Any:
    """`yield from`, in a generator that has a consumer."""

    def hand_over(iterable: object) -> object:
        if isinstance(whole := lazily(iterable), Generator) and whole.is_fresh() and inspect.isgenerator(iterable):
            return whole.delegate(consumer)
        return traced(prelude.hand_over, whole, consumer)

    return settle(hand_over, iterable)
