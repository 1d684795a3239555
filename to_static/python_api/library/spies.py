"""Runs a routine with a compiled core on a sample, with *spies* in place of the user's functions.

That shows how it calls them, and what it returns.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from to_static.boundary import OPAQUE, foreign, has_form, traced
from to_static.boundary.declarations import bound_arguments
from to_static.boundary.results import is_report, leaves_of, stand_in, types_for
from to_static.ir import Block, ConversionError
from to_static.numpy_api.declared import mapped, sample_of, streams_kept
from to_static.python_api.library import callbacks, reflection
from to_static.tracing import Arguments, Function, Keywords, StagedScalar
from to_static.tracing.markers import Choice, Marker, NeedsConcrete, Staged
from to_static.values import StagedArray

# The spies of a first run answer with ever smaller numbers, so that the routine takes some steps. This ends it.
_MOST_SPIED_CALLS = 100
# The attributes by which a function describes itself to `solve_ivp`.
_MARKS = "terminal", "direction"
ADVICE = "Put the whole call in a function that `ts.callback` runs."


class Held(Marker):
    """Stands among the routine's arguments for a function, or for an item of `args`, which it only hands on."""

    def __init__(self, number: int) -> None:
        super().__init__("held")
        self.number = number


_held = functools.cache(Held)


# The number of a function, the names of the keywords that it is called with, and what each argument is like.
Signature = tuple[Hashable, ...]


def _kind_of(item: Any) -> Any:
    if type(item) is np.ndarray:
        return item.dtype, item.ndim
    if isinstance(item, dict | tuple):
        return type(item), *map(_kind_of, item.items() if isinstance(item, dict) else item)
    return item if type(item) in (Held, str) else type(item)


def signature_of(number: int, arguments: Arguments, keywords: Keywords) -> Signature:
    return number, tuple(keywords), *map(_kind_of, (*arguments, *keywords.values()))


def _filler(given: Any, called: set[Held]) -> Callable[[Any, dict[int, Function]], Any] | None:
    """What puts functions in their places in a copy of `given`. None if it has no such place."""
    if type(given) is Held and given in called:
        number = given.number
        return lambda _, functions: functions[number]
    kind = type(given)
    parts = () if kind not in (list, tuple, dict) else given.items() if kind is dict else enumerate(given)
    fillers = [(key, fill) for key, part in parts if (fill := _filler(part, called))]

    def filled(item: Any, functions: dict[int, Function]) -> object:
        copy: Any = dict(item) if kind is dict else list(item)
        for key, fill in fillers:
            copy[key] = fill(copy[key], functions)
        return kind(copy)

    return filled if fillers else None


@dataclass(frozen=True, eq=False)
class Call:
    """One way in which the routine calls a function, with real arguments like those of the run."""

    number: int
    arguments: Arguments
    keywords: Keywords
    has_fixed_sizes: bool

    @property
    def given(self) -> list[Any]:
        return [item for item in (*self.arguments, *self.keywords.values()) if type(item) is not Held]


class _Enough(BaseException):
    """Ends a run on a sample."""


