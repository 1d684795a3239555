"""Arrays of records: through control flow, as outside state, and with gradients."""

import copy
import dataclasses

import numpy as np

import to_static as ts
from tests.dy2static.registry import case, rand, scenario

PARTICLE = np.dtype([("id", "i4"), ("x", "f8"), ("v", "f8"), ("alive", "?")])
BODY = np.dtype([("name", "U5"), ("pos", "f8", (2,)), ("vel", "f8", (2,)), ("mass", "f8")])


def particles(n, seed=0):
    made = np.zeros(n, PARTICLE)
    made["id"], made["x"], made["v"], made["alive"] = np.arange(n), rand(n, seed=seed), rand(n, seed=seed + 9), True
    return made


def bodies(n, seed=0):
    made = np.zeros(n, BODY)
    made["name"] = [f"b{k}" for k in range(n)]
    made["pos"], made["vel"], made["mass"] = rand(n, 2, seed=seed), rand(n, 2, seed=seed + 9), 1 + np.arange(n)
    return made


SWARMS = (particles(4),), (particles(4, 1),), (particles(30, 2),), (particles(41, 3),)
VECTORS = (rand(4),), (rand(4, seed=1),), (rand(21, seed=2),)


@case(*SWARMS, (particles(0),), (particles(12)[::-2],))
def records_in_a_loop_are_views(swarm):
    bounces = 0
    for p in swarm:
        p["x"] += p["v"]
        if abs(p["x"]) > 1:
            p["v"] *= -1
            bounces += 1
        elif p["v"] < -1:
            p["alive"] = False
    return bounces


@case(*SWARMS)
def best_record_stays_a_view(swarm):
    best = None
    for p in swarm:
        if p["v"] > 0 and (best is None or p["x"] > best["x"]):
            best = p
    if best is not None:
        best["alive"] = False
    return best


@case(*SWARMS)
def array_shrinks_in_a_while(swarm):
    steps = 0
    while len(swarm) > 1 and steps < 50:
        swarm = swarm.copy()
        swarm["x"] += swarm["v"]
        swarm = swarm[np.abs(swarm["x"]) < 3]
        steps += 1
    return swarm, steps


@case(*SWARMS)
def chosen_array_is_written(swarm):
    spare = swarm.copy()
    target = swarm if swarm["x"][0] > 0.2 else spare
    target["v"] = 0
    target[1] = (7, 1.5, 2.5, False)
    return spare


@case(*SWARMS)
def insertion_sort_by_a_field(swarm):
    for i in range(1, len(swarm)):
        key, j = swarm[i].copy(), i - 1
        while j >= 0 and swarm[j]["x"] > key["x"]:
            swarm[j + 1] = swarm[j]
            j -= 1
        swarm[j + 1] = key
    return swarm


@case(*SWARMS)
def list_of_records_becomes_an_array(swarm):
    kept = []
    for number, x, v, _ in swarm:
        if x * v > 0:
            kept.append((number, x, -v, True))
    return np.array(kept, swarm.dtype), [p.copy() for p in swarm if p["x"] > 0]


@case(*SWARMS)
def sorted_by_a_key(swarm):
    return [int(p["id"]) for p in sorted(swarm, key=lambda p: p["x"])], min(swarm, key=lambda p: p["v"])["id"]


@case(*SWARMS)
def writes_before_an_error_stay(swarm):
    swarm[0]["x"] = 5
    try:
        swarm[int(swarm["v"][0] * 9)]["v"] = 1
    except IndexError:
        swarm["alive"] = False
    swarm["id"] += 1
    return swarm[len(swarm) * (swarm["x"][1] > 0)]


@case((bodies(3),), (bodies(3, 1),), (bodies(14, 2),))
def subarray_fields(system):
    for i in range(len(system)):
        for j in range(i):
            gap = system[i]["pos"] - system[j]["pos"]
            pull = gap / (gap @ gap + 0.1) ** 1.5
            system[i]["vel"] -= pull * system[j]["mass"]
            system["vel"][j] += pull * system["mass"][i]
    system["pos"] += 0.1 * system["vel"]
    fastest = system[np.argmax((system["vel"] ** 2).sum(1))]
    print(f"{fastest['name']} weighs {fastest['mass']}")
    return fastest["name"], system[system["name"] != "b1"]


