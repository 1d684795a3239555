"""Layers that only hold other layers, or parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from to_static.nn.layers.layer import Layer
from to_static.tensor import Parameter


class _Numbered(Layer):
    def _listed(self) -> list[Layer]:
        return list(self._sub_layers.values())

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())

    def __setitem__(self, idx: int | str, layer: Layer) -> None:
        self.add_sublayer(idx if isinstance(idx, str) else list(self._sub_layers)[idx], layer)

    def _renumber(self, layers: list[Layer]) -> None:
        for layer in layers:
            if layer is not None and not isinstance(layer, Layer):
                raise TypeError(f"{type(self).__name__} holds Layers, not {type(layer).__name__}")
        self._sub_layers = {str(position): layer for position, layer in enumerate(layers)}

    def __delitem__(self, idx: int | str | slice) -> None:
        if isinstance(idx, str):
            del self._sub_layers[idx]
        else:
            del (layers := self._listed())[idx]
            self._renumber(layers)

    def append(self, sublayer: Layer) -> Self:
        name = len(self)
        while str(name) in self._sub_layers:
            name += 1
        self.add_sublayer(str(name), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for layer in list(sublayers):
            self.append(layer)
        return self

    def insert(self, index: int, sublayer: Layer) -> Self:
        (layers := self._listed()).insert(index, sublayer)
        self._renumber(layers)
        return self


class LayerList(_Numbered):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def __getitem__(self, idx: int | slice) -> Any:
        return LayerList(self._listed()[idx]) if isinstance(idx, slice) else self._listed()[idx]


class Sequential(_Numbered):
    """Takes layers, `(name, layer)` pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for item in layers[0].items() if len(layers) == 1 and isinstance(layers[0], dict) else layers:
            if isinstance(item, (list, tuple)) and (len(item) != 2 or not isinstance(item[0], str)):
                raise TypeError("Sequential takes layers one by one: write `Sequential(*layers)`")
            self.add_sublayer(*item) if isinstance(item, (list, tuple)) else self.append(item)

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, slice):
            return Sequential(*self._listed()[name])
        return self._sub_layers[name] if isinstance(name, str) else self._listed()[name]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerDict(Layer):
    def __init__(self, sublayers: Mapping[str, Layer] | LayerDict | Iterable[tuple[str, Layer]] | None = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def keys(self) -> Iterable[str]:
        return self._sub_layers.keys()

    def values(self) -> Iterable[Layer]:
        return self._sub_layers.values()

    def items(self) -> Iterable[tuple[str, Layer]]:
        return self._sub_layers.items()

    def pop(self, key: str) -> Layer:
        return self._sub_layers.pop(key)

    def clear(self) -> None:
        self._sub_layers.clear()

    def update(self, sublayers: Mapping[str, Layer] | LayerDict | Iterable[tuple[str, Layer]]) -> None:
        for key, layer in sublayers.items() if isinstance(sublayers, (Mapping, LayerDict)) else sublayers:
            self.add_sublayer(key, layer)


class ParameterList(Layer):
    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int | slice) -> Any:
        return list(self._parameters.values())[idx]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(list(self._parameters)[idx], param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> Self:
        self.add_parameter(str(len(self)), parameter)
        return self


class ParameterDict(Layer):
    def __init__(self, parameters: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]] | None = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __getitem__(self, key: str) -> Parameter:
        return self._parameters[key]

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def update(self, parameters: Any) -> None:
        is_keyed = isinstance(parameters, (Mapping, ParameterDict))
        for key, parameter in [(key, parameters[key]) for key in parameters] if is_keyed else parameters:
            self.add_parameter(key, parameter)
