"""Checks, the caller's memory, and calls back into Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import devices
from to_static.ir.core import Constant, Primitive, Resource, Value
from to_static.ir.primitives.indexing import numpy_key
from to_static.ir.types import BOOL


def _check(condition: Any, *arguments: Any, error: Callable[[str], BaseException], message: str) -> list[Any]:
    if not condition:
        raise error(message.format(*(argument.item() for argument in arguments)))
    return []


def _store(ref: Any, value: Any, *operands: Any, spec: str) -> list[Any]:
    ref[numpy_key(spec, operands)] = value
    return []


def _fold_check(condition: Value, *_: Value, **__: Any) -> list[Value] | None:
    return [] if isinstance(condition, Constant) and condition.data else None


def _call(*arguments: Any, function: Callable[..., Any], types: Any) -> Any:
    # Copies, since the function may keep or change what it is given.
    return function(*([np.array(x) for x in item] if isinstance(item, list) else np.array(item) for item in arguments))


def _call_types(*_: Value, function: Any, types: Any) -> Any:
    return list(types)


check = Primitive("check", lambda *_, **__: [], _check, multiple=True, may_raise=True, fold=_fold_check)
# `function` takes arrays and lists of arrays, and returns a sequence of arrays of `types`.
host = Primitive(
    "host", _call_types, _call, multiple=True, reads=Resource.EVERYTHING, writes=Resource.EVERYTHING, may_raise=True
)
pure_host = Primitive("pure_host", _call_types, _call, multiple=True, may_raise=True)
# Only eager code moves data; a program runs on one device.
move = Primitive("move", lambda x, device: (x.dtype, x.sizes), devices.moved)
# A copy of the caller's array, which later stores do not reach.
load = Primitive(
    "load", lambda ref: (ref.dtype, ref.sizes), lambda ref: np.array(ref, order="C"), reads=Resource.ARGUMENTS
)
store = Primitive("store", lambda *_, spec: [], _store, multiple=True, writes=Resource.ARGUMENTS)
# Whether the byte at this address is set. A signal handler sets it when it has an exception for the program to raise.
interrupted = Primitive(
    "interrupted",
    lambda address: (BOOL, ()),
    lambda address: np.bool_(ctypes.c_bool.from_address(int(address)).value),
    reads=Resource.PYTHON,
)
