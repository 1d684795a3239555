"""Gives backward blocks the forward values that they read.

A value saved inside a loop goes into a list, which is threaded through the enclosing regions with a cursor.
The backward pass walks that cursor down again.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from to_static.autograd.reverse.backward import Backward, Mirror
from to_static.autograd.reverse.lasting import LastingReads
from to_static.autograd.reverse.recompute import cheapest_cut, is_recomputable
from to_static.ir import Block, Body, Builder, ListType, Location, Loop, Operation, Program, Value, building, ops
from to_static.ir.passes.replay import Replay, substitute
from to_static.ir.primitives import control, effects, indexing
from to_static.ir.scopes import assigned


class Budget:
    bytes = 64 << 20


def set_checkpoint_budget(bytes: int) -> None:
    """How much a loop may save for its gradient before it is checkpointed, in programs built from now on."""
    if not isinstance(bytes, int) or bytes <= 0:
        raise ValueError(f"the budget must be a positive number of bytes, not {bytes!r}")
    Budget.bytes = bytes


class OverBudget(BaseException):
    """The loop at `location` had saved too much after `trips` trips. See `checkpoints`."""

    def __init__(self, location: Location | None, trips: str) -> None:
        self.location = location
        self.trips = int(trips)


def can_start_over(program: Program) -> bool:
    """Whether a run that is abandoned midway has changed nothing."""
    return not any(map(effects.acts, program.block.walk()))


def _can_be_chunked(loop: Loop) -> bool:
    has_lists = any(isinstance(value.type, ListType) for value in loop.op.inputs())
    has_gradients = any(op.primitive is control.grad for op in loop.body.block.walk())
    return not (has_lists or has_gradients or "in_chunks" in loop.op.attributes)


def insert(block: Block, position: int, build: Callable[[], Sequence[Value]]) -> list[Value]:
    """Build operations in the middle of a finished block."""
    builder = Builder(Program(), keep_distinct=True)
    builder.checks_scope = False
    builder.location = block.owner.location if block.owner else None
    with building(builder):
        results = list(build())
    block.adopt(builder.block.ops, position)
    return results


def _path_to(block: Block, tops: set[Block]) -> list[Block]:
    """The regions from just under a top block down to `block`."""
    path = []
    while block not in tops:
        path.append(block)
        assert block.owner is not None
        block = block.owner.block
    return path[::-1]


def _owner(block: Block) -> Operation:
    assert block.owner is not None
    return block.owner


def _index_of(block: Block) -> list[Value]:
    """The number of the trip, if the block is a loop's body."""
    return [Body(block).index] if block.owner is not None and block.owner.primitive.is_loop else []


def _thread(path: list[Block], state: list[Value], change: Callable[[list[Value]], list[Value]]) -> list[Value]:
    """Carry `state` into the last block of `path`, let that block change it, and carry it out again."""
    if not path:
        return change(state)
    block, op = path[0], _owner(path[0])
    inner = list(map(Loop(op).carry, state)) if op.primitive.is_loop else state
    changed = _thread(path[1:], inner, change)
    for region in op.regions:
        region.yields += changed if region is block else state
    return [op.add_result(value.type) for value in state]


@dataclass
class _Saved:
    """What one forward block keeps, as results of the outermost operation around it."""

    holders: dict[Value, Value] = field(default_factory=dict)
    in_lists: bool = False
    cursor: Value | None = None


