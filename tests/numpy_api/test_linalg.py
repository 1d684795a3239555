"""`numpy.linalg` and `scipy.linalg`, with no call into Python."""

# ruff: noqa: E501

import numpy as np
import pytest
import scipy.linalg

import to_static as ts
from tests.numpy_api.native import (
    check_gradient,
    check_second_derivative,
    check_transforms,
    check_values,
    define,
    loss_of,
)
from tests.sampling import some

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.linalg.LinAlgWarning")

# Of m (3 by 4), v (4) and s (3 by 3), which may be complex. p is positive definite.
EXPRESSIONS = """
np.linalg.qr(m), np.linalg.qr(m.T), np.linalg.qr(m.T, "r"), np.linalg.qr(np.stack([s, s @ s]))
(q := np.linalg.qr(m.T, "complete"))[1], abs(q[0]), abs(np.linalg.qr(m.T[:, :2], "complete")[0][:, 2:]) ** 2 @ np.ones(2)
np.linalg.lstsq(m.T, v), np.linalg.lstsq(m, s), np.linalg.lstsq(m.T, m.T**2, 0.6)
np.linalg.pinv(m), np.linalg.pinv(m.T, 0.6), np.linalg.pinv(np.stack([s, p])), np.linalg.pinv(s, hermitian=True)
np.linalg.eig(s), np.linalg.eigvals(s - s.T + np.diag(s[0]))
np.linalg.eig(s - s.T + np.diag(s[0])), np.linalg.eig(np.stack([p, s]))[0], np.roots(v)
[abs(x) for x in np.linalg.svd(m)], [abs(x) for x in np.linalg.svd(m.T)], np.linalg.svd(m, compute_uv=False)
(f := np.linalg.svd(m, False))[0] @ f[2], (e := np.linalg.eigh(s))[1] * np.exp(e[0]) @ e[1].conj().T, abs(np.linalg.eigh(s, "U")[1]), np.linalg.eigvalsh(s, "U")
np.linalg.cond(m), np.linalg.cond(s, 1), np.linalg.cond(s, "fro"), np.linalg.matrix_rank(m), np.linalg.matrix_rank(s, 2.5, True), np.linalg.tensorsolve(np.kron(s, s[:2, :2]).reshape(3, 2, 6), m[:, :2])
np.linalg.det(s), np.linalg.slogdet(s[:2, :2]), np.linalg.slogdet(m.T @ m + np.diag(v)), np.linalg.det(np.stack([s, p])), np.linalg.cholesky(p), np.linalg.solve(m.T @ m + np.diag(v), v)
sl.solve(s, m), sl.solve(p, m[:, 0], assume_a="pos"), sl.solve(s, m, assume_a="sym"), sl.solve(s, m, True, assume_a="her"), sl.inv(s), sl.det(s)
sl.norm(v), sl.norm(v * 1e-170) * 1e170, sl.norm(m), sl.norm(m, axis=0), sl.pinv(m), sl.lstsq(m.T, v), sl.lstsq(m, s)
sl.solve_triangular(s, m), sl.solve_triangular(s, m[:, 0], "T", True), sl.solve_triangular(s, m, 2, unit_diagonal=True), sl.solve(s, m, assume_a="lower triangular")
sl.cholesky(p), sl.cholesky(p, True), sl.cho_factor(p), sl.cho_solve(sl.cho_factor(p), m), sl.cho_solve(sl.cho_factor(p, True), s[0])
sl.lu(m), sl.lu(m.T, True), sl.lu(s[::-1], p_indices=True), sl.lu_factor(s[::-1]), [sl.lu_solve(sl.lu_factor(s[[1, 2, 0]]), m, k) for k in range(3)]
sl.solve_banded((1, 1), m, v), sl.solve_banded((2, 0), m, m.T), sl.solve_banded((1, 2), np.vstack([m, v]), v)
sl.solveh_banded(np.stack([v, m[0] + 9]), v), sl.solveh_banded(np.stack([m[0] + 9, v, m[1]]), m.T, lower=True)
sl.expm(s * 0.01), sl.expm(3 * (s - s.conj().T)), sl.expm(np.stack([s, -9 * p])), sl.expm(np.triu(s, 1) * 30) / 900
sl.eigh(s)[0], abs(sl.eigh(s)[1]), abs(sl.eigh(s, p)[1]), sl.eigvalsh(s, lower=False, subset_by_index=(1, 2)), sl.eigvals(s), sl.eig(s)
sl.qr(m.T, mode="economic"), sl.qr(m), sl.qr(m.T, mode="r"), [abs(x) for x in sl.svd(m)], sl.svdvals(m)
""".strip().splitlines()

