"""The caller's large nests of lists, tuples and dicts, and arrays and dicts that lie in lists of run-time length."""

import collections
import copy
import heapq
import math

import numpy as np

from tests.dy2static.registry import case, rand, scenario


def graph(seed, size=30):
    draw = np.random.default_rng(seed)
    return {k: [(int(v), draw.random()) for v in draw.integers(0, size, 1 + k % 4)] for k in range(size)}


def grid(seed, size=10):
    return (rand(size, size, seed=seed) > 0).astype(int).tolist()


@case((np.abs(rand(30)), graph(0)), (np.abs(rand(30)), graph(1)), grad=True)
def shortest_paths_in_a_dict_of_lists(tolls, edges):
    best, waiting = {0: tolls[0]}, [(tolls[0], 0)]
    while waiting:
        distance, node = heapq.heappop(waiting)
        for other, weight in edges[node]:
            if distance + weight + tolls[other] < best.get(other, math.inf):
                best[other] = distance + weight + tolls[other]
                heapq.heappush(waiting, (best[other], other))
    return sum(best.values())


@case((grid(0),), (grid(1, 12),))
def rows_of_a_grid_are_changed(cells):
    def sink(i, j):
        if 0 <= i < len(cells) and 0 <= j < len(cells[i]) and cells[i][j]:
            cells[i][j] = 0
            return 1 + sink(i + 1, j) + sink(i, j + 1) + sink(i, j - 1)
        return 0

    sizes = [sink(i, i) for i in range(len(cells))]
    cells[sizes[0] % 3].append(7)
    return sizes, np.array(cells[3:])


@case(([{k: 1.5, k + 1: 2} for k in range(30)], np.array([3, 7, 3])))
def inner_dicts_are_changed(capacities, path):
    for node in path:
        capacities[node][node + 1] -= 1
        capacities[node][-1] = capacities[node].pop(node, 0.0)
    return sum(sum(each.values()) for each in capacities)


Edge = collections.namedtuple("Edge", "weight start end")


@case(([Edge(float(w), k % 7, k % 5) for k, w in enumerate(rand(40))],))
def named_tuples_are_sorted_in_place(edges):
    edges.sort(key=lambda edge: (edge.start, edge.weight))
    return edges[0].end


@scenario()
def rows_keep_their_identity(jit):
    @jit
    def bump(rows, other, k):
        rows[k][0] += 1
        other[1] += 10
        return rows[k], rows[0][0], rows[2][1]

    seen = []
    for rows in (grid(0), grid(1), grid(2, 4)):
        for other in ([0, 0], [1, 1]):
            row, *numbers = bump(rows, other, np.int64(3))
            seen.append((row is rows[3], numbers, [list(each) for each in rows]))
    return seen


@scenario()
def row_is_also_reached_in_another_way(jit):
    @jit
    def bump(rows, other):
        other[1] += 10
        return rows[2][1], rows[3][1]

    rows, alike = grid(0), [[0] * 10] * 10
    return [bump(*pair) for pair in ((rows, [0, 0]), (rows, rows[2]), (alike, alike[0]), (rows, [0, 0]))]


@scenario(refused="may be the caller's own")
def chosen_row_is_written_and_is_there_twice(jit):
    @jit
    def bump(rows, k):
        rows[k][0] += 1

    bump([[0] * 10, [1] * 10] * 5, np.int64(3))


@scenario()
def nest_changes_its_kinds_between_calls(jit):
    total = jit(lambda rows, k: sum(rows[k]))
    rows, seen = grid(0), []
    for change in (1, 0.5, True, np.float32(2)):
        rows[4][0] = change
        seen.append(float(total(rows, np.int64(4))))
    return seen


class Particle:
    def __init__(self, place):
        self.place, self.speed = place.copy(), np.zeros(2)


@case((rand(12, 2),), (rand(12, 2, seed=1),), grad=True)
def arrays_of_objects_change_in_place(places):
    swarm = [Particle(place) for place in places if place[0] > -1]
    swarm[-1].speed = swarm[0].speed
    for _ in range(3):
        for one in swarm:
            for other in swarm:
                if other is not one and other.place[0] > one.place[0]:
                    one.speed += 0.1 * (other.place - one.place)
            one.place[1] -= one.speed[0]
    return np.array([one.place for one in swarm]), swarm[0].speed


@case((rand(3),), (rand(3, seed=1),), grad=True)
def array_in_a_list_sees_later_writes(x):
    state, history = np.abs(x), []
    while state.sum() < 9:
        history.append(state)
        state += 1
        if state[0] > 2.5:
            state = state * 1.1
    return np.array(history), history[0] is history[1]


