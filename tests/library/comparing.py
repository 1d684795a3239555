"""Helpers for the tests of libraries' objects."""

import numpy as np

from to_static.ir import Kind
from to_static.ir.primitives import effects


def calls_into_python(static, *arguments):
    """The names of the host calls in the program, apart from those that only raise."""
    operations = static.get_concrete_program(*arguments).forward_program.block.walk()
    return [op.label() for op in operations if op.primitive.kind is Kind.CALL and not effects.only_raises(op)]


def all_of(rows):
    """One function for many, which compiles far sooner than they would apart."""
    return lambda *arguments: [row(*arguments) for row in rows]


def in_groups(rows, size):
    return [tuple(rows[start : start + size]) for start in range(0, len(rows), size)]


def line_of(row):
    return f"the row at line {row.__code__.co_firstlineno}"


def slopes(function, x, step=1e-6):
    """By central differences."""
    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / (2 * step) for h in steps], x.shape)
