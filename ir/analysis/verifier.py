"""Checks that a program is well formed. `TO_STATIC_VERIFY=1` runs it on every compiled program."""

from collections.abc import Sequence

from to_static.ir.builder import type_of
from to_static.ir.core import Block, Constant, Operation, Program, Value
from to_static.ir.primitives import control
from to_static.ir.structured import Loop
from to_static.ir.types import BOOL, INT64, ArrayType, is_subtype


class InvalidProgram(Exception):
    pass


def verify(program: Program) -> None:
    _verify_block(program.block, set())


def _require(condition: bool, op: Operation | None, problem: str) -> None:
    if not condition:
        raise InvalidProgram(f"{op.primitive.name if op else 'program'}: {problem}")


def _verify_block(block: Block, visible: set[Value]) -> None:
    defined = list(block.arguments)
    visible.update(defined)
    for op in block.ops:
        _require(op.block is block, op, "it is listed in a block that is not its own")
        _require_visible(op.operands, visible, op)
        for region in op.regions:
            _require(region.owner is op, op, "a region belongs to another operation")
            _verify_block(region, visible)
        _verify_types(op)
        _require(visible.isdisjoint(op.results), op, "a result is defined twice")
        defined += op.results
        visible.update(op.results)
    _require_visible(block.yields, visible, block.owner)
    visible.difference_update(defined)


def _require_visible(values: Sequence[Value], visible: set[Value], op: Operation | None) -> None:
    for value in values:
        _require(isinstance(value, Constant) or value in visible, op, f"{value} is not in scope")


def _require_fit(op: Operation, values: Sequence[Value], types: Sequence[ArrayType]) -> None:
    _require(len(values) == len(types), op, f"{len(values)} values stand for {len(types)}")
    for value, type in zip(values, types):
        _require(is_subtype(value.type, type), op, f"{value.type} stands for {type}")


def _verify_types(op: Operation) -> None:
    results, flag, count = [result.type for result in op.results], ArrayType(BOOL), ArrayType(INT64)
    if op.primitive.is_loop:
        is_laid_out = len(op.regions) == 1 and len(op.operands) >= 2 and results[:1] == [count]
        _require(is_laid_out, op, "a loop has a limit, a condition and one region, and counts its trips")
        for region in op.regions:
            _require([value.type for value in region.arguments] == results, op, "arguments differ from results")
        loop = Loop(op)
        carried = [value.type for value in loop.final]
        _require_fit(op, op.operands, [count, flag, *carried])
        _require_fit(op, loop.body.block.yields, [flag, *carried])
    elif op.primitive.is_structured:
        is_branch = op.primitive is control.if_
        _require(len(op.regions) == 1 + is_branch, op, "it has the wrong number of regions")
        _require_fit(op, op.operands, [flag] * is_branch)
        _require(is_branch or isinstance(op.attributes.get("name"), str), op, "it has no name")
        for region in op.regions:
            _require(not region.arguments, op, "its regions take no arguments")
            _require_fit(op, region.yields, results)
    else:
        _verify_primitive(op, results)


def _fits_signature(op: Operation) -> bool:
    try:
        return not op.regions and op.primitive.accepts(*op.operands, **op.attributes)
    except (LookupError, TypeError):
        return False


def _verify_primitive(op: Operation, results: list[ArrayType]) -> None:
    _require(_fits_signature(op), op, "its operands or attributes are wrong")
    try:
        inferred = list(map(type_of, op.primitive.describe(op.operands, op.attributes)))
    except (TypeError, ValueError, IndexError, StopIteration, RuntimeError) as error:
        raise InvalidProgram(f"{op.name()}: its operands or attributes are wrong: {error}") from None
    _require(len(inferred) == len(results), op, "it has the wrong number of results")
    for own, result in zip(inferred, results):
        agree = all(a is None or b is None or a == b for a, b in zip(own.shape, result.shape))
        is_alike = type(own) is type(result) and own.dtype == result.dtype and len(own.shape) == len(result.shape)
        _require(is_alike and agree, op, f"it cannot give {result}")
    if op.primitive.elementwise:
        for value in op.operands:
            pairs = zip(value.type.shape[::-1], results[0].shape[::-1])
            _require(all(a in (1, None, b) for a, b in pairs), op, "its operands differ in shape")
