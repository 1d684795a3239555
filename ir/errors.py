"""Errors that point at the user's line."""

from __future__ import annotations

import linecache
import types

from to_static.ir.core import Location, Value


class ConversionError(Exception):
    """A function cannot be compiled so that it does what Python does."""

    def __init__(self, cause: str, advice: str = "", location: Location | None = None) -> None:
        super().__init__(cause, advice, location)
        self.cause = cause
        self.advice = advice
        self.location = location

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


_RAISE = compile("raise error", "", "exec")


def at_location(error: BaseException, location: Location | None) -> BaseException:
    """Give `error` a traceback whose one frame is the user's line."""
    if location is None:
        return error
    if isinstance(error, ConversionError) and error.location is None:
        error.location = location
    # One location entry without columns, so that no carets are drawn under the wrong text.
    units = len(_RAISE.co_code) // 2
    code = _RAISE.replace(
        co_filename=location.file,
        co_name=location.function,
        co_firstlineno=location.line,
        co_linetable=bytes([0xE8, 0]) * units,
    )
    try:
        exec(code, {"error": LookupError})
    except LookupError as marker:
        assert marker.__traceback__ is not None and marker.__traceback__.tb_next is not None
        entry = marker.__traceback__.tb_next
        return error.with_traceback(types.TracebackType(None, entry.tb_frame, entry.tb_lasti, location.line))
    raise AssertionError("unreachable")
