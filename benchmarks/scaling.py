"""How costs grow: `./run -m benchmarks.scaling`. Needs no peer."""

import os
import signal
import statistics
import tempfile
import threading
import time

import numpy as np

import to_static as ts
from benchmarks import measure, workloads
from benchmarks.measure import peak_megabytes, seconds_per_call


def long_solve(x, trips):
    done = 0
    while done < trips:
        x = x + 1e-6 * np.sin(x) * x
        done += 1
    return (x * x).sum()


def checkpointing():
    x, short, long = np.linspace(0, 1, 1000), ts.value_and_grad(long_solve), ts.value_and_grad(long_solve)
    short(x, np.array(2000))
    stored = seconds_per_call(lambda: short(x, np.array(2000))) / 2000
    long(x, np.array(50_000))
    each = seconds_per_call(lambda: long(x, np.array(1_000_000))) / 1_000_000
    print(f"Gradient of 1,000,000 trips over 1,000 values: peak {peak_megabytes():.0f} MB for the process,")
    print(f"  {each / stored:.2f} times the time per trip of 2,000 trips that store everything")


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i - 1]) * y[i]
    return y.sum()


def indexed_gradient():
    times = []
    for size in (10_000, 100_000):
        both, x = ts.value_and_grad(recurrence), np.linspace(1, 2, size)
        both(x)
        times.append(seconds_per_call(lambda: both(x)))  # noqa: B023
    print(f"Gradient of indexed reads and writes: ten times the trips take {times[1] / times[0]:.1f} times as long")


def recomputation():
    def block(x, target):
        centred = x - x.mean(-1, keepdim=True)
        x = centred / ((centred * centred).mean(-1, keepdim=True) + 1e-5).sqrt()
        return (ts.nn.functional.softmax(ts.nn.functional.gelu(x, approximate=True)) * target).sum()

    x, target = map(ts.to_tensor, workloads.arguments("norm_gelu_softmax"))
    x.stop_gradient = False
    for automatic in (False, True):
        ts.autograd.set_automatic_recompute(automatic)
        compiled = ts.to_static(block)
        ts.grad(compiled(x, target), x)
        seconds = seconds_per_call(lambda: ts.grad(compiled(x, target), x))  # noqa: B023
        saved = compiled.get_concrete_program(x, target).saved_bytes
        print(f"norm_gelu_softmax, recompute={automatic}: {saved / 1e6:.1f} MB saved, {1e3 * seconds:.1f} ms")


def interleaved_ratio(first, second):
    """Alternating in one process, so that a slow spell of the machine hits both."""
    first(), second()
    return statistics.median(seconds_per_call(first, 0.05) / seconds_per_call(second, 0.05) for _ in range(7))


def dynamic_shapes():
    for name in workloads.DENSE:
        arguments, ratios = workloads.arguments(name), []
        for gradient in (False, True):
            ratios.append(
                interleaved_ratio(*(measure.to_static(name, gradient, arguments, flag) for flag in (True, False)))
            )
        print(f"{name} with every size dynamic, over static: value {ratios[0]:.2f}, gradient {ratios[1]:.2f}")


def call_overhead():
    calls = [
        system("tiny_branch", False, workloads.arguments("tiny_branch"))
        for system in (measure.to_static, measure.numpy)
    ]
    print(f"A cached tiny_branch call takes {interleaved_ratio(*calls):.2f} times as long as undecorated NumPy")


def first_call(function, *arguments):
    start = time.perf_counter()
    ts.to_static(function)(*arguments)
    return time.perf_counter() - start


def compile_time():
    times = [first_call(long_solve, np.ones(2), trips) for trips in (100, 100_000)]
    print(f"First call of a loop of 100 trips: {times[0]:.2f} s; of 100,000: {times[1]:.2f} s")


def interruption():
    compiled, x = ts.to_static(long_solve), np.zeros(1000)
    compiled(x, np.array(1))
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        compiled(x, np.array(2**60))
    except KeyboardInterrupt:
        print(f"Ctrl-C stops an endless loop after {time.perf_counter() - start - 0.3:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TO_STATIC_CACHE_DIR"]:
        for benchmark in (
            checkpointing,
            indexed_gradient,
            recomputation,
            dynamic_shapes,
            call_overhead,
            compile_time,
            interruption,
        ):
            benchmark()
