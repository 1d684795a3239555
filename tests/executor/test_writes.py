"""Arrays that are written where they lie, and the rewrites of whole idioms."""

import copy
import re

import numpy as np
import pytest

import to_static as ts
from tests import sharing
from tests.sampling import in_turns
from to_static.executor.cpu import executable

RNG = np.random.default_rng(0)


def as_compiled(function, *arguments):
    """The program that native code is made of, as text."""
    found, rewritten = [], executable._rewritten

    def note(program):
        found.append(str(result := rewritten(program)))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executable, "_rewritten", note)
        ts.to_static(function).explain(*arguments)
    return found[-1]


def assert_as_python(function, *arguments, rtol=1e-12, is_dynamic=False):
    specs = [ts.static.InputSpec([None] * x.ndim, x.dtype) for x in arguments] if is_dynamic else None
    plain, given = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        wanted = function(*plain)
    for got, want in zip([ts.to_static(function, specs)(*given), *given], [wanted, *plain]):
        np.testing.assert_allclose(*([np.nan if x is None else x for x in (got, want)]), rtol=rtol, atol=rtol)


def assert_slope(loss, x, step=1e-6, rtol=1e-5):
    direction = np.random.default_rng(1).normal(size=x.shape) * step
    wanted = (loss(x + direction) - loss(x - direction)) / 2
    np.testing.assert_allclose(np.vdot(ts.value_and_grad(loss)(x)[1], direction), wanted, rtol=rtol)


def one_element(y, i):
    y[i[0], 3] = 1.0


def added_to_a_slice(y, i):
    y[i[0], 2:5] += y[0, 0]


def at_indices(y, i):
    y[i, i] = 2.0


def added_at(y, i):
    np.add.at(y, i, 1.0)


def through_a_flat_view(y, i):
    y.reshape(-1)[i[0]] *= 3


def around_a_print(y, i):
    for k in range(20):
        y[k, i[0]] += y[k + 1, 0]
        print(end="")


@pytest.mark.parametrize(
    "function", [one_element, added_to_a_slice, at_indices, added_at, through_a_flat_view, around_a_print]
)
def test_a_small_write_does_not_copy_the_argument(function):
    y, i = RNG.random((30, 30)), np.array([4, 7, 4])
    assert not re.search(r"= (update|scatter)\(|store\(.*spec='::'\)", as_compiled(function, y, i))
    assert_as_python(function, y, i)


def overlapping_shifts(a, b):
    a[1:] += a[:-1]
    a[:-2, ::2] = a[2:, ::2] * a[1:-1, 1::2]
    a[:, ::-1] = a + b
    a[:] = a.T - 0.5 * a


def its_own_row_and_column(a, b):
    for k in range(len(a)):
        a[:] = np.minimum(a, a[:, k, None] + a[k])
        b -= b[k] * 0.01


def old_values_stay_old(a, b):
    before, part = a.copy(), a[2:5] * 2
    for k in range(12):
        last = b.copy()
        b[1:-1] = 0.5 * (last[2:] + last[:-2])
        a[k] = last[k] + before[k + 1]
    return part.sum() + before.sum() + (last - b).sum()


def on_one_path(a, b):
    for k in range(len(a)):
        if b[k, 0] > 0.5:
            a[k] = b[k] = a[k - 1]
        b[k, 1] = a[k].sum()


def the_same_value_to_both(a, b):
    a[:] = b[:] = a * b
    a[3] += 1
    return a - b


@pytest.mark.parametrize(
    "function, is_dynamic",
    in_turns(
        [overlapping_shifts, its_own_row_and_column, old_values_stay_old, on_one_path, the_same_value_to_both],
        [False],
        [True],
    ),
)
def test_writes_read_what_python_reads(function, is_dynamic):
    with sharing.of_any_work():
        assert_as_python(function, RNG.random((22, 22)), RNG.random((22, 22)), is_dynamic=is_dynamic)


def test_a_stencil_of_stencils_is_one_loop():
    def smooth(a, out):
        curve = a[2:] + a[:-2] - 2 * a[1:-1]
        flux = np.where(curve[:, 1:] > curve[:, :-1], curve[:, 1:], 0)
        out[:] = flux[1:] - flux[:-1]

    a, out = RNG.random((203, 201)), np.zeros((200, 200))
    assert "Fused kernels: 1," in ts.to_static(smooth).explain(a, out)
    assert_as_python(smooth, a, out)


def from_the_front(x):
    total = 0.0
    while len(x) > 1:
        total += x[0, 0] * x[1, 1]
        x = x[1:]
    return total + x.sum()


def from_either_end(x):
    total = 0.0
    while len(x) > 2:
        total = 0.9 * total + x[-1, 0]
        x = x[1:] if x[0, 1] < x[-1, 1] else x[-2::-1]
    return total + x[0, 0]


