"""Cholesky's factorization by blocks, whose rows the threads share. The blocks depend only on the size."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Splat, Strided
from to_static.executor.cpu.llvm.code import Int, literal, scalar_type
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings import lapack
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.ir import INT64, Operation, Primitive

_BLOCK = 96

# Overwrites the lower triangle of one real matrix with its factor. Also gives LAPACK's `info`.
potrf = Primitive(
    "potrf",
    lambda a: [(a.dtype, a.sizes), (INT64, ())],
    multiple=True,
    is_folded=False,
    has_gradient=False,
    is_saved=False,
)


@lowers(potrf)
def _potrf(compiler: Compiler, op: Operation) -> None:
    code, a = compiler.code, compiler.take(op.operands[0])
    size, info = a.shape[0], code.variable("i64", 0)
    one, minus_one = ((scalar_type(a.dtype), literal(x, a.dtype)) for x in (1, -1))

    def at(row: Int, column: Int) -> tuple[Strided, Int]:
        return views.sliced(code, a, [row, column]), size

    def each_block_row(first: Int, is_solve: bool) -> None:
        count = code.rounded_up_quotient(code.sub(size, first), _BLOCK)
        with (task := Task(code)).written_in_line():
            # The longest rows come first.
            row = code.add(first, code.mul(code.sub(code.sub(count, 1), "%task"), _BLOCK))
            height, panel = code.smaller(_BLOCK, code.sub(size, row)), at(row, start)
            if is_solve:
                how = lapack.RIGHT, lapack.LOWER, lapack.TRANSPOSED, lapack.NOT_UNIT
                lapack.call(
                    code, "cblas_{}trsm", a.dtype, lapack.ROW_MAJOR, *how, height, width, one, *at(start, start), *panel
                )
            else:
                sizes = lapack.ROW_MAJOR, lapack.AS_IS, lapack.TRANSPOSED, height, code.sub(row, first), width
                lapack.call(
                    code, "cblas_{}gemm", a.dtype, *sizes, minus_one, *panel, *at(first, start), one, *at(row, first)
                )
                square = lapack.ROW_MAJOR, lapack.LOWER, lapack.AS_IS, height, width
                lapack.call(code, "cblas_{}syrk", a.dtype, *square, minus_one, *panel, one, *at(row, row))
        task.run(count, in_parallel=not code.is_task)

    with code.trips(0, size, _BLOCK, None, is_final=True) as trip:
        start = trip.index
        width = code.smaller(_BLOCK, code.sub(size, start))
        # To LAPACK, the lower triangle of rows is the upper triangle of columns.
        upper = lapack.COLUMN_MAJOR, lapack.letter("U")
        code.store(
            "i64", found := lapack.call(code, "LAPACKE_{}potrf_work", a.dtype, *upper, width, *at(start, start)), info
        )
        trip.goes_on = code.compare("eq", found, 0)
        with code.when(trip.goes_on):
            for is_solve in (True, False):
                each_block_row(code.add(start, width), is_solve)
        code.spend(code.mul(size, size))
    compiler.bind(op.results[0], a)
    compiler.bind(op.results[1], Splat(code.load("i64", info), INT64))
