"""Products, norms and factorizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.ir import Value, bind, ops
from to_static.ir.primitives import linalg
from to_static.tensor.creation import diagonal
from to_static.tensor.wrapping import axes_of, floating, in_float32, promoted, public


@public("matmul", "mm", "bmm", "mv")
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    return ops.matmul(
        *(ops.swap_last(z) if flip and z.ndim > 1 else z for z, flip in zip(promoted(x, y), (transpose_x, transpose_y)))
    )


@public()
def dot(x: Value, y: Value) -> Value:
    """Row by row, for matrices."""
    ops.check(ops.same(ops.size(x), ops.size(y)), ValueError, "dot needs two Tensors of one shape")
    return ops.reduce_sum(ops.mul(*promoted(x, y)), [-1])


public("outer")(lambda x, y: ops.mul(*promoted(ops.expand_dims(ops.flatten(x), [1]), ops.flatten(y))))
public("kron")(lambda x, y: ops.kron(*promoted(x, y)))
public("einsum")(lambda equation, *operands: ops.einsum(equation, promoted(*operands)))
public("addmm")(lambda input, x, y, beta=1.0, alpha=1.0: beta * input + alpha * matmul(x, y))
public("trace")(lambda x, offset=0, axis1=0, axis2=1: ops.reduce_sum(diagonal(x, offset, axis1, axis2), [-1]))
public("solve")(lambda x, y: ops.solve(*promoted(floating(x), y)))
public("inv", "inverse")(lambda x: ops.inverse(floating(x)))
public("det")(lambda x: bind(linalg.det, ops.require_square(floating(x))))
public("slogdet")(lambda x: ops.stack(bind(linalg.slogdet, ops.require_square(floating(x)))))


def _symmetric(x: Value) -> Value:
    """The matrix that the lower triangle stands for. Its gradient is shared evenly between the two triangles."""
    x = ops.require_square(floating(x))
    mean = (x + ops.conj(ops.swap_last(x))) / 2
    return ops.stop_gradient(x) + (mean - ops.stop_gradient(mean))


@public()
def cholesky(x: Value, upper: bool = False) -> Value:
    lower = bind(linalg.cholesky, _symmetric(x))
    return ops.conj(ops.swap_last(lower)) if upper else lower


public("eigh")(lambda x: tuple(bind(linalg.eigh, _symmetric(x))))
public("eigvalsh")(lambda x: bind(linalg.eigh, _symmetric(x))[0])
public("svd")(lambda x: tuple(bind(linalg.svd, floating(x))))


@public(composite=True)
def norm(x: Value, p: Any = None, axis: Any = None, keepdim: bool = False) -> Value:
    """A vector norm, unless exactly two axes are named."""
    axes = axes_of(axis, x)

    def compute(x: Value) -> Value:
        if p in (None, "fro") or (p != "nuc" and (axis is None or len(axes) != 2)):
            return ops.vector_norm(x, 2 if p in (None, "fro") else p, axes)
        if p in (1, -1, np.inf, -np.inf):
            sums = ops.reduce_sum(ops.abs(x), axes[:1] if abs(p) == 1 else axes[1:], keepdims=True)
            return ops.extreme("maximum" if p > 0 else "minimum", sums, axes)
        if p not in (2, -2, "nuc"):
            raise ValueError(f"{p!r} is not the order of a matrix norm")
        singular = bind(linalg.svd, ops.transpose(x, [*(k for k in range(x.ndim) if k not in axes), *axes]))[1]
        return ops.reduce({2: "maximum", -2: "minimum", "nuc": "add"}[p], singular, [-1])

    result = in_float32(compute, x)
    return ops.expand_dims(result, axes) if keepdim else result
