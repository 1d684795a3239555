"""DLPack on the host. NumPy does not know bfloat16, so that crosses NumPy as uint16 and is relabelled."""

import ctypes
from typing import Any

import numpy as np

from to_static.executor.cpu.runtime.libraries import capsule_contents, capsule_name
from to_static.ir.types import BFLOAT16

_UNSIGNED, _BFLOAT = 1, 4


class _Tensor(ctypes.Structure):
    """A DLTensor, as far as its dtype."""

    _fields_ = (
        *(("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32)),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        *(("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("context", ctypes.c_void_p)),
        *(("deleter", ctypes.c_void_p), ("flags", ctypes.c_uint64), ("tensor", _Tensor)),
    )


def _contents_as(layout: type[ctypes.Structure], capsule: object, name: bytes) -> Any:
    return ctypes.cast(capsule_contents(capsule, name), ctypes.POINTER(layout)).contents


def _relabel(capsule: object, old: int, new: int) -> bool:
    """Whether the capsule had 16-bit elements of the old kind. One that is not understood is NumPy's to refuse."""
    name = capsule_name(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name == b"dltensor":
        tensor = _contents_as(_Tensor, capsule, name)
    elif name == b"dltensor_versioned" and (whole := _contents_as(_Versioned, capsule, name)).major == 1:
        tensor = whole.tensor
    else:
        return False
    if is_old := (tensor.code, tensor.bits, tensor.lanes) == (old, 16, 1):
        tensor.code = new
    return is_old


def exported(array: np.ndarray, **options: Any) -> object:
    if (options.get("max_version") or (0,))[0] < 1 and options.get("copy") is None:
        # Before version 1 a consumer cannot be told that the memory is not its to write.
        array = array.copy(order="K")
    if array.dtype != BFLOAT16:
        return array.__dlpack__(**options)
    _relabel(capsule := array.view(np.uint16).__dlpack__(**options), _UNSIGNED, _BFLOAT)
    return capsule


class _Relabelling:
    def __init__(self, producer: Any) -> None:
        self.producer, self.is_bfloat16 = producer, False

    def __dlpack__(self, **options: object) -> Any:
        self.is_bfloat16 = _relabel(capsule := self.producer.__dlpack__(**options), _BFLOAT, _UNSIGNED)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.producer.__dlpack_device__()


def imported(producer: object) -> np.ndarray:
    array = np.from_dlpack(source := _Relabelling(producer))
    return array.view(BFLOAT16) if source.is_bfloat16 else array
