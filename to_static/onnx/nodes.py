"""How each primitive is written as ONNX nodes."""

import functools
import os
from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import ArrayType, Block, Constant, If, Loop, Operation, Primitive, Value, ops
from to_static.ir.primitives import control, convolution, effects, indexing, linalg, lists, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import BOOL, INT64, is_float
from to_static.onnx.dtypes import item_dtype, working_dtype
from to_static.onnx.graph import WRITERS, Graph, Scalar, Writer, element_type

_NAMED_ALIKE = (
    *(each.add, each.sub, each.mul, each.div, each.pow, each.neg, each.abs, each.sign, each.sqrt, each.exp, each.log),
    *(each.sin, each.cos, each.tan, each.sinh, each.cosh, each.tanh, each.asin, each.acos, each.atan, each.asinh),
    *(each.acosh, each.atanh, each.erf, each.floor, each.ceil),
)
# The primitives that are one node with no attribute.
_KINDS = {primitive: primitive.name.capitalize() for primitive in _NAMED_ALIKE}
_KINDS |= {each.lt: "Less", each.le: "LessOrEqual", each.eq: "Equal", each.maximum: "Max", each.minimum: "Min"}
_KINDS |= {each.rint: "Round", linalg.matmul: "MatMul"}
# After `arithmetic`, these two are only on integers, and the division is exact.
_KINDS |= {each.floordiv: "Div", each.mod: "Mod"}
_REDUCTIONS = {"add": "Sum", "mul": "Prod", "maximum": "Max", "minimum": "Min"}


def _plain(g: Graph, op: Operation, *operands: str) -> str:
    return g.typed(_KINDS[op.primitive], op.operands[0].dtype, *operands)


WRITERS |= dict.fromkeys(_KINDS, _plain)
WRITERS |= {
    each.cast: lambda g, op, x: g.cast(x, op.operands[0].dtype, op.results[0].dtype),
    each.fmod: lambda g, op, a, b: g.node("Mod", a, b, fmod=1),
    each.identity: lambda g, op, x: x,
    shapes.dim: lambda g, op, x: g.size(x, op.attributes["axis"]),
    shapes.reshape: lambda g, op, x, *_: g.node("Reshape", x, g.vector(op.operands[1:]), allowzero=1),
    shapes.broadcast: lambda g, op, x, *_: g.typed("Expand", op.results[0].dtype, x, g.vector(op.operands[1:])),
    shapes.transpose: lambda g, op, x: g.node("Transpose", x, perm=op.attributes["axes"]),
    shapes.iota: lambda g, op, count: g.node("Range", g.constant(0), count, g.constant(1)),
    shapes.concat: lambda g, op, total, *parts: g.node("Concat", *parts, axis=op.attributes["axis"]),
    indexing.nonzero: lambda g, op, mask: g.node("Squeeze", g.node("NonZero", mask), g.constant([0])),
    reductions.arg_extreme: lambda g, op, x: g.node(f"Arg{_REDUCTIONS[op.attributes['mode']]}", x, axis=-1, keepdims=0),
    reductions.argsort: lambda g, op, x: g.several(2, "TopK", x, g.node("Shape", x, start=-1), largest=0)[1],
    lists.list_new: lambda g, op: g.node("SequenceEmpty", dtype=element_type(item_dtype(op.results[0].dtype))),
    lists.list_length: lambda g, op, items: g.node("SequenceLength", items),
}


def _writes(*primitives: Primitive) -> Callable[[Writer], None]:
    return lambda writer: WRITERS.update(dict.fromkeys(primitives, writer))


def _is_all(value: Value, number: int) -> bool:
    return isinstance(value, Constant) and bool((value.data == number).all())


def _may_be_minus_zero(value: Value) -> bool:
    if not is_float(value.dtype):
        return False
    return not isinstance(value, Constant) or bool(((value.data == 0) & np.signbit(value.data)).any())


def _not(g: Graph, x: str) -> str:
    """ONNX Runtime's optimiser removes a Not by swapping the sides of the Where that reads it."""
    return g.node("Xor", x, g.constant(True, BOOL))


@_writes(each.add)
def _add(g: Graph, op: Operation, *operands: str) -> str:
    """The optimiser drops the addition of a zero, which turns -0.0 into 0.0."""
    for value, zero, other in zip(op.operands, operands, operands[::-1]):
        if is_float(value.dtype) and _is_all(value, 0):
            return g.node("Sub", zero, g.node("Neg", other))
    return _plain(g, op, *operands)


@_writes(each.div)
def _divide(g: Graph, op: Operation, a: str, b: str) -> str:
    """The optimiser would turn `1 / b * c` into `c / b`, which overflows elsewhere."""
    return g.node("Reciprocal", b) if _is_all(op.operands[0], 1) and not op.operands[0].ndim else _plain(g, op, a, b)


