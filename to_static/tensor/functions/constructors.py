"""Tensors made from shapes, ranges and diagonals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, is_inexact, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor import views
from to_static.tensor.kinds import Integer, Integers, Number, Operand
from to_static.tensor.spellings import gathered
from to_static.tensor.wrapping import axes_of, axis_of, constant, dtype_of, index, new_sizes, operand, promoted, public


@constant()
def full(shape: Integers, fill_value: Operand, dtype: DType = None) -> Value:
    fill_value = float(fill_value) if isinstance(fill_value, str) else fill_value
    chosen = dtype_of(dtype, np.dtype(bool) if isinstance(fill_value, bool) else None)
    return ops.broadcast_to(operand(fill_value, chosen), new_sizes(shape))


constant("fill_constant")(lambda shape, dtype, value, force_cpu=False: full(shape, value, dtype))


@constant()
def full_like(x: Value, fill_value: Operand, dtype: DType = None) -> Value:
    return ops.broadcast_to(operand(fill_value, dtype_of(dtype, x.dtype)), ops.shape(x))


def _define_fills(name: str, fill: int) -> None:
    constant(name, respell=gathered(0))(lambda shape, dtype=None: full(shape, fill, dtype))
    constant(f"{name}_like")(lambda x, dtype=None: full_like(x, fill, dtype))


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_fills(_name, _fill)


@constant()
def arange(start: Number = 0, end: Number | None = None, step: Number = 1, dtype: DType = None) -> Value:
    given = (0, start, step) if end is None else (start, end, step)
    natural = promoted(*given)[0].dtype
    first, last, stride = [ops.reshape(operand(x, FLOAT64 if is_inexact(natural) else INT64), ()) for x in given]
    ops.check(ops.ne(stride, 0), ValueError, "the step of arange must not be zero")
    count = ops.larger(ops.cast(ops.steps_between(first, last, stride), INT64), 0)
    return ops.cast(ops.progression(first, stride, count), dtype_of(dtype, natural))


@constant()
def linspace(start: Number, stop: Number, num: Integer, dtype: DType = None) -> Value:
    (count,), ends = new_sizes(num), (operand(end, FLOAT64) for end in (start, stop))
    first, last = (ops.reshape(x, ops.resolve_shape(ops.shape(x), [])) for x in ends)
    return ops.cast(ops.linspace(first, last, count)[0], dtype_of(dtype))


@constant()
def logspace(start: Number, stop: Number, num: Integer, base: Number = 10.0, dtype: DType = None) -> Value:
    return ops.cast(ops.power(operand(base, FLOAT64), linspace(start, stop, num, FLOAT64)), dtype_of(dtype))


@constant()
def range_(start: Number = 0, end: Number | None = None, step: Number = 1, dtype: DType = None) -> Value:
    """As `arange`, but with its end, and of floats."""
    first, last, stride = (
        ops.reshape(operand(x, FLOAT64), ()) for x in ((0, start, step) if end is None else (start, end, step))
    )
    ops.check(ops.ne(stride, 0), ValueError, "the step of range must not be zero")
    count = ops.larger(ops.cast(ops.floor((last - first) / stride), INT64) + 1, 0)
    return ops.cast(ops.progression(first, stride, count), dtype_of(dtype))


def _define_triangle(name: str, keep: Callable[[Value, ops.Index], Value]) -> None:
    @constant(f"{name}_indices")
    def indices(row: Integer, col: Integer | None = None, offset: Integer = 0, dtype: DType = "int64") -> Value:
        everywhere = ops.full(new_sizes([row, row if col is None else col]), True, bool)
        return ops.cast(ops.stack(ops.nonzero(keep(everywhere, index(offset)))), dtype_of(dtype))


_define_triangle("tril", ops.tril)
_define_triangle("triu", ops.triu)


@constant()
def eye(num_rows: Integer, num_columns: Integer | None = None, dtype: DType = None) -> Value:
    rows, columns = new_sizes([num_rows, num_rows if num_columns is None else num_columns])
    return ops.eye(rows, columns, dtype_of(dtype))


@public()
def clone(x: Operand) -> Value:
    return operand(x)


public("tril")(lambda x, diagonal=0: ops.tril(x, index(diagonal)))
public("triu")(lambda x, diagonal=0: ops.triu(x, index(diagonal)))


@public(shares=views.selected)
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two dimensions, not {x.ndim}")
    axes = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return ops.diagonal(ops.transpose(x, ops.moved_order(x.ndim, axes, (0, 1))), offset)


@public()
def diag(x: Value, offset: int = 0, padding_value: Operand = 0) -> Value:
    return diagonal(x, offset) if x.ndim == 2 else ops.diagonal_matrix(x, offset, operand(padding_value, x.dtype))


public("diagflat")(lambda x, offset=0: diag(ops.flatten(x), offset))


@public()
def diagonal_scatter(x: Value, y: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    order = ops.moved_order(x.ndim, (axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)), (0, 1))
    rows, given = (
        ops.transpose(x, order),
        ops.broadcast_to(operand(y, x.dtype), ops.shape(diagonal(x, offset, axis1, axis2))),
    )
    written = ops.scatter(rows, ops.diagonal_indices(ops.dim(given, -1), offset), ops.move_axis(given, -1, 0))
    return ops.transpose(written, [order.index(axis) for axis in range(x.ndim)])


public("fill_diagonal_tensor")(lambda x, y, offset=0, dim1=0, dim2=1: diagonal_scatter(x, y, offset, dim1, dim2))


def fill_diagonal(x: Value, value: Number, offset: int = 0, wrap: bool = False) -> Value:
    """With `wrap`, the diagonal of a tall matrix starts again after a gap of one row."""
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two dimensions, not {x.ndim}")
    first, *others, last = (ops.positions(ops.shape(x), axis) for axis in range(x.ndim))
    is_on = ops.eq((first % (ops.dim(x, 1) + 1) if wrap and x.ndim == 2 else first) + offset, last)
    for other in others:
        is_on &= ops.eq(first, other)
    return ops.where(is_on & (first % (ops.dim(x, 1) + 1) < ops.dim(x, 1)), operand(value, x.dtype), x)


@public()
def diag_embed(input: Operand, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    *batch, count = ops.shape(x := operand(input))
    squares = diagonal_scatter(ops.full([*batch, *[count + abs(offset)] * 2], 0, x.dtype), x, offset, -2, -1)
    return ops.transpose(squares, ops.moved_order(x.ndim + 1, (-2, -1), axes_of([dim1, dim2], squares)))


@public()
def vander(x: Value, n: Integer | None = None, increasing: bool = False) -> Value:
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not a Tensor of {x.ndim} dimensions")
    sizes = [ops.dim(x, 0), *new_sizes(ops.dim(x, 0) if n is None else n)]
    powers = ops.scan("mul", ops.where(ops.eq(ops.positions(sizes, 1), 0), 1, ops.expand_dims(x, [1])), 1)
    return powers if increasing else ops.flip(powers, 1)


@public()
def combinations(x: Value, r: int = 2, with_replacement: bool = False) -> Value:
    if x.ndim != 1:
        raise ValueError(f"combinations takes a vector, not a Tensor of {x.ndim} dimensions")
    chosen = ops.expand_dims(places := ops.iota(ops.dim(x, 0)), [1])
    for taken in range(1, r):
        last = ops.narrow(chosen, 1, taken - 1, 1)
        rows, columns = ops.nonzero(last <= places if with_replacement else last < places)
        chosen = ops.concat([ops.take(chosen, rows, 0), ops.expand_dims(columns, [1])], 1)
    return ops.take(x, chosen if r > 0 else ops.iota(0), 0)


@public()
def meshgrid(*args: Any, indexing: str | None = None) -> list[Value]:
    if indexing not in (None, "ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', not {indexing!r}")
    vectors = [ops.flatten(x) for x in (args[0] if isinstance(args[0], list) else args)]
    axes = list(range(len(vectors)))
    return ops.grids(vectors, axes[1::-1] + axes[2:] if indexing == "xy" else axes)
