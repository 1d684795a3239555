"""Matrix products: generated register-blocked kernels for small and thin ones, and BLAS for the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from to_static.executor.cpu import kernels, views
from to_static.executor.cpu.arrays import Lanes, Position, Strided
from to_static.executor.cpu.code import Code, Int, literal, scalar_type
from to_static.executor.cpu.control import Compiler
from to_static.executor.cpu.lowerings import lowers
from to_static.ir import Operation

# Up to this many multiplications, calling BLAS and packing its operands costs more than it gains.
LARGEST_GENERATED = 64**3
_ROW_MAJOR, _AS_IS, _TRANSPOSED = 101, 111, 112


def _in_blocks(code: Code, size: Int, block: int, body: Callable[[Int, int], None]) -> None:
    """`body(start, count)` over an axis."""
    whole = size - size % block if isinstance(size, int) else code.sub(size, code.let(f"urem i64 {size}, {block}"))
    if whole != 0:
        with code.loop(whole, block) as start:
            body(start, block)
    if not isinstance(size, int):
        with code.loop(size, start=whole) as start:
            body(start, 1)
    elif size > whole:
        body(whole, size - whole)


def _by_rows(code: Code, c: Strided, a: Strided, b: Strided) -> None:
    """Each element of `a` scales a stretch of a row of `b`."""
    (rows, inner), columns = a.shape, b.shape[1]
    native, spare = kernels.native_width(code, a.dtype.itemsize), code.module.registers * 3 // 4
    needed = -(-columns // native) if isinstance(columns, int) else 2
    most = max(spare // min(rows, 6), 1) if isinstance(rows, int) and rows else 2
    vectors = -(-needed // -(-needed // min(most, 12))) if needed else 1
    block = max(min(spare // vectors, 8), 1)

    def stretch(lanes: Lanes, at: Position) -> None:
        pieces = kernels.in_registers(lanes, at, native)

        def tile(first: Int, count: int) -> None:
            totals = [[kernels.Accumulator(a, code, piece.width, "add") for piece, _ in pieces] for _ in range(count)]
            with code.loop(inner) as k:
                row = [b.at(Lanes(code, piece.width, piece.mask), (Position(k), place)) for piece, place in pieces]
                for offset, group in enumerate(totals):
                    factor = a.at(Lanes(code), (Position(code.add(first, offset)), Position(k)))
                    for part, total in zip(row, group):
                        total.set(
                            part.times_plus(part.named(code.splat(factor.text, part.element, part.width)), total.get())
                        )
            for offset, group in enumerate(totals):
                for (piece, place), total in zip(pieces, group):
                    c.put(piece, (Position(code.add(first, offset)), place), total.get())

        _in_blocks(code, rows, block, tile)

    kernels.along(code, columns, vectors * native, stretch)


def _by_dot_products(code: Code, c: Strided, a: Strided, b: Strided) -> None:
    """For a matrix times one column, with several rows in flight."""
    rows, inner = a.shape
    width = min(kernels.reduction_width(code, inner, a.dtype.itemsize), kernels.native_width(code, a.dtype.itemsize))

    def tile(first: Int, count: int) -> None:
        totals = [kernels.Accumulator(a, code, width, "add") for _ in range(count)]

        def step(lanes: Lanes, at: Position) -> None:
            column = kernels.padded(b.at(lanes, (at, Position(0))), lanes, width, "add")
            for offset, total in enumerate(totals):
                row = kernels.padded(a.at(lanes, (Position(code.add(first, offset)), at)), lanes, width, "add")
                total.set(row.times_plus(column, total.get()))

        kernels.along(code, inner, width, step)
        sums = [total.get() for total in totals]
        if count > 1 and count & (count - 1) == 0 and count <= width and c.strides[0] == 1:
            # Adding neighbouring lanes of two rows at once leaves each row's sum in a lane of its own.
            while len(sums) > 1 or sums[0].width > count:
                pairs: list[Any] = [*zip(sums[::2], sums[1::2])] or [(sums[0], None)]
                span = sums[0].width * min(len(sums), 2)
                sums = [x.lanes(range(0, span, 2), y) + x.lanes(range(1, span, 2), y) for x, y in pairs]
            return c.put(Lanes(code, count), (Position(first, 1), Position(0)), sums[0])
        for offset, total in enumerate(sums):
            c.put(
                Lanes(code),
                (Position(code.add(first, offset)), Position(0)),
                kernels.across_lanes(total, "add"),
            )

    _in_blocks(code, rows, 8 if isinstance(rows, int) else 4, tile)


def _by_blas(code: Code, c: Strided, a: Strided, b: Strided) -> None:
    def narrow(number: Int) -> tuple[str, Any]:
        return "i32", number if isinstance(number, int) else code.let(f"trunc i64 {number} to i32")

    def leading(x: Strided) -> tuple[str, Any]:
        stride = x.strides[0 if x.strides[1] == 1 else 1]
        return narrow(
            max(stride, 1)
            if isinstance(stride, int)
            else code.call("i64", "llvm.smax.i64", ("i64", stride), ("i64", 1))
        )

    type, layouts = (
        scalar_type(a.dtype),
        [("i32", _AS_IS if x.strides[1] == 1 else _TRANSPOSED) for x in (a, b)],
    )
    code.call(
        "void",
        f"scipy_cblas_{'s' if type == 'float' else 'd'}gemm",
        *[("i32", _ROW_MAJOR), *layouts, *map(narrow, (a.shape[0], b.shape[1], a.shape[1]))],
        *[(type, literal(1, a.dtype)), ("ptr", a.pointer), leading(a), ("ptr", b.pointer), leading(b)],
        *[(type, literal(0, a.dtype)), ("ptr", c.pointer), leading(c)],
    )


def _suits_blas(x: Strided) -> bool:
    """One axis is contiguous, and steps along the other never overlap it."""
    for unit, other in ((-1, -2), (-2, -1)):
        stride, size = x.strides[other], x.shape[unit]
        if x.strides[unit] == 1:
            return stride == size or (isinstance(stride, int) and isinstance(size, int) and size <= stride < 2**31)
    return False


@lowers("matmul")
def _matmul(compiler: Compiler, op: Operation) -> None:
    code, result = compiler.code, op.results[0]
    a, b = [compiler.written_out(value, needs_dense=False) for value in op.operands]
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    sizes = [size for size in (rows, inner, columns) if isinstance(size, int)]
    is_thin = any(isinstance(size, int) and size <= 4 for size in (rows, columns))
    use_blas = a.dtype.kind == "f" and not is_thin and (len(sizes) < 3 or rows * inner * columns > LARGEST_GENERATED)
    if use_blas:
        a, b = [x if _suits_blas(x) else compiler.written_out(value) for x, value in zip((a, b), op.operands)]
    elif columns != 1 and rows != 1 and b.strides[-1] != 1:
        b = compiler.written_out(op.operands[1])
    c = compiler.result(result, [*a.shape[:-1], columns])
    compiler.kernel_count += 1
    if len(sizes) < 3:
        compiler.spend(code.mul(*c.shape, inner))
    with code.loops(a.shape[:-2]) as batch:
        parts = [views.sliced(code, x, [*batch, None, None]) for x in (c, a, b)]
        flipped = [views.transposed(code, parts[k], [1, 0]) for k in (0, 2, 1)]
        if use_blas:
            _by_blas(code, *parts)
        elif columns == 1:
            _by_rows(code, *flipped) if a.strides[-2] == 1 != a.strides[-1] else _by_dot_products(code, *parts)
        elif rows == 1 and b.strides[-1] != 1:
            _by_dot_products(code, *flipped)
        else:
            _by_rows(code, *parts)
