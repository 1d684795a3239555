"""What a long compilation shows, and where it stays silent."""

import io
import re
import sys
import threading

import numpy as np
import pytest

import to_static as ts
from to_static import executor
from to_static.function import progress
from to_static.ir import Builder


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.shows_compiling = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "compiling" in text:
            self.shows_compiling.set()
        return super().write(text)


class Notebook(Terminal):
    __module__ = "ipykernel.iostream"

    def isatty(self):
        return False


class Pipe(Terminal):
    def isatty(self):
        return False


def mostly_one_line(x):
    y = x + 1
    y = ((((y * y + x) * y + x) * y + x) * y + x) * y
    return y.sum()


def attach(monkeypatch, stream, silent_seconds=0):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "SILENT_SECONDS", silent_seconds)
    monkeypatch.setenv("COLUMNS", "120")
    return stream


def hold_backend(monkeypatch, stream, then=executor.compile_program):
    """The backend takes as long as it takes for its stage to be shown."""

    def slow(*arguments):
        stream.shows_compiling.clear()
        assert stream.shows_compiling.wait(60)
        return then(*arguments)

    monkeypatch.setattr(executor, "compile_program", slow)
    monkeypatch.setattr(progress, "note_trace", lambda *_: None)


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_a_long_compilation_names_its_costliest_line(kind, monkeypatch):
    hold_backend(monkeypatch, stream := attach(monkeypatch, kind()))
    x = np.arange(3.0)
    assert ts.to_static(mostly_one_line)(x) == mostly_one_line(x)
    *updates, last = stream.getvalue().split("\r")
    place = rf"\d+% at test_progress.py:{mostly_one_line.__code__.co_firstlineno + 2}  y = \(\(\(\(y"
    assert re.match(rf"to_static: mostly_one_line: \d+ s, compiling \d+ operations; {place}", updates[-1])
    assert re.match(rf"to_static: mostly_one_line: compiled in [\d.]+ s; {place}.*\n$", last)
    assert "\n" not in "".join(updates)
    assert not any("progress" in thread.name for thread in threading.enumerate())


def test_tracing_is_charged_to_the_line_that_runs(monkeypatch):
    stream = attach(monkeypatch, Terminal())
    append = Builder.append

    def slow(self, primitive, *rest):
        while primitive.name == "sin" and stream.getvalue().count("np.sin") < 2:
            threading.Event().wait(0.01)
        return append(self, primitive, *rest)

    def waves(x):
        y = x * x + x * 2
        return np.sin(y)

    monkeypatch.setattr(Builder, "append", slow)
    ts.to_static(waves).get_concrete_program(np.ones(2))
    line = waves.__code__.co_firstlineno + 2
    assert re.search(rf"traced \d+ operations; \d+% at test_progress.py:{line}  return np.sin", stream.getvalue())


def test_a_backward_pass_is_shown_too(monkeypatch):
    x = ts.to_tensor([1.0, 2.0], stop_gradient=False)
    loss = ts.to_static(mostly_one_line)(x)
    hold_backend(monkeypatch, stream := attach(monkeypatch, Terminal()))
    loss.backward()
    assert "compiled in" in stream.getvalue()


def test_an_interrupted_compilation_ends_its_line(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    hold_backend(monkeypatch, stream := attach(monkeypatch, Terminal()), interrupt)
    with pytest.raises(KeyboardInterrupt):
        ts.to_static(mostly_one_line)(np.ones(2))
    assert re.search(r"stopped after .*\n$", stream.getvalue())


def test_updates_fit_a_narrow_terminal(monkeypatch):
    hold_backend(monkeypatch, stream := attach(monkeypatch, Terminal()))
    monkeypatch.setenv("COLUMNS", "60")
    ts.to_static(mostly_one_line)(np.ones(2))
    assert max(map(len, stream.getvalue().split("\r")[:-1])) < 60


def test_a_short_compilation_says_nothing(monkeypatch):
    stream = attach(monkeypatch, Terminal(), silent_seconds=3600)
    ts.to_static(mostly_one_line)(np.ones(2))
    assert not stream.getvalue()


@pytest.mark.parametrize(("stream", "setting"), [(Pipe(), ""), (None, ""), (Terminal(), "0")])
def test_nothing_watches_without_a_terminal_or_when_turned_off(stream, setting, monkeypatch):
    attach(monkeypatch, stream)
    monkeypatch.setenv("TO_STATIC_PROGRESS", setting)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    ts.to_static(mostly_one_line)(np.ones(2))
    assert stream is None or not stream.getvalue()
