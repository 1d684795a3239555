"""Errors that point at the user's line."""

import linecache
import sys
import types
from collections.abc import Callable, Sequence

from to_static.ir.core import Location, Value


class ConversionError(Exception):
    """A function cannot be compiled so that it does what Python does."""

    def __init__(self, cause: str, advice: str = "", location: Location | None = None) -> None:
        super().__init__(cause, advice, location)
        self.cause, self.advice, self.location = cause, advice, location

    def __str__(self) -> str:
        lines = [self.cause]
        if self.location is not None:
            file, line = self.location[:2]
            lines = [f"{file}:{line}: {self.cause}"]
            if source := linecache.getline(file, line).strip():
                lines.append(f"    {source}")
        return "\n".join([*lines, self.advice] if self.advice else lines)


class EscapedValue(ConversionError):
    def __init__(self, value: Value) -> None:
        super().__init__(
            "a value is used outside the data-dependent branch, loop or call that computed it",
            "Pass it out through a variable, a list, a dict or an attribute.",
        )
        self.value = value


# Marks an exception that a host call raises, whose traceback already shows the user's lines.
IS_PLACED = "_is_placed"


def _relay(function: Callable[..., object], arguments: Sequence[object], keywords: dict[str, object]) -> object:
    return function(*arguments, **keywords)


def relay_at(location: Location, namespace: dict[str, object]) -> types.FunctionType:
    """`relay(function, arguments, keywords)` makes the call from a frame that looks like this line's."""
    code = _relay.__code__
    code = code.replace(
        co_filename=location.file,
        co_name=location.function,
        co_qualname=location.function,
        co_firstlineno=location.line,
        # Location entries without columns, so that no carets are drawn under the wrong text.
        co_linetable=bytes([0xE8, 0]) * (len(code.co_code) // 2),
    )
    return types.FunctionType(code, namespace)


def traceback_of(locations: Sequence[Location]) -> types.TracebackType | None:
    chain = None
    for location in reversed(locations):
        frame = relay_at(location, {})(sys._getframe, (), {})
        chain = types.TracebackType(chain, frame, 0, location.line)
    return chain


def at_location(error: BaseException, location: Location | None) -> BaseException:
    """Give `error` a traceback of the user's lines, unless it came with one."""
    if isinstance(error, ConversionError) and error.location is None:
        error.location = location
    if vars(error).pop(IS_PLACED, False) or location is None:
        return error
    return error.with_traceback(traceback_of([*location.callers, location]))
