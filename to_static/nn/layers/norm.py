"""Normalization layers."""

import math
from collections.abc import Sequence
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Constant
from to_static.nn.layers.layer import Layer
from to_static.tensor import Attr, ParamAttr, Tensor


class _Affine(Layer):
    def __init__(self, size: int, epsilon: float, weight_attr: Attr, bias_attr: Attr) -> None:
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
        weight_attr: Attr = None,
        bias_attr: Attr = None,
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


class BatchNorm(_BatchNorm):
    """Paddle's older spelling, for any rank and with an optional activation."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        *,
        data_layout: str = "NCHW",
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        use_global_stats: bool = False,
    ) -> None:
        if act is not None and act not in F.__all__:
            raise ValueError(f"`nn.functional` has no activation named {act!r}")
        super().__init__(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, use_global_stats or None)
        self._act = act
        self._mean.name = moving_mean_name or self._mean.name
        self._variance.name = moving_variance_name or self._variance.name

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input)
        return output if self._act is None else getattr(F, self._act)(output)


class _InstanceNorm(Layer):
    _rank: int

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._epsilon, is_affine = epsilon, weight_attr is not False and bias_attr is not False
        self.scale = self.create_parameter([num_features], is_affine and weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter([num_features], is_affine and bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != self._rank:
            raise ValueError(f"{type(self).__name__} cannot take an input of {input.ndim} dimensions")
        return F.instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon)


class InstanceNorm1D(_InstanceNorm):
    _rank = 3


class InstanceNorm2D(_InstanceNorm):
    _rank = 4


def _shape(normalized_shape: Any) -> tuple[int, ...]:
    return tuple(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else (normalized_shape,)


class LayerNorm(_Affine):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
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
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        name: str | None = None,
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
        weight_attr: Attr = None,
        bias_attr: Attr = None,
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
