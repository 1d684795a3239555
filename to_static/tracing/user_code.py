"""Finds the user's frames on the stack, and their lines. A trace asks for each operation that it records."""

import bisect
from types import CodeType, FrameType

from to_static import rewrite
from to_static.ir import Location
from to_static.tracing.ownership import is_our_file


class UserCode:
    """Code goes by its id, since hashing it reads all of its instructions."""

    def __init__(self) -> None:
        self._is_users: dict[int, bool] = {}
        # Where each stretch of instructions starts, and its line.
        self._lines: dict[int, tuple[list[int], list[int | None]]] = {}
        # So that no other code gets one of those ids.
        self._kept: list[CodeType] = []

    def _note(self, code: CodeType, is_traced: bool) -> bool:
        self._kept.append(code)
        self._is_users[id(code)] = is_users = is_traced and not is_our_file(code.co_filename)
        return is_users

    def add_unrewritten(self, code: CodeType) -> None:
        self._note(code, True)

    def nearest(self, frame: FrameType | None) -> FrameType | None:
        """This frame or the first of its callers that runs the user's traced code."""
        known = self._is_users
        while frame is not None:
            if (is_users := known.get(id(frame.f_code))) is None:
                is_users = self._note(frame.f_code, rewrite.is_rewritten(frame.f_code))
            if is_users:
                break
            frame = frame.f_back
        return frame

    def location_of(self, frame: FrameType) -> Location:
        """For a frame that `nearest` gave. `f_lineno` would search from the start of the function each time."""
        if id(code := frame.f_code) not in self._lines:
            stretches = list(code.co_lines())
            self._lines[id(code)] = [start for start, _, _ in stretches], [line for _, _, line in stretches]
        starts, lines = self._lines[id(code)]
        line = lines[bisect.bisect_right(starts, frame.f_lasti) - 1]
        return Location(code.co_filename, line or frame.f_lineno, code.co_name)
