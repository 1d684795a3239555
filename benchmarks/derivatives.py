"""Jacobians, Hessians and Hessian-vector products of the control-flow workloads, beside JAX's.

`TO_STATIC_EXTRAS=bench ./run -m benchmarks.derivatives [NAME ...]`. JAX is timed in each mode that it can take, and
keeps its best.
"""

import json
import math
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

from benchmarks import measure, workloads

TASKS = {"jacobian": ("forward", "reverse"), "hessian": ("reverse",), "product": ("reverse",)}
# A whole Hessian of the larger inputs has tens of millions of entries, so it is taken by their first elements.
LARGEST_HESSIAN, PART = 1024, 128
SECONDS, BYTES = 120, 16 << 30


def of_part(function, x, library):
    rest = library.ravel(x)[PART:]
    return lambda part, *others: function(library.concatenate([part, rest]).reshape(x.shape), *others)


def problem(module, name, task, library):
    """A function and its arguments. A Jacobian is that of the state at the end of the loop."""
    function, (x, *others) = getattr(module, name), workloads.arguments(name)
    if task == "jacobian":
        state = getattr(module, f"{name}_state", function)
        return (lambda *given: state(*given)[0]) if name == "sinkhorn" else state, (x, *others)
    if task == "hessian" and x.size > LARGEST_HESSIAN:
        return of_part(function, x, library), (x.ravel()[:PART], *others)
    return function, (x, *others)


def transformed(system, function, task, jacobian):
    if task != "product":
        return jacobian(function) if task == "jacobian" else system.hessian(function)
    return lambda x, *others: system.jvp(lambda x: system.grad(function)(x, *others), (x,), (x * x,))[1]


def to_static(name, task, mode):
    import to_static as ts

    function, arguments = problem(workloads, name, task, np)
    compiled = ts.to_static(transformed(ts, function, task, ts.jacobian))
    return lambda: compiled(*arguments)


def jax(name, task, mode):
    import jax

    from benchmarks import jax_ports

    jax.config.update("jax_enable_x64", True)
    function, arguments = problem(jax_ports, name, task, jax.numpy)
    workloads.np = jax.numpy
    jacobian, arguments = jax.jacfwd if mode == "forward" else jax.jacrev, jax.device_put(arguments)
    compiled = jax.jit(transformed(jax, lambda *given: function(*given, mode == "reverse"), task, jacobian))
    return lambda: jax.block_until_ready(compiled(*arguments))


def measured(system, *case):
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    call, start = globals()[system](*case), time.perf_counter()
    size, first = float(np.abs(call()).sum(dtype="float64")), time.perf_counter() - start
    return {"seconds": measure.seconds_per_call(call, 1), "first": first, "size": size}


def in_a_process(*case):
    command = [sys.executable, "-m", "benchmarks.derivatives", "--one", *case]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def main(names):
    print("| workload | derivative | ours, ms | JAX, ms | lead | first call, s: ours / JAX |\n" + "|---" * 6 + "|")
    leads = {task: [] for task in TASKS}
    for name in names:
        for task, modes in TASKS.items():
            ours, tried = in_a_process("to_static", name, task, ""), [in_a_process("jax", name, task, x) for x in modes]
            agreeing = [x for x in tried if x and math.isclose(x["size"], ours["size"], rel_tol=5e-3, abs_tol=1e-9)]
            cells = ["fails" if not any(tried) else "disagrees", "", f"{ours['first']:.1f}"]
            if theirs := min(agreeing, key=lambda each: each["seconds"], default=None):
                leads[task].append(theirs["seconds"] / ours["seconds"])
                cells = [
                    f"{1e3 * theirs['seconds']:.4g}",
                    f"{leads[task][-1]:.2f}",
                    f"{cells[2]} / {theirs['first']:.1f}",
                ]
            print(f"| {name} | {task} | {1e3 * ours['seconds']:.4g} | {' | '.join(cells)} |", flush=True)
    for task, found in {**leads, "all": sum(leads.values(), [])}.items():
        print(f"Geometric mean, {task}: {statistics.geometric_mean(found):.2f}" if found else "")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measured(*sys.argv[2:])))
    else:
        main(sys.argv[1:] or workloads.CONTROL_FLOW)
