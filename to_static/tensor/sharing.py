"""Memory that Tensors share.

Values never change, so a view is a way down from its root. A write to a view is made in each Tensor above it, and a
view that is read after its root has changed goes down that way again.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from to_static.autograd import tape
from to_static.boundary import active_trace
from to_static.ir import Constant, Value, building, current_builder, is_inexact, ops
from to_static.tensor import keys
from to_static.tensor.lacking import Lacking
from to_static.tensor.tensor import (
    Memory,
    Tensor,
    gradient_target,
    held_by,
    hold,
    ir_value,
    own_value,
    rebind,
)
from to_static.tensor.traced import traced_tensors
from to_static.tensor.wrapping import on_tensors
from to_static.tracing import in_scope
from to_static.tracing.markers import Dead

# An eager chain of views is shortened when it gets this long.
_LONGEST_WAY = 32


class Step(NamedTuple):
    """One way to make a view: `pick(parent, *arguments)`, on IR values. With no `pick`, it has all the elements."""

    # The parent's, when the view was made. `reshape_` may change them later.
    sizes: Sequence[ops.Index]
    pick: Callable[..., Value] | None = None
    arguments: tuple[object, ...] = ()
    # Whether it leaves the graph, and whether it only does not record, as under `no_grad`.
    detaches: bool = False
    is_unrecorded: bool = False

    def read(self, x: Value) -> Value:
        x = ops.reshape(x, self.sizes)
        return x if self.pick is None else self.pick(x, *self.arguments)

    def write(self, x: Value, part: Value) -> Value:
        whole = ops.reshape(x, self.sizes)
        if self.pick is keys.item:
            part = keys.with_item(whole, self.arguments[0], ops.reshape(part, ops.shape(self.read(x))))
        elif self.pick is not None:
            places = self.read(_numbered(whole))
            part = ops.scatter(ops.flatten(whole), [places], ops.reshape(part, ops.shape(places)))
        return ops.reshape(part, ops.shape(x))


class View(NamedTuple):
    step: Step
    parent: Callable[[], Tensor | None]
    above: View | None
    is_contiguous: bool
    # The Tensor that its gradient goes to, which must live as long.
    anchor: Tensor | None


def at_positions(x: Value, positions: Value) -> Value:
    return ops.gather(ops.flatten(x), [positions])


def _through(x: Value, steps: Sequence[Step]) -> Value:
    for step in steps:
        x = step.read(x)
    return x


def joined(steps: Sequence[Step]) -> Step:
    flags = any(step.detaches for step in steps), any(step.is_unrecorded for step in steps)
    return steps[0] if len(steps) == 1 else Step(steps[0].sizes, _through, (tuple(steps),), *flags)


def _numbered(x: Value) -> Value:
    return ops.reshape(ops.iota(ops.size(x)), ops.shape(x))


def way_to(tensor: Tensor) -> list[View]:
    """From the root down."""
    way, view = [], tensor._view
    while view is not None:
        way.append(view)
        view = view.above
    return way[::-1]


def root_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._view is None else tensor._memory.root  # type: ignore[union-attr]


def sources_of(tensor: Tensor) -> list[Tensor | None]:
    """The Tensor above each step of its way, if that is still there."""
    found = [view.parent() for view in way_to(tensor)[1:]]
    return [root_of(tensor), *(None if x is None or isinstance(held_by(x), Dead) else x for x in found)]


def _gone_down(x: Value, way: Sequence[View], like: Value) -> Value:
    return ops.reshape(_through(x, [view.step for view in way]), ops.shape(like))


def positions_of(tensor: Tensor, in_root: Value | None = None) -> Value:
    """Where in its flattened root each element lies."""
    in_root = _numbered(own_value(root_of(tensor))) if in_root is None else in_root
    return _gone_down(in_root, way_to(tensor), own_value(tensor))


def link(view: Tensor, parent: Tensor, step: Step, is_contiguous: bool = True) -> Tensor:
    """Make a new Tensor a view of `parent`."""
    trace = active_trace()
    if current_builder() is not None and (trace is None or trace.heap.find(parent) is None):
        return view
    above, way = parent._view, way_to(parent) if trace is None else []
    if len(way) >= _LONGEST_WAY:
        whole = joined([each.step for each in way])._replace(pick=at_positions, arguments=(positions_of(parent),))
        above = above._replace(step=whole, parent=way[0].parent, above=None)
    inherited = None if above is None else above.anchor
    anchor = None if view.stop_gradient or parent.is_leaf else parent if inherited is None else inherited
    if parent._memory is None:
        parent._memory = Memory(parent)
    value, view._memory, view._seen = view._value, parent._memory, {}
    view._view = View(step, weakref.ref(parent), above, is_contiguous and (not above or above.is_contiguous), anchor)
    del view._value
    hold(view, value)
    return view


def with_gradient_of(new: Value, old: Value) -> Value:
    zero = old - ops.stop_gradient(old)
    return new - ops.where(ops.eq(zero, 0), -zero + 0, 0)


def aliased(new: Value, old: Value) -> Value:
    """The elements of `new`, with the gradient of `old`."""
    if current_builder() is not None:
        return with_gradient_of(ops.stop_gradient(new), old)
    if not isinstance(old, tape.Variable):
        return Constant(new.data)  # type: ignore[attr-defined]
    return tape.Variable(new.data, tape.Alias(old.node.inputs[0] if type(old.node) is tape.Alias else old))  # type: ignore[attr-defined]


def unset_attribute(tensor: Tensor, name: str) -> object:
    """A Tensor's `__getattr__`."""
    if name == "_value" and tensor._view is not None:
        return _current_value(tensor)
    raise Lacking("Tensor", name, lambda: dir(Tensor))


