"""Functions under `numba.njit`, `numba.vectorize` or `np.vectorize`. Their Python is traced like any other."""

import functools
import sys
from typing import Any

import numpy as np

from to_static.boundary import current_trace, foreign, traced
from to_static.ir import FLOAT64, ArrayType, ConversionError
from to_static.numpy_api.arguments.conversion import concrete, value_of
from to_static.python_api.language import attributes
from to_static.python_api.language.jitted import Jitted
from to_static.python_api.library import elementwise
from to_static.python_api.library.parallel_range import prange
from to_static.tracing import Arguments, Function, Keywords, is_number, package_of, scalar, settle, trace_path
from to_static.tracing.markers import Choice


def call(function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> object:
    """NotImplemented for any other function."""
    if function is np.vectorize and len(arguments) == 1 and keywords.keys() <= {"otypes", "doc"}:
        return functools.partial(elementwise.vectorized, arguments[0], np.vectorize(abs, **concrete(keywords)).otypes)
    if type(function) is np.vectorize and attributes.is_outside(function) and (arguments or keywords):
        inner, dtypes, *rest = (attributes.get(function, name) for name in ("pyfunc", "otypes", "signature", "cache"))
        if foreign.holds_users_code(inner) and not any(rest) and not attributes.get(function, "excluded"):
            return traced(elementwise.vectorized, inner, dtypes, *arguments, **keywords)
    if "numba" not in (package_of(function), package_of(type(function))):
        return NotImplemented
    if function is getattr(sys.modules.get("numba"), "prange", None):
        return traced(prange, *arguments)
    kind = type(function).__name__
    if kind not in ("CPUDispatcher", "DUFunc", "GUFunc"):
        return NotImplemented
    trace, stack = current_trace(), current_trace().part(Jitted)
    trace.outside.guard_identity(function)
    if (
        function in trace.policy.on_host
        or kind == "GUFunc"
        or (kind == "DUFunc" and (keywords or len(arguments) != function.nin))
    ):
        return _by_numba(function, arguments, keywords)
    stack.append(function)
    try:
        return settle(functools.partial(_jitted if kind == "CPUDispatcher" else _ufunc, function, keywords), *arguments)
    except ConversionError as error:
        vars(error)["in_package"] = {function}
        raise
    finally:
        stack.pop()


def _by_numba(function: Any, arguments: Arguments, keywords: Keywords) -> object:
    def call(*arguments: object, **keywords: object) -> object:
        return function(*arguments, **keywords)

    call.__name__ = function.__name__
    return settle(lambda *items: foreign.call(call, items, keywords, why="it is left to Numba"), *arguments)


def before_global_draw() -> None:
    """Numba has random streams of its own, which only it can move."""
    if stack := current_trace().part(Jitted):
        raise foreign.leave_to_host(stack[0])


def _converted(item: object, kind: object) -> object:
    """To the type that a signature gives it, if both are numbers."""
    twin = getattr(np, str(kind), None) if is_number(item) else None
    return item if twin is None else traced(twin, item)


def _as_python(item: object) -> object:
    """Numba gives Python's numbers."""
    if type(item) is tuple:
        return tuple(settle(_as_python, part) for part in item)
    kinds: dict[str, Function] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
    return traced(kinds[kind], item) if is_number(item) and (kind := value_of(item).dtype.kind) in kinds else item


def _jitted(function: Any, keywords: Keywords, *arguments: object) -> object:
    declared = [] if function._can_compile else function.nopython_signatures
    inner = current_trace().outside.attribute(function, "py_func").read()
    if len(declared) == 1 and len(declared[0].args) == len(arguments):
        given = map(_converted, arguments, declared[0].args)
        result = settle(_converted, traced(inner, *given), declared[0].return_type)
    else:
        result = traced(inner, *arguments, **keywords)
    return settle(_as_python, result) if len(current_trace().part(Jitted)) == 1 else result


def _ufunc(function: Any, _: Keywords, *arguments: object) -> object:
    inner = current_trace().outside.attribute(function, "__wrapped__").read()
    if function._frozen:
        kinds = [type(item) if type(item) in (int, float, complex) else value_of(item).dtype for item in arguments]
        *dtypes, dtype = function.ufunc.resolve_dtypes((*kinds, None))
        arguments = tuple(traced(np.asarray, item, kind) for item, kind in zip(arguments, dtypes))
    else:
        dtype = _dtype_of_answer(inner, arguments)
    return traced(elementwise.applied, inner, arguments, dtype)[()]


def _dtype_of_answer(function: Function, arguments: Arguments) -> np.dtype:
    """Numba unifies the types that the paths give."""
    trace, found = current_trace(), list[np.dtype]()

    def run() -> None:
        answer = traced(function, *(unknown(value_of(item).dtype) for item in arguments))
        found.extend(
            value_of(item).dtype for item in (answer.options.values() if isinstance(answer, Choice) else [answer])
        )

    def unknown(dtype: np.dtype) -> object:
        return scalar(trace.block.add_argument(ArrayType(dtype)))

    trace_path(run)
    return np.result_type(*found or [FLOAT64])
