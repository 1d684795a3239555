"""`to_static` and `not_to_static`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, overload

from to_static.function.static_function import (
    DEFAULT_BACKEND,
    BoundStaticFunction,
    Model,
    Parameters,
    Result,
    StaticFunction,
)
from to_static.tracing.markers import Decorated


class _Layer(Protocol):
    def named_sublayers(self, *args: Any, **kwargs: Any) -> Any: ...


_SomeLayer = TypeVar("_SomeLayer", bound=_Layer)


class _Decorator(Protocol):
    @overload
    def __call__(self, function: _SomeLayer, /) -> _SomeLayer: ...

    @overload
    def __call__(self, function: Callable[Parameters, Result], /) -> StaticFunction[Parameters, Result]: ...


@overload
def to_static(
    function: None = None,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: str | None = ...,
    full_graph: bool = True,
) -> _Decorator: ...


@overload
def to_static(
    function: _SomeLayer,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: str | None = ...,
    full_graph: bool = True,
) -> _SomeLayer: ...


@overload
def to_static(
    function: Callable[Parameters, Result],
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: str | None = ...,
    full_graph: bool = True,
) -> StaticFunction[Parameters, Result]: ...


def to_static(
    function: Any = None,
    input_spec: Sequence[object] | None = None,
    build_strategy: object = None,
    backend: str | None = DEFAULT_BACKEND,
    full_graph: bool = True,
) -> Any:
    """Compile a function, with its data-dependent control flow. `build_strategy` is accepted and ignored."""
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, backend=backend, full_graph=full_graph)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(to_static(function.__func__, input_spec, None, backend, full_graph))
    if not callable(function):
        raise TypeError(f"to_static takes something callable, not {type(function).__name__}")
    if getattr(function, "__dict__", {}).get(_LEFT_ALONE) is getattr(function, "__func__", function):
        return function
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError("input_spec must be a list or a tuple")
    if isinstance(function, Model):
        return _with_static_forward(function, input_spec, backend, full_graph)
    if not isinstance(function, StaticFunction):
        return StaticFunction(function, input_spec, backend, full_graph)
    chosen = function._backend if backend is DEFAULT_BACKEND else backend
    result: StaticFunction = StaticFunction(
        function.dygraph_function, input_spec or function._input_spec, chosen, full_graph
    )
    result._always_traces, result._given_names = function._always_traces, function._given_names
    return result


_LEFT_ALONE = "_not_to_static"


@overload
def not_to_static(func: None = None) -> Callable[[Decorated], Decorated]: ...


@overload
def not_to_static(func: Decorated) -> Decorated: ...


def not_to_static(func: Any = None) -> Any:
    """`to_static` gives this function back as it is. As in Paddle, it is still part of a program that calls it."""
    if func is None:
        return not_to_static
    own = getattr(func, "__func__", func)
    setattr(own, _LEFT_ALONE, own)
    return func


def _with_static_forward(
    layer: Model, input_spec: Sequence[object] | None, backend: str | None, full_graph: bool
) -> Model:
    """As in Paddle, the layer itself is returned, with a `forward` of its own."""
    forward: Any = layer.forward
    is_method = getattr(forward, "__self__", None) is layer
    static = to_static(forward.__func__ if is_method else forward, input_spec, None, backend, full_graph)
    if isinstance(static, StaticFunction):
        vars(layer)["forward"] = BoundStaticFunction(static, layer) if is_method else static
    return layer
