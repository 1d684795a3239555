"""The other ways in which Paddle lets a call be written, most of which are PyTorch's."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from to_static.tensor.tensor import Tensor
from to_static.tracing import is_number

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# It may change the keywords.
Respelling = Callable[[Arguments, Keywords], Arguments]

# A keyword that a function does not have stands for the first of these that it has.
_ALIASES = {
    alias: names.split(",")
    for alias, names in (
        entry.split("=")
        for entry in """
            input=x,arr,values,tensor x=input tensors=x A=x obj=x,data elements=x x1=x
            other=y exponent=y vec=y vec2=y mat2=y x2=y B=y test_elements=test_x target=label source=value
            dim=axis,axes dims=axis,repeat_times,perm,axes dimension=axis axis=dim size=shape sizes=shape
            ord=p eps=epsilon epsilon=eps lambd=threshold return_indices=return_mask type=dtype keepdims=keepdim
            end=stop steps=num n=num_rows m=num_columns boundaries=sorted_sequence from=min to=max
            start_dim=start_axis end_dim=stop_axis
            indices_or_sections=num_or_indices indices=num_or_indices sections=num_or_indices
        """.split()
    )
}
# These give other results in PyTorch, so Paddle refuses its names for them.
_UNLIKE_PYTORCH = {"max", "min", "sort", "split"}
# What any function takes, beside its own arguments.
OPTIONS = frozenset({"name", "out", "device", "requires_grad", "pin_memory"})


def renamed(function: str, keywords: Keywords, own: Collection[str]) -> Keywords:
    found: Keywords = {}
    for given, value in keywords.items():
        name = given
        if given not in own and function not in _UNLIKE_PYTORCH:
            name = next((name for name in _ALIASES.get(given, ()) if name in own), given)
        if name in found:
            raise TypeError(f"{function}() got `{name}` twice, under two names")
        found[name] = value
    return found


class Parameters:
    def __init__(self, function: Callable[..., object]) -> None:
        found = inspect.signature(function).parameters.values()
        self.names = frozenset(each.name for each in found)
        self.first = next((each.name for each in found), "")
        self.positional = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in found)
        self.is_variadic = any(each.kind is each.VAR_POSITIONAL for each in found)

    def without_name(self, arguments: Arguments) -> Arguments:
        """Paddle's last argument is a name for the result, which means nothing."""
        is_named = len(arguments) == self.positional + 1 and isinstance(arguments[-1], str | None)
        return arguments[:-1] if is_named and not self.is_variadic else arguments


def _is_one_number(item: object) -> bool:
    return is_number(item) or isinstance(item, int) or (isinstance(item, Tensor) and not item.ndim)


def gathered(first: int) -> Respelling:
    """For a list of sizes at this position, which may be given as several arguments."""

    def respell(arguments: Arguments, _: Keywords) -> Arguments:
        rest = arguments[first:]
        return (*arguments[:first], list(rest)) if len(rest) > 1 and all(map(_is_one_number, rest)) else arguments

    return respell


def axis_before_index(arguments: Arguments, keywords: Keywords) -> Arguments:
    """`f(x, dim, index)`, for `f(x, index, axis)`."""
    if len(arguments) > 2 and is_number(arguments[1]) and isinstance(arguments[2], Tensor):
        return arguments[0], arguments[2], arguments[1], *arguments[3:]
    if len(arguments) == 2 and is_number(arguments[1]) and "index" in keywords:
        return arguments[0], keywords.pop("index"), arguments[1]
    return arguments
