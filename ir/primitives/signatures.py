"""The tests that signatures are made of. A program from a file may hold any object as an attribute."""

from to_static.ir.core import Value
from to_static.ir.types import INT64, ArrayType


def are_arrays(*values: Value, rank: int = 0) -> bool:
    """Arrays of one dtype, each with at least this many axes."""
    return all(type(x.type) is ArrayType and x.dtype == values[0].dtype and x.ndim >= rank for x in values)


def are_indices(*values: Value) -> bool:
    return all(value.type == ArrayType(INT64) for value in values)


def are_whole(numbers: object, least: int, most: int) -> bool:
    return type(numbers) is tuple and all(type(number) is int and least <= number <= most for number in numbers)