class Routine:
    def __init__(self, function: Function, arguments: Arguments, keywords: Keywords) -> None:
        self.function, self.name = function, foreign.name_of(function)
        self.held: list[object] = []
        self.looks: dict[Held, Keywords] = {}
        handed_on = bound_arguments(function, arguments, keywords)[0].get("args")

        def hidden(item: object) -> object:
            if item is handed_on and type(item) is tuple:
                return tuple(map(self._hold, item))
            return mapped(lambda leaf: self._hold(leaf, True) if foreign.holds_users_code(leaf) else leaf, item)

        self.arguments, self.keywords = tuple(map(hidden, arguments)), {k: hidden(x) for k, x in keywords.items()}
        arrays = (x for x in foreign.nested((self.arguments, self.keywords)) if isinstance(x, StagedArray | Staged))
        self.has_fixed_sizes = all(
            isinstance(x, StagedScalar) or all(type(n) is int for n in getattr(x, "sizes", [None])) for x in arrays
        )
        self.fill = _filler((self.arguments, self.keywords), set(self.looks)) or (lambda given, _: given)
        self.seen: dict[Signature, Call] = {}
        self.answers: dict[Hashable, object] = {}

    def _hold(self, item: object, is_called: bool = False) -> Held:
        if (number := next((k for k, other in enumerate(self.held) if other is item), None)) is None:
            number = len(self.held)
            self.held.append(item)
        if is_called:
            self.looks[_held(number)] = _looks_of(item)
        return _held(number)

    def trace(self, call: Call, block: Block) -> object:
        """Adds the call's arguments to the block, and traces the function on them."""

        def staged(item: Any) -> object:
            if type(item) is Held:
                return self.held[item.number]
            if not (has_form(item) or is_report(item)) or not all(map(has_form, leaves_of(item))):
                cause = (
                    f"`{self.name}` calls a function of yours with a `{type(item).__name__}`, which cannot be compiled"
                )
                raise ConversionError(cause, ADVICE)
            return stand_in(item, map(block.add_argument, types_for(item, call.has_fixed_sizes)))

        arguments, keywords = list(map(staged, call.arguments)), {k: staged(x) for k, x in call.keywords.items()}
        return traced(self.held[call.number], *arguments, **keywords)

    def _answer(self, call: Call) -> object:
        """A real value like the one that the function would give."""
        found, block = [None], Block()

        def run() -> None:
            found[0] = mapped(_example, self.trace(call, block))

        callbacks.apart(run, block)
        return found[0]

    def _spy(self, held: Held, count: Callable[[], int], scale: Callable[[int], float]) -> Function:
        def spy(*arguments: object, **keywords: object) -> object:
            signature, call = (
                signature_of(held.number, arguments, keywords),
                Call(held.number, arguments, keywords, True),
            )
            shapes = tuple(np.shape(leaf) for item in call.given for leaf in leaves_of(item))
            if (signature, shapes) not in self.answers:
                is_fixed = self.has_fixed_sizes and signature not in self.seen
                self.seen[signature] = Call(held.number, arguments, keywords, is_fixed)
                self.answers[signature, shapes] = self._answer(call)
            factor = scale(count())
            return _scaled(self.answers[signature, shapes], factor)

        vars(spy).update(self.looks[held])
        return spy

    def _run_on(self, given: tuple[Arguments, Keywords], scale: Callable[[int], float]) -> object:
        count = itertools.count(1).__next__
        spies = {held.number: self._spy(held, count, scale) for held in self.looks}
        arguments, keywords = self.fill(given, spies)
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(None),
            streams_kept(self.function, False),
        ):
            return self.function(*arguments, **keywords)

    def sample(self) -> object:
        """What the routine returns. Where no sample suits it, the first run shows how it calls the functions."""
        results = []
        for given in self._examples():
            for scale in (_shrinking, _constant, _nothing):
                try:
                    results.append(self._run_on(given, scale))
                except ConversionError:
                    raise
                except (_Enough, Exception):
                    continue
            if results:
                return functools.reduce(_widest, results[::-1])
        return OPAQUE

    def _examples(self) -> list[tuple[Arguments, Keywords]]:
        """Staged numbers grow from one to the next, as the ends of an interval must. Bounds may still be unfit."""
        fills = itertools.count()

        def example(leaf: object) -> object:
            is_real = isinstance(leaf, StagedScalar) and leaf.dtype.kind == "f"
            return _first_option(leaf, next(fills) if is_real else 2)

        arguments, keywords = mapped(example, (self.arguments, self.keywords))
        unbounded = {name: item for name, item in keywords.items() if name != "bounds"}
        return [(arguments, keywords), (arguments, unbounded)][: 1 + ("bounds" in keywords)]


def _widest(sample: Any, other: Any) -> object:
    """A part whose type depends on the steps taken is opaque."""
    if is_report(sample) and type(other) is type(sample) and list(sample) == list(other):
        sample.update({key: _widest(part, other[key]) for key, part in sample.items()})
        return sample
    if type(sample) is type(other) is tuple and len(sample) == len(other):
        return tuple(map(_widest, sample, other))
    is_alike = type(sample) is type(other) and getattr(sample, "dtype", None) == getattr(other, "dtype", None)
    return sample if is_alike or isinstance(sample, tuple | dict) else OPAQUE


def _first_option(item: object, fill: int) -> Any:
    return _first_option(next(iter(item.options.values())), fill) if isinstance(item, Choice) else sample_of(item, fill)


def _example(leaf: object) -> object:
    if isinstance(leaf, Choice):
        options = [mapped(_example, option) for option in leaf.options.values()]
        return next((option for option in options if np.asarray(option).dtype.kind in "fc"), options[0])
    return 1.0 if foreign.is_foreign(leaf) else sample_of(leaf, 1)


def _shrinking(count: int) -> float:
    if count > _MOST_SPIED_CALLS:
        raise _Enough
    return 1 / count


def _nothing(count: int) -> float:
    """Zeros are a root, a minimum and a steady state, so most routines end at once."""
    return 0 * _shrinking(1 + count // _MOST_SPIED_CALLS)


def _constant(count: int) -> float:
    return 1 + _nothing(count)


def _scaled(answer: Any, factor: float) -> Any:
    if type(answer) in (list, tuple):
        return type(answer)(_scaled(part, factor) for part in answer)
    return answer * factor if has_form(answer) and np.asarray(answer).dtype.kind in "fc" else answer


def _looks_of(function: object) -> Keywords:
    """What a routine may ask of a function without calling it."""
    looks: Keywords = {}
    with contextlib.suppress(ConversionError, TypeError, ValueError):
        signature: Any = reflection.call(inspect.signature, (function,), {})
        bare = [
            inspect.Parameter(x.name, x.kind, default=x.empty if x.default is x.empty else None)
            for x in signature.parameters.values()
        ]
        looks["__signature__"] = inspect.Signature(bare)
    for name in _MARKS:
        if (mark := traced(getattr, function, name, None)) is not None:
            if isinstance(mark, Staged):
                raise NeedsConcrete(f"`{name}`", mark.witness())
            looks[name] = mark
    return looks
