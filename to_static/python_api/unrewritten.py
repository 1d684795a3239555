"""Tracing a function that has no source. Its globals are proxies, so that calls and reads are still seen."""

import builtins
import dis
import types
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from to_static.boundary import current_trace, traced
from to_static.ir import ConversionError
from to_static.python_api.language import attributes
from to_static.tracing import is_untraced_class, is_users_class, package_of
from to_static.tracing.markers import UNBOUND, Function, Keywords, NeedsConcrete, Staged

_UNTRACEABLE = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "BEFORE_WITH", "CHECK_EXC_MATCH", "LOAD_BUILD_CLASS"}
_ADVICE = "Define it in a file or a notebook cell, and import it again after editing."


class Proxy:
    __slots__ = ("_target",)
    _target: Any

    def __init__(self, target: object) -> None:
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name: str) -> object:
        return _wrapped(attributes.get(self._target, name))

    def __setattr__(self, name: str, value: object) -> None:
        attributes.put(self._target, name, _unwrapped(value))

    def __call__(self, *arguments: object, **keywords: object) -> object:
        given, named = list(map(_unwrapped, arguments)), {name: _unwrapped(item) for name, item in keywords.items()}
        return _wrapped(traced(self._target, *given, **named))

    def _refuse(self, *_: object) -> NoReturn:
        raise ConversionError("an object is used in a way that cannot be traced without source", _ADVICE)

    __bool__ = __eq__ = __len__ = __iter__ = __getitem__ = __str__ = __repr__ = __or__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __sub__ = __rsub__ = __matmul__ = __rmatmul__ = _refuse


def _wrapped(item: object) -> object:
    if isinstance(item, Staged) or is_untraced_class(type(item)) and not callable(item):
        return item
    if isinstance(item, list | tuple | dict):
        if not isinstance(item, tuple):
            current_trace().heap.change_contents(item)
        parts = list(item.values() if isinstance(item, dict) else item)
        if any(_wrapped(part) is not part for part in parts):
            raise ConversionError("a container of objects cannot be traced without source", _ADVICE)
        return item
    is_dtype = isinstance(item, type) and package_of(item) == "numpy"
    is_opaque = callable(item) or attributes.is_outside(item) or is_users_class(type(item))
    return _DtypeProxy(item) if is_dtype else Proxy(item) if is_opaque else item


class _DtypeProxy(Proxy):
    """NumPy takes anything with a `dtype` attribute for that dtype."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype:
        return self._target(0).dtype


def _unwrapped(item: object) -> object:
    if type(item) is tuple:
        return tuple(map(_unwrapped, item))
    return item._target if isinstance(item, Proxy) else item


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    current_trace().user_code.add_unrewritten(code)
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def prepare(function: types.FunctionType, reason: str) -> types.FunctionType:
    outside, code = current_trace().outside, function.__code__
    namespace: Keywords = {"__builtins__": {}, "__reason__": reason}
    for step in _instructions(code):
        writes_a_cell = step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars
        if step.opname in _UNTRACEABLE or writes_a_cell:
            raise ConversionError(f"{reason}, and it does more than can be traced without it", _ADVICE)
        if step.opname == "LOAD_GLOBAL":
            value = outside.global_variable(function.__globals__, step.argval).load()
            value = getattr(builtins, step.argval, UNBOUND) if value is UNBOUND else value
            if value is not UNBOUND:
                namespace[step.argval] = _wrapped(value)
    cells = zip(function.__closure__ or (), code.co_freevars)
    closure = tuple(types.CellType(_wrapped(outside.cell_variable(cell, name).read())) for cell, name in cells)
    return types.FunctionType(code, namespace, function.__name__, function.__defaults__, closure)


def guarded(prepared: types.FunctionType) -> Function:
    def run(*arguments: object, **keywords: object) -> object:
        try:
            return _unwrapped(prepared(*map(_wrapped, arguments), **{k: _wrapped(v) for k, v in keywords.items()}))
        except NeedsConcrete as error:
            error.cause += f", and {prepared.__globals__['__reason__']}"
            error.advice = _ADVICE
            raise

    return run
