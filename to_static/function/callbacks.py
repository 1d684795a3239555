"""`callback`: a call that runs in Python, and whose result has a form that the user gives."""

import types
from typing import Any

from to_static import rewrite
from to_static.boundary import active_trace, foreign, has_form
from to_static.ir import ConversionError
from to_static.numpy_api.declared import sample_of
from to_static.tracing import Function


def callback(fn: Function, result_like: object, /, *args: object) -> Any:
    """`fn(*args)`, run by Python on every call. Its result has the types, dtypes and ranks of `result_like`.

    That is a number, an array, a tuple of those, or None to drop the result. No gradient passes through it.
    """
    if not callable(fn) and not foreign.is_foreign(fn):
        raise TypeError(f"callback takes something callable, not {type(fn).__name__}")
    if active_trace() is None:
        result = fn(*args)
        return None if result_like is None else result
    if isinstance(fn, types.FunctionType) and rewrite.is_rewritten(fn.__code__):
        cause = "a function that is made inside a static function cannot be run by Python"
        raise ConversionError(cause, "Define it outside the static function, and pass it what it needs.")
    if not has_form(sample := sample_of(result_like, 0)):
        raise TypeError("result_like must be a number, an array, a tuple of those, or None")
    return foreign.call(fn, args, {}, sample, is_meant=True, why="it is given to `ts.callback`")
