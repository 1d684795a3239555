"""The one device that a trace runs on, and CuPy's names for what the trace knows as NumPy's."""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np

from to_static.ir import ConversionError
from to_static.ir.devices import Device, moved, name_of


class Placement:
    def __init__(self) -> None:
        self.device: Device = None
        # What first fixed the device, and the first NumPy array that came from outside.
        self._reason: str | None = None
        self._host_array: str | None = None
        # Whether arrays are CuPy's. Beside Tensors on a GPU they are NumPy's, as `Tensor.numpy()` gives them.
        self.uses_cupy = False

    def require(self, device: Device, what: str) -> None:
        if self._reason is None:
            self.device, self._reason = device, what
        elif device != self.device:
            raise _mixed(what, device, self._reason, self.device)

    def note_array(self, device: Device, what: str) -> None:
        if device is None:
            self._host_array = self._host_array or what
        else:
            self.require(device, what)
            self.uses_cupy = True
        if self.uses_cupy and self._host_array:
            raise _mixed(self._host_array, None, str(self._reason), self.device)

    def array(self, data: Any) -> Any:
        return moved(data, self.device if self.uses_cupy else None)

    def number(self, data: Any) -> Any:
        """As in CuPy, one that was computed on the device stays there."""
        return data if self.uses_cupy else moved(data, None)


def _mixed(what: str, device: Device, other: str, other_device: Device) -> ConversionError:
    return ConversionError(
        f"{what} is on {name_of(device)} and {other} on {name_of(other_device)}, but a static function has one device",
        "Move data outside the function, with `Tensor.to`, `Layer.to` or `cupy.asarray`.",
    )


@functools.cache
def _twins(cupy: types.ModuleType) -> dict[int, Any]:
    twins: dict[int, Any] = {}
    for theirs, ours in ((cupy, np), (cupy.linalg, np.linalg), (cupy.fft, np.fft)):
        for name, item in vars(theirs).items():
            if callable(item) and item is not (twin := vars(ours).get(name, item)) and callable(twin):
                twins[id(item)] = twin
    return twins


def numpy_twin(cupy: types.ModuleType | None, item: Any) -> Any:
    """NumPy's function or class of the same name as this one of CuPy's, or None."""
    return None if cupy is None else _twins(cupy).get(id(item))
