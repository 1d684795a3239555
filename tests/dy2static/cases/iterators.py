"""Loops over `np.ndindex`, `np.ndenumerate` and `itertools`, also of sizes that only the run knows."""

import itertools
import operator

import numpy as np

from tests.dy2static.registry import case, rand

GRIDS = (rand(3, 4),), (rand(5, 2, seed=1),), (rand(12, 11, seed=2),), (rand(0, 3),)
VECTORS = (rand(7),), (rand(12, seed=1),), (rand(2, seed=2),), (-np.ones(3),)


@case(*GRIDS, grad=True)
def ndindex_with_every_jump(a):
    total, last = 0.0, (-1, -1)
    for i, j in np.ndindex(a.shape):
        if a[i, j] < -1:
            continue
        if a[i, j] > 1.7:
            break
        total, last = total * 0.9 + a[i, j] * i, (i, j)
    else:
        total = -total
    return total, last


@case((rand(2, 3, 2),), (rand(3, 1, 4),), (rand(1, 2, 1, 2, 2, 1, 2),), (np.array(2.0),), grad=True)
def ndindex_of_any_rank(a):
    out = np.zeros_like(a)
    for number, index in enumerate(np.ndindex(*a.shape)):
        out[index] = a[index] * number
    for index in np.ndindex(a.shape):
        out[index] += a[index] * sum(index)
    return out


@case(*VECTORS)
def ndindex_of_a_size_from_data(x):
    count = int((x > 0).sum())
    for i, j in np.ndindex(count - 1, count):
        if x[i] * x[j] < -0.2:
            return i, j
    return -1, -1


@case(*GRIDS, grad=True)
def ndenumerate_sees_writes(a):
    a = a.T.copy()
    for (i, j), value in np.ndenumerate(a):
        a[i, (j + 1) % a.shape[1]] += 0.5 * value
    return a, sum(value * index[0] for index, value in np.ndenumerate(a.T))


@case(*VECTORS, grad=True)
def product_takes_its_items_first(x):
    x, total = x.copy(), 0.0
    for a, k, sign in itertools.product(x, range(1, len(x[x > 0]) + 1), (1, -0.5)):
        x[0] += 0.01
        total += a * k * sign
    return total, x


@case(*VECTORS)
def product_of_unlike_things(x):
    seen = {}
    for name, function, k in itertools.product("ab", [np.sin, np.cos], range(2)):
        seen[name, function.__name__, k] = function(x) * k
    return list(seen.values()), list(itertools.product(range(2), repeat=2)), list(itertools.product())


@case((rand(9),), (rand(9, seed=1),))
def every_subset(x):
    best = -np.inf
    for bits in itertools.product((0, 1), repeat=9):
        best = max(best, np.sin((np.array(bits) * x).sum()))
    return best


@case(*VECTORS, grad=True)
def combinations_and_permutations(x):
    total = 0.0
    for i, j in itertools.combinations(range(len(x)), 2):
        total = 0.9 * total + x[i] * x[j] * j
    for a, b, c in itertools.combinations(x[x > -0.5], 3):
        total = 0.9 * total + a - b * c
    for a, b in itertools.combinations_with_replacement(x, 2):
        total = 0.9 * total + a * a * b
    for a, b, c in itertools.permutations(x[:5], 3):
        total = 0.9 * total + a * a - b * c + c
    return total


@case(*VECTORS, (rand(25),))
def combinations_by_number(x):
    pairs = [k * i + j for k, (i, j) in enumerate(itertools.combinations(range(len(x)), 2))]
    triples = [k * i + j - m for k, (i, j, m) in enumerate(itertools.combinations(range((x > -1).sum()), 3))]
    return pairs, triples, tuple(itertools.combinations("abcde", 3))


@case(*VECTORS, grad=True)
def streams(x):
    x, total = x.copy(), 0.0
    kept = x[x > -0.9]
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        x[k + 1] = a - b
    for item in itertools.chain(kept, [1.0, 2.0], itertools.repeat(x[0], len(kept))):
        total = 0.5 * total + item
    for item in itertools.islice(kept, 1, None, 2):
        total = 0.5 * total + item
    for item in itertools.chain.from_iterable(np.outer(kept, x)):
        total = 0.5 * total + item
    sums = list(itertools.accumulate(kept))
    return x, total, np.array(sums), np.array(list(itertools.accumulate(kept, operator.mul, initial=2.0)))


@case(*VECTORS)
def an_iterator_that_is_taken_up_again(x):
    pairs, numbers = itertools.product(range(3), range(2)), iter(range(9))
    for i, j in pairs:
        if i == j == 1:
            break
    heads = [list(itertools.islice(numbers, 2)) for _ in range(2)]
    return x * len(list(pairs)), heads, list(pairs), next(numbers)


@case(*VECTORS)
def stepping_by_next(x):
    cells = np.ndindex(2, len(x))
    next(cells)
    return next(cells), [x[j] * i for i, j in cells]
