"""Rules for random draws. A location or a scale is applied outside the draw, and so needs none."""

from collections.abc import Sequence

from to_static.autograd.rules.table import FORWARD_RULES, RULES, Tangents, summed, unbroadcast, vjp
from to_static.ir import ConversionError, Value, ops
from to_static.ir.primitives import draws


def _scaled(position: int, change: Value, rest: Sequence[Value], method: str) -> Value:
    if (method, position) == ("vonmises", 1):
        # NumPy draws uniformly below this concentration, wherever the centre is.
        return ops.where(rest[1] < 1e-8, 0.0, change)
    raise ConversionError(
        f"the gradient of a draw of `{method}` with respect to this parameter cannot be computed",
        "Only a location and a scale have gradients. Draw with fixed parameters, and transform the result.",
    )


def _draw(position: int, grad: Value, out: Value, identity: Value, *rest: Value, method: str, **_: object) -> Value:
    return unbroadcast(_scaled(position, grad, rest, method), rest[0])


def _tangent(tangents: Tangents, out: Value, identity: Value, *rest: Value, method: str, **_: object) -> Value | None:
    parts = (_scaled(k, t, rest, method) for k, t in enumerate(tangents) if t is not None)
    return summed(ops.broadcast(part, ops.shape(out)) for part in parts)


RULES[draws.draw], FORWARD_RULES[draws.draw] = _draw, _tangent
vjp(draws.exp_of_c, lambda grad, out, x: ops.scale(grad, out))
