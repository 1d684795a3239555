"""Native code for finding points among a spline's knots."""

from to_static.executor.cpu.llvm.branching import either, until_accepted
from to_static.executor.cpu.llvm.numbers import Number, Variable
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.elements import element, put, whole
from to_static.ir import INT64, Operation
from to_static.ir.primitives import splines


@lowers(splines.knots_before)
def _knots_before(compiler: Compiler, op: Operation) -> None:
    code, knots, points = compiler.code, compiler.written_out(op.operands[0]), compiler[op.operands[1]]
    target, count = compiler.allocate(INT64, points.shape), whole(compiler, knots.shape[0])
    last_answer = Variable(whole(compiler, 0))

    def is_reached(knot: Number) -> Number:
        """NaN comes after every knot."""
        return either(knot < count, lambda: ~(point < element(compiler, knots, knot.text)), lambda: knot < count)

    def bisected() -> Number:
        low, length = Variable(count.like(0)), Variable(count)

        def halve() -> tuple[Number, Number]:
            half = length.get() >> 1
            low.set(is_reached(low.get() + half).where(low.get() + length.get() - half, low.get()))
            length.set(half)
            return low.get(), half < 1

        return until_accepted(code, halve)

    with code.loop(points.shape[0]) as index:
        point, guess = element(compiler, points, index), last_answer.get()
        is_right = either(guess > 0, lambda: is_reached(guess - 1) & ~is_reached(guess), lambda: guess > 0)
        last_answer.set(answer := either(is_right, lambda: guess, bisected))
        put(compiler, target, answer, index)
    compiler.bind(op.results[0], target)
