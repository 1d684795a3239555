"""Training one model on many processes, each with its own part of the batch."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from to_static.nn.layers.layer import Layer
from to_static.tensor import FUNCTIONS, Tensor, collectives
from to_static.tensor.leaves import set_stored_gradient, stored_gradient
from to_static.tensor.parameter import Parameter, call_after_backward

_made = itertools.count()


class Averager:
    """`backward()` calls this once it has given any of the parameters a gradient."""

    def __init__(self, parameters: list[Parameter], bucket_bytes: float) -> None:
        self.enabled, self.number = True, next(_made)
        self.buckets: list[list[Parameter]] = []
        used = 0
        for parameter in sorted(parameters, key=lambda x: x.dtype.name):
            used += (size := parameter.size * parameter.dtype.itemsize)
            if not self.buckets or used > bucket_bytes or parameter.dtype != self.buckets[-1][0].dtype:
                self.buckets.append([])
                used = size
            self.buckets[-1].append(parameter)
            call_after_backward(parameter, self)

    def __call__(self) -> None:
        for bucket in self.buckets if self.enabled else ():
            if trained := [parameter for parameter in bucket if not parameter.stop_gradient]:
                _average(trained)


def _average(parameters: list[Parameter]) -> None:
    """One message holds every gradient, each followed by whether this rank has it at all."""
    parts, entries, start = [], [], 0
    for parameter in parameters:
        present, grad = stored_gradient(parameter)
        parts += [(parameter.zeros_like() if grad is None else grad).flatten(), parameter.new_full([1], present)]
        entries.append((parameter, present, start))
        start += parameter.size + 1
    message = FUNCTIONS["concat"](parts)
    collectives.all_reduce(message, collectives.ReduceOp.AVG)
    for parameter, present, start in entries:
        end = start + parameter.size
        set_stored_gradient(parameter, present or bool(message[end] > 0), message[start:end].reshape(parameter.shape))


class DataParallel(Layer):
    """Every rank starts with rank 0's state, and `backward()` leaves each with the mean of all their gradients.

    `comm_buffer_size` is the size of one message, in MiB. A parameter that some ranks do not use is always allowed.
    """

    def __init__(self, layers: Layer, *, comm_buffer_size: float = 25, find_unused_parameters: bool = False) -> None:
        super().__init__()
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel takes a Layer, not {type(layers).__name__}")
        self._layers, tensors = layers, [*layers.parameters(), *layers.buffers()]
        layout = [(tuple(x.shape), x.dtype.name, x.stop_gradient) for x in tensors]
        collectives.require_same_everywhere((layout, comm_buffer_size), "the model's parameters")
        is_shared = collectives.get_world_size() > 1
        for tensor in tensors if is_shared else ():
            collectives.broadcast(tensor, 0)
        self._averager = Averager(layers.parameters() if is_shared else [], comm_buffer_size * 2**20)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients add up on each rank alone, until the next `backward()` outside this."""
        was_enabled, self._averager.enabled = self._averager.enabled, False
        try:
            yield
        finally:
            self._averager.enabled = was_enabled

    def state_dict(self, include_sublayers: bool = True, structured_name_prefix: str = "") -> dict[str, Tensor]:
        return self._layers.state_dict(include_sublayers, structured_name_prefix)
