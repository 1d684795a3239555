"""Native code for elementwise operations, shapes, indexing, reductions and effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from to_static.executor.cpu import elementwise, kernels, views
from to_static.executor.cpu.arrays import Array, Computed, Index, Lanes, Mapped, Position, Splat, Strided
from to_static.executor.cpu.code import Int, literal
from to_static.executor.cpu.control import LOWERINGS, Compiler
from to_static.executor.cpu.numbers import Number
from to_static.ir import PRIMITIVES, Operation, Value
from to_static.ir.primitives.indexing import split_spec
from to_static.ir.types import INT64

Lowering = Callable[[Compiler, Operation], None]


def lowers(name: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS[PRIMITIVES[name]] = function
        return function

    return register


def _integers(compiler: Compiler, values: Sequence[Value]) -> list[Int]:
    return [compiler.integer(value) for value in values]


def _refined(value: Value, shape: Sequence[Int]) -> list[Int]:
    return [found if known is None else known for known, found in zip(value.type.shape, shape, strict=True)]


def define(compiler: Compiler, op: Operation, array: Array) -> None:
    """Bind a recipe, and write it to memory now unless it fuses into its consumer."""
    result = op.results[0]
    if result in compiler.fused or not array.shape or isinstance(array, Splat):
        return compiler.bind(result, array)
    # Overwriting an operand that dies here saves an allocation, and keeps the cache warm.
    for operand in op.operands if op.primitive.elementwise and result not in compiler.destinations else ():
        own = compiler[operand]
        if isinstance(own, Strided) and (own.dtype, own.shape) == (array.dtype, array.shape) and own.buffers:
            if own.buffers[0].on_heap and list(own.buffers[0].holders) == [operand] and compiler.evict_readers(operand):
                compiler.fill(own, array)
                return compiler.bind(result, own)
    compiler.fill(compiler.result(result, array.shape), array)


def _elementwise(compiler: Compiler, op: Operation) -> None:
    operands, result = [compiler[value] for value in op.operands], op.results[0]
    shape: list[Int] = [1] * result.ndim
    for operand in operands:
        for axis, size in enumerate(operand.shape, result.ndim - len(operand.shape)):
            shape[axis] = size if shape[axis] == 1 else shape[axis]

    def function(numbers: list[Number]) -> Number:
        return elementwise.apply(op.primitive.name, numbers, op.attributes, in_array=bool(shape))

    define(compiler, op, Mapped(result.dtype, _refined(result, shape), operands, function))


LOWERINGS.update({primitive: _elementwise for primitive in PRIMITIVES.values() if primitive.elementwise})


@lowers("dim")
def _dim(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], Splat(compiler[op.operands[0]].shape[op.attributes["axis"]], INT64))


@lowers("reshape")
def _reshape(compiler: Compiler, op: Operation) -> None:
    source, shape = op.operands[0], _integers(compiler, op.operands[1:])
    array = views.reshaped(compiler.code, compiler[source], shape)
    compiler.bind(op.results[0], array or views.reshaped(compiler.code, compiler.written_out(source), shape))  # type: ignore[arg-type]


@lowers("transpose")
def _transpose(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], views.transposed(compiler.code, compiler[op.operands[0]], op.attributes["axes"]))


@lowers("broadcast")
def _broadcast(compiler: Compiler, op: Operation) -> None:
    compiler.bind(
        op.results[0],
        views.broadcast(compiler.code, compiler[op.operands[0]], _integers(compiler, op.operands[1:])),
    )


@lowers("iota")
def _iota(compiler: Compiler, op: Operation) -> None:
    compiler.bind(
        op.results[0],
        Computed(INT64, _integers(compiler, op.operands), [], lambda lanes, at: lanes.spelled_out(at[0])),
    )


@lowers("undefined")
def _undefined(compiler: Compiler, op: Operation) -> None:
    result = op.results[0]
    if result.ndim:
        compiler.result(result, [size or 0 for size in result.type.shape])
    else:
        compiler.bind(result, Splat(literal(0, result.dtype), result.dtype))


@lowers("concat")
def _concat(compiler: Compiler, op: Operation) -> None:
    code, axis, parts = compiler.code, op.attributes["axis"], [compiler[value] for value in op.operands[1:]]
    shape = [compiler.integer(op.operands[0]) if k == axis else size for k, size in enumerate(parts[0].shape)]
    target, start = compiler.result(op.results[0], _refined(op.results[0], shape)), 0
    for part in parts:
        key = [(start, part.shape[axis], 1) if k == axis else None for k in range(len(shape))]
        compiler.fill(views.sliced(code, target, key), part)
        start = code.add(start, part.shape[axis])


def _selection(compiler: Compiler, op: Operation, array: Array, first: int) -> Any:
    return views.sliced(
        compiler.code,
        array,
        list(split_spec(op.attributes["spec"], _integers(compiler, op.operands[first:]))),
    )


@lowers("read")
def _read(compiler: Compiler, op: Operation) -> None:
    compiler.bind(op.results[0], _selection(compiler, op, compiler[op.operands[0]], 1))


def _writable(compiler: Compiler, op: Operation) -> Strided:
    target = compiler.take(op.operands[0], is_last_use=op.operands[0] not in op.operands[1:])
    compiler.bind(op.results[0], target)
    return target


@lowers("update")
def _update(compiler: Compiler, op: Operation) -> None:
    selection = _selection(compiler, op, _writable(compiler, op), 2)
    compiler.fill(selection, compiler[op.operands[1]], op.attributes["mode"])


@lowers("load")
def _load(compiler: Compiler, op: Operation) -> None:
    source = compiler[op.operands[0]]
    compiler.bind(op.results[0], compiler.copy_of(source) if source.shape else source)


@lowers("store")
def _store(compiler: Compiler, op: Operation) -> None:
    # As in NumPy, Ctrl-C never leaves the caller's array half written.
    with compiler.code.uninterrupted():
        compiler.fill(_selection(compiler, op, compiler[op.operands[0]], 2), compiler[op.operands[1]])


@lowers("gather")
def _gather(compiler: Compiler, op: Operation) -> None:
    source, *indices = [compiler[value] for value in op.operands]
    rank = len(indices[0].shape)

    def recipe(lanes: Lanes, index: Index) -> Number:
        # Where the lanes run along a trailing axis, they all share one index.
        shared = all(position.step == 0 and position.lanes is None for position in index[:rank])
        reader = Lanes(lanes.code) if shared else lanes
        return source.at(
            lanes, (*(reader.position_of(each.at(reader, index[:rank])) for each in indices), *index[rank:])
        )

    shape = _refined(op.results[0], [*indices[0].shape, *source.shape[len(indices) :]])
    define(compiler, op, Computed(source.dtype, shape, [source, *indices], recipe))


@lowers("scatter")
def _scatter(compiler: Compiler, op: Operation) -> None:
    code, target = compiler.code, _writable(compiler, op)
    values, *indices = [compiler[value] for value in op.operands[1:]]
    rest = [None] * (len(target.shape) - len(indices))
    with code.loops(indices[0].shape) as numbers:
        key = [each.at(Lanes(code), tuple(map(Position, numbers))).text for each in indices]
        key = [part if part.startswith("%") else int(part) for part in key]
        compiler.fill(
            views.sliced(code, target, key + rest),
            views.sliced(code, values, numbers + rest),
            op.attributes["mode"],
        )


@lowers("nonzero")
def _nonzero(compiler: Compiler, op: Operation) -> None:
    code, mask = compiler.code, compiler[op.operands[0]]
    target, count = compiler.allocate(INT64, mask.shape, on_heap=True), code.variable("i64", 0)
    with code.loop(mask.shape[0]) as position:
        # Always written, and kept only if the count then moves on.
        code.store("i64", position, code.offset(target.pointer, "i64", found := code.load("i64", count)))
        code.store(
            "i64",
            code.add(found, mask.at(Lanes(code), (Position(position),)).convert("zext", INT64).text),
            count,
        )
    target.shape = [code.load("i64", count)]
    compiler.bind(op.results[0], target)


@lowers("reduce")
def _reduce(compiler: Compiler, op: Operation) -> None:
    source, axes, result = compiler[op.operands[0]], op.attributes["axes"], op.results[0]
    target = compiler.result(result, [size for axis, size in enumerate(source.shape) if axis not in axes])
    kernels.reduce(compiler.code, target, source, axes, op.attributes["mode"])
    compiler.kernel_count += 1
    compiler.bind(result, target)


@lowers("scan")
def _scan(compiler: Compiler, op: Operation) -> None:
    code, source = compiler.code, compiler[op.operands[0]]
    target = compiler.result(op.results[0], source.shape)
    with code.loops(source.shape[:-1]) as outer:
        total = kernels.Accumulator(source, code, 1, op.attributes["mode"])
        with code.loop(source.shape[-1]) as position:
            index = tuple(map(Position, [*outer, position]))
            total.add(source.at(Lanes(code), index))
            target.put(Lanes(code), index, total.get())


@lowers("check")
def _check(compiler: Compiler, op: Operation) -> None:
    code = compiler.code
    failure, onward = code.name("failure"), code.name("onward")
    code.branch(code.let(f"xor i1 {compiler[op.operands[0]].text}, true"), failure, onward, rare=True)
    code.label(failure)
    compiler.host.fail(compiler, op)
    code.jump("failed")
    code.label(onward)
