"""Each primitive that ONNX can have, in each dtype, on hard values, against NumPy and SciPy."""

import contextlib
import functools
import re

import ml_dtypes
import numpy as np
import pytest

import to_static as ts
from tests.fuzz.compare import load
from tests.onnx.runtime import FAILURES, exported, of_any_size
from tests.sampling import some
from to_static.ir.types import BFLOAT16, BOOL, DTYPES, is_float

pytestmark = pytest.mark.filterwarnings("ignore")

REAL = [dtype for dtype in DTYPES.values() if dtype.kind != "c"]
HELPERS = """
import numpy as np
from ml_dtypes import bfloat16
from scipy.special import erf, erfc

def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x

def at(ufunc, x, key, value):
    x = x.copy()
    ufunc.at(x, key, value)
    return x

def listed(m):
    rows = []
    for row in m:
        if row[0] != row[1]:
            rows.append(row)
        elif len(rows) > 1:
            rows[0] = rows.pop()
    return np.stack(rows)

def carried(m):
    best, k = m[0], 0
    while k < len(m):
        best, k = m[k] if m[k, 0] > best[0] else best, k + 1
    return best

def signed(x):
    return np.where(x != x, np.ones_like(x), x)

def fitting(x, dtype):
    return np.where((x > np.iinfo(dtype).min // 2 - 1) & (x < np.iinfo(dtype).max // 2), x, np.zeros_like(x))
"""
INTEGERS = [dtype.name for dtype in REAL if dtype.kind in "iu"]
# `a` and `b` hold every pair of hard values. These must give NumPy's very bits, but for those of a NaN.
EXACT = [
    *"a+b a-b a*b a/b a//b a%b a&b a|b a^b a<<b a>>b a<b a<=b a==b a!=b -a ~a abs(a) -a+0 a*1".split(),
    *"a//3 a%3 a//-1 a%-3 7%a a//0 a>>1 a**2 np.fmod(a,b) np.fmod(1,a) np.where(a<b,a,b) np.where(~(a<b),a,b)".split(),
    *"-(1/-a*b) -(1//-a*b)".split(),
    *"np.where(a!=b,a,-0.0) np.where(a<b,-0.0,a) np.signbit(signed(a)) np.copysign(a,signed(b))".split(),
    *(f"np.{name}(a)" for name in "sqrt floor ceil trunc rint conj isnan isinf isfinite logical_not".split()),
    *(f"a.astype({name})" for name in "bool np.float16 bfloat16 np.float32 np.float64".split()),
    *(f"(a if a.dtype.kind in 'biu' else fitting(a.astype(float), '{name}')).astype('{name}')" for name in INTEGERS),
]
# NumPy's sign of a zero here depends on the machine.
EQUAL = [*(f"np.{name}(a,b)" for name in "maximum minimum fmax fmin".split()), "np.sign(a)"]
ROUNDED = [
    *(f"np.{name}(a)" for name in "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh".split()),
    *(f"np.{name}(a)" for name in "arcsin arccos arctan arcsinh arccosh arctanh".split()),
    *"erf(a) erfc(a) np.hypot(a,b) np.arctan2(a,b) a**3 a**39 a**b".split(),
    "np.power(a, b & ~(b >> 63) if b.dtype.kind == 'i' else b)",
]
# `m` is a matrix of hard values, with ties.
ARRANGED = """
    m.max(0) | m.min(1) | m.max() | m.argmax(1) | m.argmin(0) | m.any(0) | m.all(1) | np.sort(m, 1)
    np.argsort(m, 0, kind="stable") | np.searchsorted(np.sort(m[0]), m) | np.searchsorted(np.sort(m[0]), m, "right")
    m.T.reshape(-1) | m[::-2, 1:] | m[m > m[:, :1]] | np.nonzero(m)[1] | m[[0, 2, 0], [1, 1, 3]] | m[[2, 2]]
    np.concatenate([m, m]) | np.broadcast_to(m, (2, *m.shape)) | np.pad(m, 1) | np.tril(m) | np.roll(m, 1, 1)
    written(np.zeros_like(m), np.s_[1:], m[:-1]) | written(m, np.s_[::2, 1], m[0, 0]) | written(m, [0, 0], m[1:3])
    at(np.maximum, m, [0, 0, 1], m[1:4]) | at(np.minimum, m, ([0, 0, 1], [1, 1, 2]), m[2, :3]) | listed(m) | carried(m)
"""
# Floats are small whole numbers here, so that the order of a sum does not matter. Integers wrap around.
SUMMED = """
    m.sum(0) | m.sum(dtype=m.dtype) | m.prod(1) | m.prod(0, dtype=m.dtype) | np.cumsum(m, 1) | np.cumsum(m, 0, m.dtype)
    m @ m.T | m.T @ m | np.stack([m, m]) @ np.stack([m.T, m.T]) | np.convolve(m[0], m[1, :2])
    at(np.add, m, [0, 0, 1], m[1:4]) | at(np.multiply, m, ([0, 0, 1], [1, 1, 2]), m[2, :3])
"""
ARRANGED, SUMMED = (
    [each.strip() for line in text.strip().splitlines() for each in line.split(" | ")] for text in (ARRANGED, SUMMED)
)


