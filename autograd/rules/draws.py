"""Rules for random draws. A location or a scale is applied outside the draw, and so needs none."""

from to_static.autograd.rules.table import RULES, unbroadcast, vjp
from to_static.ir import ConversionError, Value, ops
from to_static.ir.primitives import draws


def _draw(position: int, grad: Value, out: Value, identity: Value, *rest: Value, method: str, **_: object) -> Value:
    if (method, position) == ("vonmises", 1):
        # NumPy draws uniformly below this concentration, wherever the centre is.
        return unbroadcast(ops.where(rest[1] < 1e-8, 0.0, grad), rest[0])
    raise ConversionError(
        f"the gradient of a draw of `{method}` with respect to this parameter cannot be computed",
        "Only a location and a scale have gradients. Draw with fixed parameters, and transform the result.",
    )


RULES[draws.draw] = _draw
vjp(draws.exp_of_c, lambda grad, out, x: ops.scale(grad, out))
