"""Shows how a long compilation is going, on a terminal or in a notebook.

Another thread watches the one that compiles, so the line keeps moving while LLVM works and no pass needs to report.
"""

import collections
import contextlib
import linecache
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from to_static import rewrite
from to_static.ir import Location, Program, place_name
from to_static.tracing.ownership import is_our_file
from to_static.tracing.trace import Trace

SILENT_SECONDS = 2.0
_SAMPLE_SECONDS, _REDRAW_SECONDS = 0.05, 0.25
# The packages whose streams show a notebook's output.
_NOTEBOOKS = {"ipykernel", "marimo"}
# A file and a line number.
Place = tuple[str, int]


class _Stage(NamedTuple):
    location: Location
    doing: str
    # The open trace; or else how many operations of the program each line has made.
    work: Trace | collections.Counter[Place]


class _Display:
    def __init__(self, stream: TextIO, is_terminal: bool) -> None:
        self.stream, self.is_terminal = stream, is_terminal
        self.stage: _Stage | None = None
        self.seconds: dict[Place, float] = collections.defaultdict(float)
        self.start, self.compiler, self.is_over = time.monotonic(), threading.get_ident(), threading.Event()
        self._width = 0

    def watch(self) -> None:
        sampled, due = self.start, self.start + SILENT_SECONDS
        while not self.is_over.wait(_SAMPLE_SECONDS):
            if (stage := self.stage) is None:
                continue
            now = time.monotonic()
            self._charge(stage, now - sampled)
            sampled = now
            if now >= due:
                count = stage.work.op_count if isinstance(stage.work, Trace) else stage.work.total()
                self._draw(stage, f"{now - self.start:.0f} s, {stage.doing} {count:,} operations")
                due = now + _REDRAW_SECONDS

    def _charge(self, stage: _Stage, seconds: float) -> None:
        """Tracing is charged to the line that is running, and the later stages by the operations of each line."""
        if not isinstance(stage.work, Trace):
            total = stage.work.total()
            for place, count in stage.work.items():
                self.seconds[place] += seconds * count / total
            return
        frame = sys._current_frames().get(self.compiler)
        while frame and (not rewrite.is_rewritten(frame.f_code) or is_our_file(frame.f_code.co_filename)):
            frame = frame.f_back
        if frame and (line := frame.f_lineno):
            self.seconds[frame.f_code.co_filename, line] += seconds

    def _draw(self, stage: _Stage, status: str, end: str = "") -> None:
        text = f"to_static: {stage.location.function}: {status}"
        if self.seconds:
            file, line = costliest = max(self.seconds, key=self.seconds.__getitem__)
            share = self.seconds[costliest] / sum(self.seconds.values())
            text += f"; {share:.0%} at {place_name(file, line, is_short=True)}  {linecache.getline(file, line).strip()}"
        # A line that wraps could not be written over.
        text = text[: shutil.get_terminal_size().columns - 1 if self.is_terminal and not end else 200]
        self._write(f"\r{text.ljust(self._width)}{end}")
        self._width = len(text)

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            self.stream.write(text)
            self.stream.flush()

    def finish(self, has_compiled: bool) -> None:
        if self._width and self.stage is not None:
            outcome = "compiled in" if has_compiled else "stopped after"
            self._draw(self.stage, f"{outcome} {time.monotonic() - self.start:.1f} s", "\n")


class _Current(threading.local):
    display: _Display | None = None


_current = _Current()


def _new_display() -> _Display | None:
    if os.environ.get("TO_STATIC_PROGRESS") == "0" or os.environ.get("TO_STATIC_DUMP", "0") not in ("", "0"):
        return None
    if any(cls.__module__.partition(".")[0] in _NOTEBOOKS for cls in type(sys.stderr).__mro__):
        return _Display(sys.stderr, is_terminal=False)
    try:
        return _Display(sys.stderr, is_terminal=True) if sys.stderr.isatty() else None
    except (AttributeError, OSError, ValueError):
        return None


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Around one compilation. Any inside it count as part of it."""
    if _current.display is not None or (display := _new_display()) is None:
        yield
        return
    watcher, has_compiled = threading.Thread(target=display.watch, name="to_static progress", daemon=True), False
    try:
        _current.display = display
        # No thread can be started while Python exits, or past the process's limit.
        with contextlib.suppress(RuntimeError):
            watcher.start()
        yield
        has_compiled = True
    finally:
        _current.display = None
        display.is_over.set()
        if watcher.is_alive():
            watcher.join()
        display.finish(has_compiled)


def note_trace(location: Location, trace: Trace) -> None:
    if _current.display is not None:
        _current.display.stage = _Stage(location, "traced", trace)


def note_program(location: Location, doing: str, program: Program) -> None:
    if _current.display is not None:
        places = ((op.location or location)[:2] for op in program.block.walk())
        _current.display.stage = _Stage(location, doing, collections.Counter(places))
