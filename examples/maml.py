"""Meta-learn weights that fit a new sine wave from ten points (MAML).

./run examples/maml.py

The inner loop takes gradient steps until the fit is good enough, so its length depends on the task.
The outer gradient passes through all of those steps.
"""

import argparse
import time

import numpy as np

import to_static as ts

WIDTH = 32
MOST_INNER_STEPS = 8


def squared_error(weights, x, y):
    w1, b1, w2, b2 = weights
    difference = ts.tanh(x @ w1 + b1) @ w2 + b2 - y
    return (difference * difference).mean()


@ts.to_static
def adapted_error(weights, x, y, x_test, y_test):
    """The error on unseen points after adapting to (x, y), and the number of steps taken."""
    steps = 0
    while steps < MOST_INNER_STEPS and squared_error(weights, x, y) > 0.02:
        gradients = ts.grad([squared_error(weights, x, y)], weights, create_graph=True)
        weights = [weight - 0.03 * gradient for weight, gradient in zip(weights, gradients)]
        steps += 1
    return squared_error(weights, x_test, y_test), steps


def sample_task(rng):
    amplitude, phase = rng.uniform(0.5, 1.5), rng.uniform(0, np.pi)
    x, x_test = rng.uniform(-3, 3, (2, 10, 1))
    arrays = x, amplitude * np.sin(x + phase), x_test, amplitude * np.sin(x_test + phase)
    return [ts.to_tensor(array, dtype="float32") for array in arrays]


def initial_weights(rng):
    w1, b1, w2 = rng.standard_normal((3, WIDTH))
    arrays = w1[None], b1, w2[:, None] / WIDTH**0.5, np.zeros(1)
    return [ts.to_tensor(array, dtype="float32", stop_gradient=False) for array in arrays]


def evaluate(label, weights, tasks):
    results = [adapted_error(weights, *task) for task in tasks]
    error = np.mean([float(error) for error, _ in results])
    steps = [int(steps) for _, steps in results]
    print(f"{label:20} error on new tasks {error:.3f}, in {min(steps)} to {max(steps)} steps", flush=True)
    return error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="train on fewer tasks")
    count = 200 if parser.parse_args().quick else 3000

    rng = np.random.default_rng(0)
    weights = initial_weights(rng)
    new_tasks = [sample_task(rng) for _ in range(40)]
    before = after = evaluate("Before training:", weights, new_tasks)

    start = time.perf_counter()
    for seen in range(1, count + 1):
        error, _ = adapted_error(weights, *sample_task(rng))
        error.backward()
        with ts.no_grad():
            for weight in weights:
                weight.set_value(weight - 0.02 * weight.grad.clip(-1, 1))
                weight.clear_grad()
        if seen % (count // 4) == 0:
            after = evaluate(f"After {seen} tasks:", weights, new_tasks)
    print(f"Trained in {time.perf_counter() - start:.1f} s; traces: {adapted_error.cache_info().misses}")
    if not after < 0.8 * before:
        raise SystemExit("Training did not improve the starting weights.")


if __name__ == "__main__":
    main()
