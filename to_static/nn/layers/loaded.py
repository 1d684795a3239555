"""The Layer that `jit.load` gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from to_static.nn.initializer import Assign
from to_static.nn.layers.layer import Layer
from to_static.tensor.creation import to_tensor
from to_static.tensor.parameter import ParamAttr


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
            if attributes is None:
                self._buffers[name] = to_tensor(arrays[name])
            else:
                array = arrays[name]
                self._parameters[name] = self.create_parameter(
                    array.shape, attributes, array.dtype, False, Assign(array)
                )
        for name, first in aliases.items():
            table = self._buffers if first in self._buffers else self._parameters
            table[name] = table[first]

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._function.call(self.training, {**self._parameters, **self._buffers}, inputs, kwargs)


def function_of(layer: TranslatedLayer) -> Any:
    return layer._function
