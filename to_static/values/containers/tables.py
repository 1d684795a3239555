"""Hash tables, for the dicts and sets whose keys only the run knows.

Entries lie in the order of their insertion, which is a dict's. `slots` numbers them, and is probed, refilled and
resized as the table of CPython's set is, which gives a set its order.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from to_static.ir import INT64, ArrayType, Value, ops
from to_static.tracing import branch, current_trace, forms, scalar
from to_static.values.containers import lists
from to_static.values.containers.contents import ORDERED_SETS
from to_static.values.containers.items import INTEGER, Items, element_at, empty, items_of

# The counts of the live entries, of the slots that are not empty, and of the changes to the keys; the first entry that
# may be live; where `set.pop` goes on; and whether the order may differ from CPython's.
USED, FILL, CHANGES, FIRST, FINGER, IS_UNORDERED = range(6)
# What a slot holds, unless it holds an entry's number plus one. No key has the hash of a removed entry.
EMPTY, DUMMY, REMOVED = 0, -1, -1

LEAST_SIZE = 8
_LINEAR_PROBES, _PERTURB_SHIFT, _LARGE = 9, 5, 50_000


class Place(NamedTuple):
    """The slot that holds a key, or that it would get, and the key's entry, which is negative if there is none."""

    slot: Value
    entry: Value


def _stored(container: list[object]) -> Items:
    lists.length(container)
    items = items_of(container)
    assert items is not None
    return items


def _number(items: Items, position: ops.Index) -> Value:
    return items.leaves_at(position)[0]


def _numbers(count: ops.Index, at: Callable[[Value], ops.Index]) -> Items:
    return empty(INTEGER, count).filled(count, lambda k, to: to.with_leaves(k, [ops.as_value(at(k))]))


def _until(initial: Sequence[ops.Index], step: Callable[..., tuple[Value, Sequence[ops.Index]]]) -> list[Value]:
    """`is_done, state = step(*state)`, on integers."""
    body = ops.loop_body(None, [ArrayType(INT64)] * len(initial))
    with current_trace().inside(body.block):
        is_done, state = step(*body.carried)
        body.close(~is_done, list(map(ops.as_value, state)))
    return ops.add_loop(None, True, list(map(ops.as_value, initial)), body).final


def _probe(slots: Items, hash: Value, is_wanted: Callable[[Value], Value], run: int) -> list[Value]:
    """The first slot on this hash's way that is empty or wanted, what it holds, and the last dummy before it.

    The way takes `run` neighbours before each jump.
    """
    mask = slots.length - 1

    def step(
        base: Value, offset: Value, perturb: Value, _: Value, __: Value, dummy: Value
    ) -> tuple[Value, list[Value]]:
        held = _number(slots, slot := base + offset)
        is_done = ops.cond(held > EMPTY, lambda: [is_wanted(held - 1)], lambda: [ops.eq(held, EMPTY)])[0]
        is_linear = (offset < run) & (base + run <= mask) if run else ops.as_value(False)
        shifted = ops.cast(ops.elementwise("shr", ops.cast(perturb, np.uint64), np.uint64(_PERTURB_SHIFT)), INT64)
        near, far = (base, offset + 1, perturb), ((base * 5 + 1 + shifted) & mask, ops.as_value(0), shifted)
        onward = [ops.where(is_linear, a, b) for a, b in zip(near, far)]
        return is_done, [*onward, slot, held, ops.where(ops.eq(held, DUMMY), slot, dummy)]

    return _until([hash & mask, 0, hash, 0, 0, -1], step)[3:]


