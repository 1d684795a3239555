"""Operations written in terms of those that native code has. Each gives None where it does not apply."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.executor.cpu.code import is_native
from to_static.ir import Constant, Operation, Value, bind, ops
from to_static.ir.types import INT64

# Above this, LAPACK's blocking repays the call back into NumPy.
LARGEST_EXPANDED_MATRIX = 32


def _position_of_extreme(x: Value, mode: str) -> Value:
    is_best = ops.eq(x, ops.reduce(mode, x, [-1], keepdims=True))
    is_best = is_best | ops.isnan(x) if x.dtype.kind == "f" else is_best
    return ops.reduce("minimum", ops.where(is_best, ops.iota(ops.dim(x, -1)), ops.dim(x, -1) - 1), [-1])


def _binary_search(table: Value, x: Value, side: str) -> Value:
    """Every element takes the same number of steps, so that the search is a vector loop."""
    size = ops.dim(table, 0)

    def step(k: Value, low: Value) -> list[Value]:
        probe = low + ops.elementwise("shl", 1, steps - 1 - k)
        entry = ops.gather(table, [ops.minimum(probe, size) - 1])
        before = entry < x if side == "left" else entry <= x
        if x.dtype.kind == "f":
            before |= ops.isnan(x) & (~ops.isnan(entry) if side == "left" else True)
        return [ops.reshape(ops.where(before & (probe <= size), probe, low), ops.shape(x))]

    steps = ops.reduce_sum(ops.cast(Constant(2 ** np.arange(62)) <= size, INT64))
    return ops.reshape(ops.repeat(steps, [ops.full(ops.shape(x), 0, INT64)], step)[0], ops.shape(x))


def _small_power(x: Value, exponent: Value) -> Value | None:
    """Multiples of one half up to 3, as products and a square root."""
    if not isinstance(exponent, Constant) or exponent.ndim or x.dtype.kind != "f":
        return None
    if (size := abs(float(exponent.data))) not in (0.5, 1, 1.5, 2, 2.5, 3):
        return None
    # A fractional power of -inf is that of inf, and of -0 that of 0.
    base = ops.where(ops.eq(x, -np.inf), np.inf, x + 0) if size % 1 else x
    result = ops.sqrt(base) if size % 1 else base
    for _ in range(int(size - 0.5)):
        result = result * base
    return result if exponent.data > 0 else 1 / result


def _is_small_matrix(a: Value) -> bool:
    return a.ndim == 2 and 0 < (a.type.size or 0) <= LARGEST_EXPANDED_MATRIX**2


def _unless_doubtful(is_safe: Value, result: Value, op: Operation, operands: list[Value]) -> Value:
    """Near a singular matrix, NumPy decides between a result and an error."""
    return ops.cond(is_safe, lambda: [result], lambda: [bind(op.primitive, *operands)])[0]


def _solve(op: Operation, a: Value, b: Value) -> Value | None:
    """Gaussian elimination with partial pivoting, on whole rows of `[a, b]`."""
    if not _is_small_matrix(a) or b.type.size is None:
        return None
    size = ops.dim(a, 0)
    least = ops.reduce("maximum", ops.abs(a)) * float(np.finfo(a.dtype).eps ** 0.5)

    def subtract(rows: Value, target: Value, pivot_row: Value, column: Value) -> list[Value]:
        return [ops.update(rows, [target], pivot_row * -ops.read(rows, [target, column]), "add")]

    def eliminate(k: Value, rows: Value, is_safe: Value) -> list[Value]:
        def compare(j: Value, best: Value) -> list[Value]:
            return [ops.where(ops.abs(ops.read(rows, [k + j, k])) > ops.abs(ops.read(rows, [best, k])), k + j, best)]

        (best,) = ops.repeat(size - k, [k], compare)
        pivot_row = ops.read(rows, [best]) / (pivot := ops.read(rows, [best, k]))
        swapped = ops.update(ops.update(rows, [best], ops.read(rows, [k])), [k], pivot_row)
        (reduced,) = ops.repeat(size - 1 - k, [swapped], lambda j, rows: subtract(rows, k + 1 + j, pivot_row, k))
        return [reduced, is_safe & (ops.abs(pivot) > least)]

    def substitute(step: Value, rows: Value) -> list[Value]:
        solved = ops.read(rows, [k := size - 1 - step])
        return ops.repeat(k, [rows], lambda j, rows: subtract(rows, j, solved, k))

    rows, is_safe = ops.repeat(size, [ops.concat([a, b], 1), Constant(True)], eliminate)
    return _unless_doubtful(
        is_safe, ops.narrow(ops.repeat(size, [rows], substitute)[0], 1, size, ops.dim(b, 1)), op, [a, b]
    )


def _cholesky(op: Operation, a: Value) -> Value | None:
    if not _is_small_matrix(a):
        return None
    size = ops.dim(a, 0)

    def column(k: Value, lower: Value, is_safe: Value) -> list[Value]:
        rest = ops.read(a, [None, k]) - ops.reduce_sum(lower * ops.read(lower, [k]), [1])
        pivot, least = ops.read(rest, [k]), ops.abs(ops.read(a, [k, k])) * float(np.finfo(a.dtype).eps ** 0.5)
        return [
            ops.update(lower, [None, k], ops.where(ops.iota(size) < k, 0, rest / ops.sqrt(pivot))),
            is_safe & (pivot > least),
        ]

    lower, is_safe = ops.repeat(size, [ops.zeros_like(a), Constant(True)], column)
    return _unless_doubtful(is_safe, lower, op, [a])


def _parts(z: Value) -> tuple[Value, Value]:
    if z.producer is not None and z.producer.primitive.name == "complex":
        real, imaginary = (ops.broadcast(part, ops.shape(z)) for part in z.producer.operands)
        return real, imaginary
    return ops.real(z), ops.elementwise("imag", z)


def _quotient(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """Smith's method, which NumPy uses: no intermediate overflows unless the result does."""
    is_wide, is_zero = ops.abs(c) >= ops.abs(d), ops.eq(c, 0) & ops.eq(d, 0)
    ratio = ops.where(is_wide, d / c, c / d)
    scale = 1 / ops.where(is_wide, c + d * ratio, d + c * ratio)
    real, imaginary = ops.where(is_wide, a + b * ratio, a * ratio + b), ops.where(is_wide, b - a * ratio, b * ratio - a)
    return ops.where(is_zero, a * np.inf, real * scale), ops.where(is_zero, b * np.inf, imaginary * scale)


