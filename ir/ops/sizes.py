"""Sizes and indices, which are Python ints when known and int64 scalars when not, and run-time checks."""

from collections.abc import Callable, Sequence
from typing import TypeGuard, TypeVar

from to_static.ir.builder import bind, current_builder
from to_static.ir.core import PRIMITIVES, Constant, Value
from to_static.ir.primitives import effects, shapes
from to_static.ir.types import INT64

# A Python int or an int64 scalar. Arithmetic and ordering work on both.
Index = int | Value
# A Python bool or a boolean scalar.
Condition = bool | Value
Scalar = TypeVar("Scalar", Condition, Index)


def as_value(index: Index) -> Value:
    if isinstance(index, Value):
        return index
    return Constant(index) if isinstance(index, bool) else Constant(index, INT64)


def settled(index: Scalar) -> Scalar:
    """The Python number, if it is known."""
    return index.data.item() if isinstance(index, Constant) else index


def are_known(sizes: Sequence[Index | None]) -> TypeGuard[Sequence[int]]:
    return not any(size is None or isinstance(size, Value) for size in sizes)


def dim(x: Value, axis: int) -> Index:
    size = x.sizes[axis]
    return size if isinstance(size, int) else settled(bind(shapes.dim, x, axis=axis % x.ndim))


def shape(x: Value) -> tuple[Index, ...]:
    return tuple(dim(x, axis) for axis in range(x.ndim))


def product(sizes: Sequence[Index]) -> Index:
    known: Index = 1
    unknown = []
    for size in map(settled, sizes):
        if isinstance(size, Value):
            unknown.append(size)
        else:
            known *= size
    for size in unknown:
        known = size * known
    return settled(known)


def size(x: Value) -> Index:
    return product(shape(x))


def _scalar_op(name: str, *operands: Index) -> Value:
    return bind(PRIMITIVES[name], *map(as_value, operands))


def same(a: Index, b: Index) -> Condition:
    return a == b if isinstance(a, int) and isinstance(b, int) else settled(_scalar_op("eq", a, b))


def smaller(a: Index, b: Index) -> Index:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else settled(_scalar_op("minimum", a, b))


def larger(a: Index, b: Index) -> Index:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else settled(_scalar_op("maximum", a, b))


def choose(condition: Condition, a: Scalar, b: Scalar) -> Scalar:
    condition = settled(condition)
    return settled(_scalar_op("where", condition, a, b)) if isinstance(condition, Value) else a if condition else b


def escaped(text: str) -> str:
    """So that the message of a check shows it as it is."""
    return text.replace("{", "{{").replace("}", "}}")


def check(condition: Condition, error: Callable[[str], BaseException], message: str, *arguments: Index) -> None:
    """Raise `error(message.format(*arguments))` unless the condition holds: now, if that is known."""
    condition = settled(condition)
    if condition is True:
        return
    builder, values = current_builder(), [as_value(argument) for argument in arguments]
    if condition is False and all(isinstance(value, Constant) for value in values):
        raise error(message.format(*(settled(value) for value in values)))
    if builder is None or not builder.skips_checks:
        bind(effects.check, as_value(condition), *values, error=error, message=message)


def shape_template(sizes: Sequence[Index]) -> str:
    """A format string that prints a shape as NumPy's messages do."""
    return "(" + ",".join("{}" for _ in sizes) + ("," if len(sizes) == 1 else "") + ")"
