"""Where the plain translation would differ from Python in ONNX Runtime, or not fit in a file."""

import numpy as np
import pytest

import to_static as ts
from tests.onnx.runtime import FAILURES, exported, of_any_size
from tests.sampling import some
from to_static.onnx import files

rng = np.random.default_rng(0)


def test_threads_lose_no_update_at_equal_indices(tmp_path):
    def count(index):
        np.add.at(totals := np.zeros((2, 4)), index, 1)
        return totals

    index = rng.integers(0, 2, 200_000)
    np.testing.assert_array_equal(exported(count, [index], tmp_path, threads=4)[1](index)[0], count(index))


def test_a_long_float32_sum_keeps_its_digits(tmp_path):
    x = np.full(1_000_000, 0.1, np.float32)
    np.testing.assert_allclose(exported(lambda x: x.sum(), [of_any_size(x)], tmp_path)[1](x)[0], x.sum(), 1e-6)


def test_the_optimiser_rounds_no_float64_constant(tmp_path):
    def scaled(a):
        a = np.sqrt(a)
        return -((a * 0.1) @ a), -(a.T @ a / 3), -(a @ a.T * 0.7), -(a * (1 + 1e-10)), -(a * 1e-60 + 1e-60)

    a = rng.uniform(1, 2, (3, 3))
    for got, want in zip(exported(scaled, [a], tmp_path)[1](a), scaled(a), strict=True):
        np.testing.assert_allclose(got, want, 1e-15)


@pytest.mark.parametrize("dtype", some(["float64", "float32"], 2))
def test_determinants(dtype, tmp_path):
    regular = [rng.standard_normal(shape) for shape in [(4, 5, 5), (1, 1, 1), (2, 0, 0), (0, 2, 2)]]
    special = np.array([np.eye(3)[::-1], np.ones((3, 3)), np.zeros((3, 3)), np.diag([1e30, 1e30, 1e-30])])
    run = exported(lambda a: np.linalg.det(a), [of_any_size(special.astype(dtype))], tmp_path)[1]
    for a in (x.astype(dtype) for x in [*regular, special]):
        np.testing.assert_allclose(run(a)[0], np.linalg.det(a), 1e-13 if dtype == "float64" else 2e-7, strict=True)


@pytest.mark.parametrize("dtype", some(["float64", "float32", "float16", "bfloat16"], 4))
def test_convolutions(dtype, tmp_path):
    def convolve(x, w):
        return ts.nn.functional.conv2d(x, w, stride=(2, 1), padding=1, dilation=(1, 2))

    w = ts.to_tensor(rng.integers(-2, 3, (4, 3, 2, 3)), dtype)
    run = exported(convolve, [ts.static.InputSpec([None, 3, None, None], dtype), w], tmp_path)[1]
    for shape in [(2, 3, 7, 6), (1, 3, 1, 3), (0, 3, 4, 4)]:
        x = rng.integers(-2, 3, shape)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0)] * 2 + [(1, 1)] * 2), (2, 5), (2, 3))
        want = np.einsum("ncyxij,ocij->noyx", windows[:, :, ::2, :, :, ::2], w.numpy().astype(int))
        np.testing.assert_array_equal(run(x.astype(w.dtype), w.numpy())[0], want.astype(w.dtype), strict=True)


def test_an_unused_nan_does_not_spoil_a_products_gradient(tmp_path):
    def loss(w, x):
        return np.sum((x @ w)[:1])

    w, x = np.ones((2, 2)), np.array([[1, 2], [np.nan, np.inf]])
    np.testing.assert_array_equal(exported(ts.value_and_grad(loss), [w, x], tmp_path)[1](w, x)[1], [[1, 1], [2, 2]])


def test_a_python_integer_overflows_just_where_int64_ends(tmp_path):
    run = exported(lambda x: (int(x[0]) + int(x[1]), int(x[2]) * int(x[3])), [np.zeros(4, int)], tmp_path)[1]
    assert run([2**63 - 2, 1, -(2**62), 2]) == [2**63 - 1, -(2**63)]
    for x in ([2**63 - 1, 1, 0, 0], [-(2**63), -1, 0, 0], [0, 0, 2**62, 2]):
        with pytest.raises(FAILURES, match=r"test_pitfalls.py:\d+"):
            run(x)


def test_a_check_comes_before_the_loop_that_it_guards(tmp_path):
    def count_down(x):
        n = x[0]
        if n < 0:
            raise ValueError("negative")
        while n != 0:
            n = n - 1
            assert n > -5, "the loop ran"
        return n

    with pytest.raises(FAILURES, match="ValueError: negative"):
        exported(count_down, [np.array([1])], tmp_path)[1](np.array([-1]))


def test_a_number_that_the_trace_knows_is_an_output(tmp_path):
    def described(x):
        return len(x), {"label": "text", "is_flat": x.ndim == 1}, x.sum()

    for spec in (x := np.ones(3), of_any_size(x)):
        assert exported(described, [spec], tmp_path)[1](x) == [3, True, 3]


def test_weights_that_do_not_fit_go_in_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_MODEL", 20_000)
    a, b, x = rng.standard_normal((70, 50)).T, rng.standard_normal((70, 30)), rng.standard_normal(50)
    np.testing.assert_allclose(exported(lambda x: x @ a @ b, [x], tmp_path)[1](x)[0], x @ a @ b, 1e-10)
    assert (tmp_path / "model.onnx").stat().st_size < 20_000 < (tmp_path / "model.onnx.data").stat().st_size


@pytest.mark.sweep
def test_a_weight_of_more_than_two_gibibytes(tmp_path):
    table, index = np.zeros((2**18 + 8, 1024)), np.array([0, 2**18 + 7])
    table[-1] = 7
    np.testing.assert_array_equal(exported(lambda index: table[index], [index], tmp_path)[1](index)[0], table[index])
    (tmp_path / "model.onnx.data").unlink()