class Table(NamedTuple):
    header: list[object]
    slots: list[object]
    hashes: list[object]
    keys: list[object]
    values: list[object]

    @property
    def run(self) -> int:
        return _LINEAR_PROBES

    @staticmethod
    def made_at(site: Hashable) -> "Table":
        elements = INTEGER, INTEGER, INTEGER, forms.ABSENT_FORM, forms.ABSENT_FORM
        sites, shared = {(site, name) for name in Table._fields}, current_trace().policy.shared
        if not sites.isdisjoint(shared):
            shared |= sites
        table = Table(*(lists.stored((site, name), element) for name, element in zip(Table._fields, elements)))
        lists.assign_all(table.header, [_numbers(IS_UNORDERED + 1, lambda _: 0)])
        lists.assign_all(table.slots, [_numbers(LEAST_SIZE, lambda _: EMPTY)])
        return table

    def get(self, field: int) -> Value:
        number = _number(_stored(self.header), field)
        number.bounds = 0, 2**61
        return number

    def put(self, field: int, number: ops.Index) -> None:
        lists.set_at(self.header, field, scalar(ops.as_value(number), True))

    def hash_at(self, entry: ops.Index) -> Value:
        return _number(_stored(self.hashes), entry)

    def slot_at(self, slot: ops.Index) -> Value:
        return _number(_stored(self.slots), slot)

    def find(self, hash: Value, is_equal: Callable[[object], ops.Condition]) -> Place:
        keys = _stored(self.keys)

        def is_wanted(entry: Value) -> Value:
            def compare() -> list[Value]:
                is_held = keys.element is not forms.ABSENT_FORM
                return [ops.as_value(is_held and is_equal(element_at(keys, entry)[0]))]

            return ops.cond(ops.eq(self.hash_at(entry), hash), compare, lambda: [ops.as_value(False)])[0]

        slot, held, dummy = _probe(_stored(self.slots), hash, is_wanted, self.run)
        return Place(ops.where(ops.eq(held, EMPTY) & (dummy >= 0), dummy, slot), held - 1)

    def add(self, place: Place, hash: Value, key: object, *value: object) -> None:
        """For a key that `find` did not."""
        fill, used = self.get(FILL) + ops.cast(ops.eq(self.slot_at(place.slot), EMPTY), INT64), self.get(USED) + 1
        count, size = lists.length(self.hashes), lists.length(self.slots)
        for column, item in zip(self[2:], [scalar(hash, True), key, *value]):
            lists.append(column, item)
        lists.set_at(self.slots, place.slot, scalar(ops.as_value(count + 1), True))
        is_full = (fill > self.get(FILL)) & (fill * 5 >= (size - 1) * 3)
        self.put(FILL, fill)
        self._count(used)
        branch(is_full, self.grow, lambda: None)

    def _count(self, used: Value) -> None:
        self.put(USED, used)
        self.put(CHANGES, self.get(CHANGES) + 1)

    def remove(self, slot: ops.Index) -> None:
        self._drop_entry(slot, DUMMY, self.get(USED) - 1)

    def move_to_end(self, slot: ops.Index) -> None:
        entry = self.slot_at(slot) - 1
        for column in self[2:]:
            lists.append(column, lists.at(column, entry))
        self._drop_entry(slot, lists.length(self.hashes), self.get(USED))

    def _drop_entry(self, slot: ops.Index, instead: ops.Index, used: Value) -> None:
        count = lists.length(self.hashes)
        lists.set_at(self.hashes, self.slot_at(slot) - 1, REMOVED)
        lists.set_at(self.slots, slot, scalar(ops.as_value(instead), True))
        self._count(used)
        # Taking from either end must not get slower as it goes on.
        (end,) = _until([count], lambda k: (done := (k <= 0) | self._is_live(k - 1), [ops.where(done, k, k - 1)]))
        for column in self[2:]:
            lists.truncate(column, ops.smaller(end, lists.length(column)))
        first = [ops.smaller(self.get(FIRST), end)]
        self.put(FIRST, *_until(first, lambda k: (done := (k >= end) | self._is_live(k), [ops.where(done, k, k + 1)])))
        branch(end > 2 * (self.get(USED) + lists.length(self.slots)), self._close_gaps, lambda: None)

    def _is_live(self, entry: Value) -> Value:
        return ops.ne(self.hash_at(ops.larger(entry, 0)), REMOVED)

    def slot_of(self, entry: ops.Index) -> Value:
        return _probe(_stored(self.slots), self.hash_at(entry), lambda other: ops.eq(other, entry), self.run)[0]

    def grow(self) -> None:
        used = self.get(USED)
        self.resize(ops.where(used > _LARGE, used * 2, used * 4))

    def resize(self, least: ops.Index) -> None:
        """To the first size above `least`, without dummies."""
        (size,) = _until([LEAST_SIZE], lambda size: (done := size > least, [ops.where(done, size, size * 2)]))
        old = _stored(self.slots)

        def move(k: Value, new: Items) -> Items:
            def enter() -> list[Value]:
                slot = _probe(new, self.hash_at(held - 1), lambda _: ops.as_value(False), self.run)[0]
                return new.with_leaves(slot, [held], is_old=True).columns

            held = _number(old, k)
            return Items(INTEGER, ops.cond(held > EMPTY, enter, lambda: new.columns), size)

        lists.assign_all(self.slots, [_numbers(size, lambda _: EMPTY).filled(old.length, move)])
        self.put(FILL, self.get(USED))

    def _close_gaps(self) -> None:
        """Number the live entries anew."""
        count, slots = lists.length(self.hashes), _stored(self.slots)

        def number(k: Value, live: Value, olds: Value, news: Value) -> list[Value]:
            return [live + ops.cast(self._is_live(k), INT64), ops.list_set(olds, live, k), ops.list_set(news, k, live)]

        live, olds, news = ops.repeat(count, [ops.as_value(0), *empty(INTEGER).columns * 2], number)

        def renumbered(k: Value) -> Value:
            held = _number(slots, k)
            return ops.where(held > EMPTY, ops.list_get(news, ops.larger(held - 1, 0)) + 1, held)

        lists.assign_all(self.slots, [_numbers(slots.length, renumbered)])
        for column in self[2:]:
            kept = _stored(column).gathered(ops.smaller(live, lists.length(column)), lambda k: ops.list_get(olds, k))
            lists.assign_all(column, [kept])
        self.put(FIRST, 0)

    def clear(self) -> None:
        for column in self[2:]:
            lists.truncate(column, 0)
        lists.assign_all(self.slots, [_numbers(LEAST_SIZE, lambda _: EMPTY)])
        self.put(CHANGES, self.get(CHANGES) + 1)
        for field in (USED, FILL, FIRST, IS_UNORDERED):
            self.put(field, 0)

    def become(self, other: "Table") -> None:
        """Take a copy of all that another table holds, in the same places."""
        changes, finger = self.get(CHANGES), self.get(FINGER)
        for own, theirs in zip(self, other):
            lists.assign_all(own, theirs)
        self.put(CHANGES, changes + 1)
        self.put(FINGER, finger)


class _UnorderedTable(Table):
    """The order of its slots never shows, so it jumps at once, as CPython's dict does. Close keys then form no runs."""

    __slots__ = ()
    run = 0


def table_of(container: object, parts: Sequence[list[object]]) -> Table:
    is_ordered = isinstance(container, set) and ORDERED_SETS <= current_trace().policy.shared
    return (Table if is_ordered else _UnorderedTable)(*parts)


def filled(real: dict[object, object] | set[object], *parts: list[object]) -> object:
    """A real dict or set, with what the real parts of a table hold."""
    _, slots, hashes, keys, values = parts
    if isinstance(real, set):
        real.update(keys[held - 1] for held in slots if held > EMPTY)  # type: ignore[operator]
    else:
        for key, value, hash in zip(keys, values, hashes):
            if hash != REMOVED:
                real[key] = value
    return real
