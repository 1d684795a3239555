"""Searching, and sorting by NumPy's own compiled routines so that ties come in its order."""

from to_static.executor.cpu.llvm import views
from to_static.executor.cpu.llvm.arrays import Computed, Lanes, Position, Strided
from to_static.executor.cpu.llvm.code import Argument, Int, is_native
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.lowerings.ufuncs import table_of
from to_static.executor.cpu.runtime import numpy_routines
from to_static.ir import INT64, Operation, is_half
from to_static.ir.primitives import reductions

# Roughly how many instructions it takes to put an element in its place.
_WORK_PER_ELEMENT = 128
# Each step of a search waits for a load, so several searches go on at once.
_SEARCHES_AT_ONCE = 8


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


@lowers(reductions.searchsorted, only_if=lambda op: is_native(op.operands[0].dtype))
def _searchsorted(compiler: Compiler, op: Operation) -> None:
    """Without branches: every search halves its range the same number of times."""
    code, table, keys = compiler.code, compiler.written_out(op.operands[0], False), compiler.written_out(op.operands[1])
    target, total = compiler.result(op.results[0], keys.shape), code.mul(*keys.shape)
    flat_keys, places = (Strided(x.dtype, [total], [], x.pointer, [1]) for x in (keys, target))
    at_once = min(total, _SEARCHES_AT_ONCE) if isinstance(total, int) else _SEARCHES_AT_ONCE
    length = Lanes(code).integers(str(table.shape[0]))

    def is_before(place: Number, key: Number) -> Number:
        entry, is_left = table.at(Lanes(code), (Position(place.text),)), op.attributes["side"] == "left"
        before = entry.compare("lt" if is_left else "le", key)
        # NaN comes last.
        return before | (key.is_nan() & ~entry.is_nan() if is_left else key.is_nan()) if key.is_float else before

    with code.loop(total, max(at_once, 1)) as first:
        indices: list[Int] = [code.smaller(code.add(first, k), code.sub(total, 1)) for k in range(at_once)]
        wanted = [flat_keys.at(Lanes(code), (Position(index),)) for index in indices]
        passed, left = [Variable(constant(code, 0, INT64)) for _ in indices], Variable(length)
        with code.trips(0, 64, 1, 64, (length > 0).text, is_final=True) as trip:
            # The answer is within `left` of `passed`, inclusive.
            half = (left.get() + 1) >> 1
            for count, key in zip(passed, wanted):
                further = (known := count.get()) + half
                # Without the hint, LLVM makes a branch of it.
                count.set(known.emit(f"select {is_before(further - 1, key)}, {further}, {known}, !unpredictable !{{}}"))
            left.set(left.get() >> 1)
            trip.goes_on = (left.get() > 0).text
        for index, count in zip(indices, passed):
            places.put(Lanes(code), (Position(index),), count.get())
    compiler.bind(op.results[0], target)
