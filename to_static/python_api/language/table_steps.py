"""The single steps of a hash table, from which the traced methods of dicts and sets are made."""

from typing import Any

from to_static.boundary import current_trace
from to_static.ir import ConversionError, Value, ops
from to_static.numpy_api.arguments.conversion import index_of
from to_static.python_api.language import hashing
from to_static.tracing import branch, scalar
from to_static.values.containers import lists, tables
from to_static.values.containers.contents import ORDERED_SETS, backing_of, require_tracked
from to_static.values.containers.tables import (
    CHANGES,
    FILL,
    FINGER,
    FIRST,
    IS_UNORDERED,
    REMOVED,
    USED,
    Place,
    Table,
)

# A key's slot, its entry, which is negative if it has none, and its hash.
Found = tuple[int, int, int]


def has_table(container: object) -> bool:
    return (backing := backing_of(container)) is not None and backing.fill is tables.filled


def as_table(container: Any) -> Any:
    """The same dict or set, once it has a table."""
    if not has_table(container):
        current_trace().operators.require_table(container)
    return container


def twin_of(members: Any) -> object:
    """The set itself with a table, or a copy if it is not the trace's own."""
    heap = current_trace().heap
    is_own = has_table(members) or (heap.sites_of(members) and not heap.source_of(members))
    return as_table(members if is_own else heap.born(set(members)).item)


def _table(container: object) -> Table:
    if not has_table(container):
        require_tracked(container)
    return tables.table_of(container, backing_of(container).usable_parts())  # type: ignore[union-attr]


def _int(number: ops.Index) -> Any:
    return scalar(ops.as_value(number), True)


def _value(number: object) -> Value:
    return ops.as_value(index_of(number))


def find(container: object, key: object) -> Found:
    hash = hashing.hash_of(key)
    slot, entry = _table(container).find(hash, lambda held: hashing.are_equal(held, key))
    return _int(slot), _int(entry), _int(hash)


def add_entry(container: object, found: Found, key: object, *value: object) -> None:
    slot, entry, hash = map(_value, found)
    _table(container).add(Place(slot, entry), hash, key, *value)


def remove_slot(container: object, slot: int) -> None:
    _table(container).remove(_value(slot))


def move_entry_to_end(container: object, slot: int) -> None:
    _table(container).move_to_end(_value(slot))


def slot_of(container: object, entry: int) -> int:
    return _int(_table(container).slot_of(_value(entry)))


def key_at(container: object, entry: int) -> Any:
    return lists.at(_table(container).keys, index_of(entry))


def value_at(container: object, entry: int) -> Any:
    return lists.at(_table(container).values, index_of(entry))


def set_value(container: object, entry: int, value: object) -> None:
    lists.set_at(_table(container).values, index_of(entry), value)


def is_live(container: object, entry: int) -> bool:
    return _int(ops.ne(_table(container).hash_at(index_of(entry)), REMOVED))


def entry_in(container: object, slot: int) -> int:
    """Negative if the slot has none."""
    return _int(_table(container).slot_at(index_of(slot)) - 1)


def count_of_entries(container: object) -> int:
    return _int(lists.length(_table(container).hashes))


def count_of_slots(container: object) -> int:
    return _int(lists.length(_table(container).slots))


def size_of(container: object) -> int:
    return _int(_table(container).get(USED))


def fill_of(container: object) -> int:
    return _int(_table(container).get(FILL))


def first_entry(container: object) -> int:
    return _int(_table(container).get(FIRST))


def finger_of(container: object) -> int:
    return _int(_table(container).get(FINGER))


def set_finger(container: object, slot: int) -> None:
    _table(container).put(FINGER, index_of(slot))


def resize(container: object, least: int) -> None:
    _table(container).resize(index_of(least))


def drop_dummies(container: object) -> None:
    _table(container).grow()


def clear(container: object) -> None:
    _table(container).clear()


def become(container: object, other: object) -> None:
    _table(container).become(_table(other))


def changes_of(container: object) -> tuple[int, int]:
    return size_of(container), _int(_table(container).get(CHANGES))


def _changed_in_a_loop(_: str) -> ConversionError:
    cause = "a dict or set exchanges some of its keys during this loop over it"
    return ConversionError(cause, "Loop over a `list` of it.")


def require_unchanged(container: object, before: tuple[int, int]) -> None:
    size, changes = (ops.same(index_of(old), index_of(new)) for old, new in zip(before, changes_of(container)))
    if isinstance(container, set):
        ops.check(size, RuntimeError, "Set changed size during iteration")
    elif hasattr(container, "move_to_end"):
        ops.check(changes, RuntimeError, "OrderedDict mutated during iteration")
    else:
        ops.check(size, RuntimeError, "dictionary changed size during iteration")
    ops.check(changes, _changed_in_a_loop, "")


def lose_order(members: object, source: object = None) -> None:
    """Note that a set's order may not be CPython's, or that it is no surer than that of the set it took from."""
    table = _table(members)
    if source is None:
        table.put(IS_UNORDERED, 1)
    elif isinstance(source, set) and has_table(source):
        branch(_table(source).get(IS_UNORDERED) > 0, lambda: table.put(IS_UNORDERED, 1), lambda: None)


def _unordered(_: str) -> ConversionError:
    cause = "the order of this set depends on how the caller's set, or one from a dict's view, was built"
    return ConversionError(cause, "Loop over `sorted` of it, or build the set inside the function.")


def require_order(members: object) -> None:
    current_trace().policy.share(ORDERED_SETS)
    ops.check(ops.eq(_table(members).get(IS_UNORDERED), 0), _unordered, "")
