"""Recurrent cells, and the layers that run them over a sequence."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Uniform
from to_static.nn.layers.containers import LayerList
from to_static.nn.layers.layer import Layer
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import FUNCTIONS, Attr, Tensor
from to_static.tensor.networks.recurrent import cell_step, run_sequence

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
States = Tensor | Sequence["States"]
_concat, _stack, _where = (FUNCTIONS[name] for name in ("concat", "stack", "where"))


def _mapped(function: Callable[..., Tensor | None], *states: States) -> Any:
    """Apply a function to the matching Tensors of nested states."""
    if isinstance(states[0], (list, tuple)):
        return tuple([_mapped(function, *parts) for parts in zip(*states)])
    return function(*states)


class RNNCellBase(Layer):
    """A cell's `forward(inputs, states)` gives its output and its new states."""

    def get_initial_states(
        self, batch_ref: Tensor, shape: Any = None, dtype: DType = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> States:
        shape = self.state_shape if shape is None else shape
        if isinstance(shape[0], (list, tuple)):
            return tuple([self.get_initial_states(batch_ref, part, dtype, init_value, batch_dim_idx) for part in shape])
        sizes = [batch_ref.shape[batch_dim_idx], *shape[1 if shape[0] == -1 else 0 :]]
        state = batch_ref.new_full(sizes, init_value)
        return state if dtype is None else state.astype(dtype)


class _Cell(RNNCellBase):
    _kind: str
    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}")
        self.input_size, self.hidden_size = input_size, hidden_size
        rows, initial = self._gates * hidden_size, Uniform(-1 / math.sqrt(hidden_size), 1 / math.sqrt(hidden_size))
        self.weight_ih = self.create_parameter([rows, input_size], weight_ih_attr, None, False, initial)
        self.weight_hh = self.create_parameter([rows, hidden_size], weight_hh_attr, None, False, initial)
        self.bias_ih = self.create_parameter([rows], bias_ih_attr, None, True, initial)
        self.bias_hh = self.create_parameter([rows], bias_hh_attr, None, True, initial)

    @property
    def state_shape(self) -> Any:
        return ((self.hidden_size,),) * 2 if self._kind == "lstm" else (self.hidden_size,)

    def _weights(self) -> list[Tensor | None]:
        return [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]

    def _listed(self, states: Any) -> list[Tensor]:
        if self._kind == "lstm" and (not isinstance(states, (list, tuple)) or len(states) != 2):
            raise TypeError("the state of an LSTM is a pair: (hidden, cell)")
        return list(states) if self._kind == "lstm" else [states]

    def forward(self, inputs: Tensor, states: States | None = None) -> tuple[Tensor, States]:
        states = self.get_initial_states(inputs) if states is None else states
        new = cell_step(self._kind, inputs, self._listed(states), self._weights())
        return new[0], tuple(new) if self._kind == "lstm" else new[0]


class SimpleRNNCell(_Cell):
    def __init__(
        self, input_size: int, hidden_size: int, activation: str = "tanh", *attributes: Any, **named: Any
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"activation must be 'tanh' or 'relu', not {activation!r}")
        super().__init__(input_size, hidden_size, *attributes, **named)
        self._kind = self.activation = activation


class LSTMCell(_Cell):
    _kind, _gates = "lstm", 4


class GRUCell(_Cell):
    _kind, _gates = "gru", 3


class RNN(Layer):
    """Runs any cell over a sequence. Past a sequence's length, its states stay as they are."""

    def __init__(self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Tensor,
        initial_states: States | None = None,
        sequence_length: Tensor | None = None,
        **kwargs: object,
    ) -> tuple[Tensor, States]:
        cell: Any = self.cell
        x = inputs if self.time_major else inputs.moveaxis(0, 1)
        states = cell.get_initial_states(x, batch_dim_idx=1) if initial_states is None else initial_states
        if type(cell) in (SimpleRNNCell, LSTMCell, GRUCell) and not cell._hooks and sequence_length is None:
            outputs, states = _run_cell(cell, x, states, None, self.is_reverse)
        else:
            outputs, states = self._step_by_step(x, _mapped(lambda state: state, states), sequence_length, kwargs)
        return outputs if self.time_major else outputs.moveaxis(0, 1), states

    def _step_by_step(
        self, x: Tensor, states: States, lengths: Any, keywords: dict[str, object]
    ) -> tuple[Tensor, States]:
        outputs, count = [], x.shape[0]
        for step in range(count):
            time = count - 1 - step if self.is_reverse else step
            output, new = self.cell(x[time], states, **keywords)
            outputs.append(output)
            states = _mapped(lambda state: state, new) if lengths is None else _held(lengths > time, new, states)
        stacked = _stack(outputs)
        return stacked.flip(0) if self.is_reverse else stacked, states


