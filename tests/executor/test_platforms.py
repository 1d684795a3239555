"""What native code assumes of the system, its libraries and the processor."""

import concurrent.futures
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.linalg

import to_static as ts
from tests.systems import importing_from
from to_static.executor.cpu.llvm import instructions
from to_static.executor.cpu.llvm.numbers import from_libm
from to_static.executor.cpu.runtime import jit, libraries, strided, symbols
from to_static.ir import PRIMITIVES
from to_static.static import InputSpec

CALLS = """
@table = external global i64
declare double @outer(double)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
define double @own(double %x, i64 %count) {
  %room = alloca i8, i64 %count
  call void @llvm.memset.p0.i64(ptr %room, i8 1, i64 %count, i1 true)
  store ptr %room, ptr @table
  %y = call double @outer(double %x)
  ret double %y
}"""


def object_for(system, text):
    jit.target()
    machine = llvm.Target.from_triple(f"{jit.target().triple.split('-')[0]}-{system}")
    # On Windows, llvmlite asks for ELF by adding to the triple.
    return machine.create_target_machine(codemodel="large", jit=True).emit_object(llvm.parse_assembly(text))


@pytest.mark.parametrize("system", ["unknown-linux-gnu", "apple-darwin", "pc-windows-msvc-elf"])
def test_the_names_that_an_object_needs_are_read_from_it(system):
    if "windows" in system and not jit.target().is_x86:
        pytest.skip("Windows is supported on x86-64")
    names = set(symbols.undefined_in(object_for(system, CALLS))) - {"_GLOBAL_OFFSET_TABLE_"}
    assert names == {"table", "outer", "memset", *["__chkstk"] * ("windows" in system)}


def test_a_missing_symbol_is_an_error_at_the_users_line(monkeypatch):
    def bend(x):
        return np.arctan(x)

    monkeypatch.setitem(instructions.INSTRUCTIONS, PRIMITIVES["atan"], lambda x: from_libm("no_such_function", x))
    with pytest.raises(ts.ConversionError, match=r"(?s)test_platforms.py:\d+: .*`no_such_function`.*interpreter"):
        ts.to_static(bend)(np.float64(1))
    assert ts.to_static(bend, backend="interpreter")(np.float64(1)) == np.arctan(1)


def test_a_system_that_forbids_generated_code_is_named(monkeypatch):
    def forbidden():
        raise OSError(13, "cannot allocate executable memory")

    monkeypatch.setattr(llvm, "check_jit_execution", forbidden)
    with pytest.raises(ts.ConversionError, match="(?s)does not let this process run code.*interpreter"):
        jit.Target(())


def test_each_system_defines_the_same_functions():
    defined = []
    for file in ("posix.ll", "windows.ll"):
        llvm.parse_assembly(libraries.source_of("runtime.ll", file)).verify()
        defined.append(re.findall(r"^define .*", libraries.source_of(file), re.MULTILINE))
    assert defined[0] == defined[1] != []


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_casts_out_of_range_give_what_numpy_does_for_one_element(source):
    x = np.array([np.nan, np.inf, -np.inf, -1.5, -300, 300, 7e4, 3e9, -3e9, 5e9, 1e19, -1e19, 1e20], source)
    dtypes = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    got = ts.to_static(lambda x: [x.astype(dtype) for dtype in dtypes])(x)
    for dtype, result in zip(dtypes, got):
        assert result.tolist() == [int(item.astype(dtype)) for item in x], dtype


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_rows_too_far_apart_for_blas_are_given_one_at_a_time(is_dynamic, monkeypatch):
    def products(a, b):
        return a @ b.T, a.T @ b, a[:, :70].T @ b[:, :70]

    monkeypatch.setattr(libraries, "LARGEST_BLAS_SIZE", 100)
    monkeypatch.setattr("to_static.executor.cpu.lowerings.matmul._BLAS_PIECE", (64, 64, 48))
    a, b = np.random.default_rng(0).normal(size=(2, 90, 230))
    static = ts.to_static(products, [InputSpec([None, None], "float64")] * 2 if is_dynamic else None)
    for got, expected in zip(static(a, b), products(a, b)):
        np.testing.assert_allclose(got, expected, atol=1e-11)


@pytest.mark.sweep
@pytest.mark.skipif(sys.platform != "linux", reason="16 GB of zeros take no memory only where pages come on demand")
def test_a_product_of_rows_longer_than_a_c_int():
    a = np.zeros((2, 2**31 + 8), "float32")
    a[:, 0], a[:, -1] = (1, 2), (3, 4)
    static = ts.to_static(lambda a: a @ a.T, [InputSpec([None, None])])
    assert static(a).tolist() == [[10, 14], [14, 20]]


