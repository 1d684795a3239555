"""Vector loops over arrays: filling memory, and reducing."""

import math
from collections.abc import Callable, Sequence

from to_static.executor.cpu.llvm.arrays import Array, Index, Lanes, Position, Strided
from to_static.executor.cpu.llvm.code import Code, Int, lane_numbers
from to_static.executor.cpu.llvm.instructions import combined
from to_static.executor.cpu.llvm.numbers import Number, Variable, constant
from to_static.executor.cpu.llvm.summation import SUM_BLOCK, Blocks
from to_static.ir import BOOL
from to_static.ir.primitives.reductions import neutral_element

Body = Callable[[Lanes, Position], None]
_LEAST_IN_STRIPS = 1 << 13


def native_width(code: Code, itemsize: int) -> int:
    # A complex double is computed on as two doubles.
    return min(code.module.vector_bytes // min(itemsize, 8), 16)


def along(code: Code, size: Int, width: int, body: Body) -> None:
    """Run `body` over an axis, `width` lanes at a time. A tail of known length is a shorter vector."""
    if (whole := code.rounded_down(size, width)) != 0:
        with code.loop(whole, width) as start:
            body(Lanes(code, width), Position(start, 1))
    if isinstance(size, int) and size % width:
        body(Lanes(code, size % width), Position(whole, 1))
    elif not isinstance(size, int) and width > 1:
        with code.when(code.compare("slt", whole, size)):
            left = code.splat(code.let(f"trunc i64 {code.sub(size, whole)} to i32"), "i32", width)
            mask = code.let(f"icmp slt <{width} x i32> {lane_numbers(range(width))}, {left}")
            body(Lanes(code, width, mask), Position(whole, 1))


def step_count(size: Int, width: int) -> int | None:
    """How many times `along` runs its body."""
    return -(-size // width) if isinstance(size, int) else None


def in_registers(lanes: Lanes, at: Position, native: int) -> list[tuple[Lanes, Position]]:
    """The same lanes in pieces that each fit one register. LLVM keeps any other running total as scalars."""
    code, pieces = lanes.code, []
    for start in range(0, lanes.width, native):
        count = min(native, lanes.width - start)
        width, mask = 1 << (count - 1).bit_length(), None
        if lanes.mask is not None:
            mask = code.shuffle("i1", lanes.width, lanes.mask, "poison", range(start, start + count))
        elif count < width:
            mask = lane_numbers([int(lane < count) for lane in range(width)], "i1")
        pieces.append((Lanes(code, width, mask), Position(code.add(at.base, start), 1)))
    return pieces


def _vector_axis(shape: Sequence[Int]) -> int:
    return max((axis for axis, size in enumerate(shape) if size != 1), default=len(shape) - 1)


def _index(rank: int, *parts: dict[int, Position]) -> Index:
    merged = {axis: position for part in parts for axis, position in part.items()}
    return tuple(merged.get(axis, Position(0)) for axis in range(rank))


def _at(axes: Sequence[int], numbers: Sequence[Int]) -> dict[int, Position]:
    return dict(zip(axes, map(Position, numbers)))


def as_vectors(code: Code, target: Strided, source: Array) -> tuple[Strided, Array]:
    """Both flattened, if that takes no index arithmetic, or else as they are."""
    if len(target.shape) > 1 and target.is_dense:
        size = code.mul(*target.shape)
        if (flat := source.flattened(size, {})) is not None:
            return Strided(target.dtype, [size], target.buffers, target.pointer, [1], True), flat
    return target, source


def fill(code: Code, target: Strided, source: Array, mode: str = "set") -> None:
    """Write `source` over `target`, or combine the two with the primitive that `mode` names."""
    target, source = as_vectors(code, target, source)

    def write(lanes: Lanes, index: Index) -> None:
        value = source.at(lanes, index)
        target.put(lanes, index, value if mode == "set" else combined(mode, target.at(lanes, index), value))

    shape, rank = target.shape, len(target.shape)
    if not rank:
        return write(Lanes(code), ())
    axis = _vector_axis(shape)
    if mode == "set" and (other := _axis_to_transpose(code, target, source, axis)) is not None:
        return _fill_transposed(code, target, source, axis, other)
    width = native_width(code, source.itemsize) if target.strides[axis] in (1, -1) else 1
    # Two registers at a time hide latency, and let a short row be one vector with no loop. A wide stencil has no room.
    width *= 2 if width > 1 and isinstance(shape[axis], int) and source.loads <= 3 * code.module.registers else 1
    if order := _order_for_strips(source, axis):

        def strip(lanes: Lanes, at: Position) -> None:
            with code.loops([shape[k] for k in order]) as inner:
                write(lanes.anew(), _index(rank, _at(order, inner), {axis: at}))

        return along(code, shape[axis], width, strip)
    with code.loops(shape[:axis]) as outer:
        place = _at(range(axis), outer)
        along(code, shape[axis], width, lambda lanes, at: write(lanes, _index(rank, place, {axis: at})))


def _order_for_strips(source: Array, axis: int) -> list[int]:
    """For a large array whose lanes lie farthest apart, as a convolution's kernel does, the other axes as they lie.

    A few lanes then go through all of those, so that each line of the cache is fetched once.
    """
    if not isinstance(source, Strided) or not all(isinstance(n, int) for n in (*source.shape, *source.strides)):
        return []
    sizes, strides = list(map(int, source.shape)), [abs(int(n)) for n in source.strides]
    first, *rest = sorted(range(len(sizes)), key=lambda k: -strides[k] * (sizes[k] > 1))
    return rest if first == axis and 1 in strides and math.prod(sizes) >= _LEAST_IN_STRIPS else []


def _axis_to_transpose(code: Code, target: Strided, source: Array, axis: int) -> int | None:
    """The axis along which `source` is contiguous, if that is not the target's and both hold whole vectors."""
    width = native_width(code, source.itemsize)
    if not isinstance(source, Strided) or target.strides[axis] != 1 or source.strides[axis] in (0, 1) or width < 4:
        return None
    is_long = [not isinstance(size, int) or size >= width for size in target.shape]
    found = (k for k, stride in enumerate(source.strides) if stride == 1 and is_long[k] and is_long[axis])
    return next(found, None) if source.dtype.itemsize in (4, 8) else None


def _fill_transposed(code: Code, target: Strided, source: Array, axis: int, other: int) -> None:
    """Square blocks are turned in registers. Gathering the lanes one by one is several times slower."""
    width, shape, rank = native_width(code, source.itemsize), target.shape, len(target.shape)
    rest = [k for k in range(rank) if k not in (axis, other)]
    whole = {k: code.rounded_down(shape[k], width) for k in (axis, other)}
    with code.loops([shape[k] for k in rest]) as numbers:

        def index(along_axis: Position, along_other: Position) -> Index:
            return _index(rank, _at(rest, numbers), {axis: along_axis, other: along_other})

        def copy(lanes: Lanes, at: Index) -> None:
            target.put(lanes, at, source.at(lanes, at))

        with code.loop(whole[axis], width) as i, code.loop(whole[other], width) as j:
            lanes, half = Lanes(code, width), width // 2
            rows = [source.at(lanes, index(Position(code.add(i, k)), Position(j, 1))) for k in range(width)]
            for _ in range(width.bit_length() - 1):
                mixes = [[start + n // 2 + n % 2 * width for n in range(width)] for start in (0, half)]
                rows = [rows[k].lanes(mix, rows[k + half]) for k in range(half) for mix in mixes]
            for k, row in enumerate(rows):
                target.put(lanes, index(Position(i, 1), Position(code.add(j, k))), row)
        if whole[other] != shape[other]:
            with code.loop(shape[other], start=whole[other]) as j:
                along(code, whole[axis], width, lambda lanes, at: copy(lanes, index(at, Position(j))))
        if whole[axis] != shape[axis]:
            with code.loop(shape[other]) as j:
                size = code.sub(shape[axis], whole[axis])
                along(
                    code,
                    size,
                    width,
                    lambda lanes, at: copy(lanes, index(Position(code.add(at.base, whole[axis]), 1), Position(j))),
                )


def across_lanes(total: Number, mode: str) -> Number:
    """Combine a vector whose width is a power of two."""
    if total.dtype == BOOL and total.width > 1:
        bits = total.code.let(f"bitcast {total} to i{total.width}")
        test = "ne i{} {}, 0" if mode in ("add", "maximum") else "eq i{} {}, -1"
        return Number(total.code, total.code.let("icmp " + test.format(total.width, bits)), BOOL, 1)
    while total.width > 1:
        half = total.width // 2
        total = combined(mode, total.lanes(range(half)), total.lanes(range(half, 2 * half)))
    return total


def padded(value: Number, lanes: Lanes, width: int, mode: str) -> Number:
    """`width` lanes, with the neutral element in those that hold nothing."""
    neutral = value.like(neutral_element(mode, value.dtype))
    if lanes.mask is not None:
        return value.emit(f"select <{width} x i1> {lanes.mask}, {value}, {neutral}")
    if value.width == width:
        return value
    if value.width == 1:
        wide = constant(value.code, neutral_element(mode, value.dtype), value.dtype, width)
        return wide.emit(f"insertelement {wide}, {value}, i64 0")
    return value.lanes([min(lane, value.width) for lane in range(width)], neutral)


class Accumulator(Variable):
    def __init__(self, like: Array, code: Code, width: int, mode: str) -> None:
        super().__init__(constant(code, neutral_element(mode, like.dtype), like.dtype, width))
        self.mode = mode

    def add(self, value: Number) -> None:
        self.set(combined(self.mode, self.get(), value))


def reduction_width(code: Code, size: Int, itemsize: int) -> int:
    width = native_width(code, itemsize)
    if width == 1 or not isinstance(size, int):
        return width if width == 1 else 2 * width
    if size >= 16 * width:
        return 4 * width
    return min(2 * width if size >= 4 * width else width, 1 << max(size - 1, 0).bit_length())


def reduce(code: Code, target: Strided, source: Array, axes: Sequence[int], mode: str) -> None:
    if not target.shape and (flat := source.flattened(code.mul(*source.shape), {})) is not None:
        source, axes = flat, [0]
    shape, rank, inner = source.shape, len(source.shape), _vector_axis(source.shape)
    kept = [axis for axis in range(rank) if axis not in axes]
    outer, summed = ([axis for axis in group if axis != inner] for group in (kept, axes))
    width = reduction_width(code, shape[inner], source.itemsize)

    def result_index(*parts: dict[int, Position]) -> Index:
        index = _index(rank, *parts)
        return tuple(index[axis] for axis in kept)

    def blocks_for(total: Accumulator, *steps: int | None) -> Blocks:
        return Blocks(code, [total] * (mode == "add"), [*(shape[axis] for axis in summed), *steps], SUM_BLOCK)

    with code.loops([shape[axis] for axis in outer]) as numbers:
        place = _at(outer, numbers)
        if inner in axes:
            total = Accumulator(source, code, width, mode)
            blocks = blocks_for(total, step_count(shape[inner], width))
            with code.loops([shape[axis] for axis in summed]) as others:

                def add_row(lanes: Lanes, at: Position) -> None:
                    terms = source.at(lanes, _index(rank, place, _at(summed, others), {inner: at}))
                    total.add(padded(terms, lanes, width, mode))
                    blocks.step()

                along(code, shape[inner], width, add_row)
            blocks.finish()
            target.put(Lanes(code), result_index(place), across_lanes(total.get(), mode))
            return

        def reduce_columns(lanes: Lanes, at: Position) -> None:
            ((lanes, at),) = in_registers(lanes, at, width) if lanes.mask is None else [(lanes, at)]
            total = Accumulator(source, code, lanes.width, mode)
            blocks = blocks_for(total)
            with code.loops([shape[axis] for axis in summed]) as others:
                total.add(source.at(lanes.anew(), _index(rank, place, _at(summed, others), {inner: at})))
                blocks.step()
            blocks.finish()
            target.put(lanes, result_index(place, {inner: at}), total.get())

        along(code, shape[inner], width, reduce_columns)