_rng = np.random.default_rng(1)
M, V, S = _rng.standard_normal((3, 4)), _rng.standard_normal(4), _rng.standard_normal((3, 3)) + 3 * np.eye(3)
SWEEP = pytest.mark.sweep


def function_of(folder, expression, is_complex=False):
    inner = define(folder, "m, v, s", f"(p := s @ s.conj().T, {expression})[1:]")
    return (lambda *given: inner(*[x + 1j * np.cos(5 * x) for x in given])) if is_complex else inner


@pytest.mark.parametrize("way", ["real", *(pytest.param(x, marks=SWEEP) for x in ("complex", "dynamic", "single"))])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 2), ids=lambda text: text[:24])
def test_values(expression, way, backend, tmp_path):
    arguments = [x.astype(np.float32) if way == "single" else x for x in (M, V, S)]
    function = function_of(
        tmp_path, expression.replace("170", "25") if way == "single" else expression, way == "complex"
    )
    # SciPy gives some results of single precision as doubles.
    tolerance = 1e-5 * (way == "single")
    assert (
        check_values(function, *arguments, dynamic=way == "dynamic", backend=backend, tolerance=tolerance).error is None
    )


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 3), ids=lambda text: text[:24])
def test_gradients(expression, is_complex, tmp_path):
    check_gradient(function_of(tmp_path, expression, is_complex), M, V, S, backend="interpreter")


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 20), ids=lambda text: text[:24])
def test_native_gradients(expression, tmp_path):
    check_gradient(function_of(tmp_path, expression), M, V, S)


@pytest.mark.sweep
@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:24])
def test_gradients_with_dynamic_sizes(expression, tmp_path):
    check_gradient(function_of(tmp_path, expression), M, V, S, dynamic=True)


@pytest.mark.parametrize("expression", some(EXPRESSIONS, 20), ids=lambda text: text[:24])
def test_second_derivatives(expression, tmp_path):
    check_second_derivative(function_of(tmp_path, expression), M, V, S)


@pytest.mark.parametrize("way", ["real", *(pytest.param(x, marks=SWEEP) for x in ("complex", "native", "dynamic"))])
@pytest.mark.parametrize("expression", some(EXPRESSIONS, 4), ids=lambda text: text[:24])
def test_forward_mode_and_vmap(expression, way, tmp_path):
    # In forward mode, a column that LAPACK is free to choose has no tangent.
    expression = expression.replace("m.T[:, :2], ", "m.T, ").replace("[:, 2:]) ** 2 @ np.ones(2)", "[:, 3:])")
    if way == "complex":
        expression = (
            expression.replace('"complete"', '"reduced"')
            .replace("svd(m)", "svd(s)")
            .replace("svd(m.T)", "svd(m.T, False)")
        )
    function, backend = (
        function_of(tmp_path, expression, way == "complex"),
        "native" if way == "native" else "interpreter",
    )
    check_transforms(function, M, V, S, backend=backend, dynamic=way == "dynamic")


@pytest.mark.parametrize("size", some([20, 1, 2, 5, 70], 5))
def test_sizes_on_both_sides_of_the_inline_limit_and_the_signs_of_vectors(size, tmp_path):
    expression = """(
        np.linalg.solve(a, a[0]), np.linalg.slogdet(a), np.linalg.cholesky(p := a @ a.T), sl.cho_solve((p, False), a),
        sl.solve_triangular(a.T, a[0]), sl.eigh(a), sl.eigh(a, p), np.linalg.eigh(a, "U"), sl.svd(a[:, :1]), sl.expm(a / 9))"""
    a = np.random.default_rng(size).standard_normal((size, size)) + size * np.eye(size)
    assert check_values(define(tmp_path, "a", expression), a).error is None


