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


def above(x, least):
    for value in x:
        if value > least:
            yield value


@case(*VALUES, grad=True)
def first_item_is_taken_and_then_the_rest(x):
    items = above(x, 0.0)
    return next(items, 0.5) * 2, next(items, 1.5), sum(items, 0.0), next(items, None)


@case(*VALUES, (np.full(3, -1.0),))
def next_raises_at_the_end(x):
    items = (value * 2 for value in x if value > 0)
    return next(items) + next(items)


@case(*VALUES, grad=True)
def two_generators_are_zipped(x):
    return sum((k * a * b for k, (a, b) in enumerate(zip(above(x, -0.5), above(-x, -0.2)), 1)), 0.0)


@case(*VALUES)
def sorted_streams_are_merged(x):
    left, right, merged = above(np.sort(x), -1), above(np.sort(-x), 0), []
    a, b = next(left, None), next(right, None)
    while a is not None and b is not None:
        if a < b:
            merged.append(a)
            a = next(left, None)
        else:
            merged.append(b)
            b = next(right, None)
    return merged


@case(*VALUES)
def itertools_cut_a_generator(x):
    return (
        list(itertools.takewhile(lambda value: value < 1, above(x, -0.5))),
        list(itertools.dropwhile(lambda value: value < 1, above(x, -0.5))),
        list(itertools.islice(above(x, -1), 1, 6, 2)),
        list(itertools.islice(above(x, -1), 0)),
    )


@case(*VALUES)
def endless_generator_sees_what_its_reader_changes(x):
    limit = 0.0

    def rising():
        position = 0
        while True:
            position += 1
            for k, (a, b) in enumerate(zip(x, reversed(x))):
                if a + position < limit:
                    continue
                if b > 1.5:
                    break
                yield a + position * sum(b for b in range(k))
            else:
                yield -1.0
            yield float(position)

    items, seen = rising(), []
    for _ in range(20):
        seen.append(next(items))
        limit, x[0] = limit + 0.3, x[0] + 0.25
    return seen


def orders(items):
    if len(items) <= 1:
        yield items
        return
    for k in range(len(items)):
        for rest in orders(items[:k] + items[k + 1 :]):
            yield [items[k], *rest]


@case((rand(5, 5),), grad=True)
def generator_builds_on_its_own_items(distances):
    tours = orders(list(range(len(distances))))
    return min(sum(distances[a, b] for a, b in zip(tour, tour[1:])) for tour in tours)


@case(*VALUES)
def stepped_generator_ends_with_its_error(x):
    def checked():
        for value in x:
            if value > 1:
                raise ValueError("too large")
            if value < -1:
                next(iter(()))
            yield value

    items, count = checked(), 0
    try:
        while next(items, None) is not None:
            count += 1
    except ValueError:
        return count, next(items, 7.0)
    except RuntimeError:
        return -count, 0.0
    return count, 1.0


def primes():
    found = []
    for number in itertools.count(2):
        if all(number % prime for prime in found):
            found.append(number)
            yield number


@case((np.int64(5),), (np.int64(0),))
def endless_generator_goes_on_after_a_slice(count):
    items = primes()
    return list(itertools.islice(items, int(count))), next(items)
