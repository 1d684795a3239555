"""Matrix products and convolutions: which kernel computes each, and how it is shared among threads."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from to_static.executor.cpu.llvm import kernels, views
from to_static.executor.cpu.llvm.absorption import absorb
from to_static.executor.cpu.llvm.arrays import Lanes, Mapped, Position, Splat, Strided, dense_strides
from to_static.executor.cpu.llvm.code import Code, Int, literal, scalar_type
from to_static.executor.cpu.llvm.instructions import can_combine, times_i
from to_static.executor.cpu.llvm.numbers import Number
from to_static.executor.cpu.llvm.products import THIN_ROWS, Blocking, Product, assumed
from to_static.executor.cpu.llvm.summation import PRODUCT_BLOCK, Blocks
from to_static.executor.cpu.llvm.tasks import Task
from to_static.executor.cpu.lowerings import lapack
from to_static.executor.cpu.lowerings.compiler import Compiler, lowers
from to_static.executor.cpu.runtime import libraries
from to_static.ir import Operation
from to_static.ir.primitives import convolution, linalg, shapes
from to_static.ir.primitives.convolution import window_strides

# Counts of multiplications: up to the first a product is written in line, and from the second it is worth threads.
LARGEST_INLINE, LEAST_SHARED = 64**3, 1 << 21
# BLAS also packs the left factor, which pays only when every size is at least this. It runs on one thread, so it takes
# less in a tile.
LEAST_BLAS_SIZE, LEAST_BLAS_SIZE_IN_TILE, _LEAST_BLAS_ROWS = 1024, 704, 96
# With vectors this wide, a block has so many columns that packing the left factor never pays.
_WIDE_VECTOR_BYTES = 64
_LEAST_SYMMETRIC_SIZE = 192
# For so few, reordering a whole kernel takes longer than the convolution. Each task packs its own part as it goes.
_MOST_PIXELS_FOR_PACKING = 256
_TASKS, _LEAST_TASK_BLOCKS, _MOST_TASK_BLOCKS = 8, 16, 64
# The most rows, columns and terms in one call of BLAS, which cannot be interrupted.
_BLAS_PIECE = 2048, 2048, 768


def _in_blocks(code: Code, size: Int, block: int, body: Callable[[Int, int], None]) -> None:
    """`body(start, count)` over an axis."""
    whole = code.rounded_down(size, block)
    if whole != 0:
        with code.loop(whole, block) as start:
            body(start, block)
    if not isinstance(size, int):
        with code.loop(size, start=whole) as start:
            body(start, 1)
    elif size % block:
        body(whole, size % block)


def _by_dot_products(code: Code, c: Strided, a: Strided, b: Strided) -> None:
    """For a matrix times one column, with several rows in flight."""
    rows, inner = a.shape
    width = min(kernels.reduction_width(code, inner, a.dtype.itemsize), kernels.native_width(code, a.dtype.itemsize))

    def tile(first: Int, count: int) -> None:
        totals = [kernels.Accumulator(a, code, width, "add") for _ in range(count)]
        blocks = Blocks(code, totals, [kernels.step_count(inner, width)], PRODUCT_BLOCK)

        def step(lanes: Lanes, at: Position) -> None:
            column = kernels.padded(b.at(lanes, (at, Position(0))), lanes, width, "add")
            for offset, total in enumerate(totals):
                row = kernels.padded(a.at(lanes, (Position(code.add(first, offset)), at)), lanes, width, "add")
                total.set(row.times_plus(column, total.get()))
            blocks.step()

        kernels.along(code, inner, width, step)
        blocks.finish()
        sums = [total.get() for total in totals]
        if count > 1 and count & (count - 1) == 0 and count <= width and c.strides[0] == 1:
            # Adding neighbouring lanes of two rows at once leaves each row's sum in a lane of its own.
            while len(sums) > 1 or sums[0].width > count:
                pairs: Sequence[tuple[Number, Number | None]] = [*zip(sums[::2], sums[1::2])] or [(sums[0], None)]
                span = sums[0].width * min(len(sums), 2)
                sums = [x.lanes(range(0, span, 2), y) + x.lanes(range(1, span, 2), y) for x, y in pairs]
            return c.put(Lanes(code, count), (Position(first, 1), Position(0)), sums[0])
        for offset, total in enumerate(sums):
            c.put(Lanes(code), (Position(code.add(first, offset)), Position(0)), kernels.across_lanes(total, "add"))

    _in_blocks(code, rows, 8 if isinstance(rows, int) else 4, tile)


def _unless_too_far(code: Code, stride: Int, usual: Int, instead: int) -> Int:
    if isinstance(stride, int):
        return usual if stride <= libraries.LARGEST_BLAS_SIZE else instead
    return code.select(code.compare("sle", stride, libraries.LARGEST_BLAS_SIZE), "i64", usual, instead)


def _by_blas(code: Code, c: Strided, a: Strided, b: Strided) -> None:
    sizes, pieces = (*c.shape, a.shape[1]), list[Int](_BLAS_PIECE)
    # Rows that lie further apart than BLAS can be told are given to it one at a time.
    for axis, stride in zip((0, 1, 0, 2, 2, 1), (*c.strides, *a.strides, *b.strides)):
        pieces[axis] = _unless_too_far(code, stride, pieces[axis], 1)
    # One pass is made even with no terms, to write the zeros.
    passes = *c.shape, code.at_least_one(a.shape[1])
    with code.loops([code.rounded_up_quotient(size, piece) for size, piece in zip(passes, pieces)]) as numbers:
        starts = [code.mul(number, piece) for number, piece in zip(numbers, pieces)]
        parts = zip(starts, sizes, pieces)
        rows, columns, terms = ((at, code.smaller(piece, code.sub(size, at)), 1) for at, size, piece in parts)
        kept = code.let(f"uitofp i1 {code.compare('ne', terms[0], 0)} to {scalar_type(a.dtype)}")
        keys = (c, [rows, columns]), (a, [rows, terms]), (b, [terms, columns])
        _gemm(code, kept, *(views.sliced(code, x, key) for x, key in keys))
        code.spend(code.mul(rows[1], columns[1], code.add(terms[1], 1)))


def _gemm(code: Code, kept: str, c: Strided, a: Strided, b: Strided) -> None:
    """`c = kept * c + a @ b`."""

    def matrix(x: Strided) -> tuple[Strided, Int]:
        stride = code.at_least_one(x.strides[0 if x.strides[1] == 1 else 1])
        return x, _unless_too_far(code, stride, stride, max(_BLAS_PIECE))

    type, layouts = scalar_type(a.dtype), [lapack.AS_IS if x.strides[1] == 1 else lapack.TRANSPOSED for x in (a, b)]
    how, one = (lapack.ROW_MAJOR, *layouts, a.shape[0], b.shape[1], a.shape[1]), (type, literal(1, a.dtype))
    lapack.call(code, "cblas_{}gemm", a.dtype, *how, one, *matrix(a), *matrix(b), (type, kept), *matrix(c))


def _suits_blas(x: Strided) -> bool:
    """One axis is contiguous, and steps along the other never overlap it."""
    for unit, other in ((-1, -2), (-2, -1)):
        stride, size = x.strides[other], x.shape[unit]
        if x.strides[unit] == 1:
            return stride == size or (isinstance(stride, int) and isinstance(size, int) and size <= stride)
    return False


def _compute_piece(
    code: Code,
    parts: Sequence[Strided],
    rows: tuple[Int, Int],
    panel: Int,
    left: Int,
    width: int,
    compute: Callable[..., None],
) -> None:
    """`panel` is the number of the piece along the columns, and `left` its first column."""
    shapes, columns = [x.shape for x in parts], parts[0].shape[-1]
    if isinstance(columns, int) and columns > width and columns % width:
        is_last = code.compare("eq", panel, columns // width)
        for condition, size in ((is_last, columns % width), (code.negated(is_last), width)):
            with code.when(condition), code.shared(*shapes):
                compute(code, *parts, rows, left, size)
    else:
        rest = columns if isinstance(columns, int) else code.sub(columns, left)
        with code.shared(*shapes):
            compute(code, *parts, rows, left, code.smaller(width, rest))


def _in_tasks(
    compiler: Compiler,
    arrays: Sequence[Strided],
    batch_rank: int,
    height: int,
    width: int,
    compute: Callable[..., None],
) -> None:
    """Call `compute(code, c, a, b, rows, first column, columns)` for each piece of each matrix of `arrays[0]`."""
    code, task, (c, _, b) = compiler.code, Task(compiler.code), arrays
    rows, columns = code.mul(*c.shape[batch_rank:-1]), c.shape[-1]
    tiles = [code.rounded_up_quotient(n, m) for n, m in ((columns, width), (rows, height))]
    counts = [*c.shape[:batch_rank], *tiles]
    inner, index, passed = task.code, list[Int](), [task.passed(x) for x in arrays]
    number: Int = "%task"
    for count in [task.send("i64", count) for count in counts[::-1]]:
        above = number if count == 1 else inner.quotient(number, count)
        index.insert(0, 0 if count == 1 else inner.sub(number, inner.mul(above, count)))
        number = above
    parts = [views.sliced(inner, x, [*index[:-2], *[None] * (len(x.shape) - batch_rank)]) for x in passed]
    left, top = inner.mul(index[-2], width), inner.mul(index[-1], height)
    span = top, inner.smaller(inner.add(top, height), task.send("i64", rows))
    layouts = [(x.dtype, x.pointer, tuple(x.shape), tuple(x.strides), x.is_dense) for x in parts]
    if not task.is_written((compute, span, index[-2], left, width, *layouts)):
        _compute_piece(inner, parts, span, index[-2], left, width, compute)
    # Reading an element of a factor from memory takes as long as several multiplications.
    cost = math.prod(map(assumed, [*c.shape[:batch_rank], columns, *b.shape[batch_rank:-1]])) * max(assumed(rows), 16)
    task.run(code.mul(*counts), in_parallel=not code.is_task and cost >= LEAST_SHARED)


def _part(code: Code, c: Strided, a: Strided, b: Strided, rows: tuple[Int, Int], left: Int, columns: Int) -> None:
    Product(code, c, a, b).part(rows, left, columns)


def _blocked(compiler: Compiler, c: Strided, a: Strided, b: Strided, batch_rank: int = 0) -> None:
    code, columns = compiler.code, c.shape[-1]
    rows = code.mul(*c.shape[batch_rank:-1])
    blocking = Blocking.choose(code, rows, columns, c.dtype.itemsize)
    wanted = 1 if code.is_task else -(-_TASKS // max(math.prod(map(assumed, c.shape[:batch_rank])), 1))
    sides = (rows, blocking.rows), (columns, blocking.columns)
    blocks, panels = (max(-(-assumed(n) // size), 1) for n, size in sides)
    pieces = max(-(-blocks // _MOST_TASK_BLOCKS), min(wanted, blocks // _LEAST_TASK_BLOCKS), 1)
    pieces = min(2, blocks) if pieces * panels == 1 < wanted else pieces
    across = min(-(-(min(wanted, 4) if assumed(rows) <= THIN_ROWS else wanted) // pieces), panels)

    height, width = -(-blocks // pieces) * blocking.rows, -(-panels // across) * blocking.columns
    _in_tasks(compiler, (c, a, b), batch_rank, height, width, _part)


def is_symmetric(op: Operation) -> bool:
    """Whether it is a large product of a matrix with its own transpose, of which half is computed."""
    result = op.results[0]
    if op.attributes or result.ndim != 2 or result.dtype.kind != "f" or op.operands[0].type.size is None:
        return False
    if min(op.operands[0].type.least_shape) < _LEAST_SYMMETRIC_SIZE:
        return False
    views_of = ((x.producer, other) for x, other in (op.operands, op.operands[::-1]) if x.producer)
    return any(
        view.primitive is shapes.transpose and view.operands[0] is other and view.attributes["axes"][0] == 1
        for view, other in views_of
    )


def _mirrored(code: Code, c: Strided, a: Strided, b: Strided, rows: tuple[Int, Int], left: Int, columns: Int) -> None:
    """The rows of one panel down to the diagonal. Those above its own square are copied across it."""
    computed, copied = (code.sub(code.smaller(rows[1], end), rows[0]) for end in (code.add(left, columns), left))
    with code.when(code.compare("sgt", computed, 0)):
        result, factor = (views.sliced(code, x, [(rows[0], computed, 1), None]) for x in (c, a))
        Product(code, result, factor, b).part((0, computed), left, columns)
    with code.when(code.compare("sgt", copied, 0)):
        key = [(rows[0], copied, 1), (left, columns, 1)]
        mirror = views.transposed(code, views.sliced(code, c, key), [1, 0])
        kernels.fill(code, views.sliced(code, c, key[::-1]), mirror)


def _by_symmetry(compiler: Compiler, c: Strided, a: Strided, b: Strided) -> None:
    blocking = Blocking.choose(compiler.code, c.shape[0], c.shape[1], c.dtype.itemsize)
    _in_tasks(compiler, (c, a, b), 0, _MOST_TASK_BLOCKS * blocking.rows, blocking.columns, _mirrored)


def _transposed(code: Code, c: Strided, a: Strided, b: Strided) -> list[Strided]:
    """The same product, with rows and columns changing places."""
    order = [*range(len(c.shape) - 2), len(c.shape) - 1, len(c.shape) - 2]
    return [views.transposed(code, x, order) for x in (c, b, a)]


def _one_row(code: Code, c: Strided, a: Strided, b: Strided, rows: tuple[Int, Int], left: Int, columns: Int) -> None:
    c, b = (views.sliced(code, x, [None, (left, columns, 1)]) for x in (c, b))
    _by_dot_products(code, *_transposed(code, c, a, b))


def _as_real(code: Code, z: Strided, shape: Sequence[Int]) -> Strided:
    """Of dense complex numbers, whose parts alternate along the last axis."""
    return Strided(np.finfo(z.dtype).dtype, shape, z.buffers, z.pointer, dense_strides(code, shape), is_dense=True)


def _complex_factors(compiler: Compiler, op: Operation) -> tuple[Strided, Strided]:
    """Real ones. Each row of the right factor is followed by itself times i."""
    code, a, b = compiler.code, compiler.written_out(op.operands[0]), compiler[op.operands[1]]
    *batch, terms, columns = b.shape
    doubled = compiler.for_now(compiler.allocate(b.dtype, [*batch, terms, 2, columns]))
    for k, rows in enumerate([b, Mapped(b.dtype, b.shape, [b], lambda numbers: times_i(*numbers))]):
        compiler.fill(views.sliced(code, doubled, [*[None] * (len(batch) + 1), k, None]), rows)
    terms, columns = code.mul(2, terms), code.mul(2, columns)
    return _as_real(code, a, [*a.shape[:-1], terms]), _as_real(code, doubled, [*batch, terms, columns])


@lowers(linalg.matmul, only_if=lambda op: can_combine("add", op.results[0].dtype))
def _matmul(compiler: Compiler, op: Operation) -> None:
    code, (left, right), is_complex = compiler.code, op.operands, op.results[0].dtype.kind == "c"
    shape = [*compiler[left].shape[:-1], compiler[right].shape[-1]]
    a, b = _complex_factors(compiler, op) if is_complex else [compiler.written_out(x, False) for x in op.operands]
    (rows, inner), columns, batch_rank = a.shape[-2:], b.shape[-1], len(a.shape) - 2
    is_static = all(isinstance(size, int) for size in (rows, inner, columns))
    is_vector = 1 in (rows, columns)
    if is_static:
        is_small = assumed(rows) * assumed(inner) * assumed(columns) <= LARGEST_INLINE // (4 if is_vector else 1)
    else:
        is_small = is_vector and (inner, rows) != (assumed(inner), 1)
    least = (_LEAST_BLAS_ROWS, *[LEAST_BLAS_SIZE_IN_TILE] * 2) if code.is_task else (LEAST_BLAS_SIZE,) * 3
    is_large = all(not isinstance(size, int) or size >= bound for size, bound in zip((rows, inner, columns), least))
    is_halved = is_symmetric(op)
    is_large &= not (is_static and code.module.vector_bytes >= _WIDE_VECTOR_BYTES) and not is_halved
    if (use_blas := is_large and a.dtype.kind == "f") and not is_complex:
        a, b = [x if _suits_blas(x) else compiler.written_out(value) for x, value in ((a, left), (b, right))]
    elif is_small and not is_vector and b.strides[-1] != 1:
        b = compiler.written_out(right)
    c = compiler.result(op.results[0], shape)
    c = _as_real(code, c, [*shape[:-1], columns]) if is_complex else c
    compiler.kernel_count += 1
    _by_symmetry(compiler, c, a, b) if is_halved else _multiply(compiler, c, a, b, is_small, use_blas)
    if (absorbing := op.attributes.get("absorbing")) is not None and c.dtype.kind == "f":
        absorb(code, c, a, b, absorbing, (b, a)[absorbing], batch_rank)


def _multiply(compiler: Compiler, c: Strided, a: Strided, b: Strided, is_small: bool, use_blas: bool) -> None:
    code, batch_rank, is_vector = compiler.code, len(c.shape) - 2, 1 in c.shape[-2:]
    if c.shape[-1] == 1:
        c, a, b = _transposed(code, c, a, b)
    by_dots = is_vector and (b.strides[-1] != 1 or b.strides[-2] == 1)
    if not is_small and not use_blas:
        if not by_dots:
            return _blocked(compiler, c, a, b, batch_rank)
        return _in_tasks(compiler, (c, a, b), batch_rank, 1, -(-assumed(c.shape[-1]) // (8 * _TASKS)) * 8, _one_row)
    with code.shared(c.shape, a.shape, b.shape), code.loops(a.shape[:-2]) as batch:
        parts = [views.sliced(code, x, [*batch, None, None]) for x in (c, a, b)]
        if use_blas:
            _by_blas(code, *parts)
        else:
            _by_dot_products(code, *_transposed(code, *parts)) if by_dots else Product(code, *parts).whole()


@lowers(convolution.conv)
def _conv(compiler: Compiler, op: Operation) -> None:
    code, (x, kernel) = compiler.code, [compiler.written_out(value, needs_dense=False) for value in op.operands[:2]]
    shape = [x.shape[0], *map(compiler.integer, op.operands[2:])]
    is_static = all(isinstance(size, int) for size in (*shape, *kernel.shape))
    if kernel.strides[-1] != 1 and not (is_static and math.prod(map(assumed, shape)) <= _MOST_PIXELS_FOR_PACKING):
        kernel = compiler.written_out(op.operands[1])
    steps = window_strides([1] * 4, op.attributes["strides"], op.attributes["dilations"])
    factors = zip(steps, [x.strides[k] for k in (0, 1, 2, 1, 2, 3)])
    windows = Strided(x.dtype, [*shape, *kernel.shape[:3]], [], x.pointer, [code.mul(*pair) for pair in factors])
    result = compiler.result(op.results[0], [*shape, kernel.shape[3]])
    compiler.kernel_count += 1
    if None in op.operands[1].type.shape:
        # With no terms at all, nothing else would write the result.
        compiler.fill(result, Splat(literal(0, x.dtype), x.dtype, result.shape))
    _blocked(compiler, result, windows, kernel)
    if (absorbing := op.attributes.get("absorbing")) is not None and x.dtype.kind == "f":
        absorb(code, result, windows, kernel, absorbing, (kernel, x)[absorbing])
