"""Whole training steps with Adam, beside PyTorch and Paddle: `python -m benchmarks.training [model ...]`.

Each measurement has a process of its own, since the frameworks' spinning threads would slow each other.
The systems take turns for several rounds and each keeps its best, since a shared machine's speed drifts.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.measure import seconds_per_call
from benchmarks.models import MODELS

SYSTEMS = {"ours": "to_static", "torch": "PyTorch eager", "compiled": "`torch.compile`", "paddle": "Paddle `to_static`"}
ROUNDS = 3


def training_step(system, name):
    if system in ("torch", "compiled"):
        import torch as package

        model, x = MODELS[name](package.nn)
        optimizer, to_tensor = package.optim.Adam(model.parameters(), fused=True), package.tensor
        clear, model = optimizer.zero_grad, package.compile(model) if system == "compiled" else model
    else:
        package = __import__("to_static" if system == "ours" else "paddle")
        model, x = MODELS[name](package.nn)
        optimizer, to_tensor = package.optimizer.Adam(parameters=model.parameters()), package.to_tensor
        clear, model = (
            optimizer.clear_grad,
            package.jit.to_static(model, full_graph=True) if system == "paddle" else model,
        )

    def step(x, labels):
        loss = package.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        clear()
        return loss

    step, batch = (
        package.to_static(step) if system == "ours" else step,
        (to_tensor(x), to_tensor(np.arange(len(x)) % 10)),
    )
    return lambda: step(*batch).item()


def measure(system, name):
    step, start = training_step(system, name), time.perf_counter()
    losses, first = [step()], time.perf_counter() - start
    losses += [step() for _ in range(20)]
    if not losses[-1] < losses[0]:
        raise SystemExit(f"{system} does not learn on {name}: {losses}")
    return {"seconds": seconds_per_call(step, 1.0), "first": first}


def in_new_process(system, name):
    command = [sys.executable, "-m", "benchmarks.training", "--one", system, name]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(f"{system} failed on {name}: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def best_of_each(name):
    rounds = [[in_new_process(system, name) for system in SYSTEMS] for _ in range(ROUNDS)]
    # Only the first round starts with an empty disk cache.
    return [{**runs[0], "seconds": min(run["seconds"] for run in runs)} if all(runs) else None for runs in zip(*rounds)]


def main(names):
    cache = tempfile.TemporaryDirectory()
    os.environ["TO_STATIC_CACHE_DIR"] = cache.name
    print(f"| Model | {' | '.join(SYSTEMS.values())} | Our first step |\n|{'---|' * (len(SYSTEMS) + 2)}")
    leads = {}
    for name in names:
        ours, *peers = best_of_each(name)
        leads[name] = min(peer["seconds"] for peer in peers[:2] if peer) / ours["seconds"]
        cells = [f"{peer['seconds'] / ours['seconds']:.2f}" if peer else "fails" for peer in peers]
        print(f"| {name} | {ours['seconds'] * 1e3:.2f} ms | {' | '.join(cells)} | {ours['first']:.1f} s |", flush=True)
    mean, least = statistics.geometric_mean(leads.values()), min(leads.values())
    print(f"\nOver the faster of PyTorch's two modes, the geometric mean is {mean:.2f} and the least {least:.2f}.")


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[2:]))) if sys.argv[1:2] == ["--one"] else main(sys.argv[1:] or MODELS)
