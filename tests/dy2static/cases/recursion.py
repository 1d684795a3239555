"""Functions that call themselves, or each other, to a depth that only the run knows."""

import functools
import math
import sys
import threading

import numpy as np

from tests.dy2static.registry import case, rand, scenario


def bisected(f, a, b, tolerance):
    middle = (a + b) / 2
    whole, halves = (b - a) * f(middle), (b - a) * (f((a + middle) / 2) + f((middle + b) / 2)) / 2
    if abs(whole - halves) < tolerance:
        return halves
    return bisected(f, a, middle, tolerance / 2) + bisected(f, middle, b, tolerance=tolerance / 2)


@case((np.array([1.3, 2.0]),), (np.array([0.2, 1.0]),), grad=True)
def adaptive_integral(p):
    return bisected(lambda t: math.sin(p[0] * t * t), 0.0, p[1], 1e-3)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case((np.int64(0),), (np.int64(11),))
def two_calls(n):
    return fibonacci(n)


@case((rand(2),), grad=True)
def known_depth_with_many_calls(x):
    return x * fibonacci(15)


def falls(x):
    return x if x < 0.1 else 0.5 * rises(x * 0.3)


def rises(x):
    return np.sin(falls(x * 1.5)) + x


@case((np.array([5.0]),), (np.array([0.05]),), grad=True)
def mutual(x):
    return falls(x[0]) + rises(x[0])


def outer(x, n):
    return x if n <= 0 else inner(x * 1.1, n, n) + 0.5


def inner(x, n, k):
    return outer(np.sin(x), n - 1) if k <= 0 else inner(x + 0.1, n, k - 1) * np.cos(x)


@case((rand(1), np.int64(4)), grad=True)
def mutual_and_direct(x, n):
    return outer(x[0], n)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1) if n == 0 else ackermann(m - 1, ackermann(m, n - 1))


@case((np.int64(2), np.int64(3)))
def call_as_argument(m, n):
    return ackermann(m, n)


def quicksort(a, low, high):
    if low < high:
        place = low
        for k in range(low, high):
            if a[k] < a[high]:
                a[k], a[place] = a[place], a[k]
                place += 1
        a[place], a[high] = a[high], a[place]
        quicksort(a, low, place - 1)
        quicksort(a, place + 1, high)


@case((rand(40),), grad=True)
def writes_to_an_argument(x):
    quicksort(x, 0, len(x) - 1)
    return x * np.arange(len(x))