@pytest.mark.parametrize("function", [from_the_front, from_either_end])
def test_a_shrinking_view_is_not_copied(function):
    x = RNG.random((40, 2))
    assert not re.search(r"\|.*f64\[\?", as_compiled(function, x))
    assert_as_python(function, x)
    assert_slope(function, x)


def masked(x):
    y = x.copy()
    chosen = y > 0
    y[chosen] = np.log(y[chosen]) / x[chosen] ** 1.5
    return np.sin(y).sum() + np.sqrt(x[chosen]).mean() + x[x < 0].max()


def test_masked_arithmetic_needs_no_positions_and_ignores_what_is_left_out():
    x = RNG.normal(size=(5, 4))
    assert "nonzero" not in as_compiled(masked, x)
    assert_as_python(masked, x)
    assert_slope(masked, x)
    slope, step = ts.grad(masked), RNG.normal(size=x.shape) * 1e-7
    wanted = (slope(x + step) - slope(x - step)) / 2
    np.testing.assert_allclose(np.tensordot(ts.hessian(masked)(x), step), wanted, rtol=1e-4, atol=1e-12)


def test_positions_that_a_loop_reuses_are_found_once():
    def edges(x):
        places = np.nonzero(x > 0.99)
        for _ in range(50):
            x[places] *= 0.5
        return x

    assert "nonzero" in as_compiled(edges, x := RNG.random(500))
    assert_as_python(edges, x)


def test_a_loop_of_vector_products_is_one_product():
    def gram(x):
        out = np.zeros((x.shape[1],) * 2)
        for i in range(x.shape[1]):
            out[i, i:] = x[:, i] @ x[:, i:]
        return np.sin(out).sum()

    assert re.search(r"f64\[66,131\] = (matmul|tiles)", as_compiled(gram, x := RNG.normal(size=(20, 131))))
    assert_as_python(gram, x, rtol=1e-10)
    assert_slope(gram, x, 1e-7)


def test_two_products_with_one_matrix_read_it_once():
    def regression(w, a, y):
        return a.T @ (np.tanh(a @ w) - y)

    w, a, y = RNG.normal(size=700) / 30, RNG.normal(size=(803, 700)), RNG.random(803)
    assert "in_tiles" in as_compiled(regression, w, a, y)
    assert_as_python(regression, w, a, y, rtol=1e-10)
    assert_slope(lambda w: np.square(regression(w, a, y)).sum() + (y @ a) @ (a @ w)[:700], w)


def test_the_gradient_of_a_triangular_solve_saves_no_slices():
    def substitute(a):
        x = np.zeros(len(a))
        for i in range(len(a)):
            x[i] = (1 - a[i, :i] @ x[:i]) / (9 + a[i, i])
        return np.square(x).sum()

    assert "list<f64[?]>" not in as_compiled(ts.value_and_grad(substitute), a := RNG.random((40, 40)))
    assert_slope(substitute, a)


def test_a_slice_that_is_overwritten_later_is_saved():
    def levinson(r):
        y = r * 0.1
        for k in range(1, len(r)):
            y[:k] += 0.1 * (r[k] + np.flip(r[:k]) @ y[:k]) * np.flip(y[:k])
        return np.square(y).sum()

    assert_slope(levinson, RNG.random(40) / 5)


def test_slices_that_no_trip_has_yet_written_are_not_saved():
    def triangular_product(b):
        b = b.copy()
        for i in range(len(b)):
            for j in range(b.shape[1]):
                b[i, j] += np.sin(b[i + 1 :, j]).sum()
        return np.square(b).sum()

    assert "list<f64[?]>" not in as_compiled(ts.value_and_grad(triangular_product), b := RNG.random((20, 9)))
    assert_slope(triangular_product, b)


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_slices_beside_what_earlier_trips_wrote(shift):
    def sweep(b):
        b = b.copy()
        for i in range(1, len(b) - 2):
            b[i] = np.sin(b[i + shift : i + 2]).sum(0) * b[i + shift]
        return np.square(b).sum()

    assert_slope(sweep, RNG.random((20, 9)))


def test_the_gradient_of_inner_loops_whose_ranges_can_be_empty():
    def bands(x):
        x = x.copy()
        for i in range(len(x)):
            for j in range(7, i - 3):
                x[j] = np.sin(x[j] * x[i])
            for j in range(i, 9, -2):
                x[j] += 0.1 * x[j - 1] ** 2
        return x.sum()

    assert_slope(bands, RNG.random(18))


