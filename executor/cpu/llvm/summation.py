"""Keeps long floating-point sums as accurate as NumPy's pairwise ones.

A running total takes only a short block of terms. It is then emptied into a grand total of twice the precision.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from to_static.executor.cpu.llvm.code import Code, Int
from to_static.executor.cpu.llvm.numbers import Number
from to_static.ir.types import FLOAT32, FLOAT64

# The steps in a block: about what each partial sum takes in NumPy's reductions, and in BLAS.
SUM_BLOCK, PRODUCT_BLOCK = 32, 256

# A zero of a total's type, and the slot that holds the total.
Place = tuple[Number, str]


def _get(place: Place) -> Number:
    zero, slot = place
    return zero.named(zero.code.load(zero.type, slot))


def _set(place: Place, value: Number) -> None:
    value.code.store(value.type, value.text, place[1])


class _GrandTotal:
    """A double for a float, and for a double a second one that gathers the rounding errors of the first."""

    def __init__(self, like: Number) -> None:
        self.is_single = like.dtype == FLOAT32
        zero = Number(like.code, "", FLOAT64, like.width).like(0)
        self.parts = [(zero, like.code.slot(zero.type)) for _ in range(1 if self.is_single else 2)]

    def clear(self) -> None:
        for part in self.parts:
            _set(part, part[0])

    def add(self, value: Number) -> None:
        old = _get(self.parts[0])
        _set(self.parts[0], new := old + (value.convert("fpext", FLOAT64) if self.is_single else value))
        if not self.is_single:
            added = new - old
            _set(self.parts[1], _get(self.parts[1]) + ((old - (new - added)) + (value - added)))

    def rounded(self) -> Number:
        total = _get(self.parts[0])
        if self.is_single:
            return total.convert("fptrunc", FLOAT32)
        # An infinite sum has no rounding error to speak of.
        error = _get(self.parts[1])
        return error.is_nan().where(total, total + error)


class Blocks:
    """For totals that advance together, in loops of these sizes. Call `step` after each addition, then `finish`."""

    def __init__(self, code: Code, totals: Sequence[Place], sizes: Sequence[Int | None], length: int) -> None:
        is_short = all(isinstance(size, int) for size in sizes) and math.prod(sizes) <= 2 * length  # type: ignore[arg-type]
        self.code, self.length = code, length
        self.totals = [(total, _GrandTotal(total[0])) for total in totals if total[0].is_float and not is_short]
        if self.totals:
            self.left, self.is_long = code.variable("i64", length), code.variable("i1", "false")
        for _, grand in self.totals:
            grand.clear()

    def step(self) -> None:
        if not self.totals:
            return
        code = self.code
        code.store("i64", left := code.sub(code.load("i64", self.left), 1), self.left)
        with code.when(code.compare("eq", left, 0), rare=True):
            code.store("i64", self.length, self.left)
            code.store("i1", "true", self.is_long)
            for total, grand in self.totals:
                grand.add(_get(total))
                _set(total, total[0])

    def finish(self) -> None:
        if not self.totals:
            return
        with self.code.when(self.code.load("i1", self.is_long)):
            for total, grand in self.totals:
                grand.add(_get(total))
                _set(total, grand.rounded())
