"""Which scalars are on the device, and where the host must wait for one.

Arrays are on the device. So is a scalar computed from one. Sizes, counters and Python numbers stay on the host.
"""

from collections.abc import Sequence

from to_static.ir import Block, Body, Builder, If, Kind, ListType, Loop, Operation, Primitive, Program, Value, bind
from to_static.ir.analysis.dataflow import data_sources, reachable
from to_static.ir.passes import Replay
from to_static.ir.primitives import effects, indexing, lists, shapes
from to_static.ir.text.dump import dumped

to_host = Primitive(
    "to_host",
    shapes.same_type,
    lambda x: x,
    lambda x: not x.ndim,
    has_gradient=False,
    runs_by_kernel=True,
    is_saved=False,
)
_GIVE_HOST_SCALARS = shapes.dim, lists.list_length, effects.host, effects.pure_host, to_host


def device_values(program: Program, device_inputs: Sequence[bool]) -> set[Value]:
    """The values that may be on the device. A scalar that is not, on some path, is uploaded when a kernel needs it."""
    values = [*program.inputs]
    for op in program.block.walk():
        values += [*op.results, *(argument for region in op.regions for argument in region.arguments)]
    users: dict[Value, list[Value]] = {}
    roots = [value for value, is_there in zip(program.inputs, device_inputs) if is_there]
    for value in values:
        primitive = value.producer and value.producer.primitive
        sources = [] if primitive in _GIVE_HOST_SCALARS else list(data_sources(value))
        if primitive and primitive.kind is Kind.LIST:
            del sources[1:2]
        if value.ndim or any(source.ndim for source in sources):
            roots.append(value)
        for source in sources:
            users.setdefault(source, []).append(value)
    return reachable(roots, lambda value: users.get(value, []))


def _host_operands(op: Operation) -> Sequence[int]:
    """The positions of the operands that the host itself reads."""
    primitive, positions = op.primitive, range(len(op.operands))
    key = positions[len(positions) - len(indexing.key_operands(op)) :]
    if primitive in (indexing.read, indexing.update):
        return [entry[1] for entry in indexing.split_spec(op.attributes["spec"], key) if isinstance(entry, tuple)]
    if primitive is effects.store:
        return key
    if primitive in (shapes.reshape, shapes.broadcast):
        return positions[1:]
    return [0] if primitive in (shapes.iota, shapes.concat) else positions[1:2] if primitive.kind is Kind.LIST else []


class _Fetch(Replay):
    def __init__(self, builder: Builder, on_device: set[Value]) -> None:
        super().__init__(builder)
        self.on_device = on_device

    def fetch(self, value: Value, within: Block) -> Value:
        if value not in self.on_device or isinstance(value.type, ListType):
            return self[value]
        known = self[value]
        fetched = known if known.made_by(to_host) else bind(to_host, known)
        if value.block is within:
            # What is computed from it later needs neither a kernel nor another wait.
            self.mapping[value] = fetched
        return fetched

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        for position in _host_operands(op):
            operands[position] = self.fetch(op.operands[position], op.block)
        return super().operation(op, operands)

    def branch(self, old: If) -> list[Value]:
        old.condition = self.fetch(If(old.op).condition, old.op.block)
        return super().branch(old)

    def loop(self, old: Loop) -> list[Value]:
        given, within = Loop(old.op), old.op.block
        old.count = None if given.count is None else self.fetch(given.count, within)
        old.condition = self.fetch(given.condition, within)
        return super().loop(old)

    def trip(self, old: Body, new: Body) -> None:
        super().trip(old, new)
        new.close(self.fetch(old.goes_on, old.block), new.updated)


@dumped
def with_waits(program: Program, device_inputs: Sequence[bool]) -> Program:
    return _Fetch(Builder(Program(program.name)), device_values(program, device_inputs)).program(program)
