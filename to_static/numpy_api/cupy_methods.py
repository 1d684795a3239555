"""The attributes of arrays and scalars, in a trace that has CuPy's."""

import sys
import types
from collections.abc import Callable

import numpy as np

from to_static.boundary import current_trace
from to_static.boundary.cupy_names import cupy_raises
from to_static.ir import ConversionError, ops
from to_static.numpy_api import cupy_rules, methods
from to_static.numpy_api.arguments.conversion import as_array, concrete
from to_static.numpy_api.dispatch import call_numpy
from to_static.tracing import StandIn, weakness
from to_static.values import StagedArray
from to_static.values.arrays.staged import is_cupys


def _require_current_stream(stream: object) -> None:
    if stream is not None:
        cause = "a static function runs on one stream, which is the current one when it is called"
        raise ConversionError(cause, "Leave out `stream`, and call the function inside `with stream:`.")


def _copy_between(target: StagedArray, source: StagedArray) -> None:
    if target.dtype != source.dtype:
        raise TypeError(f"a {source.dtype} array cannot be copied to a {target.dtype} array")
    target.assign(ops.require_shape(source.value, target.sizes, "Shape mismatch between the host and the device"))


def _is_numpy_array(item: object) -> bool:
    return isinstance(item, StagedArray) and not is_cupys(item)


def get(self: StandIn, stream: object = None, order: str = "C", out: object = None, blocking: bool = True) -> object:
    _require_current_stream(stream)
    if out is not None:
        if not _is_numpy_array(out):
            raise TypeError("Only numpy.ndarray can be obtained from cupy.ndarray")
        _copy_between(as_array(out), as_array(self))
        return out
    result = cupy_rules.giving(True, lambda: call_numpy(np.array, self, order=concrete(order).upper()))
    result.buffer.is_numpys = True
    return result


def _set(self: StagedArray, arr: object, stream: object = None) -> None:
    _require_current_stream(stream)
    if not _is_numpy_array(arr):
        raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
    _copy_between(self, as_array(arr))


def _ptp(self: StandIn, axis: object = None, out: object = None, keepdims: bool = False) -> object:
    return call_numpy(np.ptp, self, axis, out=out, keepdims=keepdims)


_METHODS: dict[str, Callable[..., object]] = {"get": get, "set": _set, "ptp": _ptp}


def is_on_device(item: object) -> bool:
    """By NumPy's rules, a NumPy scalar may stand for one of CuPy's 0-d arrays."""
    placement = current_trace().placement
    if isinstance(item, StagedArray):
        return placement.uses_cupy and not item.buffer.is_numpys
    return (
        isinstance(item, StandIn) and weakness(item) is False and placement.uses_cupy and not placement.has_both_kinds
    )


def attribute_of(owner: StandIn, name: str) -> object:
    cupy = sys.modules["cupy"]
    if is_on_device(owner):
        if name in _METHODS:
            return types.MethodType(_METHODS[name], owner)
        if name == "device":
            return cupy.cuda.Device(current_trace().placement.device)
        if hasattr(cupy.ndarray, name) and not hasattr(np.ndarray, name):
            raise ConversionError(f"`ndarray.{name}` is not supported", "Use it outside the static function.")
    if is_cupys(owner) and not hasattr(cupy.ndarray, name):
        if hasattr(np.ndarray, name) or (not owner.sizes and hasattr(owner.dtype.type, name)):
            cupy_raises(f"`ndarray.{name}`", AttributeError)
    return cupy_rules.giving(not is_on_device(owner), lambda: methods.attribute_of(owner, name))
