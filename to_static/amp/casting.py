"""Where half precision is used: in some functions under `auto_cast`, and in the parameters after `decorate`."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from to_static import nn
from to_static.ir import Devices, is_half
from to_static.numpy_api.arguments.kinds import DType
from to_static.optimizer.optimizer import keep_master_weights
from to_static.tensor import precision
from to_static.tensor.exchange import move_in_place
from to_static.tensor.gradients import Casting
from to_static.tensor.places import default_device, device_named
from to_static.tensor.wrapping import dtype_of

_NORMS = nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D, nn.SyncBatchNorm, nn.LayerNorm
_KEPT_WIDE = *_NORMS, nn.InstanceNorm1D, nn.InstanceNorm2D, nn.InstanceNorm3D


def _half(dtype: DType, level: str, levels: tuple[str, ...]) -> np.dtype:
    if not is_half(chosen := dtype_of(dtype)):
        raise ValueError(f"dtype must be 'float16' or 'bfloat16', not {dtype!r}")
    if level.upper() not in levels:
        raise ValueError(f"level must be one of {levels}, not {level!r}")
    return chosen


def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: DType = "float16",
    use_promote: bool = True,
) -> Casting:
    """A context manager, and a decorator. The lists name functions, or Paddle's operators."""
    half = _half(dtype, level, ("O0", "OD", "O1", "O2"))
    white, black = frozenset(custom_white_list or ()), frozenset(custom_black_list or ())
    if white & black:
        raise ValueError(f"these are in both the white list and the black one: {sorted(white & black)}")
    is_on = enable and level.upper() != "O0"
    if is_on and not Devices.in_use:
        warnings.warn("as in Paddle, `auto_cast` changes only what is computed on a GPU", stacklevel=2)
    return Casting(precision.policy(half, level.upper(), white, black, bool(use_promote)) if is_on else None)


def autocast(device_type: str | None = None, dtype: DType = "float16", enabled: bool = True) -> Casting:
    """PyTorch's spelling."""
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: str | None = None) -> bool:
    return precision.state.policy is not None


def get_autocast_dtype(device_type: str | None = None) -> str:
    return "float16" if precision.state.policy is None else precision.state.policy.dtype.name


def is_float16_supported(device: str | None = None) -> bool:
    """Whether `auto_cast` would use it there."""
    return (default_device() if device is None else device_named(device)) is not None


is_bfloat16_supported = is_float16_supported


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: DType = "float16",
    master_weight: bool | None = None,
    *,
    excluded_layers: Any = None,
) -> Any:
    """At level O2, the parameters on a GPU become half precision in place, but for those of normalizations.

    The optimizers then update float32 copies, unless `master_weight` is False.
    """
    half, excluded = _half(dtype, level, ("O1", "O2")), _listed(excluded_layers)
    kinds = tuple(each for each in excluded if isinstance(each, type))
    layers = [layer for model in _listed(models) for layer in model.sublayers(include_self=True)]
    roots = [layer for layer in layers if isinstance(layer, kinds) or any(layer is each for each in excluded)]
    kept = {id(inner) for layer in roots for inner in layer.sublayers(include_self=True)}
    for layer in layers if level.upper() == "O2" else ():
        if id(layer) not in kept and not isinstance(layer, _KEPT_WIDE):
            for parameter in layer.parameters(include_sublayers=False):
                move_in_place(parameter, None, half if parameter.place.is_gpu_place() else None)
    for optimizer in _listed(optimizers) if master_weight is not False else ():
        keep_master_weights(optimizer)
    return models if optimizers is None else (models, optimizers)
