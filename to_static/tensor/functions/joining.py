"""Joining Tensors, and splitting them."""

import functools
import itertools
from typing import Any

from to_static.ir import Value, ops
from to_static.numpy_api.arguments.shapes import static
from to_static.tensor import views
from to_static.tensor.kinds import Integer, Integers
from to_static.tensor.tensor import ir_value
from to_static.tensor.wrapping import axis_of, composite, index, new_sizes, promoted, public, sizes_of
from to_static.values import items_of
from to_static.values.containers import lists


def _column(tensors: list[Any]) -> Value:
    ops.check(lists.length(tensors) > 0, ValueError, "the list of Tensors must not be empty")
    return lists.column_of(tensors, ir_value)


def _parts(tensors: object) -> list[Value]:
    if not isinstance(tensors, list) or not tensors:
        raise ValueError("a non-empty list or tuple of Tensors is needed")
    return promoted(*tensors)


@public("concat", "cat", "concatenate")
def concat(x: Any, axis: Integer = 0) -> Value:
    if items_of(x) is not None:
        return ops.list_concat(column := _column(x), lists.length(x), axis_of(axis, column.ndim))
    # As in Paddle, an empty vector joins anything.
    parts = [part for part in _parts(x) if part.type.shape != (0,)] or _parts(x)
    return ops.concat(parts, axis_of(axis, parts[0].ndim))


@composite()
def stack(x: Any, axis: Integer = 0) -> Value:
    if items_of(x) is not None:
        return ops.move_axis(stacked := ops.list_stack(_column(x), lists.length(x)), 0, axis_of(axis, stacked.ndim))
    return ops.stack(parts := _parts(x), axis_of(axis, parts[0].ndim + 1))


@public()
def split(x: Value, num_or_sections: Integers, axis: Integer = 0) -> list[Value]:
    """`num_or_sections` is a count, or the sizes, of which one may be -1."""
    total = ops.dim(x, along := axis_of(axis, x.ndim))
    if not isinstance(num_or_sections, list):
        return ops.split(x, static(index(num_or_sections), "the number of sections"), along)
    given = sizes_of(num_or_sections)
    return ops.split(x, new_sizes([total - sum(n for n in given if n != -1) if k == -1 else k for k in given]), along)


public("chunk")(lambda x, chunks, axis=0: split(x, chunks, axis))


public("split_with_sizes")(lambda x, split_sizes, dim=0: split(x, sizes_of(split_sizes), dim))


@public(shares=views.selected)
def unbind(x: Value, axis: Integer = 0) -> list[Value]:
    rows = ops.move_axis(x, axis_of(axis, x.ndim), 0)
    return [ops.read(rows, [k]) for k in range(static(ops.dim(rows, 0), "the number of Tensors"))]


@public()
def unstack(x: Value, axis: Integer = 0, num: int | None = None) -> list[Value]:
    if num is not None:
        sizes = [num if k == axis_of(axis, x.ndim) else size for k, size in enumerate(ops.shape(x))]
        x = ops.require_shape(x, sizes, f"the axis must have size num, {num}")
    return unbind(x, axis)


@public()
def tensor_split(x: Value, num_or_indices: Integers, axis: Integer = 0) -> list[Value]:
    """Into parts that differ by one at most, or at these positions."""
    total = ops.dim(x, along := axis_of(axis, x.ndim))
    if isinstance(num_or_indices, list) or (isinstance(num_or_indices, Value) and num_or_indices.ndim):
        cuts = sizes_of(num_or_indices)
    elif (count := static(index(num_or_indices), "the number of sections")) > 0:
        cuts = [k * (total // count) + ops.smaller(k, total % count) for k in range(1, count)]
    else:
        raise ValueError(f"the number of sections must be positive, not {count}")
    return [ops.narrow(x, along, *ops.checked_slice(a, b, 1, total)) for a, b in itertools.pairwise([0, *cuts, total])]


public("hsplit")(lambda x, num_or_indices: tensor_split(x, num_or_indices, min(x.ndim - 1, 1)))
public("vsplit")(lambda x, num_or_indices: tensor_split(x, num_or_indices, axis_of(-2, x.ndim) * 0))
public("dsplit")(lambda x, num_or_indices: tensor_split(x, num_or_indices, 2))


def _raised(tensors: object, added: dict[int, list[int]]) -> list[Value]:
    """`added` has the new axes for each rank."""
    return [ops.expand_dims(x, added.get(x.ndim, [])) for x in _parts(tensors)]


public("vstack", "row_stack")(lambda x: ops.concat(_raised(x, {0: [0, 1], 1: [0]}), 0))
public("hstack")(lambda x: ops.concat(parts := _raised(x, {0: [0]}), min(parts[0].ndim - 1, 1)))
public("dstack")(lambda x: ops.concat(_raised(x, {0: [0, 1, 2], 1: [0, 2], 2: [2]}), 2))
public("column_stack")(lambda x: ops.concat(_raised(x, {0: [0, 1], 1: [1]}), 1))


@public()
def block_diag(inputs: list[Value]) -> Value:
    def joined(a: Value, b: Value) -> Value:
        if b.ndim != 2 or a.ndim != 2:
            raise ValueError("each block must have at most two dimensions")
        (rows, columns), (more_rows, more_columns) = ops.shape(a), ops.shape(b)
        whole = ops.update(
            ops.full([rows + more_rows, columns + more_columns], 0, a.dtype), [(0, rows, 1), (0, columns, 1)], a
        )
        return ops.update(whole, [(rows, more_rows, 1), (columns, more_columns, 1)], b)

    return functools.reduce(joined, _raised(inputs, {0: [0, 1], 1: [0]}))


@public()
def cartesian_prod(x: list[Value]) -> Value:
    columns = [ops.flatten(grid) for grid in ops.grids(_parts(x), range(len(x)))]
    return ops.stack(columns, 1) if len(columns) > 1 else columns[0]
