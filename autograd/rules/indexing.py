"""Rules for indexed reads and writes. They cost O(slice), and never need the array itself."""

from to_static.autograd.rules.table import (
    FORWARD_RULES,
    LINEAR_IN,
    Sparse,
    Tangents,
    linear,
    or_zeros,
    unless_unused,
    vjp,
)
from to_static.ir import INT64, Constant, ConversionError, Value, bind, ops
from to_static.ir.primitives import indexing


def _zero(like: Value) -> Value:
    return Constant(0, like.dtype)


def _read(grad: Value, out: Value, x: Value, *operands: Value, spec: str) -> Sparse:
    return Sparse(lambda total: ops.update(total, list(indexing.split_spec(spec, operands)), grad, "add"))


def _updated(grad: Value, out: Value, x: Value, value: Value, *operands: Value, spec: str, mode: str) -> Value:
    return grad if mode == "add" else ops.update(grad, list(indexing.split_spec(spec, operands)), _zero(x))


def _written(grad: Value, out: Value, x: Value, value: Value, *operands: Value, spec: str, mode: str) -> Value:
    return ops.read(grad, list(indexing.split_spec(spec, operands)))


def _ties(out: Value, x: Value, value: Value, indices: tuple[Value, ...]) -> tuple[Value, Value, Value]:
    """For a maximum or minimum: which old elements won, which new ones did, and how many share each result."""
    old, new = ops.cast(ops.eq(x, out), x.dtype), ops.cast(ops.eq(value, ops.gather(out, indices)), x.dtype)
    return old, new, ops.scatter(old, indices, new, "add")


def _scattered(grad: Value, out: Value, x: Value, value: Value, *indices: Value, mode: str) -> Value:
    if mode in ("maximum", "minimum"):
        old, _, count = _ties(out, x, value, indices)
        return ops.scale(grad, old / count)
    if mode == "add":
        return grad
    if mode == "set":
        return ops.scatter(grad, indices, _zero(x), mode)
    return unless_unused(ops.eq(grad, 0), ops.scatter(grad, indices, value, mode))


def _multiplied_at() -> ConversionError:
    cause = "the gradient of `np.multiply.at`, or of a scatter with reduce='mul', cannot be computed for its values"
    return ConversionError(cause, "Add logarithms with `np.add.at`.")


def _scattered_value(grad: Value, out: Value, x: Value, value: Value, *indices: Value, mode: str) -> Value:
    if mode in ("maximum", "minimum"):
        _, new, count = _ties(out, x, value, indices)
        return ops.gather(ops.scale(grad, 1 / count), indices) * new
    if mode == "mul":
        raise _multiplied_at()
    picked = ops.gather(grad, indices)
    if mode == "add" or indices[0].type.size == 1:
        return picked
    # Of duplicate indices only the last is stored. Sorting finds it without touching the whole array.
    flat: Value = indices[0]
    for axis, index in enumerate(indices[1:], 1):
        flat = flat * ops.dim(x, axis) + index
    flat, total = ops.flatten(flat), ops.size(flat)
    order = ops.argsort(flat, 0)
    ordered = ops.take(flat, order, 0)
    is_end = ops.eq(ops.iota(total), ops.cast(ops.as_value(total - 1), INT64))
    is_last = ops.ne(ordered, ops.roll(ordered, -1, 0)) | is_end
    kept = ops.scatter(is_last, [order], is_last)
    return ops.where(ops.reshape(kept, [*ops.shape(indices[0]), *[1] * (x.ndim - len(indices))]), picked, 0)


def _scatter_tangent(tangents: Tangents, out: Value, x: Value, value: Value, *indices: Value, mode: str) -> Value:
    own, given = (or_zeros(t, y) for t, y in zip(tangents, (x, value)))
    if mode in ("maximum", "minimum"):
        old, new, count = _ties(out, x, value, indices)
        return ops.scatter(ops.scale(old, own), indices, ops.scale(new, given), "add") / count
    if mode != "mul":
        return bind(indexing.scatter, own, given, *indices, mode=mode)
    if tangents[1] is not None:
        raise _multiplied_at()
    return unless_unused(ops.eq(own, 0), ops.scatter(own, indices, value, mode))


vjp(indexing.read, _read)
vjp(indexing.update, _updated, _written)
vjp(indexing.gather, lambda grad, out, x, *indices: Sparse(lambda total: ops.scatter(total, indices, grad, "add")))
vjp(indexing.scatter, _scattered, _scattered_value)
linear(indexing.read)
linear(indexing.update, slice(2))
linear(indexing.gather)
FORWARD_RULES[indexing.scatter], LINEAR_IN[indexing.scatter] = _scatter_tangent, [slice(2)]
