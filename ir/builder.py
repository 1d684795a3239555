"""`bind`: add an operation at the insertion point, or evaluate it when nothing is being built."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from to_static.ir import core
from to_static.ir.core import Attributes, Block, Constant, Kind, Location, Operation, Primitive, Program, Value
from to_static.ir.devices import Device, Devices, device_of, placing
from to_static.ir.errors import EscapedValue
from to_static.ir.scopes import assigned
from to_static.ir.types import ArrayType, is_inexact

LARGEST_FOLDED_SIZE = 256


class _State(threading.local):
    builder: Builder | None = None


_state = _State()


def current_builder() -> Builder | None:
    return _state.builder


def set_builder(builder: Builder | None) -> None:
    _state.builder = builder


@contextlib.contextmanager
def building(builder: Builder | None) -> Iterator[None]:
    """Make `builder` this thread's builder; None evaluates eagerly."""
    previous, _state.builder = _state.builder, builder
    try:
        yield
    finally:
        _state.builder = previous


class Observed(Constant):
    """A constant that hears of each operation evaluated on it. The eager tape is built on this."""

    __slots__ = ()

    def observe(
        self, primitive: Primitive, operands: Sequence[Value], attributes: Attributes, results: list[Constant]
    ) -> Sequence[Value]:
        raise NotImplementedError


def bind(primitive: Primitive, *operands: Value, **attributes: object) -> Any:
    """Gives a value, or a list of them if the primitive has `multiple` results."""
    results: Sequence[Value]
    if (builder := _state.builder) is not None:
        results = builder.add(primitive, operands, attributes)
    else:
        results = evaluated = evaluate(primitive, operands, attributes)
        for operand in operands:
            if isinstance(operand, Observed):
                results = operand.observe(primitive, operands, attributes, evaluated)
                break
    return results if primitive.multiple else results[0]


def evaluate(primitive: Primitive, operands: Sequence[Value], attributes: Attributes) -> list[Constant]:
    arrays = []
    for operand in operands:
        if not isinstance(operand, Constant):
            raise EscapedValue(operand)
        arrays.append(operand.data)
    if Devices.in_use and (device := _device_for(primitive, arrays)) is not None:
        return [Constant(result) for result in Devices.evaluate(device, primitive, arrays, attributes)]
    with np.errstate(all="ignore"):
        results = primitive.kernel(*arrays, **attributes)
    return [Constant(result) for result in (results if primitive.multiple else [results])]


def _device_for(primitive: Primitive, arrays: list[np.ndarray]) -> Device:
    if _state.builder is not None or primitive.kind is Kind.TRANSFER:
        return None
    for array in arrays:
        if (device := device_of(array)) is not None:
            return device
    return placing.device if primitive.creates else None


def _identity_of(value: Value) -> Hashable:
    if isinstance(value, Constant) and value.data.size <= LARGEST_FOLDED_SIZE:
        return value.type.dtype, value.type.shape, value.data.tobytes()
    return value


class Builder:
    """An insertion point, which folds constants and shares common subexpressions as it goes.

    With `keep_distinct`, each floating-point result stays a value of its own, because a gradient
    with respect to one of two equal values is not the gradient with respect to the other.
    With `skips_checks`, `ops` adds no run-time checks, because the program that is being rebuilt has its own.
    """

    def __init__(self, program: Program, keep_distinct: bool = False, skips_checks: bool = False) -> None:
        self.program = program
        self.block = program.block
        self.block.open = True
        self.keep_distinct, self.skips_checks = keep_distinct, skips_checks
        self.checks_scope = True
        self.location: Location | None = None
        self.op_count = 0
        # The results of programs that were replayed here, for rules that ask for them one at a time.
        self.replayed: dict[Hashable, list[Value]] = {}
        self._known: list[dict[Hashable, list[Value]]] = [{}]

    def locate(self) -> Location | None:
        return self.location

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, was_open = self.block, block.open
        self.block, block.open = block, True
        self._known.append({})
        try:
            yield block
        finally:
            self._known.pop()
            self.block, block.open = outer, was_open

    def afresh(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile, nothing that was computed before is shared."""
        return assigned(self, "_known", [{}])

    def mark(self) -> tuple[int, int]:
        return len(self.block.ops), len(self._known[-1])

    def rewind(self, mark: tuple[int, int]) -> None:
        """Drop what was added to the current block since `mark`."""
        dropped = Block()
        for op in self.block.ops[mark[0] :]:
            for result in op.results:
                result.block = dropped
        del self.block.ops[mark[0] :]
        while len(self._known[-1]) > mark[1]:
            self._known[-1].popitem()

    def splice(self, block: Block) -> None:
        """Move a finished block's operations to the insertion point."""
        self.block.adopt(block.ops)

    def require_in_scope(self, values: Sequence[Value]) -> None:
        if self.checks_scope:
            for value in values:
                if value.block is not None and not value.block.open:
                    raise EscapedValue(value)

    def append(
        self, primitive: Primitive, operands: Sequence[Value], attributes: Attributes, regions: Sequence[Block] = ()
    ) -> Operation:
        """Add an operation as it is, with no results yet."""
        self.require_in_scope(operands)
        op = Operation(primitive, operands, attributes, self.block, self.locate(), regions)
        self.block.ops.append(op)
        self.op_count += 1
        return op

    def add(self, primitive: Primitive, operands: Sequence[Value], attributes: Attributes) -> list[Value]:
        described = primitive.describe(operands, attributes)
        types = list(map(type_of, described))
        if primitive.is_pure and (folded := _fold_constants(primitive, operands, attributes, types)):
            return folded
        distinct = self.keep_distinct and any([is_inexact(type.dtype) for type in types])
        if primitive.fold is not None and not distinct:
            if (simpler := primitive.fold(*operands, **attributes)) is not None:
                return simpler if isinstance(simpler, list) else [simpler]
        bounds = None
        if primitive.bounds is not None and types[0].dtype.kind in "iu":
            bounds, limits = primitive.bounds(*operands, **attributes), np.iinfo(types[0].dtype)
            if bounds is not None and not limits.min <= bounds[0] <= bounds[1] <= limits.max:
                bounds = None
        key = None
        if not distinct and primitive.is_pure:
            key = primitive, tuple(map(_identity_of, operands)), tuple(attributes.items())
            for known in reversed(self._known):
                if key in known:
                    return known[key]
        op = self.append(primitive, operands, attributes)
        for item, type in zip(described, types):
            result = op.add_result(type)
            result.bounds = bounds
            if None in type.shape and not isinstance(item, ArrayType):
                result.sizes = tuple(own if size is None else size for size, own in zip(item[1], result.sizes))
        if key is not None:
            self._known[-1][key] = list(op.results)
        return list(op.results)


def type_of(described: core.Described) -> ArrayType:
    if isinstance(described, ArrayType):
        return described
    dtype, sizes = described
    return ArrayType(dtype, tuple([size if type(size) is int else None for size in sizes]) if sizes else ())


def _fold_constants(
    primitive: Primitive, operands: Sequence[Value], attributes: Attributes, types: list[ArrayType]
) -> list[Value] | None:
    if not primitive.is_folded:
        return None
    for operand in operands:
        if not isinstance(operand, Constant):
            return None
    for result in types:
        if type(result) is not ArrayType or math.prod(n or 1 for n in result.shape) > LARGEST_FOLDED_SIZE:
            return None
    try:
        return list(evaluate(primitive, operands, attributes))
    except (ArithmeticError, IndexError, ValueError):
        return None  # It fails at run time, if it is reached.
