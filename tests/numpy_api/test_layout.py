"""What depends on how arrays lie in memory, and on which results are views."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import to_static as ts
from tests.numpy_api.calls import assert_as_numpy
from tests.numpy_api.test_functions import define

BASE = np.arange(48.0).reshape(6, 8)
C = BASE[:3, :4].copy()
LAYOUTS = [C, np.asfortranarray(C), BASE[::2, ::2], BASE.reshape(8, 6)[::-2, ::2].T, np.broadcast_to(C[0], (3, 4))]

EXPRESSIONS = """
[a.ravel(order) for order in "CFAK"], [a.T.flatten(order) for order in "CFAK"]
[a.reshape(2, -1, order=order) for order in "CFA"], a.T.reshape(-1), a[:, ::2].reshape(-1), a[0].ravel()
a.reshape(-1, copy=False)
np.asarray(a, order="F", copy=False)
np.asfortranarray(a), np.ascontiguousarray(a.T), np.require(a, None, "W"), a.astype(float, "A", copy=False)
np.isfortran(a), a.flags.c_contiguous, a.T.flags["C"], a.flags.writeable, a.strides, a[1:].T.strides
[y.ravel("K") for y in (a * 2, a + a.copy(), a.copy("K"), np.sort(a), a[:, [0, 1]], np.stack([a, a]), np.pad(a, 1))]
[y.ravel("K") for y in (np.delete(a, [0, 2], 1), np.zeros_like(a) + a[0], np.add(a, 1, order="F"), a.T @ a)]
(y := a * 2, y.ravel().fill(1), z := a * 2, z.T.reshape(-1).fill(1))
a.ravel("K").fill(7)
np.asfortranarray(a).fill(7)
a.diagonal(1)[::-1], np.broadcast_to(a[0], (2, 4)), np.flip(a), np.rollaxis(a, 1), np.linalg.diagonal(a), np.diff(a, 0)
np.lib.stride_tricks.sliding_window_view(a, 2, 1), np.broadcast_arrays(a, a[0]), np.meshgrid(a[0], a[1], copy=False)
np.lib.stride_tricks.as_strided(a, (2, 2), (a.strides[1],) * 2), a.view(np.int64)
a.view(np.uint32)
np.trim_zeros(a[0]), np.ndarray.ravel(a, "K"), np.einsum("ij->ji", a)
np.nan_to_num(a, copy=False)
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:30])
def test_one_function_serves_every_layout(expression, tmp_path, monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")
    function = define(tmp_path, f"def f(a): return {expression}")
    compiled = ts.to_static(function)
    for a in LAYOUTS:
        assert_as_numpy(function, a, compiled=compiled)


def test_views_stay_views_at_run_time_sizes(backend):
    def views(a, k):
        return a.T.reshape(-1), a.diagonal(k), a[0].ravel(), np.ascontiguousarray(a.T), sliding_window_view(a[1], 2)

    compiled = ts.to_static(views, [ts.static.InputSpec([None, None], "float64")])
    for k, a in enumerate(LAYOUTS):
        assert_as_numpy(views, a, np.int64(k - 1), compiled=compiled)


def test_parts_of_a_complex_array_are_views(backend):
    def swap(z):
        z.real[0], z[1:].imag[...] = np.inf, -z.real[1:]
        return z.real, z.imag[::-1], z.real.imag

    assert_as_numpy(swap, np.array([1 + 2j, 3 - 1j, 0.5j]))


def test_views_that_leave_together_share_memory():
    def pair(a):
        y = np.asfortranarray(a + 1)
        return y, y.T.reshape(-1), y.diagonal()

    whole, flat, diagonal = ts.to_static(pair)(C)
    assert whole.flags.f_contiguous and np.shares_memory(whole, flat) and np.shares_memory(whole, diagonal)
    np.testing.assert_array_equal(flat, pair(C)[1])


def test_a_vector_that_may_be_the_callers_is_not_taken_to_be_contiguous():
    def first(v, w):
        chosen = v if w[0] > 0 else w
        return chosen.flags.c_contiguous

    assert ts.to_static(first)(np.ones(3), np.ones(3)) is True
    with pytest.raises(ts.ConversionError, match="lies in memory"):
        ts.to_static(first)(np.ones(6)[::2], np.ones(3))


def test_a_layout_that_only_the_run_knows_is_refused():
    def refused(a):
        return (a.T if a[0, 0] > 0 else a.T.copy()).ravel("K")

    def advised(a):
        return (a.T if a[0, 0] > 0 else a.T.copy()).copy(order="C").ravel("K")

    with pytest.raises(ts.ConversionError, match=r"test_layout.py:\d+: this depends on how an array lies"):
        ts.to_static(refused)(C)
    assert_as_numpy(advised, C)


def test_strides_that_leave_the_array_are_refused():
    with pytest.raises(ts.ConversionError, match="not among the elements"):
        ts.to_static(lambda a: as_strided(a[:2], (4,), (8,)))(np.arange(4.0))
    assert_as_numpy(lambda a: as_strided(a, (4,), (8,)), np.arange(4.0))


def test_a_write_to_an_argument_that_overlaps_itself_is_refused():
    @ts.to_static
    def poke(windows):
        windows[0, 1] = 100

    base = np.arange(5)
    windows = sliding_window_view(base, 3, writeable=True)
    for apart in (windows.copy(), np.zeros((3, 6), int)[:, ::2]):
        poke(apart)
        assert apart[0, 1] == 100
    with pytest.raises(ts.ConversionError, match="share memory with each other"):
        poke(windows)
    assert base[1] == 1
