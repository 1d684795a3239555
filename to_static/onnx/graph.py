"""An ONNX graph while it is being written: its nodes, its constants and their names."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from to_static.ir import INT64, ArrayType, Block, Constant, ConversionError, ListType, Primitive, Program, Value

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

OPSET, IR_VERSION = 18, 8
# Each takes the graph, an operation and its operands' names. It gives the results' names, or None if it cannot.
Writer = Callable[..., str | list[str] | None]
WRITERS: dict[Primitive, Writer] = {}
# A size or an index: a number, a scalar value, or the name of a scalar.
Scalar = int | Value | str


def _onnx() -> ModuleType:
    import onnx  # Only exporting needs it.

    return onnx


def element_type(dtype: np.dtype) -> int:
    return _onnx().helper.np_dtype_to_tensor_dtype(dtype)


def _info(name: str, type: ArrayType, names_sizes: bool = False) -> ValueInfoProto:
    shape = [f"{name}_{axis}" if size is None and names_sizes else size for axis, size in enumerate(type.shape)]
    helper = _onnx().helper
    make = helper.make_tensor_sequence_value_info if isinstance(type, ListType) else helper.make_tensor_value_info
    return make(name, element_type(type.dtype), shape)


class Graph:
    def __init__(self, reserved: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.names: dict[Hashable, str] = {}
        self._used, self._counts = set(reserved), collections.Counter[str]()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._used:
            self._counts[hint] += 1
            name = f"{hint}.{self._counts[hint]}"
        self._used.add(name)
        return name

    def constant(self, data: ArrayLike, dtype: np.dtype = INT64, hint: str = "constant") -> str:
        array = np.asarray(data, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self.names or hint != "constant":
            self.names[key] = self.fresh(hint)
            self.initializers.append(_onnx().numpy_helper.from_array(array, self.names[key]))
        return self.names[key]

    def __getitem__(self, value: Value) -> str:
        return self.constant(value.data, value.dtype) if isinstance(value, Constant) else self.names[value]

    def several(self, count: int, kind: str, *inputs: str, **attributes: object) -> list[str]:
        """A node with this many outputs."""
        outputs = [self.fresh(kind.lower()) for _ in range(count)]
        self.nodes.append(_onnx().helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def node(self, kind: str, *inputs: str, **attributes: object) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def vector(self, parts: Sequence[Scalar]) -> str:
        parts = [int(part.data) if isinstance(part, Constant) else part for part in parts]
        if len(numbers := [part for part in parts if isinstance(part, int)]) == len(parts):
            return self.constant(numbers)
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
        takes, gives = list(map(_info, names, inputs)), list(map(_info, results, outputs))
        return _onnx().helper.make_graph(nodes, self.fresh("block"), takes, gives)

    def branch(self, condition: str, types: Sequence[ArrayType], *sides: Callable[[], list[str]]) -> list[str]:
        then, orelse = (self.subgraph([], types, side) for side in sides)
        return self.several(len(types), "If", condition, then_branch=then, else_branch=orelse)

    def block(self, block: Block, arguments: Sequence[str] = ()) -> list[str]:
        self.names.update(zip(block.arguments, arguments))
        for op in block.ops:
            write = WRITERS.get(op.primitive)
            is_complex = any(value.dtype.kind == "c" for value in op.operands + op.results)
            results = None if write is None or is_complex else write(self, op, *(self[value] for value in op.operands))
            if results is None:
                name = f"{op.label()} {op.attributes.get('mode', '')}".strip()
                cause = f"`{name}`{' of complex numbers' * is_complex} cannot be exported to ONNX"
                raise ConversionError(cause, "Compute it outside the function, or use `ts.jit.save`.", op.location)
            self.names.update(zip(op.results, [results] if isinstance(results, str) else results))
        return [self[value] for value in block.yields]


def model_of(program: Program, inputs: Sequence[str | tuple[str, np.ndarray]], outputs: Sequence[str]) -> ModelProto:
    """Each input is a name that the caller feeds, or a name and the data that the model holds."""
    fed = {name: value for name, value in zip(inputs, program.inputs) if isinstance(name, str)}
    graph = Graph([*fed, *outputs])
    names = [item if isinstance(item, str) else graph.constant(item[1], item[1].dtype, item[0]) for item in inputs]
    for name, output in zip(graph.block(program.block, names), outputs, strict=True):
        graph.nodes.append(_onnx().helper.make_node("Identity", [name], [output]))
    used = set(_read_names(graph.nodes))
    takes = [_info(name, value.type, names_sizes=True) for name, value in fed.items()]
    gives = [_info(name, value.type, names_sizes=True) for name, value in zip(outputs, program.outputs)]
    constants = [tensor for tensor in graph.initializers if tensor.name in used]
    whole = _onnx().helper.make_graph(graph.nodes, program.name, takes, gives, constants)
    opsets = [_onnx().helper.make_opsetid("", OPSET)]
    return _onnx().helper.make_model(whole, ir_version=IR_VERSION, opset_imports=opsets, producer_name="to_static")


def _read_names(nodes: Sequence[NodeProto]) -> list[str]:
    inner = (attribute.g.node for node in nodes for attribute in node.attribute if attribute.HasField("g"))
    return [*(name for node in nodes for name in node.input), *(name for part in inner for name in _read_names(part))]
