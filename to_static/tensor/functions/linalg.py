"""Products, norms and factorizations."""

import functools

from to_static.ir import Value, ops
from to_static.tensor.functions.constructors import diagonal
from to_static.tensor.kinds import Integers
from to_static.tensor.wrapping import axes_of, composite, floating, in_float32, promoted, public


@public("matmul", "mm", "bmm", "mv")
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    factors = zip(promoted(x, y), (transpose_x, transpose_y))
    return ops.matmul(*(ops.swap_last(z) if flip and z.ndim > 1 else z for z, flip in factors))


@public()
def dot(x: Value, y: Value) -> Value:
    """Row by row, for matrices."""
    ops.check(ops.same(ops.size(x), ops.size(y)), ValueError, "dot needs two Tensors of one shape")
    return ops.reduce_sum(ops.mul(*promoted(x, y)), [-1])


public("outer")(lambda x, y: ops.outer(*promoted(x, y)))
public("kron")(lambda x, y: ops.kron(*promoted(x, y)))
public("einsum")(lambda equation, *operands: ops.einsum(equation, promoted(*operands)))
public("addmm")(lambda input, x, y, beta=1.0, alpha=1.0: beta * input + alpha * matmul(x, y))
public("trace")(lambda x, offset=0, axis1=0, axis2=1: ops.reduce_sum(diagonal(x, offset, axis1, axis2), [-1]))
public("solve")(lambda x, y: ops.solve(*promoted(floating(x), y)))
public("inv", "inverse")(lambda x: ops.inverse(floating(x)))
public("det")(lambda x: ops.det(floating(x)))
public("slogdet")(lambda x: ops.stack(ops.slogdet(floating(x))))


def _symmetric(x: Value) -> Value:
    """The matrix that the lower triangle stands for. Its gradient is shared evenly between the two triangles."""
    x = ops.require_square(floating(x))
    mean = (x + ops.conj(ops.swap_last(x))) / 2
    return ops.stop_gradient(x) + (mean - ops.stop_gradient(mean))


@public()
def cholesky(x: Value, upper: bool = False) -> Value:
    return ops.cholesky(_symmetric(x), upper)


public("eigh")(lambda x: tuple(ops.eigh(_symmetric(x))))
public("eigvalsh")(lambda x: ops.eigh(_symmetric(x))[0])
public("svd")(lambda x: tuple(ops.svd(floating(x))))


@composite()
def norm(x: Value, p: float | str | None = None, axis: Integers | None = None, keepdim: bool = False) -> Value:
    """A vector norm, unless exactly two axes are named."""
    axes, order = axes_of(axis, x), 2 if p in (None, "fro") else p
    is_matrix = p == "nuc" or (p not in (None, "fro") and axis is not None and len(axes) == 2)
    compute = functools.partial(ops.matrix_norm, allows_empty=False) if is_matrix else ops.vector_norm
    result = in_float32(compute, x, order, axes)
    return ops.expand_dims(result, axes) if keepdim else result
