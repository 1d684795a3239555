"""Idioms from ordinary numerical scripts."""

import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import logging
import math
import operator
import time
import typing

import numpy as np

from tests.dy2static.registry import case, rand

UP, DOWN = np.array([0.6, 1.4, 2.3, 0.2]), np.array([-0.8, -1.7, 0.4, 1.1])
BOTH = (UP,), (DOWN,)
COUNTED = (UP, np.array(3)), (DOWN, np.array(0)), (DOWN, np.array(5))
SQUARES = (rand(5, 5, seed=1),), (rand(5, 5, seed=2),)


@case(*SQUARES, grad=True)
def lu_with_pivoting(a):
    a, n, order = a.copy(), len(a), list(range(len(a)))
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[k], order[p] = order[p], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, order


@case((rand(12, 12, seed=1),), grad=True)
def cholesky_with_slices(a):
    a = a @ a.T + np.eye(12)
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = math.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a)


@case(*COUNTED)
def double_buffer_swaps_with_the_argument(u, n):
    new = np.zeros_like(u)
    for _ in range(n):
        new[1:-1] = 0.5 * (u[2:] + u[:-2]) + 1
        u, new = new, u
    return u + 0, new + 0


@case(*BOTH, grad=True)
def normalised_in_place_after_a_loop_that_may_not_run(x):
    while x.max() > 1.2:
        x = x * 0.5
    x /= np.linalg.norm(x)
    return x * 1


@case((np.array(0.3 + 0.5j),), (np.array(0.6 + 0.6j),))
def mandelbrot(c):
    z = 0j
    for count in range(60):
        z = z * z + c
        if abs(z) > 2:
            return count, z.real
    return -1, z.imag


@case((rand(6, 6, seed=1) > 0.3,), (rand(6, 6, seed=2) > 0.8,))
def breadth_first_search(edges):
    distance, queue = np.full(6, -1), [0]
    distance[0] = 0
    while queue:
        node = queue.pop(0)
        for other in np.flatnonzero(edges[node]):
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue.append(int(other))
    return distance


@case((rand(9, seed=1),), (rand(9, seed=2),), grad=True)
def quicksort_with_a_stack(x):
    x, stack = x.copy(), [(0, len(x) - 1)]
    while stack:
        low, high = stack.pop()
        if low >= high:
            continue
        i = low
        for j in range(low, high):
            if x[j] < x[high]:
                x[i], x[j] = x[j], x[i]
                i += 1
        x[i], x[high] = x[high], x[i]
        stack += [(low, i - 1), (i + 1, high)]
    return x * np.arange(9)


@case(*BOTH, grad=True)
def sorted_min_and_max_with_keys(x):
    pairs = sorted(zip(x, range(4)), key=lambda pair: -pair[0])
    return (
        pairs[0],
        max(range(4), key=lambda i: x[i]),
        min(enumerate(x), key=operator.itemgetter(1)),
        sorted(x)[1],
    )


@case(*BOTH)
def status_strings_and_enums(x):
    status, mode = "running", Mode.SLOW
    for step in itertools.count():
        x = x * 1.5 if mode is Mode.SLOW else x * 3
        if x.max() > 4:
            mode = Mode.FAST
        if x.sum() > 40 or step > 5:
            status = "large" if x.sum() > 40 else f"gave up at {step}"
            break
    return status, mode.value, status == "large"


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2


@case(*BOTH, grad=True)
def best_so_far_starts_as_none(x):
    best, best_loss = None, float("inf")
    for k in range(12):
        x = np.sin(x * 2) + 0.1 * k
        if (loss := (x**2).sum()) < best_loss:
            best, best_loss = x.copy(), loss
    return best, best_loss