@functools.cache
def hard_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        sizes = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 39, 63, 64, 65, 2**24 + 1, 2**31 + 5, 2**53 + 1, high // 2 + 1, high]
        return np.array([n for n in [low, low + 1, high - 1, *sizes, *(-n for n in sizes)] if low <= n <= high], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        1e-20,
        1e-9,
        1e-4,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        4,
        6,
        9,
        26,
        27,
        89,
        710,
        1e3,
        1e10,
        1e18,
        1e200,
        np.inf,
    ]
    sizes += [limits.smallest_subnormal, limits.smallest_normal, 1 - limits.epsneg, 1 + limits.eps, limits.max]
    # The first two are just beside ties of float16.
    sizes += [1 + 2**-11 + 2**-40, 65520 - 1e-8, np.pi / 2, 3 * np.pi, 1e12 * np.pi]
    with np.errstate(all="ignore"):
        return np.array([np.nan, *map(float, sizes), *(-float(n) for n in sizes)]).astype(dtype)


def pairs(dtype):
    """Then come numbers of every magnitude."""
    rng, (a, b) = np.random.default_rng(0), np.meshgrid(hard_values(dtype), hard_values(dtype))
    if is_float(dtype):
        more = rng.standard_normal((2, 3000)) * np.exp(rng.standard_normal((2, 3000)) * np.repeat([1, 5, 100], 1000))
    else:
        more = rng.integers(-(2**63), 2**63, (2, 3000)) >> rng.integers(0, 64, (2, 3000))
    return [np.concatenate([x.ravel(), extra.astype(dtype)]) for x, extra in zip((a, b), more)]


def matrices(values):
    rng = np.random.default_rng(0)
    return [rng.choice(values, shape) for shape in [(4, 4)] * 8 + [(5, 37), (19, 4), (0, 4), (4, 0)]]


@functools.cache
def function_of(expression):
    return load(f"{HELPERS}\ndef f({'m' if expression in ARRANGED + SUMMED else 'a, b'}): return {expression}\n")["f"]


def rows(expressions, every):
    return pytest.mark.parametrize(
        "row", some([(e, d) for e in expressions for d in REAL], every), ids="{0[0]} {0[1]}".format
    )


def assert_agrees(got, want, expression):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if not is_float(want.dtype):
        return np.testing.assert_array_equal(got, want)
    limits, got, want = ml_dtypes.finfo(want.dtype), got.astype(float), want.astype(float)
    if expression in ROUNDED:
        # In the tail of erfc, SciPy rounds the square in `exp(-x * x)`.
        units = 1 if limits.bits == 16 else 400 if (expression, limits.bits) == ("erfc(a)", 64) else 8
        least = limits.smallest_subnormal if limits.dtype == np.float16 else limits.smallest_normal
        np.testing.assert_allclose(got, want, units * float(limits.eps), float(least))
    else:
        np.testing.assert_array_equal(got, want)
    if expression in EXACT + ROUNDED:
        np.testing.assert_array_equal(np.signbit(got) & (want == 0), np.signbit(want) & (want == 0))


def check(expression, calls, specs, folder):
    function = function_of(expression)
    try:
        with contextlib.suppress(ValueError):
            function(*calls[0])
    except (TypeError, OverflowError):
        with pytest.raises(ts.ConversionError, match="always raises"):
            exported(function, specs, folder)
        return
    run = exported(function, specs, folder)[1]
    for call in calls:
        try:
            want = np.asarray(function(*call))
        except (ValueError, IndexError):
            with pytest.raises(FAILURES, match=r"\.py:\d+: (Value|Index)Error"):
                run(*call)
        else:
            assert_agrees(run(*call)[0], want, expression)


@rows(EXACT + EQUAL + ROUNDED, every=59)
def test_elementwise(row, tmp_path):
    expression, (a, b) = row[0], pairs(row[1])
    check(expression, [(a, b), (a[:0], b[:0]), (a, b[5:6])], [of_any_size(a)] * 2, tmp_path)
    scalars = [(a[k, ...], b[k, ...]) for k in range(0, len(a), 41)]
    check(expression, scalars, list(scalars[0]), tmp_path)


@rows(ARRANGED + SUMMED, every=47)
def test_whole_arrays(row, tmp_path):
    expression, dtype = row
    if dtype == BOOL and re.search(r"^at\(|m\.dtype|convolve", expression):
        with pytest.raises(ts.ConversionError, match=r"\.py:\d+: `\w+` runs in Python"):
            exported(function_of(expression), [np.ones((4, 4), bool)], tmp_path)
        return
    is_tame = expression in SUMMED and is_float(dtype)
    values = np.array([-1, 0, 1, 1, 2]).astype(dtype) if is_tame else hard_values(dtype)
    if dtype == BFLOAT16 and "sort" in expression:
        values = values[values == values]  # NumPy has no order for that dtype's NaN.
    calls = [(m,) for m in matrices(values)]
    check(expression, calls, [of_any_size(*calls[0])], tmp_path)
    check(expression, calls[:8], list(calls[0]), tmp_path)
