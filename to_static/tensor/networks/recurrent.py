"""The steps of the recurrent cells, and a whole sequence of them as one loop."""

from collections.abc import Callable
from typing import Any

from to_static.ir import INT64, Value, ops
from to_static.tensor.wrapping import on_tensors, promoted

# Each takes the projections of the input and of the hidden state, then the states, and gives the new states.
_STEPS: dict[str, Callable[..., list[Value]]] = {
    "lstm": ops.lstm_step,
    "gru": ops.gru_step,
    "tanh": lambda given, recurrent, hidden: [ops.tanh(given + recurrent)],
    "relu": lambda given, recurrent, hidden: [ops.clip(given + recurrent, 0, None, on_a_bound="none")],
}


def _stepper(kind: str, x: Value, weights: list[Any]) -> tuple[Value, Callable[..., list[Value]]]:
    """The input's projection, and a function from a part of that and the states to the new states."""
    (x, to_input, to_hidden), (input_bias, hidden_bias) = promoted(x, *weights[:2]), weights[2:]
    if kind != "gru" and input_bias is not None and hidden_bias is not None:
        input_bias, hidden_bias = input_bias + hidden_bias, None
    given, to_hidden = x @ ops.swap_last(to_input), ops.swap_last(to_hidden)

    def step(given: Value, *states: Value) -> list[Value]:
        recurrent = states[0] @ to_hidden
        return _STEPS[kind](given, recurrent if hidden_bias is None else recurrent + hidden_bias, *states)

    return given if input_bias is None else given + input_bias, step


def _fitted(states: list[Value], given: Value, batch_axis: int, weights: list[Any]) -> list[Value]:
    sizes = [ops.dim(given, batch_axis), ops.dim(weights[1], 1)]
    message = "a state must have shape [{}, {}]"
    return [ops.require_shape(ops.cast(state, given.dtype), sizes, message, *sizes) for state in states]


@on_tensors
def cell_step(kind: str, x: Value, states: list[Value], weights: list[Any]) -> list[Value]:
    given, step = _stepper(kind, x, weights)
    return step(given, *_fitted(states, given, -2, weights))


@on_tensors
def run_sequence(
    kind: str, x: Value, states: list[Value], weights: list[Any], lengths: Value | None, reverse: bool
) -> list[Value]:
    """`x` is `[time, batch, features]`. Gives the outputs, then the last states.

    Past a sequence's length its outputs are zero and its states stay as they are.
    """
    if x.ndim != 3:
        raise ValueError(f"the input must have a batch, a time and a feature axis, but has {x.ndim} axes")
    # With the batch first, a thread finds its own rows in its cache before the loop, in it and after it.
    given, step = _stepper(kind, ops.move_axis(x, 0, 1), weights)
    states, count = _fitted(states, given, 0, weights), ops.dim(x, 0)
    sizes = ops.shape(states[0])
    whole = [sizes[0], count, sizes[1]]
    if lengths is not None:
        lengths = ops.cast(lengths, INT64)
        ops.check(ops.same(ops.size(lengths), sizes[0]), ValueError, "sequence_length needs {} numbers", sizes[0])
        fits = ops.reduce("minimum", (lengths >= 0) & (lengths <= count))
        ops.check(fits, ValueError, "each sequence_length must be from 0 to {}", count)
        lengths = ops.reshape(lengths, [sizes[0], 1])

    def trip(index: Value, outputs: Value, *old: Value) -> list[Value]:
        time, old = count - 1 - index if reverse else index, tuple(ops.reshape(state, sizes) for state in old)
        new = step(ops.read(given, [None, time]), *old)
        output = new[0] if lengths is None else ops.where(time < lengths, new[0], 0)
        kept = new if lengths is None else [ops.where(time < lengths, *pair) for pair in zip(new, old)]
        return [ops.update(ops.reshape(outputs, whole), [None, time], output), *kept]

    outputs, *last = ops.repeat(count, [ops.full(whole, 0, given.dtype), *states], trip)
    return [ops.move_axis(ops.reshape(outputs, whole), 1, 0), *(ops.reshape(state, sizes) for state in last)]
