"""Paddle's helpers for parameters and their gradients."""

from collections.abc import Iterable

from to_static.nn.clip import clip_grad_norm_, clip_grad_value_
from to_static.nn.layers.reparametrizations import remove_weight_norm, spectral_norm, weight_norm
from to_static.tensor import FUNCTIONS, Tensor
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy, which is a leaf of its own."""
    vector = FUNCTIONS["concat"]([x.detach().reshape([-1]) for x in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    tensors = list(parameters)
    for x, part in zip(tensors, vec.detach().split([x.size for x in tensors])):
        x.set_value(part.reshape(x.shape))


__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "remove_weight_norm", "spectral_norm",
    "vector_to_parameters", "weight_norm",
]  # fmt: skip
