"""Rules for reductions and scans."""

from to_static.autograd.rules.table import LINEAR_IN, jvp, vjp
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


def _winners(out: Value, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """Which elements give each extreme, and how many do."""
    winners = ops.eq(x, ops.expand_dims(out, axes)) | ops.isnan(x)
    return winners, ops.reduce_sum(ops.cast(winners, x.dtype), axes)


def _reduce(grad: Value, out: Value, x: Value, axes: tuple[int, ...], mode: str) -> Value:
    grad = ops.expand_dims(grad, axes)
    if mode == "add":
        return ops.broadcast(grad, ops.shape(x))
    if mode == "mul":
        return ops.scale(grad, _product_of_others(x, axes))
    winners, count = _winners(out, x, axes)
    return ops.where(winners, grad / ops.expand_dims(count, axes), 0)


def _reduce_tangent(t: Value, out: Value, x: Value, axes: tuple[int, ...], mode: str) -> Value:
    if mode in ("add", "mul"):
        return ops.reduce_sum(t if mode == "add" else ops.scale(t, _product_of_others(x, axes)), axes)
    winners, count = _winners(out, x, axes)
    return ops.reduce_sum(ops.where(winners, t, 0), axes) / ops.maximum(count, 1)


def _running_product(grad: Value, out: Value, x: Value) -> Value:
    """d out[j] / d x[i] is out[i - 1] times x[i + 1] ... x[j]. The sum over j is a backward recurrence."""
    last = ops.dim(x, -1) - 1
    columns, grads = ops.move_axis(x, -1, 0), ops.move_axis(grad, -1, 0)

    def step(k: Value, sums: Value) -> list[Value]:
        later = [last - k]
        return [ops.update(sums, [last - k - 1], ops.scale(ops.read(sums, later), ops.read(columns, later)), "add")]

    (sums,) = ops.repeat(last, [grads], step)
    return ops.scale(ops.move_axis(ops.reshape(sums, ops.shape(grads)), 0, -1), _shifted(out, 1))


def _leader(out: Value, x: Value) -> Value:
    """The position that gives each running extreme."""
    return ops.scan("maximum", ops.where(ops.eq(x, out), ops.positions(ops.shape(x), -1), 0), -1)


def _scan(grad: Value, out: Value, x: Value, mode: str) -> Value:
    if mode == "add":
        return _reverse_scan("add", grad)
    if mode == "mul":
        return _running_product(grad, out, x)
    return ops.scatter(ops.zeros_like(x), ops.indices_along(x, _leader(out, x), -1), grad, "add")


def _scan_tangent(t: Value, out: Value, x: Value, mode: str) -> Value:
    if mode != "mul":
        return ops.scan("add", t, -1) if mode == "add" else ops.take_along(t, _leader(out, x), -1)
    columns, own = ops.move_axis(x, -1, 0), ops.move_axis(ops.scale(t, _shifted(out, 1)), -1, 0)

    def step(k: Value, sums: Value) -> list[Value]:
        return [ops.update(sums, [k + 1], ops.scale(ops.read(sums, [k]), ops.read(columns, [k + 1])), "add")]

    return ops.move_axis(ops.reshape(ops.repeat(ops.dim(x, -1) - 1, [own], step)[0], ops.shape(own)), 0, -1)


def _sort(grad: Value, out: Value, x: Value, stable: bool = False) -> Value:
    return ops.scatter(ops.zeros_like(x), ops.indices_along(x, ops.argsort(x, -1), -1), grad, "add")


def _sort_tangent(t: Value, out: Value, x: Value, stable: bool = False) -> Value:
    return ops.take_along(t, ops.argsort(x, -1), -1)


vjp(reductions.sort, _sort)
# Sorting the result pairs each of its elements with one of the operand.
vjp(reductions.partition, lambda grad, out, x, kth: _sort(ops.take_along(grad, ops.argsort(out, -1), -1), out, x))
vjp(reductions.reduce, _reduce)
vjp(reductions.scan, _scan)
jvp(reductions.sort, _sort_tangent)
jvp(reductions.partition, lambda t, out, x, kth: _sort(_sort_tangent(t, out, x), out, out))
jvp(reductions.reduce, _reduce_tangent)
jvp(reductions.scan, _scan_tangent)
LINEAR_IN.update(dict.fromkeys((reductions.reduce, reductions.scan), [slice(1)]))
