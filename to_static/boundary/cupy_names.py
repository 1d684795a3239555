"""CuPy's names for what the trace knows as NumPy's, and whose rules hold for CuPy's arrays."""

import functools
import inspect
import sys
import types
from typing import NoReturn

import numpy as np

from to_static.boundary.trace import active_trace, current_trace
from to_static.tracing.markers import TraceAgain


@functools.cache
def _twins(cupy: types.ModuleType) -> dict[int, object]:
    twins: dict[int, object] = {}
    for theirs, ours in ((cupy, np), (cupy.linalg, np.linalg), (cupy.fft, np.fft)):
        for name, item in vars(theirs).items():
            if callable(item) and item is not (twin := vars(ours).get(name, item)) and callable(twin):
                twins[id(item)] = twin
    for name, twin in vars(np.ndarray).items():
        method = inspect.getattr_static(cupy.ndarray, name, None)
        if callable(method) and callable(twin) and not name.startswith("_"):
            twins[id(method)] = twin
    return twins


def numpy_twin(cupy: types.ModuleType | None, item: object) -> object:
    """NumPy's function or class of the same name as this one of CuPy's, or None."""
    return None if cupy is None else _twins(cupy).get(id(item))


def has_cupy_twin(function: object) -> bool:
    return any(twin is function for twin in _twins(sys.modules["cupy"]).values())


def is_in_numerical_source() -> bool:
    frame = next(current_trace().user_frames(), None)
    return frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] in ("numpy", "scipy")


def follows_cupy() -> bool:
    """Whether the code that is being traced tells CuPy's arrays from NumPy's. NumPy's and SciPy's own does not."""
    return (trace := active_trace()) is not None and trace.placement.has_both_kinds and not is_in_numerical_source()


def cupy_raises(what: str, error: type[Exception] = TypeError) -> NoReturn:
    """Unless the function expects the error, it was written for NumPy, and is traced again by NumPy's rules."""
    trace = current_trace()
    if any(handler.is_users and issubclass(error, handler.catches) for handler in trace.failures.handlers):
        raise error(f"CuPy does not allow {what}")
    trace.policy.follows_cupy = False
    raise TraceAgain
