"""Places: the devices that Tensors are on, and the default one."""

import dataclasses
import re
import sys

from to_static.boundary import active_trace
from to_static.ir import ConversionError
from to_static.ir.devices import Device, Devices, name_of, require_gpu


@dataclasses.dataclass(frozen=True, repr=False)
class Place:
    _device: Device

    def is_cpu_place(self) -> bool:
        return self._device is None

    def is_gpu_place(self) -> bool:
        return self._device is not None

    def __repr__(self) -> str:
        return f"Place({name_of(self._device)})"


class CPUPlace(Place):
    def __init__(self) -> None:
        super().__init__(None)


class CUDAPlace(Place):
    def __init__(self, device_id: int = 0) -> None:
        super().__init__(int(device_id))


def place_of(device: Device) -> Place:
    return CPUPlace() if device is None else CUDAPlace(device)


def is_device_name(given: object) -> bool:
    return isinstance(given, Place) or (isinstance(given, str) and bool(re.fullmatch(r"cpu|(gpu|cuda)(:\d+)?", given)))


def device_named(given: str | Place) -> Device:
    if not is_device_name(given):
        raise ValueError(f"a device is 'cpu', 'gpu', 'gpu:N' or a Place, not {given!r}")
    if isinstance(given, Place):
        device = given._device
    else:
        device = None if given == "cpu" else int(given.partition(":")[2] or 0)
    if device is not None:
        require_gpu(device)
    return device


def default_device() -> Device:
    if (trace := active_trace()) is not None:
        guards = trace.outside.guards
        guards.require(f"{guards.constant(Devices)}.default == {Devices.default}", "the default device is the same")
    return Devices.default


def set_device(device: str | Place) -> Place:
    """Where new Tensors and layers go."""
    if active_trace() is not None and device_named(device) != default_device():
        raise ConversionError("the device cannot be changed in a static function", "Call `set_device` before it.")
    Devices.default = device_named(device)
    return place_of(Devices.default)


def get_device() -> str:
    return name_of(default_device())


def is_compiled_with_cuda() -> bool:
    """Whether CuPy is installed and has a GPU. Paddle programs use this to choose their device."""
    was_in_use = Devices.in_use
    try:
        require_gpu(0)
    except RuntimeError:
        return False
    Devices.in_use = was_in_use
    return True


def synchronize(device: str | Place | None = None) -> None:
    """Wait until the device has done all that it was given, as before reading a clock."""
    if (number := Devices.default if device is None else device_named(device)) is not None:
        sys.modules["cupy"].cuda.Device(number).synchronize()
