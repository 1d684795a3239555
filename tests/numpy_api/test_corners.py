"""Run-time Python numbers against Python, and NumPy's functions at the edges of what they take."""

import itertools
import math
import re

import numpy as np
import pytest

import to_static as ts
from tests.numpy_api.calls import assert_as_numpy, with_run_time_numbers
from tests.numpy_api.test_functions import define

INF, NAN = math.inf, math.nan
VALUES = {
    int: [0, -1, 2, 2**53 + 1, 2**63 - 1, -(2**63) + 1],
    float: [0.0, -0.0, 0.5, -3.0, 200.0, 2.0**53, 2.0**63, -(2.0**63), 1e308, INF, -INF, NAN],
    complex: [0j, 3 + 4j, 1.5e308 + 1.5e308j, 2.0**53 + 0j],
}
ON_NUMBERS = [
    ("a == b, a < b, b <= a, a != b, a >= 2**63, b < 2**53 + 1, b < 10**400", int, float),
    ("a == b", int, complex),
    ("abs(a)", complex),
    ("complex(1, a).real", float),
    ("a ** -2", complex),
    ("a ** 3", complex),
    ("float(a)", complex),
    ("math.sqrt(a)", complex),
    ("1j * np.float64(a)", float),
    ("abs(a) ** b", float, float),
    ("math.pow(a, b)", float, float),
    ("math.gamma(a)", float),
    ("math.lgamma(a)", float),
    ("a.bit_length(), a.numerator, a.imag", int),
    ("np.array([-np.inf, -0.0, 4.0]) ** a, np.float64(-np.inf) ** a", float),
    ("np.array([0, 255], 'u1').clip(a), np.where([True, False], np.uint8(1), a), np.uint64(2**64 - 1) > a", int),
    ("np.array([True, False]) ** a", int),
    ("np.arange(0, a, 1e308)", float),
]


@pytest.mark.parametrize("row", ON_NUMBERS, ids=lambda row: row[0][:30])
def test_run_time_numbers(row, backend, tmp_path):
    expression, *kinds = row
    function = define(tmp_path, f"import math\ndef f({', '.join('ab'[: len(kinds)])}): return {expression}")
    compiled = with_run_time_numbers(function, *([kind(n) for kind in kinds] for n in (3, 4)))
    for arguments in itertools.product(*(VALUES[kind] for kind in kinds)):
        got, want = assert_as_numpy(function, *arguments, compiled=compiled)
        # Where a C long has 32 bits, NumPy words one of these in another way.
        if isinstance(want.error, ArithmeticError) and "C long" not in str(want.error):
            assert str(got.error) == str(want.error)


ARRAYS = {
    "v": np.array([0.5, -1.0, 2.0, 0.0]),
    "w": np.array([0.0, 1.0, INF, NAN]),
    "u": np.array([0, 200], np.uint8),
    "m": np.arange(6.0).reshape(3, 2),
    "z": np.array(1.5),
}
# Each is tried alone, since some are for NumPy to reject.
ON_ARRAYS = """
np.clip(u, -1, 300) ; np.where(u > 0, u, -1) ; (u > 0) ** 2 ; np.isclose(u, 300) ; np.clip(u > 0, False, True)
np.digitize(v, w) ; np.digitize(v, w[::-1]) ; np.digitize(v, v) ; np.interp(v, v[[1, 3, 0, 2]], w)
np.convolve(v, w[:3]) ; np.quantile(u, 1) ; np.quantile(w[:3], 0.9) ; np.quantile(v + 1j, 0.5)
np.sum(v, initial=None) ; np.max(v, where=v > 0) ; np.stack([v, v], dtype=int)
np.concatenate([v.astype("f4"), 1.5], None) ; np.ediff1d(v > 0) ; np.unravel_index(v, (2, 2)) ; np.cumsum(z, 0)
np.argmax(z, 0) ; np.squeeze(v[0]) ; np.size(m, (0, 1)) ; np.repeat(v, 2.0) ; np.angle(v > 0) ; z == None
np.cumulative_sum(m) ; np.vsplit(v, 2) ; np.vander(m) ; np.compress(m > 0, m) ; np.block([[v], v]) ; np.rot90(v, 0)
np.vecdot(m, m[:, :1]) ; np.bincount(u, minlength=-1) ; np.histogram(v, 2, weights=v[:1]) ; np.average(m, 0, v[:1])
np.put(v, [0, 9], [7], "wrap") ; np.put(v, [0], []) ; np.putmask(m, m > 1, v) ; np.fill_diagonal(m, v[:1], wrap=True)
np.put_along_axis(v, u[:1], 5, None) ; v[(v > 0)[:0]] ; v[: u.astype("u8")[0] - np.uint64(1)] ; m.fill(v[:2])
np.add.at(u, [0, 0], 300) ; np.sum(m, 0, out=v[:1]) ; np.copyto(v, v[None] * 2) ; np.full(2, v[0] * 1e3, "i2")
np.linspace(u[1], -1, 3) ; np.interp(w, v[:1], v[:1]) ; np.histogram(v.astype("f4"), 2, (v[1], 3)) ; np.squeeze(z, 0)
np.linalg.norm(m[:0], 2) ; np.linalg.norm(m[:, :0], 1) ; np.linalg.norm(m[:0], -2) ; np.linalg.outer(m, v)
"""


