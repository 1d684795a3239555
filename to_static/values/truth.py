"""The truth of any value."""

from to_static.boundary import classes, foreign
from to_static.ir import BOOL, Value, ops
from to_static.tracing import StagedScalar, StandIn, each_option, ir_value_of, scalar
from to_static.tracing.markers import Choice, Deferred
from to_static.values.arrays.staged import WrappedArray
from to_static.values.containers.contents import require_tracked
from to_static.values.containers.items import items_of
from to_static.values.objects_in_pools import instance_row


def condition_of(item: object) -> ops.Condition:
    if type(item) is bool:
        return item
    if isinstance(item, StandIn | WrappedArray):
        return ops.settled(ops.cast(only_element(ir_value_of(item)), BOOL))
    if isinstance(item, Choice):
        return condition_of(each_option(item, truth))
    if (items := items_of(item)) is not None:
        return ops.settled(items.length > 0)
    if foreign.answers(item, "__bool__", "__len__"):
        return foreign.look(bool, item, like=False).value
    if isinstance(item, Deferred):
        return foreign.ask(bool, item).value
    for name in ("__bool__", "__len__"):
        if (method := classes.special_method(item, name)) is not None:
            return condition_of(method())
    require_tracked(item)
    return instance_row(item) is not None or bool(classes.pinned(item))


def truth(item: object) -> bool | StagedScalar:
    return scalar(condition_of(item), weak=True)


def only_element(value: Value) -> Value:
    message = "The truth value of an array with {} elements is ambiguous. Use a.any() or a.all()"
    ops.check(ops.same(ops.size(value), 1), ValueError, message, ops.size(value))
    return ops.reshape(value, ())
