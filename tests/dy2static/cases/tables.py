"""Dicts and sets whose keys only the run knows."""

import collections
import copy
import dataclasses

import numpy as np

from tests.dy2static.registry import case, rand, scenario


def keys(count, high, seed=0):
    return np.random.default_rng(seed).integers(-2, high, count)


WEIGHTED = (rand(30), keys(30, 9)), (rand(30, seed=1), keys(30, 40, 1))
KEYS = (keys(40, 9),), (keys(40, 300, 1),)


@case((rand(60, 2) * 2,), (rand(60, 2, seed=1) * 9,))
def cells_counted(points):
    counts = {}
    for k in range(len(points)):
        cell = (int(points[k, 0]), int(points[k, 1]))
        if cell in counts:
            counts[cell] += 1
        else:
            counts[cell] = 1
    return len(counts), max(counts.values()), counts


@case(*WEIGHTED, grad=True)
def totals_by_group(x, groups):
    totals = collections.defaultdict(float)
    for value, group in zip(x, groups):
        totals[group] += value * value
    return sum(np.sin(total) * key for key, total in totals.items())


@case(*WEIGHTED, grad=True)
def lists_by_group(x, groups):
    members = collections.defaultdict(list)
    for value, group in zip(x, groups):
        members[group % 5].append(value)
    return sum(max(values) * len(values) for values in members.values())


@case(*KEYS)
def counter_methods(given):
    counts = collections.Counter(given)
    counts.update(given[:5] * 2)
    counts.subtract({3: 1})
    del counts[1000]
    return counts.most_common(3), counts.total(), counts[999], counts, counts - collections.Counter(given[:9])


@case(*KEYS)
def entries_come_and_go(given):
    last, taken = {}, 0
    for position, key in enumerate(given):
        if key % 3 == 0:
            taken += last.pop(key - 1, -1)
        elif key in last and position % 2:
            del last[key]
        else:
            taken += last.setdefault(key, position) + last.get(key + 1, 0)
    newest = last.popitem()
    return taken, newest, list(last), list(reversed(last.values())), next(iter(last.items()))


@case(*KEYS)
def least_recently_used(given):
    cache, misses = collections.OrderedDict(), 0
    for key in given:
        if key in cache:
            cache.move_to_end(key)
        else:
            cache[key], misses = key * 2, misses + 1
            if len(cache) > 4:
                cache.popitem(last=False)
    return misses, cache


@case((keys(9, 5), np.int64(2)), (keys(9, 5), np.int64(77)))
def missing_key(given, wanted):
    return {key: key * 0.5 for key in given}[wanted]


@case(*KEYS)
def grows_in_its_own_loop(given):
    table = dict.fromkeys(given, 0)
    for key in table:
        if key > 100:
            table[-key] = 1
    return table


@case((np.array([1.0, 2.5, -0.0, 1e300, np.inf, 2.5, 5e-324, -3.0]),))
def numbers_of_any_type_are_one_key(x):
    table = {1: "int", 0: "zero", -3: "minus"}
    for value in x:
        table[value] = "float"
    return table, set(x)


@case(*KEYS)
def copies_and_comparisons(given):
    first = {key: position for position, key in enumerate(given)}
    second, same = first.copy(), first
    second[given[0]] += 1
    merged = {**first, 1000: 0} | {given[1]: -5}
    return (
        first == second,
        first == copy.copy(first),
        first is same,
        first is second,
        merged,
        dict(zip(first, second.values())),
    )


@case(*KEYS)
def set_in_pythons_order(given):
    seen = set()
    for key in given:
        if key * 7 in seen:
            seen.remove(key * 7)
        else:
            seen.add(key * 7)
    return list(seen), seen.pop(), sorted(seen), 7 in seen, seen


@case(*KEYS)
def set_algebra(given):
    a, b = set(given[:25]), {key + 1 for key in given[15:]}
    return list(a | b), list(a & b), list(a - b), list(a ^ b), a <= b, a.isdisjoint(b), list({1, 9, 17} | a)


@case((keys(12, 4), keys(12, 4, 1)))
def set_of_pairs(rows, columns):
    alive = {(int(i), int(j)) for i, j in zip(rows, columns)}
    for _ in range(2):
        near = collections.Counter((i + a, j + b) for i, j in alive for a in (-1, 1) for b in (0, 1))
        alive = {cell for cell, count in near.items() if count == 2 or (count == 1 and cell in alive)}
    return list(alive)


@case((keys(20, 6), keys(20, 6, 1)))
def dict_of_sets(starts, ends):
    graph = {}
    for a, b in zip(starts, ends):
        graph.setdefault(a, set()).add(b)
    return {node: len(others) for node, others in graph.items()}, graph[starts[0]]


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int
    column: int


@case(*KEYS)
def dataclasses_as_keys(given):
    visits = {}
    for key in given:
        cell = Cell(key % 3, key % 4)
        visits[cell] = visits.get(cell, 0) + 1
    return visits


SQUARES = {k: k * k * 0.5 for k in range(-5, 200, 2)}


@case(*KEYS)
def large_known_dict(given):
    return sum(SQUARES.get(key, -1.0) + (key + 1 in SQUARES) for key in given)


@case((keys(9, 30), {1: 2, 3: 4}, {5}))
def callers_dict_and_set_gain_keys(given, counts, seen):
    for key in given:
        counts[key] = counts.get(key, 0) + 1
        seen.add(key)
    return len(counts)


@case((np.array([1.0, np.nan]),), refused="NaN is used as a key")
def nan_as_a_key(x):
    return len(set(x))


class Result(dict):
    __setattr__ = dict.__setitem__

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@case((rand(3),), (rand(3) + 9,))
def dict_subclass(x):
    result = Result(x=x / 2, steps=0)
    while result.x.sum() > 1:
        result.x, result.steps = result.x / 2, result.steps + 1
    return result, hasattr(result, "message")


class Doubling(dict):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def __missing__(self, key):
        self[key] = key * self.scale
        return self[key]

    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


@case(*WEIGHTED, grad=True)
def dict_subclass_with_hooks(x, given):
    table = Doubling(x[0])
    return sum(table[key] * value for key, value in zip(given, x)) + len(table)


@scenario()
def subclass_from_the_caller(jit):
    @jit
    def step(table, x):
        table[3] = table[1] + x.sum()
        return table.scale

    table = Doubling(1.5)
    return [step(table, rand(2, seed=k)) for k in range(3)], dict(table)


@scenario()
def large_dict_is_guarded_key_by_key(jit):
    table = {f"key{k}": (k, k + 1.0) for k in range(100)}
    some = jit(lambda x: x * table["key7"][1] + table.get("extra", 0.0) + ("key9" in table))
    whole = jit(lambda x: x * table["key7"][0] + len(table))
    seen = []
    for change in [{}, {"key8": None}, {"key7": (1, 2.5)}, {"extra": 4.0}]:
        table.update(change)
        seen += some(rand(2)), whole(rand(2))
    return seen
