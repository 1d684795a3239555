"""Writes each operation as ONNX nodes."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from to_static.ir import ArrayType, Block, Constant, ConversionError, ListType, Operation, Program, Value
from to_static.ir.primitives.indexing import split_spec
from to_static.ir.types import BOOL, INT64, is_float

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

OPSET, IR_VERSION = 18, 8
_ELEMENTWISE = {
    **{
        name: name.capitalize()
        for name in """add sub mul div pow neg abs sign sqrt exp log sin cos tan sinh cosh tanh asin acos atan asinh
        acosh atanh erf floor ceil where""".split()
    },
    **{"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "maximum": "Max", "minimum": "Min", "rint": "Round"},
    # After `expansions`, these two are only on integers, and the division is exact.
    **{"floordiv": "Div", "mod": "Mod"},
}
_REDUCTIONS = {"add": "Sum", "mul": "Prod", "maximum": "Max", "minimum": "Min"}


def _onnx() -> ModuleType:
    import onnx  # Only exporting needs it.

    return onnx


def _element_type(dtype: np.dtype) -> int:
    return _onnx().helper.np_dtype_to_tensor_dtype(dtype)


def _info(name: str, type: ArrayType, names_sizes: bool = False) -> ValueInfoProto:
    shape = [f"{name}_{axis}" if size is None and names_sizes else size for axis, size in enumerate(type.shape)]
    make = (
        _onnx().helper.make_tensor_sequence_value_info
        if isinstance(type, ListType)
        else _onnx().helper.make_tensor_value_info
    )
    return make(name, _element_type(type.dtype), shape)


class Graph:
    """A method named `on_x` writes the primitive `x`. It takes the operation and its operands' names."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.names: dict[Any, str] = {}
        self._used, self._counts = set(reserved), collections.Counter[str]()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._used:
            self._counts[hint] += 1
            name = f"{hint}.{self._counts[hint]}"
        self._used.add(name)
        return name

    def constant(self, data: Any, dtype: Any = INT64, hint: str = "constant") -> str:
        array = np.asarray(data, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self.names or hint != "constant":
            self.names[key] = self.fresh(hint)
            self.initializers.append(_onnx().numpy_helper.from_array(array, self.names[key]))
        return self.names[key]

    def __getitem__(self, value: Value) -> str:
        return self.constant(value.data, value.dtype) if isinstance(value, Constant) else self.names[value]

    def node(self, kind: str, *inputs: str, count: int | None = None, **attributes: Any) -> Any:
        outputs = [self.fresh(kind.lower()) for _ in range(1 if count is None else count)]
        self.nodes.append(_onnx().helper.make_node(kind, inputs, outputs, **attributes))
        return outputs[0] if count is None else outputs

    def vector(self, parts: Sequence[Any]) -> str:
        """Of ints, scalar values and the names of scalars."""
        parts = [int(part.data) if isinstance(part, Constant) else part for part in parts]
        if all(isinstance(part, int) for part in parts):
            return self.constant(parts)
        rows = (
            self.constant([part])
            if isinstance(part, int)
            else self.node("Unsqueeze", self[part] if isinstance(part, Value) else part, self.constant([0]))
            for part in parts
        )
        return self.node("Concat", *rows, axis=0)

    def size(self, array: str, axis: int) -> str:
        return self.node("Gather", self.node("Shape", array), self.constant(axis))

    def subgraph(
        self, inputs: Sequence[ArrayType], outputs: Sequence[ArrayType], build: Callable[..., Sequence[str]]
    ) -> GraphProto:
        outer, self.nodes = self.nodes, []
        names = [self.fresh("argument") for _ in inputs]
        # A graph's outputs must be its own nodes'.
        results = [self.node("Identity", name) for name in build(*names)]
        nodes, self.nodes = self.nodes, outer
        return _onnx().helper.make_graph(
            nodes, self.fresh("block"), list(map(_info, names, inputs)), list(map(_info, results, outputs))
        )

    def branch(
        self, condition: str, types: Sequence[ArrayType], then: Callable[[], Any], orelse: Callable[[], Any]
    ) -> list[str]:
        branches = {"then_branch": self.subgraph([], types, then), "else_branch": self.subgraph([], types, orelse)}
        return self.node("If", condition, count=len(types), **branches)

    def block(self, block: Block, arguments: Sequence[str] = ()) -> list[str]:
        self.names.update(zip(block.arguments, arguments))
        for op in block.ops:
            write = self.on_elementwise if op.primitive.elementwise else getattr(self, f"on_{op.primitive.name}", None)
            is_complex = any(value.dtype.kind == "c" for value in op.operands + op.results)
            results = None if write is None or is_complex else write(op, *(self[value] for value in op.operands))
            if results is None:
                name = (
                    getattr(op.attributes.get("function"), "__name__", None)
                    or " ".join([op.name(), op.attributes.get("mode", "")]).strip()
                )
                cause = f"`{name}`{' of complex numbers' * is_complex} cannot be exported to ONNX"
                raise ConversionError(cause, "Compute it outside the function, or use `ts.jit.save`.", op.location)
            self.names.update(zip(op.results, [results] if isinstance(results, str) else results))
        return [self[value] for value in block.yields]

    def on_elementwise(self, op: Operation, *operands: str) -> str | None:
        name = op.primitive.name
        if name in ("and", "or", "xor", "not"):
            return self.node("Bitwise" * (op.results[0].dtype != BOOL) + name.capitalize(), *operands)
        if name == "ne":
            is_nan = op.operands[0] is op.operands[1] and is_float(op.operands[0].dtype)
            return self.node("IsNaN", operands[0]) if is_nan else self.node("Not", self.node("Equal", *operands))
        if name == "cast":
            return self.node("Cast", *operands, to=_element_type(op.results[0].dtype))
        if name in ("fmod", "identity"):
            return self.node("Mod", *operands, fmod=1) if name == "fmod" else operands[0]
        return self.node(_ELEMENTWISE[name], *operands) if name in _ELEMENTWISE else None

    def on_check(self, op: Operation, condition: str, *_: str) -> list[str]:
        """ONNX cannot raise, but a runtime stops at an index out of range, and names the node."""
        place = f"{os.path.basename(op.location.file)}:{op.location.line}: " if op.location else ""
        label = self.fresh(f"{place}{op.attributes['error'].__name__}: {op.attributes['message']}")
        self.node(
            "Gather",
            self.constant([0]),
            self.node("Cast", self.node("Not", condition), to=_element_type(INT64)),
            name=label,
        )
        return []

    def on_if(self, op: Operation, condition: str) -> list[str]:
        # An If must have a result, even where only a check is inside.
        types, sides = [value.type for value in op.results] or [ArrayType(BOOL)], op.regions
        return self.branch(condition, types, *(lambda side=side: self.block(side) or [condition] for side in sides))  # type: ignore[misc]

    def on_for(self, op: Operation, count: str, condition: str, *initial: str) -> list[str]:
        types = [ArrayType(BOOL), *(value.type for value in op.results)]

        def trip(index: str, _: str, trips: str, *carried: str) -> list[str]:
            more, *results = self.block(op.regions[0], [index, *carried])
            return [more, self.node("Add", trips, self.constant(1)), *results]

        body = self.subgraph([ArrayType(INT64), *types], types, trip)
        return self.node(
            "Loop",
            count * (op.name() == "for"),
            condition,
            self.constant(0),
            *initial,
            count=len(op.results),
            body=body,
        )

    on_while = on_for

    def on_dim(self, op: Operation, x: str) -> str:
        return self.size(x, op.attributes["axis"])

    def on_reshape(self, op: Operation, x: str, *_: str) -> str:
        return self.node("Reshape", x, self.vector(op.operands[1:]), allowzero=1)

    def on_broadcast(self, op: Operation, x: str, *_: str) -> str:
        return self.node("Expand", x, self.vector(op.operands[1:]))

    def on_transpose(self, op: Operation, x: str) -> str:
        return self.node("Transpose", x, perm=op.attributes["axes"])

    def on_iota(self, op: Operation, count: str) -> str:
        return self.node("Range", self.constant(0), count, self.constant(1))

    def on_concat(self, op: Operation, total: str, *parts: str) -> str:
        return self.node("Concat", *parts, axis=op.attributes["axis"])

    def _ends(self, start: Value, length: Value, step: Value) -> tuple[Any, Any]:
        """ONNX counts a negative end from the back, so a slice that runs down to 0 must end far below it."""
        if all(isinstance(value, Constant) for value in (start, length, step)):
            first, count, stride = (int(value.data) for value in (start, length, step))  # type: ignore[attr-defined]
            return (first, stop if (stop := first + count * stride) >= 0 else -(2**62)) if count else (0, 0)
        stop, zero = self.node("Add", self[start], self.node("Mul", self[length], self[step])), self.constant(0)
        if isinstance(step, Constant) and step.data > 0:
            return start, stop
        stop, is_empty = (
            self.node("Where", self.node("Less", stop, zero), self.constant(-(2**62)), stop),
            self.node("Equal", self[length], zero),
        )
        return self.node("Where", is_empty, zero, self[start]), self.node("Where", is_empty, zero, stop)

    def on_read(self, op: Operation, x: str, *_: str) -> str:
        entries = list(enumerate(split_spec(op.attributes["spec"], op.operands[1:])))
        if slices := [(*self._ends(*entry), axis, entry[2]) for axis, entry in entries if isinstance(entry, tuple)]:
            x = self.node("Slice", x, *map(self.vector, zip(*slices)))
        for axis, entry in reversed(entries):
            x = self.node("Gather", x, self[entry], axis=axis) if isinstance(entry, Value) else x
        return x

    def on_update(self, op: Operation, x: str, value: str, *_: str) -> str:
        """Only padding is left by `expansions`."""
        assert op.operands[0].producer is not None
        (fill, *sizes), before, after = op.operands[0].producer.operands, list[Any](), list[Any]()
        for entry, size in zip(split_spec(op.attributes["spec"], op.operands[2:]), sizes):
            before.append(0 if entry is None else entry[0])
            if entry is None or all(isinstance(part, Constant) for part in (size, *entry)):
                after.append(0 if entry is None else int(size.data - entry[0].data - entry[1].data))  # type: ignore[attr-defined]
            else:
                after.append(self.node("Sub", self[size], self.node("Add", self[entry[0]], self[entry[1]])))
        return self.node("Pad", value, self.vector(before + after), self[fill])

    def _stacked(self, indices: Sequence[str]) -> str:
        return self.node("Concat", *(self.node("Unsqueeze", index, self.constant([-1])) for index in indices), axis=-1)

    def on_gather(self, op: Operation, x: str, *indices: str) -> str:
        return (
            self.node("Gather", x, *indices) if len(indices) == 1 else self.node("GatherND", x, self._stacked(indices))
        )

    def on_scatter(self, op: Operation, x: str, value: str, *indices: str) -> str:
        mode = {"set": "none", "maximum": "max", "minimum": "min"}.get(op.attributes["mode"], op.attributes["mode"])
        return self.node("ScatterND", x, self._stacked(indices), value, reduction=mode)

    def on_nonzero(self, op: Operation, mask: str) -> str:
        return self.node("Squeeze", self.node("NonZero", mask), self.constant([0]))

    def on_reduce(self, op: Operation, x: str) -> str:
        return self.node(
            f"Reduce{_REDUCTIONS[op.attributes['mode']]}", x, self.constant(op.attributes["axes"]), keepdims=0
        )

    def on_scan(self, op: Operation, x: str) -> str | None:
        return self.node("CumSum", x, self.constant(-1)) if op.attributes["mode"] == "add" else None

    def on_arg_extreme(self, op: Operation, x: str) -> str:
        return self.node(f"Arg{_REDUCTIONS[op.attributes['mode']]}", x, axis=-1, keepdims=0)

    def on_argsort(self, op: Operation, x: str) -> str:
        return self.node("TopK", x, self.node("Shape", x, start=-1), count=2, largest=0)[1]

    def on_matmul(self, op: Operation, a: str, b: str) -> str:
        return self.node("MatMul", a, b)

    def on_det(self, op: Operation, a: str) -> str:
        return self.node("Det", a)

    def on_conv(self, op: Operation, x: str, kernel: str, *_: str) -> str:
        y = self.node(
            "Conv",
            self.node("Transpose", x, perm=[0, 3, 1, 2]),
            self.node("Transpose", kernel, perm=[3, 2, 0, 1]),
            strides=op.attributes["strides"],
            dilations=op.attributes["dilations"],
        )
        y = self.node("Slice", y, self.constant([0, 0]), self.vector(op.operands[2:]), self.constant([2, 3]))
        return self.node("Transpose", y, perm=[0, 2, 3, 1])

    def on_list_new(self, op: Operation) -> str:
        return self.node("SequenceEmpty", dtype=_element_type(op.results[0].dtype))

    def on_list_length(self, op: Operation, items: str) -> str:
        return self.node("SequenceLength", items)

    def _zeros(self, items: Value) -> str:
        return self.constant(np.zeros([size or 0 for size in items.type.shape]), items.dtype)

    def _repeated(self, op: Operation, count: str, items: str, change: Callable[[str], str]) -> str:
        types = [ArrayType(BOOL), op.results[0].type]
        body = self.subgraph([ArrayType(INT64), *types], types, lambda _, more, old: [more, change(old)])
        return self.node("Loop", count, self.constant(True, BOOL), items, body=body)

    def on_list_get(self, op: Operation, items: str, position: str) -> list[str]:
        exists = self.node("Less", position, self.node("SequenceLength", items))
        return self.branch(
            exists,
            [op.results[0].type],
            lambda: [self.node("SequenceAt", items, position)],
            lambda: [self._zeros(op.operands[0])],
        )

    def on_list_set(self, op: Operation, items: str, position: str, item: str) -> str:
        gap = self.node("Sub", position, self.node("SequenceLength", items))
        (room,) = self.branch(
            self.node("Less", gap, self.constant(0)),
            [op.results[0].type],
            lambda: [self.node("SequenceErase", items, position)],
            lambda: [
                self._repeated(
                    op, gap, items, lambda old: self.node("SequenceInsert", old, self._zeros(op.operands[0]))
                )
            ],
        )
        return self.node("SequenceInsert", room, item, position)

    def on_list_truncate(self, op: Operation, items: str, length: str) -> str:
        extra = self.node("Sub", self.node("SequenceLength", items), length)
        return self._repeated(op, extra, items, lambda old: self.node("SequenceErase", old))


def model_of(program: Program, inputs: Sequence[str | tuple[str, np.ndarray]], outputs: Sequence[str]) -> ModelProto:
    """Each input is a name that the caller feeds, or a name and the data that the model holds."""
    fed = {name: value for name, value in zip(inputs, program.inputs) if isinstance(name, str)}
    graph = Graph([*fed, *outputs])
    names = [item if isinstance(item, str) else graph.constant(item[1], item[1].dtype, item[0]) for item in inputs]
    for name, output in zip(graph.block(program.block, names), outputs, strict=True):
        graph.nodes.append(_onnx().helper.make_node("Identity", [name], [output]))
    used = set(_read_names(graph.nodes))
    whole = _onnx().helper.make_graph(
        graph.nodes,
        program.name,
        [_info(name, value.type, names_sizes=True) for name, value in fed.items()],
        [_info(name, value.type, names_sizes=True) for name, value in zip(outputs, program.outputs)],
        [tensor for tensor in graph.initializers if tensor.name in used],
    )
    return _onnx().helper.make_model(
        whole, ir_version=IR_VERSION, opset_imports=[_onnx().helper.make_opsetid("", OPSET)], producer_name="to_static"
    )


def _read_names(nodes: Sequence[NodeProto]) -> list[str]:
    inner = (
        attribute.g.node
        for node in nodes
        for attribute in node.attribute
        if attribute.type == _onnx().AttributeProto.GRAPH
    )
    return [*(name for node in nodes for name in node.input), *(name for part in inner for name in _read_names(part))]
