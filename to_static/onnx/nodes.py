"""How each primitive is written as ONNX nodes."""

import os
from collections.abc import Callable, Sequence

import numpy as np

from to_static.ir import ArrayType, Constant, If, Loop, Operation, Primitive, Value, ops
from to_static.ir.primitives import control, convolution, effects, indexing, linalg, lists, reductions, shapes
from to_static.ir.primitives import elementwise as each
from to_static.ir.types import BOOL, INT64, is_float
from to_static.onnx.graph import WRITERS, Graph, Scalar, Writer, element_type

_NAMED_ALIKE = (
    *(each.add, each.sub, each.mul, each.div, each.pow, each.neg, each.abs, each.sign, each.sqrt, each.exp, each.log),
    *(each.sin, each.cos, each.tan, each.sinh, each.cosh, each.tanh, each.asin, each.acos, each.atan, each.asinh),
    *(each.acosh, each.atanh, each.erf, each.floor, each.ceil, each.where, linalg.det),
)
# The primitives that are one node with no attribute.
_KINDS = {primitive: primitive.name.capitalize() for primitive in _NAMED_ALIKE}
_KINDS |= {each.lt: "Less", each.le: "LessOrEqual", each.eq: "Equal", each.maximum: "Max", each.minimum: "Min"}
_KINDS |= {each.rint: "Round", linalg.matmul: "MatMul", lists.list_length: "SequenceLength"}
# After `expansions`, these two are only on integers, and the division is exact.
_KINDS |= {each.floordiv: "Div", each.mod: "Mod"}
_REDUCTIONS = {"add": "Sum", "mul": "Prod", "maximum": "Max", "minimum": "Min"}

WRITERS |= dict.fromkeys(_KINDS, lambda g, op, *operands: g.node(_KINDS[op.primitive], *operands))
WRITERS |= {
    each.cast: lambda g, op, x: g.node("Cast", x, to=element_type(op.results[0].dtype)),
    each.fmod: lambda g, op, a, b: g.node("Mod", a, b, fmod=1),
    each.identity: lambda g, op, x: x,
    shapes.dim: lambda g, op, x: g.size(x, op.attributes["axis"]),
    shapes.reshape: lambda g, op, x, *_: g.node("Reshape", x, g.vector(op.operands[1:]), allowzero=1),
    shapes.broadcast: lambda g, op, x, *_: g.node("Expand", x, g.vector(op.operands[1:])),
    shapes.transpose: lambda g, op, x: g.node("Transpose", x, perm=op.attributes["axes"]),
    shapes.iota: lambda g, op, count: g.node("Range", g.constant(0), count, g.constant(1)),
    shapes.concat: lambda g, op, total, *parts: g.node("Concat", *parts, axis=op.attributes["axis"]),
    indexing.nonzero: lambda g, op, mask: g.node("Squeeze", g.node("NonZero", mask), g.constant([0])),
    reductions.scan: lambda g, op, x: g.node("CumSum", x, g.constant(-1)) if op.attributes["mode"] == "add" else None,
    reductions.arg_extreme: lambda g, op, x: g.node(f"Arg{_REDUCTIONS[op.attributes['mode']]}", x, axis=-1, keepdims=0),
    reductions.argsort: lambda g, op, x: g.several(2, "TopK", x, g.node("Shape", x, start=-1), largest=0)[1],
    lists.list_new: lambda g, op: g.node("SequenceEmpty", dtype=element_type(op.results[0].dtype)),
}


def _writes(*primitives: Primitive) -> Callable[[Writer], None]:
    return lambda writer: WRITERS.update(dict.fromkeys(primitives, writer))


@_writes(each.and_, each.or_, each.xor, each.not_)
def _logic(g: Graph, op: Operation, *operands: str) -> str:
    return g.node("Bitwise" * (op.results[0].dtype != BOOL) + op.primitive.name.capitalize(), *operands)


@_writes(each.ne)
def _unequal(g: Graph, op: Operation, a: str, b: str) -> str:
    is_nan = op.operands[0] is op.operands[1] and is_float(op.operands[0].dtype)
    return g.node("IsNaN", a) if is_nan else g.node("Not", g.node("Equal", a, b))


@_writes(effects.check)
def _check(g: Graph, op: Operation, condition: str, *_: str) -> list[str]:
    """ONNX cannot raise, but a runtime stops at an index out of range, and names the node."""
    place = f"{os.path.basename(op.location.file)}:{op.location.line}: " if op.location else ""
    label = g.fresh(f"{place}{op.attributes['error'].__name__}: {op.attributes['message']}")
    g.node("Gather", g.constant([0]), g.node("Cast", g.node("Not", condition), to=element_type(INT64)), name=label)
    return []


