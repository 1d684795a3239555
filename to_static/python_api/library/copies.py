"""`copy.copy` and `copy.deepcopy`."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from to_static.boundary import classes, current_trace, traced
from to_static.ir import ConversionError, ops
from to_static.numpy_api.encoded import arranging
from to_static.python_api.language import attributes, backings, containers, prelude, table_steps
from to_static.python_api.library import memos
from to_static.tensor import Tensor
from to_static.tracing import Form, Staged, family_of, forms, is_users_class, scalar, settle
from to_static.values import StagedArray, items_of, making_like
from to_static.values.arrays.encoded import Encoded
from to_static.values.containers.contents import backing_of
from to_static.values.containers.items import ItemsForm
from to_static.values.containers.pools import Pool, row_of

_DEEPEST_IN_ONE_POOL = 2


class _Tables(dict[Pool, dict[object, object]]):
    """For each pool, the copies that one `deepcopy` has made of its rows."""


class _Deep:
    """One call of `deepcopy`. An object that is reached twice is copied once."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[object, object]] = {}
        self.used: dict[Pool, None] = {}
        self.open: list[Pool] = []

    def copy(self, item: object) -> object:
        if id(item) not in self.known:
            self.known[id(item)] = settle(self._once, item), item
        return self.known[id(item)][0]

    def _once(self, item: object) -> object:
        trace, form, backing = current_trace(), forms.describe(item), backing_of(item)
        trace.policy.share(frozenset(_held_by_value(form, False)) - {None})
        if (row := row_of(backing.parts[0] if backing and backing.parts else item)) is None:
            return shallow(item, self)
        if self.open.count(row.pool) > _DEEPEST_IN_ONE_POOL:
            raise ConversionError("`deepcopy` of linked objects cannot be compiled", "Construct the copy explicitly.")
        if row.pool not in (tables := trace.part(_Tables)):
            tables[row.pool] = trace.at_entry(backings.lasting_table)
        self.used[row.pool] = None
        self.open.append(row.pool)
        try:
            index = scalar(ops.as_value(row.index), True)
            return traced(memos.recalled, tables[row.pool], index, lambda: shallow(item, self))
        finally:
            self.open.pop()


def _held_by_value(form: Form, is_element: bool) -> Iterator[Hashable]:
    """The sites of what lists of run-time length hold as copies, of which it is not known which are one object."""
    yield from form.sites if is_element else ()
    for child in form.children:
        yield from _held_by_value(child, is_element or isinstance(form, ItemsForm))


def shallow(item: Any, deep: _Deep | None = None) -> object:
    """With `deep`, which copies its parts."""
    heap = current_trace().heap
    if isinstance(item, StagedArray | Tensor):
        with making_like(item):
            return np.copy(item) if isinstance(item, StagedArray) else item.clone()  # type: ignore[call-overload,attr-defined]
    if isinstance(item, Encoded):
        return arranging.copy(item, order="K")
    if (method := family_of(item).method(item, "__copy__")) is not None and not is_users_class(type(item)):
        return traced(method, item) if deep is None else traced(prelude.deepened, traced(method, item), deep.copy)
    if items_of(item) is not None:
        return containers.to_list(item if deep is None else traced(prelude.map_, deep.copy, item))
    if classes.special_method(item, "__copy__") or classes.special_method(item, "__deepcopy__"):
        raise ConversionError("a class's own copy method cannot be compiled", "Construct the copy explicitly.")
    if isinstance(item, Staged) or (parts := attributes.parts_or_fields(item)) is None:
        return item if isinstance(item, Staged) else heap.new(copy.copy(classes.pinned(item)))
    return heap.new(parts[0].build([child if deep is None else deep.copy(child) for child in parts[1]]))


def deep_copy(item: object, memo: object = None) -> object:
    result = (deep := _Deep()).copy(item)
    for pool in deep.used:
        table_steps.clear(current_trace().part(_Tables)[pool])
    return result
