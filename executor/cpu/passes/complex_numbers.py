"""Complex operations in terms of real ones, where `expansions` leaves them to each backend."""

import functools
from collections.abc import Callable

import numpy as np

from to_static.executor.expansions import parts_of
from to_static.ir import Operation, Primitive, Value, bind, ops
from to_static.ir.primitives import convolution, linalg, reductions
from to_static.ir.primitives import elementwise as each

# A product of so few terms, with a factor this large, is written as arithmetic on its rows.
_MOST_SPELLED_OUT, _LEAST_SPELLED_OUT = 4, 1024


def _exp(z: Value) -> Value:
    """With the special values of C's `cexp`. The modulus comes in two halves where it alone would overflow."""
    a, b = parts_of(z)
    is_large = a > float(np.log(np.finfo(a.dtype).max)) - 1
    modulus = ops.exp(ops.where(is_large, a * 0.5, a))
    real, imaginary = (modulus * turn(b) * ops.where(is_large, modulus, 1) for turn in (ops.cos, ops.sin))
    has_no_angle = ops.is_infinite(a) & ~ops.is_finite(b)
    imaginary = ops.where(ops.eq(b, 0), b, ops.where(has_no_angle & (a < 0), 0, imaginary))
    return ops.elementwise("complex", ops.where(has_no_angle, modulus, real), imaginary)


def _bilinear(product: Primitive, a: Value, b: Value, *sizes: Value, **how: int) -> Value:
    ac, ad, bc, bd = (bind(product, x, y, *sizes, **how) for x in parts_of(a) for y in parts_of(b))
    return ops.elementwise("complex", ac - bd, ad + bc)


def _matmul(a: Value, b: Value, **how: int) -> Value | None:
    """None for what native code does as one real product, for which it doubles the right factor."""
    rows, terms = a.type.shape[-2:]
    if terms is not None and 0 < terms <= _MOST_SPELLED_OUT and not how and (b.type.size or 0) >= _LEAST_SPELLED_OUT:
        pairs = [(parts_of(ops.narrow(a, -1, k, 1)), parts_of(ops.narrow(b, -2, k, 1))) for k in range(terms)]
        products = [(p * r - q * s, p * s + q * r) for (p, q), (r, s) in pairs]
        return ops.elementwise("complex", *(functools.reduce(ops.add, parts) for parts in zip(*products)))
    if rows == 1 and b.type.shape[-1] != 1:
        return ops.swap_last(bind(linalg.matmul, ops.swap_last(b), ops.swap_last(a), **{k: 1 - how[k] for k in how}))
    return None


def _sum(z: Value, mode: str, axes: tuple[int, ...]) -> Value | None:
    """By parts, which have vector loops and keep long sums accurate."""
    return ops.elementwise("complex", *(ops.reduce_sum(x, axes) for x in parts_of(z))) if mode == "add" else None


_REWRITES: dict[Primitive, Callable[..., Value | None]] = {
    each.exp: _exp,
    linalg.matmul: _matmul,
    convolution.correlate: functools.partial(_bilinear, convolution.correlate),
    reductions.reduce: _sum,
}


def in_real_terms(op: Operation, operands: list[Value]) -> Value | None:
    """None where this does not apply."""
    applies = op.primitive in _REWRITES and operands[0].dtype.kind == "c"
    return _REWRITES[op.primitive](*operands, **op.attributes) if applies else None
