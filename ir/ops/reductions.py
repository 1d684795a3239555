"""Reductions and scans."""

from collections.abc import Callable, Sequence

from to_static.ir.builder import bind
from to_static.ir.core import Value
from to_static.ir.ops.control import cond
from to_static.ir.ops.elementwise import cast, eq
from to_static.ir.ops.shapes import expand_dims, move_axis, reshape
from to_static.ir.ops.sizes import Condition, as_value, check, dim, product, same, shape
from to_static.ir.primitives import reductions

Axes = Sequence[int] | None


def reduce(mode: str, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """Combine with "add", "mul", "maximum" or "minimum". An empty reduction gives the neutral element."""
    axes = tuple(range(x.ndim)) if axes is None else tuple(sorted(axis % x.ndim for axis in axes))
    result = bind(reductions.reduce, x, axes=axes, mode=mode) if axes else x
    return expand_dims(result, axes) if keepdims else result


def reduce_sum(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return reduce("add", x, axes, keepdims)


def require_elements(mode: str, x: Value, axes: Axes) -> None:
    for axis in range(x.ndim) if axes is None else axes:
        check(dim(x, axis) > 0, ValueError, f"zero-size array to reduction operation {mode} which has no identity")


def extreme(mode: str, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    require_elements(mode, x, axes)
    return reduce(mode, x, axes, keepdims)


def count_along(x: Value, axes: Axes) -> Value:
    """How many elements a reduction combines, in the dtype of `x`."""
    return cast(as_value(product([dim(x, axis) for axis in (range(x.ndim) if axes is None else axes)])), x.dtype)


def scan(mode: str, x: Value, axis: int) -> Value:
    return move_axis(bind(reductions.scan, move_axis(x, axis, -1), mode=mode), -1, axis)


def arg_extreme(mode: str, x: Value, axis: int) -> Value:
    check(dim(x, axis) > 0, ValueError, f"attempt to get arg{mode[:3]} of an empty sequence")
    return bind(reductions.arg_extreme, move_axis(x, axis, -1), mode=mode)


def array_equal(x: Value, y: Value, equal: Callable[[Value, Value], Value] = eq) -> Value:
    """False for unlike shapes, even where they would broadcast."""
    fits: Condition = x.ndim == y.ndim
    for m, n in zip(shape(x), shape(y)):
        fits = same(m, n) & fits
    return cond(fits, lambda: [reduce("minimum", equal(x, reshape(y, shape(x))))], lambda: [as_value(False)])[0]
