"""Rules for reductions and scans."""

from to_static.autograd.rules.table import vjp
from to_static.ir import Constant, Value, ops
from to_static.ir.primitives import reductions


def _reverse_scan(mode: str, x: Value) -> Value:
    return ops.flip(ops.scan(mode, ops.flip(x, -1), -1), -1)


def _shifted(x: Value, fill: int) -> Value:
    """Move each element one place along the last axis."""
    padded = ops.pad(x, x.ndim - 1, 1, 0, "constant", [Constant(fill, x.dtype)] * 2)
    return ops.narrow(padded, -1, 0, ops.dim(x, -1))


def _product_of_others(x: Value, axes: tuple[int, ...]) -> Value:
    """With no division, so that zeros are right."""
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = ops.transpose(x, order)
    sizes, kept = ops.shape(moved), x.ndim - len(axes)
    rows = ops.reshape(moved, [*sizes[:kept], ops.product(sizes[kept:])])
    before = _shifted(ops.scan("mul", rows, -1), 1)
    after = ops.flip(_shifted(ops.scan("mul", ops.flip(rows, -1), -1), 1), -1)
    return ops.transpose(ops.reshape(before * after, sizes), [order.index(axis) for axis in range(x.ndim)])


def _reduce(grad: Value, out: Value, x: Value, axes: tuple[int, ...], mode: str) -> Value:
    grad = ops.expand_dims(grad, axes)
    if mode == "add":
        return ops.broadcast(grad, ops.shape(x))
    if mode == "mul":
        return ops.scale(grad, _product_of_others(x, axes))
    winners = ops.eq(x, ops.expand_dims(out, axes)) | ops.isnan(x)
    return ops.where(winners, grad / ops.reduce_sum(ops.cast(winners, x.dtype), axes, keepdims=True), 0)


def _running_product(grad: Value, out: Value, x: Value) -> Value:
    """d out[j] / d x[i] is out[i - 1] times x[i + 1] ... x[j]. The sum over j is a backward recurrence."""
    last = ops.dim(x, -1) - 1
    columns, grads = ops.move_axis(x, -1, 0), ops.move_axis(grad, -1, 0)

    def step(k: Value, sums: Value) -> list[Value]:
        later = [last - k]
        return [ops.update(sums, [last - k - 1], ops.scale(ops.read(sums, later), ops.read(columns, later)), "add")]

    (sums,) = ops.repeat(last, [grads], step)
    return ops.scale(ops.move_axis(ops.reshape(sums, ops.shape(grads)), 0, -1), _shifted(out, 1))


def _scan(grad: Value, out: Value, x: Value, mode: str) -> Value:
    if mode == "add":
        return _reverse_scan("add", grad)
    if mode == "mul":
        return _running_product(grad, out, x)
    winner = ops.scan("maximum", ops.where(ops.eq(x, out), ops.positions(ops.shape(x), -1), 0), -1)
    return ops.scatter(ops.zeros_like(x), ops.indices_along(x, winner, -1), grad, "add")


def _sort(grad: Value, out: Value, x: Value, stable: bool = False) -> Value:
    return ops.scatter(ops.zeros_like(x), ops.indices_along(x, ops.argsort(x, -1), -1), grad, "add")


vjp(reductions.sort, _sort)
# Sorting the result pairs each of its elements with one of the operand.
vjp(reductions.partition, lambda grad, out, x, kth: _sort(ops.take_along(grad, ops.argsort(out, -1), -1), out, x))
vjp(reductions.reduce, _reduce)
vjp(reductions.scan, _scan)
