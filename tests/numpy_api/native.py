"""Expressions that must run with no call into Python, and agree with NumPy and SciPy and with finite differences."""

import importlib.util
import re

import numpy as np

import to_static as ts
from tests.dy2static import oracle
from tests.transforms import checks

_IMPORTS = "import cmath, numpy as np, scipy.fft, scipy.linalg as sl, scipy.ndimage, scipy.signal, scipy.special as sp"


# NumPy 2.0 has other loops for these, which native code does not call, and another shape for an inverse.
LEFT_TO_NUMPY = "svd full_svd qr full_qr lstsq unique".split() * np.__version__.startswith("2.0.")


def define(folder, parameters, expression):
    (path := folder / f"generated_{len(list(folder.iterdir()))}.py").write_text(
        f"{_IMPORTS}\ndef f({parameters}): return {expression}\n"
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.f


def assert_native(compiled, *arguments):
    calls = re.search(r"Host calls: \d+\n((?:  .*\n)*)", compiled.explain(*arguments))[1].splitlines()
    assert [call for call in calls if call.split()[0] not in LEFT_TO_NUMPY] == []


def check_values(function, *arguments, dynamic=False, backend="native", tolerance=0.0):
    specs = [ts.static.InputSpec([None] * x.ndim, x.dtype) for x in arguments]
    compiled = ts.to_static(function, specs if dynamic else None, backend=backend)
    got, want = oracle.observe(compiled, arguments), oracle.observe(function, arguments)
    oracle.assert_same_call(got, want, "call", tolerance)
    if backend == "native" and want.error is None:
        assert_native(compiled, *arguments)
    return want


def loss_of(function, arguments, dynamic=False):
    """A real function of one vector that holds every float argument, and that vector."""
    ends = np.cumsum([x.size for x in arguments]).tolist()
    pieces = tuple((end - x.size, end, x.shape) for end, x in zip(ends, arguments))

    def loss(packed):
        given, total = [packed[start:end].reshape(shape) for start, end, shape in pieces], 0.0
        if dynamic:
            zero = int(packed[0] > 1e9)
            given = [x[(slice(zero, None),) * x.ndim] for x in given]
        for leaf in oracle.leaves(function(*given)):
            if (flat := np.ravel(leaf)).dtype.kind in "fc":
                mixed = flat.real + 0.7 * flat.imag
                total = total * 0.9 + (np.cos(np.arange(len(flat))) * np.arcsinh(mixed + 0.3)).sum()
        return total

    return loss, np.concatenate([x.ravel() for x in arguments])


def _assert_close(got, want):
    np.testing.assert_allclose(got, want, atol=2e-6 * (1 + np.abs(want).max()), equal_nan=False)


def check_gradient(function, *arguments, backend="native", dynamic=False):
    loss, packed = loss_of(function, arguments, dynamic)
    compiled = ts.to_static(ts.value_and_grad(loss), backend=backend)
    _assert_close(compiled(packed)[1], oracle.central_differences(loss, (packed,)))
    if backend == "native":
        assert_native(compiled, packed)


def check_second_derivative(function, *arguments):
    """Along one direction, against differences of the gradient."""
    loss, packed = loss_of(function, arguments)
    direction, first = np.cos(np.arange(packed.size)), ts.to_static(ts.value_and_grad(loss), backend="interpreter")
    second = ts.to_static(ts.value_and_grad(lambda x: ts.value_and_grad(loss)(x)[1] @ direction), backend="interpreter")
    _assert_close(second(packed)[1], (first(packed + 1e-6 * direction)[1] - first(packed - 1e-6 * direction)[1]) / 2e-6)


def check_transforms(function, *arguments, backend="interpreter", dynamic=False):
    checks.assert_transforms(*loss_of(function, arguments, dynamic), backend)
