"""Calls of the routines of BLAS and LAPACK that NumPy does not have. LAPACK's matrices are in Fortran order."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Array, Mapped, Splat, Strided
from to_static.executor.cpu.llvm.code import Argument, Code, Int, literal, scalar_type
from to_static.executor.cpu.llvm.numbers import Number
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.runtime import libraries, numpy_routines
from to_static.ir import INT64, Operation, Primitive, Value
from to_static.ir.primitives import solvers

_INT32 = np.dtype(np.int32)
_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
# The constants of CBLAS.
ROW_MAJOR, COLUMN_MAJOR, AS_IS, TRANSPOSED, UPPER, LOWER = 101, 102, 111, 112, 121, 122
NOT_UNIT, LEFT, RIGHT = 131, 141, 142
# The threads share the right-hand sides of a large triangular solve, this many at a time.
_SIDES_PER_TASK = 128

# The values and vectors of one Hermitian matrix, and whether that failed.
heevr = Primitive(
    "heevr",
    lambda a: [(np.finfo(a.dtype).dtype, a.sizes[:1]), (a.dtype, a.sizes), (INT64, ())],
    multiple=True,
    is_folded=False,
    has_gradient=False,
    is_saved=False,
)
# The solution of one system, and LAPACK's `info`.
gesv = dataclasses.replace(heevr, name="gesv", infer=lambda a, b: [(b.dtype, b.sizes), (INT64, ())])


def call(code: Code, name: str, dtype: np.dtype, *given: Int | Strided | Argument) -> str:
    """`name` has a place for the dtype's letter. A number is passed as a C int. Returns LAPACK's `info`."""
    arguments = list[Argument]()
    for item in given:
        if isinstance(item, Strided | tuple):
            arguments.append(("ptr", item.pointer) if isinstance(item, Strided) else item)
        else:
            arguments.append(("i32", item if isinstance(item, int) else code.let(f"trunc i64 {item} to i32")))
    symbol = libraries.blas_routine(name.format(_PREFIXES[dtype.char]))
    if name.startswith("cblas"):
        return code.call("void", symbol, *arguments)
    return code.let(f"sext i32 {code.call('i32', symbol, *arguments)} to i64")


def letter(text: str) -> Argument:
    """Apple's arm64 has the caller widen a `char`, and packs only those on the stack. These all go in registers."""
    return "i32", ord(text)


def _in_fortran_order(compiler: Compiler, matrix: Array) -> Strided:
    """A copy."""
    code = compiler.code
    return views.transposed(code, compiler.copy_of(views.transposed(code, matrix, (1, 0))), (1, 0))


def _discard(compiler: Compiler, *arrays: Strided) -> None:
    for array in arrays:
        compiler.free(array.buffers[0])


def _bind_all(compiler: Compiler, results: list[Value], *arrays: Array) -> None:
    for result, array in zip(results, arrays, strict=True):
        compiler.bind(result, array)


@lowers(solvers.triangular_solve)
def _triangular_solve(compiler: Compiler, op: Operation) -> None:
    code, (left, right), dtype = compiler.code, op.operands, op.results[0].dtype
    a, lower, order = compiler[left], op.attributes["lower"], [*range(left.ndim - 2), left.ndim - 1, left.ndim - 2]
    # The transpose of a factor is solved with where it lies.
    turned = views.transposed(code, a, order)
    is_turned = isinstance(turned, Strided) and turned.strides[-2:] == [turned.shape[-1], 1] and turned.shape[-1] != 1
    a = turned if is_turned else compiler.written_out(left)
    compiler.bind(op.results[0], x := compiler.copy_of(compiler[right]))
    size, sides = x.shape[-2:]
    shape = UPPER + (lower != is_turned), TRANSPOSED if is_turned else AS_IS, NOT_UNIT + op.attributes["unit"]
    one = (
        ("ptr", code.module.constant(np.ones((), dtype).tobytes()))
        if dtype.kind == "c"
        else (scalar_type(dtype), literal(1, dtype))
    )
    with code.when(code.compare("sgt", code.mul(size, sides), 0)), code.loops(x.shape[:-2]) as batch:
        assert isinstance(a, Strided)
        factor, part = (views.sliced(code, array, [*batch, None, None]) for array in (a, x))
        if sides == 1:
            call(code, "cblas_{}trsv", dtype, ROW_MAJOR, *shape, size, factor, size, part, 1)
        else:
            with (task := Task(code)).written_in_line():
                first = code.mul("%task", _SIDES_PER_TASK)
                count, own = code.smaller(_SIDES_PER_TASK, code.sub(sides, first)), views.sliced(code, part, [0, first])
                call(code, "cblas_{}trsm", dtype, ROW_MAJOR, LEFT, *shape, size, count, one, factor, size, own, sides)
            task.run(
                tasks := code.rounded_up_quotient(sides, _SIDES_PER_TASK), in_parallel=tasks != 1 and not code.is_task
            )
        code.spend(code.mul(size, size, sides))


@lowers(solvers.lu)
def _lu(compiler: Compiler, op: Operation) -> None:
    code, packed = compiler.code, _in_fortran_order(compiler, compiler[op.operands[0]])
    rows, columns = packed.shape
    pivots = compiler.allocate(_INT32, [code.smaller(rows, columns)])
    call(
        code,
        "LAPACKE_{}getrf_work",
        packed.dtype,
        COLUMN_MAJOR,
        rows,
        columns,
        packed,
        code.at_least_one(rows),
        pivots,
    )
    code.spend(code.mul(rows, columns, *pivots.shape))

    def from_zero(given: list[Number]) -> Number:
        return given[0].convert("sext", INT64) - 1

    _bind_all(compiler, op.results, packed, compiler.copy_of(Mapped(INT64, pivots.shape, [pivots], from_zero)))
    _discard(compiler, pivots)