class Residuals:
    """`tops` is the blocks whose values the backward pass can simply read.

    Several backward passes can share one forward pass, if the first of them needs the most.
    """

    def __init__(self, tops: set[Block], watches_budget: bool = False) -> None:
        self.tops, self.watches_budget = tops, watches_budget
        self.sizes: dict[tuple[Value, int], Value] = {}
        # Decided before the loop gains lists of its own.
        self._chunkable: dict[Operation, bool] = {}
        # For a read in a loop, the array before or after the loop, if that has the same there.
        self._sources: dict[Operation, Value | None] = {}
        self._loops: dict[Operation, LastingReads] = {}
        self._saved: dict[Block, _Saved] = {}

    def supply(self, backward: Backward) -> None:
        self.tops = self.tops | backward.repeating
        for mirror in backward.mirrors:
            index = _index_of(mirror.forward)
            needed = [value for value in mirror.backward.captures() if value.block is mirror.forward]
            if mirror.forward not in self._saved:
                cut = cheapest_cut([value for value in needed if value not in index], self._parents, lambda _: False)
                self._saved[mirror.forward] = self._save(mirror.forward, cut)
            if needed:
                self._restore(mirror, needed, {backward.block, *backward.repeating})

    def _parents(self, value: Value) -> list[Value] | None:
        op, block = value.producer, value.block
        if op is None or not is_recomputable(op):
            return None
        assert block is not None
        if self._lasts(op):
            return [x for x in op.operands[1:] if x.block is block and x not in _index_of(block)]
        # An array of an enclosing trip would have to be saved whole.
        homes = (x.block for x in op.operands if x.ndim and x.block is not None)
        if any(home is not block and home not in self.tops for home in homes):
            return None
        return [x for x in op.operands if x.block is block and x not in _index_of(block)]

    def _lasts(self, op: Operation) -> bool:
        if op.primitive is not indexing.read or op.operands[0].block in (None, *self.tops):
            return False
        if op not in self._sources and (root := _owner(_path_to(op.block, self.tops)[0])).primitive.is_loop:
            if root not in self._loops:
                self._loops[root] = LastingReads(Loop(root))
            self._sources[op] = self._loops[root].source_of(op)
        return self._sources.get(op) is not None

    def _save(self, block: Block, values: list[Value]) -> _Saved:
        if not values:
            return _Saved()
        path = _path_to(block, self.tops)
        root = _owner(path[0])

        def before_root(build: Callable[[], Sequence[Value]]) -> list[Value]:
            return insert(root.block, root.block.ops.index(root), build)

        if (loop := next((Loop(op) for op in map(_owner, path) if op.primitive.is_loop), None)) is None:
            unset = before_root(lambda: [ops.placeholder(value.type) for value in values])
            return _Saved(dict(zip(values, _thread(path, unset, lambda _: values))))
        can_be_chunked = self.watches_budget and self._chunkable.setdefault(loop.op, _can_be_chunked(loop))
        # A loop at the top is indexed by its own trip, and needs no cursor.
        counter = [ops.as_value(0)] * (len(path) > 1)
        state = before_root(lambda: [*(ops.list_new(value.type) for value in values), *counter])

        def push(state: list[Value]) -> list[Value]:
            position, changed = state[-1] if len(path) > 1 else loop.body.index, []
            for items, value in zip(state, values):
                # Right after the definition, so that the value can be overwritten in place later.
                after = block.ops.index(value.producer) + 1 if value.producer else 0
                changed += insert(block, after, lambda items=items, value=value: [ops.list_set(items, position, value)])  # type: ignore[misc]
            if can_be_chunked:
                insert(block, len(block.ops), lambda: _watch(loop, position, values))
            return changed + insert(block, len(block.ops), lambda: [position + 1] * (len(path) > 1))

        final = _thread(path, state, push)
        return _Saved(dict(zip(values, final)), True, final[-1] if len(path) > 1 else None)

    def _restore(self, mirror: Mirror, needed: list[Value], tops: set[Block]) -> None:
        saved, block = self._saved[mirror.forward], mirror.backward
        mapping: dict[Value, Value] = {}
        uses = list(block.ops)

        def load(cursor: list[Value]) -> list[Value]:
            cursor = [value - 1 for value in cursor]
            if mirror.trips is not None:
                mapping[Body(mirror.forward).index] = mirror.trips - 1 - Body(block).index
            for value, holder in saved.holders.items():
                if saved.in_lists:
                    holder = ops.list_get(holder, cursor[0] if cursor else mapping[Body(mirror.forward).index])
                mapping[value] = holder
            recompute(needed, mapping, mirror.forward, self._sources)
            return cursor

        if saved.cursor is None:
            insert(block, 0, lambda: load([]))
        else:
            _thread(_path_to(block, tops), [saved.cursor], lambda cursor: insert(block, 0, lambda: load(cursor)))
        substitute(uses, block.yields, mapping)


def _watch(loop: Loop, position: Value, values: list[Value]) -> list[Value]:
    each = sum(ops.size(value) * value.dtype.itemsize for value in values)
    allowed = Budget.bytes // ops.larger(each, 1)
    ops.check(position <= allowed, functools.partial(OverBudget, loop.op.location), "{}", loop.body.index)
    return []


def recompute(
    needed: Sequence[Value], mapping: dict[Value, Value], forward: Block, sources: Mapping[Operation, Value | None] = {}
) -> None:
    """Build the needed values of a forward block from those already in `mapping`, and add them to it.

    `sources` gives some reads another array to read.
    """
    wanted, pending = dict[Operation, list[Value]](), list(needed)
    while pending:
        value = pending.pop()
        if value.block is forward and value not in mapping and (op := value.producer) not in wanted:
            assert op is not None and not op.regions
            wanted[op] = op.operands if (source := sources.get(op)) is None else [source, *op.operands[1:]]
            pending += wanted[op]
    replay = Replay(ops.active_builder())
    replay.mapping = mapping
    for op in forward.ops:
        if op in wanted:
            with assigned(op, "operands", wanted[op]):
                replay.step(op)