def _held(is_running: Tensor, new: States, old: States) -> States:
    return _mapped(lambda a, b: _where(is_running.reshape([-1, *[1] * (a.ndim - 1)]), a, b), new, old)


def _run_cell(cell: _Cell, x: Tensor, states: States, lengths: Tensor | None, reverse: bool) -> tuple[Tensor, States]:
    outputs, *last = run_sequence(cell._kind, x, cell._listed(states), cell._weights(), lengths, reverse)
    return outputs, tuple(last) if cell._kind == "lstm" else last[0]


class BiRNN(Layer):
    def __init__(self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Tensor,
        initial_states: States | None = None,
        sequence_length: Tensor | None = None,
        **kwargs: object,
    ) -> tuple[Tensor, States]:
        first, second = (None, None) if initial_states is None else initial_states
        ahead, first = RNN(self.cell_fw, False, self.time_major)(inputs, first, sequence_length, **kwargs)
        back, second = RNN(self.cell_bw, True, self.time_major)(inputs, second, sequence_length, **kwargs)
        return _concat([ahead, back], -1), (first, second)


class _Stacked(LayerList):
    """As in Paddle, each weight has two names: `weight_ih_l0`, and `0.cell.weight_ih`."""

    _cell_class: type[_Cell]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        *cell_arguments: Any,
        **cell_keywords: Any,
    ) -> None:
        super().__init__()
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"direction must be 'forward' or 'bidirect', not {direction!r}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.time_major, self.dropout, self.num_directions = time_major, dropout, 1 if direction == "forward" else 2
        for depth in range(num_layers):
            sizes = hidden_size * self.num_directions if depth else input_size, hidden_size
            cells = [self._cell_class(*sizes, *cell_arguments, **cell_keywords) for _ in range(self.num_directions)]
            self.append(RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major))
            for cell, suffix in zip(cells, ("", "_reverse")):
                for name in _WEIGHTS:
                    self.add_parameter(f"{name}_l{depth}{suffix}", getattr(cell, name))

    def forward(
        self, inputs: Tensor, initial_states: States | None = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, States]:
        """A state is `[num_layers * directions, batch, hidden_size]`. Past a sequence's length, outputs are zero."""
        x = inputs if self.time_major else inputs.moveaxis(0, 1)
        finals: list[States] = []
        if initial_states is not None:
            _mapped(self._require_layers, initial_states)
        for depth, layer in enumerate(self._sub_layers.values()):
            if depth and self.dropout:
                x = F.dropout(x, self.dropout, training=self.training)
            outputs: list[Tensor] = []
            for cell in layer._sub_layers.values():
                if initial_states is None:
                    states = cell.get_initial_states(x, batch_dim_idx=1)
                else:
                    states = _mapped(lambda state: state[len(finals)], initial_states)
                output, last = _run_cell(cell, x, states, sequence_length, len(outputs) == 1)
                outputs.append(output)
                finals.append(last)
            x = _concat(outputs, -1)
        return x if self.time_major else x.moveaxis(0, 1), _mapped(lambda *parts: _stack(parts), *finals)

    def _require_layers(self, state: Tensor) -> None:
        if state.ndim != 3 or state.shape[0] != self.num_layers * self.num_directions:
            raise ValueError("an initial state must be [num_layers * directions, batch, hidden_size]")


class SimpleRNN(_Stacked):
    _cell_class = SimpleRNNCell


class LSTM(_Stacked):
    _cell_class = LSTMCell


class GRU(_Stacked):
    _cell_class = GRUCell
