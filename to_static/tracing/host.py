"""Calls that the compiled program makes back into Python."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from to_static.ir import ArrayType, ConversionError, Value, bind
from to_static.ir.primitives import effects
from to_static.ir.types import DTYPE_NAMES
from to_static.tracing.exports import Exporter
from to_static.tracing.runs import Run
from to_static.tracing.standins import PYTHON_DTYPES, new_array, scalar
from to_static.tracing.trace import current_trace


class _Calls(threading.local):
    # The outside objects of the call that this thread is running.
    objects: dict[str, Any] = {}


calls = _Calls()


class HostFunction:
    def __init__(self, name: str, run: Callable[[Run], Sequence[Any]]) -> None:
        self.__name__ = name
        self.run = run

    def __call__(self, *values: Any) -> Sequence[Any]:
        return self.run(Run(values, calls.objects))


def _leaves(result: Any) -> list[Any]:
    return [leaf for part in result for leaf in _leaves(part)] if isinstance(result, tuple) else [result]


def _is_numeric(leaf: Any) -> bool:
    return type(leaf) in PYTHON_DTYPES or (isinstance(leaf, np.ndarray | np.generic) and leaf.dtype in DTYPE_NAMES)


def _stand_in(sample: Any, values: Any) -> Any:
    if isinstance(sample, tuple):
        return tuple.__new__(type(sample), [_stand_in(part, values) for part in sample])
    if sample is None:
        return None
    value = next(values)
    return new_array(value) if isinstance(sample, np.ndarray) else scalar(value, type(sample) in PYTHON_DTYPES)


def call_on_host(
    function: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    sample: Any = None,
    *,
    name: str,
    pure: bool = False,
    static_shapes: bool = False,
    keeps_arguments: bool = False,
) -> Any:
    """Stage a call. `sample` is a result like the real ones: None, a number, an array, or a tuple of those."""
    trace, exporter = current_trace(), Exporter(copies=not keeps_arguments)
    samples = [leaf for leaf in _leaves(sample) if leaf is not None]
    if not all(map(_is_numeric, samples)):
        raise ConversionError(
            f"`{name}` gives something other than numbers and arrays", "Call it outside the static function."
        )
    types = tuple(
        ArrayType(array.dtype, array.shape if static_shapes else (None,) * array.ndim)
        for array in map(np.asarray, samples)
    )
    if not pure:
        trace.failures.write_back()
    callee, positional = exporter.export(function), exporter.export(tuple(arguments))
    named = exporter.export(keywords)
    exporter.finish()
    trace.failures.objects |= exporter.sources
    trace.failures.calls_host = True
    translate = trace.failures.translator()

    def run(run: Run) -> list[Any]:
        try:
            result = callee(run)(*positional(run), **named(run))
        except Exception as error:
            raise translate(error) from error.__cause__
        leaves = [leaf for leaf in _leaves(result) if leaf is not None] if types else []
        if len(leaves) != len(types) or not all(map(_is_like, leaves, samples, types)):
            raise ConversionError(
                f"`{name}` gave a result of another type or shape than when the function was compiled",
                "Call it outside the static function.",
            )
        return [np.array(leaf) for leaf in leaves]

    primitive = effects.pure_host if pure else effects.host
    results: list[Value] = bind(primitive, *exporter.values, function=HostFunction(name, run), types=types)
    return _stand_in(sample, iter(results))


def _is_like(leaf: Any, sample: Any, type_: ArrayType) -> bool:
    array = np.asarray(leaf)
    fits = array.ndim == len(type_.shape) and all(n in (None, m) for n, m in zip(type_.shape, array.shape))
    return type(leaf) is type(sample) and array.dtype == type_.dtype and fits
