"""Gradient clipping. Each class maps `(parameter, gradient)` pairs to new ones, as an optimizer's `grad_clip`."""

import math
from collections.abc import Iterable

from to_static.ir import is_half
from to_static.tensor import FUNCTIONS, Tensor, stored_gradient
from to_static.tensor.gradients import no_grad
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)


Pairs = list[tuple[Tensor, Tensor]]


def _is_clipped(parameter: Tensor) -> bool:
    return getattr(parameter, "need_clip", True)


def _norm(pairs: Pairs, order: float = 2) -> Tensor:
    total = None
    for _, grad in pairs:
        size = (grad.astype("float32") if is_half(grad.dtype) else grad).abs()
        part = size.max() if order == math.inf else (size * size if order == 2 else size**order).sum()
        total = part if total is None else total.maximum(part) if order == math.inf else total + part
    assert total is not None
    return total if order == math.inf else total ** (1 / order)


class ClipGradByValue:
    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ValueError(f"the range from {self.min} to {self.max} is empty")

    def __call__(self, pairs: Pairs) -> Pairs:
        return [(x, grad.clip(self.min, self.max) if _is_clipped(x) else grad) for x, grad in pairs]


class ClipGradByNorm:
    def __init__(self, clip_norm: float) -> None:
        if not clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, not {clip_norm}")
        self.clip_norm = float(clip_norm)

    def _factor(self, pairs: Pairs) -> Tensor:
        return _norm(pairs).clip(min=self.clip_norm).reciprocal() * self.clip_norm

    def __call__(self, pairs: Pairs) -> Pairs:
        return [(x, grad * self._factor([(x, grad)]) if _is_clipped(x) else grad) for x, grad in pairs]


class ClipGradByGlobalNorm(ClipGradByNorm):
    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        """The last two change only how Paddle gets the same result."""
        super().__init__(clip_norm)

    def __call__(self, pairs: Pairs) -> Pairs:
        if not (clipped := [(x, grad) for x, grad in pairs if _is_clipped(x)]):
            return pairs
        factor = self._factor(clipped)
        return [(x, grad * factor if _is_clipped(x) else grad) for x, grad in pairs]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> Pairs:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    found = [(x, stored_gradient(x)[1]) for x in tensors if not x.stop_gradient]
    return [(x, grad) for x, grad in found if grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Gives the norm they had."""
    if not (pairs := _gradients(parameters)):
        return FUNCTIONS["zeros"]([])
    with no_grad():
        total = _norm(pairs, norm_type)
        if error_if_nonfinite and not total.isfinite():
            raise RuntimeError("the norm of the gradients is not finite")
        factor = ((total + 1e-6).reciprocal() * max_norm).clip(max=1.0)
        for _, grad in pairs:
            grad.set_value(grad * factor)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    for _, grad in _gradients(parameters):
        grad.set_value(grad.clip(-clip_value, clip_value))
