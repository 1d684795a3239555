"""Where a call's time went, by source line."""

import collections
import linecache
import time
from typing import Any, NamedTuple

from to_static import executor
from to_static.executor.cpu.executable import compile_once
from to_static.executor.cpu.lowerings.clock import Clock
from to_static.function.entry import compiling
from to_static.function.listings import Listing
from to_static.ir import Location, Program, place_name
from to_static.tracing import Function

_SHOWN_LINES = 25


class Line(NamedTuple):
    file: str
    line: int
    # Fractions of the time of all threads together.
    forward: float
    backward: float


class Profile:
    """`lines` has the costliest first. A fused operation is charged to the line that uses its result."""

    def __init__(self, home: Location) -> None:
        self._home = home
        self.seconds = 0.0
        self.result: Any = None
        self._clocks: list[Clock] = []
        self._programs: list[Program] = []

    def _compile(self, program: Program) -> Function:
        self._clocks.append(Clock(lambda op: op.location))
        self._programs.append(program)
        function = compile_once(program, self._clocks[-1])

        def timed(*arguments: object) -> object:
            start = time.perf_counter()
            results = function(*arguments)
            self.seconds += time.perf_counter() - start
            return results

        return timed

    def _counts(self) -> dict[Location, float]:
        return sum((collections.Counter(clock.by_location()) for clock in self._clocks), collections.Counter())  # type: ignore[return-value]

    @property
    def lines(self) -> list[Line]:
        cycles: dict[tuple[str, int], list[float]] = collections.defaultdict(lambda: [0, 0])
        for location, count in self._counts().items():
            cycles[location.file, location.line][location.is_backward] += count
        total = sum(map(sum, cycles.values()))
        lines = [Line(*place, forward / total, backward / total) for place, (forward, backward) in cycles.items()]
        return sorted(lines, key=lambda line: -line.forward - line.backward)

    def __repr__(self) -> str:
        rows = [f"{self.seconds * 1e3:.3f} ms in compiled code", "forward backward"]
        for file, number, forward, backward in self.lines[:_SHOWN_LINES]:
            source = linecache.getline(file, number).strip()[:80]
            rows.append(f"{forward:7.1%} {backward:8.1%}  {place_name(file, number, is_short=True)}  {source}")
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        with compiling():
            ways = [way for program in self._programs for way in executor.ways(program, "native")]
        return Listing(self._home, ways, self._counts(), f"{self.seconds * 1e3:.3f} ms in compiled code").html()
