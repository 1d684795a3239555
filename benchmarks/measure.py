"""Times one system on one workload, in this process: `python -m benchmarks.measure SYSTEM NAME MODE SCALE`."""

import json
import resource
import statistics
import sys
import time
import types

import numpy as np

from benchmarks import workloads


def to_static(name, gradient, arguments, dynamic=False):
    import to_static as ts

    function = getattr(workloads, name)
    specs = [ts.static.InputSpec([None] * x.ndim, x.dtype) for x in arguments] if dynamic else None
    compiled = ts.to_static(ts.value_and_grad(function) if gradient else function, specs)
    return lambda: compiled(*arguments)


def numpy(name, gradient, arguments):
    return lambda: getattr(workloads, name)(*arguments)


def jax(name, gradient, arguments):
    import jax

    from benchmarks import jax_ports

    jax.config.update("jax_enable_x64", True)
    workloads.np = jax.numpy
    function = (
        getattr(workloads, name)
        if name in workloads.DENSE
        else lambda *a: getattr(jax_ports, name)(*a, reverse=gradient)
    )
    compiled, arguments = (
        jax.jit(jax.value_and_grad(function) if gradient else function),
        jax.device_put(arguments),
    )
    return lambda: jax.block_until_ready(compiled(*arguments))


def numba(name, gradient, arguments):
    import numba

    for helper in ("lorenz96", "rk23_attempt", "gru_cell", *(f"{each}_state" for each in workloads.CONTROL_FLOW[1:])):
        setattr(workloads, helper, numba.njit(getattr(workloads, helper)))
    compiled = numba.njit(getattr(workloads, name))
    return lambda: compiled(*arguments)


def torch(name, gradient, arguments):
    import torch

    workloads.np = types.SimpleNamespace(
        max=torch.amax, sqrt=torch.sqrt, tanh=torch.tanh, exp=torch.exp, swapaxes=torch.swapaxes
    )
    compiled, tensors = (
        torch.compile(getattr(workloads, name), fullgraph=True),
        [torch.tensor(x) for x in arguments],
    )
    tensors[0].requires_grad = gradient

    def with_gradient():
        value = compiled(*tensors)
        return value.detach(), torch.autograd.grad(value, tensors[0])[0]

    return with_gradient if gradient else lambda: compiled(*tensors)


def applies(system, name, gradient):
    if system in ("numpy", "numba"):
        return not gradient and (system == "numpy" or name not in workloads.DENSE)
    if system == "jax":
        return name not in ("cholesky", "lu", "escape_time")
    return name in workloads.DENSE


def seconds_per_call(call, budget=0.3):
    samples, repeats, end = [], 1, time.perf_counter() + budget
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        samples.append((time.perf_counter() - start) / repeats)
        repeats = max(1, int(0.01 / samples[-1]))
    return statistics.median(samples)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def measure(system, name, mode, scale):
    arguments, gradient = workloads.arguments(name, int(scale)), mode == "gradient"
    call = globals()[system](name, gradient, arguments)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    found = {
        "seconds": seconds_per_call(call) if first < 1 or system != "numpy" else first,
        "first": first,
        "megabytes": peak_megabytes(),
    }
    # The driver compares these between systems.
    value, slope = result if gradient else (result, 0)
    return {**found, "value": float(value), "slope": float(np.abs(np.asarray(slope)).sum(dtype="float64"))}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
