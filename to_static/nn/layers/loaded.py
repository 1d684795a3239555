"""The Layer that `jit.load` gives."""

from typing import Any

import numpy as np

from to_static.nn.initializer import Assign
from to_static.nn.layers.layer import Layer
from to_static.tensor import ParamAttr, to_tensor


class TranslatedLayer(Layer):
    """Its state has the keys that the saved Layer's had."""

    def __init__(
        self,
        function: Any,
        weights: dict[str, ParamAttr | None],
        aliases: dict[str, str],
        arrays: dict[str, np.ndarray],
    ) -> None:
        super().__init__()
        self._function = function
        for name, attributes in weights.items():
            data = arrays[name]
            if attributes is None:
                self._buffers[name] = to_tensor(data)
            else:
                self._parameters[name] = self.create_parameter(data.shape, attributes, data.dtype, False, Assign(data))
        for name, first in aliases.items():
            table = self._buffers if first in self._buffers else self._parameters
            table[name] = table[first]

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._function.call(self.training, {**self._parameters, **self._buffers}, inputs, kwargs)


def function_of(layer: TranslatedLayer) -> Any:
    return layer._function
