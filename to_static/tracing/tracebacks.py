"""Tracebacks that show the user's frames, and none of ours."""

import functools
from collections.abc import Iterable, Sequence
from types import FrameType, TracebackType

from to_static import rewrite
from to_static.ir import Location
from to_static.ir.errors import traceback_of
from to_static.tracing.ownership import is_our_file

# The field that holds where an exception was raised, and its cause and context, which may be staged.
ORIGIN = "_raised_from"


class Route:
    """The lines of a traceback."""

    def __init__(self, locations: Sequence[Location]) -> None:
        self.locations = locations


@functools.lru_cache(maxsize=1024)
def route_of(*locations: Location) -> Route:
    """One object for equal routes, so that a body which is traced again raises the same as before."""
    return Route(locations)


Origin = tuple[Route, tuple[BaseException | None, ...], BaseException | None]


def with_origin(error: BaseException, origin: Origin | None) -> BaseException:
    """Give a real exception its traceback, its cause if there is one, and its context."""
    if origin is not None:
        route, causes, context = origin
        error.__traceback__ = traceback_of(route.locations)
        for cause in causes:
            error.__cause__ = cause
        if context is not None and context is not error:
            error.__context__ = context
    return error


def user_locations(traceback: TracebackType | None, outer: Iterable[FrameType] = ()) -> list[Location]:
    """One location for each call of a user's function: the open frames `outer`, then those of the traceback."""
    steps = [(frame, frame.f_lineno) for frame in outer]
    while traceback is not None:
        steps.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    locations: list[Location] = []
    for frame, line in steps:
        code = frame.f_code
        is_traced = rewrite.is_rewritten(code) or not locations or code.co_filename.startswith("<")
        # The generated methods of our dataclasses and named tuples have no file.
        is_generated = str(frame.f_globals.get("__name__")).startswith(("to_static.", "namedtuple_"))
        if is_traced and not is_our_file(code.co_filename) and not (is_generated and code.co_filename == "<string>"):
            if rewrite.is_block(code) and locations:
                locations.pop()
            locations.append(Location(code.co_filename, line, code.co_name))
    return locations


def without_our_frames(error: BaseException) -> None:
    if locations := vars(error).pop("_user_locations", None):
        error.__traceback__ = traceback_of(locations)
        return
    entries, traceback = [], error.__traceback__
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    kept = [entry for entry in entries if not is_our_file(entry.tb_frame.f_code.co_filename)]
    # With no user's line to show, the fault is ours, and our frames are what a report needs.
    if kept:
        for entry, following in zip(kept, [*kept[1:], None]):
            entry.tb_next = following
        error.__traceback__ = kept[0]
