"""Compiles a function that traced code gives to a routine which runs on the host, as a program of its own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from to_static.autograd.reverse.expand import expand_gradients
from to_static.boundary import current_trace
from to_static.boundary.trials import Trials
from to_static.ir import ArrayType, Block, Builder, ConversionError, ListType, Program, RefType, Value, building, ops
from to_static.ir.passes import Replay
from to_static.ir.primitives import effects
from to_static.tracing import Slot, StagedScalar, Thunk, trace_path
from to_static.tracing.control.branches import Path, at_end_of
from to_static.tracing.control.joins import PATIENCE, State, describe_slots
from to_static.tracing.packing import Fact, alias_facts, link_aliases
from to_static.values.arrays.staged import own_array


def apart(action: Thunk, block: Block) -> Path:
    """Traces what a library will call. None of the handlers that are open here is between the two."""
    trace = current_trace()
    trials, trace.trials = trace.trials, Trials()
    try:
        with trace.failures.within([], []):
            return trace_path(action, block)
    finally:
        trace.trials = trials


def as_array(value: Value) -> Value:
    """Only arrays cross to the host and back, so a list goes as a stack."""
    if isinstance(value.type, RefType) or (isinstance(value.type, ListType) and None in value.type.shape):
        cause = "a function that a library calls writes to the caller's array, or uses a list of arrays of unknown size"
        raise ConversionError(
            cause, "Have it return what it computes, and keep such a list outside the static function."
        )
    return ops.list_stack(value, ops.list_length(value)) if isinstance(value.type, ListType) else value


def as_argument(value: Value) -> object:
    """What a host call is given as an ndarray, or as a NumPy scalar."""
    return own_array(value, True) if value.ndim else StagedScalar(value, False)


def crossing_type(type: ArrayType) -> ArrayType:
    return ArrayType(type.dtype, (None, *type.shape)) if isinstance(type, ListType) else type


def from_array(value: Value, type: ArrayType) -> Value:
    if not isinstance(type, ListType):
        return ops.reshape(value, [own if size is None else size for size, own in zip(type.shape, ops.shape(value))])
    rows = ops.reshape(value, [ops.dim(value, 0), *(size or 0 for size in type.shape)])
    empty = ops.list_new(ArrayType(type.dtype, type.shape))
    return ops.repeat(ops.dim(rows, 0), [empty], lambda k, items: [ops.list_set(items, k, ops.read(rows, [k]))])[0]


class Subprogram:
    """Takes the `captured` values and then the block's arguments. It is compiled when it is first run."""

    def __init__(self, block: Block, captured: Sequence[Value], name: str = "callback") -> None:
        self.program, self._compile = Program(name), current_trace().policy.compile
        replay, given = Replay(Builder(self.program, keep_distinct=True)), [*captured, *block.arguments]
        with building(replay.builder):
            for value in given:
                replay.mapping[value] = from_array(
                    self.program.block.add_argument(crossing_type(value.type)), value.type
                )
            self.program.block.yields = list(map(as_array, replay.block(block)))
        self.has_effects = any(map(effects.acts, block.walk()))

    def require_gradient(self) -> None:
        """Raises now what compiling it would."""
        with building(None):
            self.program = expand_gradients(self.program)

    @functools.cached_property
    def run(self) -> Callable[..., Sequence[Any]]:
        return self._compile(self.program)


@dataclass
class Callbacks:
    """Each program also takes what the callbacks change, after its own arguments, and gives it after its answers."""

    programs: list[Subprogram]
    captured: list[Value]
    initial: list[Value]
    state: State
    facts: set[Fact]

    def take_state(self, values: Sequence[Value]) -> None:
        link_aliases(self.state.unpack(map(from_array, values, self.state.types())), self.facts)


def compiled(bodies: Sequence[Callable[[Block, bool], Sequence[Value]]]) -> Callbacks:
    """Each body adds its arguments to a block, and gives its answers. It is told whether any of them changes anything.

    The routine may call them in any order, so they are traced until the forms of what they change stop growing.
    """
    trace, state, facts = current_trace(), State(), set[Fact]()
    start, counter = trace.journal.now(), Slot(trace, "trips_begun")
    for attempt in range(100 * PATIENCE):
        initial, has_grown, paths = state.pack(), False, []
        facts.update(alias_facts(initial.sources, start))
        known = set(facts)

        def run(body: Callable[[Block, bool], Sequence[Value]], block: Block) -> None:
            carried = [block.add_argument(type) for type in state.types()]
            link_aliases(state.unpack(carried), facts)
            block.yields = list(body(block, bool(state.forms)))
            block.arguments[:] = block.arguments[len(carried) :] + carried

        for body in bodies:
            block = Block()
            paths.append(apart(functools.partial(run, body, block), block))
        for path in (path for path in paths if path.survives):
            births = {slot: birth for slot, (_, birth) in path.changes.items() if slot != counter or state.forms}
            has_grown |= state.absorb(
                at_end_of(path, functools.partial(describe_slots, births)), births, start, attempt
            )
        if has_grown:
            facts.clear()
            continue
        for path in (path for path in paths if path.survives):
            packer = at_end_of(path, state.pack)
            path.block.yields += packer.values
            facts.update(alias_facts(packer.sources, start))
        if facts == known:
            captured = list(dict.fromkeys(value for path in paths for value in path.block.captures()))
            return Callbacks(
                [Subprogram(path.block, captured) for path in paths], captured, initial.values, state, facts
            )
    raise ConversionError("what a function that a library calls changes never settles on one kind each")
