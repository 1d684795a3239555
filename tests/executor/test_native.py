"""What only native code can get wrong: vector math, tiles, memory, signals, threads and the disk cache."""

import concurrent.futures
import ctypes
import gc
import math
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import to_static as ts
from tests.sampling import in_turns
from tests.systems import glibc_function
from to_static.executor import disk_cache
from to_static.executor.cpu.runtime import jit


def native(function, **options):
    return ts.to_static(function, backend="native", **options)


def whole_range(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    every_exponent = np.frombuffer(rng.bytes(200_000), dtype)
    edges = [0, np.inf, np.nan, 1, limits.max, limits.tiny, limits.smallest_subnormal, np.log(limits.max)]
    near = [rng.uniform(0, top, 20_000) for top in (1, 7, 110, 750, 3e4)]
    x = np.concatenate([edges, *near, np.arange(3000) * np.pi / 2, 1 + rng.uniform(-1e-3, 1e-3, 999)]).astype(dtype)
    return np.concatenate([x, -x, every_exponent[~np.isnan(every_exponent)]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "function",
    [np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos, scipy.special.erf],
    ids=lambda f: f.__name__,
)
def test_vector_math_is_within_4_ulp(function, dtype, features):
    x = whole_range(dtype)
    exact = function(x.astype("float64" if function is scipy.special.erf else np.longdouble))
    got, rounded = native(lambda x: function(x))(x), exact.astype(dtype)
    is_special = ~np.isfinite(rounded) | (x == 0)
    np.testing.assert_array_equal(got[is_special], rounded[is_special])
    assert np.array_equal(np.signbit(got[x == 0]), np.signbit(rounded[x == 0]))
    assert (np.abs(got - exact)[~is_special] / np.spacing(np.abs(rounded[~is_special]))).max() <= 4


@pytest.mark.skipif(sys.platform != "linux", reason="the reference must be as exact as glibc's; Windows' is 4 ulp off")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_tail_of_erfc_keeps_its_digits(dtype):
    """SciPy's own loses some, so C's is the reference."""
    x = np.concatenate([np.linspace(-7, 28, 20_001), [np.inf, -np.inf, 1e30]]).astype(dtype)
    exact = np.array(list(map(math.erfc, x.tolist())))
    errors = np.abs(native(lambda x: scipy.special.erfc(x))(x) - exact) / np.spacing(exact.astype(dtype))
    assert errors.max() <= 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_hypot_is_within_an_ulp_at_every_size(dtype):
    x = whole_range(dtype)
    y = np.where(np.arange(len(x)) % 2, x[::-1], x * 0.7)
    np.testing.assert_array_max_ulp(native(lambda x, y: np.hypot(x, y))(x, y), np.hypot(x, y), 1)


def test_a_length_on_its_limit_compares_as_in_python():
    def compare(z):
        return abs(z) <= 5, abs(z) < 5, 5 < abs(z), abs(z) == 5

    compiled = native(compare)
    for z in np.array([3 + 4j, 3 + 4.000000000000001j, 1.4 + 4.8j, 1, 1e200j, np.nan, complex(np.inf, np.nan)]):
        assert compiled(z) == compare(z)


def test_elements_of_an_argument_are_read_where_they_lie():
    def smooth(y, z):
        before = z.copy()
        for i in range(1, len(y)):
            if y[i] > y[i - 1]:
                y[i] = (y[i] + y[i - 1]) / 2
            z[i] = before[i - 1] + y[i]
        return y[-1]

    got, want = (np.random.default_rng(0).random((2, 100)) for _ in range(2))
    assert native(smooth)(*got) == smooth(*want)
    np.testing.assert_array_equal(got, want)


def dense_block(w, x):
    h = np.tanh(x @ w + x[:, :1]).reshape(len(x), 2, -1)
    weights = np.exp(h - h.max(-1, keepdims=True))
    mixed = (weights / weights.sum(-1, keepdims=True)).transpose(0, 2, 1).reshape(len(x), -1)
    return (mixed.T @ x).sum() + (mixed.std(0) * x[0, 0]).sum() + np.cumsum(mixed[1:] - mixed[:-1], 1).max()


@pytest.mark.parametrize("rows, dynamic", in_turns([1024, 1009], [False], [True]))
def test_parallel_tiles_match_numpy_and_repeat_exactly(rows, dynamic, features):
    rng = np.random.default_rng(0)
    w, x = rng.standard_normal((70, 150)), rng.standard_normal((rows, 70))
    specs = [ts.static.InputSpec([None, None], "float64")] * 2 if dynamic else None
    compiled = native(ts.value_and_grad(dense_block), input_spec=specs)
    value, gradient = compiled(w, x)
    assert " 0 groups" not in compiled.explain(w, x)
    np.testing.assert_allclose(value, dense_block(w, x))
    step = 1e-7 * rng.standard_normal(w.shape)
    np.testing.assert_allclose(
        (gradient * step).sum(), (dense_block(w + step, x) - dense_block(w - step, x)) / 2, rtol=1e-4
    )
    for _ in range(5):
        again = compiled(w, x)
        assert again[0] == value and np.array_equal(again[1], gradient)


def products(a, b):
    return (
        a @ b,
        a.T.copy().T @ b,
        (b.T @ a.T).T,
        a[::-1] @ b[:, ::2],
        a @ b.sum(1),
        a.sum(0) @ b,
        b.T @ a.sum(0),
    )


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(*[st.sampled_from([0, 1, 3, 8, 17, 64, 97])] * 3),
    st.sampled_from(["float32", "float64", "int32"]),
    st.booleans(),
)
def test_matrix_products_of_any_shape(sizes, dtype, dynamic):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-5, 5, sizes[:2]).astype(dtype), rng.integers(-5, 5, sizes[1:]).astype(dtype)
    specs = [ts.static.InputSpec([None, None], dtype)] * 2 if dynamic else None
    for got, want in zip(native(products, input_spec=specs)(a, b), products(a, b)):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("size", [1, 2, 5, 32, 33])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_solves_and_factorizations(size, dtype):
    def factor(a, b):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(np.tril(a @ a.T))

    rng, compiled = np.random.default_rng(size), native(factor)
    a = (rng.standard_normal((size, size)) + size * np.eye(size)[::-1] + 2).astype(dtype)
    b = rng.standard_normal((size, 3)).astype(dtype)
    for got, want in zip(compiled(a, b), factor(a, b)):
        np.testing.assert_allclose(got, want, atol=1e4 * np.finfo(dtype).eps, strict=True)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        compiled(a * (np.arange(size) > 0).astype(dtype), b)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_arithmetic_and_small_powers_on_special_values(dtype):
    def compute(z, w, x):
        return z + w, z * w, z / w, -z.conj(), abs(z), z == w, z * 2.5, *(x**p for p in (-3, -1.5, -0.5, 1.5, 2.5))

    x = np.array([0.0, -0.0, 1.5, -2.0, np.inf, -np.inf, np.nan], np.finfo(dtype).dtype)
    z = np.array([complex(a, b) for a in x for b in x], dtype)
    assert "Host calls: 0" in (compiled := native(compute)).explain(z[:, None], z, x)
    for got, want in zip(compiled(z[:, None], z, x), compute(z[:, None], z, x)):
        np.testing.assert_allclose(got.real, want.real, rtol=1e-6, strict=True)
        np.testing.assert_allclose(got.imag, want.imag, rtol=1e-6)


