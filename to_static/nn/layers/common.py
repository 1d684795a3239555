"""Linear maps, embeddings, dropout and changes of shape."""

from collections.abc import Sequence
from typing import Any

from to_static.nn import functional as F
from to_static.nn.initializer import Constant
from to_static.nn.layers.layer import Layer
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import Attr, Tensor


class Identity(Layer):
    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """The weight is `[in_features, out_features]`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Layer):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        dtype: DType = None,
        weight_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx must be within [-{num_embeddings}, {num_embeddings}), not {padding_idx}")
        self._num_embeddings, self._embedding_dim, self._padding_idx = num_embeddings, embedding_dim, padding_idx
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        if padding_idx is not None:
            self.weight.detach()[padding_idx] = 0

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(x, self.weight, self._padding_idx)


class PReLU(Layer):
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format = data_format
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)


class Dropout(Layer):
    inplace = False

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(inplace, bool):
            raise ValueError("the second argument of Dropout is `inplace`; pass `axis` by name")
        self.p, self.inplace, self.axis, self.mode = p, inplace, axis, mode

    def forward(self, input: Tensor) -> Tensor:
        return input if self.p == 0 else F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout2D(Layer):
    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p, self.data_format = p, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


class Flatten(Layer):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Bilinear(Layer):
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)


class CTCLoss(Layer):
    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        settings = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return F.ctc_loss(log_probs, labels, input_lengths, label_lengths, *settings)


class _Pad(Layer):
    _rank: int

    def __init__(
        self,
        padding: int | Sequence[int] | Tensor,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._pad = [padding] * (2 * self._rank) if isinstance(padding, int) else padding
        self._mode, self._fill, self._data_format = mode, value, data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self._pad, self._mode, self._fill, self._data_format)


class Pad1D(_Pad):
    _rank = 1


class Pad2D(_Pad):
    _rank = 2


class Pad3D(_Pad):
    _rank = 3


class _PadInOneMode(_Pad):
    _own_mode: str

    def __init__(
        self, padding: int | Sequence[int] | Tensor, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, self._own_mode, 0.0, data_format)


class _ConstantPad(_Pad):
    def __init__(
        self,
        padding: int | Sequence[int] | Tensor,
        value: float,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(padding, "constant", value, data_format)


_MODES = {
    "Zero": "constant",
    "Constant": "",
    "Reflection": "reflect",
    "Replication": "replicate",
    "Circular": "circular",
}
PADS = {
    name: type(
        name, (_PadInOneMode if mode else _ConstantPad,), {"__module__": __name__, "_rank": rank, "_own_mode": mode}
    )
    for kind, mode in _MODES.items()
    for rank in (1, 2, 3)
    for name in [f"{kind}Pad{rank}D"]
}
globals().update(PADS)
