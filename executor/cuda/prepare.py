"""Rewrites a program into operations that kernels compute well, or that CuPy has."""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.executor.expansions import expanded, in_simpler_terms, term_products
from to_static.ir import Constant, Operation, Primitive, Program, Value, bind, ops
from to_static.ir.passes import simplify
from to_static.ir.passes.replay import rewritten
from to_static.ir.primitives import convolution, elementwise, indexing, linalg, reductions, shapes, solvers
from to_static.ir.primitives.convolution import Pair
from to_static.ir.primitives.reductions import neutral_element
from to_static.ir.text.dump import dumped
from to_static.ir.types import BFLOAT16, BOOL, FLOAT32, INT64, is_half

# Up to this many multiplications, or terms in each sum, a product is an ordinary reduction. It can then join a CUDA
# graph, which CuPy does not let cuBLAS do.
LARGEST_FUSED_PRODUCT, MOST_FUSED_TERMS = 1 << 22, 32
# How many elements one team of threads, or one thread alone, takes of a long reduction.
TEAM_CHUNK, THREAD_CHUNK = 4096, 128
MOST_JOINED = 32


def _by_parts(compute: Callable[..., Value], *numbers: Value) -> Value:
    parts = (compute(*(ops.elementwise(name, z) for z in numbers)) for name in ("real", "imag"))
    return ops.elementwise("complex", *parts)


def _exceeds(size: ops.Index | None, limit: int) -> bool:
    return not isinstance(size, int) or size > limit


