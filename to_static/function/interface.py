"""What saving asks of a static function."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from to_static.function.static_function import BoundStaticFunction, StaticFunction
from to_static.ir import Location
from to_static.tensor.tensor import Tensor
from to_static.tracing import Function


class Interface(NamedTuple):
    """A method's instance is left out."""

    location: Location
    specs: Sequence[object] | None
    last_arguments: Sequence[object] | None
    # Of so many positional arguments.
    names: Callable[[int], list[str]]


def interface_of(function: Function) -> Interface:
    is_bound = isinstance(function, BoundStaticFunction)
    inner = function.__func__ if isinstance(function, BoundStaticFunction) else function
    static = inner if isinstance(inner, StaticFunction) else StaticFunction(inner, None, None, True)
    last = static.program_cache._last_arguments
    return Interface(
        static._location(),
        static._input_spec,
        last and last[is_bound:],
        lambda count: static._argument_names(count + is_bound)[is_bound:],
    )


def position_among_results(function: Function, tensor: Tensor) -> int | None:
    """Of a Tensor that the latest call of one of the function's programs gave."""
    programs = function.program_cache._programs if hasattr(function, "program_cache") else []
    return next((k for program in programs for k, result in enumerate(program._latest) if result() is tensor), None)
