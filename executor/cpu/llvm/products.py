"""The register-blocked kernel behind matrix products and convolutions.

It computes `c[rows..., n] = sum(a[rows..., terms...] * b[terms..., n])`. Elements of `a` are loaded one at a time, so
any strides will do, and a convolution's windows are never copied.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from to_static.executor.cpu.llvm import kernels, views
from to_static.executor.cpu.llvm.arrays import Buffer, Lanes, Position, Strided, dense
from to_static.executor.cpu.llvm.code import Code, Int, memory_type
from to_static.executor.cpu.llvm.summation import PRODUCT_BLOCK, Blocks

# The bytes of `b` that one pass over the rows reads. They stay in the second cache, and mostly in the first.
_PANEL_BYTES = 1 << 16
# With this many rows or fewer, the time goes to reading `b`, which is fastest a few whole rows at a time.
THIN_ROWS = 4
_STREAMED_TERMS, _MOST_STREAMED_TERMS = 8, 8192
_ASSUMED_SIZE = 256
# A factor of this many bytes comes from memory, and the processor does not foresee reads of so many rows at once.
_LEAST_PREFETCHED_BYTES, _BLOCKS_AHEAD, _LINE_BYTES = 1 << 23, 2, 64


def assumed(size: Int) -> int:
    return size if isinstance(size, int) else _ASSUMED_SIZE


def _merged(given: Iterable[tuple[Int, Int, Int]]) -> list[tuple[Int, Int, Int]]:
    """An axis is a size, and its stride in two arrays. This joins those that are one run in both."""
    axes: list[tuple[Int, Int, Int]] = []
    for size, first, second in given:
        match (size, first, second, *(axes[-1] if axes else ())):
            case int(n), int(a), int(b), int(outer), int(c), int(d) if (c, d) == (n * a, n * b):
                axes[-1] = outer * n, a, b
            case _ if size != 1:
                axes.append((size, first, second))
    return axes or [(1, 0, 0)]


def _view(like: Strided, pointer: str, shape: Sequence[Int], strides: Sequence[Int]) -> Strided:
    return Strided(like.dtype, shape, [], pointer, strides)


@dataclass
class Blocking:
    """How many rows, and how many columns, have their sums in registers at once."""

    rows: int
    columns: int
    lanes: int

    @classmethod
    def choose(cls, code: Code, rows: Int, columns: Int, itemsize: int) -> Blocking:
        lanes, spare = kernels.native_width(code, itemsize), code.module.registers * 3 // 4
        most = min(max(spare // min(max(assumed(rows), 1), 6), 1), 12)
        needed = max(-(-columns // lanes), 1) if isinstance(columns, int) else min(most, 4)
        vectors = -(-needed // -(-needed // most))
        height = max(min(spare // vectors, 8), 1)
        if isinstance(rows, int) and rows:
            # The last block is as much work as the others, so the rows are shared out evenly.
            heights = range(height, height * 2 // 3 - (height < 2), -1)
            height = min(heights, key=lambda n: -(-rows // max(n, 1)) * (n + 0.5))
        return cls(max(height, 1) if rows != 1 else 1, vectors * lanes, lanes)


class Product:
    def __init__(self, code: Code, c: Strided, a: Strided, b: Strided) -> None:
        self.code, self.c, self.a, self.b = code, c, a, b
        count = len(c.shape) - 1
        self.row_axes = _merged(zip(c.shape[:-1], a.strides[:count], c.strides[:-1]))
        terms = list(zip(b.shape[:-1], a.strides[count:], b.strides[:-1]))
        if all(isinstance(stride, int) for stride in b.strides):
            terms.sort(key=lambda axis: -abs(assumed(axis[2])))
        self.term_axes = _merged(terms)
        self.rows, self.columns = code.mul(*c.shape[:-1]), c.shape[-1]
        self.blocking = Blocking.choose(code, self.rows, self.columns, a.dtype.itemsize)

    def whole(self) -> None:
        """For a product so small that everything is in cache. The rows of `b` must be contiguous."""
        sizes, a_strides, b_strides = zip(*self.term_axes)
        panel = _view(self.b, self.b.pointer, [*sizes, self.columns], [*b_strides, self.b.strides[-1]])

        def stretch(lanes: Lanes, at: Position) -> None:
            self._blocks(lanes, (at, at), self.a.pointer, a_strides, panel, (0, self.rows), is_whole=True)

        kernels.along(self.code, self.columns, self.blocking.columns, stretch)

    def part(self, rows: tuple[Int, Int], first_column: Int, columns: Int) -> None:
        """A range of rows and some columns, a chunk of the terms at a time."""
        code, b, element = self.code, self.b, memory_type(self.b.dtype)
        sizes, a_strides, b_strides = zip(*self.term_axes)
        is_long = math.prod(map(assumed, sizes)) > _MOST_STREAMED_TERMS or any(isinstance(n, str) for n in sizes)
        is_thin = assumed(self.rows) <= THIN_ROWS and b.strides[-1] == 1
        # BLAS streams one row too, but more than that it sums in long chunks, which lose less.
        is_thin &= not is_long or (self.rows == 1 and assumed(self.columns) > self.blocking.columns)
        most = _STREAMED_TERMS if is_thin else _PANEL_BYTES // (self.blocking.columns * b.dtype.itemsize)
        most = min(most, 2 * PRODUCT_BLOCK)
        cut = next(k for k in range(len(sizes)) if math.prod(map(assumed, sizes[k + 1 :])) <= most)
        chunk = max(most // max(math.prod(map(assumed, sizes[cut + 1 :])), 1), 1)
        if isinstance(sizes[cut], int) and sizes[cut]:
            chunk = -(-sizes[cut] // -(-sizes[cut] // chunk))
        # Rows that lie far apart compete for the same lines of the cache, unless they are packed first.
        is_spread = assumed(b_strides[-1]) > 2 * self.blocking.columns and assumed(self.rows) > 4 * self.blocking.rows
        packs = (is_spread or b.strides[-1] != 1) and all(isinstance(size, int) for size in sizes[cut + 1 :])
        is_far = math.prod(map(assumed, b.shape)) * b.dtype.itemsize >= _LEAST_PREFETCHED_BYTES
        looks_ahead = is_far and not (packs or is_thin) and assumed(self.columns) > 4 * self.blocking.columns
        # One pass is made even with no terms, to write the zeros.
        limit = code.at_least_one(sizes[cut])
        with code.loops(sizes[:cut]) as outer, code.loop(limit, chunk) as start:
            is_even = isinstance(sizes[cut], int) and sizes[cut] and sizes[cut] % chunk == 0
            shape = [chunk if is_even else code.smaller(chunk, code.sub(sizes[cut], start)), *sizes[cut + 1 :]]
            walks = a_strides, b_strides, [1] * len(sizes)
            a_start, b_start, passed = (_offset(code, [*outer, start], strides) for strides in walks)
            resumes = None if passed == 0 else code.compare("ne", passed, 0)
            source = code.offset(b.pointer, element, code.add(b_start, code.mul(first_column, b.strides[-1])))
            strip = _view(b, source, [*shape, columns], [*b_strides[cut:], b.strides[-1]])
            left = code.offset(self.a.pointer, element, a_start)

            def stretch(lanes: Lanes, at: Position) -> None:
                panel, place = strip, at
                if packs:
                    width = lanes.width if lanes.mask is None else code.sub(columns, at.base)
                    panel, place = self._packed(strip, at.base, width, [chunk, *shape[1:]]), Position(0, 1)
                column = Position(code.add(at.base, first_column), 1)
                self._blocks(lanes, (place, column), left, a_strides[cut:], panel, rows, resumes, looks_ahead)

            kernels.along(code, columns, self.blocking.columns, stretch)

    def _packed(self, strip: Strided, first: Int, width: Int, room: Sequence[Any]) -> Strided:
        code, shape = self.code, [*room, self.blocking.columns]
        # A round size lets products with different numbers of terms share their code.
        size = 1 << (math.prod(shape) * strip.dtype.itemsize - 1).bit_length()
        buffer = Buffer(code.stack_array(size, 64))
        strides = dense(code, strip.dtype, shape, buffer).strides
        panel = _view(strip, buffer.pointer, [*strip.shape[:-1], width], strides)
        kernels.fill(code, panel, views.sliced(code, strip, [*[None] * len(room), (first, width, 1)]))
        return panel

    def _prefetch_columns(self, panel: Strided, index: Sequence[Int]) -> None:
        code, width, at = self.code, self.blocking.columns, _offset(self.code, index, panel.strides)
        for ahead in range(_BLOCKS_AHEAD * width, (_BLOCKS_AHEAD + 1) * width, _LINE_BYTES // panel.dtype.itemsize):
            code.prefetch(code.offset(panel.pointer, memory_type(panel.dtype), code.add(at, ahead)))

    def _row(self, row: Int) -> tuple[Int, Int]:
        """Where a row starts in `a` and in `c`."""
        code, index = self.code, []
        for size, _, _ in self.row_axes[:0:-1]:
            above = code.quotient(row, size)
            index.append(code.sub(row, code.mul(above, size)))
            row = above
        _, a_strides, c_strides = zip(*self.row_axes)
        return _offset(code, [row, *index[::-1]], a_strides), _offset(code, [row, *index[::-1]], c_strides)

    def _blocks(
        self,
        lanes: Lanes,
        columns: tuple[Position, Position],
        left: str,
        a_strides: Sequence[Int],
        panel: Strided,
        rows: tuple[Int, Int],
        resumes: str | None = None,
        looks_ahead: bool = False,
        is_whole: bool = False,
    ) -> None:
        """`columns` is where the lanes are in the panel and in `c`. With `resumes`, `c` holds the sums so far."""
        code, height, element = self.code, self.blocking.rows, memory_type(self.a.dtype)
        pieces, places = (kernels.in_registers(lanes, at, self.blocking.lanes) for at in columns)
        with code.loop(rows[1], height, rows[0]) as first:
            # A last block that is too short repeats its last row, and stores the same sums again.
            is_even = isinstance(self.rows, int) and self.rows % height == 0
            numbers = [code.add(first, k) for k in range(height)]
            starts = [self._row(row if is_even else code.smaller(row, code.sub(rows[1], 1))) for row in numbers]
            factors = [_view(self.a, code.offset(left, element, at), panel.shape[:-1], a_strides) for at, _ in starts]
            pointers = (code.offset(self.c.pointer, element, at) for _, at in starts)
            results = [_view(self.c, pointer, [self.columns], self.c.strides[-1:]) for pointer in pointers]
            totals = [[kernels.Accumulator(self.a, code, piece.width, "add") for piece, _ in pieces] for _ in starts]
            groups = zip(results, totals)
            cells = [(result, total, *place) for result, group in groups for total, place in zip(group, places)]
            steps = panel.shape[:-1] if is_whole else []
            blocks = Blocks(code, [total for _, total, _, _ in cells], steps, PRODUCT_BLOCK)
            # The results come from far away, and can be on their way while the terms are summed.
            for result, _, _, place in () if is_whole else cells:
                code.prefetch(code.offset(result.pointer, element, code.mul(place.base, result.strides[0])))
            # A call in this loop would push the sums out of their registers.
            with contextlib.nullcontext() if is_whole else code.uninterrupted(), code.loops(panel.shape[:-1]) as terms:
                term = tuple(map(Position, terms))
                row = [panel.at(piece.anew(), (*term, place)) for piece, place in pieces]
                if looks_ahead:
                    self._prefetch_columns(panel, [*terms, columns[0].base])
                for source, group in zip(factors, totals):
                    factor = source.at(Lanes(code), term)
                    by_width = {x.width: x for x in row}
                    spread = {x.width: code.splat(factor.text, x.element, x.width) for x in by_width.values()}
                    for part, total in zip(row, group):
                        total.set(part.times_plus(part.named(spread[part.width]), total.get()))
                blocks.step()
            blocks.finish()
            # Each chunk is summed from zero, which loses far less than one running sum.
            with contextlib.nullcontext() if resumes is None else code.when(resumes):
                for result, total, piece, place in cells if resumes else ():
                    total.add(result.at(piece.anew(), (place,)))
            for result, total, piece, place in cells:
                result.put(piece, (place,), total.get())


def _offset(code: Code, index: Sequence[Int], strides: Sequence[Int]) -> Int:
    return Lanes(code).combined(list(map(Position, index)), strides).base
