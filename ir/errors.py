"""Errors that point at the user's line."""

import functools
import linecache
import os
import sys
import types
from collections.abc import Sequence
from typing import Any

from to_static.ir.core import Location, Value


def place_name(file: str, line: int, is_short: bool = False) -> str:
    """A notebook's cell is named as IPython's own tracebacks name it, since its file is made up."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if cell := getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file):
        return f"{' '.join(cell)}, line {line}"
    return f"{os.path.basename(file) if is_short else file}:{line}"


class ConversionError(Exception):
    """A function cannot be compiled so that it does what Python does."""

    def __init__(self, cause: str, advice: str = "", location: Location | None = None) -> None:
        super().__init__(cause, advice, location)
        self.cause, self.advice, self.location = cause, advice, location

    def __str__(self) -> str:
        lines = [self.cause]
        if self.location is not None:
            file, line = self.location[:2]
            lines = [f"{place_name(file, line)}: {self.cause}"]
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


def _relay(*args: Any) -> object:
    return args[0](*args[1], **args[2])


@functools.lru_cache(maxsize=1024)
def _first_line(file: str, line: int, function: str) -> int:
    """IPython counts a frame's lines from its `def`."""
    lines, start = linecache.getlines(file)[:line], f"def {function}("
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1].lstrip().startswith(start)), line)


def _line_table(offset: int, length: int) -> bytes:
    """Entries without columns, so that no carets are drawn under the wrong text. A number has six bits to a byte."""
    digits = [offset << 1 >> shift & 63 for shift in range(0, offset.bit_length() + 1, 6)]
    return bytes([0xE8, *(64 | digit for digit in digits[:-1]), digits[-1], *[0xE8, 0] * (length - 1)])


def relay_at(location: Location, namespace: dict[str, object]) -> types.FunctionType:
    """`relay(function, arguments, keywords)` makes the call from a frame that looks like this line's."""
    code, first = _relay.__code__, _first_line(*location[:3])
    code = code.replace(
        co_filename=location.file,
        co_name=location.function,
        co_qualname=location.function,
        co_firstlineno=first,
        co_linetable=_line_table(location.line - first, len(code.co_code) // 2),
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
