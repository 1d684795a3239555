"""The built-in functions of `crossing.ll`."""

import ctypes
import functools
import struct
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from to_static.executor.cpu.runtime import jit, libraries
from to_static.ir import ArrayType


class Site(NamedTuple):
    """`function` is given NumPy scalars and new arrays, and gives a sequence with the ranks of the `results`."""

    function: Callable[..., Sequence[object]]
    operands: Sequence[ArrayType]
    results: Sequence[ArrayType]


@functools.cache
def _library() -> jit.Library:
    libraries.core()
    return libraries.load_library("crossing.ll")


@functools.cache
def _definition(name: str) -> int:
    text = ctypes.create_string_buffer(name.encode())
    definition = (ctypes.c_void_p * 4)(ctypes.addressof(text), _library().address(name), libraries._FASTCALL, None)
    libraries.keep_for_good((text, definition))
    return ctypes.addressof(definition)


def _built_in(name: str, owner: object) -> Callable[..., Any]:
    new = libraries._python_function(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    with jit.lock:
        return new(_definition(name), owner, None)


def _planned(site: Site) -> tuple[object, ...]:
    """The plan's layout is described at `ts_cross`."""
    plan = [len(site.operands), len(site.results), id(np.ndarray)]
    for type in (*site.operands, *site.results):
        plan += [id(type.dtype), len(type.shape), type.dtype.itemsize]
    return site.function, struct.pack(f"{len(plan)}q", *plan), site


def host_callable(sites: Sequence[Site]) -> Callable[[int, int, int], object]:
    return _built_in("ts_cross", tuple(map(_planned, sites)))


def of_one_number(executable: Callable[..., Any]) -> Callable[..., float]:
    """For a program whose last input and only output are float64 scalars. The rest must be C-ordered ndarrays."""
    if isinstance(executable, types.BuiltinFunctionType):
        return _built_in("ts_enter_number", executable.__self__)
    return lambda *arguments: float(executable(*arguments[:-1], np.float64(arguments[-1]))[0])