class Vector(typing.NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def length(self):
        return math.hypot(self.x, self.y)


@dataclasses.dataclass
class Particle:
    position: Vector
    trail: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.start = self.position.length


@case(*BOTH, grad=True)
def operators_and_properties_of_users_classes(x):
    particle = Particle(Vector(x[0], x[1]))
    while particle.position.length < 6:
        particle.position += Vector(x[2], 0.5)
        particle.trail.append(particle.position.x)
    twin = copy.deepcopy(particle)
    twin.trail.append(particle.start)
    match particle.position:
        case Vector(x=a, y=b) if a > b:
            return np.array(twin.trail), a
        case Vector(a, _):
            return np.array(particle.trail), -a


@case(*COUNTED, grad=True)
def functional_builtins(x, n):
    total = functools.reduce(operator.add, map(lambda v: v * v, filter(lambda v: v > 0, x)), 0.0)
    first = next((v for v in x if v < 0), 9.0)
    table = {name: x[k] * 2 for k, name in enumerate("ab")}
    head, *rest = x
    products = [a * b for a, b in itertools.product(x[:2], rest)]
    return total, first, table, head, products, divmod(n, 2), round(x[0]), n in range(1, 4), math.prod(x[:n])


@case((np.array(0),), (np.array(2),), (np.array(5),))
def dict_and_tuple_looked_up_by_a_run_time_key(k):
    return (
        {0: 1.5, 2: 2.5}.get(int(k), -1.0),
        ("a", "b", "c")[k % 3],
        [np.sin, np.cos][k % 2](1.0),
        {0: 1, 2: 3}[int(k)],
    )


@case(*BOTH)
def history_of_dicts_is_returned(x):
    history = {"loss": [], "steps": 0}
    records = []
    while np.abs(x).sum() > 1:
        x = x / 2
        history["loss"].append(float(np.abs(x).sum()))
        history["steps"] += 1
        records.append({"x": x, "step": history["steps"]})
        if history["steps"] % 2 == 0:
            print("step %d: %.3f" % (history["steps"], history["loss"][-1]), "{:>6.1f}".format(x[0]), x)
    return history, records, np.mean(history["loss"][-2:])


@case((np.array(360), np.array(84)), (np.array(17), np.array(0)))
def integer_algorithms(a, b):
    a, b, bits, factors = int(a), int(b), 0, []
    rest, d = a, 2
    while d * d <= rest:
        while rest % d == 0:
            factors.append(d)
            rest //= d
        d += 1
    while b:
        a, b = b, a % b
    for k in range(16):
        bits += (a >> k) & 1
    return a, bits, factors, 100 // (rest - 17)


@case((np.array([1, 2, 3, 2]), np.array([2, 3, 3])), (np.array([1, 1, 1, 1]), np.array([0, 1, 0])))
def edit_distance_with_lists(a, b):
    previous = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        current = [i]
        for j, right in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (left != right)))
        previous = current
    return previous[-1]


@case((rand(10, seed=1), rand(12, seed=2)), grad=True)
def table_as_a_list_of_lists(a, b):
    table = [[0.0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a)):
        for j in range(len(b)):
            table[i + 1][j + 1] = max(table[i][j + 1], table[i][j] + a[i] * b[j])
    return table[-1][-1]


@case(*BOTH, grad=True)
def many_layers_in_a_list_are_updated_in_place(x):
    layers = [np.eye(4) * 0.1 * k for k in range(10)]
    for k in range(len(layers)):
        x = np.tanh(layers[k] @ x + x)
        layers[k] += x
    return x, layers


@case(*BOTH)
def logging_clocks_and_inert_managers(x):
    start = time.perf_counter()
    with np.errstate(divide="ignore"), contextlib.nullcontext(2) as two:
        if x[0] > 0:
            logging.getLogger(__name__).debug("x is %s", x)
            x = np.log(x - x[0] + two)
    return x, time.perf_counter() >= start


@case(*BOTH)
def exception_caught_where_it_is_raised(x):
    if x[0] > 0:
        try:
            x = x * {}["missing"]
        except KeyError as error:
            x = x * len(error.args)
        else:
            x = -x
    return x


@case(*BOTH)
def generator_seeded_inside_gives_the_same_stream_each_call(x):
    rng = np.random.default_rng(3)
    while x.sum() < 9:
        x = x + rng.random(4) + rng.normal(0.2, 0.1)
        if rng.uniform() < 0.5:
            x[rng.integers(4)] += rng.choice(3, p=[0.2, 0.3, 0.5])
    return x * 1


@case(*COUNTED)
def kinds_are_asked_for(x, n):
    total = 0
    for value in x[:n]:
        total += value
    return (
        isinstance(total, int),
        type(total).__name__,
        np.isscalar(total),
        hasattr(total, "shape"),
        isinstance(x, np.ndarray),
    )


@case(*BOTH, grad=True)
def deleted_and_annotated_names(x):
    y: np.ndarray
    if x[0] > 0:
        y = scratch = x * 2
        del scratch
    else:
        y = np.array([v * v for v in x])
    y[y > 1] **= 2
    return y


@case(*COUNTED, grad=True)
def trajectory_is_stacked_even_when_empty(x, n):
    path = []
    for _ in range(n):
        x = np.cos(x)
        path.append(x)
    return np.array(path), np.array([len(row) for row in path])


@case(*BOTH)
def viterbi_with_back_pointers(x):
    moves, score, back = np.log(np.array([[0.7, 0.3], [0.4, 0.6]])), np.zeros(2), []
    for seen in np.tile(x, 4):
        options = score[:, None] + moves
        back.append(options.argmax(0))
        score = options.max(0) - np.array([seen, 1 - seen]) ** 2
    path = [int(score.argmax())]
    for pointers in reversed(back[1:]):
        path.append(int(pointers[path[-1]]))
    return path[::-1], score.max()
