"""Turns a block's operations into kernel launches, graphs of launches, calls of CuPy and work for the host."""

import collections
from collections.abc import Iterable, Sequence

from to_static.executor.cuda import scalars
from to_static.executor.cuda.elements import Context
from to_static.executor.cuda.graphs import with_graphs
from to_static.executor.cuda.kernels import Kernel
from to_static.executor.cuda.launches import Launch, as_operation
from to_static.executor.cuda.placement import device_values
from to_static.executor.fusion import fused_values
from to_static.ir import INT64, ArrayType, Block, Constant, Kind, ListType, Operation, Program, Value
from to_static.ir.primitives import effects, elementwise, indexing, linalg, lists, reductions, shapes
from to_static.ir.text import dump

# A kernel that reads more arrays than this takes no further operations.
MOST_INPUTS = 128
_SEARCHED_STEPS = 16


def is_generated(op: Operation) -> bool:
    if op.primitive.elementwise:
        return scalars.has_expression(op)
    if op.primitive is reductions.reduce or op.primitive.kind is Kind.WRITE:
        return op.operands[0].dtype.kind != "c" or op.attributes["mode"] == "set"
    others = shapes.iota, indexing.gather, shapes.concat, effects.check
    return op.primitive.kind is Kind.VIEW or op.primitive in others


def _last_two_swapped(value: Value) -> bool:
    op, axes = value.producer, (*range(value.ndim - 2), value.ndim - 1, value.ndim - 2)
    return op is not None and op.primitive is shapes.transpose and op.attributes["axes"] == axes


