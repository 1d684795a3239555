"""Calls a routine with a compiled core, such as `minimize`, on the host, with compiled twins of the user's functions.

The routine is first run on a sample, with *spies* for those. That shows how it calls them, and what it returns.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, current_trace, foreign, has_form, traced
from to_static.boundary.call_code import CallCode
from to_static.boundary.declarations import bound_arguments
from to_static.boundary.host import UnforeseenResult, call_site, source_site
from to_static.boundary.results import is_report, leaves_of, loosely, stand_in, types_for
from to_static.boundary.running import calls
from to_static.ir import Block, ConversionError, Value
from to_static.numpy_api.declared import mapped, sample_of, streams_kept
from to_static.python_api.language import exceptions
from to_static.python_api.library import callbacks, reflection
from to_static.tracing import HAS_ACTED, Arguments, Exporter, Function, Keywords, StagedScalar
from to_static.tracing.markers import Choice, Marker, NeedsConcrete, Staged
from to_static.values import StagedArray

# The spies of a first run answer with ever smaller numbers, so that the routine takes some steps. This ends it.
_MOST_SPIED_CALLS = 100
# The attributes by which a function describes itself to `solve_ivp`.
_MARKS = "terminal", "direction"
_ADVICE = "Put the whole call in a function that `ts.callback` runs."


class _Held(Marker):
    """Stands among the routine's arguments for a function, or for an item of `args`, which it only hands on."""

    def __init__(self, number: int) -> None:
        super().__init__("held")
        self.number = number


_held = functools.cache(_Held)


# The number of a function, the names of the keywords that it is called with, and what each argument is like.
Signature = tuple[Hashable, ...]


def _kind_of(item: Any) -> Any:
    if type(item) is np.ndarray:
        return item.dtype, item.ndim
    if isinstance(item, dict | tuple):
        return type(item), *map(_kind_of, item.items() if isinstance(item, dict) else item)
    return item if type(item) in (_Held, str) else type(item)


def _signature(number: int, arguments: Arguments, keywords: Keywords) -> Signature:
    return number, tuple(keywords), *map(_kind_of, (*arguments, *keywords.values()))


def _filler(given: Any, called: set[_Held]) -> Callable[[Any, dict[int, Function]], Any] | None:
    """What puts functions in their places in a copy of `given`. None if it has no such place."""
    if type(given) is _Held and given in called:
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
class _Call:
    """One way in which the routine calls a function, with real arguments like those of the run."""

    number: int
    arguments: Arguments
    keywords: Keywords
    has_fixed_sizes: bool

    @property
    def given(self) -> list[Any]:
        return [item for item in (*self.arguments, *self.keywords.values()) if type(item) is not _Held]


class _Enough(BaseException):
    """Ends a run on a sample."""


class _Routine:
    def __init__(self, function: Function, arguments: Arguments, keywords: Keywords) -> None:
        self.function, self.name = function, foreign.name_of(function)
        self.held: list[object] = []
        self.looks: dict[_Held, Keywords] = {}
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
        self.seen: dict[Signature, _Call] = {}
        self.answers: dict[Hashable, object] = {}

    def _hold(self, item: object, is_called: bool = False) -> _Held:
        if (number := next((k for k, other in enumerate(self.held) if other is item), None)) is None:
            number = len(self.held)
            self.held.append(item)
        if is_called:
            self.looks[_held(number)] = _looks_of(item)
        return _held(number)

    def trace(self, call: _Call, block: Block) -> object:
        """Adds the call's arguments to the block, and traces the function on them."""

        def staged(item: Any) -> object:
            if type(item) is _Held:
                return self.held[item.number]
            if not (has_form(item) or is_report(item)) or not all(map(has_form, leaves_of(item))):
                cause = (
                    f"`{self.name}` calls a function of yours with a `{type(item).__name__}`, which cannot be compiled"
                )
                raise ConversionError(cause, _ADVICE)
            return stand_in(item, map(block.add_argument, types_for(item, call.has_fixed_sizes)))

        arguments, keywords = list(map(staged, call.arguments)), {k: staged(x) for k, x in call.keywords.items()}
        return traced(self.held[call.number], *arguments, **keywords)

    def _answer(self, call: _Call) -> object:
        """A real value like the one that the function would give."""
        found, block = [None], Block()

        def run() -> None:
            found[0] = mapped(_example, self.trace(call, block))

        callbacks.apart(run, block)
        return found[0]

    def _spy(self, held: _Held, count: Callable[[], int], scale: Callable[[int], float]) -> Function:
        def spy(*arguments: object, **keywords: object) -> object:
            signature, call = (
                _signature(held.number, arguments, keywords),
                _Call(held.number, arguments, keywords, True),
            )
            shapes = tuple(np.shape(leaf) for item in call.given for leaf in leaves_of(item))
            if (signature, shapes) not in self.answers:
                is_fixed = self.has_fixed_sizes and signature not in self.seen
                self.seen[signature] = _Call(held.number, arguments, keywords, is_fixed)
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


