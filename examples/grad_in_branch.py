"""Take a gradient inside a data-dependent branch, and see where its ops land.

./run examples/grad_in_branch.py
"""

import argparse

import numpy as np

import to_static as ts


def force(x):
    y = ts.tanh(x)
    if x.sum() > 0:
        return ts.grad([y], [x])[0]
    return ts.ones_like(x)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="do not print the program")
    options = parser.parse_args()

    compiled = ts.to_static(force)
    for values in ([0.5, 1.0, 2.0], [-0.5, -1.0, -2.0]):
        x = ts.to_tensor(values, stop_gradient=False)
        eager, static = force(x).numpy(), compiled(x).numpy()
        print(f"x = {values}\n  eager:    {eager}\n  compiled: {static}")
        np.testing.assert_allclose(static, eager, rtol=1e-5)
    print(f"Traces for both paths: {compiled.cache_info().misses}")

    if not options.quick:
        print("\nThe backward ops of `tanh` sit in the first block of the `if`:\n")
        print(compiled.get_concrete_program(x).main_program)


if __name__ == "__main__":
    main()
