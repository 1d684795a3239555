"""Which scalars are on the device, and where the host must wait for one.

Arrays are on the device. So is a scalar computed from one. Sizes, counters and Python numbers stay on the host.
"""

from __future__ import annotations

from collections.abc import Sequence

from to_static.ir import Block, Builder, ListType, Operation, Primitive, Program, Value, bind
from to_static.ir.analysis.dataflow import data_sources, reachable
from to_static.ir.passes import Replay
from to_static.ir.primitives import control, indexing

to_host = Primitive("to_host", lambda x: (x.dtype, ()), lambda x: x)
_GIVE_HOST_SCALARS = frozenset({"dim", "list_length", "host", "pure_host", "to_host"})


def device_values(program: Program, device_inputs: Sequence[bool]) -> set[Value]:
    """The values that may be on the device. A scalar that is not, on some path, is uploaded when a kernel needs it."""
    values = [*program.inputs]
    for op in program.block.walk():
        values += [*op.results, *(argument for region in op.regions for argument in region.arguments)]
    users: dict[Value, list[Value]] = {}
    roots = [value for value, is_there in zip(program.inputs, device_inputs) if is_there]
    for value in values:
        name = value.producer.primitive.name if value.producer else ""
        sources = [] if name in _GIVE_HOST_SCALARS else list(data_sources(value))
        if name.startswith("list_"):
            del sources[1:2]
        if value.ndim or any(source.ndim for source in sources):
            roots.append(value)
        for source in sources:
            users.setdefault(source, []).append(value)
    return reachable(roots, lambda value: users.get(value, []))


def _host_operands(op: Operation) -> Sequence[int]:
    """The positions of the operands that the host itself reads."""
    name, count = op.primitive.name, len(op.operands)
    if name in ("read", "update"):
        entries = indexing.split_spec(op.attributes["spec"], range(1 if name == "read" else 2, count))
        return [entry[1] for entry in entries if isinstance(entry, tuple)]
    if op.primitive in control.LOOPS:
        return [0, 1]
    if name in ("reshape", "broadcast", "store"):
        return range(2 if name == "store" else 1, count)
    return [0] if name in ("if", "iota", "concat") else [1] if name in ("list_get", "list_set", "list_truncate") else []


class _Fetch(Replay):
    def __init__(self, builder: Builder, on_device: set[Value]) -> None:
        super().__init__(builder)
        self.on_device = on_device

    def fetch(self, value: Value, within: Block) -> Value:
        if value not in self.on_device or isinstance(value.type, ListType):
            return self[value]
        known = self[value]
        fetched = known if known.producer and known.producer.primitive is to_host else bind(to_host, known)
        if value.block is within:
            # What is computed from it later needs neither a kernel nor another wait.
            self.mapping[value] = fetched
        return fetched

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        for position in _host_operands(op):
            operands[position] = self.fetch(op.operands[position], op.block)
        return super().operation(op, operands)

    def block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        yields = super().block(block, arguments)
        if block.owner is not None and block.owner.primitive in control.LOOPS:
            yields[0] = self.fetch(block.yields[0], block)
        return yields


def with_waits(program: Program, device_inputs: Sequence[bool]) -> Program:
    return _Fetch(Builder(Program(program.name)), device_values(program, device_inputs)).program(program)