@_writes(each.where)
def _where(g: Graph, op: Operation, test: str, a: str, b: str) -> str:
    """ONNX Runtime's Where gives 0.0 for a -0.0 on its first side."""
    dtype = op.results[0].dtype
    if not _may_be_minus_zero(op.operands[1]):
        return g.typed("Where", dtype, test, a, b)
    if not _may_be_minus_zero(op.operands[2]):
        return g.typed("Where", dtype, _not(g, test), b, a)
    one, wide = g.constant(1, dtype), working_dtype("Where", dtype)
    sides = g.typed("Where", dtype, _not(g, test), one, a), g.typed("Where", dtype, test, one, b)
    return g.cast(g.node("Mul", *(g.cast(side, dtype, wide) for side in sides)), wide, dtype)


@_writes(each.and_, each.or_, each.xor, each.not_)
def _logic(g: Graph, op: Operation, *operands: str) -> str:
    if op.results[0].dtype != BOOL:
        return g.node(f"Bitwise{op.primitive.name.capitalize()}", *operands)
    return _not(g, *operands) if op.primitive is each.not_ else g.node(op.primitive.name.capitalize(), *operands)


@_writes(each.ne)
def _unequal(g: Graph, op: Operation, a: str, b: str) -> str:
    is_nan = op.operands[0] is op.operands[1] and is_float(op.operands[0].dtype)
    return g.node("IsNaN", a) if is_nan else _not(g, g.node("Equal", a, b))


@_writes(effects.check)
def _check(g: Graph, op: Operation, condition: str, *_: str) -> list[str]:
    """ONNX cannot raise, but a runtime stops at an index out of range, and names the node."""
    place = f"{os.path.basename(op.location.file)}:{op.location.line}: " if op.location else ""
    label = g.fresh(f"{place}{op.attributes['error'].__name__}: {op.attributes['message']}")
    index = g.cast(_not(g, g.after_checks(condition)), BOOL, INT64)
    g.passed = g.node("Gather", g.constant([True], BOOL), index, name=label)
    return []


@_writes(control.if_)
def _branch(g: Graph, op: Operation, condition: str) -> list[str]:
    types, branches = [value.type for value in op.results], If(op).branches
    if types and not any(inner.primitive is effects.check for block in branches for inner in block.walk()):
        return g.branch(condition, types, *(functools.partial(g.block, block) for block in branches))

    def side(block: Block) -> list[str]:
        return [*g.block(block), g.after_checks(g.constant(True, BOOL))]

    sides = (functools.partial(side, block) for block in branches)
    *results, g.passed = g.branch(g.after_checks(condition), [*types, ArrayType(BOOL)], *sides)
    return results


@_writes(control.for_, control.while_)
def _loop(g: Graph, op: Operation, *_: str) -> list[str]:
    """The number of trips is one more variable. A loop might never end on what a check turns away, so it waits."""
    loop = Loop(op)
    types = [ArrayType(BOOL), ArrayType(INT64), *(value.type for value in loop.final)]

    def trip(index: str, _: str, trips: str, *carried: str) -> list[str]:
        g.names.update(zip([loop.body.index, *loop.body.carried], [index, *carried]))
        g.block(loop.body.block)
        goes_on = g.after_checks(g[loop.body.goes_on])
        return [goes_on, g.node("Add", trips, g.constant(1)), *(g[value] for value in loop.body.updated)]

    count, body = "" if loop.count is None else g[loop.count], g.subgraph([ArrayType(INT64), *types], types, trip)
    initial = [g.constant(0), *(g[value] for value in loop.initial)]
    return g.several(len(initial), "Loop", count, g.after_checks(g[loop.condition]), *initial, body=body)


def _ends(g: Graph, start: Value, length: Value, step: Value) -> tuple[Scalar, Scalar]:
    """ONNX counts a negative end from the back, so a slice that runs down to 0 must end far below it."""
    if ops.are_known(known := [ops.settled(value) for value in (start, length, step)]):
        first, count, stride = known
        return (first, end if (end := first + count * stride) >= 0 else -(2**62)) if count else (0, 0)
    stop, zero = g.node("Add", g[start], g.node("Mul", g[length], g[step])), g.constant(0)
    if isinstance(step, Constant) and step.data > 0:
        return start, stop
    stop = g.node("Where", g.node("Less", stop, zero), g.constant(-(2**62)), stop)
    is_empty = g.node("Equal", g[length], zero)
    return g.node("Where", is_empty, zero, g[start]), g.node("Where", is_empty, zero, stop)


@_writes(indexing.read)
def _read(g: Graph, op: Operation, x: str, *_: str) -> str:
    entries = list(enumerate(indexing.key_of(op)))
    if slices := [(*_ends(g, *entry), axis, entry[2]) for axis, entry in entries if isinstance(entry, tuple)]:
        x = g.node("Slice", x, *map(g.vector, zip(*slices)))
    for axis, entry in reversed(entries):
        x = g.node("Gather", x, g[entry], axis=axis) if isinstance(entry, Value) else x
    return x


