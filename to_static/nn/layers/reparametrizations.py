"""Weights that a hook computes from other parameters before each call."""

from typing import Any

from to_static.nn.initializer import Normal
from to_static.nn.layers.common import Linear
from to_static.nn.layers.convolution import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from to_static.nn.layers.layer import Layer
from to_static.nn.layers.norm import power_steps
from to_static.tensor import FUNCTIONS, Parameter, Tensor


def _lengths(v: Tensor, dim: int | None) -> Tensor:
    squares = v * v if dim is None else (v * v).moveaxis(dim, 0).reshape([v.shape[dim], -1])
    return (squares.sum(None if dim is None else 1) + 1e-12).sqrt()


class _WeightNorm:
    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def weight(self, layer: Layer) -> Tensor:
        v = getattr(layer, f"{self.name}_v")
        factor = getattr(layer, f"{self.name}_g") / _lengths(v, self.dim)
        return v * (factor if self.dim is None else factor.reshape([-1, *[1] * (v.ndim - 1 - self.dim)]))

    def __call__(self, layer: Layer, _: object) -> None:
        setattr(layer, self.name, self.weight(layer))


class _SpectralNorm:
    def __init__(self, name: str, dim: int, count: int, eps: float) -> None:
        self.name, self.dim, self.count, self.eps = name, dim, count, eps

    def __call__(self, layer: Layer, _: object) -> None:
        whole, u, v = (
            getattr(layer, f"{self.name}_orig"),
            getattr(layer, f"{self.name}_u"),
            getattr(layer, f"{self.name}_v"),
        )
        matrix = whole.moveaxis(self.dim, 0).reshape([whole.shape[self.dim], -1])
        left, right = power_steps(matrix.detach(), u, v, self.count if layer.training else 0, self.eps)
        if layer.training:
            u.set_value(left)
            v.set_value(right)
        setattr(layer, self.name, whole / (left @ matrix @ right))


def _taken_from(layer: Layer, name: str) -> Any:
    if not isinstance(weight := getattr(layer, name, None), Parameter):
        raise ValueError(f"this {type(layer).__name__} has no parameter named {name!r}, or has normalized it already")
    delattr(layer, name)
    return weight


_HANDLES = "_weight_norms"


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """The weight becomes a direction, `name_v`, and a length for each slice along `dim`, `name_g`."""
    weight = _taken_from(layer, name)
    hook = _WeightNorm(name, None if dim is None else range(weight.ndim)[dim])
    layer.add_parameter(f"{name}_v", Parameter(weight))
    layer.add_parameter(f"{name}_g", Parameter(_lengths(weight, hook.dim)))
    hook(layer, ())
    vars(layer).setdefault(_HANDLES, {})[name] = hook, layer.register_forward_pre_hook(hook)
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    if name not in vars(layer).get(_HANDLES, ()):
        raise ValueError(f"this {type(layer).__name__} has no weight norm on {name!r}")
    hook, handle = vars(layer)[_HANDLES].pop(name)
    handle.remove()
    layer.add_parameter(name, Parameter(hook.weight(layer)))
    for part in "gv":
        delattr(layer, f"{name}_{part}")
    return layer


def spectral_norm(
    layer: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """The weight is divided by its largest singular value, whose estimate improves with each call in training."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
    weight = _taken_from(layer, name)
    dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose)) if dim is None else dim
    layer.add_parameter(f"{name}_orig", weight)
    for part, size in (("u", weight.shape[dim]), ("v", weight.size // weight.shape[dim])):
        Normal()(start := FUNCTIONS["zeros"]([size], weight.dtype))
        layer.register_buffer(f"{name}_{part}", FUNCTIONS["normalize"](start, axis=0, epsilon=eps))
    setattr(layer, name, weight * 1)
    layer.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    return layer