@pytest.mark.parametrize(
    "solve",
    [np.linalg.solve, scipy.linalg.solve_triangular, lambda a, b: scipy.linalg.lu_factor(b)[0]],
    ids=["solve", "triangular", "lu"],
)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_matrix_too_large_for_lapack_is_an_error(solve, is_dynamic, monkeypatch):
    monkeypatch.setattr(libraries, "LARGEST_BLAS_SIZE", 100)
    specs = [InputSpec([20, 20], "float64"), InputSpec([20, None], "float64")] if is_dynamic else None
    a, b = np.eye(20) + 0.01, np.random.default_rng(0).normal(size=(20, 101))
    with pytest.raises(OverflowError, match="more than 100 rows or columns"):
        ts.to_static(lambda a, b: solve(a, b), specs)(a, b)
    np.testing.assert_allclose(ts.to_static(lambda a, b: solve(a, b), specs)(a, b[:, 1:]), solve(a, b[:, 1:]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_eigenvectors_are_those_of_scipys_own_lapack(dtype):
    static = ts.to_static(lambda a: scipy.linalg.eigh(a), [InputSpec([None, None], dtype)])
    for size in (1, 20, 70):
        real, imaginary = np.random.default_rng(size).normal(size=(2, size, size))
        a = (real + 1j * imaginary if dtype == "complex128" else real).astype(dtype)
        np.testing.assert_allclose(static(a)[1], scipy.linalg.eigh(a)[1], atol=1e-4)
    assert "Host calls: 0" in static.explain(a)


def test_threads_that_call_one_function_keep_their_own_memory():
    static = ts.to_static(lambda x: (y := x * 2) + y.sum())
    calls = 200 if getattr(sys, "_is_gil_enabled", lambda: True)() else 50_000

    def work(k):
        small, large = np.full(100, float(k)), np.full(40_000, float(k))
        # A large result goes back to a context when it is dropped.
        return {(static(small)[0] / k, static(large)[-1] / k if turn % 50 == 0 else 80_002) for turn in range(calls)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 5))) == [{(202, 80_002)}] * 4


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_a_call_leaves_alone_what_another_thread_writes_to_a_strided_array(dtype):
    table = np.full((2, 4), np.nan, dtype)[:, :2]

    def other_thread():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(table.__setitem__, (1, 1), 7).result()

    def program(target):
        other_thread()
        target[0, 0] = 3
        raise KeyError

    with concurrent.futures.ThreadPoolExecutor(1) as pool, pytest.raises(KeyError):
        pool.submit(strided.on_copies, program, [0], table).result()
    np.testing.assert_array_equal(table, [[3, np.nan], [np.nan, 7]])


def test_threads_write_their_own_rows_of_one_array_in_fortran_order():
    @ts.to_static
    def count(table, row, steps):
        x = 0.0
        for _ in range(steps):
            x = np.sin(x + table[row, 1])
        table[row, 1] += 1
        return x

    table = np.zeros((2, 3), order="F")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda row: [count(table, np.int64(row), np.int64(20_000)) for _ in range(40)], range(2)))
    assert table.tolist() == [[0, 40, 0]] * 2


FOR_APPLE_SILICON = """
import llvmlite.binding as llvm, numpy as np, to_static as ts
from to_static.executor.cpu.runtime import jit

texts, load = [], jit.Library.__init__
jit.Library.__init__ = lambda self, text, *rest, **named: (texts.append(text), load(self, text, *rest, **named))[1]
(here := jit.target()).vector_bytes, here.registers = 16, 32

def narrowed(xs):
    return [(x > 0, (x > 1) | (x < 0), x.astype("i8").astype("i1"), np.where(x > 0, x, 0).astype("u1")) for x in xs]

xs = [np.arange(np.prod(shape), dtype=float).reshape(shape) for shape in (2, 3, 5, 7, (4, 3))]
for got, want in zip(ts.to_static(narrowed)(xs), narrowed(xs)):
    assert all(map(np.array_equal, got, want))
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
here.triple, here.cpu, here.features = "arm64-apple-darwin24", "apple-m1", ""
print(*(jit._emitted(text, 2, llvm.TargetMachine.emit_assembly) for text in texts if "x86" not in text))
"""


def test_code_for_apple_silicon_can_be_generated_and_keeps_its_rules():
    """In a child, since LLVM aborts on what it cannot do."""
    command, root = [sys.executable, "-c", FOR_APPLE_SILICON], Path(__file__).parents[2]
    done = subprocess.run(command, env=importing_from(root), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "_program:" in done.stdout and not re.search(r"\b[xw]18\b", done.stdout)
    assert re.search(r"_ts_host:[^:]*?add\tx29, sp", done.stdout)
