"""Rules for the primitives that change a shape."""

from to_static.autograd.rules.table import RULES, jvp, linear, vjp
from to_static.ir import Value, ops
from to_static.ir.primitives import control, effects, shapes

vjp(shapes.reshape, lambda grad, out, x, *sizes: ops.reshape(grad, ops.shape(x)))
# The tape moves each cotangent to where its value is.
vjp(effects.move, lambda grad, out, x, device: grad)
vjp(shapes.transpose, lambda grad, out, x, axes: ops.transpose(grad, [axes.index(k) for k in range(x.ndim)]))


def _broadcast(grad: Value, out: Value, x: Value, *sizes: Value) -> Value:
    extra = out.ndim - x.ndim
    ones = [k for k, size in enumerate(x.sizes, extra) if size == 1 and out.sizes[k] != 1]
    grad = ops.expand_dims(ops.reduce_sum(grad, [*range(extra), *ones]), [k - extra for k in ones])
    for axis, size in enumerate(x.sizes):
        if not isinstance(size, int) and size != out.sizes[axis + extra]:
            # Only the run knows whether this dimension was 1.
            unchanged = ops.same(ops.dim(x, axis), ops.dim(out, axis + extra))
            wanted = [*ops.shape(grad)[:axis], ops.dim(x, axis), *ops.shape(grad)[axis + 1 :]]
            (chosen,) = ops.cond(unchanged, lambda g=grad: [g], lambda g=grad, k=axis: [ops.reduce_sum(g, [k], True)])  # type: ignore[misc]
            grad = ops.reshape(chosen, wanted)
    return grad


def _concat(position: int, grad: Value, out: Value, total: Value, *parts: Value, axis: int) -> Value:
    start = sum(ops.dim(part, axis) for part in parts[: position - 1])
    return ops.narrow(grad, axis, start, ops.dim(parts[position - 1], axis))


vjp(shapes.broadcast, _broadcast)
RULES[shapes.concat] = _concat
vjp(control.dual, lambda grad, *_: grad)
for _primitive in (shapes.reshape, shapes.transpose, shapes.broadcast, effects.move):
    linear(_primitive)
linear(shapes.concat, slice(1, None))
jvp(control.dual, lambda tangent, *_: tangent)
