"""Loads what compiled programs call: `runtime.ll`, the thread pool and BLAS, each when first needed."""

import ctypes
import functools
import importlib.util
import mmap
import os
import re
import string
import struct
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from to_static.executor.cpu.runtime import jit, strided, symbols
from to_static.executor.cpu.runtime.cores import thread_count
from to_static.executor.interpreter import Executable
from to_static.ir import ArrayType, RefType

# An idle context keeps at most this much memory for its next call.
LARGEST_CACHE = 256 << 20
# The BLAS build takes its sizes as C ints.
LARGEST_BLAS_SIZE = 2**31 - 1
# The BLAS build has scratch memory for a limited number of callers at once.
_MOST_THREADS = 48
# As a main thread's on Linux. A new thread's is only 512 KB on macOS, and less with musl.
_WORKER_STACK_BYTES = 8 << 20
# Positions in NumPy's C API table.
_NUMPY_API = {"Scalar": 60, "FromAny": 69, "NewFromDescr": 94, "SetBaseObject": 282}
_FASTCALL = 0x80


def _python_function(name: str, result: type | None, *arguments: type) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def keep_for_good(item: object) -> None:
    _python_function("Py_IncRef", None, ctypes.py_object)(item)


def capsule_contents(capsule: object, name: bytes | None = None) -> Any:
    """As a table of pointers. Raises ValueError if the capsule has another name."""
    table = ctypes.POINTER(ctypes.c_void_p)
    return _python_function("PyCapsule_GetPointer", table, ctypes.py_object, ctypes.c_char_p)(capsule, name)


def capsule_name(capsule: object) -> bytes | None:
    return _python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)


def numpy_api(name: str) -> Any:
    return capsule_contents(getattr(_multiarray_umath, name))


def _pause() -> tuple[str, str]:
    """The intrinsic that a spinning thread waits with, and its argument. Arm's own `yield` takes no time."""
    if jit.target().is_arm:
        return "llvm.aarch64.isb", "i32 15"
    return "llvm.x86.sse2.pause" if jit.target().is_x86 else "llvm.donothing", ""


def source_of(*files: str) -> str:
    pause, argument = _pause()
    return string.Template("\n".join(Path(__file__).with_name(file).read_text("utf-8") for file in files)).substitute(
        CONTEXT_BYTES=8 * 256,
        OBJECT_BYTES=object.__basicsize__,
        LARGEST_CACHE=LARGEST_CACHE,
        MOST_THREADS=_MOST_THREADS,
        STACK_BYTES=_WORKER_STACK_BYTES,
        PAGE_BYTES=mmap.PAGESIZE,
        MONOTONIC_CLOCK=getattr(time, "CLOCK_MONOTONIC", 0),
        IS_LINUX=str(sys.platform == "linux").lower(),
        IS_FREE_THREADED=str(bool(sysconfig.get_config_var("Py_GIL_DISABLED"))).lower(),
        PAUSE=f"call void @{pause}({argument})",
        PAUSE_DECLARATION=f"declare void @{pause}({argument[:3]})",
    )


def load_library(*files: str) -> jit.Library:
    library = jit.Library(text := source_of(*files), level=1)
    for name in re.findall(r"^define \S+ @(ts_\w+)", text, re.MULTILINE):
        symbols.define(name, library.address(name))
    # Worker threads and NumPy arrays may outlive the interpreter's own clean-up.
    keep_for_good(library)
    return library


@functools.cache
def core() -> jit.Library:
    for name, position in _NUMPY_API.items():
        symbols.define(f"ts_PyArray_{name}", numpy_api("_ARRAY_API")[position])
    return load_library("runtime.ll", "windows.ll" if sys.platform == "win32" else "posix.ll")


@functools.cache
def load_pool() -> jit.Library:
    core()
    workers, library = min(thread_count(), _MOST_THREADS) - 1, load_library("pool.ll")
    ctypes.c_int64.from_address(library.address("ts_worker_count")).value = workers
    reset = ctypes.PYFUNCTYPE(None)(library.address("ts_pool_reset"))
    reset()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
    return library


@functools.cache
def load_blas() -> ctypes.CDLL:
    """With one thread, because a second spinning pool would fight ours. NumPy's own BLAS is another copy."""
    package = importlib.util.find_spec("scipy_openblas32")
    assert package is not None and package.origin is not None
    files = Path(package.origin).with_name("lib").glob("*scipy_openblas*")
    path = next(file for file in files if file.suffix in (".so", ".dylib", ".dll"))
    before, os.environ["OPENBLAS_NUM_THREADS"] = os.environ.get("OPENBLAS_NUM_THREADS"), "1"
    try:
        blas = ctypes.CDLL(str(path))
    finally:
        os.environ.pop("OPENBLAS_NUM_THREADS") if before is None else os.environ.update(OPENBLAS_NUM_THREADS=before)
    blas.scipy_openblas_set_num_threads(1)
    return blas


@functools.cache
def blas_routine(name: str) -> str:
    """The symbol of a routine of CBLAS or LAPACKE."""
    with jit.lock:
        return symbols.define_from([load_blas()], f"scipy_{name}")


@functools.cache
def _method() -> int:
    name = ctypes.create_string_buffer(b"compiled_program")
    definition = (ctypes.c_void_p * 4)(ctypes.addressof(name), core().address("ts_enter"), _FASTCALL, None)
    keep_for_good((name, definition))
    return ctypes.addressof(definition)


def python_callable(
    library: jit.Library,
    inputs: Sequence[ArrayType],
    outputs: Sequence[ArrayType],
    host: Callable[[int, int, int], object],
    releases_gil: bool,
) -> Executable:
    """A built-in function that runs the library's `program`. The plan's layout is described at `ts_enter`."""
    written = [position for position, type in enumerate(inputs) if isinstance(type, RefType)]
    new = _python_function("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)

    def built(instead: object) -> Executable:
        plan = [library.address("program"), len(inputs), len(outputs), sum(1 + len(type.shape) for type in outputs)]
        plan += [releases_gil, id(host), id(np.ndarray), id(instead)]
        for type in inputs:
            plan += [id(type.dtype), isinstance(type, RefType)]
        for type in outputs:
            plan += [id(type.dtype), len(type.shape)]
        kept_alive = struct.pack(f"{len(plan)}q", *plan), library, host, instead, tuple(inputs), tuple(outputs)
        return new(_method(), kept_alive, None)

    return built(functools.partial(strided.on_copies, built(None), written) if written else None)
