"""Solve u'' = -pi^2 sin(pi x), u(0) = u(1) = 0, with a physics-informed neural network.

./run examples/pinn.py

The loss holds the network's second derivative, so training takes a third through the static function.
"""

import argparse
import math
import time

import numpy as np

import to_static as ts

WIDTH = 16


def network(parameters, x):
    w1, b1, w2, b2, w3, b3 = parameters
    hidden = ts.tanh(ts.tanh(x @ w1 + b1) @ w2 + b2)
    # This factor makes the boundary values hold whatever the weights are.
    return x * (1 - x) * (hidden @ w3 + b3)


@ts.to_static
def physics_loss(parameters, x):
    u = network(parameters, x)
    slope = ts.grad([u], [x], create_graph=True)[0]
    curvature = ts.grad([slope], [x], create_graph=True)[0]
    residual = curvature + math.pi**2 * ts.sin(math.pi * x)
    error = (residual * residual).mean()
    if error > 1:
        # Far from the solution, a gentler loss keeps the steps small.
        return 2 * ts.sqrt(error) - 1
    return error


def initial_parameters(rng):
    arrays = []
    for inputs, outputs in ((1, WIDTH), (WIDTH, WIDTH), (WIDTH, 1)):
        arrays += [rng.standard_normal((inputs, outputs)) / math.sqrt(inputs), np.zeros(outputs)]
    return [ts.to_tensor(array, dtype="float32", stop_gradient=False) for array in arrays]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="train for fewer steps")
    steps = 200 if parser.parse_args().quick else 2000

    parameters = initial_parameters(np.random.default_rng(0))
    velocities = [ts.zeros_like(parameter) for parameter in parameters]
    points = np.linspace(0, 1, 64, dtype="float32")[:, None]
    start = time.perf_counter()
    for step in range(1, steps + 1):
        loss = physics_loss(parameters, ts.to_tensor(points, stop_gradient=False))
        loss.backward()
        with ts.no_grad():
            for i, parameter in enumerate(parameters):
                velocities[i] = 0.9 * velocities[i] - 5e-4 * parameter.grad
                parameter.set_value(parameter + velocities[i])
                parameter.clear_grad()
        if step == 1 or step % (steps // 5) == 0:
            print(f"step {step:5}  loss {float(loss):.5f}  {time.perf_counter() - start:5.2f} s", flush=True)

    error = np.abs(network(parameters, ts.to_tensor(points)).numpy() - np.sin(np.pi * points)).max()
    print(f"Largest difference from the exact solution, sin(pi x): {error:.5f}")
    if not error < 0.02:
        raise SystemExit("The network did not reach the solution.")


if __name__ == "__main__":
    main()
