"""Runs a program that writes to arrays which native code cannot write in place."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from to_static.executor.interpreter import Executable


def _differs(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    """By their bits, since a NaN is unequal to itself."""
    if now.dtype.kind == "c":
        return _differs(now.real, before.real) | _differs(now.imag, before.imag)
    return now.view(bits := f"u{now.itemsize}") != before.view(bits)


def on_copies(program: Executable, written: Sequence[int], *arguments: Any) -> tuple[object, ...]:
    given = list(arguments)
    copied = [k for k in written if not (given[k].flags.c_contiguous and given[k].flags.aligned)]
    for k in copied:
        given[k] = np.array(given[k], order="C")
    # Another thread may write other elements meanwhile, so then only those that this call changes go back.
    before = {k: given[k].copy() for k in copied} if threading.active_count() > 1 else {}
    try:
        return program(*given)
    finally:
        for k in copied:
            np.copyto(arguments[k], given[k], where=_differs(given[k], before[k]) if before else True)
