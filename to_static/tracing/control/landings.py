"""Where control arrives after it leaves a `try` or `with` statement from any depth, as an exception does."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import NoReturn

from to_static.ir import INT64, ArrayType, Block, Constant, ConversionError, ListType, Value, ops
from to_static.ir.passes.escapes import thread_exits
from to_static.ir.primitives import effects
from to_static.tracing import forms
from to_static.tracing.control.branches import Path, at_end_of, branch, run_guarded
from to_static.tracing.control.joins import State, describe_slots
from to_static.tracing.faults import ends_trace
from to_static.tracing.journal import Slot
from to_static.tracing.markers import ABSENT, VARIES, Thunk, Unreachable
from to_static.tracing.packing import Fact, alias_facts, link_aliases
from to_static.tracing.protocol import family_of
from to_static.tracing.trace import current_trace

# Takes a destination and what was carried there.
Arrive = Callable[[int, object], object]
# Each exit nests the rest of the statement one level deeper.
MAX_EXITS = 500
# A larger array is passed with unknown sizes, so that the paths which do not pass it need only an empty one.
_LARGEST_STATIC_PAYLOAD = 32


def _stray(_: str) -> ConversionError:
    return ConversionError("an exception arose where its handler cannot be reached", "Test with `if` first.")


class Landing:
    """`run` traces a body that ends only by `leave`. Paths that leave for one destination are joined there."""

    def __init__(self) -> None:
        self.trace = current_trace()
        self.cargo = Slot(SimpleNamespace(_cargo=ABSENT), "_cargo")
        self.exits: dict[Block, tuple[int, Path]] = {}
        self.only_way_out: tuple[int, object] | None = None

    def run(self, body: Thunk, arrive: Arrive) -> object:
        """Gives what `arrive(destination, cargo)` gives."""
        trace = self.trace
        with trace.attempt() as self.attempt:
            self.block, self.mark, self.region = trace.block, self.attempt.mark, self.attempt.region
            try:
                self._trace(body)
            finally:
                trace.journal.release([path.changes for _, path in self.exits.values()])
            if exits := self._live_exits():
                return self._join(exits, arrive)
        if self.only_way_out is None:
            raise Unreachable
        return arrive(*self.only_way_out)

    def _trace(self, body: Thunk) -> None:
        try:
            body()
        except Unreachable:
            pass
        except Exception as error:
            if ends_trace(error) or not self._live_exits():
                raise
            run_guarded(lambda error=error: self.trace.raise_at_run_time(error))  # type: ignore[misc]

    def _live_exits(self) -> list[Block]:
        """Those in code that was traced again, as a loop's body is, are gone."""
        if not self.exits:
            return []
        (body := Block()).ops = self.block.ops[self.mark[0] :]
        return [region for op in body.walk() for region in op.regions if region in self.exits]

    def leave(self, destination: int, cargo: object = None) -> NoReturn:
        trace, journal = self.trace, self.trace.journal
        inner = journal.regions[journal.regions.index(self.region) + 1 :]
        if trace.block is self.block and not any(region.staged for region in inner) and not self._live_exits():
            self.only_way_out = destination, cargo
            raise Unreachable
        self.region.staged = trace.catches_at_run_time = True
        with trace.inside(Block()) as exit:
            # It stays only in a copy of this code that runs elsewhere, such as a custom backward pass.
            trace.append(effects.check, [Constant(False)], {"error": _stray, "message": ""})
        ops.add_if(Constant(True), exit, Block())
        trace.dead_ends.add(exit)
        (changes := journal.snapshot(self.region))[self.cargo] = cargo, self.region.start - 1
        self.exits[exit] = destination, Path(exit, changes, True)
        raise Unreachable

    def _join(self, exits: list[Block], arrive: Arrive) -> object:
        trace, body = self.trace, Block()
        operations = self.block.ops[self.mark[0] :]
        self.attempt.undo()
        body.adopt(operations)
        if len(exits) > MAX_EXITS:
            raise ConversionError(f"more than {MAX_EXITS} operations in one `try` can raise what it catches")
        groups: dict[int, list[Path]] = {}
        for exit in exits:
            exit.ops.clear()
            groups.setdefault(self.exits[exit][0], []).append(self.exits[exit][1])
        start, changes = self.region.start, [self.exits[exit][1].changes for exit in exits]
        births = {slot: birth for each in changes for slot, (_, birth) in each.items() if birth < start}
        arrivals = [_Arrival(destination, paths, births, start) for destination, paths in groups.items()]
        # Destinations share the place of what they both carry.
        columns = list(dict.fromkeys(column for arrival in arrivals for column in arrival.columns))
        types = [ArrayType(INT64), *(type for _, _, type in columns)]
        for tag, arrival in enumerate(arrivals, 1):
            for path in arrival.paths:
                own = dict(zip(arrival.columns, arrival.payload(path)))
                with trace.inside(path.block):
                    payload = [own[key] if key in own else ops.placeholder(key[2]) for key in columns]
                path.block.yields = [Constant(tag, INT64), *payload]
        trace.dead_ends.add(body)
        thread_exits(trace, body, exits, types, trace.dead_ends)
        taken, *values = ops.add_if(Constant(True), body, _yielding_placeholders(types))
        arrived = dict(zip(columns, values))

        def resume(position: int) -> object:
            def here() -> object:
                arrival = arrivals[position]
                link_aliases(arrival.state.unpack(arrived[key] for key in arrival.columns), arrival.facts)
                cargo = self.cargo.get()
                trace.journal.write(self.cargo, self.region.start - 1, ABSENT)
                return arrive(arrival.destination, cargo)

            is_last = position + 1 == len(arrivals)
            return branch(is_last or ops.eq(taken, position + 1), here, lambda: resume(position + 1))

        return resume(0)


