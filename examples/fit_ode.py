"""Fit a predator-prey model to noisy counts, through an adaptive ODE solver in plain NumPy.

./run examples/fit_ode.py
"""

import argparse
import time

import numpy as np
import scipy.optimize

import to_static as ts

NAMES = ("prey birth", "predation", "predator death", "conversion")
TRUE_RATES = np.array([1.1, 0.4, 0.9, 0.2])
FIRST_GUESS = np.array([1.3, 0.5, 0.75, 0.16])


def lotka_volterra(y, rates):
    prey, predators = y
    return y * np.array([rates[0] - rates[1] * predators, rates[3] * prey - rates[2]])


def solve(rates, times, tolerance=1e-6):
    """Bogacki-Shampine 3(2) steps. Their sizes, and so their number, depend on the rates."""
    path = np.zeros((len(times), 2))
    y, t, h = np.array([8.0, 2.0]), 0.0, 0.1
    k1 = lotka_volterra(y, rates)
    for i, end in enumerate(times):
        while end - t > 1e-12:
            step = min(h, end - t)
            k2 = lotka_volterra(y + step / 2 * k1, rates)
            k3 = lotka_volterra(y + 3 * step / 4 * k2, rates)
            proposal = y + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = lotka_volterra(proposal, rates)
            error = step * np.abs(-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8).max() / tolerance
            if error <= 1:
                t, y, k1 = t + step, proposal, k4
            h = step * min(4.0, max(0.2, 0.9 * (error + 1e-9) ** (-1 / 3)))
        path[i] = y
    return path


def loss(rates, times, counts):
    return np.mean(np.log(solve(rates, times) / counts) ** 2)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="fit a shorter series")
    options = parser.parse_args()

    times = np.linspace(0.25, 4, 16) if options.quick else np.linspace(0.25, 10, 40)
    noise = 0.02 * np.random.default_rng(0).standard_normal((len(times), 2))
    data = times, solve(TRUE_RATES, times) * np.exp(noise)
    settings = {"args": data, "method": "L-BFGS-B", "bounds": [(0.05, 2.0)] * len(NAMES)}

    # The one line that differs from plain NumPy: the loss and its exact gradient, as native code.
    loss_and_gradient = ts.to_static(ts.value_and_grad(loss))

    _, compile_time = timed(loss_and_gradient, FIRST_GUESS, *data)
    fast, fast_time = timed(scipy.optimize.minimize, loss_and_gradient, FIRST_GUESS, jac=True, **settings)
    print(f"With to_static: {fast_time:7.3f} s, after {compile_time:.2f} s of compiling", flush=True)
    slow, slow_time = timed(scipy.optimize.minimize, loss, FIRST_GUESS, **settings)
    print(f"Plain NumPy:    {slow_time:7.3f} s, with gradients from finite differences")
    print(
        f"Speed-up: {slow_time / fast_time:.0f}x, or {slow_time / (fast_time + compile_time):.1f}x"
        " with compiling included\n"
    )

    print(f"{'rate':16}{'true':>8}{'to_static':>11}{'NumPy':>8}")
    for name, true, ours, theirs in zip(NAMES, TRUE_RATES, fast.x, slow.x):
        print(f"{name:16}{true:8.3f}{ours:11.3f}{theirs:8.3f}")
    np.testing.assert_allclose(fast.x, slow.x, rtol=1e-2, err_msg="the two fits disagree")


if __name__ == "__main__":
    main()
