"""Operations that ONNX lacks, or defines otherwise than NumPy, in terms of those that it has."""

import numpy as np

from to_static.executor.expansions import expanded, in_simpler_terms
from to_static.ir import Operation, Program, Value, bind, ops
from to_static.ir.passes import simplify
from to_static.ir.passes.replay import rewritten
from to_static.ir.primitives import convolution, indexing, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.text.dump import dumped
from to_static.ir.types import BOOL, FLOAT32, FLOAT64, INT64, is_float, is_half
from to_static.onnx import arithmetic, formulas
from to_static.onnx.arithmetic import from_ordered, ordered
from to_static.onnx.products import PRODUCTS

# ONNX Runtime keeps running sums, where NumPy adds in pairs. Longer ones than this would lose digits in float32.
_LONGEST_FLOAT32_SUM = 1024


def _exactly(x: Value, axes: tuple[int, ...], mode: str) -> Value:
    """ONNX Runtime's ReduceSum and ReduceProd round large integers."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    sizes, count = [ops.dim(x, axis) for axis in kept], ops.product([ops.dim(x, axis) for axis in axes])
    terms = ops.reshape(ops.transpose(ops.cast(x, INT64), [*axes, *kept]), [count, *sizes])
    if mode == "add":
        padded = ops.concat([ops.full([1, *sizes], 0, INT64), terms], 0)
        total = ops.read(ops.scan("add", padded, 0), [count])
    else:
        (total,) = ops.repeat(count, [ops.full(sizes, 1, INT64)], lambda k, total: [total * ops.read(terms, [k])])
    return ops.cast(ops.reshape(total, sizes), x.dtype)


def _reduce(x: Value, axes: tuple[int, ...], mode: str) -> Value | None:
    if x.dtype == BOOL:
        count = ops.reduce_sum(ops.cast(x if mode in ("add", "maximum") else ~x, INT64), axes)
        return count > 0 if mode in ("add", "maximum") else ops.eq(count, 0)
    if x.dtype.kind in "iu" and mode in ("add", "mul"):
        return _exactly(x, axes, mode)
    if x.dtype == np.uint64:
        return from_ordered(ops.reduce(mode, ordered(x), axes), x.dtype)
    if not is_float(x.dtype) or mode == "mul":
        return None
    if mode == "add":
        terms = ops.product([ops.dim(x, axis) for axis in axes])
        is_short = isinstance(terms, int) and terms <= _LONGEST_FLOAT32_SUM
        return None if is_short else ops.cast(ops.reduce_sum(ops.cast(x, FLOAT64), axes), x.dtype)
    # Whether ReduceMax keeps a NaN is not defined.
    return ops.reduce(mode, x, axes) - ops.reduce_sum(ops.where(ops.isnan(x), x, 0), axes)


def is_padding(op: Operation) -> bool:
    """Whether an update sets one box of an array that is otherwise all one number."""
    is_box = all(e is None or (isinstance(e, tuple) and ops.settled(e[2]) == 1) for e in indexing.key_of(op))
    return is_box and op.attributes["mode"] == "set" and shapes.filling(op.operands[0]) is not None


def _update(x: Value, value: Value, *operands: Value, spec: str, mode: str) -> Value:
    entries = list(indexing.split_spec(spec, operands))[: len(spec.rstrip(":"))]
    pairs = zip(entries, ops.shape(x))
    spans = [(0, n, 1) if entry is None else entry if isinstance(entry, tuple) else (entry, 1, 1) for entry, n in pairs]
    sizes = [ops.settled(length) for _, length, _ in spans]
    indices = [ops.positions(sizes, axis) * step + start for axis, (start, _, step) in enumerate(spans)]
    return ops.scatter(x, indices, ops.reshape(value, [*sizes, *ops.shape(x)[len(sizes) :]]), mode)


def _scatter(x: Value, value: Value, *indices: Value, mode: str) -> Value | None:
    """ONNX leaves open which of equal indices wins, so each is given the last one's value."""
    if mode in ("maximum", "minimum") and x.dtype == np.uint64:
        return from_ordered(ops.scatter(ordered(x), indices, ordered(value), mode), x.dtype)
    if mode in ("maximum", "minimum") and is_float(x.dtype):
        nans = ops.scatter(ops.where(ops.isnan(x), x, 0), indices, ops.where(ops.isnan(value), value, 0), "add")
        return ops.scatter(x, indices, value, mode) - nans
    if mode != "set" or indices[0].type.size == 1:
        return None
    rows = ops.reshape(value, [ops.size(indices[0]), *ops.shape(x)[len(indices) :]])
    return ops.scatter(x, indices, ops.gather(rows, [ops.last_writers(x, indices)[1]]))


