"""What a trace knows about its Tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from to_static.boundary import current_trace, readable
from to_static.ir import Value
from to_static.tracing import Record
from to_static.tracing.journal import Slot, attribute_slot
from to_static.tracing.markers import TraceAgain

if TYPE_CHECKING:
    from to_static.tensor.tensor import Hooks, Tensor


class TracedTensors:
    def __init__(self) -> None:
        self.trace = current_trace()
        self.are_used = False
        # The Tensors that `backward()` gives gradients to, by id, and by each value that they have had as a leaf.
        self.leaves: dict[int, Tensor] = {}
        self.leaf_values: dict[Value, Tensor] = {}
        self.retained: dict[Value, Tensor] = {}
        # For each value that a `backward()` went through without `retain_graph`, a result of each such call.
        self.freed: dict[Value, list[Value]] = {}
        # The caller's Tensors, by the id of their stand-ins, and the values that those began with.
        self.given: dict[int, Tensor] = {}
        self.given_values: set[Value] = set()
        # Those of which more than the flags changed, and each `stop_gradient` that only the run knows.
        self.with_new_data: set[Record] = set()
        self.run_time_flags: dict[Record, object] = {}
        # For a leaf that was written through a view, the value that still gets its gradient.
        self.origins: dict[Record, Value] = {}
        # The hooks registered in this trace, by the Tensor's id, and the outputs of each gradient taken so far.
        self.hooks: dict[int, Hooks] = {}
        self.differentiated: list[list[Value]] = []
        # Each checks the outputs of a gradient, which may be one that the caller takes later.
        self.before_gradient: list[Callable[[list[Value]], None]] = []
        # For a Tensor that left a join, the number of the root that it may be a view of, and its positions in that.
        self.located: dict[Record, tuple[Value, Value]] = {}
        self.numbers: dict[Record, int] = {}
        # The roots that were written while a list held views of them, and those that each read in a loop looked at.
        self.written_under_lists: set[Record] = set()
        self.read_in_loops: list[set[Record]] = []

    def note_gradient(self, outputs: list[Value], is_inside: bool = True) -> None:
        for check in self.before_gradient:
            check(outputs)
        self.differentiated += [outputs] if is_inside else []

    def note_leaf(self, tensor: Tensor) -> None:
        self.leaves[id(tensor)] = tensor
        self.leaf_values.setdefault(_held(tensor), tensor)

    def note_if_leaf(self, tensor: Tensor) -> None:
        self.are_used = True
        if (op := _held(tensor).producer) is not None and "leaf" in op.attributes and not tensor.stop_gradient:
            self.note_leaf(tensor)
        else:
            self.leaves.pop(id(tensor), None)

    def is_given_leaf(self, tensor: Tensor) -> bool:
        outside = self.trace.outside
        source, answer = outside.source_of(real := self.given[id(tensor)]), real.is_leaf
        outside.guards.require(f"{source}.is_leaf is {answer}", f"{outside.names[source]}.is_leaf is {answer}")
        return answer

    def field(self, tensor: Tensor, name: str) -> Any:
        if id(tensor) in self.given:
            return self.trace.outside.attribute(self.given[id(tensor)], name).read()
        return readable(getattr(tensor, name), name, lambda: (AttributeError, name))

    def hooks_of(self, tensor: Tensor) -> Hooks:
        return *(self.field(tensor, "_hooks") if id(tensor) in self.given else ()), *self.hooks.get(id(tensor), ())

    def set_field(self, tensor: Tensor, name: str, value: object) -> None:
        if id(tensor) in self.given:
            self.trace.outside.attribute(self.given[id(tensor)], name).overwrite(value)
        else:
            self.trace.journal.write(attribute_slot(tensor, name), self.trace.heap.record(tensor).birth, value)


def _held(tensor: Tensor) -> Value:
    return tensor._value if tensor._view is None else tensor._own


def traced_tensors() -> TracedTensors:
    return current_trace().part(TracedTensors)


class FlagSlot(Slot):
    """`stop_gradient` of the Tensor whose record is the owner. If only the run knows it, the Tensor's own is False."""

    __slots__ = ()

    def get(self) -> object:
        return traced_tensors().run_time_flags.get(self.owner, self.owner.item._stop_gradient)

    def set(self, value: object) -> None:
        self.owner.item._stop_gradient, flags = value is True, traced_tensors().run_time_flags
        flags.pop(self.owner, None)
        if type(value) is not bool:
            flags[self.owner] = value


@contextlib.contextmanager
def flagging(tensor: Tensor, flag: object) -> Iterator[None]:
    """Around setting `stop_gradient`.

    A flag set on a carried Tensor reaches the one from before the loop in the first trip, so that stands apart.
    """
    trace = current_trace()
    record = trace.heap.record(tensor)
    for staged in trace.open_loops:
        is_first_too = any(alias.birth < staged.start for alias in record.aliases)
        if record in staged.made and is_first_too and staged.site not in trace.policy.peeled:
            trace.policy.peeled.add(staged.site)
            raise TraceAgain
    aliases, is_peeled = record.aliases, any(staged.site in trace.policy.peeled for staged in trace.open_loops)
    # The first trip has flagged the older Tensor. It is among the aliases only for the paths that have left the loop.
    is_new_leaf = is_peeled and bool(aliases) and id(tensor) not in traced_tensors().leaves and not flag
    if is_new_leaf or record in traced_tensors().run_time_flags:
        trace.journal.write(FlagSlot(record), record.birth, not flag)
    record.aliases = {} if is_new_leaf else aliases
    try:
        yield
    finally:
        record.aliases = aliases
