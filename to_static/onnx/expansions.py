"""Operations that ONNX lacks, or defines otherwise than NumPy, in terms of those that it has."""

import math
from collections.abc import Callable

import numpy as np

from to_static.executor.expansions import expanded, in_simpler_terms
from to_static.ir import Constant, Operation, Primitive, Program, Value, ops
from to_static.ir.passes import simplify
from to_static.ir.passes.replay import rewritten
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import indexing, reductions, shapes
from to_static.ir.text.dump import dumped
from to_static.ir.types import BOOL, FLOAT64, INT64, is_float


def _log1p(x: Value) -> Value:
    rounded = x + 1
    return ops.where(ops.eq(rounded, 1) | ops.eq(x, np.inf), x, ops.log(rounded) * (x / (rounded - 1)))


def _logarithm(x: Value, base: int) -> Value:
    """Exact at the powers of the base, where programs round it to count digits."""
    quotient = ops.log(wide := ops.cast(x, FLOAT64)) / math.log(base)
    whole = ops.elementwise("rint", quotient)
    return ops.cast(ops.where(ops.eq(base**whole, wide), whole, quotient), x.dtype)


def _expm1(x: Value) -> Value:
    half = ops.tanh(x * 0.5)
    return ops.where(ops.abs(x) < 0.5, 2 * half / (1 - half), ops.exp(x) - 1)


def _is_negative(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)


def _copysign(a: Value, b: Value) -> Value:
    return ops.abs(a) * ops.where(_is_negative(b), Constant(-1, a.dtype), 1)


def _atan2(y: Value, x: Value) -> Value:
    angle = ops.where(ops.eq(y, 0) & ops.eq(x, 0), 0, ops.elementwise("atan", ops.abs(y / x)))
    return _copysign(ops.where(_is_negative(x), math.pi - angle, angle), y)