@lowers(gesv)
def _gesv(compiler: Compiler, op: Operation) -> None:
    code, (a, x) = compiler.code, [_in_fortran_order(compiler, compiler[value]) for value in op.operands]
    (size, sides), pivots = x.shape, compiler.allocate(_INT32, x.shape[:1])
    info = call(code, "LAPACKE_{}gesv_work", a.dtype, COLUMN_MAJOR, size, sides, a, size, pivots, x, size)
    code.spend(code.mul(size, size, code.add(size, sides)))
    _discard(compiler, a, pivots)
    _bind_all(compiler, op.results, x, Splat(info, INT64))


@lowers(solvers.banded_solve)
def _banded_solve(compiler: Compiler, op: Operation) -> None:
    code, band, x = compiler.code, compiler[op.operands[0]], _in_fortran_order(compiler, compiler[op.operands[1]])
    below, above, definite = (op.attributes[name] for name in ("below", "above", "definite"))
    (size, sides), dtype = x.shape, x.dtype
    right = x, code.at_least_one(size)
    if below == above == 1 and not (definite and dtype.kind == "c"):
        rows = compiler.copy_of(band)
        upper, middle, lower = (views.sliced(code, rows, [k, (int(k == 0), size, 1)]) for k in range(3))
        name, diagonals = ("ptsv", (middle, lower)) if definite else ("gtsv", (lower, middle, upper))
        info = call(code, f"LAPACKE_{{}}{name}_work", dtype, COLUMN_MAJOR, size, sides, *diagonals, *right)
    elif definite:
        rows = _in_fortran_order(compiler, views.sliced(code, band, [(above, below + 1, 1), None]))
        info = call(
            code, "LAPACKE_{}pbsv_work", dtype, COLUMN_MAJOR, letter("L"), size, below, sides, rows, below + 1, *right
        )
    else:
        # The first rows are room for what pivoting fills in.
        rows, pivots = (
            compiler.allocate(dtype, [size, height := 2 * below + above + 1]),
            compiler.allocate(_INT32, [size]),
        )
        compiler.fill(
            views.sliced(code, rows, [None, (below, height - below, 1)]), views.transposed(code, band, (1, 0))
        )
        info = call(
            code, "LAPACKE_{}gbsv_work", dtype, COLUMN_MAJOR, size, below, above, sides, rows, height, pivots, *right
        )
        _discard(compiler, pivots)
    code.spend(code.mul(size, sides, 16 * (below + 1) * (above + 1)))
    _discard(compiler, rows)
    _bind_all(compiler, op.results, x, Splat(info, INT64))


def heevr_symbol(dtype: np.dtype) -> str | None:
    """SciPy's own, since the signs of its vectors differ between builds of LAPACK."""
    return numpy_routines.of_scipys_lapack(_PREFIXES[dtype.char] + ("heevr" if dtype.kind == "c" else "syevr"))


@lowers(heevr)
def _heevr(compiler: Compiler, op: Operation) -> None:
    """Each integer has 8 bytes, so that it serves a build with either width."""
    code, a = compiler.code, _in_fortran_order(compiler, compiler[op.operands[0]])
    size, real = a.shape[0], op.results[0].dtype
    values, vectors = compiler.allocate(real, [size]), compiler.allocate(a.dtype, [size, size])
    supports, info = compiler.allocate(INT64, [code.at_least_one(size), 2]), code.variable("i64", 0)
    count, leading, zero, found = (code.variable("i64", x) for x in (size, code.at_least_one(size), 0, 0))
    # All the vectors, from the lower triangle, with the default tolerance.
    wanted = [*(code.module.constant(text.encode()) for text in "VAL"), count, a.pointer, leading, *[zero] * 5]
    wanted += [found, values.pointer, vectors.pointer, leading, supports.pointer]

    def run(spaces: Iterable[tuple[str, Int]]) -> None:
        rooms = [part for pointer, length in spaces for part in (pointer, code.variable("i64", length))]
        code.call("void", str(heevr_symbol(a.dtype)), *(("ptr", x) for x in (*wanted, *rooms, info)))

    # A first call only says how much room to work in it needs, in the first element of each.
    dtypes = [a.dtype, *[real] * (a.dtype.kind == "c"), INT64]
    answers = [code.slot("[2 x i64]") for _ in dtypes]
    run((answer, -1) for answer in answers)
    type = scalar_type(real)
    lengths = [code.let(f"fptosi {type} {code.load(type, answer)} to i64") for answer in answers[:-1]]
    lengths.append(code.let(f"sext i32 {code.load('i32', answers[-1])} to i64"))
    spaces = [compiler.allocate(dtype, [length]) for dtype, length in zip(dtypes, lengths)]
    run((space.pointer, length) for space, length in zip(spaces, lengths))
    code.spend(code.mul(size, size, size))
    _discard(compiler, a, supports, *spaces)
    status = Splat(code.let(f"sext i32 {code.load('i32', info)} to i64"), INT64)
    _bind_all(compiler, op.results, values, views.transposed(code, vectors, (1, 0)), status)
