"""Fit a function with jumps by a mixture of experts, in which each point goes to its top two.

    ./run examples/mixture_of_experts.py

An expert sees only its own points, so its batch size depends on the data. One with none is skipped.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import to_static as ts
from to_static import nn

EXPERTS, TOP = 8, 2


class Mixture(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(1, 32, nn.initializer.Normal(), nn.initializer.Normal()), nn.Tanh(), nn.Linear(32, EXPERTS)
        )
        self.experts = nn.LayerList(
            [nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1)) for _ in range(EXPERTS)]
        )

    def forward(self, x):
        """The predictions, each point's first choice, and how many experts ran."""
        scores, chosen = self.gate(x).topk(TOP)
        weights, y, ran = nn.functional.softmax(scores), ts.zeros_like(x), 0
        for number, expert in enumerate(self.experts):
            rows, ranks = (chosen == number).nonzero(as_tuple=True)
            if len(rows) == 0:
                continue
            y = y.index_add(rows, 0, weights[rows, ranks].unsqueeze(1) * expert(x[rows]))
            ran += 1
        return y, chosen[:, 0], ran


def target(x):
    return np.select([x < -1.5, x < 0, x < 1.5], [x + 3, np.sin(2 * x) - 0.5, 1 - x**2 / 2], x - 1).astype("float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, gpu or gpu:N")
    parser.add_argument("--plot", default="mixture_of_experts.png", help="where to save the picture")
    parser.add_argument("--quick", action="store_true", help="train for 1000 steps, not 10000")
    options = parser.parse_args()
    ts.set_device(options.device)
    ts.seed(0)

    model, rng, steps = Mixture(), np.random.default_rng(0), 1000 if options.quick else 10000
    schedule = ts.optimizer.lr.CosineAnnealingDecay(1e-2, steps)
    optimizer = ts.optimizer.Adam(schedule, parameters=model.parameters())

    @ts.to_static
    def step(x, y):
        prediction, _, ran = model(x)
        nn.functional.mse_loss(prediction, y).backward()
        optimizer.step()
        # With no gradient at all, an expert that is skipped next time keeps its weights and its moments.
        optimizer.clear_grad(set_to_zero=False)
        schedule.step()
        return ran

    batches = (rng.uniform(-3, 3, (64, 1)).astype("float32") for _ in trange(steps, unit="step"))
    ran = [step(ts.to_tensor(x), ts.to_tensor(target(x))) for x in batches]
    x = np.linspace(-3, 3, 600, dtype="float32")[:, None]
    with ts.no_grad():
        y, first, _ = model(ts.to_tensor(x))
    error = np.mean((y.numpy() - target(x)) ** 2)

    plt.plot(x, target(x), "k", linewidth=0.6)
    plt.scatter(x, y.numpy(), 8, first.numpy(), cmap="tab10", vmin=0, vmax=9)
    plt.title("The target, and the predictions coloured by their first expert")
    plt.savefig(options.plot)
    print(f"Squared error: {error:.4f}. On average {np.mean(ran):.1f} of {EXPERTS} experts ran. Saved {options.plot}")
    if error > 0.1 * target(x).var():
        raise SystemExit("Training did not fit the function.")


if __name__ == "__main__":
    main()
