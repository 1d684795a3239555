"""Forward mode, `vmap` and `fixed_point`, beside what a user would write instead.

`TO_STATIC_EXTRAS=bench ./run -m benchmarks.transforms`. Each figure comes from a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import to_static as ts
from benchmarks import measure, workloads

RNG = np.random.default_rng(0)


def field(y, p):
    return np.array([p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]])


def trajectory(p, steps):
    """30 readings of 3 variables, by RK4."""
    y, h, readings = np.array([1.0, 1.0, 1.0]), 0.05 / steps, np.empty((30, 3))
    for reading in range(30):
        for _ in range(steps):
            k1 = field(y, p)
            k2 = field(y + h / 2 * k1, p)
            k3 = field(y + h / 2 * k2, p)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + field(y + h * k3, p))
        readings[reading] = y
    return readings.ravel()


def adaptive_trajectory(p, steps):
    return workloads.adaptive_ode_state(4 + p[0] * np.sin(np.arange(16.0)) + p[1] * np.cos(np.arange(16.0)) ** 2 + p[2])


def ode(what, function="trajectory", steps="100"):
    function, p, steps = globals()[function], np.array([10.0, 28.0, 8 / 3]), int(steps)
    p, value = p if function is trajectory else p / 20, ts.to_static(function)

    def differences(p, steps):
        centre = value(p, steps)
        return np.stack([(value(p + step, steps) - centre) / 1e-7 for step in 1e-7 * np.eye(3)], -1)

    call = {"value": value, "jacobian": ts.jacobian(function), "differences": differences}[what]
    return lambda: call(p, steps)


def network(x, w):
    for layer in range(3):
        x = workloads.gelu(x @ w[layer])
    return workloads.softmax(x)


def dense(what):
    w, x, _ = workloads.arguments("mlp")
    call = ts.vmap(network, (0, None)) if what == "vmap" else ts.to_static(network)
    return lambda: call(x, w)


def kepler_step(angle, mean, eccentricity, library=np):
    return (angle - eccentricity * library.sin(angle) - mean) / (1 - eccentricity * library.cos(angle))


def kepler(mean, eccentricity):
    """Newton's method, which takes 2 to 13 trips."""
    angle, step = np.pi, 1.0
    while abs(step) > 1e-13:
        step = kepler_step(angle, mean, eccentricity)
        angle -= step
    return angle


def solver(system, name):
    if name == "kepler":
        arguments = RNG.uniform(0, np.pi, 100_000), RNG.uniform(0, 0.99, 100_000)
    else:
        arguments = (4 + RNG.uniform(0.01, 3, (256, 1)) * RNG.standard_normal((256, 16)),)
    if system == "to_static":
        call = ts.vmap(kepler if name == "kepler" else workloads.adaptive_ode)
        return lambda: call(*arguments)
    import jax

    from benchmarks import jax_ports

    def ported(mean, eccentricity):
        def trip(state):
            return state[0] - (step := kepler_step(state[0], mean, eccentricity, jax.numpy)), step

        return jax.lax.while_loop(lambda state: abs(state[1]) > 1e-13, trip, (np.pi, 1.0))[0]

    jax.config.update("jax_enable_x64", True)
    workloads.np, arguments = jax.numpy, jax.device_put(arguments)
    call = jax.jit(jax.vmap(ported if name == "kepler" else lambda y: jax_ports.adaptive_ode(y, False)))
    return lambda: jax.block_until_ready(call(*arguments))


def relaxed(source, rate):
    return ts.fixed_point(lambda x: x + rate * (np.tanh(source) - x), np.zeros_like(source), max_steps=10**6).sum()


def settling(rate):
    source, slope = RNG.standard_normal(20_000), ts.grad(relaxed)
    return lambda: slope(source, np.float64(rate))


def measured(name, *settings):
    call = globals()[name](*settings)
    size, wall, busy = float(np.abs(call()).sum()), time.perf_counter(), time.process_time()
    seconds = measure.seconds_per_call(call, 1)
    cores = (time.process_time() - busy) / (time.perf_counter() - wall)
    return {"ms": 1e3 * seconds, "cores": cores, "megabytes": measure.peak_megabytes(), "size": size}


def run(*case):
    command = [sys.executable, "-m", "benchmarks.transforms", *case]
    # Compiling takes memory, so each process does its own.
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, env={**os.environ, "TO_STATIC_CACHE_DIR": cache}
        )
    return json.loads(done.stdout.splitlines()[-1])


def agreeing(*results):
    assert all(np.isclose(each["size"], results[0]["size"], rtol=1e-3) for each in results), results
    return results


def main():
    for function in ("trajectory", "adaptive_trajectory"):
        value = run("ode", "value", function)["ms"]
        exact, rough = (
            x["ms"] for x in agreeing(run("ode", "jacobian", function), run("ode", "differences", function))
        )
        print(f"{function}: value {value:.3g} ms; Jacobian {exact / value:.2f} values; differences {rough / value:.2f}")
    peaks = [run("ode", "jacobian", "trajectory", steps)["megabytes"] for steps in ("100", "100000")]
    print(f"Peak MB of that Jacobian, for 3,000 and 3,000,000 steps: {peaks[0]:.0f}, {peaks[1]:.0f}")
    mapped, by_hand = agreeing(run("dense", "vmap"), run("dense", "by hand"))
    print(f"vmap of a network: {mapped['ms']:.3g} ms, {mapped['ms'] / by_hand['ms']:.2f} times the hand-batched code")
    for name in ("kepler", "adaptive_ode"):
        ours, theirs = agreeing(run("solver", "to_static", name), run("solver", "jax", name))
        print(f"vmap of {name}: {ours['ms']:.3g} ms on {ours['cores']:.1f} cores; lead {theirs['ms'] / ours['ms']:.2f}")
    peaks = [run("settling", rate)["megabytes"] for rate in ("0.5", "0.001")]
    print(f"Peak MB of a gradient of fixed_point, for about 30 and 16,000 steps: {peaks[0]:.0f}, {peaks[1]:.0f}")


if __name__ == "__main__":
    print(json.dumps(measured(*sys.argv[1:]))) if sys.argv[1:] else main()
