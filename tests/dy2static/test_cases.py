"""Every function in `cases/` does what Python does, on both backends.

Values come from CPython and NumPy, and gradients from central differences.
"""

import contextlib
import copy
import dataclasses
import itertools

import numpy as np
import pytest

import to_static as ts
from tests.dy2static import oracle, registry
from tests.sampling import in_turns, some

CASES, SCENARIOS = registry.load()
SLOW_SUBJECTS = "tables.", "queues.", "nests.", "recursion.", "generators."

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@contextlib.contextmanager
def refusal(case):
    with pytest.raises(ts.ConversionError) as caught:
        yield
    assert case.refused in caught.value.cause
    assert caught.value.location.file == case.function.__code__.co_filename


def signature(value):
    """All that may cause a new trace: everything but the values inside arrays."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.dtype.str, value.strides
    if isinstance(value, dict):
        return tuple((key, signature(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(signature(item) for item in value)
    return repr(value)


def on_both_backends(cases):
    """A quick run takes each case that is slow to compile on one of them, and half of the rest on both."""
    slow = [case for case in cases if str(case).startswith(SLOW_SUBJECTS)]
    quick = [case for case in cases if not str(case).startswith(SLOW_SUBJECTS)]
    natively = [pytest.param(*row.values, "native", marks=row.marks) for row in some(quick, 2)]
    return [*itertools.product(quick, ["interpreter"]), *natively, *in_turns(slow, ["native"], ["interpreter"])]


@pytest.mark.parametrize(
    "case, backend", on_both_backends([case for case in CASES if not case.refused]), indirect=["backend"], ids=str
)
def test_results_writes_prints_and_errors(case, backend):
    compiled = ts.to_static(case.function)
    calls = []
    # The second round runs from the cache.
    for number, arguments in enumerate(case.calls * 2):
        want, got = oracle.observe(case.function, arguments), oracle.observe(compiled, arguments)
        oracle.assert_same_call(got, want, f"call {number}")
        calls.append((got, want))
    for number, (got, want) in enumerate(calls):
        oracle.assert_same(got.result, want.result, f"call {number}, after later calls")

    raised = sum(want.error is not None for _, want in calls)
    if raised < len(calls):
        signatures = {signature(arguments) for arguments in case.calls}
        assert 1 <= compiled.cache_info().misses <= len(signatures) + raised


@pytest.mark.parametrize(
    "case, backend",
    in_turns([case for case in CASES if case.grad], ["native"], ["interpreter"], every=2),
    indirect=["backend"],
    ids=str,
)
def test_gradient(case, backend):
    compiled = ts.to_static(case.function)
    value_and_gradient = ts.value_and_grad(lambda *values: oracle.weighted_sum(compiled(*values)))
    for arguments in case.calls:
        want = oracle.central_differences(lambda *x: oracle.weighted_sum(case.function(*x)), arguments)
        got = np.asarray(value_and_gradient(*copy.deepcopy(arguments))[1])
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 * (1 + np.abs(want).max(initial=0)))


@pytest.mark.parametrize("case", some([case for case in CASES if case.grad], 32), ids=str)
def test_forward_mode_and_vmap(case):
    def loss(*values):
        return oracle.weighted_sum(case.function(*values))

    x, *others = arguments = case.calls[0]
    static = ts.to_static(loss)
    want = oracle.central_differences(loss, arguments)
    got = ts.jacobian(static, mode="forward")(*copy.deepcopy(arguments))
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 * (1 + np.abs(want).max(initial=0)))
    rows, static = np.stack([x, x * 0.75, x]), ts.to_static(lambda *values: np.sum(loss(*values)))
    got = oracle.observe(ts.vmap(static, (0, *[None] * len(others))), [rows, *others])
    want = oracle.observe(lambda rows, *others: np.stack([loss(row, *others) for row in rows]), [rows, *others])
    oracle.assert_same_call(got, want, "vmap")


@pytest.mark.parametrize("case", [case for case in CASES if case.refused], ids=str)
def test_refused_case(case):
    compiled = ts.to_static(case.function)
    for arguments in case.calls:
        with refusal(case):
            compiled(*copy.deepcopy(arguments))


@pytest.mark.parametrize("case", [case for case in SCENARIOS if not case.refused], ids=str)
def test_scenario(case):
    want = case.function(lambda function: function)
    oracle.assert_same(case.function(ts.to_static), want, "observations")


@pytest.mark.parametrize("case", [case for case in SCENARIOS if case.refused], ids=str)
def test_refused_scenario(case):
    with refusal(case):
        case.function(ts.to_static)
