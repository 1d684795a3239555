"""Long sums and small factorizations lose no more digits than NumPy's."""

import math

import numpy as np
import pytest

import to_static as ts
from to_static.executor.cpu.runtime import jit


def sums(x):
    return x.sum(), x.sum(1)[0], x.T.copy().sum(0)[0], x.reshape(3, -1, 5)[:, :, :4].sum((1, 2))[0], x[0] @ x[1] ** 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_long_sums_along_any_axis(dtype, dynamic, backend):
    x = np.full((3, 300_005), 200.3, dtype)
    specs = [ts.static.InputSpec([3, None], dtype)] if dynamic else None
    compiled, counts = ts.to_static(sums, input_spec=specs), [900_015, 300_005, 300_005, 240_004, 300_005]
    np.testing.assert_allclose(compiled(x), np.multiply(counts, float(x[0, 0])), rtol=16 * np.finfo(dtype).eps)
    x[0, 6] = math.inf
    assert compiled(x) == (math.inf,) * 5


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (2, 2), (3, 40), (9, 1), (9, 9)])
def test_products_of_many_terms(rows, columns):
    a, b = np.full((rows, 60_000), 200.3, "float32"), np.ones((60_000, columns), "float32")
    got = ts.to_static(lambda a, b: a @ b, backend="native")(a, b)
    np.testing.assert_allclose(got, 60_000 * float(a[0, 0]), rtol=1e-5)


def test_blas_in_pieces():
    rng, specs = np.random.default_rng(0), [ts.static.InputSpec([None, None], "float64")] * 2
    compiled = ts.to_static(lambda a, b: (a @ b, b.T @ a.T), input_spec=specs, backend="native")
    for rows, terms, columns in [(2100, 800, 3), (3, 1600, 2100), (2, 0, 3)]:
        a, b = rng.integers(-5, 5, (rows, terms)) * 1.0, rng.integers(-5, 5, (terms, columns)) * 1.0
        for got, want in zip(compiled(a, b), (a @ b, b.T @ a.T)):
            np.testing.assert_array_equal(got, want)


def test_float32_factorizations_are_computed_in_double():
    def factor(a):
        return np.linalg.solve(a, a[0] ** 2), np.linalg.inv(a), np.linalg.cholesky(a)

    hilbert = (1 / (1 + np.add.outer(np.arange(4), np.arange(4)))).astype("float32")
    for got, want in zip(ts.to_static(factor, backend="native")(hilbert), factor(hilbert)):
        np.testing.assert_allclose(got, want, rtol=3e-7, strict=True)


def test_vector_stores_out_of_order_are_optimised_soundly(monkeypatch):
    monkeypatch.setenv("TO_STATIC_MASK_FEATURES", "avx512,avx10,amx")
    a, b = np.array([[1.0, 2], [4, 3]]), np.arange(8.0).reshape(2, 4)
    got = ts.to_static(lambda a, b: np.linalg.solve(a, b), backend="native")(a, b)
    np.testing.assert_allclose(got, np.linalg.solve(a, b))
    assert not jit.counts["unoptimised"]