def _hypot(a: Value, b: Value) -> Value:
    large, small = ops.maximum(ops.abs(a), ops.abs(b)), ops.minimum(ops.abs(a), ops.abs(b))
    return ops.where(ops.eq(large, 0) | ops.eq(large, np.inf), large, large * ops.sqrt(1 + (small / large) ** 2))


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    if not is_float(a.dtype):
        # Dividing by zero gives 0 in NumPy, and stops the process in C.
        safe = ops.where(ops.eq(b, 0), 1, b)
        return ops.where(ops.eq(b, 0), 0, (a - a % safe) // safe), a % safe
    rest = ops.elementwise("fmod", a, b)
    rest = ops.where(ops.ne(rest, 0) & ops.ne(rest < 0, b < 0), rest + b, rest)
    return ops.where(ops.eq(b, 0), a / b, ops.elementwise("rint", (a - rest) / b)), rest


def _power_of_two(exponent: Value) -> Value:
    """As a shift of 1 would wrap it. A runtime's Pow goes through floats, and saturates."""
    bits, count = 8 * exponent.dtype.itemsize, ops.cast(exponent, INT64)
    powers = Constant(np.array([*(1 << k for k in range(bits)), 0], np.uint64).astype(exponent.dtype))
    return ops.gather(powers, [ops.where((count < 0) | (count > bits), bits, count)])


def _shift_right(a: Value, b: Value) -> Value:
    power = _power_of_two(b)
    return ops.where(power > 0, _divmod(a, ops.where(power > 0, power, 1))[0], 0 - ops.cast(a < 0, a.dtype))


def _overflows(combine: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: ops.abs(combine(ops.cast(a, FLOAT64), ops.cast(b, FLOAT64))) > 2.0**63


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
    if not is_float(x.dtype) or mode in ("add", "mul"):
        return None
    # Whether ReduceMax keeps a NaN is not defined.
    return ops.reduce(mode, x, axes) + ops.reduce_sum(ops.where(ops.isnan(x), x, 0), axes)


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
    if mode != "set" or indices[0].type.size == 1:
        return None
    rows = ops.reshape(value, [ops.size(indices[0]), *ops.shape(x)[len(indices) :]])
    return ops.scatter(x, indices, ops.gather(rows, [ops.last_writers(x, indices)[1]]))


def _arg_extreme(x: Value, mode: str) -> Value:
    if not is_float(x.dtype):
        return ops.arg_extreme(mode, ops.cast(x, INT64), -1)
    is_nan = ops.cast(ops.isnan(x), x.dtype)
    found = ops.arg_extreme(mode, ops.where(ops.isnan(x), 0, x), -1)
    return ops.where(ops.reduce_sum(is_nan, [-1]) > 0, ops.arg_extreme("maximum", is_nan, -1), found)


def _argsort(x: Value, stable: bool) -> Value:
    """TopK is stable, so a second sort moves the NaNs behind any infinity."""
    if not is_float(x.dtype):
        return ops.argsort(ops.cast(x, INT64), -1)
    order = ops.argsort(ops.where(ops.isnan(x), np.inf, x), -1)
    is_nan = ops.cast(ops.isnan(ops.take_along(x, order, x.ndim - 1)), INT64)
    return ops.take_along(order, ops.argsort(is_nan, -1), x.ndim - 1)


_FOR_FLOATS: dict[Primitive, Callable[..., Value]] = {
    each.log1p: _log1p,
    each.expm1: _expm1,
    each.exp2: lambda x: 2**x,
    each.log2: lambda x: _logarithm(x, 2),
    each.log10: lambda x: _logarithm(x, 10),
    each.cbrt: lambda x: _copysign(ops.abs(x) ** (1 / 3), x),
    each.erfc: lambda x: 1 - ops.erf(x),
    each.trunc: lambda x: ops.where(x < 0, ops.elementwise("ceil", x), ops.floor(x)),
    each.signbit: _is_negative,
    each.copysign: _copysign,
    each.atan2: _atan2,
    each.hypot: _hypot,
    each.fmax: lambda a, b: ops.where((a > b) | ops.isnan(b), a, b),
    each.fmin: lambda a, b: ops.where((a < b) | ops.isnan(b), a, b),
}
_FOR_BOOLEANS: dict[Primitive, Callable[..., Value]] = {
    **dict.fromkeys((each.add, each.maximum, each.fmax), ops.or_),
    **dict.fromkeys((each.mul, each.minimum, each.fmin), ops.and_),
    each.where: lambda test, a, b: (test & a) | (~test & b),
    each.lt: lambda a, b: ~a & b,
    each.le: lambda a, b: ~a | b,
    each.abs: lambda x: x,
}
_FOR_ALL: dict[Primitive, Callable[..., Value | None]] = {
    each.add_overflows: _overflows(ops.add),
    each.sub_overflows: _overflows(ops.sub),
    each.mul_overflows: _overflows(ops.mul),
    each.scale: lambda a, b: ops.where(ops.eq(a, 0), a, a * b),
    each.floordiv: lambda a, b: _divmod(a, b)[0],
    each.mod: lambda a, b: _divmod(a, b)[1],
    each.fmax: ops.maximum,
    each.fmin: ops.minimum,
    each.shl: lambda a, b: a * _power_of_two(b),
    each.shr: _shift_right,
    each.conj: lambda x: x,
    reductions.reduce: _reduce,
    indexing.update: _update,
    indexing.scatter: _scatter,
    reductions.arg_extreme: _arg_extreme,
    reductions.argsort: _argsort,
    shapes.undefined: lambda type: ops.full([size or 0 for size in type.shape], 0, type.dtype),
}


def _search(op: Operation, operands: list[Value]) -> Value | None:
    return expanded(op, operands) if op.primitive is reductions.searchsorted else in_simpler_terms(op, operands)


def _expand(op: Operation, operands: list[Value]) -> Value | None:
    dtype = operands[-1].dtype if operands else INT64
    if dtype.kind == "c" or (op.primitive is indexing.update and is_padding(op)):
        return None
    table = _FOR_FLOATS if is_float(dtype) else _FOR_BOOLEANS if dtype == BOOL else {}
    rewrite = table.get(op.primitive) or _FOR_ALL.get(op.primitive)
    return None if rewrite is None else rewrite(*operands, **op.attributes)


@dumped
def in_onnx_terms(program: Program) -> Program:
    return simplify(rewritten(simplify(rewritten(simplify(program), _search)), _expand))
