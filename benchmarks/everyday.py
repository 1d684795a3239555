"""Recursion, tables, queues, objects and the programs of `libraries`, beside Python and Numba.

    TO_STATIC_EXTRAS=bench ./run -m benchmarks.everyday [NAME ...]

Every system runs the same source. Each time is the best of three medians, taken in turn in one process.
"""

import collections
import copy
import dataclasses
import functools
import heapq
import math
import sys
import types

import numba
import numpy as np

import to_static as ts
from benchmarks import libraries
from benchmarks.measure import seconds_per_call

ROUNDS = 3


def dijkstra(neighbours, lengths):
    best = np.full(len(neighbours), np.inf)
    best[0] = 0.0
    queue = [(0.0, 0)]
    while queue:
        distance, node = heapq.heappop(queue)
        if distance > best[node]:
            continue
        for k in range(neighbours.shape[1]):
            other, through = neighbours[node, k], distance + lengths[node, k]
            if through < best[other]:
                best[other] = through
                heapq.heappush(queue, (through, other))
    return best


def flood_fill(is_open):
    size = len(is_open)
    steps, queue = np.full((size, size), -1), collections.deque([(size // 2, size // 2)])
    steps[size // 2, size // 2] = 0
    while queue:
        i, j = queue.popleft()
        for a, b in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)):
            if 0 <= a < size and 0 <= b < size and is_open[a, b] and steps[a, b] < 0:
                steps[a, b] = steps[i, j] + 1
                queue.append((a, b))
    return steps


def occupied_cells(points):
    counts = {}
    for k in range(len(points)):
        cell = (int(points[k, 0]), int(points[k, 1]))
        if cell in counts:
            counts[cell] += 1
        else:
            counts[cell] = 1
    return len(counts), max(counts.values())


def simpson(k, a, b, whole, tolerance):
    middle = (a + b) / 2
    at_middle = math.sin(k * middle**2)
    left = (middle - a) / 6 * (math.sin(k * a * a) + 4 * math.sin(k * ((a + middle) / 2) ** 2) + at_middle)
    right = (b - middle) / 6 * (at_middle + 4 * math.sin(k * ((middle + b) / 2) ** 2) + math.sin(k * b * b))
    if abs(left + right - whole) < tolerance:
        return left + right
    return simpson(k, a, middle, left, tolerance / 2) + simpson(k, middle, b, right, tolerance / 2)


def adaptive_quadrature(k):
    return simpson(k, 0.0, 5.0, 0.0, 1e-8)


@dataclasses.dataclass(order=True)
class Event:
    time: float
    kind: str = dataclasses.field(compare=False)
    customer: int = dataclasses.field(compare=False)


def event_simulation(gaps, services):
    events, line, waited, last = [Event(gaps[0], "arrives", 0)], collections.deque(), 0.0, 0.0
    while events:
        event = heapq.heappop(events)
        waited, last = waited + len(line) * (event.time - last), event.time
        if event.kind == "leaves":
            line.popleft()
        else:
            line.append(event.customer)
            if event.customer + 1 < len(gaps):
                heapq.heappush(events, Event(last + gaps[event.customer + 1], "arrives", event.customer + 1))
        if line and (event.kind == "leaves" or len(line) == 1):
            heapq.heappush(events, Event(last + services[line[0]], "leaves", line[0]))
    return waited / last


def root_of(parents, node):
    if parents[node] != node:
        parents[node] = root_of(parents, parents[node])
    return parents[node]


def union_find(pairs, size):
    parents = np.arange(size)
    for k in range(len(pairs)):
        a, b = root_of(parents, pairs[k, 0]), root_of(parents, pairs[k, 1])
        parents[max(a, b)] = min(a, b)
    return (parents == np.arange(size)).sum()


def negamax(leaves, node, depth, low, high):
    if depth == 0:
        return leaves[node]
    for child in range(4 * node, 4 * node + 4):
        low = max(low, -negamax(leaves, child, depth - 1, -high, -low))
        if low >= high:
            break
    return low


def game_tree(leaves):
    return negamax(leaves, 0, 9, -math.inf, math.inf)


def queens(size):
    columns, rising, falling = set(), set(), set()

    def ways(row):
        total = int(row == size)
        for column in range(size):
            if column not in columns and row - column not in rising and row + column not in falling:
                columns.add(column), rising.add(row - column), falling.add(row + column)
                total += ways(row + 1)
                columns.remove(column), rising.remove(row - column), falling.remove(row + column)
        return total

    return ways(0)


class Forager:
    def __init__(self, place, energy):
        self.place, self.energy = place, energy


def agent_model(start, noise):
    food, agents, draws = start.copy(), [Forager(5 * k, 1.0) for k in range(100)], 0
    for _ in range(100):
        born = []
        for agent in agents:
            agent.place = (agent.place + (1 if noise[draws % len(noise)] > 0.5 else -1)) % len(food)
            eaten, draws = min(food[agent.place], 1.0), draws + 1
            food[agent.place] -= eaten
            agent.energy += eaten - 0.4
            if agent.energy > 3:
                agent.energy /= 2
                born.append(Forager(agent.place, agent.energy))
        agents = [agent for agent in agents if agent.energy > 0] + born
        food += 0.2
    return sum(agent.energy for agent in agents)


def cached_knapsack(worth, weights):
    @functools.cache
    def best(item, room):
        if item == len(worth):
            return 0.0
        without = best(item + 1, room)
        return max(without, worth[item] + best(item + 1, room - weights[item])) if weights[item] <= room else without

    return best(0, 400)


def search_of_python_lists(neighbours):
    depths, queue = {0: 0}, collections.deque([0])
    while queue:
        node = queue.popleft()
        for other in neighbours[node]:
            if other not in depths:
                depths[other] = depths[node] + 1
                queue.append(other)
    return max(depths.values())


def workloads():
    rng = np.random.default_rng(0)
    return {
        dijkstra: (rng.integers(0, 5000, (5000, 6)), rng.random((5000, 6))),
        flood_fill: (rng.random((120, 120)) < 0.75,),
        occupied_cells: (rng.normal(size=(50_000, 2)) * 20,),
        adaptive_quadrature: (np.float64(3.0),),
        event_simulation: (rng.exponential(1.0, 10_000), rng.exponential(0.8, 10_000)),
        union_find: (rng.integers(0, 8000, (10_000, 2)), 8000),
        game_tree: (rng.random(4**9),),
        queens: (8,),
        agent_model: (3 * rng.random(500), rng.random(9973)),
        cached_knapsack: (rng.random(100), rng.integers(1, 30, 100)),
        search_of_python_lists: (rng.integers(0, 3000, (3000, 4)).tolist(),),
    }


def by_numba(function, arguments):
    """None if Numba does not take it. It gets all cores where the source says `prange`."""
    names = dict(function.__globals__)
    for each in (simpson, root_of, negamax, function):
        twin = types.FunctionType(each.__code__, names)
        names[each.__name__] = numba.njit(twin, parallel="prange" in each.__code__.co_names)
    try:
        names[function.__name__](*copy.deepcopy(arguments))
    except (numba.NumbaError, NotImplementedError, TypeError, ValueError):
        return None
    return names[function.__name__]


def observed(system, arguments):
    """The result, and the arrays that were passed, from a fresh start."""
    result = system(*(arguments := copy.deepcopy(arguments)))
    return [*([] if result is None else [result]), *(item for item in arguments if isinstance(item, np.ndarray))]


def main():
    print("| workload | ours, ms | Python over ours | Numba over ours |\n|---|---|---|---|")
    for function, arguments in (workloads() | libraries.workloads()).items():
        if function.__name__ not in (sys.argv[1:] or [function.__name__]):
            continue
        systems = [each for each in (ts.to_static(function), function, by_numba(function, arguments)) if each]
        for system in systems:
            for got, want in zip(observed(system, arguments), observed(function, arguments), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9)
        rounds = [[seconds_per_call(functools.partial(each, *arguments)) for each in systems] for _ in range(ROUNDS)]
        ours, python, *peer = map(min, zip(*rounds))
        last = f"{peer[0] / ours:.2f}" if peer else "refused"
        print(f"| {function.__name__} | {1e3 * ours:.3g} | {python / ours:.1f} | {last} |", flush=True)


if __name__ == "__main__":
    main()
