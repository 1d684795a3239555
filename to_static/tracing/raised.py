"""Exception objects. In a trace they may hold staged values, and each run makes real ones of its own."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from to_static.ir import Location
from to_static.ir.errors import traceback_of
from to_static.tracing.heap import fields_of

# The field that holds where an exception was raised, and its cause and context, which may be staged.
ORIGIN = "_raised_from"
# Only their constructors can set their fields.
_SEALED = UnicodeError | BaseExceptionGroup


class Route:
    """The lines of a traceback."""

    def __init__(self, locations: Sequence[Location]) -> None:
        self.locations = locations


def exception_parts(error: BaseException) -> tuple[tuple[Any, ...], list[Any]]:
    if isinstance(error, _SEALED):
        return ("exception", type(error), tuple(vars(error)), 0, error), list(vars(error).values())
    fields = fields_of(error)
    del fields["__suppress_context__"]
    if isinstance(error, AttributeError):
        del fields["obj"]
    return ("exception", type(error), tuple(fields), len(error.args), None), [*fields.values(), *error.args]


def rebuilt_exception(kind: tuple[Any, ...], children: list[Any]) -> BaseException:
    _, cls, names, _, sealed = kind
    if sealed is not None:
        error = copy.copy(sealed)
    else:
        error = next(b for b in cls.__mro__ if b.__module__ == "builtins" and issubclass(b, BaseException)).__new__(cls)
        error.args = tuple(children[len(names) :])
    for name, child in zip(names, children):
        # To OSError, a file name that was set to None differs from one that was never set.
        if child is not None or getattr(error, name, True) is not None:
            object.__setattr__(error, name, child)
    return error


def with_origin(error: BaseException, origin: tuple[Route, tuple[Any, ...], Any] | None) -> BaseException:
    """Give a real exception its traceback, its cause if there is one, and its context."""
    if origin is not None:
        route, causes, context = origin
        error.__traceback__ = traceback_of(route.locations)
        for cause in causes:
            error.__cause__ = cause
        if context is not None and context is not error:
            error.__context__ = context
    return error
