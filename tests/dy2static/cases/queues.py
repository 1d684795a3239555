"""Deques, heaps, sorted lists, and lists that hold lists or objects."""

import bisect
import collections
import dataclasses
import heapq

import numpy as np

from tests.dy2static.registry import case, rand


def integers(high, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape)


VALUES = (rand(20),), (rand(20, seed=1),)


@case((np.abs(rand(12, 3)) + 0.1, integers(12, 12, 3)), grad=True)
def shortest_paths(lengths, neighbours):
    best = np.full(len(neighbours), 99.0)
    best[0] = 0.0
    queue = [(0.0, 0)]
    while queue:
        distance, node = heapq.heappop(queue)
        if distance > best[node]:
            continue
        for other, length in zip(neighbours[node], lengths[node]):
            if distance + length < best[other]:
                best[other] = distance + length
                heapq.heappush(queue, (distance + length, other))
    return best


@case((integers(5, 20),), (integers(50, 20, seed=1),))
def heap_lies_as_in_python(given):
    heap = [(key, position % 3) for position, key in enumerate(given)]
    heapq.heapify(heap)
    taken = heapq.heapreplace(heap, (3, 0)), heapq.heappushpop(heap, (2, 1))
    return taken, heap, heapq.nlargest(3, given)


@case((rand(3), np.int64(2)), (rand(3), np.int64(4)))
def pop_from_an_empty_heap(x, count):
    heap = sorted(x)
    return [heapq.heappop(heap) for _ in range(count)]


@case((rand(7, 7) < 0.6,), (rand(7, 7, seed=2) < 0.6,))
def flood_fill(is_open):
    n = len(is_open)
    steps, queue = np.full((n, n), -1), collections.deque([(n // 2, n // 2)])
    steps[n // 2, n // 2] = 0
    while queue:
        i, j = queue.popleft()
        for a, b in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)):
            if 0 <= a < n and 0 <= b < n and is_open[a, b] and steps[a, b] < 0:
                steps[a, b] = steps[i, j] + 1
                queue.append((a, b))
    return steps


@case(*VALUES, grad=True)
def moving_window(x):
    window, total = collections.deque(maxlen=4), 0.0
    for value in x:
        if value > -0.5:
            window.append(value)
        else:
            window.appendleft(value * 2)
        total += np.mean(window) * window[0] + max(window)
    return total


@case(*VALUES)
def deque_methods(x):
    queue = collections.deque(value for value in x if value > 0)
    queue.rotate(3)
    queue.extendleft(x[:2])
    queue.rotate(-1)
    queue[1] = queue.pop()
    del queue[2]
    return queue, list(reversed(queue)), x[0] in queue, queue.maxlen, len(queue.copy())


@case((rand(4),), (-np.ones(4),))
def deque_changed_in_its_loop(x):
    queue = collections.deque(x)
    for value in queue:
        if value > 0:
            queue.rotate()
    return queue.popleft()


@case(*VALUES, grad=True)
def running_median(x):
    ordered, total = [], 0.0
    for value in x:
        bisect.insort(ordered, value)
        total += ordered[len(ordered) // 2] * bisect.bisect_left(ordered, 0.0)
    return total


@case((integers(4, 25),), (integers(9, 25, seed=1),))
def sort_is_stable(given):
    pairs = [(key, position) for position, key in enumerate(given) if key != 2]
    pairs.sort(key=lambda pair: pair[0], reverse=True)
    return pairs, sorted(pairs, key=lambda pair: pair[1] % 3), bisect.bisect(np.sort(given), 2)


@case(*VALUES)
def list_changed_at_both_ends(x):
    items, taken = [], 0.0
    for position, value in enumerate(x):
        items.insert(0 if value > 0 else position // 2, value)
        if value < -0.8:
            taken += items.pop(0)
    del items[1:3]
    items[2:4] = [taken]
    return items


@case((rand(9), integers(9, 14, 2)), grad=True)
def adjacency_lists(x, edges):
    near = [[] for _ in range(len(x))]
    for a, b in edges:
        near[a].append(b)
        near[b].append(a)
    return sum(x[node] * x[other] ** 2 for node, others in enumerate(near) for other in others)


@case(*VALUES)
def runs_of_one_sign(x):
    runs = [[]]
    for value in x:
        if runs[-1] and value * runs[-1][-1] < 0:
            runs.append([])
        runs[-1].append(value)
    return runs, runs[0] is runs[-1]


@case((integers(3, 12), integers(3, 40, seed=1)))
def edit_distance(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i][j] = i + j
            else:
                kept = table[i - 1][j - 1] + int(a[i - 1] != b[j - 1])
                table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, kept)
    return table[-1][-1]


@dataclasses.dataclass(order=True)
class Event:
    time: float
    who: int


@case((np.array([0.7, 0.93]),), grad=True)
def events_in_a_sorted_list(x):
    queue, total = [Event(x[0], 0)], 0.0
    while queue:
        queue.sort(key=lambda event: event.time)
        event = queue.pop(0)
        total = total * 0.9 + event.time
        if event.time < 2:
            queue += [Event(event.time + x[0], event.who + 1), Event(event.time + x[1], event.who + 1)]
    return total


@case((np.array([0.7, 0.93]),), grad=True)
def events_in_a_heap(x):
    queue, total = [Event(x[0], 0)], 0.0
    while queue:
        event = heapq.heappop(queue)
        total = total * 0.9 + event.time
        for delay in x if event.time < 2 else x[:0]:
            heapq.heappush(queue, Event(event.time + delay, event.who + 1))
    return total


class Agent:
    def __init__(self, energy):
        self.energy, self.age = energy, 0

    def feed(self, other):
        self.energy += 0.1 * other.energy


@case(*VALUES, grad=True)
def agents_are_born_and_die(x):
    agents = [Agent(energy) for energy in x]
    for _ in range(3):
        for agent in agents:
            agent.age += 1
            for other in agents:
                if other is not agent and abs(other.energy - agent.energy) < 0.2:
                    agent.feed(other)
        agents = [agent for agent in agents if agent.energy > -1] + [
            Agent(a.energy / 3) for a in agents if a.energy > 1
        ]
    return sum(agent.energy * agent.age for agent in agents)


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def inserted(node, key):
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = inserted(node.left, key)
    else:
        node.right = inserted(node.right, key)
    return node


def depth_weighted(node, depth):
    if node is None:
        return 0.0
    return node.key * depth + depth_weighted(node.left, depth + 1) + depth_weighted(node.right, depth + 1)


@case(*VALUES, grad=True)
def search_tree(x):
    root = None
    for key in x:
        root = inserted(root, key)
    return depth_weighted(root, 1)


@dataclasses.dataclass
class Link:
    value: float
    rest: object = None


@case(*VALUES)
def linked_list_is_returned(x):
    head = None
    for value in x:
        if value > 0:
            head = Link(value, head)
    return head


@case(*VALUES)
def attribute_that_only_some_have(x):
    agents = [Agent(energy) for energy in x]
    for agent in agents:
        if agent.energy > 0:
            agent.mark = agent.energy
    return [getattr(agent, "mark", -1.0) for agent in agents]


class Stack(list):
    def push(self, value):
        self.append(value)
        self.most = max(getattr(self, "most", 0), len(self))


@case(*VALUES)
def list_subclass(x):
    stack = Stack([0.0])
    for value in x:
        while len(stack) > 1 and stack[-1] < value:
            stack.pop()
        stack.push(value)
    return list(stack), stack.most, type(stack[:1]), isinstance(stack, Stack), stack
