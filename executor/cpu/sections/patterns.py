"""What a section computes, apart from which values it is given and from the constants that may be given too."""

import math
from collections.abc import Callable, Container, Hashable, Mapping, Sequence

from to_static.executor.cpu.llvm.code import is_native
from to_static.executor.cpu.llvm.memory import is_small
from to_static.executor.cpu.lowerings import ends
from to_static.ir import Block, Constant, Loop, Operation, Value
from to_static.ir.builder import LARGEST_FOLDED_SIZE
from to_static.ir.primitives import effects, indexing, shapes
from to_static.ir.primitives import elementwise as each

# An operation, and the position of one of its operands.
Use = tuple[Operation, int]
_NO_FASTER_WITH_A_CONSTANT = {each.add, each.sub, each.mul, each.scale, each.maximum, each.minimum, each.where}
_NO_FASTER_WITH_A_CONSTANT |= {each.lt, each.le, each.eq, each.ne, each.add_overflows, each.sub_overflows}


def _may_vary(op: Operation, position: int, constant: Constant, is_nested: bool) -> bool:
    """Whether the code is about as fast if it is given this constant at run time."""
    primitive, is_float = op.primitive, constant.dtype.kind == "f"
    # In a loop, LLVM makes use of the distances between indices.
    if constant.ndim or not is_native(constant.dtype) or (is_nested and not is_float):
        return False
    if primitive is each.div:
        return not position or abs(math.frexp(constant.data)[0]) != 0.5
    if primitive is shapes.broadcast:
        return not position
    if primitive in (indexing.read, indexing.update, effects.store):
        first = len(op.operands) - len(indexing.key_operands(op))
        entries = indexing.split_spec(op.attributes["spec"], range(first, len(op.operands)))
        is_start = position in (entry[0] if isinstance(entry, tuple) else entry for entry in entries)
        # A small array stays in registers only if it is written at known places.
        return position < first or (is_start and not (primitive is indexing.update and is_small(op.operands[0].type)))
    return primitive in _NO_FASTER_WITH_A_CONSTANT or primitive in (effects.check, ends.argument, ends.deliver)


class Pattern:
    """Sections with equal keys differ only in their `inputs`, their `constants`, and which host calls they make."""

    def __init__(
        self, operations: Sequence[Operation], on_host: Container[Operation], label: Callable[[Operation], Hashable]
    ) -> None:
        self.operations, self._on_host, self._label = operations, on_host, label
        self.inputs: list[Value] = []
        self.constants: list[Use] = []
        self.numbers: dict[Value, int] = {}
        self.key: list[Hashable] = []
        self._add(operations, is_nested=False)

    def _name(self, value: Value) -> Hashable:
        if isinstance(value, Constant):
            return value if value.data.size > LARGEST_FOLDED_SIZE else (value.type, value.data.tobytes())
        if value not in self.numbers:
            self.inputs.append(value)
            self._define([value])
        return self.numbers[value]

    def _define(self, values: Sequence[Value]) -> None:
        for value in values:
            self.numbers[value] = len(self.numbers)
            self.key.append(value.type)

    def _add(self, operations: Sequence[Operation], is_nested: bool) -> None:
        for op in operations:
            operands: list[Hashable] = []
            for position, value in enumerate(op.operands):
                if isinstance(value, Constant) and _may_vary(op, position, value, is_nested):
                    self.constants.append((op, position))
                    operands.append(value.type)
                else:
                    operands.append(self._name(value))
            attributes = None if op in self._on_host else tuple(op.attributes.items())
            most_trips = Loop(op).limit.bounds if op.primitive.is_loop else None
            self.key.append((op.primitive, attributes, most_trips, self._label(op), len(op.results), *operands))
            for region in op.regions:
                self._define(region.arguments)
                self._add(region.ops, is_nested or op.primitive.is_loop)
                self.key.append(tuple(map(self._name, region.yields)))
            self._define(op.results)

    def as_block(self, given: Sequence[Use], outputs: Sequence[Value]) -> Block:
        """A copy of the operations. Its arguments are the inputs, and then the `given` constants."""
        block = Block()
        mapping = {value: block.add_argument(value.type) for value in self.inputs}
        _copy(self.operations, block, mapping, {(op, k): block.add_argument(op.operands[k].type) for op, k in given})
        block.yields = [mapping[value] for value in outputs]
        return block


def _copy(
    operations: Sequence[Operation], block: Block, mapping: dict[Value, Value], replaced: Mapping[Use, Value]
) -> None:
    """Unlike a replay this folds nothing, so that the copy fits every section with the same key."""
    for op in operations:
        regions = [Block() for _ in op.regions]
        for old, new in zip(op.regions, regions):
            mapping.update({value: new.add_argument(value.type) for value in old.arguments})
            _copy(old.ops, new, mapping, replaced)
            new.yields = [mapping.get(value, value) for value in old.yields]
        operands = [replaced.get((op, k), mapping.get(value, value)) for k, value in enumerate(op.operands)]
        block.ops.append(copy := Operation(op.primitive, operands, op.attributes, block, op.location, regions))
        mapping.update({value: copy.add_result(value.type) for value in op.results})
        if op.primitive.is_loop:
            # No other bounds are part of the key.
            Loop(copy).limit.bounds = Loop(op).limit.bounds