@case((rand(20),), (rand(20, seed=1),), grad=True)
def agents_are_dicts(x):
    agents = [{"wealth": value, "state": "new", "moves": 0} for value in x if value > -1]
    for step in range(12):
        giver, taker = agents[step % len(agents)], max(agents, key=lambda agent: agent["wealth"])
        giver["wealth"], taker["state"] = giver["wealth"] / 2, "rich"
        taker["moves"] += giver["state"] == "new"
    return agents


def grown(x, depth):
    if depth == 0 or len(x) < 3:
        return {"is_leaf": True, "value": x.mean()}
    middle = x.mean()
    low, high = grown(x[x < middle], depth - 1), grown(x[x >= middle], depth - 1)
    return {"is_leaf": False, "middle": middle, "low": low, "high": high}


@case((rand(30),), (rand(30, seed=1),), grad=True)
def tree_of_dicts(x):
    node = tree = grown(x, 5)
    while not node["is_leaf"]:
        node = node["low"] if node["middle"] > 0.3 else node["high"]
    return node["value"]


@case((rand(30),))
def tree_of_dicts_is_returned(x):
    return grown(x, 5)


@case((rand(4),), (rand(4, seed=1),))
def stored_list_changes_before_another_joins_it(x):
    groups = collections.defaultdict(list)
    groups[int(x[0] * 3)].append(x[1])
    if x[2] > 0:
        groups[9]
    return groups


@case((rand(4),), (rand(4, seed=1),))
def lists_of_constants_have_only_a_length(x):
    return [[(1, 0) for other in x if other > value] for value in x if value > 0]


@case((np.array([1, 0]),))
def number_is_looked_up_among_tuples(keys):
    return keys[0] in {(1, 1): 2.0}, {(1, 1): 2.0, 0: 3.0}.get(keys[1])


class Agent:
    def __init__(self, worth):
        self.worth = worth


PICKS = (np.array([5, 3, 3, 1, 0, 4]),), (np.array([2, 0, 4, 4, 1, 1]),)


@case(*PICKS)
def deep_copy_keeps_what_is_shared(x):
    agents, rows = [Agent(int(v)) for v in x if v], [np.zeros(1) for v in x if v]
    state = copy.deepcopy({"all": agents, "leader": agents[x[0] % 2], "rows": rows[:1] + rows})
    state["leader"].worth = 99
    state["rows"][0] += 1
    return [agent.worth for agent in state["all"] + agents], state["rows"][1], rows[0]


@case(({f"k{k}": np.ones(2) for k in range(40)},), ({f"k{k}": [1.0, 2.0] for k in range(20)},))
def deep_copy_of_a_dict_with_many_keys_shares_nothing(table):
    copy.deepcopy(table)["k1"][0] = 5.0
    copy.deepcopy([table])[0]["k2"][0] = 6.0
    return table["k1"][0], table["k2"][0]


@case(*PICKS)
def copy_of_a_record_is_another_dict(x):
    people = [{"age": int(v)} for v in x if v]
    people[0]["age"] += 1
    twin = copy.copy(people[0])
    twin["age"] = -1
    return people, twin


@case(*PICKS)
def heap_entries_end_in_an_object_without_order(x):
    heap = []
    for k, v in enumerate(x):
        heapq.heappush(heap, (int(v), k % 2 if x[0] == 2 else k, Agent(k)))
    heapq.heappush(heap, (0, 1, Agent(9)))
    return heapq.heappop(heap)[2].worth


@case(*PICKS)
def list_grows_while_it_is_walked(x):
    queue = [0]
    for node in queue:
        if x[node] not in queue:
            queue.append(int(x[node]))
    return queue


@case(*PICKS)
def keys_and_counters_combine(x):
    counts = collections.Counter({int(v): int(v) - 2 for v in x})
    return +counts, -counts, counts.keys() & {1, 2}, list(counts.keys() - [3]), sorted({1, 9} ^ counts.keys())


@case(*PICKS, refused="may be the same object")
def deque_of_rows_is_written(x):
    rows = x.reshape(3, 2)
    queue = collections.deque(row for row in rows if row[0] > 0)
    rows += 1
    return queue.pop()


@case(*PICKS, refused="this `Agent` must be known")
def write_through_the_dict_of_an_object_in_a_list(x):
    agents = [Agent(int(v)) for v in x if v]
    vars(agents[1])["worth"] = 88
    return [agent.worth for agent in agents]
