"""Generated kernels give what NumPy gives: on the op table, the NumPy table, the cases and the workloads."""

import functools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import to_static as ts
from benchmarks import workloads
from tests.dy2static import oracle
from tests.dy2static import test_cases as cases
from tests.fuzz import compare, large
from tests.nn import test_training as training
from tests.numpy_api import test_functions as functions
from tests.sampling import some
from tests.tensor import test_ops as checker
from to_static.ir.devices import moved

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("row", some(checker.EXACT, 29), ids=str)
def test_cuda_op_checker(row, gpu_tensors):
    checker.test_compiled(row, "native", False, "float32")


@pytest.mark.parametrize("row", some(checker.EXACT, 37), ids=str)
def test_cuda_op_checker_with_dynamic_shapes(row, gpu_tensors):
    checker.test_compiled(row, "native", True, "float64")


@pytest.mark.parametrize("row", some(checker.EXACT, 71), ids=str)
def test_cuda_op_checker_eagerly(row, gpu_tensors):
    checker.test_eager(row, "float64")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("row", some([row for row in checker.EXACT if row.half_precision], 37), ids=str)
def test_cuda_op_checker_in_half_precision(row, dtype, gpu_tensors):
    checker.test_compiled_in_half_precision(row, dtype)


@pytest.mark.parametrize("row", some([row for row in checker.ROWS if row.random], 13), ids=str)
def test_cuda_random_draws(row, gpu_tensors):
    checker.test_random(row, "native")


@pytest.mark.parametrize("case", some([case for case in cases.CASES if not case.refused], 50), ids=str)
def test_cuda_conformance(case, gpu_programs):
    cases.test_results_writes_prints_and_errors(case, "native")
    if case.grad:
        cases.test_gradient(case, "native")


@pytest.mark.parametrize("case", some([case for case in cases.SCENARIOS if not case.refused], 20), ids=str)
def test_cuda_scenarios(case, gpu_programs):
    cases.test_scenario(case)


@pytest.mark.parametrize("expression", some(functions.EXPRESSIONS, 20), ids=lambda text: text[:30])
def test_cuda_numpy_functions(expression, gpu_programs, tmp_path):
    functions.test_values(expression, len(expression) % 2, "native", tmp_path)


@pytest.mark.parametrize("dtype", some("int8 bool uint16 int64 float32 uint64 float16 float64 complex128".split(), 4))
def test_cuda_ufuncs_on_special_values(dtype, gpu_programs):
    functions.test_ufuncs_on_special_values(dtype)


@pytest.mark.parametrize("seed", some(range(40), 40))
def test_cuda_random_programs(seed, gpu_programs):
    module = compare.load(large.source(seed))
    function = module["f"]
    compiled = ts.to_static(function)
    for arguments in module["calls"]():
        oracle.assert_same_call(oracle.observe(compiled, arguments), oracle.observe(function, arguments), "call")


@pytest.mark.parametrize(
    "mode",
    [
        "native_step",
        pytest.param("eager", marks=pytest.mark.sweep),
        pytest.param("native_model", marks=pytest.mark.sweep),
    ],
)
@pytest.mark.parametrize("case", some(["conv2d", *(case for case in training.CASES if case != "conv2d")], 12))
def test_cuda_training(case, mode, gpu_tensors):
    training.test_losses_are_those_recorded_from_paddle(case, mode)


# The emulator runs one thread at a time, so the arrays are cut to these shapes.
SMALLER = {
    "sinkhorn": [(9, 9)],
    "gauss_seidel": [(5, 5)],
    "time_warp": [(6,), (7,)],
    "gru": [(2, 32, 96), (12, 4, 32)],
    "norm_gelu_softmax": [(9, 1024)] * 2,
    "mlp": [(3, 512, 512), (20, 512), (20, 512)],
    "attention_block": [(6, 256, 256), (1, 128, 256), (1, 128, 256)],
}


SLOW = "sinkhorn", "adaptive_ode", "time_warp", "gauss_seidel", "attention_block"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.sweep] * (name in SLOW))
        for name in workloads.CONTROL_FLOW + workloads.DENSE
    ],
)
def test_cuda_workloads_match_the_interpreter(name, cupy):
    arguments, function = workloads.arguments(name), getattr(workloads, name)
    arguments = [x[tuple(map(slice, shape))].copy() for x, shape in zip(arguments, SMALLER.get(name, [()] * 9))]
    for transform in (lambda f: f, ts.value_and_grad):
        want = checker.listed(transform(ts.to_static(function, backend="interpreter"))(*arguments))
        got = checker.listed(transform(ts.to_static(function))(*map(cupy.asarray, arguments)))
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_allclose(moved(ours, None), theirs, atol=1e-4 * np.abs(theirs).max())


def normalized(axes, x):
    centred = x - x.max(axes, keepdims=True)
    total = (centred * centred).sum(axes, keepdims=True)
    return centred * total + x.min(), total.sum()


@settings(
    max_examples=6,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from([(3, 5000), (70, 600), (2, 3, 33), (1031, 3), (17003,), (4, 1, 300), (66, 64), (5, 130, 7)]),
    st.sets(st.integers(0, 2), min_size=1),
    st.booleans(),
)
def test_cuda_reductions_with_every_kind_of_team(cupy, shape, axes, dynamic):
    x, function = (
        np.random.default_rng(0).integers(-9, 9, shape),
        functools.partial(normalized, tuple({k % len(shape) for k in axes})),
    )
    compiled = ts.to_static(function, [ts.static.InputSpec([None] * x.ndim, x.dtype)] if dynamic else None)
    for got, want in zip(compiled(cupy.asarray(x)), function(x)):
        np.testing.assert_array_equal(got.get(), want)
