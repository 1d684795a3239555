"""Where a new Tensor's numbers come from: the user's data, or the random stream."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace, current_trace, foreign, require_eager
from to_static.ir import FLOAT64, INT64, ArrayType, Constant, Value, bind, current_builder, is_inexact, ops
from to_static.ir.devices import Devices, copy_of, is_device_array, shared_from
from to_static.ir.primitives import effects
from to_static.numpy_api.arguments.conversion import holds_staged, value_of
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.exchange import from_dlpack
from to_static.tensor.kinds import Number
from to_static.tensor.places import Place
from to_static.tensor.tensor import Tensor, data_of, device_holding, wrap
from to_static.tensor.wrapping import dtype_of, new_device, on_tensors, operand
from to_static.tracing import StandIn
from to_static.values import StagedArray


def to_tensor(data: Any, dtype: DType = None, place: str | Place | None = None, stop_gradient: bool = True) -> Tensor:
    """A copy of `data`. Python floats become the default dtype, float32; arrays keep theirs.

    Without `place`, a Tensor or a GPU array stays on its device, and anything else goes to the default one.
    """
    wanted = None if dtype is None else dtype_of(dtype)
    if not isinstance(data, Tensor | StandIn) and hasattr(data, "__cuda_array_interface__"):
        data = wrap(Constant(copy_of(_shared(data))))
    if isinstance(data, np.ndarray | np.generic) or not (holds_staged(data) or _holds_cupy(data)):
        array = np.array(data, wanted)
        if array.dtype.kind not in "biufcV":
            raise ValueError(f"a Tensor cannot be made from data of dtype {array.dtype}")
        is_python = dtype is None and not isinstance(data, np.ndarray | np.generic) and is_inexact(array.dtype)
        value = ops.cast(Constant(array), operand(array.dtype.type(0).item()).dtype if is_python else array.dtype)
        device = new_device(place)
    elif isinstance(data, StagedArray):
        value, trace = tape.unless_disabled(data.value), current_trace()
        device = trace.placement.device if place is None and trace.placement.uses_cupy else new_device(place)
    else:
        converted = _converted(data, wanted)
        value, device = converted._value, device_holding(converted) if place is None else new_device(place)
    value = value if wanted is None else ops.cast(value, wanted)
    tensor = wrap(value if current_builder() else ops.on_device(value, device))
    tensor.stop_gradient = stop_gradient
    return tensor


def _shared(data: Any) -> Any:
    """The interface calls bfloat16 two bytes of anything, and DLPack knows better."""
    is_vague = not is_device_array(data) and data.__cuda_array_interface__.get("typestr") in ("<V2", "|V2")
    return data_of(from_dlpack(data)) if is_vague else shared_from(data)


def _holds_cupy(data: object) -> bool:
    return Devices.in_use and any(map(is_device_array, foreign.nested(data)))


def as_tensor(
    data: Any,
    dtype: DType = None,
    device: str | Place | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    return to_tensor(data, dtype, device, not requires_grad)


_converted = on_tensors(operand, differentiable=False)


class Random:
    generator = np.random.default_rng()


def reseed(*given: np.ndarray) -> list[np.ndarray]:
    Random.generator = np.random.default_rng(*(x.tolist() for x in given))
    return []


def seed(seed: int) -> None:
    if active_trace() is None:
        Random.generator = np.random.default_rng(seed)
    else:
        bind(effects.host, *([] if seed is None else [value_of(seed)]), function=reseed, types=())


def get_rng_state(device: str | None = None) -> list[str]:
    """Every device draws from one stream. `save` can store its state."""
    require_eager("`get_rng_state`")
    return [json.dumps(Random.generator.bit_generator.state)]


def set_rng_state(state_list: Sequence[str], device: str | None = None) -> None:
    require_eager("`set_rng_state`")
    if not isinstance(state_list, list | tuple) or len(state_list) != 1 or not isinstance(state_list[0], str):
        raise ValueError("a random state must be what `get_rng_state` gave")
    generator = np.random.default_rng()
    generator.bit_generator.state = json.loads(state_list[0])
    Random.generator = generator


def _drawing(method: str) -> Callable[..., list[np.ndarray]]:
    def function(rank: int, *values: np.ndarray) -> list[np.ndarray]:
        size = [] if method == "permutation" else [tuple(map(int, values[:rank]))]
        return [np.asarray(getattr(Random.generator, method)(*(x[()] for x in values[rank:]), *size))]

    function.__name__ = f"draw_{method}"
    return function


# Each takes a rank, that many sizes, and the distribution's parameters.
_WHOLE = "integers", "permutation", "poisson", "binomial"
DRAWS = {method: _drawing(method) for method in ("uniform", "standard_normal", "random", "standard_gamma", *_WHOLE)}
DRAWS["seed"] = reseed


def draw(method: str, sizes: list[ops.Index], dtype: np.dtype, *parameters: Number) -> Value:
    """Eager and compiled code draw from one stream, in the same order."""
    drawn = INT64 if method in _WHOLE else FLOAT64
    type = ArrayType(drawn, tuple(size if isinstance(size, int) else None for size in sizes))
    operands = *map(ops.as_value, [len(sizes), *sizes]), *map(value_of, parameters)
    (result,) = bind(effects.host, *operands, function=DRAWS[method], types=(type,))
    return ops.cast(ops.reshape(result, sizes), dtype)
