"""Sparse matrices are SciPy's in class, dtype, entries and errors, and have gradients."""

import types

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import linalg

import to_static as ts
from tests.library.comparing import all_of, calls_into_python, in_groups, line_of, slopes
from tests.sampling import some

DENSE = np.array([[4.0, 0, 1, 0], [0, 3, 0, 2], [-1, 0, 5, 0], [0, 0, 2, 6]])
X = np.array([0.5, -1.0, 0.0, 2.0])
ROWS, COLUMNS = np.array([3, 0, 1, 0]), np.array([1, 2, 1, 2])
CLASSES = [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.csr_matrix, sp.csc_array, sp.coo_matrix]


def _rescaled(a, x):
    b = a.copy()
    b.data = b.data * x[0]
    b.data[1] += x[1]
    b *= 2
    b.data /= 3
    return b


def _accumulated(a, x):
    total = a
    while total.sum() < 99:
        total = total + a.T * x[3] if total.diagonal()[0] < 20 else total @ a
    return total.toarray()


EXACT = [
    lambda a, x: (a @ x, x @ a, a.T @ x, a.dot(np.outer(x, x[:3])), np.outer(x[:2], x) @ a, a @ x[:, None]),
    lambda a, x: (a * x[0], x[1] * a, a / x[3], -a, a.T, a.conj(), a.tocsr().astype("f4"), a * 2 @ (x * 1j)),
    lambda a, x: (a.tocsr(), a.tocsc(), a.tocoo(), a.toarray(), a.diagonal(), a.diagonal(-2), a.trace(), a.sum()),
    lambda a, x: (a + a.T * x[0], a - a, a.tocsc() + sp.eye(4), a.multiply(a.T), a.multiply(x), a * x, x * a),
    lambda a, x: (a.shape, a.ndim, a.dtype, a.nnz, a.format, sp.issparse(a), isinstance(a, sp.spmatrix), a.data),
    lambda a, x: (type(a)((x, (ROWS, COLUMNS)), shape=(4, 5)), type(a)((x, (ROWS, COLUMNS))), _rescaled(a, x)),
    lambda a, x: (type(a)(np.outer(x, x[1:])), sp.csc_array(a), sp.coo_matrix(a), abs(a.tocsr()), a.tocsr().power(2)),
    lambda a, x: (sp.csr_array((x, COLUMNS, [0, 1, 1, 4])), sp.csc_matrix((x, ROWS, [0, 1, 3]), shape=(5, 2))),
    lambda a, x: (sp.diags([x[1:], x], [1, 0]).tocsr(), sp.diags_array(x, offsets=-1, format="csc")),
    lambda a, x: (sp.kron(a, a.T * x[0], "csr"), sp.csr_array(DENSE) @ x, sp.eye(4, k=1).dot(x), sp.eye(4) * x[0] @ x),
]
EQUIVALENT = [
    lambda a, x: (a @ a.T, a @ sp.diags(x), sp.diags_array(x) @ a, a * a, sum(a * t for t in (x[0], x[1]))),
    lambda a, x: (sp.diags([x[1:], x, 2.0], [-1, 0, 2], (4, 4)), sp.diags_array(x, offsets=1, format="csc")),
    lambda a, x: (sp.kron(a, np.outer(x, x)).tocsr(), (sp.kron(sp.diags(x), a) + sp.identity(16)) @ np.tile(x, 4)),
    lambda a, x: (linalg.spsolve((a + sp.diags(x)).tocsc(), x), linalg.spsolve(a.tocsr(), np.outer(x, x[:2]))),
    lambda a, x: (_accumulated(a, x), sp.csr_array(a).sum(0), sp.csr_array(a).sum(axis=-1), sp.csr_array(a) - DENSE),
]


def assert_alike(got, want, where, has_same_arrays):
    assert type(got) is type(want), where
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair, where, has_same_arrays)
    elif sp.issparse(want):
        names = [name for name in ("data", "indices", "indptr", "coords") if has_same_arrays and hasattr(want, name)]
        assert_alike(*((x.toarray(), *(getattr(x, name) for name in names)) for x in (got, want)), where, False)
    elif isinstance(want, np.ndarray | np.generic):
        np.testing.assert_allclose(got, want, 1e-6 if want.dtype == "f4" else 1e-13, 1e-14, err_msg=where, strict=True)
    else:
        assert got == want, where


CASES = [(cls, rows) for cls in CLASSES for rows in in_groups(EXACT + EQUIVALENT, 2)]


@pytest.mark.parametrize("case", some(CASES, 17))
def test_operations_are_native(case, backend):
    cls, rows = case
    compiled = ts.to_static(all_of(rows))
    for dense in (DENSE, DENSE + np.eye(4, k=3)):
        for row, got in zip(rows, compiled(cls(dense), X), strict=True):
            assert_alike(got, row(cls(dense), X), line_of(row), row in EXACT)
        assert not calls_into_python(compiled, cls(dense), X)


