"""Where an array's data is: a NumPy array on the host, or a CuPy array on a GPU. A device is None or a GPU's number."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from to_static.ir.scopes import assigned

if TYPE_CHECKING:
    import cupy

Device = int | None


class Devices:
    # Whether any GPU has been used. Until then, nothing needs to ask where an array is.
    in_use = False
    # Where new Tensors go.
    default: Device = None
    # The executor sets this: `evaluate(device, primitive, arrays, attributes)` gives the results.
    evaluate: Callable[..., Sequence[cupy.ndarray]]


class _Placing(threading.local):
    # Where an array that is made from nothing but numbers goes.
    device: Device = None


placing = _Placing()


def placed_on(device: Device) -> contextlib.AbstractContextManager[None]:
    return assigned(placing, "device", device)


def require_gpu(device: int) -> ModuleType:
    """The `cupy` module, once it is known to have this device."""
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            'The GPU needs CuPy. Install it with `pip install "to-static[cuda12]"`, or `[cuda13]` for CUDA 13.'
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except (RuntimeError, OSError) as error:
        raise RuntimeError(
            f"CuPy found no GPU ({error}). Install an NVIDIA driver, and the extra for its CUDA version: "
            "`to-static[cuda12]` or `to-static[cuda13]`."
        ) from error
    if not 0 <= device < count:
        raise RuntimeError(f"there is no gpu:{device}: CuPy found {count}")
    Devices.in_use = True
    return cupy


def is_device_array(data: object) -> TypeGuard[cupy.ndarray]:
    return (cupy := sys.modules.get("cupy")) is not None and isinstance(data, cupy.ndarray)


def device_of(data: object) -> Device:
    return data.device.id if type(data) is not np.ndarray and is_device_array(data) else None


def name_of(device: Device) -> str:
    return "cpu" if device is None else f"gpu:{device}"


def made_current(device: int) -> contextlib.AbstractContextManager[object]:
    """CuPy orders its work, and a consumer's, after the current device's stream, wherever the array is."""
    return sys.modules["cupy"].cuda.Device(device)


def moved(data: Any, device: Device) -> Any:
    """The data itself if it is there already, and otherwise a copy."""
    if (source := device_of(data)) == device:
        return data
    if source is not None:
        with made_current(source):
            data = data.get()
    if device is None:
        return data
    cupy = sys.modules["cupy"] if Devices.in_use else require_gpu(device)
    with cupy.cuda.Device(device):
        return uploaded(data)


def uploaded(data: ArrayLike) -> cupy.ndarray:
    """A copy on the current device. The host does not wait, and may change its own data at once."""
    cupy, array = sys.modules["cupy"], np.asarray(data, order="C")
    if not array.ndim:
        # CuPy would fill the array in place of copying it, and lose the sign of -0.0.
        return cupy.asarray(array.reshape(1).copy()).reshape(())
    # CuPy reads pinned memory later, and any other memory now.
    return cupy.asarray(array.copy() if cupy.cuda.pinned_memory.is_memory_pinned(array.ctypes.data) else array)


def copy_of(array: cupy.ndarray) -> cupy.ndarray:
    """CuPy's `copy` would move it to the current device."""
    with made_current(array.device.id):
        return array.copy()


def shared_from(foreign: Any) -> cupy.ndarray:
    """A CuPy array on the memory of an object with `__cuda_array_interface__`, on whichever device that is."""
    if is_device_array(foreign):
        return foreign
    cupy, address = require_gpu(0), foreign.__cuda_array_interface__["data"][0]
    runtime = cupy.cuda.runtime
    with cupy.cuda.Device(runtime.pointerGetAttributes(address).device if address else runtime.getDevice()):
        return cupy.asarray(foreign)