@_writes(indexing.update)
def _pad(g: Graph, op: Operation, x: str, value: str, *_: str) -> str:
    """Only padding is left by `expansions`."""
    (fill, *sizes), before, after = op.operands[0].made_by(shapes.broadcast), list[Scalar](), list[Scalar]()
    for entry, size in zip(indexing.key_of(op), sizes):
        before.append(entry[0] if isinstance(entry, tuple) else 0)
        if not isinstance(entry, tuple):
            after.append(0)
        elif ops.are_known(known := [ops.settled(part) for part in (size, *entry)]):
            after.append(known[0] - known[1] - known[2])
        else:
            after.append(g.node("Sub", g[size], g.node("Add", g[entry[0]], g[entry[1]])))
    return g.typed("Pad", fill.dtype, value, g.vector(before + after), g[fill])


def _stacked(g: Graph, indices: Sequence[str]) -> str:
    return g.node("Concat", *(g.node("Unsqueeze", index, g.constant([-1])) for index in indices), axis=-1)


@_writes(indexing.gather)
def _gather(g: Graph, op: Operation, x: str, *indices: str) -> str:
    return g.node("Gather", x, *indices) if len(indices) == 1 else g.node("GatherND", x, _stacked(g, indices))


@_writes(indexing.scatter)
def _scatter(g: Graph, op: Operation, x: str, value: str, *indices: str) -> str:
    if (mode := op.attributes["mode"]) == "set":
        return g.node("ScatterND", x, _stacked(g, indices), value)
    # The threads of ONNX Runtime's ScatterND lose updates at equal indices.
    place, rank = indices[0], op.operands[2].ndim
    for axis, index in enumerate(indices[1:], 1):
        place = g.node("Add", g.node("Mul", place, g.size(x, axis)), index)
    table, rows = g.node("Flatten", x, axis=len(indices)), g.node("Flatten", value, axis=rank)
    places = g.node("Expand", g.node("Flatten", place, axis=rank), g.node("Shape", rows))
    table = g.typed("ScatterElements", op.results[0].dtype, table, places, rows, reduction=mode[:3])
    return g.node("Reshape", table, g.node("Shape", x), allowzero=1)


@_writes(reductions.reduce)
def _reduce(g: Graph, op: Operation, x: str) -> str:
    kind = f"Reduce{_REDUCTIONS[op.attributes['mode']]}"
    return g.typed(kind, op.results[0].dtype, x, g.constant(op.attributes["axes"]), keepdims=0)


@_writes(reductions.scan)
def _scan(g: Graph, op: Operation, x: str) -> str | None:
    return g.typed("CumSum", op.results[0].dtype, x, g.constant(-1)) if op.attributes["mode"] == "add" else None


@_writes(convolution.conv)
def _conv(g: Graph, op: Operation, x: str, kernel: str, *_: str) -> str:
    x, kernel = g.node("Transpose", x, perm=[0, 3, 1, 2]), g.node("Transpose", kernel, perm=[3, 2, 0, 1])
    y = g.node("Conv", x, kernel, strides=op.attributes["strides"], dilations=op.attributes["dilations"])
    y = g.node("Slice", y, g.constant([0, 0]), g.vector(op.operands[2:]), g.constant([2, 3]))
    return g.node("Transpose", y, perm=[0, 2, 3, 1])


def _zeros(g: Graph, items: Value) -> str:
    return g.constant(np.zeros(items.type.least_shape), item_dtype(items.dtype))


def _repeated(g: Graph, op: Operation, count: str, items: str, change: Callable[[str], str]) -> str:
    types = [ArrayType(BOOL), op.results[0].type]
    body = g.subgraph([ArrayType(INT64), *types], types, lambda _, more, old: [more, change(old)])
    return g.node("Loop", count, g.constant(True, BOOL), items, body=body)


@_writes(lists.list_get)
def _get(g: Graph, op: Operation, items: str, position: str) -> str:
    exists, source = g.node("Less", position, g.node("SequenceLength", items)), op.operands[0]
    type = ArrayType(item_dtype(source.dtype), source.type.shape)
    (item,) = g.branch(exists, [type], lambda: [g.node("SequenceAt", items, position)], lambda: [_zeros(g, source)])
    return g.cast(item, type.dtype, source.dtype)


@_writes(lists.list_set)
def _set(g: Graph, op: Operation, items: str, position: str, item: str) -> str:
    gap = g.node("Sub", position, g.node("SequenceLength", items))
    (room,) = g.branch(
        g.node("Less", gap, g.constant(0)),
        [op.results[0].type],
        lambda: [g.node("SequenceErase", items, position)],
        lambda: [_repeated(g, op, gap, items, lambda old: g.node("SequenceInsert", old, _zeros(g, op.operands[0])))],
    )
    dtype = op.results[0].dtype
    return g.node("SequenceInsert", room, g.cast(item, dtype, item_dtype(dtype)), position)


@_writes(lists.list_truncate)
def _truncate(g: Graph, op: Operation, items: str, length: str) -> str:
    extra = g.node("Sub", g.node("SequenceLength", items), length)
    return _repeated(g, op, extra, items, lambda old: g.node("SequenceErase", old))
