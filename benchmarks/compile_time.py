"""How the first call grows with the program: `./run -m benchmarks.compile_time [KIND ...]`. Needs no peer.

Each time is the least CPU time of three processes, each from an empty disk cache. The kind `dropped` measures memory.
"""

import gc
import json
import linecache
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import to_static as ts
from benchmarks import models
from benchmarks.measure import peak_megabytes

LONGEST_SECONDS, PROCESSES = 120, 3
VECTOR = np.linspace(0.1, 1, 8)


def from_lines(lines, before=""):
    """The function `f(x)` that has these lines, and then returns the sum of `x`."""
    text = before + "def f(x):\n" + "".join(f"    {line}\n" for line in lines) + "    return x.sum()\n"
    linecache.cache["generated.py"] = len(text), None, text.splitlines(keepends=True), "generated.py"
    exec(compile(text, "generated.py", "exec"), namespace := {"np": np})
    return namespace["f"]


def statements(count):
    return from_lines(f"x = np.sin(x) * {1 + k / 1e4} + x[{k % 8}]" for k in range(count)), VECTOR


NEWTON = """
def square_root(a):
    x = a + 1
    while np.abs(x * x - a).max() > 1e-9:
        x = (x + a / x) / 2
    return x
"""


def calls_of_one_helper(count):
    return ts.value_and_grad(from_lines((f"x = square_root(x + {k})" for k in range(count)), NEWTON)), VECTOR


def branches(count):
    step = "if x.sum() > {0}:", "    x = np.tanh(x) * {0}", "else:", "    x = x + {0}"
    return from_lines(line.format(1 + k / 97) for k in range(count) for line in step), VECTOR


def elif_chain(count):
    arms = ([f"{'el' * bool(k)}if x[0] < {k / count}:", f"    x = x * x + {k}"] for k in range(count))
    return from_lines(line for arm in arms for line in arm), VECTOR


def loops(count):
    step = "while x.sum() < {0}:", "    x = x * 1.5 + x[0]", "x = x / {0}"
    return from_lines(line.format(10 + k) for k in range(count) for line in step), VECTOR


def with_gradient(kind):
    def build(count):
        function, argument = kind(count)
        return ts.value_and_grad(function), argument

    return build


def arrays_written(count):
    def halve_all(arrays):
        for each in arrays:
            each *= 0.5

    return halve_all, [VECTOR + k for k in range(count)]


def grid_by_ndindex(rows):
    def weighted_sum(grid):
        total = 0.0
        for row, column in np.ndindex(grid.shape):
            if grid[row, column] > 0.5:
                total += grid[row, column] * row
        return total

    return weighted_sum, np.random.default_rng(0).random((rows, 20))


class Particle:
    def __init__(self, position):
        self.position, self.neighbours = position, 0


def objects_in_pairs(count):
    def most_neighbours(positions):
        particles = [Particle(position) for position in positions]
        for one in particles:
            for other in particles:
                if abs(one.position - other.position) < 0.1:
                    one.neighbours += 1
        return max(particle.neighbours for particle in particles)

    return most_neighbours, np.random.default_rng(0).random(count)


def transformer_layers(count):
    """A whole training step."""
    encoder = ts.nn.TransformerEncoder(ts.nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0), count)
    adam = ts.optimizer.Adam(1e-3, parameters=encoder.parameters())

    def train(x):
        loss = (encoder(x) ** 2).mean()
        loss.backward()
        adam.step()
        adam.clear_grad()
        return loss

    return train, ts.randn([2, 8, 32])


def densenet(depth):
    """Inference, on two images of 64 by 64."""
    model = models.densenet(ts.nn, ts.concat, {121: (6, 12, 24, 16)}[depth])
    model.eval()
    ts.set_grad_enabled(False).__enter__()
    return model, ts.randn([2, 3, 64, 64])


# Each kind, and its sizes.
KINDS = {
    "statements": (statements, 100, 1000),
    "calls_of_one_helper": (calls_of_one_helper, 10, 100),
    "branches": (branches, 50, 500),
    "branches_gradient": (with_gradient(branches), 50, 500),
    "elif_chain": (elif_chain, 20, 200),
    "elif_chain_gradient": (with_gradient(elif_chain), 20, 200),
    "loops": (loops, 20, 200),
    "loops_gradient": (with_gradient(loops), 20, 200),
    "arrays_written": (arrays_written, 100, 1000),
    "grid_by_ndindex": (grid_by_ndindex, 20, 200),
    "objects_in_pairs": (objects_in_pairs, 10, 100),
    "transformer_layers": (transformer_layers, 4, 40),
    "densenet": (densenet, 121),
}


def first_call(kind, size):
    function, argument = KINDS[kind][0](int(size))
    start = time.process_time()
    ts.to_static(function)(argument)
    return time.process_time() - start, peak_megabytes()


USES = {
    "a call": lambda function: ts.to_static(function)(VECTOR),
    "`value_and_grad`": lambda function: ts.value_and_grad(function)(VECTOR),
    "`backward()`": lambda function: ts.to_static(function)(ts.to_tensor(VECTOR, stop_gradient=False)).backward(),
}


def kilobytes_kept(use, count=300):
    """By each static function that is compiled, called and dropped. Peak memory grows only by what is kept."""

    def use_and_drop(numbers):
        for k in numbers:
            USES[use](from_lines([f"x = x * x * {k + 0.5}"]))
            gc.collect()
        return peak_megabytes()

    gc.freeze()
    settled = use_and_drop(range(50))
    return 1024 * (use_and_drop(range(50, 50 + count)) - settled) / count


def in_new_process(function, *arguments):
    """None if it fails or takes too long."""
    command = [sys.executable, "-m", "benchmarks.compile_time", "--call", function.__name__, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TO_STATIC_CACHE_DIR": cache}
        try:
            done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=LONGEST_SECONDS)
        except subprocess.TimeoutExpired:
            return None
    if done.returncode:
        print(f"{arguments} failed: {done.stderr.strip().splitlines()[-3:]}", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout)


def fastest_first_call(kind, size):
    results = [in_new_process(first_call, kind, size) for _ in range(PROCESSES)]
    return min(results) if all(results) else None


def row(kind):
    sizes = KINDS[kind][1:]
    results = [fastest_first_call(kind, size) for size in sizes]
    times = "; ".join(f"{result[0]:.2f}" if result else "-" for result in results)
    growth = f"{results[1][0] / results[0][0]:.1f}" if len(results) > 1 and all(results) else ""
    peak = f"{results[-1][1]:.0f}" if results[-1] else ""
    return f"| {kind} | {'; '.join(f'{size:,}' for size in sizes)} | {times} | {growth} | {peak} |"


def main(kinds):
    known = [*KINDS, "dropped"]
    if unknown := set(kinds) - set(known):
        sys.exit(f"there is no kind named {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if timed := [kind for kind in kinds or KINDS if kind in KINDS]:
        print("| kind | sizes | first call, s | growth | peak MB |\n|---|---|---|---|---|")
    for kind in timed:
        print(row(kind), flush=True)
    for use in USES if "dropped" in (kinds or known) else ():
        if (kept := in_new_process(kilobytes_kept, use)) is not None:
            print(f"A static function that is dropped after {use} keeps {kept:.1f} KB", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main(sys.argv[1:])
