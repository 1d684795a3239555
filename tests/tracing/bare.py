"""The tracer by itself: no rewriting, no guards, and no arrays."""

import contextlib
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from to_static.executor import compile_program
from to_static.ir import ArrayType, building, verify
from to_static.tracing.forms import Composite
from to_static.tracing.journal import Slot
from to_static.tracing.protocol import Family, family
from to_static.tracing.scalars import number_value, scalar
from to_static.tracing.trace import Policy, Trace, current_trace


@dataclass(eq=False)
class Point:
    """A kind of value that the product has never heard of."""

    x: object
    y: object


class PointForm(Composite):
    def build(self, parts):
        return Point(*parts)


@family(Point)
class Points(Family):
    def parts(self, value):
        return PointForm(), [value.x, value.y]


class Variable(Slot):
    """A local variable, whose changes the journal sees."""

    def __init__(self, name, value):
        super().__init__(SimpleNamespace(**{name: value}), name)

    def assign(self, value):
        current_trace().journal.write(self, 0, value)


@contextlib.contextmanager
def tracing(**inputs):
    """Gives the trace, then a stand-in for each input, which is named with its dtype."""
    with building(trace := Trace("main", Policy())):
        add = trace.program.block.add_argument
        yield trace, *(scalar(add(ArrayType(np.dtype(dtype)), name)) for name, dtype in inputs.items())


def finished(trace, *results):
    trace.program.block.yields = list(map(number_value, results))
    verify(program := trace.finish())
    return program


def run(program, *arguments):
    arrays = (np.asarray(argument, value.dtype) for argument, value in zip(arguments, program.inputs))
    return [result.item() for result in compile_program(program, "interpreter")(*arrays)]
