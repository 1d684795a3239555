"""Runs a whole loop over time for a few rows of its batch on each thread, as a recurrent network allows.

Its trips are too short to share one by one. The number of tiles depends only on shapes, so results repeat exactly.
"""

from to_static.executor.cpu.lowerings import references
from to_static.executor.cpu.lowerings.compiler import is_lowered
from to_static.executor.cpu.lowerings.matmul import LEAST_SHARED
from to_static.executor.cpu.nests import threads
from to_static.executor.cpu.passes.deferral import deferred
from to_static.executor.cpu.passes.tiling import LARGEST_REPACKED
from to_static.ir import ArrayType, Builder, Constant, Kind, ListType, Loop, Operation, Program, Value, bind, ops
from to_static.ir.analysis.batches import Batch, batch_of, holder_of
from to_static.ir.analysis.trips import makes_every_trip
from to_static.ir.passes import Replay, remove_dead_code
from to_static.ir.primitives import effects, indexing, linalg, lists, shapes
from to_static.ir.primitives.elementwise import bounds_of
from to_static.ir.primitives.indexing import Entry
from to_static.ir.structured import Carried
from to_static.ir.text.dump import dumped

# With fewer rows, a product is slow. One trip of a larger batch is already worth sharing.
_LEAST_TILE_ROWS, _LARGEST_BATCH = 8, 512
# Each tile repeats what has no batch axis.
_MOST_REPEATED_ELEMENTS = 256


