"""Generators that yield under run-time conditions, or a run-time number of times."""

import itertools

import numpy as np

from tests.dy2static.registry import case, rand

VALUES = (rand(15),), (rand(15, seed=1),)


def peaks(x):
    for k in range(1, len(x) - 1):
        if x[k - 1] < x[k] > x[k + 1]:
            yield k, x[k]


@case(*VALUES, grad=True)
def yields_under_a_condition(x):
    total = sum(k * value for k, value in peaks(x))
    for rank, (_, value) in enumerate(peaks(-x)):
        if rank > 1:
            break
        total *= value
    return total + next(peaks(x))[1] + len(list(peaks(x * x)))


def hailstones(n):
    while n != 1:
        yield n
        n = 3 * n + 1 if n % 2 else n // 2
        if n > 500:
            return "too large"
    yield 1


@case((np.int64(7),), (np.int64(27),))
def yields_a_run_time_number_of_times(n):
    return list(hailstones(n)), max(hailstones(n)), [a * b for a, b in zip(hailstones(n), [1, 2, 3])]


@case(*VALUES, grad=True)
def inner_generator_runs_in_step_with_its_loop(x):
    level = 0.0

    def above(scale=1.0):
        for value in x:
            if value > level:
                yield value * scale

    for value in above():
        level = value / 2
    return level + np.array(list(above(2.0))).sum()


def halves(low, high, x):
    if high - low <= 1:
        if x[low] > 0:
            yield x[low]
    else:
        yield from halves(low, (low + high) // 2, x)
        yield from [0.25]
        yield from halves((low + high) // 2, high, x)


@case((rand(15), np.int64(15)), (rand(15), np.int64(6)), grad=True)
def recursive_generator(x, count):
    total = 0.0
    for value in halves(0, count, x):
        total = total * 0.9 + value
        if total > 2.5:
            break
    return total


class Positive:
    def __init__(self, values):
        self.values = values

    def __iter__(self):
        for value in self.values:
            if value > 0:
                yield value


@case(*VALUES)
def iterable_of_the_users(x):
    return sorted(Positive(x)), x[0] in Positive(x), set(Positive(x))


def doubled(x):
    for value in x:
        yield value * 2


@case((rand(5),))
def generator_goes_on_after_a_loop(x):
    values = doubled(x)
    for first in values:  # noqa: B007
        break
    return first, next(values), list(values), list(values)


def noisy(x):
    for value in x:
        print("made")
        if value > 0:
            yield value


@case(*VALUES)
def generator_stops_with_its_loop(x):
    return list(itertools.islice(noisy(x), 2)), any(value > 1 for value in noisy(x))