@pytest.mark.parametrize("masked", ["", "avx512"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int8", "bool", "complex128"])
def test_reversed_rows_of_every_length(dtype, masked, monkeypatch):
    def mirror(x, y):
        x[:, -2:0:-1] = y[:, 1:-1]
        y[:, ::-1] += x * x[:, ::-1]

    monkeypatch.setenv("TO_STATIC_MASK_FEATURES", masked)
    compiled = ts.to_static(mirror, [ts.static.InputSpec([2, None], dtype)] * 2)
    for length in range(70):
        arrays = RNG.integers(0, 4, (2, 2, length)).astype(dtype)
        (ts.to_static(mirror) if length == 37 else compiled)(*(got := [x.copy() for x in arrays]))
        mirror(*arrays)
        np.testing.assert_array_equal(got, arrays)


def test_results_that_are_kept_do_not_share_memory_with_later_ones():
    compiled, x = ts.to_static(lambda x: [x + k for k in range(12)]), np.arange(5000.0)
    kept = [compiled(x + 100 * call)[call] for call in range(12)]
    np.testing.assert_array_equal(kept, [x + 101 * call for call in range(12)])


def test_a_wide_stencil_over_views_of_views():
    def limited(x, out):
        inner = x[1:, ::-1][:-1]
        curve = 4 * inner[1:-1, 1:-1] - inner[2:, 1:-1] - inner[:-2, 1:-1] - inner[1:-1, 2:] - inner[1:-1, :-2]
        flux = np.where((curve[1:] - curve[:-1]) * x[:-5, :-2] > 0, 0, curve[1:] - curve[:-1])
        out[1:-5, 2:] = x[:-6, :-2] + x[6:, 2:] - (flux[1:] - flux[:-1]) * (flux[1:] + flux[:-1])

    assert_as_python(limited, *RNG.normal(size=(2, 301, 203)))


def test_the_gradient_of_a_stencil():
    def diffuse(a):
        a, b = a.copy(), np.ones_like(a)
        for _ in range(12):
            b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] - a[1:-1, 2:]) + a[1:-1, :-2] * 0.5 - a[1:-1, 1:-1]
            a[1:-1, 1:-1] += 0.1 * np.sin(b[2:, 1:-1] + b[:-2, 1:-1] + b[1:-1, 2:])
        return (a * b).sum()

    assert "cell(" in as_compiled(ts.value_and_grad(diffuse), a := RNG.random((30, 34)))
    assert_slope(diffuse, a)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_even_bins_take_their_edges_as_numpy_does(dtype):
    def counts(x, weights):
        return np.stack([np.histogram(x, 49, (0, 7))[0], np.histogram(x, 49, weights=weights)[0]])

    edges = np.linspace(0, 7, 50).astype(dtype)
    near = [np.nextafter(edges, side).astype(dtype) for side in (edges - 1, edges + 1)]
    x = np.concatenate([edges, *near, RNG.uniform(-1, 8, 60_000).astype(dtype)])
    assert_as_python(counts, x, RNG.random(len(x)), rtol=1e-9)


@pytest.mark.parametrize("size", [128, 530])
def test_cholesky_by_blocks(size):
    a = (half := RNG.normal(size=(size, size))) @ half.T + size * np.eye(size)
    assert_as_python(lambda a: np.linalg.cholesky(a), a)
    assert_slope(lambda a: np.sin(np.linalg.cholesky(a + a.T)).sum(), a, 1e-5)
    a[-1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        ts.to_static(lambda a: np.linalg.cholesky(a))(a)


@pytest.mark.parametrize(
    "left, right", [((3, 3), (3, 3)), ((2, 2), (2, 900)), ((40,), (40, 9)), ((4, 70, 65), (65, 66))]
)
def test_complex_products(left, right):
    a, b = (RNG.normal(size=shape) + 1j * RNG.normal(size=shape) for shape in (left, right))
    assert_as_python(lambda a, b: a @ b, a, b)


def test_a_result_that_is_dropped_does_not_disturb_one_that_is_kept():
    compiled, x = ts.to_static(lambda x, k: x + k), np.zeros(100_000)
    kept = [compiled(x, np.float64(k)) for k in range(6)][::2]
    kept += [compiled(x, np.float64(k))[::2] for k in (7, 8)]
    assert [set(result.tolist()) for result in kept] == [{0}, {2}, {4}, {7}, {8}]


def test_a_bare_ndarray_is_no_constant_of_the_program():
    def scratch(x):
        y = np.ndarray((len(x), 50), dtype=x.dtype)
        y[:] = x[:, None]
        z = np.ndarray(len(x))
        z[3:] = 1
        return y.sum() + z[3:].sum()

    assert "]{" not in as_compiled(scratch, x := RNG.random(400))
    assert_as_python(scratch, x, is_dynamic=True)


@pytest.mark.parametrize("least", [-1, 2.5])
def test_costly_work_under_a_mask_goes_by_how_much_is_set(least):
    def loss(x):
        y, chosen = x.copy(), x > least
        y[chosen] = np.exp(-y[chosen]) * np.log(x[chosen] + 2)
        return np.sin(y).sum() + np.tanh(x[chosen]).sum()

    assert "nonzero" in as_compiled(loss, x := RNG.normal(size=(90, 70)))
    assert_as_python(loss, x)
    assert_slope(loss, x, 1e-7)


def test_single_precision_is_added_at_indices_in_order():
    def totals(bins):
        np.add.at(found := np.zeros(2, "f"), bins, np.float32(0.1))
        return found

    assert_as_python(totals, np.arange(400_000) % 2, rtol=0)