@case(*((swarm.view(np.recarray),) for (swarm,) in SWARMS))
def recarray_attributes(swarm):
    total = 0.0
    for p in swarm:
        if p.x > 0:
            p.v = total = total + p.x
    while swarm.x.max() > 0.1:
        swarm.x /= 2
    return swarm[swarm.v > 0], total


@case(*VECTORS, grad=True)
def gradient_through_records(x):
    swarm = np.zeros(len(x), PARTICLE)
    swarm["x"], swarm["v"] = x, np.cos(x)
    for p in swarm:
        if p["x"] > 0:
            p["v"] *= p["x"]
    while np.abs(swarm["x"]).max() < 4:
        swarm["x"] += swarm["v"]
    ranked = np.concatenate([np.sort(swarm, order="v")[:2], swarm[swarm["x"] > 0]])
    return ranked["x"] * ranked["v"]


@case(*VECTORS, grad=True)
def gradient_through_subarrays(x):
    system = np.array([("a", x[:2], (x[2], 1.0), 2.0), ("b", x[2:4], x[:2] ** 2, x[3])], BODY)
    first = system[0] if x[0] > 0.2 else system[1]
    first["pos"] += first["vel"] * first["mass"]
    return np.roll(system, 1)["pos"]


@scenario()
def gradient_with_respect_to_records(jit):
    def energy(swarm):
        return (swarm["alive"] * swarm["v"] ** 2 * swarm["id"]).sum() + swarm[1]["x"] * 3

    swarm = particles(5)
    if jit(energy) is not energy:
        return ts.value_and_grad(energy)(swarm)[1]
    gradient = np.zeros_like(swarm)
    gradient["v"], gradient["x"][1] = 2 * swarm["v"] * swarm["id"], 3
    return gradient


@dataclasses.dataclass
class World:
    swarm: np.ndarray

    def step(self, dt):
        self.swarm["x"] += dt * self.swarm["v"]
        if self.swarm["x"].max() > 2:
            self.swarm = self.swarm[self.swarm["x"] <= 2]


@scenario()
def attribute_and_closure(jit):
    world, table = World(particles(9)), particles(3, 5)

    @jit
    def step(dt):
        world.step(dt)
        table[0] = world.swarm[0]
        return table["x"].sum()

    seen = []
    for dt in (0.5, 0.5, 1.0, 0.25):
        seen.append((step(dt), copy.deepcopy(world), table.copy()))
        table["x"] += 1
    return seen


@scenario()
def results_are_views_of_the_argument(jit):
    swarm = particles(5)
    same, tail, one, column = jit(lambda a: (a, a[2:], a[1], a["v"]))(swarm)
    tail["x"], one["id"], column[0] = 1, 77, 9
    return same is swarm, swarm


@scenario()
def records_beside_their_own_views(jit):
    @jit
    def shift(swarm, x, tail):
        x += 1
        tail["x"] *= 2
        swarm[0]["v"] = swarm["x"].sum()
        return tail[0], swarm[:2]

    swarm = particles(5)
    first, head = shift(swarm, swarm["x"], swarm[1:])
    first["id"], head["alive"] = 50, False
    return swarm


@scenario()
def another_dtype_traces_again(jit):
    first = jit(lambda a: a[0][0] + a["x"][1])
    dtypes = [("x", "f8"), ("y", "i8")], [("y", "i8"), ("x", "f8")], [("y", "i4"), ("x", "f4")]
    return [first(np.array([(1, 2), (3, 4)], dtype)) for dtype in dtypes]


@scenario()
def read_only_records(jit):
    @jit
    def clear(swarm):
        try:
            swarm[0] = 0
        except ValueError:
            return "read-only"

    (frozen := particles(3)).flags.writeable = False
    return clear(frozen), clear(particles(3)), frozen


@case(*SWARMS, refused="gives a view of records")
def view_made_by_a_library(swarm):
    np.broadcast_arrays(swarm, swarm)[0]["x"] = 0


@case(*SWARMS, refused="cannot write to records")
def write_made_by_a_library(swarm):
    np.put(swarm, 0, swarm[1])
