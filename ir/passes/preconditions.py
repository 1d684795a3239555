"""Checks, at run time, what each primitive assumes of its sizes and indices.

A traced program has such checks already. One from a file may not, and must not reach memory out of bounds either.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from to_static.ir import ops
from to_static.ir.builder import bind
from to_static.ir.core import Operation, Value
from to_static.ir.passes.replay import Replay
from to_static.ir.primitives import effects
from to_static.ir.primitives.indexing import split_spec
from to_static.ir.primitives.shapes import LARGEST_SIZE
from to_static.ir.types import FLOAT64


def _real(index: ops.Index) -> Any:
    """Floats cannot wrap around, and are exact for any size that passes."""
    return ops.cast(index, FLOAT64) if isinstance(index, Value) else float(index)


def _count(sizes: Sequence[ops.Index]) -> Value:
    return functools.reduce(ops.mul, map(_real, sizes), ops.cast(ops.as_value(1), FLOAT64))


def _equal(first: Sequence[ops.Index], second: Sequence[ops.Index]) -> Iterator[Any]:
    return (ops.same(a, b) for a, b in zip(first, second) if a is not b)


def _possible(sizes: Sequence[ops.Index]) -> Iterator[Any]:
    yield from (size >= 0 for size in sizes)
    yield _count([ops.larger(size, 1) for size in sizes]) <= LARGEST_SIZE


def _within(first: ops.Index, count: ops.Index, step: ops.Index, size: ops.Index) -> Any:
    last = _real(first) + (_real(count) - 1) * _real(step)
    return ops.same(count, 0) | (
        (count > 0) & (count <= size) & (first >= 0) & (first < size) & (last >= 0) & (last < _real(size))
    )


def _conditions(op: Operation, operands: list[Value]) -> Iterator[Any]:
    name, numbers = op.primitive.name, [ops.settled(x) if not x.ndim else x for x in operands]
    if name in ("list_get", "list_set", "list_truncate"):
        yield (numbers[1] >= 0) & (numbers[1] < 2**32)
    if name.startswith("list") or op.regions or not operands:
        return
    shapes = [ops.shape(x) for x in operands] if name not in ("custom_gradient", "dim") else []
    if op.primitive.elementwise:
        for axis in range(1, op.results[0].ndim + 1):
            sizes = [
                shape[-axis]
                for shape, old in zip(shapes, op.operands)
                if old.type.shape[-axis:][:1] != (1,) and old.ndim >= axis
            ]
            yield from _equal(sizes, sizes[1:])
    elif name in ("reshape", "broadcast", "iota"):
        yield from _possible(sizes := [*numbers[name != "iota" :]])
        if name == "reshape":
            yield ops.eq(_count(shapes[0]), _count(sizes))
        yield from (
            ops.same(own, 1) | ops.same(own, size)
            for own, size in zip(shapes[0][::-1], sizes[::-1])
            if name == "broadcast"
        )
    elif name == "concat":
        axis = op.attributes["axis"]
        yield ops.same(numbers[0], sum(shape[axis] for shape in shapes[1:]))
        for shape in shapes[2:]:
            yield from _equal(shape[:axis] + shape[axis + 1 :], shapes[1][:axis] + shapes[1][axis + 1 :])
    elif name in ("read", "update"):
        key = list(split_spec(op.attributes["spec"], numbers[1 + (name == "update") :]))
        for entry, size in zip(key, shapes[0]):
            if entry is not None:
                yield _within(*entry, size) if isinstance(entry, tuple) else (entry >= 0) & (entry < size)  # type: ignore[call-arg]
        yield from _equal(shapes[1], ops.key_shape(shapes[0], key)) if name == "update" else ()
    elif name in ("gather", "scatter"):
        indices = operands[1 + (name == "scatter") :]
        for index in indices[1:]:
            yield from (
                _equal(ops.shape(index), shapes[-1])
                if index is not indices[-1]
                else _equal(ops.shape(indices[0]), shapes[-1])
            )
        yield from _equal(shapes[1], shapes[-1] + shapes[0][len(indices) :]) if name == "scatter" else ()
        yield from (ops.reduce("minimum", (index >= 0) & (index < size)) for index, size in zip(indices, shapes[0]))
    elif name in ("matmul", "solve"):
        yield from _equal([*shapes[0][:-2], shapes[0][-1]], shapes[1][:-1])
        yield from _possible([*shapes[0][:-1], shapes[1][-1]])
    elif name == "conv":
        yield ops.same(shapes[0][3], shapes[1][2])
        yield from _possible([shapes[0][0], *numbers[2:], shapes[1][3]])
        for axis, (stride, dilation) in enumerate(zip(op.attributes["strides"], op.attributes["dilations"])):
            yield (_real(numbers[2 + axis]) - 1) * stride + (_real(shapes[1][axis]) - 1) * dilation < _real(
                shapes[0][axis + 1]
            )
    elif name == "arg_extreme":
        yield shapes[0][-1] > 0
    if name in ("solve", "cholesky"):
        yield ops.same(shapes[0][-1], shapes[0][-2])


class CheckedReplay(Replay):
    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        for condition in _conditions(op, operands):
            bind(
                effects.check,
                ops.as_value(condition),
                error=ValueError,
                message=f"the program's `{op.name()}` has sizes or indices that do not fit",
            )
        return super().operation(op, operands)
