"""CuPy's names for what the trace knows as NumPy's."""

import functools
import sys
import types

import numpy as np

from to_static.boundary.trace import current_trace


@functools.cache
def _twins(cupy: types.ModuleType) -> dict[int, object]:
    twins: dict[int, object] = {}
    for theirs, ours in ((cupy, np), (cupy.linalg, np.linalg), (cupy.fft, np.fft)):
        for name, item in vars(theirs).items():
            if callable(item) and item is not (twin := vars(ours).get(name, item)) and callable(twin):
                twins[id(item)] = twin
    return twins


def numpy_twin(cupy: types.ModuleType | None, item: object) -> object:
    """NumPy's function or class of the same name as this one of CuPy's, or None."""
    return None if cupy is None else _twins(cupy).get(id(item))


def array_module(*_: object) -> types.ModuleType:
    return sys.modules["cupy"] if current_trace().placement.uses_cupy else np
