"""Cuts the trips of a loop into tiles for the threads. Their number depends only on sizes, so results repeat exactly.

The tiles are an attempt. One that comes to a failed check, or to any other call of Python, gives up. What they wrote is
then put back, and the trips run in order, which finds the error and the writes before it that Python would.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.nests import combining
from to_static.executor.cpu.nests.combining import combined, may_overflow, start_of
from to_static.ir import FLOAT64, Constant, Value, bind, ops
from to_static.ir.analysis.folds import Fold
from to_static.ir.primitives import effects

# In scalar instructions: the least that repays waking other threads, and the least for one tile.
LEAST_WORK, _LEAST_TILE_WORK = 60_000, 15_000
# Enough for trips of unequal length to even out.
MOST_TILES = 128
# Past so many elements in all the tiles' own copies, there are no more than so many tiles.
_MOST_PRIVATE, _ENOUGH_TILES = 1 << 15, 16
# Each element that a tile has a copy of must come with this much work.
_WORK_PER_COPY = 4
# Takes the tile's number, its first trip, its number of trips and the folds' values. Gives their new values.
Stretch = Callable[[Value, Value, Value, list[Value]], list[Value]]


def _elements(values: Sequence[Value]) -> Value:
    return ops.cast(ops.as_value(sum(map(ops.size, values))), FLOAT64)


class Tiles(NamedTuple):
    """`length` of the trips go to a tile."""

    trips: Value
    length: Value
    work: Value
    may_fail: bool

    @property
    def number(self) -> Value:
        return (self.trips + self.length - 1) // self.length


def tile_length(count: Value, work: Value, private: Sequence[Value], most: int) -> Value:
    """Each tile has a copy of the `private` values."""
    wanted = ops.minimum(work / (_LEAST_TILE_WORK + _WORK_PER_COPY * 8 * _elements(private)), most)
    wanted = ops.minimum(wanted, ops.maximum(_MOST_PRIVATE / ops.maximum(_elements(private), 1), _ENOUGH_TILES))
    tiles = ops.maximum(ops.cast(wanted, count.dtype), 2)
    return ops.maximum((count + tiles - 1) // tiles, 1)


def pays(count: Value, work: Value, copied: Sequence[Value]) -> Value:
    return (count > 1) & (work >= LEAST_WORK + _WORK_PER_COPY * _elements(copied))


def in_tiles(cut: Tiles, tile: Callable[[Value, Value, Value], None]) -> Value:
    """`tile(number, first, length)` for each. Gives whether all were done."""
    (count, length, work, may_fail), tiles, location = cut, cut.number, ops.active_builder().location
    with ops.active_builder().inside((body := ops.loop_body(tiles, [])).block):
        is_even = ops.settled(ops.eq(count % length, 0)) is True
        first = body.index * length
        tile(body.index, first, length if is_even else ops.minimum(length, count - first))
        body.close(Constant(True), [])
    ops.active_builder().location = location
    loop = ops.add_loop(tiles, True, [], body)
    loop.op.attributes["in_tiles"] = "attempt" if may_fail else "sure"
    loop.op.attributes |= {"work": int(work.data)} if isinstance(work, Constant) else {}
    return loop.trips > 0 if may_fail else Constant(True)


def attempt(cut: Tiles, folds: Sequence[Fold], initial: list[Value], stretch: Stretch) -> list[Value]:
    """Whether it was done, and then the folds' values. They mean nothing if it was not."""
    tiles = cut.number
    parts = [bind(references.cell, ops.full([tiles, *ops.shape(x)], 0, x.dtype)) for x in initial]

    def tile(number: Value, first: Value, length: Value) -> None:
        for part, found in zip(parts, stretch(number, first, length, list(map(start_of, folds, initial)))):
            ops.store(part, [number], found)

    is_done = in_tiles(cut, tile)
    stacks = [bind(references.contents, part) for part in parts]

    def join(number: Value, fits: Value, *so_far: Value) -> list[Value]:
        new = [ops.read(stack, [number]) for stack in stacks]
        for fold, a, b in zip(folds, so_far, new):
            fits = fits & combining.fits(fold, a, b) if may_overflow(fold) else fits
        old = [ops.reshape(x, ops.shape(y)) for x, y in zip(so_far, new)]
        return [fits, *combined(folds, initial, old, new)]

    fits, *totals = ops.repeat(tiles, [Constant(True), *initial], join) if folds else [Constant(True)]
    return [is_done & fits if any(map(may_overflow, folds)) else is_done, *totals]


def undone_unless(run: Callable[[], list[Value]], refs: Sequence[Value], initial: list[Value]) -> list[Value]:
    """`run` is an attempt. If it fails, the memory and the folds are as they were."""
    before = [bind(effects.load, ref) for ref in refs]
    is_done, *totals = run()

    def undo() -> list[Value]:
        for ref, old in zip(refs, before):
            ops.store(ref, [], old)
        return initial

    return [is_done, *ops.cond(is_done, functools.partial(list, totals), undo)]


def new_shadow(ref: Value) -> Value:
    return bind(references.cell, ops.full(ops.shape(ref), 0, np.dtype(np.uint64)))
