"""Measures one system on one kernel: `python -m benchmarks.npbench.measure CHECKOUT NAME PRESET SYSTEM`."""

import copy
import functools
import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

SECONDS, LEAST_CALLS = 0.5, 3
DIFFERS = {"failure": "differs from NumPy"}


class Kernel:
    def __init__(self, checkout, name, preset):
        sys.path.insert(0, checkout)
        self.about = about = json.loads(Path(checkout, "bench_info", f"{name}.json").read_bytes())["benchmark"]
        self.module = ".".join(["npbench.benchmarks", *about["relative_path"].split("/"), about["module_name"]])
        known = dict(about["parameters"][preset])
        if setup := about.get("init"):
            made = getattr(importlib.import_module(self.module), setup["func_name"])(
                *map(known.get, setup["input_args"])
            )
            known |= dict(zip(setup["output_args"], made if isinstance(made, tuple) else [made]))
        self.arguments = [known[key] for key in about["input_args"]]

    def port(self, system):
        return getattr(importlib.import_module(f"{self.module}_{system}"), self.about["func_name"])

    def fresh(self):
        return copy.deepcopy(self.arguments)

    def is_matched(self, got):
        """Whether a port has, anywhere, what NumPy returns or, failing that, what NPBench lists as written."""
        results = returned(self.port("numpy")(*(arguments := self.fresh())))
        written = [x for key, x in zip(self.about["input_args"], arguments) if key in self.about["output_args"]]
        return all(any(agree(x, wanted) for x in got) for wanted in results or written)


def returned(result):
    return () if result is None else result if isinstance(result, tuple) else (result,)


def agree(got, wanted):
    if np.shape(got) != np.shape(wanted):
        return False
    is_close = np.allclose(got, wanted, 1e-5, 1e-8, equal_nan=True)
    return is_close or np.linalg.norm(1.0 * np.asarray(got) - wanted) < 1e-4 * np.linalg.norm(wanted)


def timings(call, fresh):
    """Each call gets new copies of the arguments. Making and freeing those, and freeing the result, are not timed."""

    def once():
        arguments, start = fresh(), time.perf_counter()
        result = call(*arguments)
        return time.perf_counter() - start, result

    first, times, end = once()[0], [], time.perf_counter() + SECONDS
    while len(times) < LEAST_CALLS or time.perf_counter() < end:
        times.append(once()[0])
    return {"seconds": statistics.median(times), "first": first}


def compiled(kernel, system):
    if system == "to_static":
        return importlib.import_module("to_static").to_static(kernel.port("numpy"))
    if system.startswith("numba"):
        numba = importlib.import_module("numba")
        numba.jit = functools.partial(numba.jit, cache=True)
    return kernel.port(system)


def value(kernel, system):
    found = timings(function := compiled(kernel, system), kernel.fresh)
    got = [*returned(function(*(arguments := kernel.fresh()))), *arguments]
    if system != "to_static":
        return found if kernel.is_matched(got) else DIFFERS
    wanted = [*returned(kernel.port("numpy")(*(arguments := kernel.fresh()))), *arguments]
    return found if len(got) == len(wanted) and all(map(agree, got, wanted)) else DIFFERS


def with_jax(kernel):
    import jax

    jax.config.update("jax_enable_x64", True)
    port, arguments = kernel.port("jax"), [jax.device_put(x) if np.ndim(x) else x for x in kernel.arguments]

    def fresh():
        return jax.block_until_ready([x.copy() if np.ndim(x) else x for x in arguments])

    found = timings(lambda *given: jax.block_until_ready(port(*given)), fresh)
    return found if kernel.is_matched([*returned(port(*fresh())), *arguments]) else DIFFERS


def gradient(kernel):
    """Of the sum of the squares of all results and float arrays, by every float array."""
    import to_static as ts

    plain, given = kernel.port("numpy"), kernel.arguments
    places = [k for k, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype.kind == "f"]

    def loss(floats):
        arguments = [floats[places.index(k)] if k in places else x for k, x in enumerate(given)]
        arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
        return sum(
            np.square(1.0 * np.real(x)).sum() for x in (*returned(plain(*arguments)), *(arguments[k] for k in places))
        )

    if not (point := [given[k] for k in places]):
        return {}
    found = timings(both := ts.value_and_grad(loss), lambda: [point])
    rng = np.random.default_rng(0)
    direction = [rng.uniform(0.5, 1, x.shape) * x for x in point]
    slope = sum(map(np.vdot, both(point)[1], direction))
    # Some kernels have kinks close by, and others lose many digits, so no one step suits all.
    for step in (1e-6, 1e-8, 1e-4, 1e-10):
        above, below = (loss([x + size * d for x, d in zip(point, direction)]) for size in (step, -step))
        if np.isclose(slope, (above - below) / (2 * step), rtol=1e-2):
            return found
    return {"failure": "differs from finite differences"}


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def memory(kernel, system):
    """How far one call takes the process above what it held before, by which time ours is compiled."""
    function = compiled(kernel, system)
    if system == "to_static":
        function.get_concrete_program(*kernel.arguments)._prepare()
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    function(*kernel.arguments)
    return {"megabytes": _megabytes("VmHWM") - before}


def measure(checkout, name, preset, system):
    kernel = Kernel(checkout, name, preset)
    if system.endswith(" memory"):
        return memory(kernel, system.split()[0]) if sys.platform == "linux" else {}
    try:
        return (
            gradient(kernel) if system == "gradient" else with_jax(kernel) if system == "jax" else value(kernel, system)
        )
    except ModuleNotFoundError:
        return {}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