@_writes(control.if_)
def _branch(g: Graph, op: Operation, condition: str) -> list[str]:
    # An If must have a result, even where only a check is inside.
    types, (then, orelse) = [value.type for value in op.results] or [ArrayType(BOOL)], If(op).branches
    return g.branch(condition, types, lambda: g.block(then) or [condition], lambda: g.block(orelse) or [condition])


@_writes(control.for_, control.while_)
def _loop(g: Graph, op: Operation, *_: str) -> list[str]:
    """The number of trips is one more variable."""
    loop = Loop(op)
    types = [ArrayType(BOOL), ArrayType(INT64), *(value.type for value in loop.final)]

    def trip(index: str, _: str, trips: str, *carried: str) -> list[str]:
        g.names.update(zip([loop.body.index, *loop.body.carried], [index, *carried]))
        g.block(loop.body.block)
        return [g[loop.body.goes_on], g.node("Add", trips, g.constant(1)), *(g[value] for value in loop.body.updated)]

    count, body = "" if loop.count is None else g[loop.count], g.subgraph([ArrayType(INT64), *types], types, trip)
    initial = [g.constant(0), *(g[value] for value in loop.initial)]
    return g.several(len(initial), "Loop", count, g[loop.condition], *initial, body=body)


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
    return g.node("Pad", value, g.vector(before + after), g[fill])


def _stacked(g: Graph, indices: Sequence[str]) -> str:
    return g.node("Concat", *(g.node("Unsqueeze", index, g.constant([-1])) for index in indices), axis=-1)


@_writes(indexing.gather)
def _gather(g: Graph, op: Operation, x: str, *indices: str) -> str:
    return g.node("Gather", x, *indices) if len(indices) == 1 else g.node("GatherND", x, _stacked(g, indices))


@_writes(indexing.scatter)
def _scatter(g: Graph, op: Operation, x: str, value: str, *indices: str) -> str:
    mode = {"set": "none", "maximum": "max", "minimum": "min"}.get(op.attributes["mode"], op.attributes["mode"])
    return g.node("ScatterND", x, _stacked(g, indices), value, reduction=mode)


@_writes(reductions.reduce)
def _reduce(g: Graph, op: Operation, x: str) -> str:
    return g.node(f"Reduce{_REDUCTIONS[op.attributes['mode']]}", x, g.constant(op.attributes["axes"]), keepdims=0)


@_writes(convolution.conv)
def _conv(g: Graph, op: Operation, x: str, kernel: str, *_: str) -> str:
    x, kernel = g.node("Transpose", x, perm=[0, 3, 1, 2]), g.node("Transpose", kernel, perm=[3, 2, 0, 1])
    y = g.node("Conv", x, kernel, strides=op.attributes["strides"], dilations=op.attributes["dilations"])
    y = g.node("Slice", y, g.constant([0, 0]), g.vector(op.operands[2:]), g.constant([2, 3]))
    return g.node("Transpose", y, perm=[0, 2, 3, 1])


def _zeros(g: Graph, items: Value) -> str:
    return g.constant(np.zeros(items.type.least_shape), items.dtype)


def _repeated(g: Graph, op: Operation, count: str, items: str, change: Callable[[str], str]) -> str:
    types = [ArrayType(BOOL), op.results[0].type]
    body = g.subgraph([ArrayType(INT64), *types], types, lambda _, more, old: [more, change(old)])
    return g.node("Loop", count, g.constant(True, BOOL), items, body=body)


@_writes(lists.list_get)
def _get(g: Graph, op: Operation, items: str, position: str) -> list[str]:
    exists, types = g.node("Less", position, g.node("SequenceLength", items)), [op.results[0].type]
    return g.branch(exists, types, lambda: [g.node("SequenceAt", items, position)], lambda: [_zeros(g, op.operands[0])])


@_writes(lists.list_set)
def _set(g: Graph, op: Operation, items: str, position: str, item: str) -> str:
    gap = g.node("Sub", position, g.node("SequenceLength", items))
    (room,) = g.branch(
        g.node("Less", gap, g.constant(0)),
        [op.results[0].type],
        lambda: [g.node("SequenceErase", items, position)],
        lambda: [_repeated(g, op, gap, items, lambda old: g.node("SequenceInsert", old, _zeros(g, op.operands[0])))],
    )
    return g.node("SequenceInsert", room, item, position)


@_writes(lists.list_truncate)
def _truncate(g: Graph, op: Operation, items: str, length: str) -> str:
    extra = g.node("Sub", g.node("SequenceLength", items), length)
    return _repeated(g, op, extra, items, lambda old: g.node("SequenceErase", old))
