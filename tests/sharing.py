"""Makes small programs use the thread pool as large ones do."""

import contextlib
import ctypes
from unittest import mock

from to_static.executor.cpu.llvm import pieces
from to_static.executor.cpu.nests import threads
from to_static.executor.cpu.runtime import libraries


@contextlib.contextmanager
def of_any_work():
    with (
        mock.patch.multiple(threads, LEAST_WORK=1, _LEAST_TILE_WORK=1, _WORK_PER_COPY=0),
        mock.patch.multiple(pieces, LEAST_SHARED_WORK=200, _LEAST_PIECE_WORK=50),
    ):
        yield


@contextlib.contextmanager
def without_workers():
    """A caller that finds the pool busy runs every tile itself."""
    is_busy = ctypes.c_int64.from_address(libraries.load_pool().address("ts_pool_is_busy"))
    is_busy.value = 1
    try:
        yield
    finally:
        is_busy.value = 0
