"""What all distributions share, and the divergences between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.tensor import FUNCTIONS, Tensor, to_tensor
from to_static.tensor.gradients import no_grad

Given = float | Sequence[Any] | np.ndarray | Tensor
Shape = Sequence[int]
Divergence = Callable[[Any, Any], Tensor]


def parameters(*given: Given) -> list[Tensor]:
    """As floating-point Tensors of one shape. A number takes on the dtype of the others."""
    dtypes = [x.dtype for x in given if isinstance(x, (Tensor, np.ndarray)) and x.dtype.kind == "f"]
    dtype = dtypes[0] if dtypes else to_tensor(0.0).dtype
    tensors = [x.to(dtype) if isinstance(x, Tensor) else to_tensor(x, dtype) for x in given]
    is_alike = all([x.ndim == tensors[0].ndim and x.shape == tensors[0].shape for x in tensors])
    return tensors if is_alike else FUNCTIONS["broadcast_tensors"](tensors)


def x_log_y(x: Tensor, y: Tensor) -> Tensor:
    return x * x.equal(0).where(1.0, y).log()


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(list(range(-count, 0))) if count > 0 else x


class Distribution:
    """A subclass defines `log_prob`, and `sample` or else `rsample`, whose result has a gradient."""

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def _extend_shape(self, sample_shape: Shape) -> list[int]:
        return [*sample_shape, *self._batch_shape, *self._event_shape]

    def sample(self, shape: Shape = ()) -> Tensor:
        with no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no `rsample`")

    def log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no `log_prob`")

    def prob(self, value: Tensor) -> Tensor:
        return self.log_prob(value).exp()

    def entropy(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no `entropy`")

    def kl_divergence(self, other: Distribution) -> Tensor:
        return kl_divergence(self, other)


_DIVERGENCES: dict[tuple[type, type], Divergence] = {}


def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[Divergence], Divergence]:
    def register(divergence: Divergence) -> Divergence:
        _DIVERGENCES[cls_p, cls_q] = divergence
        return divergence

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """By the function that was registered for the nearest of their classes."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _DIVERGENCES:
                return _DIVERGENCES[first, second](p, q)
    raise NotImplementedError(f"no divergence of a {type(p).__name__} from a {type(q).__name__} is registered")


class Independent(Distribution):
    """Takes the last axes of a batch for one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        kept = len(base.batch_shape) - reinterpreted_batch_rank
        if not 0 <= kept < len(base.batch_shape):
            raise ValueError(f"the rank must be from 1 to {len(base.batch_shape)}, not {reinterpreted_batch_rank}")
        self._base, self._rank = base, reinterpreted_batch_rank
        super().__init__(base.batch_shape[:kept], base.batch_shape[kept:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._rank)
