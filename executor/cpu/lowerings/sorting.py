"""Sorting by NumPy's own compiled routines, so that ties come in its order."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Computed, Strided
from to_static.executor.cpu.llvm.code import Argument
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.ufuncs import table_of
from to_static.executor.cpu.runtime import numpy_routines
from to_static.ir import INT64, Operation, is_half
from to_static.ir.primitives import reductions

# Roughly how many instructions it takes to put an element in its place.
_WORK_PER_ELEMENT = 128


def _sorter(op: Operation) -> str | None:
    dtype, gives_order = op.operands[0].dtype, op.primitive is reductions.argsort
    return None if is_half(dtype) else numpy_routines.sorter(dtype, gives_order, op.attributes["stable"])


def _sort_rows(compiler: Compiler, op: Operation, *arrays: Strided) -> None:
    code, (*batch, count) = compiler.code, arrays[0].shape
    with code.when(code.compare("sgt", count, 1)), code.loops(batch) as row:
        rows: list[Argument] = [("ptr", views.sliced(code, x, [*row, None]).pointer) for x in arrays]
        status = code.call("i32", str(_sorter(op)), *rows, ("i64", count), ("ptr", "null"))
        code.leave_if(code.let(f"icmp slt i32 {status}, 0"), "out_of_memory")
        code.spend(code.mul(count, _WORK_PER_ELEMENT))


@lowers(reductions.sort, only_if=_sorter)
def _sort(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], target := compiler.take(op.operands[0]))
    _sort_rows(compiler, op, target)


@lowers(reductions.argsort, only_if=_sorter)
def _argsort(compiler: Compiler, op: Operation) -> None:
    keys = compiler.written_out(op.operands[0])
    positions = Computed(INT64, keys.shape, [], lambda lanes, at: lanes.spelled_out(at[-1]))
    compiler.bind(op.results[0], order := compiler.copy_of(positions))
    _sort_rows(compiler, op, keys, order)


@lowers(reductions.partition, reductions.argpartition, only_if=lambda op: not is_half(op.operands[0].dtype))
def _partition(compiler: Compiler, op: Operation) -> None:
    code, (x, kth), gives_order = compiler.code, op.operands, op.primitive is reductions.argpartition
    pivots = compiler.written_out(kth)
    keys = compiler.written_out(x) if gives_order else compiler.take(x, is_last_use=x is not kth)
    compiler.bind(op.results[0], target := compiler.allocate(INT64, keys.shape) if gives_order else keys)
    sizes = table_of(code, "i64", [code.mul(*keys.shape[:-1]), keys.shape[-1], *pivots.shape])
    arrays: list[Argument] = [("ptr", keys.pointer), ("i32", x.dtype.num), ("ptr", pivots.pointer), ("i32", INT64.num)]
    order = ("ptr", target.pointer if gives_order else "null"), ("i64", code.mul(*keys.shape, INT64.itemsize))
    numpy_routines.load()
    code.leave_if(code.call("i1", "ts_partition", *arrays, ("ptr", sizes), *order), "failed")
    code.spend(code.mul(*keys.shape, _WORK_PER_ELEMENT))