def _current_value(view: Tensor) -> Value | Dead:
    own, memory = view._own, view._memory
    assert memory is not None
    if isinstance(own, Dead) or view._seen.get(own) is (version := memory.version):
        return own
    if memory.is_traced:
        return version if isinstance(version, Dead) else _refreshed(view)
    with building(None):
        hold(view, _refreshed(view))
    return view._own


def _refreshed(view: Tensor) -> Value:
    own, way, anchor = view._own, way_to(view), view._view.anchor
    sources = sources_of(view)
    if anchor is not None and not view.is_leaf and not anchor.is_leaf:
        if below := next((way[k:] for k, source in enumerate(sources) if source is anchor), None):
            with tape.GradMode(True):
                return _picked(anchor, below, own)._value
    is_cut = any(each.step.detaches or each.step.is_unrecorded for each in way)
    with tape.GradMode(current_builder() is not None and view.stop_gradient and not is_cut):
        data = _picked(root_of(view), way, own, differentiable=False)._value
    return data if view.stop_gradient or not is_inexact(own.dtype) else aliased(data, own)


def _picked(source: Tensor, way: Sequence[View], like: Value, differentiable: bool = True) -> Tensor:
    return on_tensors(lambda x: _gone_down(x, way, like), differentiable)(source)


def write(tensor: Tensor, new: Tensor, is_recorded: bool) -> None:
    """Put `new` where `tensor` lies in each Tensor above it. Unless `is_recorded`, gradients pass the write by."""
    if tensor._view is None:
        return
    way, sources, wholes = way_to(tensor), sources_of(tensor), list[Tensor]()
    with tape.GradMode(records := is_recorded and tape.mode.enabled):
        for k, source in enumerate(sources):
            wholes.append(on_tensors(way[k - 1].step.read)(wholes[-1]) if source is None else source)
    changes = []
    for view, source, whole in zip(way[::-1], sources[::-1], wholes[::-1]):
        records = records and not view.step.detaches
        with tape.GradMode(records):
            new = on_tensors(view.step.write)(whole, new)
        if source is not None:
            changes.append((source, _as_written(source, new, records)))
    for source, (value, stops, origin) in reversed(changes):
        # The tape keeps the old value whole, so a gradient that needs it can still be computed.
        rebind(source, value, stops, active_trace() is not None, becomes_leaf=origin is False)
        if isinstance(origin, Value) and (trace := active_trace()) is not None:
            traced_tensors().origins[trace.heap.record(source)] = origin


def _as_written(source: Tensor, new: Tensor, records: bool) -> tuple[Value, bool, Value | bool]:
    """Its value and flag; and for a leaf that takes gradients, the value that gets them, or False for a new one."""
    stops, value = source.stop_gradient, ir_value(new)
    if not stops and source.is_leaf and is_inexact(value.dtype):
        if records and in_scope(origin := gradient_target(source)):
            return aliased(value, origin), False, origin
        return aliased(value, Constant(0)) if current_builder() is None else ops.stop_gradient(value), False, False
    if not records and is_inexact(value.dtype) and (not stops or tape.mode.follows_arrays):
        return aliased(value, ir_value(source)), stops, True
    return value, stops and new.stop_gradient, True