def _score(result):
    if isinstance(result, tuple | list):
        return sum(_score(part) for part in result)
    if not sp.issparse(result) and not isinstance(result, np.ndarray | np.floating):
        return 0.0
    values = np.ravel(result.toarray() if sp.issparse(result) else result)
    return np.sum(np.sin(np.arange(len(values)) + 1) * (values.real + values.imag)) if values.dtype != "f4" else 0.0


@pytest.mark.parametrize("case", some(CASES[6:] + CASES[:6], 27))
def test_gradients_reach_entries_that_are_zero_too(case):
    cls, rows = case
    a = cls(DENSE)

    def loss(a, x):
        return _score(all_of(rows)(a, x))

    def with_entries(data):
        (other := a.copy()).data[:] = data
        return other

    _, (of_matrix, of_x) = ts.value_and_grad(loss, (0, 1))(a, X)
    assert type(of_matrix) is cls and (with_entries(of_matrix.data) != of_matrix).nnz == 0
    np.testing.assert_allclose(of_matrix.data, slopes(lambda data: loss(with_entries(data), X), a.data), 1e-5, 1e-5)
    np.testing.assert_allclose(of_x, slopes(lambda x: loss(a, x), X), 1e-5, 1e-5)


def test_a_dropped_zero_has_no_finite_slope_through_data():
    slope = ts.value_and_grad(lambda x: np.sum(sp.diags(x).tocsr().data * 3))(X)[1]
    np.testing.assert_array_equal(np.where(np.isfinite(slope), slope, np.nan), np.where(X, 3, np.nan))


def _sets_entries(a, x):
    a[0, 0] = x[0]
    a.setdiag(x, 0)
    return a @ x


def _scales_the_callers(a, x):
    a.data *= x[0]
    a.T.data[0] = 7
    return a, a @ x


LEFT_TO_SCIPY = [
    _sets_entries,
    _scales_the_callers,
    lambda a, x: (a[1:, :2] @ x[:2], a.todense(), a.sum(axis=0), a.max(), a.tolil()),
    lambda a, x: (linalg.splu(a.tocsc()).solve(x), linalg.norm(a), sp.hstack([a, a * x[0]]), str(a)),
    lambda a, x: ((a @ a).indices, sp.kron(a, a * x[0]), sp.diags(x).nnz, np.sum(a), (a > 1) @ x),
    lambda a, x: linalg.expm_multiply(a, x),
]


@pytest.mark.parametrize("row", LEFT_TO_SCIPY)
def test_anything_else_still_works(row):
    ours, theirs = sp.csr_matrix(DENSE), sp.csr_matrix(DENSE)
    got, want = ts.to_static(row, backend="interpreter")(ours, X), row(theirs, X)
    assert_alike((got, ours), (want, theirs), "", False)


@pytest.mark.parametrize(
    "row",
    [
        lambda a, x: a @ x[1:],
        lambda a, x: a + sp.eye(3),
        lambda a, x: sp.diags([x]),
        lambda a, x: sp.coo_array((x, (ROWS - int(x[3]), COLUMNS)), shape=(4, 4)),
        lambda a, x: sp.csr_array((x, (ROWS, COLUMNS * int(x[3]))), shape=(4, 4)),
    ],
)
def test_errors_are_scipys(row):
    with pytest.raises(ValueError) as want:
        row(sp.csr_array(DENSE), X)
    with pytest.raises(ValueError) as got:
        ts.to_static(row, backend="interpreter")(sp.csr_array(DENSE), X)
    assert str(got.value) == str(want.value)


def test_an_attribute_is_read_on_each_call_and_any_size_shares_a_program():
    model = types.SimpleNamespace()
    compiled = ts.to_static(lambda x: (model.matrix @ x, model.matrix))
    for size in (5, 9, 30, 31):
        model.matrix, x = sp.random_array((size + 2, size), density=0.3, format="csr", rng=size), np.arange(size * 1.0)
        product, same = compiled(x)
        assert same is model.matrix and np.array_equal(product, model.matrix @ x)
    assert compiled.cache_info().misses <= 3


def test_a_matrix_that_is_built_inside_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")

    def product(x):
        return (sp.csr_array((x, (ROWS, COLUMNS)), shape=(4, 4)) + sp.diags(x)).tocsc() @ (x + 1)

    ts.jit.save(product, path := str(tmp_path / "product"), [X])
    loaded = ts.jit.load(path)
    np.testing.assert_allclose(loaded(X), product(X))
    np.testing.assert_allclose(
        ts.value_and_grad(lambda x: loaded(x).sum())(X)[1], slopes(lambda x: product(x).sum(), X)
    )


def test_onnx_refuses_a_sparse_product(tmp_path):
    pytest.importorskip("onnx")
    matrix = sp.csr_array(DENSE)
    with pytest.raises(ts.ConversionError, match=r"test_sparse\.py:\d+.*sparse_product"):
        ts.onnx.export(lambda x: matrix @ x, str(tmp_path / "product"), [X])


def test_long_rows_are_sorted():
    a = sp.random_array((20, 300), density=0.4, format="csr", rng=0)
    got, want = ts.to_static(lambda a: a.T @ a + a.T @ a)(a), 2 * (a.T @ a)
    assert got.has_canonical_format and got.nnz == want.nnz and abs(got - want).max() < 1e-12
