"""Random histories of sets, dicts, heaps and sorts, in which order and ties must be CPython's."""

import bisect
import heapq

import numpy as np
import pytest

import to_static as ts


def set_history(keys, steps):
    members, orders = set(), []
    for key, step in zip(keys, steps):
        if step < 6:
            members.add(key)
        elif step < 8:
            members.discard(key)
        elif members:
            orders.append(members.pop())
    return orders, list(members)


def dict_history(keys, steps):
    table, taken = {}, []
    for key, step in zip(keys, steps):
        if step < 6:
            table[key, step % 2] = step
        elif step < 9:
            taken.append(table.pop((key, step % 2), -1))
        elif table:
            taken.append(table.popitem()[1])
    return taken, list(table.items())


def heap_history(keys, steps):
    heap, taken, ordered = [], [], []
    for key, step in zip(keys, steps):
        if step < 6:
            heapq.heappush(heap, (step, key))
            bisect.insort(ordered, (step, key), key=lambda pair: pair[0])
        elif heap:
            taken.append(heapq.heappop(heap) if step < 9 else heapq.heapreplace(heap, (3, key)))
    return taken, heap, ordered, sorted(zip(steps, keys), key=lambda pair: pair[0], reverse=True)


def hashes(keys, steps):
    return [(hash(key), hash((key, step))) for key, step in zip(keys, steps)]


def random_keys(draw, dtype):
    scale = draw.choice([5, 300, 2.0**40, 2.0**62])
    keys = np.round(draw.uniform(-1, 1, 400) * scale, 1) * (1e-300 if dtype is float and scale > 2**50 else 1)
    return draw.choice(keys, 400).astype(dtype)


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("history", [set_history, dict_history, heap_history, hashes])
def test_a_history_ends_as_in_python(history, dtype):
    compiled, draw = ts.to_static(history), np.random.default_rng(0)
    for _ in range(25):
        arguments = random_keys(draw, dtype), draw.integers(0, 10, 400)
        assert repr(compiled(*arguments)) == repr(history(*arguments))
