"""Runs a routine with a compiled core, such as `minimize`, on compiled twins of the user's functions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import OPAQUE, call_on_host, current_trace, foreign
from to_static.boundary.call_code import CallCode
from to_static.boundary.host import UnforeseenResult, call_site, source_site
from to_static.boundary.results import is_report, leaves_of, loosely
from to_static.boundary.running import calls
from to_static.ir import Block, Value
from to_static.python_api.language import exceptions
from to_static.python_api.library import callbacks
from to_static.python_api.library.spies import ADVICE, Call, Held, Routine, signature_of
from to_static.tracing import HAS_ACTED, Arguments, Exporter, Function, Keywords


class _Server:
    """Runs the routine, and answers its calls. It keeps nothing of the trace alive."""

    def __init__(self, routine: Routine, ways: Sequence[_Way], programs: Sequence[callbacks.Subprogram]) -> None:
        self.function, self.name, self.site = routine.function, routine.name, call_site(routine.name)
        self.twins: list[tuple[Held, Function, Keywords]] = []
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
        refusal = UnforeseenResult(cause, ADVICE)
        refusal.site = None if HAS_ACTED in calls.objects else (self.site, Call(number, arguments, keywords, False))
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

    call: Call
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
    trace, routine = current_trace(), Routine(function, arguments, keywords)
    name, site = routine.name, call_site(routine.name)
    foreign.require_not_followed((routine.arguments, routine.keywords))
    sample = routine.sample()
    if any(callable(leaf) and not is_report(sample) for leaf in leaves_of(sample)) or isinstance(function, type):
        foreign.require_no_users_code(name, (arguments, keywords))
    for key in trace.policy.on_host:
        if isinstance(key, tuple) and key[0] == site and isinstance(learnt := key[-1], Call):
            routine.seen[signature_of(learnt.number, learnt.arguments, learnt.keywords)] = learnt
    ways: dict[Call, _Way] = {}

    def body(call: Call, block: Block, has_state: bool) -> list[Value]:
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
