"""The truth of any value."""

from __future__ import annotations

from typing import Any

from to_static.boundary import classes, foreign
from to_static.ir import Value, ops
from to_static.ir.types import BOOL
from to_static.tensor.tensor import Tensor, ir_value
from to_static.tracing.control.branches import each_option
from to_static.tracing.forms import items_of
from to_static.tracing.heap import require_tracked
from to_static.tracing.markers import Choice, Deferred
from to_static.tracing.scalars import StandIn, scalar


def condition_of(item: Any) -> Any:
    """A bool, or a boolean IR scalar."""
    if type(item) is bool:
        return item
    if isinstance(item, StandIn | Tensor):
        return ops.settled(ops.cast(only_element(ir_value(item) if isinstance(item, Tensor) else item.value), BOOL))
    if isinstance(item, Choice):
        return condition_of(each_option(item, truth))
    if (items := items_of(item)) is not None:
        return ops.settled(items.length > 0)
    if foreign.answers(item, "__bool__", "__len__"):
        return foreign.look(bool, item, like=False).value
    if isinstance(item, Deferred):
        return foreign.ask(bool, item).value
    require_tracked(item)
    for name in ("__bool__", "__len__"):
        if (method := classes.special_method(item, name)) is not None:
            return condition_of(method())
    return bool(classes.pinned(item))


def truth(item: Any) -> Any:
    return scalar(condition_of(item), weak=True)


def only_element(value: Value) -> Value:
    message = "The truth value of an array with {} elements is ambiguous. Use a.any() or a.all()"
    ops.check(ops.same(ops.size(value), 1), ValueError, message, ops.size(value))
    return ops.reshape(value, ())
