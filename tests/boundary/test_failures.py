"""How a failure reaches the user: tracebacks, Ctrl-C, small stacks, and faults of the compiler's own."""

import signal
import subprocess
import sys
import threading
import time
import traceback
import types

import numpy as np
import pytest
import scipy.linalg

import to_static as ts
from to_static.function import concrete
from to_static.ir import ops


def by_index(x):
    return x[int(x[0])]


def by_raise(x):
    if x[0] > 0:
        raise ValueError("positive")


def by_factorization(x):
    return np.linalg.cholesky(-np.diag(x))


def by_library(x):
    return scipy.linalg.cholesky(-np.diag(x))


def while_tracing(x):
    return x.reshape(7)


def lines_of(function, *arguments):
    with pytest.raises((IndexError, ValueError)) as caught:
        function(*arguments)
    frames = traceback.extract_tb(caught.tb)[1:]
    assert not any("/tracing/" in frame.filename or "/executor/" in frame.filename for frame in frames)
    return [(frame.name, frame.lineno) for frame in frames if frame.filename == __file__]


@pytest.mark.parametrize("fail", [by_index, by_raise, by_factorization, by_library, while_tracing])
@pytest.mark.parametrize("has_cleanup", [False, True])
def test_traceback_shows_the_whole_call_chain(fail, has_cleanup, backend):
    def middle(x):
        for _ in range(20):
            if x[1] > 0:
                fail(x)

    def outer(x):
        if not has_cleanup:
            return middle(x)
        try:
            return middle(x)
        finally:
            x[0] = 0

    assert lines_of(ts.to_static(outer), np.full(2, 5.0)) == lines_of(outer, np.full(2, 5.0))


@pytest.fixture
def ctrl_c():
    """Arms a timer of this process's own CPU time, whose signal does what Ctrl-C does."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("Windows has no interval timers")
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    assert signal.signal(signal.SIGVTALRM, before) is signal.default_int_handler


def spin(state, x):
    while x.sum() > 0:
        x = np.abs(np.sin(x)) + 1
    return x


def with_finally(state, x):
    state.started += 1
    try:
        return spin(state, x)
    finally:
        state.finished += 1


def writing_after_the_loop(state, x):
    x = spin(state, x)
    with_finally(state, x)


def counting_trips(state, x):
    while x.sum() > 0:
        state.started, state.finished = state.started + 1, state.finished + 1


def calling_python(state, x):
    try:
        while x.sum() > 0:
            time.sleep(0)
    finally:
        state.started = state.finished = 1


def catching(state, x):
    try:
        while x.sum() > 0:
            state.started += 1
    except KeyboardInterrupt:
        state.finished = state.started
        raise


@pytest.mark.parametrize("function", [with_finally, writing_after_the_loop, counting_trips, calling_python, catching])
def test_ctrl_c_runs_finally_and_keeps_writes(function, backend, ctrl_c):
    compiled, state = ts.to_static(function), types.SimpleNamespace(started=0, finished=0)
    compiled(types.SimpleNamespace(started=0, finished=0), -np.ones(3))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        compiled(state, np.ones(3))
    assert state.started == state.finished and (state.started > 0) == (function is not writing_after_the_loop)


def test_ctrl_c_ends_one_long_operation_and_runs_finally(ctrl_c):
    @ts.to_static(input_spec=[None, ts.static.InputSpec([None], "float64")], backend="native")
    def pairs(state, x):
        state.started += 1
        try:
            return np.exp(-((x[:, None] - x) ** 2)).sum()
        finally:
            state.finished += 1

    state = types.SimpleNamespace(started=np.int64(0), finished=np.int64(0))
    pairs(state, np.ones(3))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        pairs(state, np.ones(10**6))
    assert state.started == state.finished == 2


def test_ctrl_c_leaves_other_threads_alone(ctrl_c):
    def count(state, x):
        while x[0] > 0:
            x[0] -= 1
            state.started += 1

    compiled, states = ts.to_static(count, backend="native"), [types.SimpleNamespace(started=0) for _ in range(3)]
    compiled(states[0], np.zeros(1))
    other = threading.Thread(target=compiled, args=(states[1], np.array([1e8])))
    with pytest.raises(KeyboardInterrupt):
        other.start()
        ctrl_c()
        compiled(states[2], np.array([np.inf]))
    other.join()
    assert states[1].started == 10**8


ENDLESS = """
import threading, numpy as np, to_static as ts

def forever(x):
    return forever(x) + 1

def run():
    try:
        ts.to_static(forever)(np.ones(1))
    except RecursionError:
        print(ts.to_static(lambda x: x + 1)(np.ones(1)))

for size in (1 << 18, 1 << 20):
    threading.stack_size(size)
    (thread := threading.Thread(target=run)).start()
    thread.join()
"""


def test_endless_recursion_on_a_small_stack_raises():
    assert subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True).stdout == "[2.]\n[2.]\n"


def broken(*_, **__):
    raise AssertionError("a slip")


def guarded_sum(x):
    try:
        return x[int(x[0])]
    except Exception:
        return 0.0


@pytest.mark.parametrize("place", ["tracing", "passes", "backend"])
def test_our_own_failure_is_reported_as_ours(place, monkeypatch):
    if place == "tracing":
        monkeypatch.setattr(ops, "checked_index", lambda *_: ops.dim(None, 0))
    else:
        monkeypatch.setattr(
            *((concrete, "simplify") if place == "passes" else (concrete.executor, "compile_program")), broken
        )
    with pytest.raises((AttributeError, AssertionError)):
        ts.to_static(guarded_sum)(np.zeros(2))
    monkeypatch.delenv("TO_STATIC_RAW_ERRORS")
    with pytest.raises(ts.ConversionError, match=r"test_failures.py:\d+: .*our fault") as caught:
        ts.to_static(guarded_sum)(np.zeros(2))
    assert isinstance(caught.value.__cause__, AttributeError | AssertionError)
    with pytest.warns(UserWarning, match="running eagerly"):
        assert ts.to_static(guarded_sum, full_graph=False)(np.array([1.0, 4.0])) == 4


def test_opaque_objects_do_not_pile_up_in_a_loop(backend):
    def churn(count):
        kept = latest = bytearray(b"first")
        for _ in range(count):
            latest = ts.callback(note, 0) * latest[:1]
        return kept, latest

    def note():
        from to_static.boundary import running
        from to_static.tracing import runs

        held.append(len(running.calls.objects[runs.HELD]))
        return 1

    held = []
    assert ts.to_static(churn)(np.int64(200)) == (b"first", b"f")
    assert len(held) == 200 and max(held) < 30


def test_write_to_a_differentiated_argument_outlasts_an_exception(backend):
    def pick(x, i):
        x[0] = 5.0
        return x[i]

    with pytest.raises(IndexError):
        ts.value_and_grad(pick)(x := np.zeros(2), np.int64(7))
    assert x.tolist() == [5, 0]


def test_handler_does_not_keep_an_array_from_being_written_in_place():
    def histogram(indices):
        counts = np.zeros(1000)
        for i in indices:
            try:
                counts[i] += 1
            except IndexError:
                continue
        return counts

    program = ts.to_static(histogram).get_concrete_program(np.arange(50)).forward_program
    (loop,) = [op for op in program.block.ops if op.regions]
    assert sum(loop.regions[0].arguments[1] in op.inputs() for op in loop.regions[0].ops) == 1
