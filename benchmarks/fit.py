"""The README's fit through `solve_ivp`, beside SciPy alone.

./run -m benchmarks.fit
"""

import os
import re
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

BOUNDS = [(0.1, 2)] * 4


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def main():
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parent.parent / "README.md").read_text(), re.DOTALL)[1]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TO_STATIC_CACHE_DIR"] = folder
        (script := Path(folder) / "example.py").write_text(example)
        names, first = timed(runpy.run_path, str(script))
        ours, later = min(
            (timed(minimize, names["loss_and_slope"], names["guess"], jac=True, bounds=BOUNDS) for _ in range(5)),
            key=lambda pair: pair[1],
        )
        alone, plain = timed(minimize, names["loss"], names["guess"], bounds=BOUNDS)
    np.testing.assert_allclose(ours.x, alone.x, rtol=1e-3)
    print(f"SciPy alone: {plain:.1f} s, {alone.nfev} solves")
    print(f"ours: {later:.3f} s, {ours.nfev} solves with gradients; {first:.1f} s with importing and compiling")


if __name__ == "__main__":
    main()
