"""Keeps long floating-point sums as accurate as NumPy's pairwise ones.

A running total takes only a short block of terms. It is then emptied into a grand total of twice the precision.
"""

import math
from collections.abc import Sequence

from to_static.executor.cpu.llvm.code import Code, Int
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.ir import FLOAT32, FLOAT64

# The steps in a block: about what each partial sum takes in NumPy's reductions, and in BLAS.
SUM_BLOCK, PRODUCT_BLOCK = 32, 256


class _GrandTotal:
    """A double for a float, and for a double a second one that gathers the rounding errors of the first."""

    def __init__(self, like: Number) -> None:
        self.total = Variable(zero := constant(like.code, 0, FLOAT64, like.width))
        self.error = None if like.dtype == FLOAT32 else Variable(zero)

    def add(self, value: Number) -> None:
        old = self.total.get()
        self.total.set(new := old + (value.convert("fpext", FLOAT64) if self.error is None else value))
        if self.error is not None:
            added = new - old
            self.error.set(self.error.get() + ((old - (new - added)) + (value - added)))

    def rounded(self) -> Number:
        total = self.total.get()
        if self.error is None:
            return total.convert("fptrunc", FLOAT32)
        # An infinite sum has no rounding error to speak of.
        error = self.error.get()
        return error.is_nan().where(total, total + error)


class Blocks:
    """For totals that advance together, in loops of these sizes. Call `step` after each addition, then `finish`."""

    def __init__(self, code: Code, totals: Sequence[Variable], sizes: Sequence[Int | None], length: int) -> None:
        is_short = math.prod(size if isinstance(size, int) else math.inf for size in sizes) <= 2 * length
        self.code, self.length = code, length
        self.totals = [(total, _GrandTotal(total.start)) for total in totals if total.start.is_float and not is_short]
        if self.totals:
            self.left, self.is_long = code.variable("i64", length), code.variable("i1", "false")

    def step(self) -> None:
        if not self.totals:
            return
        code = self.code
        code.store("i64", left := code.sub(code.load("i64", self.left), 1), self.left)
        with code.when(code.compare("eq", left, 0), rare=True):
            code.store("i64", self.length, self.left)
            code.store("i1", "true", self.is_long)
            for total, grand in self.totals:
                grand.add(total.get())
                total.set(total.start)

    def finish(self) -> None:
        if not self.totals:
            return
        with self.code.when(self.code.load("i1", self.is_long)):
            for total, grand in self.totals:
                grand.add(total.get())
                total.set(grand.rounded())
