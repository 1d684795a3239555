"""Tensors made from shapes, ranges and diagonals."""

from typing import Any

import numpy as np

from to_static.ir import FLOAT64, INT64, Value, is_inexact, ops
from to_static.numpy_api.arguments.kinds import DType
from to_static.tensor.kinds import Integer, Integers, Number, Operand
from to_static.tensor.wrapping import axis_of, constant, dtype_of, index, new_sizes, operand, promoted, public


@constant()
def full(shape: Integers, fill_value: Operand, dtype: DType = None) -> Value:
    chosen = dtype_of(dtype, np.dtype(bool) if isinstance(fill_value, bool) else None)
    return ops.broadcast_to(operand(fill_value, chosen), new_sizes(shape))


@constant()
def full_like(x: Value, fill_value: Operand, dtype: DType = None) -> Value:
    return ops.broadcast_to(operand(fill_value, dtype_of(dtype, x.dtype)), ops.shape(x))


def _define_fills(name: str, fill: int) -> None:
    constant(name)(lambda shape, dtype=None: full(shape, fill, dtype))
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
def eye(num_rows: Integer, num_columns: Integer | None = None, dtype: DType = None) -> Value:
    rows, columns = new_sizes([num_rows, num_rows if num_columns is None else num_columns])
    return ops.eye(rows, columns, dtype_of(dtype))


@public()
def clone(x: Operand) -> Value:
    return operand(x)


public("tril")(lambda x, diagonal=0: ops.tril(x, index(diagonal)))
public("triu")(lambda x, diagonal=0: ops.triu(x, index(diagonal)))


@public()
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two dimensions, not {x.ndim}")
    axes = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return ops.diagonal(ops.transpose(x, ops.moved_order(x.ndim, axes, (0, 1))), offset)


@public()
def diag(x: Value, offset: int = 0, padding_value: Operand = 0) -> Value:
    return diagonal(x, offset) if x.ndim == 2 else ops.diagonal_matrix(x, offset, operand(padding_value, x.dtype))


@public()
def meshgrid(*args: Any) -> list[Value]:
    vectors = [ops.flatten(x) for x in (args[0] if isinstance(args[0], list) else args)]
    return ops.grids(vectors, range(len(vectors)))
