"""`callback`: a call that runs in Python, and whose result has a form that the user gives."""

import dis
import functools
import types
from typing import Any

from to_static import rewrite
from to_static.boundary import active_trace, foreign, has_form
from to_static.ir import ConversionError
from to_static.numpy_api.declared import sample_of
from to_static.python_api import operators
from to_static.tracing import Arguments, Function
from to_static.tracing.journal import CellSlot


def callback(fn: Function, result_like: object, /, *args: object) -> Any:
    """`fn(*args)`, run by Python on every call. Its result has the types, dtypes and ranks of `result_like`.

    That is a number, an array, a tuple of those, or None to drop the result. No gradient passes through it.
    """
    if not callable(fn) and not foreign.is_foreign(fn):
        raise TypeError(f"callback takes something callable, not {type(fn).__name__}")
    if active_trace() is None:
        result = fn(*args)
        return None if result_like is None else result
    if not has_form(sample := sample_of(result_like, 0)):
        raise TypeError("result_like must be a number, an array, a tuple of those, or None")
    if rewrite.is_local_function(fn):
        fn, args = _as_written(fn, args)
    return foreign.call(fn, args, {}, sample, is_meant=True, why="it is given to `ts.callback`")


def _as_written(function: types.FunctionType, arguments: Arguments) -> tuple[Function, tuple[object, ...]]:
    """For a function made in the trace. What it closes over is passed along, and Python runs its original code."""
    code, namespace = rewrite.origin_of(function.__code__).code, function.__globals__
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    names = () if code is None else code.co_freevars
    held = [operators.cell_value(CellSlot(cells[name], name)) for name in names]
    held += [function.__defaults__ or (), tuple((function.__kwdefaults__ or {}).items())]
    steps = (step for inner in rewrite.nested_code(code) for step in dis.get_instructions(inner)) if code else ()
    assigns = any(step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in names for step in steps)
    if code is None or assigns or any(map(rewrite.is_local_function, foreign.nested(held))):
        cause = "a function that is made inside a static function cannot be run by Python if it assigns a `nonlocal`,"
        cause += " uses another that is made there, or shares its line with one"
        raise ConversionError(cause, "Define it outside the static function, and pass it what it needs.")
    # A host call takes the user's functions only as part of what it calls.
    order = sorted(range(len(held)), key=lambda k: not callable(held[k]))
    count = sum(map(callable, held))

    def run(*given: Any) -> object:
        *contents, defaults, keywords = (given[order.index(k)] for k in range(len(order)))
        real = types.FunctionType(code, namespace, None, defaults, tuple(map(types.CellType, contents)))
        real.__kwdefaults__ = dict(keywords)
        return real(*given[len(order) :])

    parts = [held[k] for k in order]
    vars(partial := functools.partial(run, *parts[:count]))["__name__"] = function.__name__
    return partial, (*parts[count:], *arguments)
