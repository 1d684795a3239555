"""Invertible maps of each element, and the distribution of what comes out of them."""

import math
from collections.abc import Sequence
from typing import Any

from to_static.distribution.base import Distribution, Shape, sum_last
from to_static.tensor import Tensor


class Transform:
    """A subclass defines `_forward`, `_inverse` and `_forward_log_det_jacobian`."""

    def __call__(self, input: Any) -> Any:
        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define `_forward`")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define `_inverse`")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define `_forward_log_det_jacobian`")

    def forward(self, x: Tensor) -> Tensor:
        return self._forward(x)

    def inverse(self, y: Tensor) -> Tensor:
        return self._inverse(y)

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._forward_log_det_jacobian(x)

    def inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        return self.forward_log_det_jacobian(self.inverse(y)).neg()


class AffineTransform(Transform):
    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = loc, scale

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()


class ExpTransform(Transform):
    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    def __init__(self, power: Tensor) -> None:
        self.power = power

    def _forward(self, x: Tensor) -> Tensor:
        return x.pow(self.power)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(self.power.reciprocal())

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self.power * x.pow(self.power - 1)).abs().log()


class SigmoidTransform(Transform):
    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.logit()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x.log_sigmoid() + x.neg().log_sigmoid()


class TanhTransform(Transform):
    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ((x * 2).log_sigmoid() - x + math.log(2)) * 2


class ChainTransform(Transform):
    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = tuple(transforms)

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for transform in self.transforms[::-1]:
            y = transform.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total = x.zeros_like()
        for transform in self.transforms:
            total, x = total + transform.forward_log_det_jacobian(x), transform.forward(x)
        return total


class TransformedDistribution(Distribution):
    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        self._base, self._chain = base, ChainTransform(transforms)
        super().__init__(base.batch_shape, base.event_shape)

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._chain.inverse(value)
        return self._base.log_prob(x) - sum_last(self._chain.forward_log_det_jacobian(x), len(self.event_shape))
