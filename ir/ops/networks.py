"""Activations, the steps of recurrent cells, and optimizers' updates, which give the new parameter and its state."""

import math

from to_static.ir.core import Value
from to_static.ir.ops.elementwise import abs, cast, erf, expm1, maximum, sqrt, tanh, where
from to_static.ir.ops.indexing import split
from to_static.ir.ops.reductions import reduce_sum
from to_static.ir.ops.special import sigmoid, softplus
from to_static.ir.ops.statistics import moments


def gelu(x: Value, approximate: bool) -> Value:
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


def silu(x: Value) -> Value:
    return x * sigmoid(x)


def elu(x: Value, alpha: Value | float) -> Value:
    return where(x > 0, x, alpha * expm1(x))


def mish(x: Value) -> Value:
    return x * tanh(softplus(x))


def normalized(x: Value, axes: list[int], epsilon: float) -> Value:
    mean, variance = moments(x, axes)
    return (x - mean) * cast(1 / sqrt(variance + epsilon), x.dtype)


def _gate(x: Value) -> Value:
    """By way of tanh, whose gradient needs only its result. A gate has no use for relative precision near 0."""
    return 0.5 * tanh(0.5 * x) + 0.5


def lstm_step(given: Value, recurrent: Value, hidden: Value, cell: Value) -> list[Value]:
    enter, forget, candidate, leave = split(given + recurrent, 4, -1)
    cell = _gate(forget) * cell + _gate(enter) * tanh(candidate)
    return [_gate(leave) * tanh(cell), cell]


def gru_step(given: Value, recurrent: Value, hidden: Value) -> list[Value]:
    (reset, keep, new), (old_reset, old_keep, old) = split(given, 3, -1), split(recurrent, 3, -1)
    candidate = tanh(new + _gate(reset + old_reset) * old)
    return [(hidden - candidate) * _gate(keep + old_keep) + candidate]


def sgd_step(x: Value, grad: Value, state: list[Value], rate: Value) -> list[Value]:
    return [x - rate * grad]


def momentum_step(x: Value, grad: Value, state: list[Value], rate: Value, keep: Value, nesterov: bool) -> list[Value]:
    velocity = keep * state[0] + grad
    return [x - rate * (grad + keep * velocity if nesterov else velocity), velocity]


def adam_step(x: Value, grad: Value, state: list[Value], *rates: Value) -> list[Value]:
    """A third state is the largest second moment so far, for AMSGrad."""
    shrink, rate, beta1, rest1, beta2, rest2, epsilon = rates
    first, second = beta1 * state[0] + rest1 * grad, beta2 * state[1] + rest2 * grad * grad
    moments = [first, second, *(maximum(largest, second) for largest in state[2:])]
    return [x * shrink - rate * first / (sqrt(moments[-1]) + epsilon), *moments]


def adamax_step(x: Value, grad: Value, state: list[Value], *rates: Value) -> list[Value]:
    rate, beta1, beta2, epsilon = rates
    first, largest = beta1 * state[0] + (1 - beta1) * grad, maximum(beta2 * state[1] + epsilon, abs(grad))
    return [x - rate * first / largest, first, largest]


def lamb_step(x: Value, grad: Value, state: list[Value], adapts: bool, *rates: Value) -> list[Value]:
    """If it `adapts`, the step is as long as the parameter, times the rate."""
    rate, decay, beta1, beta2, seen1, seen2, epsilon = rates
    first, second = beta1 * state[0] + (1 - beta1) * grad, beta2 * state[1] + (1 - beta2) * grad * grad
    step = first / seen1 / (sqrt(second / seen2) + epsilon) + decay * x
    if adapts:
        own, taken = (sqrt(reduce_sum(each * each)) for each in (x, step))
        rate = rate * where((own > 0) & (taken > 0), own / taken, 1)
    return [x - rate * step, first, second]


def adagrad_step(x: Value, grad: Value, state: list[Value], rate: Value, epsilon: Value) -> list[Value]:
    squares = state[0] + grad * grad
    return [x - rate * grad / (sqrt(squares) + epsilon), squares]


def adadelta_step(x: Value, grad: Value, state: list[Value], rate: Value, keep: Value, epsilon: Value) -> list[Value]:
    squares = keep * state[0] + (1 - keep) * grad * grad
    step = sqrt((state[1] + epsilon) / (squares + epsilon)) * grad
    return [x - rate * step, squares, keep * state[1] + (1 - keep) * step * step]


def rmsprop_step(
    x: Value, grad: Value, state: list[Value], rate: Value, keep: Value, epsilon: Value, momentum: Value, centred: bool
) -> list[Value]:
    squares = keep * state[1] + (1 - keep) * grad * grad
    mean = keep * state[2] + (1 - keep) * grad if centred else state[2]
    step = momentum * state[0] + rate * grad / sqrt((squares - mean * mean if centred else squares) + epsilon)
    return [x - step, step, squares, mean]
