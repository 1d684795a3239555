"""Learn a spiral's dynamics with a Neural ODE, through an adaptive solver.

    ./run examples/neural_ode.py

The solver accepts or rejects each step by its error, so the number of steps changes as the network learns.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from tqdm import trange

import to_static as ts
from to_static import nn

GAP, WINDOW = 0.1, 10


class NeuralODE(nn.Layer):
    def __init__(self, tolerance=1e-5):
        super().__init__()
        self.slope = nn.Sequential(
            nn.Linear(2, 64, *[nn.initializer.Normal()] * 2), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2)
        )
        self.tolerance = tolerance

    def attempt(self, y, h):
        """One Bogacki-Shampine step, and its error as a fraction of the tolerance."""
        k1 = self.slope(y)
        k2 = self.slope(y + 0.5 * h * k1)
        k3 = self.slope(y + 0.75 * h * k2)
        ahead = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        error = h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * self.slope(ahead)) / 72
        return ahead, error.abs().max().item() / self.tolerance

    def forward(self, y, count):
        """The states at `count` times, GAP apart, and how many steps were tried."""
        path, h, attempts = [y], GAP, 0
        while len(path) < count:
            left = GAP
            while left > 0:
                ahead, error = self.attempt(y, size := min(h, left))
                if not error < 1e30:
                    raise FloatingPointError("the solution is no longer finite")
                if error <= 1:
                    y, left = ahead, left - size
                h = size * min(max(0.9 * (error + 1e-9) ** (-1 / 3), 0.2), 5.0)
                attempts += 1
            path.append(y)
        return ts.stack(path), attempts


def true_path():
    times = np.arange(200) * GAP
    turn = np.array([[-0.1, 2.0], [-2.0, -0.1]])
    return solve_ivp(lambda _, y: y**3 @ turn, (0, times[-1]), [1.5, 0], t_eval=times, rtol=1e-8).y.T.astype("float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--plot", default="neural_ode.png", help="where to save the picture")
    parser.add_argument("--quick", action="store_true", help="train for 300 steps, not 3000")
    options = parser.parse_args()
    ts.set_device(options.device)
    ts.seed(0)

    truth, rng, model, steps = true_path(), np.random.default_rng(0), NeuralODE(), 300 if options.quick else 3000
    schedule = ts.optimizer.lr.CosineAnnealingDecay(1e-2, steps)
    optimizer = ts.optimizer.Adam(schedule, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))

    @ts.to_static
    def step(windows):
        path, attempts = model(windows[0], WINDOW)
        loss = (path - windows).abs().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return loss.item(), attempts

    history = []
    for _ in (progress := trange(steps, unit="step")):
        history.append(step(ts.to_tensor(truth[np.arange(WINDOW)[:, None] + rng.integers(0, len(truth) - WINDOW, 32)])))
        progress.set_postfix(error=f"{history[-1][0]:.4f}", refresh=False)
    with ts.no_grad():
        learned = ts.to_static(model)(ts.to_tensor(truth[:1]), len(truth))[0].numpy()[:, 0]

    errors, attempts = np.transpose(history)
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    left.plot(*truth.T, label="true")
    left.plot(*learned.T, "--", label="learned")
    left.legend()
    middle.semilogy(errors, linewidth=0.6)
    middle.set(xlabel="training step", ylabel="mean error")
    right.plot(attempts, ".", markersize=2)
    right.set(xlabel="training step", ylabel="solver steps")
    figure.savefig(options.plot)
    print(f"Error: {errors[0]:.3f} before, {errors[-20:].mean():.4f} after.", end=" ")
    print(f"The solver took {attempts.min():.0f} to {attempts.max():.0f} steps. Saved {options.plot}")
    if not errors[-20:].mean() < errors[0] / 4:
        raise SystemExit("Training did not fit the spiral.")


if __name__ == "__main__":
    main()
