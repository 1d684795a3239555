"""Applies an optimizer's rule, from `ops`, to a parameter and its state.

Rates arrive as Python floats, known perhaps only at run time. Half-precision parameters are updated in float32.
"""

from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import FLOAT32, Constant, Value, is_half, ops
from to_static.tensor.parameter import Parameter, move_along_with
from to_static.tensor.tensor import Tensor, device_holding, ir_value, rebind, wrap
from to_static.tensor.wrapping import on_tensors, operand
from to_static.tracing import is_number


def apply(
    rule: Callable[..., list[Value]], parameter: Tensor, grad: Tensor, state: Sequence[Tensor], *rates: float
) -> None:
    def compute(x: Value, grad: Value, state: list[Value]) -> list[Value]:
        wide = FLOAT32 if is_half(x.dtype) else x.dtype
        given = [operand(item, wide) if is_number(item) and not isinstance(item, bool) else item for item in rates]
        x, grad = ops.cast(x, wide), ops.broadcast_to(ops.cast(grad, wide), ops.shape(x))
        return rule(x, grad, [ops.cast(each, wide) for each in state], *given)

    new, *new_state = on_tensors(compute, differentiable=False)(parameter, grad, state)
    parameter.set_value(new)
    for tensor, value in zip(state, new_state):
        rebind(tensor, ir_value(value), True)


def zero_state(parameter: Tensor) -> Tensor:
    """On the host, these zeros take no memory until they are first updated."""
    dtype = FLOAT32 if is_half(parameter.dtype) else parameter.dtype
    if device_holding(parameter) is None:
        state = wrap(Constant(np.broadcast_to(np.zeros((), dtype), parameter.shape)))
    else:
        state = parameter.zeros_like(dtype)
    if isinstance(parameter, Parameter):
        move_along_with(parameter, state)
    return state


def master_copy(parameter: Tensor) -> Tensor:
    master = wrap(ir_value(parameter.astype(FLOAT32)))
    if isinstance(parameter, Parameter):
        move_along_with(parameter, master)
    return master
