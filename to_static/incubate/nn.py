"""Paddle's fused layers. A compiled program fuses them by itself."""

from to_static.nn import Layer, functional
from to_static.tensor import Attr, Tensor
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
__all__ = ["FusedLinear"]


class FusedLinear(Layer):
    """With `transpose_weight`, the weight is `[out_features, in_features]`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.transpose_weight = transpose_weight
        self.weight = self.create_parameter([in_features, out_features][:: -1 if transpose_weight else 1], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight.T if self.transpose_weight else self.weight, self.bias)
