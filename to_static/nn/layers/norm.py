"""Normalization layers."""

import math
from collections.abc import Sequence
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Constant, Normal
from to_static.nn.layers.layer import Layer
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import Attr, ParamAttr, Tensor


class _Affine(Layer):
    def __init__(self, size: int, epsilon: float, weight_attr: Attr, bias_attr: Attr) -> None:
        super().__init__()
        self._epsilon = epsilon
        self.weight = self.create_parameter([size], weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter([size], bias_attr, is_bias=True)


class _BatchNorm(_Affine):
    _ranks: tuple[int, ...]
    _across_ranks = False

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
        return F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, *settings, across_ranks=self._across_ranks
        )


class BatchNorm1D(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2D(_BatchNorm):
    _ranks = (4,)


class BatchNorm3D(_BatchNorm):
    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """While it trains, its statistics are those of the batches of all ranks together."""

    _ranks = (2, 3, 4, 5)
    _across_ranks = True

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """The same model, in which each batch normalization is one of these, with the same parameters."""
        if isinstance(layer, _BatchNorm) and not isinstance(layer, BatchNorm):
            synced = cls(layer._num_features, layer._momentum, layer._epsilon, data_format=layer._data_format)
            synced._parameters, synced.training = dict(layer._parameters), layer.training
            return synced
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer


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
        dtype: DType = None,
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        if act is not None and act not in F.__all__:
            raise ValueError(f"`nn.functional` has no activation named {act!r}")
        # With trainable statistics, the batch's own are used in `eval()` too.
        uses_running = False if trainable_statistics else use_global_stats or None
        super().__init__(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, uses_running)
        if dtype is not None:
            self.to(dtype=dtype)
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
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not data_format.startswith("NC"):
            raise ValueError(f"{type(self).__name__} takes its channels first, not as {data_format}")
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


class InstanceNorm3D(_InstanceNorm):
    _rank = 5


class SpectralNorm(Layer):
    """Divides a weight by its largest singular value, as `power_iters` steps from fixed vectors estimate it."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DType = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._dim, self._power_iters, self._eps = dim, power_iters, eps
        start, rows = ParamAttr(initializer=Normal(), trainable=False), weight_shape[dim]
        self.weight_u = self.create_parameter([rows], start)
        self.weight_v = self.create_parameter([math.prod(weight_shape) // rows], start)

    def forward(self, x: Tensor) -> Tensor:
        matrix = x.moveaxis(self._dim, 0).reshape([x.shape[self._dim], -1])
        u, v = power_steps(matrix.detach(), self.weight_u, self.weight_v, self._power_iters, self._eps)
        return x / (u @ matrix @ v)


def power_steps(matrix: Tensor, u: Tensor, v: Tensor, count: int, eps: float) -> tuple[Tensor, Tensor]:
    """Toward the first left and right singular vectors."""
    for _ in range(count):
        v = F.normalize(u @ matrix, axis=0, epsilon=eps)
        u = F.normalize(matrix @ v, axis=0, epsilon=eps)
    return u, v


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
        eps: float | None = None,
    ) -> None:
        epsilon = epsilon if eps is None else eps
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
        eps: float | None = None,
    ) -> None:
        epsilon = epsilon if eps is None else eps
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, epsilon, affine and weight_attr, affine and bias_attr)
        self._num_groups, self._data_format = num_groups, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)