def _arg_extreme(x: Value, mode: str) -> Value:
    if not is_float(x.dtype):
        return ops.arg_extreme(mode, ordered(x), -1)
    is_nan = ops.cast(ops.isnan(x), x.dtype)
    found = ops.arg_extreme(mode, ops.where(ops.isnan(x), 0, x), -1)
    return ops.where(ops.reduce_sum(is_nan, [-1]) > 0, ops.arg_extreme("maximum", is_nan, -1), found)


def _argsort(x: Value, stable: bool) -> Value:
    """TopK is stable, so a second sort moves the NaNs behind any infinity."""
    if not is_float(x.dtype):
        return ops.argsort(ordered(x), -1)
    order = ops.argsort(ops.where(ops.isnan(x), np.inf, x), -1)
    is_nan = ops.cast(ops.isnan(ops.take_along(x, order, x.ndim - 1)), INT64)
    return ops.take_along(order, ops.argsort(is_nan, -1), x.ndim - 1)


_FOR_ARRAYS: arithmetic.Table = {
    reductions.reduce: _reduce,
    indexing.update: _update,
    indexing.scatter: _scatter,
    reductions.arg_extreme: _arg_extreme,
    reductions.argsort: _argsort,
    shapes.undefined: lambda type: ops.full([size or 0 for size in type.shape], 0, type.dtype),
}
_COMPUTING = {*PRODUCTS, convolution.correlate, indexing.scatter}
_COMPUTING |= {getattr(reductions, name) for name in "reduce scan arg_extreme argsort sort searchsorted".split()}


def _without_halves(op: Operation, operands: list[Value]) -> Value | None:
    """NumPy too computes in float32, and rounds each result."""
    computes = op.primitive in _COMPUTING or (op.primitive.elementwise and op.primitive not in (each.cast, each.where))
    if not computes or not is_half(operands[0].dtype):
        return None
    wide = [ops.cast(x, FLOAT32) if is_half(x.dtype) else x for x in operands]
    return ops.cast(bind(op.primitive, *wide, **op.attributes), op.results[0].dtype)


def _in_parts(op: Operation, operands: list[Value]) -> Value | None:
    """What these give is expanded in turn."""
    if op.primitive in PRODUCTS and operands[0].dtype.kind != "c":
        return PRODUCTS[op.primitive](*operands, **op.attributes)
    return expanded(op, operands) if op.primitive is reductions.searchsorted else in_simpler_terms(op, operands)


def _expand(op: Operation, operands: list[Value]) -> Value | None:
    if any(x.dtype.kind == "c" for x in operands) or (op.primitive is indexing.update and is_padding(op)):
        return None
    if not op.primitive.elementwise:
        rewrite = _FOR_ARRAYS.get(op.primitive)
    elif is_float(dtype := operands[-1].dtype):
        functions = formulas.FOR_FLOAT64 if dtype == FLOAT64 else formulas.FOR_FLOAT32
        rewrite = functions.get(op.primitive) or arithmetic.FOR_FLOATS.get(op.primitive)
    else:
        rewrite = (arithmetic.FOR_BOOLEANS if dtype == BOOL else arithmetic.FOR_INTEGERS).get(op.primitive)
    return None if rewrite is None else rewrite(*operands, **op.attributes)


@dumped
def in_onnx_terms(program: Program) -> Program:
    program = rewritten(rewritten(simplify(program), _without_halves), _in_parts)
    return simplify(rewritten(simplify(program), _expand))