FAILING = (
    """
np.linalg.solve(a, a), np.linalg.cholesky(a), np.linalg.eig(a), np.linalg.pinv(a), np.linalg.cond(a, 1), np.linalg.slogdet(a), np.linalg.qr(a)
sl.solve(a, a), sl.inv(a), sl.det(a), sl.cholesky(a), sl.solve_triangular(a, a[0]), sl.solve_banded((1, 1), a, a), sl.solveh_banded(a[:2], a[0]), sl.lu(a)
""".strip()
    .replace("\n", ", ")
    .replace("), np", ")|np")
    .replace("), sl", ")|sl")
    .split("|")
)


@pytest.mark.parametrize("expression", some(FAILING, 4))
def test_bad_matrices_raise_what_the_library_does(expression, tmp_path):
    function = define(tmp_path, "a", expression)
    for a in np.zeros((3, 3)), -np.ones((3, 3)), np.ones((3, 4)), np.full((3, 3), np.nan):
        check_values(function, a)


@pytest.mark.sweep
@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 0)])
def test_empty_matrices(shape, tmp_path):
    expression = "np.linalg.qr(a), np.linalg.svd(a), np.linalg.lstsq(a, a), np.linalg.pinv(a), np.linalg.eig(a @ a.T), np.linalg.det(a.T @ a)"
    assert check_values(define(tmp_path, "a", expression), np.ones(shape), dynamic=True).error is None


def test_a_handler_sees_a_failure(backend):
    def attempt(a):
        try:
            return scipy.linalg.solve_banded((1, 1), a, a[0]) + np.linalg.lstsq(a, a[0])[0]
        except np.linalg.LinAlgError:
            return -a[0]

    compiled = ts.to_static(attempt)
    for a in S, np.zeros((3, 3)):
        np.testing.assert_allclose(compiled(a), attempt(a))


def test_the_pseudo_inverse_has_a_gradient_at_equal_and_at_zero_singular_values():
    check_gradient(lambda a, b: np.linalg.pinv(np.outer(a, b), 1e-9), V, S[0], backend="interpreter")
    check_gradient(lambda a: np.linalg.pinv(a), np.eye(3, 4), backend="interpreter")


@pytest.mark.parametrize(
    "function, a",
    [
        (lambda a: np.linalg.eigvals(a) ** 2, np.array([[1.0, 1], [0, 1]])),
        (lambda a: np.linalg.svd(a)[0][:, 3], M.T[:, :2]),
        (lambda a: np.linalg.eigh(a + 1j * a.T)[1], S),
    ],
    ids=["defective", "a basis of the null space", "a phase"],
)
def test_no_finite_gradient_where_the_formula_has_none(function, a):
    loss, packed = loss_of(function, [a])
    assert np.isnan(ts.to_static(ts.value_and_grad(loss), backend="interpreter")(packed)[1]).any()


def test_a_setting_that_depends_on_data_is_left_to_the_library():
    def fit(x):
        return np.polyfit(x, x**3, np.argmax(x) % 3).sum() + np.linalg.cond(
            np.outer(x, x) + np.eye(4), np.argmax(x) % 2 + 1
        )

    np.testing.assert_allclose(ts.to_static(fit)(V), fit(V))


def test_a_deficient_matrix_warns_as_in_the_library():
    with pytest.warns(np.exceptions.RankWarning):
        ts.value_and_grad(lambda x: np.polyfit(x, x, 2).sum())(np.ones(4))
    with pytest.warns(scipy.linalg.LinAlgWarning, match="Singular"):
        ts.to_static(lambda a: scipy.linalg.lu_factor(a))(np.ones((2, 2)))
