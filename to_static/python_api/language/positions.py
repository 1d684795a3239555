"""Indexing without checks, for traced modules whose positions are in range by construction."""

from typing import Any

from to_static.boundary import current_trace
from to_static.ir import Constant, Value
from to_static.numpy_api.arguments.conversion import index_of
from to_static.tracing import Role, declare, settle
from to_static.values import items_of, require_tracked
from to_static.values.containers import lists

declare(__name__, Role.TRACER)


def in_range(position: Any) -> Any:
    """The same number, whose sums and doubles then need no test for overflow."""
    if isinstance(value := index_of(position), Value) and not isinstance(value, Constant):
        value.bounds = 0, 2**48
    return position


def item_at(container: Any, position: object) -> Any:
    return settle(lambda each: lists.at(each, index_of(position)), container)


def put_at(container: Any, position: object, value: object) -> None:
    def put(each: list[object]) -> None:
        require_tracked(each)
        if isinstance(index := index_of(position), Value) or items_of(each) is not None:
            return lists.set_at(each, index, value)
        current_trace().heap.change_contents(each)
        list.__setitem__(each, index, value)

    settle(put, container)
