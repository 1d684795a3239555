"""ONNX Runtime gives what plain Python gives."""

import numpy as np
import pytest

import to_static as ts
from tests.onnx.runtime import FAILURES, exported
from tests.storage.programs import MODELS, assert_close, built
from tests.tensor import test_ops as checker
from to_static.static import InputSpec

# ONNX has no operator for the primitives of these.
NOT_EXPORTED = """
    real imag erfinv lgamma digamma cumprod solve inv inverse slogdet cholesky eigh eigvalsh svd as_complex as_real
    cholesky_inverse cholesky_solve complex cond cummax cummin eig eigvals frexp gammainc gammaincc gammaln gcd i0 i0e
    i1 i1e istft lcm lstsq lu lu_solve lu_unpack matrix_exp matrix_power matrix_rank mode multi_label_margin_loss
    multigammaln nextafter pinv polar polygamma qr stft svdvals triangular_solve vander view_as_complex view_as_real
""".split()


@pytest.mark.parametrize("make", MODELS)
def test_models_at_three_sizes(make, tmp_path):
    model, specs, calls, expected = built(make)
    names, run = exported(model, specs, tmp_path)
    assert names[0] == specs[0].name or specs[0].name is None
    for call, want in zip(calls, expected, strict=True):
        assert_close(run(*call), want)
    assert make.__name__ != "greedy" or len({len(tokens) for tokens in expected}) > 1


@pytest.mark.parametrize("row", checker.EXACT, ids=str)
def test_op_table(row, tmp_path):
    inputs = [ts.to_tensor(x, "float32" if checker.is_real(x) else None) for x in row.inputs]
    specs, function = [InputSpec([None] * x.ndim, x.dtype) for x in inputs], ts.to_static(lambda *x: row.call(ts, *x))
    function.get_concrete_program(*inputs)
    if row.name in NOT_EXPORTED or not row.is_exported:
        with pytest.raises(ts.ConversionError, match=r"\.py:\d+: `[\w.]+( \w+)?`.* cannot be exported"):
            exported(function, specs, tmp_path)
    else:
        assert_close(exported(function, specs, tmp_path)[1](*inputs), row.call(ts, *inputs))


def signs(a, b):
    return a // b, a % b, a[::-1][: len(a) - 3], np.arctan2(a.astype("f"), b.astype("f")), np.where(a > 0, a > b, b > 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_numpys_rules_for_signs_and_zeros(dtype, tmp_path):
    run = exported(signs, [InputSpec([None], dtype)] * 2, tmp_path)[1]
    a, b = np.array([[7, -7, 7, -7, 3, 0, 0], [2, 2, -2, -2, 0, -1, 0]], dtype)
    for count in (7, 3):
        assert_close(run(a[:count], b[:count]), signs(a[:count], b[:count]))


def test_a_gradient_through_a_loop(tmp_path):
    def loss(x):
        while np.sum(x) < 20:
            x = x * x + 1
        return np.sum(x)

    assert_close(
        exported(ts.value_and_grad(loss), [np.ones(2)], tmp_path)[1](np.array([1.0, 0])), [31.0, np.array([80.0, 0])]
    )


def test_a_raise_stops_the_run(tmp_path):
    def root(x):
        if np.min(x) < 0:
            raise ValueError("negative")
        return np.sqrt(x)

    run = exported(root, [InputSpec([None])], tmp_path)[1]
    assert run(np.float32([4]))[0] == 2
    with pytest.raises(FAILURES, match=r"test_models.py:\d+: ValueError: negative"):
        run(np.float32([-4]))


def test_a_draw_from_numpys_generator_is_refused(tmp_path):
    with pytest.raises(ts.ConversionError, match=r"test_models.py:\d+: this draws from a generator"):
        exported(lambda x: x + np.random.randn(), [np.ones(2)], tmp_path)


EDGES = {
    "logarithms": (lambda x: (np.floor(np.log10(x)), np.ceil(np.log2(x))), [10.0, 1e3, 1e6, 2**15, 2**29, 3]),
    "integers": (lambda x: (np.sum(x), x.prod(), x[:0].sum()), [2**53 + 1, 2, 3]),
    "order": (lambda x: (np.argsort(x), x.argmax(), x.argmin(), x[2:].argmin()), [np.inf, np.nan, np.inf, -np.inf]),
    "shifts": (lambda x: (np.right_shift(-x, x), x >> x, 3 << x, (x << 60) >> 62), [1, 5, 63, 64, 70]),
}


@pytest.mark.parametrize("edge", EDGES)
def test_results_that_must_be_exact(edge, tmp_path):
    function, x = EDGES[edge][0], np.array(EDGES[edge][1])
    for got, want in zip(exported(function, [x], tmp_path)[1](x), function(x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_guess_between_arrays_and_tensors_is_reported(tmp_path, recwarn):
    exported(lambda x: 2 * x if x.sum() > 0 else -x, [InputSpec([None])], tmp_path)
    assert not recwarn
    with pytest.warns(UserWarning, match="exported for Tensors"):
        exported(lambda x: x / x.std(), [InputSpec([None])], tmp_path)
