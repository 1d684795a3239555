"""`value_and_grad`: a static function that also returns its gradient."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from to_static.boundary import current_trace
from to_static.function import wrappers
from to_static.function.static_function import DEFAULT_BACKEND, Parameters, Result, StaticFunction
from to_static.function.tracking import checked_argnums, value_and_gradient
from to_static.function.transformed import require_callable
from to_static.python_api.language import attributes
from to_static.tracing.markers import Function
from to_static.tracing.ownership import Inlined


def value_and_grad(
    fn: Callable[Parameters, Result], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> StaticFunction[Parameters, tuple[Result, Any]]:
    """`fn` returns a real scalar, or `(scalar, anything)` with `has_aux`. The gradient is shaped like its argument."""
    require_callable(fn, "value_and_grad")
    inner = fn if isinstance(fn, StaticFunction) else None
    differentiated = _Differentiated(fn, checked_argnums(argnums), has_aux)
    input_spec, backend = (inner._input_spec, inner._backend) if inner else (None, DEFAULT_BACKEND)
    result: StaticFunction = StaticFunction(differentiated, input_spec, backend, True)
    result._always_traces = True
    return result


class _Differentiated(Inlined):
    def __init__(self, function: Function, argnums: int | tuple[int, ...], has_aux: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.func, self.argnums, self.has_aux = function, argnums, has_aux

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        return value_and_grad(self.func, self.argnums, self.has_aux)(*arguments, **keywords)

    def _title(self) -> str:
        return f"value_and_grad({wrappers.name_of(self.func)})"

    def inline(self, /, *arguments: object, **keywords: object) -> object:
        outside = current_trace().outside
        for name in ("argnums", "has_aux") if attributes.is_outside(self) else ():
            source = f"{outside.source_of(self)}.{name}"
            outside.guards.require_equal(source, getattr(self, name), f"{name} is the same")
        function = attributes.get(self, "func")
        return value_and_gradient(function, arguments, keywords, self.argnums, self.has_aux, "value_and_grad")
