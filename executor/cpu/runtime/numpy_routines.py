"""Finds the compiled routines inside NumPy and SciPy, and gives each a symbol.

Generated code holds only the symbol, so it can be cached. None means that this NumPy does not offer the routine in the
way that we know, and the operation then calls back into Python.
"""

import ctypes
import functools
import importlib

import numpy as np

from to_static.executor.cpu.runtime import jit, libraries, symbols
from to_static.ir.types import DTYPE_NAMES

# The name stands for the layout of `_CallInfo`; see the docstring of `np.ufunc._get_strided_loop`.
_CAPSULE = b"numpy_1.24_ufunc_call_info"
# Positions in NumPy's C API tables.
_ARRAY_API = {"Type": 2, "DescrFromType": 45, "Partition": 296, "ArgPartition": 297}
_GET_FLAGS, _GET_ARRAY_FUNCTIONS = 28, 365
# Positions in `PyArray_ArrFuncs` of the default kind of each, and how far on the stable kind is.
_SORT, _ARGSORT, _STABLE = 33, 36, 2


class _CallInfo(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_void_p) for name in ("loop", "context", "data")), ("needs_gil", ctypes.c_bool)]


@functools.cache
def inner_loop(name: str, ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> str | None:
    """The symbol of three pointers: the loop for just these dtypes, and its first and last arguments."""
    try:
        resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes)  # type: ignore[attr-defined]
        ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
        address = ctypes.addressof(libraries.capsule_contents(capsule, _CAPSULE).contents)
    except (AttributeError, TypeError, ValueError):
        return None
    if resolved != dtypes or _CallInfo.from_address(address).needs_gil:
        return None
    libraries.keep_for_good(capsule)
    return symbols.define(".".join(["ts_loop", name, *map(DTYPE_NAMES.__getitem__, dtypes)]), address)


@functools.cache
def sorter(dtype: np.dtype, gives_order: bool, stable: bool) -> str | None:
    """The symbol of `sort(data, count, null)`, or of `argsort(data, order, count, null)`. Negative is out of memory."""
    table_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)
    functions = table_of(libraries.numpy_api("_ARRAY_API")[_GET_ARRAY_FUNCTIONS])(dtype)
    if (address := functions[(_ARGSORT if gives_order else _SORT) + _STABLE * stable]) is None:
        return None
    return symbols.define(f"ts_{'arg' * gives_order}sort.{DTYPE_NAMES[dtype]}{'.stable' * stable}", address)


@functools.cache
def of_scipys_lapack(name: str) -> str | None:
    """The symbol of a routine that takes every argument by reference."""
    try:
        capsule = importlib.import_module("scipy.linalg.cython_lapack").__pyx_capi__[name]
    except (ImportError, AttributeError, KeyError):
        return None
    function = libraries.capsule_contents(capsule, libraries.capsule_name(capsule))
    return symbols.define(f"ts_scipy_{name}", ctypes.addressof(function.contents))


@functools.cache
def load() -> None:
    """Make the functions of `numpy.ll` callable."""
    with jit.lock:
        libraries.core()
        for name, position in _ARRAY_API.items():
            symbols.define(f"ts_PyArray_{name}", libraries.numpy_api("_ARRAY_API")[position])
        symbols.define("ts_PyUFunc_getfperr", libraries.numpy_api("_UFUNC_API")[_GET_FLAGS])
        libraries.load_library("numpy.ll")
