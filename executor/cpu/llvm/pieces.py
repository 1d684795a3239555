"""Shares a large fill among the threads. Each element is computed alone, so no result depends on the pieces."""

import math

from to_static.executor.cpu.llvm import kernels, views
from to_static.executor.cpu.llvm.arrays import Array, Strided
from to_static.executor.cpu.llvm.code import Code, Int
from to_static.executor.cpu.llvm.tasks import Task

# In instructions on one double: the least that repays waking other threads, and the least for one piece.
LEAST_SHARED_WORK, _LEAST_PIECE_WORK = 100_000, 16_000
_MOST_PIECES = 32
# Pieces along the last axis are whole lines of the cache.
_ALIGNMENT = 64
_ENOUGH_ROWS = 8
# Shared values count again for each use, so the estimate of a long recipe is too high.
_HIGHEST_COST = 64
# A loop's other fills leave each piece in the cache of its own core, from which one thread would have to fetch it.
_LOWEST_COST_IN_A_LOOP = 8


def _axis_to_cut(shape: list[Int]) -> int:
    sizes = [n if isinstance(n, int) else _ENOUGH_ROWS for n in shape]
    return next((axis for axis, size in enumerate(sizes) if size >= _ENOUGH_ROWS), sizes.index(max(sizes)))


def _is_worth_sharing(code: Code, shape: list[Int], cost: int) -> bool:
    """A size that only the run knows is as likely to be tiny, in a vector or in an inner loop."""
    if code.is_task or not shape:
        return False
    known = [n for n in shape if isinstance(n, int)]
    if len(known) == len(shape):
        return math.prod(known) * cost >= LEAST_SHARED_WORK
    is_grid = sum(n not in range(_ENOUGH_ROWS) for n in shape) > 1
    return is_grid and code.open_loops <= 1 and code.module.routines is None


def fill(code: Code, target: Strided, source: Array, mode: str) -> None:
    cost = max(min(source.cost + 1 + (mode != "set"), _HIGHEST_COST), _LOWEST_COST_IN_A_LOOP * (code.open_loops > 0))
    cost = max(cost * min(source.itemsize, 8) // 8, 1)
    if not _is_worth_sharing(code, target.shape, cost):
        with code.shared(target.shape):
            return kernels.fill(code, target, source, mode)
    work = code.mul(*target.shape, cost)
    target, source = kernels.as_vectors(code, target, source)
    size = target.shape[axis := _axis_to_cut(target.shape)]
    wanted = code.at_least_one(code.smaller(code.quotient(work, _LEAST_PIECE_WORK), _MOST_PIECES))
    if isinstance(work, str):
        wanted = code.select(code.compare("slt", work, LEAST_SHARED_WORK), "i64", 1, wanted)
    unit = _ALIGNMENT if axis == len(target.shape) - 1 else 1
    length = code.mul(code.at_least_one(code.rounded_up_quotient(size, code.mul(wanted, unit))), unit)
    with (task := Task(code, work if isinstance(work, int) else None)).written_in_line():
        start = code.mul("%task", length)
        is_even = isinstance(size, int) and isinstance(length, int) and size % length == 0
        own = start, length if is_even else code.smaller(length, code.sub(size, start)), 1
        key = [own if k == axis else None for k in range(len(target.shape))]
        with code.shared(target.shape):
            kernels.fill(code, views.sliced(code, target, key), views.sliced(code, source, key), mode)
    task.run(code.rounded_up_quotient(size, length), in_parallel=True)