class _Scheduler:
    """Work for the device is `steps`. The host does its own as early as it can, so that it splits no kernel."""

    def __init__(self, block: Block, context: Context, fuses: bool) -> None:
        self.block, self.context, self.fuses = block, context, fuses
        self.steps: list[Kernel | Operation] = []
        self.before: dict[int, list[Operation]] = collections.defaultdict(list)
        # The first step that may use each value. A kernel's own results may also be used by that kernel.
        self.ready: dict[Value, int] = {}
        # Nothing moves before `floor`, and no check before `last_check`.
        self.floor = self.last_check = 0
        self.deferred: list[Operation] = []
        self.inputs: dict[Kernel, set[Value]] = {}
        self.targets: dict[Kernel, Value] = {}
        lazy = fused_values(block) if fuses else set()
        # A part of an array that is later overwritten is read at once, so that the write can be in place.
        written = {self._unreshaped(op.operands[0]) for op in block.ops if op.primitive.kind is Kind.WRITE}
        reads = (op for op in block.ops if op.primitive in (indexing.read, indexing.gather))
        lazy -= {op.results[0] for op in reads if self._unreshaped(op.operands[0]) in written}
        self.lazy = {value for value in lazy if is_generated(value.producer)}  # type: ignore[arg-type]

    def _unreshaped(self, value: Value) -> Value:
        op = value.producer
        return op.operands[0] if op is not None and op.primitive is shapes.reshape and op.block is self.block else value

    def _is_for_host(self, op: Operation) -> bool:
        if op.primitive in (shapes.dim, lists.list_new, lists.list_get, lists.list_length):
            return True
        is_plain = not op.regions and op.primitive.kind not in (Kind.CALL, Kind.LIST)
        return is_plain and not any(x.ndim or x in self.context.on_device for x in op.operands + op.results)

    def schedule(self) -> None:
        for op in self.block.ops:
            if op.results and op.results[0] in self.lazy:
                continue
            if any(value in pending.results for pending in self.deferred for value in op.inputs()) or op.regions:
                self._undefer()
            if self._is_for_host(op):
                self._add_for_host(op)
            elif op.primitive is lists.list_set:
                # Saving a value in the middle of a loop's body would split its graph.
                self._write_out(op.operands)
                self.deferred.append(op)
            elif is_generated(op):
                self._add_generated(op)
            else:
                self._add_step(op)
        self._write_out(self.block.yields)
        self._undefer()

    def _undefer(self) -> None:
        deferred, self.deferred = self.deferred, []
        for op in deferred:
            self._add_step(op)

    def _earliest(self, values: Iterable[Value]) -> int:
        return max([self.floor, *(self.ready.get(value, 0) for value in values)])

    def _add_for_host(self, op: Operation) -> None:
        position = self._earliest(op.operands)
        if op.primitive.is_ordered:
            self.floor = self.last_check = position = max(position, self.last_check + self._has_check(self.last_check))
        self.before[position].append(op)
        self.ready.update(dict.fromkeys(op.results, position))

    def _has_check(self, position: int) -> bool:
        step = self.steps[position] if position < len(self.steps) else None
        return isinstance(step, Kernel) and any(not member.op.results for member in step.members)

    def _add_step(self, op: Operation) -> None:
        if op.primitive is linalg.matmul:
            # cuBLAS reads a transposed matrix as it is.
            swapped = tuple(value in self.lazy and _last_two_swapped(value) for value in op.operands)
            op.operands = [x.producer.operands[0] if swap else x for x, swap in zip(op.operands, swapped)]  # type: ignore[union-attr]
            op.attributes = {"swapped": swapped}
        self._write_out(op.inputs())
        self.steps.append(op)
        self.ready.update(dict.fromkeys(op.results, len(self.steps)))
        if op.regions or op.primitive.is_ordered:
            self.floor = self.last_check = len(self.steps)

    def _write_out(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.lazy:
                self.lazy.remove(value)
                self._add_generated(value.producer)  # type: ignore[arg-type]

    def _sources(self, values: Sequence[Value]) -> tuple[set[Value], list[Value]]:
        """The fused values that these are computed through, and all else that they read, sizes included."""
        fused, inputs, pending = set[Value](), dict[Value, None](), list(values)
        while pending:
            if (value := pending.pop()) not in fused and value not in inputs:
                pending += [self.context.size_value(size) for size in value.sizes if not isinstance(size, int)]
                if value in self.lazy:
                    fused.add(value)
                    pending += value.producer.operands  # type: ignore[union-attr]
                else:
                    inputs[value] = None
        return fused, list(inputs)

    def _add_generated(self, op: Operation) -> None:
        target = None
        if op.primitive is shapes.reshape and op.operands[0] not in self.lazy and op.operands[0].ndim:
            return self._add_step(op)
        if op.primitive.kind is Kind.WRITE:
            target = self._unreshaped(op.operands[0]) if op.operands[0] in self.lazy else op.operands[0]
            target = target if target.ndim else op.operands[0]
            if target in self.lazy or isinstance(target, Constant):
                # Zeros are shared by many writes, and each must have its own.
                own = Operation(elementwise.identity, [target], {}, self.block, op.location)
                own.add_result(target.type).sizes = target.sizes
                self._add_generated(own)
                target = own.results[0]
        fused, inputs = self._sources(op.operands[op.primitive.kind is Kind.WRITE :])
        makers = (self.ready[x] - 1 for x in inputs if self.ready.get(x) and self._is_made_by(x, self.ready[x] - 1))
        others = [x for x in inputs if not self.ready.get(x) or not self._is_made_by(x, self.ready[x] - 1)]
        first = max([self._earliest(others), *makers, self.last_check if op.primitive is effects.check else 0])
        later = range(max(first + 1, len(self.steps) - _SEARCHED_STEPS), len(self.steps))
        for position in [first, *later] if self.fuses and first < len(self.steps) else ():
            kernel = self.steps[position]
            if (
                isinstance(kernel, Kernel)
                and len(self.inputs[kernel]) < MOST_INPUTS
                and kernel.fused.isdisjoint([*inputs, *op.results])
                and kernel.add(op, fused, inputs)
            ):
                break
        else:
            position, kernel = len(self.steps), Kernel(self.context, op, fused)
            self.steps.append(kernel)
            self.inputs[kernel] = set()
            if target is not None:
                self.targets[kernel] = target
        self.inputs[kernel].update(value for value in inputs if value not in kernel.made)
        self.ready.update(dict.fromkeys(op.results, position + 1))
        self.last_check = position if op.primitive is effects.check else self.last_check

    def _is_made_by(self, value: Value, position: int) -> bool:
        return isinstance(step := self.steps[position], Kernel) and value in step.made

    def finish(self) -> list[Operation]:
        needed = {*self.block.yields, *self.targets.values(), *(x for inputs in self.inputs.values() for x in inputs)}
        needed.update(x for step in self.steps if isinstance(step, Operation) for x in step.inputs())
        needed.update(x for ops in self.before.values() for op in ops for x in op.operands)
        operations: list[Operation] = []
        for position, step in enumerate(self.steps):
            operations += self.before[position]
            if isinstance(step, Kernel):
                step = as_operation(Launch(step, needed, self.targets.get(step)), step.members[0].op)
            operations.append(step)
        return operations + self.before[len(self.steps)]


def _add_dimensions(block: Block, context: Context) -> None:
    """Read each unknown size as soon as its array exists, so that needing the size does not keep the array."""

    def sizes_of(values: Sequence[Value]) -> list[Operation]:
        found = []
        for value in values:
            for axis, size in enumerate(value.sizes if not isinstance(value.type, ListType) else ()):
                if size == (value, axis):
                    found.append(op := Operation(shapes.dim, [value], {"axis": axis}, block))
                    context.dimensions[value, axis] = op.add_result(ArrayType(INT64))
        return found

    block.ops = sizes_of(block.arguments) + [each for op in block.ops for each in (op, *sizes_of(op.results))]


def schedule(program: Program, device_inputs: Sequence[bool], fuses: bool) -> Context:
    """Works in place. Without `fuses`, each operation is a launch of its own."""
    context = Context(device_values(program, device_inputs), {})
    blocks = [program.block, *(region for op in program.block.walk() for region in op.regions)]
    for block in blocks:
        _add_dimensions(block, context)
    # Inner blocks first, so that what a region captures is known when its own block is scheduled.
    for block in reversed(blocks):
        (scheduler := _Scheduler(block, context, fuses)).schedule()
        block.ops = scheduler.finish()
        block.ops = with_graphs(block) if fuses else block.ops
    dump.show("ir", f"{program.name} after schedule", program)
    return context
