"""Iterators that stand for nested loops, as `np.ndindex` does. A `for` statement runs them as those loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType

from to_static.ir import ops
from to_static.tracing import Indexed
from to_static.tracing.control import loops
from to_static.tracing.control.jumps import Jumps, Variables
from to_static.tracing.markers import Function
from to_static.values.iteration import Cursor

# The trip that each loop is in, outermost first.
Positions = Sequence[ops.Index]
# More would use up the depth to which staged loops may nest, so they run as one loop.
MAX_LEVELS = 5


@dataclass
class Level:
    # How many trips it has, given the positions of the loops around it.
    count: Callable[[Positions], ops.Index]
    prefers_unrolling: bool = False


class Nest(Cursor):
    """Anything but a `for` statement takes the items by their number, which `locate` turns into positions."""

    def __init__(
        self,
        levels: Sequence[Level],
        item_at: Callable[[Positions], object],
        length: ops.Index,
        locate: Callable[[ops.Index], Positions],
    ) -> None:
        prefers_unrolling = any(level.prefers_unrolling for level in levels)
        super().__init__(Indexed(lambda: length, lambda k: item_at(locate(k)), False, prefers_unrolling))
        self.levels, self.item_at = levels, item_at

    def can_nest(self) -> bool:
        return type(self.position) is int and not self.position and 0 < len(self.levels) <= MAX_LEVELS

    def run(self, frame: Jumps, variables: Variables, body: Function) -> None:
        """A `break` stays pending until the statement ends, and so leaves every level."""

        def run_level(outer: Positions) -> None:
            level = self.levels[len(outer)]
            count = ops.settled(level.count(outer))
            if len(outer) + 1 == len(self.levels):
                loop = loops.Loop(frame, variables, body, None, lambda k: self.item_at([*outer, k]), count)
            else:
                loop = _OuterLoop(frame, variables, body, None, lambda k: run_level([*outer, k]), count, len(outer))
            loops.run(loop, Indexed(lambda: count, lambda k: k, False, level.prefers_unrolling))

        self.take_rest()
        run_level([])


@dataclass
class _OuterLoop(loops.Loop):
    """Its `item` runs the loops inside it."""

    depth: int = 0

    @property
    def site(self) -> CodeType:
        code = self.body.__code__
        return code.replace(co_name=f"{code.co_name}, level {self.depth}")

    def run_trip(self, index: object) -> None:
        assert self.item is not None
        self.variables.touch()
        self.item(index)
