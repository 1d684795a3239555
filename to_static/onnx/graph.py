"""An ONNX graph while it is being written: its nodes, its constants and their names."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from to_static.ir import ArrayType, Block, Constant, ConversionError, ListType, Primitive, Program, Value
from to_static.ir.types import BOOL, FLOAT64, INT64
from to_static.onnx.dtypes import OPSET, item_dtype, schema_of, working_dtype

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

IR_VERSION = 8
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
    if isinstance(type, ListType):
        return helper.make_tensor_sequence_value_info(name, element_type(item_dtype(type.dtype)), shape)
    return helper.make_tensor_value_info(name, element_type(type.dtype), shape)


def _looks_neutral(array: np.ndarray) -> bool:
    """ONNX Runtime's optimiser drops a term that is 0, or a factor that is 1, once it is rounded to float32."""
    if array.dtype != FLOAT64 or array.size != 1:
        return False
    return 0 < abs(array.item()) < 2.0**-149 or 0 < abs(array.item() - 1) < 2.0**-23


class Graph:
    def __init__(self, reserved: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.prologue: list[NodeProto] = []
        self.arrays: dict[str, np.ndarray] = {}
        # A boolean that is true once the checks so far have passed.
        self.passed: str | None = None
        self.names: dict[Hashable, str] = {}
        self._used, self._counts = set(reserved), collections.Counter[str]()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._used:
            self._counts[hint] += 1
            name = f"{hint}.{self._counts[hint]}"
        self._used.add(name)
        return name

    def weight(self, name: str, array: np.ndarray) -> str:
        self.arrays[name := self.fresh(name)] = array
        if not _looks_neutral(array):
            return name
        # The optimiser does not see through a loop, even one of no trips.
        outer, self.nodes, types = self.nodes, self.prologue, [ArrayType(BOOL), ArrayType(array.dtype, array.shape)]
        body = self.subgraph([ArrayType(INT64), *types], types, lambda _, *carried: carried)
        hidden, self.nodes = self.node("Loop", self.constant(0), self.constant(True, BOOL), name, body=body), outer
        return hidden

    def constant(self, data: ArrayLike, dtype: np.dtype = INT64) -> str:
        array = np.asarray(data, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self.names:
            self.names[key] = self.weight("constant", array)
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

    def cast(self, x: str, old: np.dtype, new: np.dtype) -> str:
        return x if old == new else self.node("Cast", x, to=element_type(new))

    def typed(self, kind: str, dtype: np.dtype, *inputs: str, **attributes: object) -> str:
        """A node on data of `dtype`, between casts if the operator lacks that."""
        schema, working = schema_of(kind), working_dtype(kind, dtype)
        # The last parameter may repeat.
        types = [each.type_str for each in schema.inputs] + [schema.inputs[-1].type_str] * len(inputs)
        given = [self.cast(x, dtype, working) if type == "T" else x for x, type in zip(inputs, types)]
        result = self.node(kind, *given, **attributes)
        return self.cast(result, working, dtype) if schema.outputs[0].type_str == "T" else result

    def after_checks(self, condition: str) -> str:
        """A runtime may take the nodes in any order, but what reads this waits for the checks so far."""
        if self.passed is None:
            return condition
        # ONNX Runtime begins with a node's latest operand, so the checks also come before the condition's own nodes.
        return self.node("And", condition, self.node("Or", self.passed, self.passed))

    def put_checks_first(self) -> None:
        """ONNX Runtime begins with what the last node needs. Otherwise a failure would be at a node with no name."""
        if self.passed is not None:
            self.node("Not", self.passed)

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
        outer, passed, self.nodes = self.nodes, self.passed, []
        names = [self.fresh("argument") for _ in inputs]
        # A graph's outputs must be its own nodes'.
        results = [self.node("Identity", name) for name in build(*names)]
        if self.passed != passed:
            self.put_checks_first()
        nodes, self.nodes, self.passed = self.nodes, outer, passed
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


def model_of(
    program: Program, inputs: Sequence[str | tuple[str, np.ndarray]], outputs: Sequence[str]
) -> tuple[ModelProto, dict[str, np.ndarray]]:
    """The model, and the arrays that it still lacks. An input is a name that the caller feeds, or a named weight."""
    fed = {name: value for name, value in zip(inputs, program.inputs) if isinstance(name, str)}
    graph = Graph([*fed, *outputs])
    names = [item if isinstance(item, str) else graph.weight(*item) for item in inputs]
    for name, output in zip(graph.block(program.block, names), outputs, strict=True):
        graph.nodes.append(_onnx().helper.make_node("Identity", [name], [output]))
    graph.put_checks_first()
    used = set(_read_names(nodes := graph.prologue + graph.nodes))
    takes = [_info(name, value.type, names_sizes=True) for name, value in fed.items()]
    gives = [_info(name, value.type, names_sizes=True) for name, value in zip(outputs, program.outputs)]
    whole = _onnx().helper.make_graph(nodes, program.name, takes, gives)
    opsets = [_onnx().helper.make_opsetid("", OPSET)]
    model = _onnx().helper.make_model(whole, ir_version=IR_VERSION, opset_imports=opsets, producer_name="to_static")
    return model, {name: array for name, array in graph.arrays.items() if name in used}


def _read_names(nodes: Sequence[NodeProto]) -> list[str]:
    inner = (attribute.g.node for node in nodes for attribute in node.attribute if attribute.HasField("g"))
    return [*(name for node in nodes for name in node.input), *(name for part in inner for name in _read_names(part))]