@pytest.mark.parametrize("expression", re.split(" ; |\n", ON_ARRAYS.strip()))
def test_arrays(expression, tmp_path, monkeypatch):
    monkeypatch.setenv("TO_STATIC_BACKEND", "interpreter")
    assert_as_numpy(define(tmp_path, f"def f({', '.join(ARRAYS)}): return {expression}"), *ARRAYS.values())


def test_an_unsigned_integer_that_no_int64_holds_is_refused():
    with pytest.raises(ts.ConversionError, match="more than 64 bits"):
        ts.to_static(lambda u: u.tolist())(np.full(100, 2**63, np.uint64))


def test_a_python_complex_on_only_some_paths_still_takes_a_numpy_float():
    def turned(x):
        return max(x[0], 0.2) * 1j + x[1]

    for x in np.array([[0.1, 1], [0.9, 1]]):
        assert repr(ts.to_static(turned)(x)) == repr(turned(x))


@pytest.mark.parametrize("operation", "+-*/")
def test_python_complex_numbers_at_infinity(operation, tmp_path):
    function = define(tmp_path, "def f(a, b, x): return a ? b, a ? x, x ? b".replace("?", operation))
    compiled = with_run_time_numbers(function, [1 + 2j, 3j, 2.0], [2 + 1j, 4j, 3.0])
    values = [complex(*parts) for parts in itertools.product([-2.0, 0.0, INF, NAN], [-INF, 4.0, NAN])]
    for arguments in itertools.product(values, values, [-4.0, INF]):
        for got, want in zip(compiled(*arguments), function(*arguments), strict=True):
            np.testing.assert_allclose([got.real, got.imag], [want.real, want.imag], 1e-15, err_msg=str(arguments))


@pytest.mark.parametrize(
    "expression",
    [
        "d + d, -d - d",
        "d * 4",
        "d * -2",
        "(d[1:] * 3, d[1:] + d[1:], d[1:].sum(), np.cumsum(d), d[1:].astype('m8[ns]'))",
        "np.cumsum(d[[0, 0]])",
        "d[[0, 0]].sum()",
        "d.astype('m8[ns]')",
        "np.add.outer(1.0, v.astype('f4')), np.add.outer(v.astype('u1'), 2)",
        "np.meshgrid(v, v, sparse=True, copy=False)",
        "np.linalg.eigvals(np.diag(v)), np.roots(v * [1, 9, 1])",
        "v.all(None, None, True)",
        "v.sort(descending=True)",
    ],
)
def test_what_differs_between_releases_of_numpy(expression, tmp_path):
    function = define(tmp_path, f"def f(d, v): return {expression}")
    durations = np.array([2**62, 5, -7, "NaT"], "m8[s]")
    assert_as_numpy(function, durations, np.array([3.0, 1, 2]), compiled=ts.to_static(function, backend="interpreter"))
