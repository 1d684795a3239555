"""What `explain` gives: text, which IPython shows under the user's marked source."""

import copy
import functools
import html
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static import executor
from to_static.boundary.running import HostFunction
from to_static.executor.cpu.executable import compile_once
from to_static.executor.cpu.lowerings.clock import Clock
from to_static.function.concrete import ConcreteProgram
from to_static.function.entry import compiling
from to_static.function.listings import Listing
from to_static.ir import Builder, Location, Operation, Program, RefType, Value
from to_static.ir.passes import Replay
from to_static.ir.primitives import draws, effects
from to_static.ir.scopes import assigned
from to_static.tensor.creation import DRAWS, Random
from to_static.tracing import Arguments, Function, Keywords
from to_static.values.generators import is_generator_feed

# A short program is repeated for the first of these, and a long one is stopped at the second.
LEAST_SECONDS, MOST_SECONDS = 0.02, 2.0
_USE_PROFILE = "`profile` times a whole, real call."


class _Ended(BaseException):
    """A trial ends before anything is written back. The argument says what its times stand for."""


def _end_at(name: str, *_: object) -> Sequence[object]:
    raise _Ended(f"Times are of a trial that stopped at `{name}`, which may have effects. {_USE_PROFILE}")


def _is_harmless(function: Function) -> bool:
    return getattr(function, "is_harmless", False) or function in DRAWS.values()


class _Harmless(Replay):
    """Calls that may have effects are left out, or else end the trial."""

    def __init__(self, source: Program) -> None:
        super().__init__(Builder(Program(source.name)))
        self.inputs, self.left_out = source.inputs, dict[str, None]()

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is effects.host and not _is_harmless(function := op.attributes["function"]):
            if op.results or effects.only_raises(op):
                return self.builder.add(
                    effects.host, operands, {**op.attributes, "function": _ending(function.__name__)}
                )
            self.left_out.update({} if effects.is_rare(op) else {f"`{function.__name__}`": None})
            return []
        return super().operation(op, operands)


def _ending(name: str) -> HostFunction:
    return HostFunction(name, functools.partial(_end_at, name))


class _Trial:
    """Times a program on copies of whatever it would change."""

    def __init__(self, generators: Sequence[int]) -> None:
        # By their positions among the inputs.
        self.generators = generators
        self.clock = Clock(lambda op: op.location, can_stop=True)

    def compile(self, source: Program) -> Function:
        self.harmless = _Harmless(source)
        self.function = compile_once(self.harmless.program(source), self.clock)
        return self.run

    def _once(self, feeds: Sequence[Any]) -> None:
        copies = {k: copy.deepcopy(draws.generator_at(feeds[k])) for k in self.generators}
        given = [np.array(x) if isinstance(value.type, RefType) else x for x, value in zip(feeds, self.harmless.inputs)]
        with assigned(Random, "generator", copy.deepcopy(Random.generator)):
            self.function(*(np.int64(id(copies[k])) if k in copies else x for k, x in enumerate(given)))

    def run(self, *feeds: object) -> None:
        timer, start = threading.Timer(MOST_SECONDS, self.clock.stop), time.perf_counter()
        try:
            timer.start()
            self._once(feeds)
            while time.perf_counter() - start < LEAST_SECONDS:
                self._once(feeds)
        except Exception as error:
            reason = f"after {MOST_SECONDS:g} s" if timer.finished.is_set() else f"at a {type(error).__name__}"
            raise _Ended(f"Times are of a trial that stopped {reason}. {_USE_PROFILE}") from None
        finally:
            timer.cancel()
        without = f", without {', '.join(self.harmless.left_out)}" * bool(self.harmless.left_out)
        raise _Ended(f"Times are of a trial on copies of the arguments{without}.")


def _timed(program: ConcreteProgram, arguments: Arguments, keywords: Keywords) -> tuple[dict[Location, float], str]:
    if program.backend != "native" or program._traced.device is not None:
        return {}, "Only native code on the CPU is timed."
    trial = _Trial([position for position, feed in enumerate(program._traced.feeds) if is_generator_feed(feed)])
    with compiling():
        twin = ConcreteProgram(program._traced, "native", trial.compile)
    try:
        twin.enter(arguments, keywords)
    except _Ended as end:
        return trial.clock.by_location(), end.args[0]
    return {}, "Times need real arguments."


class Explanation(str):
    """Nothing runs until IPython shows it."""

    _call: tuple[ConcreteProgram, Arguments, Keywords]

    @classmethod
    def of(cls, text: str, program: ConcreteProgram, arguments: Arguments, keywords: Keywords) -> "Explanation":
        (explanation := cls(text))._call = program, arguments, keywords
        return explanation

    @functools.cached_property
    def _listing(self) -> Listing:
        program, arguments, keywords = self._call
        with compiling():
            ways = executor.ways(program.forward_program, program.backend, program._traced.device)
        listing = Listing(program._traced.location, ways, *_timed(program, arguments, keywords))
        del self._call
        return listing

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self._listing.text()}\n\n{self}")

    def _repr_html_(self) -> str:
        details = f"<details><summary>Guards, kernels and calls</summary><pre>{html.escape(self)}</pre></details>"
        return self._listing.html() + details
