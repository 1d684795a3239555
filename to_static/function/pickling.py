"""Pickling static functions. Compiled code never travels: each process compiles for its own CPU."""

from __future__ import annotations

import copyreg
import functools
import sys
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from to_static import rewrite
from to_static.tracing import Function

if TYPE_CHECKING:
    from to_static.function.static_function import StaticFunction

# The function, the decorator's settings, the marks of a loaded one, and the source texts by file.
State = tuple[Function, tuple[Sequence[object] | None, str | None, bool], tuple[bool, list[str]], dict[str, str]]
_TWIN = "._picklable"


def _named(module: str, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))


def twin_of(function: types.FunctionType) -> types.FunctionType:
    """The decorator has taken the function's name, so `pickle` could not find it. This copy has a name that it can."""
    code, namespace = function.__code__, function.__globals__
    twin = types.FunctionType(code, namespace, None, function.__defaults__, function.__closure__)
    functools.update_wrapper(twin, function)
    del twin.__wrapped__  # type: ignore[attr-defined]
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__ + _TWIN
    return twin


def _sources(function: Any, texts: dict[str, str], seen: set[object]) -> dict[str, str]:
    """cloudpickle sends a script's or a notebook's functions as bytecode, but rewriting them needs their source."""
    while not isinstance(function, types.FunctionType | type) and hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    is_new = isinstance(function, types.FunctionType | type) and function not in seen
    if is_new and (not seen or function.__module__ == "__main__"):
        seen.add(function)
        if isinstance(function, type):
            used = list(vars(function).values())
        else:
            texts.update(rewrite.source_text(function))
            names = {name for code in rewrite.nested_code(function.__code__) for name in code.co_names}
            used = [function.__globals__[name] for name in names if name in function.__globals__]
        for item in used:
            _sources(item, texts, seen)
    return texts


def sources_of(function: object) -> dict[str, str]:
    return _sources(function, {}, set())


def name_of(decorated: object) -> str:
    """Empty unless it can be found by its name."""
    name = getattr(decorated, "__qualname__", "")
    return name if _named(decorated.__module__, name) is decorated else ""


def reduced(static: StaticFunction) -> str | tuple[object, ...]:
    """By name where another process can import it, and otherwise by its parts."""
    function, name = static.dygraph_function, name_of(static)
    if name and static.__module__ != "__main__":
        return name
    if name and isinstance(function, types.FunctionType):
        function = static._picklable
    settings = static._input_spec, static._backend, static._full_graph
    marks = static._always_traces, static._given_names
    state = function, settings, marks, sources_of(static._python_function())
    return copyreg.__newobj__, (type(static),), state  # type: ignore[attr-defined]


def restore(static: StaticFunction, state: State) -> None:
    function, settings, marks, texts = state
    type(static).__init__(static, function, *settings)
    static._always_traces, static._given_names = marks
    rewrite.remember_texts(texts)
    if (name := getattr(function, "__qualname__", "")).endswith(_TWIN):
        static.__qualname__ = name.removesuffix(_TWIN)
        # A worker that has the same script shares its programs between tasks.
        if vars(own := _named(function.__module__, static.__qualname__) or static).get("_picklable") is function:
            static.dygraph_function, static.program_cache = own.dygraph_function, own.program_cache