def merged(a):
    if len(a) <= 1:
        return a
    left, right, result = merged(a[: len(a) // 2]), merged(a[len(a) // 2 :]), []
    i = j = 0
    while i < len(left) and j < len(right):
        if right[j] < left[i]:
            result.append(right[j])
            j += 1
        else:
            result.append(left[i])
            i += 1
    return result + left[i:] + right[j:]


@case((rand(14),), grad=True)
def lists_wait_for_a_call(x):
    return np.array(merged([v for v in x if v > -1]))


def partitioned(a):
    if len(a) < 2:
        return a
    return np.concatenate([partitioned(a[a < a[0]]), a[:1], partitioned(a[a > a[0]])])


@case((rand(12),), grad=True)
def arrays_of_any_size(x):
    return partitioned(x).cumsum()


@case((np.int64(5),), (np.int64(1),))
def queens(n):
    columns, found = np.zeros(8, int), 0

    def place(row):
        nonlocal found
        if row == n:
            found += 1
            return
        for column in range(n):
            for other in range(row):
                if columns[other] == column or abs(columns[other] - column) == row - other:
                    break
            else:
                columns[row] = column
                place(row + 1)

    place(0)
    return found, columns


def negamax(scores, node, alpha, beta, visited):
    visited.append(node)
    if 3 * node + 3 >= len(scores):
        return scores[node]
    best = -np.inf
    for child in range(3 * node + 1, 3 * node + 4):
        best = max(best, -negamax(scores, child, -beta, -alpha, visited))
        alpha = max(alpha, best)
        if alpha >= beta:
            break
    return best


@case((rand(121),), grad=True)
def pruned_search(scores):
    visited = []
    return negamax(scores, 0, -np.inf, np.inf, visited), visited


class Forest:
    def __init__(self, size):
        self.parent, self.finds = list(range(size)), 0

    def find(self, k):
        self.finds += 1
        if self.parent[k] != k:
            self.parent[k] = self.find(self.parent[k])
        return self.parent[k]


@case((np.random.default_rng(0).integers(0, 20, (25, 2)),))
def union_find(edges):
    forest = Forest(20)
    for a, b in edges:
        forest.parent[forest.find(a)] = forest.find(b)
    return [int(forest.find(k)) for k in range(20)], forest.finds


def descend(x, log):
    if x < 0:
        raise ValueError(f"fell to {x:.1f}")
    log[0] += x
    return 1.0 if x < 0.5 else descend(x - 1, log) * x


@case((np.array([4.2]),), (np.array([4.7]),), grad=True)
def exception_through_calls(x):
    log = np.zeros(1)
    try:
        return descend(x[0], log) + log
    except ValueError:
        return -log


@case((np.array([4.2]), np.zeros(1)), (np.array([4.7]), np.zeros(1)))
def uncaught_exception(x, log):
    return descend(x[0], log)


def recovers(x):
    if x < 1:
        raise KeyError(x)
    try:
        return recovers(x / 2) + x
    except KeyError as error:
        return error.args[0] * 3
    finally:
        print("leaving", round(x))


@case((np.float64(9.5),), (np.float64(0.5),))
def handlers_at_each_level(x):
    return recovers(x)


def search(table, wanted, low, high):
    if low >= high:
        return None
    middle = (low + high) // 2
    if table[middle] == wanted:
        return middle, "found"
    return search(table, wanted, middle + 1, high) if table[middle] < wanted else search(table, wanted, low, middle)


@case((np.arange(50) * 2, np.int64(14)), (np.arange(50) * 2, np.int64(15)))
def result_of_two_kinds(table, wanted):
    return search(table, wanted, 0, len(table))


def endless(x):
    return endless(x + 1) * 2


def runaway(x):
    return x if x < 0 else runaway(x + 1) + 1


@case((np.float64(1),))
def no_base_case(x):
    return endless(x)


@case((np.float64(1),), (np.float64(-1),))
def base_case_never_met(x):
    return runaway(x)


@case((np.float64(1),), (np.float64(-1),))
def recursion_error_caught(x):
    try:
        return runaway(x)
    except RecursionError:
        return x * 7


def countdown(n):
    return 0 if n <= 0 else countdown(n - 1) + 1


def outcome(function, argument):
    try:
        return int(function(argument))
    except RecursionError:
        return "too deep"


@scenario()
def the_limit_is_pythons(jit):
    function, limit = jit(countdown), sys.getrecursionlimit()
    found = [outcome(function, np.int64(limit + 10))]
    sys.setrecursionlimit(limit + 2000)
    try:
        return [*found, outcome(function, np.int64(limit + 10))]
    finally:
        sys.setrecursionlimit(limit)


@scenario()
def in_a_thread_with_a_small_stack(jit):
    found, before = [], threading.stack_size(512 << 10)
    try:
        thread = threading.Thread(
            target=lambda: found.extend(outcome(jit(f), np.float64(1)) for f in (endless, runaway))
        )
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    return found


@functools.cache
def routes(rows, columns):
    return 1 if rows == 0 or columns == 0 else (routes(rows - 1, columns) + routes(rows, columns - 1)) % 1009


@case((np.int64(30), np.int64(25)), (np.int64(0), np.int64(3)))
def cached_recursion_is_not_exponential(rows, columns):
    return routes(int(rows), int(columns)) + routes(40, 3)


@case((np.abs(rand(24)), np.arange(24) % 7 + 1), grad=True)
def knapsack_with_its_own_cache(worth, weights):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def best(item, room):
        if item == len(worth):
            return 0.0
        left = best(item + 1, room)
        return max(left, worth[item] + best(item + 1, room - weights[item])) if weights[item] <= room else left

    return best(0, 40) + best.cache_info().hits


@case((np.arange(30) ** 2 % 7,))
def bounded_cache_forgets(keys):
    calls = []

    @functools.lru_cache(2)
    def noted(key):
        calls.append(key)
        return key * 2

    return [noted(key) for key in keys], calls, tuple(noted.cache_info())
