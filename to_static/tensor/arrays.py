"""Paddle's arrays of Tensors, which in eager mode are lists. A trace follows this as it does a user's code."""

from collections.abc import Iterable

from to_static.tensor.tensor import Tensor
from to_static.tracing import Role, declare

declare(__name__, Role.TRACED)
__all__ = ["array_length", "array_read", "array_write", "create_array"]


def create_array(dtype: object, initialized_list: Iterable[Tensor] | None = None) -> list[Tensor]:
    return [] if initialized_list is None else list(initialized_list)


def array_length(array: list[Tensor]) -> int:
    return len(array)


def array_read(array: list[Tensor], i: Tensor | int) -> Tensor:
    return array[int(i)]


def array_write(x: Tensor, i: Tensor | int, array: list[Tensor] | None = None) -> list[Tensor]:
    """`i` is a position in the list, or its length."""
    array = [] if array is None else array
    if int(i) == len(array):
        array.append(x)
    else:
        array[int(i)] = x
    return array