def _yielding_placeholders(types: list[ArrayType]) -> Block:
    with current_trace().inside(Block()) as block:
        block.yields = list(map(ops.placeholder, types))
    return block


@contextlib.contextmanager
def _reopened(block: Block) -> Iterator[None]:
    """Bring the values of the blocks around this one back into scope."""
    closed = []
    while block.owner is not None and not (block := block.owner.block).open:
        closed.append(block)
        block.open = True
    try:
        yield
    finally:
        for block in closed:
            block.open = False


class _Arrival:
    """The state at one destination."""

    def __init__(self, destination: int, paths: list[Path], births: dict[Slot, int], start: int) -> None:
        self.destination, self.paths, self.start = destination, paths, start
        self.state, self.facts = State(), set[Fact]()
        for path in paths:
            with _reopened(path.block):
                for slot, form in at_end_of(path, lambda: describe_slots(births)).items():
                    self.state.widen(slot, births[slot], form)
        for slot, form in self.state.forms.items():
            # Old contents that were still read after the body could not be overwritten in place inside it.
            if isinstance(form, forms.ValueForm) and _is_overwritten(slot.owner, start):
                form = replace(form, same=VARIES)
            self.state.forms[slot] = forms.without_lost_symbols(forms.outliving(form, start))
        leaves = ((slot, k, type) for slot, form in self.state.forms.items() for k, type in enumerate(form.leaves()))
        self.columns = [(slot, position, _payload_type(type)) for slot, position, type in leaves]

    def payload(self, path: Path) -> list[Value]:
        with _reopened(path.block):
            packer = at_end_of(path, self.state.pack)
        self.facts |= alias_facts(packer.sources, self.start)
        return packer.values


def _is_overwritten(owner: object, since: int) -> bool:
    return not family_of(owner).takes_gradients(owner) and current_trace().heap.record(owner).written > since


def _payload_type(type: ArrayType) -> ArrayType:
    if isinstance(type, ListType) or (type.size is not None and type.size <= _LARGEST_STATIC_PAYLOAD):
        return type
    return replace(type, shape=(None,) * len(type.shape))
