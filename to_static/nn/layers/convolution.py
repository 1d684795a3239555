"""Convolution layers."""

import math
from collections.abc import Sequence
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Normal
from to_static.nn.layers.layer import Layer
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import Attr, Tensor
from to_static.tensor.kinds import Padding
from to_static.tensor.networks.windows import FORMATS


def _each(given: Any, rank: int) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, (list, tuple)) else (given,) * rank


def _require_groups(in_channels: int, out_channels: int, groups: int) -> None:
    if groups < 1 or in_channels % groups or out_channels % groups:
        raise ValueError(f"{in_channels} and {out_channels} channels do not both divide into {groups} groups")


class _Conv(Layer):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
        *,
        bias: bool = True,
        dtype: DType = None,
    ) -> None:
        super().__init__(dtype=dtype)
        _require_groups(in_channels, out_channels, groups)
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}")
        if padding_mode != "zeros" and not isinstance(padding, int):
            raise TypeError(f"with padding_mode={padding_mode!r}, padding must be an int")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size = _each(kernel_size, self._rank)
        self._stride, self._padding, self._dilation, self._groups = stride, padding, dilation, groups
        self._padding_mode, self._data_format = padding_mode, data_format or FORMATS[self._rank][0]
        initial = Normal(0, math.sqrt(2 / max(math.prod(self._kernel_size) * in_channels, 1)))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initial)
        self.bias = self.create_parameter([out_channels], bias and bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        convolve, padding = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1], self._padding
        if self._padding_mode != "zeros":
            x, padding = F.pad(x, [padding] * (2 * self._rank), self._padding_mode, data_format=self._data_format), 0
        settings = self._stride, padding, self._dilation, self._groups, self._data_format
        return convolve(x, self.weight, self.bias, *settings)


class Conv1D(_Conv):
    _rank = 1


class Conv2D(_Conv):
    _rank = 2


class Conv3D(_Conv):
    _rank = 3


class _ConvTranspose(Layer):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        output_padding: int | Sequence[int] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
    ) -> None:
        super().__init__()
        _require_groups(in_channels, out_channels, groups)
        self._settings = stride, padding, output_padding, dilation, groups
        self._data_format = data_format or FORMATS[self._rank][0]
        shape = [in_channels, out_channels // groups, *_each(kernel_size, self._rank)]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        stride, padding, extra, dilation, groups = self._settings
        convolve = (F.conv1d_transpose, F.conv2d_transpose, F.conv3d_transpose)[self._rank - 1]
        named = {"dilation": dilation, "groups": groups, "output_size": output_size, "data_format": self._data_format}
        return convolve(x, self.weight, self.bias, stride, padding, extra if output_size is None else 0, **named)


class Conv1DTranspose(_ConvTranspose):
    """Unlike the other two, it takes the groups before the dilation."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        output_padding: int | Sequence[int] = 0,
        groups: int = 1,
        dilation: int | Sequence[int] = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
    ) -> None:
        window = kernel_size, stride, padding, output_padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_ConvTranspose):
    _rank = 2


class Conv3DTranspose(_ConvTranspose):
    _rank = 3