def _in_chunks(x: Value, mode: str, chunk: int, along_rows: bool) -> Value:
    """Reduce `[terms, results]` in two stages, so that there are threads enough to fill the device."""
    terms, results = ops.shape(x)
    even = (n for n in range(chunk, chunk // 2, -1) if isinstance(terms, int) and terms % n == 0)
    if size := next(even, None):
        chunks = ops.reshape(x, [terms // size, size, results])
    else:
        count = ops.settled((terms + chunk - 1) // chunk)
        positions = ops.reshape(ops.iota(count * chunk), [count, chunk])
        neutral = Constant(neutral_element(mode, x.dtype))
        gathered = ops.gather(x, [ops.minimum(positions, terms - 1)])
        chunks = ops.where(ops.expand_dims(positions < terms, [2]), gathered, neutral)
    if along_rows:
        return ops.reduce(mode, ops.reduce(mode, ops.transpose(chunks, [2, 0, 1]), [2]), [1])
    return ops.reduce(mode, ops.reduce(mode, chunks, [1]), [0])


def _reduce(x: Value, axes: Sequence[int], mode: str) -> Value:
    if is_half(x.dtype):
        return ops.cast(_reduce(ops.cast(x, FLOAT32), axes, mode), x.dtype)
    if x.dtype.kind == "c":
        return _by_parts(lambda part: _reduce(part, axes, mode), x) if mode == "add" else ops.reduce(mode, x, axes)
    sizes, kept = ops.shape(x), [axis for axis in range(x.ndim) if axis not in axes]
    last = max((axis for axis, size in enumerate(sizes) if size != 1), default=0)
    terms, results = (ops.product([sizes[axis] for axis in group]) for group in (axes, kept))
    if last in axes and len(axes) > 1 and _exceeds(sizes[last], 63) and _exceeds(terms, TEAM_CHUNK):
        # The rows come first, since that part can join the kernel that computes them.
        return _reduce(_reduce(x, [last], mode), [axis - (axis > last) for axis in axes if axis != last], mode)
    if last in axes:
        is_long = not _exceeds(results, 63) and _exceeds(terms, 4 * TEAM_CHUNK)
    else:
        is_long = _exceeds(terms, 4 * THREAD_CHUNK) and not (isinstance(results, int) and results > 1 << 15)
    if not is_long:
        return ops.reduce(mode, x, axes)
    table = ops.reshape(ops.transpose(x, [*axes, *kept]), [terms, results])
    total = _in_chunks(table, mode, TEAM_CHUNK if last in axes else THREAD_CHUNK, along_rows=last in axes)
    return ops.reshape(total, [sizes[axis] for axis in kept])


def _matmul(a: Value, b: Value, absorbing: int | None = None) -> Value:
    count = None if a.type.size is None or b.type.shape[-1] is None else a.type.size * b.type.shape[-1]
    is_small = not _exceeds(count, LARGEST_FUSED_PRODUCT) or not _exceeds(ops.dim(a, -1), MOST_FUSED_TERMS)
    if is_half(a.dtype) and (is_small or a.dtype == BFLOAT16):
        return ops.cast(_matmul(ops.cast(a, FLOAT32), ops.cast(b, FLOAT32), absorbing), a.dtype)
    if a.dtype.kind == "c" or (a.dtype.kind == "f" and not is_small):
        # cuBLAS gives NaN for zero times NaN, and avoiding that would cost every training step more passes.
        return bind(linalg.matmul, a, b)
    b = ops.reshape(b, [*ops.shape(a)[:-2], ops.dim(a, -1), ops.dim(b, -1)])
    return _reduce(term_products(ops.expand_dims(a, [-1]), ops.expand_dims(b, [-3]), absorbing), [a.ndim - 1], "add")


def _conv(
    x: Value, kernel: Value, rows: Value, columns: Value, strides: Pair, dilations: Pair, absorbing: int | None = None
) -> Value:
    """The windows are written out as the rows of a matrix."""
    sizes = [ops.dim(x, 0), ops.settled(rows), ops.settled(columns), *ops.shape(kernel)[:2]]
    at = [ops.positions(sizes, axis) for axis in range(5)]
    windows = ops.gather(x, [at[0], *(at[k + 1] * strides[k] + at[k + 3] * dilations[k] for k in range(2))])
    terms, filters = ops.product(ops.shape(kernel)[:3]), ops.dim(kernel, 3)
    matrix = ops.reshape(windows, [ops.product(sizes[:3]), terms])
    product = _matmul(matrix, ops.reshape(kernel, [terms, filters]), absorbing)
    return ops.reshape(product, [*sizes[:3], filters])


def _scan(x: Value, mode: str) -> Value:
    if is_half(x.dtype):
        return ops.cast(_scan(ops.cast(x, FLOAT32), mode), x.dtype)
    if mode in ("add", "mul") and x.dtype != BOOL:
        return ops.scan(mode, x, -1)
    size, sizes = ops.dim(x, -1), ops.shape(x)

    def double(step: Value, totals: Value) -> list[Value]:
        earlier, totals = ops.iota(size) - ops.elementwise("shl", 1, step), ops.reshape(totals, sizes)
        combined = ops.elementwise(mode, ops.take(totals, ops.maximum(earlier, 0), -1), totals)
        return [ops.where(earlier < 0, totals, combined)]

    steps = ops.cast(ops.elementwise("log2", ops.cast(ops.as_value(size + 1), "float64")), INT64) + 1
    return ops.reshape(ops.repeat(steps, [x], double)[0], sizes)


def _scatter(x: Value, value: Value, *indices: Value, mode: str) -> Value:
    if mode == "set":
        if indices[0].type.size == 1:
            return ops.scatter(x, indices, value)
        # Threads race, so all but the last of equal indices are moved out of range, where nothing is written.
        is_last = ops.eq(*ops.last_writers(x, indices))
        return ops.scatter(x, [ops.where(is_last, indices[0], -1), *indices[1:]], value)
    if x.dtype.kind == "c" and mode == "add":
        return _by_parts(lambda whole, part: ops.scatter(whole, indices, part, mode), x, value)
    if x.dtype.itemsize >= 4:
        return ops.scatter(x, indices, value, mode)
    # There are no atomic operations on fewer than four bytes.
    wide = FLOAT32 if is_half(x.dtype) else np.dtype(np.int32)
    mode = {"add": "maximum", "mul": "minimum"}.get(mode, mode) if x.dtype == BOOL else mode
    return ops.cast(ops.scatter(ops.cast(x, wide), indices, ops.cast(value, wide), mode), x.dtype)


def _cast(x: Value, dtype: np.dtype) -> Value | None:
    if x.dtype.kind == "c":
        return ops.ne(ops.real(x), 0) | ops.ne(ops.imag(x), 0) if dtype == BOOL else ops.cast(ops.real(x), dtype)
    return ops.elementwise("complex", ops.cast(x, np.finfo(dtype).dtype), 0) if dtype.kind == "c" else None


def _triangular_solve(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    triangle = ops.tril(a, -int(unit)) if lower else ops.triu(a, int(unit))
    return bind(
        linalg.solve, triangle + ops.eye(ops.dim(a, -1), ops.dim(a, -1), a.dtype) if unit else triangle, b, quiet=True
    )


def _concat(total: Value, *parts: Value, axis: int) -> Value | None:
    """A kernel takes a limited number of arrays."""
    if len(parts) <= MOST_JOINED:
        return None
    groups = [ops.concat(parts[start : start + MOST_JOINED], axis) for start in range(0, len(parts), MOST_JOINED)]
    joined = _concat(total, *groups, axis=axis)
    return bind(shapes.concat, total, *groups, axis=axis) if joined is None else joined


_REWRITES: dict[Primitive, Callable[..., Value | None]] = {
    reductions.argsort: lambda x, stable: ops.argsort(ops.cast(x, FLOAT32), -1, stable) if is_half(x.dtype) else None,
    solvers.triangular_solve: _triangular_solve,
    elementwise.cast: _cast,
    shapes.concat: _concat,
    convolution.conv: _conv,
    linalg.matmul: _matmul,
    reductions.reduce: _reduce,
    reductions.scan: _scan,
    indexing.scatter: _scatter,
    shapes.undefined: lambda type: ops.full([size or 0 for size in type.shape], 0, type.dtype),
    indexing.update: lambda x, value, *key, spec, mode: (
        _added(x, value, key, spec) if mode == "add" and x.dtype.kind == "c" else None
    ),
}


def _added(x: Value, value: Value, operands: Sequence[Value], spec: str) -> Value:
    key = list(indexing.split_spec(spec, operands))
    return ops.update(x, key, _by_parts(ops.add, ops.read(x, key), value))


def _rewrite(op: Operation, operands: list[Value]) -> Value | None:
    return _REWRITES[op.primitive](*operands, **op.attributes) if op.primitive in _REWRITES else None


@dumped
def prepare(program: Program) -> Program:
    if any(op.primitive in (reductions.sort, convolution.correlate) for op in program.block.walk()):
        program = rewritten(program, in_simpler_terms)
    return simplify(rewritten(rewritten(program, expanded), _rewrite))
