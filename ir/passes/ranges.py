"""Decides the comparisons of indices that the ranges of the enclosing loops settle, and so removes their checks."""

import copy
from collections.abc import Iterator

from to_static.ir.analysis.dataflow import data_sources
from to_static.ir.analysis.facts import INDEX, Facts
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.passes.replay import substitute
from to_static.ir.primitives import control
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.structured import Loop
from to_static.ir.text.dump import dumped

# Each takes about a millisecond.
_MOST_PROOFS = 300
_LARGEST_STEP, _MOST_SOURCES = 4, 64
_ARITHMETIC = each.add, each.sub, each.mul, each.neg, each.maximum, each.minimum, each.where, each.floordiv, each.mod
_QUESTIONS = each.lt, each.le, each.maximum, each.minimum, each.add_overflows


def counted(block: Block, found: set[Value]) -> set[Value]:
    """Adds the indices that are worked out from the number of a trip."""
    for op in block.walk():
        if op.primitive is control.for_:
            found.add(Loop(op).body.index)
        elif op.primitive in _ARITHMETIC and op.results[0].type == INDEX and not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


def _answer(op: Operation) -> Value | None:
    (facts := Facts()).enter(op.block)
    a, b = map(facts.form, op.operands)
    if op.primitive is each.add_overflows:
        return Constant(False) if facts.fits(a + b) else None
    if op.primitive in (each.lt, each.le):
        margin = b - a - int(op.primitive is each.lt)
        return (
            Constant(True) if facts.rules_out(margin * -1 - 1) else Constant(False) if facts.rules_out(margin) else None
        )
    order = op.operands if facts.rules_out(a - b - 1) else op.operands[::-1] if facts.rules_out(b - a - 1) else None
    return None if order is None else order[op.primitive is each.maximum]


def _counters(value: Value, known: set[Value]) -> set[Value] | None:
    """It and its sources, if all start small and move by small steps, of which no run takes enough to overflow."""
    found, pending = set[Value](), [value]
    for x in pending:
        if x in found or x in known or (x.bounds is not None and max(map(abs, x.bounds)) <= LARGEST_SIZE):
            continue
        found.add(x)
        op = x.producer
        if op is not None and op.primitive in (each.add, each.sub) and _is_small_step(op.operands[1]):
            pending.append(op.operands[0])
        elif op is not None and op.primitive is each.where:
            pending += op.operands[1:]
        elif (op is None or op.regions) and len(found) < _MOST_SOURCES and (sources := data_sources(x)):
            pending += sources
        else:
            return None
    return found


def _is_small_step(value: Value) -> bool:
    return value.bounds is not None and max(map(abs, value.bounds)) <= _LARGEST_STEP


def _answers(program: Program) -> Iterator[tuple[Value, Value]]:
    counters = set[Value]()
    for op in program.block.walk():
        if op.primitive in (each.add_overflows, each.sub_overflows) and _is_small_step(op.operands[1]):
            if (found := _counters(op.operands[0], counters)) is not None:
                counters |= found
                yield op.results[0], Constant(False)
    indices = counted(program.block, set())
    asked = [op for op in program.block.walk() if op.primitive in _QUESTIONS and not indices.isdisjoint(op.operands)]
    for op in asked[:_MOST_PROOFS]:
        if all(x.type == INDEX for x in op.operands) and (answer := _answer(op)) is not None:
            yield op.results[0], answer


@dumped
def within_ranges(program: Program) -> Program:
    """This uses the program up. Simplifying then drops the checks."""
    answers: dict[Value, Value] = {}
    for value, answer in _answers(program):
        answers[value] = answers.get(answer, answer)
    if not answers:
        return program
    substitute(program.block.ops, program.block.yields, answers)
    return copy.copy(program)