def spin(x):
    while x.sum() > 0:
        x = np.abs(np.sin(x)) + 1
    return x


def test_ctrl_c_stops_an_endless_loop(backend, request):
    # A shell's background job starts with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    compiled = ts.to_static(spin)
    compiled(-np.ones(3))
    threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(np.ones(3))
    assert compiled(-np.ones(3)).tolist() == [-1] * 3


@pytest.mark.parametrize("size", [2**22, 2**31, 2**62])
def test_impossible_allocation_raises_memory_error(size, backend):
    compiled = ts.to_static(lambda n: np.ones((n, n)))
    with pytest.raises(MemoryError):
        compiled(np.array(size))
    assert compiled(np.array(2)).sum() == 4


def settle(x):
    while np.abs(x).max() > 0.5:
        x = np.tanh(x) * 0.9
    return x.sum()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_eight_threads_and_a_forked_child():
    compiled, inputs = native(settle), np.random.default_rng(0).standard_normal((32, 400, 200))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(list(pool.map(compiled, inputs)), [settle(x) for x in inputs])
    if not hasattr(os, "fork"):
        return
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(
                int(
                    not np.allclose(
                        [compiled(inputs[0]), compiled(inputs[1, 0])],
                        [settle(inputs[0]), settle(inputs[1, 0])],
                    )
                )
            )
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


class MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena a b c mapped d e in_use f g".split()]


def test_100000_calls_leak_nothing():
    (measure := glibc_function("mallinfo2")).restype = MallocInfo

    @native
    def collect(x, i):
        parts = [x[:1]]
        while len(parts) < i:
            parts.append(x[: len(parts)] * 2)
        return np.concatenate(parts) * x[i * 10]

    def memory_after(calls):
        for k in range(calls):
            try:
                collect(x, counts[k % 10])
            except IndexError:
                assert k % 10 == 9
        gc.collect()
        info = measure()
        return np.array(
            [
                info.in_use + info.mapped,
                sys.getallocatedblocks(),
                sys.getrefcount(x),
                sys.getrefcount(x.dtype),
            ]
        )

    x, counts = np.ones(90), [np.array(k) for k in range(10)]
    before = memory_after(1000)
    # Without the GIL some blocks are freed late, so memory may shrink. A count of references may not.
    growth = memory_after(100_000) - before
    assert (growth[:2] < [200_000, 2000]).all() and (np.abs(growth[2:]) < [1, 100]).all()


def test_disk_cache_is_used_repaired_private_and_bounded(tmp_path, monkeypatch):
    def compiles():
        before = jit.counts["compiled"]
        assert native(settle)(np.ones(3)) == pytest.approx(settle(np.ones(3)))
        return jit.counts["compiled"] - before

    compiles()
    monkeypatch.setenv("TO_STATIC_CACHE_DIR", str(folder := tmp_path / "cache"))
    assert [compiles(), compiles()] == [1, 0]
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compiles(), compiles()] == [1, 0]
    if sys.platform != "win32":
        assert not (entry.stat().st_mode | folder.stat().st_mode) & 0o077
        folder.chmod(0o777)
        assert compiles() == 1
        folder.chmod(0o700)
    monkeypatch.setattr(disk_cache, "LARGEST_TOTAL_BYTES", entry.stat().st_size)
    native(lambda x: x + 1)(np.ones(2))
    assert not entry.exists()
    monkeypatch.setenv("TO_STATIC_CACHE_DIR", f"{__file__}/not/a/folder")
    assert compiles() == 1


def test_two_processes_share_an_empty_cache(tmp_path):
    command = [
        sys.executable,
        "-c",
        "import to_static as ts; assert ts.value_and_grad(lambda x: x * x if x > 0 else x)(3.0) == (9, 6)",
    ]
    environment = {**os.environ, "TO_STATIC_CACHE_DIR": str(tmp_path / "cache")}
    assert [process.wait() for process in [subprocess.Popen(command, env=environment) for _ in range(2)]] == [
        0,
        0,
    ]