def _tile_count(rows: int) -> int:
    """More than two are each twice as tall, since a machine with few cores gains nothing by them."""
    counts = (n for n in (16, 8, 4, 2) if rows % n == 0 and rows // n >= _LEAST_TILE_ROWS * min(n // 2, 2))
    return next(counts, 1) if rows <= _LARGEST_BATCH else 1


def _is_plain(op: Operation) -> bool:
    is_static = all(value.type.size for value in op.operands + op.results)
    return not op.regions and not op.primitive.is_ordered and len(op.results) == 1 and is_static and is_lowered(op)


def _is_tape(loop: Loop, variable: Carried) -> bool:
    """Whether each trip only appends to the list, which starts empty."""
    users, maker = loop.body.block.users(), variable.initial.producer
    is_appended = variable.updated.made_by(lists.list_set)[:2] == [variable.argument, loop.body.index]
    is_private = is_appended and len(users[variable.argument]) == len(users[variable.updated]) == 1
    return is_private and maker is not None and maker.primitive is lists.list_new


def _repeats_much(op: Operation, batch: Batch) -> bool:
    result = op.results[0]
    is_shared = result in batch.axes or result in batch.sums or op.primitive.kind is Kind.VIEW
    return not is_shared and (result.type.size or 0) > _MOST_REPEATED_ELEMENTS


def _is_in_task(op: Operation | None) -> bool:
    return op is not None and (not {"in_tiles", "independent"}.isdisjoint(op.attributes) or _is_in_task(op.block.owner))


def _products(loop: Loop) -> list[Operation]:
    return [op for op in loop.body.block.ops if op.primitive is linalg.matmul]


def _multiplications(loop: Loop) -> int:
    sizes = ((op.operands[0].type.size or 0) * op.results[0].type.least_shape[-1] for op in _products(loop))
    return bounds_of(loop.limit)[0] * sum(sizes)


def _batch_to_share(op: Operation) -> Batch | None:
    if not makes_every_trip(op) or _is_in_task(op):
        return None
    body = (loop := Loop(op)).body
    if not isinstance(loop.limit, Constant) or _multiplications(loop) < LEAST_SHARED:
        return None
    if not all(map(_is_plain, body.block.ops)):
        return None
    if not all(x.argument.type.size for x in loop.carried):
        return None
    if not all(_is_tape(loop, x) for x in loop.carried if isinstance(x.argument.type, ListType)):
        return None
    # Every tile reads all of each weight on every trip.
    weighted = [each for each in _products(loop) if each.operands[1].block is not body.block]
    if not weighted or any((x.operands[1].type.size or 0) > LARGEST_REPACKED for x in weighted):
        return None
    rows = weighted[0].results[0]
    if _tile_count(rows.type.least_shape[0]) == 1 or (batch := batch_of(loop, rows)) is None:
        return None
    # A forward loop adds in Python's order.
    if batch.sums and (op.location is None or not op.location.is_backward):
        return None
    return None if any(_repeats_much(each, batch) for each in body.block.ops) else batch


def _versions(loop: Loop, variable: Carried) -> list[Value]:
    """Those of an array that the body only reads and writes parts of, if it never reads one that it has replaced."""
    versions = [variable.argument]
    for op in loop.body.block.ops:
        if any(x in versions for x in op.operands):
            if op.primitive not in (indexing.read, indexing.update) or op.operands[0] is not versions[-1]:
                return []
            if any(x in versions for x in op.operands[1:]):
                return []
            versions += op.results if op.primitive is indexing.update else []
    return versions if [x for x in loop.body.updated if x in versions] == versions[-1:] == [variable.updated] else []


class _Tile(Replay):
    """One run of the loop, for `height` rows from `top`. Tapes, and arrays written in parts, lie whole in `cells`."""

    def __init__(self, outer: "_Sharer", batch: Batch, cells: dict[Value, Value], number: Value, height: int) -> None:
        super().__init__(outer.builder)
        self.outer, self.batch, self.cells, self.number = outer, batch, cells, number
        self.top, self.height = number * height, height

    def own_rows(self, axis: int | None) -> list[Entry[ops.Index]]:
        """The key of this tile's part. What has no batch axis is kept once for each tile."""
        return [self.number] if axis is None else [*[None] * axis, (self.top, self.height, 1)]

    def cut(self, whole: Value, axis: int | None) -> Value:
        return whole if axis is None else ops.read(whole, self.own_rows(axis))

    def run(self, loop: Loop, finals: dict[Value, Value]) -> None:
        carried = [x for x in loop.carried if x.argument not in self.cells]
        initial = [self.cut(self.outer[x.initial], self.batch.axes.get(x.argument)) for x in carried]
        for k, variable in enumerate(carried):
            if variable.argument in self.batch.sums:
                initial[k] = ops.where(self.number > 0, ops.zeros_like(initial[k]), initial[k])

        def trip(index: Value, *values: Value) -> list[Value]:
            self.mapping = {loop.body.index: index} | {x.argument: value for x, value in zip(carried, values)}
            for op in loop.body.block.ops:
                self.step(op)
            self.builder.location = loop.op.location
            return [self.mapping.get(x.updated, self.outer[x.updated]) for x in carried]

        for variable, final in zip(carried, ops.repeat(loop.limit, initial, trip)):
            ops.store(finals[variable.argument], self.own_rows(self.batch.axes.get(variable.argument)), final)

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        for k, value in enumerate(op.operands):
            if value.block is not op.block:
                operands[k] = self.cut(self.outer[value], self.batch.axes.get(holder_of(op, k)))
        axis = self.batch.axes.get(op.results[0])
        if op.operands and op.operands[0] in self.cells:
            return [self.in_cell(op, operands)]
        if op.primitive is lists.list_get:
            return [self.cut(self.outer.operation(op, operands)[0], axis)]
        if op.primitive in (shapes.reshape, shapes.broadcast) and axis is not None:
            operands[1 + axis] = ops.as_value(self.height)
        return super().operation(op, operands)

    def in_cell(self, op: Operation, operands: list[Value]) -> Value:
        cell, axis = self.cells[op.operands[0]], self.batch.axes.get(op.operands[0])
        if op.primitive is lists.list_set:
            ops.store(cell, [operands[1], *self.own_rows(axis)], operands[2])
            return cell
        own = operands[-len(indexing.key_operands(op)) :]
        key: list[Entry[ops.Index]] = [*indexing.split_spec(op.attributes["spec"], own)]
        key[axis or 0] = self.own_rows(axis)[-1]
        if op.primitive is indexing.read:
            return ops.read(bind(effects.load, cell), key)
        is_sum = op.attributes["mode"] == "add"
        ops.store(cell, key, ops.read(bind(effects.load, cell), key) + operands[1] if is_sum else operands[1])
        return cell


class _Sharer(Replay):
    def __init__(self, name: str, batches: dict[Operation, Batch]) -> None:
        super().__init__(Builder(Program(name), skips_checks=True))
        self.batches = batches
        # The elements of the lists that shared loops made, as one array.
        self.stacked: dict[Value, Value] = {}

    def operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        if op.primitive is lists.list_get and (stacked := self.stacked.get(operands[0])) is not None:
            if bounds_of(operands[1])[1] < stacked.type.least_shape[0]:
                return [ops.read(stacked, [operands[1]])]
        return super().operation(op, operands)

    def loop(self, old: Loop) -> list[Value]:
        if (batch := self.batches.get(old.op)) is None:
            return super().loop(old)
        loop, count = Loop(old.op), _tile_count(batch.size)
        trips, cells, finals = bounds_of(loop.limit)[0], dict[Value, Value](), dict[Value, Value]()
        for variable in loop.carried:
            argument, is_cut = variable.argument, variable.argument in batch.axes
            shape = argument.type.shape if is_cut else (count, *argument.type.shape)
            if isinstance(argument.type, ListType):
                finals[argument] = bind(references.blank, type=ArrayType(argument.dtype, (trips, *shape)))
                cells[argument] = finals[argument]
            elif is_cut and (versions := _versions(loop, variable)):
                finals[argument] = bind(references.cell, self[variable.initial])
                cells |= dict.fromkeys(versions, finals[argument])
            else:
                finals[argument] = bind(references.blank, type=ArrayType(argument.dtype, shape))

        def tile(number: Value, *_: Value) -> None:
            _Tile(self, batch, cells, number, batch.size // count).run(loop, finals)

        work = Constant(_multiplications(loop))
        threads.in_tiles(threads.Tiles(ops.as_value(count), ops.as_value(1), work, may_fail=False), tile)
        return [old.limit, *(self.joined(x, bind(references.contents, cell), batch) for x, cell in finals.items())]

    def joined(self, argument: Value, parts: Value, batch: Batch) -> Value:
        if isinstance(argument.type, ListType):
            stacked = parts if argument in batch.axes else ops.read(parts, [None, 0])
            empty, count = ops.list_new(argument.type), ops.dim(stacked, 0)
            (items,) = ops.repeat(count, [empty], lambda i, items: [ops.list_set(items, i, ops.read(stacked, [i]))])
            self.stacked[items] = stacked
            return items
        if argument in batch.sums:
            return ops.reduce("add", parts, [0])
        return parts if argument in batch.axes else ops.read(parts, [0])


@dumped
def in_batch_tiles(program: Program) -> Program:
    batches = {op: batch for op in program.block.walk() if (batch := _batch_to_share(op)) is not None}
    if not batches:
        return program
    # A tile's products for a weight's gradient are thinner than the whole batch's were.
    return deferred(remove_dead_code(_Sharer(program.name, batches).program(program)))
