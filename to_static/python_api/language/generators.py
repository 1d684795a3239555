"""Generator functions. A loop takes one whole where it can, so that it may yield under run-time conditions."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

from to_static import rewrite
from to_static.boundary import current_trace, traced
from to_static.python_api.language import prelude
from to_static.tracing import Arguments, Function, Keywords, settle
from to_static.values.iteration import Generator, Pushable, lazily


class Twins(dict[FunctionType, FunctionType]):
    """For each generator function that traced code has defined, the function that takes a consumer."""


def note_generator(function: FunctionType, made: Iterator[object], arguments: Arguments, keywords: Keywords) -> None:
    trace, stepwise = current_trace(), ("stepwise", function.__code__)
    is_own = rewrite.is_rewritten(function.__code__)
    twin = trace.part(Twins).get(function) if is_own else function if rewrite.suits_a_loop(function) else None
    if twin is None or trace.policy.is_plain or stepwise in trace.policy.shared or not inspect.isgenerator(made):
        return

    def push(_: object, consumer: Function) -> object:
        trace.is_ambitious = True
        return traced(twin, *arguments, **keywords, **{rewrite.CONSUMER: consumer})

    whole = trace.part(Pushable)[id(made)] = Generator(made, push, lambda _: made)
    whole.used = replace(whole.used, remedy=lambda: trace.policy.share(frozenset([stepwise])))


def delegate(iterable: object, consumer: Function) -> Any:
    """`yield from`, in a generator that has a consumer."""

    def hand_over(iterable: object) -> object:
        if isinstance(whole := lazily(iterable), Generator) and whole.is_fresh() and inspect.isgenerator(iterable):
            return whole.delegate(consumer)
        return traced(prelude.hand_over, whole, consumer)

    return settle(hand_over, iterable)
