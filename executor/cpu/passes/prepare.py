"""Rewrites what native code does not handle directly into what it does."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from to_static.executor.cpu.passes.complex_numbers import in_real_terms
from to_static.executor.cpu.passes.factorizations import factorized
from to_static.executor.cpu.passes.inner_loops import by_inner_loop
from to_static.executor.cpu.passes.lengths import by_squares
from to_static.executor.expansions import expanded
from to_static.ir import ArrayType, Builder, Kind, ListType, Operation, Program, Value, building, is_half, ops
from to_static.ir.passes import Replay, simplify
from to_static.ir.primitives import reductions
from to_static.ir.text.dump import dumped


class Ragged(Sequence[np.ndarray]):
    """A list outside native code: every element in one vector, and a table of each one's start and shape."""

    def __init__(self, data: np.ndarray, table: np.ndarray) -> None:
        self.data, self.table = data, table

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, position: Any) -> Any:
        start, *shape = self.table[position].tolist()
        return self.data[start : start + int(np.prod(shape))].reshape(shape).copy()


def regrouped(types: Sequence[ArrayType], arrays: Sequence[np.ndarray]) -> tuple[np.ndarray | Ragged, ...]:
    rest = iter(arrays)
    are_ragged = (isinstance(type, ListType) and None in type.shape for type in types)
    return tuple(Ragged(next(rest), next(rest)) if is_ragged else next(rest) for is_ragged in are_ragged)


def flattened(arguments: Sequence[np.ndarray | Ragged]) -> list[np.ndarray]:
    return [part for item in arguments for part in ((item.data, item.table) if isinstance(item, Ragged) else (item,))]


def _simpler(op: Operation, operands: list[Value], used: Container[Value] = ()) -> list[Value] | None:
    # NumPy computes on half precision, so one call of it is better than several.
    for value in operands:
        if is_half(value.type.dtype):
            return None
    if op.primitive is reductions.searchsorted:
        return None  # Its expansion is for the other backends.
    for rewrite in (in_real_terms, expanded, by_inner_loop, by_squares):
        if (simpler := rewrite(op, operands)) is not None:
            return [simpler]
    return factorized(op, operands, used)


def _has_lists(values: Sequence[Value]) -> bool:
    return any(isinstance(value.type, ListType) for value in values)


def _has_work(program: Program) -> bool:
    """Trying each operation, with a builder that is thrown away, takes much less time than a replay."""
    (scratch := Builder(Program())).checks_scope = False
    with building(scratch):
        return _has_lists(program.inputs + program.outputs) or any(
            _has_lists(op.operands) if op.primitive.kind is Kind.CALL else _simpler(op, op.operands) is not None
            for op in program.block.walk()
        )


class _Prepare(Replay):
    def __init__(self, builder: Builder, source: Program) -> None:
        super().__init__(builder)
        self.used = set(source.outputs)
        for op in source.block.walk():
            self.used.update(op.operands, *(region.yields for region in op.regions))

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if (simpler := _simpler(op, operands, self.used)) is not None:
            return simpler
        if op.primitive.kind is Kind.CALL and _has_lists(operands):
            function, types = op.attributes["function"], [value.type for value in operands]

            def with_lists(*arrays: np.ndarray) -> object:
                return function(*regrouped(types, arrays))

            with_lists.__name__ = function.__name__
            vars(with_lists).update({key: item for key, item in vars(function).items() if key != "on_copies"})
            arrays = [part for value in operands for part in ops.as_arrays(value)]
            return self.builder.add(op.primitive, arrays, {**op.attributes, "function": with_lists})
        return super().operation(op, operands)


@dumped
def prepare(source: Program) -> Program:
    """The result takes and gives only arrays."""
    if not _has_work(source):
        return simplify(source)
    program = Program(source.name)
    replay = _Prepare(Builder(program), source)
    with building(replay.builder):
        inputs = [ops.from_arrays(value.type, program.block.add_argument) for value in source.inputs]
        outputs = replay.block(source.block, inputs)
        program.block.yields = [part for value in outputs for part in ops.as_arrays(value)]
    return simplify(program)
