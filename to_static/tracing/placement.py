"""The one device that a trace runs on."""

from typing import Any

import numpy as np

from to_static.ir import ConversionError
from to_static.ir.devices import Device, moved, name_of

# Several times quicker than `item`.
_AS_PYTHON: dict[type, type] = {np.float64: float, np.int64: int, np.bool_: bool}


class Placement:
    def __init__(self, follows_cupy: bool = True) -> None:
        self.device: Device = None
        # What first fixed the device, and the first NumPy array that came from outside.
        self._reason: str | None = None
        self._host_array: str | None = None
        # Whether any array is CuPy's. Beside Tensors on a GPU they are NumPy's, as `Tensor.numpy()` gives them.
        self.uses_cupy = False
        self._follows_cupy = follows_cupy
        # Whether the operation that is being traced gives NumPy's arrays, if it says.
        self.gives_numpy: bool | None = None

    @property
    def has_both_kinds(self) -> bool:
        """Whether CuPy's arrays are told from NumPy's. The program holds both on the device."""
        return self.uses_cupy and self._follows_cupy

    def makes_numpy(self) -> bool:
        """Whether Python would have a NumPy array for one that is made now."""
        return self._follows_cupy and (not self.uses_cupy or self.gives_numpy is True)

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
        # By NumPy's rules nothing says which results belong on the host.
        if self.uses_cupy and self._host_array and not self._follows_cupy:
            raise _mixed(self._host_array, None, str(self._reason), self.device)

    def array(self, data: Any, is_numpys: bool = False) -> object:
        data = np.array(data) if isinstance(data, np.generic) else data
        return data if self.device is None else moved(data, self.device if self.uses_cupy and not is_numpys else None)

    def number(self, data: Any, weak: object) -> object:
        """Where all arrays are taken for CuPy's, a NumPy scalar that was computed on the device stays there."""
        if weak and (convert := _AS_PYTHON.get(type(data))) is not None:
            return convert(data)
        data = data if isinstance(data, np.generic) or not (weak or self._follows_cupy) else moved(data, None)
        return data.item() if weak else data[()]


def _mixed(what: str, device: Device, other: str, other_device: Device) -> ConversionError:
    return ConversionError(
        f"{what} is on {name_of(device)} and {other} on {name_of(other_device)}, but a static function has one device",
        "Move data outside the function, with `Tensor.to`, `Layer.to` or `cupy.asarray`.",
    )
