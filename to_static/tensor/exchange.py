"""Moving Tensors between devices, and sharing their memory with other libraries."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.autograd import tape
from to_static.boundary import active_trace, require_eager
from to_static.ir import Constant, ConversionError, current_builder, ops
from to_static.ir.devices import Device, device_of, made_current, require_gpu, shared_from
from to_static.ir.types import BFLOAT16, is_float
from to_static.numpy_api.arguments.conversion import index_of, supported_dtype
from to_static.numpy_api.arguments.kinds import DType
from to_static.numpy_api.cupy_rules import giving
from to_static.tensor import dlpack as on_host
from to_static.tensor.places import Place, device_named, is_device_name
from to_static.tensor.tensor import Tensor, device_holding, ir_value, leave_memory, rebind, wrap
from to_static.tensor.wrapping import as_tensor, dtype_of
from to_static.values import new_array

# DLPack's numbers for plain and for pinned host memory.
_ON_HOST = 1, 3


def destination(
    *arguments: Any, device: Any = None, dtype: DType = None, other: Tensor | None = None, blocking: bool | None = None
) -> tuple[Place | str | None, np.dtype | None]:
    """The place and the dtype that `to` was given, in any order. Either may be None."""
    for item in [*arguments, other]:
        if isinstance(item, Tensor):
            device, dtype = item.place, item.dtype
        elif is_device_name(item):
            device = item
        elif item is not None and not isinstance(item, bool):
            dtype = item
    return device, None if dtype is None else dtype_of(dtype)


def on_device(tensor: Tensor, device: Device) -> Tensor:
    if (trace := active_trace()) is not None:
        trace.placement.require(device, "this result")
    if current_builder() is not None or device_holding(tensor) == device:
        return tensor
    return as_tensor(ops.on_device(tensor._value, device), [tensor._value] * (not tensor.stop_gradient))


def to(self: Tensor, *arguments: object, **named: Any) -> Tensor:
    place, dtype = destination(*arguments, **named)
    result = self if dtype is None or dtype == self.dtype else self.astype(dtype)
    return result if place is None else on_device(result, device_named(place))


def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    return on_device(self, device_named(f"gpu:{(device_holding(self) or 0) if device_id is None else device_id}"))


def move_in_place(tensor: Tensor, place: str | Place | None, dtype: DType) -> None:
    """With its gradient and any optimizer's state."""
    require_eager("`Layer.to`")
    dtype = dtype if is_float(tensor.dtype) else None
    old = wrap(ir_value(tensor))
    if (new := old.to(device=place, dtype=dtype)) is not old:
        leave_memory(tensor)
        rebind(tensor, ir_value(new), tensor.stop_gradient)
    tensor._grad = None if tensor._grad is None else tensor._grad.to(device=place, dtype=dtype)
    for reference in getattr(tensor, "_optimizer_state", ()):
        if (state := reference()) is not None:
            move_in_place(state, place, None)


def to_numpy(self: Tensor) -> Any:
    if active_trace() is None:
        return np.array(self._data("a Tensor's data"))
    return giving(True, lambda: new_array(tape.unless_disabled(ops.untracked(ir_value(self)))))


def item(self: Tensor, *index: object) -> Any:
    """One position counts through all the elements."""
    if len(index) not in (0, 1, self.ndim):
        raise ValueError("incorrect number of indices for Tensor")
    if index:
        value = ir_value(self)
        for position, size in zip(map(index_of, index), ops.shape(value) if index[1:] else [ops.size(value)]):
            is_inside = (ops.as_value(position) >= -size) & (ops.as_value(position) < size)
            ops.check(is_inside, ValueError, "index {} is out of bounds for size {}", position, size)
    return to_numpy(self).item(*index)


def shared_data(tensor: Tensor) -> Any:
    if not isinstance(value := ir_value(tensor), Constant) or active_trace() is not None:
        raise ConversionError("a Tensor has no memory to share until the function returns", "Return it first.")
    return value.data


def cuda_array_interface(self: Tensor) -> dict[str, Any]:
    if not isinstance(self._value, Constant) or device_holding(self) is None:
        raise AttributeError("only a Tensor on a GPU has `__cuda_array_interface__`")
    if self.dtype == BFLOAT16:
        raise AttributeError("`__cuda_array_interface__` has no name for bfloat16. Use DLPack.")
    with made_current((data := shared_data(self)).device.id):
        return data.__cuda_array_interface__


def cupy_array(self: Tensor) -> Callable[[], object]:
    """CuPy takes this where there is no interface."""
    if not isinstance(self._value, Constant) or device_holding(self) is None:
        raise AttributeError("only a Tensor on a GPU has `__cupy_get_ndarray__`")
    return shared_data(self).view


def to_dlpack(self: Tensor, **options: Any) -> object:
    if (device := device_of(data := shared_data(self))) is None:
        return on_host.exported(data, **options)
    with made_current(device):
        return data.__dlpack__(**options)


def from_dlpack(dlpack: Any) -> Tensor:
    """A Tensor on the memory of anything that has `__dlpack__` or `__cuda_array_interface__`."""
    if hasattr(dlpack, "__dlpack__") and (where := dlpack.__dlpack_device__())[0] in _ON_HOST:
        data = on_host.imported(dlpack)
    elif hasattr(dlpack, "__dlpack__"):
        with require_gpu(where[1]).cuda.Device(where[1]):
            data = sys.modules["cupy"].from_dlpack(dlpack)
    elif hasattr(dlpack, "__cuda_array_interface__"):
        data = shared_from(dlpack)
    else:
        raise TypeError(f"a {type(dlpack).__name__} has neither `__dlpack__` nor `__cuda_array_interface__`")
    supported_dtype(data.dtype)
    return wrap(Constant(data))
