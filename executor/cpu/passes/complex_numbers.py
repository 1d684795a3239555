"""Complex operations in terms of real ones, where `expansions` leaves them to each backend."""

from collections.abc import Callable

import numpy as np

from to_static.executor.expansions import parts_of
from to_static.ir import BOOL, Operation, Primitive, Value, bind, ops
from to_static.ir.primitives import elementwise as each
from to_static.ir.primitives import linalg, reductions


def _cast(z: Value, dtype: np.dtype) -> Value | None:
    if dtype.kind == "c":
        return None
    real, imaginary = parts_of(z)
    return ops.ne(real, 0) | ops.ne(imaginary, 0) if dtype == BOOL else ops.cast(real, dtype)


def _matmul(a: Value, b: Value, **how: int) -> Value:
    ac, ad, bc, bd = (bind(linalg.matmul, x, y, **how) for x in parts_of(a) for y in parts_of(b))
    return ops.elementwise("complex", ac - bd, ad + bc)


def _sum(z: Value, mode: str, axes: tuple[int, ...]) -> Value | None:
    """By parts, which have vector loops and keep long sums accurate."""
    return ops.elementwise("complex", *(ops.reduce_sum(x, axes) for x in parts_of(z))) if mode == "add" else None


_REWRITES: dict[Primitive, Callable[..., Value | None]] = {
    each.cast: _cast,
    linalg.matmul: _matmul,
    reductions.reduce: _sum,
}


def in_real_terms(op: Operation, operands: list[Value]) -> Value | None:
    """None where this does not apply."""
    applies = op.primitive in _REWRITES and operands[0].dtype.kind == "c"
    return _REWRITES[op.primitive](*operands, **op.attributes) if applies else None