class _Server:
    """Runs the routine, and answers its calls. It keeps nothing of the trace alive."""

    def __init__(self, routine: _Routine, ways: Sequence[_Way], programs: Sequence[callbacks.Subprogram]) -> None:
        self.function, self.name, self.site = routine.function, routine.name, call_site(routine.name)
        self.twins: list[tuple[_Held, Function, Keywords]] = []
        for held, looks in routine.looks.items():
            twin: Function = functools.partial(self._last_resort, held.number)
            for way, program in zip(ways, programs):
                twin = way.twin(program, twin) if way.call.number == held.number else twin
            self.twins.append((held, twin, looks))
        self.fill = routine.fill

    def _last_resort(self, number: int, *_: object) -> Function:
        return functools.partial(self._unforeseen, number)

    def _unforeseen(self, number: int, *arguments: object, **keywords: object) -> NoReturn:
        cause = f"`{self.name}` called a function of yours with other kinds of argument than when it was compiled"
        refusal = UnforeseenResult(cause, _ADVICE)
        refusal.site = None if HAS_ACTED in calls.objects else (self.site, _Call(number, arguments, keywords, False))
        raise refusal

    def run(self, arguments: Arguments, keywords: Keywords, captured: Arguments, state: Arguments) -> object:
        functions: dict[int, Any] = {}
        captured = tuple(map(np.asarray, captured))
        for held, twin, looks in self.twins:
            functions[held.number] = made = twin(captured, state, calls.objects)
            vars(made).update(looks)
        arguments, keywords = self.fill((arguments, keywords), functions)
        return self.function(*arguments, **keywords)

    def run_keeping(self, arguments: Arguments, keywords: Keywords, captured: Arguments, initial: Arguments) -> object:
        """What the functions have changed comes back however the routine ends."""
        state = list(initial)
        outcome: tuple[object, Exception | None]
        try:
            outcome = self.run(arguments, keywords, captured, state), None
        except Exception as error:
            outcome = None, error
        return outcome, *map(np.asarray, state)


_TWIN = """
def bound(captured, state, objects):
    run = program.run
    def twin(*arguments, **keywords):
        if not ({fits}):
            return other(captured, state, objects)(*arguments, **keywords)
        {values}*{rest}, = run(*captured, {leaves} *state)
        {steps}
        return {answer}
    return twin
"""


@dataclass
class _Way:
    """A call as it was traced: what makes its answer of the program's outputs."""

    call: _Call
    code: CallCode
    answer: str
    has_state: bool

    def twin(self, program: callbacks.Subprogram, other: Function) -> Function:
        """Gives, for one run, a function that makes such a call and leaves any `other`."""
        call, code = self.call, self.code
        parts = [(item, f"arguments[{k}]") for k, item in enumerate(call.arguments)]
        parts += [(item, f"keywords[{code.constant(name)}]") for name, item in call.keywords.items()]
        readings = [code.reading(item, x, call.has_fixed_sizes) for item, x in parts if item is not None]
        named = f"list(keywords) == {code.constant(list(call.keywords))}" if call.keywords else "not keywords"
        tests = [f"len(arguments) == {len(call.arguments)}", named, *(test for test, _ in readings)]
        source = _TWIN.format(
            fits=" and ".join([*tests, *(f"{x} is None" for item, x in parts if item is None)]),
            values=code.values(),
            rest="state[:]" if self.has_state else "_",
            leaves="".join(leaves for _, leaves in readings),
            steps=code.preparation(),
            answer=f"result_of({self.answer})" if self.has_state else self.answer,
        )
        return code.defined(source, "bound", program=program, other=other, result_of=_result_of)


def _result_of(outcome: tuple[object, Exception | None]) -> object:
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def call(function: Function, arguments: Arguments, keywords: Keywords, draws: bool) -> object:
    trace, routine = current_trace(), _Routine(function, arguments, keywords)
    name, site = routine.name, call_site(routine.name)
    foreign.require_not_followed((routine.arguments, routine.keywords))
    sample = routine.sample()
    if any(callable(leaf) and not is_report(sample) for leaf in leaves_of(sample)) or isinstance(function, type):
        foreign.require_no_users_code(name, (arguments, keywords))
    for key in trace.policy.on_host:
        if isinstance(key, tuple) and key[0] == site and isinstance(learnt := key[-1], _Call):
            routine.seen[_signature(learnt.number, learnt.arguments, learnt.keywords)] = learnt
    ways: dict[_Call, _Way] = {}

    def body(call: _Call, block: Block, has_state: bool) -> list[Value]:
        answer, exporter = functools.partial(routine.trace, call, block), Exporter(copies=True)
        ways[call] = _Way(call, CallCode(exporter, []), "None", has_state)
        result = exceptions.attempt(answer, [Exception], _outcome) if has_state else answer()
        code = CallCode(exporter, [result])
        ways[call] = _Way(call, code, code.name_for(result), has_state)
        exporter.finish()
        trace.host_sources |= exporter.sources
        return exporter.values

    twins = callbacks.compiled([functools.partial(body, call) for call in routine.seen.values()])
    server = _Server(routine, list(ways.values()), twins.programs)
    form = OPAQUE if site in trace.policy.on_host else loosely(sample)
    is_pure = not (
        draws or any(program.has_effects for program in twins.programs) or foreign.holds_foreign((arguments, keywords))
    )
    given = routine.arguments, routine.keywords, tuple(map(callbacks.as_array, twins.captured))
    reason = trace.policy.reasons.get(source_site(name), "its core is compiled code")
    why = f"{reason}; the functions that it is given are compiled"
    if not twins.state.forms:
        return call_on_host(lambda *items: server.run(*items), (*given, ()), {}, form, name=name, pure=is_pure, why=why)
    initial = tuple(map(callbacks.as_array, twins.initial))
    likes = OPAQUE, *(np.zeros([0] * value.ndim, value.dtype) for value in initial)
    outcome, *state = call_on_host(
        lambda *items: server.run_keeping(*items), (*given, initial), {}, likes, name=name, pure=is_pure, why=why
    )
    twins.take_state([array.value for array in state])
    return call_on_host(_result_of, (outcome,), {}, form, name=name, pure=is_pure, why=why)


def _outcome(clause: int, item: object) -> tuple[object, object]:
    return (item, None) if clause == exceptions.NO_EXCEPTION else (None, item)
