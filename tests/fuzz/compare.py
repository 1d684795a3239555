"""Runs one random program in Python, the interpreter and native code, gradients included."""

import contextlib
import copy
import io
import linecache
import warnings

import numpy as np

import to_static as ts
from tests.dy2static import oracle
from tests.fuzz import programs


def load(seed):
    file, text = f"fuzz_{seed}.py", programs.source(seed)
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), namespace := {})
    return namespace["f"]


def inputs(seed):
    rng = np.random.default_rng(seed)
    return [
        (rng.standard_normal(5), rng.standard_normal((3, 5)), rng.integers(0, 5, 5), np.array(n)) for n in (0, 2, 4)
    ]


def check_gradient(function, calls, backend, seed):
    def loss(*arguments):
        # Differences in float32 are too noisy to check against.
        result = function(*arguments)
        return oracle.weighted_sum((result[:4], result[6:]))

    both = ts.to_static(ts.value_and_grad(loss), backend=backend)
    direction = np.random.default_rng(seed).standard_normal(5)
    for x, *rest in calls:
        slopes = [
            (loss(x + step * direction, *copy.deepcopy(rest)) - loss(x - step * direction, *copy.deepcopy(rest)))
            / (2 * step)
            for step in (1e-6, 1e-7)
        ]
        # Finite differences mean nothing across a branch's boundary.
        if np.isclose(*slopes, rtol=1e-5, atol=1e-6):
            np.testing.assert_allclose(
                both(x.copy(), *copy.deepcopy(rest))[1] @ direction, slopes[0], rtol=1e-4, atol=1e-5
            )


def verdict(seed):
    """ "same" or "refused". A difference raises."""
    function, calls = load(seed), inputs(seed)
    with warnings.catch_warnings(action="ignore"):
        wanted = [oracle.observe(function, arguments) for arguments in calls]
        try:
            for backend in ("interpreter", "native"):
                compiled = ts.to_static(function, backend=backend)
                for arguments, want in zip(calls, wanted):
                    oracle.assert_same_call(oracle.observe(compiled, arguments), want, f"seed {seed} on {backend}")
                with contextlib.redirect_stdout(io.StringIO()):
                    check_gradient(function, [c for c, want in zip(calls, wanted) if want.error is None], backend, seed)
        except ts.ConversionError as error:
            assert oracle.is_refusal(error)
            return "refused"
    return "same"
