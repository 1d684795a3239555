"""Where CuPy's arrays differ from NumPy's under the user's operators.

CuPy has no scalars: an element is a view, and any other number is a 0-d array, so both can change. It refuses to mix
its arrays with NumPy's. The implementations know only NumPy's rules, so these are applied around them.
"""

from collections.abc import Iterator
from typing import Any

from to_static.boundary import current_trace
from to_static.boundary.cupy_names import cupy_raises, follows_cupy
from to_static.ir.scopes import assigned
from to_static.numpy_api import arithmetic
from to_static.numpy_api.arguments.conversion import rank_of
from to_static.numpy_api.functions import indexing
from to_static.tracing import Form, is_number, number_value, settle, weakness
from to_static.tracing.markers import Choice, Thunk
from to_static.values import Flat, StagedArray, items_of, new_array
from to_static.values.arrays.families import ArrayForm
from to_static.values.arrays.pooled import ArrayPool
from to_static.values.arrays.staged import is_cupys
from to_static.values.containers.pools import RowForm

MIXING = "mixing its arrays with NumPy's"


def _kinds_of_form(form: Form) -> Iterator[bool]:
    if isinstance(form, ArrayForm):
        yield form.is_numpys
    elif isinstance(form, RowForm) and isinstance(form.pool, ArrayPool):
        yield form.pool.is_numpys
    for child in form.children:
        yield from _kinds_of_form(child)


def _kinds(item: object, depth: int = 4) -> Iterator[bool]:
    """For each array in or under `item`, whether it is NumPy's."""
    item = item.array if isinstance(item, Flat) else item
    if isinstance(item, StagedArray):
        yield item.buffer.is_numpys
    elif (items := items_of(item)) is not None:
        yield from _kinds_of_form(items.element)
    elif depth and isinstance(item, Choice | dict | list | tuple):
        parts = item.options.values() if isinstance(item, Choice) else item.values() if isinstance(item, dict) else item
        for part in parts:
            yield from _kinds(part, depth - 1)


def holds_cupys(item: object) -> bool:
    return not all(_kinds(item))


def holds_numpys(item: object) -> bool:
    return any(_kinds(item))


def giving(is_numpys: bool, compute: Thunk) -> Any:
    """Each array that it makes is NumPy's, or else CuPy's."""
    with assigned(current_trace().placement, "gives_numpy", is_numpys):
        return compute()


def on_device(compute: Thunk, counts_too: bool = False) -> Any:
    """With 0-d arrays for NumPy's scalars. `counts_too` says that CuPy has them where NumPy has Python's numbers."""

    def converted(item: Any) -> object:
        if isinstance(item, Choice):
            return settle(converted, item)
        if is_number(item) and (counts_too or weakness(item) is False):
            return new_array(number_value(item))
        if isinstance(item, StagedArray) and item.buffer.is_numpys:
            return new_array(item.value, item.is_ordered)
        return tuple.__new__(type(item), map(converted, item)) if isinstance(item, tuple) else item

    return giving(False, lambda: converted(compute()))


def require_on_device(operands: object) -> None:
    """Of a ufunc that CuPy runs."""
    if any(isinstance(item, list | tuple | range) or holds_numpys(item) for item in operands):  # type: ignore[attr-defined]
        cupy_raises(MIXING)


def _elementwise(compute: Thunk, *operands: object) -> object:
    if not holds_cupys(operands):
        return giving(True, compute)
    require_on_device(operands)
    return on_device(compute)


def operate(name: str, *operands: object) -> object:
    if not follows_cupy():
        return arithmetic.operate(name, *operands)
    return _elementwise(lambda: arithmetic.operate(name, *operands), *operands)


def operate_in_place(name: str, target: StagedArray, other: object) -> object:
    if not follows_cupy():
        return arithmetic.operate_in_place(name, target, other)
    is_number_in_numpy = is_cupys(target) and not target.sizes
    if is_number_in_numpy and rank_of(other):
        cupy_raises("a 0-d array to grow in place", ValueError)
    if name == "matmul" and is_cupys(target):
        return operate(name, target, other)  # CuPy has no `@=`.
    try:
        return _elementwise(lambda: arithmetic.operate_in_place(name, target, other), target, other)
    except TypeError:
        if not is_number_in_numpy:
            raise
    cupy_raises("a 0-d array to change its dtype in place")


def _is_position(entry: object) -> bool:
    return is_number(entry) or (isinstance(entry, StagedArray) and not entry.sizes)


def get_item(owner: Any, key: object) -> object:
    array, entries = owner.elements() if isinstance(owner, Flat) else owner, key if isinstance(key, tuple) else (key,)
    # With an ellipsis NumPy too gives a view of an element.
    is_viewed = is_cupys(owner) and all(map(_is_position, entries))

    def compute() -> object:
        result = indexing.get_item(array, (*entries, ...) if is_viewed else key)
        return result.copy() if isinstance(owner, Flat) else result

    if not follows_cupy():
        return compute()
    check_subscript(array, key)
    return on_device(compute) if is_cupys(array) else giving(True, compute)


def check_subscript(owner: object, key: object, value: object = None) -> None:
    """Before `owner[key]` is read, or given a value. A CuPy array converts to a number, but is not an index."""
    if not isinstance(owner, StagedArray | list | tuple | range | str) or not follows_cupy():
        return
    entries = key if isinstance(key, tuple) else (key,)
    if is_cupys(owner):
        is_basic = not any(isinstance(entry, StagedArray | list | tuple) for entry in entries)
        if is_basic and (isinstance(value, list | tuple) or (holds_numpys(value) and rank_of(value))):
            cupy_raises("filling a view with a sequence from the host", ValueError)
    elif holds_cupys([(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in entries]):
        cupy_raises("its arrays as indices on the host")
    elif isinstance(owner, StagedArray) and holds_cupys(value) and rank_of(value):
        cupy_raises(MIXING)
