"""Operations written in terms of those that generated code has. Each gives None where it does not apply."""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import Constant, Operation, Primitive, Value, ops
from to_static.ir.primitives import convolution, linalg, reductions
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import INT64, is_float


def _position_of_extreme(x: Value, mode: str) -> Value:
    is_best = ops.eq(x, ops.reduce(mode, x, [-1], keepdims=True))
    is_best = is_best | ops.isnan(x) if is_float(x.dtype) else is_best
    return ops.reduce("minimum", ops.where(is_best, ops.iota(ops.dim(x, -1)), ops.dim(x, -1) - 1), [-1])


def _binary_search(table: Value, x: Value, side: str) -> Value:
    """Every element takes the same number of steps, so that the search is a vector loop."""
    size = ops.dim(table, 0)

    def step(k: Value, low: Value) -> list[Value]:
        probe = low + ops.elementwise("shl", 1, steps - 1 - k)
        entry = ops.gather(table, [ops.minimum(probe, size) - 1])
        before = entry < x if side == "left" else entry <= x
        if is_float(x.dtype):
            before |= ops.isnan(x) & (~ops.isnan(entry) if side == "left" else True)
        return [ops.reshape(ops.where(before & (probe <= size), probe, low), ops.shape(x))]

    steps = ops.reduce_sum(ops.cast(Constant(2 ** np.arange(62)) <= size, INT64))
    return ops.reshape(ops.repeat(steps, [ops.full(ops.shape(x), 0, INT64)], step)[0], ops.shape(x))


def parts_of(z: Value) -> tuple[Value, Value]:
    if parts := z.made_by(each.complex):
        real, imaginary = (ops.broadcast(part, ops.shape(z)) for part in parts)
        return real, imaginary
    return ops.real(z), ops.elementwise("imag", z)


def _quotient(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """Smith's method, which NumPy uses: no intermediate overflows unless the result does."""
    is_wide, is_zero = ops.abs(c) >= ops.abs(d), ops.eq(c, 0) & ops.eq(d, 0)
    ratio = ops.where(is_wide, d / c, c / d)
    scale = 1 / ops.where(is_wide, c + d * ratio, d + c * ratio)
    real, imaginary = ops.where(is_wide, a + b * ratio, a * ratio + b), ops.where(is_wide, b - a * ratio, b * ratio - a)
    return ops.where(is_zero, a * np.inf, real * scale), ops.where(is_zero, b * np.inf, imaginary * scale)


ON_PARTS: dict[Primitive, Callable[..., Value | Sequence[Value]]] = {
    each.add: lambda a, b, c, d: (a + c, b + d),
    each.sub: lambda a, b, c, d: (a - c, b - d),
    each.mul: lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    each.scale: lambda a, b, c, d: [
        ops.where(ops.eq(a, 0) & ops.eq(b, 0), 0, x) for x in (a * c - b * d, a * d + b * c)
    ],
    each.div: _quotient,
    each.neg: lambda a, b: (-a, -b),
    each.conj: lambda a, b: (a, -b),
    each.real: lambda a, b: a,
    each.imag: lambda a, b: b,
    each.abs: lambda a, b: ops.elementwise("hypot", a, b),
    each.eq: lambda a, b, c, d: ops.eq(a, c) & ops.eq(b, d),
    each.ne: lambda a, b, c, d: ops.ne(a, c) | ops.ne(b, d),
}


def _complex(op: Operation, operands: list[Value]) -> Value | None:
    x, result = operands[0], op.results[0]
    if op.primitive is each.cast and result.dtype.kind == "c" and x.dtype.kind != "V":
        dtype = np.finfo(result.dtype).dtype
        parts = parts_of(x) if x.dtype.kind == "c" else (x, Constant(0, dtype))
        return ops.elementwise("complex", *(ops.cast(part, dtype) for part in parts))
    if op.primitive not in ON_PARTS or x.dtype.kind != "c":
        return None
    computed = ON_PARTS[op.primitive](*(part for z in operands for part in parts_of(z)))
    return computed if isinstance(computed, Value) else ops.elementwise("complex", *computed)


def _by_positions(x: Value, stable: bool) -> Value:
    return ops.take_along(x, ops.argsort(x, -1), -1)


def term_products(a: Value, b: Value, absorbing: int | None = None) -> Value:
    """The terms that a matrix product adds up."""
    return a * b if absorbing is None else ops.scale(b, a) if absorbing else ops.scale(a, b)


def _by_taps(x: Value, w: Value, *sizes: Value, absorbing: int | None = None) -> Value:
    counts = [ops.settled(size) for size in sizes]

    def add_tap(k: Value, total: Value) -> list[Value]:
        index = [k // ops.product(ops.shape(w)[axis + 1 :]) % ops.dim(w, axis) for axis in range(w.ndim)]
        window = ops.read(x, [(start, count, 1) for start, count in zip(index, counts)])
        return [ops.reshape(total, counts) + term_products(window, ops.read(w, index), absorbing)]

    return ops.reshape(ops.repeat(ops.size(w), [ops.full(counts, 0, x.dtype)], add_tap)[0], counts)


# For the backends that have no code for these. What they give may need expanding in turn.
_IN_SIMPLER_TERMS: dict[Primitive, Callable[..., Value]] = {
    reductions.sort: _by_positions,
    convolution.correlate: _by_taps,
}


def in_simpler_terms(op: Operation, operands: list[Value]) -> Value | None:
    rewrite = _IN_SIMPLER_TERMS.get(op.primitive)
    return None if rewrite is None else rewrite(*operands, **op.attributes)


EXPANSIONS: dict[Primitive, Callable[..., Value | None]] = {
    reductions.arg_extreme: _position_of_extreme,
    reductions.searchsorted: _binary_search,
    each.pow: ops.small_power,
    linalg.matmul: lambda a, b, **how: term_products(a, b, **how) if a.type.shape[-1] == 1 else None,
}


def expanded(op: Operation, operands: list[Value]) -> Value | None:
    if op.primitive.elementwise and "c" in [value.type.dtype.kind for value in operands + op.results]:
        return _complex(op, operands)
    applies = op.primitive in EXPANSIONS and operands[0].dtype.kind != "c"
    return EXPANSIONS[op.primitive](*operands, **op.attributes) if applies else None