_ON_PARTS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "sub": lambda a, b, c, d: (a - c, b - d),
    "mul": lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    "div": _quotient,
    "neg": lambda a, b: (-a, -b),
    "conj": lambda a, b: (a, -b),
    "real": lambda a, b: a,
    "imag": lambda a, b: b,
    "abs": lambda a, b: ops.elementwise("hypot", a, b),
    "eq": lambda a, b, c, d: ops.eq(a, c) & ops.eq(b, d),
    "ne": lambda a, b, c, d: ops.ne(a, c) | ops.ne(b, d),
}


def _complex(op: Operation, operands: list[Value]) -> Value | None:
    name, result = op.primitive.name, op.results[0]
    if name == "cast" and result.dtype.kind == "c" and (operands[0].dtype.kind == "c" or is_native(operands[0].dtype)):
        x, part = operands[0], np.finfo(result.dtype).dtype
        computed: Any = [
            ops.cast(each, part) for each in (_parts(x) if x.dtype.kind == "c" else (x, Constant(0, part)))
        ]
    elif name in _ON_PARTS and operands[0].dtype.kind == "c":
        computed = _ON_PARTS[name](*(part for z in operands for part in _parts(z)))
    else:
        return None
    return computed if isinstance(computed, Value) else ops.elementwise("complex", *computed)


def expanded(op: Operation, operands: list[Value]) -> Value | None:
    name = op.primitive.name
    if op.primitive.elementwise and any(value.dtype.kind == "c" for value in operands + op.results):
        return _complex(op, operands)
    if not operands or not is_native(operands[0].dtype):
        return None
    if name == "matmul":
        return operands[0] * operands[1] if operands[0].type.shape[-1] == 1 else None
    if name in ("solve", "cholesky"):
        return _solve(op, *operands) if name == "solve" else _cholesky(op, *operands)
    table: dict[str, Callable[..., Value | None]] = {
        "arg_extreme": _position_of_extreme,
        "searchsorted": _binary_search,
        "pow": _small_power,
    }
    return table[name](*operands, **op.attributes) if name in table else None
