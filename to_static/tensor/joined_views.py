"""Tensors that left a join, or lie in a list of run-time length, and so may be views of any of several roots."""

from typing import Any

from to_static.boundary import active_trace, current_trace
from to_static.ir import Value, is_inexact, ops
from to_static.tensor.sharing import aliased, at_positions
from to_static.tensor.tensor import Tensor, held_by, ir_value, value_slot
from to_static.tensor.traced import traced_tensors
from to_static.tracing import Record
from to_static.tracing.markers import Dead
from to_static.values.containers.items import Items, only_item


def note_write(root: Tensor) -> None:
    """In a trace, pass a change on to each Tensor that left a join, and may be a view of this one."""
    if (trace := active_trace()) is None:
        return
    heap, located = trace.heap, traced_tensors().located
    record = heap.record(root)
    for alias in heap.note_write(heap.viewed(root)):
        if alias.viewed is not None or alias is record or (alias.source is not None and not alias.links_elements):
            continue
        if _is_refreshed_when_read(alias, record):
            traced_tensors().written_under_lists.add(record)
        elif alias not in located or heap.is_perhaps_a_view(record):
            heap.invalidate(alias, heap.stale_view(trace.policy.locate_views))
        elif not isinstance(held_by(view := alias.item), Dead):  # type: ignore[arg-type]
            _follow(view, root, *located[alias])  # type: ignore[arg-type]


def _lasts(root: Record) -> bool:
    """Whether any later part of the trace can read it."""
    trace = current_trace()
    return trace.heap.exists(root) and (root.source is not None or root.block is trace.program.block)


def _is_refreshed_when_read(alias: Record, root: Record) -> bool:
    """Whether the alias is a list of run-time length whose every read, even in a later trip, looks at this root."""
    if not isinstance(items := only_item(alias.item), Items) or not items.element.may_be_stale:
        return False
    is_seen = root in traced_tensors().numbers and all(root in roots for roots in traced_tensors().read_in_loops)
    return is_seen and alias.source is None and _lasts(root) and not current_trace().heap.is_perhaps_a_view(root)


def as_listed_now(own: Value, number: Value, positions: Value, is_attached: Value) -> Value:
    """An element of a list of run-time length. A write leaves the list alone, since it would cost all its length."""
    tensors, roots = traced_tensors(), set[Record]()
    for record in filter(_lasts, tensors.numbers):
        root: Any = record.item
        if root._memory is not None and (record in tensors.written_under_lists or not isinstance(held_by(root), Dead)):
            roots.add(record)
            value = _where_it_lies(own, root, number, positions)
            if value is not own and is_inexact(own.dtype):
                value = ops.where(is_attached & (not root.is_leaf), value, aliased(value, own))
            own = value
    tensors.read_in_loops += [roots] if current_trace().open_loops else []
    return own


def _where_it_lies(own: Value, root: Tensor, number: Value, positions: Value) -> Value:
    if (whole := ir_value(root)).dtype != own.dtype:
        return own
    (value,) = ops.cond(ops.same(number, number_of(root)), lambda: [at_positions(whole, positions)], lambda: [own])
    return ops.reshape(value, ops.shape(own))


def _follow(view: Tensor, root: Tensor, number: Value, positions: Value) -> None:
    trace, own = current_trace(), ir_value(view)
    if (value := _where_it_lies(own, root, number, positions)) is not own:
        if view.stop_gradient or view.is_leaf or root.is_leaf:
            value = aliased(value, own) if is_inexact(own.dtype) else value
        trace.journal.write(value_slot(view), trace.heap.record(view).birth, value)


def number_of(root: Tensor) -> int:
    return traced_tensors().numbers.setdefault(current_trace().heap.record(root), len(traced_tensors().numbers))
