"""Branches and loops that give a scalar."""

from collections.abc import Callable

from to_static.executor.cpu.llvm.code import Code
from to_static.executor.cpu.llvm.numbers import Number

Attempt = Callable[[], tuple[Number, Number]]


def either(condition: Number, then: Callable[[], Number], orelse: Callable[[], Number]) -> Number:
    """Only the chosen side runs. It gives at most 64 bits."""
    code, slot = condition.code, condition.code.slot("i64")
    for test, side in ((condition, then), (~condition, orelse)):
        with code.when(test.text):
            code.store((result := side()).type, result.text, slot)
    return result.named(code.load(result.type, slot))


def until_accepted(code: Code, attempt: Attempt) -> Number:
    """`attempt` gives a candidate, and whether it will do."""
    again, done = code.name("again"), code.name("done")
    code.jump(again)
    code.label(again)
    candidate, is_accepted = attempt()
    code.branch(is_accepted.text, done, again)
    code.label(done)
    return candidate
