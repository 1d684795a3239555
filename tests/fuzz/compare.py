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


def on_each_backend(function, arguments):
    """Yields one static function twice. Tracing is most of the cost, so its program is only compiled again."""
    yield (compiled := ts.to_static(function, backend="interpreter"))
    program = compiled.get_concrete_program(*copy.deepcopy(arguments))
    program.backend, program.enter = "native", program._first_entry
    yield compiled


def check_gradient(function, calls, seed):
    def loss(*arguments):
        # Differences in float32 are too noisy to check against.
        result = function(*arguments)
        return oracle.weighted_sum((result[:4], result[6:]))

    def slope(x, rest, step):
        up, down = (loss(x + sign * step * direction, *copy.deepcopy(rest)) for sign in (1, -1))
        return (up - down) / (2 * step)

    direction = np.random.default_rng(seed).standard_normal(5)
    slopes = [[slope(x, rest, step) for step in (1e-6, 1e-7)] for x, *rest in calls]
    for both in on_each_backend(ts.value_and_grad(loss), calls[0]):
        for arguments, (coarse, fine) in zip(calls, slopes):
            got = both(*copy.deepcopy(arguments))[1] @ direction
            # Finite differences mean nothing across a branch's boundary.
            if np.isclose(coarse, fine, rtol=1e-5, atol=1e-6):
                np.testing.assert_allclose(got, coarse, rtol=1e-4, atol=1e-5)


def verdict(seed):
    """Returns "same" or "refused". A difference raises."""
    function, calls = load(seed), inputs(seed)
    with warnings.catch_warnings(action="ignore"):
        wanted = [oracle.observe(function, arguments) for arguments in calls]
        try:
            for compiled in on_each_backend(function, calls[0]):
                for arguments, want in zip(calls, wanted):
                    oracle.assert_same_call(oracle.observe(compiled, arguments), want, f"seed {seed}")
            if returning := [arguments for arguments, want in zip(calls, wanted) if want.error is None]:
                with contextlib.redirect_stdout(io.StringIO()):
                    check_gradient(function, returning, seed)
        except ts.ConversionError as error:
            assert oracle.is_refusal(error)
            return "refused"
    return "same"
