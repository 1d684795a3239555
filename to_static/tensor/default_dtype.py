"""The dtype that Python's floats become. A trace changes its own copy, and leaves the real one to the program."""

import functools

import numpy as np
from numpy.typing import DTypeLike

from to_static.boundary import CallTrace, active_trace
from to_static.ir import FLOAT32, ConversionError, Location, bind
from to_static.ir.primitives import effects
from to_static.tracing.journal import Slot


class Defaults:
    dtype: np.dtype = FLOAT32


class _Traced:
    def __init__(self) -> None:
        # Where paths that disagree have met, this is no dtype.
        self.dtype: object = Defaults.dtype
        self.changed_at: Location | None = None


def default_dtype() -> np.dtype:
    if (trace := active_trace()) is None or (own := trace.parts.get(_Traced)) is None:
        return Defaults.dtype
    if not isinstance(own.dtype, np.dtype):
        cause = "the default dtype is changed on only some paths"
        raise ConversionError(cause, "Change it back in the same branch or loop, or pass `dtype=`.", own.changed_at)
    return own.dtype


def get_default_dtype() -> str:
    return default_dtype().name


def set_default_dtype(d: DTypeLike) -> None:
    if (dtype := np.dtype(d)).name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"the default dtype must be a floating-point one, not {d}")
    if (trace := active_trace()) is None:
        Defaults.dtype = dtype
        return
    own = trace.part(_Traced)
    own.changed_at = trace.locate()
    trace.journal.write(Slot(own, "dtype"), 0, dtype)


def _leave_as(dtype: np.dtype) -> list[np.ndarray]:
    Defaults.dtype = dtype
    return []


def leave_as_traced() -> None:
    if (dtype := default_dtype()) != Defaults.dtype:
        bind(effects.host, function=functools.partial(_leave_as, dtype), types=())


def is_set_in(trace: CallTrace) -> bool:
    return _Traced in trace.parts
