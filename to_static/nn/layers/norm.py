"""Normalization layers."""

from __future__ import annotations

import math
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Constant
from to_static.nn.layers.layer import Layer
from to_static.tensor.parameter import ParamAttr
from to_static.tensor.tensor import Tensor


class _Affine(Layer):
    def __init__(self, size: int, epsilon: float, weight_attr: Any, bias_attr: Any) -> None:
        super().__init__()
        self._epsilon = epsilon
        self.weight = self.create_parameter([size], weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter([size], bias_attr, is_bias=True)


class _BatchNorm(_Affine):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, weight_attr, bias_attr)
        self._num_features, self._momentum = num_features, momentum
        self._data_format, self._use_global_stats = data_format, use_global_stats
        # As in Paddle, these are parameters that are not trained.
        self._mean = self.create_parameter([num_features], ParamAttr(initializer=Constant(0), trainable=False))
        self._variance = self.create_parameter([num_features], ParamAttr(initializer=Constant(1), trainable=False))

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            raise ValueError(f"{type(self).__name__} cannot take an input of {input.ndim} dimensions")
        settings = self.training, self._momentum, self._epsilon, self._data_format, self._use_global_stats
        return F.batch_norm(input, self._mean, self._variance, self.weight, self.bias, *settings)


class BatchNorm1D(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2D(_BatchNorm):
    _ranks = (4,)


def _shape(normalized_shape: Any) -> tuple[int, ...]:
    return tuple(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else (normalized_shape,)


class LayerNorm(_Affine):
    def __init__(
        self,
        normalized_shape: Any,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        attributes = elementwise_affine and weight_attr, elementwise_affine and bias and bias_attr
        super().__init__(math.prod(_shape(normalized_shape)), epsilon, *attributes)
        self._normalized_shape = _shape(normalized_shape)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class RMSNorm(_Affine):
    def __init__(
        self, normalized_shape: Any, epsilon: float = 1e-5, weight_attr: Any = None, name: str | None = None
    ) -> None:
        super().__init__(math.prod(_shape(normalized_shape)), epsilon, weight_attr, False)
        self._normalized_shape = _shape(normalized_shape)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self._normalized_shape, self.weight, self._epsilon)


class GroupNorm(_Affine):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        affine: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, epsilon, affine and weight_attr, affine and bias_attr)
        self._num_groups, self._data_format = num_groups, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)
